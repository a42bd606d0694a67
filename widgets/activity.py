"""The home page's view of the fleet at work: what each slot does, and then the queue."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.content import Content

from anchor_tui.engine.fleet import readings
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.supervisor.progress import Progress, Waiting
from anchor_tui.engine.text import count
from anchor_tui.widgets.fleet_panel import MARKS
from anchor_tui.widgets.lines import Line, Span
from anchor_tui.widgets.table import Column, Table

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.overview import FleetOverview

_MOST_QUEUED = 200


class Activity(Table):
    """A row's key is its plan's rel, if it has a plan."""

    def __init__(self) -> None:
        super().__init__("Slots", _columns(0))
        self.row_count = 0

    def draw(self) -> list[Line]:
        """Only the board has a cursor, until this has the focus."""
        lines = super().draw()
        if self.has_focus:
            return lines
        return [line._replace(left=[(" ", "plain"), *line.left[1:]]) for line in lines]

    def on_resize(self) -> None:
        self.set_columns(_columns(self.size.width))

    def show_activity(
        self,
        runs: Sequence[tuple[Plan, RunStatus]],
        queue: Sequence[Waiting],
        fleet: "FleetOverview | None",
        progress: Progress,
    ) -> None:
        working = [(plan, run) for plan, run in runs if not run.is_waiting_its_turn]
        working.sort(key=lambda one: (one[1].node, one[1].endpoint, one[1].id))
        rows = {plan.rel: _run_row(plan, run) for plan, run in working}
        rows |= _unused_rows(fleet, Counter(run.endpoint for _, run in runs))
        for plan, run in runs:
            if run.is_waiting_its_turn:
                rows[plan.rel] = _queued_row(
                    plan, f"waits for a {'node' if run.queued else 'slot'}"
                )
        rows |= {plan.rel: _queued_row(plan, reason) for plan, reason in queue[:_MOST_QUEUED]}
        if more := len(queue[_MOST_QUEUED:]):
            rows["more"] = [("", "plain"), (f"and {more:,} more", "muted")]
        self.row_count = len(rows)
        title = f"Slots · {progress.in_words}" if progress.to_go else "Slots"
        if title != self.border_title:
            self.border_title = Content(title)
        self.show_rows(rows)


def _columns(width: int) -> list[Column]:
    plan = max(width * 3 // 10, width - 75, 12)
    return [
        Column("On", least=8, most=max(width // 8, 10)),
        Column("Plan", least=min(plan, 24), most=plan),
        Column("Step", right=True, spare=1),
        Column("Try", right=True, spare=2),
        Column("tok/s", right=True, spare=3),
        Column("Doing", least=12),
    ]


def _run_row(plan: Plan, run: RunStatus) -> list[Span]:
    is_held_up = run.stalled or run.suspended
    doing = f"{'suspended' if run.suspended else 'stalled'}: {run.doing}"
    place = " ".join(filter(None, [run.endpoint, run.node and f"@{run.node}"])) or "starting"
    return [
        (f"▲ {place}", "warn") if is_held_up else (f"● {place}", "busy"),
        (plan.label, "plain"),
        (f"{run.step}/{run.steps}" if run.step else "", "plain"),
        (str(run.attempt or ""), "warn" if run.attempt > 1 else "muted"),
        (readings.speed(run.speed) if run.speed else "", "info"),
        (doing, "warn") if is_held_up else (run.doing, "muted"),
    ]


def _unused_rows(fleet: "FleetOverview | None", runs_on: Counter[str]) -> dict[str, list[Span]]:
    """Return a row for each endpoint that is not up, or that has idle slots."""
    rows = {}
    for reading in fleet.readings if fleet else ():
        name, (mark, tone) = reading.endpoint.name, MARKS[reading.status]
        idle = reading.endpoint.quirks.slots - max(runs_on[name], reading.slots_in_use)
        if reading.status != "up":
            cells: list[Span] = [(f"{mark} {name}", tone), (reading.status, tone)]
            rows[f"endpoint {name}"] = [*cells, (reading.cause, tone)]
        elif idle > 0:
            cells = [(f"· {name}", "muted"), (count(idle, "idle slot"), "muted")]
            rows[f"endpoint {name}"] = cells
    return rows


def _queued_row(plan: Plan, reason: str) -> list[Span]:
    return [("○ queued", "muted"), (plan.label, "plain"), (reason, "muted")]
