"""Runs the benchmarks, and exits 1 if a target is missed."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import (
    app,
    cluster,
    commands,
    fitness,
    landing,
    review,
    runs,
    sandbox,
    scale,
    slots,
    soak,
    steps,
    survey,
    sweep,
    turns,
)


def main() -> int:
    suites = {
        "commands": lambda: commands.measure(
            commands.TARGETS, args.rounds, args.peer, args.backlog
        ),
        "shapes": lambda: commands.measure(commands.OTHER_SHAPES, args.rounds, args.peer),
        "survey": survey.main,
        "app": app.main,
        "runs": runs.main,
        "review": review.main,
        "landing": landing.main,
        "steps": steps.main,
        "turns": turns.main,
        "scale": scale.main,
        "sandbox": sandbox.main,
        "sweep": sweep.main,
        "slots": slots.main,
        "soak": soak.main,
        "soak-on-ray": soak.on_ray,
        "cluster": cluster.main,
        "fitness": lambda: fitness.measure(args.rounds, args.peer),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=suites, help="run one suite")
    parser.add_argument("--rounds", type=int, default=15, help="runs of each command (default: 15)")
    parser.add_argument("--peer", type=Path, metavar="DIR", help="time Anchor's scripts, from here")
    parser.add_argument("--backlog", type=Path, metavar="PROGRAM", help="time Backlog.md too")
    args = parser.parse_args()
    held = []
    for name in [args.only] if args.only else suites:
        print(f"\n## {name}\n")
        with tempfile.TemporaryDirectory() as state:  # for the pools of worktrees
            os.environ["XDG_STATE_HOME"] = state
            held.append(suites[name]())
    return 0 if all(held) else 1


raise SystemExit(main())
