"""A run from claim to lane move: the one path behind `run`, `work --run` and the app."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from anchor_tui.engine.cluster.coordinator import Coordinator
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable, explain
from anchor_tui.engine.executors.routing import FleetRouter, ReplayRouter
from anchor_tui.engine.executors.steering import GetSteering
from anchor_tui.engine.files import make_folder, remove_file
from anchor_tui.engine.fleet.messages import BudgetSpent
from anchor_tui.engine.git.exclude import exclude_our_files, make_ignored_folder
from anchor_tui.engine.journal import ledger
from anchor_tui.engine.journal.events import (
    Ended,
    EndState,
    Event,
    LogEntry,
    PlanLoaded,
    PlanMoved,
    Planned,
    Restarted,
    RoleChanged,
    Started,
    WorkHandedBack,
)
from anchor_tui.engine.journal.heartbeat import Heartbeat
from anchor_tui.engine.journal.status import PhaseCheck
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.inbox import failed_run_note, model_question_note, person_step_note
from anchor_tui.engine.plans.lanes import AMBIGUOUS, BLOCKED
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import LEASES, LEDGER, REPORT_FILE, Project, is_within
from anchor_tui.engine.runs.handed_back import was_taken_over
from anchor_tui.engine.runs.loop import run_loop
from anchor_tui.engine.runs.messages import messages_locked
from anchor_tui.engine.runs.options import RunOptions, options_as_json
from anchor_tui.engine.runs.planner import ask_for_plan, planner_messages
from anchor_tui.engine.runs.preflight import Preflight, prepare, with_plan
from anchor_tui.engine.runs.report import build_report
from anchor_tui.engine.runs.spec import RunResult
from anchor_tui.engine.runs.steering import SteeringWatch

_RENEW_SECONDS = 10
_STEERING_SECONDS = 0.5  # for the log only: a conversation looks before each turn
_EVIDENCE_CHARACTERS = 1500
_INTERRUPTED = 130
_SPARE_BYTES = 64 << 10  # reserved in the lock file, and freed so that a run can end on a full disk


@dataclass(frozen=True, slots=True)
class FinishedRun:
    exit_code: int
    report: dict[str, Any]
    report_file: str


class _LeaseLost(AnchorError):
    pass


def run_plan(
    project: Project,
    plan: str,
    options: RunOptions,
    on_entry: Callable[[LogEntry], None],
    on_event: Callable[[Event], None] | None = None,
) -> FinishedRun:
    """Run the plan at a rel or an absolute path, or the options' goal if `plan` is empty.

    A refusal raises and changes nothing; `LostRace` means that another worker has the plan. Once
    the plan is claimed, every ending returns a FinishedRun, unless its report cannot be written.
    """

    def listen(event: Event) -> None:
        if on_event:
            on_event(event)
        if entry := event.log_entry():
            on_entry(entry)

    async def main() -> FinishedRun:
        preflight = await prepare(project, plan, options)
        return await _Session(project, preflight, options, listen).run()

    return asyncio.run(main())


class _Session:
    def __init__(
        self,
        project: Project,
        preflight: Preflight,
        options: RunOptions,
        listener: Callable[[Event], None],
    ) -> None:
        self._project, self._preflight, self._options = project, preflight, options
        self._spec, self._rel, self._listener = preflight.spec, preflight.rel, listener
        self._id = preflight.spec.run_id
        agent_id = options.agent_id or f"run-{os.urandom(3).hex()}"
        self._mover = Mover(project, agent_id, options.lease_ttl, run=self._id)
        self._journal = Journal(project, self._id, self._on_event, self._spec.secrets)
        self._result = RunResult()
        self._heartbeat = Heartbeat(self._journal.touch, self._spec.settings.stall_after)
        self._events: list[Event] = []
        self._phases = PhaseCheck()
        self._held = contextlib.ExitStack()  # until the run has ended
        self._steering: SteeringWatch | None = None

    async def run(self) -> FinishedRun:
        stop = stop_on_signals()
        # The lock comes first: a lease whose run holds no lock counts as dead.
        with locked(self._project.run_lock(self._id)), self._held:
            self._claim()
            state, code = await self._supervise(stop)
            return self._finish(state, code)

    def _claim(self) -> None:
        try:
            with open(self._project.run_lock(self._id), "wb") as lock:
                lock.write(bytes(_SPARE_BYTES))
            self._rel = self._rel and self._mover.take(self._rel)
        except BaseException:
            shutil.rmtree(self._journal.path(""))
            raise

    async def _supervise(self, stop: asyncio.Event) -> tuple[EndState, int]:
        """Run the work and then move the plan. A stopped run leaves it in progress."""
        work = asyncio.create_task(self._work())
        watchers = [
            self._keep_lease(),
            self._keep_looking(),
            self._journal.keep_flushing(),
            self._heartbeat.run(),
            stop.wait(),
        ]
        tasks = [work, *map(asyncio.create_task, watchers)]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        error = next(filter(None, (task.exception() for task in done)), None)
        if self._make_room_to_end() and error:
            error = AnchorError(f"{self._project.runs} was deleted during the run; run it again")
        if stop.is_set() and (error or work not in done):
            is_taken = was_taken_over(self._project, self._id)
            self._fail("taken over" if is_taken else "asked to stop; `runs resume` continues it")
            return "stopped", _INTERRUPTED
        try:
            if self._rel:
                self._restore_claim(self._rel)
            if error is None:
                return self._deliver()
            self._fail(explain(error))
            # The fleet's failure, or ours, says nothing about the plan.
            if self._rel and not isinstance(error, _LeaseLost):
                self._moved(self._mover.give_back(self._rel))
        except (AnchorError, OSError) as stuck:
            causes = [explain(error)] if error else []
            self._fail("; ".join([*causes, f"the plan was not moved: {explain(stuck)}"]))
        has_no_plan = not self._spec.steps and isinstance(error, Unavailable)
        return "failed", Exit.IDLE if has_no_plan or isinstance(error, BudgetSpent) else Exit.ERROR

    def _make_room_to_end(self) -> bool:
        """Free the reserved disk space.

        If the run's folder was deleted, remake it and return True.
        """
        lock = self._project.run_lock(self._id)
        was_deleted = not os.path.exists(lock)
        with contextlib.suppress(OSError):
            make_folder(self._journal.path("")) if was_deleted else os.truncate(lock, 0)
        return was_deleted

    async def _work(self) -> None:
        spec, preflight, journal = self._spec, self._preflight, self._journal
        journal.record(
            Started(
                run=self._id,
                pid=os.getpid(),
                agent_id=self._mover.agent_id,
                rel=self._rel,
                steps=len(spec.steps),
                branch=spec.branch,
                base=spec.base,
                base_name=preflight.base.source,
                scoped=None if spec.goal else spec.gate.scope is not None,
                replay=isinstance(preflight.router, ReplayRouter),
                stall_after=spec.settings.stall_after,
                plan_file=preflight.plan_file,
                options=options_as_json(self._options),
            )
        )
        exclude_our_files(self._project.root)
        for note in preflight.base.notes:
            journal.note(note)
        if spec.handed_back:
            journal.record(WorkHandedBack(*spec.handed_back))
        if spec.goal:
            await self._plan(spec.goal)
        else:
            journal.record(PlanLoaded(preflight.plan_file))
        await self._run_as_steered()

    async def _run_as_steered(self) -> None:
        """Run the loop, and again for an edit of the plan or a message that it ended without."""
        watch = self._steering = SteeringWatch(self._preflight, self._journal, self._edited_file())
        self._result.messages_read = watch.read_earlier
        while True:
            known = len(watch.look().messages)
            await self._run_loop(watch.get)
            self._held.enter_context(messages_locked(self._project, self._id))
            steering, result = watch.look(), self._result
            watch.require_runnable_plan()
            # A message that was known all along, and yet was not read, could not be: as when the
            # next step is a person's.
            has_unread = len(steering.messages) > max(known, result.messages_read)
            if self._broke_role or not (steering.has_new_work or has_unread):
                return
            self._held.close()
            self._preflight = watch.start_again(result.commit)
            self._spec, self._phases = self._preflight.spec, PhaseCheck()
            self._result = RunResult(commit=result.commit, messages_read=result.messages_read)
            self._journal.record(Restarted(steps=len(self._spec.steps)))

    def _edited_file(self) -> str | None:
        """Return the plan's file, unless a model wrote it or a command could."""
        if self._rel:
            return os.path.join(self._project.plans, self._rel)
        return None if self._spec.goal or self._options.worktree else self._preflight.plan_file

    async def _run_loop(self, get_steering: GetSteering) -> None:
        host, router = self._preflight.host, self._preflight.router
        given = self._spec, host, router, self._journal, self._result, self._add_to_ledger
        if self._options.cluster is None:
            await run_loop(*given, get_steering=get_steering)
        else:
            await Coordinator(*given, get_steering).run(self._options.cluster)

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(_STEERING_SECONDS)
            if self._steering:
                self._steering.look()

    @property
    def _broke_role(self) -> bool:
        return any(step.status == "failed-role" for step in self._result.results)

    async def _plan(self, goal: str) -> None:
        router, journal = self._preflight.router, self._journal
        registry = router.registry if isinstance(router, FleetRouter) else None
        messages = planner_messages(self._project, goal, self._spec.context, registry)
        text = await ask_for_plan(await router.find("planner"), messages, journal)
        # Under this name, `run --plan-file` on it continues the same branch.
        path = journal.keep(f"{self._spec.slug}.md", text)
        self._preflight = with_plan(self._preflight, path, text)
        self._spec = self._preflight.spec
        file = path.removeprefix(self._project.path(""))
        journal.record(Planned(steps=len(self._spec.steps), file=file))
        journal.record(RoleChanged("planner", "executor", note="planned"))

    def _add_to_ledger(self, task: str, row: ledger.LedgerRow) -> None:
        named, slug = self._options.metrics_ledger, self._options.task_slug or self._spec.slug
        if path := self._project.path(LEDGER) if named is None else named:
            row = replace(row, task_id=ledger.task_id(task, slug), task_slug=slug)
            try:
                if named is None:
                    make_ignored_folder(os.path.dirname(path))
                ledger.append_row(path, row)
            except (AnchorError, OSError) as error:
                self._journal.note(f"no ledger row: {explain(error)}")

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(min(_RENEW_SECONDS, self._mover.ttl / 3))
            try:
                if self._rel:
                    self._restore_claim(self._rel)
                    self._mover.renew_here(self._rel)
                    await asyncio.to_thread(self._mover.renew_shared, self._rel)
            except AnchorError as error:
                raise _LeaseLost(f"lost the lease: {error}") from None

    def _restore_claim(self, rel: str) -> None:
        """Claim the plan again if its lease was deleted, as `git clean -x` does."""
        if not os.path.isdir(os.path.join(self._project.plans, LEASES)):
            text = self._steering.edited.text if self._steering else self._preflight.plan_text
            self._mover.restore_claim(rel, text, self._preflight.rel)
            self._journal.note("the plan's lease was deleted; claimed it again")

    def _deliver(self) -> tuple[EndState, int]:
        result = self._result
        if result.passed:
            if self._rel:
                self._moved(self._mover.complete(self._rel))
            return "passed", Exit.DONE
        if (step := result.step_for_person) or result.question:
            note = person_step_note(step) if step else model_question_note(result.question)
            if self._rel:
                self._moved(self._mover.park(self._rel, AMBIGUOUS, note))
            return "stopped", Exit.NOT_PASSED
        if self._rel and not self._spec.hold_on_fail:
            folder = os.path.relpath(self._journal.path(""), self._project.root)
            evidence = result.evidence[-_EVIDENCE_CHARACTERS:]
            note = failed_run_note(f"{result.cause} (see {folder}/)", evidence)
            self._moved(self._mover.park(self._rel, BLOCKED, self._journal.secrets.hide(note)))
        return "failed", Exit.ROLE_VIOLATION if self._broke_role else Exit.NOT_PASSED

    def _finish(self, state: EndState, code: int) -> FinishedRun:
        result = self._result
        report = build_report(self._preflight.plan_text, self._spec, result, self._events)
        report |= {"run": self._id, "state": state, "rel": self._rel}
        report = self._journal.secrets.hide_in(report)
        text = json.dumps(report, indent=2) + "\n"
        try:
            file = self._journal.keep("report.json", text)
        finally:
            self._journal.record(
                Ended(
                    state=state,
                    cause=result.cause,
                    verified=result.verified,
                    checks_passed=result.checks_passed,
                    exit_code=int(code),
                    commit=result.commit,
                    added=result.added,
                    removed=result.removed,
                )
            )
        if out := self._options.out:
            self._copy_report(file, text, os.path.abspath(out))
        return FinishedRun(code, report, out or file)

    def _copy_report(self, file: str, text: str, out: str) -> None:
        """Write the report to `out`.

        In the checkout, the default name is a link, so no package ships it.
        """
        folder, name = os.path.split(out)
        make_folder(folder)
        will_move = is_within(file, self._project.path("var"))
        is_in_checkout = is_within(os.path.realpath(folder), self._preflight.host.repo.top)
        if name == REPORT_FILE and is_in_checkout and not will_move:
            with contextlib.suppress(OSError):  # Some file systems have no links.
                remove_file(out)
                os.symlink(os.path.relpath(file, os.path.realpath(folder)), out)
                return
        with open(out, "w", encoding="ascii") as copy:
            copy.write(text)

    def _fail(self, cause: str) -> None:
        self._result.cause, self._result.grade = cause, "unchecked"

    def _moved(self, rel: str) -> None:
        self._rel = rel
        with contextlib.suppress(OSError):  # It has moved, whether or not that can be written.
            self._journal.record(PlanMoved(rel))

    def _on_event(self, event: Event) -> None:
        # A node runs its own heartbeat, so that a frozen node is noticed.
        if self._options.cluster is None:
            self._heartbeat.observe(event)
        if event.is_in_report:
            self._events.append(event)
        # Ignore errors when printing: a closed pipe must not stop the run or lose its report.
        with contextlib.suppress(OSError):
            self._listener(event)
        if objection := self._phases.objection_to(event):
            self._journal.note(objection)


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
