"""The trunk: the branch that work starts from and lands on, and its newest commit."""

import contextlib
import os
from dataclasses import dataclass

from anchor_tui.engine.config import SETTINGS_FILE, load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.git.branches import (
    INTEGRATIONS,
    MAINLINES,
    Branch,
    find_mainline,
    first_branch,
    local_tip,
    read_refs,
    require_free_name,
)
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.repository import (
    Repository,
    is_ancestor,
    merge_base,
    open_repository,
    worktrees_locked,
)
from anchor_tui.engine.project import Project

TRUNK_QUESTION = "Which branch should work land on?"
_ANSWER = "integration"  # among the records: the branch that a person chose when asked


@dataclass(frozen=True, slots=True)
class Base:
    commit: str  # where new work starts
    source: str  # the branch that has that commit, such as `origin/main`
    integration: Branch  # mainline itself, unless the project has another
    mainline: Branch
    undecided: str = ""  # an integration branch that only `origin` has, until a person is asked
    has_diverged: bool = False  # from its upstream
    notes: tuple[str, ...] = ()  # what the operator should know about this choice

    @property
    def has_integration(self) -> bool:
        return self.integration.name != self.mainline.name


def find_base(project: Project, repo: Repository) -> Base:
    """Find where new work starts. Changes nothing, and uses only what has been fetched."""
    named = load_settings(project).integration
    refs = read_refs(repo, *MAINLINES, *([named] if named else INTEGRATIONS))
    mainline = first_branch(refs, *MAINLINES) or find_mainline(repo)
    trunk = first_branch(refs, *([named] if named else INTEGRATIONS))
    if named and not trunk:
        raise AnchorError(
            f"`integration` in {SETTINGS_FILE} names {named}, and there is no such branch: "
            "correct it, or run `anchor-tui worktree ensure-integration`"
        )
    undecided, notes = "", []
    if trunk and not (named or trunk.local or trunk.name == mainline.name):
        answer = _saved_answer(project)
        undecided = "" if answer else trunk.name
        is_used = answer == trunk.name if answer else _is_ahead(repo, trunk, mainline)
        if undecided and is_used:
            notes.append(
                f"using origin/{trunk.name}, which is ahead of {mainline.name}; to work on "
                f"{mainline.name}, set `integration: {mainline.name}` in {SETTINGS_FILE}"
            )
        trunk = trunk if is_used else None
    trunk = trunk or mainline
    source, commit = newest(repo, trunk)
    has_diverged = False
    if trunk.upstream and not is_ancestor(repo, trunk.upstream.commit, commit):
        has_diverged = True
        notes.append(
            f"{trunk.name} and {trunk.upstream.name} have diverged, and work starts from "
            f"{trunk.name}; pull to bring them together"
        )
    if trunk.name != mainline.name:
        name, tip = newest(repo, mainline)
        if tip != commit and is_ancestor(repo, commit, tip):
            source, commit = name, tip
    return Base(commit, source, trunk, mainline, undecided, has_diverged, tuple(notes))


def newest(repo: Repository, branch: Branch) -> tuple[str, str]:
    """Return the name and tip of the branch's upstream if that is simply ahead, else its own."""
    upstream = branch.upstream
    is_different = upstream and upstream.commit != branch.commit
    if upstream and is_different and is_ancestor(repo, branch.commit, upstream.commit):
        return upstream.name, upstream.commit
    return branch.name if branch.local else f"origin/{branch.name}", branch.commit


def _is_ahead(repo: Repository, branch: Branch, mainline: Branch) -> bool:
    """Merge commits do not count, since each promotion can leave one on mainline alone."""
    sides = f"{branch.commit}...{newest(repo, mainline)[1]}"
    ahead, behind = git(
        repo.top, "rev-list", "--count", "--left-right", "--no-merges", sides
    ).split()
    return ahead != "0" and behind == "0"


def trunk_choices(project: Project) -> dict[str, str]:
    """Describe each branch that a person could choose as the trunk, if there is that to ask."""
    try:
        base = find_base(project, open_repository(project.root))
    except AnchorError:  # The run will report it.
        return {}
    if not base.undecided:
        return {}
    theirs, ours = f"origin/{base.undecided}", base.mainline.name
    state = "is ahead of" if base.has_integration else "is not ahead of"
    choices = {
        base.undecided: f"{theirs}, which {state} {ours}",
        ours: f"ignore {theirs}",
    }
    likelier = base.integration.name
    return {likelier: choices[likelier], **choices}


def choose_trunk(project: Project, name: str) -> None:
    replace_file(os.path.join(project.records, _ANSWER), os.fsencode(name))


def _saved_answer(project: Project) -> str:
    with contextlib.suppress(FileNotFoundError):
        return read_text(os.path.join(project.records, _ANSWER))
    return ""


def ensure_integration(project: Project, push: bool = False) -> tuple[str, bool]:
    """Make a local integration branch. Return its name, and whether it is new to `origin` too."""
    repo, named = open_repository(project.root), load_settings(project).integration
    names = [named] if named else INTEGRATIONS
    with worktrees_locked(repo):
        branch = first_branch(read_refs(repo, *names), *names)
        name = branch.name if branch else names[0]
        if not local_tip(repo, name):
            start = f"refs/remotes/origin/{name}" if branch else find_mainline(repo).commit
            require_free_name(repo, name)
            git(repo.top, "branch", "--", name, start)
    if push:
        git(repo.top, "push", "--set-upstream", "origin", f"refs/heads/{name}")
    return name, branch is None


def newer_on_mainline(repo: Repository, base: Base) -> list[str]:
    """Return files that mainline has changed and the base has not caught up with."""
    fork = merge_base(repo, base.commit, base.mainline.commit)
    if fork == base.mainline.commit:
        return []
    different = changed_paths(repo, base.commit, base.mainline.commit)
    if fork is None:
        return different
    return sorted(set(different) & set(changed_paths(repo, fork, base.mainline.commit)))
