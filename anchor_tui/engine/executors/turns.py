"""Answer the calls in a model's reply, and notice a model that repeats itself."""

import re
from collections import deque
from collections.abc import Callable, Collection, Sequence

from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.history import History
from anchor_tui.engine.executors.models import Answer, ModelClient
from anchor_tui.engine.executors.text_calls import text_calls
from anchor_tui.engine.executors.tools import ReadingTools, ToolResult
from anchor_tui.engine.fleet.messages import ToolCall
from anchor_tui.engine.fleet.tool_calls import calls_in_text
from anchor_tui.engine.journal.events import ToolUsed
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.text import one_line

_MOST_REPEATS, _MOST_REPEATED_ERRORS = 4, 3
_RECENT_TURNS = 12
_SMALLEST_RESULT = 200
_IS_AN_ANSWER = re.compile(r"^(?:## Result|```|<{5})", re.M)
_LOST = ToolResult(
    "Error: the server could not parse your tool call. Send it again, with valid JSON arguments.",
    "the server could not parse the model's call",
    is_error=True,
)
_NO_ROOM = ToolResult("Not run, for lack of room. Ask for less in one turn.", "not run: no room")


class CallAnswerer:
    def __init__(
        self,
        model: ModelClient,
        history: History,
        tools: ReadingTools,
        journal: Journal,
        state: Callable[[], object] = lambda: None,
        has_ended: Callable[[], bool] = lambda: False,
    ) -> None:
        """`state` changes whenever the files do. Once `has_ended`, no further call is run."""
        self._model, self._history, self._tools, self._journal = model, history, tools, journal
        self._state, self._has_ended = state, has_ended
        self.has_called = False  # with a real tool call, not one spelt in text
        self._recent: deque[Collection[object]] = deque(maxlen=_RECENT_TURNS)
        self._malformed_turns: int | None = 0  # None once a call has been well formed

    async def answer(self, answer: Answer) -> bool:
        """Return False if the reply has no call. Raise EditError if the model is in a loop."""
        reply = answer.reply
        calls: Sequence[ToolCall] = reply.calls
        self.has_called |= bool(calls)
        if not (calls or reply.is_cut):
            calls = text_calls(reply.text) or calls_in_text(reply.text)[1]
        if not calls and reply.lost_its_call and not _IS_AN_ANSWER.search(reply.text):
            calls = [ToolCall("", "", {})]
        if not calls:
            return False
        results, room = [], self._history.room_for_results()
        for call in calls:
            key = (call.as_text, self._state())
            result = await self._use(call, room) if room > _SMALLEST_RESULT else _NO_ROOM
            room -= len(result.text)
            summary = one_line(self._journal.secrets.hide(result.summary))[:200]
            self._journal.record(ToolUsed(self._history.label, summary, is_error=result.is_error))
            if self._has_ended():
                return True
            results.append((call, key, result))
        if not self._withdraw_tools(answer, calls):
            self._count_repeats({key: r for _, key, r in results if r is not _NO_ROOM})
        # Each call with an id needs its own answer. For those in text, one refusal is enough.
        answered = {call.id or id(result): (call, result.text) for call, _, result in results}
        self._history.add_results(list(answered.values()))
        return True

    async def _use(self, call: ToolCall, room: int) -> ToolResult:
        room = min(room, self._history.result_room)
        return await self._tools.use(call, room) if call.name else _LOST

    def _withdraw_tools(self, answer: Answer, calls: Sequence[ToolCall]) -> bool:
        """Go over to text if the model, or its server's parser, gets no call right."""
        names = {tool.name for tool in self._tools.offered}
        if any(call.name in names and not call.problem for call in calls):
            self._malformed_turns = None
        elif self._malformed_turns is not None and answer.had_tools and not answer.reply.is_cut:
            self._malformed_turns += 1
            if self._malformed_turns == _MOST_REPEATED_ERRORS:
                return withdraw_tools(self._model, answer, self._journal)
        return False

    def _count_repeats(self, results: dict[tuple[object, ...], ToolResult]) -> None:
        self._recent.append(results.keys())
        for key, result in results.items():
            if sum(key in turn for turn in self._recent) >= (
                _MOST_REPEATED_ERRORS if result.is_error else _MOST_REPEATS
            ):
                raise EditError(f"The model repeats itself: {one_line(result.summary)[:200]}")


def withdraw_tools(model: ModelClient, answer: Answer, journal: Journal) -> bool:
    """Stop offering tools to the endpoint that gave this answer, unless its quirk insists."""
    if is_withdrawn := model.withdraw_tools(answer.endpoint):
        journal.note(f"{answer.endpoint} did not manage the tools, so it gets the text prompt")
    return is_withdrawn
