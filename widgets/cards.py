"""The second line of a card: the one thing most worth knowing about its plan."""

from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.review.attention import RUN_FAILED
from anchor_tui.engine.runs.record.follow import RunStatus
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.times import age, ago, stopwatch


def status(card: Card, run: RunStatus | None, now: float) -> list[Span]:
    lane = card.plan.lane
    if run and run.state == "running":
        return progress(run, now)
    if card.problems:
        return [(f"! {card.problems[0]}", "bad")]
    if lane == lanes.IN_PROGRESS or card.holding.lease:
        return _holder(card, run, now)
    if lane == lanes.REVIEW:
        return evidence(run)
    if lane == lanes.COMPLETED:
        return [(ago(now - card.moved_at), "muted")]
    if why := card.plan.parked_for:
        return [_parked(lane, why)]
    if lane in lanes.PARKED and run and run.state == "failed":
        return [(f"✗ {run.cause}", "bad")]
    if obstacle := card.obstacle:
        return [(obstacle, "warn" if card.unmet else "other")]
    header = card.plan.header
    facts = " · ".join(filter(None, (header.priority, header.preferred)))
    return [("bug · " * (lane == lanes.BUGS), "bad"), (facts, "muted")]


def progress(run: RunStatus, now: float) -> list[Span]:
    step = f"{run.step}/{run.steps} " if run.step else ""
    if run.stalled:
        return [("▲ stalled", "warn"), (f" at {step}{run.phase}", "muted")]
    if run.queued:
        return [("○ waits for a node", "muted")]
    details = f" · {stopwatch(now - run.started)}" if run.started else ""
    if run.node:  # Ahead of what a narrow card cuts off: nodes' names differ at the end.
        place: Span = f"@{run.node} ", "info"
        return [(f"● {step}", "busy"), place, (run.phase, "busy"), (details, "muted")]
    return [(f"● {step}{run.phase}", "busy"), (f"{details} · {run.endpoint}".rstrip(" ·"), "muted")]


def evidence(run: RunStatus | None) -> list[Span]:
    if run and run.state == "running":  # It moves its plan just before it records its end.
        return [("● finishing", "busy")]
    if not run or run.state != "passed":
        return [("? unverified", "warn")]
    mark: Span = ("✓ verified", "good") if run.verified else ("? unverified", "warn")
    objection = f" {run.verdict}" if run.verdict not in (None, "ACCEPT") else ""
    return [mark, (objection, "bad"), (f" +{run.added} −{run.removed}", "muted")]


def _parked(lane: str, why: str) -> Span:
    if why.startswith(RUN_FAILED):
        return f"✗ {why.removeprefix(RUN_FAILED)}", "bad"
    if lane == lanes.AMBIGUOUS:
        return f"? {why.removeprefix('A person is needed for ')}", "warn"
    return why, "warn"


def _holder(card: Card, run: RunStatus | None, now: float) -> list[Span]:
    lease, stale = card.holding
    if lease is None:
        return [("▲ orphaned", "bad"), (" · no lease", "muted")]
    held = age(now - lease.claimed_at)
    if stale and run and run.id == lease.run:
        return [(f"▲ run {run.state}", "bad"), (f" at {run.step}/{run.steps}", "muted")]
    if stale:
        return [("▲ stale", "bad"), (f" {held} · {lease.agent_id}", "muted")]
    return [(held, "muted"), (" · ", "muted"), (lease.agent_id, "info")]
