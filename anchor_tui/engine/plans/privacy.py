"""Make a plan private or shared, which is to rename its file."""

import contextlib
import os

from anchor_tui.engine.files import rename_without_replacing
from anchor_tui.engine.git.branches import feature_branch
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.plans.lanes import DRAFTS, PARKED, READY, key_of, slug_of, split_rel
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import EVENT_READER, Snapshot, read_folder
from anchor_tui.engine.plans.trailers import PLAN_TRAILER, digest
from anchor_tui.engine.project import LOGS, Project


def why_fixed(snapshot: Snapshot, plan: Plan) -> str:
    """Return why the plan must keep its name. A lease, a run and a review know it by that."""
    if plan.lane not in (DRAFTS, *READY, *PARKED):
        return "its run knows it by this name"
    if owner := snapshot.holding(plan).owner:
        return f"{owner} holds it"
    # A later run would go on from them, and they would land with its title and checks.
    branch, ours = feature_branch(plan.slug), f"--grep={PLAN_TRAILER}{digest(plan.slug)}"
    listing = ("rev-list", "-1", ours, f"refs/heads/{branch}", "--")
    if not plan.private and try_git(snapshot.project.root, *listing):
        return f"commits on {branch} quote it; delete that branch first"
    return ""


def set_private(mover: Mover, rel: str, is_private: bool) -> str:
    """Rename the plan, and return its new rel."""
    slug = slug_of(split_rel(rel)[1])
    renamed = mover.rename(rel, f"{slug}.local.md" if is_private else f"{slug}.md")
    if is_private:
        _hide_events(mover.project, key_of(slug))
    return renamed


def is_known_to_git(project: Project, name: str) -> bool:
    """Return whether a plan of this name is staged or in any commit, in whatever lane."""
    escaped = "".join(f"\\{mark}" if mark in "*?[\\" else mark for mark in name)
    path = f":(glob).plans/*/{escaped}"
    staged = try_git(project.root, "ls-files", "--", path)
    return bool(staged or try_git(project.root, "rev-list", "--all", "-1", "--", path))


def _hide_events(project: Project, key: str) -> None:
    """Give the plan's events the names that git ignores, since each holds its slug."""
    for name, (*_, event) in read_folder(project, LOGS, EVENT_READER).items():
        if event and key_of(event[1]) == key and not name.endswith(".local.csv"):
            path = os.path.join(project.plans, LOGS, name)
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                rename_without_replacing(path, f"{path.removesuffix('.csv')}.local.csv")
