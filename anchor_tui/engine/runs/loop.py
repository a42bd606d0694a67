"""The run loop: each step in turn, then the final checks, then the critic.

It knows nothing of lanes or leases. An endpoint's failure never counts as a try.
"""

import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from anchor_tui.engine.commands.hooks.runner import HookRunner
from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.commands.worktree import EnvironmentFault
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.replies import closing_words, result_of
from anchor_tui.engine.executors.routing import Router
from anchor_tui.engine.executors.steering import GetSteering, messages_in_words, no_steering
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import EndpointError
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.repository import is_in_commit
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.journal.events import (
    MESSAGE_STAGE,
    Committed,
    Proved,
    Reviewed,
    RoleChanged,
    RoleStarted,
    Skipped,
)
from anchor_tui.engine.journal.ledger import LedgerRow
from anchor_tui.engine.journal.writer import Journal, RacerJournal
from anchor_tui.engine.locks import locked
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.steps import Step, may_change_nothing
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import (
    CheckFailed,
    explain_failure,
    journalled_runner,
    require_programs,
    take_baseline,
)
from anchor_tui.engine.runs.commits import is_unfinished
from anchor_tui.engine.runs.critic import ask_critic, critic_messages, describe_checks
from anchor_tui.engine.runs.hooks import require_working_hooks, subject_rule
from anchor_tui.engine.runs.spec import RunHost, RunResult, RunSpec, StepResult
from anchor_tui.engine.runs.step import OnLedgerRow, StepRunner
from anchor_tui.engine.text import head_and_tail, list_paths, one_line
from anchor_tui.engine.verification.grade import Verification, assess_proof, why_no_proof
from anchor_tui.engine.verification.model import CheckRun, Proof
from anchor_tui.engine.verification.testfiles import admitting_new_tests, is_test

_FINDING_CHARACTERS = 1500

_BASELINE_CHARACTERS = 3000
_REVISE = (
    "A reviewer objects to the work so far, as below. Mend what it is right about. If it is wrong, "
    "change nothing and say why."
)
_BY_HAND = "The operator has worked on this by hand. Go on from that work, and do not undo it."
_FINISH = "Every step is done, but the last changes do not pass. Make them pass."
_FOLLOW = (
    "Every step is done. Bring the work in line with the operator's messages, below. If it is so "
    "already, change nothing and say so."
)

Graded = tuple[Verification, Proof]
# Delivers a commit. Returns it, or a signed copy to go on from.
OnCommit = Callable[[str], Awaitable[str]]


async def run_loop(
    spec: RunSpec,
    host: RunHost,
    router: Router,
    journal: Journal,
    result: RunResult,
    on_ledger_row: OnLedgerRow,
    on_commit: OnCommit | None = None,
    get_steering: GetSteering = no_steering,
) -> None:
    """Run the steps that `result` does not hold yet, and fill it in."""
    mechanism = await choose_mechanism(spec.settings.sandbox)

    async def prepare(checkout: Checkout, log: Journal) -> Checker:
        checkout.identity, checkout.signs = host.identity, host.signs
        runner = journalled_runner(checkout, host.project.root, spec.settings, mechanism, log)
        first = spec.start if checkout.is_users else spec.setup_commit
        checkout.start(first, spec.branch, spec.branch_tip)
        try:
            await runner.prepare()
        except EnvironmentFault as fault:
            if checkout.is_users or not host.user_checkout:
                raise
            # The work is done in the operator's checkout. At worst it cannot be verified.
            log.note(str(fault).partition("\n")[0])
        if not checkout.is_users:
            checkout.move_to(spec.base)
        return Checker(host.project, runner, log, spec.settings, spec.checklist, spec.base)

    checkers: dict[Workspace, Checker] = {}
    with contextlib.ExitStack() as held:
        for number in range(1, spec.racers + 1):
            checkout = _hold_checkout(held, spec, host, journal)
            own = RacerJournal(journal, number) if spec.racers > 1 else journal
            checker = await prepare(checkout, own)
            if checkout.is_users and (spec.checklist.commands or spec.hooks):
                pool = replace(host, user_checkout=None)
                checker.pooled = await prepare(_hold_checkout(held, spec, pool, journal), journal)
            if spec.hooks:
                runner = (checker.pooled or checker).runner
                checker.hooks = HookRunner(
                    host.project, runner, spec.hooks, spec.settings, spec.branch, spec.setup_commit
                )
            if number == 1:
                # It has the run's own journal, so that its checks are not recorded as a racer's.
                main = checker.writing_to(journal)
                spec = await _examine_base(spec, main)
            checker.passed = main.passed
            if checkout.head != spec.start:
                checkout.start(spec.start, spec.branch, spec.branch_tip)
            checkers[Workspace(checker.runner, own, spec.gate, spec.setup_commit)] = checker
        loop = _Loop(spec, main, checkers, router, result, get_steering)
        await loop.run(on_ledger_row, on_commit)


async def _examine_base(spec: RunSpec, checker: Checker) -> RunSpec:
    """Try the checks and hooks before any model is asked. Return the spec with what was learnt."""
    checkout = checker.checkout
    await require_programs(spec, checker.runner)
    await take_baseline(spec, checker)
    if checker.hooks:
        await require_working_hooks(spec, checker, checker.hooks)
        rules = filter(None, [spec.rules, subject_rule(spec, checker.hooks)])
        spec = replace(spec, rules="\n\n".join(rules))
    if checker.altered_the_base:
        if not checkout.is_users:
            checkout.move_to(spec.setup_commit)
        await checker.runner.prepare()
    is_old = partial(is_in_commit, checkout.repo, spec.base)
    return replace(spec, gate=admitting_new_tests(spec.gate, is_old, spec.settings.test_files))


def _in_words(command: str, run: CheckRun, is_plans_own: bool) -> str:
    """Describe a failure on the base. The project's tests may fail for reasons of their own."""
    if not (is_plans_own or run.is_broken):
        names = list_paths(run.failing_tests) or "it finds no tests"
        return f"`{command}` failed already, which does not count against you: {names}"
    output = run.output and f":\n{fenced(head_and_tail(run.output, _BASELINE_CHARACTERS))}"
    return f"`{command}` {run.in_words}{output}"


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
        checker: Checker,
        racers: dict[Workspace, Checker],
        router: Router,
        result: RunResult,
        get_steering: GetSteering,
    ) -> None:
        self._spec, self._checker, self._racers = spec, checker, racers
        self._journal, self._checkout = checker.journal, checker.checkout
        self._router, self._result, self._get_steering = router, result, get_steering
        self._changed: list[str] = []  # since the base
        self._delivered = ""  # the newest commit that `result` describes
        due = [step for step in spec.steps if not (step.done or step.number in spec.passed)]
        self._last_step = due[-1] if due else None
        self._before_last_step = ""  # the commit that it started from
        self._is_at_work_by_hand = spec.starts_from_a_person  # until a model is asked

    async def run(self, on_ledger_row: OnLedgerRow, on_commit: OnCommit | None) -> None:
        result, last_rows = self._result, list[tuple[str, LedgerRow]]()
        self._measure()
        self._journal.record(RoleStarted("executor"))
        try:
            for step in self._spec.steps[len(result.results) :]:
                # The last step's row waits for the plan's grade.
                is_last = step == self._last_step
                on_row = (lambda *row: last_rows.append(row)) if is_last else on_ledger_row
                if not await self._run_and_commit(step, on_row, on_commit):
                    return
            if not (await self._finish_work(on_commit) and await self._answer_messages(on_commit)):
                return
            graded = await self._grade()
            if isinstance(graded, CheckFailed):
                graded = await self._repair(graded, on_commit)
        finally:
            for task, row in last_rows:
                on_ledger_row(task, replace(row, grade=result.grade if result.passed else None))
        if graded and self._spec.has_critic:
            await self._review(*graded, "review")
            if result.verdict == "REVISE":
                await self._revise(on_commit)

    async def _run_and_commit(
        self, step: Step, on_ledger_row: OnLedgerRow, on_commit: OnCommit | None
    ) -> bool:
        if step == self._last_step:
            self._before_last_step = self._checkout.head
        return await self._conclude(step, await self._run_step(step, on_ledger_row), on_commit)

    async def _conclude(self, step: Step, ended: StepResult, on_commit: OnCommit | None) -> bool:
        """Add a step's result, and deliver its commit if it made one. Return whether it passed."""
        result, has_moved = self._result, self._checkout.head != self._delivered
        result.results.append(ended)
        if ended.status != "ok":
            place = f"step {step.number}: " if step in self._spec.steps else ""
            result.cause, result.question = place + ended.summary, ended.question
            result.evidence = ended.message.partition("\n")[2]
        if has_moved:
            self._measure()
            if on_commit and (kept := await on_commit(self._checkout.head)) != self._checkout.head:
                for workspace in self._racers:
                    workspace.catch_up(kept, self._spec.branch)
                self._measure()
            self._journal.record(
                Committed(
                    step=step.number,
                    commit=self._checkout.head,
                    added=result.added,
                    removed=result.removed,
                    said=closing_words(ended.output),
                )
            )
        return ended.status == "ok"

    async def _run_step(self, step: Step, on_ledger_row: OnLedgerRow) -> StepResult:
        spec = self._spec
        if step.done or step.number in spec.passed:
            why = "is marked as done in the plan" if step.done else "passed in an earlier run"
            why = "is done by the run itself, or by review" if step.is_housekeeping else why
            self._journal.record(Skipped(step.number, why))
            return StepResult(step.text, "ok", attempts=0)
        is_last = step == self._last_step
        await self._catch_up()
        context = self._context(step, is_last)
        if self._is_at_work_by_hand:
            if not (why := await self._why_not_done_by_hand(context, is_last)):
                self._journal.record(Skipped(step.number, "passes with the work done by hand"))
                return StepResult(step.text, "ok", attempts=0)
            self._is_at_work_by_hand = False
            context = replace(context, by_hand=why, needs_change=False)
        if step.is_for_person:
            self._result.step_for_person, why = step, f"for a person: {one_line(step.task)}"
            return StepResult(
                step.text, "hold", attempts=0, message=why, summary=why, stopped_early=True
            )
        return await self._run_to_end(self._runner(context, is_last), on_ledger_row)

    def _runner(self, context: StepContext, is_last: bool, name: str | None = None) -> StepRunner:
        given = self._spec, self._racers, self._journal, self._router, context
        return StepRunner(*given, is_last=is_last, name=name)

    async def _why_not_done_by_hand(self, context: StepContext, is_last: bool) -> str:
        """Check a person's work against a step. If that does not pass it, say so for the model."""
        is_first, check = self._checkout.head == self._spec.start, context.step.check
        # A later step counts as done only on a check of its own that failed before the work.
        is_telling = bool(check and self._checker.baselines[check].failure)
        if not (is_telling or (is_first and (context.checks or context.project_checks))):
            return _BY_HAND
        runner = self._runner(replace(context, needs_change=False), is_last)
        failure = await runner.check_work_by_hand()
        return failure and f"{_BY_HAND} As it is now:\n{failure}"

    async def _run_to_end(self, runner: StepRunner, on_ledger_row: OnLedgerRow) -> StepResult:
        try:
            return await runner.run(on_ledger_row)
        except EndpointError as error:
            self._result.results.append(runner.cut_short(error))
            raise
        finally:
            self._result.messages_read = max(self._result.messages_read, runner.messages_read)

    async def _catch_up(self) -> tuple[str, ...]:
        """Take over edits of the plan's prose, and return the operator's messages."""
        steering = await self._get_steering()
        self._spec = replace(self._spec, plan=steering.plan or self._spec.plan)
        return steering.messages

    def _context(self, step: Step, is_last: bool) -> StepContext:
        spec, checkout, baselines = self._spec, self._checkout, self._checker.baselines
        final_checks = spec.plan.final_checks if is_last else ()
        checks = list(dict.fromkeys(filter(None, [step.check, spec.verify, *final_checks])))
        of_project = tuple(c for c in spec.checklist.of_project if is_last and c not in checks)
        # A round of notes finds the plan's own checks mended, but not the project's old failures.
        is_listed = step in spec.plan.steps
        told = (*checks, *of_project) if is_listed else of_project
        failing = {c: run for c in told if (run := baselines[c]).failure}
        is_proved = any(baselines[command].failure for command in spec.checklist.own)
        return StepContext(
            step=step,
            plan=spec.plan,
            gate=spec.gate,
            checks=checks,
            project_checks=of_project,
            settings=spec.settings,
            rules=spec.rules,
            background=spec.context,
            related=tuple(self._changed),
            diff_so_far=checkout.diff(spec.base, checkout.head) if self._changed else "",
            findings=self._findings(),
            failing=tuple(
                _in_words(command, run, command in checks) for command, run in failing.items()
            ),
            has_failing_check=not failing.keys().isdisjoint(checks),
            wants_test=is_last
            and is_listed
            and not (is_proved or may_change_nothing(step))
            and self._may_add_a_test(),
            needs_change=not (may_change_nothing(step) or self._is_resumed(step)),
            get_steering=self._get_steering,
        )

    def _may_add_a_test(self) -> bool:
        """Return whether the project has tests, the scope allows more, and no step added any."""
        gate, patterns = self._spec.gate, self._spec.settings.test_files
        if any(is_test(path, patterns) for path in self._changed):
            return False
        is_open = gate.scope is None or gate.scope.is_from_touches
        return any(
            is_test(p, patterns) and (is_open or gate.in_scope(p)) for p in self._checkout.files
        )

    def _is_resumed(self, step: Step) -> bool:
        if step.number in self._spec.reworded:
            return True
        is_first = self._checkout.head == self._spec.start != self._spec.base
        return is_first and is_unfinished(self._checkout.repo, self._checkout.head)

    def _extra_step(self, title: str, task: str) -> Step:
        """Make a step that the plan does not list. It keeps the last step's check."""
        last = self._spec.steps[-1]
        return Step(
            last.number,
            title,
            task,
            check=last.check,
            route="" if last.is_for_person else last.route,
        )

    async def _run_extra(
        self, step: Step, context: StepContext, name: str, on_commit: OnCommit | None
    ) -> bool:
        runner = self._runner(context, is_last=True, name=name)
        return await self._conclude(
            step, await self._run_to_end(runner, lambda *_: None), on_commit
        )

    async def _finish_work(self, on_commit: OnCommit | None) -> bool:
        """Check and commit unfinished work that no step took up. False if that fails."""
        head, is_by_hand = self._checkout.head, self._is_at_work_by_hand
        if head == self._spec.base or not is_unfinished(self._checkout.repo, head):
            return True
        step = self._extra_step("Work by hand" if is_by_hand else "Finish the work", _FINISH)
        context = replace(self._context(step, is_last=True), needs_change=False)
        if failure := await self._runner(context, is_last=True).check_work_by_hand():
            why = f"{_BY_HAND if is_by_hand else ''} As it is now:\n{failure}".lstrip()
            return await self._run_extra(step, replace(context, by_hand=why), "repair", on_commit)
        return await self._conclude(step, StepResult(step.text, "ok", attempts=0), on_commit)

    async def _answer_messages(self, on_commit: OnCommit | None) -> bool:
        """Have messages that came too late for the last step answered. False if that fails."""
        while len(await self._catch_up()) > self._result.messages_read:
            step = self._extra_step("Follow the operator's message", _FOLLOW)
            context = replace(self._context(step, is_last=True), needs_change=False)
            if not await self._run_extra(step, context, MESSAGE_STAGE, on_commit):
                return False
        return True

    async def _repair(self, failure: CheckFailed, on_commit: OnCommit | None) -> Graded | None:
        """Ask for a repair of a branch whose steps are all done, and which fails a last check."""
        step = self._extra_step(
            "Make the checks pass", "Every step is done, but a check fails. Make it pass."
        )
        context = self._context(replace(step, check=None), is_last=True)
        context = replace(context, failing=(), findings=(*context.findings, str(failure)))
        if not await self._run_extra(step, context, "repair", on_commit):
            return None
        if isinstance(graded := await self._grade(), CheckFailed):
            self._result.cause, _, self._result.evidence = str(graded).partition("\n")
            return None
        return graded

    async def _revise(self, on_commit: OnCommit | None) -> None:
        """Give the critic's objection to the executor. If nothing comes of it, the work stands."""
        result = self._result
        step = self._extra_step("Mend what the critic found", f"{_REVISE}\n{fenced(result.review)}")
        context = replace(self._context(step, is_last=True), needs_change=False)
        runner = self._runner(context, is_last=False, name="revision")
        try:
            ended = await runner.revise(result.grade)
        except AnchorError as error:
            self._journal.note(f"no revision: {one_line(str(error))}")
            return
        if self._checkout.head == self._delivered:
            said = closing_words(ended.output) if ended.status == "ok" else ended.summary
            self._journal.note(f"the work stays as it was: {one_line(said)[:300]}")
            return
        result.passed, result.grade, result.verdict = False, "unchecked", None
        await self._conclude(step, ended, on_commit)
        if isinstance(graded := await self._grade(), CheckFailed):
            result.cause, _, result.evidence = str(graded).partition("\n")
        elif graded:
            await self._review(*graded, "review-2")

    def _findings(self) -> tuple[str, ...]:
        """Collect what the steps that only look have reported."""
        done = zip(self._spec.steps, self._result.results, strict=False)
        replies = (
            ended.output for step, ended in done if may_change_nothing(step) and ended.attempts
        )
        return tuple(result_of(reply)[:_FINDING_CHARACTERS] for reply in replies)

    async def _grade(self) -> Graded | CheckFailed | None:
        """Run each check that has not passed on the last commit, and grade that commit.

        Return the failure of a check of the whole plan or project, or None if nothing has changed.
        An earlier step's failing check leaves the work unchecked.
        """
        spec, result, checker = self._spec, self._result, self._checker
        if not self._changed:
            result.cause = f"{spec.branch} would change nothing"
            return None
        checklist, tree = spec.checklist, tree_of(self._checkout.repo, self._checkout.head)
        required = [*checklist.of_plan, *checklist.of_project]
        results, rewrote = {}, set[str]()
        for command in dict.fromkeys([*required, *checklist.of_steps]):
            if checker.has_passed(command, tree):
                results[command] = checker.passed[tree, command]
                continue
            outcome, results[command], rewritten = await checker.check_and_undo(command, tree)
            rewrote.update(rewritten)
            if command in required and not checker.has_passed(command, tree):
                return await explain_failure(spec, checker, outcome)
        results = {command: results[command] for command in checklist.commands}
        proof = replace(
            await checker.prove(tree, results, rewrote),
            proved_rounds=await self._proved_rounds(tree, results),
        )
        self._journal.record(Proved(proof))
        # A scope that the planner wrote is not trusted.
        is_scoped = spec.gate.scope is not None and not spec.goal
        verification = assess_proof(
            proof, self._changed, spec.steps, checklist, is_scoped=is_scoped
        )
        self._report(verification, sorted(rewrote))
        return verification, proof

    async def _proved_rounds(self, tree: str, results: dict[str, CheckRun]) -> tuple[int, ...]:
        """If the last step answers review notes, see whether a check fails without it."""
        step = self._last_step
        if not (step and step.is_review_round and results):
            return ()
        proof = await self._checker.prove(tree, results, since=self._before_last_step)
        checklist = self._spec.checklist
        is_proved = any(not why_no_proof(c, checklist) for c in proof.comparisons)
        return (step.number,) if is_proved else ()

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
        causes += [obstacle.text for obstacle in verification.obstacles]
        result.passed, result.grade, result.cause = True, verification.grade, "; ".join(causes)
        result.concerns = verification.obstacles + verification.remarks
        result.flagged = verification.flagged
        if verification.ignores_the_goal and spec.gate.scope is None:
            self._journal.note("look closely: the plan names no files and has no check of its own")
        if result.flagged:
            paths = list_paths(result.flagged)
            self._journal.note(f"look closely: it changed tests or checked files: {paths}")

    async def _review(self, verification: Verification, proof: Proof, label: str) -> None:
        told = messages_in_words(await self._catch_up())
        spec, result = self._spec, self._result
        plan = replace(spec.plan, constraints=f"{spec.plan.constraints}\n{told}".strip())
        try:
            model = await self._router.find("critic")
            self._journal.record(RoleChanged("executor", "critic", note="all steps passed"))
            diff = self._checkout.diff(spec.base, self._checkout.head)
            evidence = describe_checks(
                result.grade,
                proof,
                verification.proved_by,
                [result.cause, *(c.text for c in verification.remarks)],
            )
            replies = (ended.output for ended in result.results)
            said = "\n".join(filter(None, map(closing_words, replies)))
            messages = critic_messages(plan, spec.steps, diff, evidence, said)
            reader = next(iter(self._racers)).reader
            critique = await ask_critic(model, self._journal, messages, reader, label)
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
        self._delivered = head
        result.commit = head if head != base else None
        result.added = sum(change.added for change in changes)
        result.removed = sum(change.removed for change in changes)
