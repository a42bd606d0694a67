"""Foresee which plans of a batch will conflict, before any of them is approved."""

from collections.abc import Iterable

from anchor_tui.engine.git.branches import local_tip
from anchor_tui.engine.git.merge import trial_merge
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence


def foreseen_conflicts(project: Project, batch: Iterable[Evidence]) -> dict[str, list[str]]:
    """Merge each in turn onto the trunk, and return the conflicting files by slug.

    One that conflicts is left out of the later merges, as it would be at the landing.
    """
    repo, found, tip = open_repository(project.root), {}, None
    for evidence in batch:
        tip = tip or local_tip(repo, evidence.target)
        if tip and evidence.commit and evidence.state == "unmerged":
            tip, files = trial_merge(repo, tip, evidence.commit)
            if files:
                found[evidence.slug] = files
    return found
