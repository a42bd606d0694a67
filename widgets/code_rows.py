"""Lay out a diff's lines: numbers, syntax, changed words and matches, wrapped to a width."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, cast

from rich.cells import cell_len, chop_cells

from anchor_tui.engine.diff.hidden import revealed
from anchor_tui.engine.diff.model import DiffLine
from anchor_tui.engine.diff.syntax import LONGEST_LINE
from anchor_tui.engine.diff.words import Ranges, changed_words
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import Layers, Line

Side = Literal["old", "new"]

_TAB = 4
_LINE_TONES: dict[str, tuple[Tone, ...]] = {"+": ("added",), "-": ("removed",), " ": ()}
_WORD_TONES: dict[str, Tone] = {"+": "added-word", "-": "removed-word"}
_SIGN_TONES: dict[str, Tone] = {"+": "good", "-": "bad", " ": "muted"}


class CodeRow(NamedTuple):
    """One line, or an old and a new one side by side.

    A very long line takes several of these, so that only the part in view is laid out.
    """

    sides: tuple[DiffLine | None, ...]
    digits: int  # of the widest line number
    start: int = 0  # in the text
    is_unnoticed: bool = False

    @property
    def lines(self) -> list[DiffLine]:
        return [line for line in self.sides if line]

    def line_on(self, side: Side) -> DiffLine:
        """Return the line on that side, or else the only one."""
        return self.lines[0 if side == "old" else -1]

    def has(self, query: re.Pattern[str]) -> bool:
        return any(line and _matches(query, line.text, self.start) for line in self.sides)


def lay_out_code(
    row: CodeRow, width: int, query: re.Pattern[str] | None = None, cursor: Side | None = None
) -> list[Line]:
    """`cursor` is the side whose line number is highlighted."""
    if len(row.sides) == 1:
        return [Line(spans) for spans in _side(row, 0, width, query, bool(cursor))]
    lit = cursor and (0 if (cursor == "old" and row.sides[0]) or not row.sides[1] else 1)
    widths = ((width - 1) // 2, width // 2)
    left, right = (_side(row, n, widths[n], query, lit == n) for n in (0, 1))
    for rows, room in zip((left, right), widths, strict=True):
        rows += [[(" " * room, ())]] * (max(len(left), len(right)) - len(rows))
    return [Line([*old, ("│", "rule"), *new]) for old, new in zip(left, right, strict=True)]


def _side(
    row: CodeRow, index: int, width: int, query: re.Pattern[str] | None, is_lit: bool
) -> list[list[Layers]]:
    line = row.sides[index]
    if not line or (row.start and row.start >= len(line.text)):
        return []
    under, number = _LINE_TONES[line.sign], line.old if row.sides[1:] and not index else line.number
    flag = "?" if row.is_unnoticed and line.sign != " " else " "
    label = f"{number:>{row.digits}}{flag}{line.sign}"
    onward = "↪".rjust(len(label))
    tones: tuple[Tone, ...] = ("current",) if is_lit else (_SIGN_TONES[line.sign], *under)
    code = _code(line, row.start, max(width - len(label), 8), query, line.syntax is not None)
    return [[(onward if n or row.start else label, tones), *spans] for n, spans in enumerate(code)]


@functools.lru_cache(maxsize=1024)
def _code(
    line: DiffLine, start: int, width: int, query: re.Pattern[str] | None, is_coloured: bool
) -> list[list[Layers]]:
    text, under = line.text[start : start + LONGEST_LINE], _LINE_TONES[line.sign]
    spans: list[Layers] = []
    at = 0
    for length, kind in (line.syntax or ()) if is_coloured and not start else ():
        spans.append((text[at : at + length], (cast(Tone, kind), *under)))
        at += length
    spans.append((text[at:], ("plain", *under)))
    if line.partner:
        old, new = (line, line.partner) if line.sign == "-" else (line.partner, line)
        words = _changed_words(old, new)[line is new]
        spans = _marked(spans, [(i - start, j - start) for i, j in words], _WORD_TONES[line.sign])
    if query:
        spans = _marked(spans, _matches(query, line.text, start), "match")
    if line.lacks_newline and start + LONGEST_LINE >= len(line.text):
        spans += [(" ", under), ("no newline at end of file", ("badge",))]
    rows = chopped(visible(spans), width)
    for row in rows:
        row.append((" " * (width - sum(cell_len(text) for text, _ in row)), under))
    return rows


@functools.lru_cache(maxsize=256)
def _changed_words(old: DiffLine, new: DiffLine) -> tuple[Ranges, Ranges]:
    return changed_words(old.text, new.text)


def _matches(query: re.Pattern[str], text: str, start: int) -> Ranges:
    """Return the matches that begin in the part of the text from `start`, measured from there."""
    found = query.finditer(text, start, start + LONGEST_LINE + len(query.pattern))
    return [(m.start() - start, m.end() - start) for m in found if m.start() < start + LONGEST_LINE]


def with_matches(spans: list[Layers], query: re.Pattern[str] | None) -> list[Layers]:
    text = "".join(text for text, _ in spans)
    return _marked(spans, [m.span() for m in query.finditer(text)], "match") if query else spans


def _marked(spans: list[Layers], ranges: Ranges, tone: Tone) -> list[Layers]:
    """Put a tone on top of these ranges of the text. They are in order, and do not overlap."""
    if not ranges:
        return spans
    edges = [edge for pair in reversed(ranges) for edge in reversed(pair)]
    marked: list[Layers] = []
    at = 0
    for text, tones in spans:
        while text:
            while edges and edges[-1] <= at:
                edges.pop()
            size = min(edges[-1] - at, len(text)) if edges else len(text)
            marked.append((text[:size], (*tones, tone) if len(edges) % 2 else tones))
            text, at = text[size:], at + size
    return marked


def visible(spans: Iterable[Layers]) -> list[Layers]:
    """Expand tabs, and replace each control or invisible character by its name."""
    shown: list[Layers] = []
    column = 0
    for raw, tones in spans:
        text = (" " * column + raw).expandtabs(_TAB)[column:] if "\t" in raw else raw
        column = (column + len(text)) % _TAB
        shown += [(run, ("badge",) if is_name else tones) for run, is_name in revealed(text) if run]
    return shown


def chopped(spans: Sequence[Layers], width: int) -> list[list[Layers]]:
    """Wrap at any character."""
    rows: list[list[Layers]] = [[]]
    used = 0
    for text, tones in spans:
        if used + (size := cell_len(text)) <= width:
            rows[-1].append((text, tones))
            used += size
            continue
        # Pad with spaces for what the row already holds, so that the first piece is wrapped to fit
        # after it.
        first, *rest = chop_cells(" " * used + text, width)
        rows[-1].append((first[used:], tones))
        rows += [[(piece, tones)] for piece in rest]
        used = cell_len(rest[-1] if rest else first)
    return rows
