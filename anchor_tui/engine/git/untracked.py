"""What a working tree holds beyond its commit: `git status`, and untracked or ignored files."""

import glob
import json
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from anchor_tui.engine.files import read_bytes, remove_file, remove_tree, replace_file
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.project import is_within

STATUS = (
    *("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-z"),
    "--ignored=matching",  # a folder that a rule names is one entry, however much it holds
)
_CACHE = re.compile(
    r"(?:^|/)(?:__pycache__|node_modules|\.?venv|target|build|dist|coverage|htmlcov|_build"
    r"|[^/]*\.egg-info|\.[\w.-]*cache|\.husky/_|\.(?:tox|nox|hypothesis|gradle|next|nuxt|turbo"
    r"|idea|svelte-kit|terraform|dart_tool|build|eggs|pixi|direnv|nyc_output))/"
    r"|\.(?:py[co]|[oad]|so|class|tsbuildinfo|log)$"
    r"|(?:^|/)(?:\.coverage[^/]*|coverage\.\w+|\.\w*cache|\.DS_Store)$"
)
# These hold for any version of the source.
_REUSABLE = re.compile(
    r"(?:^|/)(?:__pycache__|node_modules|\.?venv|\.[\w.-]*cache|\.[tn]ox|\.gradle|\.pixi)(?:/|$)"
)
_ENVIRONMENT_FILE = re.compile(r"(?:^|/)\.env(?:rc|\.[^/]*)?$")

# Maps each inner path to its ctime, which no program can set back. A folder has 0.
Inventory = dict[str, int]


@dataclass(frozen=True, slots=True)
class Status:
    """The parsed output of `git status`. A folder's name ends in a slash."""

    head: str
    branch: str
    staged: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)  # tracked, and unlike the index
    untracked: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)

    @property
    def dirty(self) -> set[str]:
        return {*self.staged, *self.modified, *self.untracked}


def read_status(repo: Repository, output: str) -> Status:
    entries = output.split("\0")
    header = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# "))
    status = Status(header["branch.oid"], header["branch.head"])
    for entry in entries:
        if entry.startswith(("? ", "! ")):
            path = repo.relative(entry[2:]).rstrip("/") + ("/" if entry.endswith("/") else "")
            (status.untracked if entry[0] == "?" else status.ignored).append(path)
        elif entry.startswith(("1 ", "u ")):
            path = repo.relative(entry.split(" ", 8 if entry[0] == "1" else 10)[-1])
            if entry[2] != ".":
                status.staged.append(path)
            if entry[3] != ".":
                status.modified.append(path)
    return status


def without_caches(root: str, ignored: list[str]) -> list[str]:
    """Leave out build output and caches, known by their names or by a CACHEDIR.TAG file."""
    tagged = tuple(p.removesuffix("CACHEDIR.TAG") for p in ignored if p.endswith("/CACHEDIR.TAG"))
    return [
        path
        for path in ignored
        if not _CACHE.search(path)
        and not path.startswith(tagged)
        and not (path.endswith("/") and os.path.exists(os.path.join(root, path, "CACHEDIR.TAG")))
    ]


def stamp(path: str) -> str:
    """Return a value that changes on any write to the file, or "" if there is no file."""
    try:
        status = os.lstat(path)
    except OSError:
        return ""
    return "folder" if path.endswith("/") else f"{status.st_size} {status.st_ctime_ns}"


def differing(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})


class UntrackedFiles:
    def __init__(self, root: str, git_dir: str) -> None:
        self._root, self._record = root, os.path.join(git_dir, "anchor-tui-kept")
        self._stamps: dict[str, str] | None = None
        # All that was set up or borrowed. Another tree's `.gitignore` may not cover it.
        self.provided: tuple[str, ...] = ()
        self.removed: set[str] = set()  # the ignored files that checks made, and we deleted
        self.output: set[str] = set()  # the ignored build output that checks have made
        self.kept: list[str] = []  # what was set up or borrowed, and git does not ignore
        if os.path.exists(self._record):
            self.kept = json.loads(read_bytes(self._record, 1 << 30))

    def keep(self, paths: list[str]) -> None:
        if paths != self.kept:
            self.kept = paths
            replace_file(self._record, json.dumps(paths).encode())

    def not_kept(self, untracked: list[str]) -> list[str]:
        files, folders = set(self.kept), tuple(path for path in self.kept if path.endswith("/"))
        return [path for path in untracked if path not in files and not path.startswith(folders)]

    def look(self, status: Status) -> list[str]:
        """List the ignored and kept files that changed since the last call, apart from caches."""
        paths = without_caches(self._root, [*status.ignored, *self.kept])
        before, self._stamps = self._stamps, {path: stamp(self._place(path)) for path in paths}
        return [] if before is None else differing(before, self._stamps)

    def newly_ignored(self, status: Status) -> list[str]:
        return [
            p for p in without_caches(self._root, status.ignored) if p not in (self._stamps or ())
        ]

    def tidy(self, status: Status, keep_output: bool = True) -> tuple[list[str], list[str]]:
        """Delete ignored files that a check wrote, so that they cannot affect later checks.

        Return all the paths that it wrote, and those among them that are existing `.env` files.
        """
        before = self._stamps or {}
        changed = self.look(status)
        tampered = [path for path in changed if path in before and _ENVIRONMENT_FILE.search(path)]
        for path in changed:
            # Keep a new ignored folder: it is probably build output with an unusual name.
            is_output = keep_output and path.endswith("/") and not path.startswith(".plans/")
            if path in tampered or not (path in before or is_output or self._is_provided(path)):
                self._remove(path)
                self.removed.add(path)
        self.output.update(filter(self._is_output, status.ignored))
        return changed, tampered

    def _is_output(self, path: str) -> bool:
        # Cargo marks its folder as a cache. It notices changed source, and is slow without it.
        is_cache = _REUSABLE.search(path) or os.path.exists(f"{self._place(path)}/CACHEDIR.TAG")
        return os.path.lexists(self._place(path)) and not (is_cache or self._is_provided(path))

    def _is_provided(self, path: str) -> bool:
        name = path.rstrip("/")
        return any(is_within(name, p) or is_within(p, name) for p in self.provided)

    @property
    def has_its_output(self) -> bool:
        return all(os.path.lexists(self._place(path)) for path in self.output)

    def delete_output(self) -> None:
        for path in self.output:
            self._remove(path)
        self.output = set()

    def forget_bytecode(self, sources: Iterable[str], tracked: Collection[str]) -> None:
        """Delete these files' cached bytecode.

        Python would miss a same-size edit within one second.
        """
        for path in sources:
            folder, name = os.path.split(self._place(path))
            if name.endswith(".py"):
                pattern = glob.escape(os.path.join(folder, "__pycache__", name[:-3])) + ".*.pyc"
                for cached in glob.glob(pattern):
                    if os.path.relpath(cached, self._root) not in tracked:
                        remove_file(cached)

    def _remove(self, path: str) -> None:
        remove_tree(self._place(path).rstrip("/"))
        if self._stamps:
            self._stamps.pop(path, None)
            if path in self.kept:
                self._stamps[path] = ""

    def _place(self, path: str) -> str:
        return os.path.join(self._root, path)


def take_inventory(path: str, known: Inventory | None = None) -> Inventory:
    """List everything at and under a path. If `known` is given, delete what it does not list."""
    found: Inventory = {}

    def add_folder(name: str, parent: int | None, inner: str) -> None:
        # By descriptor: looking up each whole path would take a fifth longer.
        found[inner] = 0
        try:
            folder = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent)
        except PermissionError:  # Its files are then missing from the list, so that differs.
            return
        try:
            for entry in list(os.scandir(folder)):
                key = f"{inner}/{entry.name}"
                if known is not None and key not in known:
                    remove_tree(path + key)
                elif entry.is_dir(follow_symlinks=False):
                    add_folder(entry.name, folder, key)
                else:
                    found[key] = entry.stat(follow_symlinks=False).st_ctime_ns
        finally:
            os.close(folder)

    if os.path.isdir(path) and not os.path.islink(path):
        add_folder(path, None, "")
    elif os.path.lexists(path):
        found[""] = os.lstat(path).st_ctime_ns
    return found


def restore(path: str, inventory: Inventory) -> bool:
    """Delete what has been added. If anything else has changed, delete all and return False."""
    if take_inventory(path, inventory) == inventory:
        return True
    remove_tree(path)
    return False


def last_change(path: str) -> int:
    return max(take_inventory(path).values(), default=0)
