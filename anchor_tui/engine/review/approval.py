"""Approve the commit that a person was shown, and land it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.branches import Branch
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.commits import list_commits, without_plain_merges
from anchor_tui.engine.git.repository import Repository, checked_out_in, open_repository
from anchor_tui.engine.git.trees import tree_changes
from anchor_tui.engine.git.trunk import Base, find_base
from anchor_tui.engine.journal.events import Reverted
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import synchronise_shared_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot, merged_keys
from anchor_tui.engine.plans.stacks import stacked_keys
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue, publish
from anchor_tui.engine.review.confirmation import Confirmed, Doubts, about_commits, about_regained
from anchor_tui.engine.review.evidence import (
    Evidence,
    body_of,
    gather_evidence,
    plan_branch,
)
from anchor_tui.engine.review.merge_queue import require_room
from anchor_tui.engine.review.message import landing_of, subjects_of, with_trailers
from anchor_tui.engine.review.pending import is_dirty, is_held
from anchor_tui.engine.review.record import (
    BranchMoved,
    LandingFailed,
    OnProgress,
    read_record,
)
from anchor_tui.engine.review.unreviewed import record_approval, regained
from anchor_tui.engine.verification.checklist import checklist_of
from anchor_tui.engine.verification.grade import assess_proof
from anchor_tui.engine.verification.model import Grade

if TYPE_CHECKING:  # It is slow to import.
    from anchor_tui.engine.review.merge import Merge

LandingOutcome = Literal[
    "merged", "already-merged", "empty", "no-branch", "no-integration", "reverted"
]

_OUTCOMES = {
    "merged": "merged {branch} into {target}",
    "already-merged": "{branch} was already in {target}",
    "reverted": "reverted {branch} on {target}",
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


class Approval(NamedTuple):
    plan: Plan
    evidence: Evidence  # of the commit that was shown

    @property
    def is_squashed(self) -> bool:
        return landing_of(self.evidence).way == "squash"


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
    repo = open_repository(project.root)
    if has_landed(project, plan):
        return landed_earlier(project, plan)
    lanes.APPROVE.require(plan.rel)
    on_origin = publish.fetch_before_landing(project, repo) if will_push else None
    with merge_queue.merge_queue_lock(project, on_progress):
        return approve_in_turn(project, plan, commit, confirmed, on_progress, on_origin)


def has_landed(project: Project, plan: Plan) -> bool:
    return plan.lane == lanes.COMPLETED and plan.key in merged_keys(project)


def approve_in_turn(
    project: Project,
    plan: Plan,
    commit: str | None,
    confirmed: Confirmed,
    on_progress: OnProgress | None,
    on_origin: list[str] | None = None,
) -> Landed:
    """Like `approve`, for a caller that holds `merge_queue_lock`."""
    repo = open_repository(project.root)
    approval = Approval(plan, evidence := gather_evidence(project, plan))
    # A squash brings only the plan's own change, so it need not be restacked first.
    _require_on_landed_work(project, plan, on_progress, may_restack=not approval.is_squashed)
    _require_still_wanted(project, repo, plan, commit)
    if evidence.commit != commit:
        raise BranchMoved(evidence.branch, commit, evidence.commit)
    branch, target, is_unmerged = evidence.branch, evidence.target, evidence.state == "unmerged"
    doubts = approval_doubts(project, repo, plan, evidence)
    doubts += trunk_doubts(project, repo, on_origin, will_move=is_unmerged)
    doubts.require(confirmed, on_progress)
    if evidence.state == "merged":
        rel = merge_queue.complete_merged(project, repo, plan.rel, target)
        synchronise_shared_leases(project)
        return Landed("already-merged", branch, target, None, rel)
    if evidence.state != "unmerged":
        return Landed(evidence.state, branch, target, None, merge_queue.complete(project, plan.rel))
    try:
        return land_approved(project, repo, [approval], doubts, on_progress)[0]
    except LandingFailed as error:
        if error.failure.needs_rework:  # Any rework must start from the trunk as it is.
            _require_on_landed_work(project, plan, on_progress, may_restack=True)
        raise


def land_approved(
    project: Project,
    repo: Repository,
    approvals: Sequence[Approval],
    doubts: Doubts,
    on_progress: OnProgress | None,
) -> list[Landed]:
    """Land unmerged work whose `doubts` have been confirmed: all of it, or none."""
    from anchor_tui.engine.review.merge import land

    def still_wanted() -> None:
        for plan, evidence in approvals:
            _require_still_wanted(project, repo, plan, evidence.commit)

    def find_target() -> tuple[Branch, str]:
        base = find_trunk(project, repo, doubts)
        # The trunk may have been rewritten since the evidence was gathered.
        merged = [one.evidence for one in approvals if not one.is_squashed]
        shown = {commit for evidence in merged for commit in evidence.commits}
        brought = list_commits(repo, [one.commit or "" for one in merged], [base.commit])
        unseen = without_plain_merges(repo, [one for one in brought if one not in shown])
        about_commits(unseen, base.integration.name, can_rebase=True).require(False)
        return base.integration, base.commit

    record_approval(project, (c.id for one in approvals for c in one.evidence.own_commits))
    merges = [_merge_of(project, approval) for approval in approvals]
    bodies = [body_of(project, approval.plan) for approval in approvals]
    tips, proof = land(
        project,
        repo,
        merges,
        find_target=find_target,
        still_wanted=still_wanted,
        on_progress=on_progress,
    )
    landed = []
    for (plan, evidence), merge, body, tip in zip(approvals, merges, bodies, tips, strict=True):
        grade, rel = evidence.grade, f"{lanes.COMPLETED}/{plan.name}"
        if proof:
            changed = [file.path for file in evidence.files]
            grade = assess_proof(proof, changed, body.steps, merge.checklist, is_scoped=True).grade
        landed.append(Landed("merged", merge.branch, merge.target, tip, rel, grade))
    return landed


def _merge_of(project: Project, approval: Approval) -> "Merge":
    from anchor_tui.engine.review.merge import Merge, NewCommit

    plan, evidence = approval
    assert evidence.commit and evidence.base
    landing, own = landing_of(evidence), evidence.own_commits
    message, new_commit = landing.message, None
    if approval.is_squashed:
        message = with_trailers(message, own, plan.slug)
        # The commits' own subjects have passed the hooks, where a plan's title may not.
        subjects = [] if landing.is_edited else subjects_of(own)[:1]
        others = tuple(with_trailers(subject, own, plan.slug) for subject in subjects)
        author = (own or evidence.commits)[0].id
        new_commit = NewCommit(((evidence.base, evidence.commit),), author, others)
    proving = filter(None, map(evidence.comparison, evidence.proved_by))
    fixed = ({*c.before.failing_tests} - {*c.after.failing_tests} for c in proving if c.before)
    return Merge(
        key=plan.key,
        rel=plan.rel,
        branch=evidence.branch,
        commit=evidence.commit,
        target=evidence.target,
        message=message,
        checklist=checklist_of(body_of(project, plan), load_settings(project)),
        is_edited=landing.is_edited,
        new_commit=new_commit,
        needs_proof=not evidence.proof,
        fixed_tests=frozenset().union(*fixed),
    )


def find_trunk(project: Project, repo: Repository, confirmed: Doubts) -> Base:
    """Return where to land now. Raise if it has changed in a way that nobody has confirmed."""
    base = find_base(project, repo)
    if base.integration.name == "HEAD":
        raise AnchorError("there is no branch to land on: make one named main")
    _about_catching_up(project, repo, base).require_no_more_than(confirmed)
    return base


def trunk_doubts(
    project: Project, repo: Repository, on_origin: list[str] | None, *, will_move: bool = True
) -> Doubts:
    """Return the doubts about moving the trunk and, given `on_origin`, about pushing it."""
    base = find_base(project, repo)
    doubts = _about_catching_up(project, repo, base) if will_move else Doubts()
    if on_origin is None:
        return doubts
    name = base.integration.name
    return doubts + publish.push_doubts(project, repo, name, [base.commit], on_origin)


def _require_still_wanted(
    project: Project, repo: Repository, plan: Plan, commit: str | None
) -> None:
    body_of(project, plan)
    require_room(project, plan, lanes.COMPLETED)
    _require_shown(repo, plan, commit)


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


def landed_earlier(project: Project, plan: Plan) -> Landed:
    """Answer a repeated approval, so that a push that failed can be asked for again."""
    evidence = gather_evidence(project, plan)
    if evidence.state == "unmerged":
        lanes.APPROVE.require(plan.rel)
    return Landed("already-merged", evidence.branch, evidence.target, None, plan.rel)


def shown_evidence(project: Project, plan: Plan, commit: str | None) -> Evidence:
    if (evidence := gather_evidence(project, plan)).commit != commit:
        raise BranchMoved(evidence.branch, commit, evidence.commit)
    return evidence


def _require_on_landed_work(
    project: Project, plan: Plan, on_progress: OnProgress | None, *, may_restack: bool
) -> None:
    """Raise if the plan stands on work that has not landed, or had to be restacked just now."""
    if plan.key not in stacked_keys(project):
        return
    import asyncio

    from anchor_tui.engine.review.stacking import MustWait, Stacker

    stacker = Stacker(Snapshot(project), on_progress)
    try:
        stacker.require_free_to_land(plan)
        said = asyncio.run(stacker.update(plan)) if may_restack else ""
    except MustWait as wait:
        raise AnchorError(str(wait)) from None
    if said:
        raise AnchorError(f"nothing was merged: {plan.slug} was {said}; look at it again")


def commit_delivered(evidence: Evidence) -> str | None:
    return evidence.commit and (evidence.delivered or evidence.commit)


def commit_meant(project: Project, plan: Plan, named: str | None) -> str | None:
    """Return the commit to approve when none was shown: the one named, else the delivered one."""
    if named is None:
        return commit_delivered(gather_evidence(project, plan))
    arguments = ("--verify", "--quiet", "--end-of-options", f"{named}^{{commit}}")
    if commit := try_git(project.root, "rev-parse", *arguments):
        return commit
    raise AnchorError(f"no commit named {named!r} in {project.root}")


def _require_shown(repo: Repository, plan: Plan, commit: str | None) -> None:
    branch = plan_branch(repo, plan)
    if (tip := branch.commit if branch else None) != commit:
        raise BranchMoved(branch.name if branch else f"the branch of {plan.slug}", commit, tip)


def approval_doubts(
    project: Project, repo: Repository, plan: Plan, evidence: Evidence, along: Collection[str] = ()
) -> Doubts:
    """`along` has the keys of the plans that are approved with it."""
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
    for key in map(lanes.key_of, plan.header.depends_on if is_unmerged else ()):
        if key not in along and any(isinstance(e, Reverted) for e in read_record(project, key)):
            found.append(f"it depends on {key}, which was reverted")
    foreign = evidence.foreign if is_unmerged else ()
    can_rebase = bool(evidence.own_commits)
    return Doubts(tuple(found)) + about_commits(foreign, evidence.target, can_rebase)
