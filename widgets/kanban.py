"""The board: its cards, its columns, and a selection that stays with its plan."""

import time
from collections.abc import Callable, Mapping, Sequence

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.message import Message

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.model import FAILED_RUN, PERSON_STEP, MoveNote, Plan
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.keys.keymap import (
    key,
    with_keys,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.evidence import mark
from anchor_tui.widgets.lines import BLANK, Line, Lines, Span, age, ago, stopwatch, wrapped

_HEAD_ROWS = 2
_ROOMY = 20  # the height from which cards get a blank line between them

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

_MIN_LANE_WIDTH = 22


def card_status(
    card: Card, run: RunStatus | None, evidence: Evidence | AnchorError | None, now: float
) -> list[Span]:
    lane = card.plan.lane
    below: list[Span] = [(f" · on {', '.join(card.stands_on)}", "muted")] if card.stands_on else []
    if run and run.state == "running":
        return _progress(run, now) + below
    if card.problems:
        return [(f"! {card.problems[0]}", "bad")]
    if lane == lanes.IN_PROGRESS or card.holding.lease:
        return _holder(card, run, now)
    if lane == lanes.REVIEW:
        return _review(evidence) + below
    if lane == lanes.COMPLETED:
        return [(ago(now - card.moved_at), "muted")]
    if (note := card.plan.park_note) and note.text:
        return [_parked(note)]
    if lane in lanes.PARKED and run and run.state == "failed":
        return [(f"✗ {run.cause}", "bad")]
    if obstacle := card.obstacle:
        return [(obstacle, "warn" if card.unmet else "other")]
    header = card.plan.header
    facts = " · ".join(filter(None, (header.priority, header.preferred)))
    return [("bug · " if lane == lanes.BUGS else "", "bad"), (facts, "muted")]


def _progress(run: RunStatus, now: float) -> list[Span]:
    step = f"{run.step}/{run.steps} " if run.step else ""
    if run.stalled or run.suspended:
        state = "suspended" if run.suspended else "stalled"
        return [(f"▲ {state}", "warn"), (f" at {step}{run.phase}", "muted")]
    if run.is_waiting_its_turn:
        return [(f"○ waits for a {'node' if run.queued else 'slot'}", "muted")]
    details = f" · {stopwatch(now - run.started)}" if run.started else ""
    # Put the node first, since a narrow card is cut at the end, where nodes' names differ.
    if run.node:
        place: Span = f"@{run.node} ", "info"
        return [(f"● {step}", "busy"), place, (run.phase, "busy"), (details, "muted")]
    return [(f"● {step}{run.phase}", "busy"), (f"{details} · {run.endpoint}".rstrip(" ·"), "muted")]


def _review(evidence: Evidence | AnchorError | None) -> list[Span]:
    if evidence is None:  # not read yet
        return []
    if isinstance(evidence, AnchorError):
        return [("? unchecked", "warn")]  # The review page says why it cannot be read.
    critic = evidence.critic
    objection = f" {critic.verdict}" if critic and critic.objects else ""
    size = f" +{evidence.added} −{evidence.removed}" if evidence.files else ""
    return [mark(evidence), (objection, "bad"), (size, "muted")]


def _parked(note: MoveNote) -> Span:
    if note.kind == FAILED_RUN:
        return f"✗ {note.subject}", "bad"
    if note.kind == PERSON_STEP:
        return f"? step {note.step}: {note.subject}", "warn"
    return f"? {note.text}" if note.lane == lanes.AMBIGUOUS else note.text, "warn"


def _holder(card: Card, run: RunStatus | None, now: float) -> list[Span]:
    lease, stale = card.holding
    if lease is None:
        return [("▲ orphaned", "bad"), (" · no lease", "muted")]
    held = age(now - lease.claimed_at)
    if stale and run and run.id == lease.run:
        return [(f"▲ run {run.state}", "bad"), (f" at {run.step}/{run.steps}", "muted")]
    if stale:
        return [("▲ stale", "bad"), (f" {held} · {lease.agent_id}", "muted")]
    return [(held, "muted"), (" · ", "muted"), (lease.agent_id, "info")]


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
            tick: list[Span] = [("■ ", "info")] if plan.rel in self.marked else []
            lines += [
                Line([edge, *tick, (plan.label, "strong" if chosen else "plain")], selected=chosen),
                Line([edge, *self._status(plan, now)], selected=chosen),
                *[BLANK] * (self._pitch - 2),
            ]
        return lines

    def _head(self, tone: Tone) -> list[Line]:
        shown = len(self.plans)
        count = f"{shown:,}" if shown == self.total else f"{shown:,} of {self.total:,}"
        below = shown - self._top - self.capacity
        more = (f" ↑{self._top:,}" if self._top else "") + (f" ↓{below:,}" if below > 0 else "")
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
        self._evidence: Mapping[Plan, Evidence | AnchorError] = {}
        self._lanes = [Lane(title, self._status) for title in board.columns]
        self._drafts = self._lanes[list(board.columns).index("Drafts")]
        self._offscreen = Lines(id="offscreen")
        self._active = self._first = list(board.columns).index("Ready")
        # The selected plan. It stays selected while a filter or a hidden lane hides it.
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
        """The paths of the marked drafts, including any that a filter hides."""
        return sorted(self._drafts.marked)

    def toggle_mark(self) -> bool:
        """Mark or unmark the selected draft, and move down.

        Return False if no draft is selected.
        """
        card = self.selected
        if card is None or card.plan.lane != lanes.DRAFTS:
            return False
        self._drafts.marked ^= {card.plan.rel}
        self._step(1)
        return True

    def clear_marks(self) -> None:
        self._drafts.marked = set()
        self._place(self._active, None)

    def show_runs(
        self, runs: Mapping[str, RunStatus], evidence: Mapping[Plan, Evidence | AnchorError]
    ) -> None:
        self._runs, self._evidence = runs, evidence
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
        hidden = [plan for lane in self._lanes[self._reachable :] for plan in lane.plans]
        failed = sum(bool(plan.failure) for plan in hidden)
        right: list[Span] = [(f"  {text}", "muted") for text in after]
        if hidden:
            counts = {"failed": failed, "parked": len(hidden) - failed}
            words = ", ".join(f"{number} {word}" for word, number in counts.items() if number)
            right.append((f"  {words}: {key('parked')} shows", "bad" if failed else "warn"))
        self._offscreen.show(
            [Line([(f" {text} ", "muted") for text in before], [*right, (" ", "muted")])]
        )

    def _status(self, plan: Plan, now: float) -> list[Span]:
        card, run = self._board.card(plan), self._runs.get(plan.rel)
        return card_status(card, run, self._evidence.get(plan), now)


def _tally(lane: Lane) -> str:
    return f"{lane.title} {'…' if lane.unread else format(len(lane.plans), ',')}"
