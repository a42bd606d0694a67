"""Find a plan's work in a trunk's history, where another clone may have put it."""

import os

from anchor_tui.engine import cache
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.branches import feature_branch, local_tip
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.commits import Commit, commit_ids, list_commits
from anchor_tui.engine.git.edits import is_reverted
from anchor_tui.engine.git.repository import Repository, merge_base, open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import PlanBody, read_body
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.trailers import (
    GREP,
    REVERTS,
    digest,
    goal_id,
    standing_steps,
    step_id,
)
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project

_CACHE = "landed-steps"
_VERSION = 1


class AlreadyLanded(LostRace):
    """The trunk has the plan's work, so the plan can be completed."""

    is_news = True


def refuse_landed(project: Project, rel: str) -> None:
    """Raise if a ready plan's work is on the trunk, as last fetched."""
    lane, name = lanes.split_rel(rel)
    if lane not in lanes.READY:
        return
    try:
        plan, slug = read_body(read_text(os.path.join(project.plans, rel))), lanes.slug_of(name)
        repo = open_repository(project.root)
        base = find_base(project, repo)
    except (FileNotFoundError, AnchorError):  # What needs these will report it.
        return
    if plan.review_notes and local_tip(repo, feature_branch(slug)):  # More is wanted of it here.
        return
    tips = {base.source: base.commit}
    if base.has_diverged and (upstream := base.integration.upstream):
        tips[upstream.name] = upstream.commit
    for branch, tip in tips.items():
        commit = find_landed(project, repo, tip, slug, plan)
        if commit and not _is_wanted_again(project, rel, commit, tip):
            found = f"{branch} already has the work of {slug}, at {commit.id[:10]}"
            if tip != base.commit:
                raise Unavailable(f"{found}; pull it")
            raise AlreadyLanded(
                f"{found}, so the plan is completed; to have it done again, `plan move` it back"
            )


def _is_wanted_again(project: Project, rel: str, work: Commit, trunk: str) -> bool:
    """Return whether a person has made the plan ready again since, with us or with git."""
    key = lanes.key_of(lanes.slug_of(os.path.basename(rel)))
    events = (event for event in Snapshot(project).events if event.key == key)
    if any(event.source == lanes.COMPLETED and event.time > work.time for event in events):
        return True
    since = ("--ancestry-path", "--no-renames", "--diff-filter=A", f"{work.id}..{trunk}")
    path = f":(literal).plans/{rel}"
    return bool(git(project.root, "log", "--no-show-signature", "--format=%H", *since, "--", path))


def find_landed(
    project: Project, repo: Repository, trunk: str, slug: str, plan: PlanBody
) -> Commit | None:
    """If the history of `trunk` has every step of the plan, return the newest of their commits."""
    due = {
        step_id(step, plan.steps) for step in plan.steps if not (step.done or step.is_for_person)
    }
    steps = _steps_of(project, repo, trunk, slug, plan)
    if not (due and due <= {step for _, step in steps}):
        return None
    work = list_commits(repo, [commit.id for commit, _ in steps], [], "--no-walk")
    return None if is_reverted(repo, trunk, work) else steps[0][0]


def standing_work(
    project: Project, repo: Repository, trunk: str, slug: str, plan: PlanBody
) -> list[Commit]:
    """Return the commits of `trunk` that name the plan and are not reverted, oldest first."""
    order = [commit.id for commit, _ in _steps_of(project, repo, trunk, slug, plan)]
    commits = list_commits(repo, order, [], "--no-walk") if order else []
    return sorted(commits, key=lambda commit: -order.index(commit.id))


def _steps_of(
    project: Project, repo: Repository, trunk: str, slug: str, plan: PlanBody
) -> list[tuple[Commit, str]]:
    """Return each commit with a step's id, newest first."""
    wanted, goals = digest(slug), (goal_id(plan), "")
    rows = (row for row in _marked(project, repo, trunk) if wanted in row[2] or REVERTS in row[2])
    commits = [Commit(commit, "", (), "", time, message) for commit, time, message in rows]
    return [
        (commit, trailers.step)
        for commit, trailers in standing_steps(commits)
        if trailers.plan == wanted and trailers.goal in goals
    ]


def _marked(project: Project, repo: Repository, trunk: str) -> list[tuple[str, int, str]]:
    """Return the id, time and message of each step and revert, oldest first.

    A long history takes seconds to search, so only commits that are new since last time are.
    """
    seen: str
    rows: list[tuple[str, int, str]]
    seen, rows = cache.load(project.root, _CACHE, _VERSION) or ("", [])
    if seen == trunk:
        return rows
    if not (seen and merge_base(repo, seen, trunk)):  # It may no longer exist.
        seen, rows = "", []
    elif gone := commit_ids(repo, [seen], [trunk]):
        rows = [row for row in rows if row[0] not in gone]
    commits = list_commits(repo, [trunk], [seen] if seen else [], *GREP)
    rows += [(commit.id, commit.time, commit.message) for commit in commits]
    cache.store(project.root, _CACHE, _VERSION, (trunk, rows))
    return rows
