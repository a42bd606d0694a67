"""Merge in a scratch worktree, and fast-forward a branch with any checkout that has it."""

import glob
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes, remove_file, require_space, require_writable
from anchor_tui.engine.git.branches import local_tip
from anchor_tui.engine.git.command import NO_HOOKS, GitError, git
from anchor_tui.engine.git.repository import Repository, checked_out_in, has_gone, open_repository
from anchor_tui.engine.git.signing import commit_tree, copy_commit
from anchor_tui.engine.git.untracked import STATUS, Status, read_status
from anchor_tui.engine.git.worktree import Checkout, WorkingTree

_MOST_NAMED = 20
_LOCK_SECONDS = 2  # An editor's `git status` can hold a lock for a moment.
_BLOCK_BYTES = 4096
_NOBODY = {
    f"GIT_{role}_{part}": "scratch"
    for role in ("AUTHOR", "COMMITTER")
    for part in ("NAME", "EMAIL")
}

# A function from the paths that a move changes, and the paths with uncommitted changes, to the
# paths that must stay as they are on disk. All are relative to the repository's top.
PathsToKeep = Callable[[Collection[str], Collection[str]], set[str]]


class Merger(WorkingTree):
    def __init__(self, checkout: Checkout) -> None:
        super().__init__(checkout.repo)
        self._checkout = checkout

    def merge(self, other: str) -> str:
        """Return the tree of a merge with `other`, or raise GitError. Call `abandon` afterwards."""
        self._merge(other, "--quiet", "--no-squash")
        return self._git("write-tree")

    def apply(self, changes: Sequence[tuple[str, str]]) -> str:
        """Return the tree that has each change, from an old commit to a new one, made in turn.

        Like `merge`, it raises GitError. Call `abandon` afterwards.
        """
        own = self._checkout
        for old, new in changes:
            tree = f"{new}^{{tree}}"
            whole = commit_tree(own.origin, tree, [old], "Scratch\n", own.identity, signed=False)
            self._change_files("cherry-pick", "--no-commit", whole)
        return self._git("write-tree")

    def head(self) -> str:
        return self._git("rev-parse", "HEAD")

    def conflicts(self) -> list[str]:
        return [self.repo.relative(path) for path in self._unmerged()]

    def conflict_text(self) -> str:
        return self._git("diff-files", "--cc", "--diff-filter=U")

    def abandon(self) -> None:
        """Abort any merge in progress, even one that a dead process left."""
        self._git("reset", "--quiet", "--hard")
        self._checkout.touch()

    def combine(self, other: str, *, favour_other: bool) -> str:
        """Return the tree of a merge with `other`, where one side wins each conflict.

        HEAD stays.
        """
        side, winner = ("theirs", other) if favour_other else ("ours", self.head())
        flags = ("--no-verify-signatures", f"--strategy-option={side}")
        self.abandon()
        try:
            try:
                self._merge(other, *flags)
            except GitError:
                # A file that one side deleted or renamed has no lines to choose between.
                if not (paths := self._unmerged()):
                    raise
                listing = "".join(f"{path}\0" for path in paths)
                self._git("update-index", "--force-remove", "-z", "--stdin", stdin=listing)
                entries = self._git("--literal-pathspecs", "ls-tree", "-rz", winner, "--", *paths)
                self._git("update-index", "--replace", "-z", "--index-info", stdin=entries)
            return self._git("write-tree")
        finally:
            self.abandon()
            self._checkout.roll_back()

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        own = self._checkout
        return commit_tree(own.origin, tree, parents, message, own.identity, signed=own.signs)

    def copy(self, commit: str, tree: str, parent: str, message: str = "") -> str:
        """Make a commit with another's author, and by default its message."""
        own = self._checkout
        return copy_commit(
            own.origin, commit, tree, parent, own.identity, message, signed=own.signs
        )

    def _merge(self, other: str, *flags: str) -> None:
        self._change_files("merge", "--no-commit", "--no-ff", *flags, other)

    def _change_files(self, *command: str) -> None:
        # Git will not merge into a file that it calls modified, but it writes a missing one.
        for path in self._checkout.wrongly_modified():
            remove_file(os.path.join(self.root, path))
        try:
            self._git(*command, env=self._checkout.identity)
        finally:
            self._checkout.touch()  # If we are killed now, the pool knows these files as ours.

    def _unmerged(self) -> list[str]:
        entries = self._git("ls-files", "--unmerged", "-z").split("\0")[:-1]
        return sorted({entry.partition("\t")[2] for entry in entries})


def trial_merge(repo: Repository, tip: str, other: str) -> tuple[str, list[str]]:
    """Merge with no worktree. Return a scratch commit, or else `tip` and the conflicting files.

    Git before 2.38 cannot do this, and then no file is named.
    """
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    try:
        tree = git(repo.top, "merge-tree", *flags, tip, other).rstrip("\0")
    except GitError as error:
        return tip, error.output.split("\0")[1:-1] if error.code == 1 else []
    return commit_tree(repo, tree, [tip, other], "Scratch\n", _NOBODY, signed=False), []


class TipMoved(AnchorError):
    """Someone else moved the branch first."""


class Overlap(AnchorError):
    def __init__(self, folder: str, files: list[str]) -> None:
        more = f" and {len(files) - _MOST_NAMED} more" if len(files) > _MOST_NAMED else ""
        super().__init__(
            f"uncommitted work in {folder} overlaps the merge: "
            f"{', '.join(files[:_MOST_NAMED])}{more}; commit it or move it away"
        )
        self.files = tuple(files)


@dataclass(frozen=True, slots=True)
class BranchMove:
    branch: str
    old: str | None  # None if there is no such local branch yet
    new: str


def require_can_advance(repo: Repository, move: BranchMove, keep: PathsToKeep) -> None:
    """Raise any error that `advance` would, without changing anything."""
    if holder := _holder(repo, move):
        _entries_to_stage(repo, holder, move, keep, resuming=False)


def advance(
    repo: Repository,
    move: BranchMove,
    keep: PathsToKeep,
    secret_variables: Collection[str] = (),
    *,
    resuming: bool = False,
) -> None:
    """Fast-forward a branch, and any checkout that has it, keeping uncommitted work.

    No hook runs, since it would run the branch's code unconfined.
    With `resuming`, accept the files that an interrupted call has already written.
    """
    try:
        if not (holder := _holder(repo, move)):
            swap = (f"refs/heads/{move.branch}", move.new, move.old or "")
            git(repo.top, "update-ref", "-m", "anchor-tui: merge", *swap, config=NO_HOOKS)
            return
        # Git leaves a file alone if the index already has it as the new commit does.
        entries = _entries_to_stage(repo, holder, move, keep, resuming=resuming)
        _stage(holder, entries.values())
        flags = ("--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")
        no_keys = dict.fromkeys(secret_variables, "")  # for filters, such as Git LFS
        try:
            git(
                holder,
                "merge",
                *flags,
                move.new,
                env=no_keys,
                config=NO_HOOKS,
                outlives_terminal=True,
            )
        except GitError:
            _require_unmoved(repo, move)
            _stage(holder, entries.keys())
            raise
    except GitError:
        _require_unmoved(repo, move)
        raise


def _stage(holder: str, entries: Collection[str]) -> None:
    if entries:
        git(holder, "update-index", "-z", "--index-info", stdin="".join(entries), config=NO_HOOKS)


def _require_unmoved(repo: Repository, move: BranchMove) -> None:
    if local_tip(repo, move.branch) != move.old:
        raise TipMoved(f"{move.branch} was moved by someone else meanwhile; try again")


def _holder(repo: Repository, move: BranchMove) -> str | None:
    _require_unmoved(repo, move)
    # A checkout that is rebasing the branch looks detached, and would later undo our move.
    for place in ("", "worktrees/*/"):
        for name in glob.glob(f"{glob.escape(repo.common_dir)}/{place}rebase-*/head-name"):
            if os.fsdecode(read_bytes(name)).strip() == f"refs/heads/{move.branch}":
                raise AnchorError(f"{move.branch} is being rebased: finish or abort that first")
    _require_unlocked(os.path.join(repo.common_dir, f"refs/heads/{move.branch}.lock"))
    holder = checked_out_in(repo, move.branch)
    if not (holder and os.path.exists(os.path.join(holder, ".git"))):
        return None
    git_dir = open_repository(holder).git_dir
    _require_unlocked(os.path.join(git_dir, "index.lock"))
    for name, what in (("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick")):
        if os.path.exists(os.path.join(git_dir, name)):
            raise AnchorError(f"a {what} is under way in {holder}: finish or abort that first")
    if git(holder, "ls-files", "--unmerged"):
        raise AnchorError(f"{holder} has unresolved conflicts: resolve them first")
    return holder


def _require_unlocked(lock: str) -> None:
    if not has_gone(lock, _LOCK_SECONDS):
        raise AnchorError(f"another git holds {lock}: let it end or, if it died, delete that")


def _require_room_on_disk(holder: str, changes: dict[str, list[str]]) -> None:
    """Raise unless the new files fit. Git would otherwise leave the operator's files cut short."""
    require_writable(*{os.path.dirname(os.path.join(holder, path)) for path in changes})
    blobs = "".join(f"{facts[3]}\n" for facts in changes.values())
    sizes = git(holder, "cat-file", "--batch-check=%(objectsize)", stdin=blobs).split("\n")
    index = os.path.join(open_repository(holder).git_dir, "index")
    needed = sum(int(size) + _BLOCK_BYTES for size in sizes if size.isdecimal())
    require_space(holder, needed + (os.path.getsize(index) if os.path.exists(index) else 0))


def _entries_to_stage(
    repo: Repository, holder: str, move: BranchMove, keep: PathsToKeep, *, resuming: bool
) -> dict[str, str]:
    """Map old index entries to new, for files that are kept or already match. Raises Overlap."""
    fields = git(holder, "diff-tree", "-r", "-z", move.old or "", move.new).split("\0")[:-1]
    changes = {path: facts.split() for facts, path in zip(fields[::2], fields[1::2], strict=True)}
    status = read_status(repo.seen_from(""), git(holder, *STATUS, "--untracked-files=all"))
    dirty = status.dirty | {
        path  # ignored files too
        for path, facts in changes.items()
        if facts[4] == "A" and _is_file(os.path.join(holder, path))
    }
    kept = keep(changes, dirty)
    restaged = _staged_otherwise(holder, status, move.new, changes)
    entries, overlap = {}, _in_the_way(holder, changes, {*dirty, *status.ignored})
    for path in sorted(changes.keys() & (dirty | kept)):
        old_mode, mode, old_blob, blob, kind = changes[path]
        is_there = os.path.lexists(os.path.join(holder, path))
        if path in restaged:
            overlap.append(path)
        elif kind == "D":
            if is_there:
                overlap.append(path)
        elif path in kept or _has_content(holder, path, blob):
            if path not in status.staged:
                entries[f"{old_mode[1:]} {old_blob}\t{path}\0"] = f"{mode} {blob}\t{path}\0"
        elif is_there or not resuming:  # git removes a file before it writes it anew
            overlap.append(path)
    if overlap:
        raise Overlap(holder, overlap)
    _require_room_on_disk(holder, changes)
    return entries


def _in_the_way(holder: str, changes: dict[str, list[str]], dirty: Collection[str]) -> list[str]:
    """Return files in the way of a move that turns a file into a folder, or the reverse."""
    added = {path for path, facts in changes.items() if facts[4] == "A"}
    found = {folder for path in added for folder in _folders_of(path)}
    found.update(path for path in dirty if not added.isdisjoint(_folders_of(path)))
    files = [path for path in found - changes.keys() if _is_file(os.path.join(holder, path))]
    # An ignored folder is listed by its name alone.
    folders = (path for path in dirty if path.endswith("/"))
    return sorted(files + [p for p in folders if not added.isdisjoint(_folders_of(f"{p}*"))])


def _folders_of(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents[:-1]]


def _staged_otherwise(holder: str, status: Status, new: str, changes: Collection[str]) -> set[str]:
    if not (staged := set(status.staged).intersection(changes)):
        return staged
    return staged & set(git(holder, "diff-index", "--cached", "--name-only", "-z", new).split("\0"))


def _is_file(place: str) -> bool:
    return os.path.islink(place) or os.path.isfile(place)


def _has_content(holder: str, path: str, blob: str) -> bool:
    place = os.path.join(holder, path)
    if os.path.islink(place):
        return git(holder, "hash-object", "--stdin", stdin=os.readlink(place)) == blob
    return os.path.isfile(place) and git(holder, "hash-object", "--", path) == blob
