"""Needs Work: send a plan back for another round."""

import contextlib
import os

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.edit import MAX_NOTE, add_note
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import CRITIC_LABEL, Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import (
    body_of,
    gather_evidence,
)
from anchor_tui.engine.review.merge_queue import require_room
from anchor_tui.engine.text import head_and_tail


def needs_work(project: Project, plan: Plan, notes: str) -> str:
    """Send the plan back to its own ready lane, and return its rel. The notes become a step."""
    lanes.NEEDS_WORK.require(plan.rel)
    if not notes.strip():
        raise AnchorError("say what needs work: the notes are the next run's task")
    if len(notes) > MAX_NOTE:
        raise AnchorError(f"notes may be {MAX_NOTE:,} characters; put the rest in the plan itself")
    mover = Mover(project, operator_id())
    lane = mover.origin_lane(plan.rel)
    body_of(project, plan)
    require_room(project, plan, lane)
    # The notes come first, or a worker could claim the plan without them.
    add_note(
        os.path.join(project.plans, plan.rel), notes + _objection(project, plan), "Review notes"
    )
    return mover.follow(lanes.NEEDS_WORK, plan.rel, lane)


def _objection(project: Project, plan: Plan) -> str:
    """Return what the critic found, since a reviewer's notes may only point to it."""
    with contextlib.suppress(AnchorError):
        if (critic := gather_evidence(project, plan).critic) and critic.objects:
            return f"\n\n{CRITIC_LABEL}\n{head_and_tail(critic.text, MAX_NOTE // 3)}"
    return ""
