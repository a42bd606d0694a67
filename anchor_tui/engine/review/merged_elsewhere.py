"""Complete the plans whose work was merged without us, as by a pull request."""

import contextlib
from collections.abc import Iterable

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue
from anchor_tui.engine.review.approval import approval_doubts
from anchor_tui.engine.review.evidence import Evidence, queue_evidence, review_queue


def complete_merged_in_review(project: Project) -> list[str]:
    """Like `complete_merged_plans`, for the whole queue. Quick if the trunk has no upstream."""
    plans = review_queue(project)
    try:
        is_possible = (
            plans and find_base(project, open_repository(project.root)).integration.on_remote
        )
    except AnchorError:
        return []
    return complete_merged_plans(project, queue_evidence(project, plans)) if is_possible else []


def complete_merged_plans(
    project: Project, queue: Iterable[tuple[Plan, Evidence | AnchorError]]
) -> list[str]:
    """Complete those of these plans in review whose work is on the remote's trunk, and say so."""
    said = []
    for plan, evidence in queue:
        if isinstance(evidence, AnchorError) or evidence.state != "merged":
            continue
        if evidence.is_merged_on_remote:
            # A plan that is in doubt, or cannot move, stays in review, where approving says why.
            with contextlib.suppress(AnchorError):
                repo = open_repository(project.root)
                approval_doubts(project, repo, plan, evidence).require(False)
                with merge_queue.merge_queue_lock(project, wait=0):
                    merge_queue.complete_merged(project, repo, plan.rel, evidence.target)
                said.append(f"{plan.slug}: completed, since {evidence.target} has its work")
    return said
