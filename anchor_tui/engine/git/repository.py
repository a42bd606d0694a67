"""Locate a repository and its worktrees."""

import contextlib
import functools
import os
import posixpath
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file, read_bytes, remove_tree
from anchor_tui.engine.git.command import GitError, git, try_git
from anchor_tui.engine.locks import locked

UNTRACKED = ("ls-files", "-z", "--others", "--directory")
OLDEST_GIT = (2, 31)  # for `rev-parse --path-format`
_COMMIT_ID = re.compile("[0-9a-f]{40,64}")
_remembered_git = functools.lru_cache(maxsize=4096)(git)


@dataclass(frozen=True, slots=True)
class Repository:
    """One checkout of a repository, seen from a folder in it."""

    top: str
    git_dir: str
    common_dir: str  # the same for all of a repository's worktrees
    prefix: str  # from the top to that folder: empty, or ending in a slash

    def seen_from(self, prefix: str) -> "Repository":
        return replace(self, prefix=prefix)

    def relative(self, path: str) -> str:
        """Return a path as git gives it, from the top, seen from the folder."""
        return posixpath.relpath(f"/{path}", f"/{self.prefix}") if self.prefix else path


def open_repository(folder: str) -> Repository:
    places = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
    try:
        answer = git(folder, "rev-parse", "--path-format=absolute", *places, env={"LC_ALL": "C"})
    except GitError as error:
        if "not a git repository" not in str(error):
            _require_recent_git()
            raise
        raise AnchorError(
            f"{folder} is not in a git repository: run `git init` there and commit your files"
        ) from None
    if not os.path.isabs(answer):  # An old git prints an option that it does not know.
        _require_recent_git()
    return Repository(*answer.split("\n"))


def _require_recent_git() -> None:
    version = git("/", "--version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        oldest = ".".join(map(str, OLDEST_GIT))
        raise GitError(f"{version} is too old: install git {oldest} or later") from None


def refuse_git_crypt(repo: Repository) -> None:
    """Raise if git-crypt guards any file. A worktree has no key, and would commit plain text."""
    pattern, files = "^[^#]*[[:space:]]filter=git-crypt", ":(glob)**/.gitattributes"
    if found := try_git(repo.top, "grep", "--cached", "-l", "-E", pattern, "--", files):
        raise AnchorError(
            f"{found.splitlines()[0]} has files encrypted by git-crypt, which is not supported\n"
            "a run's worktree can neither decrypt them nor encrypt a change to them"
        )


def make_git_folder(folder: str, source: str, object_format: str) -> None:
    """Make an empty git folder that has the objects and ignore rules of another, `source`."""
    remove_tree(folder)
    git("/", "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", folder)
    git(folder, "config", "core.bare", "false")
    create_file(f"{folder}/objects/info/alternates", os.fsencode(f"{source}/objects\n"))
    for name in ("info/exclude", "shallow"):
        with contextlib.suppress(FileNotFoundError):
            create_file(f"{folder}/{name}", read_bytes(f"{source}/{name}", 1 << 24))


def merge_base(repo: Repository, one: str, other: str) -> str | None:
    if one == other:
        return one
    # A name can move and a shallow clone can be deepened. Otherwise the answer never changes.
    are_ids = _COMMIT_ID.fullmatch(one) and _COMMIT_ID.fullmatch(other)
    is_fixed = are_ids and not os.path.exists(f"{repo.common_dir}/shallow")
    try:
        return (_remembered_git if is_fixed else git)(repo.top, "merge-base", one, other)
    except GitError:
        return None


def is_ancestor(repo: Repository, older: str, newer: str) -> bool:
    return merge_base(repo, older, newer) == older


def checkouts(repo: Repository) -> dict[str, str | None]:
    """Return each worktree's path, and its branch unless it is detached."""
    with worktrees_locked(repo):
        listing = git(repo.top, "worktree", "list", "--porcelain")
    found: dict[str, str | None] = {}
    for block in listing.strip().split("\n\n"):
        fields = {key: value for key, _, value in (s.partition(" ") for s in block.split("\n"))}
        found[fields["worktree"]] = fields.get("branch", "").removeprefix("refs/heads/") or None
    return found


def checked_out_in(repo: Repository, branch: str) -> str | None:
    return next((path for path, name in checkouts(repo).items() if name == branch), None)


@contextlib.contextmanager
def worktrees_locked(repo: Repository) -> Iterator[None]:
    """Lock the repository's worktrees. Git fails if it meets one that is still being made."""
    with locked(repo.common_dir, wait=600):
        yield


def has_gone(lock: str, seconds: float) -> bool:
    """Wait for one of git's lock files to go, and return whether it did."""
    deadline = time.monotonic() + seconds
    while os.path.exists(lock):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def untracked_entries(top: str) -> list[str]:
    """Return the whole paths of what a checkout holds beyond its index.

    A folder stands for its files.
    """
    return entries_of(top, git(top, *UNTRACKED))


def entries_of(top: str, listing: str) -> list[str]:
    return [os.path.join(top, path.rstrip("/")) for path in listing.split("\0")[:-1]]


def safe_name(text: str, extra: str = "") -> str:
    """Make text safe as a folder or branch name. `extra` lists further characters to keep."""
    return re.sub(rf"[^A-Za-z0-9._{extra}-]+", "-", text)


def is_in_commit(repo: Repository, commit: str, path: str) -> bool:
    name = posixpath.normpath(repo.prefix + path)
    return try_git(repo.top, "cat-file", "-e", f"{commit}:{name}") is not None
