"""Where a project keeps its files.

Paths are strings here and in `plans`: importing pathlib would cost a tenth of a `board --json`.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError

_WORKTREES = "/var/worktrees/"


class NoPlansTree(AnchorError):
    def __init__(self, folder: str) -> None:
        super().__init__(f"no .plans/ folder in {folder}: run `anchor-tui init` there to start one")


class Project(NamedTuple):
    root: str

    @property
    def plans(self) -> str:
        return self.path(".plans")

    @property
    def runs(self) -> str:
        return self.path("var/runs")

    @property
    def worktrees(self) -> str:
        return self.path("var/worktrees")

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def run_lock(self, run_id: str) -> str:
        """The file that a run keeps locked for as long as its process lives."""
        return os.path.join(self.runs, run_id, "lock")


def folders_upward(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def locate_project(folder: str | None = None) -> Project:
    """The named folder, else the nearest one upward with `.plans/`, else the current one."""
    start = os.path.realpath(folder or os.getcwd())
    if not os.path.isdir(start):
        raise NoPlansTree(start)
    if os.path.basename(start) == ".plans":
        start = os.path.dirname(start)
    # A worktree's copy of .plans/ is stale, so the main checkout stands in for it.
    checkout = start.rpartition(_WORKTREES)[0]
    if checkout and _has_plans(checkout):
        return Project(checkout)
    return Project(start if folder else next(filter(_has_plans, folders_upward(start)), start))


def open_project(folder: str | None = None) -> Project:
    """Like `locate_project`, for work that needs the `.plans/` tree."""
    project = locate_project(folder)
    if not _has_plans(project.root):
        raise NoPlansTree(project.root)
    return project


def require_home() -> None:
    """Without one, the cache and the locks would land in a folder named `~` in the project."""
    if os.path.expanduser("~") == "~":
        raise AnchorError("HOME is not set, and this user has no home: set it to a folder")


def user_dir(kind: str, default: str) -> str:
    """Our folder under an XDG base: `user_dir("CACHE", ".cache")`."""
    base = os.environ.get(f"XDG_{kind}_HOME") or os.path.expanduser(f"~/{default}")
    return os.path.join(base, "anchor-tui")


def _has_plans(folder: str) -> bool:
    return os.path.isdir(os.path.join(folder, ".plans"))
