"""The parts of a long file that a task is most likely about."""

import re
from collections import Counter
from typing import NamedTuple

_WORD = re.compile(r"\w{3,}")
_LINES_BEFORE, _LINES_AFTER = 8, 24
_MOST_PLACES = 6


class Excerpt(NamedTuple):
    path: str
    first: int  # line numbers, from 1
    last: int
    total: int
    text: str


def line_range(path: str, lines: list[str], first: int, last: int, room: int) -> Excerpt | None:
    """Whole lines from `first`, as far towards `last` as `room` characters go."""
    kept = []
    for line in lines[first - 1 : last]:
        if (room := room - len(line) - 1) < 0:
            break
        kept.append(line)
    last = first + len(kept) - 1
    return Excerpt(path, first, last, len(lines), "\n".join(kept) + "\n") if kept else None


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def relevant_parts(path: str, text: str, about: str, room: int) -> list[Excerpt]:
    """The lines around the words of `about` that are rarest in the file, else its start."""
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
        if part := line_range(path, lines, first, last, room):
            parts.append(part)
            room -= len(part.text)
    return sorted(parts)
