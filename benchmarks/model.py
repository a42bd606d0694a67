"""One-line fixes by a real model, each through a whole `anchor-tui run`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.worktree import TOOL_IDENTITY
from anchor_tui.engine.project import Project

TASKS = Path(__file__).with_name("model_tasks.yaml")
SOLVED_SHARE, PROMPT_CHARACTERS = 0.75, 3000
# A small window bounds a reply that repeats itself for ever.
_CONTEXT = 2048


class Result(NamedTuple):
    solved: bool
    tries: int
    prompt: int  # characters in the first one
    seconds: float
    cause: str


def build(root: Path, task: dict[str, str], base_url: str, model: str, slots: int) -> None:
    """A project with the faulty file, a test whose code the model is not shown, and the plan."""
    endpoint = {"name": "local", "tier": "executor", "base_url": base_url, "model": model}
    quirks = {"slots": slots, "max_context": _CONTEXT}
    module = task["file"].removesuffix(".py").replace("/", ".")
    registry = {"endpoints": [{**endpoint, "quirks": quirks}], "roles": {"critic": []}}
    files = {
        task["file"]: task["code"],
        "check.py": f"from {module} import *\n\n{task['check']}",
        ".anchor/endpoints.yaml": json.dumps(registry),
        ".anchor/tui.yaml": "check_timeout: 20\n",
        ".plans/bugs/fix.md": (
            f"# Plan: Fix\n\n## Goal\n{task['goal']}\n\n## Steps\n"
            "| # | Task | Touches | Verify by |\n|---|---|---|---|\n"
            f"| 1 | {task['task']} | {task['file']} | `{sys.executable} check.py` |\n\n"
            "## Done when\n- The check passes.\n"
        ),
    }
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--all")
    git(root, "-c", "commit.gpgSign=false", "commit", "--message", "Start", env=TOOL_IDENTITY)
    before = subprocess.run([sys.executable, "-B", "check.py"], cwd=root, capture_output=True)
    if not before.returncode:
        raise SystemExit(f"{task['file']}: the check passes before the fix")


def solve(root: Path, race: int) -> Result:
    flags = ["--plan-file", ".plans/bugs/fix.md", "--race", str(race), "--json"]
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-P", "-m", "anchor_tui", "run", *flags], cwd=root, capture_output=True
    )
    if done.returncode not in (0, 4, 5):
        raise SystemExit(done.stderr.decode())
    report: dict[str, Any] = json.loads(done.stdout)
    prompt = (Path(Project(str(root)).runs) / report["run"] / "step-1-try-1.prompt.md").read_text()
    tries, seconds = report["results"][0]["attempts"], time.monotonic() - began
    return Result(report["checks_passed"], tries, len(prompt), seconds, report["cause"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model", description=__doc__)
    parser.add_argument("--base-url", required=True, metavar="URL")
    parser.add_argument("--model", default="local", help="its name, if the server needs one")
    parser.add_argument("--race", type=int, default=1, metavar="N", help="needs N slots")
    parser.add_argument("--tasks", type=Path, default=TASKS, metavar="FILE")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the projects here")
    args = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for task in yaml.safe_load(args.tasks.read_text()):
            root = Path(args.keep or scratch, os.path.basename(task["file"]).removesuffix(".py"))
            build(root, task, args.base_url, args.model, args.race)
            results.append(result := solve(root, args.race))
            verdict = f"solved on try {result.tries}" if result.solved else result.cause[:90]
            print(f"{task['file']:<22} {result.seconds:4.0f} s  {verdict}", flush=True)
    solved, longest = sum(r.solved for r in results), max(r.prompt for r in results)
    print(f"{solved} of {len(results)} solved; the longest first prompt has {longest:,} characters")
    return 0 if solved >= SOLVED_SHARE * len(results) and longest <= PROMPT_CHARACTERS else 1


if __name__ == "__main__":
    raise SystemExit(main())
