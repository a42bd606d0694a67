"""One column of the kanban. It draws only the cards in view."""

import time
from collections.abc import Callable, Sequence

from textual import events
from textual.message import Message

from anchor_tui.engine.plans.plan import Plan
from anchor_tui.keys.keymap import (
    key,
    with_keys,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import BLANK, Line, Lines, Span, wrapped

_HEAD_ROWS = 2
_ROOMY = 20  # rows from which cards get a blank line between them

# Each column's accent, and what it says when empty.
_LOOKS: dict[str, tuple[Tone, str]] = {
    "Drafts": ("other", "No drafts. Press {new} to write one."),
    "Ready": ("info", "Nothing is ready. Press {new} for a draft, then {move} to promote it."),
    "In Progress": ("busy", "Idle. Press {run} on a Ready card to run it."),
    "Review Needed": ("warn", "Passed runs wait here for you."),
    "Completed": ("good", "Approved work ends up here."),
    "Ambiguous": ("other", "No open questions. Press {park} to park a plan."),
    "Blocked": ("bad", "Nothing is blocked. Failed runs land here."),
}


class Lane(Lines):
    class Clicked(Message):
        def __init__(self, lane: "Lane", index: int, twice: bool) -> None:
            super().__init__()
            self.lane, self.index, self.twice = lane, index, twice

    def __init__(self, title: str, status: Callable[[Plan, float], list[Span]]) -> None:
        super().__init__()
        self.title = title
        self.plans: Sequence[Plan] = ()
        self.total = 0  # before filtering
        self.unread = False
        self.marked: set[str] = set()  # rels
        self.cursor = 0
        self.active = False
        self._status = status
        self._top = 0

    @property
    def capacity(self) -> int:
        return max((self.size.height - _HEAD_ROWS + self._pitch - 2) // self._pitch, 1)

    @property
    def _pitch(self) -> int:
        return 3 if self.size.height >= _ROOMY else 2

    def move_cursor(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.plans) - 1))
        self._top = max(min(self._top, self.cursor), self.cursor - self.capacity + 1)

    def on_resize(self) -> None:
        self._top = 0
        self.move_cursor(self.cursor)

    def draw(self) -> list[Line]:
        tone, when_empty = _LOOKS[self.title]
        if self.unread:
            return [Line([(f" {self.title} …", tone)])]
        self._top = max(0, min(self._top, len(self.plans) - self.capacity))
        lines = self._head(tone)
        if not self.plans:
            hint = (
                f"No match. {key('clear_filter')} clears the filter."
                if self.total
                else with_keys(when_empty)
            )
            hint_lines = wrapped(hint, self.size.width, indent=" ")
            return lines + [line._replace(selected=self.active) for line in hint_lines]
        now = time.time()
        for index in range(self._top, min(self._top + self.capacity, len(self.plans))):
            plan, chosen = self.plans[index], self.active and index == self.cursor
            edge: Span = ("▌" if chosen else " ", tone)
            mark: list[Span] = [("■ ", "info")] if plan.rel in self.marked else []
            lines += [
                Line([edge, *mark, (plan.label, "strong" if chosen else "plain")], selected=chosen),
                Line([edge, *self._status(plan, now)], selected=chosen),
                *[BLANK] * (self._pitch - 2),
            ]
        return lines

    def _head(self, tone: Tone) -> list[Line]:
        shown = len(self.plans)
        count = f"{shown:,}" if shown == self.total else f"{shown:,} of {self.total:,}"
        below = shown - self._top - self.capacity
        more = f" ↑{self._top:,}" * bool(self._top) + f" ↓{below:,}" * (below > 0)
        rule = ("━" if self.active else "─") * (self.size.width - 1 - len(more))
        marks: list[Span] = [(f"{len(self.marked):,} marked", "info")] if self.marked else []
        return [
            Line([(f" {self.title} ", tone), (count, "strong")], marks),
            Line([(f" {rule}", tone if self.active else "rule")], [(more, "muted")]),
        ]

    def on_click(self, event: events.Click) -> None:
        index = self._top + max(event.y - _HEAD_ROWS, 0) // self._pitch
        self.post_message(self.Clicked(self, index, event.chain == 2 and index < len(self.plans)))

    def on_mouse_scroll_down(self) -> None:
        self._top += 1
        self.redraw()

    def on_mouse_scroll_up(self) -> None:
        self._top -= 1
        self.redraw()
