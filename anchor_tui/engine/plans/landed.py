"""Find a plan's work in a trunk's history, where another clone may have put it."""

from anchor_tui.engine import cache
from anchor_tui.engine.git.commits import Commit, commit_ids, list_commits
from anchor_tui.engine.git.repository import Repository, merge_base
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.trailers import (
    GREP,
    REVERTS,
    digest,
    goal_id,
    standing_steps,
    step_id,
)
from anchor_tui.engine.project import Project

_CACHE = "landed-steps"
_VERSION = 1


def find_landed(
    project: Project, repo: Repository, trunk: str, slug: str, plan: PlanBody
) -> Commit | None:
    """If the history of `trunk` has every step of the plan, return the newest of their commits."""
    due = {
        step_id(step, plan.steps) for step in plan.steps if not (step.done or step.is_for_person)
    }
    wanted, goals = digest(slug), (goal_id(plan), "")
    rows = (row for row in _marked(project, repo, trunk) if wanted in row[2] or REVERTS in row[2])
    commits = [Commit(commit, "", (), "", time, message) for commit, time, message in rows]
    steps = [
        (commit, trailers.step)
        for commit, trailers in standing_steps(commits)
        if trailers.plan == wanted and trailers.goal in goals
    ]
    return steps[0][0] if due and due <= {step for _, step in steps} else None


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
