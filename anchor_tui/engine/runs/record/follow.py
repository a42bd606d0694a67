"""Following a run from outside its process. Light to import: the board loads it."""

import math
import os
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

from anchor_tui.engine.locks import is_locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.journal import Event, JournalReader, slug_of
from anchor_tui.engine.runs.record.wording import LogEntry, describe

__all__ = ["LogEntry", "RunFollower", "RunStatus", "latest_runs"]

State = Literal["running", "passed", "failed", "stopped", "died"]
Phase = Literal["plan", "execute", "verify", "review"]


@dataclass(frozen=True, slots=True)
class RunStatus:
    id: str
    slug: str
    agent_id: str = ""
    started: float = 0
    ended: float | None = None
    state: State = "running"
    phase: Phase = "plan"
    step: int = 0
    steps: int = 0
    attempt: int = 0
    endpoint: str = ""
    tokens: int = 0  # generated so far
    replay: bool = False
    verified: bool = False
    added: int = 0
    removed: int = 0
    verdict: str | None = None
    branch: str = ""
    commit: str | None = None
    cause: str = ""  # why it did not pass, or why it is unverified
    exit_code: int | None = None  # once it has ended
    stalled: bool = False  # running, but with no sign of work for `stall_after` seconds
    stall_after: float | None = None
    node: str = ""  # of the cluster, if it runs on one
    queued: bool = False  # it waits for a node


# For each event: the phase that it opens, and the fields that the status takes from it.
_EFFECTS: dict[str, tuple[Phase | None, tuple[str, ...]]] = {
    "started": (None, ("agent_id", "steps", "replay", "branch", "stall_after")),
    "queued": (None, ("node", "queued")),
    "placed": (None, ("node", "queued")),
    "planning": ("plan", ("endpoint",)),
    "planned": (None, ("steps",)),
    "skipped": (None, ("step",)),
    "attempt": ("execute", ("step", "attempt", "endpoint")),
    "sending": (None, ("endpoint",)),
    "check": ("verify", ()),
    "committed": (None, ("commit", "added", "removed")),
    "reviewing": ("review", ("endpoint",)),
    "reviewed": ("review", ("verdict",)),
    "ended": (None, ("state", "cause", "verified", "commit", "added", "removed", "exit_code")),
}


def phase_opened_by(event: str) -> Phase | None:
    return _EFFECTS[event][0] if event in _EFFECTS else None


class RunFollower:
    def __init__(self, project: Project, run_id: str) -> None:
        self._lock = project.run_lock(run_id)
        self._reader = JournalReader(project, run_id)
        self._status = RunStatus(run_id, slug_of(run_id) or run_id)
        self._counted = 0  # tokens of finished replies
        self._streamed = 0  # pieces of the reply under way, about a token each
        self._last_heard: float | None = None
        self._sign_of_life, self._quiet_since, self._looked_at = (0.0, 0.0), 0.0, -math.inf

    def poll(self) -> tuple[RunStatus, list[LogEntry]]:
        """The status now, and what happened since the last poll."""
        status, events = self.read()
        return status, [entry for event in events if (entry := describe(event))]

    def read(self) -> tuple[RunStatus, list[Event]]:
        """Like `poll`, with the events as they were written."""
        # The lock first: a run that ends between the two looks must not read as dead.
        alive = is_locked(self._lock)
        events = self._reader.read()
        for event in events:
            self._apply(event)
        status = replace(self._status, tokens=self._counted + self._streamed)
        if status.state == "running" and not alive:
            cause = "its process ended without a word; run the plan again to continue"
            status = replace(status, state="died", ended=self._last_heard, cause=cause)
        elif status.state == "running" and self._has_stalled():
            status = replace(status, stalled=True)
        return status, events

    def _has_stalled(self) -> bool:
        """A run that is quiet for a good reason touches its lock; see `pulse`."""
        try:
            sign = self._last_heard or 0, os.stat(self._lock).st_mtime
        except FileNotFoundError:
            return False
        # Silence is timed by a clock that neither jumps nor runs while the machine sleeps.
        now = time.monotonic()
        if sign != self._sign_of_life:
            age = max(time.time() - max(sign), 0)
            self._sign_of_life, self._quiet_since = sign, max(now - age, self._looked_at)
        self._looked_at = now
        return now - self._quiet_since > (self._status.stall_after or math.inf)

    def _apply(self, event: Event) -> None:
        name, self._last_heard = event["event"], event["time"]
        if name in ("tokens", "reasoning"):
            self._streamed += event["pieces"]
        elif name == "replied":
            streamed = self._streamed if event.get("racer", 1) == 1 else 0
            self._counted += event.get("completion_tokens") or streamed
            self._streamed -= streamed
        elif name in _EFFECTS:
            phase, fields = _EFFECTS[name]
            changes: dict[str, Any] = {field: event[field] for field in fields if field in event}
            if name in ("started", "ended"):
                changes[name] = event["time"]
            self._status = replace(self._status, phase=phase or self._status.phase, **changes)


def run_ids(project: Project) -> list[str]:
    """Oldest first, from the folder names alone."""
    try:
        names = os.listdir(project.runs)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(filter(slug_of, names))


def latest_runs(project: Project) -> dict[str, str]:
    """Each slug's newest run id."""
    return {slug_of(name) or name: name for name in run_ids(project)}
