"""Lease files: who holds a plan, in the format that Anchor's scripts share with us."""

import contextlib
import math
import os
import time
from typing import NamedTuple

import ujson

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import create_file, list_names, read_text, remove_file, replace_file
from anchor_tui.engine.git.fetched_leases import clone_id, fetched_leases, lease_settings
from anchor_tui.engine.locks import is_locked, locked
from anchor_tui.engine.project import LEASES, NoPlansTree, Project

DEFAULT_TTL = 86400
# A claim takes milliseconds and a run renews every 10 s. So a lease this old on a plan that stands
# in a ready lane was left by a dead worker, or by a person who moved the plan back by hand.
READY_GRACE = 30
_LAST_TIME = 250e9  # within the year 9999, where dates end


class Lease(NamedTuple):
    plan: str
    agent_id: str
    claimed_at: float
    expires_at: float
    origin: str | None = None
    run: str | None = None
    # Held only while one of our processes, with the tree locked, renames the plan.
    passing: bool = False
    written_at: float = 0
    is_elsewhere: bool = False  # it stands for the shared lease of another clone

    def staleness(self, project: Project) -> str | None:
        """Return why the lease no longer protects its plan: `expired`, or `run ended`."""
        if self.run:
            # The lock is proof either way, whatever the clock has done.
            return None if is_locked(project.run_lock(self.run)) else "run ended"
        return "expired" if time.time() >= self.expires_at else None

    def holds_ready_plan(self, project: Project) -> bool:
        recent = abs(time.time() - self.written_at) < READY_GRACE
        return recent and not self.passing and not self.staleness(project)


def locked_tree(project: Project) -> contextlib.AbstractContextManager[None]:
    """Lock `.plans/`, so that our processes change it one at a time."""
    if not os.path.isdir(project.plans):
        raise NoPlansTree(project.root)
    return locked(project.plans)


def lease_path(project: Project, rel: str) -> str:
    return os.path.join(project.plans, LEASES, rel.replace("/", "__") + ".json")


def read_lease(project: Project, rel: str) -> Lease | None:
    """Read a plan's lease. Return None if it is missing or cannot be parsed."""
    return _read(lease_path(project, rel), rel)


def _read(path: str, rel: str) -> Lease | None:
    try:
        data = ujson.loads(read_text(path))
        origin, run = data.get("origin"), data.get("run")
        return Lease(
            plan=rel,
            agent_id=str(data["agent_id"]),
            claimed_at=_time(data.get("claimed_at") or 0),
            expires_at=_time(data["expires_at"]),
            origin=origin if isinstance(origin, str) else None,
            run=os.path.basename(run) if isinstance(run, str) and _is_name(run) else None,
            passing=data.get("passing") is True,
            written_at=os.stat(path).st_mtime,
        )
    except (FileNotFoundError, UnreadableFile, ValueError, KeyError, TypeError, AttributeError):
        return None


def _time(typed: object) -> float:
    if math.isnan(seconds := float(str(typed))):
        raise ValueError(typed)
    return min(max(seconds, 0), _LAST_TIME)


def _is_name(run: str) -> bool:
    return run.isprintable() and len(run.encode()) <= 255


def read_leases(project: Project) -> dict[str, Lease]:
    names = list_names(os.path.join(project.plans, LEASES))
    rels = (name[:-5].replace("__", "/", 1) for name in names if name.endswith(".json"))
    return {rel: lease for rel in rels if (lease := read_lease(project, rel))}


def leases_elsewhere(project: Project) -> dict[str, Lease]:
    """Return the live leases of other clones as last fetched, by their plans' file names."""
    if not (shared := fetched_leases(project)):
        return {}
    settings, ours = lease_settings(), clone_id(project)
    return {
        f"{one.slug}.md": Lease("", one.owner, one.claimed_at, one.expires_at, is_elsewhere=True)
        for one in shared
        if one.is_live(settings) and not (ours and one.clone == ours)
    }


def synchronise_shared_leases(project: Project, agent_id: str = "") -> None:
    """If this clone shares its leases, fetch the others', and bring its own up to date."""
    if fetched_leases(project) is not None:
        from anchor_tui.engine.plans.sharing import open_sharing

        if sharing := open_sharing(project):
            sharing.synchronise(agent_id)


def create_lease(project: Project, lease: Lease) -> bool:
    """Create the lease. Return False if the plan already has a lease file."""
    try:
        create_file(lease_path(project, lease.plan), _encode(lease))
    except FileExistsError:
        return False
    return True


def swap_stale_lease(project: Project, old: Lease | None, lease: Lease, settle: float) -> bool:
    """Replace a stale lease. Return False if another tool is recovering the plan too.

    Such a tool reads the lease, unlinks it, and then creates its own.
    """
    path = lease_path(project, lease.plan)
    # Unlike an unlink, a rename shows what was taken away, and can be undone.
    aside = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, aside)
    try:
        if os.path.lexists(aside):
            found = _read(aside, lease.plan)
            is_being_written = not found and abs(time.time() - os.lstat(aside).st_mtime) < settle
            if found != old or is_being_written:
                return False
        if not create_lease(project, lease):
            return False
        remove_file(aside)
    finally:
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            os.link(aside, path)
        remove_file(aside)
    if not old:
        return True
    # A tool that read the old lease may be about to unlink ours by mistake, so wait and look again.
    time.sleep(settle)
    return (kept := read_lease(project, lease.plan)) is not None and kept.agent_id == lease.agent_id


def rewrite_lease(project: Project, lease: Lease) -> None:
    replace_file(lease_path(project, lease.plan), _encode(lease))


def drop_lease(project: Project, rel: str) -> None:
    remove_file(lease_path(project, rel))


def _encode(lease: Lease) -> bytes:
    extras = {"origin": lease.origin, "run": lease.run, "passing": lease.passing}
    data: dict[str, object] = {
        "plan": lease.plan,
        "agent_id": lease.agent_id,
        "claimed_at": lease.claimed_at,
        "expires_at": lease.expires_at,
    }
    data |= {name: value for name, value in extras.items() if value}
    return (ujson.dumps(data, indent=2, escape_forward_slashes=False) + "\n").encode()


def operator_id() -> str:
    """Return the agent id of the person at this terminal."""
    return f"{os.environ.get('USER') or os.getuid()}@{os.uname().nodename}"
