"""Park a plan with a question or a failure, and make it ready with an answer or a retry."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text, remove_file
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.edit import (
    MAX_TEXT,
    add_dependency,
    add_note,
    checked_text,
    splice_file_often,
)
from anchor_tui.engine.plans.failures import failure_note, without_earlier_failures
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.model import (
    ASKS_FOR,
    FAILED_RUN,
    GRANT_LABEL,
    MODEL_QUESTION,
    PERSON_STEP,
    ROUTE_LABEL,
    Plan,
)
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import one_line

if TYPE_CHECKING:
    from anchor_tui.engine.plans.drafts import Draft
    from anchor_tui.engine.plans.steps import Step

_CONSENT = re.compile(r"\W*(?:yes|ok|okay|sure|no (?:problem|objection))\b(?! not)", re.I)
_DOUBT = re.compile(
    r"\b(?:no|nope|not|never|dont|leave|alone|avoid|without|instead|rather|den(?:y|ied)|refused?"
    r"|cannot)\b|n[’']t\b",
    re.I,
)


def failed_run_note(cause: str, output: str = "") -> str:
    """Word the note with which a failed run parks its plan."""
    summary, *rest = cause.split("\n")
    return "\n".join([f"The run failed: {summary[:MAX_TEXT]} [{FAILED_RUN}]", *rest, output])


def model_question(text: str, files: Sequence[str]) -> str:
    """Word a model's question. Its own words cannot pass for the list of files."""
    listed = ", ".join(f"`{path}`" for path in files)
    own = one_line(text).replace(ASKS_FOR.strip(), "It would change:")  # A gap could close up.
    return f"The model asks: {own}{listed and ASKS_FOR + listed}"


def model_question_note(question: str) -> str:
    return f"{question} [{MODEL_QUESTION}]"


def granted_by(plan: Plan, answer: str) -> list[str]:
    """Return the files that an answer adds to the scope: those asked for, unless it may mean no."""
    return plan.files_asked_for if _CONSENT.match(answer) or not _DOUBT.search(answer) else []


def person_step_note(step: "Step") -> str:
    """Word the note with which a run parks its plan at a step for a person."""
    return f"{_question(step)[:MAX_TEXT]} [{PERSON_STEP} {step.label}]\n{_how_to_answer(step)}"


def person_step_question(step: "Step") -> str:
    """Say the same on one line, for a run's report."""
    return f"{_question(step)} ({_how_to_answer(step)})"


def _question(step: "Step") -> str:
    return f"A person is needed for step {step.label}: {one_line(step.task)}"


def _how_to_answer(step: "Step") -> str:
    return (
        f"answer under `## Decisions` with `- Step {step.label}: …`, or tick the step,"
        " then make the plan ready again"
    )


def escalate(mover: Mover, plan: Plan, question: str) -> str:
    """Park a ready plan, or the mover's own, until a person answers. Return its new rel."""
    return mover.park(plan.rel, lanes.AMBIGUOUS, one_line(checked_text(question, "question")))


def decide(mover: Mover, plan: Plan, answer: str) -> str:
    """Record the answer where runs read it, and return the plan to its own ready lane."""
    lanes.DECIDE.require(plan.rel)
    answer = checked_text(answer, "answer")
    _add_decisions(mover.project, plan, [_decision(plan, answer), _grant(granted_by(plan, answer))])
    return _make_ready(mover, plan)


def retry(
    mover: Mover,
    plan: Plan,
    *,
    advice: str | None = None,
    files: Sequence[str] = (),
    route: str | None = None,
) -> str:
    """Make a failed plan ready again, and return its new rel. A plain retry adds no note.

    `files` join its scope, and `route` names the endpoint or agent that takes its steps.
    """
    require_retriable(plan, files)
    decisions = [
        "" if advice is None else _decision(plan, checked_text(advice, "advice")),
        _grant(files),
        f"{ROUTE_LABEL} `{route}`" if route else "",
    ]
    _add_decisions(mover.project, plan, decisions)
    return _make_ready(mover, plan)


def require_retriable(plan: Plan, files: Sequence[str] = ()) -> None:
    """Raise unless the plan failed, or asked for files and is given them."""
    if not (plan.failure or (files and plan.files_asked_for)):
        raise AnchorError(f"{plan.titled} has not failed, so there is nothing to retry")


def return_if_failed(mover: Mover, slug: str) -> None:
    """Make a plan ready again if a failed run parked it. One that a person parked stays."""
    for plan in Snapshot(mover.project).lane(lanes.BLOCKED):
        if plan.slug == slug and plan.failure:
            retry(mover, plan)


def _add_decisions(project: Project, plan: Plan, decisions: list[str]) -> None:
    """Add those that are not empty, provided that the plan is still as the person saw it."""
    from anchor_tui.engine.plans.parse import read_header

    path = os.path.join(project.plans, plan.rel)
    with locked_tree(project):
        if not os.path.lexists(path):
            raise LostRace(f"{plan.rel} is no longer there; someone else has moved it")
        if plan._replace(header=read_header(path, plan.name)).parked_for != plan.parked_for:
            raise AnchorError(f"{plan.rel} now asks something else; read it and answer again")
        if plan.failure and without_earlier_failures(read_text(path)):
            splice_file_often(path, without_earlier_failures)
        for decision in filter(None, decisions):
            add_note(path, decision, "Decisions")


def _make_ready(mover: Mover, plan: Plan) -> str:
    # The note closes a question, so that it never shows again.
    note = "" if plan.failure else "answered under Decisions"
    return mover.follow(lanes.DECIDE, plan.rel, mover.origin_lane(plan.rel), note)


def _grant(files: Sequence[str]) -> str:
    return f"{GRANT_LABEL} {', '.join(f'`{file}`' for file in files)}" if files else ""


def unblock(project: Project, plan: Plan, draft: "Draft", slug: str | None = None) -> str:
    """Write a draft that the plan then depends on, and return the draft's rel.

    The draft gets the plan's priority and value. It is also as private as the plan: a tracked plan
    must not wait on one that no clone has.
    """
    from anchor_tui.engine.plans.drafts import draft_text, file_draft

    lanes.UNBLOCK.require(plan.rel)
    draft = draft._replace(priority=plan.header.priority, value=plan.header.value)
    rel = file_draft(project, draft.title, draft_text(draft), slug=slug, private=plan.private)
    try:
        with locked_tree(project):
            new_slug = lanes.slug_of(lanes.split_rel(rel)[1])
            add_dependency(os.path.join(project.plans, plan.rel), new_slug)
    except (AnchorError, OSError):
        remove_file(os.path.join(project.plans, rel))  # or a second try would find its slug taken
        raise
    return rel


def _decision(plan: Plan, answer: str) -> str:
    asked = plan.parked_for[:MAX_TEXT]
    if (note := plan.park_note) and note.kind == PERSON_STEP:
        # A run counts a person's step as done once a decision begins with `Step N:`.
        return f"Step {note.step}: Asked: {note.subject[:MAX_TEXT]} Answer: {answer}"
    if plan.failure:
        return f"A run failed: {failure_note(plan).cause[:MAX_TEXT]} Advice: {answer}"
    if not asked:
        return f"Decided: {answer}"
    return f"{'Asked' if plan.lane == lanes.AMBIGUOUS else 'Blocked'}: {asked} Answer: {answer}"
