"""Questions about a repository: where it is, its branches, and who has them checked out."""

import contextlib
import os
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import GitError, git, try_git
from anchor_tui.engine.locks import locked

_LOCAL, _ORIGIN = "refs/heads/", "refs/remotes/origin/"
UNTRACKED = ("ls-files", "-z", "--others", "--directory")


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
        """A path as git gives it, from the top, seen from the folder."""
        return posixpath.relpath(f"/{path}", f"/{self.prefix}") if self.prefix else path


@dataclass(frozen=True, slots=True)
class Branch:
    name: str
    commit: str
    local: bool = True  # false if only `origin` has it, or nobody yet


def open_repository(folder: str) -> Repository:
    places = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
    try:
        answer = git(folder, "rev-parse", "--path-format=absolute", *places, env={"LC_ALL": "C"})
    except GitError as error:
        if "not a git repository" not in str(error):
            raise
        raise AnchorError(
            f"{folder} is not in a git repository: run `git init` there and commit your files"
        ) from None
    return Repository(*answer.split("\n"))


def find_branch(repo: Repository, *names: str) -> Branch | None:
    return first_branch(branch_tips(repo, *names), *names)


def branch_tips(repo: Repository, *names: str) -> dict[str, str]:
    """By ref, here and on `origin`. With no names, of every branch."""
    refs = _refs(names) or (_LOCAL, _ORIGIN)
    listing = git(repo.top, "for-each-ref", "--format=%(refname) %(objectname)", *refs)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def first_branch(tips: dict[str, str], *names: str) -> Branch | None:
    """The first of these that exists here, else the first that `origin` has."""
    for ref in _refs(names):
        if ref in tips:
            local = ref.startswith(_LOCAL)
            return Branch(ref.removeprefix(_LOCAL if local else _ORIGIN), tips[ref], local)
    return None


def _refs(names: tuple[str, ...]) -> list[str]:
    return [place + name for place in (_LOCAL, _ORIGIN) for name in names]


def find_mainline(repo: Repository) -> Branch:
    """`main` or `master`, else the remote's default branch, else the current one."""
    if branch := find_branch(repo, "main", "master"):
        return branch
    for pointer, place in ((f"{_ORIGIN}HEAD", _ORIGIN), ("HEAD", _LOCAL)):
        ref = try_git(repo.top, "symbolic-ref", "--quiet", pointer)
        if ref and (branch := find_branch(repo, ref.removeprefix(place))):
            return branch
    if commit := try_git(repo.top, "rev-parse", "--verify", "--quiet", "HEAD"):
        return Branch("HEAD", commit)
    raise AnchorError(f"the repository at {repo.top} has no commit yet: commit your files first")


def merge_base(repo: Repository, one: str, other: str) -> str | None:
    return one if one == other else try_git(repo.top, "merge-base", one, other)


def checkouts(repo: Repository) -> dict[str, str | None]:
    """Each worktree's path, and its branch unless it is detached."""
    with worktrees_locked(repo):
        listing = git(repo.top, "worktree", "list", "--porcelain")
    found: dict[str, str | None] = {}
    for block in listing.strip().split("\n\n"):
        fields = {key: value for key, _, value in (s.partition(" ") for s in block.split("\n"))}
        found[fields["worktree"]] = fields.get("branch", "").removeprefix(_LOCAL) or None
    return found


def checked_out_in(repo: Repository, branch: str) -> str | None:
    return next((path for path, name in checkouts(repo).items() if name == branch), None)


@contextlib.contextmanager
def worktrees_locked(repo: Repository) -> Iterator[None]:
    """Git fails if it comes across a worktree that another process is still making."""
    with locked(repo.common_dir, wait=600):
        yield


def untracked_entries(top: str) -> list[str]:
    """The whole paths of what a checkout holds beyond its index. A folder stands for its files."""
    return entries_of(top, git(top, *UNTRACKED))


def entries_of(top: str, listing: str) -> list[str]:
    return [os.path.join(top, path.rstrip("/")) for path in listing.split("\0")[:-1]]


def safe_name(text: str, extra: str = "") -> str:
    """Text as a folder or branch name. `extra` lists further characters to keep."""
    return re.sub(rf"[^A-Za-z0-9._{extra}-]+", "-", text)


def feature_branch(slug: str) -> str:
    prefix = next((p for p in ("feature/", "feat/") if slug.startswith(p)), "")
    parts = safe_name(slug.removeprefix(prefix), "/").split("/")
    parts = [re.sub(r"\.{2,}|\.(?=lock$)", "-", part.strip(".-")) for part in parts]
    name = "/".join(filter(None, parts))
    if not name or any(character.isalnum() and not character.isascii() for character in slug):
        # Otherwise every plan with a Chinese name would share one branch.
        name = f"{name or 'plan'}-{zlib.crc32(os.fsencode(slug)):08x}"
    return (prefix or "feature/") + name
