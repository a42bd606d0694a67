"""Track the supervisor's own runs, and count the restarts of those that stalled or died."""

import contextlib
import json
import os
from collections.abc import Callable
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.inbox import failed_run_note
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.handed_back import was_taken_over
from anchor_tui.engine.supervisor.control import supervisor_file
from anchor_tui.engine.text import count

_AGENT = "up-"


class RestartState(NamedTuple):
    restarts: int = 0
    stalled: str = ""  # the run that we stopped, to tell that apart from a person's stop


class InProgress(NamedTuple):
    running: list[Plan]
    claimed: list[Plan]  # by hand
    cut_short: list[Plan]


def new_agent_id() -> str:
    return _AGENT + os.urandom(3).hex()


class Restarts:
    """The plans that the supervisor runs, and their restarts.

    Kept in a file, so that they survive a crash.
    """

    def __init__(self, project: Project, say: Callable[[str], None]) -> None:
        self._project, self._say = project, say
        self._file = supervisor_file(project, "wards.json")
        self._states: dict[str, RestartState] = {}  # by file name
        self._followers: dict[str, RunFollower] = {}
        with contextlib.suppress(FileNotFoundError, UnreadableFile, ValueError, TypeError):
            self._states = {
                n: RestartState(*w) for n, w in dict(json.loads(read_bytes(self._file))).items()
            }

    def names(self) -> list[str]:
        return list(self._states)

    def adopt(self, name: str, *, restart: bool) -> None:
        tracked = self._states.get(name, RestartState())
        self._save(self._states | {name: tracked._replace(restarts=tracked.restarts + restart)})

    def forget(self, name: str) -> None:
        self._save({other: tracked for other, tracked in self._states.items() if other != name})

    def survey(self, snapshot: Snapshot, plans: list[Plan]) -> InProgress:
        found = InProgress([], [], [])
        for plan in plans:
            lease, stale = snapshot.holding(plan)
            if lease and not stale:
                (found.running if lease.run else found.claimed).append(plan)
            elif plan.name not in self._states:
                continue
            # The process was killed after moving the plan and before writing its lease.
            elif lease is None:
                self._move(plan, Mover.give_back)
            elif lease.run and was_taken_over(self._project, lease.run):
                continue
            elif lease.run and lease.agent_id.startswith(_AGENT):
                state = RunFollower(self._project, lease.run).read()[0].state
                if state != "stopped" or self._states[plan.name].stalled == lease.run:
                    found.cut_short.append(plan)
        return found

    def stalled_runs(self, snapshot: Snapshot) -> list[str]:
        before, self._followers, stalled = self._followers, {}, []
        for name, tracked in self._states.items():
            lease = snapshot.leases.get(f"{lanes.IN_PROGRESS}/{name}")
            if lease and (run := lease.run) and lease.agent_id.startswith(_AGENT):
                follower = self._followers[run] = before.get(run) or RunFollower(self._project, run)
                if follower.read()[0].stalled:
                    self._save(self._states | {name: tracked._replace(stalled=run)})
                    stalled.append(run)
        return stalled

    def gives_up_on(self, plan: Plan, most_restarts: int) -> bool:
        """Park the plan if it has used up its restarts, and return whether it was parked."""
        restarts = self._states[plan.name].restarts
        if restarts < most_restarts:
            return False
        note = failed_run_note(f"it stalled or died, after {count(restarts, 'restart')}")
        self._move(plan, lambda mover, rel: mover.park(rel, lanes.BLOCKED, note))
        return True

    def _move(self, plan: Plan, move: Callable[[Mover, str], str]) -> None:
        mover = Mover(self._project, new_agent_id())
        try:
            move(mover, mover.recover(plan.rel))
        except AnchorError as error:
            self._say(f"{plan.slug}: left as it is: {error}")

    def _save(self, states: dict[str, RestartState]) -> None:
        if states != self._states:
            replace_file(self._file, json.dumps(states).encode())
            self._states = states
