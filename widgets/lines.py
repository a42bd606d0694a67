"""The base of our widgets: rows of styled text, of which only the changed rows are repainted.

Text goes to the terminal as segments, never as markup, and passes through `literal` on the way.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from anchor_tui.engine.text import literal
from anchor_tui.styles.themes import Tone, tones

Span = tuple[str, Tone]
Layers = tuple[str, tuple[Tone, ...]]  # a span with several tones, the later on top


_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))

_LEVELS = "▁▂▃▄▅▆▇█"


class Line(NamedTuple):
    """One row. `left` is cut with an ellipsis to leave room for `right`."""

    left: Sequence[Span | Layers] = ()
    right: Sequence[Span] = ()
    selected: bool = False


BLANK = Line()
_CONSOLE = Console(color_system=None)


class Lines(Widget):
    ALLOW_SELECT = False

    lines: Sequence[Line] = ()
    _base, _paint_width, _theme = Style(), 0, ""

    def draw(self) -> Sequence[Line]:
        """Return the rows for the current size and data."""
        return self.lines

    def redraw(self) -> None:
        self.show(self.draw())

    def show(self, lines: Sequence[Line]) -> None:
        old, self.lines = self.lines, lines
        rows = range(max(len(old), len(lines)))
        if changed := [y for y in rows if old[y : y + 1] != lines[y : y + 1]]:
            width = self.size.width
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def on_resize(self) -> None:
        self.redraw()

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Our tones have no ANSI colours to convert, and looking for them is a sixth of a paint."""
        return [one for one in super().get_line_filters() if not isinstance(one, ANSIToTruecolor)]

    def render_lines(self, crop: Region) -> list[Strip]:
        # Looking these up is slow, so do it once for each paint and not for each row.
        self._base, self._paint_width = self.rich_style, self.size.width
        self._theme = self.app.theme
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else BLANK
        base = _style(self._theme, self._base, "selected") if line.selected else self._base
        return _strip(tuple(line.left), tuple(line.right), self._theme, base, self._paint_width)


# Scrolling shows the same rows again, and a strip keeps what Textual has worked out for it.
@functools.lru_cache(maxsize=1024)
def _strip(
    left: Sequence[Span | Layers], right: Sequence[Span], theme: str, base: Style, width: int
) -> Strip:
    end, used = _segments(right, theme, base, width)
    start, more = _segments(left, theme, base, width - used)
    gap = [Segment(" " * room, base)] if (room := width - used - more) > 0 else []
    return Strip([*start, *gap, *end], width)


def _segments(
    spans: Sequence[Span | Layers], theme: str, base: Style, room: int
) -> tuple[list[Segment], int]:
    """Return as much as fits, and its width."""
    segments, used = [], 0
    for raw, tone in spans:
        if used >= room:
            break
        text = literal(raw).expandtabs(4).replace("\n", " ")
        if used + (size := cell_len(text)) > room:
            text, size = set_cell_size(text, room - used - 1) + "…", room - used
        segments.append(Segment(text, _style(theme, base, tone)))
        used += size
    return segments, used


@functools.lru_cache(maxsize=1024)
def _style(theme: str, base: Style, tone: Tone | tuple[Tone, ...]) -> Style:
    styles = tones(theme)
    return Style.chain(base, *(styles[one] for one in ((tone,) if isinstance(tone, str) else tone)))


def folded(text: str, width: int) -> list[str]:
    """Wrap text into rows of at most `width` cells, breaking between words where possible."""
    if cell_len(text) <= width and "\n" not in text:
        return [text]
    return [row.plain for row in Text(text).wrap(_CONSOLE, max(width, 8), overflow="fold")]


def wrapped(text: str, width: int, tone: Tone = "muted", indent: str = "") -> list[Line]:
    return [Line([(indent + row.rstrip(), tone)]) for row in folded(text, width - len(indent))]


class ScrollingLines(ScrollView, Lines, can_focus=True, inherit_bindings=False):
    """A pane whose rows may be more than fit. The border, not a scrollbar, shows the position."""

    def __init__(self, title: str, *, id: str | None = None) -> None:
        super().__init__(id=id, classes="pane")
        self.border_title = title

    def rows(self) -> list[Line]:
        raise NotImplementedError

    def draw(self) -> list[Line]:
        rows, height = self.rows(), self.size.height
        top = self.fit_to(len(rows))
        below = len(rows) - top - height
        self.show_position(f"↓ {below} more" if below > 0 else "")
        return rows[top : top + height]

    def fit_to(self, rows: int) -> int:
        """Set how many rows there are, and return the index of the first in view."""
        # Assigning it would lay the whole page out again, for a scrollbar that is not shown.
        self.set_reactive(Widget.virtual_size, Size(0, rows))
        return min(self.scroll_offset.y, max(rows - self.size.height, 0))

    def show_position(self, text: str) -> None:
        if text != (self.border_subtitle or ""):
            self.border_subtitle = text

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self.redraw()  # which repaints only the rows that changed

    def action_up(self) -> None:
        self.scroll_up(animate=False, immediate=True)

    def action_down(self) -> None:
        self.scroll_down(animate=False, immediate=True)

    def action_top(self) -> None:
        self.scroll_home(animate=False, immediate=True)

    def action_bottom(self) -> None:
        self.scroll_end(animate=False, immediate=True)


def age(seconds: float) -> str:
    return next(
        (f"{seconds // size:.0f} {unit}" for size, unit in _UNITS if seconds >= size), "<1 min"
    )


def ago(seconds: float) -> str:
    return f"{age(seconds)} ago" if seconds >= 60 else "just now"


def stopwatch(seconds: float) -> str:
    minutes, rest = divmod(max(int(seconds), 0), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def sparkline(values: Sequence[float | None], width: int) -> str:
    """Draw the newest values, scaled to their peak.

    An unknown value is a gap, and only 0 gets the lowest bar.
    """
    shown = values[-width:] if width > 0 else ()
    peak = max(filter(None, shown), default=1)
    steps = len(_LEVELS) - 1
    marks = (" " if v is None else _LEVELS[math.ceil(v / peak * steps)] for v in shown)
    return "".join(marks).rjust(width)


def meter(share: float | None, width: int) -> list[Span]:
    """Draw a bar filled to a share from 0 to 1, or a dotted one if the share is unknown."""
    if share is None:
        return [("·" * width, "rule")]
    filled = round(min(max(share, 0), 1) * width)
    return [("━" * filled, "info"), ("─" * (width - filled), "rule")]
