"""A run's own time, beyond its model and its checks, in a repository of 10,000 files."""

import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.timing import ANCHOR_TUI, environment
from tests.support.projects import ScratchProject
from tests.support.server import ModelServer

FILES = 10_000
STEPS = 4
TARGET_MS = 150
MODEL_SECONDS = 0.5
ROUNDS = 5


def build(root: Path, files: int = FILES) -> ScratchProject:
    box = ScratchProject(root)
    for number in range(files):
        box.write(f"src/p{number // 25}/m{number}.py", f"N = {number}\n" + "# filler\n" * 200)
    box.write(".gitignore", ".anchor/\n.plans/\n")
    box.commit()
    return box


def time_run(
    box: ScratchProject, slug: str, env: dict[str, str], model_seconds: float
) -> list[float]:
    """Milliseconds to the first request, then from each reply to the next request."""
    rows = (f"| {n} | Write {slug}{n}.txt | {slug}{n}.txt | `true` |" for n in range(STEPS + 1))
    header = "| # | Task | Touches | Verify by |\n|---|---|---|---|\n"
    plan = box.plan(f"bugs/{slug}.md", steps=header + "\n".join(rows))
    asked, answered = [], []

    def reply(request) -> str:
        asked.append(time.time())
        name = re.findall(r"Write (\w+\.txt)", request.prompt)[-1]
        time.sleep(model_seconds)
        answered.append(time.time())
        return f"File: {name}\n```\nhello\n```\n## Result\nDone.\n## How to verify\nRead it."

    with ModelServer(reply) as server:
        box.write(".anchor/endpoints.yaml", server.registry())
        began = time.time()
        command = [ANCHOR_TUI, "run", "--plan-file", plan]
        subprocess.run(command, cwd=box.root, env=env, check=True, capture_output=True)
    gaps = zip([began, *answered], asked, strict=False)
    return [(end - start) * 1000 for start, end in gaps]


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        box, env = build(Path(scratch, "project")), environment(Path(scratch))
        time_run(box, "warmup", env, 0)
        print("| Worktree | Model | To the first request | First step | Later steps |")
        print("|---|---|---|---|---|")
        held = True
        for row, (is_new, seconds) in enumerate([(False, 0), (True, MODEL_SECONDS), (True, 0)]):
            runs = []
            for number in range(ROUNDS):
                if is_new:
                    shutil.rmtree(box.pool)
                runs.append(time_run(box, f"r{row}n{number}x", env, seconds))
            start, first = (statistics.median(run[at] for run in runs) for at in (0, 1))
            later = statistics.median(gap for run in runs for gap in run[2:])
            kind, model = "new" if is_new else "reused", f"{seconds} s" if seconds else "instant"
            print(f"| {kind} | {model} | {start:.0f} ms | {first:.0f} ms | {later:.0f} ms |")
            held &= max(first, later) < TARGET_MS
    return held
