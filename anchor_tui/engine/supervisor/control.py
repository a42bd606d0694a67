"""Read the status of a project's supervisor, and start, pause or stop it from another process."""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace

from anchor_tui.engine.cluster.nodes import NodeState
from anchor_tui.engine.errors import AnchorError, Unavailable, UnreadableFile
from anchor_tui.engine.files import (
    read_bytes,
    read_text,
    remove_file,
    replace_file,
    require_writable,
)
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.journal.status import RunFollower, RunStatus
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.needs import Need, needs
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.project import Project

PAUSED = "it is paused; `anchor-tui up resume` goes on"
_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class UpOptions:
    """The options of `up`. Any that is None is taken from the settings."""

    slots: int | None = None
    review_limit: int | None = None
    registry: str | None = None
    until_idle: bool = False
    ray: str | None = None  # a cluster's address


@dataclass(frozen=True, slots=True)
class SupervisorStatus:
    state: str = "off"  # or working, waiting, idle, paused
    reason: str = ""  # why it starts no more runs
    pid: int | None = None
    # Why each ready plan is waiting, by its path.
    waiting: dict[str, str] = field(default_factory=dict)
    nodes: list[NodeState] = field(default_factory=list)  # of its cluster


def supervisor_file(project: Project, name: str) -> str:
    return os.path.join(project.records, "supervisor", name)


def is_up(project: Project) -> bool:
    return is_locked(supervisor_file(project, "lock"))


def is_paused(project: Project) -> bool:
    return os.path.exists(supervisor_file(project, "paused"))


def is_asked_to_stop(project: Project) -> bool:
    return os.path.exists(supervisor_file(project, "stop"))


def read_supervisor_status(project: Project) -> SupervisorStatus:
    if not is_up(project):
        return SupervisorStatus()
    if is_paused(project):  # paused already, though the supervisor may not have reported it yet
        return replace(_published(project), state="paused", reason=PAUSED)
    return _published(project)


def _published(project: Project) -> SupervisorStatus:
    try:
        found = SupervisorStatus(
            **json.loads(read_bytes(supervisor_file(project, "standing.json"), 1 << 26))
        )
        return replace(found, nodes=list(map(NodeState._make, found.nodes)))
    except (FileNotFoundError, UnreadableFile, ValueError, TypeError):
        return SupervisorStatus("waiting", "starting")


def publish(project: Project, status: SupervisorStatus) -> None:
    replace_file(supervisor_file(project, "standing.json"), json.dumps(asdict(status)).encode())


@contextlib.contextmanager
def supervisor_lock(project: Project) -> Iterator[None]:
    """Hold the lock that allows one supervisor for each project."""
    require_writable(supervisor_file(project, ""), project.plans)
    exclude_our_files(project.root)
    with contextlib.ExitStack() as held:
        try:
            # A process that only checks for a supervisor holds the lock briefly, so wait a little.
            held.enter_context(locked(supervisor_file(project, "lock"), wait=0.2))
        except LockBusy:
            raise _already_up(project) from None
        remove_file(supervisor_file(project, "stop"))
        held.callback(remove_file, supervisor_file(project, "standing.json"))
        remove_file(supervisor_file(project, "standing.json"))
        yield


def pause(project: Project) -> None:
    """Make the supervisor start no more runs until `resume`, even after a restart."""
    _require_up(project)
    replace_file(supervisor_file(project, "paused"), b"")


def resume(project: Project) -> None:
    if not is_paused(project):
        _require_up(project)
    remove_file(supervisor_file(project, "paused"))


def stop(project: Project) -> None:
    """Stop the supervisor and wait until it has exited. Its runs continue."""
    _require_up(project)
    replace_file(supervisor_file(project, "stop"), b"")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while is_up(project) and is_asked_to_stop(project):
        if time.monotonic() > deadline:
            raise AnchorError(
                f"the supervisor (pid {read_supervisor_status(project).pid}) does not answer"
            )
        time.sleep(_POLL_SECONDS)


def start_detached(project: Project, options: UpOptions) -> int:
    """Start a supervisor that outlives this process and its terminal.

    Return its pid once it is up.
    """
    import subprocess

    if is_up(project):
        raise _already_up(project)
    flags = {
        "project": project.root,
        "slots": options.slots,
        "review-limit": options.review_limit,
        "registry": options.registry and os.path.abspath(options.registry),
        "ray": options.ray,
    }
    given = [f"--{name}={value}" for name, value in flags.items() if value]
    if options.until_idle:
        given.append("--until-idle")
    require_writable(supervisor_file(project, ""))
    exclude_our_files(project.root)
    replace_file(log := supervisor_file(project, "log"), b"")
    with open(log, "ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "anchor_tui", "up", *given],
            cwd="/",  # with -P, so that no file of the project can shadow one of our modules
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    while child.poll() is None and read_supervisor_status(project).pid != child.pid:
        time.sleep(_POLL_SECONDS)
    if child.returncode and (said := read_text(log).strip()).startswith("error: "):
        raise AnchorError(said.removeprefix("error: "))
    threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie
    return child.pid


def _require_up(project: Project) -> None:
    if not is_up(project):
        raise Unavailable("no supervisor is running here; `anchor-tui up` starts one")


def _already_up(project: Project) -> Unavailable:
    return Unavailable(f"a supervisor is already running in {project.root}; see `up status`")


@dataclass(frozen=True, slots=True)
class StatusReport:
    status: SupervisorStatus
    paused: bool
    ready: list[Plan]  # in board order; nothing but the supervisor's own `reason` delays these
    # With the holder; the run is None for a plan claimed by hand.
    running: list[tuple[Plan, str, RunStatus | None]]
    waiting: list[tuple[Plan, str]]  # with the reason
    blocked: list[Need]
    review: list[Plan]


def status_report(project: Project) -> StatusReport:
    status, snapshot = read_supervisor_status(project), take_snapshot(project)
    ready, waiting, running = [], [], []
    for found in Triage(snapshot, checks=Checks(fit=False)).ready():
        why = status.waiting.get(found.plan.rel) if found.verdict == "take" else found.reason
        if why:
            waiting.append((found.plan, why))
        else:
            ready.append(found.plan)
    for plan in snapshot.lane(lanes.IN_PROGRESS):
        lease, stale = snapshot.holding(plan)
        if lease and not stale:
            run = RunFollower(project, lease.run).read()[0] if lease.run else None
            running.append((plan, lease.agent_id, run))
    blocked = [need for need in needs(snapshot) if need.kind != "review"]
    review = snapshot.lane(lanes.REVIEW)
    return StatusReport(status, is_paused(project), ready, running, waiting, blocked, review)
