"""Taking turns, where checks share the host's ports."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable

from anchor_tui.engine.commands.runner import CommandResult
from anchor_tui.engine.commands.sandbox.policy import PORT_CLASH
from anchor_tui.engine.locks import locked_when_free
from anchor_tui.engine.project import user_dir

_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE|AddrInUse|BindException", re.I)


def found_port_taken(result: CommandResult) -> bool:
    return bool(_PORT_TAKEN.search(result.long_output))


def shared_a_port(result: CommandResult) -> bool:
    """Whether a command used a port at the same time as another confined one."""
    return any(report.startswith(PORT_CLASH) for report in result.reports)


@contextlib.asynccontextmanager
async def turn(on_wait: Callable[[], None], *, alone: bool) -> AsyncIterator[None]:
    """Whoever waits to run alone holds the queue's lock, so no new check gets ahead of it."""
    lock = os.path.join(user_dir("STATE", ".local/state"), "checks", os.uname().nodename)
    async with contextlib.AsyncExitStack() as held:
        async with locked_when_free(f"{lock}.queue", on_wait):
            await held.enter_async_context(locked_when_free(lock, on_wait, shared=not alone))
        yield
