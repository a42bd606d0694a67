"""Compare commits by the edits that each makes to the lines of one base."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.git.diff import patches_by_commit, read_patch
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import tree_changes

_MOST_PATHS = 500  # on one command line
_MOST_COMMITS = 200  # of those that changed the work's files, oldest first
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? ")


class _Edit(NamedTuple):
    """A change to a file of the base. For one that has no lines, the numbers are 0."""

    start: int
    length: int
    text: str

    def meets(self, other: "_Edit") -> bool:
        """Whether `other` changes the lines that this replaces, or the place where it inserts."""
        end, others_end = self.start + self.length, other.start + other.length
        if self.length:
            return bool(other.length) and self.start < others_end and other.start < end
        return other.start - bool(other.length) <= self.start <= others_end


_Edits = defaultdict[str, set[_Edit]]  # by path


def has_had_edits(repo: Repository, trunk: str, base: str, tip: str) -> bool:
    """Return whether a commit of `trunk` has every edit from `base` to `tip`, not since undone."""
    paths = _pathspecs(repo, base, tip)
    wanted, present = _edits(repo, base, [tip, trunk], paths)
    # Usually the trunk has changed other lines of these files.
    if not all(_meet(edits, present[path]) for path, edits in wanted.items()):
        return False
    listed = git(repo.top, "rev-list", "--reverse", f"{base}..{trunk}", "--", *paths).split()
    return any(
        all(edits <= made[path] for path, edits in wanted.items())
        for made in (present, *_edits(repo, base, listed[:_MOST_COMMITS], paths))
    )


def is_undone(repo: Repository, trunk: str, base: str, tip: str) -> bool:
    """Return whether every line that was edited from `base` to `tip` is as in `base` on `trunk`."""
    wanted, present = _edits(repo, base, [tip, trunk], _pathspecs(repo, base, tip))
    return bool(wanted) and not any(_meet(edits, present[path]) for path, edits in wanted.items())


def is_reverted(repo: Repository, trunk: str, commits: list[Commit]) -> bool:
    """Return whether `trunk` has undone these commits, whatever its messages say."""
    work = [c for c in commits if c.parents and tree_changes(repo, c.parents[0], c.id)]
    return bool(work) and all(is_undone(repo, trunk, c.parents[0], c.id) for c in work)


def _meet(edits: Collection[_Edit], others: Collection[_Edit]) -> bool:
    return any(edit.meets(other) for edit in edits for other in others)


def _pathspecs(repo: Repository, base: str, tip: str) -> list[str]:
    changes = tree_changes(repo, base, tip)
    return [f":(literal){change.path}" for change in changes] if len(changes) <= _MOST_PATHS else []


def _edits(repo: Repository, base: str, commits: list[str], paths: list[str]) -> list[_Edits]:
    """For each commit, map each path to the edits that turn the base's file into the commit's."""
    flags = ("--stdin", "--always", "--no-renames", "--full-index", "-U0", "--", *paths)
    pairs = "".join(f"{commit} {base}\n" for commit in commits)
    found = []
    for _, files in patches_by_commit(read_patch(repo.top, *flags, stdin=pairs)):
        found.append(edits := _Edits(set))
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
