"""A table with one selected row. When it is narrow, it drops its least important columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from rich.cells import cell_len, set_cell_size
from textual import events
from textual.message import Message

from anchor_tui.engine.text import literal
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import Line, ScrollingLines, Span, wrapped

_GAP = 2


class Column(NamedTuple):
    """One column of a table.

    Columns with a higher `spare` are dropped first, and one with 0 is never dropped. A column is as
    wide as its cells, between `least` and `most`. The last one, unless it is aligned right, needs
    only `least` and takes whatever room is left.
    """

    title: str
    right: bool = False
    spare: int = 0
    least: int = 0
    most: int = 28


class Table(ScrollingLines):
    """A table whose rows have keys, so that the selection survives changes to other rows."""

    class Selected(Message):
        """The selection has moved."""

    class Picked(Message):
        """The person moved it, as opposed to a change in the rows."""

    def __init__(self, title: str, columns: Sequence[Column], *, id: str | None = None) -> None:
        super().__init__(title, id=id)
        self.selected: str | None = None
        self._columns = columns
        self._rows: Mapping[str, Sequence[Span]] = {}
        self._keys: list[str] = []
        self._widths: list[int] = []
        self._empty: Span = ("", "muted")
        self._index = 0
        self._words: list[str] = []  # of the search

    def set_columns(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self.show_rows(self._rows, *self._empty)

    def select(self, key: str) -> None:
        if key in self._keys:
            self._go(self._keys.index(key))

    async def search(self, query: str) -> None:
        self._words = query.casefold().split()
        self.show_rows(self._rows, *self._empty)
        self.post_message(self.Picked())

    def show_rows(
        self, rows: Mapping[str, Sequence[Span]], empty: str = "", tone: Tone = "muted"
    ) -> None:
        """Show rows of cells. The last cell of a short row takes the rest of the line.

        `empty` is the text to show if there are none.
        """
        self._rows, self._empty = rows, (empty, tone)
        self._keys = list(filter(self._matches, rows) if self._words else rows)
        self._widths = [self._width(number) for number in range(len(self._columns))]
        kept = self.selected
        self._go(self._keys.index(kept) if kept and kept in self._keys else self._index)

    def draw(self) -> list[Line]:
        if not self._keys:
            text, tone = ("No match.", "muted") if self._rows else self._empty
            return wrapped(text, self.size.width, cast(Tone, tone))
        page, shown = self._page, self._fitting()
        top = self.fit_to(len(self._keys) + 1)  # with the headings
        self.show_position(
            f"{self._index + 1} of {len(self._keys)}" if len(self._keys) > page else ""
        )
        lines = [self._line([(column.title, "muted") for column in self._columns], shown)]
        for key in self._keys[top : top + page]:
            lines.append(self._line(self._rows[key], shown, key == self.selected))
        return lines

    def on_resize(self) -> None:
        self._scroll_to_selection()

    def on_focus(self) -> None:
        self.call_later(self.redraw)

    on_blur = on_focus

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and 0 < at.y < len(self.lines):
            self._move(self.scroll_offset.y + at.y - 1)

    def action_up(self) -> None:
        self._move(self._index - 1)

    def action_down(self) -> None:
        self._move(self._index + 1)

    def action_page_up(self) -> None:
        self._move(self._index - self._page)

    def action_page_down(self) -> None:
        self._move(self._index + self._page)

    def action_top(self) -> None:
        self._move(0)

    def action_bottom(self) -> None:
        self._move(len(self._keys))

    @property
    def _page(self) -> int:
        return max(self.size.height - 1, 1)

    def _matches(self, key: str) -> bool:
        text = " ".join([key, *(text for text, _ in self._rows[key])]).casefold()
        return all(word in text for word in self._words)

    def _move(self, index: int) -> None:
        self._go(index)
        self.post_message(self.Picked())

    def _go(self, index: int) -> None:
        old_index, self._index = self._index, max(min(index, len(self._keys) - 1), 0)
        before, self.selected = self.selected, self._keys[self._index] if self._keys else None
        self.redraw()
        if self._index != old_index:
            self._scroll_to_selection()
        if self.selected != before:
            self.post_message(self.Selected())

    def _scroll_to_selection(self) -> None:
        top = min(max(self.scroll_offset.y, self._index - self._page + 1), self._index)
        self.scroll_to(y=top, animate=False, force=True)

    def _is_elastic(self, number: int) -> bool:
        return number == len(self._columns) - 1 and not self._columns[number].right

    def _width(self, number: int) -> int:
        column = self._columns[number]
        is_fixed = self._is_elastic(number) or column.least == column.most
        rows = () if is_fixed else self._rows.values()
        cells = (
            row[number] for row in rows if len(row) > number + 1 or len(row) == len(self._columns)
        )
        widest = max((cell_len(literal(text)) for text, _ in cells), default=0)
        return max(min(widest, column.most), column.least, cell_len(column.title))

    def _fitting(self) -> list[int]:
        shown = list(range(len(self._columns)))
        for number in sorted(shown, key=lambda n: -self._columns[n].spare):
            needed = sum(self._widths[n] + _GAP for n in shown) - _GAP + 1
            if needed > self.size.width and self._columns[number].spare:
                shown.remove(number)
        return shown

    def _line(self, cells: Sequence[Span], shown: list[int], selected: bool = False) -> Line:
        spans: list[Span] = [("▌" if selected else " ", "info" if self.has_focus else "rule")]
        if len(cells) < len(self._columns):
            shown = [*(number for number in shown if number < len(cells) - 1), len(cells) - 1]
        for number in shown:
            (raw, tone), width = cells[number], self._widths[number]
            text = literal(raw)
            if number != shown[-1] or (
                self._columns[number].right and len(cells) == len(self._columns)
            ):
                text = set_cell_size(text, width - 1) + "…" if cell_len(text) > width else text
                pad = " " * (width - cell_len(text))
                text = pad + text if self._columns[number].right else text + pad
            spans.append((text + (" " * _GAP if number != shown[-1] else ""), tone))
        return Line(spans, selected=selected and self.has_focus)
