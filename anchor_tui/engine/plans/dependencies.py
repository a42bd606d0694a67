"""What each plan waits on and unblocks, the cycles among them, and the dependency graph."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from anchor_tui.engine.git.history import commit_times
from anchor_tui.engine.plans.lanes import (
    COMPLETED,
    DISCARDED,
    OPEN_LANES,
    is_plan_name,
    key_of,
    slug_of,
)
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot, discarded_copies
from anchor_tui.engine.text import count

_MAX_NAMED = 8


class Dependencies:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._lanes: dict[str, str | None] = {}

    def whereabouts(self, slug: str) -> str | None:
        """Return the lane of a dependency, where any open copy counts first.

        None if nothing has it.
        """
        if slug not in self._lanes:
            self._lanes[slug] = self._find(key_of(slug))
        return self._lanes[slug]

    def _find(self, key: str) -> str | None:
        rels = self._snapshot.rels(key)
        lane = rels[0].partition("/")[0] if rels else None
        if lane in (None, COMPLETED) and key in self._discarded:
            # An earlier completed plan with that slug does not satisfy the dependency. A later one
            # does.
            event = self._snapshot.last_events.get(key) if lane else None
            return COMPLETED if event and event.target != DISCARDED else DISCARDED
        return lane or (COMPLETED if key in self._completed_in_history else None)

    def discarded(self, plan: Plan) -> list[str]:
        return [slug for slug in plan.header.depends_on if self.whereabouts(slug) == DISCARDED]

    def unmet(self, plan: Plan) -> list[str]:
        return [slug for slug in plan.header.depends_on if self.whereabouts(slug) != COMPLETED]

    def unknown(self, plan: Plan) -> list[str]:
        return [slug for slug in plan.header.depends_on if self.whereabouts(slug) is None]

    def consult_history(self) -> None:
        """Read git's history now, if any plan will need it, so that later calls do no I/O."""
        any(
            self.unknown(plan)
            for plan in self._snapshot.plans(OPEN_LANES)
            if plan.header.depends_on
        )

    def unblocks(self, plan: Plan) -> list[Plan]:
        waiting = self._snapshot.plans(OPEN_LANES)
        return [other for other in waiting if plan.key in map(key_of, other.header.depends_on)]

    def cycle(self, plan: Plan) -> str | None:
        """Return a cycle that the plan is part of, as `a → b → a`."""
        ring = self._rings.get(plan.key)
        if ring is None:
            return None
        keys, start = ring
        shown = [keys[(start + i) % len(keys)] for i in range(min(len(keys), _MAX_NAMED))]
        return " → ".join([*shown, *(["…"] if len(keys) > _MAX_NAMED else []), plan.key])

    @cached_property
    def _rings(self) -> dict[str, tuple[list[str], int]]:
        """Find disjoint cycles in one depth-first walk. Fixing them reveals any others."""
        waits_on = {
            plan.key: list(map(key_of, plan.header.depends_on))
            for plan in self._snapshot.plans(OPEN_LANES)
            if plan.header.depends_on
        }
        rings: dict[str, tuple[list[str], int]] = {}
        while waits_on:
            path = [next(reversed(waits_on))]
            depth = {path[0]: 0}
            while path:
                edges = waits_on[path[-1]]
                if not edges:
                    del depth[path[-1]], waits_on[path.pop()]
                elif (key := edges.pop()) in depth:
                    ring = path[depth[key] :]
                    del path[depth[key] :]
                    for place, member in enumerate(ring):
                        rings[member] = ring, place
                        del depth[member], waits_on[member]
                elif key in waits_on:
                    depth[key] = len(path)
                    path.append(key)
        return rings

    @cached_property
    def _discarded(self) -> set[str]:
        return set(discarded_copies(self._snapshot.project))

    @cached_property
    def _completed_in_history(self) -> set[str]:
        folder = f".plans/{COMPLETED}"
        paths = commit_times(self._snapshot.project.root, "--all", (folder,))
        names = (path.removeprefix(folder + "/") for path in paths)
        return {key_of(slug_of(name)) for name in names if is_plan_name(name)}


class GraphNode(NamedTuple):
    plan: Plan
    stage: int | None  # 1 waits on no open plan; None is in a cycle, or behind one
    waits_on: list[str]  # the slugs of its unmet dependencies
    critical: bool
    problem: str
    branch: str  # the lines that tie it to the rows above

    @property
    def drawn(self) -> str:
        mark = "↻" if self.stage is None else "◆" if self.critical else "○"
        return f"{self.branch}{mark} {self.plan.slug}"

    @property
    def remark(self) -> str:
        return ", ".join(self.waits_on) + (self.problem and f" ({self.problem})")


class Graph(NamedTuple):
    nodes: list[GraphNode]  # each below the prerequisite that will hold it up longest
    critical_path: list[str]
    independent: int  # open plans that neither wait nor are waited on

    @property
    def headline(self) -> str:
        if not (path := self.critical_path):
            return "No critical path: no open plan waits on another that can be finished."
        shown = path if len(path) <= _MAX_NAMED else [*path[: _MAX_NAMED - 2], "…", path[-1]]
        return f"Critical path, {count(len(path), 'plan')}: {' → '.join(shown)}"


def waits_by_key(snapshot: Snapshot) -> dict[str, list[str]]:
    waits: dict[str, list[str]] = {}
    for plan in snapshot.plans(OPEN_LANES):
        waits.setdefault(plan.key, []).extend(map(key_of, plan.header.depends_on))
    return waits


def leads_to(waits: Mapping[str, Sequence[str]], start: str, goal: str) -> bool:
    """Return whether `start` is `goal` or waits on it, however indirectly."""
    seen, left = {start}, [start]
    while left and goal not in seen:
        found = set(waits.get(left.pop(), ())) - seen
        seen |= found
        left += found
    return goal in seen


def dependency_graph(snapshot: Snapshot) -> Graph:
    plans = {plan.key: plan for plan in snapshot.plans(OPEN_LANES)}
    dependencies = Dependencies(snapshot)
    waits = {key: [k for k in on if k in plans] for key, on in waits_by_key(snapshot).items()}
    stages = stages_of(waits)
    parents = {key: max(waits[key], key=stages.__getitem__) for key in stages if waits[key]}
    path = [max(parents, key=stages.__getitem__)] if parents else []
    while path and path[-1] in parents:
        path.append(parents[path[-1]])
    critical, awaited = set(path), {key for on in waits.values() for key in on}
    stuck = [(key, "  ") for key in plans if key not in stages]
    nodes = []
    for key, branch in [*_drawn(list(stages), parents, critical), *stuck]:
        plan, stage = plans[key], stages.get(key)
        if (unmet := dependencies.unmet(plan)) or key in awaited:
            problem = _problem(dependencies, plan, is_stuck=stage is None)
            nodes.append(GraphNode(plan, stage, unmet, key in critical, problem, branch))
    return Graph(nodes, [plans[key].slug for key in reversed(path)], len(plans) - len(nodes))


def stages_of(waits: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Give each plan its stage, prerequisites first. Plans blocked by a cycle are left out."""
    dependents: dict[str, list[str]] = {key: [] for key in waits}
    for key, prerequisites in waits.items():
        for prerequisite in prerequisites:
            dependents[prerequisite].append(key)
    pending = {key: len(on) for key, on in waits.items()}
    order = [key for key in waits if not pending[key]]
    stages: dict[str, int] = {}
    for key in order:
        stages[key] = 1 + max(map(stages.__getitem__, waits[key]), default=0)
        for dependent in dependents[key]:
            pending[dependent] -= 1
            if not pending[dependent]:
                order.append(dependent)
    return stages


def _drawn(
    order: list[str], parents: Mapping[str, str], critical: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield each key with its tree lines.

    The largest branch goes straight down, to limit the indent.
    """
    sizes = dict.fromkeys(order, 1)
    children: dict[str | None, list[str]] = {}
    for key in reversed(order):
        children.setdefault(parents.get(key), []).append(key)
        if key in parents:
            sizes[parents[key]] += sizes[key]

    def weight(key: str) -> tuple[bool, int]:
        return key in critical, sizes[key]

    left = [(root, "► ", "  ") for root in sorted(children.get(None, ()), key=weight)]
    while left:
        key, branch, indent = left.pop()
        yield key, branch
        if below := children.get(key):
            main = max(below, key=weight)
            left.append((main, indent, indent))
            left += [(side, f"{indent}├─", f"{indent}│ ") for side in below if side != main]


def _problem(dependencies: Dependencies, plan: Plan, *, is_stuck: bool) -> str:
    if is_stuck:
        return f"cycle: {ring}" if (ring := dependencies.cycle(plan)) else "held by a cycle"
    missing = [*dependencies.unknown(plan), *dependencies.discarded(plan)]
    return f"missing: {', '.join(missing)}" if missing else ""
