"""The operator's own worktree of a plan. It lies in the pool's folder, but no run ever takes it.

Its HEAD is detached, so it never keeps a run or a landing from the plan's branch.
"""

import contextlib
import glob
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection
from itertools import pairwise

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import make_folder, read_bytes, remove_file, remove_tree, replace_file
from anchor_tui.engine.git.command import GitError, git, try_git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.exclude import literal_rule
from anchor_tui.engine.git.pool import add_worktree, make_pool, recorded_worktree
from anchor_tui.engine.git.repository import Repository, worktrees_locked
from anchor_tui.engine.git.signing import commit_tree
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.untracked import without_caches
from anchor_tui.engine.git.worktree import DETACHED, TOOL_IDENTITY, Checkout, missing_identity
from anchor_tui.engine.project import OWN_PREFIX, Project, is_within
from anchor_tui.engine.secrets import is_secret_file
from anchor_tui.engine.text import list_paths

_NEVER_WORK = ("__pycache__/", ".pytest_cache/", ".DS_Store", ".*.sw[op]")
# What git keeps while a command is half done. HEAD then holds only some of the work.
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}


def own_worktrees_in(pool: str) -> list[str]:
    paths = glob.glob(f"{glob.escape(pool)}/{OWN_PREFIX}*")
    return sorted(path for path in paths if os.path.lexists(f"{path}/.git"))


class OwnWorktree(Checkout):
    def __init__(self, repo: Repository, origin: Repository) -> None:
        super().__init__(repo, origin)
        self._record = os.path.join(repo.git_dir, "anchor-tui-own")
        self.opened_at = ""  # the commit of the plan's that the person's changes are measured from
        self.borrowed: list[str] = []  # the dependencies that we put here, from the top
        self._settled: list[str] = []  # commits whose work was carried on, or discarded
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.opened_at, self.borrowed, self._settled = json.loads(read_bytes(self._record))

    @classmethod
    def find(cls, origin: Repository, path: str) -> "OwnWorktree | None":
        repo = recorded_worktree(origin, path)
        return found if repo and (found := cls(repo, origin)).opened_at else None

    @classmethod
    def make(cls, project: Project, origin: Repository, path: str, commit: str) -> "OwnWorktree":
        """Make it, or finish one that a kill left without its record."""
        make_pool(project, os.path.dirname(path), origin)
        if not os.path.lexists(path):
            add_worktree(origin, path, commit)
        if not (repo := recorded_worktree(origin, path)):
            raise AnchorError(f"git does not know {path} as a worktree: move it away")
        worktree = cls(repo, origin)
        # With this file there, git keeps HEAD's reflog whatever its settings say.
        make_folder(os.path.join(repo.git_dir, "logs"))
        if not os.path.exists(reflog := os.path.join(repo.git_dir, "logs/HEAD")):
            replace_file(reflog, b"")
        if not worktree.is_filled:
            remove_file(os.path.join(repo.git_dir, "index.lock"))
            worktree.fill()
            worktree.wait_for_index()
        worktree.submodules.update()
        worktree.remember(worktree.last_commit)
        return worktree

    def remember(
        self, opened_at: str, borrowed: Collection[str] = (), settled: Collection[str] = ()
    ) -> None:
        self.opened_at, self.borrowed = opened_at, sorted({*self.borrowed, *borrowed})
        self._settled = sorted({*self._settled, *settled, opened_at})
        replace_file(self._record, json.dumps([opened_at, self.borrowed, self._settled]).encode())

    @property
    def last_commit(self) -> str:
        return self._git("rev-parse", "HEAD")

    def tree_of_files(self) -> str:
        """Return the tree of the files as they are, staged or not."""
        new = (p for p in self._others() if not (p.endswith("/") or is_secret_file(p)))
        paths = {*self._listed("--modified"), *self._unmerged(), *new}
        return self.tree_with_files([self.repo.relative(path) for path in paths])

    def has_changes(self) -> bool:
        if self.last_commit != self.opened_at or self._unmerged() or self._half_done():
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

    def require_whole(self, *, allow_conflicts: bool = False) -> None:
        """Raise unless one commit of HEAD and the files would hold all of the person's work."""
        if advice := self._half_done():
            raise AnchorError(f"{advice} in {self.top}")
        if not allow_conflicts and (conflicts := self.conflicts()):
            raise AnchorError(f"resolve the conflicts in {list_paths(conflicts)} in {self.top}")

    def start_merge(self, other: str) -> None:
        """Merge without committing, and leave any conflicts in the files."""
        flags = ("--quiet", "--no-commit", "--no-ff", "--no-squash")
        try:
            self._git("merge", *flags, other, env=missing_identity(self.origin))
        except GitError:
            if not self._unmerged():
                raise

    @property
    def merging(self) -> str:
        """The other commit of a merge that is under way, if one is."""
        return try_git(self.top, "rev-parse", "--quiet", "--verify", "MERGE_HEAD") or ""

    def unresolved(self, paths: Collection[str]) -> list[str]:
        """List those of these files that have conflict markers, and the conflicts that get none.

        A deleted or binary file gets none, so only `git add` or `git rm` settles it.
        """
        texts = {}
        for path in {*self._from_top(paths), *self._unmerged()}:
            place = os.path.join(self.top, path)
            is_file = os.path.isfile(place) and not os.path.islink(place)
            texts[path] = read_bytes(place, 1 << 30) if is_file else b"\0"
        stages = Counter(entry.partition("\t")[2] for entry in self._sides())
        unmarked = (p for p in self._unmerged() if stages[p] < 2 or b"\0" in texts[p])
        marked = (p for p, text in texts.items() if re.search(b"(?m)^<<<<<<< ", text))
        return sorted({*unmarked, *marked})

    def _sides(self) -> list[str]:
        """Return the index entries of both sides of each conflict, without their ancestor's."""
        return [entry for entry in self._listed("--unmerged") if entry.split()[2] != "1"]

    def _half_done(self) -> str:
        for name, command in _UNDER_WAY.items():
            if os.path.exists(os.path.join(self.git_dir, name)):
                return f"finish or abort the {command}"
        edited = list_paths(self.submodules.edited())
        return edited and f"move your changes out of the submodule {edited}"

    def left_behind(self) -> str:
        """Return a commit that was checked out away from, and that only this worktree keeps."""
        log = self._git("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD")
        moves = pairwise(line.partition(" ") for line in log.split("\n"))  # the newest first
        left = [before[0] for move, before in moves if move[2].startswith("checkout: ")]
        commits = "".join(f"{c}\n" for c in (*left, *(f"^{kept}" for kept in self._settled)))
        kept = ("--not", "HEAD", "--branches", "--tags", "--remotes")
        return self._git("rev-list", "-1", "--ignore-missing", "--stdin", *kept, stdin=commits)[:10]

    def let_go_of_branch(self) -> None:
        """Detach HEAD, if the person has switched to a branch. No file changes."""
        if self._git("rev-parse", "--symbolic-full-name", "HEAD") != "HEAD":
            self._git("update-ref", "--no-deref", "HEAD", self.last_commit)

    def settle_on(self, commit: str) -> None:
        """Take a commit of the files as they are for HEAD, so that nothing counts as changed."""
        self._git("update-ref", "--no-deref", "HEAD", commit)
        self._git("reset", "--quiet")
        self.remember(commit)

    def rebase(
        self, commit: str, patch: str = "", is_refused: Callable[[str], bool] = lambda _: False
    ) -> list[str]:
        """Go to `commit`, apply the patch, and put the person's changes on top, all uncommitted.

        Where those conflict, the files get conflict markers. Return the patch's refused files.
        """
        self.require_whole()
        own, refused = self._save_changes() if self.has_changes() else None, []
        self._git("checkout", "--quiet", "--force", "--detach", commit)
        self.submodules.update()
        self.remember(commit)
        try:
            if patch:
                self._git("apply", "--index", "--whitespace=nowarn", stdin=patch)
                patched = changed_paths(self.repo, commit, self._git("write-tree"))
                self.write_files(commit, refused := list(filter(is_refused, patched)))
        finally:
            if own:
                self._add_changes_of(own)
                self.remember(commit, settled=[own])  # After a kill before this, it is left behind.
            if not self._unmerged():
                self._git("reset", "--quiet")
        return refused

    def discard_changes(self) -> str:
        """Go back to the plan's commit. Return a commit that holds what was here."""
        self.require_whole(allow_conflicts=True)
        own = self._save_changes()
        self.remember(self.opened_at, settled=[own])
        self._git("checkout", "--quiet", "--force", "--detach", self.opened_at)
        return own

    def _save_changes(self) -> str:
        """Commit everything as one change. HEAD's reflog then keeps it."""
        tree, message = self.tree_of_files(), "Work by hand\n"
        own = commit_tree(self.origin, tree, [self.opened_at], message, TOOL_IDENTITY, signed=False)
        self.remember(self.opened_at, settled=[self.last_commit])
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
        if commit := self.left_behind():
            return f"keeps commit {commit}, which is on no branch"
        ignored = self._listed("--others", "--ignored", "--exclude-standard", "--directory")
        ignored += (os.path.relpath(p, self.top) for p in self.submodules.untracked_entries())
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
