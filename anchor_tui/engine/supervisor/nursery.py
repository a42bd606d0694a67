"""A program that imports the run loop once, and then forks a run for each socket it is handed.

Each run reads its order from its socket, says how it began and ended there, and holds it open for
as long as it lives. `multiprocessing` would tie the runs' lives to the supervisor's.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys

from anchor_tui.engine.errors import AnchorError, Exit, explain
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.record.journal import Event
from anchor_tui.engine.runs.session import run_plan

_LOADED_ON_DEMAND = (
    "openai.resources.chat",
    "httpcore2",
    "anyio._backends._asyncio",
    "anchor_tui.engine.plans.parse",
    "psutil",
)


def main(root: str, lock: str) -> None:
    for name in _LOADED_ON_DEMAND:
        with contextlib.suppress(ImportError):  # only time is lost
            importlib.import_module(name)
    gc.freeze()  # keeps these pages shared
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    with contextlib.ExitStack() as unclaimed, socket.socket(fileno=os.dup(0)) as orders:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        unclaimed.enter_context(locked(lock))
        while descriptors := socket.recv_fds(orders, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as line:
                if os.fork() == 0:
                    try:
                        orders.close()
                        _run(Project(root), line, unclaimed)
                    finally:
                        os._exit(0)


def _run(project: Project, line: socket.socket, unclaimed: contextlib.ExitStack) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line.set_inheritable(False)

    def tell(**news: object) -> None:
        with contextlib.suppress(OSError):  # the supervisor has gone; the run goes on
            line.sendall(json.dumps(news).encode() + b"\n")

    def on_event(event: Event) -> None:
        if event["event"] == "started":
            unclaimed.close()
            tell(run=event["run"])

    order = json.loads(line.makefile("rb").readline())
    try:
        run_plan(project, order["rel"], RunOptions(**order["options"]), lambda _: None, on_event)
    except LostRace:
        tell(refusal="another worker was quicker", code=Exit.IDLE)
    except Exception as error:
        code = error.exit_code if isinstance(error, AnchorError) else Exit.ERROR
        tell(refusal=explain(error), code=code)


if __name__ == "__main__":
    gc.disable()
    main(*sys.argv[1:])
