"""A run's JSON report, with the keys of Anchor's orchestrator and then ours."""

import time
from typing import Any

from anchor_tui.engine.runs.job import Job, Progress, TaskResult
from anchor_tui.engine.runs.record.journal import Event, own_fields

_REPORTED_EVENTS = (
    *("plan-loaded", "role-start", "role-transition", "role-violation"),
    *("handoff", "handoff-cap-reached", "handoff-scope-refused", "escalated"),
)


def reported_fields(event: Event) -> dict[str, Any] | None:
    """An event's own fields, if it is one that the report lists."""
    return own_fields(event) if event["event"] in _REPORTED_EVENTS else None


def build_report(plan: str, job: Job, progress: Progress, events: list[Event]) -> dict[str, Any]:
    violations = [result for result in progress.results if result.status == "failed-role"]
    return {
        "time": _local_time(time.time()),
        "goal": job.goal,
        "plan": plan,
        "results": [_result(result) for result in progress.results],
        "review": progress.review,
        "events": [
            {"time": _local_time(event["time"]), "event": event["event"], **fields}
            for event in events
            if (fields := reported_fields(event)) is not None
        ],
        "role_violations": [
            {"role": "executor", "offending": result.offending, "message": result.message}
            for result in violations
        ],
        "steps": len(job.steps),
        "verified": progress.verified,
        "cause": progress.cause,
        "question": progress.question,
        "verdict": progress.verdict,
        "scoped": job.gate.scope is not None,
        "flagged": progress.flagged,
        "branch": job.branch,
        "base": job.base,
        **progress.delivered(),
    }


def _result(result: TaskResult) -> dict[str, object]:
    refusal = {"offending": result.offending, "message": result.message, "output": result.output}
    gave_up: dict[str, object] = {"history": result.history, "output": result.output}
    if result.suggestion:
        gave_up["suggestion"] = result.suggestion
    if result.stopped_early:
        gave_up = {"message": result.message}
    details: dict[str, dict[str, Any]] = {
        "ok": {"output": result.output},
        "escalate": gave_up,
        "hold": gave_up,
        "failed-budget": {"message": result.message},
        "failed-endpoint": {"message": result.message, "history": result.history},
        "failed-scope": refusal,
        "failed-role": {**refusal, "role_offending": result.offending},
    }
    common = {"task": result.task, "status": result.status, "attempts": result.attempts}
    return {**common, **details[result.status], **_windows(result)}


def _windows(result: TaskResult) -> dict[str, object]:
    handoffs = [
        {"window": window, "done": each.done, "remaining": [item.title for item in each.remaining]}
        for window, each in enumerate(result.handoffs, 1)
    ]
    windows = len(handoffs) + (not result.stopped_early)
    return {"windows": windows, "handoffs": handoffs} if handoffs else {}


def _local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))
