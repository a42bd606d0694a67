"""A conversation's own time for each turn, from the end of a reply to the next request."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.timing import ANCHOR_TUI, environment
from tests.support.projects import ScratchProject
from tests.support.rig import DONE, table
from tests.support.server import ModelServer, call

FILES, TURNS = 200, 99
KINDS = ("read", "search", "run")
MOST_GROWTH = 1.5


def turn(number: int):
    arguments = {
        "read": {"path": f"src/m{number}.py"},
        "search": {"pattern": f"def f{number}_1\\b"},
        "run": {"command": f"wc -l src/m{number}.py"},
    }
    return call(kind := KINDS[number % 3], **arguments[kind])


def measure(scratch: Path) -> list[float]:
    box = ScratchProject(scratch / "project")
    for n in range(FILES):
        box.write(f"src/m{n}.py", "".join(f"def f{n}_{k}():\n    pass\n" for k in range(100)))
    box.commit()
    plan = box.plan("bugs/look.md", steps=table(("Write a note", "note.txt", "true")))
    script = iter([*map(turn, range(TURNS)), call("write", path="note.txt", content="x"), DONE])
    asked: list[float] = []
    with ModelServer(lambda _: asked.append(time.monotonic()) or next(script)) as server:
        box.write(".anchor/endpoints.yaml", server.registry())
        box.write(".anchor/tui.yaml", f"max_turns: {TURNS + 2}")
        command = [ANCHOR_TUI, "run", "--plan-file", plan]
        subprocess.run(
            command, cwd=box.root, env=environment(scratch), check=True, capture_output=True
        )
    return [(asked[n + 1] - asked[n]) * 1000 for n in range(TURNS)]


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        gaps = measure(Path(scratch))
    print(f"| Turns | {' | '.join(KINDS)} | Mean |\n|---|---|---|---|---|")
    means = []
    for first, last in ((0, 39), (TURNS - 39, TURNS)):
        medians = [statistics.median(gaps[first + kind : last : 3]) for kind in range(3)]
        means.append(statistics.mean(medians))
        cells = " | ".join(f"{ms:.1f} ms" for ms in (*medians, means[-1]))
        print(f"| {first + 1} to {last} | {cells} |")
    return means[1] < means[0] * MOST_GROWTH
