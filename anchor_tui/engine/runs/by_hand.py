"""Open a worktree of a plan's branch for the operator, and tidy it away again."""

import os
from dataclasses import dataclass

from anchor_tui.engine.commands.dependencies.borrowing import Borrower
from anchor_tui.engine.commands.installed import Installed
from anchor_tui.engine.commands.shells import shell_command
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.files import make_folder
from anchor_tui.engine.git.branches import feature_branch
from anchor_tui.engine.git.command import environment_without_repository
from anchor_tui.engine.git.pool import pool_folder
from anchor_tui.engine.git.repository import Repository, open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.plans.lanes import slug_of, split_rel
from anchor_tui.engine.plans.leases import read_lease
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.stacks import read_stacks
from anchor_tui.engine.project import OWN_PREFIX, Project
from anchor_tui.engine.runs.own_worktree import OwnWorktree
from anchor_tui.engine.runs.start import CannotRun, starting_point


@dataclass(frozen=True, slots=True)
class OpenWorktree:
    folder: str  # the project's, in the worktree
    variables: dict[str, str]  # the whole environment, for a program that runs there
    shell: list[str]  # the command for the user's own
    note: str = ""  # anything that the person would not expect to find there


def find_worktree(project: Project, repo: Repository, slug: str) -> OwnWorktree | None:
    return OwnWorktree.find(repo, _path(project, slug))


def start_of(project: Project, repo: Repository, plan: Plan) -> str:
    """Return the commit that a run of the plan would work from."""
    base, stacks = find_base(project, repo), read_stacks(project, plan.key)
    return starting_point(repo, base, feature_branch(plan.slug), stacks)[1]


def worktree_for(project: Project, repo: Repository, slug: str, commit: str) -> OwnWorktree:
    """Return the plan's worktree, made at `commit` if there is none."""
    found = find_worktree(project, repo, slug)
    return found or OwnWorktree.make(project, repo, _path(project, slug), commit)


def open_worktree(project: Project, plan: Plan) -> OpenWorktree:
    """Show the plan's branch as it is now, unless the worktree holds a person's changes."""
    repo = open_repository(project.root)
    start, note = start_of(project, repo, plan), ""
    worktree = worktree_for(project, repo, plan.slug, start)
    if worktree.opened_at != start:
        if worktree.has_changes():
            note = "The branch has moved on since you made the changes that are here."
        else:
            worktree.rebase(start)
    return with_dependencies(project, plan, worktree, note)


def with_dependencies(
    project: Project, plan: Plan, worktree: OwnWorktree, note: str = ""
) -> OpenWorktree:
    """Lend the worktree the checkout's dependencies, pointed at its own code."""
    make_folder(worktree.data_folder)
    make_folder(worktree.root)
    record = os.path.join(worktree.data_folder, "installed")
    borrower, installed = Borrower(worktree, project.root), Installed.load(record)
    before = set(worktree.untracked_entries())
    try:
        borrower.borrow(installed, os.path.join(worktree.data_folder, "home"))
    finally:
        installed.save(record)
        added = {*installed.copied, *set(worktree.untracked_entries()) - before}
        worktree.remember(worktree.opened_at, [os.path.relpath(p, worktree.top) for p in added])
    variables = borrower.activate(environment_without_repository(), for_setup=False) | {
        "PWD": worktree.root,
        "ANCHOR_SLUG": plan.slug,
        "ANCHOR_BRANCH": feature_branch(plan.slug),
        "ANCHOR_WORKTREE": worktree.root,
    }
    if commit := worktree.left_behind():
        note = f"{note} Your commit {commit} is on no branch, and not in these files.".lstrip()
    return OpenWorktree(
        worktree.root, variables, shell_command(variables, worktree.data_folder), note
    )


def leave_worktree(project: Project, slug: str, *, may_remove: bool) -> bool:
    """Return whether the worktree holds changes. With `may_remove`, remove it if it is unused."""
    if not (worktree := find_worktree(project, open_repository(project.root), slug)):
        return False
    worktree.let_go_of_branch()
    if worktree.has_changes():
        return True
    if may_remove and not worktree.why_needed():
        worktree.remove()
    return False


def discard_changes(project: Project, slug: str) -> str:
    """Undo the person's changes, and return a commit from which they can still be had."""
    worktree = find_worktree(project, open_repository(project.root), slug)
    return worktree.discard_changes() if worktree else ""


def refuse_work_by_hand(project: Project, repo: Repository, rel: str) -> None:
    """Raise if a run would start without the changes of the person who has taken the plan over."""
    lease, slug = read_lease(project, rel), slug_of(split_rel(rel)[1])
    worktree = find_worktree(project, repo, slug) if lease and not lease.run else None
    if worktree and worktree.has_changes():
        raise CannotRun(
            f"{slug} is taken over, with changes in {worktree.top}\n"
            "hand it back, so that the run goes on from them"
        )


def _path(project: Project, slug: str) -> str:
    pool = pool_folder(project, load_settings(project).worktrees_dir)
    # The ending keeps one plan's worktree apart from another's `.data` folder.
    return os.path.join(pool, f"{OWN_PREFIX}{feature_branch(slug).removeprefix('feature/')}.tree")
