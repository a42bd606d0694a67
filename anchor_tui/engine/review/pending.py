"""The branches with commits that their target lacks."""

import os
import re
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.agent_worktrees import read_worktree_registry
from anchor_tui.engine.git.branches import (
    BRANCH_PREFIXES,
    INTEGRATIONS,
    MAINLINES,
    TRUNKS,
    commits_ahead,
    local_branches,
)
from anchor_tui.engine.git.diff import uncommitted_paths
from anchor_tui.engine.git.fetched_leases import LEASE_BRANCH
from anchor_tui.engine.git.repository import checkouts, open_repository
from anchor_tui.engine.git.trunk import find_base, newest
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.lanes import COMPLETED, key_of, split_rel
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.squashes import has_work


@dataclass(frozen=True, slots=True)
class PendingMerge:
    branch: str
    target: str
    ahead: int
    plan_slug: str | None
    completed_plan: bool
    worktree: str | None
    dirty: bool
    plan_lane: str | None
    held: bool  # for testing, by the plan's `## Handoff`
    stale_registry: bool  # only the registry knows that worktree


def pending_merges(project: Project, *, worktrees: bool = True) -> list[PendingMerge]:
    """List completed plans first, then by most commits, then by name.

    Without `worktrees`, skip the slow look at worktrees.
    """
    repo = open_repository(project.root)
    tips = local_branches(repo)
    if not tips:
        return []
    base = find_base(project, repo)
    ours, mainline = base.integration, base.mainline
    trunks = {*TRUNKS, ours.name, mainline.name}
    shared = [n for n in tips if n in {*INTEGRATIONS, ours.name} - {*MAINLINES, mainline.name}]
    others = [name for name in tips if name not in {*trunks, LEASE_BRANCH}]
    live = {name: path for path, name in checkouts(repo).items()} if worktrees else {}
    entries = read_worktree_registry(project).values() if worktrees else ()
    registered = {str(entry.get("branch")): entry.get("path") for entry in entries}
    snapshot, found = Snapshot(project), []
    for names, target in ((shared, mainline), (others, ours)):
        if not names or target.name == "HEAD":
            continue
        onto = newest(repo, target)[1]
        counts = commits_ahead(repo, onto, [tips[name] for name in names])
        for name in filter(lambda name: counts[tips[name]], names):
            places = live.get(name), registered.get(name)
            row = _describe(snapshot, name, target.name, counts[tips[name]], *places)
            # Git counts the commits of a squashed branch as unmerged for ever.
            if not (row.completed_plan and has_work(repo, None, tips[name], onto)):
                found.append(row)
    return sorted(found, key=lambda row: (not row.completed_plan, -row.ahead, row.branch))


def is_held(project: Project, rel: str) -> bool:
    try:
        handoff = Outline(read_text(os.path.join(project.plans, rel))).section("handoff")
    except (AnchorError, FileNotFoundError):
        return False
    return bool(re.search(r"\bhold\b", handoff or "", re.I))


def is_dirty(worktree: str) -> bool:
    """Return whether a worktree has uncommitted changes, other than to plans."""
    if not os.path.exists(os.path.join(worktree, ".git")):
        return False
    return any(".plans/" not in path for path in uncommitted_paths(open_repository(worktree)))


def _describe(
    snapshot: Snapshot, name: str, target: str, ahead: int, live: str | None, noted: str | None
) -> PendingMerge:
    slug = name.partition("/")[2] if name.startswith(BRANCH_PREFIXES) else None
    rels = snapshot.rels(key_of(slug)) if slug else []
    return PendingMerge(
        branch=name,
        target=target,
        ahead=ahead,
        plan_slug=slug,
        completed_plan=any(split_rel(rel)[0] == COMPLETED for rel in rels),
        worktree=live or noted,
        dirty=is_dirty(live) if live else False,
        plan_lane=split_rel(rels[0])[0] if rels else None,
        held=bool(rels) and is_held(snapshot.project, rels[0]),
        stale_registry=bool(noted) and not live,
    )
