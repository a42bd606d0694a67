"""A person's decisions on reviewed work, other than to approve it or send it back.

Each call blocks, and raises AnchorError on a refusal; `record` has the specific errors.
`on_progress` gets lines for a log. Call `merge_queue.recover_landing` before showing the queue.
"""

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.journal.reader import record_id
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue, publish
from anchor_tui.engine.review.approval import shown_evidence
from anchor_tui.engine.review.concerns import concerns
from anchor_tui.engine.review.confirmation import Confirmed
from anchor_tui.engine.review.evidence import (
    body_of,
    diff_text,
    gather_evidence,
)
from anchor_tui.engine.review.merge_queue import require_room
from anchor_tui.engine.review.record import (
    OnProgress,
    open_record,
)
from anchor_tui.engine.runs.commits import review_steps
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.verification.model import Critique


def defer(project: Project, plan: Plan, reason: str) -> str:
    """Park the plan in `blocked/` with the reason, and return its rel. Its branch stays."""
    lanes.DEFER.require(plan.rel)
    if not reason.strip():
        raise AnchorError("say what blocks it: a deferred plan needs a reason")
    return Mover(project, operator_id()).follow(lanes.DEFER, plan.rel, lanes.BLOCKED, reason)


def second_opinion(
    project: Project, plan: Plan, on_progress: OnProgress | None = None, registry: str | None = None
) -> Critique:
    """Ask the critic about the branch's tip. The verdict is advice, and joins the evidence."""
    import asyncio

    from anchor_tui.engine.executors.reader import CommitReader
    from anchor_tui.engine.runs.critic import ask_critic, critic_messages, describe_checks
    from anchor_tui.engine.runs.options import RunOptions
    from anchor_tui.engine.runs.preflight import choose_router

    evidence, body = gather_evidence(project, plan), body_of(project, plan)
    if not evidence.files:
        raise AnchorError(f"{plan.slug} has no unmerged changes for the critic to read")
    settings, options = load_settings(project), RunOptions(registry=registry)
    secrets = secrets_of(project, registry)
    router = choose_router(project, plan.slug, record_id(plan.key), settings, options, secrets)
    journal = open_record(project, plan.key, on_progress, secrets)
    steps = body.steps + review_steps(body, evidence.checklist.of_project)
    doubts = (concern.text for concern in concerns(evidence) if concern.kind != "critic")
    checks = describe_checks(evidence.grade, evidence.proof, evidence.proved_by, doubts)
    said = [*evidence.closing_words, *([evidence.delivery.summary] if evidence.delivery else [])]
    messages = critic_messages(body, steps, diff_text(project, evidence), checks, "\n".join(said))

    async def ask() -> Critique:
        reader = CommitReader(open_repository(project.root), evidence.commit or "", secrets)
        model = await router.find("critic")
        return await ask_critic(model, journal, messages, reader, commit=evidence.commit)

    return asyncio.run(ask())


def open_pull_request(
    project: Project,
    plan: Plan,
    commit: str | None,
    confirmed: Confirmed = False,
    on_progress: OnProgress | None = None,
) -> str:
    """Push the commit shown, open a pull request, and return its URL.

    The plan stays in review. Raises BranchMoved and ConfirmationNeeded.
    """
    lanes.APPROVE.require(plan.rel)
    evidence = shown_evidence(project, plan, commit)
    if evidence.stands_on:
        below = ", ".join(evidence.stands_on)
        raise AnchorError(f"{plan.slug} stands on {below}, which would go with it; land that first")
    return publish.pull_request(project, plan, evidence, confirmed, on_progress)


def rebase(project: Project, plan: Plan, on_progress: OnProgress | None = None) -> str:
    """Move only the plan's own commits onto the trunk, check them there, and say what happened."""
    import asyncio

    from anchor_tui.engine.review.stacking import Stacker

    lanes.APPROVE.require(plan.rel)
    evidence = gather_evidence(project, plan)
    if not (evidence.state == "unmerged" and evidence.foreign):
        raise Unavailable(f"{evidence.branch} brings no commits but its plan's own")
    if not evidence.own_commits:
        raise AnchorError(f"none of the commits of {evidence.branch} is known to be its plan's own")
    return asyncio.run(Stacker(Snapshot(project), on_progress).update(plan, must_move=True))


def retry_landing(project: Project, plan: Plan) -> str:
    """After a failed landing, make the plan ready for another attempt, and return its rel.

    The branch takes in the integration tip, and the failure becomes the next run's step. Refused
    when `Evidence.retries_left` is 0.
    """
    from anchor_tui.engine.review.rework import prepare_retry

    lanes.NEEDS_WORK.require(plan.rel)
    with merge_queue.merge_queue_lock(project):
        mover = Mover(project, operator_id())
        require_room(project, plan, lane := mover.origin_lane(plan.rel))
        prepare_retry(project, plan)
        return mover.follow(lanes.NEEDS_WORK, plan.rel, lane)


def synthesise(project: Project, plan: Plan) -> str:
    """After a failed landing, draft a plan that cites both sides, and return the draft's rel.

    The first plan waits in `blocked/`, and is completed when the synthesis lands.
    """
    from anchor_tui.engine.review.rework import draft_synthesis

    lanes.DEFER.require(plan.rel)
    with merge_queue.merge_queue_lock(project):
        require_room(project, plan, lanes.BLOCKED)
        rel = draft_synthesis(project, plan)
        defer(project, plan, f"its landing failed; it is completed when {rel} lands")
    return rel
