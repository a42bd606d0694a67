"""Ten plans behind a test suite of 5 s: landed one by one, together, and with a bad one."""

import json
import tempfile
from pathlib import Path

from benchmarks.timing import ANCHOR_TUI, environment, seconds_to_run
from tests.support.projects import ScratchProject
from tests.support.rig import table

SLUGS = [f"plan-{number}" for number in range(10)]
BAD = SLUGS[6]


def make_deliveries(root: Path, has_bad: bool) -> ScratchProject:
    box = ScratchProject(root)
    box.write(".gitignore", ".plans/\n.anchor/\nvar/\n")
    box.write(".anchor/tui.yaml", json.dumps({"test": "sleep 5; test ! -e bad"}))
    box.commit()
    box.git("branch", "dev")
    for slug in SLUGS:
        box.git("switch", "-q", "-c", f"feature/{slug}", "dev")
        for name in (slug, "bad") if has_bad and slug == BAD else (slug,):
            box.write(name, "text\n")
        box.commit()
        box.plan(f"review-needed/{slug}.md", steps=table(("Add it", slug, f"test -f {slug}")))
    box.git("switch", "-q", "main")
    return box


def measure(folder: Path, name: str, groups: list[list[str]], has_bad: bool = False) -> float:
    box, env = make_deliveries(folder / name, has_bad), environment(folder)
    commands = ([ANCHOR_TUI, "review", *group, "--approve"] for group in groups)
    seconds = sum(seconds_to_run(c, box.root, env, (5 if has_bad else 0,)) for c in commands)
    if (left := box.lane("review-needed")) != ([f"{BAD}.md"] if has_bad else []):
        raise SystemExit(f"{name}: still in review: {left}")
    print(f"| {name} | {seconds:.1f} s |")
    return seconds


def main() -> bool:
    print("| Ten plans | Whole commands |\n|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        apart = measure(folder, "one by one", [[slug] for slug in SLUGS])
        together = measure(folder, "together", [SLUGS])
        measure(folder, "together, with a bad one", [SLUGS], has_bad=True)
    print(f"\nTogether takes {together / apart:.0%} of the time (target: under 25%).")
    return together < apart / 4
