"""The working tree in which a run edits, checks and commits.

In a large repository only `git status` is slow, so a step calls it once. Every other command names
its paths, or compares trees.
"""

import contextlib
import filecmp
import os
import posixpath
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import (
    create_file,
    read_bytes,
    read_text,
    remove_file,
    remove_tree,
    replace_file,
)
from anchor_tui.engine.git.command import (
    NO_HOOKS,
    GitError,
    environment_without_repository,
    git,
    try_git,
)
from anchor_tui.engine.git.diff import FileChange, changed_paths, read_numstat
from anchor_tui.engine.git.exclude import literal_rule
from anchor_tui.engine.git.repository import (
    UNTRACKED,
    Repository,
    entries_of,
    make_git_folder,
)
from anchor_tui.engine.git.signing import commit_tree
from anchor_tui.engine.git.submodules import Submodules
from anchor_tui.engine.git.untracked import STATUS, Status, UntrackedFiles, read_status, stamp
from anchor_tui.engine.scope import is_pattern

# Git must not look into a submodule's folder either: a command may have put a git config there.
_CONFIG = (
    *NO_HOOKS,
    "checkout.workers=0",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=dirty",
)

_SCRIPT = """
git ls-files -z | xargs -0 touch -c -h -t "$1" --
exec git -c core.hooksPath=/dev/null update-index -q --refresh
"""


TOOL_NAME, TOOL_EMAIL = "anchor-tui", "anchor-tui@localhost"
TOOL_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", TOOL_NAME), ("EMAIL", TOOL_EMAIL))
}
DETACHED = "(detached)"
_SEARCH_SECONDS = 20


class CheckoutDisturbed(AnchorError):
    """Something other than the run removed its worktree, or moved its HEAD or its branch."""


def missing_identity(repo: Repository) -> dict[str, str]:
    """Return git's variables that name an author, if git's settings name none."""
    known = try_git(repo.top, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
    return {} if known else TOOL_IDENTITY


def branch_moved(branch: str, commit: str, error: GitError) -> CheckoutDisturbed:
    return CheckoutDisturbed(
        f"could not advance {branch}; the checked work is commit {commit}\n{error}"
    )


class WorkingTree:
    """Runs git in one working tree. Paths are relative to `root`, the project's folder in it."""

    def __init__(self, repo: Repository) -> None:
        self.root = os.path.join(repo.top, repo.prefix).rstrip("/")
        self.repo = repo

    def ignored(self, paths: Collection[str]) -> list[str]:
        """Return which of these an ignore rule names, tracked or not."""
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
        """Return whether the path reaches its file without passing through a link."""
        full = os.path.join(self.root, path)
        return os.path.realpath(full) == full

    def changes(self, old: str, new: str) -> list[FileChange]:
        rows = self._git("diff-tree", "-r", "-z", "--numstat", old, new).split("\0")[:-1]
        return [read_numstat(self.repo, row) for row in rows]

    def diff(self, old: str, new: str) -> str:
        return self._git("diff-tree", "-r", "--patch", old, new) + "\n"

    def grep(self, options: Sequence[str], paths: Sequence[str]) -> str:
        """Search tracked text files. Each line of the result has a path, a null and the rest."""
        place = {"GIT_DIR": self.repo.git_dir, "GIT_WORK_TREE": self.repo.top}
        flags = ("-I", "-z", "--no-color", "--no-column", "--no-full-name", "--no-line-number")
        specs = (p if is_pattern(p) else f":(literal){p}" for p in paths)
        try:
            return git(
                self.root,
                "grep",
                *flags,
                *options,
                "--",
                *specs,
                env=place,
                config=_CONFIG,
                timeout=_SEARCH_SECONDS,
            )
        except GitError as error:
            if error.code != 1:  # 1: no match
                raise
            return ""

    def _tracked(self) -> set[str]:
        listing, prefix = self._git("ls-files", "-z").split("\0")[:-1], self.repo.prefix
        return {path[len(prefix) :] for path in listing if path.startswith(prefix)}

    def _from_top(self, paths: Iterable[str]) -> list[str]:
        return [posixpath.normpath(self.repo.prefix + path) for path in paths]

    def _list(self, paths: Iterable[str]) -> str:
        return "".join(f"{path}\0" for path in self._from_top(paths))

    def _git(self, *arguments: str, stdin: str = "", env: dict[str, str] | None = None) -> str:
        top = self.repo.top
        if not os.path.exists(os.path.join(top, ".git")):
            raise CheckoutDisturbed(f"the worktree {top} was removed during the run")
        # Name the repository explicitly. Searching upward, git could find the operator's checkout.
        place = {"GIT_DIR": self.repo.git_dir, "GIT_WORK_TREE": top}
        return git(top, *arguments, stdin=stdin, env={**place, **(env or {})}, config=_CONFIG)


def start_index_refresh(top: str) -> subprocess.Popen[bytes]:
    """Backdate a new worktree's files and refresh its index, in the background.

    Git rereads, at every command, each file whose time is within a second of the index's. Wait for
    this before changing a file or the index. If it fails, only speed is lost.
    """
    earlier = time.strftime("%Y%m%d%H%M.%S", time.gmtime(time.time() - 2))
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "sh", earlier],
        cwd=top,
        env={**environment_without_repository(), "TZ": "UTC0"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


class Checkout(WorkingTree):
    """A run's working tree.

    We may reset a pooled one freely. In the user's own (`is_users`), we undo only what we wrote.
    """

    def __init__(
        self, repo: Repository, origin: Repository | None = None, *, is_users: bool = False
    ) -> None:
        """`origin` is the operator's checkout, from which a pooled one was made."""
        super().__init__(repo)
        self.origin = origin or repo
        self.submodules = Submodules(repo, self.origin)
        self.top, self.prefix, self.is_users = repo.top, repo.prefix, is_users
        # Outside the worktree: borrowed environments, caches, and the home of `setup`.
        self.data_folder = self.data_folder_of(repo.top)
        self.lock_file = os.path.join(repo.git_dir, "anchor-tui-run")
        self.git_dir, self.common_dir = repo.git_dir, repo.common_dir
        # Holds the id of the run that has this checkout. Its time is when that run last wrote here.
        self.activity_file = os.path.join(repo.git_dir, "anchor-tui-holder")
        self.untracked = UntrackedFiles(self.root, repo.git_dir)
        # Called with the ignored files that a check wrote.
        self.on_ignored_writes: Callable[[list[str]], None] = lambda _: None
        self.head = ""
        self.files: set[str] = set()  # tracked at `head`
        self._branch = ""
        self._branch_tip: str | None = None
        self._written: set[str] = set()
        self.identity: dict[str, str] = {}
        self.signs = False  # its commits
        self._index = os.path.join(repo.git_dir, "index")
        self._sparse_patterns = os.path.join(repo.git_dir, "info/sparse-checkout")
        self._index_stamp = ""  # as we left it
        self._is_swept = True
        self._index_refresh: subprocess.Popen[bytes] | None = None

    @property
    def is_filled(self) -> bool:
        return os.path.exists(self._index)

    @property
    def is_sparse(self) -> bool:
        """Git copies the patterns of a sparse checkout to each worktree that is made from it."""
        return os.path.exists(self._sparse_patterns) and any(
            entry.startswith("S ") for entry in self._git("ls-files", "-t", "-z").split("\0")
        )

    def fill(self) -> None:
        """Write all the files of a worktree that was made without them, or with only some."""
        if os.path.exists(self._sparse_patterns):
            remove_file(self._sparse_patterns)
            remove_file(self._index)
        self._git("read-tree", "--reset", "-u", "HEAD")
        self.untracked.look(Status("", ""))
        self._index_refresh = start_index_refresh(self.repo.top)

    def wait_for_index(self) -> None:
        if self._index_refresh:
            self._index_refresh.wait()

    def start(self, commit: str, branch: str, branch_tip: str | None) -> None:
        """Go to `commit`. Commits will advance `branch`, which we last saw at `branch_tip`."""
        if not self.is_users:
            if (old := self._git("rev-parse", "HEAD")) != commit:
                self.wait_for_index()
                # Forced, since the commit may track a file that setup made.
                self._git("checkout", "--quiet", "--force", "--detach", commit)
                if any(p.endswith(".gitignore") for p in changed_paths(self.repo, old, commit)):
                    self.untracked.look(self.status())
            self.submodules.update()
        elif branch_tip is None:
            self._git("switch", "--quiet", "--create", branch, commit)
        else:
            self._git("switch", "--quiet", branch)
            self._git("merge", "--quiet", "--ff-only", commit)
        self.head, self._branch = commit, branch
        self._branch_tip = commit if self.is_users else branch_tip
        self.identity = self.identity or missing_identity(self.origin)
        self.files = self._tracked()
        os.makedirs(self.root, exist_ok=True)
        if self.is_users:
            self.untracked.look(self.status())

    def move_to(self, commit: str) -> None:
        """Show another commit of a pooled checkout, leaving the branch where it is."""
        if commit != self.head:
            self.start(commit, self._branch, self._branch_tip)

    def present_files(self) -> set[str]:
        """Return the tracked files, with our uncommitted additions and deletions."""
        gone = {path for path in self._written if not os.path.isfile(os.path.join(self.root, path))}
        is_same = self._written - gone <= self.files and gone.isdisjoint(self.files)
        return self.files if is_same else (self.files | self._written) - gone

    @staticmethod
    def data_folder_of(top: str) -> str:
        return f"{top}.data"

    def untracked_entries(self) -> list[str]:
        return entries_of(self.top, self._git(*UNTRACKED)) + self.submodules.untracked_entries()

    def keep_untracked(self) -> None:
        """Accept the present untracked files, so that only later ones count as a check's."""
        self.untracked.keep([])
        entries = self.untracked_entries()
        self.untracked.provided = tuple(os.path.relpath(path, self.root) for path in entries)
        status = self.status() if entries else Status("", "")
        self.untracked.keep(status.untracked)
        self.untracked.look(status)
        self.touch()

    def undo_tracked_changes(self) -> list[str]:
        """Put back the tracked files that differ from the commit, and return them."""
        status = self.status()
        if changed := sorted({*status.staged, *status.modified}):
            self.unhide()
            self._git("read-tree", "--reset", "-u", self.head)
        self.submodules.update()
        return changed

    @contextlib.contextmanager
    def showing(self, revision: str) -> Iterator[list[str]]:
        """Hold the files of a commit or tree for a while, and then undo what a check did to them.

        The list that this yields is filled, at the end, with the files that were changed. The
        operator's own checkout is never switched or restored, since their work may be in it.
        """
        self.wait_for_index()
        tree, altered = self._git("write-tree"), list[str]()
        changed = changed_paths(self.repo, tree, revision) if revision != tree else []
        assert not (changed and self.is_users)
        if changed:
            self._switch_files(revision, changed)
        try:
            yield altered
        finally:
            altered += self.altered_since(revision)
            if (changed or altered) and not self.is_users:
                self._switch_files(tree, [*changed, *altered])

    def _switch_files(self, revision: str, changed: list[str]) -> None:
        self._git("read-tree", "-u", "--reset", revision)
        self.submodules.update()
        self._index_stamp = stamp(self._index)
        self.untracked.forget_bytecode(changed, self.files)

    def staged_since(self, commit: str) -> list[str]:
        """Return the whole paths of the files in which the index differs from a commit."""
        return entries_of(
            self.top, self._git("diff-index", "--cached", "--name-only", "-z", commit)
        )

    def alternates(self) -> list[str]:
        """Return the folders of other repositories from which this one takes objects."""
        objects = os.path.join(self.common_dir, "objects")
        found = [os.path.join(source, "objects") for source in self.submodules.filled.values()]
        if os.path.exists(listing := os.path.join(objects, "info/alternates")):
            found += [os.path.join(objects, path) for path in read_text(listing).splitlines()]
        return found

    def restore_git_file(self, git_dir: str | None = None) -> None:
        """Point `.git` at the worktree's git folder. A command can have pointed it at its own."""
        marker = os.path.join(self.top, ".git")
        if self.git_dir == self.common_dir or not os.path.isdir(self.top):
            return
        wanted = os.fsencode(f"gitdir: {git_dir or self.git_dir}\n")
        with contextlib.suppress(AnchorError, OSError):
            if not os.path.islink(marker) and read_bytes(marker) == wanted:
                return
        remove_tree(marker)
        create_file(marker, wanted)

    def make_git_folder(self, folder: str) -> None:
        """Make a git folder for commands, with our objects, our HEAD and a copy of our index."""
        make_git_folder(folder, self.common_dir, self._git("rev-parse", "--show-object-format"))
        replace_file(f"{folder}/HEAD", f"{self.head}\n".encode())
        shutil.copy2(self._index, f"{folder}/index")

    @contextlib.contextmanager
    def private_git_folder(self) -> Iterator[str]:
        """Make a git folder in which an agent or a model can stash and commit, far from ours.

        Point a command at it with `restore_git_file`. We never run git there afterwards.
        """
        self.make_git_folder(folder := os.path.join(self.data_folder, "git"))
        if self._written:  # Our staged work shows there as ordinary changes.
            self._git("read-tree", "--reset", self.head, env={"GIT_INDEX_FILE": f"{folder}/index"})
        try:
            yield folder
        finally:
            self.restore_git_file()
            remove_tree(folder)

    @property
    def has_edits(self) -> bool:
        """Whether we have written files that are neither committed nor rolled back."""
        return bool(self._written)

    def status(self) -> Status:
        status = self._status_by_git()
        unchanged = self._as_checked_out(status.modified)
        # We put a submodule back whenever it matters, and a change to one is never committed.
        unchanged.update(map(self.repo.relative, self.submodules.filled))
        return replace(status, modified=[path for path in status.modified if path not in unchanged])

    def wrongly_modified(self) -> set[str]:
        """Return the files that git calls modified, though they are just as it wrote them."""
        return self._as_checked_out(self._status_by_git().modified)

    def _as_checked_out(self, paths: Collection[str]) -> set[str]:
        """Return which of these files are exactly what git would write for them.

        Git calls a file modified for ever if it was committed before an attribute that converts it,
        such as `text` for a file with CRLF, or `filter=lfs`.
        """
        places = {path: os.path.join(self.root, path) for path in paths if self.is_plain(path)}
        places = {path: place for path, place in places.items() if os.path.isfile(place)}
        if not places:
            return set()

        def is_same(place: str, copy: str) -> bool:
            if not os.path.isfile(copy) or os.path.islink(copy):
                return False
            has_same_mode = not (os.stat(place).st_mode ^ os.stat(copy).st_mode) & 0o100
            return has_same_mode and filecmp.cmp(place, copy, shallow=False)

        with tempfile.TemporaryDirectory(prefix="anchor-") as folder:
            flags = (f"--prefix={folder}/", "-z", "--stdin")
            with contextlib.suppress(GitError):  # It skips a file that has a conflict.
                self._git("checkout-index", *flags, stdin=self._list(places))
            copies = (os.path.join(folder, path) for path in self._from_top(places))
            return {p for p, copy in zip(places, copies, strict=True) if is_same(places[p], copy)}

    def _status_by_git(self) -> Status:
        self.wait_for_index()
        # Lets git refresh the index, or it would read every newly checked-out file each time.
        env = {"GIT_OPTIONAL_LOCKS": "0" if self.is_users else "1"}
        untracked = "all" if self.is_users else "normal"
        output = self._git(
            *STATUS, f"--untracked-files={untracked}", "--ignore-submodules=dirty", env=env
        )
        status = read_status(self.repo, output)
        if not self.is_users:
            return replace(status, untracked=self.untracked.not_kept(status.untracked))
        # In the operator's checkout, plans move and runs come and go all the time.
        return replace(
            status,
            modified=[path for path in status.modified if not path.startswith(".plans/")],
            ignored=[path for path in status.ignored if not path.startswith((".plans/", "var/"))],
        )

    def foreign(self, paths: Collection[str]) -> list[str]:
        """Return which of these are untracked files of the operator's, or of setup's making."""
        unknown = set(paths) - self.files - self._written
        if not self.is_users:
            unknown -= set(self.untracked.not_kept(list(unknown)))
        return [path for path in unknown if os.path.isfile(os.path.join(self.root, path))]

    def in_submodules(self, paths: Collection[str]) -> list[str]:
        """Return which of these lie inside a submodule. Only a submodule is a tracked folder."""

        def is_inside(path: str) -> bool:
            parts = path.split("/")
            above = {"/".join(parts[:depth]) for depth in range(1, len(parts))}
            tracked = (above & self.files) - self._written
            return any(os.path.isdir(os.path.join(self.root, folder)) for folder in tracked)

        return list(filter(is_inside, paths))

    def require_untouched(self) -> None:
        """Raise if someone changed the user's own checkout. Our edits must not overwrite theirs."""
        self.wait_for_index()
        if self.is_users and (altered := self.altered_since(None)):
            raise CheckoutDisturbed(f"{altered[0]} was changed in {self.root} during the run")

    def stage(self, paths: Collection[str]) -> str:
        """Record these files as they are now, and return the tree that a commit would have."""
        self.wait_for_index()
        self._written.update(paths)
        self.untracked.forget_bytecode(paths, self.files)
        if displaced := set(filter(self._is_displaced, paths)):
            self._git(
                "update-index", "--force-remove", "-z", "--stdin", stdin=self._list(displaced)
            )
        listing = self._list(path for path in paths if path not in displaced)
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listing)
        tree = self._git("write-tree")
        self._index_stamp = stamp(self._index)
        self._is_swept = False
        self.touch()
        return tree

    def _is_displaced(self, path: str) -> bool:
        """Return whether a folder or a pipe has taken the file's place, or a link its folder's."""
        place = os.path.normpath(os.path.join(self.root, path))
        folder = os.path.dirname(place)
        is_other = os.path.exists(place) and not (os.path.isfile(place) or os.path.islink(place))
        is_submodule = os.path.lexists(f"{place}/.git")
        return (is_other and not is_submodule) or os.path.realpath(folder) != folder

    def touch(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(self.activity_file)

    def altered_since(self, tree: str | None) -> list[str]:
        """List the tracked files that a check changed since `tree`, or since the last commit.

        New files are deleted, and are listed only if they are plans or `.env` files. Commits that
        the check made are undone, and their changes are listed.
        """
        if not self.is_users and stamp(self._index) != self._index_stamp:
            self.unhide()
        status = self.status()
        if not self.is_users and status.branch == DETACHED and status.head != self.head:
            self._git("update-ref", "--no-deref", "HEAD", self.head)
            status = self.status()
        if (status.head, status.branch) != (self.head, self._branch if self.is_users else DETACHED):
            raise CheckoutDisturbed(f"HEAD was moved in {self.repo.top} during the run")
        forbidden = self._sweep(status)
        staged = status.staged
        if tree:
            now = self._git("write-tree")
            staged = changed_paths(self.repo, tree, now) if now != tree else []
        return sorted({*status.modified, *staged, *forbidden})

    def unhide(self) -> None:
        """Clear the marks (assume-unchanged, skip-worktree) that hide a file from `git status`."""
        entries = self._git("ls-files", "-v", "-z").split("\0")[:-1]
        marked = ((entry[0], entry[2:]) for entry in entries if entry[0] != "H")
        # A sparse checkout marks the files that it leaves out.
        if hidden := [p for mark, p in marked if mark == "h" or os.path.lexists(f"{self.top}/{p}")]:
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                self._git("update-index", flag, "-z", "--stdin", stdin="\0".join([*hidden, ""]))

    def _sweep(self, status: Status) -> list[str]:
        self._is_swept = True
        if self.is_users:
            written, forbidden = self.untracked.look(status), list[str]()
        else:
            written, forbidden = self.untracked.tidy(status)
            forbidden += [p for p in (*written, *status.untracked) if p.startswith(".plans/")]
            if status.untracked or written:
                self.clean()
        if written:
            self.on_ignored_writes(written)
        return forbidden

    def commit(self, tree: str, message: str, parent: str) -> str:
        """Commit exactly this tree, and advance the branch unless someone else has moved it."""
        commit = commit_tree(self.origin, tree, [parent], message, self.identity, signed=self.signs)
        ref = f"refs/heads/{self._branch}"
        orders = f"update {ref} {commit} {self._branch_tip or '0' * len(commit)}\n"
        if not self.is_users:
            orders += f"option no-deref\nupdate HEAD {commit} {self.head}\n"
        try:
            self._git("update-ref", "-m", "anchor-tui", "--stdin", stdin=orders, env=self.identity)
        except GitError as error:
            raise branch_moved(self._branch, commit, error) from None
        self.head = self._branch_tip = commit
        self.files, self._written = self.present_files(), set()
        return commit

    def roll_back(self) -> str:
        """Undo whatever has happened since the last commit. Returns the diff of what we wrote."""
        if not self._is_swept and not self.is_users:  # its check was cut short
            self._sweep(self.status())
        diff = self.diff(self.head, self.stage(list(self._written))).lstrip()
        written, self._written = self._written, set()
        if not self.is_users:
            self.reset()
        elif written:
            new = written - self.files
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=self._list(new))
            for path in new:
                remove_file(os.path.join(self.root, path))
            if old := [f":(literal){path}" for path in self._from_top(written - new)]:
                self._git("restore", "--source=HEAD", "--staged", "--worktree", "--", *old)
        self.untracked.forget_bytecode(written, self.files)
        return diff

    def reset(self) -> None:
        self.unhide()
        self._git("read-tree", "--reset", "-u", self.head or "HEAD")
        self.submodules.update()
        self.clean()

    def clean(self) -> None:
        """Remove untracked files, except those that `setup` made."""
        paths = {*self.untracked.kept, *self.untracked.provided}
        kept = (f"--exclude=/{literal_rule(path)}" for path in self._from_top(paths))
        self._git("clean", "-ffdq", *kept)

    def unstaged_files(self) -> tuple[list[str], list[str], list[str]]:
        """Return the changed tracked files, the new ones, and new ignored ones but for caches."""
        status = self.status()
        new = self._new_files() if status.untracked else []
        return status.modified, new, self.untracked.newly_ignored(status)

    def _new_files(self) -> list[str]:
        others = self._git("ls-files", "--others", "--exclude-standard", "-z").split("\0")[:-1]
        # A repository of its own is listed as a folder.
        new = [self.repo.relative(p).rstrip("/") + ("/" if p.endswith("/") else "") for p in others]
        return self.untracked.not_kept(new)

    def write_files_of(self, tree: str) -> list[str]:
        """Write the files in which a tree differs from the last commit, and return them."""
        self.require_untouched()
        self.write_files(tree, paths := changed_paths(self.repo, self.head, tree))
        return paths

    def write_files(self, tree: str, paths: Collection[str]) -> None:
        if paths:
            specs = "".join(f":(literal){path}\0" for path in self._from_top(paths))
            flags = ("--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
            self._git("restore", f"--source={tree}", *flags, stdin=specs)

    def tree_with_files(self, paths: Collection[str]) -> str:
        """Return the index's tree with these files as they are now. The index stays as it is."""
        with tempfile.TemporaryDirectory(prefix="anchor-") as folder:
            env = {"GIT_INDEX_FILE": shutil.copy2(self._index, folder)}
            listing = self._list(path for path in paths if not self._is_displaced(path))
            flags = ("--add", "--remove", "--replace", "-z", "--stdin")
            self._git("update-index", *flags, stdin=listing, env=env)
            return self._git("write-tree", env=env)

    def stage_agent_work(self, is_scratch: Callable[[str], bool]) -> tuple[str, list[str]]:
        """Stage what an agent changed in a pooled checkout, and delete its other files.

        Return the tree, and every path that it wrote, ignored ones included, apart from caches and
        scratch.
        """
        status = self.status()
        new = [path for path in self._new_files() if not is_scratch(path)]
        written, _ = self.untracked.tidy(status, keep_output=False)
        ignored = [path for path in written if not is_scratch(path)]
        tree = self.stage([*status.modified, *(path for path in new if not path.endswith("/"))])
        self.clean()
        return tree, sorted({*changed_paths(self.repo, self.head, tree), *new, *ignored})

    def save_and_reset(self, keep: Callable[[str], None]) -> None:
        """Pass everything uncommitted to `keep` as a patch, and only then reset."""
        status = self.status()
        paths = "".join(f":(literal){path}\0" for path in self._from_top(status.untracked))
        self._git("update-index", "--remove", "-z", "--stdin", stdin=self._list(status.modified))
        if paths:
            self._git("add", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
        keep(self._git("diff-index", "--cached", "--patch", "--binary", "HEAD") + "\n")
        self.reset()
        self.untracked.forget_bytecode(status.dirty, self._tracked())
