"""The board: its cards, its columns, and a selection that stays with its plan."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.message import Message

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.status import PHASE_WORDS, RunStatus
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board, Card, matching
from anchor_tui.engine.plans.failures import failure_note
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import PERSON_STEP, MoveNote, Plan
from anchor_tui.engine.plans.search import PlanTexts
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import (
    key,
    with_keys,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import BLANK, Line, Lines, Span, age, ago, folded, stopwatch, wrapped

if TYPE_CHECKING:
    from anchor_tui.engine.review.evidence import Evidence

_HEAD_ROWS = 2
_ROOMY = 36  # the terminal's height from which cards get a blank line between them

FAILED, QUESTIONS, BLOCKED = "Failed", "Questions", "Blocked"
# Each column's accent, and what it says when empty. Failed is shown only when it is not empty.
_LOOKS: dict[str, tuple[Tone, str]] = {
    "Drafts": ("other", "No drafts. Press {new} to write a plan."),
    "Ready": ("info", "Nothing is ready. Press {new} to write a plan."),
    "In Progress": ("busy", "Idle. Press {run} on a Ready card to run it."),
    FAILED: ("bad", "Nothing has failed."),
    "Review Needed": ("warn", "Passed runs wait here for you."),
    "Completed": ("good", "Approved work ends up here."),
    QUESTIONS: ("other", "No open questions."),
    BLOCKED: ("warn", "Nothing is blocked. Press {park} to park a plan."),
}

_MIN_LANE_WIDTH, _STATUS_WIDTH, _MAX_LANE_WIDTH = 22, 34, 100
_MEASURED_TITLES = 50


def columns_of(board: Board) -> dict[str, list[Plan]]:
    """Return the columns as the app shows them: failed plans stand apart from blocked ones."""
    blocked = board.snapshot.lane(lanes.BLOCKED)
    ours = {
        FAILED: [plan for plan in blocked if plan.failure],
        "Completed": board.newest_completed,
        QUESTIONS: board.snapshot.lane(lanes.AMBIGUOUS),
        BLOCKED: [plan for plan in blocked if not plan.failure],
    }
    return {title: (board.columns | ours)[title] for title in _LOOKS}


def _first_column(board: Board) -> int:
    """Open on Ready, or if that is empty on the first column with work under way or waiting."""
    columns = columns_of(board)
    order = ("Ready", "In Progress", FAILED, "Review Needed")
    return list(columns).index(next((title for title in order if columns[title]), "Ready"))


def share_width(room: int, least: Sequence[int], wanted: Sequence[int]) -> list[int]:
    """Widen the narrowest column that wants more, cell by cell. Then share what is left."""
    widths = list(least)
    for _ in range(room - sum(widths)):
        wanting = [n for n, width in enumerate(widths) if width < wanted[n]]
        widths[min(wanting or range(len(widths)), key=widths.__getitem__)] += 1
    return widths


def card_status(
    board: Board, card: Card, run: RunStatus | None, evidence: "Evidence | AnchorError | None"
) -> list[Span]:
    lane, now = card.plan.lane, time.time()
    stands_on = ", ".join(map(board.title_of, card.stands_on))
    below: list[Span] = [(f" · on {stands_on}", "muted")] if stands_on else []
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
    if card.plan.failure:
        return [(f"✗ {failure_note(card.plan).cause}", "bad")]
    if (note := card.plan.park_note) and note.text:
        return [_parked(note)]
    if lane in lanes.PARKED and run and run.state == "failed":
        return [(f"✗ {run.cause}", "bad")]
    if obstacle := board.obstacle_by_title(card):
        return [(obstacle, "warn" if card.unmet else "other")]
    header = card.plan.header
    facts = " · ".join(filter(None, (header.priority, header.preferred)))
    return [("bug · " if lane == lanes.BUGS else "", "bad"), (facts, "muted")]


def _progress(run: RunStatus, now: float) -> list[Span]:
    step = f"{run.step}/{run.steps} " if run.step else ""
    phase = PHASE_WORDS[run.phase]
    if run.stalled or run.suspended:
        state = "suspended" if run.suspended else "stalled"
        return [(f"▲ {state}", "warn"), (f" at {step}{phase}", "muted")]
    if run.is_waiting_its_turn:
        return [(f"○ waits for a {'node' if run.queued else 'slot'}", "muted")]
    details = f" · {stopwatch(now - run.started)}" if run.started else ""
    # Put the node first, since a narrow card is cut at the end, where nodes' names differ.
    if run.node:
        place: Span = f"@{run.node} ", "info"
        return [(f"● {step}", "busy"), place, (phase, "busy"), (details, "muted")]
    return [(f"● {step}{phase}", "busy"), (f"{details} · {run.endpoint}".rstrip(" ·"), "muted")]


def _review(evidence: "Evidence | AnchorError | None") -> list[Span]:
    if evidence is None:  # not read yet
        return []
    if isinstance(evidence, AnchorError):
        return [("? unchecked", "warn")]  # The review page says why it cannot be read.
    from anchor_tui.widgets.evidence import mark

    critic = evidence.critic
    objection = f" {critic.verdict}" if critic and critic.objects else ""
    size = f" +{evidence.added} −{evidence.removed}" if evidence.files else ""
    return [mark(evidence), (objection, "bad"), (size, "muted")]


def _parked(note: MoveNote) -> Span:
    if note.kind == PERSON_STEP:
        return f"? step {note.step}: {note.subject}", "warn"
    return f"? {note.text}" if note.lane == lanes.AMBIGUOUS else note.text, "warn"


def _holder(card: Card, run: RunStatus | None, now: float) -> list[Span]:
    lease, stale = card.holding
    if lease is None:
        return [("▲ orphaned", "bad"), (" · no lease", "muted")]
    held = age(now - lease.claimed_at)
    if card.holding.is_held_by(operator_id()):
        return [("◆ yours", "info"), (f" · {held} · {key('hand_back')} hands it back", "muted")]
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

    def __init__(self, title: str, status: Callable[[Plan], list[Span]], marked: set[str]) -> None:
        super().__init__()
        self.title = title
        self.plans: Sequence[Plan] = ()
        self.total = 0  # before filtering
        self.wanted_width = 0
        self.unread = False
        self._marked = marked  # the file names, on the whole board
        self.cursor = 0
        self.active = False
        self._status = status
        self._top = 0
        self._index_at: list[int] = []  # of the card on each row below the heading

    @property
    def capacity(self) -> int:
        return max((self.size.height - _HEAD_ROWS + self._pitch - 2) // self._pitch, 1)

    @property
    def _pitch(self) -> int:
        return 3 if self.app.size.height >= _ROOMY else 2

    @property
    def rows_wanted(self) -> int:
        is_wrapped = self._pitch > 2 and 0 < self.size.width + 1 < self.wanted_width
        return _HEAD_ROWS + self.total * (self._pitch + is_wrapped)

    @property
    def least_width(self) -> int:
        return _MIN_LANE_WIDTH if self.total or self.unread else len(f" {self.title} 0  ")

    @property
    def empty_hint(self) -> str:
        if self.total:
            return f"No match. {key('clear_filter')} clears the search."
        return with_keys(_LOOKS[self.title][1])

    def hold(self, plans: Sequence[Plan]) -> None:
        """Take the column's plans as they are before any search, which does not resize it."""
        self.total = len(plans)
        titles = (cell_len(plan.label) + 3 for plan in plans[:_MEASURED_TITLES])
        status = 0 if self.title in ("Drafts", "Completed") else _STATUS_WIDTH
        # Finished work does not take room from open work.
        most = _STATUS_WIDTH if self.title == "Completed" else _MAX_LANE_WIDTH
        self.wanted_width = min(max([status, *titles]), most) if plans else 0

    def move_cursor(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.plans) - 1))
        self._top = max(min(self._top, self.cursor), self.cursor - self.capacity + 1)

    def on_resize(self) -> None:
        self._top = 0
        self.move_cursor(self.cursor)

    def draw(self) -> list[Line]:
        tone = _LOOKS[self.title][0]
        if self.unread:
            return [Line([(f" {self.title} …", tone)])]
        self._top = max(0, min(self._top, len(self.plans) - self.capacity))
        lines = self._head(tone)
        if not self.plans:
            has_room = self.size.width >= _MIN_LANE_WIDTH - 1
            hint_lines = wrapped(self.empty_hint if has_room else "", self.size.width, indent=" ")
            return lines + [line._replace(selected=self.active) for line in hint_lines]
        in_view = range(self._top, min(self._top + self.capacity, len(self.plans)))
        cards = {index: self._card(index, tone) for index in in_view}
        has_room = sum(len(card) + 1 for card in cards.values()) <= self.size.height - 1
        self._index_at = []
        for index, card in cards.items():
            rows = len(card) + 1 if has_room and self._pitch > 2 else self._pitch
            lines += [*card, *[BLANK] * (rows - len(card))]
            self._index_at += [index] * rows
        return lines

    def _card(self, index: int, tone: Tone) -> list[Line]:
        plan, chosen = self.plans[index], self.active and index == self.cursor
        edge: Span = ("▌" if chosen else " ", tone)
        tick: list[Span] = [("■ ", "info")] if plan.name in self._marked else []
        title = self._title_rows(plan.label, self.size.width - 1 - 2 * len(tick))
        rows: list[list[Span]] = [[*tick, (row, "strong" if chosen else "plain")] for row in title]
        return [Line([edge, *row], selected=chosen) for row in (*rows, self._status(plan))]

    def _title_rows(self, title: str, width: int) -> list[str]:
        """A title that does not fit gets a second row, unless the terminal is short."""
        if self._pitch < 3 or cell_len(title) <= width:
            return [title]
        first = folded(title[: 2 * width], width)[0]
        return [first, title[len(first) :].lstrip()]

    def _head(self, tone: Tone) -> list[Line]:
        shown = len(self.plans)
        count = f"{shown:,}" if shown == self.total else f"{shown:,} of {self.total:,}"
        below = shown - self._top - self.capacity
        more = (f" ↑{self._top:,}" if self._top else "") + (f" ↓{below:,}" if below > 0 else "")
        rule = ("━" if self.active else "─") * (self.size.width - 1 - len(more))
        return [
            Line([(f" {self.title} ", tone), (count, "strong")]),
            Line([(f" {rule}", tone if self.active else "rule")], [(more, "muted")]),
        ]

    def on_click(self, event: events.Click) -> None:
        row = max(event.y - _HEAD_ROWS, 0)
        index = self._index_at[row] if row < len(self._index_at) else len(self.plans)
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
        self._board = self._newest = board  # the one shown; the one being searched
        self._query, self._texts = "", PlanTexts()
        self._runs: Mapping[str, RunStatus] = {}
        self._evidence: Mapping[Plan, Evidence | AnchorError] = {}
        self._marked: set[str] = set()  # file names, so that a mark follows its plan
        self._lanes = [Lane(title, self._status, self._marked) for title in _LOOKS]
        self._offscreen = Lines(id="offscreen")
        self._active = self._first = _first_column(board)
        self._fitted: object = None
        # The selected plan. It stays selected while a filter or a hidden lane hides it.
        self._followed: Plan | None = None

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._lanes)
        yield self._offscreen

    @property
    def selected(self) -> Card | None:
        lane = self._lanes[self._active]
        return self._board.card(lane.plans[lane.cursor]) if lane.plans else None

    @property
    def lane(self) -> Lane:
        """The column that the cursor is in."""
        return self._lanes[self._active]

    @property
    def rows_wanted(self) -> int:
        open_lanes = (self._lanes[n] for n in self._reachable)
        return 1 + max(lane.rows_wanted for lane in open_lanes if lane.title != "Completed")

    def show(self, board: Board) -> None:
        self._newest = board
        if self._query:
            self.run_worker(self._show_matches(), group="search", exclusive=True)
        else:
            self._show_columns(board)

    async def _show_matches(self) -> None:
        board, query = asked = self._newest, self._query
        text_of = partial(self._texts.of, board.snapshot)

        def find() -> dict[str, list[Plan]]:
            columns = columns_of(board).items()
            return {title: matching(board, plans, query, text_of) for title, plans in columns}

        matches = await asyncio.to_thread(find) if query else None
        if asked == (self._newest, self._query):
            self._show_columns(board, matches)
        else:
            await self._show_matches()

    def _show_columns(self, board: Board, matches: Mapping[str, list[Plan]] | None = None) -> None:
        self._board = board
        self._marked &= {card.plan.name for card in self.marked}
        for lane, plans in zip(self._lanes, columns_of(board).values(), strict=True):
            lane.hold(plans)
            lane.plans = plans if matches is None else matches[lane.title]
            lane.unread = lane.title == "Completed" and not board.with_past
        self._find_followed()

    @property
    def has_marks(self) -> bool:
        return bool(self._marked)

    @property
    def marked(self) -> list[Card]:
        """The marked plans in board order, including any that a search hides."""
        columns = self._board.columns.values() if self._marked else ()
        plans = (plan for column in columns for plan in column if plan.name in self._marked)
        return list(map(self._board.card, plans))

    def toggle_mark(self) -> None:
        """Mark or unmark the selected plan, and move down."""
        if card := self.selected:
            self._marked ^= {card.plan.name}
            self._step(1)

    def clear_marks(self) -> None:
        self._marked.clear()
        self._place(self._active, None)

    async def search(self, query: str) -> None:
        """Look in the plans' texts too, which takes a thread."""
        self._query = query
        if not query:
            self._texts = PlanTexts()
        await self._show_matches()
        if self.selected is None and query:
            filled = [n for n in self._reachable if self._lanes[n].plans]
            self._select(filled[0] if filled else self._active, 0)

    def show_runs(
        self, runs: Mapping[str, RunStatus], evidence: "Mapping[Plan, Evidence | AnchorError]"
    ) -> None:
        self._runs, self._evidence = runs, evidence
        self._redraw()

    def show_parked(self, parked: bool) -> None:
        self.parked = parked
        self._find_followed()

    def follow(self, plan: Plan) -> None:
        self._followed = plan
        self._find_followed()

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
        self._select(max((n for n in self._reachable if n < self._active), default=self._active))

    def action_right(self) -> None:
        self._select(min((n for n in self._reachable if n > self._active), default=self._active))

    def on_lane_clicked(self, message: Lane.Clicked) -> None:
        self._select(self._lanes.index(message.lane), message.index)
        if message.twice:
            self.post_message(self.Opened())

    def on_resize(self) -> None:
        self._redraw()

    @property
    def _reachable(self) -> list[int]:
        """The columns that the cursor can go to."""
        is_shown = {QUESTIONS: self.parked, BLOCKED: self.parked}
        return [
            n
            for n, lane in enumerate(self._lanes)
            if is_shown.get(lane.title, lane.title != FAILED or lane.total)
        ]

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
        reachable = self._reachable
        self._active = max(n for n in reachable if n <= self._active)
        for column in reachable:
            lane = self._lanes[column]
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

    def _in_view(self, room: int) -> list[int]:
        """Choose the columns that fit around the cursor's, scrolling no more than needed."""
        reachable = self._reachable

        def fit(columns: list[int]) -> bool:
            return sum(self._lanes[n].least_width for n in columns) <= room

        shown = [n for n in reachable if min(self._first, self._active) <= n <= self._active]
        while len(shown) > 1 and not fit(shown):
            del shown[0]
        for n in reachable[reachable.index(shown[-1]) + 1 :]:
            if not fit([*shown, n]):
                break
            shown.append(n)
        for n in reversed(reachable[: reachable.index(shown[0])]):
            if not fit([n, *shown]):
                break
            shown.insert(0, n)
        return shown

    def _redraw(self) -> None:
        room = self.size.width or self.app.size.width
        in_view = self._in_view(room)
        self._first, shown = in_view[0], [self._lanes[n] for n in in_view]
        sizes = [lane.least_width for lane in shown], [lane.wanted_width for lane in shown]
        if self._fitted != (room, in_view, sizes):
            self._fitted = room, in_view, sizes
            for lane, width in zip(shown, share_width(room, *sizes), strict=True):
                lane.styles.width = width
        for lane in self._lanes:
            lane.active = lane is self.lane
            if lane.display != (lane in shown):
                lane.display = lane in shown
        for lane in shown:
            lane.redraw()
        self._offscreen.show([self._tallies(in_view)])

    def _tallies(self, in_view: list[int]) -> Line:
        """Count what is out of sight."""
        reachable = self._reachable
        left = [_tally(self._lanes[n], " ‹ {} ") for n in reachable if n < in_view[0]]
        right = [_tally(self._lanes[n], "  {} ›") for n in reachable if n > in_view[-1]]
        if self._marked:
            left.insert(0, (f" ■ {len(self._marked):,} marked ", "info"))
        questions, blocked = (len(lane.plans) for lane in self._lanes[-2:])
        if not self.parked and (questions or blocked):
            counts = [questions and count(questions, "question"), blocked and f"{blocked} blocked"]
            words = ", ".join(text for text in counts if text)
            right.append((f"  {words}: {key('parked')} shows", "warn"))
        return Line(left, [*right, (" ", "muted")])

    def _status(self, plan: Plan) -> list[Span]:
        card, run = self._board.card(plan), self._runs.get(plan.rel)
        return card_status(self._board, card, run, self._evidence.get(plan))


def _tally(lane: Lane, form: str) -> Span:
    text = f"{lane.title} {'…' if lane.unread else format(len(lane.plans), ',')}"
    return form.format(text), "bad" if lane.title == FAILED else "muted"
