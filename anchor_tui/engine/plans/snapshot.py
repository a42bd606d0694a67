"""One reading of the `.plans/` tree. Each folder is read once, when it is first asked for."""

import os
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, Unavailable, UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.events import EVENT_READER, LOGS, Event
from anchor_tui.engine.plans.folder import Reader, Rows, list_names, read_folder, reread_files
from anchor_tui.engine.plans.lanes import LANES, key_of, slug_of
from anchor_tui.engine.plans.leases import Lease, read_leases
from anchor_tui.engine.plans.merged import merged_keys
from anchor_tui.engine.plans.plan import Header, Plan, board_order
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import did_you_mean

_new_tuple = tuple.__new__
_CONTROLS = frozenset(map(chr, (*range(0x20), *range(0x7F, 0xA0))))
# File systems allow 255 bytes, and a lease's name adds to its plan's.
_MAX_NAME_BYTES = 255 - len("in-progress__.json")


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
        """Whether a run held the plan, and has ended without moving it."""
        return bool(self.stale and self.lease and self.lease.run)

    def remedy(self, slug: str) -> str:
        """The command for a stale plan. Recovering runs nothing, so it is for a claim by hand."""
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
        """A lane's plans in board order."""
        if lane not in self._lanes:
            plans = [
                _new_tuple(Plan, (lane, name, slug, key, mtime, _new_tuple(Header, header)))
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
        return Plan(lane, name, slug, key, mtime, Header._make(header))

    def path(self, plan: Plan) -> str:
        return os.path.join(self.project.plans, plan.rel)

    def text(self, plan: Plan) -> str:
        if plan.header.unreadable:
            raise UnreadableFile(self.path(plan), plan.header.unreadable)
        return read_text(self.path(plan))

    def rels(self, key: str) -> list[str]:
        """Where plans with this key stand, in lane order. Reads no file."""
        return self._index.get(key, [])

    @cached_property
    def events(self) -> list[Event]:
        """Oldest first."""
        rows = sorted(filter(None, [row[3] for row in self._folder(LOGS).values()]))
        return [_new_tuple(Event, row) for row in rows]

    def ignored_events(self) -> list[str]:
        """The rels of the event files that could not be read."""
        return sorted(f"{LOGS}/{name}" for name, row in self._folder(LOGS).items() if not row[3])

    @cached_property
    def last_events(self) -> dict[str, Event]:
        return {event.key: event for event in self.events}

    @cached_property
    def merged(self) -> frozenset[str]:
        """The keys of the plans whose work we have merged."""
        return merged_keys(self.project)

    @cached_property
    def leases(self) -> dict[str, Lease]:
        return read_leases(self.project)

    def holding(self, plan: Plan) -> Holding:
        in_progress = self.leases.get(f"{lanes.IN_PROGRESS}/{plan.name}")
        if plan.lane == lanes.IN_PROGRESS:
            stale = in_progress.staleness(self.project) if in_progress else "orphaned"
            return Holding(in_progress, stale)
        if plan.lane in lanes.READY:
            for lease in (self.leases.get(plan.rel), in_progress):
                if lease and lease.holds_ready_plan(self.project):
                    return Holding(lease)
        return FREE

    def resolve(self, reference: str) -> Plan:
        """The plan that a slug, a rel or a path names."""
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

    def refreshed(self, changed: Iterable[str] | None = None) -> "Snapshot":
        """A new snapshot that reads only the changed paths again; all of them if None."""
        names = self._changes_by_folder(changed)
        fresh = Snapshot(self.project)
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
        return fresh

    def _keep(self, older: "Snapshot", folder: str) -> None:
        if folder in older._lanes:
            self._lanes[folder] = older._lanes[folder]
        if folder == LOGS:
            self.events, self.last_events = older.events, older.last_events

    def _changes_by_folder(self, changed: Iterable[str] | None) -> dict[str, set[str]] | None:
        """File names by folder, where an empty name stands for the whole folder."""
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
        return self._rows[folder]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        # Plans move forward through these lanes, so one that moves meanwhile is still seen.
        for lane in LANES:
            if lane in self._rows:
                keys = [(row[3][1], name) for name, row in self._rows[lane].items()]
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


@cache
def _parser() -> Callable[[str, str], Header]:
    """Compiling the parser's patterns is left to commands that meet a changed file."""
    from anchor_tui.engine.plans.parse import read_header

    return read_header


def _reader(folder: str) -> Reader:
    return EVENT_READER if folder == LOGS else _PLAN_READER


_PLAN_READER = Reader(lanes.is_plan_name, _read_plan)
