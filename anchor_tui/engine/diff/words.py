"""Find which added line replaces which removed one, and which of their words differ."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

Ranges = list[tuple[int, int]]

_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\w+|\s+|.", re.S)
_LINES_AHEAD = 16  # how far a line's replacement is looked for
_CHARACTERS_COMPARED = 400  # The time to compare grows with the square of this.
_LEAST_ALIKE = 0.4


def pair_lines(removed: Sequence[str], added: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indexes, in order. Lines between those that are alike are paired in turn."""
    old = new = 0
    for i, j in _alike(removed, added) if len(removed) + len(added) > 2 else ():
        yield from zip(range(old, i), range(new, j), strict=False)
        yield i, j
        old, new = i + 1, j + 1
    yield from zip(range(old, len(removed)), range(new, len(added)), strict=False)


def _alike(removed: Sequence[str], added: Sequence[str]) -> Iterator[tuple[int, int]]:
    old, new = (
        [set(_WORD.findall(text, 0, _CHARACTERS_COMPARED)) for text in side]
        for side in (removed, added)
    )
    start = 0
    for i, words in enumerate(old):
        ahead = new[start : start + _LINES_AHEAD] if words else []
        scores = [_likeness(words, other) for other in ahead]
        if (best := max(scores, default=0)) < _LEAST_ALIKE:
            continue
        j = start + scores.index(best)
        if best == 1 or all(_likeness(later, new[j]) <= best for later in old[i + 1 : i + 4]):
            yield i, j
            start = j + 1


def _likeness(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other))


def changed_words(old: str, new: str) -> tuple[Ranges, Ranges]:
    """Return the ranges that differ in each line, or none if the lines have little in common."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    before, after = (
        _TOKEN.findall(s[head : len(s) - tail][:_CHARACTERS_COMPARED]) for s in (old, new)
    )
    changes = [(head, len(old) - tail, head, len(new) - tail)]
    if max(len(old), len(new)) - head - tail <= _CHARACTERS_COMPARED:
        a, b = (list(accumulate(map(len, side), initial=head)) for side in (before, after))
        steps = SequenceMatcher(str.isspace, before, after, autojunk=False).get_opcodes()
        changes = [(a[i], a[j], b[k], b[m]) for step, i, j, k, m in steps if step != "equal"]
    gone = _joined(old, [change[:2] for change in changes])
    come = _joined(new, [change[2:] for change in changes])
    changed = sum(len(s[i:j].strip()) for s, side in ((old, gone), (new, come)) for i, j in side)
    if changed > (1 - _LEAST_ALIKE) * (len(old.strip()) + len(new.strip())):
        return [], []
    return gone, come


def _shared_start(one: str, other: str) -> int:
    """Return the length of the whole words with which both begin."""
    sizes = range(1, min(len(one), len(other)) + 1)
    size = bisect_left(sizes, True, key=lambda n: one[:n] != other[:n])
    if _WORD.match(one, size) or _WORD.match(other, size):
        part = _WORD.match(one[max(size - _CHARACTERS_COMPARED, 0) : size][::-1])
        size -= part.end() if part else 0
    return size


def _joined(text: str, ranges: Ranges) -> Ranges:
    """Drop empty ranges, and join those with only spaces between them."""
    joined: Ranges = []
    for start, end in ranges:
        if start < end and joined and not text[joined[-1][1] : start].strip():
            joined[-1] = (joined[-1][0], end)
        elif start < end:
            joined.append((start, end))
    return joined
