"""The executor protocol, with what an executor is given and what it reports."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from anchor_tui.engine.config import Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.handoff import Handoff
from anchor_tui.engine.executors.models import Answer
from anchor_tui.engine.executors.steering import GetSteering, PlanOutdated, no_steering
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.fleet.messages import EndpointError
from anchor_tui.engine.journal.events import EndpointFailed, MessagesDelivered
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.scope import Gate

VARIED_TEMPERATURE = 0.8  # for an answer that must differ from another


@dataclass(frozen=True, slots=True)
class StepContext:
    """Everything that an executor is told about a step."""

    step: Step
    plan: PlanBody
    gate: Gate
    checks: list[str]  # the plan's commands that must pass
    project_checks: tuple[str, ...] = ()  # `verify` and `test`, if they run after this step
    settings: Settings = field(default_factory=Settings)
    rules: str = ""  # from the project's instruction files
    background: str = ""  # from `--context`
    related: tuple[str, ...] = ()  # files that the branch has changed
    diff_so_far: str = ""  # of those files
    findings: tuple[str, ...] = ()  # from earlier steps that only had to look
    by_hand: str = ""  # what to know of the work that a person has handed back
    failing: tuple[str, ...] = ()  # how the checks failed before the work began
    has_failing_check: bool = False  # of the step's own, so passing it shows that work was done
    wants_test: bool = False  # no check of the plan fails yet, so only a new test can prove it
    needs_change: bool = True
    failures: tuple[str, ...] = ()  # the latest try's, or after an escalation all of them
    left_unchanged: bool = False  # the only failure is that the edits changed nothing
    carried: str | None = None  # the tree that this step had made before a handoff
    messages: tuple[str, ...] = ()  # the operator's, for the first message
    get_steering: GetSteering = no_steering

    async def current_messages(self) -> tuple[str, ...]:
        """Return all of the operator's messages. Raise PlanOutdated if the attempt must end."""
        steering = await self.get_steering()
        if steering.has_new_work:
            raise PlanOutdated(steering.scope)
        return steering.messages

    @property
    def is_one_of_several(self) -> bool:
        return len(self.plan.steps) > 1 and self.step in self.plan.steps

    @property
    def is_checked(self) -> bool:
        """Whether a command will judge the work, now or after the last step."""
        plan, settings = self.plan, self.settings
        return bool(self.checks or plan.final_checks or settings.verify or settings.test)


@dataclass(frozen=True, slots=True)
class Question:
    """What a model needs from a person before it can go on."""

    text: str
    files: tuple[str, ...] = ()  # outside the scope, which it asks to change


@dataclass(slots=True)
class Attempt:
    """One try at a step. It is filled in as the try goes, so that it survives an exception."""

    workspace: Workspace
    label: str  # such as `step-1-try-2`, which names its files in the run's folder
    temperature: float | None = None
    # Set by the executor:
    answers: list[Answer] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # by an agent, ignored files included
    question: Question | None = None
    handoff: Handoff | None = None
    suggestion: str = ""  # a SUGGEST-* line, with which the model declines the step
    messages_read: int = 0
    # Set by the step:
    is_outdated: bool = False  # an edit of the plan ended it
    check_passed: bool | None = None  # None if no command ran
    passed: bool = False
    passed_tree: str | None = None  # the last of its hand-ins to pass
    read_when_passed: int = 0  # the messages that this hand-in answered
    message: str = ""  # for that hand-in's commit, if there are hooks
    met_hooks: bool = False  # all of them ran on that hand-in, and accepted it
    was_gated: bool = False  # it changed a file, so the scope was applied
    tree: str | None = None  # its work, once it has ended
    diff: str = ""  # the same, if it was rolled back
    is_verified: bool = False  # worked out only in a race
    failure: EditError | None = None  # a strike
    fatal: AnchorError | None = None  # such as a Violation, which no retry would fix

    @property
    def has_stopped(self) -> bool:
        """Whether the model has asked, given up, handed off or been cut short by an edit."""
        return bool(self.question or self.suggestion or self.handoff or self.is_outdated)

    @property
    def is_paused(self) -> bool:
        """Whether its unfinished work has passed the gates, and is to be continued later."""
        return bool(self.question or self.is_outdated) and not (self.failure or self.fatal)

    def deliver(self, messages: tuple[str, ...]) -> tuple[str, ...]:
        """Count these messages as read, and return those that are new to this attempt."""
        if new := messages[self.messages_read :]:
            self.messages_read = len(messages)
            self.workspace.journal.record(MessagesDelivered(len(new)))
        return new

    @property
    def output(self) -> str:
        return self.answers[-1].reply.text if self.answers else ""


# Applies the gates and the checks to what is staged. It raises EditError if the work fails, and may
# return advice about work that has passed.
HandIn = Callable[[], Awaitable[str]]


class Executor(Protocol):
    @property
    def name(self) -> str: ...

    async def execute(self, context: StepContext, attempt: Attempt, hand_in: HandIn) -> None:
        """Leave the step's changes staged in the attempt's workspace, and hand them in.

        The caller commits. Raise EditError for a strike, and EndpointError if no answer could be
        had.
        """


@dataclass(frozen=True, slots=True)
class FallbackExecutor:
    """Executors in order of preference. When one is unavailable, the next takes the step."""

    executors: tuple[Executor, ...]

    @property
    def name(self) -> str:
        return self.executors[0].name

    async def execute(self, context: StepContext, attempt: Attempt, hand_in: HandIn) -> None:
        for executor, following in itertools.pairwise(self.executors):
            try:
                return await executor.execute(context, attempt, hand_in)
            except EndpointError as error:
                attempt.workspace.journal.record(
                    EndpointFailed(f"{error}; trying {following.name}")
                )
        return await self.executors[-1].execute(context, attempt, hand_in)
