"""One step, to its end: two tries at each tier, handoffs, races, and its row in the ledger."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from anchor_tui.engine.fleet.errors import EndpointError
from anchor_tui.engine.git.tree import CheckoutDisturbed
from anchor_tui.engine.runs.gates import RoleViolation, Violation, normalise
from anchor_tui.engine.runs.job import TaskResult, TaskStatus
from anchor_tui.engine.runs.prompting.prompts import Brief
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.record.ledger import Outcome
from anchor_tui.engine.runs.replies.claims import read_claim
from anchor_tui.engine.runs.replies.handoff import Handoff, continuation
from anchor_tui.engine.runs.work.agents import Executor
from anchor_tui.engine.runs.work.attempt import Attempt
from anchor_tui.engine.runs.work.crew import Crew
from anchor_tui.engine.runs.work.race import race
from anchor_tui.engine.runs.work.workshop import Workshop
from anchor_tui.engine.text import list_paths

_STRIKES = 2
_RACING_TEMPERATURE = 0.8  # for all but the first racer, or they would give one answer

# Gets a task's text and its row, whose task id and slug are yet to be filled in.
OnOutcome = Callable[[str, Outcome], None]


class Task:
    """An endpoint's failure is raised, never counted as a strike."""

    def __init__(self, shops: list[Workshop], journal: Journal, crew: Crew, brief: Brief) -> None:
        self._shops, self._journal, self._crew, self._brief = shops, journal, crew, brief
        self._job, self._step = shops[0].job, brief.step
        self._tries = 0
        self._attempts: list[Attempt] = []  # racers too
        self._history: list[str] = []
        self._handoffs: list[Handoff] = []

    async def run(self, on_outcome: OnOutcome) -> TaskResult:
        who, doubt = await self._crew.executor(self._step.route)
        if doubt:
            self._journal.record("note", text=doubt)
        last, stop = await self._work(who)
        while not stop and (stronger := await self._escalate(last)):
            try:
                last, stop = await self._work(stronger)
            except EndpointError as error:
                # The strikes stand. Handing the plan back would only have them repeated.
                self._journal.record("outage", text=f"cannot escalate: {error}")
                break
        result = self._result(last, stop)
        if not stop and result.status != "failed-budget":
            on_outcome(self._step.text, self._outcome(last))
        return result

    def cut_short(self, error: EndpointError) -> TaskResult:
        """For the report, after `run` has raised. The try that got no answer is not counted."""
        return TaskResult(
            self._step.text,
            "failed-endpoint",
            self._tries - 1,
            message=str(error),
            history=tuple(self._history),
        )

    async def _work(self, who: Executor) -> tuple[Attempt, str]:
        """The last try of one tier, and why its handoff cannot go on, if that is how it ended."""
        strikes = 0
        while True:
            last = await self._try(who)
            if last.handoff:
                if stop := self._continue(last, last.handoff):
                    return last, stop
                strikes = 0
            elif failure := last.failure or last.suggestion:
                self._history.append(failure)
                self._brief = replace(self._brief, failures=(failure,))
                strikes += 1
            if strikes == _STRIKES or not (last.handoff or last.failure):
                return last, ""

    async def _try(self, who: Executor) -> Attempt:
        """A race of one is the usual case. The winner is committed and the rest are undone."""
        self._tries += 1
        where = {"step": self._step.number, "attempt": self._tries, "endpoint": who.name}
        self._journal.record("attempt", **where, task=self._step.task)
        label = f"step-{self._step.number}-try-{self._tries}"
        attempts = [Attempt(self._shops[0], label)] + [
            Attempt(shop, f"{label}-racer-{number}", _RACING_TEMPERATURE)
            for number, shop in enumerate(self._shops[1:], 2)
        ]
        self._attempts += attempts
        try:
            ended = await race([a.run(who, self._brief) for a in attempts], lambda a: a.passed)
            last = max(ended, key=_weight)
            if last.passed:
                if len(attempts) > 1:
                    last.shop.journal.record("won")
                last.shop.commit(self._step, self._brief.commands)
        finally:
            for attempt in attempts:
                with contextlib.suppress(CheckoutDisturbed):
                    attempt.shop.undo(attempt.label)
        for shop in self._shops if last.passed else ():
            shop.catch_up(last.shop.checkout.head)
        return last

    async def _escalate(self, last: Attempt) -> Executor | None:
        asks_for_it = "SUGGEST-ESCALATE" in last.suggestion.upper()
        if not (last.failure or asks_for_it):
            return None
        if stronger := await self._crew.stronger(last.answers[-1].tier):
            self._journal.record("escalated", step=self._step.number, to=stronger.name)
            self._brief = replace(self._brief, failures=tuple(dict.fromkeys(self._history)))
        return stronger

    def _continue(self, last: Attempt, handoff: Handoff) -> str:
        """Brief the next window, or say why there is none."""
        self._handoffs.append(handoff)
        window, gate, brief = len(self._handoffs), self._job.gate, self._brief
        self._journal.record("handoff", window=window, remaining=len(handoff.remaining))
        if window > self._job.max_respawns:
            self._journal.record("handoff-cap-reached", windows=window)
            return f"unfinished after window {window}: split the step, or raise --max-respawns"
        files = tuple(map(normalise, handoff.remaining_files))
        if outside := [path for path in files if not gate.in_scope(path)]:
            self._journal.record("handoff-scope-refused", window=window)
            return f"the handoff reaches outside the plan's scope: {list_paths(outside)}"
        task = continuation(self._step.task, self._handoffs)
        step = replace(self._step, task=task, touches=files or self._step.touches)
        carried = (*brief.carried, *last.changes)
        related = (*(change.path for change in carried), *brief.related)
        self._brief = replace(brief, step=step, carried=carried, related=related, failures=())
        return ""

    def _result(self, last: Attempt, stop: str) -> TaskResult:
        status: TaskStatus = "hold" if self._job.hold_on_fail else "escalate"
        message = stop or last.failure or last.suggestion
        offending: tuple[str, ...] = ()
        if last.passed:
            status = "ok"
        elif isinstance(last.fatal, Violation):
            status, message, offending = "failed-scope", str(last.fatal), last.fatal.offending
            if isinstance(last.fatal, RoleViolation):
                status = "failed-role"
                paths = ",".join(offending)
                self._journal.record("role-violation", role="executor", offending=paths)
        elif last.fatal:
            status, message = "failed-budget", f"BUDGET: {last.fatal}"
        return TaskResult(
            *(self._step.text, status, self._tries, last.output, message, offending),
            history=tuple(self._history),
            suggestion=last.suggestion,
            handoffs=tuple(self._handoffs),
            stopped_early=bool(stop),
        )

    def _outcome(self, last: Attempt) -> Outcome:
        replies = [answer.reply for attempt in self._attempts for answer in attempt.answers]
        counts = [n for r in replies for n in (r.prompt_tokens, r.completion_tokens) if n]
        broke_role = isinstance(last.fatal, RoleViolation)
        left_scope = isinstance(last.fatal, Violation) and not broke_role
        was_gated = self._job.gate.scope is not None and bool(last.changes or last.written)
        answer = last.answers[-1]
        return Outcome(
            model=answer.model,
            tier=answer.tier,
            claimed=read_claim(last.output),
            actual_verify_exit=None if last.check_passed is None else int(not last.check_passed),
            scope_verdict="fail" if left_scope else "pass" if was_gated else None,
            role_verdict="fail" if broke_role else "pass",
            tokens=sum(counts) or None,
            endpoint=answer.endpoint,
        )


def _weight(attempt: Attempt) -> tuple[bool, ...]:
    """Which racer speaks for a round: the winner, a violation, progress, then the best evidence."""
    return (
        attempt.passed,
        isinstance(attempt.fatal, RoleViolation),
        isinstance(attempt.fatal, Violation),
        attempt.handoff is not None,
        attempt.check_passed is not None,
        bool(attempt.failure),
    )
