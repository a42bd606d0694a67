"""Take a landing back with a new commit, and return its plan to review.

Git would not merge the same commits twice, so the plan's branch gains a commit that brings the work
again. Both branches only move forward.
"""

from functools import partial

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.branches import Branch, feature_branch
from anchor_tui.engine.git.commits import Commit, list_commits
from anchor_tui.engine.git.merge import BranchMove, require_can_advance
from anchor_tui.engine.git.repository import Repository, is_ancestor, open_repository
from anchor_tui.engine.git.signing import commit_tree, is_set_to_sign
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.git.worktree import missing_identity
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.landed import standing_work
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.trailers import REVERTS, read_trailers
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue, publish
from anchor_tui.engine.review.approval import Landed, find_trunk, trunk_doubts
from anchor_tui.engine.review.confirmation import Confirmed, Doubts
from anchor_tui.engine.review.evidence import body_of, plan_branch
from anchor_tui.engine.review.merge import Merge, NewCommit, land
from anchor_tui.engine.review.message import checked_message, subjects_of, with_trailers
from anchor_tui.engine.review.order import needs_of
from anchor_tui.engine.review.record import LandingFailed, OnProgress, last_landing
from anchor_tui.engine.review.squashes import has_work
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.checklist import Checklist


def revert(
    project: Project,
    plan: Plan,
    confirmed: Confirmed = False,
    on_progress: OnProgress | None = None,
    *,
    message: str = "",
    will_push: bool = False,
) -> Landed:
    """Undo a completed plan's work on the trunk. Hooks judge the commit, but no check runs.

    Raises ConfirmationNeeded, and LandingFailed.
    """
    lanes.REVERT.require(plan.rel)
    repo, message = open_repository(project.root), checked_message(message)
    on_origin = publish.fetch_before_landing(project, repo) if will_push else None

    def still_wanted() -> None:
        body_of(project, plan)
        merge_queue.require_room(project, plan, lanes.REVIEW)

    def find_target() -> tuple[Branch, str]:
        base = find_trunk(project, repo, doubts)
        return base.integration, base.commit

    with merge_queue.merge_queue_lock(project, on_progress):
        still_wanted()
        base, branch = find_base(project, repo), plan_branch(repo, plan)
        target, name = base.integration.name, branch.name if branch else feature_branch(plan.slug)
        commits, changes = _landing(project, repo, plan, base.commit, target)
        _require_nothing_newer(project, repo, plan, branch, base.commit)
        doubts = revert_doubts(project, plan) + trunk_doubts(project, repo, on_origin)
        doubts.require(confirmed, on_progress)
        subject = next(iter(subjects_of(commits)), commits[-1].subject)
        # Other clones tell by these lines that the plan's steps are no longer done.
        named = [c for c in commits if c == commits[-1] or read_trailers(c.message)]
        lines = "".join(f"{REVERTS}{commit.id}.\n" for commit in reversed(named))
        ours, other = f'Revert "{subject}"', f"revert: {subject}\n\n{lines}"
        again = with_trailers(subject, commits, plan.slug)
        merge = Merge(
            key=plan.key,
            rel=plan.rel,
            branch=f"the revert of {name}",
            commit=commits[-1].id,
            target=target,
            message=f"{message or ours}\n\n{lines}",
            checklist=Checklist(),
            new_commit=NewCommit(
                changes,
                other_messages=() if message else (other,),
                reopening=partial(_reopening, repo, branch, name, again),
            ),
        )
        try:
            (tip,), _ = land(
                project,
                repo,
                [merge],
                find_target=find_target,
                still_wanted=still_wanted,
                on_progress=on_progress,
            )
        except LandingFailed as error:
            if error.kind == "conflict":
                error.args = (
                    f"{plan.slug} cannot be reverted by itself: later commits of {target} changed "
                    f"the same lines of {list_paths(error.failure.files)}. Revert those first",
                )
            raise
    return Landed("reverted", name, target, tip, f"{lanes.REVIEW}/{plan.name}")


def require_revertible(project: Project, plan: Plan) -> None:
    """Raise if no commit of the trunk is known to be the plan's work."""
    repo = open_repository(project.root)
    base = find_base(project, repo)
    _landing(project, repo, plan, base.commit, base.integration.name)


def latest_landings(project: Project, most: int) -> list[Plan]:
    """Return the completed plans that were merged here, the latest first."""
    snapshot = Snapshot(project)
    completed = {plan.key: plan for plan in snapshot.lane(lanes.COMPLETED)}
    moves = (move for move in reversed(snapshot.events) if move.target == lanes.COMPLETED)
    keys = dict.fromkeys(move.key for move in moves if move.key in snapshot.merged)
    return [completed[key] for key in keys if key in completed][:most]


def landed_dependents(project: Project, plan: Plan) -> list[Plan]:
    """Return the completed plans that depend on this one, directly or not."""
    completed, found = Snapshot(project).lane(lanes.COMPLETED), [plan]
    for needed in found:
        above = (p for p in completed if needed.key in needs_of(p))
        found += [other for other in above if other not in found]
    return found[1:]


def revert_doubts(project: Project, plan: Plan) -> Doubts:
    dependents = landed_dependents(project, plan)
    return Doubts(tuple(f"{other.slug} depends on it, and has landed" for other in dependents))


def _landing(
    project: Project, repo: Repository, plan: Plan, trunk: str, name: str
) -> tuple[list[Commit], tuple[tuple[str, str], ...]]:
    """Return the commits that the plan brought, oldest first, and the changes that undo them."""
    landed = last_landing(project, plan.key)
    if landed and landed.before != landed.after and is_ancestor(repo, landed.after, trunk):
        commits = list_commits(repo, [landed.after], [landed.before])
        return commits, ((landed.after, landed.before),)
    # It was merged without us, or the trunk has been rebased since.
    commits = standing_work(project, repo, trunk, plan.slug, body_of(project, plan))
    if not (commits := [commit for commit in commits if commit.parents]):
        raise AnchorError(
            f"no commit of {name} is known to be the work of {plan.slug}: "
            "undo it with `git revert`, and reopen it with `plan move`"
        )
    return commits, tuple((commit.id, commit.parents[0]) for commit in reversed(commits))


def _require_nothing_newer(
    project: Project, repo: Repository, plan: Plan, branch: Branch | None, trunk: str
) -> None:
    """Raise if the branch has work that never landed, since its new commit would undo that."""
    landed = last_landing(project, plan.key)
    if not branch or (landed and landed.commit == branch.commit):
        return
    if not (is_ancestor(repo, branch.commit, trunk) or has_work(repo, branch, None, trunk)):
        raise AnchorError(f"{branch.name} has commits that did not land: rename it first")


def _reopening(
    repo: Repository, branch: Branch | None, name: str, message: str, before: str, after: str
) -> BranchMove:
    """Return the move that puts the work on the plan's branch again, above the revert."""
    if before == after:
        raise AnchorError(f"the work of {name} has been undone already; `plan move` reopens it")
    parents = [after]
    if branch and not is_ancestor(repo, branch.commit, after):  # It was squashed.
        parents.append(branch.commit)
    tree, identity = tree_of(repo, before), missing_identity(repo)
    commit = commit_tree(repo, tree, parents, message, identity, signed=is_set_to_sign(repo))
    move = BranchMove(name, branch.commit if branch and branch.local else None, commit)
    require_can_advance(repo, move, merge_queue.plans_to_keep)
    return move
