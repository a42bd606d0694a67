"""Run one step to its end: two tries at each tier, with handoffs and races."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from anchor_tui.engine.executors.base import Attempt, Executor, StepContext
from anchor_tui.engine.executors.edits.model import EditError, NothingChanged
from anchor_tui.engine.executors.handoff import Handoff, continuation
from anchor_tui.engine.executors.replies import read_claim
from anchor_tui.engine.executors.routing import Router
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import ContextOverflow, EndpointError
from anchor_tui.engine.git.worktree import CheckoutDisturbed
from anchor_tui.engine.journal.events import (
    AttemptStarted,
    EndpointFailed,
    Escalated,
    HandedOff,
    HandoffCapReached,
    HandoffScopeRefused,
    RaceWon,
    Refused,
    RoleViolated,
)
from anchor_tui.engine.journal.ledger import LedgerRow
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.plans.steps import may_change_nothing
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import first_failure
from anchor_tui.engine.runs.commits import commit_message
from anchor_tui.engine.runs.spec import RunSpec, StepResult, StepStatus
from anchor_tui.engine.scope import RoleViolation, Violation, normalise
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.grade import assess_proof

_STRIKES = 2
_LEAST_GRACE_SECONDS = 5  # for a verified answer to overtake one whose checks merely pass
_RACING_TEMPERATURE = 0.8  # for all but the first racer, so that their answers differ

# Called with a step's text and its ledger row, which has no task id or slug yet.
OnLedgerRow = Callable[[str, LedgerRow], None]

T = TypeVar("T")


class StepRunner:
    """Run one step. An endpoint's failure is never a strike, and at the first tier it is raised."""

    def __init__(
        self,
        spec: RunSpec,
        checkers: dict[Workspace, Checker],
        journal: Journal,
        router: Router,
        context: StepContext,
    ) -> None:
        self._spec, self._journal = spec, journal
        self._checkers, self._workspaces = checkers, list(checkers)
        self._router, self._context, self._step = router, context, context.step
        self._tries = 0
        self._attempts: list[Attempt] = []  # racers too
        self._history: list[str] = []  # each strike, in the words that the model is shown
        self._handoffs: list[Handoff] = []

    async def run(self, on_ledger_row: OnLedgerRow) -> StepResult:
        executor, warning = await self._router.executor(self._step.route)
        if warning:
            self._journal.note(warning)
        last, stop = await self._run_tier(executor)
        while not stop and (stronger := await self._escalate(last)):
            try:
                last, stop = await self._run_tier(stronger)
            except EndpointError as error:
                # The strikes stand. Handing the plan back would only have them repeated.
                self._journal.record(EndpointFailed(f"cannot escalate: {error}"))
                break
        result = self._result(last, stop)
        if not stop and result.status != "failed-budget":
            on_ledger_row(self._step.text, self._ledger_row(last))
        return result

    def cut_short(self, error: EndpointError) -> StepResult:
        """Make the result after `run` has raised. The try that got no answer is not counted."""
        return StepResult(
            self._step.text,
            "failed-endpoint",
            attempts=self._tries - 1,
            message=str(error),
            history=tuple(self._history),
        )

    async def _run_tier(self, executor: Executor) -> tuple[Attempt, str | None]:
        """Return the tier's last try and, if that is a handoff which cannot go on, the reason."""
        strikes = 0
        while True:
            last = await self._try(executor)
            if last.handoff:
                if stop := self._continue(last, last.handoff):
                    return last, stop
                strikes = 0
            elif last.failure or last.suggestion:
                self._history.append(self._message(last))
                left_unchanged = isinstance(last.failure, NothingChanged)
                self._context = replace(
                    self._context, failures=(self._history[-1],), left_unchanged=left_unchanged
                )
                strikes += 1
            if strikes == _STRIKES or not (last.handoff or last.failure):
                return last, None

    async def _try(self, executor: Executor) -> Attempt:
        """Make one try in each workspace at once. Commit the winner, and undo the others."""
        self._tries += 1
        step, label = self._step, f"step-{self._step.number}-try-{self._tries}"
        self._journal.record(
            AttemptStarted(
                step=step.number, attempt=self._tries, endpoint=executor.name, task=step.task
            )
        )
        attempts = [Attempt(self._workspaces[0], label)] + [
            Attempt(workspace, f"{label}-racer-{number}", _RACING_TEMPERATURE)
            for number, workspace in enumerate(self._workspaces[1:], 2)
        ]
        self._attempts += attempts
        try:
            entrants = [self._attempt(executor, attempt) for attempt in attempts]
            ended = await race(entrants, lambda a: a.passed, self._is_unbeatable)
            last = max(ended, key=_weight)
            if last.passed:
                if len(attempts) > 1:
                    last.workspace.journal.record(RaceWon())
                self._commit(last.workspace)
        finally:
            for attempt in attempts:
                with contextlib.suppress(CheckoutDisturbed):
                    attempt.workspace.undo(attempt.label)
        for workspace in self._workspaces if last.passed else ():
            workspace.catch_up(last.workspace.checkout.head, self._spec.branch)
        return last

    async def _attempt(self, executor: Executor, attempt: Attempt) -> Attempt:
        workspace, context = attempt.workspace, self._context
        try:
            workspace.carry(context.carried)
            await executor.execute(context, attempt)
            if attempt.suggestion and self._spec.insist:
                declined, attempt.suggestion = attempt.suggestion, ""
                raise EditError(
                    f"The reply declined the task ({declined}). It must be done: try it."
                )
            if attempt.suggestion:
                workspace.journal.record(Refused(f"the model says {attempt.suggestion}"))
            elif attempt.handoff:
                workspace.record_staged(required=False)
            else:
                workspace.record_staged(required=not may_change_nothing(context.step))
                await self._check(attempt)
                if attempt.passed and self._compares_racers:
                    attempt.is_verified = await self._is_verified(workspace)
        except EditError as error:
            attempt.failure = error
            workspace.journal.record(Refused(str(error)))
        except (Violation, ContextOverflow) as error:
            attempt.fatal = error
            workspace.journal.record(Refused(str(error)))
        return attempt

    async def _check(self, attempt: Attempt) -> None:
        workspace, checks = attempt.workspace, self._context.checks
        # A check that rewrites files, as a formatter does, has not judged the result: run it again.
        for _ in range(2):
            assert workspace.tree
            checker = self._checkers[workspace]
            failure = await first_failure(self._spec, checker, workspace.tree, checks)
            attempt.check_passed = not failure if checks else None
            altered = workspace.checkout.altered_since(workspace.tree) if checks else []
            workspace.admit(altered)
            if failure or not altered:
                attempt.passed, attempt.failure = not failure, failure
                return
            before = workspace.tree or workspace.checkout.head
            workspace.stage(altered)
            workspace.refuse_secrets_staged_since(before)
        raise EditError(f"the check rewrites {list_paths(altered)} every time that it runs")

    @property
    def _compares_racers(self) -> bool:
        has_checks = bool(self._context.checks or self._spec.checklist.of_project)
        return len(self._workspaces) > 1 and has_checks and not may_change_nothing(self._step)

    def _is_unbeatable(self, attempt: Attempt) -> bool:
        return attempt.is_verified or not self._compares_racers

    async def _is_verified(self, workspace: Workspace) -> bool:
        """Grade a racer's staged work by this step's checks and the project's."""
        checker, tree = self._checkers[workspace], workspace.tree
        assert tree
        checklist = replace(checker.checklist, of_steps=(), of_plan=tuple(self._context.checks))
        for command in checklist.commands:
            if not checker.has_passed(command, tree):
                *_, rewritten = await checker.check_and_undo(command, tree)
                if rewritten:  # so that the final checks run it again, and notice
                    checker.passed.pop((tree, command), None)
                if not checker.has_passed(command, tree):
                    return False
        proof = await checker.prove(tree, {c: checker.passed[tree, c] for c in checklist.commands})
        changed = [change.path for change in workspace.checkout.changes(self._spec.base, tree)]
        return assess_proof(proof, changed, (), checklist, is_scoped=True).grade == "verified"

    def _commit(self, workspace: Workspace) -> None:
        checkout = workspace.checkout
        assert workspace.tree
        changes = checkout.changes(checkout.head, workspace.tree) if self._spec.private else []
        paths = [change.path for change in changes]
        workspace.commit(commit_message(self._spec, self._step, self._context.checks, paths))

    async def _escalate(self, last: Attempt) -> Executor | None:
        asks_for_it = "SUGGEST-ESCALATE" in last.suggestion.upper()
        if not (last.failure or asks_for_it):
            return None
        if stronger := await self._router.stronger(last.answers[-1].tier):
            self._journal.record(Escalated(step=self._step.number, to=stronger.name))
            failures = tuple(dict.fromkeys(self._history))
            left_unchanged = self._context.left_unchanged and len(failures) == 1
            self._context = replace(self._context, failures=failures, left_unchanged=left_unchanged)
        return stronger

    def _continue(self, last: Attempt, handoff: Handoff) -> str | None:
        """Prepare the context that follows a handoff, or return why the step cannot go on."""
        self._handoffs.append(handoff)
        window, gate, context = len(self._handoffs), self._spec.gate, self._context
        self._journal.record(HandedOff(window=window, remaining=len(handoff.remaining)))
        if window > self._spec.max_respawns:
            self._journal.record(HandoffCapReached(windows=window))
            return f"unfinished after window {window}: split the step, or raise --max-respawns"
        files = tuple(map(normalise, handoff.remaining_files))
        if outside := [path for path in files if not gate.in_scope(path)]:
            self._journal.record(HandoffScopeRefused(window=window))
            return f"the handoff reaches outside the plan's scope: {list_paths(outside)}"
        task = continuation(self._step.task, self._handoffs)
        carried = (*context.carried, *last.changes)
        self._context = replace(
            context,
            step=replace(self._step, task=task, touches=files or self._step.touches),
            carried=carried,
            related=(*(change.path for change in carried), *context.related),
            failures=(),
            left_unchanged=False,
        )
        return None

    def _message(self, attempt: Attempt) -> str:
        return self._journal.secrets.hide(str(attempt.failure or attempt.suggestion))

    def _result(self, last: Attempt, stop: str | None) -> StepResult:
        status: StepStatus = "hold" if self._spec.hold_on_fail else "escalate"
        message = stop or self._message(last)
        offending: tuple[str, ...] = ()
        if last.passed:
            status = "ok"
        elif isinstance(last.fatal, Violation):
            status, message, offending = "failed-scope", str(last.fatal), last.fatal.offending
            if isinstance(last.fatal, RoleViolation):
                status = "failed-role"
                self._journal.record(RoleViolated(role="executor", offending=",".join(offending)))
        elif last.fatal:
            status, message = "failed-budget", f"BUDGET: {last.fatal}"
        problem = self._journal.secrets.hide(last.failure.problem) if last.failure else message
        return StepResult(
            task=self._step.text,
            status=status,
            attempts=self._tries,
            output=last.output,
            message=message,
            summary=problem.partition("\n")[0],
            offending=offending,
            history=tuple(self._history),
            suggestion=last.suggestion,
            handoffs=tuple(self._handoffs),
            stopped_early=bool(stop),
        )

    def _ledger_row(self, last: Attempt) -> LedgerRow:
        replies = [answer.reply for attempt in self._attempts for answer in attempt.answers]
        counts = [n for r in replies for n in (r.prompt_tokens, r.completion_tokens) if n]
        broke_role = isinstance(last.fatal, RoleViolation)
        left_scope = isinstance(last.fatal, Violation) and not broke_role
        was_gated = self._spec.gate.scope is not None and bool(last.changes or last.written)
        answer = last.answers[-1]
        return LedgerRow(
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
    """Rank attempts: verified, passed, then a violation, a handoff, and a failed check."""
    return (
        attempt.is_verified,
        attempt.passed,
        isinstance(attempt.fatal, RoleViolation),
        isinstance(attempt.fatal, Violation),
        attempt.handoff is not None,
        attempt.check_passed is not None,
        bool(attempt.failure),
    )


async def race(
    entrants: Sequence[Coroutine[Any, Any, T]],
    wins: Callable[[T], bool],
    is_unbeatable: Callable[[T], bool] = lambda _: True,
) -> list[T]:
    """Run the entrants at once, and return their results as they came.

    After a win that could be beaten, the others get half as long again. Nothing is still running
    on return. An endpoint's failure is raised only if every entrant met one.
    """
    tasks = [asyncio.create_task(entrant) for entrant in entrants]
    results: list[T] = []
    outages: list[EndpointError] = []
    clock, running = asyncio.get_running_loop().time, set(tasks)
    began, deadline = clock(), None
    try:
        while running and not any(wins(result) and is_unbeatable(result) for result in results):
            patience = None if deadline is None else deadline - clock()
            done, running = await asyncio.wait(
                running, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                break
            for task in sorted(done, key=tasks.index):
                try:
                    results.append(task.result())
                except EndpointError as error:
                    outages.append(error)
            if deadline is None and any(map(wins, results)):
                deadline = clock() + max((clock() - began) / 2, _LEAST_GRACE_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if not results:
        raise outages[0]
    return results
