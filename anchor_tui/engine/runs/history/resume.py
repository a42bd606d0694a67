"""Asking for a run again, just as it was first asked for."""

from dataclasses import fields, replace

from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.record.follow import RunFollower
from anchor_tui.engine.runs.remote.line import is_listening


def resumption(project: Project, run_id: str) -> tuple[str, RunOptions]:
    """The plan and the options for `run_plan`, which skips the steps that have passed."""
    status, events = RunFollower(project, run_id).read()
    if status.state == "running":
        raise Unavailable(f"run {run_id} is still going; stop it first")
    if status.state == "passed":
        raise Unavailable(f"run {run_id} passed, so there is nothing to resume")
    started = next((e for e in events if e["event"] == "started" and e.get("options")), None)
    if started is None:
        raise AnchorError(f"run {run_id} ended before it recorded its flags; run the plan again")
    known = {field.name for field in fields(RunOptions)}
    options = RunOptions(**{k: v for k, v in started["options"].items() if k in known})
    if options.cluster is not None and not is_listening(options.cluster):  # its supervisor has gone
        options = replace(options, cluster=None)
    plan = _whereabouts(project, status.slug) if started.get("rel") else started.get("plan_file")
    return plan or "", options


def _whereabouts(project: Project, slug: str) -> str:
    plan = take_snapshot(project).resolve(slug)
    if plan.lane in lanes.PARKED:
        raise Unavailable(
            f"{plan.rel} is parked; see to its cause, then send it back to ready and resume"
        )
    return plan.rel
