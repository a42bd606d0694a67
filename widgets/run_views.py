"""The runs page's panes: the list, one run's timeline and attempts, and the last days."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from anchor_tui.engine.fleet.readings import UNKNOWN
from anchor_tui.engine.journal import usage
from anchor_tui.engine.journal.status import PHASE_WORDS, RunStatus
from anchor_tui.engine.journal.trace import PhaseSpan, TracedAttempt
from anchor_tui.engine.journal.usage import RunRecord, totals
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.text import count, one_line
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets.lines import Line, Lines, Span, ago, sparkline, stopwatch, wrapped
from anchor_tui.widgets.run_log import PHASES
from anchor_tui.widgets.table import Column, Table

_STATES: dict[str, Span] = {
    "running": ("● running", "busy"),
    "stalled": ("▲ stalled", "warn"),
    "died": ("▲ died", "bad"),
    "passed": ("✓ passed", "good"),
    "failed": ("✗ failed", "bad"),
    "stopped": ("■ stopped", "muted"),
}
_MARKS: dict[bool | None, Span] = {True: ("✓", "good"), False: ("✗", "bad"), None: ("·", "muted")}


class _Rows(Mapping[str, Sequence[Span]]):
    """The list's rows, formatted only when they are drawn, since there may be thousands of runs."""

    def __init__(self, records: Mapping[str, RunRecord], board: Board) -> None:
        self._records, self._board = records, board

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, run_id: str) -> list[Span]:
        run, calls = self._records[run_id]
        spent, seconds = totals(calls), usage.seconds_taken(run)
        # The reply under way has no count from the server yet.
        if run.state == "running" and run.tokens > (spent.completion_tokens or 0):
            spent = replace(spent, completion_tokens=run.tokens, estimated_calls=1)
        state = "stalled" if run.stalled or run.suspended else run.state
        return [
            _STATES.get(state, (state, "plain")),
            (self._board.label_of(run.slug), "plain"),
            (ago(time.time() - run.started) if run.started else "", "muted"),
            ("" if seconds is None else stopwatch(seconds), "plain"),
            (usage.tokens_in_words(spent), "plain"),
            (usage.cost_in_words(spent), "plain"),
            (usage.summary(run), "muted"),
        ]


def _run_columns(width: int) -> list[Column]:
    plan = max(width * 3 // 10, 22)
    return [
        Column("State", least=9, most=9),
        Column("Plan", least=plan, most=plan),
        Column("Started", spare=1, least=10, most=10),
        Column("Took", right=True, spare=2, least=7, most=7),
        Column("Tokens", right=True, spare=3, least=10, most=10),
        Column("Cost", right=True, spare=4, least=8, most=8),
        Column("Result", least=18),
    ]


class RunTable(Table):
    def __init__(self) -> None:
        super().__init__("Runs", _run_columns(0))

    def on_resize(self) -> None:
        self.set_columns(_run_columns(self.size.width))

    def show_runs(self, records: Mapping[str, RunRecord], board: Board) -> None:
        self.show_rows(
            _Rows(records, board),
            f"No runs yet. Press {key('go_board')}, select a Ready card and press {key('run')}.",
        )


class AttemptTable(Table):
    def __init__(self) -> None:
        columns = [Column(""), Column("Attempt"), Column("By", spare=1), Column("Edits", spare=2)]
        super().__init__("Trace", [*columns, Column("Result", least=16)])

    def show_attempts(self, attempts: Sequence[TracedAttempt]) -> None:
        rows: dict[str, list[Span]] = {
            one.label: [
                _MARKS[one.passed],
                (one.label, "plain"),
                (one.endpoint, "muted"),
                (count(len(one.edits), "file") if one.edits else "", "muted"),
                (one_line(one.result), "plain"),
            ]
            for one in attempts
        }
        self.show_rows(rows, "Each try's prompt, reply and check will be listed here.")


class Timeline(Lines):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.border_title = "Timeline"
        self._spans: Sequence[PhaseSpan] = ()
        self._is_live = False

    def show_run(self, run: RunStatus | None, spans: Sequence[PhaseSpan]) -> None:
        self._spans, self._is_live = spans, bool(run and run.state == "running")
        self.redraw()

    def draw(self) -> list[Line]:
        if not self._spans:
            return wrapped("A run's phases will be drawn here.", self.size.width)
        return [self._row(phase, max(self.size.width - 16, 1)) for phase in PHASES]

    def _row(self, phase: str, width: int) -> Line:
        first, last = self._spans[0], self._spans[-1]
        scale = width / max(last.end - first.start, 0.001)
        cells: list[Span] = [("·", "rule")] * width
        own = [span for span in self._spans if span.phase == phase]
        # Failures are drawn last, so that a brief one is never covered.
        for span in sorted(own, key=lambda one: one.failed):
            left = min(max(int((span.start - first.start) * scale), 0), width - 1)
            right = min(max(math.floor((span.end - first.start) * scale), left + 1), width)
            mark: Span = ("━", "busy" if self._is_live and span is last else "info")
            cells[left:right] = [("✗", "bad") if span.failed else mark] * (right - left)
        seconds = sum(span.end - span.start for span in own)
        took = f"{seconds:.1f} s" if seconds < 60 else stopwatch(seconds)
        return Line(
            [(PHASE_WORDS[phase].ljust(8), "muted"), *cells], [(took if own else "", "muted")]
        )


class DayCharts(Lines):
    DAYS = 14

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.border_title = f"Last {self.DAYS} days"
        self._days: Sequence[usage.Day] = ()

    def show_days(self, days: Sequence[usage.Day]) -> None:
        self._days = days
        self.redraw()

    def draw(self) -> list[Line]:
        return [
            *self._chart("Runs passed", [day.passed for day in self._days]),
            *self._chart("Tokens", [day.tokens for day in self._days]),
        ]

    def _chart(self, title: str, values: list[int | None]) -> list[Line]:
        if not values:
            return []
        total = sum(filter(None, values))
        in_all = _brief(total) if None not in values else f"≥{_brief(total)}" if total else UNKNOWN
        cells = max((self.size.width - 14) // self.DAYS, 1)
        bars = "".join(bar * cells for bar in sparkline(values, self.DAYS))
        return [
            Line([(title, "plain")], [(f"{in_all} in all", "muted")]),
            Line([(bars, "info")], [(f"{_brief(values[-1])} today", "muted")]),
        ]


def _brief(number: int | None) -> str:
    if number is None:
        return UNKNOWN
    units = ((10**9, "B"), (10**6, "M"), (10**4, "k"))
    for least, unit in units:
        if number >= least:
            return f"{number / (1000 if unit == 'k' else least):.1f}{unit}"
    return f"{number:,}"
