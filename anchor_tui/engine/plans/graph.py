"""The open plans as a graph: their stages, the critical path, and an order to draw them in."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.lanes import OPEN_LANES, key_of
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.text import count

_MAX_NAMED = 8


class Node(NamedTuple):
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
    nodes: list[Node]  # each below the prerequisite that will hold it up longest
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
    """Whether `start` is `goal` or waits on it, however indirectly."""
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
    stages = _stages(waits)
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
            nodes.append(Node(plan, stage, unmet, key in critical, problem, branch))
    return Graph(nodes, [plans[key].slug for key in reversed(path)], len(plans) - len(nodes))


def _stages(waits: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Prerequisites come first. Plans that a cycle holds up are left out."""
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
    """The largest branch goes straight down, so the indent grows only with the log of the size."""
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
