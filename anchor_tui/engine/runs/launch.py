"""Start a run as a detached process, resume one, and stop one."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import fields, replace

from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.journal.events import Started
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions

_GRACE_SECONDS = 5


def start_detached(
    project: Project, rel: str, *, agent_id: str | None = None, registry: str | None = None
) -> str:
    """Start a run that outlives us and our terminal. Returns its id once the plan is claimed."""
    flags = {
        "project": project.root,
        "plan-file": os.path.join(project.plans, rel),
        "agent-id": agent_id,
        "registry": registry and os.path.abspath(registry),
    }
    given = (f"--{name}={value}" for name, value in flags.items() if value)
    return _detach(rel, "run", "--detached", *given)


def resume_detached(project: Project, run_id: str) -> str:
    """Like `start_detached`, with the plan and the flags of an earlier run."""
    return _detach(run_id, "runs", "resume", run_id, "--as-detached", f"--project={project.root}")


def hand_back_detached(project: Project, rel: str, registry: str | None) -> str:
    """Like `resume_detached`, for a plan that the operator holds."""
    flags = [
        f"--project={project.root}",
        *([f"--registry={os.path.abspath(registry)}"] if registry else []),
    ]
    return _detach(rel, "plan", "hand-back", rel, "--as-detached", *flags)


def _detach(name: str, *arguments: str) -> str:
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "anchor_tui", *arguments],
        cwd="/",  # with -P: no file of the project can stand in for one of our modules
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert child.stdout and child.stderr
    with child.stdout, child.stderr:
        if answer := child.stdout.readline():
            threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie
            return str(json.loads(answer))
        message = child.stderr.read().decode(errors="replace").strip().removeprefix("error: ")
    code = child.wait()
    refusal = Unavailable if code == Exit.IDLE else AnchorError
    raise refusal(message or f"the run of {name} ended with code {code} before it began")


def stop_run(project: Project, run_id: str) -> None:
    """Ask a run to stop. It keeps its branch, and its plan stays in progress.

    One that has stalled, and does not answer, is killed.
    """
    import psutil

    lock = os.path.realpath(project.run_lock(run_id))
    if not is_locked(lock):
        raise Unavailable(f"run {run_id} is not running")
    status, events = RunFollower(project, run_id).read()
    with contextlib.suppress(psutil.Error, StopIteration, ValueError, OverflowError):
        pids = (event.pid for event in events if isinstance(event, Started))
        process = psutil.Process(next(filter(None, pids)))
        # A pid can be reused, or be another host's. Only the run itself keeps its lock open.
        if process.pid != os.getpid() and any(file.path == lock for file in process.open_files()):
            process.terminate()
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()  # a suspended process would never hear it
                if status.stalled and not _is_released_in_time(lock):
                    process.kill()
            return
    raise AnchorError(f"run {run_id} is still starting, or belongs to another user or host")


def _is_released_in_time(lock: str) -> bool:
    with contextlib.suppress(LockBusy), locked(lock, _GRACE_SECONDS):
        return True
    return False


def resume_arguments(project: Project, run_id: str) -> tuple[str, RunOptions]:
    """Return the plan and the options for `run_plan`, which skips the steps that have passed."""
    status, events = RunFollower(project, run_id).read()
    if status.state == "running":
        raise Unavailable(f"run {run_id} is still going; stop it first")
    if not status.is_resumable:
        raise Unavailable(f"run {run_id} passed, so there is nothing to resume")
    started = next((e for e in events if isinstance(e, Started)), None)
    if started is None or not started.options:
        raise AnchorError(f"run {run_id} ended before it recorded its flags; run the plan again")
    from anchor_tui.engine.cluster.channel import is_listening

    options = options_of(started)
    if options.cluster is not None and not is_listening(options.cluster):  # its supervisor has gone
        options = replace(options, cluster=None)
    plan = _current_rel(project, status.slug) if started.rel else started.plan_file
    return plan or "", options


def options_of(started: Started) -> RunOptions:
    known = {field.name for field in fields(RunOptions)}
    return RunOptions(**{k: v for k, v in (started.options or {}).items() if k in known})


def _current_rel(project: Project, slug: str) -> str:
    plan = take_snapshot(project).resolve(slug)
    if plan.lane in lanes.PARKED:
        raise Unavailable(
            f"{plan.rel} is parked; see to its cause, then send it back to ready and resume"
        )
    return plan.rel
