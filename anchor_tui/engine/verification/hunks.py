"""List a change's hunks of source, and build the tree in which one of them is undone."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.diff import hunk_range, read_patch, split_patch
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import ABSENT, Entry, tree_with, write_blob
from anchor_tui.engine.verification.source_lines import (
    code_by_line,
    has_same_code,
    has_syntax_error,
    with_tests_of,
)
from anchor_tui.engine.verification.testfiles import may_hold_both

_BLOBS = re.compile(r"^index (\w+)\.\.(\w+)", re.M)
_RAW_ROW = re.compile(r":(\d+) (\d+) (\w+) (\w+) (?:R\d+\0[^\0]+|\w+)\0([^\0]+)\0")
_SUBMODULE = "160000"
_MOST_TOGETHER = 4  # hunks


class Hunk(NamedTuple):
    """The numbers of its heading in a diff with no context."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int

    @property
    def old_lines(self) -> slice:
        return _lines(self.old_start, self.old_count)

    @property
    def new_lines(self) -> slice:
        return _lines(self.new_start, self.new_count)


class ChangedFile:
    def __init__(
        self, repo: Repository, name: str, old: Entry, new: Entry, hunks: list[Hunk]
    ) -> None:
        """`name` is the file's path from the top of the repository, after any rename."""
        self._repo, self._name, self._old, self._new = repo, name, old, new
        self.path, self.hunks = repo.relative(name), hunks

    def source_hunks(self) -> list[Hunk]:
        """Leave out those that change only comments, blank space or the file's own tests."""
        old, new = (code_by_line(self.path, text) for text in self._texts)

        def is_source(hunk: Hunk) -> bool:
            if [*filter(None, old[hunk.old_lines])] == [*filter(None, new[hunk.new_lines])]:
                return False
            return not (
                may_hold_both(self.path)
                and has_same_code(self.path, self._texts[1], self._text_without([hunk]))
            )

        return list(filter(is_source, self.hunks))

    def undo(self, tree: str, hunk: Hunk) -> str | None:
        """Return the new tree with a hunk undone, or None if that only breaks the file's syntax.

        A hunk that cannot go alone, as a `try:` cannot, takes its nearest neighbours with it.
        """
        new = self._texts[1]
        texts = (with_tests_of(self.path, self._text_without(g), new) for g in self._groups(hunk))
        if not has_syntax_error(self.path, new):
            texts = (text for text in texts if not has_syntax_error(self.path, text))
        if (text := next(texts, None)) is None:
            return None
        entry = self._old
        if self._new != ABSENT and (text or self._old != ABSENT):
            entry = Entry(self._new.mode, write_blob(self._repo, text).id)
        return tree_with(self._repo, tree, {self._name: entry})

    def _groups(self, hunk: Hunk) -> Iterator[list[Hunk]]:
        place = self.hunks.index(hunk)
        for size in range(1, min(_MOST_TOGETHER, len(self.hunks)) + 1):
            for first in range(min(place, len(self.hunks) - size), max(place - size, -1), -1):
                yield self.hunks[first : first + size]

    def _text_without(self, hunks: Sequence[Hunk]) -> str:
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in self._texts)
        for hunk in reversed(hunks):
            new[hunk.new_lines] = old[hunk.old_lines]
        # A line that ended its file without a newline may now have others after it.
        return "".join([*(line.removesuffix("\n") + "\n" for line in new[:-1]), *new[-1:]])

    @functools.cached_property
    def _texts(self) -> tuple[str, str]:
        return self._read(self._old), self._read(self._new)

    def _read(self, entry: Entry) -> str:
        """Unlike `read_blob`, keep every byte."""
        if entry == ABSENT:
            return ""
        return git(self._repo.top, "cat-file", "--batch", stdin=entry.id).partition("\n")[2]


def changed_files(repo: Repository, old: str, new: str) -> list[ChangedFile]:
    """List the files that have hunks. A binary file, a mere rename or a new mode has none."""
    # Hunks are matched to files by their blobs, since a patch may quote a file's name.
    hunks: dict[tuple[str, ...], list[Hunk]] = {}
    for patch in split_patch(read_patch(repo.top, "-U0", "--full-index", old, new)):
        if blobs := _BLOBS.search("\n".join(patch.header)):
            hunks[blobs.groups()] = [Hunk(*hunk_range(hunk)) for hunk in patch.hunks]
    rows = _RAW_ROW.findall(git(repo.top, "diff-tree", "-r", "-M", "-z", old, new))
    return [
        ChangedFile(repo, name, _entry(old_mode, old_id), _entry(new_mode, new_id), found)
        for old_mode, new_mode, old_id, new_id, name in rows
        if (found := hunks.get((old_id, new_id))) and _SUBMODULE not in (old_mode, new_mode)
    ]


def _entry(mode: str, blob: str) -> Entry:
    return ABSENT if mode == ABSENT.mode else Entry(mode, blob)


def _lines(start: int, count: int) -> slice:
    """A side with no lines gives the number of the line before them."""
    return slice(start - 1, start - 1 + count) if count else slice(start, start)
