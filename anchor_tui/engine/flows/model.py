"""Flows, and the two built-in ones that are made from the engine's own tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.status import PHASE_CHANGES
from anchor_tui.engine.plans import lanes

_TITLES = {
    lanes.DRAFTS: "not ready; no worker takes it",
    lanes.BUGS: "ready, ahead of features",
    lanes.FEATURES: "ready",
    lanes.IN_PROGRESS: "held under a lease",
    lanes.AMBIGUOUS: "parked with a question",
    lanes.BLOCKED: "parked with a reason",
    lanes.REVIEW: "waiting for a person",
    lanes.COMPLETED: "finished",
    lanes.DISCARDED: "off the board",
    "plan": "load or write the plan",
    "execute": "a model tries a step",
    "verify": "a command checks the work",
    "review": "the critic advises",
    "passed": "delivered for review",
    "failed": "with its cause",
    "stopped": "it can go on later",
}


class FlowResult(NamedTuple):
    code: str
    name: str
    explanation: str
    suggestion: str
    file: str
    line: int


class Link(NamedTuple):
    target: str
    condition: str
    result: str | None = None
    line: int = 0


class FlowStep(NamedTuple):
    code: str
    title: str
    links: tuple[Link, ...]  # sorted by result
    terminal: bool = False
    action: str | None = None
    file: str = ""
    line: int = 0

    @property
    def is_dead_end(self) -> bool:
        return not self.links and not self.terminal


class Flow(NamedTuple):
    name: str
    steps: tuple[FlowStep, ...]  # the first is the entry
    file: str = ""  # none, if it is built in


@dataclass(frozen=True)
class FlowSet:
    """Flows that may link to one another. Where a code is declared twice, the first counts."""

    flows: tuple[Flow, ...] = ()
    declared_results: tuple[FlowResult, ...] = ()

    @cached_property
    def steps(self) -> dict[str, FlowStep]:
        return {step.code: step for flow in self.flows[::-1] for step in flow.steps[::-1]}

    @cached_property
    def results(self) -> dict[str, FlowResult]:
        return {result.code: result for result in self.declared_results[::-1]}

    @cached_property
    def actions(self) -> dict[str, list[FlowResult]]:
        """Group a step's results into actions, by the prefix that they share."""
        actions: dict[str, list[FlowResult]] = {}
        for code in sorted(self.results):
            actions.setdefault(code.partition("-")[0], []).append(self.results[code])
        return actions

    def result_of(self, link: Link) -> FlowResult | None:
        return self.results.get(link.result or "")

    def label(self, link: Link) -> str:
        result = self.result_of(link)
        return (result.name if result else link.condition) or link.result or ""

    def unrouted(self, step: FlowStep) -> list[FlowResult]:
        routed = {link.result for link in step.links}
        return [one for one in self.actions.get(step.action or "", ()) if one.code not in routed]

    def lacks_action(self, step: FlowStep) -> bool:
        return step.action is not None and step.action not in self.actions

    def matching(self, name: str) -> list[Flow]:
        wanted = name.casefold().rpartition("/")[2].removesuffix(".flow.md")
        if found := [flow for flow in self.flows if wanted in flow.name.casefold()]:
            return found
        names = ", ".join(flow.name for flow in self.flows)
        raise AnchorError(f"no flow matches {name!r}; there are: {names}")


def lifecycle_flow() -> Flow:
    def step(lane: str) -> FlowStep:
        ways = (way for way in lanes.TRANSITIONS if lane in way.sources)
        links = tuple(Link(target, way.name) for way in ways for target in way.targets)
        return FlowStep(lane, _TITLES[lane], links, terminal=lane == lanes.COMPLETED)

    return Flow("lifecycle", tuple(map(step, (*lanes.LANES, lanes.DISCARDED))))


def run_flow() -> Flow:
    steps = (
        FlowStep(
            phase, _TITLES[phase], tuple(Link(*way) for way in ways.items()), terminal=not ways
        )
        for phase, ways in PHASE_CHANGES.items()
    )
    return Flow("run", tuple(steps))


def with_built_in(flow_set: FlowSet) -> FlowSet:
    """Add the built-in flows.

    Their steps are in lower case, so none can clash with a user's code.
    """
    return FlowSet((*flow_set.flows, lifecycle_flow(), run_flow()), flow_set.declared_results)
