"""When this user last attended to a project, and what has come to need them since."""

import contextlib
import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.plans.leases import lease_path
from anchor_tui.engine.plans.needs import Need
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project, user_dir
from anchor_tui.engine.text import count

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.readings import EndpointReading

Visit = Literal["left", "inbox"]  # the last key in the app, or the last look at the inbox


def last_visit(project: Project, visit: Visit) -> float | None:
    with contextlib.suppress(OSError, AnchorError, ValueError):
        # A time in the future, after the clock was set back, would hide everything until then.
        return (
            when if 0 < (when := float(read_text(_file(project, visit)))) <= time.time() else None
        )
    return None


def record_visit(project: Project, visit: Visit, when: float) -> None:
    """Save the time, unless another window has saved a later one or the disk does not allow it."""
    if when > (last_visit(project, visit) or 0):
        with contextlib.suppress(OSError, AnchorError):
            replace_file(_file(project, visit), repr(when).encode())


def arrived_since(snapshot: Snapshot, needs: Iterable[Need], since: float) -> list[Need]:
    now = time.time()
    return [need for need in needs if since < _arrival(snapshot, need) <= now]


def since_you_left(
    snapshot: Snapshot, needs: Iterable[Need], readings: "Iterable[EndpointReading]", left: float
) -> str:
    """Sum up what arrived after `left` and still waits. Empty if nothing did."""
    # A plan is blocked by a person's own move, so that is no news.
    arrived = [need for need in arrived_since(snapshot, needs, left) if need.kind != "blocked"]
    down = [reading for reading in outages(readings) if (reading.known.down_since or 0) > left]
    news = ", ".join([*counts_in_words(arrived), *outages_in_words(down)])
    return news and f"Since you left: {news}"


def counts_in_words(needs: Iterable[Need]) -> list[str]:
    counts = Counter("delivered" if need.kind == "review" else need.word for need in needs)
    return [
        count(number, word) if word == "question" else f"{number:,} {word}"
        for word in ("delivered", "failed", "question", "stopped", "stale", "blocked")
        if (number := counts[word])
    ]


def outages(readings: "Iterable[EndpointReading]") -> "list[EndpointReading]":
    """Keep the endpoints that cannot be used, and that nobody switched off."""
    return [reading for reading in readings if reading.status in ("down", "unauthorized")]


def outages_in_words(readings: "list[EndpointReading]") -> list[str]:
    if not readings:
        return []
    first, *others = readings
    since = first.since and f" since {first.since}"
    more = [f"{count(len(others), 'more endpoint')} not up"] if others else []
    return [f"{first.endpoint.name} {first.status}{since}", *more]


def _arrival(snapshot: Snapshot, need: Need) -> float:
    plan = need.plan
    if need.kind == "stale" and (lease := snapshot.leases.get(plan.rel)):
        if not need.is_stopped:
            return lease.expires_at
        with contextlib.suppress(OSError):  # A run renews its lease every few seconds.
            return os.stat(lease_path(snapshot.project, plan.rel)).st_mtime
    event = snapshot.last_events.get(plan.key)
    return event.time if event and event.target == plan.lane else plan.mtime_ns / 1e9


def _file(project: Project, visit: Visit) -> str:
    name = hashlib.sha256(os.fsencode(project.root)).hexdigest()[:24]
    return os.path.join(user_dir("STATE", ".local/state"), "visits", f"{name}.{visit}")
