"""Approve several plans at once: check them together, and one by one only if that fails."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.journal.events import LogEntry
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.stacks import stacked_keys
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import approval, merge_queue, publish
from anchor_tui.engine.review.approval import Approval, Landed
from anchor_tui.engine.review.confirmation import Confirmed, Doubts
from anchor_tui.engine.review.evidence import Evidence, queue_evidence
from anchor_tui.engine.review.merge import NotRecorded
from anchor_tui.engine.review.order import needs_of, prerequisites_first
from anchor_tui.engine.review.record import LandingFailed, OnProgress
from anchor_tui.engine.review.stacking import Stacker
from anchor_tui.engine.text import count, one_line

# For each plan, in the order of landing: what became of it, or why it was left out.
Outcomes = dict[Plan, Landed | AnchorError]


def approve_together(
    project: Project,
    shown: Mapping[Plan, str | None],
    confirmed: Confirmed = False,
    on_progress: OnProgress | None = None,
    *,
    will_push: bool = False,
) -> Outcomes:
    """Land each plan's commit that was shown, in the order given, but prerequisites first.

    Raises ConfirmationNeeded, for all of them at once, before anything moves.
    """
    repo = open_repository(project.root)
    outcomes: Outcomes = {
        plan: approval.landed_earlier(project, plan)
        for plan in shown
        if approval.has_landed(project, plan)
    }
    plans = prerequisites_first([plan for plan in shown if plan not in outcomes])
    for plan in plans:
        lanes.APPROVE.require(plan.rel)
    on_origin = publish.fetch_before_landing(project, repo) if will_push else None
    with merge_queue.merge_queue_lock(project, on_progress):
        approvals = [
            Approval(plan, evidence)
            for plan, evidence in queue_evidence(project, plans)
            if isinstance(evidence, Evidence) and evidence.commit == shown[plan]
        ]
        keys = {plan.key for plan in plans}
        doubts = {a.plan: approval.approval_doubts(project, repo, *a, keys) for a in approvals}
        of_trunk = approval.trunk_doubts(project, repo, on_origin)
        sum((_named(*pair) for pair in doubts.items()), of_trunk).require(confirmed, on_progress)
        outcomes |= _land_together(project, approvals, keys, of_trunk, on_progress)
        for plan in (plan for plan in plans if plan not in outcomes):
            agreed = doubts.get(plan, Doubts()) + of_trunk
            try:
                _require_prerequisites(plan, outcomes)
                outcomes[plan] = approval.approve_in_turn(
                    project, plan, shown[plan], agreed, on_progress
                )
            except NotRecorded:
                raise
            except AnchorError as error:
                outcomes[plan] = error
    return outcomes


def _land_together(
    project: Project,
    approvals: list[Approval],
    keys: set[str],
    doubts: Doubts,
    on_progress: OnProgress | None,
) -> Outcomes:
    """Land as many as can share one check. If that check fails, land none."""

    def tell(text: str) -> None:
        if on_progress:
            with contextlib.suppress(OSError):
                on_progress(LogEntry(time.time(), "info", text))

    repo = open_repository(project.root)
    while len(approvals := _able_to_go_together(project, approvals, keys)) > 1:
        tell(f"landing {count(len(approvals), 'plan')} together")
        try:
            landed = approval.land_approved(project, repo, approvals, doubts, on_progress)
            return dict(zip((one.plan for one in approvals), landed, strict=True))
        except NotRecorded:
            raise
        except AnchorError as error:
            if not (isinstance(error, LandingFailed) and error.kind in ("conflict", "hook")):
                tell(f"{one_line(str(error))}; trying them one by one")
                break
            tell(f"{error}; trying it after the others")
            approvals = [one for one in approvals if one.evidence.commit != error.failure.commit]
    return {}


def _able_to_go_together(
    project: Project, approvals: Sequence[Approval], keys: set[str]
) -> list[Approval]:
    """Leave out what has nothing to merge, must be restacked, or needs a plan that is left out."""
    snapshot, stacked = Snapshot(project), stacked_keys(project)
    dependencies, stacker = Dependencies(snapshot), Stacker(snapshot)
    branches = stacker.read_branches()
    going: dict[str, Approval] = {}
    for one in approvals:
        unmet = set(map(lanes.key_of, dependencies.unmet(one.plan)))
        is_stacked = one.plan.key in stacked
        below = unmet if is_stacked else unmet & keys
        if one.evidence.state != "unmerged" or not below <= going.keys():
            continue
        # A merge would bring the commits below it, so those must be the ones that land.
        needs_them = is_stacked and not one.is_squashed
        are_replaced = any(going[key].is_squashed for key in below)
        if not needs_them or (stacker.is_current(one.plan, branches) and not are_replaced):
            going[one.plan.key] = one
    return list(going.values())


def _require_prerequisites(plan: Plan, outcomes: Outcomes) -> None:
    for other, outcome in outcomes.items():
        if isinstance(outcome, AnchorError) and other.key in needs_of(plan):
            raise AnchorError(f"it depends on {other.slug}, which was left out")


def _named(plan: Plan, doubts: Doubts) -> Doubts:
    reasons = tuple(f"{plan.slug}: {reason}" for reason in doubts.reasons)
    return replace(doubts, reasons=reasons, can_rebase=False)
