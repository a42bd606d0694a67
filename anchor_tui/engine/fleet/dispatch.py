"""Get one request answered by a fleet whose servers may be busy, flaky or down."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.client import chat
from anchor_tui.engine.fleet.messages import (
    ContextOverflow,
    EndpointError,
    Message,
    Outage,
    Reply,
    Request,
    ToolsRefused,
)
from anchor_tui.engine.fleet.readings import EndpointReading, holder
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.fleet.roles import Tiers
from anchor_tui.engine.fleet.slots import Holder, Slots, holders, round_robin
from anchor_tui.engine.fleet.tool_support import ToolSupport
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import Secrets, secrets_of

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 10.0
_DEMOTED_SECONDS = 60.0
LOOK_AT_HOLDERS_SECONDS = 2.0  # while waiting for a slot, to notice that its holder is suspended

_PATIENCE = 120
_REQUEST = Request([Message("user", "Reply with the word: ready")], max_tokens=16)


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

    def __init__(self, slots: Slots, secrets: Secrets) -> None:
        self.slots, self.secrets = slots, secrets
        self.tool_support = ToolSupport()
        self._shunned_until: dict[str, float] = {}

    async def ask(
        self,
        tiers: Tiers,
        request: Request,
        on_delta: Callable[[str, bool], None] = lambda *_: None,
        on_notice: OnNotice = lambda _: None,
    ) -> Dispatched:
        """Return the reply of the first endpoint in `tiers` that has a free slot and works.

        Secrets in the request are masked. This waits for a slot without limit, and cancelling frees
        the slot. An outage is retried for the endpoint's quirk `retry_seconds` (5), or
        `busy_seconds` (300) if it says that it is busy; 0 means one try. A conversation waits for
        its `home` endpoint, and leaves only if that fails.

        When no endpoint is left, raise an EndpointError that lists every cause. It is a
        ContextOverflow only if no endpoint that might have had room was down.
        """
        ordered = tiers if request.home else map(round_robin, tiers)
        everyone = [_Candidate(endpoint) for tier in ordered for endpoint in tier]
        if not everyone:
            raise AnchorError("there is no endpoint to ask; add one to the registry")
        everyone.sort(key=lambda c: self._shunned_until.get(c.endpoint.name, 0) > time.monotonic())
        left = [candidate for candidate in everyone if self._has_room(candidate, request)]
        while left:
            at_home = [c for c in left if c.endpoint.name == request.home and not c.error]
            chosen, slot = await self._take_slot(at_home or left, on_notice)
            endpoint = chosen.endpoint
            try:
                with slot:
                    reply = await self._send(endpoint, request, on_delta, on_notice)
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
    ) -> Reply:
        name, sent = endpoint.name, self._suited_to(endpoint, request)
        on_notice(Notice("sending", name, f"asking {name}", request=sent))
        if self.secrets.found_in(sent.text):
            sent = replace(sent, messages=self.secrets.hide_in(sent.messages))
        try:
            reply = await chat(endpoint, sent, on_delta)
        except ToolsRefused as error:
            if not sent.without_tools:
                raise
            self.tool_support.learn(endpoint, uses_tools=False)
            on_notice(Notice("no-tools", name, f"{error}; asking it without tools"))
            return await self._send(endpoint, request, on_delta, on_notice)
        if sent.tools and any(not call.problem for call in reply.calls):
            self.tool_support.learn(endpoint, uses_tools=True)
        return reply

    def _suited_to(self, endpoint: Endpoint, request: Request) -> Request:
        if request.without_tools and self.tool_support.of(endpoint) is False:
            return request.without_tools()
        return request

    def _has_room(self, candidate: _Candidate, request: Request) -> bool:
        endpoint, window = candidate.endpoint, candidate.endpoint.quirks.max_context
        if window and (size := self._suited_to(endpoint, request).size) >= window:
            cause = f"a prompt of about {size:,} tokens exceeds its max_context of {window:,}"
            candidate.error = ContextOverflow(endpoint.name, cause)
        return candidate.error is None

    async def _take_slot(
        self, candidates: list[_Candidate], on_notice: OnNotice
    ) -> tuple[_Candidate, contextlib.ExitStack]:
        told: Notice | None = None
        while True:
            now = time.monotonic()
            ready = [c for c in candidates if c.ready_at <= now]
            pause = min(
                (c.ready_at - now for c in candidates if c.ready_at > now), default=math.inf
            )
            endpoints = [candidate.endpoint for candidate in ready]
            patience = 0 if ready and not told else min(pause, LOOK_AT_HOLDERS_SECONDS)
            if slot := await self.slots.take(endpoints, patience):
                return ready[slot.position], slot.held
            if ready and (notice := waiting_for(endpoints)) != told:
                on_notice(told := notice)


def dispatcher_for(project: Project, job: str) -> Dispatcher:
    """Return a dispatcher for work outside a run.

    `job` is its name in lists of who holds a slot.
    """
    return Dispatcher(Holder(job, project.root), secrets_of(project))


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
        too_small = failed.endpoint.quirks.max_context or 0
        return [c for c in others if (c.endpoint.quirks.max_context or 0) > too_small]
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


@dataclass(frozen=True)
class TrialRequest:
    """The result of a trial chat request. `cause` is empty if it passed."""

    cause: str = ""
    seconds: float | None = None


async def send_trial_requests(
    readings: list[EndpointReading], project_root: str
) -> dict[str, TrialRequest]:
    """Send a trial request to all the endpoints at once. Return the results by name."""
    trials = await asyncio.gather(*(_try(reading, project_root) for reading in readings))
    return {r.endpoint.name: trial for r, trial in zip(readings, trials, strict=True)}


async def _try(reading: EndpointReading, project_root: str) -> TrialRequest:
    """Send one trial request, unless the server has just timed out or refused the key."""
    if reading.health.status == "unauthorized" or reading.health.latency is None:
        return TrialRequest(reading.health.cause)
    quirks = replace(reading.endpoint.quirks, retry_seconds=0, busy_seconds=0)
    dispatcher = Dispatcher(Holder("fleet --check", project_root), Secrets())
    try:
        async with asyncio.timeout(_PATIENCE):
            answer = await dispatcher.ask([[replace(reading.endpoint, quirks=quirks)]], _REQUEST)
    except TimeoutError:
        return TrialRequest(f"no free slot, or no reply, in {_PATIENCE} s")
    except EndpointError as error:
        return TrialRequest(error.cause)
    reply = answer.reply
    # A thinking model may use up so few tokens before it begins its answer.
    has_spoken = reply.text.strip() or reply.reasoning or reply.finish_reason == "length"
    return TrialRequest("" if has_spoken else "the reply was empty", reply.seconds)
