"""Live data for the app: workers read the board, runs and fleet, and notify the pages."""

import asyncio
import contextlib
import gc
import importlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from textual.app import App
from textual.signal import Signal

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.history import state_of_refs
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.journal.status import RunMonitor, RunUpdate
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.lanes import REVIEW
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.needs import Need, needs
from anchor_tui.engine.plans.watch import changes
from anchor_tui.engine.supervisor.control import SupervisorStatus, read_supervisor_status
from anchor_tui.engine.supervisor.progress import Progress, ProgressMonitor, Waiting
from anchor_tui.widgets.bars import TitleFacts

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.overview import FleetOverview
    from anchor_tui.engine.review.evidence import Evidence
    from anchor_tui.engine.review.pending import PendingMerge

Topic = Literal["board", "runs", "evidence", "fleet", "selection", "reveal", "banners"]
RUNS_NOT_READ = RunUpdate(by_plan={}, shown=None, entries=[], ended=[])
_STREAM_SECONDS = 0.125
_FEW_RUNS = 8
_PAINT_SECONDS = 0.05
_QUIET_SECONDS = 2
_BRANCH_SECONDS = 10


class Live:
    def __init__(self, app: App[None], board: Board, registry: str | None, rescan: float) -> None:
        self.project = board.snapshot.project
        self.registry = registry
        self.board, self.needs = board, needs(board.snapshot)
        self.runs = RUNS_NOT_READ
        self.evidence: dict[Plan, Evidence | AnchorError] = {}  # of the plans in review, once read
        self.supervisor = SupervisorStatus()
        self.progress = Progress()
        self.queue: list[Waiting] = []  # the supervisor's
        self.logs_wanted = 1  # how many fit on the home page
        self.fleet: FleetOverview | None = None
        self.pending: list[PendingMerge] = []
        self.has_integration = False
        # Work under way, such as landings, each with its latest progress line.
        self.under_way: dict[str, str] = {}
        self.starting: set[str] = set()  # the file names of plans whose runs are being started
        self.selected: Plan | None = None  # on the board, and so on every page that lists it
        self.wanted: Plan | None = None  # the plan that the board was last asked to select
        self.changed: Signal[Topic] = Signal(app, "changed")
        self._app, self._rescan = app, rescan
        self._monitor, self._progress = RunMonitor(self.project), ProgressMonitor(self.project)
        self._branch = ""
        self._troubles: dict[str, str] = {}
        self._selected_slug: str | None = None
        self._reloading = asyncio.Lock()
        self._is_fleet_watched = self._retry_keys = False
        self._runs_due, self._fleet_due = asyncio.Event(), asyncio.Event()
        self._branches_due, self._evidence_due = asyncio.Event(), asyncio.Event()
        self._copies_due = asyncio.Event()

    def start(self) -> None:
        for follow in (
            self._follow_runs,
            self._follow_board,
            self._follow_fleet,
            self._follow_branch,
            self._follow_evidence,
            self._keep_spare_copies,
            self._recover_landing,
        ):
            self._app.run_worker(follow(), group="live")

    @property
    def title_facts(self) -> TitleFacts:
        return TitleFacts(
            project=os.path.basename(self.project.root),
            branch=self._branch,
            throughput=self.board.throughput if self.board.with_past else None,
            running=self._monitor.running,
            queued=sum(run.is_waiting_its_turn for run in self.runs.by_plan.values()),
            need_you=len(self.needs),
            failed=sum(need.kind == "failed" for need in self.needs),
            replay=bool(self.fleet and self.fleet.replay),
            supervisor=self.supervisor.state,
            waits_for=self.supervisor.reason,
            unmerged=len(self.pending),
            trouble=next(filter(None, self._troubles.values()), ""),
        )

    def select(self, plan: Plan | None) -> None:
        """Note the board's selection. The first log shows its run, if it has one."""
        self.selected, slug = plan, plan.slug if plan else None
        if slug != self._selected_slug and slug in self._monitor.latest:
            self._runs_due.set()
        self._selected_slug = slug

    def follow(self, plan: Plan, *, reveal: bool = False) -> None:
        """Select the plan on the board. With `reveal`, undo whatever hides it there."""
        self.wanted = plan
        self.changed.publish("reveal" if reveal else "selection")

    @property
    def selected_run(self) -> str | None:
        """The id of the newest run of the plan that is selected on the board."""
        return self.newest_run(self.selected.slug) if self.selected else None

    def newest_run(self, slug: str) -> str | None:
        return self._monitor.latest.get(slug)

    def sweep_now(self, *, retry_keys: bool = False) -> None:
        self._retry_keys |= retry_keys
        self._fleet_due.set()

    def look_at_runs(self) -> None:
        self._runs_due.set()

    def look_at_branches(self) -> None:
        self._branches_due.set()
        self._evidence_due.set()

    def update_evidence(self, plan: Plan, evidence: "Evidence") -> None:
        """Take evidence that a page has just read, so that the plan's card agrees with it."""
        self.evidence = {**self.evidence, plan: evidence}
        self.changed.publish("evidence")

    def watch_fleet(self, is_watched: bool) -> None:
        """Sweep the fleet often and in full while the fleet page is shown."""
        self._is_fleet_watched = is_watched
        if is_watched:
            self.sweep_now()

    async def reload(self, paths: Iterable[str] | None = None) -> None:
        """Read the changed paths again, or everything if `paths` is None."""

        def read() -> tuple[Board, list[Need]]:
            if not os.path.isdir(self.project.plans):
                raise AnchorError(".plans/ is gone. These cards are from before, until it is back.")
            snapshot = self.board.snapshot.refreshed(paths, with_copies=False)
            board = Board(snapshot, earlier=None if paths is None else self.board)
            board.newest_completed  # noqa: B018 (sorted here, off the event loop)
            return board, needs(board.snapshot)

        async with self._reloading:
            try:
                self.board, self.needs = await asyncio.to_thread(read)
                self._note_trouble("board", "")
            except (AnchorError, OSError) as error:
                self._note_trouble("board", explain(error))
        self.changed.publish("board")
        if paths is None or self.evidence.keys() != set(self.board.snapshot.lane(REVIEW)):
            self._evidence_due.set()
        self._runs_due.set()
        self._copies_due.set()

    def _note_trouble(self, topic: str, trouble: str) -> None:
        """Show a problem in the title bar and, since the bar may cut it off, as a toast."""
        trouble = trouble.replace(self.project.path(""), "")
        if trouble and trouble != self._troubles.get(topic):
            self._app.notify(trouble, severity="error", timeout=10)
        self._troubles[topic] = trouble

    async def _follow_board(self) -> None:
        if not self.board.with_past:
            await self.reload(())
            # The board is large and long-lived. Garbage collections that scanned it would delay key
            # presses.
            gc.freeze()
            gc.set_threshold(10_000)
            gc.enable()
        async for paths in changes(self.project, self._rescan):
            if paths is None or await asyncio.to_thread(self.board.is_outdated, paths):
                await self.reload(None if self._troubles.get("board") else paths)

    async def _keep_spare_copies(self) -> None:
        """This looks at every plan, so it comes after a change has been painted."""
        while True:
            await self._copies_due.wait()
            await asyncio.sleep(_PAINT_SECONDS)
            self._copies_due.clear()
            await asyncio.to_thread(self.board.snapshot.update_copies)

    async def _follow_runs(self) -> None:
        while True:
            was_running = self._monitor.running
            try:
                self.runs, self.supervisor, self.progress = await asyncio.to_thread(
                    self._read_runs, self.board
                )
                self.queue = self._progress.queue
                self._note_trouble("runs", "")
            except (AnchorError, OSError) as error:
                self._note_trouble("runs", explain(error))
                self.runs = self.runs._replace(entries=[], ended=[], others=())
            if ended := {run.slug for run in self.runs.ended}:  # Their evidence is out of date.
                self.evidence = {p: e for p, e in self.evidence.items() if p.slug not in ended}
            self.changed.publish("runs")
            if self.runs.ended:
                self.look_at_branches()
            if self._monitor.running > was_running:
                self.sweep_now()
            # Many runs are read less often, which leaves time for keys.
            pace = _STREAM_SECONDS * (1 if self._monitor.running <= _FEW_RUNS else 2)
            await pause(self._runs_due, pace if self._monitor.running else _QUIET_SECONDS)

    def _read_runs(self, board: Board) -> tuple[RunUpdate, SupervisorStatus, Progress]:
        status = read_supervisor_status(self.project)
        runs = self._monitor.poll(board.snapshot, self._selected_slug, self.logs_wanted)
        live = [run for run in runs.by_plan.values() if run.state == "running"]
        return runs, status, self._progress.poll(board, status, live)

    async def _follow_branch(self) -> None:
        """Keep the branch name current, asking git only when a ref has changed."""
        seen = None
        while True:
            refs = await asyncio.to_thread(state_of_refs, self.project.root)
            if refs != seen or refs == []:
                seen = refs
                self._evidence_due.set()
                self._branch, self.pending, self.has_integration = await asyncio.to_thread(
                    self._read_branches
                )
                self.changed.publish("fleet")
            await pause(self._branches_due, _BRANCH_SECONDS)

    async def _follow_evidence(self) -> None:
        """Read the review queue's evidence again when its plans, a branch or a run has changed."""
        while True:
            await self._evidence_due.wait()
            self._evidence_due.clear()
            plans = self.board.snapshot.lane(REVIEW)
            try:
                self.evidence = await asyncio.to_thread(self._read_evidence, plans)
            except OSError as error:
                self.evidence = dict.fromkeys(plans, AnchorError(explain(error)))
            self.changed.publish("evidence")
            if any(
                not isinstance(e, AnchorError) and e.is_merged_on_remote
                for e in self.evidence.values()
            ):
                await self._complete_merged()

    def _read_evidence(self, plans: list[Plan]) -> "dict[Plan, Evidence | AnchorError]":
        from anchor_tui.engine.review.evidence import queue_evidence  # after the first frame

        if plans:  # Their page is likely to be opened next, and is slow to import.
            importlib.import_module("anchor_tui.app.screens.review")
        return dict(queue_evidence(self.project, plans))

    async def _complete_merged(self) -> None:
        from anchor_tui.engine.review.merged_elsewhere import complete_merged_plans

        queue = list(self.evidence.items())
        with contextlib.suppress(OSError):  # Approving it by hand will say what is wrong.
            for news in await asyncio.to_thread(complete_merged_plans, self.project, queue):
                self._app.notify(news, timeout=15)

    def _read_branches(self) -> "tuple[str, list[PendingMerge], bool]":
        from anchor_tui.engine.git.trunk import find_base
        from anchor_tui.engine.review.pending import pending_merges

        branch = try_git(self.project.root, "branch", "--show-current") or ""
        try:
            base = find_base(self.project, open_repository(self.project.root))
            return branch, pending_merges(self.project, worktrees=False), base.has_integration
        except (AnchorError, OSError):
            return branch, [], False

    async def _recover_landing(self) -> None:
        def recover() -> str | None:
            from anchor_tui.engine.review.merge_queue import recover_landing

            try:
                return recover_landing(self.project)
            except OSError as error:
                return explain(error)

        if news := await asyncio.to_thread(recover):
            self._app.notify(news, severity="warning", timeout=15)

    async def _follow_fleet(self) -> None:
        from anchor_tui.engine.fleet.overview import FleetOverview, FleetWatch

        watch = FleetWatch(self.project, self.registry)
        while True:
            retry_keys, self._retry_keys = self._retry_keys, False
            try:
                fleet = await watch.look(watched=self._is_fleet_watched, retry_keys=retry_keys)
            except (AnchorError, OSError) as error:
                fleet = FleetOverview(error=explain(error))
            self.fleet = fleet
            self.changed.publish("fleet")
            has_runs = bool(self._monitor.running)
            await pause(
                self._fleet_due, fleet.pause(watched=self._is_fleet_watched, has_runs=has_runs)
            )


async def pause(until: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await until.wait()
    until.clear()
