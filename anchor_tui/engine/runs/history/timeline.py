"""When a run was in which phase."""

from collections.abc import Iterable
from typing import NamedTuple

from anchor_tui.engine.runs.record.follow import Phase, phase_opened_by
from anchor_tui.engine.runs.record.journal import Event


class Stretch(NamedTuple):
    phase: Phase
    start: float
    end: float
    failed: bool = False


def timeline(events: Iterable[Event], now: float | None = None) -> list[Stretch]:
    """A stretch for each try and each check. `now` ends the last one of a live run."""
    stretches: list[Stretch] = []
    for event in events:
        name, at = event["event"], event["time"]
        if stretches:
            failed = name == "refused" or (name == "checked" and bool(event["failure"]))
            stretches[-1] = stretches[-1]._replace(end=at, failed=stretches[-1].failed or failed)
        if name != "reviewed" and (phase := "plan" if name == "started" else phase_opened_by(name)):
            stretches.append(Stretch(phase, at, at))
    if stretches and now:
        stretches[-1] = stretches[-1]._replace(end=max(now, stretches[-1].end))
    return stretches
