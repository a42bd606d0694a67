"""The scheduler: in each pass, account for the runs that ended and start those that may start."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, NamedTuple

from anchor_tui.engine.cluster.connection import ClusterConnection
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable, UnreadableFile, explain
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.journal.usage import summary
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.leases import locked_tree, synchronise_shared_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.merged_elsewhere import complete_merged_in_review
from anchor_tui.engine.runs.handed_back import was_taken_over
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.supervisor import integration
from anchor_tui.engine.supervisor.backoff import Backoff, FailedRun
from anchor_tui.engine.supervisor.capacity import FleetCapacity, Limits
from anchor_tui.engine.supervisor.chains import Chains, is_on_open_work
from anchor_tui.engine.supervisor.control import PAUSED, UpOptions, is_paused
from anchor_tui.engine.supervisor.forkserver import DiedAtStart, ForkServer
from anchor_tui.engine.supervisor.integration import REPAIR
from anchor_tui.engine.supervisor.restarts import InProgress, Restarts, new_agent_id
from anchor_tui.engine.supervisor.selection import (
    Candidate,
    Decision,
    Situation,
    Start,
    Wait,
    decide,
    footprint,
)

_RETRY_SECONDS = 60
_REMOTE_SECONDS = 55  # so that every second rescan looks


class Candidates:
    """The plans that could be started. Each plan's text is read again only when it changes."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, object], tuple[tuple[str, ...], str]] = {}

    def of(self, snapshot: Snapshot, plan: Plan, held: str = "") -> Candidate:
        version = plan.name, snapshot.stamp(plan)
        if version not in self._read:
            with contextlib.suppress(FileNotFoundError, UnreadableFile):
                work = read_body(snapshot.text(plan))
                self._read[version] = footprint(work), work.route
        paths, route = self._read.get(version, ((), ""))
        return Candidate(
            plan.rel,
            plan.slug,
            paths,
            plan.header.tiers,
            plan.header.models,
            resumes=plan.lane == lanes.IN_PROGRESS,
            repairs=plan.key.startswith(REPAIR),
            held=held,
            route=route,
            is_stacked=is_on_open_work(snapshot, plan),
        )

    def keep_only(self, snapshot: Snapshot, plans: list[Plan]) -> None:
        versions = {(plan.name, snapshot.stamp(plan)) for plan in plans}
        self._read = {version: read for version, read in self._read.items() if version in versions}


class StartedRun(NamedTuple):
    plan: Plan
    candidate: Candidate
    began: float


class PassResult(NamedTuple):
    decision: Decision
    runs: int  # ours
    is_busy: bool  # something under way may yet let a plan start
    trouble: Exit | None  # the fault that stops ready plans from starting, if there is one


class Scheduler:
    def __init__(
        self, project: Project, options: UpOptions, say: Callable[[str], None], wake: asyncio.Event
    ) -> None:
        """Raise if something would stop every run from starting."""
        self._project, self._options, self._say, self._wake = project, options, say, wake
        self._repo = open_repository(project.root)
        self._capacity = FleetCapacity(project, options.registry)
        self.cluster = None if options.ray is None else ClusterConnection(options.ray, say, wake)
        self.reload()
        self.snapshot = take_snapshot(project)
        self.tally: Counter[str] = Counter()  # counts of runs that passed and failed
        self.backoff, self.passed_at = Backoff(), 0.0
        self._restarts, self._limits = Restarts(project, say), Limits(project)
        self._candidates, self._chains = Candidates(), Chains(say)
        self._started: dict[str, StartedRun] = {}  # by file name
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._remote_due = 0.0
        self._last_failure: tuple[integration.IntegrationCheck, str, float] | None = None

    def reload(self) -> None:
        self.settings = load_settings(self._project)
        self._capacity.load(self.settings)
        self.resources = self._capacity.resources(self.settings)

    def will_restart(self, plan: Plan) -> bool:
        return plan.lane == lanes.IN_PROGRESS and plan.name in self._restarts.names()

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def run_pass(self, forkserver: ForkServer, changed: set[str] | None) -> PassResult:
        self.passed_at = time.monotonic()
        if self.passed_at >= self._remote_due:
            self._remote_due = self.passed_at + _REMOTE_SECONDS
            self._begin("remote", self._follow_remote)
        under_way = self._survey(changed)
        situation = self._situation(under_way)
        decision = decide(situation)
        is_cluster_down = False
        if decision.starts or decision.waiting:
            if self._capacity.is_due:
                self._begin("sweep", self._capacity.sweep)
            halt = self._cluster_halt() if self._capacity.is_known else "asking the endpoints"
            situation = self._situation(under_way)._replace(halt=halt, broken=self._broken())
            decision = decide(situation)
            is_cluster_down = bool(decision.reason and halt and self._capacity.is_known)
        for start in decision.starts:
            self._start(forkserver, start)
        if self._chains.is_due(self.snapshot) and not is_paused(self._project):
            self._begin("chains", self._chains.update, self.snapshot, self._started)
        for rel, why in self._chains.waiting.items():
            if lanes.split_rel(rel)[0] in lanes.READY:
                decision.waiting.setdefault(rel, Wait(why))
        runs = len(
            {*self._started, *(p.name for p in under_way.running)} & {*self._restarts.names()}
        )
        is_busy = bool(runs or self._tasks or self.backoff.is_worth_waiting(self.passed_at))
        return PassResult(
            decision, runs, is_busy, self._trouble(situation, decision, is_cluster_down)
        )

    def _cluster_halt(self) -> str:
        return self.cluster.halt(self.resources) if self.cluster else ""

    def _survey(self, changed: set[str] | None) -> InProgress:
        # Take the lock, because in the middle of a move a plan is in no lane or has no lease.
        with locked_tree(self._project):
            moving = [f"{self._project.plans}/{lanes.IN_PROGRESS}"]
            self.snapshot = snapshot = self.snapshot.refreshed(
                None if changed is None or self._restarts.names() else [*changed, *moving]
            )
            plans = snapshot.plans((*lanes.READY, lanes.IN_PROGRESS))
            snapshot.lane(lanes.REVIEW)
            in_progress = [p for p in snapshot.lane(lanes.IN_PROGRESS) if snapshot.holding(p)]
        self._candidates.keep_only(snapshot, plans)
        self._chains.survey(snapshot, may_stack=self.settings.stack)
        self.backoff.keep_only({plan.name for plan in plans})
        for run in self._restarts.stalled_runs(snapshot):
            self._begin(run, self._stop_stalled, run)
        found = self._restarts.survey(
            snapshot, [p for p in in_progress if p.name not in self._started]
        )
        kept = {*self._started, *(plan.name for plan in (*found.running, *found.cut_short))}
        for name in set(self._restarts.names()) - kept:
            self._account_for(name)
        for plan in list(found.cut_short):
            if self._restarts.gives_up_on(plan, self.settings.restarts):
                found.cut_short.remove(plan)
                self._say(f"{plan.slug}: no restarts left")
                self._account_for(plan.name)
                self._wake.set()
        return found

    def _situation(self, under_way: InProgress) -> Situation:
        snapshot, options, settings = self.snapshot, self._options, self.settings
        running = [self._candidates.of(snapshot, plan) for plan in under_way.running]
        in_review = [p for p in snapshot.lane(lanes.REVIEW) if p.name not in self._started]
        halt = PAUSED if is_paused(self._project) else self._limits.reached(settings)
        return Situation(
            self._eligible(snapshot, under_way.cut_short),
            [*running, *(started.candidate for started in self._started.values())],
            self._capacity.executors(),
            [self._candidates.of(snapshot, plan) for plan in under_way.claimed],
            most_runs=options.slots or settings.slots,
            in_review=sum(not is_on_open_work(snapshot, plan) for plan in in_review),
            stacked=[
                self._candidate(p) for p in self._chains.startable() if p.name not in self._started
            ],
            review_limit=options.review_limit or settings.review_limit,
            halt=halt or self.backoff.why_all_wait(self.passed_at),
        )

    def _eligible(self, snapshot: Snapshot, cut_short: list[Plan]) -> Iterator[Candidate]:
        stacked = {plan.rel for plan in self._chains.startable()}
        triage, held_back = Triage(snapshot, checks=Checks(fit=False)), self._chains.held_back()
        ready = (
            plan
            for plan in snapshot.plans(lanes.READY)
            if plan.rel in stacked
            or (plan.rel not in held_back and triage.assess(plan).verdict == "take")
        )
        for plans in (cut_short, ready):
            yield from (self._candidate(plan) for plan in plans if plan.name not in self._started)

    def _candidate(self, plan: Plan) -> Candidate:
        held = self.backoff.why_plan_waits(plan.name, plan.version, self.passed_at)
        return self._candidates.of(self.snapshot, plan, held)

    def _broken(self) -> str:
        subject = integration.check_for(self._project, self._repo, self.settings)
        if subject is None or integration.has_passed(self._project, subject):
            integration.withdraw_repair(self._project)
            return ""
        if (
            self._last_failure
            and self._last_failure[0] == subject
            and time.monotonic() < self._last_failure[2]
        ):
            return self._last_failure[1]
        self._begin("verify", self._verify, subject)
        return f"checking {subject.branch} with `{subject.commands[0]}`"

    async def _verify(self, subject: integration.IntegrationCheck) -> None:
        try:
            failure = await integration.check(self._project, self._repo, subject)
            self._last_failure = (subject, failure, float("inf")) if failure else None
        except (AnchorError, OSError) as error:
            cause = f"cannot check {subject.branch}: {explain(error)}"
            self._last_failure = subject, cause, time.monotonic() + _RETRY_SECONDS

    async def _follow_remote(self) -> None:
        for news in await asyncio.to_thread(complete_merged_in_review, self._project):
            self._say(news)
        await asyncio.to_thread(synchronise_shared_leases, self._project)

    async def _stop_stalled(self, run: str) -> None:
        self._say(f"{run}: no sign of work, so it is stopped")
        await asyncio.to_thread(stop_run, self._project, run)

    def _start(self, forkserver: ForkServer, start: Start) -> None:
        plan = self.snapshot.plan(start.candidate.rel)
        assert plan
        self._restarts.adopt(plan.name, restart=False)
        started = self._started[plan.name] = StartedRun(plan, start.candidate, time.monotonic())
        self._begin(plan.name, self._run, forkserver, started, start.executors)

    async def _run(
        self, forkserver: ForkServer, started: StartedRun, executors: tuple[str, ...]
    ) -> None:
        plan, resumes, runs = started.plan, started.candidate.resumes, []

        def on_claim(run: str) -> None:
            runs.append(run)
            self._restarts.adopt(plan.name, restart=resumes)
            self._say(f"{plan.slug}: {'resumed' if resumes else 'started'} as run {run}")

        registry, cluster = self._options.registry, self.cluster.socket if self.cluster else None
        options = RunOptions(
            new_agent_id(), registry=registry, executors=executors, cluster=cluster
        )
        try:
            await forkserver.run(plan.rel, options, on_claim)
            status = RunFollower(self._project, runs[0]).read()[0]
            if status.state == "failed" and status.exit_code in (Exit.ERROR, Exit.IDLE):
                is_error = status.exit_code == Exit.ERROR
                self._back_off(started, status.cause, is_transient=True, is_error=is_error)
        except (AnchorError, OSError) as error:
            is_error = not isinstance(error, Unavailable)
            self._back_off(
                started, explain(error), isinstance(error, DiedAtStart | OSError), is_error
            )
        finally:
            del self._started[plan.name]
            self._chains.look_again()

    def _back_off(
        self, started: StartedRun, cause: str, is_transient: bool, is_error: bool = True
    ) -> None:
        plan = started.plan
        if (earlier := self.backoff.by_plan.get(plan.name)) is None or earlier.tries < 3:
            self._say(f"{plan.slug}: not run to its end: {cause}")
        failure = FailedRun(
            cause,
            tries=1,
            at=time.monotonic(),
            is_transient=is_transient,
            is_error=is_error,
            version=plan.version,
        )
        self.backoff.add(plan.name, failure, started.began)

    def _account_for(self, name: str) -> None:
        """Record the outcome of a plan that we no longer run."""
        self._restarts.forget(name)
        slug = lanes.slug_of(name)
        if any(self.snapshot.plan(f"{lane}/{name}") for lane in lanes.READY):
            return
        run = latest_runs(self._project).get(slug)
        if run and was_taken_over(self._project, run):
            self._say(f"{slug}: taken over")
        elif run:
            status = RunFollower(self._project, run).read()[0]
            # A run moves its plan just before it writes its last event.
            passed = status.state == "passed" or self.snapshot.plan(f"{lanes.REVIEW}/{name}")
            self.tally["passed" if passed else "failed"] += 1
            self.backoff.clear(name)
            self._say(f"{slug}: {'delivered' if passed else 'not delivered'}: {summary(status)}")

    def _trouble(
        self, situation: Situation, decision: Decision, is_cluster_down: bool
    ) -> Exit | None:
        if decision.waiting and situation.broken:
            return (
                Exit.NOT_PASSED
                if self._last_failure and self._last_failure[2] == float("inf")
                else Exit.ERROR
            )
        is_down = is_cluster_down or any(why.kind == "down" for why in decision.waiting.values())
        has_failed = any(failure.is_error for failure in self.backoff.by_plan.values())
        return Exit.ERROR if is_down or has_failed else None

    def _begin(
        self, name: str, task: Callable[..., Coroutine[Any, Any, None]], *given: object
    ) -> None:
        """Start the task unless it is running. Its end wakes the scheduler."""

        def done(ended: asyncio.Task[None]) -> None:
            if self._tasks.get(name) is ended:
                del self._tasks[name]
            if not ended.cancelled() and (error := ended.exception()):
                self._say(explain(error))  # the next tick tries again
            else:
                self._wake.set()

        if name not in self._tasks or self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(task(*given))
            self._tasks[name].add_done_callback(done)
