"""The executor protocol, with what an executor is given and what it reports."""

import itertools
from dataclasses import dataclass, field
from typing import Protocol

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.edits.apply import Change
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.handoff import Handoff
from anchor_tui.engine.executors.models import Answer
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import EndpointError
from anchor_tui.engine.journal.events import EndpointFailed
from anchor_tui.engine.plans.steps import PlanBody, Step
from anchor_tui.engine.scope import Gate


@dataclass(frozen=True, slots=True)
class StepContext:
    """Everything that an executor is told about a step."""

    step: Step
    plan: PlanBody
    gate: Gate
    checks: list[str]  # the commands that must pass
    background: str = ""  # from `--context`
    related: tuple[str, ...] = ()  # files that the branch has changed
    findings: tuple[str, ...] = ()  # from earlier steps that only had to look
    failures: tuple[str, ...] = ()  # the latest, or after an escalation all of them
    left_unchanged: bool = False  # the only failure is that the edits changed nothing
    carried: tuple[Change, ...] = ()  # what this step wrote before a handoff


@dataclass(slots=True)
class Attempt:
    """One try at a step. It is filled in as the try goes, so that it survives an exception."""

    workspace: Workspace
    label: str  # such as `step-1-try-2`, which names its files in the run's folder
    temperature: float | None = None
    # Set by the executor:
    answers: list[Answer] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # from a model's edits
    written: list[str] = field(default_factory=list)  # by an agent, ignored files included
    handoff: Handoff | None = None
    suggestion: str = ""  # a SUGGEST-* line, with which the model declines the step
    # Set by the step:
    check_passed: bool | None = None  # None if no command ran
    passed: bool = False
    is_verified: bool = False  # worked out only in a race
    failure: EditError | None = None  # a strike
    fatal: AnchorError | None = None  # a Violation or ContextOverflow, which no retry would fix

    @property
    def output(self) -> str:
        return self.answers[-1].reply.text if self.answers else ""


class Executor(Protocol):
    @property
    def name(self) -> str: ...

    async def execute(self, context: StepContext, attempt: Attempt) -> None:
        """Leave the step's changes staged in the attempt's workspace, which applies the gates.

        The caller runs the checks and commits. Raise EditError for a strike, and EndpointError if
        no answer could be had.
        """


@dataclass(frozen=True, slots=True)
class FallbackExecutor:
    """Executors in order of preference. When one is unavailable, the next takes the step."""

    executors: tuple[Executor, ...]

    @property
    def name(self) -> str:
        return self.executors[0].name

    async def execute(self, context: StepContext, attempt: Attempt) -> None:
        for executor, following in itertools.pairwise(self.executors):
            try:
                return await executor.execute(context, attempt)
            except EndpointError as error:
                attempt.workspace.journal.record(
                    EndpointFailed(f"{error}; trying {following.name}")
                )
        return await self.executors[-1].execute(context, attempt)
