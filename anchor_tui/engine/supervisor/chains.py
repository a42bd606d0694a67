"""Keep stacked plans on top of their prerequisites, and know which of them may start."""

import asyncio
import os
import time
from collections.abc import Callable, Collection

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.dependencies import stages_of
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.stacks import stacked_keys
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.review.stacking import MustWait, Stacker

_LOOK_AGAIN_SECONDS = 30  # A check run by hand changes a grade, and neither a ref nor a plan.


def is_on_open_work(snapshot: Snapshot, plan: Plan) -> bool:
    """Return whether a prerequisite has not landed, so that the two count as one stack."""
    rels = (rel for slug in plan.header.depends_on for rel in snapshot.rels(lanes.key_of(slug)))
    return any(not rel.startswith(f"{lanes.COMPLETED}/") for rel in rels)


class Chains:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._seen: object = None
        self._looked_at = 0.0
        self._concerned: list[Plan] = []
        # By a ready plan's rel: where its prerequisites were.
        self._in_place: dict[str, object] = {}
        self.waiting: dict[str, str] = {}  # why, by rel

    def survey(self, snapshot: Snapshot, *, may_stack: bool) -> None:
        """Find the plans that are stacked, and the ready ones that could be."""
        stacked, in_review = stacked_keys(snapshot.project), snapshot.lane(lanes.REVIEW)
        self._concerned = [plan for plan in in_review if plan.key in stacked]
        triage = Triage(snapshot, checks=Checks(fit=False, dependencies=False))
        keys_in_review = {plan.key for plan in in_review if may_stack}
        for plan in snapshot.plans(lanes.READY) if stacked or keys_in_review else ():
            unmet = set(map(lanes.key_of, triage.dependencies.unmet(plan)))
            is_next = unmet and unmet <= keys_in_review
            if (is_next or plan.key in stacked) and triage.assess(plan).verdict == "take":
                self._concerned.append(plan)
        self._in_place = {
            plan.rel: places
            for plan in self._concerned
            if self._in_place.get(plan.rel) == (places := _places(snapshot, plan))
        }

    def startable(self) -> list[Plan]:
        """Return the ready plans that stand where they should."""
        return [plan for plan in self._concerned if plan.rel in self._in_place]

    def held_back(self) -> set[str]:
        return {plan.rel for plan in self._concerned} - self._in_place.keys()

    def is_due(self, snapshot: Snapshot) -> bool:
        if not self._concerned:
            self.waiting, self._seen = {}, None
            return False
        is_old = time.monotonic() > self._looked_at + _LOOK_AGAIN_SECONDS
        return is_old or self._state(snapshot) != self._seen

    def _state(self, snapshot: Snapshot) -> object:
        plans = [*self._concerned, *snapshot.lane(lanes.REVIEW)]
        places = [(plan.rel, _places(snapshot, plan)) for plan in plans]
        return _tips(snapshot), places

    async def update(self, snapshot: Snapshot, started: Collection[str]) -> None:
        """`started` holds the file names of plans with a run, and may grow meanwhile."""
        self._seen, self._looked_at = self._state(snapshot), time.monotonic()
        stacker, waiting = Stacker(snapshot), {}
        branches = None
        for plan in self._in_order():
            self._in_place.pop(plan.rel, None)
            if plan.name in started or _has_moved(snapshot, plan):
                continue
            try:
                if plan.lane == lanes.REVIEW:  # Most are in place, and a stack can be long.
                    branches = branches or stacker.read_branches()
                    if stacker.is_current(plan, branches):
                        continue
                branches = None  # An update can move a branch.
                if said := await stacker.update(plan):
                    self._say(f"{plan.slug}: {said}")
                    self._seen = None
                if plan.lane in lanes.READY and stacker.is_current(plan):
                    self._in_place[plan.rel] = _places(snapshot, plan)
            except (AnchorError, OSError) as error:
                waiting[plan.rel] = explain(error)
                if not isinstance(error, MustWait) and self.waiting.get(plan.rel) != explain(error):
                    self._say(f"{plan.slug}: not restacked: {explain(error)}")
            await asyncio.sleep(0)
        self.waiting, self._looked_at = waiting, time.monotonic()

    def look_again(self) -> None:
        self._seen = None

    def _in_order(self) -> list[Plan]:
        """Put prerequisites before their dependents."""
        waits = {p.key: list(map(lanes.key_of, p.header.depends_on)) for p in self._concerned}
        stages = stages_of({key: [k for k in on if k in waits] for key, on in waits.items()})
        return sorted(self._concerned, key=lambda plan: stages.get(plan.key, 0))


def _has_moved(snapshot: Snapshot, plan: Plan) -> bool:
    return not os.path.lexists(snapshot.path(plan))


def _places(snapshot: Snapshot, plan: Plan) -> object:
    """Return what changes when the plan is edited, or a prerequisite moves."""
    return plan.version, [snapshot.rels(lanes.key_of(slug)) for slug in plan.header.depends_on]


def _tips(snapshot: Snapshot) -> object:
    return try_git(snapshot.project.root, "for-each-ref", "--format=%(objectname)", "refs/heads")
