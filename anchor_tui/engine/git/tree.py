"""Running git in one working tree, and the questions that change nothing there."""

import os
import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.repository import Repository

# A hook can be a tracked file that a model has edited, and it would run with our keys.
NO_HOOKS = ("core.hooksPath=/dev/null",)
# Nor may git look into a submodule's folder, where a command can have put a repository's settings.
_CONFIG = (
    *NO_HOOKS,
    "checkout.workers=0",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=dirty",
)


class CheckoutDisturbed(AnchorError):
    """Something other than the run removed its worktree, or moved its HEAD or its branch."""


def branch_moved(branch: str, commit: str, error: GitError) -> CheckoutDisturbed:
    return CheckoutDisturbed(
        f"could not advance {branch}; the checked work is commit {commit}\n{error}"
    )


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    added: int
    removed: int


def read_numstat(repo: Repository, row: str) -> FileChange:
    added, gone, path = row.split("\t", 2)
    return FileChange(repo.relative(path), int(added.strip("-") or 0), int(gone.strip("-") or 0))


class WorkingTree:
    """Paths in and out are relative to `root`, the project's folder in this working tree."""

    def __init__(self, repo: Repository) -> None:
        self.root = os.path.join(repo.top, repo.prefix).rstrip("/")
        self._repo = repo

    def ignored(self, paths: Collection[str]) -> list[str]:
        """Which of these an ignore rule names, tracked or not."""
        paths = [path for path in paths if self.is_plain(path)]
        if not paths:
            return []
        flags = ("--no-index", "--verbose", "--non-matching", "-z", "--stdin")
        # With `./` in front, a name that starts with a colon is not read as pathspec magic.
        stdin = "".join(f"./{path}\0" for path in self._from_top(paths))
        try:
            fields = self._git("check-ignore", *flags, stdin=stdin).split("\0")
        except GitError as error:
            if error.code != 1:  # 1: no rule matched
                raise
            return []
        rules = zip(paths, fields[2::4], strict=True)
        return [path for path, rule in rules if rule and not rule.startswith("!")]

    def is_plain(self, path: str) -> bool:
        """Whether the path reaches its file without passing through a link."""
        full = os.path.join(self.root, path)
        return os.path.realpath(full) == full

    def changes(self, old: str, new: str) -> list[FileChange]:
        rows = self._git("diff-tree", "-r", "-z", "--numstat", old, new).split("\0")[:-1]
        return [read_numstat(self._repo, row) for row in rows]

    def diff(self, old: str, new: str) -> str:
        return self._git("diff-tree", "-r", "--patch", old, new) + "\n"

    def _tracked(self) -> set[str]:
        listing, prefix = self._git("ls-files", "-z").split("\0")[:-1], self._repo.prefix
        return {path[len(prefix) :] for path in listing if path.startswith(prefix)}

    def _from_top(self, paths: Iterable[str]) -> list[str]:
        return [posixpath.normpath(self._repo.prefix + path) for path in paths]

    def _list(self, paths: Iterable[str]) -> str:
        return "".join(f"{path}\0" for path in self._from_top(paths))

    def _git(self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None) -> str:
        top = self._repo.top
        if not os.path.exists(os.path.join(top, ".git")):
            raise CheckoutDisturbed(f"the worktree {top} was removed during the run")
        # Named outright: left to search upward, git could find the operator's checkout.
        place = {"GIT_DIR": self._repo.git_dir, "GIT_WORK_TREE": top}
        return git(top, *arguments, stdin=stdin, env={**place, **(env or {})}, config=_CONFIG)
