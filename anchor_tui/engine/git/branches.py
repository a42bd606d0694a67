"""Branches: the trunk names, the commit that new work starts from, and commit counts."""

import os
import re
import zlib
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.repository import (
    Repository,
    safe_name,
)

MAINLINES = ("main", "master")
INTEGRATIONS = ("dev", "develop")  # A new one gets the first name.
TRUNKS = (*MAINLINES, *INTEGRATIONS)
_LOCAL, _ORIGIN = "refs/heads/", "refs/remotes/origin/"


@dataclass(frozen=True, slots=True)
class Branch:
    name: str
    commit: str
    local: bool = True  # false if it exists only on `origin`, or not at all yet


def find_branch(repo: Repository, *names: str) -> Branch | None:
    return first_branch(branch_tips(repo, *names), *names)


def branch_tips(repo: Repository, *names: str) -> dict[str, str]:
    """Map each ref of these branches, local and on `origin`, to its tip. No names means all."""
    refs = _refs(names) or (_LOCAL, _ORIGIN)
    listing = git(repo.top, "for-each-ref", "--format=%(refname) %(objectname)", *refs)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def first_branch(tips: dict[str, str], *names: str) -> Branch | None:
    """Return the first of these that exists here, else the first that `origin` has."""
    for ref in _refs(names):
        if ref in tips:
            local = ref.startswith(_LOCAL)
            return Branch(ref.removeprefix(_LOCAL if local else _ORIGIN), tips[ref], local)
    return None


def _refs(names: tuple[str, ...]) -> list[str]:
    return [place + name for place in (_LOCAL, _ORIGIN) for name in names]


def find_mainline(repo: Repository) -> Branch:
    """Return `main` or `master`, else the remote's default branch, else the current one."""
    if branch := find_branch(repo, *MAINLINES):
        return branch
    for pointer, place in ((f"{_ORIGIN}HEAD", _ORIGIN), ("HEAD", _LOCAL)):
        ref = try_git(repo.top, "symbolic-ref", "--quiet", pointer)
        if ref and (branch := find_branch(repo, ref.removeprefix(place))):
            return branch
    if commit := try_git(repo.top, "rev-parse", "--verify", "--quiet", "HEAD"):
        return Branch("HEAD", commit)
    raise AnchorError(f"the repository at {repo.top} has no commit yet: commit your files first")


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
