"""Change a plan's priority, or its place in its lane.

Anchor's scripts sort by priority, value and mtime too, so a place is kept in those alone.
"""

import os
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.departures import revived_from
from anchor_tui.engine.plans.form import find_again
from anchor_tui.engine.plans.lanes import BUGS, FEATURES
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.model import PRIORITIES, VALUES, Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.set_fields import PlanEditor
from anchor_tui.engine.plans.spare_copies import update_spare_copies
from anchor_tui.engine.project import Project

# In nanoseconds. The scripts read an mtime as a float, which cannot tell nanoseconds apart.
_LEAST_GAP, _GAP, _COARSE_GAP = 10**3, 10**6, 2 * 10**9


class Reordered(NamedTuple):
    plan: Plan  # as it was
    passed: Plan | None  # None if it was at the end of its lane
    changes: dict[str, str]  # the fields that it took from the plan that it passed
    is_beside_other_kind: bool = False  # only bugs are above it, or only features below


class Shifted(NamedTuple):
    changed: list[tuple[Plan, str]]  # each with its new priority
    refusals: list[str]


def shift_priority(project: Project, plans: list[Plan], step: int) -> Shifted:
    """Move each plan's priority towards P1 if `step` is -1. One refusal stops no other plan."""
    shifted = Shifted([], [])
    with locked_tree(project):
        snapshot = Snapshot(project)
        for given in plans:
            try:
                plan = _found(snapshot, given)
                index = PRIORITIES.index(plan.header.priority) + step
                if 0 <= index < len(PRIORITIES):
                    _refuse_revived(snapshot, plan)
                    _set(snapshot, plan, {"priority": PRIORITIES[index]})
                    shifted.changed.append((plan, PRIORITIES[index]))
            except AnchorError as error:
                shifted.refusals.append(str(error))
    update_spare_copies(project)
    return shifted


def reorder(project: Project, plan: Plan, step: int) -> Reordered:
    """Move a plan past the one before it if `step` is -1, or past the one after it."""
    with locked_tree(project):
        snapshot = Snapshot(project)
        plan = _found(snapshot, plan)
        others = list(snapshot.lane(plan.lane))
        index = others.index(plan) + step
        if not 0 <= index < len(others):
            beyond = {(FEATURES, -1): BUGS, (BUGS, 1): FEATURES}.get((plan.lane, step))
            return Reordered(plan, None, {}, bool(beyond and snapshot.lane(beyond)))
        passed = others[index]
        others.remove(plan)
        above, below = others[:index], others[index:]
        rank = _least_change(plan, passed, above[-1:], below[:1])
        before = next((other for other in above[-1:] if _rank(other) == rank), None)
        after = [other for other in below if _rank(other) == rank]
        times = _times(plan, before, after, _GAP)
        for touched in {plan, *times}:
            _refuse_revived(snapshot, touched)
        wanted = {"priority": rank[0], "value": VALUES[rank[1]]}
        changes = {name: to for name, to in wanted.items() if to != getattr(plan.header, name)}
        _set(snapshot, plan, changes)
        if not _stamp(snapshot, times):  # This file system rounds times.
            _stamp(snapshot, _times(plan, before, after, _COARSE_GAP))
    update_spare_copies(project)
    return Reordered(plan, passed, changes)


def _found(snapshot: Snapshot, plan: Plan) -> Plan:
    if found := snapshot.plan(plan.rel) or find_again(snapshot, plan):
        return found
    raise AnchorError(f"{plan.titled} is no longer on the board.")


def _refuse_revived(snapshot: Snapshot, plan: Plan) -> None:
    """Touching an old copy that git put back would lift its hold, and it would run again."""
    if plan.name in snapshot.departed and revived_from(snapshot.project, plan.rel):
        raise AnchorError(f"{plan.titled} is an old copy that git put back. Move or delete it.")


def _set(snapshot: Snapshot, plan: Plan, changes: dict[str, str]) -> None:
    if changes:
        editor = PlanEditor(snapshot, plan)
        for name, value in changes.items():
            editor.set(name, value)
        editor.save()


def _rank(plan: Plan) -> tuple[str, int]:
    return plan.header.priority, VALUES.index(plan.header.value)


def _least_change(
    plan: Plan, passed: Plan, above: list[Plan], below: list[Plan]
) -> tuple[str, int]:
    """Return the rank nearest to the plan's own that sorts between its new neighbours."""
    rank = passed.header.priority, _rank(plan)[1]
    ranks = [*map(_rank, above), rank, *map(_rank, below)]
    return rank if ranks == sorted(ranks) else _rank(passed)


def _times(plan: Plan, before: Plan | None, after: list[Plan], gap: int) -> dict[Plan, int]:
    """Return the mtimes that put the plan between its equals, changing as few as can be."""
    if before is None:
        return {plan: after[0].mtime_ns - gap} if after else {}
    room = after[0].mtime_ns - before.mtime_ns if after else 2 * gap
    least = _LEAST_GAP if gap == _GAP else gap
    if room >= 2 * least:
        return {plan: before.mtime_ns + min(room // 2, gap) // least * least}
    times = {plan: (last := before.mtime_ns + gap)}
    for other in after:  # A checkout gives many files one time.
        if other.mtime_ns >= last + least:
            break
        times[other] = last = last + gap
    return times


def _stamp(snapshot: Snapshot, times: dict[Plan, int]) -> bool:
    """Set the mtimes, and return whether they were kept finely enough."""
    is_kept = True
    for plan, mtime in times.items():
        os.utime(path := snapshot.path(plan), ns=(mtime, mtime))
        is_kept &= abs(os.stat(path).st_mtime_ns - mtime) < _LEAST_GAP
    return is_kept
