"""The outline of a markdown file, found in one linear scan.

A full parser takes fifty times as long, which a board of 10,000 plans cannot afford.
"""

import functools
import re
from typing import NamedTuple

# Patterns open with a newline, not `^`, because `re` skips ahead quickly to a literal.
_FENCE = re.compile(r"\n[ \t]*+(?:(`{3,}+)[^`\n]*+(?![^\n])|(~{3,}))")
_HEADING = re.compile(r"\n(?=[ #=]|--) {0,3}(?:#[# \t].*|(==++|--++)[ \t]*+(?![^\n]))")
_NAME = re.compile(r"[\W\d_]*+([^(]*[^\W_])?")
_FRONT_MATTER = re.compile(r"\n+---[ \t]*\n(?=[#\w])(.*?)\n(?:---|\.\.\.)[ \t]*(?![^\n])", re.S)
_NOT_A_PARAGRAPH = re.compile(r"\s*(?:$|[-*+>|]\s|#|\d+[.)]\s)")
_ODD_SPACES = "[\u00a0\u2002-\u200a\u202f\u3000\u200b\ufeff]"


class Heading(NamedTuple):
    level: int
    text: str
    name: str  # lower-case, without a number, emphasis or a note in parentheses
    start: int
    end: int


class Outline:
    """Two views of one text with the same offsets, and its headings.

    `text` has comments blanked; `prose` has fenced code blanked too. Both gain a leading newline.
    """

    def __init__(self, source: str) -> None:
        self.text, self.prose = _blank_comments_and_fences("\n" + source)
        if not self.prose.isascii():
            self.prose = re.sub(_ODD_SPACES, " ", self.prose)
        matter = _FRONT_MATTER.match(self.prose)
        self.front_matter = matter[1] if matter else ""
        self.front_matter_end = matter.end() if matter else 0
        self.headings = _headings(self.prose, self.front_matter_end)
        self.names = [heading.name for heading in self.headings]

    def span(self, name: str) -> tuple[int, int] | None:
        """Return where the body of a section lies. `name` is lower-case; a `##` heading wins."""
        if name not in self.names:
            return None
        index = self.names.index(name)
        if self.headings[index].level != 2:
            named = (i for i, other in enumerate(self.names) if other == name)
            index = next((i for i in named if self.headings[i].level == 2), index)
        return self.body(index)

    def body(self, index: int) -> tuple[int, int]:
        """Return where the text under one of the headings lies."""
        level, start = self.headings[index].level, self.headings[index].end
        for later in map(self.headings.__getitem__, range(index + 1, len(self.headings))):
            if later.level == 2 or (level != 2 and later.level <= level):
                return start, later.start
        return start, len(self.text)

    def section(self, name: str) -> str | None:
        """Return a section's body with its code, as a reader sees it."""
        span = self.span(name)
        return self.text[span[0] : span[1]].strip() if span else None


def _headings(prose: str, start: int) -> list[Heading]:
    found = []
    has_hashes = "\n## " in prose
    for match in _HEADING.finditer(prose, start):
        if not (underline := match[1]):
            level, text, name = _read_heading(match[0])
            found.append(Heading(level, text, name, start=match.start(), end=match.end()))
            continue
        above = max(prose.rfind("\n", 0, match.start()), 0)
        line = prose[above + 1 : match.start()].strip()
        # A rule under a sentence or a field, or among `##` headings, is not meant as a heading.
        is_rule = underline[0] == "-" and (has_hashes or ":" in line or line.endswith("."))
        if not is_rule and not _NOT_A_PARAGRAPH.match(line):
            level = 1 if underline[0] == "=" else 2
            found.append(Heading(level, line, _section_name(line), above, match.end()))
    return found


@functools.lru_cache(maxsize=256)
def _read_heading(line: str) -> tuple[int, str, str]:
    line = line.strip()
    text = line.lstrip("#")
    level = len(line) - len(text)
    if (bare := text.rstrip("#")).endswith(" "):
        text = bare
    return level, text.strip(), _section_name(text)


def _section_name(heading: str) -> str:
    match = _NAME.match(heading)
    return " ".join(match[1].lower().split()) if match and match[1] else ""


def _blank_comments_and_fences(source: str) -> tuple[str, str]:
    openers = re.compile(f"{_FENCE.pattern}|<!--") if "<" in source else _FENCE
    comments: list[tuple[int, int]] = []
    hidden: list[tuple[int, int]] = []
    # For a kind of opener that once had no closer: the closers that remain.
    left: dict[str, list[tuple[int, int]]] = {}
    position = 0
    while match := openers.search(source, position):
        position = match.end()
        opener = match[1] or match[2] or "<!--"
        if (closers := left.get(opener[0])) is not None:
            while closers and closers[-1][0] < position:
                closers.pop()
            if not closers or closers[-1][1] < len(opener):
                continue
        if opener == "<!--" and _in_code_span(source, match.start()):
            continue
        closer = _closer(opener).search(source, position)
        if closer is None:
            left[opener[0]] = [] if opener == "<!--" else _longest_closers(source, opener[0])
            continue
        position = closer.end()
        hidden.append((match.start() + (opener != "<!--"), position))
        if opener == "<!--":
            comments.append(hidden[-1])
    return _blank(source, comments), _blank(source, hidden)


@functools.lru_cache(maxsize=32)
def _closer(opener: str) -> re.Pattern[str]:
    if opener == "<!--":
        return re.compile("-->")
    return re.compile(rf"\n[ \t]*{opener[0]}{{{len(opener)},}}[ \t]*(?![^\n])")


def _longest_closers(source: str, mark: str) -> list[tuple[int, int]]:
    """Return the start and length of each closer that is longer than all after it, last first."""
    found: list[tuple[int, int]] = []
    for closer in reversed(list(_closer(mark * 3).finditer(source))):
        if not found or closer[0].count(mark) > found[-1][1]:
            found.append((closer.start(), closer[0].count(mark)))
    return found


def _in_code_span(source: str, position: int) -> bool:
    line_so_far = source[max(position - 500, 0) : position].rpartition("\n")[2]
    return line_so_far.count("`") % 2 == 1


def _blank(source: str, spans: list[tuple[int, int]]) -> str:
    if not spans:
        return source
    pieces = []
    position = 0
    for start, end in spans:
        pieces += [source[position:start], " " * (end - start)]
        position = end
    return "".join(pieces) + source[position:]


def fenced(text: str, language: str = "", mark: str = "`") -> str:
    """Wrap text in a code fence that is longer than any fence inside it."""
    fence = mark * max([3, *(len(run) + 1 for run in re.findall(f"{mark}+", text))])
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"
