"""OS locks. The kernel frees one when its process dies, so a held lock proves a live owner."""

import contextlib
import fcntl
import itertools
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import make_folder, open_inheriting

_POLL_SECONDS = 0.002


class LockBusy(AnchorError):
    pass


@contextlib.contextmanager
def locked(path: str, wait: float = 30, *, shared: bool = False) -> Iterator[None]:
    """Lock a folder, or a file that is created if missing. Raises LockBusy after `wait` seconds."""
    if os.path.isdir(path):
        descriptor = os.open(path, os.O_RDONLY)
    else:
        make_folder(os.path.dirname(path))
        descriptor = open_inheriting(path, os.O_RDWR | os.O_CREAT)
    try:
        deadline = time.monotonic() + wait
        while not _take(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise LockBusy(f"{path} is locked by another process; try again")
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


@contextlib.asynccontextmanager
async def locked_when_free(
    path: str, on_wait: Callable[[], None], *, shared: bool = False
) -> AsyncIterator[None]:
    """Wait for a lock without limit, calling `on_wait` about once a second."""
    import asyncio

    with contextlib.ExitStack() as held:
        for turn in itertools.count():
            with contextlib.suppress(LockBusy):
                held.enter_context(locked(path, wait=0, shared=shared))
                break
            if turn % 20 == 0:
                on_wait()
            await asyncio.sleep(0.05)
        yield


def is_locked(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _take(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
