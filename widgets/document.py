"""A pane for long text and diffs, in which nothing is cut off or hidden."""

import asyncio
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from textual.message import Message

from anchor_tui.engine.diff.model import DiffLine
from anchor_tui.engine.diff.syntax import colour
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.code_rows import CodeRow, chopped, lay_out_code, visible, with_matches
from anchor_tui.widgets.lines import Line, Lines, Span, folded

COMMENT_BAR = "┃ "  # A margin that ends with this is repeated where its passage wraps.
_WHEEL_ROWS = 3

Place = tuple[int, int]  # a row's index, and which of its wrapped parts


class Passage(NamedTuple):
    """One line of text, wrapped onto as many rows as it needs.

    Prose breaks between words, and code anywhere.
    """

    text: str
    tone: Tone = "plain"
    margin: Span = ("", "plain")
    is_code: bool = False


Row = Passage | CodeRow


class Document(Lines, can_focus=True):
    class Moved(Message):
        """Posted when what is in view may have changed."""

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._rows: Sequence[Row] = ()
        self._top: Place = (0, 0)
        self._share = ""
        self._is_colouring = False

    @property
    def top(self) -> int:
        """The first row in view."""
        return self._top[0]

    def show_passages(self, rows: Sequence[Row]) -> None:
        if rows != self._rows:
            self._rows = rows
            self.action_top()

    def draw(self) -> list[Line]:
        height = self.size.height
        places = list(itertools.islice(self._onward(self._top), height + 1))
        has_more = len(places) > height
        self._share = f"↓ {places[-1][0] * 100 // len(self._rows)}%" if has_more else ""
        if (position := self.position()) != (self.border_subtitle or ""):
            self.border_subtitle = position
        if not self._is_colouring and self._lacking_colour(pages=2):
            self._is_colouring = True
            self.run_worker(self._colour, group="syntax")  # type: ignore[arg-type]
        return [self._line_at(*place) for place in places[:height]]

    def position(self) -> str:
        """Return the text for the lower border."""
        return self._share

    def on_resize(self) -> None:
        self._top = (self.top, 0)

    def move(self, rows: int) -> None:
        self._scroll(rows)
        self._moved()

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
        self._top = (0, 0)
        self._moved()

    def action_bottom(self) -> None:
        self._top = (len(self._rows), 0)
        self.move(-self.size.height)

    def on_mouse_scroll_up(self) -> None:
        self.move(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(_WHEEL_ROWS)

    def _scroll(self, rows: int) -> None:
        """Scroll down by `rows`, or up if it is negative, stopping at either end."""
        if rows > 0:
            places = list(itertools.islice(self._onward(self._top), rows + self.size.height))
            places = places[: max(len(places) - self.size.height, 0) + 1]
        else:
            places = list(itertools.islice(self._backward(self._top), -rows))
        self._top = places[-1] if places else self._top

    def _moved(self) -> None:
        self.redraw()
        self.post_message(self.Moved())

    def _onward(self, start: Place) -> Iterator[Place]:
        for index in range(start[0], len(self._rows)):
            for part in range(start[1] if index == start[0] else 0, len(self._lay_out(index))):
                yield index, part

    def _backward(self, end: Place) -> Iterator[Place]:
        yield from ((end[0], part) for part in reversed(range(end[1])))
        for index in reversed(range(end[0])):
            yield from ((index, part) for part in reversed(range(len(self._lay_out(index)))))

    def _lay_out(self, index: int) -> list[Line]:
        if isinstance(row := self._rows[index], CodeRow):
            return lay_out_code(row, self.size.width)
        return lay_out_passage(row, self.size.width)

    def _line_at(self, index: int, part: int) -> Line:
        return self._lay_out(index)[part]

    def _lacking_colour(self, pages: int) -> list[DiffLine]:
        """Return the lines with no syntax yet, in view or within `pages` less one of it."""
        height = self.size.height
        near = self._rows[max(self.top - (pages - 1) * height, 0) : self.top + pages * height]
        lines = (line for row in near if isinstance(row, CodeRow) for line in row.sides)
        return list(dict.fromkeys(line for line in lines if line and line.syntax is None))

    async def _colour(self) -> None:
        """Colour what is in view, and then the pages that a key can bring into view."""
        try:
            while self._lacking_colour(pages=2):
                in_view = self._lacking_colour(pages=1)
                await asyncio.to_thread(colour, in_view or self._lacking_colour(pages=3))
                self.redraw()
        finally:
            self._is_colouring = False


@functools.lru_cache(maxsize=512)
def lay_out_passage(
    passage: Passage, width: int, query: re.Pattern[str] | None = None
) -> list[Line]:
    margin, tones = passage.margin, (passage.tone,)
    indent = cell_len(margin[0])
    room = max(width - indent, 8)
    onward: Span = margin if margin[0].endswith(COMMENT_BAR) else (" " * indent, margin[1])
    if passage.is_code:
        rows = chopped(visible(with_matches([(passage.text, tones)], query)), room)
        onward = ("↪".rjust(indent), "muted")
    else:
        words = "".join(text for text, _ in visible([(passage.text, tones)]))
        texts = (row.rstrip() for row in folded(words, room))
        if passage.tone in ("heading", "hunk"):  # whose background spans the pane
            texts = (text + " " * (room - cell_len(text)) for text in texts)
        rows = [with_matches([(text, tones)], query) for text in texts]
    return [Line([onward if number else margin, *row]) for number, row in enumerate(rows)]
