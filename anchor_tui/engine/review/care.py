"""Order the review queue by how much care each item needs, and say why."""

from collections.abc import Iterable
from typing import TypeVar

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.review.concerns import ReviewState, concern_labels, review_state
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.order import needs_of
from anchor_tui.engine.review.probe_results import with_verdict
from anchor_tui.engine.text import count, one_line

_Read = TypeVar("_Read", bound=Evidence | AnchorError | None)  # None until it has been read

_STATES: tuple[ReviewState, ...] = (
    *("landing-failed", "unchecked", "no-branch", "empty"),
    *("checks-pass", "look-closely", "verified", "merged"),
)
_MOST_LABELS = 2


def most_care_first(evidence: Evidence | AnchorError | None) -> tuple[int, ...]:
    """Sort key: errors, then by state, concerns, unnoticed hunks and size, then the unread."""
    if not isinstance(evidence, Evidence):
        return (len(_STATES),) if evidence is None else (-1,)
    return (
        _STATES.index(review_state(evidence)),
        -len(concern_labels(evidence)),
        -len(with_verdict(evidence.probed, "unnoticed")),
        -(evidence.added + evidence.removed),
    )


def care_reason(evidence: Evidence | AnchorError | None) -> str:
    """Say in a few words why an item has its place, for a row that also shows its state."""
    if not isinstance(evidence, Evidence):
        return "" if evidence is None else one_line(str(evidence))
    if evidence.state != "unmerged":
        return "nothing to merge"
    if evidence.failure:
        return one_line(evidence.failure.summary)
    if evidence.has_failed_check:
        return "a check failed"
    if labels := concern_labels(evidence):
        more = len(labels) - _MOST_LABELS
        return ", ".join(labels[:_MOST_LABELS]) + (f" and {more} more" if more > 0 else "")
    size = count(evidence.added + evidence.removed, "line")
    if evidence.probed and not with_verdict(evidence.probed, "not-tried"):
        return f"{size}, every hunk noticed"
    return f"{size}, nothing stands out"


def in_order_of_care(queue: Iterable[tuple[Plan, _Read]]) -> list[tuple[Plan, _Read]]:
    """Put those that need most care first. Equals keep their order.

    A prerequisite moves up to just before the first plan that stands on it.
    """
    items = sorted(queue, key=lambda item: most_care_first(item[1]))
    places = {plan.key: place for place, (plan, _) in enumerate(items)}

    def prerequisites(place: int) -> list[int]:
        plan, evidence = items[place]
        stacked = evidence.stands_on if isinstance(evidence, Evidence) else ()
        keys = {*map(key_of, stacked), *needs_of(plan)}
        return sorted(places[key] for key in keys if key in places)

    ordered, seen = [], set[int]()
    # Depth first. Not `graphlib`, which refuses a cycle and would split up a stack.
    waiting = [(place, False) for place in reversed(range(len(items)))]
    while waiting:
        place, is_due = waiting.pop()
        if is_due:
            ordered.append(items[place])
        elif place not in seen:
            seen.add(place)
            waiting += [(place, True), *((one, False) for one in reversed(prerequisites(place)))]
    return ordered
