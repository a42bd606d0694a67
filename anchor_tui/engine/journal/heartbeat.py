"""The heartbeat: a quiet run touches its lock file to show that it has not stalled."""

import asyncio
import contextlib
from collections.abc import Callable

from anchor_tui.engine.journal.events import CommandStarted, Event, Note, Sending, Streamed

_LONGEST_INTERVAL = 10
_BUSY_SHARE = 0.01  # of one core; a process that only waits stays below it


class Heartbeat:
    """Beats while a check uses CPU, and during a model's reply or command, which are timed."""

    def __init__(self, on_beat: Callable[[], None], stall_after: float) -> None:
        self._on_beat, self._seconds = on_beat, min(_LONGEST_INTERVAL, stall_after / 4)
        self._asking: set[int | None] = set()  # by racer

    def observe(self, event: Event) -> None:
        is_waiting = isinstance(event, Sending | Note) and event.endpoint is not None
        if is_waiting or isinstance(event, CommandStarted):
            self._asking.add(event.racer)
        elif not isinstance(event, Streamed):
            self._asking = self._asking - {event.racer} if event.racer else set()

    async def run(self) -> None:
        before = 0.0
        while True:
            await asyncio.sleep(self._seconds)
            now = await asyncio.to_thread(_cpu_seconds_of_children)
            # The sum can fall too, when a busy process exits. That is also a sign of work.
            if self._asking or abs(now - before) > self._seconds * _BUSY_SHARE:
                self._on_beat()
            before = now


def _cpu_seconds_of_children() -> float:
    import psutil

    total = 0.0
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += sum(child.cpu_times()[:4])
    return total
