"""The operator's own worktree of a plan. It lies in the pool's folder, but no run ever takes it.

Its HEAD is detached, so it never keeps a run or a landing from the plan's branch.
"""

import contextlib
import glob
import json
import os
from collections.abc import Collection

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes, remove_tree, replace_file
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.exclude import literal_rule
from anchor_tui.engine.git.pool import add_worktree, make_pool, recorded_worktree
from anchor_tui.engine.git.repository import Repository, worktrees_locked
from anchor_tui.engine.git.signing import commit_tree
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.untracked import without_caches
from anchor_tui.engine.git.worktree import DETACHED, TOOL_IDENTITY, Checkout
from anchor_tui.engine.project import OWN_PREFIX, Project, is_within
from anchor_tui.engine.secrets import is_secret_file
from anchor_tui.engine.text import list_paths

_NEVER_WORK = ("__pycache__/", ".pytest_cache/", ".DS_Store", ".*.sw[op]")


def own_worktrees_in(pool: str) -> list[str]:
    paths = glob.glob(f"{glob.escape(pool)}/{OWN_PREFIX}*")
    return sorted(path for path in paths if os.path.lexists(f"{path}/.git"))


class OwnWorktree(Checkout):
    def __init__(self, repo: Repository, origin: Repository) -> None:
        super().__init__(repo, origin)
        self._record = os.path.join(repo.git_dir, "anchor-tui-own")
        self.opened_at = ""  # the commit of the plan's that the person's changes are measured from
        self.borrowed: list[str] = []  # the dependencies that we put here, from the top
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.opened_at, self.borrowed = json.loads(read_bytes(self._record))

    @classmethod
    def find(cls, origin: Repository, path: str) -> "OwnWorktree | None":
        repo = recorded_worktree(origin, path)
        return cls(repo, origin) if repo else None

    @classmethod
    def make(cls, project: Project, origin: Repository, path: str, commit: str) -> "OwnWorktree":
        make_pool(project, os.path.dirname(path), origin)
        if os.path.lexists(path):
            raise AnchorError(f"git does not know {path} as a worktree: move it away")
        add_worktree(origin, path, commit)
        worktree = cls.find(origin, path)
        assert worktree
        worktree.fill()
        worktree.wait_for_index()
        worktree.submodules.update()
        worktree.remember(commit)
        return worktree

    def remember(self, opened_at: str, borrowed: Collection[str] = ()) -> None:
        self.opened_at, self.borrowed = opened_at, sorted({*self.borrowed, *borrowed})
        replace_file(self._record, json.dumps([self.opened_at, self.borrowed]).encode())

    @property
    def last_commit(self) -> str:
        return self._git("rev-parse", "HEAD")

    def tree_of_files(self) -> str:
        """Return the tree of the files as they are, staged or not."""
        new = (p for p in self._others() if not (p.endswith("/") or is_secret_file(p)))
        paths = {*self._listed("--modified"), *self._unmerged(), *new}
        return self.tree_with_files([self.repo.relative(path) for path in paths])

    def has_changes(self) -> bool:
        if self.last_commit != self.opened_at or self._unmerged():
            return True
        trees = {self.tree_of_files(), self.tree_with_files([])}
        return trees != {tree_of(self.repo, self.opened_at)}

    def conflicts(self) -> list[str]:
        """List the unmerged files that still hold conflict markers."""
        places = {path: os.path.join(self.top, path) for path in sorted(self._unmerged())}
        return [
            path
            for path, place in places.items()
            if os.path.isfile(place) and b"<<<<<<< " in read_bytes(place, 1 << 30)
        ]

    def let_go_of_branch(self) -> None:
        """Detach HEAD, if the person has switched to a branch. No file changes."""
        if self._git("rev-parse", "--symbolic-full-name", "HEAD") != "HEAD":
            self._git("update-ref", "--no-deref", "HEAD", self.last_commit)

    def settle_on(self, commit: str) -> None:
        """Take a commit of the files as they are for HEAD, so that nothing counts as changed."""
        self._git("update-ref", "--no-deref", "HEAD", commit)
        self._git("reset", "--quiet")
        self.remember(commit)

    def rebase(self, commit: str, patch: str = "") -> None:
        """Go to `commit`, apply the patch, and put the person's changes on top, all uncommitted.

        Where those conflict, the files get conflict markers.
        """
        own = None
        if self.has_changes():
            if unmerged := self.conflicts():
                raise AnchorError(f"resolve the conflicts in {list_paths(unmerged)} in {self.top}")
            own = self._save_changes()
        self._git("checkout", "--quiet", "--force", "--detach", commit)
        self.submodules.update()
        self.remember(commit)
        try:
            if patch:
                self._git("apply", "--index", "--whitespace=nowarn", stdin=patch)
        finally:
            if own:
                self._add_changes_of(own)
            if not self._unmerged():
                self._git("reset", "--quiet")

    def discard_changes(self) -> str:
        """Go back to the plan's commit. Return a commit that holds what was here."""
        own = self._save_changes()
        self._git("checkout", "--quiet", "--force", "--detach", self.opened_at)
        return own

    def _save_changes(self) -> str:
        """Commit everything as one change. HEAD's reflog then keeps it."""
        tree, message = self.tree_of_files(), "Work by hand\n"
        own = commit_tree(self.origin, tree, [self.opened_at], message, TOOL_IDENTITY, signed=False)
        self._git("update-ref", "--no-deref", "-m", "anchor-tui", "HEAD", own)
        self._git("reset", "--quiet")
        return own

    def _add_changes_of(self, own: str) -> None:
        try:
            self._git("cherry-pick", "--no-commit", own)
        except GitError as error:
            if not self._unmerged():
                raise AnchorError(f"your changes are kept as commit {own}\n{error}") from None

    def why_needed(self) -> str:
        """Say why it must not be removed, if it holds anything that exists nowhere else."""
        if self.has_changes():
            return "has changes that were not handed back"
        if self.status().branch != DETACHED:
            return "has a branch checked out"
        ignored = self._listed("--others", "--ignored", "--exclude-standard", "--directory")
        theirs = [p for p in ignored if not any(is_within(p, b) for b in self.borrowed)]
        if without_caches(self.top, theirs) or self._others():
            return "holds files that git does not track"
        return "a program is open in it" if _is_in_use(self.top) else ""

    def remove(self) -> None:
        with worktrees_locked(self.origin):
            git(self.origin.top, "worktree", "remove", "--force", self.top)
        remove_tree(self.data_folder)

    def _others(self) -> list[str]:
        rules = [*_NEVER_WORK, *(f"/{literal_rule(path)}" for path in self.borrowed)]
        return self._listed("--others", "--exclude-standard", *(f"--exclude={r}" for r in rules))

    def _unmerged(self) -> set[str]:
        return {entry.partition("\t")[2] for entry in self._listed("--unmerged")}

    def _listed(self, *options: str) -> list[str]:
        return self._git("ls-files", "-z", *options).split("\0")[:-1]


def _is_in_use(folder: str) -> bool:
    import psutil

    return any(is_within(p.info["cwd"] or "", folder) for p in psutil.process_iter(["cwd"]))
