"""An outside agent's own worktree, `var/worktrees/<safe id>/`. Runs use the pool instead."""

import json
import os
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, Unavailable, UnreadableFile
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.git.branches import feature_branch, find_branch, require_free_name
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.diff import uncommitted_paths
from anchor_tui.engine.git.exclude import exclude_our_files, make_ignored_folder
from anchor_tui.engine.git.repository import (
    Repository,
    checked_out_in,
    checkouts,
    open_repository,
    safe_name,
    worktrees_locked,
)
from anchor_tui.engine.git.trunk import Base, ensure_integration, find_base
from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import count


class AgentWorktree(NamedTuple):
    agent_id: str
    path: str
    branch: str
    integration: str
    project: str


def ensure_agent_worktree(
    project: Project, agent_id: str, slug: str | None = None, push: bool = False
) -> AgentWorktree:
    """Make or reuse the worktree, on `feature/<slug>` if there is a slug. No branch is reset."""
    repo = open_repository(project.root)
    if push:
        ensure_integration(project, push)
    base = find_base(project, repo)
    exclude_our_files(project.root)
    make_ignored_folder(project.agent_worktrees)
    with locked(project.agent_worktrees, wait=600):
        path = _path_for(project, agent_id)
        entries = read_worktree_registry(project)
        _refuse_shared(path, agent_id, entries)
        if not _is_worktree(repo, path):
            _add(repo, path, base)
        if slug:
            _switch(repo, path, feature_branch(slug), base)
        branch = checkouts(repo)[path] or "HEAD"
        made = AgentWorktree(agent_id, path, branch, base.integration.name, project.root)
        _write_registry(project, {**entries, agent_id: made._asdict()})
    return made


def release_branch(project: Project, slug: str, new_agent_id: str) -> str | None:
    """Take a plan's branch out of another agent's worktree, whose files stay as they are.

    Return that worktree's path if it holds uncommitted work.
    """
    repo = open_repository(project.root)
    path = checked_out_in(repo, feature_branch(slug))
    is_an_agents = path and path == _path_for(project, os.path.basename(path))
    if not (path and is_an_agents) or path == _path_for(project, new_agent_id):
        return None
    if not _is_worktree(repo, path):  # Its folder was deleted.
        with worktrees_locked(repo):
            git(repo.top, "worktree", "remove", path)
        return None
    # Unlike `switch --detach`, this also works in the middle of a merge.
    git(path, "update-ref", "--no-deref", "HEAD", "HEAD")
    return path if uncommitted_paths(open_repository(path)) else None


def list_agent_worktrees(project: Project) -> list[AgentWorktree]:
    """List the agents' worktrees that git knows, with the agent ids from the registry."""
    repo = open_repository(project.root)
    owners = {
        _path_for(project, agent_id): agent_id for agent_id in read_worktree_registry(project)
    }
    integration = find_base(project, repo).integration.name
    found = []
    for path, branch in checkouts(repo).items():
        name = os.path.basename(path)
        if path == _path_for(project, name) and os.path.isdir(path):
            agent_id = owners.get(path, name)
            found.append(AgentWorktree(agent_id, path, branch or "HEAD", integration, project.root))
    return sorted(found, key=lambda worktree: worktree.agent_id)


def find_agent_worktree(project: Project, agent_id: str) -> AgentWorktree:
    for worktree in list_agent_worktrees(project):
        if worktree.path == _path_for(project, agent_id):
            _refuse_shared(worktree.path, agent_id, read_worktree_registry(project))
            return worktree
    raise Unavailable(f"{agent_id} has no worktree; make one with `anchor-tui worktree ensure`")


def remove_agent_worktree(
    project: Project, agent_id: str, *, force: bool = False, delete_branch: bool = False
) -> AgentWorktree:
    """Remove the worktree. Uncommitted work needs `force`; an unmerged branch is never deleted."""
    worktree = find_agent_worktree(project, agent_id)
    repo, inner = open_repository(project.root), open_repository(worktree.path)
    if not force and (dirty := uncommitted_paths(inner)):
        raise AnchorError(
            f"{worktree.path} has {count(len(dirty), 'uncommitted file')}, such as {dirty[0]}: "
            "commit them, or discard them with --force"
        )
    base = find_base(project, repo)
    if worktree.branch == "HEAD":
        _refuse_unmerged(worktree, ["--branches"], "put them on a branch first")
    elif delete_branch:
        if worktree.branch in (base.integration.name, base.mainline.name):
            raise AnchorError(f"{worktree.branch} is a shared branch: drop --delete-branch")
        merged = [base.commit, base.mainline.commit]
        _refuse_unmerged(worktree, merged, "merge them, or drop --delete-branch")
    with locked(project.agent_worktrees, wait=600), worktrees_locked(repo):
        git(repo.top, "worktree", "remove", *(["--force"] if force else []), worktree.path)
        if delete_branch and worktree.branch != "HEAD":
            git(repo.top, "branch", "--delete", "--force", worktree.branch)
        entries = read_worktree_registry(project)
        entries.pop(agent_id, None)
        _write_registry(project, entries)
    return worktree


def _refuse_unmerged(worktree: AgentWorktree, merged: list[str], advice: str) -> None:
    if ahead := int(git(worktree.path, "rev-list", "--count", "HEAD", "--not", *merged)):
        raise AnchorError(f"{worktree.branch} has {count(ahead, 'unmerged commit')}: {advice}")


def _path_for(project: Project, agent_id: str) -> str:
    name = safe_name(agent_id).strip(".-")[:80] or "agent"
    return os.path.join(os.path.realpath(project.agent_worktrees), name)


def _refuse_shared(path: str, agent_id: str, entries: dict[str, dict[str, str]]) -> None:
    for other, entry in entries.items():
        if agent_id not in entries and entry.get("path") == path and os.path.isdir(path):
            raise AnchorError(f"{path} belongs to agent {other!r}: choose another --agent-id")


def _is_worktree(repo: Repository, path: str) -> bool:
    if not os.path.lexists(path):
        return False
    if path not in checkouts(repo) or not os.path.exists(os.path.join(path, ".git")):
        raise AnchorError(f"{path} exists and is not a worktree of this repository: move it away")
    return True


def _add(repo: Repository, path: str, base: Base) -> None:
    name = "agent" + feature_branch(os.path.basename(path)).removeprefix("feature")
    if checked_out_in(repo, name) not in (None, path):
        name += "-wt"
    require_free_name(repo, name)
    was_deleted = path in checkouts(repo)
    branch = find_branch(repo, name)
    target = [path, name] if branch else ["-b", name, path, base.commit]
    with worktrees_locked(repo):
        if was_deleted:
            git(repo.top, "worktree", "remove", path)
        git(repo.top, "worktree", "add", "--quiet", *target)


def _switch(repo: Repository, path: str, name: str, base: Base) -> None:
    if (other := checked_out_in(repo, name)) not in (None, path):
        raise AnchorError(
            f"{name} is checked out in {other}: switch that to another branch or, "
            "if it is another agent's worktree, claim or recover the plan first"
        )
    require_free_name(repo, name)
    target = [name] if find_branch(repo, name) else ["--create", name, base.commit]
    with worktrees_locked(repo):
        git(path, "switch", "--quiet", *target)


def read_worktree_registry(project: Project) -> dict[str, dict[str, str]]:
    try:
        agents = json.loads(read_text(os.path.join(project.agent_worktrees, "registry.json")))[
            "agents"
        ]
        return {name: entry for name, entry in agents.items() if isinstance(entry, dict)}
    except (FileNotFoundError, UnreadableFile, ValueError, LookupError, TypeError, AttributeError):
        return {}  # The registry is only a convenience. Git has the real list.


def _write_registry(project: Project, entries: dict[str, dict[str, str]]) -> None:
    content = {"project": project.root, "agents": dict(sorted(entries.items()))}
    text = json.dumps(content, indent=2) + "\n"
    replace_file(os.path.join(project.agent_worktrees, "registry.json"), text.encode())
