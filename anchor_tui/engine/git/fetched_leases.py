"""The leases that clones share through a remote, as last fetched.

The board reads these, so this contacts nobody, and starts git only after the branch has moved.
"""

import contextlib
import os
import time
import zlib
from typing import NamedTuple

from anchor_tui.engine import cache
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file, read_bytes
from anchor_tui.engine.project import Project, records_in_git
from anchor_tui.engine.text import one_line

LEASE_BRANCH = "leases"
_CACHE = "shared-leases"
_MOST_REF_BYTES = 1 << 30


class LeaseSettings(NamedTuple):
    """Anchor's settings, each from the variable `ANCHOR_LEASE_<NAME>`."""

    is_on: bool
    remote: str
    host: str
    skew: float  # seconds by which clocks may differ
    heartbeat: float
    timeout: float  # for one fetch or push


def lease_settings() -> LeaseSettings:
    def text(name: str, default: str) -> str:
        return os.environ.get(f"ANCHOR_LEASE_{name}", "").strip() or default

    def seconds(name: str, default: int) -> float:
        if not (typed := text(name, str(default))).replace(".", "", 1).isdecimal():
            raise AnchorError(f"ANCHOR_LEASE_{name} must be a number of seconds, not {typed!r}")
        return float(typed)

    return LeaseSettings(
        is_on=text("BRANCH", "1").lower() not in ("0", "off", "false", "no"),
        remote=text("REMOTE", "origin"),
        host=text("HOST", os.uname().nodename),
        skew=seconds("SKEW_SECONDS", 300),
        heartbeat=seconds("HEARTBEAT_SECONDS", 7200),
        timeout=seconds("NET_TIMEOUT", 30),
    )


class SharedLease(NamedTuple):
    slug: str
    agent_id: str
    host: str
    claimed_at: float
    expires_at: float
    heartbeat_at: float
    clone: str = ""  # our own addition, since one host can have several clones

    @property
    def owner(self) -> str:
        agent = self.agent_id.removesuffix(f"@{self.host}")  # An operator's id has the host.
        return one_line(f"{agent} on {self.host or 'another host'}")

    def is_live(self, settings: LeaseSettings) -> bool:
        return time.time() < self.expires_at + settings.skew


def clone_id(project: Project, *, create: bool = False) -> str:
    """Return what names this checkout in its leases. A copy of it gets another name."""
    path = os.path.join(project.records, "clone")
    if not os.path.exists(path):
        if not create:
            return ""
        create_file(path, os.urandom(8).hex().encode())
    return f"{read_bytes(path).decode()}-{zlib.crc32(os.fsencode(project.root)):08x}"


def fetched_leases(project: Project) -> list[SharedLease] | None:
    """Return the leases, or None if no lease branch has been fetched or sharing is off."""
    settings = lease_settings()
    if not (settings.is_on and (tip := _tip(project, settings.remote))):
        return None
    from anchor_tui.engine.config import load_settings

    try:
        if load_settings(project).shared_leases is False:
            return None
        if (rows := cache.load(project.root, _CACHE, tip)) is None:
            from anchor_tui.engine.git.lease_branch import LeaseBranch
            from anchor_tui.engine.git.repository import open_repository

            leases = LeaseBranch(open_repository(project.root), settings).read(tip)
            cache.store(project.root, _CACHE, tip, rows := list(map(tuple, leases.values())))
    except AnchorError:  # A claim will report it.
        return None
    return list(map(SharedLease._make, rows))


def _tip(project: Project, remote: str) -> str | None:
    if not (records := records_in_git(project)):
        return None
    common_dir = os.path.dirname(os.path.dirname(records))
    ref = f"refs/remotes/{remote}/{LEASE_BRANCH}"
    if os.path.isdir(f"{common_dir}/reftable"):
        from anchor_tui.engine.git.command import try_git

        return try_git(project.root, "rev-parse", "--verify", "--quiet", ref)
    if os.path.isfile(loose := f"{common_dir}/{ref}"):
        with contextlib.suppress(FileNotFoundError):  # Git may be packing it.
            return read_bytes(loose).decode().strip()
    if not os.path.isfile(packed := f"{common_dir}/packed-refs"):
        return None
    before, found, _ = read_bytes(packed, _MOST_REF_BYTES).partition(os.fsencode(f" {ref}\n"))
    return before.rpartition(b"\n")[2].decode() if found else None
