"""How many plans were finished lately."""

import time
from typing import NamedTuple

from anchor_tui.engine.git.history import commit_times
from anchor_tui.engine.plans.lanes import COMPLETED, REVIEW
from anchor_tui.engine.plans.snapshot import Snapshot

WINDOW_DAYS = 7
_FOLDERS = (f".plans/{COMPLETED}", f".plans/{REVIEW}")


class Throughput(NamedTuple):
    completed: int
    processed: int


def throughput(snapshot: Snapshot) -> Throughput:
    """Counts a plan by its logged event or, if it was moved by hand, by commit time or mtime."""
    # A day's lead allows for other hosts' clocks; more is from a clock that was wrong.
    since, until = time.time() - WINDOW_DAYS * 86400, time.time() + 86400
    committed: dict[str, int] | None = None
    counts = []
    for lane in (COMPLETED, REVIEW):
        name = f"entered-{lane}"
        events = [event for event in snapshot.events if event.name == name]
        count = len({event.slug for event in events if since <= event.time <= until})
        logged = {event.key for event in events}
        for plan in snapshot.lane(lane):
            if plan.key not in logged:
                if committed is None:
                    committed = commit_times(snapshot.project.root, "HEAD", _FOLDERS)
                count += since <= committed.get(f".plans/{plan.rel}", plan.mtime_ns / 1e9) <= until
        counts.append(count)
    return Throughput(*counts)
