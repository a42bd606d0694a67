"""What the review page shows for one plan."""

from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.diff import syntax
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.commenting import place_comments
from anchor_tui.engine.review.evidence import Evidence, body_of, gather_evidence
from anchor_tui.engine.review.shown_diff import DiffOptions, ShownDiff, read_diff
from anchor_tui.widgets.diff_pane import PaneContent
from anchor_tui.widgets.evidence import evidence_passages, headline
from anchor_tui.widgets.lines import Line


class ReviewView(NamedTuple):
    plan: Plan
    evidence: Evidence
    headline: list[Line]
    diff: ShownDiff
    content: PaneContent


def read_review(
    project: Project, plan: Plan, options: DiffOptions, before: ReviewView | None
) -> ReviewView:
    """Read a plan's review. The diff of `before` is used again if nothing has changed it."""
    evidence = gather_evidence(project, plan)
    if before and (before.evidence, before.diff.options) == (evidence, options):
        diff = before.diff
    else:
        if evidence.files:
            syntax.prepare(evidence.files[0].path)
        diff = read_diff(project, plan.key, evidence, options)
    unnoticed = [hunk for hunk in evidence.probed if hunk.verdict == "unnoticed"]
    if diff.old != evidence.base:  # The probe numbered removed lines as the base has them.
        unnoticed = [replace(hunk, old_count=0) for hunk in unnoticed]
    opening = evidence_passages(evidence, body_of(project, plan))
    content = PaneContent(opening, diff.files, place_comments(project, plan.key, diff), unnoticed)
    return ReviewView(plan, evidence, headline(evidence), diff, content)
