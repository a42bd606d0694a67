"""The commit and checkout that a run starts from, and what would make them the wrong ones."""

import os
import re
from collections.abc import Collection, Iterable

from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.git.base import Base, changed_paths, newer_on_mainline
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.repository import (
    Repository,
    checked_out_in,
    feature_branch,
    find_branch,
    merge_base,
    open_repository,
)
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.steps import Work
from anchor_tui.engine.runs.commits import steps_ending
from anchor_tui.engine.runs.gates import Gate, matches
from anchor_tui.engine.runs.job import Job
from anchor_tui.engine.runs.prompting.sources import named_files
from anchor_tui.engine.text import list_paths

_NOT_CODE = (".plans", ".anchor", "**/__pycache__/", "**/.DS_Store")


class FalseStart(Unavailable):
    """This plan cannot run until a person acts. Others can, so a picker goes on to the next."""

    exit_code = Exit.ERROR


def refuse_false_base(
    repo: Repository, base: Base, work: Work, gate: Gate, uncommitted: Collection[str]
) -> None:
    """The model would work on other code than the operator sees."""

    def concerned(paths: Collection[str]) -> list[str]:
        paths = [p for p in paths if not matches(p, _NOT_CODE) and p not in gate.specs]
        if gate.scope:
            return [p for p in paths if matches(p, gate.scope.allowed) and gate.in_scope(p)]
        return named_files("\n".join([work.goal, *(step.text for step in work.steps)]), paths)

    if paths := concerned(uncommitted):
        raise FalseStart(
            f"uncommitted changes in the plan's scope: {list_paths(paths)}\n"
            "a run starts from a commit, so commit or stash them first"
        )
    if paths := concerned(newer_on_mainline(repo, base)):
        mainline, integration = base.mainline.name, base.integration.name
        raise FalseStart(
            f"newer on {mainline} than on {integration}: {list_paths(paths)}\n"
            f"merge {mainline} into {integration} first"
        )


def borrow(repo: Repository, folder: str | None, branch: str) -> Checkout | None:
    """The checkout that `--worktree` names, if the run can safely work in it."""
    other = open_repository(folder) if folder else None
    holder = checked_out_in(repo, branch)
    if holder and holder != (other and other.top) and os.path.isdir(holder):
        raise FalseStart(
            f"{branch} is checked out in {holder}: switch away there, or name it with --worktree"
        )
    if other is None:
        return None
    if other.common_dir != repo.common_dir:
        raise AnchorError(f"{folder} is not a checkout of the repository at {repo.top}")
    checkout = Checkout(other.seen_from(repo.prefix), borrowed=True)
    status = checkout.status()
    if dirty := {*status.staged, *status.modified}:
        raise AnchorError(
            f"uncommitted changes in {other.top}: {list_paths(dirty)}\n"
            "commit or stash them, or leave out --worktree"
        )
    return checkout


def starting_point(repo: Repository, base: Base, branch: str) -> tuple[str | None, str, str]:
    """The branch's tip, the commit to work from, and the commit to measure from."""
    earlier = find_branch(repo, branch)
    if earlier is None:
        return None, base.commit, base.commit
    tip = earlier.commit if earlier.local else None
    fork = merge_base(repo, earlier.commit, base.commit)
    if fork is None:
        raise FalseStart(f"{branch} shares no history with {base.integration.name}: rename it")
    if fork == earlier.commit:  # all of it has been merged
        return tip, base.commit, base.commit
    return tip, earlier.commit, fork


def refuse_missing_dependencies(
    repo: Repository, base: Base, job: Job, slugs: Iterable[str]
) -> None:
    """A plan that was moved to `completed/` by hand may have left its work on its branch."""
    for slug in slugs:
        branch = find_branch(repo, feature_branch(slug), feature_branch(key_of(slug)))
        if branch and all(_lacks(repo, ours, branch.commit) for ours in {base.commit, job.start}):
            raise FalseStart(
                f"{job.slug} depends on {slug}, whose work is not in {base.integration.name}\n"
                f"merge {branch.name} first, or delete it if it is not wanted"
            )


def _lacks(repo: Repository, ours: str, theirs: str) -> bool:
    """Judged by files, since a squash or a rebase brings the work without its commits."""
    fork = merge_base(repo, ours, theirs)
    if fork is None or fork == theirs:
        return False
    work = {path for path in changed_paths(repo, fork, theirs) if not matches(path, _NOT_CODE)}
    return bool(work) and work.isdisjoint(changed_paths(repo, fork, ours))


def refuse_merged_work(repo: Repository, base: Base, job: Job) -> None:
    """A stash or a branch switch can bring back a plan whose branch has been merged."""
    if job.branch_tip and job.start == job.base:
        done = steps_ending(repo, job.slug, job.steps, job.branch_tip)
        if done and all(step.done or step.number in done for step in job.steps):
            raise FalseStart(
                f"every step of {job.slug} is already merged into {base.integration.name}\n"
                f"move the plan to completed/, or delete {job.branch} to have it done again"
            )


def refuse_uncommitted_checks(repo: Repository, job: Job, uncommitted: Collection[str]) -> None:
    """The worktree would lack a file that a check names, or hold an older one than is on show."""
    commands = [*(step.check for step in job.steps), job.verify, job.settings.verify]
    words = re.findall(r"[\w./@+-]+", " ".join(filter(None, commands)))
    named = {form for w in words for form in (w.removeprefix("./"), w.replace(".", "/") + ".py")}

    def matters(path: str) -> bool:
        if try_git(repo.top, "cat-file", "-t", f"{job.start}:{repo.prefix}{path}") is None:
            return not job.settings.setup  # which may supply it
        return not matches(path, _NOT_CODE)

    if paths := list(filter(matters, named.intersection(uncommitted))):
        raise FalseStart(
            f"a check names files whose changes are not committed: {list_paths(paths)}\n"
            "a run starts from a commit, so commit or stash them first"
        )
