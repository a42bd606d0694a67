"""The review page with a diff of 10,000 lines, on a 160x45 pseudo-terminal."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.app import SIZE, drain, p95, until_painted
from benchmarks.timing import ANCHOR_TUI, environment
from tests.support.projects import ScratchProject
from tests.support.terminal import Terminal

LINES, STARTS = 10_000, 5
SHAPES = {"100 files": (100, 60), "1 file": (1, 60), "1 file, lines of 400": (1, 400)}


def make_review(root: Path, files: int, width: int) -> None:
    box = ScratchProject(root)
    box.commit()
    box.git("branch", "dev")
    box.git("switch", "-q", "-c", "feature/large")
    for file in range(files):
        lines = (f"value_{file}_{n} = ".ljust(width, "7") + "\n" for n in range(LINES // files))
        box.write(f"src/module_{file:03}.py", "".join(lines))
    box.commit()
    box.git("switch", "-q", "main")
    box.plan("review-needed/large.md")


def press(terminal: Terminal, key: str, text: str) -> float:
    """Milliseconds until `text` and the rest of its frame have arrived."""
    drain(terminal, 0.05)
    start = time.perf_counter()
    terminal.type(key)
    until_painted(terminal, text, start)
    last = time.perf_counter()
    while terminal.read(0.02):
        last = time.perf_counter()
    return (last - start) * 1000


def measure(root: Path, env: dict[str, str]) -> tuple[float, float]:
    openings, keys = [], []
    for start in range(STARTS + 1):
        with Terminal(root, command=[ANCHOR_TUI], env=env, size=SIZE) as terminal:
            until_painted(terminal, "unmerged", 0)
            terminal.type("ll")
            drain(terminal, 0.5)
            openings.append(press(terminal, "v", "No command checked"))
            if start == STARTS:
                press(terminal, "]", "value_")
                keys = [press(terminal, key, "value_") for key in "j" * 60 + " " * 30 + "k" * 30]
    return statistics.median(openings[1:]), p95(keys)  # The first start writes the bytecode.


def main() -> bool:
    print("| 10,000 lines in | Opens (target 300 ms) | Scrolls (target 16 ms) |\n|---|---|---|")
    held = True
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, shape) in enumerate(SHAPES.items()):
            make_review(root := Path(folder).resolve() / str(number), *shape)
            opens, scrolls = measure(root, environment(Path(folder)))
            is_met = opens <= 300 and scrolls <= 16
            print(f"| {name} | {opens:.0f} ms | {scrolls:.1f} ms{' MISSED' * (not is_met)} |")
            held &= is_met
    return held
