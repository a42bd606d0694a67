"""Running the benchmark from the fleet page, behind a progress bar."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from anchor_tui.app.screens.dialogs import Confirm
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.models.bench_results import BenchReport, save_report
from anchor_tui.engine.models.bench_tasks import BenchTask, load_tasks
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets.lines import Line, Lines
from anchor_tui.widgets.sparkline import meter

if TYPE_CHECKING:
    from anchor_tui.app.app import AnchorApp
    from anchor_tui.engine.fleet.registry import Endpoint


class BenchBar(Lines):
    def __init__(self, host: "AnchorApp") -> None:
        super().__init__()
        self._host = host
        self._bench: asyncio.Task[BenchReport] | None = None

    @property
    def is_busy(self) -> bool:
        return self._bench is not None

    async def run(self) -> bool:
        """Ask, then benchmark the live endpoints. True if there are new results."""
        if self.is_busy:
            raise AnchorError(f"A benchmark is running. Press {key('stop_bench')} to stop it.")
        if not await self._host.have_consent():
            return False
        live = self._host.live
        endpoints = [r.endpoint for r in (live.fleet.readings if live.fleet else ()) if r.is_live]
        if not endpoints:
            raise AnchorError("No endpoint is up, so there is nothing to benchmark.")
        tasks = await asyncio.to_thread(load_tasks)
        names = ", ".join(endpoint.name for endpoint in endpoints)
        question = f"Send {count(len(tasks), 'task')} to each of: {names}"
        agreed = await self._host.push_screen_wait(Confirm("Run the benchmark?", question, "run"))
        if not agreed or self.is_busy:
            return False
        bench = self._bench = asyncio.create_task(self._measure(endpoints, tasks))
        try:
            await asyncio.wait([bench])
        finally:
            bench.cancel()
            self._bench, self.display = None, False
        if bench.cancelled():
            self.notify("Stopped the benchmark. Nothing was saved.")
            return False
        await asyncio.to_thread(save_report, live.project, bench.result())
        return True

    def stop(self) -> None:
        if self._bench:
            self._bench.cancel()
        else:
            self.notify("No benchmark is running.")

    async def _measure(
        self, endpoints: "list[Endpoint]", tasks: tuple[BenchTask, ...]
    ) -> BenchReport:
        self.display = True
        self._advance(0, len(endpoints) * len(tasks))
        # The HTTP client is slow to import, and would hold up keys.
        await asyncio.to_thread(importlib.import_module, "anchor_tui.engine.models.bench")
        from anchor_tui.engine.models.bench import run_bench

        project = self._host.live.project
        return await run_bench(project, endpoints, tasks, lambda p: self._advance(p.done, p.total))

    def _advance(self, done: int, total: int) -> None:
        bar = meter(done / total, 40)
        self.show([Line([(" Benchmark ", "busy"), *bar, (f" {done} of {total}", "plain")])])
