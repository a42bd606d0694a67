"""The steps of a branch: their commit messages, which have passed, and review notes as steps."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.plans.trailers import UNFINISHED, Trailers, digest, goal_id, step_id
from anchor_tui.engine.text import means_nothing, one_line

_DATED_NOTE = re.compile(r"\n- \d{4}-\d\d-\d\d \d\d:\d\d ")


if TYPE_CHECKING:  # The review queue reads this module, and the run loop is slow to import.
    from anchor_tui.engine.runs.spec import RunSpec


def commit_message(
    spec: "RunSpec", step: Step, subject: str, checks: Sequence[str], *, is_finished: bool = True
) -> str:
    place = f"Step {step.number} of {len(spec.steps)}" if step in spec.steps else "After the steps"
    unchecked = "No command checked it." if is_finished else "Unfinished, and not checked."
    if spec.private:
        parts = [f"{place}. {'Its checks passed.' if checks else unchecked}"]
    else:
        evidence = [f"Checked by: {one_line(command)}" for command in checks]
        parts = [
            f"{place} of {one_line(spec.plan.title or spec.slug)}.",
            "\n".join(evidence) or unchecked,
        ]
    trailers = Trailers(
        plan=digest(spec.slug),
        goal=goal_id(spec.plan),
        step=step_id(step, spec.steps) if is_finished else UNFINISHED,
    ).text
    return "\n\n".join([subject or place, *parts, trailers])


def is_unfinished(repo: Repository, commit: str) -> bool:
    """Return whether a commit holds the work that a model had done when it asked a question."""
    return f"Anchor-Step: {UNFINISHED}" in _trailers(repo, "--max-count=1", commit)


def passed_steps(
    repo: Repository, slug: str, steps: tuple[Step, ...], branch: str, commits: str
) -> frozenset[int]:
    """Return the steps, with today's text, that a range of commits holds."""
    trailers = _trailers(repo, commits)
    plans = {line for line in trailers if line.startswith("Anchor-Plan: ")}
    if plans and f"Anchor-Plan: {digest(slug)}" not in plans:
        raise AnchorError(f"{branch} holds the work of a plan with a similar name: rename {slug}")
    return _steps_among(steps, trailers)


def steps_ending(repo: Repository, slug: str, steps: tuple[Step, ...], tip: str) -> frozenset[int]:
    """Return the steps in the last commits of a merged branch, whose fork point is lost."""
    most = 2 * len(steps) + 2  # with unfinished work, a repair and a revision
    trailers = _trailers(repo, "--no-merges", f"--max-count={most}", tip)
    is_ours = f"Anchor-Plan: {digest(slug)}" in trailers
    return _steps_among(steps if is_ours else (), trailers)


def _trailers(repo: Repository, *commits: str) -> set[str]:
    shape = "--format=%(trailers:key=Anchor-Plan,key=Anchor-Step)"
    return set(git(repo.top, "rev-list", "--first-parent", shape, *commits, "--").split("\n"))


def _steps_among(steps: tuple[Step, ...], trailers: set[str]) -> frozenset[int]:
    return frozenset(s.number for s in steps if f"Anchor-Step: {step_id(s, steps)}" in trailers)


def review_steps(work: PlanBody, project_checks: Sequence[str] = ()) -> tuple[Step, ...]:
    notes = work.review_notes
    starts = [match.start() for match in _DATED_NOTE.finditer(Outline(notes).prose)]
    rounds = (notes[start:end].strip() for start, end in pairwise([0, *starts, len(notes)]))
    steps: list[Step] = []
    for text in rounds:
        if not means_nothing(text):
            # The date distinguishes two rounds with the same notes.
            whole = f"Address the review notes:\n{text}"
            task = _DATED_NOTE.sub("\n", whole, count=1)
            check = _check_for(text.partition("\n")[0], work, project_checks)
            number = len(work.steps) + len(steps) + 1
            steps.append(
                Step(number, whole, task, check=check, route=work.route, is_review_round=True)
            )
    return tuple(steps)


def _check_for(summary: str, work: PlanBody, project_checks: Sequence[str]) -> str | None:
    """Return the check that a failed landing's notes name, or else the last step's."""
    checks = [step.check for step in reversed(work.steps) if step.check]
    named = (c for c in (*checks, *project_checks) if f"`{c}`" in summary)
    return next(named, checks[0] if checks else None)


def steps_done_elsewhere(
    repo: Repository, work: PlanBody, steps: tuple[Step, ...], passed: frozenset[int], commits: str
) -> frozenset[int]:
    """Return the steps to skip on someone else's branch: all but the newest review notes."""
    if len(steps) == len(work.steps) or any(step.number in passed for step in work.steps):
        return frozenset()
    unmarked = ("--first-parent", "--no-merges", "--invert-grep", "--grep=^Anchor-Step: ")
    if not git(repo.top, "rev-list", "--max-count=1", *unmarked, commits, "--"):
        return frozenset()
    return frozenset(step.number for step in steps[:-1])
