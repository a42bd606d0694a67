"""Times `fitness` on a long ledger, beside Anchor's script if there is one."""

import json
import random
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

from anchor_tui.engine.journal.ledger import LedgerRow, task_id
from benchmarks.timing import ANCHOR_TUI, best_of, environment, seconds_to_run

ROWS = 200_000
TARGET = 2  # times Anchor's speed


def measure(rounds: int, peer: Path | None) -> bool:
    commands = {"fitness": [ANCHOR_TUI, "fitness"]}
    if peer:
        commands["Anchor"] = [sys.executable, str(peer / "fitness_report.py")]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _write_ledger(scratch / "ledger")
        timer = partial(seconds_to_run, folder=scratch, env=environment(scratch))
        flags = ["--ledger", "ledger", "--json"]
        best = best_of(rounds, {who: partial(timer, [*c, *flags]) for who, c in commands.items()})
    for who, seconds in best.items():
        print(f"{who}, {ROWS:,} rows: {seconds * 1000:.0f} ms")
    return not peer or best["Anchor"] >= TARGET * best["fitness"]


def _write_ledger(path: Path) -> None:
    pick = random.Random(1).choice
    with path.open("w") as file:
        for row in range(ROWS):
            outcome = LedgerRow(
                model=f"model-{row % 8}",
                tier=pick(["executor", "swarm"]),
                task_id=task_id(str(row), "plan"),
                claimed=pick(["success", "should-work", "blocked", "unparseable"]),
                actual_verify_exit=pick([0, 0, 1, None]),
                tokens=row % 5000,
            )
            file.write(json.dumps(asdict(outcome), separators=(",", ":")) + "\n")
