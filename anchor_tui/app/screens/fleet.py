"""The fleet: every endpoint, this host, and how well each model has done."""

import asyncio
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from anchor_tui.app.actions import FLEET, Action, bindings
from anchor_tui.app.screens.dialogs import Confirm
from anchor_tui.app.screens.fleet_bench import BenchBar
from anchor_tui.app.screens.page import Page
from anchor_tui.engine.device.load import host_load
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet.readings import Reading
from anchor_tui.engine.models.bench_results import latest_scores
from anchor_tui.engine.models.fitness import fitness_report
from anchor_tui.engine.models.gaps import describe_gaps, unfit_plans, unserved_roles
from anchor_tui.engine.runs.record.ledger import LEDGER
from anchor_tui.widgets.fleet_views import EndpointDetails, EndpointTable, HostPane, NodeTable
from anchor_tui.widgets.lines import Line, Lines
from anchor_tui.widgets.score_tables import BenchTable, FitnessTable

_HOST_SECONDS = 2
_WIDE = 140  # Both score tables fit side by side.
_TALL = 32  # The scores fit under a cluster's nodes.


class FleetPage(Page):
    PLACE = FLEET
    BINDINGS: ClassVar[list[BindingType]] = bindings(FLEET)
    AUTO_FOCUS = "EndpointTable"

    def body(self) -> ComposeResult:
        self._table, self._details, self._load = EndpointTable(), EndpointDetails(), HostPane()
        self._fitness, self._scores = FitnessTable(), BenchTable()
        self._gaps, self._bench = Lines(id="gaps"), BenchBar(self.host)
        self._cluster, self._prefers_bench = NodeTable(), False
        yield self._table
        yield self._gaps
        yield self._cluster
        yield Horizontal(self._details, self._load, id="closeup")
        yield Horizontal(self._fitness, self._scores, id="scores")
        yield self._bench

    def on_screen_resume(self) -> None:
        self.live.watch_fleet(True)
        self._follow_host()
        self._load_scores()
        self.update("fleet")

    def on_screen_suspend(self) -> None:
        self.live.watch_fleet(False)
        self.workers.cancel_group(self, "host")

    def on_resize(self) -> None:
        self._arrange()
        self._show_nodes()

    def update(self, topic: str) -> None:
        if not self.is_current:
            return
        self._show_nodes()
        if topic == "runs":
            if self.live.runs.ended:
                self._load_scores()
            return
        self._table.show_fleet(self.live.fleet)
        self._details.show_reading(self._selected())
        self._show_gaps()

    def offers(self, action: Action) -> bool:
        fleet = self.live.fleet
        conditions = {
            "remove_endpoint": self._table.selected,
            "bench": self._table.selected and not self._bench.is_busy,
            "stop_bench": self._bench.is_busy,
            "switch_scores": self.app.size.width < _WIDE,
            "allow_endpoints": fleet and fleet.consent,
        }
        return bool(conditions.get(action.name, True))

    def on_table_selected(self) -> None:
        self._details.show_reading(self._selected())

    def action_leave(self) -> None:
        self.host.action_page("board")

    def action_sweep(self) -> None:
        self.live.sweep_now(retry_keys=True)
        self._load_scores()

    def action_add_endpoint(self) -> None:
        self.host.attempt(self._add())

    def action_remove_endpoint(self) -> None:
        if name := self._table.selected:
            self.host.attempt(self._remove(name))
        else:
            self.notify("There is no endpoint to remove.")

    def action_bench(self) -> None:
        self.host.attempt(self._run_bench())

    def action_stop_bench(self) -> None:
        self._bench.stop()

    def action_switch_scores(self) -> None:
        self._prefers_bench = not self._prefers_bench
        self._arrange()
        (self._scores if self._prefers_bench else self._fitness).focus()

    async def _add(self) -> None:
        from anchor_tui.app.screens.fleet_form import EndpointForm

        form = EndpointForm(self.live.project, self.live.registry)
        if name := await self.app.push_screen_wait(form):
            self.live.sweep_now()
            self.notify(f"Added {name}.")

    async def _remove(self, name: str) -> None:
        from anchor_tui.engine.fleet.editing import remove_endpoint

        question = f"Remove {name} from the registry? Its server is left running."
        if await self.app.push_screen_wait(Confirm("Remove the endpoint?", question, "remove")):
            await asyncio.to_thread(remove_endpoint, self.live.project, self.live.registry, name)
            self.live.sweep_now()
            self.notify(f"Removed {name}.")

    async def _run_bench(self) -> None:
        if await self._bench.run():
            self._prefers_bench = True
            self._arrange()
            self._load_scores()
        self.update_keys()

    def _selected(self) -> Reading | None:
        readings = self.live.fleet.readings if self.live.fleet else ()
        return next((r for r in readings if r.endpoint.name == self._table.selected), None)

    def _show_nodes(self) -> None:
        nodes = self.live.standing.nodes
        self._cluster.show_nodes(nodes)
        self.query_one("#scores").display = not nodes or self.app.size.height >= _TALL

    def _show_gaps(self) -> None:
        fleet, gaps = self.live.fleet, []
        if fleet and fleet.registry and fleet.readings:
            live = [reading.endpoint.name for reading in fleet.readings if reading.is_live]
            plans = unfit_plans(fleet.registry, self.live.board.snapshot)
            gaps = describe_gaps(unserved_roles(fleet.registry, live), plans)
        self._gaps.styles.height = len(gaps)
        self._gaps.show([Line([(f" ▲ {gap}", "warn")]) for gap in gaps])

    def _arrange(self) -> None:
        is_wide = self.app.size.width >= _WIDE
        self._fitness.display = is_wide or not self._prefers_bench
        self._scores.display = is_wide or self._prefers_bench
        self.update_keys()

    @work(group="scores", exclusive=True)
    async def _load_scores(self) -> None:
        project = self.live.project
        try:
            self._scores.show_scores(await asyncio.to_thread(latest_scores, project))
            report = await asyncio.to_thread(fitness_report, project.path(LEDGER))
            self._fitness.show_models(report.models)
        except (AnchorError, OSError) as error:
            self._fitness.show_rows({}, explain(error), "bad")

    @work(group="host", exclusive=True)
    async def _follow_host(self) -> None:
        while True:
            self._load.show_load(await asyncio.to_thread(host_load))
            await asyncio.sleep(_HOST_SECONDS)
