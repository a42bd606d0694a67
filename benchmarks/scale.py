"""From a run to a landing, with 50 stacked plans and in a repository of 100,000 files."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.steps import build
from benchmarks.timing import ANCHOR_TUI, environment
from tests.support.rig import table, whole
from tests.support.server import ModelServer

PLANS, FILES = 50, 100_000
MOST_GROWTH = 2  # of the time for each plan, from a short stack to a long one


def write_the_note(request) -> str:
    return whole(re.findall(r"Write (\w+\.txt)", request.prompt)[-1], "hello\n")


def add_plan(box, slug: str, **fields: str) -> None:
    step = (f"Write {slug}.txt", f"{slug}.txt", f"test -f {slug}.txt")
    box.plan(f"features/{slug}.md", title=slug, steps=table(step), **fields)


def time_each(scratch: Path, box, commands: list[str]) -> list[float]:
    seconds = []
    with ModelServer(write_the_note) as server:
        box.write(".anchor/endpoints.yaml", server.registry())
        for command in commands:
            began = time.monotonic()
            subprocess.run(
                [ANCHOR_TUI, *command.split()],
                cwd=box.root,
                env=environment(scratch),
                check=True,
                capture_output=True,
            )
            seconds.append(time.monotonic() - began)
            print(f"| `{command}` | {seconds[-1]:.2f} s |", flush=True)
    return seconds


def stack(scratch: Path, plans: int) -> float:
    """Return the seconds for each plan."""
    print(f"\n| {plans} stacked plans | |\n|---|---|")
    box = build(scratch / f"stack{plans}", files=100)
    for number in range(plans):
        add_plan(box, f"p{number}", **({"depends_on": f"p{number - 1}"} if number else {}))
    last = f"review p{plans - 1}"
    reports = ["review", "review", f"{last} --diff", "status", "board --json"]
    seconds = time_each(scratch, box, ["up --until-idle", *reports, f"{last} --approve --stack"])
    assert len(box.lane("completed")) == plans
    return sum(seconds) / plans


def many_files(scratch: Path) -> None:
    print(f"\n| {FILES:,} files | |\n|---|---|")
    box = build(scratch / "large", FILES)
    commands = []
    for slug in ("first", "second"):
        add_plan(box, slug)
        commands += [f"work --run --slug {slug}", f"review {slug} --diff"]
        commands += [f"review {slug} --approve"]
    time_each(scratch, box, [*commands, "review second --revert", "board --json"])


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        short, long = (stack(Path(scratch), plans) for plans in (10, PLANS))
        many_files(Path(scratch))
    return long < short * MOST_GROWTH
