"""The trailers that tie a commit to a plan's step. They are digests, since plans can be private."""

import hashlib
import os
import re
from typing import NamedTuple

from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.steps import Step

PLAN_TRAILER = "Anchor-Plan: "
UNFINISHED = "unfinished"  # in place of a step's id

# `git merge --squash` indents the messages that it gathers, and a forge may add carriage returns.
_TRAILERS = re.compile(
    rf"^[ \t]*{PLAN_TRAILER}(\w+)\s+Anchor-Step: (\w+)(?:\s+Anchor-Goal: (\w+))?", re.M
)
REVERTS = "This reverts commit "
_REVERTED = re.compile(REVERTS + "([0-9a-f]{40,64})")
# Git's options for listing just the commits that `standing_steps` needs.
GREP = (f"--grep={PLAN_TRAILER}", f"--grep={REVERTS}")


class Trailers(NamedTuple):
    plan: str
    step: str
    goal: str  # empty in commits of version 0.1.0

    @property
    def text(self) -> str:
        goal = f"Anchor-Goal: {self.goal}\n" if self.goal else ""
        return f"{PLAN_TRAILER}{self.plan}\nAnchor-Step: {self.step}\n{goal}"


def read_trailers(message: str) -> list[Trailers]:
    """Read a commit's trailers. A squashed commit has those of each commit that it replaced."""
    return list(map(Trailers._make, _TRAILERS.findall(message)))


def standing_steps(commits: list[Commit]) -> list[tuple[Commit, Trailers]]:
    """Return the steps in these commits, which come parents first, except those since reverted."""
    reverted, found = set[str](), []
    for commit in reversed(commits):
        if commit.id not in reverted:
            reverted.update(_REVERTED.findall(commit.message))
            found += [(commit, trailers) for trailers in read_trailers(commit.message)]
    return found


def step_id(step: Step, steps: tuple[Step, ...]) -> str:
    """Hash a step's text, so that its id survives reordering. Repeated steps get different ids."""
    repeats = sum(other.text == step.text for other in steps[: step.number - 1])
    return digest(f"{repeats} {' '.join(step.text.split())}")


def goal_id(plan: PlanBody) -> str:
    """Hash what the plan must achieve."""
    return digest(" ".join(" ".join([plan.goal, *plan.criteria, *plan.final_checks]).split()))


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
