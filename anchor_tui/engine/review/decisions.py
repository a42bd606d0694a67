"""A person's decisions on reviewed work.

Each call blocks, and raises AnchorError on a refusal; `record` has the specific errors.
`on_progress` gets lines for a log. Call `merge_queue.recover_landing` before showing the queue.
"""

import os
from dataclasses import dataclass
from typing import Literal

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.git.branches import Branch
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.commits import list_commits, without_plain_merges
from anchor_tui.engine.git.repository import Repository, checked_out_in, open_repository
from anchor_tui.engine.git.trees import tree_changes
from anchor_tui.engine.git.trunk import Base, find_base
from anchor_tui.engine.journal.reader import record_id
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import operator_id, synchronise_shared_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot, merged_keys
from anchor_tui.engine.plans.stacks import stacked_keys
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue, publish
from anchor_tui.engine.review.concerns import concerns
from anchor_tui.engine.review.confirmation import Confirmed, Doubts, about_commits, about_regained
from anchor_tui.engine.review.evidence import (
    Evidence,
    body_of,
    diff_text,
    gather_evidence,
    plan_branch,
)
from anchor_tui.engine.review.merge_queue import require_room
from anchor_tui.engine.review.pending import is_dirty, is_held
from anchor_tui.engine.review.record import (
    BranchMoved,
    OnProgress,
    open_record,
)
from anchor_tui.engine.review.unreviewed import record_approval, regained
from anchor_tui.engine.runs.commits import review_steps
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import one_line
from anchor_tui.engine.verification.checklist import checklist_of
from anchor_tui.engine.verification.grade import assess_proof
from anchor_tui.engine.verification.model import Critique, Grade

LandingOutcome = Literal["merged", "already-merged", "empty", "no-branch", "no-integration"]

_OUTCOMES = {
    "merged": "merged {branch} into {target}",
    "already-merged": "{branch} was already in {target}",
    "empty": "nothing was merged: {branch} has no commits of its own",
    "no-branch": "nothing was merged: there is no {branch}",
    "no-integration": "nothing to promote: there is no integration branch; work lands on {target}",
}


@dataclass(frozen=True, slots=True)
class Landed:
    outcome: LandingOutcome
    branch: str
    target: str
    commit: str | None  # the target's new tip, if it moved
    rel: str | None  # where the plan is now; None for a promotion
    grade: Grade | None = None  # of a plan's work that was merged

    @property
    def summary(self) -> str:
        return _OUTCOMES[self.outcome].format(branch=self.branch, target=self.target)


def approve(
    project: Project,
    plan: Plan,
    commit: str | None,
    confirmed: Confirmed = False,
    on_progress: OnProgress | None = None,
    *,
    will_push: bool = False,
) -> Landed:
    """Land `commit`, the `Evidence.commit` that was shown, and complete the plan.

    With `will_push`, what a push of the trunk would bring must be confirmed first too.
    Raises BranchMoved, ConfirmationNeeded, or LandingFailed with its `kind` and `failure`.
    """
    from anchor_tui.engine.review.merge import Merge, land

    repo = open_repository(project.root)
    if plan.lane == lanes.COMPLETED and plan.key in merged_keys(project):
        return _landed_earlier(project, plan)
    lanes.APPROVE.require(plan.rel)
    on_origin = publish.fetch_before_landing(project, repo) if will_push else None

    def still_wanted() -> None:
        body_of(project, plan)
        require_room(project, plan, lanes.COMPLETED)
        _require_shown(repo, plan, commit)

    def find_target() -> tuple[Branch, str]:
        base = find_base(project, repo)
        if base.integration.name == "HEAD":
            raise AnchorError("there is no branch to land on: make one named main")
        # The trunk may have been rewritten since the evidence was gathered.
        shown, brought = {*evidence.commits}, list_commits(repo, [commit or ""], [base.commit])
        unseen = without_plain_merges(repo, [one for one in brought if one not in shown])
        about_commits(unseen, target, can_rebase=True).require(False)
        _about_catching_up(project, repo, base).require_no_more_than(doubts)
        return base.integration, base.commit

    with merge_queue.merge_queue_lock(project, on_progress):
        _require_on_landed_work(project, plan, on_progress)
        still_wanted()
        evidence = _shown_evidence(project, plan, commit)
        branch, target = evidence.branch, evidence.target
        doubts = approval_doubts(project, repo, plan, evidence)
        base = find_base(project, repo)
        if evidence.state == "unmerged":
            doubts += _about_catching_up(project, repo, base)
        if on_origin is not None:
            doubts += publish.push_doubts(project, repo, target, [base.commit], on_origin)
        doubts.require(confirmed, on_progress)
        if evidence.state == "merged":
            rel = merge_queue.complete_merged(project, repo, plan.rel, target)
            synchronise_shared_leases(project)
            return Landed("already-merged", branch, target, None, rel)
        if evidence.state != "unmerged":
            return Landed(
                evidence.state, branch, target, None, merge_queue.complete(project, plan.rel)
            )
        record_approval(project, evidence.own_commits)
        assert commit
        # A branch is named after its plan, and a private plan's name must stay out of history.
        message = (
            f"Merge {commit[:10]}" if plan.private else f"Merge {branch}: {one_line(plan.label)}"
        )
        body = body_of(project, plan)
        checklist = checklist_of(body, load_settings(project))
        tip, proof = land(
            project,
            repo,
            Merge(branch, commit, target, message, checklist, needs_proof=not evidence.proof),
            key=plan.key,
            rel=plan.rel,
            find_target=find_target,
            still_wanted=still_wanted,
            on_progress=on_progress,
        )
    grade = evidence.grade
    if proof:
        changed = [file.path for file in evidence.files]
        grade = assess_proof(proof, changed, body.steps, checklist, is_scoped=True).grade
    return Landed("merged", branch, target, tip, f"{lanes.COMPLETED}/{plan.name}", grade)


def _about_catching_up(project: Project, repo: Repository, base: Base) -> Doubts:
    """A landing first brings the trunk up to the base. Say what that would undo or pass over."""
    trunk = base.integration
    if trunk.commit == base.commit:
        return Doubts()
    changes = tree_changes(repo, trunk.commit, base.commit)
    edited = (repo.relative(c.path) for c in changes if c.old.id and c.new.id)
    plans = (path for path in edited if path.startswith(".plans/") and lanes.is_markdown(path[1:]))
    reasons = tuple(
        f"{base.source} has edited {path}, which has moved here and lacks that edit"
        for path in plans
        if not os.path.lexists(project.path(path))
    )
    return Doubts(reasons) + about_regained(regained(repo, trunk, base.commit), trunk.name)


def _landed_earlier(project: Project, plan: Plan) -> Landed:
    """Answer a repeated approval, so that a push that failed can be asked for again."""
    evidence = gather_evidence(project, plan)
    if evidence.state == "unmerged":
        lanes.APPROVE.require(plan.rel)
    return Landed("already-merged", evidence.branch, evidence.target, None, plan.rel)


def _shown_evidence(project: Project, plan: Plan, commit: str | None) -> Evidence:
    if (evidence := gather_evidence(project, plan)).commit != commit:
        raise BranchMoved(evidence.branch, commit, evidence.commit)
    return evidence


def _require_on_landed_work(project: Project, plan: Plan, on_progress: OnProgress | None) -> None:
    """Raise if the plan stands on work that has not landed, or had to be restacked just now."""
    if plan.key not in stacked_keys(project):
        return
    import asyncio

    from anchor_tui.engine.review.stacking import MustWait, Stacker

    stacker = Stacker(Snapshot(project), on_progress)
    try:
        stacker.require_free_to_land(plan)
        said = asyncio.run(stacker.update(plan))
    except MustWait as wait:
        raise AnchorError(str(wait)) from None
    if said:
        raise AnchorError(f"nothing was merged: {plan.slug} was {said}; look at it again")


def commit_meant(project: Project, plan: Plan, named: str | None) -> str | None:
    """Return the commit to approve when none was shown: the one named, else the delivered one."""
    if named is None:
        evidence = gather_evidence(project, plan)
        return evidence.commit and (evidence.delivered or evidence.commit)
    arguments = ("--verify", "--quiet", "--end-of-options", f"{named}^{{commit}}")
    if commit := try_git(project.root, "rev-parse", *arguments):
        return commit
    raise AnchorError(f"no commit named {named!r} in {project.root}")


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
    evidence = _shown_evidence(project, plan, commit)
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


def _require_shown(repo: Repository, plan: Plan, commit: str | None) -> None:
    branch = plan_branch(repo, plan)
    if (tip := branch.commit if branch else None) != commit:
        raise BranchMoved(branch.name if branch else f"the branch of {plan.slug}", commit, tip)


def approval_doubts(project: Project, repo: Repository, plan: Plan, evidence: Evidence) -> Doubts:
    found, is_unmerged = [], evidence.state == "unmerged"
    if evidence.state != "merged":
        if evidence.critic and evidence.critic.objects:
            found.append(f"the critic said {evidence.critic.verdict}")
        found += [concern.text for concern in evidence.findings if concern.kind == "cut-short"]
    if is_held(project, plan.rel):
        found.append("its handoff says to hold it")
    if evidence.state == "empty":
        found.append(f"{evidence.branch} has no commits of its own, so nothing would be merged")
    if lost := evidence.delivered if evidence.state == "no-branch" else None:
        found.append(f"{evidence.branch} is gone, and its {lost[:10]} is not in {evidence.target}")
    if (holder := checked_out_in(repo, evidence.branch)) and is_dirty(holder):
        found.append(f"{holder} has uncommitted work on {evidence.branch}, which would not land")
    if is_unmerged and evidence.is_merged_on_remote:
        found.append(f"the remote's {evidence.target} already has this work, so pull instead")
    foreign = evidence.foreign if is_unmerged else ()
    can_rebase = bool(evidence.own_commits)
    return Doubts(tuple(found)) + about_commits(foreign, evidence.target, can_rebase)
