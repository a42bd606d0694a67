"""Branches: their names, tips and upstreams, and commit counts."""

import os
import re
import shlex
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.repository import (
    Repository,
    safe_name,
)

MAINLINES = ("main", "master")
INTEGRATIONS = ("dev", "develop")  # A new one gets the first name.
TRUNKS = (*MAINLINES, *INTEGRATIONS)
BRANCH_PREFIXES = ("feature/", "fix/", "bugfix/")  # of a plan's branch
_WORK_PREFIXES = (*BRANCH_PREFIXES, "agent/")
_LOCAL, _REMOTES, _ORIGIN = "refs/heads/", "refs/remotes/", "refs/remotes/origin/"
_LONGEST_FILE_NAME = 255


class Upstream(NamedTuple):
    name: str  # such as `origin/main`
    commit: str  # as last fetched


@dataclass(frozen=True, slots=True)
class Branch:
    name: str
    commit: str
    local: bool = True  # false if it exists only on `origin`
    upstream: Upstream | None = None  # the branch that it tracks, else its namesake on `origin`

    @property
    def refs(self) -> list[str]:
        own = (_LOCAL if self.local else _ORIGIN) + self.name
        return [own, _REMOTES + self.upstream.name] if self.upstream else [own]

    @property
    def on_remote(self) -> str | None:
        """Its commit on the remote, as last fetched."""
        if self.upstream:
            return self.upstream.commit
        return None if self.local else self.commit


def find_branch(repo: Repository, *names: str) -> Branch | None:
    return first_branch(read_refs(repo, *names), *names)


def read_refs(repo: Repository, *names: str) -> dict[str, Branch]:
    """Read these branches, local and on any remote, by their refs. No names means all."""
    patterns = [place + name for place in (_LOCAL, f"{_REMOTES}*/") for name in names]
    shape = "--format=%(refname) %(objectname) %(upstream)"
    listing = git(repo.top, "for-each-ref", shape, *(patterns or (_LOCAL, _REMOTES)))
    rows = [line.split(" ") for line in listing.split("\n") if line]
    tips, found = {ref: tip for ref, tip, _ in rows}, {}
    for ref, tip, tracked in rows:
        if ref.startswith(_ORIGIN):
            found[ref] = Branch(ref.removeprefix(_ORIGIN), tip, local=False)
        elif ref.startswith(_LOCAL):
            name = ref.removeprefix(_LOCAL)
            # A branch made from `origin/main` tracks that, though it is not a copy of it.
            is_copy = tracked.startswith(_REMOTES) and tracked.split("/", 3)[-1] == name
            theirs = tracked if is_copy else _ORIGIN + name
            upstream = Upstream(theirs[len(_REMOTES) :], tips[theirs]) if theirs in tips else None
            found[ref] = Branch(name, tip, upstream=upstream)
    return found


def first_branch(refs: dict[str, Branch], *names: str) -> Branch | None:
    """Return the first of these that exists here, else the first that `origin` has."""
    wanted = (place + name for place in (_LOCAL, _ORIGIN) for name in names)
    return next((refs[ref] for ref in wanted if ref in refs), None)


def find_mainline(repo: Repository) -> Branch:
    """Return `main` or `master`, else the remote's default branch, else the current one."""
    if branch := find_branch(repo, *MAINLINES):
        return branch
    default = try_git(repo.top, "symbolic-ref", "--quiet", f"{_ORIGIN}HEAD")
    if default and (branch := find_branch(repo, default.removeprefix(_ORIGIN))):
        return branch
    # A plan's branch can be the current one, and work must not land there.
    others = [name for name in local_branches(repo) if not name.startswith(_WORK_PREFIXES)]
    current = try_git(repo.top, "branch", "--show-current")
    name = others[0] if len(others) == 1 else current
    if name and (branch := find_branch(repo, name)):
        return branch
    if commit := try_git(repo.top, "rev-parse", "--verify", "--quiet", "HEAD"):
        return Branch("HEAD", commit)
    raise AnchorError(f"the repository at {repo.top} has no commit yet: commit your files first")


def require_free_name(repo: Repository, name: str) -> None:
    """Raise if git could not make the branch. It cannot have both `a` and `a/b`."""
    if len(os.fsencode(name.rpartition("/")[2] + ".lock")) > _LONGEST_FILE_NAME:
        raise AnchorError(f"{name} is too long for a branch's name: shorten it")
    shape, top = "--format=%(refname:lstrip=2)", _LOCAL + name.partition("/")[0]
    for other in git(repo.top, "for-each-ref", shape, top).split("\n"):
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise AnchorError(
                f"git cannot have a branch {name} beside the branch {other}\n"
                f"rename that one: git branch -m {shlex.quote(other)} NEW-NAME"
            )


def feature_branch(slug: str) -> str:
    prefix = next((p for p in ("feature/", "feat/") if slug.startswith(p)), "")
    parts = safe_name(slug.removeprefix(prefix), "/").split("/")
    parts = [re.sub(r"\.{2,}|\.(?=lock$)", "-", part.strip(".-")) for part in parts]
    name = "/".join(filter(None, parts))
    if not name or any(character.isalnum() and not character.isascii() for character in slug):
        # Otherwise every plan with a Chinese name would share one branch.
        name = f"{name or 'plan'}-{zlib.crc32(os.fsencode(slug)):08x}"
    return (prefix or "feature/") + name


def local_tip(repo: Repository, branch: str) -> str | None:
    return try_git(repo.top, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")


def local_branches(repo: Repository) -> dict[str, str]:
    """Map each local branch to its tip."""
    shape = "--format=%(refname:lstrip=2) %(objectname)"
    listing = git(repo.top, "for-each-ref", shape, "refs/heads/")
    return dict(line.split(" ") for line in listing.split("\n") if line)


def commits_ahead(repo: Repository, target: str, tips: list[str]) -> dict[str, int]:
    """Count each tip's commits that `target` lacks, in one walk of the history."""
    wanted = "".join(f"{commit}\n" for commit in (f"^{target}", *tips))
    rows = git(repo.top, "rev-list", "--parents", "--stdin", stdin=wanted).splitlines()
    graph = {commit: parents for commit, *parents in map(str.split, rows)}
    graph = {commit: [p for p in parents if p in graph] for commit, parents in graph.items()}
    counts: dict[str, int] = {}
    for commit in filter(graph.__contains__, tips):
        line = []
        while commit not in counts and len(graph[commit]) == 1:
            line.append(commit)
            commit = graph[commit][0]
        if commit not in counts:
            counts[commit] = _reachable(graph, commit)
        counts.update((c, n) for n, c in enumerate(reversed(line), counts[commit] + 1))
    return {tip: counts.get(tip, 0) for tip in tips}


def _reachable(graph: dict[str, list[str]], commit: str) -> int:
    seen, waiting = {commit}, [commit]
    while waiting:
        for parent in graph[waiting.pop()]:
            if parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    return len(seen)
