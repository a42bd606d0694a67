"""The executor that asks a model for edits, and shows it the files that it asks to see."""

from dataclasses import dataclass

from anchor_tui.engine.executors import prompt
from anchor_tui.engine.executors.base import Attempt, StepContext
from anchor_tui.engine.executors.edits.apply import Change
from anchor_tui.engine.executors.edits.model import EditError, Rename, WholeFile
from anchor_tui.engine.executors.edits.parse import parse_edits
from anchor_tui.engine.executors.handoff import read_handoff
from anchor_tui.engine.executors.models import ModelClient, ask
from anchor_tui.engine.executors.replies import (
    has_footer,
    read_suggestion,
    require_finished,
    require_whole,
)
from anchor_tui.engine.executors.sources import FileReader, Sources, gather_sources
from anchor_tui.engine.executors.tools import look_up, read_lookups
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import Reply, Request
from anchor_tui.engine.journal.events import LookedUp
from anchor_tui.engine.plans.steps import may_change_nothing
from anchor_tui.engine.text import list_paths

_ASSUMED_CONTEXT = 32_768
_LOOKUP_ROUNDS = 3
_NOTICE_AT = 0.8  # of the context; from here the model is told how to hand off


@dataclass(frozen=True, slots=True)
class ModelExecutor:
    model: ModelClient

    @property
    def name(self) -> str:
        return self.model.name

    async def execute(self, context: StepContext, attempt: Attempt) -> None:
        text, sources = await self._converse(context, attempt)
        workspace = attempt.workspace
        if prompt.copies_example(text, context, sources):
            raise EditError(
                "The reply copied an example.", "Make the change that the task asks for."
            )
        if not has_footer(text) and (handoff := read_handoff(text)):
            attempt.changes = _read_changes(workspace, text, sources, required=False)
            attempt.handoff = handoff
        elif suggestion := read_suggestion(text):
            attempt.suggestion = suggestion
            return
        else:
            required = not (may_change_nothing(context.step) or context.carried)
            # Edits first: a forbidden one counts even in a reply that has no footer.
            attempt.changes = _read_changes(workspace, text, sources, required=required)
            require_finished(text, context.step.task)
        workspace.write(attempt.changes)

    async def _converse(self, context: StepContext, attempt: Attempt) -> tuple[str, Sources]:
        """Ask, and ask again with whatever the model wants to see, until it answers."""
        workspace, journal = attempt.workspace, attempt.workspace.journal
        window = self.model.context_tokens or _ASSUMED_CONTEXT
        reader = FileReader(workspace, [change.path for change in context.carried])
        used = _prompt_characters(context, Sources())
        # The window is in tokens, and the room in characters. The prompt gets two characters for
        # each token, which leaves space for the reply. If a long task uses that up, the files get
        # a third of what would remain at four characters a token.
        room = max(window * 2 - used, (window * 4 - used) // 3)
        sources = gather_sources(context, reader, [*workspace.targets, *context.related], room)
        for turn in range(_LOOKUP_ROUNDS + 1):
            reply = await self._ask(context, attempt, sources, turn)
            require_whole(reply)
            lookups = read_lookups(journal.secrets.reveal(reply.text))
            if not lookups:
                return reply.text, sources
            for lookup in lookups if turn < _LOOKUP_ROUNDS else ():
                journal.record(LookedUp(lookup.verb, lookup.subject))
                room = window * 3 - _prompt_characters(context, sources)
                sources = look_up(reader, sources, lookup, room)
        raise EditError(
            f"The reply asked to see more after {_LOOKUP_ROUNDS} rounds.", "Send edits."
        )

    async def _ask(
        self, context: StepContext, attempt: Attempt, sources: Sources, turn: int
    ) -> Reply:
        messages = prompt.executor_messages(context, sources, may_ask=turn < _LOOKUP_ROUNDS)
        window = self.model.context_tokens
        if window and Request(messages).size >= window * _NOTICE_AT:
            messages = prompt.with_budget_notice(messages)
        label = f"{attempt.label}-look-{turn}" if turn else attempt.label
        journal = attempt.workspace.journal
        answer = await ask(journal, self.model, "executor", label, messages, attempt.temperature)
        attempt.answers.append(answer)
        return answer.reply


def _read_changes(
    workspace: Workspace, reply: str, sources: Sources, *, required: bool
) -> list[Change]:
    """Work out what a reply would change, without writing. Raises EditError or Violation."""
    revealed = workspace.journal.secrets.reveal(reply)
    edits = parse_edits(revealed, [*sources.shown, *sources.excerpted])
    if sources.focus:
        edits = list(map(sources.focus.in_place, edits))
    if not edits and required:
        raise EditError("The reply held no edit.", "Write a `File:` line, then the change.")
    workspace.targets = [e.path for e in edits] + [e.source for e in edits if isinstance(e, Rename)]
    workspace.admit(workspace.targets)
    rewritten = {edit.path for edit in edits if isinstance(edit, WholeFile)}
    if unseen := (rewritten & workspace.checkout.files).difference(sources.shown):
        raise EditError(
            f"The reply would replace {list_paths(unseen)} without having seen all of it."
        )
    return workspace.prepare(edits, reply)


def _prompt_characters(context: StepContext, sources: Sources) -> int:
    return sum(len(message.content) for message in prompt.executor_messages(context, sources))
