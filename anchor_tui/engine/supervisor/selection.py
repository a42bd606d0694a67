"""Decide which plans start now, and why the others wait. Reads no file and no clock."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.fit import Worker, fit
from anchor_tui.engine.scope import is_pattern, matches, normalise
from anchor_tui.engine.text import count
from anchor_tui.engine.tiers import FIT_TIERS

_EXTENSION = re.compile(r"[^/]\.\w+$")


def footprint(work: PlanBody) -> tuple[str, ...]:
    """Return the paths of a plan's scope.

    A plan with none waits for nothing: a guess from its words would hold up most pasted issues.
    """
    return tuple(map(_tidy, work.scope.allowed)) if work.scope else ()


class ClaimedPaths:
    """The paths and patterns that running or earlier plans may change."""

    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        self._wide: dict[str, str] = {}  # folders and patterns
        self._folders: dict[str, str] = {}  # the folders that contain any of the above

    def add(self, owner: str, entries: Iterable[str]) -> None:
        for entry in entries:
            (self._files if _is_file(entry) else self._wide).setdefault(entry, owner)
            for folder in _folders_of(entry):
                self._folders.setdefault(folder, owner)

    def rival(self, entries: Iterable[str]) -> str | None:
        """Return a plan that has claimed any of these paths, if there is one."""
        return next(filter(None, map(self._owner, entries)), None)

    def _owner(self, entry: str) -> str | None:
        # What looks like a file, such as `conf.d`, may be a folder.
        same = (self._files.get(path) for path in (entry, *_folders_of(entry)))
        if owner := self._folders.get(entry) or next(filter(None, same), None):
            return owner
        others = self._wide if _is_file(entry) else self._wide | self._files
        return next((who for other, who in others.items() if _overlap(entry, other)), None)


def _tidy(entry: str) -> str:
    """Normalise a path. It is lower-cased, because on macOS `A.py` and `a.py` are one file."""
    clean = normalise(unicodedata.normalize("NFC", entry)).lstrip("/").lower()
    if clean in ("", "."):
        return "**"
    return f"{clean}/**" if entry.endswith(("/", "\\")) else clean


def _is_file(entry: str) -> bool:
    return not is_pattern(entry) and bool(_EXTENSION.search(entry))


def _folders_of(entry: str) -> list[str]:
    return [entry[: slash.start()] for slash in re.finditer("/", entry)]


@functools.lru_cache(maxsize=4096)
def _overlap(one: str, other: str) -> bool:
    ours, theirs = _segments(one), _segments(other)
    # Search for a path that matches both. A state is the number of segments matched in each
    # pattern.
    seen, places = set(), [(0, 0)]
    while places:
        if (place := places.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        a, b = ours[i : i + 1], theirs[j : j + 1]
        if not a and not b:
            return True
        if ["**"] in (a, b):
            places += [(i + 1, j)] * len(a) + [(i, j + 1)] * len(b)
        elif a and b and _names_overlap(a[0], b[0]):
            places.append((i + 1, j + 1))
    return False


def _segments(entry: str) -> list[str]:
    segments = []
    for name in entry.split("/"):
        # `**.py` crosses folders too.
        crosses = "**" in name and name != "**"
        segments += ["**", "*" + name.rpartition("**")[2]] if crosses else [name]
    return segments if is_pattern(entry) or _is_file(entry) else [*segments, "**"]


def _names_overlap(one: str, other: str) -> bool:
    if not is_pattern(one):
        return matches(one, [other])
    if not is_pattern(other):
        return matches(other, [one])
    ours, theirs = re.split("[*?]", one), re.split("[*?]", other)
    starts_alike = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts_alike and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))


class Capacity(NamedTuple):
    name: str
    worker: Worker
    slots: int
    usual: bool = True  # has the executor role; other members take only plans that ask for them
    down: str = ""  # the cause

    @property
    def most_runs(self) -> int:
        """Return how many runs may be live: two for each slot.

        The extra runs check or run commands meanwhile, so a freed slot is taken at once.
        """
        return 2 * self.slots


class Candidate(NamedTuple):
    rel: str
    slug: str
    footprint: tuple[str, ...]
    tiers: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    resumes: bool = False  # its run was cut short
    repairs: bool = False  # the plan repairs the integration branch
    held: str = ""  # why it may not start yet
    is_stacked: bool = False  # on work in review, with which it counts as one
    route: str = ""  # `model NAME`, if a person chose who takes all of its steps


class Situation(NamedTuple):
    candidates: Iterable[Candidate]  # in board order; read only as far as there is room
    running: Sequence[Candidate]
    executors: tuple[Capacity, ...]
    claimed: Sequence[Candidate] = ()  # plans that are in progress without a run
    most_runs: int | None = None
    in_review: int = 0
    review_limit: int = 10
    halt: str = ""  # why nothing may start
    broken: str = ""  # why only a repair plan may start
    stacked: Sequence[Candidate] = ()  # of the candidates, those that may pass the review limit


class Start(NamedTuple):
    candidate: Candidate
    executors: tuple[str, ...]  # all that fit and are up, one with a free slot first


class Wait(NamedTuple):
    """Why a plan does not start now."""

    text: str
    kind: Literal["busy", "overlap", "down", "review-limit", "other"] = "other"


_SLOTS_BUSY = Wait("every slot is busy", "busy")


class Decision(NamedTuple):
    starts: list[Start]
    waiting: dict[str, Wait]  # by rel
    reason: Wait | None  # why the remaining candidates wait, if there are any


def decide(now: Situation) -> Decision:
    limits, taken = _RunLimits(now.executors), ClaimedPaths()
    for run in sorted(now.running, key=lambda run: len(limits.fitting(run))):
        limits.take(run)
    for run in (*now.running, *now.claimed):
        taken.add(run.slug, run.footprint)
    starts: list[Start] = []
    waiting: dict[str, Wait] = {}
    candidates, runs, at_limit = iter(now.candidates), list(now.running), None
    while plan := next(candidates, None):
        if reason := _lack_of_room(now, limits, runs, plan):
            if reason.kind != "review-limit":
                return Decision(starts, waiting, at_limit or reason)
            seen, at_limit = {*waiting, *(run.rel for run in runs)}, reason
            candidates = iter([p for p in now.stacked if p.is_stacked and p.rel not in seen])
            continue
        if reason := _obstacle(now, limits, plan):
            waiting[plan.rel] = reason
            continue
        if rival := taken.rival(plan.footprint):
            waiting[plan.rel] = Wait(f"after {rival}: their scopes overlap", "overlap")
        elif names := limits.take(plan):
            starts.append(Start(plan, names))
            runs.append(plan)
        else:
            waiting[plan.rel] = _SLOTS_BUSY
        # Claim its files even if it waits for a slot or a rival, so that it keeps its turn.
        taken.add(plan.slug, plan.footprint)
    return Decision(starts, waiting, at_limit)


@functools.lru_cache(maxsize=256)
def fitting(
    executors: tuple[Capacity, ...], tiers: tuple[str, ...], models: tuple[str, ...]
) -> tuple[Capacity, ...]:
    """Choose the members that may execute a plan.

    These are the ones that it asks for, else the usual executors that fit, else the weakest of
    those that are too strong.
    """
    fits = [(executor, fit(executor.worker, tiers, models)) for executor in executors]
    good = [e for e, verdict in fits if verdict == "good"]
    usual = [e for e, verdict in fits if verdict == "unknown" and e.usual]
    strong = [e for e, verdict in fits if verdict == "overqualified"]
    weakest = min((e.worker.tier for e in strong), key=FIT_TIERS.index, default=None)
    return tuple(good or usual or [e for e in strong if e.worker.tier == weakest])


class _RunLimits:
    def __init__(self, executors: tuple[Capacity, ...]) -> None:
        self._executors = executors
        self._used: Counter[str] = Counter()

    def fitting(self, plan: Candidate) -> tuple[Capacity, ...]:
        named = tuple(e for e in self._executors if plan.route == f"model {e.name.lower()}")
        return named or fitting(self._executors, plan.tiers, plan.models)

    def are_full(self) -> bool:
        live = [e for e in self._executors if not e.down]
        return bool(live) and all(self._used[e.name] >= e.most_runs for e in live)

    def take(self, plan: Candidate) -> tuple[str, ...]:
        live = [e for e in self.fitting(plan) if not e.down]
        free = [e for e in live if self._used[e.name] < e.most_runs]
        if not free:
            return ()
        chosen = min(free, key=lambda e: self._used[e.name] >= e.slots)
        self._used[chosen.name] += 1
        return (chosen.name, *(e.name for e in live if e is not chosen))


def _lack_of_room(
    now: Situation, limits: _RunLimits, runs: Sequence[Candidate], plan: Candidate
) -> Wait | None:
    if now.halt:
        return Wait(now.halt)
    # Each run will end in the review queue, so it counts already.
    coming = sum(not run.is_stacked for run in runs)
    if not (plan.resumes or plan.is_stacked) and now.in_review + coming >= now.review_limit:
        more = f", with {coming} still running" if coming else ""
        return Wait(f"the review queue is at its limit of {now.review_limit}{more}", "review-limit")
    if now.most_runs and len(runs) >= now.most_runs:
        return Wait(f"the limit is {count(now.most_runs, 'run')} at once", "busy")
    return _SLOTS_BUSY if limits.are_full() else None


def _obstacle(now: Situation, limits: _RunLimits, plan: Candidate) -> Wait | None:
    if now.broken and not (plan.repairs or plan.resumes):
        return Wait(now.broken)
    if not (executors := limits.fitting(plan)):
        return Wait(f"no executor fits {' or '.join((*plan.tiers, *plan.models)) or 'it'}")
    if all(executor.down for executor in executors):
        causes = "; ".join(f"{executor.name}: {executor.down}" for executor in executors[:3])
        return Wait(f"no executor is up: {causes}", "down")
    return Wait(plan.held) if plan.held else None
