"""The top and bottom rows of a page."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from textual import events

from anchor_tui.engine.plans.board import WINDOW_DAYS, Throughput
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets.lines import Line, Lines, Span, wrapped

_LEAST_COLUMNS, _LEAST_ROWS = 40, 16


class TitleFacts(NamedTuple):
    project: str
    branch: str
    throughput: Throughput | None
    running: int
    need_you: int
    replay: bool
    trouble: str
    unmerged: int = 0
    failed: int = 0  # those of `need_you` whose run failed
    supervisor: str = "off"
    waits_for: str = ""  # the supervisor's reason
    queued: int = 0  # those of `running` that wait for a slot or a node

    @property
    def runs_in_words(self) -> str:
        counts = {"running": self.running - self.queued, "queued": self.queued}
        return ", ".join(f"{number} {word}" for word, number in counts.items() if number > 0)


class TitleBar(Lines):
    _title_facts: TitleFacts | None = None

    def show_title_facts(self, title_facts: TitleFacts) -> None:
        self._title_facts = title_facts
        self.redraw()

    def draw(self) -> list[Line]:
        if (title_facts := self._title_facts) is None:
            return []
        columns, rows = self.app.size
        if columns < _LEAST_COLUMNS or rows < _LEAST_ROWS:
            return [Line([(f"Enlarge to {_LEAST_COLUMNS}x{_LEAST_ROWS}", "warn")])]
        week: Span = (
            f"   {self._week(*title_facts.throughput)}" if title_facts.throughput else "",
            "muted",
        )
        is_held = title_facts.supervisor in ("waiting", "paused")
        news = week
        if title_facts.waits_for and title_facts.supervisor in ("waiting", "working"):
            news = (f"   {title_facts.waits_for}", "warn" if is_held else "muted")
        left: list[Span] = [
            (" REPLAY " if title_facts.replay else "", "badge"),
            (f" {title_facts.project}", "strong"),
            (f" · {title_facts.branch}" if title_facts.branch else "", "muted"),
            (f"   {title_facts.trouble}", "bad") if title_facts.trouble else news,
        ]
        others = title_facts.need_you - title_facts.failed
        need = "needs" if others == 1 else "need"
        branches = "branch" if title_facts.unmerged == 1 else "branches"
        unmerged: Span = (
            f"  ↑ {title_facts.unmerged:,} unmerged {branches}" if title_facts.unmerged else "",
            "info",
        )
        right: list[Span] = [
            unmerged,
            (f"  ● {title_facts.runs_in_words}" if title_facts.running else "", "busy"),
            (f"  ✗ {title_facts.failed:,} failed" if title_facts.failed else "", "bad"),
            (f"  ▲ {others:,} {need} you" if others else "", "warn"),
            (f" {key('needs_you')}" if title_facts.need_you else "", "key"),
            (" ", "plain"),
        ]
        if title_facts.supervisor != "off":
            right.insert(
                0, (f"  supervisor: {title_facts.supervisor}", "warn" if is_held else "good")
            )
        # Drop the least urgent whole, since part of a figure would mislead.
        for side, spare in ((left, week), (right, unmerged)):
            if spare in side and sum(cell_len(text) for text, _ in left + right) > self.size.width:
                side.remove(spare)
        return [Line(left, right)]

    def _week(self, completed: int, processed: int) -> str:
        if self.size.width < 110:
            return f"{WINDOW_DAYS} d: {completed:,} completed"
        return f"{WINDOW_DAYS} days: {completed:,} completed, {processed:,} processed"


class Banners(Lines):
    """Standing messages under the title bar. A long one wraps."""

    _banners: Sequence[Span] = ()

    def show_banners(self, banners: Sequence[Span]) -> None:
        if banners != self._banners:
            self._banners = banners
            self.redraw()

    def draw(self) -> list[Line]:
        width = self.app.size.width
        rows = [row for text, tone in self._banners for row in wrapped(text, width, tone, " ")]
        self.styles.height = len(rows)
        return rows


class KeyHint(NamedTuple):
    key: str
    label: str
    action: str
    is_current: bool = False

    @property
    def width(self) -> int:
        return cell_len(f" {self.key} {self.label} ")


class KeyBar(Lines):
    """The keys that apply now, as many as fit. A click presses one."""

    def __init__(self, hints: Sequence[KeyHint] = ()) -> None:
        super().__init__()
        self._hints = hints
        self._pinned: Sequence[KeyHint] = ()

    def show_hints(self, hints: Sequence[KeyHint], pinned: Sequence[KeyHint] = ()) -> None:
        self._hints, self._pinned = hints, pinned
        self.redraw()

    def draw(self) -> list[Line]:
        return [Line(_spans(self._fitting()), _spans(self._pinned))]

    async def on_click(self, event: events.Click) -> None:
        pinned_start = self.size.width - sum(hint.width for hint in self._pinned)
        for x, hints in ((0, self._fitting()), (pinned_start, self._pinned)):
            for hint in hints:
                if x <= event.x < x + hint.width:
                    await self.app.run_action(hint.action, self.screen)
                x += hint.width

    def _fitting(self) -> list[KeyHint]:
        room = self.size.width - sum(hint.width for hint in self._pinned)
        return [hint for hint in self._hints if (room := room - hint.width) >= 0]


def _spans(hints: Sequence[KeyHint]) -> list[Span]:
    spans: list[Span] = []
    for hint in hints:
        if hint.is_current:
            spans.append((f" {hint.key} {hint.label} ", "current"))
        else:
            spans += [(f" {hint.key}", "key"), (f" {hint.label} ", "plain")]
    return spans
