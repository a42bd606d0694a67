"""Past and present runs as records, with their calls, tokens and cost.

A figure that no server or price list gave is None.
"""

import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import date, timedelta
from typing import Any, NamedTuple

from anchor_tui.engine import cache
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.readings import figure
from anchor_tui.engine.journal.events import Event, Replied
from anchor_tui.engine.journal.reader import OTHER_CALLS, JournalReader, latest_runs, run_ids
from anchor_tui.engine.journal.status import PHASE_WORDS, RunFollower, RunStatus
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import count, did_you_mean
from anchor_tui.engine.verification.model import GRADE_WORDS

LISTED_STATES = ("running", "stalled", "died", "finished")


class ModelCall(NamedTuple):
    """The fields of a `replied` event."""

    time: float
    role: str
    model: str
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    seconds: float
    estimated: bool | None = None  # the counts are ours: the call was cut off, or none came


class RunRecord(NamedTuple):
    status: RunStatus
    calls: tuple[ModelCall, ...]


_STATUS_FIELDS = tuple(field.name for field in fields(RunStatus))
_CACHE = "runs", (2, _STATUS_FIELDS, ModelCall._fields)


def read_records(project: Project, ids: Iterable[str] | None = None) -> list[RunRecord]:
    """Read these runs' records. With None, read all, newest first, then the calls outside runs."""
    history = RunHistory(project)
    if ids is None:
        return history.poll() + history.other_calls()
    return [history.record(run_id) for run_id in ids]


class RunHistory:
    """The records of a project's runs. Ended runs are cached, so polling reads only what is new."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._cached: dict[str, Any] | None = None
        self._is_cache_behind = False
        self._records: dict[str, RunRecord] = {}
        self._followers: dict[str, RunFollower] = {}
        self._others: list[RunRecord] = []
        self._others_reader = JournalReader(project, OTHER_CALLS)

    def poll(self, limit: int | None = None) -> list[RunRecord]:
        """Return the records, newest first."""
        if self._cached is None:
            self._cached = cache.load(self._project.root, *_CACHE) or {}
        ids = run_ids(self._project)
        records = [self.record(run_id) for run_id in ids[::-1][:limit]]
        if self._is_cache_behind:
            self._cached = {key: self._cached[key] for key in ids if key in self._cached}
            cache.store(self._project.root, *_CACHE, self._cached)
            self._is_cache_behind = False
        return records

    def other_calls(self) -> list[RunRecord]:
        """Return the calls that no run made, such as a second opinion's.

        Their statuses have no id.
        """
        for event in self._others_reader.read():
            slug = event.slug if isinstance(event, Replied) else None
            status = RunStatus(id="", slug=slug or "", state="stopped")
            self._others.append(RunRecord(status, _calls_in([event])))
        return self._others

    def record(self, run_id: str) -> RunRecord:
        known = self._records.get(run_id)
        if known and run_id not in self._followers:
            return known
        if self._cached and (row := self._cached.get(run_id)):
            record = RunRecord(
                RunStatus(**row["status"]), tuple(map(ModelCall._make, row["calls"]))
            )
        else:
            record = self._read(run_id, known.calls if known else ())
        self._records[run_id] = record
        return record

    def _read(self, run_id: str, calls: tuple[ModelCall, ...]) -> RunRecord:
        follower = self._followers.get(run_id) or RunFollower(self._project, run_id)
        status, events = follower.read()
        calls += _calls_in(events)
        # Keep following a run with no lock: it may be about to begin, or be on another host.
        self._followers[run_id] = follower
        if status.state != "running" and status.ended:
            del self._followers[run_id]
            if status.state != "died" and self._cached is not None:
                self._cached[run_id] = {
                    "status": {name: getattr(status, name) for name in _STATUS_FIELDS},
                    "calls": list(map(tuple, calls)),
                }
                self._is_cache_behind = True
        return RunRecord(status, calls)


def _calls_in(events: list[Event]) -> tuple[ModelCall, ...]:
    replies = (event for event in events if isinstance(event, Replied))
    return tuple(
        ModelCall(**{name: getattr(reply, name) for name in ModelCall._fields}) for reply in replies
    )


@dataclass(frozen=True, slots=True)
class Totals:
    """Each figure sums the calls that have it, so it is a lower bound if some do not."""

    calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cached_share: float | None  # of the prompt tokens of calls that reported their cache
    cost: float | None  # in the currency of the registry's `prices`
    uncounted_calls: int
    unpriced_calls: int
    estimated_calls: int  # counted by us and not the server, as a losing racer's is


@dataclass(frozen=True, slots=True)
class Usage(Totals):
    runs: int
    by_role: dict[str, Totals]
    by_model: dict[str, Totals]
    by_plan: dict[str, Totals]


def usage(project: Project, run_ids: Iterable[str] | None = None) -> Usage:
    """Total the usage of these runs, or of all if None. Live runs are included."""
    return usage_of(read_records(project, run_ids))


def usage_of(records: Sequence[RunRecord]) -> Usage:
    calls = [call for record in records for call in record.calls]
    whole = totals(calls)
    return Usage(
        **{name: getattr(whole, name) for name in Totals.__slots__},
        runs=sum(bool(record.status.id) for record in records),
        by_role=_grouped(records, lambda _, call: call.role),
        by_model=_grouped(records, lambda _, call: call.model),
        by_plan=_grouped(records, lambda record, _: record.status.slug),
    )


def totals(calls: Sequence[ModelCall]) -> Totals:
    prompts = [call.prompt_tokens for call in calls if call.prompt_tokens is not None]
    replies = [call.completion_tokens for call in calls if call.completion_tokens is not None]
    costs = [call.cost for call in calls if call.cost is not None]
    reported = [call for call in calls if call.cached_tokens is not None and call.prompt_tokens]
    cached = sum(call.cached_tokens or 0 for call in reported)
    cacheable = sum(call.prompt_tokens or 0 for call in reported)
    return Totals(
        calls=len(calls),
        prompt_tokens=sum(prompts) if prompts or not calls else None,
        completion_tokens=sum(replies) if replies or not calls else None,
        cached_tokens=cached if reported else None,
        cached_share=round(cached / cacheable, 4) if reported else None,
        cost=round(sum(costs), 9) if costs else None,
        uncounted_calls=len(calls) - min(len(prompts), len(replies)),
        unpriced_calls=len(calls) - len(costs),
        estimated_calls=sum(bool(call.estimated) for call in calls),
    )


def _grouped(
    records: Sequence[RunRecord], key: Callable[[RunRecord, ModelCall], str]
) -> dict[str, Totals]:
    groups: defaultdict[str, list[ModelCall]] = defaultdict(list)
    for record in records:
        for call in record.calls:
            groups[key(record, call)].append(call)
    return {name: totals(groups[name]) for name in sorted(groups)}


class Day(NamedTuple):
    date: str
    passed: int  # runs
    tokens: int | None  # prompts and replies together; None if no call of the day was counted


def find_run(project: Project, reference: str) -> str:
    """Find a run by its id, its plan's slug (the newest run), or a unique prefix of its id."""
    ids, latest = run_ids(project), latest_runs(project)
    if reference in ids:
        return reference
    if run_id := latest.get(reference) or latest.get(lanes.slug_of(reference)):
        return run_id
    found = [run_id for run_id in ids if run_id.startswith(reference)]
    if len(found) > 1:
        raise AnchorError(
            f"{count(len(found), 'run')} begin with {reference!r}, the newest {found[-1]}; "
            "give more of the id"
        )
    if not found:
        hint = did_you_mean(reference, list(latest))
        raise AnchorError(f"no run or plan run as {reference!r}{hint}; see `anchor-tui runs list`")
    return found[0]


def listed_state(run: RunStatus) -> str:
    if run.stalled or run.suspended:
        return "stalled"
    return run.state if run.state in LISTED_STATES else "finished"


def seconds_taken(run: RunStatus) -> float | None:
    return round((run.ended or time.time()) - run.started, 3) if run.started else None


def summary(run: RunStatus) -> str:
    """Say what a run is doing, or how it ended."""
    said = _summary(run)
    return f"{said} · on {run.node}" if run.node else said


def _summary(run: RunStatus) -> str:
    if run.is_waiting_its_turn and not run.suspended:
        return f"waiting for a free {'node' if run.queued else 'slot'}"
    if run.state == "running":
        step = f"{run.step}/{run.steps} " if run.step else ""
        doing = " · ".join(filter(None, (f"{step}{PHASE_WORDS[run.phase]}", run.endpoint)))
        if run.suspended:
            return f"suspended at {doing}; continue it with `fg`, or end it with `runs stop`"
        return f"no sign of work at {doing}" if run.stalled else doing
    if run.state == "passed":
        return f"{GRADE_WORDS[run.grade]} +{run.added} −{run.removed}"
    return run.cause.partition("\n")[0]


def tokens_in_words(spent: Totals) -> str:
    known = [n for n in (spent.prompt_tokens, spent.completion_tokens) if n is not None]
    return (
        _precision_mark(spent, spent.uncounted_calls) + figure(sum(known))
        if known
        else figure(None)
    )


def cost_in_words(spent: Totals) -> str:
    doubt = "" if spent.cost is None else _precision_mark(spent, spent.unpriced_calls)
    form = "{:,.2f}" if spent.cost and spent.cost >= 1 else "{:.4f}"
    return doubt + figure(spent.cost, form)


def _precision_mark(spent: Totals, calls_left_out: int) -> str:
    return "≥" if calls_left_out else "≈" if spent.estimated_calls else ""


def by_day(records: Sequence[RunRecord], days: int) -> list[Day]:
    """Total the records for each of the last `days` local days, ending with today."""
    today = date(*time.localtime(time.time())[:3])
    dates = [today - timedelta(back) for back in reversed(range(days))]
    midnights = [time.mktime(day.timetuple()) for day in dates]
    passed, tokens = [0] * (days + 1), [0] * (days + 1)  # the first is for all that is older
    called = [False] * (days + 1)
    for run, calls in records:
        if run.state == "passed" and run.ended:
            passed[bisect(midnights, run.ended)] += 1
        for call in calls:
            called[day := bisect(midnights, call.time)] = True
            tokens[day] += (call.prompt_tokens or 0) + (call.completion_tokens or 0)
    known = [None if was and not n else n for was, n in zip(called, tokens, strict=True)]
    return list(map(Day, map(str, dates), passed[1:], known[1:]))
