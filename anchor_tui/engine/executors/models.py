"""Ask a model, live or replayed, and record the prompt, the reply and the cost in the journal."""

import asyncio
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.fleet.dispatch import Dispatcher, Notice, OnNotice
from anchor_tui.engine.fleet.messages import (
    EndpointError,
    Message,
    Reply,
    Request,
    tokens,
    transcript,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.roles import Tiers
from anchor_tui.engine.fleet.tool_calls import calls_in_text, ready_to_answer
from anchor_tui.engine.journal.events import (
    EndpointFailed,
    Note,
    ReasoningText,
    Replied,
    ReplyText,
    Sending,
    earlier_label,
)
from anchor_tui.engine.journal.writer import Journal

OnDelta = Callable[[str, bool], None]

MAX_TOKENS = 8192
_LONG_PROMPT_TOKENS = 2000  # about a minute's reading for a small model on a CPU


class Answer(NamedTuple):
    reply: Reply
    endpoint: str
    model: str
    tier: str = ""
    cost: float | None = None
    had_tools: bool = False  # whether the request offered them


class ModelClient(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_tokens(self) -> int | None: ...

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        """Answer a request. `label` names it within its run, as in `step-1-try-2` or `review`."""

    def can_answer(self, label: str) -> bool: ...

    def uses_tools(self, endpoint: str) -> bool | None:
        """Return None if that is not known yet. With no name, answer for the preferred ones."""

    def withdraw_tools(self, endpoint: str) -> bool:
        """Offer the endpoint no more tools. Return False if its quirk insists on them."""


@dataclass(frozen=True, slots=True)
class FleetModel:
    """A model served by the first of these endpoints that has a free slot and works."""

    dispatcher: Dispatcher
    tiers: Tiers

    @property
    def name(self) -> str:
        first, *others = self.tiers[0]
        return first.tier if others else first.name

    @property
    def context_tokens(self) -> int | None:
        """The largest context in the preferred tier.

        The dispatcher skips endpoints that are too small.
        """
        return max(endpoint.quirks.max_context or 0 for endpoint in self.tiers[0]) or None

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        answer = await self.dispatcher.ask(self.tiers, request, on_delta, on_notice)
        return self.priced(answer.endpoint.name, answer.reply)

    def can_answer(self, label: str) -> bool:
        return True

    def uses_tools(self, endpoint: str) -> bool | None:
        endpoints = [self._named(endpoint)] if endpoint else self.tiers[0]
        known = set(map(self.dispatcher.tool_support.of, endpoints))
        return known.pop() if len(known) == 1 else None

    def withdraw_tools(self, endpoint: str) -> bool:
        if self._named(endpoint).quirks.tools:
            return False
        self.dispatcher.tool_support.learn(self._named(endpoint), uses_tools=False)
        return True

    def _named(self, name: str) -> Endpoint:
        return next(e for tier in self.tiers for e in tier if e.name == name)

    def priced(self, name: str, reply: Reply) -> Answer:
        endpoint = self._named(name)
        cost = prices.of(reply) if (prices := endpoint.quirks.prices) else None
        return Answer(reply, endpoint.name, endpoint.model, endpoint.tier, cost)


@dataclass(frozen=True, slots=True)
class ReplayModel:
    """Recorded answers, read from `<label>.reply.md` files like those that a run saves."""

    folder: str
    words_per_second: float
    name: str = "replay"
    context_tokens: int | None = None

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        path = self._file(label)
        try:
            text = read_text(path)
        except FileNotFoundError:
            raise AnchorError(f"the replay has no recorded answer at {path}") from None
        began = time.monotonic()
        text, calls = calls_in_text(text) if request.tools else (text, [])
        for word in re.findall(r"\s*\S+|\s+", text):
            await asyncio.sleep(1 / self.words_per_second)
            on_delta(word, False)
        seconds = time.monotonic() - began
        reply = Reply(text, seconds=seconds, calls=ready_to_answer(calls, is_cut=False))
        return Answer(reply, self.name, self.name)

    def can_answer(self, label: str) -> bool:
        return os.path.exists(self._file(label))

    def uses_tools(self, endpoint: str) -> bool | None:
        return True

    def withdraw_tools(self, endpoint: str) -> bool:
        return False

    def _file(self, label: str) -> str:
        paths = [
            os.path.join(self.folder, f"{name}.reply.md") for name in (label, earlier_label(label))
        ]
        return next(filter(os.path.exists, paths), paths[0])


async def ask(
    journal: Journal, model: ModelClient, role: str, label: str, messages: list[Message]
) -> Answer:
    """Ask a single question, with no tools."""
    return await ask_for(journal, model, role, label, Request(messages, MAX_TOKENS, thinking=True))


async def ask_for(
    journal: Journal, model: ModelClient, role: str, label: str, request: Request
) -> Answer:
    endpoint, pieces = "", list[str]()  # of the call that is under way
    sent = request

    def on_delta(text: str, is_reasoning: bool) -> None:
        pieces.append(text)
        journal.stream(ReasoningText if is_reasoning else ReplyText, text)

    def on_notice(notice: Notice) -> None:
        nonlocal endpoint, sent
        if pieces:
            record_cut_call()
        endpoint = notice.endpoint if notice.kind == "sending" else ""
        if notice.request and notice.request is not sent:
            journal.keep(f"{label}.prompt.md", transcript((sent := notice.request).news))
        if endpoint not in ("", sent.home) and sent.size >= _LONG_PROMPT_TOKENS:
            text = f"sending about {round(sent.size, -2):,} tokens"
            journal.note(f"{text}; nothing comes back until {endpoint} has read them")
        record_notice(journal, notice)

    def record_cut_call() -> None:
        """Estimate a call that was cut off. A server charges for it, but reports no counts."""
        written = tokens("".join(pieces)) if pieces else 0
        pieces.clear()
        if endpoint and isinstance(model, FleetModel):
            guess = Reply("", prompt_tokens=sent.size, completion_tokens=written)
            journal.record(_replied(role, label, model.priced(endpoint, guess), estimated=True))

    journal.keep(f"{label}.prompt.md", transcript(request.news))
    try:
        answer = await model.answer(label, request, on_delta, on_notice)
    except (asyncio.CancelledError, EndpointError) as error:
        if pieces or isinstance(error, asyncio.CancelledError):
            record_cut_call()
        raise
    record_answer(journal, role, label, answer)
    return answer._replace(had_tools=bool(sent.tools))


def record_notice(journal: Journal, notice: Notice) -> None:
    if notice.kind == "sending":
        journal.record(Sending(notice.endpoint))
    elif notice.kind in ("waiting", "no-tools"):
        journal.record(Note(notice.text, notice.endpoint))
    else:
        journal.record(EndpointFailed(notice.text, notice.endpoint))


def record_answer(journal: Journal, role: str, label: str, answer: Answer) -> None:
    journal.keep(f"{label}.reply.md", answer.reply.as_message(answer.endpoint).text)
    journal.record(_replied(role, label, answer))


def _replied(role: str, label: str, answer: Answer, estimated: bool | None = None) -> Replied:
    reply = answer.reply
    return Replied(
        role=role,
        label=label,
        endpoint=answer.endpoint,
        model=answer.model,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        cached_tokens=reply.cached_tokens,
        cost=answer.cost,
        seconds=round(reply.seconds, 3),
        estimated=estimated,
    )
