"""Review notes as steps. Each round is a step of its own, so a rerun skips those it has met."""

import re
from itertools import pairwise

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.steps import Step, Work

_DATED_NOTE = re.compile(r"\n- \d{4}-\d\d-\d\d \d\d:\d\d ")


def review_steps(work: Work, project_verify: str | None = None) -> tuple[Step, ...]:
    notes = work.review_notes
    starts = [match.start() for match in _DATED_NOTE.finditer(Outline(notes).prose)]
    rounds = (notes[start:end].strip() for start, end in pairwise([0, *starts, len(notes)]))
    steps: list[Step] = []
    for text in rounds:
        if text.lower().strip("-*_(). ") not in ("", "none", "n/a"):
            whole = f"Address the review notes:\n{text}"  # the date tells two like rounds apart
            task = _DATED_NOTE.sub("\n", whole, count=1)
            check = _check_for(text.partition("\n")[0], work, project_verify)
            steps.append(Step(len(work.steps) + len(steps) + 1, whole, task, check=check))
    return tuple(steps)


def _check_for(summary: str, work: Work, project_verify: str | None) -> str | None:
    """The known check that the notes name, as a failed landing's do; else the last step's."""
    checks = [step.check for step in reversed(work.steps) if step.check]
    named = (c for c in (*checks, project_verify) if c and f"`{c}`" in summary)
    return next(named, checks[0] if checks else None)


def delivered_by_others(
    repo: Repository, work: Work, steps: tuple[Step, ...], passed: frozenset[int], commits: str
) -> frozenset[int]:
    """A branch that was made without us, and then reviewed, holds all but the newest notes."""
    if len(steps) == len(work.steps) or any(step.number in passed for step in work.steps):
        return frozenset()
    unmarked = ("--first-parent", "--no-merges", "--invert-grep", "--grep=^Anchor-Step: ")
    if not git(repo.top, "rev-list", "--max-count=1", *unmarked, commits, "--"):
        return frozenset()
    return frozenset(step.number for step in steps[:-1])
