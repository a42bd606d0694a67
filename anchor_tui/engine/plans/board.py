"""The board: everything that the cards show, gathered once so that drawing needs no I/O."""

import os
import time
from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

from anchor_tui.engine.files import list_names
from anchor_tui.engine.git.history import commit_times
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.events import MoveEvent
from anchor_tui.engine.plans.lanes import COMPLETED, REVIEW
from anchor_tui.engine.plans.leases import Lease, leases_elsewhere, read_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import FREE, Holding, Snapshot
from anchor_tui.engine.plans.triage import problems
from anchor_tui.engine.project import LEASES

WINDOW_DAYS = 7
_FOLDERS = (f".plans/{COMPLETED}", f".plans/{REVIEW}")


class Throughput(NamedTuple):
    completed: int
    processed: int


def throughput(snapshot: Snapshot) -> Throughput:
    """Count the plans completed and reviewed lately.

    A plan is dated by its events, else by its commit time, else by its file's mtime.
    """
    # Allow a day for other hosts' clocks. Anything later comes from a wrong clock.
    since, until = time.time() - WINDOW_DAYS * 86400, time.time() + 86400
    committed: dict[str, int] | None = None
    counts = []
    for lane in (COMPLETED, REVIEW):
        name = f"entered-{lane}"
        events = [event for event in snapshot.events if event.name == name]
        count = len({event.slug for event in events if since <= event.time <= until})
        logged = {event.key for event in events}
        for plan in snapshot.lane(lane):
            if plan.key not in logged:
                if committed is None:
                    committed = commit_times(snapshot.project.root, "HEAD", _FOLDERS)
                count += since <= committed.get(f".plans/{plan.rel}", plan.mtime_ns / 1e9) <= until
        counts.append(count)
    return Throughput(*counts)


class Card(NamedTuple):
    plan: Plan
    holding: Holding
    unmet: list[str]
    problems: list[str]
    last_event: MoveEvent | None
    is_stacked: bool = False  # its branch was started on top of its prerequisites

    @property
    def stands_on(self) -> list[str]:
        return self.unmet if self.is_stacked else []

    @property
    def moved_at(self) -> float:
        return _moved_at(self.plan, self.last_event)

    @property
    def obstacle(self) -> str | None:
        """The first thing that keeps a worker from this plan, in a few words."""
        if self.problems:
            return self.problems[0]
        if self.holding.stale:
            return f"stale: {self.holding.stale}"
        if self.unmet:
            verb = "stands" if self.is_stacked and self.plan.lane not in lanes.READY else "waits"
            return f"{verb} on {', '.join(self.unmet)}"
        person = self.plan.lane != lanes.COMPLETED and self.plan.header.person
        return f"for {person}" if person else None


class Board:
    def __init__(
        self, snapshot: Snapshot, *, with_past: bool = True, earlier: "Board | None" = None
    ) -> None:
        """Without `with_past`, skip completed plans and events, so that a first frame is quick.

        What a recent `earlier` board worked out from the same finished plans and events is kept.
        """
        self.snapshot = snapshot
        self.columns = {
            name: snapshot.plans(members if with_past or lanes.COMPLETED not in members else ())
            for name, members in (lanes.COLUMNS | lanes.PARKED_COLUMNS).items()
        }
        self.dependencies = Dependencies(snapshot)
        self.dependencies.consult_history()
        self.with_past = with_past
        if earlier and earlier.with_past and _past(earlier.snapshot) == _past(snapshot):
            self.throughput: Throughput = earlier.throughput
            self.newest_completed = earlier.newest_completed
        else:
            self.throughput = throughput(snapshot) if with_past else Throughput(0, 0)
        self._last_events = snapshot.last_events if with_past else {}
        leased = {lanes.split_rel(rel)[1] for rel in snapshot.leases}
        leased.update(snapshot.leases_elsewhere)
        self._held = [plan for plan in self.columns["Ready"] if plan.name in leased]
        self._held += snapshot.lane(lanes.IN_PROGRESS)
        self._holdings = self._read_holdings()
        self._cards: dict[str, Card] = {}  # A redraw asks for the same few again and again.
        self._stacked = set(list_names(snapshot.project.stacks))

    @cached_property
    def newest_completed(self) -> list[Plan]:
        last_event = self._last_events.get
        completed = self.columns["Completed"]
        return sorted(completed, key=lambda plan: -_moved_at(plan, last_event(plan.key)))

    def is_outdated(self, changed: Collection[str]) -> bool:
        """Return whether the cards could differ now that these paths have changed.

        With no change, a lease can still expire, a run can die, and other leases can be fetched.
        Live runs renew their leases all the time, and that alone changes no card.
        """
        project, folder = self.snapshot.project, os.path.join(self.snapshot.project.plans, LEASES)
        if any(folder not in (path, os.path.dirname(path)) for path in changed):
            return True
        if changed:
            now, before = map(_without_renewals, (read_leases(project), self.snapshot.leases))
            if now != before:
                return True
        has_fetched = leases_elsewhere(project) != self.snapshot.leases_elsewhere
        return has_fetched or self._read_holdings() != self._holdings

    def card(self, plan: Plan) -> Card:
        known = self._cards.get(plan.rel)
        if not (known and known.plan is plan):
            known = self._cards[plan.rel] = self._make_card(plan)
        return known

    def _make_card(self, plan: Plan) -> Card:
        last_event = self._last_events.get(plan.key)
        found = problems(self.snapshot, self.dependencies, plan)
        if plan.lane == lanes.COMPLETED:
            return Card(plan, FREE, [], found, last_event)
        holding = self._holdings.get((plan.lane, plan.name), FREE)
        unmet = self.dependencies.unmet(plan)
        return Card(plan, holding, unmet, found, last_event, f"{plan.key}.json" in self._stacked)

    def title_of(self, slug: str) -> str:
        """Return the quoted title of the plan with this slug, or else the slug."""
        return plan.titled if (plan := self.find(slug)) else slug

    def label_of(self, slug: str) -> str:
        """The same, whole and without quotes."""
        return plan.label if (plan := self.find(slug)) else slug

    def find(self, slug: str) -> Plan | None:
        rels = self.snapshot.rels(lanes.key_of(slug))
        return self.snapshot.plan(rels[0]) if rels else None

    def obstacle_by_title(self, card: Card) -> str | None:
        """Like the card's `obstacle`, but it names other plans by their titles."""
        return card._replace(unmet=list(map(self.title_of, card.unmet))).obstacle

    def _read_holdings(self) -> dict[tuple[str, str], Holding]:
        return {(plan.lane, plan.name): self.snapshot.holding(plan) for plan in self._held}


def _past(snapshot: Snapshot) -> object:
    return snapshot.events, snapshot.lane(COMPLETED), snapshot.lane(REVIEW)


def _without_renewals(leases: dict[str, Lease]) -> set[Lease]:
    """A run holds its plan while it lives, so the times in its lease decide nothing."""
    return {one._replace(expires_at=0, written_at=0) if one.run else one for one in leases.values()}


def _moved_at(plan: Plan, last_event: MoveEvent | None) -> float:
    return last_event.time if last_event else plan.mtime_ns / 1e9


def matching(
    board: Board, plans: list[Plan], query: str, text_of: Callable[[Plan], str] = lambda _: ""
) -> list[Plan]:
    """Keep the plans with every word in their title, path, priority, models, assignee or owner.

    A word may also be in the case-folded text that `text_of` gives.
    """
    words = query.casefold().split()
    if not words:
        return plans
    owners = {rel: lease.agent_id for rel, lease in board.snapshot.leases.items()}
    found = []
    for plan in plans:
        header, rel = plan.header, plan.rel
        people = f"{header.assignee or ''} {owners.get(rel, '')}"
        facts = (
            f"{header.title} {rel} {header.priority} {header.preferred or ''} {people}".casefold()
        )
        if all(word in facts or word in text_of(plan) for word in words):
            found.append(plan)
    return found
