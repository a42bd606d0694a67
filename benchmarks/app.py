"""The app on 10,000 plans, on a 160x45 pseudo-terminal."""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.launch import start_detached, stop_run
from benchmarks.boards import make_board
from benchmarks.timing import ANCHOR_TUI, environment
from tests.support.projects import ScratchProject, plan_text
from tests.support.server import ModelServer, Say
from tests.support.terminal import Terminal

SIZE = (160, 45)
RUNS, TOKENS_PER_SECOND = 32, 2000
IDLE_SECONDS, CHURN = 60, 300
_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("▌")
Empty().run()
"""


def until_painted(terminal: Terminal, text: str, start: float) -> float:
    """Milliseconds from `start` until the text arrives."""
    terminal.received.clear()
    while text.encode() not in terminal.received:
        if not terminal.read(30):
            raise SystemExit(f"never painted {text!r}")
    return (time.perf_counter() - start) * 1000


def drain(terminal: Terminal, seconds: float) -> int:
    end, size = time.perf_counter() + seconds, 0
    while (left := end - time.perf_counter()) > 0:
        size += len(terminal.read(left))
    return size


def first_paint(root: Path, env: dict[str, str], command: list[str]) -> float:
    start = time.perf_counter()
    with Terminal(root, command=command, env=env, size=SIZE) as terminal:
        return until_painted(terminal, "▌", start)


def key_times(terminal: Terminal, keys: str) -> list[float]:
    times = []
    for key in keys:
        drain(terminal, 0.05)
        start = time.perf_counter()
        terminal.type(key)
        times.append(until_painted(terminal, "▌", start))
    return times


def change_times(terminal: Terminal, root: Path, count: int, pause: float) -> list[float]:
    """A plan is rewritten, and moved between two lanes, from outside."""
    places = [root / ".plans" / lane / "outside.md" for lane in ("drafts", "bugs")]
    times = []
    for number in range(count):
        drain(terminal, pause)
        old, new = places[number % 2], places[1 - number % 2]
        start = time.perf_counter()
        # It sorts first, being the oldest.
        old.write_text(plan_text(f"Outside {number}.", priority="P1", value="high"))
        os.utime(old, (0, 0))
        old.rename(new)
        times.append(until_painted(terminal, f"Outside {number}.", start))
    new.unlink()
    return times


def streaming(terminal: Terminal, root: Path) -> tuple[list[float], float, float]:
    """Key times, KB/s and tokens/s while real runs stream from a loopback server."""
    box, project = ScratchProject(root), Project(str(root))
    words = [f"word{n}" + ("\n" if n % 10 == 9 else " ") for n in range(30_000)]
    reply = Say(words, delay=0.9 * RUNS / TOKENS_PER_SECOND)
    with ModelServer([reply]) as server, contextlib.ExitStack() as runs:
        terminal.type("jj")
        box.write(".anchor/endpoints.yaml", server.registry(slots=RUNS))
        ids = []
        for number in range(RUNS):
            box.plan(f"bugs/live{number}.md", priority="P1", value="high", age=10**9)
            ids.append(start_detached(project, f"bugs/live{number}.md"))
            runs.callback(stop_run, project, ids[-1])
        while server.active < RUNS:
            drain(terminal, 0.2)
        drain(terminal, 1)

        def tokens() -> int:
            return sum(RunFollower(project, run_id).poll()[0].tokens for run_id in ids)

        before = tokens()
        rate = drain(terminal, 5) / 5000
        speed = (tokens() - before) / 5
        # In Ready, where only a key repaints the selected card.
        return key_times(terminal, "jk" * 30), rate, speed


def p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        root, env = Path(folder).resolve() / "board", environment(Path(folder))
        make_board(root, 10_000)
        commands = ([sys.executable, "-c", _EMPTY_APP], [ANCHOR_TUI])
        starts = [[first_paint(root, env, command) for command in commands] for _ in range(8)]
        empty, ours = map(min, zip(*starts, strict=True))
        with Terminal(root, command=[ANCHOR_TUI], env=env, size=SIZE) as terminal:
            process = psutil.Process(terminal.process.pid)
            drain(terminal, 3)
            keys = key_times(terminal, "j" * 40 + "k" * 40 + "lllhhh" * 3)
            changes = change_times(terminal, root, 30, 0.3)
            drain(terminal, 1)
            cpu = sum(process.cpu_times()[:2])
            idle_bytes = drain(terminal, IDLE_SECONDS) / IDLE_SECONDS
            idle_cpu = (sum(process.cpu_times()[:2]) - cpu) / IDLE_SECONDS * 100
            memory = process.memory_info().rss / 1e6
            change_times(terminal, root, CHURN, 0)
            later = process.memory_info().rss / 1e6
            busy_keys, rate, tokens = streaming(terminal, root)
    rows = [
        (
            f"First card ({ours:.0f} ms), against an empty app ({empty:.0f} ms)",
            ours / empty,
            2,
            "×",
        ),
        ("Key to paint, 95th percentile", p95(keys), 16, "ms"),
        ("Outside change to paint, 95th percentile", p95(changes), 100, "ms"),
        ("Idle CPU", idle_cpu, 1, "%"),
        ("Idle output", idle_bytes, 200, "bytes/s"),
        ("Memory", memory, 150, "MB"),
        (f"Memory after {CHURN} more changes", later, 150, "MB"),
        (
            f"Key to paint, {RUNS} runs at {tokens:,.0f} tokens/s, 95th percentile",
            p95(busy_keys),
            50,
            "ms",
        ),
        ("Output while streaming", rate, 100, "KB/s"),
    ]
    print("| The app | Measured | Target |\n|---|---|---|")
    for name, measured, target, unit in rows:
        print(
            f"| {name} | {measured:.1f} {unit}{' MISSED' * (measured > target)} | {target} {unit} |"
        )
    return all(measured <= target for _, measured, target, _ in rows)
