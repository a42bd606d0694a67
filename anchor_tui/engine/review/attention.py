"""What needs a person: the plans that nothing will move until someone does."""

import os
from typing import NamedTuple

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot

KINDS = ("question", "failed", "stale", "review", "blocked")  # in the order of the list
_LANES = (*lanes.PARKED, lanes.IN_PROGRESS, lanes.REVIEW)
RUN_FAILED = "The run failed: "
_STOPPED = "its run stopped before the end"


class Need(NamedTuple):
    kind: str
    plan: Plan
    detail: str

    @property
    def word(self) -> str:
        """The kind as a person would say it, who may have stopped the run themselves."""
        return "stopped" if (self.kind, self.detail) == ("stale", _STOPPED) else self.kind


def needs(snapshot: Snapshot) -> list[Need]:
    """By kind, then in board order. Opens no file that the board has not."""
    found = filter(None, (_need(snapshot, plan) for plan in snapshot.plans(_LANES)))
    return sorted(found, key=lambda need: KINDS.index(need.kind))


class Arrivals:
    """Tells each need once. Those present at the start are not news; one that returns is."""

    def __init__(self, present: list[Need]) -> None:
        self._known = {need.plan.rel for need in present}

    def since_last_look(self, snapshot: Snapshot, present: list[Need]) -> list[Need]:
        rels = [need.plan.rel for need in present]
        self._known.intersection_update(rels)
        if not (unknown := [rel for rel in rels if rel not in self._known]):
            return []
        # Halfway through a move, a plan has no lease yet or no question yet. The lock waits it out.
        with locked_tree(snapshot.project):
            fresh = snapshot.refreshed(os.path.join(snapshot.project.plans, rel) for rel in unknown)
            plans = filter(None, map(fresh.plan, unknown))
            arrived = [need for plan in plans if (need := _need(fresh, plan))]
        self._known.update(need.plan.rel for need in arrived)
        return arrived


def _need(snapshot: Snapshot, plan: Plan) -> Need | None:
    if plan.lane == lanes.REVIEW:
        return Need("review", plan, plan.label)
    if plan.lane == lanes.IN_PROGRESS:
        holding = snapshot.holding(plan)
        if not holding.stale:
            return None
        lapsed = f"{holding.stale}: {holding.owner or 'no lease'}"
        return Need("stale", plan, _STOPPED if holding.is_stopped else lapsed)
    why = plan.parked_for
    if plan.lane == lanes.AMBIGUOUS:
        return Need("question", plan, why or "parked with no question")
    if why.startswith(RUN_FAILED):
        return Need("failed", plan, why.removeprefix(RUN_FAILED))
    return Need("blocked", plan, why or "parked with no reason")
