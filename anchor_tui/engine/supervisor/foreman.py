"""One look at the board: settle the runs that have ended, and start those that may start."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, NamedTuple

from anchor_tui.engine.errors import AnchorError, Exit, Unavailable, explain
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot, take_snapshot
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history.listing import summary
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.record.follow import RunFollower, latest_runs
from anchor_tui.engine.settings import load_settings
from anchor_tui.engine.supervisor import integration
from anchor_tui.engine.supervisor.candidates import Candidates
from anchor_tui.engine.supervisor.cluster.link import Link
from anchor_tui.engine.supervisor.control import PAUSED, UpOptions, is_paused
from anchor_tui.engine.supervisor.executors import Roster
from anchor_tui.engine.supervisor.limits import Limits
from anchor_tui.engine.supervisor.schedule import (
    NOBODY_UP,
    Candidate,
    Decision,
    Situation,
    Start,
    decide,
)
from anchor_tui.engine.supervisor.setbacks import Setback, Setbacks
from anchor_tui.engine.supervisor.starter import Died, Starter
from anchor_tui.engine.supervisor.wards import InProgress, Wards, new_agent_id

_RETRY_SECONDS = 60


class Flight(NamedTuple):
    plan: Plan
    candidate: Candidate
    began: float


class Look(NamedTuple):
    decision: Decision
    runs: int  # ours
    is_busy: bool  # something under way may let a plan start
    trouble: Exit | None  # what keeps ready plans from starting, if it is a fault


class Foreman:
    def __init__(
        self, project: Project, options: UpOptions, say: Callable[[str], None], wake: asyncio.Event
    ) -> None:
        """Raises for what would keep every run from starting."""
        self._project, self._options, self._say, self._wake = project, options, say, wake
        self._repo = open_repository(project.root)
        self._roster = Roster(project, options.registry)
        self.cluster = None if options.ray is None else Link(options.ray, say, wake)
        self.reload()
        self.snapshot = take_snapshot(project)
        self.tally: Counter[str] = Counter()  # of runs that passed and failed
        self.setbacks, self.looked_at = Setbacks(), 0.0
        self._wards, self._limits = Wards(project, say), Limits(project)
        self._candidates = Candidates()
        self._flights: dict[str, Flight] = {}  # by file name
        self._chores: dict[str, asyncio.Task[None]] = {}
        self._verdict: tuple[integration.Subject, str, float] | None = None

    def reload(self) -> None:
        self.settings = load_settings(self._project)
        self._roster.load(self.settings)
        self.wants = self._roster.wants(self.settings)

    def looks_after(self, plan: Plan) -> bool:
        return plan.lane == lanes.IN_PROGRESS and plan.name in self._wards.names()

    async def close(self) -> None:
        chores = list(self._chores.values())
        for chore in chores:
            chore.cancel()
        await asyncio.gather(*chores, return_exceptions=True)

    def look(self, starter: Starter, changed: set[str] | None) -> Look:
        self.looked_at = time.monotonic()
        under_way = self._survey(changed)
        situation = self._situation(under_way)
        decision = decide(situation)
        if decision.starts or decision.waiting:
            if self._roster.is_due:
                self._begin("sweep", self._roster.sweep)
            halt = self._cluster_halt() if self._roster.is_known else "asking the endpoints"
            situation = self._situation(under_way)._replace(halt=halt, broken=self._broken())
            decision = decide(situation)
        for start in decision.starts:
            self._start(starter, start)
        runs = len({*self._flights, *(p.name for p in under_way.running)} & {*self._wards.names()})
        is_busy = bool(runs or self._chores or self.setbacks.is_worth_waiting(self.looked_at))
        return Look(decision, runs, is_busy, self._trouble(situation, decision))

    def _cluster_halt(self) -> str:
        return self.cluster.halt(self.wants) if self.cluster else ""

    def _survey(self, changed: set[str] | None) -> InProgress:
        # Halfway through a move, a plan is in no lane or has no lease. The lock waits it out.
        with locked_tree(self._project):
            moving = [f"{self._project.plans}/{lanes.IN_PROGRESS}"]
            self.snapshot = snapshot = self.snapshot.refreshed(
                None if changed is None or self._wards.names() else [*changed, *moving]
            )
            plans = snapshot.plans((*lanes.READY, lanes.IN_PROGRESS))
            snapshot.lane(lanes.REVIEW)
            in_progress = [p for p in snapshot.lane(lanes.IN_PROGRESS) if snapshot.holding(p)]
        self._candidates.keep_only(plans)
        self.setbacks.keep_only({plan.name for plan in plans})
        for run in self._wards.stalled_runs(snapshot):
            self._begin(run, self._stop_stalled, run)
        found = self._wards.survey(
            snapshot, [p for p in in_progress if p.name not in self._flights]
        )
        kept = {*self._flights, *(plan.name for plan in (*found.running, *found.cut_short))}
        for name in set(self._wards.names()) - kept:
            self._settle(name)
        for plan in list(found.cut_short):
            if self._wards.gives_up_on(plan, self.settings.restarts):
                found.cut_short.remove(plan)
                self._say(f"{plan.slug}: no restarts left")
                self._settle(plan.name)
                self._wake.set()
        return found

    def _situation(self, under_way: InProgress) -> Situation:
        snapshot, options, settings = self.snapshot, self._options, self.settings
        running = [self._candidates.of(snapshot, plan) for plan in under_way.running]
        in_review = [p for p in snapshot.lane(lanes.REVIEW) if p.name not in self._flights]
        halt = PAUSED if is_paused(self._project) else self._limits.reached(settings)
        return Situation(
            self._eligible(snapshot, under_way.cut_short),
            [*running, *(flight.candidate for flight in self._flights.values())],
            self._roster.executors(),
            [self._candidates.of(snapshot, plan) for plan in under_way.claimed],
            most_runs=options.slots or settings.slots,
            in_review=len(in_review),
            review_limit=options.review_limit or settings.review_limit,
            halt=halt or self.setbacks.halt(self.looked_at),
        )

    def _eligible(self, snapshot: Snapshot, cut_short: list[Plan]) -> Iterator[Candidate]:
        ready = (found.plan for found in Triage(snapshot, checks=Checks(fit=False)).takeable())
        for plans in (cut_short, ready):
            for plan in plans:
                if plan.name not in self._flights:
                    held = self.setbacks.hold(plan.name, plan.mtime_ns, self.looked_at)
                    yield self._candidates.of(snapshot, plan, held)

    def _broken(self) -> str:
        verify = self.settings.verify
        subject = integration.subject_of(self._repo, verify) if verify else None
        if subject is None or integration.has_passed(self.snapshot, subject):
            integration.withdraw_repair(self._project)
            return ""
        if self._verdict and self._verdict[0] == subject and time.monotonic() < self._verdict[2]:
            return self._verdict[1]
        self._begin("verify", self._verify, subject)
        return f"checking {subject.branch} with `{subject.command}`"

    async def _verify(self, subject: integration.Subject) -> None:
        try:
            failure = await integration.check(self._project, self._repo, subject)
            self._verdict = (subject, failure, float("inf")) if failure else None
        except (AnchorError, OSError) as error:
            cause = f"cannot check {subject.branch}: {explain(error)}"
            self._verdict = subject, cause, time.monotonic() + _RETRY_SECONDS

    async def _stop_stalled(self, run: str) -> None:
        self._say(f"{run}: no sign of work, so it is stopped")
        await asyncio.to_thread(stop_run, self._project, run)

    def _start(self, starter: Starter, start: Start) -> None:
        plan = self.snapshot.plan(start.candidate.rel)
        assert plan
        self._wards.adopt(plan.name, restart=False)
        flight = self._flights[plan.name] = Flight(plan, start.candidate, time.monotonic())
        self._begin(plan.name, self._fly, starter, flight, start.executors)

    async def _fly(self, starter: Starter, flight: Flight, executors: tuple[str, ...]) -> None:
        plan, resumes, runs = flight.plan, flight.candidate.resumes, []

        def on_claim(run: str) -> None:
            runs.append(run)
            self._wards.adopt(plan.name, restart=resumes)
            self._say(f"{plan.slug}: {'resumed' if resumes else 'started'} as run {run}")

        registry, cluster = self._options.registry, self.cluster.socket if self.cluster else None
        options = RunOptions(
            new_agent_id(), registry=registry, executors=executors, cluster=cluster
        )
        try:
            await starter.run(plan.rel, options, on_claim)
            status = RunFollower(self._project, runs[0]).read()[0]
            if status.state == "failed" and status.exit_code in (Exit.ERROR, Exit.IDLE):
                self._set_back(flight, status.cause, passing=True)
        except (AnchorError, OSError) as error:
            is_error = not isinstance(error, Unavailable)
            self._set_back(flight, explain(error), isinstance(error, Died | OSError), is_error)
        finally:
            del self._flights[plan.name]

    def _set_back(self, flight: Flight, cause: str, passing: bool, is_error: bool = True) -> None:
        plan = flight.plan
        if (earlier := self.setbacks.by_plan.get(plan.name)) is None or earlier.tries < 3:
            self._say(f"{plan.slug}: not run to its end: {cause}")
        setback = Setback(cause, 1, time.monotonic(), passing, is_error, plan.mtime_ns)
        self.setbacks.add(plan.name, setback, flight.began)

    def _settle(self, name: str) -> None:
        """Count a plan that is no longer ours to run."""
        self._wards.forget(name)
        slug = lanes.slug_of(name)
        if any(self.snapshot.plan(f"{lane}/{name}") for lane in lanes.READY):
            return
        if run := latest_runs(self._project).get(slug):
            status = RunFollower(self._project, run).read()[0]
            # It moves its plan a moment before it writes its last line.
            passed = status.state == "passed" or self.snapshot.plan(f"{lanes.REVIEW}/{name}")
            self.tally["passed" if passed else "failed"] += 1
            self.setbacks.clear(name)
            self._say(f"{slug}: {'delivered' if passed else 'not delivered'}: {summary(status)}")

    def _trouble(self, situation: Situation, decision: Decision) -> Exit | None:
        if decision.waiting and situation.broken:
            return (
                Exit.NOT_PASSED
                if self._verdict and self._verdict[2] == float("inf")
                else Exit.ERROR
            )
        is_down = any(why.startswith(NOBODY_UP) for why in decision.waiting.values())
        is_down |= bool(decision.reason) and decision.reason == self._cluster_halt()
        has_failed = any(setback.is_error for setback in self.setbacks.by_plan.values())
        return Exit.ERROR if is_down or has_failed else None

    def _begin(
        self, name: str, chore: Callable[..., Coroutine[Any, Any, None]], *given: object
    ) -> None:
        """Do it in the background, unless it is being done, and look again afterwards."""

        def done(task: asyncio.Task[None]) -> None:
            if self._chores.get(name) is task:
                del self._chores[name]
            if not task.cancelled() and (error := task.exception()):
                self._say(explain(error))  # the next tick tries again
            else:
                self._wake.set()

        if name not in self._chores or self._chores[name].done():
            self._chores[name] = asyncio.create_task(chore(*given))
            self._chores[name].add_done_callback(done)
