"""Fill a pooled worktree's submodules from the objects in the operator's checkout, with no network.

Each gets a git folder of ours, which commands can read and not write. Git is always pointed at that
folder, since a command can replace the submodule's `.git` file.
"""

import hashlib
import json
import os

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file, read_bytes, remove_file, remove_tree, replace_file
from anchor_tui.engine.git.command import NO_HOOKS, GitError, git, try_git
from anchor_tui.engine.git.repository import UNTRACKED, Repository, entries_of, make_git_folder

_CONFIG = (*NO_HOOKS, "submodule.recurse=false")
_SUBMODULE_MODE = "160000"


class Submodules:
    """The submodules of one pooled worktree. Paths are relative to its top."""

    def __init__(self, worktree: Repository, origin: Repository) -> None:
        self._worktree, self._origin = worktree, origin
        self._folder = os.path.join(worktree.git_dir, "anchor-tui-submodules")
        self._record = os.path.join(self._folder, "filled.json")
        # Maps each filled submodule to the operator's git folder that has its objects.
        self.filled: dict[str, str] = {}
        if os.path.exists(self._record):
            self.filled = json.loads(read_bytes(self._record))

    def update(self) -> None:
        """Put each submodule at the commit that the index names, undoing changes to its files.

        One that the operator has never fetched stays empty.
        """
        if not (self.filled or os.path.exists(f"{self._worktree.top}/.gitmodules")):
            return
        wanted = self._find("", self._origin.common_dir)
        for path in self.filled.keys() - {path for path, _, _ in wanted}:
            self._remove_if_dropped(path, [path for path, _, _ in wanted])
        filled = {}
        for path, commit, source in wanted:  # Nested ones are appended on the way.
            self._fill(path, commit, source)
            filled[path] = source
            wanted += self._find(path, source)
        if filled != self.filled:
            self.filled = filled
            replace_file(self._record, json.dumps(filled).encode())

    def edited(self) -> list[str]:
        """Return those with changed files, or on a commit that the operator's copy lacks."""
        return [
            path
            for path, source in self.filled.items()
            if os.path.exists(f"{self._place(path)}/.git")
            and (
                self._git(path, "status", "--porcelain", "--untracked-files=no")
                or try_git(source, "cat-file", "-e", self._git(path, "rev-parse", "HEAD")) is None
            )
        ]

    def untracked_entries(self) -> list[str]:
        """Return the whole paths of what the submodules hold beyond their commits."""
        places = {path: self._place(path) for path in self.filled}
        return [
            entry
            for path, place in places.items()
            if os.path.isdir(place) and os.path.realpath(place) == place
            for entry in entries_of(place, self._git(path, *UNTRACKED))
        ]

    def _find(self, parent: str, parents_source: str) -> list[tuple[str, str, str]]:
        """Return the path, commit and source of each submodule directly inside `parent`."""
        try:
            rows = self._git(
                parent, "config", "-z", "--blob=:.gitmodules", "--get-regexp", r"\.path$"
            )
        except GitError:
            return []
        settings = (row.partition("\n") for row in rows.split("\0")[:-1])
        names = {path: key[len("submodule.") : -len(".path")] for key, _, path in settings}
        found = []
        for row in self._git(parent, "ls-files", "--stage", "-z").split("\0")[:-1]:
            facts, _, inner = row.partition("\t")
            mode, commit, stage = facts.split()
            if mode == _SUBMODULE_MODE and stage == "0" and inner in names:
                path = os.path.join(parent, inner)
                if source := self._source(path, parents_source, names[inner]):
                    found.append((path, commit, source))
        return found

    def _source(self, path: str, parents_source: str, name: str) -> str | None:
        place = os.path.join(self._origin.top, path)
        if os.path.exists(f"{place}/.git"):
            return try_git(place, "rev-parse", "--path-format=absolute", "--git-common-dir")
        # The operator's checkout is on a commit that has it elsewhere, or not at all.
        kept = f"{parents_source}/modules/{name}"
        return kept if ".." not in name.split("/") and os.path.isdir(f"{kept}/objects") else None

    def _remove_if_dropped(self, path: str, outermost: list[str]) -> None:
        """Remove a submodule that the index no longer has, and write any files that replace it."""
        place = self._place(path)
        is_nested = any(path.startswith(f"{other}/") for other in outermost)
        if not is_nested and os.path.realpath(place) == place and os.path.isdir(place):
            remove_tree(place)
            remove_tree(self._git_dir(path))
            self._git("", "checkout-index", "--all", "--index", "--quiet", "--force")

    def _fill(self, path: str, commit: str, source: str) -> None:
        place, git_dir = self._place(path), self._git_dir(path)
        if not os.path.isdir(place) or os.path.islink(place):
            remove_tree(place)
        if os.path.realpath(place) != place:
            raise AnchorError(f"a link leads to the submodule {path} in {self._worktree.top}")
        os.makedirs(place, exist_ok=True)
        if self.filled.get(path) != source or not os.path.isdir(git_dir):
            _make_git_folder_like(source, git_dir)
        for lock in ("index.lock", "HEAD.lock"):  # left by a killed run
            remove_file(os.path.join(git_dir, lock))
        if try_git(git_dir, "cat-file", "-e", commit) is None:
            raise AnchorError(
                f"the submodule {path} lacks commit {commit[:10]} in your checkout\n"
                f"run `git submodule update --init --recursive`, or `git fetch` in {path}"
            )
        remove_tree(marker := f"{place}/.git")
        create_file(marker, os.fsencode(f"gitdir: {git_dir}\n"))
        self._git(path, "read-tree", "--reset", "-u", commit)
        replace_file(f"{git_dir}/HEAD", f"{commit}\n".encode())

    def _place(self, path: str) -> str:
        return os.path.join(self._worktree.top, path).rstrip("/")

    def _git_dir(self, path: str) -> str:
        if not path:
            return self._worktree.git_dir
        return os.path.join(self._folder, hashlib.sha256(os.fsencode(path)).hexdigest()[:16])

    def _git(self, path: str, *arguments: str) -> str:
        place = {"GIT_DIR": self._git_dir(path), "GIT_WORK_TREE": self._place(path)}
        return git(self._place(path), *arguments, env=place, config=_CONFIG)


def _make_git_folder_like(source: str, folder: str) -> None:
    make_git_folder(folder, source, git(source, "rev-parse", "--show-object-format"))
    git(folder, "config", "lfs.storage", f"{source}/lfs")
    # With these, a `git submodule update --init` in `setup` finds nothing to write.
    rows = try_git(
        source, "config", "--local", "-z", "--get-regexp", r"^submodule\..*\.(url|active)$"
    )
    for row in (rows or "").split("\0")[:-1]:
        git(folder, "config", "--", *row.split("\n", 1))
