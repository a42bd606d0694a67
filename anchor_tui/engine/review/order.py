"""Which plans in review belong together, and the order in which they can land."""

from collections.abc import Sequence

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot


def whole_stack(snapshot: Snapshot, plan: Plan) -> list[Plan]:
    """Return the plans in review that dependencies join to this one, prerequisites first."""
    queue, found = snapshot.lane(lanes.REVIEW), [plan]
    for member in found:
        joined = (p for p in queue if p.key in needs_of(member) or member.key in needs_of(p))
        found += [other for other in joined if other not in found]
    return prerequisites_first(found)


def prerequisites_first(plans: Sequence[Plan]) -> list[Plan]:
    ordered, waiting = [], list(plans)
    while waiting:
        keys = {plan.key for plan in waiting}
        # In a cycle, no plan is free.
        free = next((plan for plan in waiting if keys.isdisjoint(needs_of(plan))), waiting[0])
        waiting.remove(free)
        ordered.append(free)
    return ordered


def needs_of(plan: Plan) -> set[str]:
    return set(map(lanes.key_of, plan.header.depends_on))
