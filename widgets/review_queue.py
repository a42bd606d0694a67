"""The review queue: each plan with its grade, and under it why it has its place."""

from collections.abc import Mapping, Sequence

from textual import events

from anchor_tui.widgets.lines import Line, Span
from anchor_tui.widgets.table import Table

_LINES_EACH = 2


class ReviewQueue(Table):
    """A row's cells are its sign, its title and its reason."""

    def __init__(self) -> None:
        super().__init__("Queue", [])

    def show_queue(self, rows: Mapping[str, Sequence[Span]], marked: int) -> None:
        self.border_title = f"■ {marked} marked" if marked else "Queue, by care"
        self.show_rows(rows, "Empty")

    def draw(self) -> list[Line]:
        if not self._keys:
            return super().draw()
        page, total = self._page, len(self._keys)
        top = self.fit_to(total - page + self.size.height)  # It scrolls by plans, not by lines.
        self.show_position(f"{self._index + 1} of {total}" if total > page else "")
        lines = []
        for key in self._keys[top : top + page]:
            (sign, title, reason), is_selected = self._rows[key], key == self.selected
            bar: Span = ("▌" if is_selected else " ", "info" if self.has_focus else "rule")
            for spans in ([sign, (" ", "plain"), title], [("  ", "plain"), reason]):
                lines.append(Line([bar, *spans], selected=is_selected and self.has_focus))
        return lines

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        if (at := event.get_content_offset(self)) and at.y < len(self.lines):
            self._move(self.scroll_offset.y + at.y // _LINES_EACH)

    def action_right(self) -> None:
        self.screen.focus_next()

    @property
    def _page(self) -> int:
        return max(self.size.height // _LINES_EACH, 1)
