"""Parse a patch into files, hunks and numbered lines."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from anchor_tui.engine.diff.words import pair_lines
from anchor_tui.engine.git.diff import FilePatch, hunk_range, split_patch
from anchor_tui.engine.git.repository import Repository

# Runs of a line's text, as their lengths and kinds. The kinds are those of `lexing`.
Syntax = list[tuple[int, str]]

_INDEX = re.compile(r"^index (\w+)\.\.(\w+)", re.M)
_NOT_A_FILE = re.compile(r"^(?:deleted file mode|(?:index|new).* 1[26]0000$)", re.M)
_NOISE = ("index ", "--- ", "+++ ", "similarity index ", "rename to ", "copy to ")
_PLAIN_WORDS = {"new file mode 100644": "new file", "deleted file mode 100644": "deleted"}


@dataclass(eq=False, slots=True)
class DiffLine:
    hunk: "Hunk" = field(repr=False)
    sign: str  # `+`, `-` or a space
    text: str
    old: int  # its number on each side; on a side that lacks it, the next line's
    new: int
    lacks_newline: bool = False
    syntax: Syntax | None = None  # None until `syntax.colour` has seen it

    @property
    def partner(self) -> "DiffLine | None":
        """The line that it replaces, or that replaces it."""
        return self.hunk.partners.get(self)

    @property
    def number(self) -> int:
        return self.old if self.sign == "-" else self.new


class Hunk:
    def __init__(self, file: "FileDiff", text: str) -> None:
        self.file = file
        self.heading, *rows = text.split("\n")
        self.lines: list[DiffLine] = []
        old, _, new, _ = hunk_range(self.heading)
        for row in rows:
            if (sign := row[:1] or " ") == "\\":
                self.lines[-1].lacks_newline = True
                continue
            self.lines.append(DiffLine(self, sign, row[1:], old, new))
            old += sign != "+"
            new += sign != "-"

    @cached_property
    def partners(self) -> dict[DiffLine, DiffLine]:
        found = {}
        for change in re.finditer(r"(?<!-)(-++)(\++)", "".join(line.sign for line in self.lines)):
            removed, added = (self.lines[slice(*change.span(side))] for side in (1, 2))
            for i, j in pair_lines([line.text for line in removed], [line.text for line in added]):
                found[removed[i]], found[added[j]] = added[j], removed[i]
        return found

    def pairs(self) -> list[tuple[DiffLine | None, DiffLine | None]]:
        """Return the old and the new line of each row, for showing side by side."""
        old = [line for line in reversed(self.lines) if line.sign != "+"]
        new = [line for line in reversed(self.lines) if line.sign != "-"]
        rows: list[tuple[DiffLine | None, DiffLine | None]] = []
        while old or new:
            if old and old[-1].sign == "-" and old[-1] not in self.partners:
                rows.append((old.pop(), None))
            elif new[-1].sign == "+" and new[-1] not in self.partners:
                rows.append((None, new.pop()))
            else:
                rows.append((old.pop(), new.pop()))
        return rows


class FileDiff:
    """One file's change. With `repo`, its whole text can be read, and paths are the project's."""

    def __init__(self, patch: FilePatch, repo: Repository | None = None) -> None:
        self.patch, self.repo = patch, repo
        paths = (patch.path, patch.old_path)
        self.path, self.old_path = map(repo.relative, paths) if repo else paths
        self.added = sum(hunk.count("\n+") for hunk in patch.hunks)
        self.removed = sum(hunk.count("\n-") for hunk in patch.hunks)
        self.facts = [_PLAIN_WORDS.get(h, h) for h in patch.header if not h.startswith(_NOISE)]
        header = "\n".join(patch.header)
        self.blobs = index.groups() if (index := _INDEX.search(header)) else ("", "")
        self.can_be_edited = not _NOT_A_FILE.search(header)  # not gone, a link or a submodule
        self.is_folded = False

    @cached_property
    def hunks(self) -> list[Hunk]:
        return [Hunk(self, text) for text in self.patch.hunks]

    def hide_whitespace(self, without: "FileDiff | None") -> None:
        """Take the hunks of the same change as `git diff -w` has it, and say what that hides."""
        left = without.added + without.removed if without else 0
        if left < self.added + self.removed and not self.patch.adds_hidden_text:
            self.patch = self.patch._replace(hunks=without.patch.hunks if without else [])
            self.facts.append("whitespace changes hidden" if left else "only whitespace changed")


def parse_patch(patch: str, repo: Repository | None = None) -> list[FileDiff]:
    return [FileDiff(file, repo) for file in split_patch(patch)]
