"""Which plans start now, and why the others wait. Pure: it reads no file and no clock."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from anchor_tui.engine.plans.fit import Worker, fit
from anchor_tui.engine.supervisor.overlap import UNNAMED, Territory
from anchor_tui.engine.tiers import FIT_TIERS

SLOTS_BUSY = "every slot is busy"
AFTER = "after "
NOBODY_UP = "no executor is up: "


class Executor(NamedTuple):
    name: str
    worker: Worker
    slots: int
    usual: bool = True  # serves the executor role; others take only plans that ask for them
    down: str = ""  # the cause

    @property
    def seats(self) -> int:
        """Runs beyond the slots prepare or check meanwhile, so no freed slot stands idle."""
        return self.slots + (self.slots + 1) // 2


class Candidate(NamedTuple):
    rel: str
    slug: str
    footprint: tuple[str, ...]
    tiers: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    resumes: bool = False  # its run was cut short
    repairs: bool = False  # it mends the integration branch
    held: str = ""  # why it may not start yet


class Situation(NamedTuple):
    candidates: Iterable[Candidate]  # in board order; read only as far as there is room
    running: Sequence[Candidate]
    executors: tuple[Executor, ...]
    claimed: Sequence[Candidate] = ()  # in progress, but not by a run
    most_runs: int | None = None
    in_review: int = 0
    review_limit: int = 10
    halt: str = ""  # why nothing may start
    broken: str = ""  # why only a repair may start


class Start(NamedTuple):
    candidate: Candidate
    executors: tuple[str, ...]  # all that fit and are up, the one with room first


class Decision(NamedTuple):
    starts: list[Start]
    waiting: dict[str, str]  # by rel
    reason: str  # why the candidates after these wait, if there are any


def decide(now: Situation) -> Decision:
    seats, taken = _Seats(now.executors), Territory()
    for plan in sorted(now.running, key=lambda plan: len(seats.fitting(plan))):
        seats.take(plan)
    for plan in (*now.running, *now.claimed):
        taken.add(plan.slug, plan.footprint)
    starts: list[Start] = []
    waiting: dict[str, str] = {}
    for plan in now.candidates:
        if reason := now.halt or _lack_of_room(now, seats, len(now.running) + len(starts), plan):
            return Decision(starts, waiting, reason)
        if reason := _obstacle(now, seats, plan):
            waiting[plan.rel] = reason
            continue
        if rival := taken.rival(plan.footprint):
            why = "neither names its files" if UNNAMED in plan.footprint else "their scopes overlap"
            waiting[plan.rel] = f"{AFTER}{rival}: {why}"
        elif names := seats.take(plan):
            starts.append(Start(plan, names))
        else:
            waiting[plan.rel] = SLOTS_BUSY
        # Even if it waits: no later plan may take its files first.
        taken.add(plan.slug, plan.footprint)
    return Decision(starts, waiting, "")


@functools.lru_cache(maxsize=256)
def fitting(
    executors: tuple[Executor, ...], tiers: tuple[str, ...], models: tuple[str, ...]
) -> tuple[Executor, ...]:
    """Those that the plan asks for; else the usual ones; else the weakest that are too strong."""
    fits = [(executor, fit(executor.worker, tiers, models)) for executor in executors]
    good = [e for e, verdict in fits if verdict == "good"]
    usual = [e for e, verdict in fits if verdict == "unknown" and e.usual]
    strong = [e for e, verdict in fits if verdict == "overqualified"]
    weakest = min((e.worker.tier for e in strong), key=FIT_TIERS.index, default=None)
    return tuple(good or usual or [e for e in strong if e.worker.tier == weakest])


class _Seats:
    def __init__(self, executors: tuple[Executor, ...]) -> None:
        self._executors = executors
        self._used: Counter[str] = Counter()

    def fitting(self, plan: Candidate) -> tuple[Executor, ...]:
        return fitting(self._executors, plan.tiers, plan.models)

    def are_full(self) -> bool:
        live = [e for e in self._executors if not e.down]
        return bool(live) and all(self._used[e.name] >= e.seats for e in live)

    def take(self, plan: Candidate) -> tuple[str, ...]:
        live = [e for e in self.fitting(plan) if not e.down]
        free = [e for e in live if self._used[e.name] < e.seats]
        if not free:
            return ()
        chosen = min(free, key=lambda e: self._used[e.name] >= e.slots)
        self._used[chosen.name] += 1
        return (chosen.name, *(e.name for e in live if e is not chosen))


def _lack_of_room(now: Situation, seats: _Seats, runs: int, plan: Candidate) -> str:
    # Each run is headed for the queue, so it counts already.
    if not plan.resumes and now.in_review + runs >= now.review_limit:
        coming = f", with {runs} still running" if runs else ""
        return f"the review queue is at its limit of {now.review_limit}{coming}"
    return SLOTS_BUSY if runs >= (now.most_runs or runs + 1) or seats.are_full() else ""


def _obstacle(now: Situation, seats: _Seats, plan: Candidate) -> str:
    if now.broken and not (plan.repairs or plan.resumes):
        return now.broken
    if not (executors := seats.fitting(plan)):
        return f"no executor fits {' or '.join((*plan.tiers, *plan.models)) or 'it'}"
    if all(executor.down for executor in executors):
        return NOBODY_UP + "; ".join(f"{e.name}: {e.down}" for e in executors[:3])
    return plan.held
