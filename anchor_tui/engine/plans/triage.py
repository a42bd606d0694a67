"""What is wrong with a plan, and which plans a worker may take."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from anchor_tui.engine.errors import Unavailable
from anchor_tui.engine.plans.departures import departed_at, revived_from
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.fit import Worker, fit
from anchor_tui.engine.plans.lanes import COMPLETED, DISCARDED, DRAFTS, IN_PROGRESS, READY
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot

_ALREADY_MERGED = "already merged; move it to completed/, or rename it if it is new work"

_RESCANS = 20
_Result = TypeVar("_Result")


def unfit_to_work(plan: Plan) -> str | None:
    """Return why nobody can work on the plan as it stands."""
    if plan.header.unreadable:
        return f"unreadable: {plan.header.unreadable}"
    return None if plan.header.goal else "missing ## Goal section"


def holds(snapshot: Snapshot, plan: Plan) -> tuple[str, ...]:
    """Return why the plan is not claimed unless a person names it."""
    rels = snapshot.rels(plan.key)
    if len(rels) < 2:
        if plan.lane in READY and plan.key in snapshot.merged:
            return (_ALREADY_MERGED, *plan.header.doubts)
        return _revival(snapshot, plan) + plan.header.doubts
    # A stash or a branch switch can bring back an old copy of a plan that has moved on.
    others = [rel for rel in rels if rel != plan.rel and not rel.startswith(DRAFTS + "/")]
    if plan.lane not in READY:
        others = [rel for rel in others if not rel.startswith(COMPLETED + "/")]
    clash = [f"the same slug is also at {', '.join(sorted(others)[:3])}; remove or rename one"]
    return (*plan.header.doubts, *(clash if others else _revival(snapshot, plan)))


def _revival(snapshot: Snapshot, plan: Plan) -> tuple[str, ...]:
    lane = plan.name in snapshot.departed and revived_from(snapshot.project, plan.rel)
    if not lane:
        return ()
    # Someone in another clone may have made it ready again, and committed that move.
    event = snapshot.last_events.get(plan.key)
    if event and event.target in READY and event.time > departed_at(snapshot.project, plan.name):
        return ()
    import shlex

    went = "was discarded" if lane == DISCARDED else f"had moved to {lane}"
    command = f"plan move {shlex.quote(plan.rel)} {plan.lane}"
    return (f"git put back this old copy of a plan that {went}; to have it run, `{command}`",)


def problems(snapshot: Snapshot, dependencies: Dependencies, plan: Plan) -> list[str]:
    """Return everything that a person should fix, worst first."""
    if plan.lane == COMPLETED and not plan.header.unreadable:
        return []
    unfit = unfit_to_work(plan)
    if unfit and plan.header.unreadable:
        return [unfit]
    found = [unfit] if unfit and plan.lane != DRAFTS else []
    found += holds(snapshot, plan)
    if plan.header.depends_on:
        if cycle := dependencies.cycle(plan):
            found.append(f"dependency cycle: {cycle}")
        found += [
            f"discarded: {slug}, which this depends on; restore it or drop the dependency"
            for slug in dependencies.discarded(plan)
        ]
        found += [
            f"depends on {slug}, but no plan has that slug" for slug in dependencies.unknown(plan)
        ]
    return found


class LostRace(Unavailable):
    """Another worker got there first."""

    is_news = False  # a picker should say so


class Checks(NamedTuple):
    """The checks that a caller may turn off."""

    fit: bool = True
    dependencies: bool = True
    assignee: bool = True
    holds: bool = True


class Assessment(NamedTuple):
    plan: Plan
    verdict: str  # take, skip or reject
    reason: str
    fit: str
    unmet: list[str]


class Triage:
    def __init__(
        self,
        snapshot: Snapshot,
        worker: Worker | None = None,
        agent_id: str | None = None,
        checks: Checks | None = None,
    ) -> None:
        self.snapshot = snapshot
        self.dependencies = Dependencies(snapshot)
        self.worker = worker or Worker()
        self.agent_id = agent_id
        self.checks = checks or Checks()
        self._refused: set[str] = set()

    def ready(self) -> Iterator[Assessment]:
        return map(self.assess, self.snapshot.plans(READY))

    def own_and_ready(self) -> list[Assessment]:
        own = filter(self._is_own, self.snapshot.lane(IN_PROGRESS))
        return [*map(self.assess, own), *self.ready()]

    def takeable(self) -> Iterator[Assessment]:
        return (assessment for assessment in self.ready() if assessment.verdict == "take")

    def assess(self, plan: Plan) -> Assessment:
        header = plan.header
        suits = fit(self.worker, header.tiers, header.models)
        unmet = self.dependencies.unmet(plan) if header.depends_on else []
        preferred = header.preferred or "(none)"
        if reason := self._rejection(plan, unmet):
            verdict = "reject"
        elif self.checks.fit and suits in ("underqualified", "overqualified"):
            verdict = "reject" if suits == "underqualified" else "skip"
            reason = f"{suits} (Preferred: {preferred}; you: {self.worker.tier})"
        elif (owner := self.snapshot.holding(plan).owner) not in (None, self.agent_id):
            verdict, reason = "skip", f"lease held by {owner}"
        else:
            verdict, reason = "take", f"{suits} (Preferred: {preferred})"
        return Assessment(plan, verdict, reason, suits, unmet)

    def take_first(
        self,
        take: Callable[[Assessment], _Result],
        on_refusal: Callable[[Plan, Unavailable], None] | None = None,
    ) -> _Result | None:
        """Call `take` on each eligible plan in turn, until one call returns.

        A lost race is skipped silently. A plan for which `take` raises Unavailable is not offered
        again.
        """
        for attempt in range(_RESCANS):
            lost = False
            for assessment in self.takeable():
                if assessment.plan.rel in self._refused:
                    continue
                try:
                    return take(assessment)
                except LostRace as race:
                    lost = True
                    if race.is_news and on_refusal:
                        on_refusal(assessment.plan, race)
                except Unavailable as refusal:
                    self._refused.add(assessment.plan.rel)
                    if on_refusal:
                        on_refusal(assessment.plan, refusal)
            if not lost:
                break
            # More plans may have become ready meanwhile, so scan again before reporting idle.
            time.sleep(0.005 * attempt)
            self.look_again()
        return None

    def look_again(self) -> None:
        self.snapshot = self.snapshot.refreshed()
        self.dependencies = Dependencies(self.snapshot)

    def _is_own(self, plan: Plan) -> bool:
        holding = self.snapshot.holding(plan)
        return holding.owner == self.agent_id and holding.stale != "expired"

    def _rejection(self, plan: Plan, unmet: list[str]) -> str | None:
        if reason := unfit_to_work(plan):
            return reason
        if plan.header.person and self.checks.assignee:
            return f"assigned to {plan.header.assignee} (agents don't complete this)"
        if unmet and self.checks.dependencies:
            cycle = self.dependencies.cycle(plan)
            return f"deps UNMET: {', '.join(unmet)}" + (f" (cycle: {cycle})" if cycle else "")
        held = self.checks.holds and holds(self.snapshot, plan)
        return f"held: {held[0]}" if held else None
