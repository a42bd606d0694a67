"""The review page with 10,000 changed lines of Python's own library, on a pseudo-terminal."""

import re
import statistics
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from anchor_tui.styles.themes import DARK, tones
from benchmarks.app import SIZE, drain, p95, until_painted
from benchmarks.timing import ANCHOR_TUI, environment
from tests.support.projects import ScratchProject
from tests.support.terminal import Terminal

LINES, STARTS = 10_000, 5
WIDE = (200, 50)
PAGE = "\x06"  # Ctrl+F

Change = dict[str, tuple[str, str]]  # each file's old and new text


def library() -> Iterator[tuple[str, str]]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        yield path.name, path.read_text(errors="replace")


def renaming() -> Change:
    """Rename `self`, so that every changed line has changed words."""
    change, lines = {}, 0
    for name, old in library():
        if lines < LINES and (found := len(re.findall(r"(?m)^.*\bself\b", old))):
            change[name] = old, re.sub(r"\bself\b", "this", old)
            lines += 2 * found
    return change


def one_new_file() -> Change:
    lines = "".join(text for _, text in library()).splitlines(keepends=True)
    return {"large.py": ("", "".join(lines[:LINES]))}


def make_review(root: Path, change: Change) -> None:
    box = ScratchProject(root)
    for name, (old, _) in change.items():
        box.write(f"src/{name}", old)
    box.commit()
    box.git("branch", "dev")
    box.git("switch", "-q", "-c", "feature/large")
    for name, (_, new) in change.items():
        box.write(f"src/{name}", new)
    box.commit()
    box.git("switch", "-q", "main")
    box.plan("review-needed/large.md")


def opening(terminal: Terminal) -> tuple[float, float]:
    """Milliseconds from `v` to the evidence, and on through `]` to syntax colours."""
    keyword = "38;2;{};{};{}".format(*tones(DARK.name)["keyword"].color.triplet)
    start = time.perf_counter()
    terminal.type("v")
    evidence = until_painted(terminal, "Concerns", start)
    terminal.type("]")
    return evidence, until_painted(terminal, keyword, start)


def press(terminal: Terminal, key: str) -> float:
    """Milliseconds until the cursor and the rest of its frame have arrived."""
    drain(terminal, 0.05)
    start = time.perf_counter()
    terminal.type(key)
    until_painted(terminal, "▌", start)
    last = time.perf_counter()
    while terminal.read(0.002):
        last = time.perf_counter()
    return (last - start) * 1000


def measure(root: Path, env: dict[str, str], size: tuple[int, int]) -> list[float]:
    openings = []
    for start in range(STARTS + 1):
        with Terminal(root, command=[ANCHOR_TUI], env=env, size=size) as terminal:
            until_painted(terminal, "unmerged", 0)
            drain(terminal, 0.5)
            openings.append(opening(terminal))
            if start == STARTS:
                rows = [press(terminal, key) for key in "j" * 70 + "k" * 30]
                pages = [press(terminal, PAGE) for _ in range(40)]
    # The first start writes the bytecode.
    return [*map(statistics.median, zip(*openings[1:], strict=True)), p95(rows), p95(pages)]


def main() -> bool:
    shapes = {
        "A rename in many files": (renaming(), SIZE),
        "The same, side by side at 200x50": (renaming(), WIDE),
        "Added to one file": (one_new_file(), SIZE),
    }
    targets, held = (300, 300, 16, 16), True
    print("| 10,000 lines | Evidence | Coloured diff (300 ms) | A line (16 ms) | A page (16 ms) |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, (change, size)) in enumerate(shapes.items()):
            make_review(root := Path(folder).resolve() / str(number), change)
            results = list(
                zip(measure(root, environment(Path(folder)), size), targets, strict=True)
            )
            cells = (f"{ms:.1f} ms{' MISSED' * (ms > target)}" for ms, target in results)
            print(f"| {name} | {' | '.join(cells)} |")
            held &= all(ms <= target for ms, target in results)
    return held
