"""A run's phases and its log, following the newest line."""

import time
from collections import deque
from collections.abc import Sequence

from textual.content import Content

from anchor_tui.engine.journal.events import LogEntry
from anchor_tui.engine.journal.status import PHASE_WORDS, RunStatus
from anchor_tui.engine.text import one_line
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import Line, Lines, Span, folded, stopwatch, wrapped

PHASES = tuple(PHASE_WORDS)
_KEPT_LINES = 2000
_LONGEST_LINE = 2000
_STREAMED = ("tokens", "reasoning")
_MARKS: dict[str, Span] = {
    "info": ("", "plain"),
    "good": ("✓ ", "good"),
    "bad": ("✗ ", "bad"),
    "output": ("│ ", "muted"),
    "tokens": ("┃ ", "info"),
    "reasoning": ("┊ ", "muted"),
    "pending": ("▸ ", "busy"),
    "turn": ("▸ ", "plain"),
}
_GUTTER = len("12:04:31 ")


class RunLog(Lines, can_focus=True):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.border_title = "Run"
        self.run: RunStatus | None = None
        self._log: deque[LogEntry] = deque(maxlen=_KEPT_LINES)
        self._back = 0  # lines between the bottom of the view and the newest one

    def show_run(self, run: RunStatus | None, entries: Sequence[LogEntry], title: str = "") -> None:
        """`title` is the plan's, if that is known."""
        if (run and run.id) != (self.run and self.run.id):
            self._log.clear()
            self._back = 0
            self.border_title = Content(f"Run · {one_line(title or run.slug)}" if run else "Run")
        self.run = run
        for entry in entries:
            self._append(entry)
        if self.display:
            self.redraw()

    def on_show(self) -> None:
        self.redraw()

    def draw(self) -> list[Line]:
        if self.run is None:
            return wrapped(
                f"No runs yet. Select a Ready card and press {key('run')}.", self.size.width
            )
        tail = (
            wrapped(f"✗ {self.run.cause}", self.size.width, "bad")
            if self.run.state == "died"
            else []
        )
        rows = (
            tail
            if not self._back
            else [Line([(f"↓ {self._back} more: {key('bottom')} follows", "warn")])]
        )
        room = self.size.height - 1
        for index in range(len(self._log) - 1 - self._back, -1, -1):
            if len(rows) >= room:
                break
            rows = self._rows(self._log[index]) + rows
        return [phase_line(self.run, self.size.width), *rows[max(len(rows) - room, 0) :]]

    def action_up(self) -> None:
        self._scroll(1)

    def action_down(self) -> None:
        self._scroll(-1)

    def action_page_up(self) -> None:
        self._scroll(self.size.height - 2)

    def action_page_down(self) -> None:
        self._scroll(2 - self.size.height)

    def action_top(self) -> None:
        self._scroll(_KEPT_LINES)

    def action_bottom(self) -> None:
        self._scroll(-_KEPT_LINES)

    on_mouse_scroll_up, on_mouse_scroll_down = action_up, action_down

    def _scroll(self, lines: int) -> None:
        used = first_page = 0
        for entry in self._log:
            used += len(self._rows(entry))
            if used > self.size.height - 2:
                break
            first_page += 1
        self._back = max(0, min(self._back + lines, len(self._log) - max(first_page, 1)))
        self.redraw()

    def _append(self, entry: LogEntry) -> None:
        while entry.kind == "turn" and self._log and self._log[-1].kind in (*_STREAMED, "pending"):
            self._log.pop()
            self._back -= bool(self._back > 1)
        text, last = entry.text, self._log[-1] if self._log else None
        continues = last and last.kind == entry.kind and len(last.text) < _LONGEST_LINE
        if last and last.kind in _STREAMED and (continues or not last.text):
            text = self._log.pop().text + text
            self._back -= bool(self._back > 1)
        lines = text.split("\n")
        self._back = min(self._back + len(lines), _KEPT_LINES - 1) if self._back else 0
        for number, line in enumerate(lines[-_KEPT_LINES:]):
            stamped = number == 0 and entry.kind not in (*_STREAMED, "output")
            self._log.append(LogEntry(entry.time * stamped, entry.kind, line[: 2 * _LONGEST_LINE]))

    def _rows(self, entry: LogEntry) -> list[Line]:
        mark, tone = _MARKS[entry.kind]
        body: Tone = "plain" if entry.kind == "tokens" else tone
        stamp = time.strftime("%H:%M:%S ", time.localtime(entry.time)) if entry.time else ""
        gutter = _GUTTER if self.size.width >= 60 else 0
        # Quoted text has a bar on every row. A tick or a cross appears only on the first.
        hanging = " " * len(mark) if entry.kind in ("good", "bad", "pending", "turn") else mark
        first, *rest = folded(entry.text.expandtabs(4), self.size.width - gutter - len(mark))
        return [
            Line([(stamp.ljust(gutter)[:gutter], "muted"), (mark, tone), (first, body)]),
            *(Line([(" " * gutter + hanging, tone), (row, body)]) for row in rest),
        ]


def phase_line(run: RunStatus, width: int) -> Line:
    reached = len(PHASES) if run.state == "passed" else PHASES.index(run.phase)
    gap = "   " if width >= 70 else " "
    unproven = {"verify": not run.verified, "review": run.verdict != "ACCEPT"}
    phases: list[Span] = []
    for place, (phase, word) in enumerate(PHASE_WORDS.items()):
        mark: Span = ("✓", "good") if place < reached else ("○", "muted")
        if place == reached:
            mark = ("●", "busy") if run.state == "running" else ("✗", "bad")
            mark = ("▲", "warn") if run.stalled or run.suspended else mark
        elif run.state == "passed" and unproven.get(phase):
            mark = ("–", "warn")
        phases += [(f"{word} ", "strong" if place == reached else "muted"), mark, (gap, "plain")]
    elapsed = stopwatch((run.ended or time.time()) - run.started) if run.started else ""
    facts = [f"{run.tokens:,} tok", *([elapsed] if width >= 60 else [])]
    replay: list[Span] = [("replay · ", "other")] if run.replay and width >= 70 else []
    return Line(phases, [*replay, (" · ".join(facts), "muted")])
