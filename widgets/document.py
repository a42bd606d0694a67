"""A pane for long text and diffs, in which nothing is cut off or hidden."""

import asyncio
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from textual.message import Message

from anchor_tui.engine.diff.syntax import colour
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.code_rows import CodeRow, chopped, lay_out_code, visible, with_matches
from anchor_tui.widgets.lines import Line, Lines, Span, folded

COMMENT_BAR = "┃ "  # A margin that ends with this is repeated where its passage wraps.
_WHEEL_ROWS = 3
_PAINT_SECONDS = 0.02  # left free for painting, before rows out of view are prepared
_MOST_LAID_OUT = 2000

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
        self._is_preparing, self._prepared_at = False, -1
        self._laid_out: dict[int, list[Line]] = {}  # by row, for those near the view

    @property
    def top(self) -> int:
        """The first row in view."""
        return self._top[0]

    def show_passages(self, rows: Sequence[Row]) -> None:
        if rows != self._rows:
            self._rows = rows
            self._lay_out_afresh()
            self.action_top()

    def draw(self) -> list[Line]:
        height = self.size.height
        places = list(itertools.islice(self._onward(self._top), height + 1))
        has_more = len(places) > height
        self._share = f"↓ {places[-1][0] * 100 // len(self._rows)}%" if has_more else ""
        if (position := self.position()) != (self.border_subtitle or ""):
            self.border_subtitle = position
        if not self._is_preparing and self._prepared_at != self.top:
            self._is_preparing = True
            self.run_worker(self._prepare, group="syntax")  # type: ignore[arg-type]
        return [self._line_at(*place) for place in places[:height]]

    def position(self) -> str:
        """Return the text for the lower border."""
        return self._share

    def on_resize(self) -> None:
        self._top = (self.top, 0)
        self._lay_out_afresh()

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
            for part in range(start[1] if index == start[0] else 0, len(self._lines_of(index))):
                yield index, part

    def _backward(self, end: Place) -> Iterator[Place]:
        yield from ((end[0], part) for part in reversed(range(end[1])))
        for index in reversed(range(end[0])):
            yield from ((index, part) for part in reversed(range(len(self._lines_of(index)))))

    def _lines_of(self, index: int) -> list[Line]:
        if (lines := self._laid_out.get(index)) is None:
            if len(self._laid_out) > _MOST_LAID_OUT:
                self._laid_out = {}
            lines = self._laid_out[index] = self._lay_out(index)
        return lines

    def _lay_out(self, index: int) -> list[Line]:
        if isinstance(row := self._rows[index], CodeRow):
            return lay_out_code(row, self.size.width)
        return lay_out_passage(row, self.size.width)

    def _line_at(self, index: int, part: int) -> Line:
        return self._lines_of(index)[part]

    def _lay_out_afresh(self) -> None:
        self._laid_out, self._prepared_at = {}, -1

    async def _prepare(self) -> None:
        """Colour the rows in view. Then colour and lay out those that a key can bring into view."""
        try:
            while self._prepared_at != self.top:
                top = self._prepared_at = self.top
                height = self.size.height
                await self._colour(range(top, top + height))
                await asyncio.sleep(_PAINT_SECONDS)
                if top == self.top:
                    await self._colour(near := range(max(top - height, 0), top + 3 * height))
                    for index in near[: max(len(self._rows) - near.start, 0)]:
                        self._lines_of(index)
        finally:
            self._is_preparing = False

    async def _colour(self, indexes: range) -> None:
        lacking = {
            line: index
            for index, row in enumerate(self._rows[indexes.start : indexes.stop], indexes.start)
            if isinstance(row, CodeRow) and not row.start
            for line in row.lines
            if line.syntax is None
        }
        if lacking:
            await asyncio.to_thread(colour, lacking)
            for index in lacking.values():
                self._laid_out.pop(index, None)
            self.redraw()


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
