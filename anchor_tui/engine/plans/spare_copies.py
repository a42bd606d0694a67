"""Keep a spare copy of each plan that git does not track, and notice when git removes one.

Markers in `.plans/` tell `git clean` from `rm`, since only git takes them along with the plans.
They are empty folders, which no commit or package includes. Every scan comes here, so nothing here
starts git.
"""

import contextlib
import marshal
import os
import stat
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from anchor_tui.engine import cache
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import list_names, make_folder, read_bytes, remove_file, replace_file
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans import departures, lanes
from anchor_tui.engine.plans.lanes import LANES, READY, key_of, slug_of, split_rel
from anchor_tui.engine.project import (
    CLEAN_MARKERS,
    LEASES,
    GitFolders,
    Project,
    git_folders,
)

# Git removes the first with ignored files, since `.plans/.gitignore` has a rule for that name, and
# the second with other untracked files.
_PRIVATE_MARKER, _PUBLIC_MARKER = f"{CLEAN_MARKERS}/{LEASES}", f"{CLEAN_MARKERS}/untracked"

_KEPT_DAYS = 90  # a lost plan's copy
_CLEAN_SECONDS = 2  # how long a `git clean` that has taken a marker may go on removing plans
_LOCK_SECONDS = 2
_LARGEST_PLAN = 16 << 20
_MARSHAL_VERSION = 4  # fixed, so that another Python can read the files

# The files in the folder of spare copies, beside one for each lane that holds all of its copies.
_STATE, _LOST, _READY_BLOBS = "state", "lost", "ready-blobs"

_Stamp = tuple[int, int, int]  # mtime, ctime and size, as a scan has them


class SpareCopy(NamedTuple):
    text: bytes
    mode: int
    stamp: _Stamp
    copied_at_ns: int
    lost_at: float = 0


class _State(NamedTuple):
    """What the last update saw. It is small, since every scan reads it."""

    lane_sums: dict[str, int]  # of the stamps of all of a lane's plans
    untracked_sums: dict[str, int]
    index_changed_ns: int
    markers: dict[str, int]  # those that we have placed, each with when it was last found missing


def update_if_changed(project: Project, scanned: Mapping[str, Mapping[str, Any]]) -> None:
    """Update the copies, unless the rows of the scanned lanes are as the last update saw them."""
    if not (git := git_folders(project)) or not os.path.isdir(project.plans):
        return
    state = _read_state(project)
    is_current = (
        state.index_changed_ns == _changed_ns(git.index_file)
        and all(_sum(rows.values()) == state.lane_sums.get(lane) for lane, rows in scanned.items())
        and all(os.path.lexists(os.path.join(project.plans, name)) for name in state.markers)
    )
    if not is_current:
        update_spare_copies(project)


def update_spare_copies(project: Project) -> None:
    """Bring the copies up to date. A failure, as on a read-only disk, stops no command."""
    git = git_folders(project)
    if git and project.records != project.path("var"):
        with contextlib.suppress(OSError, AnchorError), _locked(project):
            _Update(project, git).run()


def has_copies(project: Project) -> bool:
    """Return whether a copy of any plan is kept, lost or not. This writes nothing."""
    return not {_LOST, *LANES}.isdisjoint(list_names(project.spare_copies))


def lost_copies(project: Project) -> dict[str, SpareCopy]:
    """Return, by rel, the copies of the plans that git has removed."""
    if os.path.isdir(project.spare_copies):
        update_spare_copies(project)
    return _read_copies(project, _LOST)


class _Update:
    def __init__(self, project: Project, git: GitFolders) -> None:
        from anchor_tui.engine.git.index import tracked_plans

        self._project, self._before = project, _read_state(project)
        self._index_changed_ns = _changed_ns(git.index_file)
        self._tracked = tracked_plans(git)
        self._stamps = {lane: _read_stamps(os.path.join(project.plans, lane)) for lane in LANES}
        # Look at the markers after the lanes: git removes them first, since they sort first.
        self._now_ns = time.time_ns()
        self._missing_at = {
            name: missing_at if os.path.lexists(os.path.join(project.plans, name)) else self._now_ns
            for name, missing_at in self._before.markers.items()
        }

    def run(self) -> None:
        self._follow_moves_by_hand()
        untracked = {
            lane: {n: stamp for n, stamp in stamps.items() if f"{lane}/{n}" not in self._tracked}
            for lane, stamps in self._stamps.items()
        }
        sums = {lane: _sum(stamps.values()) for lane, stamps in untracked.items()}
        changed = [lane for lane in LANES if sums[lane] != self._before.untracked_sums.get(lane)]
        old = {lane: _read_copies(self._project, lane) for lane in changed}
        # Save the lost copies before their lanes' files drop them.
        self._save_lost(old)
        for lane in changed:
            _write_copies(self._project, lane, self._copy(lane, untracked[lane], old[lane]))
        state = _State(
            lane_sums={lane: _sum(stamps.values()) for lane, stamps in self._stamps.items()},
            untracked_sums=sums,
            index_changed_ns=self._index_changed_ns,
            markers=self._place_markers(name for names in untracked.values() for name in names),
        )
        if state != self._before:
            _write(self._project, _STATE, tuple(state))

    def _follow_moves_by_hand(self) -> None:
        """Keep the records of departures right for moves that no command of ours made."""
        ready = {name: f"{lane}/{name}" for lane in READY for name in self._stamps[lane]}
        others = [lane for lane in LANES if lane not in READY]
        folders = tuple(f"{lane}/" for lane in READY)
        blobs = {split_rel(r)[1]: b for r, b in self._tracked.items() if r.startswith(folders)}
        earlier: dict[str, str] = _read(self._project, _READY_BLOBS) or {}
        for name in (earlier.keys() | blobs.keys()) - ready.keys():
            if lane := next((lane for lane in others if name in self._stamps[lane]), None):
                known = filter(None, [earlier.get(name), blobs.get(name)])
                departures.record_departure(self._project, name, lane, known)
        if blobs != earlier:
            _write(self._project, _READY_BLOBS, blobs)
        for name in departures.departed_names(self._project) & ready.keys():
            if not departures.revived_from(self._project, ready[name]):
                # Unless the file is at rest, git may be writing it, or a claim may have moved it.
                changed_ns = _changed_ns(os.path.join(self._project.plans, ready[name]))
                if 0 < changed_ns == self._stamps[split_rel(ready[name])[0]][name][1]:
                    departures.forget_departure(self._project, name)

    def _copy(
        self, lane: str, stamps: dict[str, _Stamp], old: dict[str, SpareCopy]
    ) -> dict[str, SpareCopy]:
        copies, folder = {}, os.path.join(self._project.plans, lane)
        for name, stamp in stamps.items():
            if name in old:
                copies[name] = old[name]
            is_settled = stamp[1] != 0
            if name not in old or old[name].stamp != stamp or not is_settled:
                with contextlib.suppress(OSError, AnchorError):
                    if stat.S_ISREG(mode := os.lstat(path := f"{folder}/{name}").st_mode):
                        text = read_bytes(path, _LARGEST_PLAN)
                        copies[name] = SpareCopy(text, stat.S_IMODE(mode), stamp, self._now_ns)
        return copies

    def _save_lost(self, old: dict[str, dict[str, SpareCopy]]) -> None:
        before, now = _read_copies(self._project, _LOST), time.time()
        lost = before | {
            f"{lane}/{name}": copy._replace(lost_at=now)
            for lane, copies in old.items()
            for name, copy in copies.items()
            if name not in self._stamps[lane] and self._was_taken_by_git(name, copy)
        }
        if not lost:
            return
        rels_by_key: dict[str, list[str]] = {}
        for lane, stamps in self._stamps.items():
            for name in stamps:
                rels_by_key.setdefault(key_of(slug_of(name)), []).append(f"{lane}/{name}")
        for rel, copy in list(lost.items()):
            same_slug = rels_by_key.get(key_of(slug_of(split_rel(rel)[1])), [])
            is_back = rel in same_slug or any(self._replaces(other, copy) for other in same_slug)
            if is_back or now - copy.lost_at > _KEPT_DAYS * 86400:
                del lost[rel]
        if lost != before:
            _write_copies(self._project, _LOST, lost)

    def _was_taken_by_git(self, name: str, copy: SpareCopy) -> bool:
        missing_at = self._missing_at.get(_marker_for(name), 0)
        is_recent = abs(self._now_ns - missing_at) < _CLEAN_SECONDS * 10**9
        return missing_at == self._now_ns or (is_recent and copy.copied_at_ns <= missing_at)

    def _replaces(self, rel: str, copy: SpareCopy) -> bool:
        """Return whether a plan with the same slug was moved or written after the copy was made."""
        is_newer = _changed_ns(os.path.join(self._project.plans, rel)) > copy.copied_at_ns
        return is_newer and not departures.revived_from(self._project, rel)

    def _place_markers(self, untracked: Iterable[str]) -> dict[str, int]:
        markers = {name: self._missing_at.get(name, 0) for name in map(_marker_for, untracked)}
        for name in markers:
            make_folder(os.path.join(self._project.plans, name))
        return markers


def _marker_for(name: str) -> str:
    return _PRIVATE_MARKER if lanes.is_private(name) else _PUBLIC_MARKER


def _read_stamps(folder: str) -> dict[str, _Stamp]:
    stamps, now_ns = {}, time.time_ns()
    for name in filter(lanes.is_plan_name, list_names(folder)):
        try:
            status = os.lstat(f"{folder}/{name}")
        except FileNotFoundError:
            continue
        if not stat.S_ISDIR(status.st_mode):
            ctime = status.st_ctime_ns if cache.is_settled(status.st_ctime_ns, now_ns) else 0
            stamps[name] = status.st_mtime_ns, ctime, status.st_size
    return stamps


def _sum(stamps: Iterable[tuple[Any, ...]]) -> int:
    """Return a number that changes when a file is added, edited, renamed or removed."""
    return sum(stamp[0] + stamp[1] + stamp[2] for stamp in stamps)


def _changed_ns(path: str) -> int:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def _locked(project: Project) -> contextlib.AbstractContextManager[None]:
    return locked(os.path.join(project.spare_copies, "lock"), _LOCK_SECONDS)


def _read_state(project: Project) -> _State:
    try:
        return _State(*_read(project, _STATE))
    except TypeError:
        return _State({}, {}, -1, {})


def _read_copies(project: Project, name: str) -> dict[str, SpareCopy]:
    return {key: SpareCopy(*fields) for key, fields in (_read(project, name) or {}).items()}


def _write_copies(project: Project, name: str, copies: dict[str, SpareCopy]) -> None:
    """Write copies as one file: a file for each would double a large board's first scan."""
    if copies:
        _write(project, name, {key: tuple(copy) for key, copy in copies.items()})
    else:
        remove_file(os.path.join(project.spare_copies, name))


def _read(project: Project, name: str) -> Any:
    """Return what was written, or None if the file is missing or damaged."""
    try:
        with open(os.path.join(project.spare_copies, name), "rb") as file:
            return marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        return None


def _write(project: Project, name: str, value: Any) -> None:
    data = marshal.dumps(value, _MARSHAL_VERSION)
    replace_file(os.path.join(project.spare_copies, name), data, mode=0o600)
