"""Whole commands against the floor: the same Python reading every file under `.plans/`."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.backlog import as_backlog
from benchmarks.boards import make_board
from benchmarks.timing import ANCHOR_TUI, FLOOR, best_of, environment, seconds_to_run

# Each of our commands, and the same work in flags that every version of Anchor's scripts has.
_PEERS = {
    "board --json": "plan_board.py --once",
    "fit --tier mid": "plan_fit.py --tier mid",
    "next": "plan_select.py",
    "work --triage": "work_once.py --list",
}


class Case(NamedTuple):
    plans: int
    # The most that a repeat call may take, in floors: for the board, and for the pickers.
    board_target: float | None = None
    picker_target: float | None = None
    events: bool = True
    shape: str = "typical"

    @property
    def name(self) -> str:
        return f"{self.plans:,} {self.shape}" + ("" if self.events else ", no events")


TARGETS = (Case(30, 3.5), Case(1000, 2, 2.2), Case(1000, 3.6, events=False), Case(10_000, 1.2, 1))
OTHER_SHAPES = tuple(Case(1000, shape=shape) for shape in ("chain", "all-ready", "history"))


def measure(
    cases: tuple[Case, ...], rounds: int, peer: Path | None, backlog: Path | None = None
) -> bool:
    """Print a table. True if every target holds."""
    print(
        "| Board | Command | Floor | Repeat | × floor | Target | First call | Anchor | Backlog.md |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    held = []
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            root = make_board(Path(folder, "board"), case.plans, case.events, shape=case.shape)
            for command in _PEERS:
                target = case.board_target if command.startswith("board") else case.picker_target
                if target or not case.board_target:
                    best = _time(command, root, rounds, peer, backlog)
                    held.append(_report(case, command, target, best))
    return all(held)


def _time(
    command: str, root: Path, rounds: int, peer: Path | None, backlog: Path | None
) -> dict[str, float]:
    timer = partial(seconds_to_run, folder=root, env=environment(root.parent))
    ours = [ANCHOR_TUI, *command.split()]

    def first_call() -> float:
        shutil.rmtree(root.parent / "empty", ignore_errors=True)
        return timer(ours, env=environment(root.parent, cache="empty"))

    timers = {"floor": partial(timer, FLOOR), "repeat": partial(timer, ours), "first": first_call}
    if peer:
        script, *flags = _PEERS[command].split()
        timers["peer"] = partial(timer, [sys.executable, str(peer.resolve() / script), *flags])
    if backlog and command == "board --json":
        theirs = as_backlog(root, root.parent / "theirs")
        listing = [str(backlog.resolve()), "task", "list", "--json"]
        timers["backlog"] = partial(timer, listing, folder=theirs)
    return best_of(rounds, timers)


def _report(case: Case, command: str, target: float | None, best: dict[str, float]) -> bool:
    ratio = best["repeat"] / best["floor"]
    fast = target is None or ratio <= target
    ahead = best["first"] < best.get("peer", float("inf"))
    shown = {name: f"{seconds * 1000:,.0f} ms" for name, seconds in best.items()}
    cells = (
        case.name,
        f"`{command}`",
        shown["floor"],
        shown["repeat"],
        f"{ratio:.2f}" + ("" if fast else " MISSED"),
        f"{target or '-'}",
        shown["first"] + ("" if ahead else " MISSED"),
        shown.get("peer", "-"),
        shown.get("backlog", "-"),
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return fast and ahead
