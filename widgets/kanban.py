"""The columns of the board, and a selection that stays with its plan."""

from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.message import Message

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.runs.record.follow import RunStatus
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets import cards
from anchor_tui.widgets.lane import Lane
from anchor_tui.widgets.lines import Line, Lines, Span

_MIN_LANE_WIDTH = 22


class Kanban(Vertical, can_focus=True):
    class Selected(Message):
        """Another card is selected, or the selected one has changed."""

    class Opened(Message):
        """The selected card was double-clicked."""

    def __init__(self, board: Board, parked: bool) -> None:
        super().__init__()
        self.parked = parked
        self._board = board
        self._runs: Mapping[str, RunStatus] = {}
        self._runs_as_of: Snapshot | None = None
        self._lanes = [Lane(title, self._status) for title in board.columns]
        self._drafts = self._lanes[list(board.columns).index("Drafts")]
        self._offscreen = Lines(id="offscreen")
        self._active = self._first = list(board.columns).index("Ready")
        # The plan that the selection stays with, even while a filter or a hidden lane hides it.
        self._followed: Plan | None = None

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._lanes)
        yield self._offscreen

    @property
    def selected(self) -> Card | None:
        lane = self._lanes[self._active]
        return self._board.card(lane.plans[lane.cursor]) if lane.plans else None

    def show(self, board: Board, columns: Mapping[str, Sequence[Plan]]) -> None:
        self._board = board
        self._drafts.marked = {rel for rel in self._drafts.marked if board.snapshot.plan(rel)}
        for lane in self._lanes:
            lane.plans, lane.total = columns[lane.title], len(board.columns[lane.title])
            lane.unread = lane.title == "Completed" and not board.with_past
        self._find_followed()

    @property
    def marked(self) -> list[str]:
        """The rels of the marked drafts, with any that a filter hides."""
        return sorted(self._drafts.marked)

    def toggle_mark(self) -> bool:
        """Mark or unmark the selected draft, and step down. False if no draft is selected."""
        card = self.selected
        if card is None or card.plan.lane != lanes.DRAFTS:
            return False
        self._drafts.marked ^= {card.plan.rel}
        self._step(1)
        return True

    def clear_marks(self) -> None:
        self._drafts.marked = set()
        self._place(self._active, None)

    def show_runs(self, runs: Mapping[str, RunStatus], as_of: Snapshot | None) -> None:
        self._runs, self._runs_as_of = runs, as_of
        self._redraw()

    def show_parked(self, parked: bool) -> None:
        self.parked = parked
        self._active = min(self._active, self._reachable - 1)
        self._find_followed()

    def follow(self, plan: Plan) -> None:
        self._followed = plan
        self._find_followed()

    def go_to_first_match(self) -> None:
        if self.selected is None:
            filled = [i for i in range(self._reachable) if self._lanes[i].plans]
            self._select(filled[0] if filled else self._active, 0)

    def action_up(self) -> None:
        self._step(-1)

    def action_down(self) -> None:
        self._step(1)

    def action_page_up(self) -> None:
        self._step(-self._lanes[self._active].capacity)

    def action_page_down(self) -> None:
        self._step(self._lanes[self._active].capacity)

    def action_top(self) -> None:
        self._select(self._active, 0)

    def action_bottom(self) -> None:
        self._select(self._active, len(self._lanes[self._active].plans))

    def action_left(self) -> None:
        self._select(max(self._active - 1, 0))

    def action_right(self) -> None:
        self._select(min(self._active + 1, self._reachable - 1))

    def on_lane_clicked(self, message: Lane.Clicked) -> None:
        self._select(self._lanes.index(message.lane), message.index)
        if message.twice:
            self.post_message(self.Opened())

    def on_resize(self) -> None:
        self._redraw()

    @property
    def _reachable(self) -> int:
        return len(self._lanes) if self.parked else len(lanes.COLUMNS)

    def _step(self, cards: int) -> None:
        self._select(self._active, self._lanes[self._active].cursor + cards)

    def _select(self, column: int, index: int | None = None) -> None:
        self._place(column, index)
        self._followed = card.plan if (card := self.selected) else None

    def _place(self, column: int, index: int | None) -> None:
        lane = self._lanes[column]
        moved = (column, index) != (self._active, lane.cursor)
        self._active = column
        if moved or lane.cursor >= len(lane.plans):
            lane.move_cursor(lane.cursor if index is None else index)
        self._redraw()
        self.post_message(self.Selected())

    def _find_followed(self) -> None:
        plan = self._followed and self._where_now(self._followed)
        for column, lane in enumerate(self._lanes[: self._reachable]):
            if plan and plan in lane.plans:
                self._followed = plan
                self._place(column, lane.plans.index(plan))
                return
        if plan:
            self._place(self._active, None)
        else:
            self._select(self._active)

    def _where_now(self, plan: Plan) -> Plan | None:
        snapshot = self._board.snapshot
        rels = snapshot.rels(plan.key)
        same_name = [rel for rel in rels if rel.endswith(f"/{plan.name}")]
        found = [plan.rel] if plan.rel in rels else same_name or rels
        return snapshot.plan(found[0]) if found else None

    def _redraw(self) -> None:
        fits = max(
            1, min((self.size.width or self.app.size.width) // _MIN_LANE_WIDTH, self._reachable)
        )
        self._first = max(
            min(self._first, self._active, self._reachable - fits), self._active - fits + 1
        )
        last = self._first + fits
        for column, lane in enumerate(self._lanes):
            lane.active = column == self._active
            if lane.display != (visible := self._first <= column < last):
                lane.display = visible
            if visible:
                lane.redraw()
        before = [f"‹ {_tally(lane)}" for lane in self._lanes[: self._first]]
        after = [f"{_tally(lane)} ›" for lane in self._lanes[last : self._reachable]]
        parked = sum(len(lane.plans) for lane in self._lanes[self._reachable :])
        right: list[Span] = [(f"  {text}", "muted") for text in after]
        right += [(f"  {parked} parked: {key('parked')} shows", "warn")] if parked else []
        self._offscreen.show(
            [Line([(f" {text} ", "muted") for text in before], [*right, (" ", "muted")])]
        )

    def _status(self, plan: Plan, now: float) -> list[Span]:
        if plan.lane == lanes.REVIEW and not (self._runs_as_of and self._runs_as_of.plan(plan.rel)):
            return []  # Its run is not read yet, so "unverified" could be false.
        return cards.status(self._board.card(plan), self._runs.get(plan.rel), now)


def _tally(lane: Lane) -> str:
    return f"{lane.title} {'…' if lane.unread else format(len(lane.plans), ',')}"
