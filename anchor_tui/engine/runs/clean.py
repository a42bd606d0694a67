"""Remove what runs leave behind, except live, dirty or unmerged work and evidence still needed."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.branches import feature_branch
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.pool import (
    abandoned_pools,
    clear_worktree,
    pool_folder,
    remove_if_empty,
    worktrees_in,
)
from anchor_tui.engine.git.repository import Repository, checkouts, open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.journal.reader import JournalReader, run_ids
from anchor_tui.engine.journal.retries import keep_calls
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.journal.usage import RunHistory
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.own_worktree import OwnWorktree, own_worktrees_in
from anchor_tui.engine.text import count

DEFAULT_DAYS = 30
_MEASURING_SECONDS = 3
Kind = Literal["run", "branch", "worktree"]


@dataclass(frozen=True, slots=True)
class Leftover:
    kind: Kind
    name: str
    kept_because: str = ""  # empty for what goes
    error: str = ""  # why it could not be removed


@dataclass(frozen=True, slots=True)
class StorageUse:
    kind: Kind
    folder: str
    count: int
    bytes: int | None  # None if measuring took too long

    @property
    def in_words(self) -> str:
        size = "" if self.bytes is None else f", {self.bytes / 1e6:,.1f} MB,"
        return f"{count(self.count, self.kind)}{size} in {self.folder}"


def clean(project: Project, *, days: float = DEFAULT_DAYS, apply: bool = False) -> list[Leftover]:
    """List each run folder, branch and pooled worktree, and with `apply` remove those not needed.

    `days` is how long a run's folder is kept.
    """
    runs = [record.status for record in RunHistory(project).poll()]
    repo = open_repository(project.root)
    tips, merged = _branches(repo), _branches(repo, f"--merged={find_base(project, repo).commit}")
    needs = dict.fromkeys(tips.keys() - merged.keys(), "not merged")
    for plan in take_snapshot(project).plans(lanes.OPEN_LANES):
        why = "awaits review" if plan.lane == lanes.REVIEW else "is not completed"
        needs[feature_branch(plan.slug)] = f"its plan {why}"
    needs |= {feature_branch(run.slug): "a run is live" for run in runs if run.state == "running"}

    def settle(kind: Kind, name: str, kept_because: str, remove: Callable[[], object]) -> Leftover:
        try:
            if apply and not kept_because:
                remove()
        except (AnchorError, OSError) as error:
            return Leftover(kind, name, error=explain(error))
        return Leftover(kind, name, kept_because)

    items = clear_worktrees(project, repo, apply=apply) + clear_abandoned_pools(apply=apply)
    pool = pool_folder(project, load_settings(project).worktrees_dir)
    for path in own_worktrees_in(pool):
        if own := OwnWorktree.find(repo, path):
            items.append(settle("worktree", path, own.why_needed(), own.remove))
    in_use = set(checkouts(repo).values())
    for branch in sorted({feature_branch(run.slug) for run in runs} & tips.keys()):
        why = needs.get(branch) or ("checked out" if branch in in_use else "")
        # Git refuses if the branch has moved since we found it merged.
        delete = partial(git, repo.top, "update-ref", "-d", f"refs/heads/{branch}", tips[branch])
        items.append(settle("branch", branch, why, delete))
    for run in runs:
        folder = os.path.join(project.runs, run.id)
        why = needs.get(feature_branch(run.slug)) or _why_folder_stays(folder, run, days)
        items.append(settle("run", run.id, why, partial(_remove_run, project, run)))
    return items


def _remove_run(project: Project, run: RunStatus) -> None:
    settings = load_settings(project)
    if settings.token_budget or settings.cost_budget:  # Or cleaning would free the budget.
        keep_calls(project, run.slug, JournalReader(project, run.id).read())
    shutil.rmtree(os.path.join(project.runs, run.id))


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


def clear_worktrees(project: Project, repo: Repository, *, apply: bool) -> list[Leftover]:
    """Clear the project's pooled worktrees, and any that version 0.1.0 left in the checkout."""
    pool = pool_folder(project, load_settings(project).worktrees_dir)
    folders = dict.fromkeys(
        [pool, pool_folder(project, None), os.path.realpath(project.agent_worktrees)]
    )
    return [_clear(repo, path, apply) for folder in folders for path in worktrees_in(folder)]


def clear_abandoned_pools(*, apply: bool) -> list[Leftover]:
    """Clear the worktrees of projects that no longer exist."""
    items = []
    for pool in abandoned_pools():
        items += [_clear(None, path, apply) for path in worktrees_in(pool)]
        if apply:
            remove_if_empty(pool)
    return items


def _clear(repo: Repository | None, path: str, apply: bool) -> Leftover:
    try:
        return Leftover("worktree", path, clear_worktree(repo, path, apply=apply))
    except (AnchorError, OSError) as error:
        return Leftover("worktree", path, error=explain(error))


def storage(project: Project) -> list[StorageUse]:
    """Report where the project's files are kept outside its checkout, and their size."""
    pool = pool_folder(project, load_settings(project).worktrees_dir)
    return [
        StorageUse("run", project.records, len(run_ids(project)), _bytes_in(project.records)),
        StorageUse("worktree", pool, len(worktrees_in(pool)), _bytes_in(pool)),
    ]


def _bytes_in(folder: str) -> int | None:
    if not os.path.isdir(folder):
        return 0
    try:
        done = subprocess.run(
            ["du", "-sk", folder], capture_output=True, timeout=_MEASURING_SECONDS
        )
        return int(done.stdout.split()[0]) * 1024
    except (OSError, subprocess.TimeoutExpired, IndexError):
        return None
