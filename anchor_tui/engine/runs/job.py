"""What goes into the run loop, and what comes out of it."""

import re
from dataclasses import dataclass, field
from typing import Literal

from anchor_tui.engine.plans.steps import Step, Work
from anchor_tui.engine.runs.gates import Gate
from anchor_tui.engine.runs.replies.handoff import Handoff
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.settings import Settings

TaskStatus = Literal[
    "ok", "escalate", "hold", "failed-scope", "failed-role", "failed-budget", "failed-endpoint"
]

_LOOKS = re.compile(
    r"[*_]*(?:(?:finally|then|first|now),? )?(?:(?:re-?)?run|verify|confirm|read|review|inspect"
    r"|investigate|reproduce|look (?:at|through)|check (?:that|whether|if)"
    r"|(?:make sure|ensure|check)\b[^.]{0,80}\b(?:pass(?:es)?|green))\b",
    re.I,
)
_THEN_WRITES = re.compile(
    r"(?:[,.;:]|\band|\bthen)\s+(?:add|change|create|delete|edit|implement|move|remove|rename"
    r"|replace|rewrite|update|write|fix(?! (?:any|what)))\b",
    re.I,
)


def may_change_nothing(step: Step) -> bool:
    """`Touches` says so or, where it names no file, the task only asks to look or to run."""
    only_looks = _LOOKS.match(step.task) and not _THEN_WRITES.search(step.task)
    return step.touches_nothing or bool(only_looks and not step.touches)


@dataclass(frozen=True, slots=True)
class Job:
    """Plain data, with no lane, lease or path of this host in it."""

    slug: str
    private: bool
    work: Work
    steps: tuple[Step, ...]  # the plan's, then one for any review notes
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
    goal: str | None = None  # set if a model wrote the plan, from this
    context: str = ""  # background that the person gave
    insist: bool = False
    max_respawns: int = 2


@dataclass(frozen=True, slots=True)
class TaskResult:
    task: str
    status: TaskStatus
    attempts: int  # 0 if it was passed over
    output: str = ""  # the model's last reply
    message: str = ""
    offending: tuple[str, ...] = ()
    history: tuple[str, ...] = ()
    suggestion: str = ""
    handoffs: tuple[Handoff, ...] = ()
    stopped_early: bool = False  # for a handoff that cannot go on, or for a person


@dataclass(slots=True)
class Progress:
    """Filled in as the run goes, so that the report survives any ending."""

    results: list[TaskResult] = field(default_factory=list)
    passed: bool = False
    verified: bool = False
    cause: str = ""  # why it did not pass, or why it is unverified
    evidence: str = ""  # the output that shows it
    commit: str | None = None
    added: int = 0
    removed: int = 0
    flagged: tuple[str, ...] = ()  # tests and checked files that an unscoped run changed
    verdict: str | None = None
    review: str = ""
    question: str = ""  # for a person, who must answer before the plan can go on

    def delivered(self) -> dict[str, object]:
        return {"commit": self.commit, "added": self.added, "removed": self.removed}
