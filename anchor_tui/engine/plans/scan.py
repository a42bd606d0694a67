"""Scan the `.plans/` tree into a snapshot, opening only the files that changed since last time."""

import functools
import os
import stat
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from anchor_tui.engine import cache
from anchor_tui.engine.errors import AnchorError, Unavailable, UnreadableFile
from anchor_tui.engine.files import list_names, read_text, remove_file, replace_file
from anchor_tui.engine.plans import departures, lanes, spare_copies
from anchor_tui.engine.plans.events import MoveEvent, read_event
from anchor_tui.engine.plans.lanes import LANES, is_plan_name, key_of, slug_of
from anchor_tui.engine.plans.leases import Lease, leases_elsewhere, read_leases
from anchor_tui.engine.plans.model import Header, Plan, board_order
from anchor_tui.engine.plans.prefixes import complete_slug
from anchor_tui.engine.project import DISCARDED_FOLDER, LOGS, Project
from anchor_tui.engine.text import did_you_mean

# By file name: mtime, ctime, size, and what was read. Plain tuples, so that marshal can keep them.
Rows = dict[str, tuple[int, int, int, Any]]

_READER_SOURCES = (
    "../files.py",
    "../markdown.py",
    "../text.py",
    "../tiers.py",
    "events.py",
    "fields.py",
    "front_matter.py",
    "sections.py",
    "step_lists.py",
    "step_tables.py",
    "waits.py",
    "lanes.py",
    "parse.py",
    "model.py",
    "scan.py",
)


_CONTROLS = frozenset(map(chr, (*range(0x20), *range(0x7F, 0xA0))))
# File systems allow 255 bytes, and a lease's name adds to its plan's.
_MAX_NAME_BYTES = 255 - len("in-progress__.json")


class FolderReader(NamedTuple):
    accepts: Callable[[str], bool]
    read: Callable[[str, str, bool], Any]  # path, name, whether it is a link


def read_folder(
    project: Project, folder: str, reader: FolderReader, known: Rows | None = None
) -> Rows:
    """Return all of a folder's rows.

    Without `known`, the cache on disk is used and kept up to date.
    """
    path = os.path.join(project.plans, folder)
    names = list_names(path)
    if known is not None or not names:
        return _read_rows(path, names, reader, known or {})
    cached = cache.load(project.root, folder, _reader_version()) or {}
    rows = _read_rows(path, names, reader, cached)
    if rows != cached:
        cache.store(project.root, folder, _reader_version(), rows)
    return rows


def reread_files(
    project: Project, folder: str, reader: FolderReader, known: Rows, names: set[str]
) -> Rows:
    rows = known.copy()
    for name in names:
        rows.pop(name, None)
    return rows | _read_rows(os.path.join(project.plans, folder), names, reader, known)


def _read_rows(folder: str, names: Iterable[str], reader: FolderReader, known: Rows) -> Rows:
    rows: Rows = {}
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return rows
    try:
        for name in names:
            row = known.get(name)
            if row is None and not reader.accepts(name):
                continue
            try:
                status = os.lstat(name, dir_fd=descriptor)
                mtime, ctime, size = status.st_mtime_ns, status.st_ctime_ns, status.st_size
                if row and row[:3] == (mtime, ctime, size):
                    rows[name] = row
                elif not stat.S_ISDIR(status.st_mode):
                    trusted = ctime if cache.is_settled(ctime, time.time_ns()) else 0
                    content = reader.read(f"{folder}/{name}", name, stat.S_ISLNK(status.st_mode))
                    rows[name] = mtime, trusted, size, content
            except FileNotFoundError:
                continue  # It moved while we were looking.
    finally:
        os.close(descriptor)
    return rows


@functools.cache
def _reader_version() -> list[int]:
    """Identify the code that fills the cache, so that an upgrade does not reuse old entries."""
    here = os.path.dirname(__file__)
    return [os.stat(os.path.join(here, source)).st_ctime_ns for source in _READER_SOURCES]


def merged_keys(project: Project) -> frozenset[str]:
    return frozenset(list_names(_merged_folder(project)))


def note_merged(project: Project, key: str) -> None:
    replace_file(os.path.join(_merged_folder(project), key), b"")


def forget_merged(project: Project, key: str) -> None:
    if key in merged_keys(project):
        remove_file(os.path.join(_merged_folder(project), key))


def _merged_folder(project: Project) -> str:
    return os.path.join(project.runs, ".review", "merged")


class DiscardedCopy(NamedTuple):
    number: int  # a slug can be discarded more than once
    name: str

    @property
    def rel(self) -> str:
        return f"{DISCARDED_FOLDER}/{self.name}.{self.number}.txt"

    @property
    def record_rel(self) -> str:
        return f"{DISCARDED_FOLDER}/{self.name}.{self.number}.json"


def discarded_copies(project: Project) -> dict[str, list[DiscardedCopy]]:
    """Map each key to its discarded copies, oldest first. Reads no file."""
    names = list_names(os.path.join(project.plans, DISCARDED_FOLDER))
    stems = (name[:-4].rpartition(".") for name in names if name.endswith(".txt"))
    copies = (
        DiscardedCopy(int(n), name) for name, _, n in stems if n.isdecimal() and is_plan_name(name)
    )
    found: dict[str, list[DiscardedCopy]] = {}
    for copy in sorted(copies):
        found.setdefault(key_of(slug_of(copy.name)), []).append(copy)
    return found


class UnknownPlan(Unavailable):
    pass


class Holding(NamedTuple):
    """Who holds a plan. `stale` says why it may be recovered: expired, run ended or orphaned."""

    lease: Lease | None
    stale: str | None = None

    @property
    def owner(self) -> str | None:
        return self.lease.agent_id if self.lease else None

    @property
    def is_stopped(self) -> bool:
        """Return whether a run held the plan, and has ended without moving it."""
        return bool(self.stale and self.lease and self.lease.run)

    def is_held_by(self, agent_id: str) -> bool:
        """Whether this agent holds the plan by hand, as after taking it over, however long ago."""
        lease = self.lease
        return bool(lease and lease.agent_id == agent_id and not (lease.run or lease.is_elsewhere))

    def is_claimed_by_other(self, agent_id: str) -> bool:
        """Whether another agent holds the plan by hand. Only force takes it from them."""
        is_by_hand = bool(self.lease and not self.lease.run and not self.stale)
        is_here = bool(self.lease and not self.lease.is_elsewhere)
        return is_by_hand and is_here and self.owner != agent_id

    def remedy(self, slug: str) -> str:
        """Return the command that continues a stale plan."""
        import shlex

        command = "runs resume" if self.is_stopped else "work --recover --slug"
        return f"{command} {shlex.quote(slug)}"


FREE = Holding(None)


class Snapshot:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._rows: dict[str, Rows] = {}
        self._lanes: dict[str, list[Plan]] = {}

    def lane(self, lane: str) -> list[Plan]:
        """Return a lane's plans in board order."""
        if lane not in self._lanes:
            plans = [
                Plan(
                    lane=lane,
                    name=name,
                    slug=slug,
                    key=key,
                    mtime_ns=mtime,
                    header=self._header(key, header) if header[-1] else Header._make(header),
                )
                for name, (mtime, _, _, (slug, key, header)) in self._folder(lane).items()
            ]
            self._lanes[lane] = sorted(plans, key=board_order)
        return self._lanes[lane]

    def plans(self, among: Iterable[str] = LANES) -> list[Plan]:
        return [plan for lane in among for plan in self.lane(lane)]

    def plan(self, rel: str) -> Plan | None:
        lane, name = lanes.split_rel(rel)
        if lane not in LANES or not (row := self._folder(lane).get(name)):
            return None
        mtime, _, _, (slug, key, header) = row
        header = self._header(key, header)
        return Plan(lane=lane, name=name, slug=slug, key=key, mtime_ns=mtime, header=header)

    def _header(self, key: str, fields: tuple[Any, ...]) -> Header:
        """Make the header, counting as dependencies those of its mentions that are plans."""
        header = Header._make(fields)
        known = {key, *map(key_of, header.depends_on)}
        plans = (name for name in header.may_depend_on if self.rels(key_of(name)))
        more = tuple(name for name in plans if key_of(name) not in known)
        return header._replace(depends_on=header.depends_on + more) if more else header

    def stamp(self, plan: Plan) -> object:
        """Return a value that changes with the plan's text, even if an edit kept the mtime."""
        row = self._folder(plan.lane).get(plan.name)
        # A file that changed just before it was read has no ctime that can be trusted.
        return row[:3] if row and row[1] else object()

    def path(self, plan: Plan) -> str:
        return os.path.join(self.project.plans, plan.rel)

    def text(self, plan: Plan) -> str:
        if plan.header.unreadable:
            raise UnreadableFile(self.path(plan), plan.header.unreadable)
        return read_text(self.path(plan))

    def rels(self, key: str) -> list[str]:
        """List the rels of the plans with this key, in lane order. Reads no file."""
        return self._index.get(key, [])

    @cached_property
    def events(self) -> list[MoveEvent]:
        """The logged moves, oldest first."""
        events = [event for *_, event in self._folder(LOGS).values() if event]
        return list(map(MoveEvent._make, sorted(events)))

    def ignored_events(self) -> list[str]:
        """Return the rels of the event files that could not be read."""
        return sorted(
            f"{LOGS}/{name}" for name, (*_, event) in self._folder(LOGS).items() if not event
        )

    @cached_property
    def last_events(self) -> dict[str, MoveEvent]:
        return {event.key: event for event in self.events}

    @cached_property
    def merged(self) -> frozenset[str]:
        """The keys of the plans whose work we have merged."""
        return merged_keys(self.project)

    @cached_property
    def departed(self) -> frozenset[str]:
        """The file names of the committed plans that have left the ready lanes."""
        return departures.departed_names(self.project)

    @cached_property
    def leases(self) -> dict[str, Lease]:
        return read_leases(self.project)

    @cached_property
    def leases_elsewhere(self) -> dict[str, Lease]:
        return leases_elsewhere(self.project)

    def holding(self, plan: Plan) -> Holding:
        in_progress = self.leases.get(f"{lanes.IN_PROGRESS}/{plan.name}")
        elsewhere = self.leases_elsewhere.get(plan.name)
        is_open = elsewhere and plan.lane in (*lanes.READY, lanes.IN_PROGRESS) and not plan.private
        if is_open and not in_progress:
            return Holding(elsewhere)
        if plan.lane == lanes.IN_PROGRESS:
            stale = in_progress.staleness(self.project) if in_progress else "orphaned"
            return Holding(in_progress, stale)
        if plan.lane in lanes.READY:
            for lease in (self.leases.get(plan.rel), in_progress):
                if lease and lease.holds_ready_plan(self.project):
                    return Holding(lease)
        return FREE

    def resolve(self, reference: str) -> Plan:
        """Return the plan that a slug, a rel or a path names."""
        for base in (os.getcwd(), self.project.root, self.project.plans):
            folder, name = os.path.split(os.path.join(base, reference))
            rel = os.path.relpath(os.path.realpath(folder), os.path.realpath(self.project.plans))
            if plan := self.plan(f"{rel}/{name}"):
                return plan
        slug = slug_of(reference)
        found = list(filter(None, map(self.plan, self.rels(key_of(slug)))))
        found = [plan for plan in found if plan.slug == slug] or found
        found = [plan for plan in found if plan.lane != lanes.COMPLETED] or found
        if len(found) > 1:
            rels = ", ".join(plan.rel for plan in found)
            raise AnchorError(f"{reference!r} is ambiguous: name one of {rels} by its path")
        if not found:
            hint = did_you_mean(key_of(os.path.basename(slug)), list(self._index))
            raise UnknownPlan(f"no plan {reference!r} in {self.project.plans}{hint}")
        return found[0]

    def resolve_typed(self, reference: str) -> Plan:
        """Like `resolve`, but also take the start of a slug.

        Not for a stored slug or a worker's: once its plan has gone, it could begin another's.
        """
        try:
            return self.resolve(reference)
        except UnknownPlan:
            if (slug := self.complete(reference)) == reference:
                raise
        return self.resolve(slug)

    def complete(self, typed: str) -> str:
        """Return the slug that begins with `typed`, unless that was a plan's whole slug."""
        key = key_of(typed)
        lost = (
            key_of(slug_of(os.path.basename(r))) for r in spare_copies.lost_copies(self.project)
        )
        if key in discarded_copies(self.project) or key in lost:
            return typed
        slugs = [slug_of(lanes.split_rel(rels[0])[1]) for rels in self._index.values()]
        return complete_slug(typed, slugs)

    def refreshed(
        self, changed: Iterable[str] | None = None, *, with_copies: bool = True
    ) -> "Snapshot":
        """Return a new snapshot, rereading only the changed paths, or all of them if None.

        A caller in a hurry can turn `with_copies` off, and call `update_copies` afterwards.
        """
        names = self._changes_by_folder(changed)
        fresh, reread, same = Snapshot(self.project), {}, set()
        for folder, known in self._rows.items():
            reader = _reader(folder)
            if names is None or "" in names.get(folder, ()):
                rows = read_folder(self.project, folder, reader, known)
            elif folder in names:
                rows = reread_files(self.project, folder, reader, known, names[folder])
            else:
                rows = known
            fresh._rows[folder] = rows
            if rows is known or rows == known:
                fresh._keep(self, folder)
                same.add(folder)
            if rows is not known and folder != LOGS:
                reread[folder] = rows
        if same.issuperset(LANES):  # as when a run has only renewed its lease
            fresh._index = self._index
        if with_copies:
            spare_copies.update_if_changed(self.project, reread)
        return fresh

    def update_copies(self) -> None:
        """Update the spare copies of uncommitted plans, if the lanes have changed."""
        read = {lane: self._rows[lane] for lane in LANES if lane in self._rows}
        spare_copies.update_if_changed(self.project, read)

    def _keep(self, older: "Snapshot", folder: str) -> None:
        # What a mention means depends on the other lanes too.
        if folder in older._lanes and not any(p.header.may_depend_on for p in older._lanes[folder]):
            self._lanes[folder] = older._lanes[folder]
        if folder == LOGS:
            self.events, self.last_events = older.events, older.last_events

    def _changes_by_folder(self, changed: Iterable[str] | None) -> dict[str, set[str]] | None:
        """Group changed file names by folder. An empty name stands for the whole folder."""
        if changed is None:
            return None
        names: dict[str, set[str]] = {}
        for path in changed:
            if not path.startswith(self.project.plans + "/"):
                return None
            folder, name, *_ = [*path[len(self.project.plans) + 1 :].split("/"), ""]
            names.setdefault(folder, set()).add(name)
        return names

    def _folder(self, folder: str) -> Rows:
        if folder not in self._rows:
            self._rows[folder] = read_folder(self.project, folder, _reader(folder))
            if folder != LOGS:
                spare_copies.update_if_changed(self.project, {folder: self._rows[folder]})
        return self._rows[folder]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        # Plans move forward through these lanes, so one that moves meanwhile is still seen.
        for lane in LANES:
            if lane in self._rows:
                keys = [(key, name) for name, (_, _, _, (_, key, _)) in self._rows[lane].items()]
            else:
                names = filter(lanes.is_plan_name, list_names(f"{self.project.plans}/{lane}"))
                keys = [(key_of(slug_of(name)), name) for name in names]
            for key, name in keys:
                index.setdefault(key, []).append(f"{lane}/{name}")
        return index


def take_snapshot(project: Project) -> Snapshot:
    return Snapshot(project)


def _read_plan(path: str, name: str, is_link: bool) -> tuple[str, str, tuple[object, ...]]:
    if is_link:
        header = Header(name, unreadable="it is a link; move the file itself here")
    elif len(os.fsencode(name)) > _MAX_NAME_BYTES:
        header = Header(name, unreadable=f"its name is over {_MAX_NAME_BYTES} bytes; shorten it")
    elif not name.isprintable() and _CONTROLS.intersection(name):
        header = Header(name, unreadable="its name has a control character; rename it")
    else:
        header = _parser()(path, name)
    slug = slug_of(name)
    return slug, key_of(slug), tuple(header)


@functools.cache
def _parser() -> Callable[[str, str], Header]:
    """Import the parser on demand. Most commands meet no changed file, and it is slow to load."""
    from anchor_tui.engine.plans.parse import read_header

    return read_header


def _reader(folder: str) -> FolderReader:
    return EVENT_READER if folder == LOGS else _PLAN_READER


_PLAN_READER = FolderReader(lanes.is_plan_name, _read_plan)


EVENT_READER = FolderReader(lambda name: name.endswith(".csv") and name[0] != ".", read_event)
