"""A run's status, computed from its journal and its lock, and the phase changes it may make."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from anchor_tui.engine.journal.events import (
    Ended,
    Event,
    LogEntry,
    NodeLost,
    Note,
    Phase,
    ReasoningText,
    Replied,
    ReplyText,
    Sending,
    Started,
    Streamed,
)
from anchor_tui.engine.journal.reader import JournalReader, latest_runs, slug_of_run
from anchor_tui.engine.locks import is_locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.processes import is_suspended
from anchor_tui.engine.project import Project
from anchor_tui.engine.verification.model import Grade, Graded

RunState = Literal["running", "passed", "failed", "stopped", "died"]

FIRST_PHASE = "plan"
# In what people read, a plan is only a file, and review is only what a person does.
PHASE_WORDS = {"plan": "prepare", "execute": "execute", "verify": "verify", "review": "critic"}
_STOPPED = "a stop, or a step for a person"

# For each phase, the phases that may follow and why. The `run` flow is drawn from this.
PHASE_CHANGES: dict[str, dict[str, str]] = {
    "plan": {
        "execute": "a step is to do",
        "verify": "all steps were done before",
        "review": "all were done, with no checks",
        "failed": "no plan, no change or an error",
        "stopped": _STOPPED,
    },
    "execute": {
        "verify": "a check is due",
        "review": "all done, with no check due",
        "passed": "a revision changed nothing",
        "failed": "out of tries, or an error",
        "stopped": _STOPPED,
    },
    "verify": {
        "execute": "another try, or the next step",
        "review": "the last checks have run",
        "passed": "a revision was dropped",
        "failed": "a last try or check failed",
        "stopped": _STOPPED,
    },
    "review": {
        "execute": "the critic asks for a revision",
        "passed": "whatever the verdict",
        "failed": "an error",
        "stopped": "a stop",
    },
    "passed": {},
    "failed": {},
    "stopped": {},
}

_WORDLESS_ACTIONS: dict[type[Event], str] = {
    Sending: "waiting for the model",
    ReasoningText: "thinking",
    ReplyText: "writing",
}
_LEAST_TIMED_SECONDS = 0.5
_LANES_WITH_RUNS = (lanes.IN_PROGRESS, lanes.REVIEW, *lanes.PARKED)


@dataclass(frozen=True, slots=True)
class RunStatus(Graded):
    id: str
    slug: str
    agent_id: str = ""
    started: float = 0
    ended: float | None = None
    state: RunState = "running"
    phase: Phase = "plan"
    step: int = 0
    steps: int = 0
    attempt: int = 0
    endpoint: str = ""
    tokens: int = 0  # generated so far
    replay: bool = False
    grade: Grade = "unchecked"
    added: int = 0
    removed: int = 0
    verdict: str | None = None
    branch: str = ""
    commit: str | None = None
    cause: str = ""  # why it did not pass, or why it is not verified
    exit_code: int | None = None  # once it has ended
    stalled: bool = False  # running, but with no sign of work for `stall_after` seconds
    suspended: bool = False  # running, but stopped by Ctrl-Z or SIGSTOP; it keeps its slot
    stall_after: float | None = None
    node: str = ""  # of the cluster, if it runs on one
    queued: bool = False  # it waits for a node
    awaits_slot: bool = False
    doing: str = ""  # a live run's last action, in a line
    speed: float | None = None  # tokens a second, while a live run is with its model

    @property
    def is_waiting_its_turn(self) -> bool:
        return self.state == "running" and (self.queued or self.awaits_slot)

    @property
    def is_resumable(self) -> bool:
        return self.state not in ("running", "passed")


class RunFollower:
    def __init__(self, project: Project, run_id: str) -> None:
        self._lock = project.run_lock(run_id)
        self._reader = JournalReader(project, run_id)
        self._status = RunStatus(run_id, slug_of_run(run_id) or run_id)
        self._counted = 0  # tokens of finished replies
        self._streamed = 0  # pieces of the reply under way, about a token each
        self._stream_began: tuple[float, int] | None = None  # the time, and `_streamed` then
        self._speed: float | None = None
        self._last_action: Event | None = None
        self._last_heard: float | None = None
        self._pid: int | None = None
        self._last_sign, self._quiet_since, self._looked_at = (0.0, 0.0), 0.0, -math.inf

    def poll(self) -> tuple[RunStatus, list[LogEntry]]:
        """Return the status now, and what happened since the last poll."""
        status, events = self.read()
        return status, [entry for event in events if (entry := event.log_entry())]

    def read(self) -> tuple[RunStatus, list[Event]]:
        """Like `poll`, but return the events themselves."""
        # Check the lock first, or a run that ends between the two reads would seem to have died.
        alive = is_locked(self._lock)
        events = self._reader.read()
        for event in events:
            self._apply(event)
        status = replace(self._status, tokens=self._counted + self._streamed)
        if status.state == "running" and not alive:
            cause = "its process ended without a word; run the plan again to continue"
            status = replace(status, state="died", ended=self._last_heard, cause=cause)
        elif status.state == "running":
            status = replace(
                status,
                stalled=self._has_stalled(),
                suspended=is_suspended(self._pid),
                doing=_action_in_words(self._last_action),
                speed=self._speed if type(self._last_action) in _WORDLESS_ACTIONS else None,
            )
        return status, events

    def _has_stalled(self) -> bool:
        """A run that is quiet for a good reason touches its lock; see `heartbeat`."""
        try:
            sign = self._last_heard or 0, os.stat(self._lock).st_mtime
        except FileNotFoundError:
            return False
        # Silence is timed by a clock that neither jumps nor runs while the machine sleeps.
        now = time.monotonic()
        if sign != self._last_sign:
            age = max(time.time() - max(sign), 0)
            self._last_sign, self._quiet_since = sign, max(now - age, self._looked_at)
        self._looked_at = now
        return now - self._quiet_since > (self._status.stall_after or math.inf)

    def _apply(self, event: Event) -> None:
        self._last_heard = event.time
        if isinstance(event, Started):
            self._pid = event.pid
        awaits_slot = type(event) is Note and bool(event.endpoint)
        if awaits_slot != self._status.awaits_slot:
            self._status = replace(self._status, awaits_slot=awaits_slot)
        if _is_action(event):
            self._last_action = event
        if isinstance(event, ReplyText | ReasoningText):
            self._streamed += event.pieces
            began, before = self._stream_began = self._stream_began or (event.time, self._streamed)
            if event.time - began >= _LEAST_TIMED_SECONDS:
                self._speed = (self._streamed - before) / (event.time - began)
        elif isinstance(event, Replied):
            if event.completion_tokens and event.seconds > 0:
                self._speed = event.completion_tokens / event.seconds
            self._stream_began = None
            streamed = self._streamed if event.racer in (None, 1) else 0
            self._counted += event.completion_tokens or streamed
            self._streamed -= streamed
        elif event.status_fields or event.opens_phase:
            changes = {field: getattr(event, field) for field in event.status_fields}
            if isinstance(event, Started | Ended):
                changes["started" if isinstance(event, Started) else "ended"] = event.time
            phase = event.opens_phase or self._status.phase
            self._status = replace(self._status, phase=phase, **changes)


def _is_action(event: Event) -> bool:
    """A command's output is not one: the command says more than its last line."""
    if isinstance(event, Streamed | Sending):
        return type(event) in _WORDLESS_ACTIONS
    return event.words() is not None


def _action_in_words(event: Event | None) -> str:
    if event is None:
        return "starting"
    entry = None if type(event) in _WORDLESS_ACTIONS else event.log_entry()
    return entry.text.partition("\n")[0] if entry else _WORDLESS_ACTIONS[type(event)]


class PhaseCheck:
    """Reports a phase change that the table lacks. It never raises, so a gap cannot end a run."""

    def __init__(self) -> None:
        self.phase = FIRST_PHASE

    def objection_to(self, event: Event) -> str | None:
        # After a lost node, the next one starts from the beginning.
        before = FIRST_PHASE if isinstance(event, NodeLost) else self.phase
        self.phase = (event.state if isinstance(event, Ended) else event.opens_phase) or before
        if self.phase == before or self.phase in PHASE_CHANGES.get(before, ()):
            return None
        return f"the run went from {before} to {self.phase}, which `flow show run` does not allow"


class RunUpdate(NamedTuple):
    by_plan: dict[str, RunStatus]  # by rel
    shown: RunStatus | None
    entries: list[LogEntry]  # of the shown run, since the last poll
    ended: list[RunStatus]  # since the last poll
    others: Sequence[tuple[RunStatus, list[LogEntry]]] = ()  # further live runs, as `shown` is


class RunMonitor:
    def __init__(self, project: Project) -> None:
        self.latest: dict[str, str] = {}
        self._project = project
        self._listed: object = None
        self._followers: dict[str, RunFollower] = {}
        self._statuses: dict[str, RunStatus] = {}
        self._shown: tuple[str, RunFollower] | None = None
        self._others: list[tuple[str, RunFollower]] = []

    def poll(self, snapshot: Snapshot, selected_slug: str | None, logs: int = 1) -> RunUpdate:
        """Read what is new.

        The log is the selected plan's run, else a live one, else the last shown. If more
        `logs` are wanted, the others are of live runs.
        """
        self._list_runs(snapshot)
        before, self._statuses = self._statuses, {}
        by_plan = {}
        for plan in snapshot.plans(_LANES_WITH_RUNS) if self.latest else ():
            if run_id := self.latest.get(plan.slug):
                by_plan[plan.rel] = self._statuses[run_id] = self._status(
                    run_id, before.get(run_id)
                )
        # A run moves its plan just before it ends, perhaps to a lane that shows no runs.
        for run_id in self._followers.keys() - self._statuses.keys():
            self._statuses[run_id] = self._status(run_id, None)
        was_live = (run_id for run_id, status in before.items() if status.state == "running")
        ended = [self._statuses[run_id] for run_id in was_live if run_id not in self._followers]
        return RunUpdate(by_plan, *self._log(selected_slug), ended, self._other_logs(logs - 1))

    @property
    def running(self) -> int:
        return len(self._followers)

    def _list_runs(self, snapshot: Snapshot) -> None:
        exists = os.path.isdir(self._project.runs)
        state = exists and os.stat(self._project.runs).st_mtime_ns, snapshot
        if state != self._listed:
            self._listed, self.latest = state, latest_runs(self._project)

    def _status(self, run_id: str, known: RunStatus | None) -> RunStatus:
        if known and run_id not in self._followers:
            return known
        follower = self._followers.pop(run_id, None) or RunFollower(self._project, run_id)
        status, _ = follower.read()
        if status.state == "running":
            self._followers[run_id] = follower
        return status

    def _log(self, selected_slug: str | None) -> tuple[RunStatus | None, list[LogEntry]]:
        current = self._shown[0] if self._shown else None
        if current not in self._followers and self._followers:
            current = max(self._followers)
        run_id = (
            self.latest.get(selected_slug or "")
            or current
            or max(self.latest.values(), default=None)
        )
        if run_id is None:
            return None, []
        if not self._shown or self._shown[0] != run_id:
            self._shown = run_id, RunFollower(self._project, run_id)
        return self._shown[1].poll()

    def _other_logs(self, most: int) -> list[tuple[RunStatus, list[LogEntry]]]:
        """A run keeps its place while it lasts, and a new one takes the first that is free."""
        live = sorted(run for run in self._followers if not (self._shown and run == self._shown[0]))
        live.sort(key=lambda run: self._statuses[run].is_waiting_its_turn)
        kept = [one if one[0] in live else None for one in self._others[:most]]
        placed = {one[0] for one in kept if one}
        new = ((run, RunFollower(self._project, run)) for run in live if run not in placed)
        places = [one or next(new, None) for one in [*kept, *[None] * (most - len(kept))]]
        # A log that moves up is read from its start, for the pane that now shows it.
        before = [run for run, _ in self._others]
        self._others = [
            (run, follower if before[n : n + 1] == [run] else RunFollower(self._project, run))
            for n, (run, follower) in enumerate(filter(None, places))
        ]
        return [follower.poll() for _, follower in self._others]
