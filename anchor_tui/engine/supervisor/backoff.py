"""Back off from a plan whose runs keep ending early, and from a fleet that fails every plan."""

from collections.abc import Collection
from typing import NamedTuple

from anchor_tui.engine.text import one_line

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 300.0
_TRIES_BEFORE_IDLE = 3  # after these, `up --until-idle` stops waiting for the plan


class FailedRun(NamedTuple):
    cause: str
    tries: int
    at: float
    is_transient: bool  # the fault may end by itself, as an outage does
    is_error: bool = True
    version: int = 0  # of the plan's file

    @property
    def until(self) -> float:
        return self.at + min(_FIRST_PAUSE * 2.0 ** min(self.tries - 1, 20), _LONGEST_PAUSE)

    @property
    def may_recover(self) -> bool:
        return self.is_transient and self.tries < _TRIES_BEFORE_IDLE


class Backoff:
    """Delays plans, and then all work, after runs that failed without a verdict.

    Plans are keyed by file name, which stays the same when they move. Times are monotonic.
    """

    def __init__(self) -> None:
        self.by_plan: dict[str, FailedRun] = {}
        self._streak: FailedRun | None = None  # consecutive failures of different plans

    def add(self, name: str, failure: FailedRun, began: float) -> None:
        earlier, streak = self.by_plan.get(name), self._streak
        failure = failure._replace(cause=one_line(failure.cause)[:300])
        self.by_plan[name] = failure._replace(tries=earlier.tries + 1 if earlier else 1)
        # Runs that failed together count once.
        if failure.is_transient and not earlier and (streak is None or began >= streak.at):
            self._streak = failure._replace(tries=streak.tries + 1 if streak else 1)

    def clear(self, name: str) -> None:
        """Reset the back-off, now that a plan has been delivered or parked."""
        self.by_plan.pop(name, None)
        self._streak = None

    def keep_only(self, names: Collection[str]) -> None:
        self.by_plan = {name: s for name, s in self.by_plan.items() if name in names}

    def why_plan_waits(self, name: str, version: int, now: float) -> str:
        """Return why the plan may not start yet, if so. Editing the plan ends the wait."""
        failure = self.by_plan.get(name)
        if failure is None or now >= failure.until or failure.version != version:
            return ""
        return f"backing off after try {failure.tries}: {failure.cause}"

    def why_all_wait(self, now: float) -> str:
        streak = self._streak
        is_on = streak and streak.tries > 1 and now < streak.until
        return (
            f"backing off, as run after run is given back: {streak.cause}"
            if streak and is_on
            else ""
        )

    def is_worth_waiting(self, now: float) -> bool:
        if self._streak and self.why_all_wait(now):
            return self._streak.may_recover
        return any(s.may_recover and now < s.until for s in self.by_plan.values())

    def next_change(self, now: float) -> float | None:
        pending = filter(None, [*self.by_plan.values(), self._streak])
        return min((s.until for s in pending if s.until > now), default=None)
