"""Removing what runs leave behind, but never live, dirty or unmerged work, nor open evidence."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.base import find_base
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.pool import why_needed
from anchor_tui.engine.git.repository import (
    Repository,
    checkouts,
    feature_branch,
    open_repository,
    worktrees_locked,
)
from anchor_tui.engine.locks import LockBusy, locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history.records import History
from anchor_tui.engine.runs.record.follow import RunStatus

DEFAULT_DAYS = 30
Kind = Literal["run", "branch", "worktree"]


@dataclass(frozen=True, slots=True)
class Item:
    kind: Kind
    name: str
    kept_because: str = ""  # empty for what goes
    error: str = ""  # why it could not be removed


def clean(project: Project, *, days: float = DEFAULT_DAYS, apply: bool = False) -> list[Item]:
    """Every run folder, run's branch and pooled worktree, with its fate. `days` is for folders."""
    runs = [record.status for record in History(project).poll()]
    repo = open_repository(project.root)
    tips, merged = _branches(repo), _branches(repo, f"--merged={find_base(repo).commit}")
    needs = dict.fromkeys(tips.keys() - merged.keys(), "not merged")
    for plan in take_snapshot(project).plans(lanes.OPEN_LANES):
        why = "awaits review" if plan.lane == lanes.REVIEW else "is not completed"
        needs[feature_branch(plan.slug)] = f"its plan {why}"
    needs |= {feature_branch(run.slug): "a run is live" for run in runs if run.state == "running"}

    def settle(kind: Kind, name: str, kept_because: str, remove: Callable[[], object]) -> Item:
        try:
            if apply and not kept_because:
                remove()
        except (AnchorError, OSError) as error:
            return Item(kind, name, error=explain(error))
        return Item(kind, name, kept_because)

    items = [settle("worktree", *found) for found in _pooled(project, repo)]
    in_use = set(checkouts(repo).values())
    for branch in sorted({feature_branch(run.slug) for run in runs} & tips.keys()):
        why = needs.get(branch) or "checked out" * (branch in in_use)
        # Git refuses if the branch has moved since we found it merged.
        delete = partial(git, repo.top, "update-ref", "-d", f"refs/heads/{branch}", tips[branch])
        items.append(settle("branch", branch, why, delete))
    for run in runs:
        folder = os.path.join(project.runs, run.id)
        why = needs.get(feature_branch(run.slug)) or _why_folder_stays(folder, run, days)
        items.append(settle("run", run.id, why, partial(shutil.rmtree, folder)))
    return items


def _branches(repo: Repository, *filters: str) -> dict[str, str]:
    form = "--format=%(refname:lstrip=2) %(objectname)"
    listing = git(repo.top, "for-each-ref", form, *filters, "refs/heads")
    return dict(line.split(" ") for line in listing.splitlines())


def _why_folder_stays(folder: str, run: RunStatus, days: float) -> str:
    if time.time() - (run.ended or os.stat(folder).st_mtime) < days * 86400:
        return f"newer than {days:g} days"
    if any(name.startswith("left-over-") for name in os.listdir(folder)):
        return "holds a dead run's unfinished work"
    return ""


def _pooled(project: Project, repo: Repository) -> Iterator[tuple[str, str, Callable[[], object]]]:
    """A worktree's lock is held until the next is asked for, so no run can take it meanwhile."""

    def remove(path: str) -> None:
        with worktrees_locked(repo):
            git(repo.top, "worktree", "remove", path)

    pool = os.path.realpath(project.worktrees)
    for path in sorted(checkouts(repo)):
        if re.fullmatch(re.escape(pool) + r"/run@\d+", path) and os.path.isdir(path):
            name = os.path.relpath(path, project.root)
            try:
                with locked(f"{path}.lock", wait=0):
                    yield name, why_needed(repo, path), partial(remove, path)
            except LockBusy:
                yield name, "a run is live", partial(remove, path)
