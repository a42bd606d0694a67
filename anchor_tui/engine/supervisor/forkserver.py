"""The fork server: a process that imports the run loop once, and forks for each run.

Each run reads its request from a socket, reports there how it began, and keeps the socket open
while it lives. `multiprocessing` is not used because it would end the runs with the supervisor.
"""

import asyncio
import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable

from anchor_tui.engine.errors import AnchorError, Exit, Unavailable, explain
from anchor_tui.engine.journal.events import Event, Started
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions, options_as_json
from anchor_tui.engine.runs.session import run_plan
from anchor_tui.engine.supervisor.control import supervisor_file

_LOADED_ON_DEMAND = (
    "openai.resources.chat",
    "httpcore2",
    "anyio._backends._asyncio",
    "anchor_tui.engine.plans.parse",
    "psutil",
)


class DiedAtStart(AnchorError):
    pass


class ForkServer:
    """Starts runs on this host by forking a process that has already imported their modules."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, supervisor_file(project, "starting.lock")
        # Runs that a dead supervisor had just started hold this lock until they show on the board.
        with locked(self._lock):
            self._spawn()

    def _spawn(self) -> None:
        self._requests, theirs = socket.socketpair()
        program = "anchor_tui.engine.supervisor.forkserver"
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", program, self._project.root, self._lock],
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    async def run(self, rel: str, options: RunOptions, on_claim: Callable[[str], None]) -> None:
        """Return when the run has ended; `on_claim` gets its id. Cancelling leaves it running.

        Raises AnchorError if the plan was refused, and DiedAtStart if the run never began.
        """
        if self._server.poll() is not None:
            self._requests.close()
            self._spawn()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):
            ours.sendall(
                json.dumps({"rel": rel, "options": options_as_json(options)}).encode() + b"\n"
            )
            socket.send_fds(self._requests, [b"."], [theirs.fileno()])
        reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 22)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            news = json.loads(await reader.readline() or "{}")
            if "refusal" in news:
                raise (Unavailable if news["code"] == Exit.IDLE else AnchorError)(news["refusal"])
            if "run" in news:
                on_claim(news["run"])
                await reader.read()
                return
        raise DiedAtStart("its process ended before the run began")

    def close(self) -> None:
        self._requests.close()
        self._server.kill()
        self._server.wait()


def main(root: str, lock: str) -> None:
    for name in _LOADED_ON_DEMAND:
        with contextlib.suppress(ImportError):  # only time is lost
            importlib.import_module(name)
    gc.freeze()  # keeps these pages shared
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    with contextlib.ExitStack() as unclaimed, socket.socket(fileno=os.dup(0)) as requests:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        unclaimed.enter_context(locked(lock))
        while descriptors := socket.recv_fds(requests, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as connection:
                if os.fork() == 0:
                    try:
                        requests.close()
                        _run(Project(root), connection, unclaimed)
                    finally:
                        os._exit(0)


def _run(project: Project, connection: socket.socket, unclaimed: contextlib.ExitStack) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    connection.set_inheritable(False)

    def tell(**news: object) -> None:
        with contextlib.suppress(OSError):  # the supervisor has exited; the run continues
            connection.sendall(json.dumps(news).encode() + b"\n")

    def on_event(event: Event) -> None:
        if isinstance(event, Started):
            unclaimed.close()
            tell(run=event.run)

    request = json.loads(connection.makefile("rb").readline())
    try:
        run_plan(
            project, request["rel"], RunOptions(**request["options"]), lambda _: None, on_event
        )
    except LostRace:
        tell(refusal="another worker was quicker", code=Exit.IDLE)
    except Exception as error:
        code = error.exit_code if isinstance(error, AnchorError) else Exit.ERROR
        tell(refusal=explain(error), code=code)


if __name__ == "__main__":
    gc.disable()
    main(*sys.argv[1:])
