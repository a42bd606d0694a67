"""Recognise a branch whose work reached the trunk in other commits: squashed, or rebased."""

import functools
import re
from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple

from anchor_tui.engine.git.branches import Branch
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.commits import list_commits
from anchor_tui.engine.git.diff import patches_by_commit, read_patch
from anchor_tui.engine.git.repository import Repository, is_ancestor, merge_base
from anchor_tui.engine.git.trees import Entry, tree_changes
from anchor_tui.engine.plans.trailers import GREP, Trailers, read_trailers, standing_steps

_MOST_PATHS = 500  # on one command line
_MOST_COMMITS = 200  # of those that changed the branch's files, oldest first
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? ")


class _Edit(NamedTuple):
    """A change to a file of the base. For one that has no lines, the numbers are 0."""

    start: int
    length: int
    text: str

    def meets(self, other: "_Edit") -> bool:
        return self.start <= other.start + other.length and other.start <= self.start + self.length


def has_work(
    repo: Repository,
    branch: Branch | None,
    delivered: str | None,
    trunk: str,
    base: str | None = None,
) -> bool:
    """Return whether `trunk` has a plan's work, whether merged, squashed or rebased.

    The branch may be gone, as after a pull request. Give `base`, the merge base, if it is known.
    """
    tip = branch.commit if branch else delivered
    if not (tip and (base := base or merge_base(repo, tip, trunk))):
        return False
    if base == tip or _has_same_changes(repo, trunk, base, tip):
        return True
    # Someone may have added to the pull request before it was merged.
    pushed = branch.on_remote if branch else None
    has_grown = pushed and pushed != tip and is_ancestor(repo, tip, pushed)
    if has_grown and has_work(repo, None, pushed, trunk):
        return True
    # A commit that was amended by hand keeps its trailers, so they would no longer describe it.
    return tip == delivered and _has_same_steps(repo, trunk, base, tip)


@functools.lru_cache(maxsize=1024)
def _has_same_changes(repo: Repository, trunk: str, base: str, tip: str) -> bool:
    """Return whether the trunk has, at some commit since `base`, had every edit of the branch."""
    theirs = _changed_files(repo, base, trunk)
    ours = {change.path: change.new for change in tree_changes(repo, base, tip)}
    if not (ours and ours.keys() <= theirs.keys()):
        return False
    if ours.items() <= theirs.items():
        return True
    paths = [f":(literal){path}" for path in ours] if len(ours) <= _MOST_PATHS else []
    wanted, present = _edits(repo, base, [tip, trunk], paths)
    # Usually the trunk has changed other lines of these files, or has reverted the work.
    for path, edits in wanted.items():
        if not any(edit.meets(other) for edit in edits for other in present[path]):
            return False
    listed = git(repo.top, "rev-list", "--reverse", f"{base}..{trunk}", "--", *paths).split()
    return any(
        all(edits <= made[path] for path, edits in wanted.items())
        for made in (present, *_edits(repo, base, listed[:_MOST_COMMITS], paths))
    )


def _has_same_steps(repo: Repository, trunk: str, base: str, tip: str) -> bool:
    """Return whether the trunk's messages since `base` name each step that the branch has.

    This recognises work that was edited on its way, as when a conflict was resolved.
    """
    landed = _steps_since(repo, base, trunk)
    if not (landed and _changed_files(repo, base, trunk)):
        return False
    steps = [read_trailers(c.message) for c in list_commits(repo, [tip], [base], "--no-merges")]
    return bool(steps) and all(steps) and Counter(chain(*steps)) <= landed


@functools.lru_cache(maxsize=64)
def _changed_files(repo: Repository, base: str, trunk: str) -> dict[str, Entry]:
    return {change.path: change.new for change in tree_changes(repo, base, trunk)}


@functools.lru_cache(maxsize=64)
def _steps_since(repo: Repository, base: str, trunk: str) -> Counter[Trailers]:
    return Counter(one for _, one in standing_steps(list_commits(repo, [trunk], [base], *GREP)))


def _edits(
    repo: Repository, base: str, commits: list[str], paths: list[str]
) -> list[defaultdict[str, set[_Edit]]]:
    """For each commit, map each path to the edits that turn the base's file into the commit's."""
    flags = ("--stdin", "--always", "--no-renames", "--full-index", "-U0", "--", *paths)
    pairs = "".join(f"{commit} {base}\n" for commit in commits)
    found = []
    for _, files in patches_by_commit(read_patch(repo.top, *flags, stdin=pairs)):
        found.append(edits := defaultdict[str, set[_Edit]](set))
        for file in files:
            for hunk in file.hunks:
                numbers = _HUNK.match(hunk)
                assert numbers
                start, length = int(numbers[1]), int(numbers[2] or 1)
                edits[file.path].add(_Edit(start, length, hunk.partition("\n")[2]))
            # A header names a binary file's content, and a change of mode.
            facts = (line for line in file.header if not file.hunks or line.startswith("new mode"))
            edits[file.path].update(_Edit(0, 0, line) for line in facts)
    return found
