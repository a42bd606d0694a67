"""Who answers a run's questions: an endpoint of the fleet, or a recording."""

import asyncio
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.fleet.dispatch import Dispatcher, OnNotice
from anchor_tui.engine.fleet.ladder import Tiers
from anchor_tui.engine.fleet.messages import Reply, Request

OnDelta = Callable[[str, bool], None]


class Answer(NamedTuple):
    reply: Reply
    endpoint: str
    model: str
    tier: str = ""
    cost: float | None = None


class Answerer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_tokens(self) -> int | None: ...

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        """`label` names the question within its run: `step-1-try-2`, `review`."""


@dataclass(frozen=True, slots=True)
class Served:
    """The first of these endpoints that has a free slot and works."""

    dispatcher: Dispatcher
    tiers: Tiers

    @property
    def name(self) -> str:
        first, *others = self.tiers[0]
        return first.tier if others else first.name

    @property
    def context_tokens(self) -> int | None:
        """The largest of the preferred tier. The dispatcher passes over those with no room."""
        return max(endpoint.quirks.max_context or 0 for endpoint in self.tiers[0]) or None

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        answer = await self.dispatcher.ask(self.tiers, request, on_delta, on_notice)
        return self.priced(answer.endpoint.name, answer.reply)

    def priced(self, name: str, reply: Reply) -> Answer:
        endpoint = next(e for tier in self.tiers for e in tier if e.name == name)
        cost = prices.of(reply) if (prices := endpoint.quirks.prices) else None
        return Answer(reply, endpoint.name, endpoint.model, endpoint.tier, cost)


@dataclass(frozen=True, slots=True)
class Replay:
    """Answers from `<label>.reply.md` files, the names under which a run keeps its replies."""

    folder: str
    words_per_second: float
    name: str = "replay"
    context_tokens: int | None = None

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        path = os.path.join(self.folder, f"{label}.reply.md")
        try:
            text = read_text(path)
        except FileNotFoundError:
            raise AnchorError(f"the replay has no recorded answer at {path}") from None
        began = time.monotonic()
        for word in re.findall(r"\s*\S+|\s+", text):
            await asyncio.sleep(1 / self.words_per_second)
            on_delta(word, False)
        return Answer(Reply(text, seconds=time.monotonic() - began), self.name, self.name)
