"""A step's commit message. Its trailers are how a rerun knows what a branch already holds."""

import hashlib
import os
import textwrap

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.runs.job import Job
from anchor_tui.engine.text import count, one_line


def commit_message(job: Job, step: Step, checks: list[str], changed: list[str]) -> str:
    place = f"Step {step.number} of {len(job.steps)}"
    if job.private:
        checked = "Its checks passed." if checks else "No command checked it."
        parts = [_naming(changed) or place, f"{place}. {checked}"]
    else:
        task = one_line(step.task)
        subject = textwrap.shorten(task, 72, placeholder="…").lstrip("…") or task[:72]
        evidence = [f"Checked by: {one_line(command)}" for command in checks]
        parts = [
            subject.removesuffix(".") or place,
            f"{place} of {one_line(job.work.title or job.slug)}.",
            "\n".join(evidence) or "No command checked it.",
        ]
    trailers = f"Anchor-Plan: {_digest(job.slug)}\nAnchor-Step: {_step_id(step, job.steps)}\n"
    return "\n\n".join([*parts, trailers])


def _naming(paths: list[str]) -> str:
    """A subject that tells no more than the diff does."""
    if not paths:
        return ""
    first = one_line(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    names = (one_line(", ".join(paths)), first, count(len(paths), "file"))
    return next(subject for name in names if len(subject := f"Change {name}") <= 72)


def passed_steps(
    repo: Repository, slug: str, steps: tuple[Step, ...], branch: str, commits: str
) -> frozenset[int]:
    """The steps, with today's text, that a range of commits holds."""
    trailers = _trailers(repo, commits)
    plans = {line for line in trailers if line.startswith("Anchor-Plan: ")}
    if plans and f"Anchor-Plan: {_digest(slug)}" not in plans:
        raise AnchorError(f"{branch} holds the work of a plan with a similar name: rename {slug}")
    return _steps_among(steps, trailers)


def steps_ending(repo: Repository, slug: str, steps: tuple[Step, ...], tip: str) -> frozenset[int]:
    """The steps in a merged branch's last commits, whose range can no longer be told."""
    trailers = _trailers(repo, "--no-merges", f"--max-count={len(steps)}", tip)
    is_ours = f"Anchor-Plan: {_digest(slug)}" in trailers
    return _steps_among(steps if is_ours else (), trailers)


def _trailers(repo: Repository, *commits: str) -> set[str]:
    shape = "--format=%(trailers:key=Anchor-Plan,key=Anchor-Step)"
    return set(git(repo.top, "rev-list", "--first-parent", shape, *commits, "--").split("\n"))


def _steps_among(steps: tuple[Step, ...], trailers: set[str]) -> frozenset[int]:
    return frozenset(s.number for s in steps if f"Anchor-Step: {_step_id(s, steps)}" in trailers)


def _step_id(step: Step, steps: tuple[Step, ...]) -> str:
    """The same wherever the step moves to; two steps with one text still differ."""
    repeats = sum(other.text == step.text for other in steps[: step.number - 1])
    return _digest(f"{repeats} {' '.join(step.text.split())}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
