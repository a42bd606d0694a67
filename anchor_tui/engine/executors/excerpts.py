"""Cut parts out of a file: a range of lines, a definition, or the lines that a text is about."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

_WORD = re.compile(r"\w{3,}")
_LINES_BEFORE, _LINES_AFTER = 8, 24
_MOST_PLACES = 6
_MOST_DEFINITION_LINES, _MOST_DEFINITION_CHARACTERS = 120, 5000

DEFINING_WORDS = "def|class|module|function|fn|func|fun|struct|enum|trait|interface|type"
_DEFINITION = re.compile(
    r"\s*+(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|abstract|final"
    r"|async|unsafe|override|get|set) )*+"
    rf"(?:(?:{DEFINING_WORDS})\*? (?:\([^)]*\) )?(?:self\.)?(\w+)"
    r"|(?<![ \t]{2})(?:const|let|var) (\w+)"
    r"|(?<![ \t])([A-Z_][A-Z0-9_]+)(?::[^=]+)? = "
    r"|(?!(?:if|for|while|switch|catch|return|else|new|await)\b)(?:[\w<>\[\],]+[ *]+){0,3}"
    r"(\w+) ?\([^;'\"]*\)(?:[^;()=]{0,60})\{\s*$)"
)
_TEST_CALL = re.compile(r"\s*(?:it|test)(?:\.\w+)?[( ]['\"`\[]")
_HOLDS_OTHERS = re.compile(r"\b(?:class|module) \w")
_ABOVE = re.compile(r"\s*(?:@|#|//|/\*|\*)")  # a decorator or a comment
_CONTINUES = re.compile(r"\s*(?:[)\]}{]|end\b|where\b)")


class Excerpt(NamedTuple):
    path: str
    first: int  # line numbers, from 1
    last: int
    total: int
    text: str

    def overlaps(self, other: "Excerpt") -> bool:
        return self.path == other.path and self.first <= other.last and other.first <= self.last


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def line_range(path: str, lines: list[str], first: int, last: int, room: int) -> Excerpt | None:
    """Return whole lines from `first`, as far towards `last` as `room` characters go."""
    kept = []
    for line in lines[first - 1 : last]:
        if (room := room - len(line) - 1) < 0:
            break
        kept.append(line)
    last = first + len(kept) - 1
    return Excerpt(path, first, last, len(lines), "\n".join(kept) + "\n") if kept else None


def defined_name(line: str) -> str | None:
    """Return the function, method, class, type or constant that a line begins to define."""
    found = _DEFINITION.match(line[:300])
    return found[found.lastindex or 0] if found else None


def definitions(path: str, text: str, names: Collection[str]) -> Iterator[tuple[str, Excerpt]]:
    """Yield each definition of one of these names, with the comments above it."""
    lines = split_lines(text)
    for at, line in enumerate(lines):
        if any(name in line for name in names) and (name := defined_name(line) or "") in names:
            first = at
            while first > max(at - _LINES_AFTER, 0) and _ABOVE.match(lines[first - 1]):
                first -= 1
            last = _end_of_block(lines, at)
            if re.search(rf"\b(?:class|module) {name}", line):  # Its methods are named apart.
                last = min(last, at + _LINES_AFTER)
            if part := line_range(path, lines, first + 1, last, _MOST_DEFINITION_CHARACTERS):
                yield name, part


def cut_into_definitions(path: str, text: str) -> Iterator[tuple[str, Excerpt]]:
    """Yield each definition or test, up to the next one, with the line that names it."""
    lines = split_lines(text)
    starts = [n for n, line in enumerate(lines) if defined_name(line) or _TEST_CALL.match(line)]
    for at, following in pairwise([*starts, len(lines)]):
        # A definition within a function is shown with it, and a class without its methods.
        last = _end_of_block(lines, at)
        last = min(last, following) if _HOLDS_OTHERS.search(lines[at]) else last
        if part := line_range(path, lines, at + 1, last, _MOST_DEFINITION_CHARACTERS):
            yield lines[at], part


def _end_of_block(lines: list[str], start: int) -> int:
    """Return the number of a definition's last line, judging by indentation."""
    depth, last = _indent(lines[start]), start
    for at in range(start + 1, min(len(lines), start + _MOST_DEFINITION_LINES)):
        if lines[at].strip():
            if _indent(lines[at]) < depth + (not _CONTINUES.match(lines[at])):
                break
            last = at
    return last + 1


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def relevant_parts(path: str, text: str, about: str, room: int) -> list[Excerpt]:
    """Return the lines around the words of `about` that are rarest in the file, else its start."""
    lines, wanted = split_lines(text), set(_WORD.findall(about.lower()))
    words = [wanted.intersection(_WORD.findall(line.lower())) for line in lines]
    uses = Counter(word for found in words for word in found)
    scores = {n: sum(len(w) / uses[w] for w in found) for n, found in enumerate(words, 1) if found}
    best = max(scores.values(), default=0)
    places = sorted((n for n in scores if scores[n] >= best / 8), key=lambda n: -scores[n])
    parts: list[Excerpt] = []
    for place in places[:_MOST_PLACES] or [1]:
        if any(part.first <= place <= part.last for part in parts):
            continue
        first = max([1, place - _LINES_BEFORE, *(p.last + 1 for p in parts if p.last < place)])
        last = min([place + _LINES_AFTER, *(p.first - 1 for p in parts if p.first > place)])
        if (part := line_range(path, lines, first, last, room)) and part.last >= place:
            parts.append(part)
            room -= len(part.text)
    return sorted(parts)
