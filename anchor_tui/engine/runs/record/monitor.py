"""Keeps up with the runs behind a board's cards, and with the log of one of them."""

import os
from typing import NamedTuple

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.follow import LogEntry, RunFollower, RunStatus, latest_runs

_LANES_WITH_RUNS = (lanes.IN_PROGRESS, lanes.REVIEW, *lanes.PARKED)


class RunNews(NamedTuple):
    by_plan: dict[str, RunStatus]  # by rel
    shown: RunStatus | None
    entries: list[LogEntry]  # of the shown run, since the last poll
    ended: list[RunStatus]  # since the last poll


class RunMonitor:
    def __init__(self, project: Project) -> None:
        self.latest: dict[str, str] = {}
        self._project = project
        self._listed: object = None
        self._followers: dict[str, RunFollower] = {}
        self._statuses: dict[str, RunStatus] = {}
        self._shown: tuple[str, RunFollower] | None = None

    def poll(self, snapshot: Snapshot, selected_slug: str | None) -> RunNews:
        """The log is of the selected plan's run, else a live one, else the one shown before."""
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
        return RunNews(by_plan, *self._log(selected_slug), ended)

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
