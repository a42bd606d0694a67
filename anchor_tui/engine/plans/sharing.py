"""Share claims between clones, so that no plan is done twice.

A clone holds a plan's shared lease from its claim until other clones can see that the work has
landed, or until the plan is given up. Within a clone, the local leases decide between agents.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.fetched_leases import (
    LeaseSettings,
    SharedLease,
    clone_id,
    lease_settings,
)
from anchor_tui.engine.git.lease_branch import (
    Change,
    Contended,
    LeaseBranch,
    Leases,
    NotALeaseBranch,
    Unreachable,
)
from anchor_tui.engine.git.repository import Repository, is_ancestor, open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.landed import find_landed
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.scan import Snapshot, discarded_copies
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project

_SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*(?<!\.json)")
# No process renews the lease of a plan that waits for a person, so it must outlast a holiday.
_WAITING_SECONDS = 30 * 86400
_QUIET_SECONDS = 300  # after a remote that shares no leases failed to answer
_LONGEST_WAIT = 600


class HeldElsewhere(LostRace):
    """Another clone holds the plan. A picker skips it; for a named plan it is an error."""

    exit_code = Exit.ERROR


def open_sharing(project: Project) -> "Sharing | None":
    """Return None if the project has no remote, or sharing is switched off."""
    settings = lease_settings()
    if not (settings.is_on and try_git(project.root, "remote", "get-url", "--", settings.remote)):
        return None
    if (setting := load_settings(project).shared_leases) is False:
        return None
    return Sharing(project, open_repository(project.root), settings, is_required=bool(setting))


class Sharing:
    def __init__(
        self, project: Project, repo: Repository, settings: LeaseSettings, *, is_required: bool
    ) -> None:
        self._project, self._repo, self._settings = project, repo, settings
        self._branch, self._is_required = LeaseBranch(repo, settings), is_required
        self._tip: str | None = None

    @contextlib.contextmanager
    def claiming(
        self, slug: str, agent_id: str, ttl: float, *, may_take_over: bool
    ) -> Iterator[None]:
        """Publish a lease and fetch the trunk, around a local claim. Release it if that fails.

        `may_take_over` allows taking another clone's expired lease.
        """
        is_new = False

        def decide(leases: Leases) -> list[Change]:
            nonlocal is_new
            old = leases.get(slug)
            is_new = not (old and self._is_ours(old, agent_id))
            if old and is_new and (old.is_live(self._settings) or not may_take_over):
                raise self._held(old)
            lease = self._lease(slug, agent_id, ttl, None if is_new else old)
            return [(f"lease: claim {slug} by {agent_id}", slug, lease)]

        with self._locked():
            try:
                if is_shared := self._join():
                    _require_shareable(slug)
                    self._branch.write(decide, self._tip)
            except Contended as error:
                raise HeldElsewhere(f"{slug} was not claimed: {error}") from None
            except Unreachable as error:
                raise _not_claimed(slug, error) from None
            try:
                # Only now: a clone pushes its work before it releases the lease.
                if is_shared:
                    self._fetch_trunk()
                yield
            except AnchorError as error:
                if is_shared and is_new:
                    self._release(slug, agent_id)
                if isinstance(error, Unreachable):
                    raise _not_claimed(slug, error) from None
                raise

    def heartbeat(self, slug: str, agent_id: str, ttl: float) -> None:
        """Renew the lease if that is due. Raises HeldElsewhere; an outage only delays it."""

        def decide(leases: Leases) -> list[Change]:
            if (old := leases.get(slug)) and not self._is_ours(old, agent_id):
                if old.is_live(self._settings):
                    raise self._held(old)
                old = None
            if old and time.time() < old.heartbeat_at + min(self._settings.heartbeat, ttl / 3):
                return []
            return [(f"lease: heartbeat {slug}", slug, self._lease(slug, agent_id, ttl, old))]

        with contextlib.suppress(Unreachable, Contended, NotALeaseBranch):
            if _SLUG.fullmatch(slug) and decide(self._branch.read(self._branch.tip())):
                with self._locked():
                    if self._join():
                        self._branch.write(decide, self._tip)

    def synchronise(self, agent_id: str = "") -> None:
        """Fetch the leases, and release or extend this clone's as its plans now stand.

        Whatever an outage leaves undone is done by the next call.
        """
        with contextlib.suppress(AnchorError), self._locked():
            if self._join():
                self._branch.write(lambda leases: self._due(leases, agent_id), self._tip)

    def break_lease(self, slug: str) -> None:
        """Release a lease whoever holds it, as a person may when its clone is gone."""
        release: list[Change] = [(f"lease: release {slug}", slug, None)]
        with self._locked():
            self._branch.write(
                lambda leases: release if slug in leases else [], self._branch.fetch()
            )

    def _join(self) -> bool:
        """Fetch the lease branch, and return whether claims are shared. Raises Unreachable."""
        was_shared = self._is_required or self._is_lease_branch(self._branch.tip())
        silence = os.path.join(self._project.records, "remote-unreachable")
        is_silent = os.path.exists(silence) and (
            abs(time.time() - os.path.getmtime(silence)) < _QUIET_SECONDS
        )
        if is_silent and not was_shared:
            return False
        try:
            self._tip = self._branch.fetch()
        except Unreachable:
            if was_shared:
                raise
            replace_file(silence, b"")  # Nothing says that it shares, so work goes on offline.
            return False
        return self._is_required or self._is_lease_branch(self._tip)

    def _is_lease_branch(self, tip: str | None) -> bool:
        try:
            self._branch.read(tip)
        except NotALeaseBranch:
            return False
        return tip is not None

    def _due(self, leases: Leases, agent_id: str) -> list[Change]:
        ours = [lease for lease in leases.values() if self._is_ours(lease, agent_id)]
        if not ours:
            return []
        snapshot = Snapshot(self._project)
        with locked_tree(self._project):  # In the middle of a move, a plan is in no lane.
            places = [self._place(snapshot, lanes.key_of(lease.slug)) for lease in ours]
        has_landed = any(lanes.split_rel(place)[0] == lanes.COMPLETED for place in places)
        published = self._fetch_trunk() if has_landed else None
        changes: list[Change] = []
        for lease, place in zip(ours, places, strict=True):
            lane, slug = lanes.split_rel(place)[0], lease.slug
            is_seen = lane == lanes.COMPLETED and published and self._shows(published, slug, place)
            if is_seen or lane in (lanes.DRAFTS, lanes.DISCARDED, *lanes.READY):
                changes.append((f"lease: release {slug}", slug, None))
            elif lane not in ("", lanes.IN_PROGRESS) and (
                lease.expires_at < time.time() + _WAITING_SECONDS * 2 / 3
            ):
                longer = self._lease(slug, lease.agent_id, _WAITING_SECONDS, lease)
                changes.append((f"lease: heartbeat {slug}", slug, longer))
        return changes

    def _place(self, snapshot: Snapshot, key: str) -> str:
        """Return the plan's rel, or "" if its lease must be left as it is."""
        if not (rels := snapshot.rels(key)):
            return lanes.DISCARDED if key in discarded_copies(self._project) else ""
        if further := [rel for rel in rels if lanes.split_rel(rel)[0] not in lanes.READY]:
            return further[0]
        # Git can bring back a ready copy, and work goes on after a plan is sent back by review.
        event = snapshot.last_events.get(key)
        is_returned = event and event.target in lanes.READY and event.source != lanes.REVIEW
        return rels[0] if is_returned else ""

    def _shows(self, published: str, slug: str, rel: str) -> bool:
        """Return whether a clone with this commit would know not to do the completed plan again."""
        project, repo = self._project, self._repo
        with contextlib.suppress(AnchorError, FileNotFoundError):
            plan = read_body(read_text(os.path.join(project.plans, rel)))
            if find_landed(project, repo, published, slug, plan):
                return True
        ready = (f":(literal){repo.prefix}.plans/{lane}/{slug}.md" for lane in lanes.READY)
        is_pushed = is_ancestor(repo, find_base(project, repo).commit, published)
        return is_pushed and not git(repo.top, "ls-tree", published, "--", *ready)

    def _fetch_trunk(self) -> str | None:
        return self._branch.fetch(find_base(self._project, self._repo).integration.name)

    def _release(self, slug: str, agent_id: str) -> None:
        def decide(leases: Leases) -> list[Change]:
            is_ours = slug in leases and self._is_ours(leases[slug], agent_id)
            return [(f"lease: release {slug}", slug, None)] if is_ours else []

        with contextlib.suppress(Unreachable, Contended):  # It will expire.
            self._branch.write(decide, self._branch.tip())

    def _is_ours(self, lease: SharedLease, agent_id: str) -> bool:
        if lease.clone:
            return lease.clone == clone_id(self._project)
        return (lease.agent_id, lease.host) == (agent_id, self._settings.host)  # Anchor's rule

    def _lease(self, slug: str, agent_id: str, ttl: float, old: SharedLease | None) -> SharedLease:
        now = time.time()
        return SharedLease(
            slug=slug,
            agent_id=agent_id,
            host=self._settings.host,
            claimed_at=old.claimed_at if old and old.is_live(self._settings) else now,
            expires_at=now + ttl,
            heartbeat_at=now,
            clone=clone_id(self._project, create=True),
        )

    def _held(self, lease: SharedLease) -> HeldElsewhere:
        holder = f"{lease.slug}: lease held by {lease.owner}, in another clone"
        is_live = lease.is_live(self._settings)
        way_on = (
            f"; if that clone is gone, `work --release {lease.slug} --force` frees the plan"
            if is_live
            else "; it has expired, and `work --recover` takes it over"
        )
        return HeldElsewhere(holder + way_on)

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        """Take turns within the clone, so that one agent's release cannot undo another's claim."""
        return locked(os.path.join(self._project.records, "sharing.lock"), wait=_LONGEST_WAIT)


def _require_shareable(slug: str) -> None:
    if not _SLUG.fullmatch(slug):
        raise Unavailable(
            f"{slug!r} cannot have a shared lease: "
            "rename the plan, using only letters, digits, dots, hyphens and underscores"
        )


def _not_claimed(slug: str, cause: Unreachable) -> AnchorError:
    return AnchorError(
        f"{slug} was not claimed, since another clone may have it: {cause}\n"
        "try again once the remote answers, or set ANCHOR_LEASE_BRANCH=off to work alone"
    )
