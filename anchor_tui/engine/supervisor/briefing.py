"""What is ready, running, waiting and blocked, in one call. It needs no supervisor and no fleet."""

from dataclasses import dataclass

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.attention import Need, needs
from anchor_tui.engine.runs.record.follow import RunFollower, RunStatus
from anchor_tui.engine.supervisor.control import Standing, is_paused, read_standing


@dataclass(frozen=True, slots=True)
class Briefing:
    standing: Standing
    paused: bool
    ready: list[Plan]  # in board order; only the supervisor's own reason holds them back
    running: list[tuple[Plan, str, RunStatus | None]]  # with the holder; no run if held by hand
    waiting: list[tuple[Plan, str]]  # with the reason
    blocked: list[Need]
    review: list[Plan]


def brief(project: Project) -> Briefing:
    standing, snapshot = read_standing(project), take_snapshot(project)
    ready, waiting, running = [], [], []
    for found in Triage(snapshot, checks=Checks(fit=False)).ready():
        why = standing.waiting.get(found.plan.rel) if found.verdict == "take" else found.reason
        if why:
            waiting.append((found.plan, why))
        else:
            ready.append(found.plan)
    for plan in snapshot.lane(lanes.IN_PROGRESS):
        lease, stale = snapshot.holding(plan)
        if lease and not stale:
            run = RunFollower(project, lease.run).read()[0] if lease.run else None
            running.append((plan, lease.agent_id, run))
    blocked = [need for need in needs(snapshot) if need.kind != "review"]
    review = snapshot.lane(lanes.REVIEW)
    return Briefing(standing, is_paused(project), ready, running, waiting, blocked, review)
