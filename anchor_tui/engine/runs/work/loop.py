"""The run loop: each step in turn, then the last checks, then the critic.

It knows nothing of lanes or leases. An endpoint's failure is raised, never counted as a try.
"""

from collections.abc import Awaitable, Callable

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.errors import EndpointError
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.runs.edits.errors import without_advice
from anchor_tui.engine.runs.job import Progress, TaskResult, may_change_nothing
from anchor_tui.engine.runs.prompting import critic
from anchor_tui.engine.runs.prompting.prompts import Brief
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.replies.signals import result_of
from anchor_tui.engine.runs.suspects import suspect_files
from anchor_tui.engine.runs.work.asking import ask
from anchor_tui.engine.runs.work.crew import Crew
from anchor_tui.engine.runs.work.programs import require_programs
from anchor_tui.engine.runs.work.task import OnOutcome, Task
from anchor_tui.engine.runs.work.workshop import Workshop
from anchor_tui.engine.text import list_paths, one_line

_FINDING_CHARACTERS = 1500

OnCommit = Callable[[str], Awaitable[None]]


class Loop:
    """`shops` holds a workshop for each racer. They start every step on the same commit."""

    def __init__(
        self, shops: list[Workshop], journal: Journal, crew: Crew, progress: Progress
    ) -> None:
        self._shops, self._journal, self._crew, self._progress = shops, journal, crew, progress
        self._job, self._checkout = shops[0].job, shops[0].checkout
        self._changed: list[str] = []  # since the base
        self._green: set[str] = set()  # commands that passed on the newest commit

    async def run(self, on_outcome: OnOutcome, on_commit: OnCommit | None) -> None:
        """Begins after the steps that the progress already holds."""
        progress = self._progress
        self._measure()
        await require_programs(self._job, self._shops[0].runner)
        self._journal.record("role-start", role="executor")
        for step in self._job.steps[len(progress.results) :]:
            progress.results.append(result := await self._do_step(step, on_outcome))
            if result.status == "ok" and result.attempts:
                self._measure()
                if on_commit:
                    await on_commit(self._checkout.head)
                self._journal.record("committed", step=step.number, **progress.delivered())
            if result.status != "ok":
                summary, _, progress.evidence = result.message.partition("\n")
                progress.cause = f"step {step.number}: {without_advice(summary)}"
                return
        progress.passed = await self._verify_whole()
        if progress.passed:
            await self._review()

    async def _do_step(self, step: Step, on_outcome: OnOutcome) -> TaskResult:
        if step.done or step.number in self._job.passed:
            why = "is marked as done in the plan" if step.done else "passed in an earlier run"
            self._journal.record("skipped", step=step.number, why=why)
            return TaskResult(step.text, "ok", 0)
        if step.is_for_person:
            return self._ask_person(step)
        commands = list(dict.fromkeys(filter(None, [step.check, self._job.verify])))
        brief = Brief(step, commands, tuple(self._changed), self._findings())
        task = Task(self._shops, self._journal, self._crew, brief)
        try:
            result = await task.run(on_outcome)
        except EndpointError as error:
            self._progress.results.append(task.cut_short(error))
            raise
        if result.status == "ok":
            self._green = set(commands)
        return result

    def _findings(self) -> tuple[str, ...]:
        """What the steps that touch nothing have said."""
        done = zip(self._job.steps, self._progress.results, strict=False)
        replies = (
            result.output for step, result in done if may_change_nothing(step) and result.attempts
        )
        return tuple(result_of(reply)[:_FINDING_CHARACTERS] for reply in replies)

    def _ask_person(self, step: Step) -> TaskResult:
        task = one_line(step.task)
        self._progress.question = (
            f"A person is needed for step {step.label}: {task} (answer under `## Decisions` with "
            f"`- Step {step.label}: …`, or tick the step, then make the plan ready again)"
        )
        return TaskResult(step.text, "hold", 0, message=f"for a person: {task}", stopped_early=True)

    async def _verify_whole(self) -> bool:
        """Whether the run passed. Only commands that passed on the last commit verify it."""
        job, progress = self._job, self._progress
        if not self._changed:
            progress.cause = f"{job.branch} would change nothing"
            return False
        required = list(dict.fromkeys(filter(None, [job.verify, job.settings.verify])))
        earlier = {s.check: s for s in job.steps if s.check and s.check not in required}
        unchecked = [str(s.number) for s in job.steps if not s.check and not required]
        doubts = [f"no command checked step {', '.join(unchecked)}"] if unchecked else []
        if job.goal and doubts:
            doubts.append("the planner's own checks are not run until confirmed")
        due = [command for command in [*required, *earlier] if command not in self._green]
        shop = Workshop(job, self._shops[0].runner, self._journal)  # not as a racer
        for command in due:
            failure = await shop.first_failure([command], required=command in required)
            if failure and command in required:
                progress.cause, _, progress.evidence = failure.partition("\n")
                break
            if failure:
                doubts.append(f"the check of step {earlier[command].number} no longer passes")
        if due and (altered := self._checkout.altered_since(None)):
            doubts.append(f"the last checks rewrote {list_paths(altered)}")
            self._checkout.roll_back()
        if progress.cause:
            return False
        progress.verified, progress.cause = not doubts, "; ".join(doubts)
        if job.gate.scope is None and [*required, *earlier] == [job.settings.verify]:
            text = "look closely: the plan names no files and has no check of its own"
            self._journal.record("note", text=text)
        if job.gate.scope is None or job.goal:
            self._flag_changed_checks([*required, *earlier])
        return True

    def _flag_changed_checks(self, commands: list[str]) -> None:
        """With no scope from a person, nothing kept the model from editing a check."""
        if flagged := suspect_files(self._changed, commands):
            self._progress.flagged = flagged
            text = f"look closely: it changed tests or checked files: {list_paths(flagged)}"
            self._journal.record("note", text=text)

    async def _review(self) -> None:
        progress = self._progress
        try:
            who = await self._crew.find("critic")
            roles = {"role_from": "executor", "role_to": "critic"}
            self._journal.record("role-transition", **roles, note="all steps passed")
            self._journal.record("reviewing", endpoint=who.name)
            diff = self._checkout.diff(self._job.base, self._checkout.head)
            messages = critic.critic_messages(self._job.work, self._job.steps, progress, diff)
            reply = (await ask(self._journal, who, "critic", "review", messages)).reply
        except AnchorError as error:
            cause = str(error).partition("\n")[0]
            progress.review = f"No verdict: {cause}"
        else:
            is_whole = not reply.is_cut
            progress.verdict = critic.read_verdict(reply.text) if is_whole else None
            cause = "the critic's answer was " + ("unclear" if is_whole else "cut off")
            progress.review = reply.text.strip()
        cause = "" if progress.verdict else cause
        self._journal.record("reviewed", verdict=progress.verdict, cause=cause)

    def _measure(self) -> None:
        head, base, progress = self._checkout.head, self._job.base, self._progress
        changes = self._checkout.changes(base, head) if head != base else []
        self._changed = [change.path for change in changes]
        progress.commit = head if head != base else None
        progress.added = sum(change.added for change in changes)
        progress.removed = sum(change.removed for change in changes)
