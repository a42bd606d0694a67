"""The executor that is a model: one conversation, in which it reads, edits, runs and repairs."""

import re
from dataclasses import dataclass, replace

from anchor_tui.engine.executors import text_prompt
from anchor_tui.engine.executors.base import VARIED_TEMPERATURE, Attempt, HandIn, StepContext
from anchor_tui.engine.executors.edits.model import EditError, NoEdit, NothingChanged, WholeFile
from anchor_tui.engine.executors.edits.parse import parse_edits
from anchor_tui.engine.executors.handoff import BUDGET_NOTICE, read_handoff, unplanned_handoff
from anchor_tui.engine.executors.history import History
from anchor_tui.engine.executors.models import Answer, ModelClient
from anchor_tui.engine.executors.prompt import tool_prompt
from anchor_tui.engine.executors.replies import (
    has_footer,
    must_change,
    read_suggestion,
    require_believable,
    require_whole,
    why_blocked,
)
from anchor_tui.engine.executors.sources import Sources
from anchor_tui.engine.executors.steering import messages_in_words
from anchor_tui.engine.executors.tools import Tools
from anchor_tui.engine.executors.turns import CallAnswerer, withdraw_tools
from anchor_tui.engine.fleet.messages import ContextOverflow, Message
from anchor_tui.engine.journal.events import SentBack
from anchor_tui.engine.text import head_and_tail

_PLAINLY_AN_EDIT = re.compile(r"^File: \S.*\n+ *(?:```|~~~)|^<{5,} ?SEARCH", re.M)
_USE_A_TOOL = "Change it with a tool, or hand in again without it."
_HAND_IN_AGAIN = "Your edits so far are in place. Make any further change, and hand in again."


@dataclass(frozen=True, slots=True)
class ModelExecutor:
    model: ModelClient

    @property
    def name(self) -> str:
        return self.model.name

    async def execute(self, context: StepContext, attempt: Attempt, hand_in: HandIn) -> None:
        with attempt.workspace.shell():
            await _Conversation(self.model, context, attempt, hand_in).run()


class _Conversation:
    def __init__(
        self, model: ModelClient, context: StepContext, attempt: Attempt, hand_in: HandIn
    ) -> None:
        self._model, self._context, self._attempt, self._check = model, context, attempt, hand_in
        self._workspace, self._journal = attempt.workspace, attempt.workspace.journal
        self._tools = Tools(attempt, context.settings.command_timeout)
        self._history = History(
            model,
            self._journal,
            "executor",
            attempt.label,
            self._opening,
            [tool.schema for tool in self._tools.offered],
            temperature=attempt.temperature,
            when_full=BUDGET_NOTICE,
        )
        self._calls = CallAnswerer(
            model,
            self._history,
            self._tools,
            self._journal,
            state=lambda: self._workspace.tree,
            has_ended=lambda: attempt.has_stopped,
        )
        self._sources: dict[bool, Sources] = {}  # by whether tools were offered
        self._applied = ""  # the last reply whose edits were made
        self._failed_trees: list[str | None] = []  # one for each failed hand-in

    async def run(self) -> None:
        attempt, history, most_turns = (
            self._attempt,
            self._history,
            self._context.settings.max_turns,
        )
        while history.turn < most_turns and not attempt.has_stopped:
            await self._pass_on_messages()
            try:
                answer = await history.next_reply()
            except ContextOverflow:
                if not history.has_begun:
                    raise
                attempt.handoff = unplanned_handoff(self._workspace.changed_paths())
                return
            attempt.answers.append(answer)
            self._tools.seen.update(self._sources[answer.had_tools].shown)
            if await self._calls.answer(answer):
                continue
            try:
                advice = await self._hand_in(answer)
            except EditError as failure:
                self._send_back(answer, failure)
                continue
            if attempt.has_stopped or not history.can_go_on:
                return
            if advice:
                self._journal.record(SentBack(advice.partition("\n")[0], is_failure=False))
                history.tell(advice)
            elif len(await self._context.current_messages()) > attempt.messages_read:
                self._journal.record(SentBack("there is a new message", is_failure=False))
                history.tell(self._with_reminder(_HAND_IN_AGAIN, answer))
            else:
                return
        if not attempt.has_stopped:
            raise EditError(f"The work was not done after {most_turns} turns (`max_turns`).")

    async def _pass_on_messages(self) -> None:
        messages = await self._context.current_messages()
        new = self._attempt.deliver(messages)
        if not self._history.has_begun:
            self._context = replace(self._context, messages=messages)
        elif new:
            self._history.interject(messages_in_words(new))

    def _with_reminder(self, text: str, answer: Answer) -> str:
        if answer.had_tools:
            return text
        files = text_prompt.short_files(self._sources[False], self._workspace.reader)
        return "\n\n".join([*files, text])

    async def _hand_in(self, answer: Answer) -> str:
        """Act on a reply that has no call. Return any advice, or raise EditError."""
        attempt, context, text = self._attempt, self._context, answer.reply.text
        require_whole(answer.reply)
        handoff = None if has_footer(text) else read_handoff(text)
        if not handoff and (suggestion := read_suggestion(text)):
            attempt.suggestion = suggestion
            return ""
        # Edits first: a forbidden one counts whatever else the reply says.
        has_edits = self._apply_edits(answer)
        if handoff:
            attempt.handoff = handoff
            return ""
        if not (has_edits or self._workspace.tree) and must_change(context, text):
            raise NoEdit(why_blocked(text, context.step.task), has_tools=answer.had_tools)
        require_believable(text, context)
        return await self._check()

    def _apply_edits(self, answer: Answer) -> bool:
        """Make the edits that a reply holds as text, and return whether it has any."""
        text, sources = answer.reply.text, self._sources[answer.had_tools]
        if not answer.had_tools and text_prompt.copies_example(text, self._context, sources):
            raise EditError(
                "The reply copied an example.", "Make the change that the task asks for."
            )
        if text == self._applied:
            return False
        # After work by tool calls, code in the closing message most likely only describes it.
        is_summary = self._calls.has_called and (
            self._tools.has_edited or not self._context.needs_change
        )
        if is_summary and not _PLAINLY_AN_EDIT.search(text):
            return False
        shown = list(
            dict.fromkeys([*sources.shown, *sources.excerpted, *sorted(self._tools.seen_in_part)])
        )
        edits = parse_edits(self._journal.secrets.reveal(text), shown)
        if is_summary:
            changed, files = self._workspace.changed_paths(), self._workspace.reader.files
            edits = [
                edit for edit in edits if not (isinstance(edit, WholeFile) and edit.path in changed)
            ]
            if any(isinstance(edit, WholeFile) and edit.path in files for edit in edits):
                raise EditError(
                    "The closing message shows a file, which is not applied.", _USE_A_TOOL
                )
        if edits:
            now = self._workspace.reader.read(sources.editable)
            if focus := text_prompt.focus_of(self._context, sources, now):
                edits = list(map(focus.in_place, edits))
            self._workspace.apply(edits, text, self._tools.seen)
            self._applied = text
        return bool(edits)

    def _send_back(self, answer: Answer, failure: EditError) -> None:
        """Tell the model why its hand-in failed, or raise if that was its last."""
        history, rambled = self._history, answer.reply.is_cut and not answer.reply.reasoning
        is_idle = rambled or isinstance(failure, NoEdit | NothingChanged)
        has_shown_no_call = answer.had_tools and self._model.uses_tools(answer.endpoint) is None
        if has_shown_no_call and is_idle and history.turn == 1:
            withdraw_tools(self._model, answer, self._journal)
            history.start_again()
            return
        self._failed_trees.append(self._workspace.tree)
        is_last = len(self._failed_trees) >= self._context.settings.max_hand_ins
        parts = [head_and_tail(str(failure), history.result_room)]
        if self._workspace.tree:
            parts.append(
                "Your edits so far are still in place. Mend the work, and hand it in again."
            )
        if is_last or not history.can_go_on:
            goes_on = False
        elif answer.had_tools:
            history.tell("\n\n".join(parts))
            goes_on = True
        else:
            goes_on = self._ask_again_in_text(failure, parts)
        if not goes_on:
            if has_shown_no_call:
                withdraw_tools(self._model, answer, self._journal)
            raise failure
        self._journal.record(SentBack(failure.problem.partition("\n")[0]))

    def _ask_again_in_text(self, failure: EditError, parts: list[str]) -> bool:
        """Return False if a new attempt has a better chance than this conversation."""
        history, context, sources = self._history, self._context, self._sources[False]
        tree, is_unchanged = self._workspace.tree, isinstance(failure, NothingChanged)
        is_repeat = bool(tree) and self._failed_trees.count(tree) > 1
        if is_repeat or context.left_unchanged:
            history.temperature = self._attempt.temperature = VARIED_TEMPERATURE
        # A small model that copies code will do so for as long as it can see it.
        if (is_unchanged or is_repeat) and text_prompt.can_hide_body(context, sources):
            self._context = replace(context, left_unchanged=True)
            history.start_again()
            return True
        text = "\n\n".join([*parts, text_prompt.reminder(context, sources, self._workspace.reader)])
        if is_unchanged or len(text) > history.room_for_results():
            return False
        history.tell(text)
        return True

    def _opening(self, has_tools: bool, window: int) -> list[Message]:
        context, reader, has_shell = (
            self._context,
            self._workspace.reader,
            self._workspace.has_shell,
        )
        messages, self._sources[has_tools] = (
            tool_prompt(context, reader, window)
            if has_tools
            else text_prompt.text_prompt(context, reader, window, has_shell=has_shell)
        )
        return messages
