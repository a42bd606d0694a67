"""Watch the `.plans/` tree for changes."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Iterator

from anchor_tui.engine.project import Project

_TICK_SECONDS = 2
_WAKE_MS = 250


async def changes(project: Project, rescan_seconds: float) -> AsyncIterator[set[str] | None]:
    """Yield changed paths, an empty set as time passes, or None if anything may have changed.

    A slow periodic rescan catches what watchers miss on network file systems or when a queue
    overflows.
    """
    stop = threading.Event()
    batches = _batches(project.plans, stop)
    rescan_at = time.monotonic() + rescan_seconds
    try:
        while True:
            # In a thread, since starting a watcher walks the whole tree.
            paths = await asyncio.to_thread(next, batches, None)
            if time.monotonic() >= rescan_at:
                paths, rescan_at = None, time.monotonic() + rescan_seconds
            yield paths
    finally:
        stop.set()


def _batches(folder: str, stop: threading.Event) -> Iterator[set[str] | None]:
    while not stop.is_set():
        try:
            yield from _watch(folder, stop)
        except (OSError, RuntimeError):
            # The tree is gone, or the host has no watches left. Poll until a watcher can start.
            yield None
            stop.wait(1)


def _watch(folder: str, stop: threading.Event) -> Iterator[set[str] | None]:
    """Yield changes until the folder is deleted or replaced, which would silence the watcher."""
    from watchfiles import watch

    watched, tick_at = os.stat(folder).st_ino, 0.0
    batches = watch(
        folder,
        watch_filter=None,
        debounce=100,
        step=20,
        rust_timeout=_WAKE_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for batch in batches:
        paths = {path for _, path in batch}
        if stop.is_set() or folder in paths or os.stat(folder).st_ino != watched:
            return
        if paths or time.monotonic() >= tick_at:
            # Something may have changed before the watch began.
            yield paths if tick_at else None
            tick_at = time.monotonic() + _TICK_SECONDS
