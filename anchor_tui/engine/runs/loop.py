"""The run loop: each step in turn, then the final checks, then the critic.

It knows nothing of lanes or leases. An endpoint's failure never counts as a try.
"""

import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable

from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.replies import result_of
from anchor_tui.engine.executors.routing import Router
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import EndpointError
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.journal.events import Committed, Reviewed, RoleChanged, RoleStarted, Skipped
from anchor_tui.engine.journal.writer import Journal, RacerJournal
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.steps import Step, may_change_nothing
from anchor_tui.engine.runs.checks import first_failure, journalled_runner, require_programs
from anchor_tui.engine.runs.critic import ask_critic, critic_messages
from anchor_tui.engine.runs.spec import RunHost, RunResult, RunSpec, StepResult
from anchor_tui.engine.runs.step import OnLedgerRow, StepRunner
from anchor_tui.engine.text import list_paths, one_line
from anchor_tui.engine.verification import (
    PASSED,
    CheckResult,
    Verification,
    assess,
    required_checks,
)

_FINDING_CHARACTERS = 1500

OnCommit = Callable[[str], Awaitable[None]]


async def run_loop(
    spec: RunSpec,
    host: RunHost,
    router: Router,
    journal: Journal,
    result: RunResult,
    on_ledger_row: OnLedgerRow,
    on_commit: OnCommit | None = None,
) -> None:
    """Run the steps that `result` does not hold yet, and fill it in."""
    mechanism = await choose_mechanism(spec.settings.sandbox)
    workspaces = []
    with contextlib.ExitStack() as held:
        for number in range(1, spec.racers + 1):
            checkout = _hold_checkout(held, spec, host, journal)
            checkout.identity = host.identity
            own = RacerJournal(journal, number) if spec.racers > 1 else journal
            runner = journalled_runner(checkout, host.project.root, spec.settings, mechanism, own)
            # `setup` has the network, so it runs on the base: nobody has approved the branch.
            first = spec.start if checkout.is_users else spec.base
            checkout.start(first, spec.branch, spec.branch_tip)
            await runner.prepare()
            if checkout.head != spec.start:
                checkout.start(spec.start, spec.branch, spec.branch_tip)
            workspaces.append(Workspace(runner, own, spec.gate, spec.base))
        await _Loop(spec, workspaces, journal, router, result).run(on_ledger_row, on_commit)


def _hold_checkout(
    held: contextlib.ExitStack, spec: RunSpec, host: RunHost, journal: Journal
) -> Checkout:
    if checkout := host.user_checkout:
        held.enter_context(locked(checkout.lock_file, wait=0))
        folder = held.enter_context(tempfile.TemporaryDirectory(prefix="anchor-"))
        checkout.data_folder = os.path.join(os.path.realpath(folder), "data")
        return checkout
    return held.enter_context(
        pooled_checkout(host.project, host.pool, host.repo, spec.base, journal.note, spec.run_id)
    )


class _Loop:
    """There is a workspace for each racer. All start every step on the same commit."""

    def __init__(
        self,
        spec: RunSpec,
        workspaces: list[Workspace],
        journal: Journal,
        router: Router,
        result: RunResult,
    ) -> None:
        self._spec, self._workspaces, self._journal = spec, workspaces, journal
        self._router, self._result, self._checkout = router, result, workspaces[0].checkout
        self._changed: list[str] = []  # since the base
        self._passed_checks: set[str] = set()  # on the newest commit

    async def run(self, on_ledger_row: OnLedgerRow, on_commit: OnCommit | None) -> None:
        result = self._result
        self._measure()
        await require_programs(self._spec, self._workspaces[0].runner)
        self._journal.record(RoleStarted("executor"))
        for step in self._spec.steps[len(result.results) :]:
            result.results.append(ended := await self._run_step(step, on_ledger_row))
            if ended.status != "ok":
                result.cause = f"step {step.number}: {ended.summary}"
                result.evidence = ended.message.partition("\n")[2]
                return
            if ended.attempts:
                self._measure()
                if on_commit:
                    await on_commit(self._checkout.head)
                self._journal.record(
                    Committed(
                        step=step.number,
                        commit=self._checkout.head,
                        added=result.added,
                        removed=result.removed,
                    )
                )
        result.passed = await self._run_final_checks()
        if result.passed:
            await self._review()

    async def _run_step(self, step: Step, on_ledger_row: OnLedgerRow) -> StepResult:
        spec = self._spec
        if step.done or step.number in spec.passed:
            why = "is marked as done in the plan" if step.done else "passed in an earlier run"
            self._journal.record(Skipped(step.number, why))
            return StepResult(step.text, "ok", attempts=0)
        if step.is_for_person:
            self._result.step_for_person, why = step, f"for a person: {one_line(step.task)}"
            return StepResult(
                step.text, "hold", attempts=0, message=why, summary=why, stopped_early=True
            )
        context = StepContext(
            step=step,
            plan=spec.plan,
            gate=spec.gate,
            checks=list(dict.fromkeys(filter(None, [step.check, spec.verify]))),
            background=spec.context,
            related=tuple(self._changed),
            findings=self._findings(),
        )
        runner = StepRunner(spec, self._workspaces, self._journal, self._router, context)
        try:
            ended = await runner.run(on_ledger_row)
        except EndpointError as error:
            self._result.results.append(runner.cut_short(error))
            raise
        if ended.status == "ok":
            self._passed_checks = set(context.checks)
        return ended

    def _findings(self) -> tuple[str, ...]:
        """Collect what the steps that only look have reported."""
        done = zip(self._spec.steps, self._result.results, strict=False)
        replies = (
            ended.output for step, ended in done if may_change_nothing(step) and ended.attempts
        )
        return tuple(result_of(reply)[:_FINDING_CHARACTERS] for reply in replies)

    async def _run_final_checks(self) -> bool:
        """Run each check that has not passed on the last commit. Return whether the run passed.

        A failing `verify` fails the run. An earlier step's failing check leaves it unverified.
        """
        spec, result, head = self._spec, self._result, self._checkout.head
        if not self._changed:
            result.cause = f"{spec.branch} would change nothing"
            return False
        general = list(filter(None, [spec.verify, spec.settings.verify]))
        commands = list(dict.fromkeys([*general, *required_checks(spec.steps, None)]))
        due = [command for command in commands if command not in self._passed_checks]
        # With the run's own journal, so that these checks are not recorded as a racer's.
        workspace = Workspace(self._workspaces[0].runner, self._journal, spec.gate, spec.base)
        outcomes = dict.fromkeys(commands, PASSED)
        for command in due:
            failure = await first_failure(spec, workspace, [command], required=command in general)
            if failure and command in general:
                result.cause, _, result.evidence = str(failure).partition("\n")
                break
            if failure:
                outcomes[command] = failure.how
        if altered := self._checkout.altered_since(None) if due else []:
            self._checkout.roll_back()
        if result.cause:
            return False
        verification = assess(
            head,
            changed=self._changed,
            steps=spec.steps,
            checks=[CheckResult(command, outcome, head) for command, outcome in outcomes.items()],
            project_check=spec.settings.verify,
            run_checks=[spec.verify] if spec.verify else [],
            is_scoped=spec.gate.scope is not None
            and not spec.goal,  # A scope that the planner wrote is not trusted.
            is_disturbed=bool(altered),
        )
        self._report(verification, altered)
        return True

    def _report(self, verification: Verification, altered: list[str]) -> None:
        spec, result, causes = self._spec, self._result, []
        if numbers := [str(step.number) for step in verification.unchecked_steps]:
            causes.append(f"no command checked step {', '.join(numbers)}")
            if spec.goal:
                causes.append("the planner's own checks are not run until confirmed")
        step_of = {step.check: step.number for step in spec.steps}
        for check in verification.not_passed:
            causes.append(f"the check of step {step_of[check.command]} no longer passes")
        if altered:
            causes.append(f"the last checks rewrote {list_paths(altered)}")
        result.verified, result.cause = verification.verified, "; ".join(causes)
        result.flagged = verification.flagged
        if verification.generic and spec.gate.scope is None:
            self._journal.note("look closely: the plan names no files and has no check of its own")
        if result.flagged:
            paths = list_paths(result.flagged)
            self._journal.note(f"look closely: it changed tests or checked files: {paths}")

    async def _review(self) -> None:
        spec, result = self._spec, self._result
        try:
            model = await self._router.find("critic")
            self._journal.record(RoleChanged("executor", "critic", note="all steps passed"))
            diff = self._checkout.diff(spec.base, self._checkout.head)
            unverified = None if result.verified else result.cause
            messages = critic_messages(spec.plan, spec.steps, diff, unverified, result.flagged)
            critique = await ask_critic(model, self._journal, messages)
        except AnchorError as error:
            cause = str(error).partition("\n")[0]
            result.review = f"No verdict: {cause}"
            self._journal.record(Reviewed(cause=cause))
        else:
            result.verdict, result.review = critique.verdict, critique.text

    def _measure(self) -> None:
        head, base, result = self._checkout.head, self._spec.base, self._result
        changes = self._checkout.changes(base, head) if head != base else []
        self._changed = [change.path for change in changes]
        result.commit = head if head != base else None
        result.added = sum(change.added for change in changes)
        result.removed = sum(change.removed for change in changes)
