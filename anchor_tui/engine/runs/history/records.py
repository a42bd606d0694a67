"""What each journal comes to. An ended run never changes, so it is read once and then cached."""

from collections.abc import Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from anchor_tui.engine import cache
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.follow import RunFollower, RunStatus, run_ids
from anchor_tui.engine.runs.record.journal import OTHER_CALLS, Event, JournalReader


class Call(NamedTuple):
    """The fields of a `replied` event."""

    time: float
    role: str
    model: str
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    seconds: float
    estimated: bool | None = None  # it was cut off, so the counts are ours


class Record(NamedTuple):
    status: RunStatus
    calls: tuple[Call, ...]


_STATUS_FIELDS = tuple(field.name for field in fields(RunStatus))
_CACHE = "runs", (1, _STATUS_FIELDS, Call._fields)
_status_values = attrgetter(*_STATUS_FIELDS)


def read_records(project: Project, ids: Iterable[str] | None = None) -> list[Record]:
    """Of these runs. If None, of all, newest first, and then the calls that no run made."""
    history = History(project)
    if ids is None:
        return history.poll() + history.other_calls()
    return [history.record(run_id) for run_id in ids]


class History:
    """Poll it as often as you like: it reads only what live runs have added."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._cached: dict[str, Any] | None = None
        self._is_cache_behind = False
        self._records: dict[str, Record] = {}
        self._followers: dict[str, RunFollower] = {}
        self._others: list[Record] = []
        self._others_reader = JournalReader(project, OTHER_CALLS)

    def poll(self, limit: int | None = None) -> list[Record]:
        """The newest runs first."""
        if self._cached is None:
            self._cached = cache.load(self._project.root, *_CACHE) or {}
        ids = run_ids(self._project)
        records = [self.record(run_id) for run_id in ids[::-1][:limit]]
        if self._is_cache_behind:
            self._cached = {key: self._cached[key] for key in ids if key in self._cached}
            cache.store(self._project.root, *_CACHE, self._cached)
            self._is_cache_behind = False
        return records

    def other_calls(self) -> list[Record]:
        """Those that no run made, such as a second opinion's. Their statuses have no id."""
        for event in self._others_reader.read():
            status = RunStatus("", event.get("slug") or "", state="stopped")
            self._others.append(Record(status, _calls_in([event])))
        return self._others

    def record(self, run_id: str) -> Record:
        known = self._records.get(run_id)
        if known and run_id not in self._followers:
            return known
        if self._cached and (row := self._cached.get(run_id)):
            record = Record(RunStatus(*row[0]), tuple(map(Call._make, row[1])))
        else:
            record = self._read(run_id, known.calls if known else ())
        self._records[run_id] = record
        return record

    def _read(self, run_id: str, calls: tuple[Call, ...]) -> Record:
        follower = self._followers.get(run_id) or RunFollower(self._project, run_id)
        status, events = follower.read()
        calls += _calls_in(events)
        # With no lock and no event, a run may be about to begin. Another host's may only seem dead.
        self._followers[run_id] = follower
        if status.state != "running" and status.ended:
            del self._followers[run_id]
            if status.state != "died" and self._cached is not None:
                self._cached[run_id] = _status_values(status), tuple(map(tuple, calls))
                self._is_cache_behind = True
        return Record(status, calls)


def _calls_in(events: list[Event]) -> tuple[Call, ...]:
    return tuple(Call._make(map(e.get, Call._fields)) for e in events if e["event"] == "replied")
