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
from anchor_tui.engine.fleet.dispatch import Dispatcher, Notice, OnCall, OnNotice
from anchor_tui.engine.fleet.known import context_of
from anchor_tui.engine.fleet.messages import (
    Message,
    Reply,
    Request,
    transcript,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.roles import Tiers
from anchor_tui.engine.fleet.tool_calls import calls_in_text, ready_to_answer
from anchor_tui.engine.journal.calls import replied
from anchor_tui.engine.journal.events import (
    EndpointFailed,
    Note,
    ReasoningText,
    ReplyText,
    Sending,
    earlier_label,
)
from anchor_tui.engine.journal.writer import Journal

OnDelta = Callable[[str, bool], None]

_LONG_PROMPT_TOKENS = 2000  # about a minute's reading for a small model on a CPU


class Answer(NamedTuple):
    reply: Reply
    endpoint: str
    model: str
    tier: str = ""
    had_tools: bool = False  # whether the request offered them


class ModelClient(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_tokens(self) -> int | None: ...

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice, on_cut: OnCall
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
        return max(context_of(endpoint) or 0 for endpoint in self.tiers[0]) or None

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice, on_cut: OnCall
    ) -> Answer:
        answer = await self.dispatcher.ask(self.tiers, request, on_delta, on_notice, on_cut)
        endpoint = answer.endpoint
        return Answer(answer.reply, endpoint.name, endpoint.model, endpoint.tier)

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


@dataclass(frozen=True, slots=True)
class ReplayModel:
    """Recorded answers, read from `<label>.reply.md` files like those that a run saves."""

    folder: str
    words_per_second: float
    name: str = "replay"
    context_tokens: int | None = None

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice, on_cut: OnCall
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
    return await ask_for(journal, model, role, label, Request(messages, thinking=True))


async def ask_for(
    journal: Journal, model: ModelClient, role: str, label: str, request: Request
) -> Answer:
    sent = request

    def on_delta(text: str, is_reasoning: bool) -> None:
        journal.stream(ReasoningText if is_reasoning else ReplyText, text)

    def on_notice(notice: Notice) -> None:
        nonlocal sent
        endpoint = notice.endpoint if notice.kind == "sending" else ""
        if notice.request and notice.request is not sent:
            journal.keep(f"{label}.prompt.md", transcript((sent := notice.request).news))
        if endpoint not in ("", sent.home) and sent.size >= _LONG_PROMPT_TOKENS:
            text = f"sending about {round(sent.size, -2):,} tokens"
            journal.note(f"{text}; nothing comes back until {endpoint} has read them")
        record_notice(journal, notice)

    def on_cut(endpoint: Endpoint, estimate: Reply) -> None:
        journal.record(replied(role, label, endpoint.name, endpoint.model, estimate))

    journal.keep(f"{label}.prompt.md", transcript(request.news))
    answer = await model.answer(label, request, on_delta, on_notice, on_cut)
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
    journal.record(replied(role, label, answer.endpoint, answer.model, answer.reply))
