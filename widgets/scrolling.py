"""A pane of rows that may be more than fit."""

import sys

from anchor_tui.widgets.lines import Line, Lines


class ScrollingLines(Lines, can_focus=True):
    def __init__(self, title: str) -> None:
        super().__init__(classes="pane")
        self.border_title = title
        self._top = 0

    def rows(self) -> list[Line]:
        raise NotImplementedError

    def draw(self) -> list[Line]:
        rows, height = self.rows(), self.size.height
        self._top = max(0, min(self._top, len(rows) - height))
        below = len(rows) - self._top - height
        more = f"↓ {below} more" if below > 0 else ""
        if more != (self.border_subtitle or ""):
            self.border_subtitle = more
        return rows[self._top : self._top + height]

    def action_up(self) -> None:
        self._go(self._top - 1)

    def action_down(self) -> None:
        self._go(self._top + 1)

    def action_page_up(self) -> None:
        self._go(self._top - self.size.height)

    def action_page_down(self) -> None:
        self._go(self._top + self.size.height)

    def action_top(self) -> None:
        self._go(0)

    def action_bottom(self) -> None:
        self._go(sys.maxsize)

    def _go(self, top: int) -> None:
        self._top = top
        self.redraw()

    on_mouse_scroll_up, on_mouse_scroll_down = action_up, action_down
