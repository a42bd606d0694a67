"""Get one request answered by a fleet whose servers may be busy, flaky or down."""

import contextlib
import itertools
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.client import chat
from anchor_tui.engine.fleet.costs import counted
from anchor_tui.engine.fleet.known import context_of
from anchor_tui.engine.fleet.messages import (
    ContextOverflow,
    EndpointError,
    Outage,
    Reply,
    Request,
    ToolsRefused,
)
from anchor_tui.engine.fleet.probe import Prober, loaded
from anchor_tui.engine.fleet.readings import EndpointReading, holder, why_unused
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.fleet.roles import Tiers
from anchor_tui.engine.fleet.slots import Slots, holders, round_robin
from anchor_tui.engine.fleet.tool_support import ToolSupport
from anchor_tui.engine.secrets import Secrets

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 10.0
_DEMOTED_SECONDS = 60.0
LOOK_AT_HOLDERS_SECONDS = 2.0  # while waiting for a slot, to notice that its holder is suspended


@dataclass(frozen=True)
class Notice:
    """What the dispatcher is doing. `text` says it in a line.

    - `waiting`: every slot is taken. `endpoint` lists the names.
    - `sending`: a slot is held and the request goes to `endpoint`. The stream starts afresh.
    - `failover`: `endpoint` failed, and another is next. What it streamed is void.
    - `retry`: `endpoint` failed, and the next try is in `seconds`. What it streamed is void.
    - `no-tools`: `endpoint` refused tools, and is asked again without them.
    """

    kind: Literal["waiting", "sending", "failover", "retry", "no-tools"]
    endpoint: str
    text: str
    seconds: float = 0.0
    request: Request | None = None  # what is being sent


@dataclass(frozen=True)
class Dispatched:
    reply: Reply
    endpoint: Endpoint


OnNotice = Callable[[Notice], None]
OnCall = Callable[[Endpoint, Reply], None]


@dataclass
class _Candidate:
    endpoint: Endpoint
    error: EndpointError | None = None
    failures: int = 0
    failing_since: float = 0.0
    busy_since: float = 0.0
    ready_at: float = 0.0

    def back_off(self, outage: Outage) -> bool:
        """Set the time of the next try. Return False if the endpoint's retry limit is used up."""
        now, quirks = time.monotonic(), self.endpoint.quirks
        if outage.busy:
            self.busy_since = self.busy_since or now
            self.failing_since = 0.0  # the server answers, so earlier faults are over
            since, limit = self.busy_since, quirks.busy_seconds
        else:
            self.failures = self.failures if self.failing_since else 0
            self.failing_since = self.failing_since or now
            since, limit = self.failing_since, quirks.retry_seconds
        pause = min(min(_FIRST_PAUSE, limit / 10) * 2 ** min(self.failures, 20), _LONGEST_PAUSE)
        self.failures += 1
        # Jitter stops workers that failed together from retrying together.
        self.ready_at = now + (outage.retry_after or 0) + pause * random.uniform(0.5, 1)
        return self.ready_at < since + limit


class Dispatcher:
    """Sends requests to the fleet, with failover and retries.

    Keep one for a whole run: it remembers which endpoints failed in the past minute, and asks them
    last.
    """

    def __init__(self, slots: Slots, secrets: Secrets, on_call: OnCall | None = None) -> None:
        """`on_call` is for work outside a run. It hears of every call, in place of `on_cut`."""
        self.slots, self.secrets, self._on_call = slots, secrets, on_call
        self.tool_support = ToolSupport()
        self._shunned_until: dict[str, float] = {}
        self._readings: dict[str, EndpointReading] = {}
        self._used: set[str] = set()

    async def survey(self, endpoints: Sequence[Endpoint]) -> list[EndpointReading]:
        """Ask the servers whether they are up, and what they serve."""
        readings = await Prober().sweep(endpoints, watched=False) if endpoints else []
        self._readings.update({reading.endpoint.name: reading for reading in readings})
        return readings

    async def learn_contexts(self, endpoints: Sequence[Endpoint]) -> None:
        """Make `context_of` true of endpoints that are about to be used."""
        await self.survey([e for e in endpoints if e.name not in self._readings])
        for endpoint in endpoints:
            self._readings[endpoint.name] = await loaded(self._readings[endpoint.name])

    async def ask(
        self,
        tiers: Tiers,
        request: Request,
        on_delta: Callable[[str, bool], None] = lambda *_: None,
        on_notice: OnNotice = lambda _: None,
        on_cut: OnCall = lambda *_: None,
    ) -> Dispatched:
        """Return the reply of the first endpoint in `tiers` that has a free slot and works.

        Secrets in the request are masked. This waits for a slot without limit, and cancelling frees
        the slot. An outage is retried for the endpoint's quirk `retry_seconds` (5), or
        `busy_seconds` (300) if it says that it is busy; 0 means one try. A conversation waits for
        its `home` endpoint, and leaves only if that fails. `on_cut` gets the counts of each
        call that broke off or was of no use, since a server charges for those too.

        When no endpoint is left, raise an EndpointError that lists every cause. It is a
        ContextOverflow only if no endpoint that might have had room was down.
        """
        ordered = tiers if request.home else map(round_robin, tiers)
        everyone = [_Candidate(endpoint) for tier in ordered for endpoint in tier]
        if not everyone:
            raise AnchorError("there is no endpoint to ask; add one to the registry")
        everyone.sort(key=lambda c: self._shunned_until.get(c.endpoint.name, 0) > time.monotonic())
        left = [candidate for candidate in everyone if self._has_room(candidate, request)]
        while left := await self._switched_on(left):
            at_home = [c for c in left if c.endpoint.name == request.home and not c.error]
            if not (taken := await self._take_slot(at_home or left, on_notice)):
                continue
            chosen, slot = taken
            endpoint = chosen.endpoint
            try:
                with slot:
                    await self.learn_contexts([endpoint])
                    if not self._has_room(chosen, request) and chosen.error:
                        raise chosen.error
                    reply = await self._send(endpoint, request, on_delta, on_notice, on_cut)
            except EndpointError as error:
                if not isinstance(error, ContextOverflow):
                    self._shunned_until[endpoint.name] = time.monotonic() + _DEMOTED_SECONDS
                if left := _after_failure(chosen, error, left):
                    on_notice(_failure_notice(error, left))
            else:
                self._shunned_until.pop(endpoint.name, None)
                return Dispatched(reply, endpoint)
        raise _combined([candidate.error for candidate in everyone if candidate.error])

    async def _send(
        self,
        endpoint: Endpoint,
        request: Request,
        on_delta: Callable[[str, bool], None],
        on_notice: OnNotice,
        on_cut: OnCall,
    ) -> Reply:
        name, sent = endpoint.name, self._suited_to(endpoint, request)
        on_notice(Notice("sending", name, f"asking {name}", request=sent))
        if self.secrets.found_in(sent.text):
            sent = replace(sent, messages=self.secrets.hide_in(sent.messages))
        self._used.add(name)
        try:
            reply = await self._chat(endpoint, sent, on_delta, on_cut)
        except ToolsRefused as error:
            if not sent.without_tools:
                raise
            self.tool_support.learn(endpoint, uses_tools=False)
            on_notice(Notice("no-tools", name, f"{error}; asking it without tools"))
            return await self._send(endpoint, request, on_delta, on_notice, on_cut)
        if sent.tools and any(not call.problem for call in reply.calls):
            self.tool_support.learn(endpoint, uses_tools=True)
        return reply

    async def _chat(
        self,
        endpoint: Endpoint,
        request: Request,
        on_delta: Callable[[str, bool], None],
        on_cut: OnCall,
    ) -> Reply:
        def on_lost(reply: Reply) -> None:
            (self._on_call or on_cut)(endpoint, counted(endpoint, request, reply))

        reply = counted(endpoint, request, await chat(endpoint, request, on_delta, on_lost))
        if self._on_call:
            self._on_call(endpoint, reply)
        return reply

    def _suited_to(self, endpoint: Endpoint, request: Request) -> Request:
        if request.without_tools and self.tool_support.of(endpoint) is False:
            return request.without_tools()
        return request

    def _has_room(self, candidate: _Candidate, request: Request) -> bool:
        endpoint = candidate.endpoint
        # What it served on another day may be less than it does now.
        reading = self._readings.get(endpoint.name)
        is_current = reading and reading.health.status == "up"
        window = context_of(endpoint) if is_current else endpoint.quirks.max_context
        if window and (size := self._suited_to(endpoint, request).size) >= window:
            limit = "max_context" if window == endpoint.quirks.max_context else "served context"
            cause = f"a prompt of about {size:,} tokens exceeds its {limit} of {window:,}"
            candidate.error = ContextOverflow(endpoint.name, cause)
            return False
        return True

    async def _switched_on(self, candidates: list[_Candidate]) -> list[_Candidate]:
        switches = await self.slots.switches([candidate.endpoint for candidate in candidates])
        left = []
        for candidate, switch in zip(candidates, switches, strict=True):
            name = candidate.endpoint.name
            if switch == "on" or (switch == "draining" and name in self._used):
                left.append(candidate)
            else:
                candidate.error = Outage(name, why_unused(name, switch))
        return left

    async def _take_slot(
        self, candidates: list[_Candidate], on_notice: OnNotice
    ) -> tuple[_Candidate, contextlib.ExitStack] | None:
        """Wait for a slot. Return None if one of the endpoints is switched off meanwhile."""
        told: Notice | None = None
        for looks in itertools.count():
            now = time.monotonic()
            ready = [c for c in candidates if c.ready_at <= now]
            pause = min(
                (c.ready_at - now for c in candidates if c.ready_at > now), default=math.inf
            )
            endpoints = [candidate.endpoint for candidate in ready]
            patience = 0 if ready and not told else min(pause, LOOK_AT_HOLDERS_SECONDS)
            slot = await self.slots.take(endpoints, patience)
            with slot.held if slot else contextlib.nullcontext():
                if looks and len(await self._switched_on(candidates)) < len(candidates):
                    break
                if slot:
                    return ready[slot.position], slot.held.pop_all()
            if ready and (notice := waiting_for(endpoints)) != told:
                on_notice(told := notice)
        return None


def waiting_for(members: Sequence[Member]) -> Notice:
    """Say that we wait for a slot, naming suspended holders, which will not free theirs."""
    names = ", ".join(member.name for member in members)
    suspended = (one for member in members for one in holders(member) if one.suspended)
    held = "".join(f"; one is held by {holder(one)}" for one in suspended)
    return Notice("waiting", names, f"waiting for a free slot on {names}{held}")


def _after_failure(
    failed: _Candidate, error: EndpointError, left: list[_Candidate]
) -> list[_Candidate]:
    """Return the endpoints that are still worth asking, in order."""
    failed.error = error
    others = [candidate for candidate in left if candidate is not failed]
    if isinstance(error, ContextOverflow):
        too_small = context_of(failed.endpoint) or 0
        return [c for c in others if (context_of(c.endpoint) or 0) > too_small]
    return [*others, failed] if isinstance(error, Outage) and failed.back_off(error) else others


def _failure_notice(error: EndpointError, left: list[_Candidate]) -> Notice:
    pause = min(candidate.ready_at for candidate in left) - time.monotonic()
    if pause <= 0 and left[0].error is not error:
        return Notice("failover", error.endpoint, f"{error}; trying another endpoint")
    pause = max(pause, 0)
    return Notice("retry", error.endpoint, f"{error}; trying again in {pause:.1f} s", pause)


def _combined(errors: list[EndpointError]) -> EndpointError:
    first, *others = sorted(
        errors, key=lambda error: (isinstance(error, ContextOverflow), type(error) is not Outage)
    )
    if not others:
        return first
    return type(first)(first.endpoint, "; ".join([first.cause, *map(str, others)]))
