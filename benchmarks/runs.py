"""The runs page and `runs` with 5,000 past runs, on a pseudo-terminal."""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.app import SIZE, drain, key_times, p95, until_painted
from benchmarks.timing import ANCHOR_TUI, best_of, environment, seconds_to_run
from tests.support.past_runs import past_run
from tests.support.projects import ScratchProject
from tests.support.terminal import Terminal

RUNS, TARGET_MS = 5000, 300
_FLOOR = "import glob\nfor path in glob.glob('.git/*/*/runs/*/*.jsonl'): open(path, 'rb').read()"


def open_page(root: Path, env: dict[str, str]) -> tuple[float, float, float]:
    """Milliseconds from the key to the first rows and to all of them, and for a key after that."""
    with Terminal(root, command=[ANCHOR_TUI], env=env, size=SIZE) as terminal:
        until_painted(terminal, "▌", 0)
        drain(terminal, 1)
        start = time.perf_counter()
        terminal.type("2")
        first = until_painted(terminal, "✓ passed", start)
        is_whole = f"of {RUNS}".encode() in terminal.received
        whole = first if is_whole else until_painted(terminal, f"of {RUNS}", start)
        drain(terminal, 0.5)
        return first, whole, p95(key_times(terminal, "j" * 20))


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        box, env = ScratchProject(scratch / "board"), environment(scratch)
        box.plan("bugs/next.md")
        box.commit()
        for number in range(RUNS):
            past_run(box, f"plan-{number // 2}", time.time() - 600 * (number + 1), tries=2)
        open_page(box.root, env)
        warm = [open_page(box.root, env) for _ in range(3)]
        cold = open_page(box.root, environment(scratch, "empty"))
        commands = {"Reading every journal, and nothing else": [sys.executable, "-c", _FLOOR]}
        for words in ("runs list", "runs list --json", "runs usage --json"):
            commands[f"`{words}`"] = [ANCHOR_TUI, *words.split()]
        timers = {name: partial(seconds_to_run, c, box.root, env) for name, c in commands.items()}
        best = best_of(3, timers)
    first, whole, key = map(statistics.median, zip(*warm, strict=True))
    rows = {
        "The page, first rows": first,
        "The page, all rows": whole,
        "The page with no cache, first rows": cold[0],
        "The page with no cache, all rows": cold[1],
        "Key to paint, 95th percentile": key,
        **{name: seconds * 1000 for name, seconds in best.items()},
    }
    print(f"| {RUNS:,} past runs | Measured |\n|---|---|")
    for name, milliseconds in rows.items():
        print(f"| {name} | {milliseconds:,.0f} ms |")
    return max(whole, cold[0]) <= TARGET_MS
