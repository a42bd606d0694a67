"""After a failed landing, let a person merge the trunk into the branch in their own worktree."""

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.merge import BranchMove, advance
from anchor_tui.engine.git.repository import is_ancestor, open_repository
from anchor_tui.engine.git.signing import commit_tree, is_set_to_sign
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.git.worktree import missing_identity
from anchor_tui.engine.journal.events import Resolved
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence, gather_evidence, plan_branch
from anchor_tui.engine.review.merge_queue import plans_to_keep
from anchor_tui.engine.review.record import LandingFailure, open_record
from anchor_tui.engine.runs import by_hand
from anchor_tui.engine.runs.by_hand import OpenWorktree
from anchor_tui.engine.runs.subject import subject_from_files
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import list_paths


def is_resolving(project: Project, plan: Plan) -> bool:
    """Return whether the plan's worktree holds a merge that `finish_resolving` could take."""
    repo = open_repository(project.root)
    worktree = by_hand.find_worktree(project, repo, plan.slug)
    if not (worktree and worktree.has_changes()):
        return False
    onto = _failed(project, plan)[1].onto
    return bool(worktree.merging) or is_ancestor(repo, onto, worktree.last_commit)


def start_resolving(project: Project, plan: Plan) -> OpenWorktree:
    """Open the plan's worktree in the middle of its merge with the trunk, or as it was left."""
    repo, (evidence, failure) = open_repository(project.root), _failed(project, plan)
    assert evidence.commit
    worktree = by_hand.worktree_for(project, repo, plan.slug, evidence.commit)
    if not is_resolving(project, plan):
        if worktree.has_changes():
            raise AnchorError(f"{worktree.top} has other changes: hand them back, or undo them")
        worktree.rebase(evidence.commit)
        worktree.start_merge(find_base(project, repo).commit)
    files = worktree.unresolved(failure.files)
    task = f"Resolve the conflicts in {list_paths(files)}." if files else f"{failure.summary}."
    note = f"{evidence.target} is being merged into {evidence.branch}. {task} No need to commit."
    return by_hand.with_dependencies(project, plan, worktree, note)


def finish_resolving(project: Project, plan: Plan) -> str:
    """Commit the worktree's merge to the plan's branch, and return that commit. Nothing lands."""
    repo, (evidence, failure) = open_repository(project.root), _failed(project, plan)
    worktree, branch = by_hand.find_worktree(project, repo, plan.slug), plan_branch(repo, plan)
    if not (worktree and branch and is_resolving(project, plan)):
        raise AnchorError(f"no merge of {evidence.target} into {evidence.branch} is under way")
    if files := worktree.unresolved(failure.files):
        raise AnchorError(
            f"conflicts remain in {list_paths(files)}, under {worktree.top}\n"
            "edit out the markers; for a binary or deleted file, use `git add` or `git rm`"
        )
    if worktree.opened_at != branch.commit:
        raise AnchorError(f"{branch.name} has moved since {worktree.top} was opened on it")
    commit, tree, other = worktree.last_commit, worktree.tree_of_files(), worktree.merging
    if not other:
        worktree.require_whole()
    if other or tree != tree_of(repo, commit):
        named = commit[:10] if plan.private else branch.name
        subject = subject_from_files(changed_paths(repo, commit, tree))
        message = f"Merge {evidence.target} into {named}\n" if other else f"{subject}\n"
        parents, signed = [commit, other] if other else [commit], is_set_to_sign(repo)
        commit = commit_tree(repo, tree, parents, message, missing_identity(repo), signed=signed)
    if not is_ancestor(repo, branch.commit, commit):
        raise AnchorError(
            f"the work in {worktree.top} no longer continues {branch.name}: "
            f"to replace the branch, run `git branch --force {branch.name} {commit[:10]}`"
        )
    move = BranchMove(branch.name, branch.commit if branch.local else None, commit)
    advance(repo, move, plans_to_keep, secrets_of(project).key_variables)
    open_record(project, plan.key).record(Resolved(commit, failure.files))
    worktree.settle_on(commit)
    by_hand.leave_worktree(project, plan.slug, may_remove=True)
    return commit


def _failed(project: Project, plan: Plan) -> tuple[Evidence, LandingFailure]:
    lanes.APPROVE.require(plan.rel)
    evidence = gather_evidence(project, plan)
    return evidence, evidence.require_failure()
