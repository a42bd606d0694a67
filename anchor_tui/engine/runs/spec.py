"""The input and the result of the run loop."""

from dataclasses import dataclass, field
from typing import Literal

from anchor_tui.engine.commands.hooks.files import Hooks
from anchor_tui.engine.config import Settings
from anchor_tui.engine.executors.handoff import Handoff
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.handed_back import HandedBack
from anchor_tui.engine.scope import Gate
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.verification.checklist import Checklist, checklist_of
from anchor_tui.engine.verification.model import Concern, Grade, Graded

StepStatus = Literal[
    "ok", "escalate", "hold", "failed-scope", "failed-role", "failed-budget", "failed-endpoint"
]


@dataclass(frozen=True, slots=True)
class RunSpec:
    """What to run. Plain data, with no lane or lease, so a node can run it."""

    run_id: str
    slug: str
    private: bool
    plan: PlanBody
    steps: tuple[Step, ...]  # the plan's, then one for each round of review notes
    passed: frozenset[int]  # the numbers of steps that the branch already holds
    gate: Gate
    branch: str
    branch_tip: str | None
    start: str  # the commit to work from
    base: str  # the commit that the whole diff is measured from
    verify: str | None  # run after every step
    hold_on_fail: bool
    settings: Settings
    secrets: Secrets
    approved: str | None = None  # the newest landed commit below `base`, for a stacked plan
    goal: str | None = None  # set if a model wrote the plan, from this
    context: str = ""  # background that the person gave
    rules: str = ""  # from the project's instruction files
    hooks: Hooks | None = None  # if the repository has any that judge a commit
    has_critic: bool = True
    insist: bool = False
    max_respawns: int = 2
    racers: int = 1
    reworded: frozenset[int] = frozenset()  # steps that had passed, and were then edited
    handed_back: HandedBack | None = None  # the person's work that the run began with

    @property
    def setup_commit(self) -> str:
        """Where `setup` runs. It has the network, so never on work that nobody has approved."""
        return self.approved or self.base

    @property
    def starts_from_a_person(self) -> bool:
        return bool(self.handed_back and self.handed_back.commit == self.start)

    @property
    def checklist(self) -> Checklist:
        return checklist_of(self.plan, self.settings, [self.verify])


@dataclass(frozen=True, slots=True)
class RunHost:
    """Where a run works: the operator's project, or its mirror on a node."""

    project: Project
    repo: Repository
    pool: str
    user_checkout: Checkout | None = None  # from `--worktree`, in place of a pooled one
    identity: dict[str, str] = field(default_factory=dict)  # git's variables, for commits
    signs: bool = False  # A node never does: its commits are signed when they come back.


@dataclass(frozen=True, slots=True)
class StepResult:
    task: str
    status: StepStatus
    attempts: int  # 0 if it was passed over
    output: str = ""  # the model's last reply
    message: str = ""
    summary: str = ""  # the first line of the message, without advice for the model
    offending: tuple[str, ...] = ()
    history: tuple[str, ...] = ()
    suggestion: str = ""
    handoffs: tuple[Handoff, ...] = ()
    stopped_early: bool = False  # for a handoff that cannot go on, or for a person
    question: str = ""  # the model's


@dataclass(slots=True)
class RunResult(Graded):
    """What a run has done. It is filled in as the run goes, so that any ending has a report."""

    results: list[StepResult] = field(default_factory=list)
    passed: bool = False
    grade: Grade = "unchecked"
    concerns: tuple[Concern, ...] = ()
    cause: str = ""  # why it did not pass, or why it is not verified
    evidence: str = ""  # the output that shows it
    commit: str | None = None
    added: int = 0
    removed: int = 0
    flagged: tuple[str, ...] = ()  # tests and checked files that an unscoped run changed
    verdict: str | None = None
    review: str = ""
    step_for_person: Step | None = None  # it must be answered before the plan can go on
    question: str = ""  # likewise, from a model
    messages_read: int = 0  # how many of the operator's messages the work has answered
