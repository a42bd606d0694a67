"""How a quiet run shows that it has not stalled: it beats, which touches its lock file."""

import asyncio
import contextlib
from collections.abc import Callable

from anchor_tui.engine.runs.record.events import STREAMED
from anchor_tui.engine.runs.record.journal import Event

_LONGEST_BEAT = 10
_BUSY_SHARE = 0.01  # of one core; a process that only waits stays below it


class Pulse:
    """Beats while a model is being asked, which has time limits of its own, or a check computes."""

    def __init__(self, on_beat: Callable[[], None], stall_after: float) -> None:
        self._on_beat, self._seconds = on_beat, min(_LONGEST_BEAT, stall_after / 4)
        self._asking: set[int | None] = set()  # by racer

    def hear(self, event: Event) -> None:
        name, racer = event["event"], event.get("racer")
        if name in ("sending", "note", "outage") and "endpoint" in event:
            self._asking.add(racer)
        elif name not in STREAMED:
            self._asking = self._asking - {racer} if racer else set()

    async def beat(self) -> None:
        before = 0.0
        while True:
            await asyncio.sleep(self._seconds)
            now = await asyncio.to_thread(_cpu_seconds_of_children)
            # The sum also falls, when a process that worked has left.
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
