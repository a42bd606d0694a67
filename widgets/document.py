"""A pane for long text and diffs, in which nothing is cut off or hidden."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from textual.message import Message

from anchor_tui.engine.git.diff import split_patch
from anchor_tui.engine.text import has_hidden
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import Line, Lines, Span, folded

_WHEEL_ROWS = 3

Place = tuple[int, int]  # a passage's index, and a row within it

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_NOISE = ("index ", "--- ", "+++ ", "similarity index ", "rename to ", "copy to ")
_TONES: dict[str, Tone] = {"+": "good", "-": "bad", "\\": "warn"}


class Passage(NamedTuple):
    """One line of text, wrapped onto as many rows as it needs.

    Prose breaks between words, and code anywhere.
    """

    text: str
    tone: Tone = "plain"
    margin: Span = ("", "plain")
    is_code: bool = False


class Document(Lines, can_focus=True):
    class Moved(Message):
        """Posted when the passage on the first row may have changed."""

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._passages: Sequence[Passage] = ()
        self._top: Place = (0, 0)

    @property
    def top(self) -> int:
        """The passage on the first row."""
        return self._top[0]

    def show_passages(self, passages: Sequence[Passage], *, keep_place: bool = False) -> None:
        if passages != self._passages:
            self._passages = passages
            self.go_to(min(self.top, len(passages) - 1) if keep_place else 0)

    def go_to(self, passage: int) -> None:
        self._top = (max(passage, 0), 0)
        self.redraw()
        self.post_message(self.Moved())

    def draw(self) -> list[Line]:
        places = list(itertools.islice(self._onward(self._top), self.size.height + 1))
        has_more = len(places) > self.size.height
        share = f"↓ {places[-1][0] * 100 // len(self._passages)}%" if has_more else ""
        if share != (self.border_subtitle or ""):
            self.border_subtitle = share
        return [self._rows(passage)[row] for passage, row in places[: self.size.height]]

    def on_resize(self) -> None:
        self._top = (self.top, 0)

    def move(self, rows: int) -> None:
        """Scroll down by `rows`, or up if it is negative, stopping at either end."""
        if rows > 0:
            places = list(itertools.islice(self._onward(self._top), rows + self.size.height))
            places = places[: max(len(places) - self.size.height, 0) + 1]
        else:
            places = list(itertools.islice(self._backward(self._top), -rows))
        self._top = places[-1] if places else self._top
        self.redraw()
        self.post_message(self.Moved())

    def action_up(self) -> None:
        self.move(-1)

    def action_down(self) -> None:
        self.move(1)

    def action_left(self) -> None:
        self.screen.focus_previous()

    def action_page_up(self) -> None:
        self.move(1 - self.size.height)

    def action_page_down(self) -> None:
        self.move(self.size.height - 1)

    def action_top(self) -> None:
        self.go_to(0)

    def action_bottom(self) -> None:
        self._top = (len(self._passages), 0)
        self.move(-self.size.height)

    def on_mouse_scroll_up(self) -> None:
        self.move(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(_WHEEL_ROWS)

    def _onward(self, start: Place) -> Iterator[Place]:
        for passage in range(start[0], len(self._passages)):
            for row in range(start[1] if passage == start[0] else 0, len(self._rows(passage))):
                yield passage, row

    def _backward(self, end: Place) -> Iterator[Place]:
        yield from ((end[0], row) for row in reversed(range(end[1])))
        for passage in reversed(range(end[0])):
            yield from ((passage, row) for row in reversed(range(len(self._rows(passage)))))

    def _rows(self, passage: int) -> list[Line]:
        return _lay_out(self._passages[passage], self.size.width)


@functools.lru_cache(maxsize=512)
def _lay_out(passage: Passage, width: int) -> list[Line]:
    indent = cell_len(passage.margin[0])
    room = max(width - indent, 8)
    spans = revealed(passage.text.expandtabs(4), passage.tone)
    if passage.is_code:
        rows, onward = _chopped(spans, room), "↪".rjust(indent)
    else:
        words = "".join(text for text, _ in spans)
        rows, onward = [[(row.rstrip(), passage.tone)] for row in folded(words, room)], " " * indent
    margins: Iterator[Span] = itertools.chain([passage.margin], itertools.repeat((onward, "muted")))
    return [Line([margin, *row]) for margin, row in zip(margins, rows, strict=False)]


def revealed(text: str, tone: Tone) -> list[Span]:
    """Return the text with each control or invisible character replaced by its name."""
    if not has_hidden(text):
        return [(text, tone)]
    return [
        ("".join(map(_name, run)), "badge") if is_hidden else ("".join(run), tone)
        for is_hidden, run in itertools.groupby(text, has_hidden)
    ]


def _name(character: str) -> str:
    code = ord(character)
    if code < 0x20 or code == 0x7F:
        return f"^{chr(code ^ 0x40)}"
    is_stray_byte = 0xDC80 <= code <= 0xDCFF  # how Python keeps a byte that is not UTF-8
    return f"<0x{code - 0xDC00:02X}>" if is_stray_byte else f"<U+{code:04X}>"


def _chopped(spans: list[Span], width: int) -> list[list[Span]]:
    rows: list[list[Span]] = [[]]
    used = 0
    for text, tone in spans:
        # Pad with spaces for what the row already holds, so that the first piece is wrapped to fit
        # after it.
        first, *rest = chop_cells(" " * used + text, width) or [""]
        rows[-1].append((first[used:], tone))
        rows += [[(piece, tone)] for piece in rest]
        used = cell_len(rest[-1] if rest else first)
    return rows


class ParsedDiff(NamedTuple):
    passages: list[Passage]
    files: list[int]  # where each file's heading is


def diff_passages(patch: str) -> ParsedDiff:
    passages: list[Passage] = []
    files = []
    for file in split_patch(patch):
        lines = [passage for hunk in file.hunks for passage in _hunk(hunk)]
        added, removed = (sum(line.tone == tone for line in lines) for tone in ("good", "bad"))
        facts = (line for line in file.header if not line.startswith(_NOISE))
        files.append(len(passages) + 1)
        passages += [
            Passage(""),
            Passage(f"{file.path}  +{added:,} −{removed:,}", "strong", ("▍", "info")),
            *(Passage(fact, "warn", (" ", "plain")) for fact in facts),
            *lines,
        ]
    return ParsedDiff(passages, files)


def _hunk(hunk: str) -> list[Passage]:
    heading, *lines = hunk.split("\n")
    start = _HUNK.match(heading)
    old, new = map(int, start.groups()) if start else (0, 0)
    width = max(len(str(max(old, new) + len(lines))), 3)
    passages = [Passage(heading, "info", (" " * (width + 1), "plain"), is_code=True)]
    for line in lines:
        sign = line[:1] or " "
        number = "" if sign == "\\" else old if sign == "-" else new
        tone = _TONES.get(sign, "plain")
        margin = f"{number:>{width}} {sign}"
        passages.append(Passage(line[1:], tone, (margin, _TONES.get(sign, "muted")), is_code=True))
        old += sign in " -"
        new += sign in " +"
    return passages
