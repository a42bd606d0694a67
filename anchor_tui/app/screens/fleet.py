"""The fleet page: every endpoint, this host and the benchmark."""

import asyncio
import importlib
import threading
from collections.abc import Awaitable, Coroutine
from typing import TYPE_CHECKING

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal

from anchor_tui.app.base import BaseApp
from anchor_tui.app.keyboard import bindings
from anchor_tui.app.plan_commands import in_own_loop
from anchor_tui.app.screens.dialogs import Ask, Choose, Confirm
from anchor_tui.app.screens.endpoint_form import EndpointForm
from anchor_tui.app.screens.page import Page
from anchor_tui.engine.config import SETTINGS_FILE, SandboxSettings
from anchor_tui.engine.device.load import host_load
from anchor_tui.engine.doctor.diagnosis import Diagnosis
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet.known import recall, set_switch
from anchor_tui.engine.fleet.readings import SWITCHED, AgentReading, EndpointReading, Switch
from anchor_tui.engine.models.bench_files import (
    BenchTask,
    latest_scores,
    load_tasks,
    save_report,
)
from anchor_tui.engine.models.fitness import fitness_report
from anchor_tui.engine.models.gaps import find_gaps
from anchor_tui.engine.models.history_scores import latest_history, save_history
from anchor_tui.engine.project import LEDGER
from anchor_tui.engine.text import count
from anchor_tui.keys.actions import FLEET, PANES, Action
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets.fleet_panel import agents_of
from anchor_tui.widgets.fleet_views import (
    BenchTable,
    EndpointDetails,
    EndpointTable,
    FitnessTable,
    HistoryTable,
    HostPane,
    NodeTable,
)
from anchor_tui.widgets.lines import Line, Lines, meter

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.registry import Endpoint, Member, Registry


_HOST_SECONDS = 2
_WIDE = 140  # the width from which both score tables fit side by side
_TALL = 32  # the height from which the scores fit under a cluster's nodes


class BenchBar(Lines):
    def __init__(self, host: BaseApp) -> None:
        super().__init__()
        self._host = host
        self._bench: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._bench is not None

    async def run(self) -> bool:
        """Confirm, then benchmark the endpoints that are up.

        Return whether there are new results.
        """
        if not await self._may_start():
            return False
        if not (endpoints := self._live_endpoints()):
            raise AnchorError("No endpoint is up, so there is nothing to benchmark.")
        tasks = await asyncio.to_thread(load_tasks)
        names = ", ".join(endpoint.name for endpoint in endpoints)
        question = f"Send {count(len(tasks), 'task')} to each of: {names}"
        agreed = await self._host.push_screen_wait(Confirm("Run the benchmark?", question, "run"))
        return bool(agreed) and await self._follow(self._measure(endpoints, tasks))

    async def run_history(self) -> bool:
        """Like `run`, with past commits as the tasks, and the agents too."""
        fleet = self._host.live.fleet
        if not await self._may_start():
            return False
        members: list[Member] = [*self._live_endpoints()]
        members += (r.agent for r in (fleet.agent_readings if fleet else ()) if not r.cause)
        if not (members and fleet and fleet.registry):
            raise AnchorError("No endpoint is up, so there is nothing to benchmark.")
        hint = f"Each is a whole run, by each of: {', '.join(member.name for member in members)}"
        question = Ask("Rank the fleet on past commits", "How many commits? Try 5", "run", hint)
        if not (answer := await self._host.push_screen_wait(question)):
            return False
        if not answer.isdecimal():
            raise AnchorError("Type the number of commits in digits.")
        return await self._follow(self._measure_history(fleet.registry, members, int(answer[:9])))

    async def _may_start(self) -> bool:
        if self.is_busy:
            raise AnchorError(f"A benchmark is running. Press {key('stop_bench')} to stop it.")
        return await self._host.have_consent()

    def _live_endpoints(self) -> "list[Endpoint]":
        fleet = self._host.live.fleet
        return [r.endpoint for r in (fleet.readings if fleet else ()) if r.is_live]

    async def _follow(self, work: Coroutine[None, None, None]) -> bool:
        if self.is_busy:
            work.close()
            return False
        bench = self._bench = asyncio.create_task(work)
        self.display = True
        try:
            await asyncio.wait([bench])
        finally:
            bench.cancel()
            self._bench, self.display = None, False
        if bench.cancelled():
            self.notify("Stopped the benchmark. Nothing was saved.")
            return False
        bench.result()
        return True

    def stop(self) -> None:
        if self._bench:
            self._bench.cancel()
        else:
            self.notify("No benchmark is running.")

    async def _measure(self, endpoints: "list[Endpoint]", tasks: tuple[BenchTask, ...]) -> None:
        self._advance(0, len(endpoints) * len(tasks))
        # Import in a thread: the HTTP client is slow to import, and would delay keys.
        await asyncio.to_thread(importlib.import_module, "anchor_tui.engine.models.bench")
        from anchor_tui.engine.models.bench import run_bench

        project = self._host.live.project
        report = await run_bench(
            project, endpoints, tasks, lambda p: self._advance(p.done, p.total)
        )
        await asyncio.to_thread(save_report, project, report)

    async def _measure_history(
        self, registry: "Registry", members: "list[Member]", commits: int
    ) -> None:
        """Work in a thread with its own event loop, since a run blocks on git."""
        project, stop, loop = self._host.live.project, threading.Event(), asyncio.get_running_loop()

        def advance(done: int, total: int) -> None:
            if not stop.is_set():
                loop.call_soon_threadsafe(self._advance, done, total)

        async def measure() -> None:
            from anchor_tui.engine.models.history import run_history

            work = asyncio.create_task(run_history(project, registry, members, commits, advance))
            while not (work.done() or stop.is_set()):
                await asyncio.wait([work], timeout=0.1)
            if work.done():
                save_history(project, work.result())

        self._advance(0, max(commits, 1) * (1 + len(members)))
        try:
            await asyncio.to_thread(asyncio.run, measure())
        finally:
            stop.set()

    def _advance(self, done: int, total: int) -> None:
        bar = meter(done / total, 40)
        self.show([Line([(" Benchmark ", "busy"), *bar, (f" {done} of {total}", "plain")])])


class FleetPage(Page):
    PLACE = FLEET
    BINDINGS = bindings(FLEET, PANES)
    AUTO_FOCUS = "EndpointTable"

    def body(self) -> ComposeResult:
        self._table, self._details, self._load = EndpointTable(), EndpointDetails(), HostPane()
        self._fitness, self._scores = FitnessTable(), BenchTable()
        self._history = HistoryTable()
        self._shows_history = False  # in place of the other benchmark, if it is the newer
        self._gaps, self._bench = Lines(id="gaps"), BenchBar(self.host)
        self._cluster = NodeTable()
        self._sandbox_settings: SandboxSettings | None = None
        self._prefers_bench = self._wants_scores = False
        yield self._table
        yield self._gaps
        yield self._cluster
        yield Horizontal(self._details, self._load, id="endpoint-details")
        yield Horizontal(self._fitness, self._scores, self._history, id="scores")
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
        if self.live.fleet and self.live.fleet.sandbox != self._sandbox_settings:
            self._sandbox_settings = self.live.fleet.sandbox
            self._load_sandbox(self._sandbox_settings)

    def offers(self, action: Action) -> bool:
        on_one = ("edit_endpoint", "drain_endpoint", "switch_endpoint", "remove_endpoint")
        conditions = {
            **dict.fromkeys(on_one, isinstance(self._selected(), EndpointReading)),
            "discover": not self._selected(),
            "bench": self.live.fleet and self.live.fleet.readings and not self._bench.is_busy,
            "bench_history": self.live.fleet
            and self.live.fleet.registry
            and not self._bench.is_busy,
            "stop_bench": self._bench.is_busy,
            "switch_scores": self.app.size.width < _WIDE or self._is_crowded,
        }
        return bool(conditions.get(action.name, True))

    def on_table_selected(self) -> None:
        self._details.show_reading(self._selected())
        self.update_keys()

    def action_leave(self) -> None:
        self.host.action_page("board")

    def action_sweep(self) -> None:
        self.live.sweep_now(retry_keys=True)
        self._load_scores()

    def action_add_endpoint(self) -> None:
        self.host.attempt(self._open_form())

    def action_discover(self) -> None:
        self.host.attempt(self._discover())

    def action_edit_endpoint(self) -> None:
        if endpoint := self._selected_endpoint():
            self.host.attempt(self._open_form(endpoint))

    def action_drain_endpoint(self) -> None:
        if endpoint := self._selected_endpoint():
            self.host.attempt(self._switch(endpoint, "draining"))

    def action_switch_endpoint(self) -> None:
        if endpoint := self._selected_endpoint():
            self.host.attempt(self._switch(endpoint, "off"))

    def action_remove_endpoint(self) -> None:
        if endpoint := self._selected_endpoint():
            self.host.attempt(self._remove(endpoint.name))

    def action_bench(self) -> None:
        self.host.attempt(self._run_bench(self._bench.run()))

    def action_bench_history(self) -> None:
        self.host.attempt(self._run_bench(self._bench.run_history()))

    def action_stop_bench(self) -> None:
        self._bench.stop()

    def action_switch_scores(self) -> None:
        if self._is_crowded and (not self._wants_scores or self._prefers_bench):
            self._wants_scores, self._prefers_bench = not self._wants_scores, False
        else:
            self._prefers_bench = not self._prefers_bench
        self._arrange()
        bench = self._history if self._shows_history else self._scores
        scores = bench if self._prefers_bench else self._fitness
        (self._table if self._is_crowded and not self._wants_scores else scores).focus()

    async def _open_form(self, old: "Endpoint | None" = None, url: str = "") -> None:
        form = EndpointForm(self.live.project, self.live.registry, old, url)
        if done := await self.app.push_screen_wait(form):
            self.live.sweep_now()
            self.notify(done, timeout=10)

    async def _discover(self) -> None:
        async def look() -> dict[str, str]:
            from anchor_tui.engine.fleet.examination import discover  # slow, so done here

            return {
                found.base_url: f"{found.server or ''} {found.cause or ', '.join(found.models)}"
                for found in await discover()
            }

        if not (servers := await in_own_loop(look())):
            self.notify("No model server answers on this host's usual ports.")
        elif url := await self.app.push_screen_wait(Choose("Servers on this host", servers)):
            await self._open_form(url=url)

    async def _switch(self, endpoint: "Endpoint", wanted: Switch) -> None:
        """The key that set a switch also takes it back."""
        switch: Switch = (
            "on" if (await asyncio.to_thread(recall, endpoint)).switch == wanted else wanted
        )
        await asyncio.to_thread(set_switch, endpoint, switch)
        self.live.sweep_now()
        self.notify(f"{endpoint.name} {SWITCHED[switch]}.")

    def _selected_endpoint(self) -> "Endpoint | None":
        """Return the selected endpoint, or say why there is none."""
        if isinstance(reading := self._selected(), EndpointReading):
            return reading.endpoint
        self.notify(
            f"This is an agent; edit {SETTINGS_FILE}." if reading else "There is no endpoint."
        )
        return None

    async def _remove(self, name: str) -> None:
        from anchor_tui.engine.fleet.editing import remove_endpoint

        question = f"Remove {name} from the registry? Its server is left running."
        if await self.app.push_screen_wait(Confirm("Remove the endpoint?", question, "remove")):
            await asyncio.to_thread(remove_endpoint, self.live.project, self.live.registry, name)
            self.live.sweep_now()
            self.notify(f"Removed {name}.")

    async def _run_bench(self, bench: Awaitable[bool]) -> None:
        if await bench:
            self._prefers_bench = self._wants_scores = True
            self._arrange()
            self._load_scores()
        self.update_keys()

    def _selected(self) -> EndpointReading | AgentReading | None:
        fleet, name = self.live.fleet, self._table.selected
        if not fleet:
            return None
        agent = next((r for r in fleet.agent_readings if r.agent.name == name), None)
        return next((r for r in fleet.readings if r.endpoint.name == name), agent)

    def _show_nodes(self) -> None:
        self._cluster.show_nodes(self.live.supervisor.nodes)
        self.query_one("#scores").display = not self._is_crowded or self._wants_scores
        self.query_one("#endpoint-details").display = not (self._is_crowded and self._wants_scores)

    @property
    def _is_crowded(self) -> bool:
        """Return whether the details, fitness and benchmark do not fit together."""
        return bool(self.live.supervisor.nodes) and self.app.size.height < _TALL

    def _show_gaps(self) -> None:
        fleet, gaps = self.live.fleet, []
        if fleet and fleet.registry and (fleet.readings or agents_of(fleet)):
            live = [reading.endpoint.name for reading in fleet.readings if reading.is_live]
            snapshot = self.live.board.snapshot
            gaps = find_gaps(fleet.registry, live, fleet.agent_readings, snapshot).in_words
        self._gaps.styles.height = len(gaps)
        self._gaps.show([Line([(f" ▲ {gap}", "warn")]) for gap in gaps])

    def _arrange(self) -> None:
        is_wide = self.app.size.width >= _WIDE
        self._fitness.display = is_wide or not self._prefers_bench
        self._scores.display = (is_wide or self._prefers_bench) and not self._shows_history
        self._history.display = (is_wide or self._prefers_bench) and self._shows_history
        self._show_nodes()
        self.update_keys()

    @work(group="scores", exclusive=True)
    async def _load_scores(self) -> None:
        project = self.live.project
        try:
            self._scores.show_scores(scores := await asyncio.to_thread(latest_scores, project))
            if history := await asyncio.to_thread(latest_history, project):
                self._history.show_report(history)
                self._shows_history = all(score.time < history.time for score in scores)
                self._arrange()
            report = await asyncio.to_thread(fitness_report, project.path(LEDGER))
            self._fitness.show_models(report.models)
        except (AnchorError, OSError) as error:
            self._fitness.show_rows({}, explain(error), "bad")

    @work(group="sandbox", exclusive=True)
    async def _load_sandbox(self, settings: SandboxSettings) -> None:
        def try_mechanisms() -> Diagnosis:
            from anchor_tui.engine.doctor.commands import sandbox_row

            return asyncio.run(sandbox_row(settings))

        self._load.show_sandbox(await asyncio.to_thread(try_mechanisms))

    @work(group="host", exclusive=True)
    async def _follow_host(self) -> None:
        while True:
            self._load.show_load(await asyncio.to_thread(host_load))
            await asyncio.sleep(_HOST_SECONDS)
