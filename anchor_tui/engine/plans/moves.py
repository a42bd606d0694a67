"""Move plans between lanes.

Our processes take turns through an OS lock on `.plans/`. Anchor's scripts know no such lock, so
each move also follows their protocol of exclusive lease files. The steps are ordered so that a kill
between any two leaves the plan in exactly one lane, with its origin on record.
"""

import contextlib
import os
import time
from collections.abc import Iterator

from anchor_tui.engine.errors import AnchorError, Exit, UnreadableFile
from anchor_tui.engine.files import create_file, make_folder, rename_without_replacing
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.git.fetched_leases import fetched_leases
from anchor_tui.engine.plans import departures, lanes, leases
from anchor_tui.engine.plans.edit import add_note
from anchor_tui.engine.plans.events import log_move
from anchor_tui.engine.plans.lanes import (
    FEATURES,
    IN_PROGRESS,
    READY,
    Transition,
    key_of,
    slug_of,
    split_rel,
)
from anchor_tui.engine.plans.leases import Lease, lease_path, read_lease
from anchor_tui.engine.plans.retries import prune_retry_events
from anchor_tui.engine.plans.scan import Snapshot, forget_merged
from anchor_tui.engine.plans.spare_copies import update_spare_copies
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project, git_folders

# Anchor's scripts leave a live plan with a missing or empty lease for about a millisecond.
_SETTLE_SECONDS = 0.3


def origin_lane(project: Project, name: str) -> str:
    return _from_leases(project, name) or _from_events(project, name)


def keep_origin(project: Project, name: str) -> None:
    """Log a claim that only its lease records, before the lease is dropped. Anchor logs none."""
    lane = _from_leases(project, name)
    if lane and lane != _from_events(project, name):
        log_move(project, name, lane, IN_PROGRESS)


def _from_leases(project: Project, name: str) -> str | None:
    lease = read_lease(project, f"{IN_PROGRESS}/{name}")
    if lease and lease.origin and (lane := split_rel(lease.origin)[0]) in READY:
        return lane
    # A claim that was killed halfway leaves its lease under the plan's old name.
    left = (lane for lane in READY if os.path.exists(lease_path(project, f"{lane}/{name}")))
    return next(left, None)


def _from_events(project: Project, name: str) -> str:
    key = key_of(slug_of(name))
    moves = (event for event in reversed(Snapshot(project).events) if event.key == key)
    visited = (lane for event in moves for lane in (event.target, event.source))
    return next((lane for lane in visited if lane in READY), FEATURES)


class NotYours(AnchorError):
    """The plan is held by someone else, or by nobody."""


class NeedsRecovery(NotYours):
    """The plan's lease is stale or missing. Each interface names its own way to recover it."""

    def __init__(self, problem: str, way: str = "`anchor-tui work --recover`") -> None:
        super().__init__(f"{problem}; take it over with {way}")
        self.problem = problem


class BeingClaimed(LostRace):
    """Another agent is claiming the plan. A picker skips it; for a named plan it is an error."""

    exit_code = Exit.ERROR


def _gone(rel: str) -> LostRace:
    return LostRace(f"{rel} is no longer there; someone else has moved it")


def _recovered_by_another(rel: str) -> LostRace:
    return LostRace(f"{rel} was recovered by another agent")


def _taken(rel: str, target: str) -> AnchorError:
    error = LostRace if split_rel(target)[0] == IN_PROGRESS else AnchorError
    return error(f"cannot move {rel}: {target} already exists; rename one")


class Mover:
    """Moves plans as one agent. Methods take a plan's rel and return its new one."""

    def __init__(
        self,
        project: Project,
        agent_id: str,
        ttl: float = leases.DEFAULT_TTL,
        run: str | None = None,
    ) -> None:
        if not agent_id.strip():
            raise AnchorError("the agent id is empty")
        self.project = project
        self.agent_id = agent_id
        self.ttl = max(ttl, 1)
        self.run = run
        self._is_in_batch = self._has_moved = False
        self._left_shared = False  # a move may have ended the need for a shared lease

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Update the spare copies once after many moves, since an update looks at every plan."""
        self._is_in_batch = True
        try:
            yield
        finally:
            self._is_in_batch = False
            update_spare_copies(self.project)

    def take(self, rel: str) -> str:
        """Claim a ready plan, resume this agent's own, or adopt one whose run has ended."""
        if is_new := split_rel(rel)[0] != IN_PROGRESS:
            lanes.CLAIM.require_move(rel, IN_PROGRESS)
        with self._among_clones(rel, may_take_over=is_new), self._locked(rel):
            if is_new:
                return self._move(rel, IN_PROGRESS)
            lease = self._lease(rel)
            abandoned = lease and lease.run and lease.staleness(self.project)
            self._take_over(rel, lease if abandoned else self._require_own(rel, resuming=True))
            return rel

    def recover(self, rel: str) -> str:
        """Take an in-progress plan whose lease is stale or missing."""
        if split_rel(rel)[0] != IN_PROGRESS:
            raise AnchorError(f"{rel} is not in progress, so there is nothing to recover")
        self._let_lease_appear(rel)
        with self._among_clones(rel, may_take_over=True), self._locked(rel):
            self._take_over(rel, self._refuse_foreign(rel))
        return rel

    def renew(self, rel: str) -> Lease:
        lease = self.renew_here(rel)
        self.renew_shared(rel)
        return lease

    def renew_shared(self, rel: str) -> None:
        """Renew the plan's shared lease, if there is one. This may wait for the network."""
        if not lanes.is_private(rel) and fetched_leases(self.project) is not None:
            from anchor_tui.engine.plans.sharing import open_sharing

            if sharing := open_sharing(self.project):
                sharing.heartbeat(slug_of(split_rel(rel)[1]), self.agent_id, self.ttl)

    def renew_here(self, rel: str) -> Lease:
        with self._locked(rel):
            old = self._require_own(rel)
            lease = old._replace(expires_at=time.time() + self.ttl, run=self.run)
            self._replace_lease(old, lease)
        return lease

    def restore_claim(self, rel: str, text: str, origin: str | None) -> None:
        """Put back a claim whose lease was deleted, and its plan unless that has been moved."""
        make_folder(self.project.plans)
        with leases.locked_tree(self.project):
            name = split_rel(rel)[1]
            if not any(self._exists(f"{lane}/{name}") for lane in lanes.LANES):
                create_file(self._path(rel), text.encode())
            if self._exists(rel):
                ready = origin if origin and split_rel(origin)[0] in READY else None
                leases.create_lease(self.project, self._new_lease(rel, ready))

    def release(self, rel: str, *, force: bool = False) -> bool:
        """Drop the lease and leave the plan where it is. Return False if there was none.

        With `force`, also drop another clone's shared lease.
        """
        with leases.locked_tree(self.project):
            self._refuse_foreign(rel, force)
            if split_rel(rel)[0] == IN_PROGRESS and self._exists(rel):
                keep_origin(self.project, split_rel(rel)[1])
            present = os.path.exists(leases.lease_path(self.project, rel))
            leases.drop_lease(self.project, rel)
        name = split_rel(rel)[1]
        if force and name in leases.leases_elsewhere(self.project):
            from anchor_tui.engine.plans.sharing import open_sharing

            if sharing := open_sharing(self.project):
                sharing.break_lease(slug_of(name))
                return True
        return present

    def complete(self, rel: str) -> str:
        return self._leave(lanes.DELIVER, rel, lanes.REVIEW)

    def park(self, rel: str, lane: str, note: str = "") -> str:
        return self._leave(lanes.PARK, rel, lane, note)

    def give_back(self, rel: str, lane: str | None = None) -> str:
        returned = self._leave(lanes.RETURN, rel, lane or self.origin_lane(rel))
        if self.run:
            prune_retry_events(self.project, split_rel(rel)[1])
        return returned

    def promote(self, rel: str, lane: str = lanes.FEATURES) -> str:
        return self._leave(lanes.PROMOTE, rel, lane)

    def move_as_person(self, rel: str, lane: str, note: str = "", *, force: bool = False) -> str:
        """Move a plan to any lane. Taking it from its holder needs `force`.

        Moving a copy that git put back to the lane that it is in lifts its hold.
        """
        if lane not in lanes.LANES:
            raise AnchorError(f"no lane {lane!r}; use one of {', '.join(lanes.LANES)}")
        if lane == split_rel(rel)[0]:
            if not departures.revived_from(self.project, rel):
                raise AnchorError(f"{rel} is already in {lane}")
            with self._locked(rel):
                return self._accept_revived(rel)
        self._let_lease_appear(rel)
        with contextlib.ExitStack() as held:
            if lane == IN_PROGRESS:
                held.enter_context(self._among_clones(rel, may_take_over=True))
            held.enter_context(self._locked(rel))
            if split_rel(rel)[0] == IN_PROGRESS:
                self._refuse_foreign(rel, force)
            if lane in lanes.PARKED and not note and self._has_note_for(rel, lane):
                note = "no reason given"  # or the earlier reason would seem to hold again
            return self._move(rel, lane, note)

    def follow(
        self, transition: Transition, rel: str, lane: str, note: str = "", *, force: bool = False
    ) -> str:
        """Make a person's move that must match one of the named transitions."""
        transition.require_move(rel, lane)
        return self.move_as_person(rel, lane, note, force=force)

    def rename(self, rel: str, name: str) -> str:
        """Give a plan that nobody holds another file name, in the same lane."""
        target = f"{split_rel(rel)[0]}/{name}"
        with self._locked(rel), self._passing_lease(rel), self._passing_lease(target):
            self._rename(rel, target)
            self._has_moved = True
        return target

    def origin_lane(self, rel: str) -> str:
        """Return the ready lane that a plan last came from."""
        return origin_lane(self.project, split_rel(rel)[1])

    def _has_note_for(self, rel: str, lane: str) -> bool:
        from anchor_tui.engine.plans.parse import read_header

        last = read_header(self._path(rel), split_rel(rel)[1]).last_note
        return bool(last and last[0] == lane)

    def _leave(self, transition: Transition, rel: str, lane: str, note: str = "") -> str:
        transition.require_move(rel, lane)
        with self._locked(rel):
            if split_rel(rel)[0] == IN_PROGRESS:
                self._require_own(rel)
            return self._move(rel, lane, note)

    @contextlib.contextmanager
    def _locked(self, rel: str) -> Iterator[None]:
        if not self._exists(rel):
            raise _gone(rel)  # No need to queue for the lock to learn that.
        exclude_our_files(self.project.root)
        with leases.locked_tree(self.project):
            if not self._exists(rel):
                raise _gone(rel)
            self._has_moved = self._left_shared = False
            yield
        if self._has_moved and not self._is_in_batch:
            update_spare_copies(self.project)
        if self._left_shared:
            leases.synchronise_shared_leases(self.project, self.agent_id)

    @contextlib.contextmanager
    def _among_clones(self, rel: str, *, may_take_over: bool) -> Iterator[None]:
        """Around a claim, make sure that no other clone holds the plan or has done it."""
        if not self._exists(rel):
            raise _gone(rel)
        if not (git_folders(self.project) and try_git(self.project.root, "remote")):
            yield
            return
        from anchor_tui.engine.plans.landed import AlreadyLanded, refuse_landed
        from anchor_tui.engine.plans.sharing import open_sharing

        name = split_rel(rel)[1]
        try:
            refuse_landed(self.project, rel)
            if lanes.is_private(name) or not (sharing := open_sharing(self.project)):
                yield
                return
            claim = (slug_of(name), self.agent_id, self.ttl)
            with sharing.claiming(*claim, may_take_over=may_take_over):
                refuse_landed(self.project, rel)  # The trunk has been fetched since.
                yield
        except AlreadyLanded:
            self.move_as_person(rel, lanes.COMPLETED)
            raise

    def _accept_revived(self, rel: str) -> str:
        lane, name = split_rel(rel)
        self._record_move(name, lane, lane)
        os.utime(self._path(rel))  # so that the app and the supervisor look at it again
        return rel

    def _record_move(self, name: str, source: str, target: str) -> None:
        self._has_moved = True
        # The app completes merged plans unasked, and must not use the network for that.
        if target not in (IN_PROGRESS, lanes.COMPLETED):
            shared = fetched_leases(self.project) or ()
            self._left_shared = any(f"{lease.slug}.md" == name for lease in shared)
        log_move(self.project, name, source, target)
        departures.record_move(self.project, name, source, target)

    def _move(self, rel: str, lane: str, note: str = "") -> str:
        source, name = split_rel(rel)
        target = self._vacant_target(rel, lane)
        if source == IN_PROGRESS and lane not in READY:
            keep_origin(self.project, name)
        if source == lanes.DRAFTS and lane in READY:
            from anchor_tui.engine.plans.edit import add_goal_heading

            with contextlib.suppress(UnreadableFile):  # Its card will say so.
                add_goal_heading(os.path.join(self.project.plans, rel))
        with self._passing_lease(rel), self._passing_lease(target):
            if lane == IN_PROGRESS and not self._exists(target):
                self._clear_leftover(target)
            self._rename(rel, target)
            claimed = self._new_lease(target, rel if source in READY else None)
            try:
                if note:
                    add_note(self._path(target), f"{self.agent_id} moved this to {lane}: {note}")
                is_lost = lane == IN_PROGRESS and not leases.create_lease(self.project, claimed)
            except (OSError, AnchorError):
                self._rename(target, rel)  # If the note or lease cannot be written, undo the move.
                raise
            if is_lost:
                raise _recovered_by_another(target)
            self._record_move(name, source, lane)
            if source in (lanes.DRAFTS, lanes.COMPLETED) and lane in READY:  # wanted anew
                forget_merged(self.project, lanes.key_of(lanes.slug_of(name)))
            # A lease that outlived its plan's time in progress would hold it in a ready lane.
            held = f"{IN_PROGRESS}/{name}"
            if (source == IN_PROGRESS or lane in READY) and not self._exists(held):
                leases.drop_lease(self.project, held)
        return target

    def _vacant_target(self, rel: str, lane: str) -> str:
        if self._exists(target := f"{lane}/{split_rel(rel)[1]}"):
            raise _taken(rel, target)
        return target

    def _rename(self, rel: str, target: str) -> None:
        make_folder(os.path.dirname(self._path(target)))
        try:
            rename_without_replacing(self._path(rel), self._path(target))
        except FileNotFoundError:
            raise _gone(rel) from None
        except FileExistsError:
            raise _taken(rel, target) from None

    @contextlib.contextmanager
    def _passing_lease(self, rel: str) -> Iterator[None]:
        """Hold a short lease during a move, so that Anchor's scripts do not claim the plan."""
        if split_rel(rel)[0] not in READY:
            yield
            return
        now = time.time()
        passing = Lease(rel, self.agent_id, now, now + leases.READY_GRACE, passing=True)
        if not leases.create_lease(self.project, passing):
            self._let_lease_appear(rel)
            self._clear_leftover(rel)
            if not leases.create_lease(self.project, passing):
                raise LostRace(f"{rel} is being claimed by another agent")
        try:
            yield
        finally:
            leases.drop_lease(self.project, rel)

    def _clear_leftover(self, rel: str) -> None:
        lease = self._lease(rel)
        if lease and lease.holds_ready_plan(self.project) and not self._owns(lease):
            raise BeingClaimed(f"{rel}: lease held by {lease.agent_id}")
        leases.drop_lease(self.project, rel)

    def _let_lease_appear(self, rel: str) -> None:
        expected = split_rel(rel)[0] == IN_PROGRESS
        expected = expected or os.path.exists(leases.lease_path(self.project, rel))
        if expected and not self._lease(rel):
            time.sleep(_SETTLE_SECONDS)

    def _take_over(self, rel: str, old: Lease | None) -> None:
        name = split_rel(rel)[1]
        lease = self._new_lease(rel, f"{self.origin_lane(rel)}/{name}")
        self._replace_lease(old, lease)
        for lane in READY:
            if not self._exists(f"{lane}/{name}"):
                leases.drop_lease(self.project, f"{lane}/{name}")

    def _replace_lease(self, old: Lease | None, lease: Lease) -> None:
        """Replace the lease `old`. One of Anchor's scripts may be doing so at the same time."""
        if old and (time.time() < old.expires_at or not old.staleness(self.project)):
            leases.rewrite_lease(self.project, lease)
            return
        keep_origin(self.project, split_rel(lease.plan)[1])
        if not leases.swap_stale_lease(self.project, old, lease, _SETTLE_SECONDS):
            raise _recovered_by_another(lease.plan)

    def _require_own(self, rel: str, *, resuming: bool = False) -> Lease:
        lease = self._refuse_foreign(rel)
        if lease and self._owns(lease) and (resuming or self.run in (None, lease.run)):
            return lease
        state = f"a stale lease of {lease.agent_id}" if lease else "no lease"
        raise NeedsRecovery(f"{rel} has {state}")

    def _refuse_foreign(self, rel: str, force: bool = False) -> Lease | None:
        lease = self._lease(rel)
        if not lease or lease.staleness(self.project) or self._owns(lease):
            return lease
        if lease.run:
            raise NotYours(
                f"{rel}: lease held by {lease.agent_id}, whose run is live; stop it first"
            )
        if not force and (split_rel(rel)[0] not in READY or lease.holds_ready_plan(self.project)):
            advice = "; if that claim is yours, name it with --agent-id" if self.run else ""
            raise NotYours(f"{rel}: lease held by {lease.agent_id}{advice}")
        return lease

    def _owns(self, lease: Lease) -> bool:
        """Return whether the lease is ours.

        A live run's belongs to that run, whatever its agent id.
        """
        runs_elsewhere = lease.run not in (None, self.run) and not lease.staleness(self.project)
        return lease.agent_id == self.agent_id and not runs_elsewhere

    def _new_lease(self, rel: str, origin: str | None) -> Lease:
        now = time.time()
        return Lease(rel, self.agent_id, now, now + self.ttl, origin, self.run)

    def _lease(self, rel: str) -> Lease | None:
        return leases.read_lease(self.project, rel)

    def _exists(self, rel: str) -> bool:
        return os.path.lexists(self._path(rel))

    def _path(self, rel: str) -> str:
        return os.path.join(self.project.plans, rel)


class DryRunMover(Mover):
    """A Mover that raises the same errors, but takes no lock and changes no file."""

    def require_free(self, rel: str) -> None:
        self._refuse_foreign(rel)

    @contextlib.contextmanager
    def _locked(self, rel: str) -> Iterator[None]:
        yield

    def _move(self, rel: str, lane: str, note: str = "") -> str:
        if split_rel(rel)[0] in READY:
            self.require_free(rel)
        return self._vacant_target(rel, lane)

    @contextlib.contextmanager
    def _among_clones(self, rel: str, *, may_take_over: bool) -> Iterator[None]:
        yield

    def renew_shared(self, rel: str) -> None:
        pass

    def _accept_revived(self, rel: str) -> str:
        return rel

    def _let_lease_appear(self, rel: str) -> None:
        pass

    def _take_over(self, rel: str, old: Lease | None) -> None:
        pass
