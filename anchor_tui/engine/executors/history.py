"""A conversation's messages. They only grow, for the server's cache, until the context is full."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from anchor_tui.engine.executors.models import Answer, ModelClient, ask_for
from anchor_tui.engine.fleet.client import could_overflow
from anchor_tui.engine.fleet.messages import (
    FILLER,
    ContextOverflow,
    Message,
    Reply,
    Request,
    ToolCall,
    is_reply,
)
from anchor_tui.engine.journal.events import turn_label
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.text import head_and_tail

_ASSUMED_CONTEXT = 32_768
_NEARLY_FULL = 0.8  # of the context
_WORTH_MASKING = 0.1  # of the context; each masking costs the server its cache
_MOST_RESULT_CHARACTERS, _FEWEST_RESULT_CHARACTERS = 16_000, 500
_MASKED = "[This output was removed to make room. Repeat the call if you still need it.]"

# Builds the first messages, given whether tools are offered and the context's size in tokens.
Opening = Callable[[bool, int], list[Message]]


@dataclass(frozen=True, slots=True)
class _Count:
    """The size of the last prompt, by the server's count and by our estimate."""

    endpoint: str
    had_tools: bool
    reported: int
    estimated: int


class History:
    def __init__(
        self,
        model: ModelClient,
        journal: Journal,
        role: str,
        label: str,
        opening: Opening,
        tools: Sequence[dict[str, Any]],
        *,
        temperature: float | None = None,
        when_full: str = "",
    ) -> None:
        """`when_full` is said whenever masking can no longer make room."""
        self._model, self._journal, self._role, self._label = model, journal, role, label
        self._build_opening, self._tools, self.temperature = opening, tools, temperature
        self._when_full, self._window = when_full, model.context_tokens
        self._openings: dict[bool, list[Message]] = {}
        self._messages: list[Message] = []  # after the opening
        self._outputs: list[int] = []  # the places of results that are not yet masked
        self._home = ""
        self._count: _Count | None = None
        self._scale = 1.0  # the server's tokens for each one that we estimate
        self.turn = 0

    @property
    def label(self) -> str:
        return turn_label(self._label, self.turn)

    @property
    def has_begun(self) -> bool:
        return bool(self._messages)

    @property
    def can_go_on(self) -> bool:
        return self._model.can_answer(turn_label(self._label, self.turn + 1))

    @property
    def result_room(self) -> int:
        """The most characters for one tool's result: about an eighth of the context."""
        return min((self._window or _ASSUMED_CONTEXT) // 2, _MOST_RESULT_CHARACTERS)

    def room_for_results(self) -> int:
        """Return the most characters for all of this turn's results, were the older ones masked."""
        most = 3 * self.result_room
        if not self._window:
            return most
        maskable = sum(len(self._messages[place].content) for place in self._outputs)
        free = (self._window * _NEARLY_FULL - self._size()) * 4 / self._scale + maskable
        return round(min(max(free, _FEWEST_RESULT_CHARACTERS), most))

    async def next_reply(self) -> Answer:
        """Ask the model, and add its reply. Raise ContextOverflow if no room can be made."""
        self.turn += 1
        while True:
            self._make_room()
            request = self._request(has_tools=True)
            try:
                answer = await ask_for(self._journal, self._model, self._role, self.label, request)
                self._count_tokens(answer)
                if not (self._filled_the_context(answer.reply) and self._mask(least=0)):
                    break
            except ContextOverflow:
                if not self._shrink():
                    raise
        self._home = answer.endpoint
        reply = answer.reply.as_message(answer.endpoint)
        if answer.reply.is_cut:  # It will not be used, and may fill the context.
            reply = replace(reply, content=head_and_tail(reply.content, _FEWEST_RESULT_CHARACTERS))
        # Some servers refuse an empty message.
        self._messages.append(reply if reply.text else replace(reply, content="(no answer)"))
        return answer

    def tell(self, text: str) -> None:
        self._messages.append(Message("user", text))

    def interject(self, text: str) -> None:
        """Add the operator's words at the start of a user's turn, where no output can stand."""
        last, place = self._messages[-1], len(self._messages) - 1
        if last.role == "user":
            self._messages[place] = replace(last, content=f"{text}\n\n{last.content}")
            self._outputs = [n for n in self._outputs if n != place]  # so that it is never masked
            return
        if last.role == "tool":
            self._messages.append(FILLER)
        self.tell(text)

    def add_results(self, results: Sequence[tuple[ToolCall, str]]) -> None:
        """Answer calls. Those that were spelt in text have no id, and share one message."""
        answers = [Message("tool", text, call_id=call.id) for call, text in results if call.id]
        for message in answers or [Message("user", "\n\n".join(text for _, text in results))]:
            self._outputs.append(len(self._messages))
            self._messages.append(message)

    def append_to_last(self, text: str) -> None:
        """Add to the message not yet sent. Some templates allow no user's turn after a tool's."""
        for messages in [self._messages] if self._messages else self._openings.values():
            if not (content := messages[-1].content).endswith(text):
                messages[-1] = replace(messages[-1], content=f"{content}\n\n{text}")

    def start_again(self) -> None:
        self._messages, self._outputs, self._count = [], [], None
        self._openings = {}

    def _request(self, *, has_tools: bool) -> Request:
        if has_tools not in self._openings:
            window = self._window or _ASSUMED_CONTEXT
            self._openings[has_tools] = self._build_opening(has_tools, window)
        opening = self._openings[has_tools]
        request = Request(
            [*opening, *(self._messages if has_tools else _as_text(self._messages))],
            thinking=self._role != "executor",
            temperature=self.temperature,
            opening=len(opening),
            home=self._home,
        )
        if not has_tools:
            return request
        return replace(
            request, tools=self._tools, without_tools=partial(self._request, has_tools=False)
        )

    def _size(self) -> int:
        has_tools = self._model.uses_tools(self._home) is not False
        return round(self._request(has_tools=has_tools).size * self._scale)

    def _make_room(self) -> None:
        if not self._window or self._size() < self._window * _NEARLY_FULL:
            return
        self._mask(least=self._window * _WORTH_MASKING)
        if self._size() >= self._window * _NEARLY_FULL and self._when_full:
            self.append_to_last(self._when_full)

    def _filled_the_context(self, reply: Reply) -> bool:
        used = reply.tokens_read + (reply.completion_tokens or 0)
        is_full = bool(self._window and used >= self._window * _NEARLY_FULL)
        return is_full and reply.finish_reason == "length"

    def _mask(self, least: float) -> bool:
        """Remove the results that the model has seen, if that frees `least` tokens."""
        newest = max((n for n, m in enumerate(self._messages) if is_reply(m)), default=0)
        old = [
            n
            for n in self._outputs
            if n < newest and len(self._messages[n].content) > 2 * len(_MASKED)
        ]
        if not old or sum(len(self._messages[n].content) for n in old) / 4 < least:
            return False
        for place in old:
            self._messages[place] = replace(self._messages[place], content=_MASKED)
        self._count = None
        self._journal.note(f"the context is nearly full, so {len(old)} old results were masked")
        return True

    def _shrink(self) -> bool:
        """After a prompt has proved too long, return whether a shorter one can be made."""
        size = self._size()
        self._window = min(filter(None, (self._window, self._model.context_tokens, size)))
        if self._messages:
            return self._mask(least=0)
        self._openings = {}
        self._make_room()
        return self._size() < size * 0.95

    def _count_tokens(self, answer: Answer) -> None:
        """Learn from the server's count, and raise if it shows that messages were dropped."""
        reply, before, self._count = answer.reply, self._count, None
        self._window = min(filter(None, (self._window, reply.served_context)), default=None)
        if reply.estimated:
            return
        estimated = self._request(has_tools=answer.had_tools).size
        if not estimated / 3 < (reported := reply.tokens_read) < estimated * 3:
            return  # This server counts something else, such as only the tokens not cached.
        # A chat template may leave out the reasoning that came before a user's message.
        may_shrink = (
            before
            and self._messages[-1].role == "user"
            and any(m.server_fields for m in self._messages)
        )
        if (
            before
            and (before.endpoint, before.had_tools) == (answer.endpoint, answer.had_tools)
            and not may_shrink
        ):
            is_near = bool(reply.served_context and reported > reply.served_context / 2)
            growth = (estimated - before.estimated) // 3 if is_near else 0
            if reported < before.reported + growth:
                expected = round(estimated * self._scale)
                if reply.served_context and not could_overflow(expected, reply.served_context):
                    self._count = before
                    return
                cause = f"the server silently dropped messages, keeping {reported:,} tokens"
                raise ContextOverflow(answer.endpoint, cause)
        self._count = _Count(answer.endpoint, answer.had_tools, reported, estimated)
        self._scale = max(reported / estimated, 1)


def _as_text(messages: Sequence[Message]) -> list[Message]:
    """Retell the calls and their results for an endpoint that takes no tools."""
    retold: list[Message] = []
    for is_assistant, run in groupby(messages, lambda message: message.role == "assistant"):
        group = list(run)
        if len(group) == 1 and not (group[0].calls or group[0].call_id):
            retold += group
        else:
            text = "\n\n".join(message.text for message in group)
            retold.append(Message("assistant" if is_assistant else "user", text))
    return retold
