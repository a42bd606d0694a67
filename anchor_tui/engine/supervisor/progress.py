"""How far the present stretch of work has come, what waits and why, and how long it may take."""

import graphlib
import statistics
import time
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.supervisor.control import SupervisorStatus

if TYPE_CHECKING:
    from anchor_tui.engine.journal.usage import RunHistory

_LONGEST_PAUSE_SECONDS = 120  # between the runs of one stretch
_MOST_RUNS = 1000


class Progress(NamedTuple):
    passed: int = 0
    failed: int = 0
    to_go: int = 0  # live runs, and the ready plans that the supervisor will get to
    seconds_left: float | None = None  # None until a run of this stretch has ended

    @property
    def in_words(self) -> str:
        done = self.passed + self.failed
        parts = [f"{done} of {done + self.to_go} done"]
        if self.failed:
            parts[0] += f" ({self.failed} failed)"
        if self.seconds_left is not None:
            parts.append(_roughly(self.seconds_left))
        return ", ".join(parts)


def _roughly(seconds: float) -> str:
    minutes = seconds / 60
    if minutes < 1:
        return "under a minute"
    if minutes < 90:
        return f"about {round(minutes) if minutes < 15 else 5 * round(minutes / 5)} min"
    return f"about {minutes / 60:.1f} h".replace(".0 ", " ")


class Waiting(NamedTuple):
    plan: Plan
    reason: str


class ProgressMonitor:
    """Works out the queue and the count again only when the board or the live runs change."""

    def __init__(self, project: Project) -> None:
        self.queue: list[Waiting] = []  # in the order in which the supervisor looks at them
        self._project = project
        self._queued_for: tuple[Board, SupervisorStatus] | None = None
        self._depths: list[int] = []
        self._counted_for: tuple[Board, set[str]] | None = None
        self._ended: list[RunStatus] = []

    @cached_property
    def _history(self) -> "RunHistory":
        from anchor_tui.engine.journal.usage import RunHistory  # not for the app's first frame

        return RunHistory(self._project)

    def poll(self, board: Board, supervisor: SupervisorStatus, live: list[RunStatus]) -> Progress:
        if self._queued_for != (board, supervisor):
            self._queued_for = board, supervisor
            ready = board.columns["Ready"] if supervisor.state != "off" else []
            cards = list(map(board.card, ready))
            self.queue = [Waiting(card.plan, _reason(board, card, supervisor)) for card in cards]
            self._depths = _chain_depths(board, cards)
        if not live:
            return Progress(to_go=len(self._depths))
        if self._counted_for != (now := (board, {run.id for run in live})):
            self._counted_for, self._ended = now, self._stretch(board, live)
        passed = sum(run.state == "passed" for run in self._ended)
        failed, to_go = len(self._ended) - passed, len(live) + len(self._depths)
        return Progress(passed, failed, to_go, self._estimate(self._ended, live))

    def _stretch(self, board: Board, live: list[RunStatus]) -> list[RunStatus]:
        """Return each plan's last run, if it ended since the fleet was last idle for a while."""
        began = min(run.started or time.time() for run in live)
        runs = (record.status for record in self._history.poll(_MOST_RUNS))
        last: dict[str, RunStatus] = {run.slug: run for run in live}
        for run in sorted(runs, key=lambda run: run.ended or 0, reverse=True):
            if (run.ended or 0) < began - _LONGEST_PAUSE_SECONDS:
                break
            began = min(began, run.started or began)
            last.setdefault(run.slug, run)
        # After an outage or a retry the plan is ready again, so it is still to do.
        again = {plan.slug for plan in board.columns["Ready"]}
        return [r for r in last.values() if r.state in ("passed", "failed") and r.slug not in again]

    def _estimate(self, ended: list[RunStatus], live: list[RunStatus]) -> float | None:
        """Assume that runs take as long as those so far, and that as many go on at once as now."""
        if not (times := [run.ended - run.started for run in ended if run.ended and run.started]):
            return None
        ages = [time.time() - run.started if run.started else 0 for run in live]
        # Quick runs end first, so those that have already taken longer count too.
        mean = statistics.fmean(times)
        usual = statistics.fmean([*times, *(age for age in ages if age > mean)])
        # A run that is overdue is not about to end just for that.
        rests = [max(usual - age, age / 4) for age in ages]
        side_by_side = (sum(rests) + usual * len(self._depths)) / len(live)
        return max(side_by_side, max(rests), min(rests) + usual * max(self._depths, default=0))


def _reason(board: Board, card: Card, supervisor: SupervisorStatus) -> str:
    return (
        supervisor.waiting.get(card.plan.rel)
        or board.obstacle_by_title(card)
        or supervisor.reason
        or "about to start"
    )


def _chain_depths(board: Board, ready: list[Card]) -> list[int]:
    """For each ready plan that can start unaided, count the runs in a row that end with its own."""
    waits = {
        card.plan.key: set(map(lanes.key_of, card.unmet))
        for card in ready
        if not (card.problems or card.plan.header.person)  # A cycle is a problem.
    }
    depths = {plan.key: 0 for plan in board.snapshot.plans((lanes.IN_PROGRESS, lanes.REVIEW))}
    for key in graphlib.TopologicalSorter(waits).static_order():
        if key in waits and waits[key] <= depths.keys():
            depths[key] = 1 + max(map(depths.__getitem__, waits[key]), default=0)
    return list(filter(None, depths.values()))
