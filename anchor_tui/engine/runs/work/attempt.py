"""One try at a step, in one worktree: ask, edit, check. What passes is left staged."""

from dataclasses import dataclass, field

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.errors import ContextOverflow, EndpointError
from anchor_tui.engine.fleet.messages import Message, Reply, Request
from anchor_tui.engine.runs.edits.apply import Change
from anchor_tui.engine.runs.edits.errors import EditError
from anchor_tui.engine.runs.gates import Violation
from anchor_tui.engine.runs.job import may_change_nothing
from anchor_tui.engine.runs.prompting import prompts
from anchor_tui.engine.runs.prompting.agent_task import task_text
from anchor_tui.engine.runs.prompting.lookups import look_up, read_lookups
from anchor_tui.engine.runs.prompting.prompts import Brief
from anchor_tui.engine.runs.prompting.sources import Shelf, Sources, gather
from anchor_tui.engine.runs.replies.claims import has_footer, read_suggestion
from anchor_tui.engine.runs.replies.handoff import Handoff, HandoffError, read_handoff
from anchor_tui.engine.runs.replies.signals import require_finished, require_whole
from anchor_tui.engine.runs.work.agents import Agents, Executor, Relay, Shift
from anchor_tui.engine.runs.work.answerers import Answer, Answerer
from anchor_tui.engine.runs.work.asking import ask
from anchor_tui.engine.runs.work.workshop import Workshop
from anchor_tui.engine.text import list_paths

_ASSUMED_CONTEXT = 32_768
_LOOKUP_ROUNDS = 3
_NOTICE_AT = 0.8


@dataclass(slots=True)
class Attempt:
    shop: Workshop
    label: str
    temperature: float | None = None
    answers: list[Answer] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # by an agent, in place of `changes`
    check_passed: bool | None = None  # None if no command ran
    # How it ended: one of these.
    passed: bool = False
    failure: str = ""  # a strike, in words for the model
    suggestion: str = ""
    handoff: Handoff | None = None
    fatal: AnchorError | None = None  # a Violation or ContextOverflow, which no retry would mend

    @property
    def output(self) -> str:
        return self.answers[-1].reply.text if self.answers else ""

    async def run(self, who: Executor, brief: Brief) -> "Attempt":
        try:
            self.shop.carry(brief.carried)
            await self._relay(who.legs if isinstance(who, Relay) else (who,), brief)
        except (EditError, HandoffError) as error:
            self._refuse(str(error))
        except (Violation, ContextOverflow) as error:
            self.fatal = error
            self.shop.journal.record("refused", cause=str(error))
        return self

    async def _relay(self, legs: tuple[Agents | Answerer, ...], brief: Brief) -> None:
        who, rest = legs[0], legs[1:]
        try:
            if isinstance(who, Agents):
                await self._delegate(Shift(who, self.shop), brief)
            else:
                await self._judge(brief, *await self._converse(who, brief))
        except EndpointError as error:
            if not rest:
                raise
            self.shop.journal.record("outage", text=f"{error}; trying {rest[0].name}")
            await self._relay(rest, brief)

    async def _delegate(self, shift: Shift, brief: Brief) -> None:
        shop = self.shop
        task = [Message("user", task_text(shop.job, brief))]
        self.answers.append(await ask(shop.journal, shift, "executor", self.label, task))
        self.written = shift.written
        shop.admit_written(shift.written)  # first: a forbidden write counts even after a crash
        if shift.failure:
            raise EditError(shift.failure)
        if has_footer(self.output):
            require_finished(self.output, brief.step.task)
        shop.announce(required=not may_change_nothing(brief.step))
        await self._check(brief.commands)

    def _refuse(self, cause: str) -> None:
        self.failure = self.shop.journal.secrets.hide(cause)
        self.shop.journal.record("refused", cause=cause)

    async def _converse(self, who: Answerer, brief: Brief) -> tuple[Reply, Sources]:
        """Ask, and ask again with whatever the model wants to see, until it answers."""
        shop, job = self.shop, self.shop.job
        window = who.context_tokens or _ASSUMED_CONTEXT
        shelf = Shelf(job, shop.checkout, [change.path for change in brief.carried])
        used = _characters(prompts.executor_messages(job, brief, Sources()))
        # At three characters a token, a third of the window stays free for the reply. Beside a
        # long task, the files still get a share of what the budget allows.
        room = max(window * 2 - used, (window * 4 - used) // 3)
        sources = gather(job, brief.step, shelf, [*shop.targets, *brief.related], room)
        for turn in range(_LOOKUP_ROUNDS + 1):
            reply = await self._ask(who, brief, sources, turn)
            require_whole(reply)
            lookups = read_lookups(job.secrets.reveal(reply.text))
            if not lookups:
                return reply, sources
            for lookup in lookups if turn < _LOOKUP_ROUNDS else ():
                shop.journal.record("looked-up", **lookup._asdict())
                used = _characters(prompts.executor_messages(job, brief, sources))
                sources = look_up(shelf, sources, lookup, window * 3 - used)
        raise EditError(f"The reply asked to see more after {_LOOKUP_ROUNDS} rounds. Send edits.")

    async def _ask(self, who: Answerer, brief: Brief, sources: Sources, turn: int) -> Reply:
        job, may_ask = self.shop.job, turn < _LOOKUP_ROUNDS
        messages = prompts.executor_messages(job, brief, sources, may_ask)
        if who.context_tokens and Request(messages).size >= who.context_tokens * _NOTICE_AT:
            messages = prompts.with_budget_notice(messages)
        label = f"{self.label}-look-{turn}" if turn else self.label
        journal = self.shop.journal
        self.answers.append(await ask(journal, who, "executor", label, messages, self.temperature))
        return self.answers[-1].reply

    async def _judge(self, brief: Brief, reply: Reply, sources: Sources) -> None:
        shop, text = self.shop, reply.text
        if prompts.copies_example(text, shop.job, brief.step, sources):
            raise EditError("The reply copied an example. Make the change that the task asks for.")
        if not has_footer(text) and (handoff := read_handoff(text)):
            self.changes = shop.edit(text, sources, required=False)
            shop.write(self.changes, required=False)
            self.handoff = handoff
        elif (suggestion := read_suggestion(text)) and shop.job.insist:
            self._refuse(f"The reply declined the task ({suggestion}). It must be done: try it.")
        elif suggestion:
            self.suggestion = suggestion
            shop.journal.record("refused", cause=f"the model says {suggestion}")
        else:
            required = not (may_change_nothing(brief.step) or brief.carried)
            # Edits first: a forbidden one counts even in a reply that has no footer.
            self.changes = shop.edit(text, sources, required=required)
            require_finished(text, brief.step.task)
            shop.write(self.changes, required=not may_change_nothing(brief.step))
            await self._check(brief.commands)

    async def _check(self, commands: list[str]) -> None:
        shop = self.shop
        # A check that rewrites files, as a formatter does, has not judged the result: ask again.
        for _ in range(2):
            failure = await shop.first_failure(commands)
            self.check_passed = not failure if commands else None
            altered = shop.checkout.altered_since(shop.tree) if commands else []
            shop.admit(altered)
            if failure or not altered:
                self.passed, self.failure = not failure, failure
                return
            before = shop.tree or shop.checkout.head
            shop.stage(altered)
            shop.refuse_secrets_staged_since(before)
        self._refuse(f"the check rewrites {list_paths(altered)} every time that it runs")


def _characters(messages: list[Message]) -> int:
    return sum(len(message.content) for message in messages)
