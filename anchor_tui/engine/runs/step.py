"""Run one step to its end: two tries at each tier, with handoffs and races."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from anchor_tui.engine.executors.base import (
    VARIED_TEMPERATURE,
    Attempt,
    Executor,
    HandIn,
    StepContext,
)
from anchor_tui.engine.executors.briefing import shown_diff
from anchor_tui.engine.executors.edits.model import EditError, NothingChanged
from anchor_tui.engine.executors.handoff import Handoff, continuation
from anchor_tui.engine.executors.replies import must_change, read_claim
from anchor_tui.engine.executors.routing import Router
from anchor_tui.engine.executors.steering import PlanOutdated
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import (
    BudgetSpent,
    ContextOverflow,
    EndpointError,
    PlanBudgetSpent,
)
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.diff import changed_paths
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
from anchor_tui.engine.plans.inbox import model_question
from anchor_tui.engine.plans.steps import may_change_nothing
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import first_failure, first_project_failure
from anchor_tui.engine.runs.commits import commit_message, is_unfinished
from anchor_tui.engine.runs.hooks import HandInHooks
from anchor_tui.engine.runs.racing import race
from anchor_tui.engine.runs.spec import RunSpec, StepResult, StepStatus
from anchor_tui.engine.runs.subject import private_subject, public_subject, subject_from_files
from anchor_tui.engine.scope import RoleViolation, Violation, normalise
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.checklist import Checklist
from anchor_tui.engine.verification.grade import Verification, assess_proof
from anchor_tui.engine.verification.model import GRADE_WORDS, Grade, Proof

_STRIKES = 2
_PROOF = "Every check must pass, with the old tests too, and one must fail without the change."

# Called with a step's text and its ledger row, which has no task id or slug yet.
OnLedgerRow = Callable[[str, LedgerRow], None]


class _AsItIs:
    """Hands in the work that is there."""

    name = "by hand"

    async def execute(self, context: StepContext, attempt: Attempt, hand_in: HandIn) -> None:
        await hand_in()


class StepRunner:
    """Run one step. An endpoint's failure is never a strike, and at the first tier it is raised."""

    def __init__(
        self,
        spec: RunSpec,
        checkers: dict[Workspace, Checker],
        journal: Journal,
        router: Router,
        context: StepContext,
        *,
        is_last: bool = False,
        name: str | None = None,
    ) -> None:
        """`name` is for work that the plan does not list, such as a repair."""
        self._is_last, self._name = is_last, name
        self._spec, self._journal = spec, journal
        self._checkers, self._workspaces = checkers, list(checkers)
        self._router, self._context, self._step = router, context, context.step
        self._tries = 0
        self._attempts: list[Attempt] = []  # racers too
        self._history: list[str] = []  # each strike, in the words that the model is shown
        self._handoffs: list[Handoff] = []
        self._temperature: float | None = None  # raised for a model that repeats a failed answer
        self._last_try = ""  # the latest strike, with its diff
        self._least_grade: Grade | None = None  # for a revision
        self._is_by_hand = False
        self.messages_read = 0  # by the try whose work stands
        for workspace in self._workspaces:
            workspace.targets = set()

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

    async def revise(self, grade: Grade) -> StepResult:
        """Make one try at improving finished work. Only a passing change is committed."""
        executor, _ = await self._router.executor(self._step.route)
        self._least_grade = grade
        last = await self._try(executor, only_changes=True)
        return self._result(last, None)

    async def check_work_by_hand(self) -> str:
        """Commit the step if a person's work passes as it is. Otherwise return the failure."""
        self._is_by_hand = True
        attempt = Attempt(self._workspaces[0], f"step-{self._step.number}-by-hand")
        await self._race(_AsItIs(), [attempt], only_changes=False)
        return (
            ""
            if attempt.passed
            else self._journal.secrets.hide(str(attempt.failure or attempt.fatal))
        )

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
        strikes, self._temperature = 0, None
        while True:
            last = await self._try(executor)
            if last.is_outdated:
                return last, "the plan was edited"
            if last.question:
                return last, model_question(last.question.text, last.question.files)
            if last.handoff:
                if stop := self._continue(last, last.handoff):
                    return last, stop
                strikes = 0
            elif last.failure or last.suggestion:
                self._history.append(self._message(last))
                diff = last.diff and f"Its changes were:\n{shown_diff(last.diff)}\n"
                self._last_try = self._journal.secrets.hide(diff) + self._history[-1]
                self._context = replace(
                    self._context,
                    failures=(self._last_try,),
                    left_unchanged=isinstance(last.failure, NothingChanged),
                    related=tuple(
                        dict.fromkeys([*sorted(last.workspace.targets), *self._context.related])
                    ),
                )
                strikes += 1
            if strikes == _STRIKES or not (last.handoff or last.failure):
                return last, None

    async def _try(self, executor: Executor, *, only_changes: bool = False) -> Attempt:
        """Make one try in each workspace at once. Commit the winner, and undo the others."""
        self._tries += 1
        step = self._step
        started = AttemptStarted(step.number, self._tries, executor.name, step.task, self._name)
        self._journal.record(started)
        label = started.label
        attempts = [Attempt(self._workspaces[0], label, self._temperature)] + [
            Attempt(workspace, f"{label}-racer-{number}", VARIED_TEMPERATURE)
            for number, workspace in enumerate(self._workspaces[1:], 2)
        ]
        self._attempts += attempts
        return await self._race(executor, attempts, only_changes=only_changes)

    async def _race(
        self, executor: Executor, attempts: list[Attempt], *, only_changes: bool
    ) -> Attempt:
        try:
            entrants = [self._attempt(executor, attempt) for attempt in attempts]
            ended = await race(entrants, lambda a: a.passed, self._is_unbeatable)
            last = max(ended, key=_weight)
            if last.passed and len(attempts) > 1:
                last.workspace.journal.record(RaceWon())
            has_changes = bool(last.workspace.changed_paths())
            if last.passed:
                # A listed step is committed even with no change, as the record that it passed.
                is_replacing = self._parent(last.workspace) != last.workspace.checkout.head
                if has_changes or is_replacing or not self._name:
                    self._commit(last)
            elif has_changes and last.is_paused and not only_changes:
                self._commit(last)
        finally:
            for attempt in attempts:
                with contextlib.suppress(CheckoutDisturbed):
                    attempt.diff = attempt.workspace.undo(attempt.label)
        self._temperature = attempts[0].temperature
        self.messages_read = last.read_when_passed if last.passed else last.messages_read
        for workspace in self._workspaces:
            await workspace.discard_leftovers()
            workspace.catch_up(last.workspace.checkout.head, self._spec.branch)
        return last

    async def _attempt(self, executor: Executor, attempt: Attempt) -> Attempt:
        workspace, context = attempt.workspace, self._context
        try:
            workspace.carry(context.carried)
            try:
                await executor.execute(context, attempt, partial(self._hand_in, attempt))
            except PlanOutdated as edit:
                attempt.is_outdated = True
                workspace.drop_outside(edit.scope)
            if attempt.suggestion and self._spec.insist:
                declined, attempt.suggestion = attempt.suggestion, ""
                raise EditError(
                    f"The reply declined the task ({declined}). It must be done: try it."
                )
            if attempt.suggestion:
                workspace.journal.record(Refused(f"the model says {attempt.suggestion}"))
            elif attempt.has_stopped:
                await workspace.settle()
                workspace.record_staged(required=False)
        except EditError as error:
            attempt.failure, attempt.question, attempt.handoff = error, None, None
            workspace.journal.record(Refused(str(error)))
        except (Violation, ContextOverflow) as error:
            attempt.fatal, attempt.question, attempt.handoff = error, None, None
            workspace.journal.record(Refused(str(error)))
        except (EndpointError, BudgetSpent) as error:
            if attempt.passed_tree:
                attempt.failure = EditError(str(error))
            elif isinstance(error, PlanBudgetSpent):
                attempt.fatal = error
                workspace.journal.record(Refused(str(error)))
            else:
                raise
        attempt.was_gated = bool(workspace.changed_paths())
        if attempt.failure and attempt.passed_tree:
            # The model was advised about work that had passed, and did not manage to better it.
            workspace.journal.note("going back to the work that passed")
            workspace.undo(attempt.label)
            await workspace.discard_leftovers()
            workspace.carry(attempt.passed_tree)
            attempt.failure, attempt.check_passed = None, True
        attempt.passed = bool(attempt.passed_tree) and not (attempt.fatal or attempt.has_stopped)
        attempt.tree = workspace.tree
        if attempt.passed and self._compares_racers:
            attempt.is_verified = await self._grade(workspace) == "verified"
        return attempt

    async def _hand_in(self, attempt: Attempt) -> str:
        workspace = attempt.workspace
        await self._context.current_messages()  # No work is judged by an outdated plan.
        await workspace.settle()
        workspace.record_staged(required=must_change(self._context, attempt.output))
        hooks = self._hooks_for(workspace)
        await self._check(attempt, hooks)
        if self._least_grade:
            await self._require_grade(workspace, self._least_grade)
        if hooks:
            message = self._commit_message(attempt, is_finished=True)
            attempt.message = await hooks.judge_message(message)
            attempt.met_hooks = hooks.have_all_run
        attempt.read_when_passed = attempt.messages_read
        was_advised, attempt.passed_tree = attempt.passed_tree, workspace.tree
        return "" if was_advised or not self._is_last else await self._advice(workspace)

    def _hooks_for(self, workspace: Workspace) -> HandInHooks | None:
        runner = self._checkers[workspace].hooks
        # A revision that changes nothing makes no commit.
        if not runner or (self._least_grade and not workspace.changed_paths()):
            return None
        return HandInHooks(self._spec, workspace, runner, self._parent(workspace))

    async def _check(self, attempt: Attempt, hooks: HandInHooks | None) -> None:
        """Run the pre-commit hook, the step's checks and the project's. Raise the first failure."""
        workspace, checks = attempt.workspace, self._context.checks
        checker, project_checks = self._checkers[workspace], self._context.project_checks
        # A check that rewrites files, as a formatter does, has not judged the result: run it again.
        for _ in range(2):
            if hooks:  # First, since the checks must see what it rewrites.
                await hooks.judge_files()
            tree = workspace.tree
            assert tree
            failure = await first_failure(self._spec, checker, tree, checks)
            attempt.check_passed = not failure if checks else None
            if altered := workspace.checkout.altered_since(tree) if checks else []:
                workspace.admit(altered)
                workspace.stage(altered)
                workspace.refuse_new_secrets()
            if project_checks and not (failure or altered):
                failure = await first_project_failure(self._spec, checker, tree, project_checks)
                attempt.check_passed = not failure
            if failure:
                raise failure
            if not altered:
                return
        raise EditError(f"the check rewrites {list_paths(altered)} every time that it runs")

    async def _advice(self, workspace: Workspace) -> str:
        """Return what to tell a model whose work passes only because it changed tests."""
        commands = [*self._context.checks, *self._context.project_checks]
        if not (commands and (proof := await self._prove(workspace))):
            return ""
        obstacles = self._assess(workspace, proof).obstacles
        causes = [obstacle.text for obstacle in obstacles if obstacle.kind == "old-tests-fail"]
        if not causes:
            return ""
        return (
            f"The checks pass only because tests were changed: {'; '.join(causes)}\n"
            "If the old tests are right, put them back and mend the code. If the task means to "
            "change what they test, keep your work, and say why in a new closing message."
        )

    @property
    def _compares_racers(self) -> bool:
        has_checks = bool(self._context.checks or self._spec.checklist.of_project)
        return len(self._workspaces) > 1 and has_checks and not may_change_nothing(self._step)

    def _is_unbeatable(self, attempt: Attempt) -> bool:
        return attempt.is_verified or not self._compares_racers

    async def _require_grade(self, workspace: Workspace, least: Grade) -> None:
        assert workspace.tree
        if not changed_paths(workspace.checkout.repo, self._spec.base, workspace.tree):
            raise EditError("That would undo all of the plan's work.")
        ranks = list(GRADE_WORDS)  # the best first
        if least != "unchecked" and ranks.index(await self._grade(workspace)) > ranks.index(least):
            raise EditError(
                f'The work was graded "{GRADE_WORDS[least]}", and no longer is.', _PROOF
            )

    async def _grade(self, workspace: Workspace) -> Grade:
        checker = self._checkers[workspace]
        assert workspace.tree
        commands = self._checklist.commands
        failure = await first_project_failure(self._spec, checker, workspace.tree, commands)
        proof = None if failure else await self._prove(workspace)
        return self._assess(workspace, proof).grade if proof else "unchecked"

    @property
    def _checklist(self) -> Checklist:
        """This step's checks and the project's, or for a revision all that graded the work."""
        whole = self._spec.checklist
        own = replace(whole, of_steps=(), of_plan=tuple(self._context.checks))
        return whole if self._least_grade else own

    async def _prove(self, workspace: Workspace) -> Proof | None:
        """Compare staged work with the base, if every command has passed on it."""
        checker, tree, commands = (
            self._checkers[workspace],
            workspace.tree,
            self._checklist.commands,
        )
        assert tree
        if not all(checker.has_passed(command, tree) for command in commands):
            return None
        return await checker.prove(tree, {c: checker.passed[tree, c] for c in commands})

    def _assess(self, workspace: Workspace, proof: Proof) -> Verification:
        changed = changed_paths(workspace.checkout.repo, self._spec.base, proof.tree)
        return assess_proof(proof, changed, (), self._checklist, is_scoped=True)

    def _commit(self, attempt: Attempt) -> None:
        workspace = attempt.workspace
        message = attempt.message if attempt.passed else ""
        message = message or self._commit_message(attempt, is_finished=attempt.passed)
        workspace.commit(message, self._parent(workspace))
        if attempt.passed and attempt.met_hooks and (hooks := self._checkers[workspace].hooks):
            hooks.record_passed(workspace.checkout.head)

    def _parent(self, workspace: Workspace) -> str:
        """Return the commit that this step's commit will follow.

        Where there are hooks it replaces unfinished work, which they might refuse at the landing.
        It also replaces a person's uncommitted work that passes as it is.
        """
        is_replaced = self._spec.hooks or self._is_by_hand
        return self._last_finished(workspace) if is_replaced else workspace.checkout.head

    def _last_finished(self, workspace: Workspace) -> str:
        repo, head = workspace.checkout.origin, workspace.checkout.head
        while head != self._spec.base and is_unfinished(repo, head):
            head = git(repo.top, "rev-parse", f"{head}^")
        return head

    def _commit_message(self, attempt: Attempt, *, is_finished: bool) -> str:
        workspace, spec, context = attempt.workspace, self._spec, self._context
        assert workspace.tree
        replies = [a.reply.text for a in attempt.answers if is_finished and not a.reply.calls]
        replies = self._journal.secrets.hide_in(replies)
        subject = "" if spec.private else public_subject(spec.plan, self._step, replies)
        if not subject:
            checkout = workspace.checkout
            # With no change of its own, the commit finishes the unfinished ones below it.
            since = checkout.head if workspace.changed_paths() else self._last_finished(workspace)
            diff = checkout.diff(since, workspace.tree)
            subject = private_subject(spec.plan, spec.slug, replies, diff) if spec.private else ""
            paths = changed_paths(checkout.repo, since, workspace.tree)
            subject = subject or subject_from_files(paths, diff)
        checks = [*context.checks, *context.project_checks] if is_finished else []
        return commit_message(spec, self._step, subject, checks, is_finished=is_finished)

    async def _escalate(self, last: Attempt) -> Executor | None:
        asks_for_it = "SUGGEST-ESCALATE" in last.suggestion.upper()
        if not (last.failure or asks_for_it):
            return None
        if stronger := await self._router.stronger(last.answers[-1].tier):
            self._journal.record(Escalated(step=self._step.number, to=stronger.name))
            earlier = dict.fromkeys(f for f in self._history if f != self._history[-1])
            failures = (*earlier, self._last_try)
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
        changed = (
            changed_paths(last.workspace.checkout.repo, last.workspace.checkout.head, last.tree)
            if last.tree
            else []
        )
        self._context = replace(
            context,
            step=replace(self._step, task=task, touches=files or self._step.touches),
            carried=last.tree if changed else None,
            related=(*changed, *context.related),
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
        elif last.question:
            status = "hold"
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
            question=self._journal.secrets.hide(message) if last.question else "",
        )

    def _ledger_row(self, last: Attempt) -> LedgerRow:
        replies = [answer.reply for attempt in self._attempts for answer in attempt.answers]
        counts = [
            n
            for r in replies
            if not r.estimated
            for n in (r.prompt_tokens, r.completion_tokens)
            if n
        ]
        broke_role = isinstance(last.fatal, RoleViolation)
        left_scope = isinstance(last.fatal, Violation) and not broke_role
        was_gated = self._spec.gate.scope is not None and bool(last.was_gated or last.written)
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
    """Rank attempts: verified, passed, a violation, a stop of some kind, a failed check."""
    return (
        attempt.is_verified,
        attempt.passed,
        isinstance(attempt.fatal, RoleViolation),
        isinstance(attempt.fatal, Violation),
        attempt.is_outdated,
        attempt.handoff is not None,
        attempt.question is not None,
        attempt.check_passed is not None,
        bool(attempt.failure),
    )
