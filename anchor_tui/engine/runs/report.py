"""A run's JSON report, with the keys of Anchor's orchestrator and then ours."""

import time
from dataclasses import asdict
from typing import Any

from anchor_tui.engine.journal.events import Event
from anchor_tui.engine.plans.inbox import person_step_question
from anchor_tui.engine.runs.spec import RunResult, RunSpec, StepResult
from anchor_tui.engine.verification.model import grade_as_json


def build_report(plan: str, spec: RunSpec, run: RunResult, events: list[Event]) -> dict[str, Any]:
    violations = [result for result in run.results if result.status == "failed-role"]
    return {
        "time": _local_time(time.time()),
        "goal": spec.goal,
        "plan": plan,
        "results": [_result(result) for result in run.results],
        "review": run.review,
        "events": [
            {"time": _local_time(event.time), "event": event.name, **event.fields()}
            for event in events
        ],
        "role_violations": [
            {"role": "executor", "offending": result.offending, "message": result.message}
            for result in violations
        ],
        "steps": len(spec.steps),
        **grade_as_json(run.grade),
        "concerns": [asdict(concern) for concern in run.concerns],
        "cause": run.cause,
        "question": person_step_question(step) if (step := run.step_for_person) else run.question,
        "verdict": run.verdict,
        "scoped": spec.gate.scope is not None,
        "flagged": run.flagged,
        "branch": spec.branch,
        "base": spec.base,
        "commit": run.commit,
        "added": run.added,
        "removed": run.removed,
    }


def _result(result: StepResult) -> dict[str, object]:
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


def _windows(result: StepResult) -> dict[str, object]:
    handoffs = [
        {"window": window, "done": each.done, "remaining": [item.title for item in each.remaining]}
        for window, each in enumerate(result.handoffs, 1)
    ]
    windows = len(handoffs) + (not result.stopped_early)
    return {"windows": windows, "handoffs": handoffs} if handoffs else {}


def _local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))
