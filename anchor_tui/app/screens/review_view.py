"""What the review page shows for one plan."""

import bisect
from typing import NamedTuple

from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence, body_of, diff_text, gather_evidence
from anchor_tui.engine.text import one_line
from anchor_tui.widgets.document import Passage, diff_passages
from anchor_tui.widgets.evidence import evidence_passages, headline
from anchor_tui.widgets.lines import Line


class ReviewView(NamedTuple):
    plan: Plan
    evidence: Evidence
    headline: list[Line]
    passages: list[Passage]  # the evidence, then the diff
    files: list[int]  # the passage at which each file starts

    def title_at(self, passage: int) -> str:
        if not (number := bisect.bisect_right(self.files, passage)):
            return "Evidence and diff"
        heading = self.passages[self.files[number - 1]].text
        return f"File {number} of {len(self.files)} · {one_line(heading)}"


def read_review(project: Project, plan: Plan) -> ReviewView:
    evidence = gather_evidence(project, plan)
    patch = diff_passages(diff_text(project, evidence))
    opening = evidence_passages(evidence, body_of(project, plan))
    files = [len(opening) + place for place in patch.files]
    lines = headline(evidence)
    return ReviewView(plan, evidence, lines, opening + patch.passages, files)
