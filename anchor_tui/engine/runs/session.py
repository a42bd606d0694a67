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

from anchor_tui.engine.errors import AnchorError, Exit, Unavailable, explain
from anchor_tui.engine.files import make_folder, remove_file
from anchor_tui.engine.git.base import settle_integration
from anchor_tui.engine.git.exclude import exclude_our_files, make_ignored_folder
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.lanes import AMBIGUOUS, BLOCKED
from anchor_tui.engine.plans.leases import LEASES
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import Project, is_within
from anchor_tui.engine.runs.job import Progress
from anchor_tui.engine.runs.options import REPORT_FILE, RunOptions, for_the_record
from anchor_tui.engine.runs.planning import ask_for_plan
from anchor_tui.engine.runs.preflight import Prepared, prepare, with_plan
from anchor_tui.engine.runs.prompting.planner import planner_messages
from anchor_tui.engine.runs.record import ledger
from anchor_tui.engine.runs.record.follow import State
from anchor_tui.engine.runs.record.journal import Event, Journal
from anchor_tui.engine.runs.record.phases import PhaseCheck
from anchor_tui.engine.runs.record.pulse import Pulse
from anchor_tui.engine.runs.record.wording import LogEntry, describe
from anchor_tui.engine.runs.remote.home import Home
from anchor_tui.engine.runs.report import build_report, reported_fields
from anchor_tui.engine.runs.work.crew import Fleet, Recorded
from anchor_tui.engine.runs.work.workplace import Assignment, Site, carry_out

_RENEW_SECONDS = 10
_EVIDENCE_CHARACTERS = 1500
_INTERRUPTED = 130
_SPARE_BYTES = 64 << 10  # held in the lock file, so that a full disk leaves room for the ending


@dataclass(frozen=True, slots=True)
class Outcome:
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
) -> Outcome:
    """Run the plan at a rel or an absolute path, or with none the options' goal.

    A refusal raises and changes nothing; `LostRace` means that another worker has the plan. Once
    the plan is claimed, every ending is an Outcome.
    """

    def listen(event: Event) -> None:
        if on_event:
            on_event(event)
        if entry := describe(event):
            on_entry(entry)

    async def main() -> Outcome:
        prepared = await prepare(project, plan, options)
        return await _Session(project, prepared, options, listen).run()

    return asyncio.run(main())


class _Session:
    def __init__(
        self,
        project: Project,
        prepared: Prepared,
        options: RunOptions,
        listener: Callable[[Event], None],
    ) -> None:
        self._project, self._prepared, self._options = project, prepared, options
        self._job, self._rel, self._listener = prepared.job, prepared.rel, listener
        self._id = prepared.run_id
        agent_id = options.agent_id or f"run-{os.urandom(3).hex()}"
        self._mover = Mover(project, agent_id, options.lease_ttl, run=self._id)
        self._journal = Journal(project, self._id, self._hear, self._job.secrets)
        self._progress = Progress()
        self._pulse = Pulse(self._journal.show_life, self._job.settings.stall_after)
        self._events: list[Event] = []
        self._phases = PhaseCheck()

    async def run(self) -> Outcome:
        stop = stop_on_signals()
        # The lock comes first: a lease whose run holds no lock counts as dead.
        with locked(self._project.run_lock(self._id)):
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

    async def _supervise(self, stop: asyncio.Event) -> tuple[State, int]:
        """Work, until it ends or something ends it, and then move the plan."""
        work = asyncio.create_task(self._work())
        watchers = [
            self._keep_lease(),
            self._journal.keep_flushing(),
            self._pulse.beat(),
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
            self._fail("asked to stop; `runs resume` continues it")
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
        has_no_plan = not self._job.steps and isinstance(error, Unavailable)
        return "failed", Exit.IDLE if has_no_plan else Exit.ERROR

    def _make_room_to_end(self) -> bool:
        """Whether the run's folder had been deleted."""
        lock = self._project.run_lock(self._id)
        was_deleted = not os.path.exists(lock)
        with contextlib.suppress(OSError):
            make_folder(self._journal.path("")) if was_deleted else os.truncate(lock, 0)
        return was_deleted

    async def _work(self) -> None:
        job, prepared = self._job, self._prepared
        self._journal.record(
            "started",
            run=self._id,
            pid=os.getpid(),
            agent_id=self._mover.agent_id,
            rel=self._rel,
            steps=len(job.steps),
            branch=job.branch,
            base=job.base,
            base_name=prepared.base.integration.name,
            scoped=None if job.goal else job.gate.scope is not None,
            replay=isinstance(prepared.crew, Recorded),
            stall_after=job.settings.stall_after,
            plan_file=prepared.plan_file,
            options=for_the_record(self._options),
        )
        exclude_our_files(self._project.root)
        if job.goal:
            await self._plan(job.goal)
        else:
            self._journal.record("plan-loaded", plan_file=prepared.plan_file)
        prepared, options = self._prepared, self._options
        settle_integration(prepared.repo, prepared.base)
        site = Site(self._project, prepared.repo, prepared.pool, self._id, prepared.borrowed)
        work = Assignment(prepared.job, prepared.crew, self._progress, options.race)
        if options.cluster is not None:
            home = Home(site, work, self._journal, self._add_to_ledger, self._journal.show_life)
            await home.send_away(options.cluster)
        else:
            await carry_out(site, work, self._journal, self._add_to_ledger)

    async def _plan(self, goal: str) -> None:
        crew, journal = self._prepared.crew, self._journal
        registry = crew.registry if isinstance(crew, Fleet) else None
        messages = planner_messages(self._project, goal, self._job.context, registry)
        text = await ask_for_plan(await crew.find("planner"), messages, journal)
        # Under this name, `run --plan-file` on it continues the same branch.
        path = journal.keep(f"{self._job.slug}.md", text)
        self._prepared = with_plan(self._prepared, path, text)
        self._job = self._prepared.job
        file = path.removeprefix(self._project.path(""))
        journal.record("planned", steps=len(self._job.steps), file=file)
        journal.record("role-transition", role_from="planner", role_to="executor", note="planned")

    def _add_to_ledger(self, task: str, row: ledger.Outcome) -> None:
        named, slug = self._options.metrics_ledger, self._options.task_slug or self._job.slug
        if path := self._project.path(ledger.LEDGER) if named is None else named:
            row = replace(row, task_id=ledger.task_id(task, slug), task_slug=slug)
            try:
                if named is None:
                    make_ignored_folder(os.path.dirname(path))
                ledger.append_outcome(path, row)
            except (AnchorError, OSError) as error:
                self._journal.record("note", text=f"no ledger row: {explain(error)}")

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(min(_RENEW_SECONDS, self._mover.ttl / 3))
            try:
                if self._rel:
                    self._restore_claim(self._rel)
                    self._mover.renew(self._rel)
            except AnchorError as error:
                raise _LeaseLost(f"lost the lease: {error}") from None

    def _restore_claim(self, rel: str) -> None:
        """`git clean -x` deletes the folder of leases, and a claimed plan with it."""
        if not os.path.isdir(os.path.join(self._project.plans, LEASES)):
            self._mover.restore_claim(rel, self._prepared.plan_text, self._prepared.rel)
            self._journal.record("note", text="the plan's lease was deleted; claimed it again")

    def _deliver(self) -> tuple[State, int]:
        progress = self._progress
        if progress.passed:
            if self._rel:
                self._moved(self._mover.complete(self._rel))
            return "passed", Exit.DONE
        if progress.question:
            if self._rel:
                self._moved(self._mover.park(self._rel, AMBIGUOUS, progress.question))
            return "stopped", Exit.NOT_PASSED
        if self._rel and not self._job.hold_on_fail:
            folder = os.path.relpath(self._journal.path(""), self._project.root)
            evidence = progress.evidence[-_EVIDENCE_CHARACTERS:]
            note = f"The run failed: {progress.cause} (see {folder}/)\n{evidence}"
            self._moved(self._mover.park(self._rel, BLOCKED, self._journal.secrets.hide(note)))
        broke_role = any(result.status == "failed-role" for result in progress.results)
        return "failed", Exit.ROLE_VIOLATION if broke_role else Exit.NOT_PASSED

    def _finish(self, state: State, code: int) -> Outcome:
        progress = self._progress
        report = build_report(self._prepared.plan_text, self._job, progress, self._events)
        report |= {"run": self._id, "state": state, "rel": self._rel}
        report = self._journal.secrets.hide_in(report)
        text = json.dumps(report, indent=2) + "\n"
        verdict = {"state": state, "cause": progress.cause, "verified": progress.verified}
        try:
            file = self._journal.keep("report.json", text)
        finally:
            self._journal.record("ended", **verdict, exit_code=int(code), **progress.delivered())
        if out := self._options.out:
            self._copy_report(file, text, os.path.abspath(out))
        return Outcome(code, report, out or file)

    def _copy_report(self, file: str, text: str, out: str) -> None:
        """Under its default name in the checkout it is a link, whose text no packer ships."""
        folder, name = os.path.split(out)
        make_folder(folder)
        will_move = is_within(file, self._project.path("var"))
        is_in_checkout = is_within(os.path.realpath(folder), self._prepared.repo.top)
        if name == REPORT_FILE and is_in_checkout and not will_move:
            with contextlib.suppress(OSError):  # Some file systems have no links.
                remove_file(out)
                os.symlink(os.path.relpath(file, os.path.realpath(folder)), out)
                return
        with open(out, "w", encoding="ascii") as copy:
            copy.write(text)

    def _fail(self, cause: str) -> None:
        self._progress.cause, self._progress.verified = cause, False

    def _moved(self, rel: str) -> None:
        self._rel = rel
        with contextlib.suppress(OSError):  # It has moved, whether or not that can be written.
            self._journal.record("moved", rel=rel)

    def _hear(self, event: Event) -> None:
        if self._options.cluster is None:  # a node has its own, so that a frozen one is noticed
            self._pulse.hear(event)
        if reported_fields(event) is not None:
            self._events.append(event)
        # A closed pipe or terminal must not end the run, or lose its report.
        with contextlib.suppress(OSError):
            self._listener(event)
        if objection := self._phases.objection_to(event):
            self._journal.record("note", text=objection)


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
