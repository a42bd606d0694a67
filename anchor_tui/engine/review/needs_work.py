"""Needs Work: send a plan back for another round."""

import os
from collections.abc import Sequence

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.edit import MAX_NOTE, add_note
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import CRITIC_LABEL, Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.commented_code import quote_comments
from anchor_tui.engine.review.comments import (
    Comment,
    read_comments,
    require_sendable,
    require_within_limits,
    save_comments,
)
from anchor_tui.engine.review.evidence import Evidence, body_of, gather_evidence
from anchor_tui.engine.review.merge_queue import require_room
from anchor_tui.engine.text import count, head_and_tail, literal


def needs_work(project: Project, plan: Plan, notes: str, comments: Sequence[Comment] = ()) -> str:
    """Send the plan back to its own ready lane, and return its rel.

    The notes, the saved comments and those given become one step.
    """
    lanes.NEEDS_WORK.require(plan.rel)
    comments = list(dict.fromkeys([*read_comments(project, plan.key), *comments]))
    notes = literal(notes).strip()
    if not (notes or comments):
        raise AnchorError("say what needs work: the notes or comments are the next run's task")
    if len(notes) > MAX_NOTE:
        raise AnchorError(f"notes may be {MAX_NOTE:,} characters; put the rest in the plan itself")
    mover = Mover(project, operator_id())
    lane = mover.origin_lane(plan.rel)
    require_within_limits(comments)
    require_sendable(comments, body_of(project, plan).scope)
    require_room(project, plan, lane)
    evidence = _evidence(project, plan)
    # The first line may choose the round's check, so no comment's words go there.
    notes = notes or f"Do what the reviewer asks in {count(len(comments), 'comment')} on the code."
    # The notes come first, or a worker could claim the plan without them.
    add_note(
        os.path.join(project.plans, plan.rel),
        notes + _objection(evidence),
        "Review notes",
        quote_comments(project, evidence, comments),
    )
    rel = mover.follow(lanes.NEEDS_WORK, plan.rel, lane)
    unsent = [comment for comment in read_comments(project, plan.key) if comment not in comments]
    save_comments(project, plan.key, unsent)  # The app may have saved one meanwhile.
    return rel


def _evidence(project: Project, plan: Plan) -> Evidence | None:
    """A plan whose evidence cannot be read can still be sent back."""
    try:
        return gather_evidence(project, plan)
    except AnchorError:
        return None


def _objection(evidence: Evidence | None) -> str:
    """Return what the critic found, since a reviewer's notes may only point to it."""
    if evidence and (critic := evidence.critic) and critic.objects:
        return f"\n\n{CRITIC_LABEL}\n{head_and_tail(critic.text, MAX_NOTE // 3)}"
    return ""
