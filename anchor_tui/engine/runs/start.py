"""The commit that a run starts from, and what makes it the wrong one."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.files import list_names
from anchor_tui.engine.git.branches import feature_branch, find_branch, require_free_name
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.repository import (
    Repository,
    is_ancestor,
    merge_base,
)
from anchor_tui.engine.git.trunk import Base, newer_on_mainline
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.stacks import Stack, own_base, stack_of
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.commits import (
    steps_ending,
)
from anchor_tui.engine.runs.spec import RunSpec
from anchor_tui.engine.scope import Gate, matches, named_files
from anchor_tui.engine.text import list_paths

_NOT_CODE = (".plans", ".anchor", "**/__pycache__/", "**/.DS_Store")


class CannotRun(Unavailable):
    """This plan cannot run until a person acts. A picker goes on to the next plan."""

    exit_code = Exit.ERROR


def refuse_stale_base(
    repo: Repository, base: Base, work: PlanBody, gate: Gate, uncommitted: Collection[str]
) -> None:
    """Raise if files in the plan's scope have changes that the run's base lacks."""

    def concerned(paths: Collection[str]) -> list[str]:
        paths = [p for p in paths if not matches(p, _NOT_CODE) and p not in gate.specs]
        if gate.scope:
            return [p for p in paths if matches(p, gate.scope.allowed) and gate.in_scope(p)]
        return named_files("\n".join([work.goal, *(step.text for step in work.steps)]), paths)

    if paths := concerned(uncommitted):
        raise CannotRun(
            f"uncommitted changes in the plan's scope: {list_paths(paths)}\n"
            "a run starts from a commit, so commit or stash them first"
        )
    if paths := concerned(newer_on_mainline(repo, base)):
        mainline, integration = base.mainline.name, base.integration.name
        raise CannotRun(
            f"newer on {mainline} than on {integration}: {list_paths(paths)}\n"
            f"merge {mainline} into {integration} first"
        )


def starting_point(
    repo: Repository, base: Base, branch: str, stacks: list[Stack]
) -> tuple[str | None, str, str]:
    """Return the branch's tip, the commit to work from, and the commit to measure from."""
    earlier = find_branch(repo, branch)
    if not (earlier and earlier.local):
        try:
            require_free_name(repo, branch)
        except AnchorError as error:
            raise CannotRun(str(error)) from None
    if earlier is None:
        return None, base.commit, base.commit
    tip = earlier.commit if earlier.local else None
    stack = stack_of(repo, stacks, earlier.commit)
    if stack and stack.notes:
        raise CannotRun(f"the restacking of {branch} was cut short: `run` or `up` finishes it")
    fork = own_base(repo, stack, earlier.commit, base.commit)
    if fork is None:
        raise CannotRun(f"{branch} shares no history with {base.integration.name}: rename it")
    if fork == earlier.commit and is_ancestor(repo, fork, base.commit):  # It is all merged.
        return tip, base.commit, base.commit
    return tip, earlier.commit, fork


def refuse_shared_branch(project: Project, slug: str) -> None:
    """Raise if another plan has the better claim to this one's branch, as `a-b` has over `a b`."""
    branch, is_under_way = feature_branch(slug), False
    rivals = []
    for lane in (*lanes.READY, lanes.IN_PROGRESS, lanes.REVIEW):
        for name in filter(lanes.is_plan_name, list_names(os.path.join(project.plans, lane))):
            if (other := lanes.slug_of(name)) == slug:
                is_under_way |= lane == lanes.IN_PROGRESS
            elif feature_branch(other) == branch:
                rivals.append((lane, other))
    for lane, other in rivals:
        if lane not in lanes.READY or not (is_under_way or branch == f"feature/{slug}"):
            raise CannotRun(f"the plans {slug!r} and {other!r} would share {branch}: rename one")


def refuse_missing_dependencies(
    repo: Repository, base: Base, spec: RunSpec, slugs: Iterable[str]
) -> None:
    """Raise if a completed dependency is not merged, as after a move by hand."""
    for slug in slugs:
        branch = find_branch(repo, feature_branch(slug), feature_branch(key_of(slug)))
        if branch and all(
            lacks_work(repo, ours, branch.commit) for ours in {base.commit, spec.start}
        ):
            raise CannotRun(
                f"{spec.slug} depends on {slug}, whose work is not in {base.integration.name}\n"
                f"merge {branch.name} first, or delete it if it is not wanted"
            )


def lacks_work(repo: Repository, ours: str, theirs: str) -> bool:
    """Return whether `ours` lacks the work of `theirs`. Compares files, to allow for a squash."""
    fork = merge_base(repo, ours, theirs)
    if fork is None or fork == theirs:
        return False
    work = {path for path in changed_paths(repo, fork, theirs) if not matches(path, _NOT_CODE)}
    return bool(work) and work.isdisjoint(changed_paths(repo, fork, ours))


def refuse_merged_work(repo: Repository, base: Base, spec: RunSpec) -> None:
    """Raise if all the steps are merged, as when a branch switch restores a finished plan."""
    if spec.branch_tip and spec.start == spec.base:
        done = steps_ending(repo, spec.slug, spec.steps, spec.branch_tip)
        if done and all(step.done or step.number in done for step in spec.steps):
            raise CannotRun(
                f"every step of {spec.slug} is already merged into {base.integration.name}\n"
                f"move the plan to completed/, or delete {spec.branch} to have it done again"
            )


def refuse_uncommitted_checks(
    repo: Repository, spec: RunSpec, uncommitted: Collection[str]
) -> None:
    """Raise if a check names a file with uncommitted changes, which the worktree lacks."""
    words = re.findall(r"[\w./@+-]+", " ".join(spec.checklist.commands))
    named = {form for w in words for form in (w.removeprefix("./"), w.replace(".", "/") + ".py")}

    def is_installed(path: str) -> bool:
        """Dependencies are borrowed, whether or not the project has git ignore them."""
        folders = Path(repo.top, repo.prefix, path).parents[: path.count("/")]
        return any(f.name == "node_modules" or (f / "pyvenv.cfg").exists() for f in folders)

    def matters(path: str) -> bool:
        if try_git(repo.top, "cat-file", "-t", f"{spec.start}:{repo.prefix}{path}") is None:
            return not (spec.settings.setup or is_installed(path))  # Setup may supply it.
        return not matches(path, _NOT_CODE)

    if paths := list(filter(matters, named.intersection(uncommitted))):
        raise CannotRun(
            f"a check names files whose changes are not committed: {list_paths(paths)}\n"
            "a run starts from a commit, so commit or stash them first"
        )
