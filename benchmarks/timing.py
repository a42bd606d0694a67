"""Times whole commands on a pseudo-terminal, in turns so that a busy machine slows all alike."""

import contextlib
import os
import pty
import subprocess
import sys
import time
import tty
from collections.abc import Callable
from pathlib import Path

ANCHOR_TUI = str(Path(sys.executable).with_name("anchor-tui"))

_FLOOR = """
import os
for folder, _, names in os.walk(".plans"):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            file.read()
"""
FLOOR = [sys.executable, "-c", _FLOOR]


def environment(scratch: Path, cache: str = "cache") -> dict[str, str]:
    """As after an install: bytecode is kept, output is buffered, and the cache is our own."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    return inherited | {
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
        "XDG_CACHE_HOME": str(scratch / cache),
    }


def seconds_to_run(
    command: list[str], folder: Path, env: dict[str, str], codes: tuple[int, ...] = (0,)
) -> float:
    """From the start of the process to its exit, with all of its output read."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, env=env, stdin=terminal, stdout=terminal, stderr=terminal
    )
    os.close(terminal)
    last = b""
    with contextlib.suppress(OSError):  # Linux reports the end of a terminal's output as an error.
        while chunk := os.read(screen, 1 << 16):
            last = chunk
    code = process.wait()
    elapsed = time.perf_counter() - start
    os.close(screen)
    if code not in codes:
        raise SystemExit(f"{' '.join(command)} exited {code}: {last.decode(errors='replace')}")
    return elapsed


def best_of(rounds: int, timers: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Each timer's minimum. One that takes over ten seconds is run only once."""
    best: dict[str, float] = {}
    for _ in range(rounds):
        for name, timer in timers.items():
            if best.get(name, 0) < 10:
                best[name] = min(timer(), best.get(name, float("inf")))
    return best
