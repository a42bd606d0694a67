"""The plans that need a person."""

import os
from typing import NamedTuple

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot

KINDS = ("failed", "question", "stale", "blocked", "review")  # worst first
_LANES = (*lanes.PARKED, lanes.IN_PROGRESS, lanes.REVIEW)


class Need(NamedTuple):
    kind: str
    plan: Plan
    detail: str
    is_stopped: bool = False  # a stale plan whose run ended before it moved the plan

    @property
    def word(self) -> str:
        """The kind to show.

        A stopped run is not called stale, since the person may have stopped it.
        """
        return "stopped" if self.is_stopped else self.kind


def needs(snapshot: Snapshot) -> list[Need]:
    """List what needs a person, by kind and then in board order. Opens no new file."""
    found = filter(None, (_need(snapshot, plan) for plan in snapshot.plans(_LANES)))
    return sorted(found, key=lambda need: KINDS.index(need.kind))


class NewNeeds:
    """Reports each need once, when it appears or returns.

    Those present at the start are skipped.
    """

    def __init__(self, present: list[Need]) -> None:
        self._known = {need.plan.rel for need in present}

    def since_last_look(self, snapshot: Snapshot, present: list[Need]) -> list[Need]:
        rels = [need.plan.rel for need in present]
        self._known.intersection_update(rels)
        if not (unknown := [rel for rel in rels if rel not in self._known]):
            return []
        # Halfway through a move, a plan has no lease or question yet. The lock waits for the move.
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
        if holding.is_stopped:
            return Need("stale", plan, "its run stopped before the end", is_stopped=True)
        return Need("stale", plan, f"{holding.stale}: {holding.owner or 'no lease'}")
    why = plan.parked_for
    if plan.lane == lanes.AMBIGUOUS:
        return Need("question", plan, why or "parked with no question")
    if plan.failure:
        return Need("failed", plan, plan.failure)
    return Need("blocked", plan, why or "parked with no reason")
