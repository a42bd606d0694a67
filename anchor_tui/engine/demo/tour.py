"""Say how far the demo's tour has come. It keeps no state: the plan and its records are enough."""

from typing import Literal, NamedTuple

from anchor_tui.engine.journal.events import MergeFailed, Retried
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.review.record import read_record

_PLAN, _SYNTHESIS = "iced-tea", "combine-iced-tea"

# What the plan's next or latest run is for, or that its landing has just failed.
Round = Literal["first", "notes", "conflict", "mending"]


class TourPlace(NamedTuple):
    plan: Plan
    round: Round


def tour_place(snapshot: Snapshot) -> TourPlace | None:
    """Return the plan that the tour follows, and its round. None if it was discarded."""
    plans = {plan.key: plan for plan in snapshot.plans()}
    if not (plan := plans.get(_PLAN)):
        return None
    if plan.lane == lanes.BLOCKED and _SYNTHESIS in plans:
        return TourPlace(plans[_SYNTHESIS], "mending")
    record = read_record(snapshot.project, plan.key)
    if landings := [event for event in record if isinstance(event, MergeFailed | Retried)]:
        return TourPlace(plan, "mending" if isinstance(landings[-1], Retried) else "conflict")
    return TourPlace(plan, "notes" if read_body(snapshot.text(plan)).review_notes else "first")
