"""One run in full, kept up to date: its log, its timeline and its attempts."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from anchor_tui.engine.errors import Unavailable
from anchor_tui.engine.locks import is_locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history.timeline import Stretch, timeline
from anchor_tui.engine.runs.history.trace import Attempt, attempts_in
from anchor_tui.engine.runs.record.events import STREAMED
from anchor_tui.engine.runs.record.follow import LogEntry, RunFollower, RunStatus
from anchor_tui.engine.runs.record.journal import FLUSH_SECONDS, Event
from anchor_tui.engine.runs.record.wording import describe


class View(NamedTuple):
    status: RunStatus
    entries: list[LogEntry]  # since the last poll
    stretches: list[Stretch]
    attempts: list[Attempt]


class Closeup:
    def __init__(self, project: Project, run_id: str) -> None:
        self.run_id = run_id
        self._follower = RunFollower(project, run_id)
        self._events: list[Event] = []

    def poll(self) -> View:
        status, events = self._follower.read()
        self._events += (e for e in events if e["event"] not in STREAMED)
        stretches = timeline(self._events, status.ended or time.time())
        entries = list(filter(None, map(describe, events)))
        return View(status, entries, stretches, attempts_in(self._events))


def follow_events(project: Project, run_id: str) -> Iterator[Event]:
    """Every event from the first, until the run has ended or died."""
    follower = RunFollower(project, run_id)
    while True:
        status, events = follower.read()
        yield from events
        if status.state != "running":
            return
        time.sleep(FLUSH_SECONDS)


def wait_for(project: Project, run_id: str, seconds: float | None = None) -> RunStatus:
    """Returns once the process has let go of everything, so that the plan can be run again."""
    began = time.monotonic()
    while is_locked(project.run_lock(run_id)):
        if seconds is not None and time.monotonic() - began >= seconds:
            raise Unavailable(f"run {run_id} is still going after {seconds:g} s")
        time.sleep(FLUSH_SECONDS / 2)
    return RunFollower(project, run_id).read()[0]
