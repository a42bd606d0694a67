"""The branch that work starts from and lands on."""

from dataclasses import dataclass

from anchor_tui.engine.git.branches import INTEGRATIONS, Branch, find_branch, find_mainline
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.repository import (
    Repository,
    checked_out_in,
    merge_base,
    worktrees_locked,
)
from anchor_tui.engine.project import Project


@dataclass(frozen=True, slots=True)
class Base:
    commit: str
    integration: Branch
    mainline: Branch
    is_new: bool  # there is no integration branch yet, here or on `origin`


def find_base(project: Project, repo: Repository) -> Base:
    """Find where new work starts: the integration branch, or mainline if that is ahead of it.

    Changes nothing.
    """
    mainline = find_mainline(repo)
    integration = find_branch(repo, *INTEGRATIONS)
    if integration is None:
        new = Branch(INTEGRATIONS[0], mainline.commit, local=False)
        return Base(mainline.commit, new, mainline, is_new=True)
    is_behind = merge_base(repo, integration.commit, mainline.commit) == integration.commit
    return Base(
        (mainline if is_behind else integration).commit, integration, mainline, is_new=False
    )


def update_integration_branch(repo: Repository, base: Base) -> None:
    """Make the integration branch, or fast-forward it to the base."""
    name = base.integration.name
    with worktrees_locked(repo):
        branch = find_branch(repo, name)
        if branch is None or not branch.local:
            start = f"refs/remotes/origin/{name}" if branch else base.commit
            git(repo.top, "branch", name, start)
    tip = branch.commit if branch else base.commit
    is_behind = tip != base.commit and merge_base(repo, tip, base.commit) == tip
    # Moving a branch under a checkout would show there as uncommitted changes.
    if is_behind and not checked_out_in(repo, name):
        with worktrees_locked(repo):
            if git(repo.top, "rev-parse", f"refs/heads/{name}") == tip:
                git(repo.top, "update-ref", f"refs/heads/{name}", base.commit, tip)


def newer_on_mainline(repo: Repository, base: Base) -> list[str]:
    """Return files that mainline has changed and the base has not caught up with."""
    fork = merge_base(repo, base.commit, base.mainline.commit)
    if fork == base.mainline.commit:
        return []
    different = changed_paths(repo, base.commit, base.mainline.commit)
    if fork is None:
        return different
    return sorted(set(different) & set(changed_paths(repo, fork, base.mainline.commit)))
