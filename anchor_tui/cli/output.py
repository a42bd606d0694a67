"""Everything that a command prints passes through here."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING
from unicodedata import combining, east_asian_width

import ujson

from anchor_tui.engine.text import literal, one_line

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.dispatch import Notice


_BATCH = 16
# The standard encoder drops to pure Python when it indents: ten times slower on a large board.
_indented = partial(ujson.dumps, indent=2, escape_forward_slashes=False)
_has_reported = False


def prepare_streams() -> None:
    global _has_reported
    _has_reported = False
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def say(text: str) -> None:
    sys.stdout.write(literal(text) + "\n")
    sys.stdout.flush()


def say_heading(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    sys.stdout.write(f"\x1b[1m{literal(text)}\x1b[0m\n" if bold else literal(text) + "\n")


def warn(text: str) -> None:
    sys.stderr.write(literal(text) + "\n")


def say_json(value: object) -> None:
    """Print a value as JSON.

    An iterator inside it is printed as a list, in batches, to save memory.
    """
    iterators: list[Iterator[object]] = []
    global _has_reported
    _has_reported = True

    def set_aside(items: Iterator[object]) -> str:
        iterators.append(items)
        return "\0"

    first, *rest = _indented(value, default=set_aside).split('"\\u0000"', len(iterators))
    for items, following in zip(iterators, rest, strict=True):
        sys.stdout.write(first)
        line = first.rpartition("\n")[2]
        _write_list(items, "\n" + line.removesuffix(line.lstrip()))
        first = following
    sys.stdout.write(first + "\n")


def say_error_as_json(message: str) -> None:
    """Print the error, unless a report came before it: two values would make neither readable."""
    if not _has_reported:
        sys.stdout.write(json_line({"error": message}) + "\n")


def _write_list(items: Iterator[object], new_line: str) -> None:
    lead = "["
    while batch := list(islice(items, _BATCH)):
        sys.stdout.write(lead + _indented(batch)[1:-2].replace("\n", new_line))
        lead = ","
    sys.stdout.write("[]" if lead == "[" else new_line + "]")


def json_line(value: object) -> str:
    return ujson.dumps(value, separators=(", ", ": "), escape_forward_slashes=False)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as aligned lines. No cell can break its line."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def say_notice(notice: "Notice") -> None:
    if notice.kind != "sending":
        warn(f"[fleet] {notice.text}")
