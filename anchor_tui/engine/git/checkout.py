"""The working tree that a run edits, checks and commits in.

In a large repository only `git status` is slow, so a step calls it once. Everything else names its
paths, or compares trees.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator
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
from anchor_tui.engine.git.base import changed_paths
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.exclude import literal_rule
from anchor_tui.engine.git.repository import UNTRACKED, Repository, entries_of
from anchor_tui.engine.git.settle import start_settling
from anchor_tui.engine.git.state import STATUS, Status, read_status, stamp
from anchor_tui.engine.git.strays import Strays
from anchor_tui.engine.git.tree import CheckoutDisturbed, WorkingTree, branch_moved

TOOL_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "anchor-tui"), ("EMAIL", "anchor-tui@localhost"))
}
DETACHED = "(detached)"


class Checkout(WorkingTree):
    """A pooled checkout is ours to clean. In a `borrowed` one we undo only what we wrote."""

    def __init__(self, repo: Repository, *, borrowed: bool = False) -> None:
        super().__init__(repo)
        self.top, self.prefix, self.borrowed = repo.top, repo.prefix, borrowed
        # Outside the worktree: borrowed environments, caches, and the home of `setup`.
        self.data_folder = self.data_folder_of(repo.top)
        self.lock_file = os.path.join(repo.git_dir, "anchor-tui-run")
        self.git_dir, self.common_dir = repo.git_dir, repo.common_dir
        # Names the run that holds a pooled checkout. Its time is when that run last wrote here.
        self.sign_of_life = os.path.join(repo.git_dir, "anchor-tui-holder")
        self.strays = Strays(self.root, repo.git_dir)
        self.on_strays: Callable[[list[str]], None] = lambda _: None  # ignored files a check wrote
        self.head = ""
        self.files: set[str] = set()  # tracked at `head`
        self._branch = ""
        self._branch_tip: str | None = None
        self._written: set[str] = set()
        self.identity: dict[str, str] = {}
        self._index = os.path.join(repo.git_dir, "index")
        self._index_stamp = ""  # as we left it
        self._is_swept = True
        self._settling: subprocess.Popen[bytes] | None = None

    @property
    def is_filled(self) -> bool:
        return os.path.exists(self._index)

    def fill(self) -> None:
        """Write the files of a worktree that was made without them."""
        self._git("read-tree", "--reset", "-u", "HEAD")
        self.strays.look(Status("", ""))
        self._settling = start_settling(self._repo.top)

    def wait_until_settled(self) -> None:
        if self._settling:
            self._settling.wait()

    def start(self, commit: str, branch: str, branch_tip: str | None) -> None:
        """Go to `commit`. Commits will advance `branch`, which we last saw at `branch_tip`."""
        if not self.borrowed:
            if (old := self._git("rev-parse", "HEAD")) != commit:
                self.wait_until_settled()
                # Forced, since the commit may track a file that setup made.
                self._git("checkout", "--quiet", "--force", "--detach", commit)
                if any(p.endswith(".gitignore") for p in changed_paths(self._repo, old, commit)):
                    self.strays.look(self.status())
        elif branch_tip is None:
            self._git("switch", "--quiet", "--create", branch, commit)
        else:
            self._git("switch", "--quiet", branch)
            self._git("merge", "--quiet", "--ff-only", commit)
        self.head, self._branch = commit, branch
        self._branch_tip = commit if self.borrowed else branch_tip
        self.identity = self.identity or self._missing_identity()
        self.files = self._tracked()
        os.makedirs(self.root, exist_ok=True)
        if self.borrowed:
            self.strays.look(self.status())

    @staticmethod
    def data_folder_of(top: str) -> str:
        return f"{top}.data"

    def untracked_entries(self) -> list[str]:
        return entries_of(self.top, self._git(*UNTRACKED))

    def keep_untracked(self) -> None:
        """Take what is here now as supplied, so that only later files count as a check's."""
        self.strays.keep([])
        status = self.status() if self.untracked_entries() else Status("", "")
        self.strays.keep(status.untracked)
        self.strays.look(status)
        self.show_life()

    def undo_tracked_changes(self) -> list[str]:
        """Put back the tracked files that differ from the commit, and return them."""
        status = self.status()
        if changed := sorted({*status.staged, *status.modified}):
            self.unhide()
            self._git("read-tree", "--reset", "-u", self.head)
        return changed

    @contextlib.contextmanager
    def showing(self, commit: str) -> Iterator[None]:
        """Have another commit's files in place of the staged ones, for a while."""
        tree = self._git("write-tree")
        changed = changed_paths(self._repo, tree, commit)
        # In a checkout of the operator's, git refuses rather than overwrite their work.
        if self.borrowed:
            with contextlib.suppress(GitError):
                self._git("update-index", "-q", "--refresh")
        self._switch_files(tree, commit, changed)
        try:
            yield
        finally:
            self._switch_files(commit, tree, changed)

    def _switch_files(self, old: str, new: str, changed: list[str]) -> None:
        self._git("read-tree", "-u", *(("-m", old) if self.borrowed else ("--reset",)), new)
        self.strays.forget_bytecode(changed, self.files)

    def staged_since(self, commit: str) -> list[str]:
        """The whole paths of the files in which the index differs from a commit."""
        return entries_of(
            self.top, self._git("diff-index", "--cached", "--name-only", "-z", commit)
        )

    def alternates(self) -> list[str]:
        """The folders of other repositories from which this one takes objects."""
        objects = os.path.join(self.common_dir, "objects")
        if not os.path.exists(listing := os.path.join(objects, "info/alternates")):
            return []
        return [os.path.join(objects, path) for path in read_text(listing).splitlines()]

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

    @contextlib.contextmanager
    def private_git_folder(self) -> Iterator[str]:
        """Give an agent a git folder of its own, so that it can commit without reaching ours."""
        remove_tree(folder := os.path.join(self.data_folder, "git"))
        object_format = self._git("rev-parse", "--show-object-format")
        git(
            "/",
            "init",
            "--quiet",
            "--bare",
            "--template=",
            f"--object-format={object_format}",
            folder,
        )
        git(folder, "config", "core.bare", "false")
        create_file(
            f"{folder}/objects/info/alternates", os.fsencode(f"{self.common_dir}/objects\n")
        )
        replace_file(f"{folder}/HEAD", f"{self.head}\n".encode())
        shutil.copy2(self._index, f"{folder}/index")
        for name in ("info/exclude", "shallow"):
            with contextlib.suppress(FileNotFoundError):
                create_file(f"{folder}/{name}", read_bytes(f"{self.common_dir}/{name}", 1 << 24))
        self.restore_git_file(folder)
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
        self.wait_until_settled()
        # Lets git refresh the index, or it would read every newly checked-out file each time.
        env = {"GIT_OPTIONAL_LOCKS": "0" if self.borrowed else "1"}
        untracked = "all" if self.borrowed else "normal"
        output = self._git(
            *STATUS, f"--untracked-files={untracked}", "--ignore-submodules=dirty", env=env
        )
        status = read_status(self._repo, output)
        if not self.borrowed:
            return replace(status, untracked=self.strays.not_kept(status.untracked))
        # In the operator's checkout, plans move and runs come and go all the time.
        return replace(
            status,
            modified=[path for path in status.modified if not path.startswith(".plans/")],
            ignored=[path for path in status.ignored if not path.startswith((".plans/", "var/"))],
        )

    def foreign(self, paths: Collection[str]) -> list[str]:
        """Which of these are untracked files of the operator's, or of setup's making."""
        unknown = set(paths) - self.files - self._written
        if not self.borrowed:
            unknown -= set(self.strays.not_kept(list(unknown)))
        return [path for path in unknown if os.path.isfile(os.path.join(self.root, path))]

    def require_untouched(self) -> None:
        """A person may be typing in a borrowed checkout, and our edits must not land on theirs."""
        self.wait_until_settled()
        if self.borrowed and (altered := self.altered_since(None)):
            raise CheckoutDisturbed(f"{altered[0]} was changed in {self.root} during the run")

    def stage(self, paths: Collection[str]) -> str:
        """Record these files as they are now, and return the tree that a commit would have."""
        self.wait_until_settled()
        self._written.update(paths)
        self.strays.forget_bytecode(paths, self.files)
        if displaced := set(filter(self._is_displaced, paths)):
            self._git(
                "update-index", "--force-remove", "-z", "--stdin", stdin=self._list(displaced)
            )
        listing = self._list(path for path in paths if path not in displaced)
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listing)
        tree = self._git("write-tree")
        self._index_stamp = stamp(self._index)
        self._is_swept = False
        self.show_life()
        return tree

    def _is_displaced(self, path: str) -> bool:
        """Whether a folder has taken the file's place, or a link that of its folder."""
        place = os.path.normpath(os.path.join(self.root, path))
        folder = os.path.dirname(place)
        is_folder = os.path.isdir(place) and not os.path.islink(place)
        is_submodule = os.path.lexists(f"{place}/.git")
        return (is_folder and not is_submodule) or os.path.realpath(folder) != folder

    def show_life(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(self.sign_of_life)

    def altered_since(self, tree: str | None) -> list[str]:
        """The tracked files that a check changed since `tree` was staged, or since the last commit.

        Files that it added are swept away. Of those, and of ignored files, only plans and
        environment files are returned. Commits that it made are undone and judged by their content.
        """
        if not self.borrowed and stamp(self._index) != self._index_stamp:
            self.unhide()
        status = self.status()
        if not self.borrowed and status.branch == DETACHED and status.head != self.head:
            self._git("update-ref", "--no-deref", "HEAD", self.head)
            status = self.status()
        if (status.head, status.branch) != (self.head, self._branch if self.borrowed else DETACHED):
            raise CheckoutDisturbed(f"HEAD was moved in {self._repo.top} during the run")
        forbidden = self._sweep(status)
        staged = status.staged
        if tree:
            now = self._git("write-tree")
            staged = changed_paths(self._repo, tree, now) if now != tree else []
        return sorted({*status.modified, *staged, *forbidden})

    def unhide(self) -> None:
        """`git status` passes over a file that is marked as unchanged."""
        entries = self._git("ls-files", "-v", "-z").split("\0")[:-1]
        marked = ((entry[0], entry[2:]) for entry in entries if entry[0] != "H")
        # A sparse checkout marks the files that it leaves out.
        if hidden := [p for mark, p in marked if mark == "h" or os.path.lexists(f"{self.top}/{p}")]:
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                self._git("update-index", flag, "-z", "--stdin", stdin="\0".join([*hidden, ""]))

    def _sweep(self, status: Status) -> list[str]:
        self._is_swept = True
        if self.borrowed:
            written, forbidden = self.strays.look(status), list[str]()
        else:
            written, forbidden = self.strays.tidy(status)
            forbidden += [p for p in (*written, *status.untracked) if p.startswith(".plans/")]
            if status.untracked or written:
                self.clean()
        if written:
            self.on_strays(written)
        return forbidden

    def commit(self, tree: str, message: str) -> str:
        """Commit exactly this tree, and advance the branch unless someone else has moved it."""
        commit = self._git("commit-tree", "-p", self.head, tree, stdin=message, env=self.identity)
        ref = f"refs/heads/{self._branch}"
        orders = f"update {ref} {commit} {self._branch_tip or '0' * len(commit)}\n"
        if not self.borrowed:
            orders += f"option no-deref\nupdate HEAD {commit} {self.head}\n"
        try:
            self._git("update-ref", "-m", "anchor-tui", "--stdin", stdin=orders, env=self.identity)
        except GitError as error:
            raise branch_moved(self._branch, commit, error) from None
        self.head = self._branch_tip = commit
        self.files -= self._written
        self.files |= {p for p in self._written if os.path.isfile(os.path.join(self.root, p))}
        self._written = set()
        return commit

    def roll_back(self) -> str:
        """Undo whatever has happened since the last commit. Returns the diff of what we wrote."""
        if not self._is_swept and not self.borrowed:  # its check was cut short
            self._sweep(self.status())
        diff = self.diff(self.head, self.stage(list(self._written))).lstrip()
        written, self._written = self._written, set()
        if not self.borrowed:
            self.reset()
        elif written:
            new = written - self.files
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=self._list(new))
            for path in new:
                remove_file(os.path.join(self.root, path))
            if old := [f":(literal){path}" for path in self._from_top(written - new)]:
                self._git("restore", "--source=HEAD", "--staged", "--worktree", "--", *old)
        self.strays.forget_bytecode(written, self.files)
        return diff

    def reset(self) -> None:
        self.unhide()
        self._git("read-tree", "--reset", "-u", self.head or "HEAD")
        self.clean()

    def clean(self) -> None:
        """Remove untracked files, but for those that setup made."""
        kept = (f"--exclude=/{literal_rule(path)}" for path in self._from_top(self.strays.kept))
        self._git("clean", "-ffdq", *kept)

    def _missing_identity(self) -> dict[str, str]:
        try:
            self._git("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT")
        except GitError:
            return TOOL_IDENTITY
        return {}
