"""The two flows that are drawn from the engine's own tables."""

from anchor_tui.engine.flows.model import Atlas, Flow, Link, Step
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.runs.record.phases import PHASE_CHANGES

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


def lifecycle() -> Flow:
    def step(lane: str) -> Step:
        ways = (way for way in lanes.TRANSITIONS if lane in way.sources)
        links = tuple(Link(target, way.name) for way in ways for target in way.targets)
        return Step(lane, _TITLES[lane], links, terminal=lane == lanes.COMPLETED)

    return Flow("lifecycle", tuple(map(step, (*lanes.LANES, lanes.DISCARDED))))


def run() -> Flow:
    steps = (
        Step(phase, _TITLES[phase], tuple(Link(*way) for way in ways.items()), terminal=not ways)
        for phase, ways in PHASE_CHANGES.items()
    )
    return Flow("run", tuple(steps))


def with_built_in(atlas: Atlas) -> Atlas:
    """Their steps are in lower case, so none can clash with a code."""
    return Atlas((*atlas.flows, lifecycle(), run()), atlas.declared_results)
