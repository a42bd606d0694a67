"""The runs page: a list of runs, and the selected run's timeline, log and trace."""

import asyncio
import time

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal

from anchor_tui.app.keyboard import bindings
from anchor_tui.app.live import pause
from anchor_tui.app.screens.plan_page import PlanPage
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.journal.reader import slug_of_run
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.journal.trace import (
    RunDetailsFollower,
    TracedAttempt,
    as_markdown,
    with_texts,
)
from anchor_tui.engine.journal.usage import RunHistory, RunRecord, by_day
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.inbox import return_if_failed
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.runs.launch import resume_detached, stop_run
from anchor_tui.keys.actions import PANES, RUNS, Action
from anchor_tui.widgets.painting import after_paint
from anchor_tui.widgets.run_log import RunLog
from anchor_tui.widgets.run_views import AttemptTable, DayCharts, RunTable, Timeline

_FIRST_RUNS = 50  # shown while the rest are read
_STREAM_SECONDS, _LIVE_SECONDS, _QUIET_SECONDS = 0.125, 1, 3
_WIDE = 120  # the width from which the log and the trace fit side by side


class RunsPage(PlanPage):
    PLACE = RUNS
    BINDINGS = bindings(RUNS, PANES)
    AUTO_FOCUS = "RunTable"

    def body(self) -> ComposeResult:
        self._table, self._timeline, self._charts = RunTable(), Timeline(), DayCharts()
        self._run_log, self._trace = RunLog(), AttemptTable()
        self._history = RunHistory(self.live.project)
        self._records: dict[str, RunRecord] = {}
        self._attempts: list[TracedAttempt] = []
        self._details: RunDetailsFollower | None = None
        self._list_due, self._details_due = asyncio.Event(), asyncio.Event()
        self._is_shown = asyncio.Event()
        self._prefers_trace = False
        self._live_on_board = 0
        self._to_select: str | None = None
        self._followed: str | None = None  # the selected plan's newest run, when last looked at
        yield self._table
        yield Horizontal(self._timeline, self._charts, id="run-charts")
        yield Horizontal(self._run_log, self._trace, id="run-details")

    def on_mount(self) -> None:
        self._follow_list()
        self._follow_selected()

    def on_screen_resume(self) -> None:
        # Follow the selection once, so that closing a dialog does not move the cursor.
        if (wanted := self.live.selected_run) not in (None, self._followed):
            self._to_select = self._followed = wanted
        self._is_shown.set()
        self._list_due.set()

    def on_screen_suspend(self) -> None:
        self._is_shown.clear()

    def on_resize(self) -> None:
        self._arrange()

    def update(self, topic: str) -> None:
        if topic == "runs" and self._live_on_board != self.live.title_facts.running:
            self._live_on_board = self.live.title_facts.running
            self._list_due.set()

    def arrange_keys(self, actions: list[Action]) -> list[Action]:
        has_failed = self._selected and self._selected.state == "failed"
        return [
            a._replace(label="retry") if has_failed and a.name == "resume_run" else a
            for a in actions
        ]

    def offers(self, action: Action) -> bool:
        run = self._selected
        conditions = {
            "stop_run": run and run.state == "running",
            "resume_run": run and run.is_resumable and self._can_resume(run),
            "read_attempt": self._attempts,
            "read_turn": any(attempt.turns for attempt in self._attempts),
            "switch_trace": self.app.size.width < _WIDE,
        }
        return bool(conditions.get(action.name, True))

    @property
    def selected_plan(self) -> Plan | None:
        run_id = self._to_select or self._table.selected  # before the list has been read, too
        return self.live.board.find(slug_of_run(run_id) or "") if run_id else None

    def on_table_picked(self) -> None:
        if plan := self.selected_plan:
            self._followed = self.live.newest_run(plan.slug)
            self.live.follow(plan)

    def on_table_selected(self) -> None:
        self._details_due.set()

    def action_leave(self) -> None:
        self.host.action_page("board")

    def action_switch_trace(self) -> None:
        self._prefers_trace = not self._prefers_trace
        self._arrange()
        (self._trace if self._prefers_trace else self._table).focus()

    def action_read_attempt(self) -> None:
        """Go from the list to the trace, or from the trace into the selected attempt."""
        chosen = next((one for one in self._attempts if one.label == self._trace.selected), None)
        if not chosen or not self._details:
            self.notify("There is no attempt to read.")
        elif self._trace.has_focus:
            self.host.attempt(self._read(self._details.run_id, chosen))
        else:
            self._prefers_trace = False
            self.action_switch_trace()

    def action_read_turn(self) -> None:
        from anchor_tui.app.screens.readers import browse_turns

        self.host.attempt(browse_turns(self.host, self._selected))

    def action_stop_run(self) -> None:
        self.host.attempt(self._stop())

    def action_resume_run(self) -> None:
        self.host.attempt(self._resume())

    def _can_resume(self, run: RunStatus) -> bool:
        """Only a plan's newest run, and not once the plan has gone on without it."""
        plan = self.live.board.find(run.slug)
        is_open = not plan or plan.failure or plan.lane in (*lanes.READY, lanes.IN_PROGRESS)
        return bool(is_open) and run.id == self.live.newest_run(run.slug)

    @property
    def _selected(self) -> RunStatus | None:
        record = self._records.get(self._table.selected or "")
        return record.status if record else None

    async def _read(self, run_id: str, attempt: TracedAttempt) -> None:
        from anchor_tui.app.screens.readers import ReadingDialog

        whole = await asyncio.to_thread(with_texts, self.live.project, run_id, attempt)
        self.app.push_screen(ReadingDialog(attempt.label, as_markdown(whole)))

    async def _stop(self) -> None:
        if (run := self._selected) is None:
            raise AnchorError("There is no run to stop.")
        self.notify(f"Stopping {self.live.board.title_of(run.slug)}", timeout=1.5)
        await asyncio.to_thread(stop_run, self.live.project, run.id)
        self._list_due.set()

    async def _resume(self) -> None:
        if (run := self._selected) is None:
            raise AnchorError("There is no run to resume.")
        if await self.host.have_consent():
            self.notify(f"Resuming {self.live.board.title_of(run.slug)}", timeout=1.5)
            mover = Mover(self.live.project, operator_id())
            await asyncio.to_thread(return_if_failed, mover, run.slug)
            self._to_select = await asyncio.to_thread(resume_detached, self.live.project, run.id)
            self._list_due.set()

    def _arrange(self) -> None:
        is_wide = self.app.size.width >= _WIDE
        self._charts.styles.width = 46 if is_wide else 31
        self._run_log.display = is_wide or not self._prefers_trace
        self._trace.display = is_wide or self._prefers_trace
        self.update_keys()

    @work(group="list")
    async def _follow_list(self) -> None:
        limit: int | None = _FIRST_RUNS
        charted: object = None
        while True:
            await self._is_shown.wait()
            try:
                records = await asyncio.to_thread(self._history.poll, limit)
            except (AnchorError, OSError) as error:
                self._table.show_rows({}, explain(error), "bad")
                await pause(self._list_due, _QUIET_SECONDS)
                continue
            self._show_list(records)
            if limit:
                limit = None
                await after_paint(self)
                continue
            live = [(run.id, len(calls)) for run, calls in records if run.state == "running"]
            if charted != (charted := (len(records), live, time.strftime("%F"))):
                self._charts.show_days(await asyncio.to_thread(by_day, records, DayCharts.DAYS))
            await pause(self._list_due, _LIVE_SECONDS if live else _QUIET_SECONDS)

    def _show_list(self, records: list[RunRecord]) -> None:
        self._records = {record.status.id: record for record in records}
        if self._to_select in self._records:
            self._table.selected, self._to_select = self._to_select, None
            self._details_due.set()
        self._table.show_runs(self._records, self.live.board)
        self.update_keys()

    @work(group="details")
    async def _follow_selected(self) -> None:
        while True:
            await self._is_shown.wait()
            try:
                is_live = await self._show_selected()
            except (AnchorError, OSError) as error:
                is_live = False
                self._trace.show_rows({}, explain(error), "bad")
            await pause(self._details_due, _STREAM_SECONDS if is_live else _QUIET_SECONDS)

    async def _show_selected(self) -> bool:
        if (run_id := self._table.selected) is None:
            self._details, self._attempts = None, []
            self._run_log.show_run(None, [])
            self._timeline.show_run(None, [])
            self._trace.show_attempts([])
            return False
        if not self._details or self._details.run_id != run_id:
            self._details = RunDetailsFollower(self.live.project, run_id)
        run, entries, spans, self._attempts = await asyncio.to_thread(self._details.poll)
        self._run_log.show_run(run, entries, self.live.board.label_of(run.slug))
        self._timeline.show_run(run, spans)
        self._trace.show_attempts(self._attempts)
        if self._selected and self._selected.state != run.state:
            self._list_due.set()
        self.update_keys()
        return run.state == "running"
