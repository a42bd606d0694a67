"""All that a reviewer is shown about a plan. Reads git and journals, and changes nothing."""

import os
from dataclasses import dataclass
from typing import Literal

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.base import Base, find_base
from anchor_tui.engine.git.branch_work import BranchWork, read_branch_work
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.repository import (
    Branch,
    Repository,
    branch_tips,
    feature_branch,
    find_branch,
    first_branch,
    open_repository,
)
from anchor_tui.engine.git.tree import FileChange
from anchor_tui.engine.plans.lanes import REVIEW
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.plans.steps import Work, read_work
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.delivery import Delivery, read_delivery
from anchor_tui.engine.review.history import Check, Critique, History, Spend, runs_by_key
from anchor_tui.engine.review.merges import BRANCH_PREFIXES
from anchor_tui.engine.review.record import MOST_RETRIES, Failure, last_failure
from anchor_tui.engine.runs.gates import Gate
from anchor_tui.engine.runs.suspects import suspect_files
from anchor_tui.engine.settings import Settings, load_settings
from anchor_tui.engine.text import one_line

# `empty` is a branch with no commits of its own, which is not merged work.
State = Literal["unmerged", "merged", "empty", "no-branch"]
_GENERIC = "that it does what the plan asks: the plan names no files and has no check of its own"


@dataclass(frozen=True, slots=True)
class Evidence:
    slug: str
    rel: str
    title: str
    state: State
    branch: str  # with no branch, the name that it would have
    commit: str | None  # the tip, which is what is shown: pass it to `approve`
    delivered: str | None  # the commit that a run or an agent handed in
    target: str  # the integration branch's name
    base: str | None  # the commit that the diff is measured from
    files: tuple[FileChange, ...]
    verified: bool  # every check passed on `commit`, and every step has one
    checks: tuple[Check, ...]
    generic: bool  # with no scope and no check of its own, any harmless change would pass
    unchecked: tuple[str, ...]  # what no command checked on `commit`, a sentence each
    flagged: tuple[str, ...]  # tests and checked files that changed with no scope declared
    outside_scope: tuple[str, ...]
    critic: Critique | None
    delivery: Delivery | None  # an outside agent's own account
    decisions: tuple[str, ...]  # that the worker took alone
    spend: Spend  # of all the plan's runs
    failure: Failure | None  # the last failed landing of `commit`
    retries_left: int

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)


@dataclass(frozen=True, slots=True)
class _Shared:
    """What is the same for every plan, read once for a whole queue."""

    repo: Repository
    integration: Base
    branches: dict[str, Branch | None]  # by the plan's rel
    work: dict[str, BranchWork]  # by tip
    settings: Settings
    runs: dict[str, list[str]]  # by the plan's key


def review_queue(project: Project) -> list[Plan]:
    """In board order."""
    return Snapshot(project).lane(REVIEW)


def queue_evidence(project: Project) -> list[tuple[Plan, Evidence | AnchorError]]:
    """For the whole queue. One bad plan must not hide the rest."""
    if not (plans := review_queue(project)):
        return []
    try:
        shared = _read_shared(project, plans)
    except AnchorError as error:
        return [(plan, error) for plan in plans]

    def gather(plan: Plan) -> tuple[Plan, Evidence | AnchorError]:
        try:
            return plan, _gather(project, plan, shared)
        except AnchorError as error:
            return plan, error

    return list(map(gather, plans))


def gather_evidence(project: Project, plan: Plan) -> Evidence:
    return _gather(project, plan, _read_shared(project, [plan]))


def _read_shared(project: Project, plans: list[Plan]) -> _Shared:
    repo = open_repository(project.root)
    integration = find_base(repo)
    tips = branch_tips(repo) if plans[1:] else branch_tips(repo, *_branch_names(plans[0]))
    branches = {plan.rel: first_branch(tips, *_branch_names(plan)) for plan in plans}
    work = read_branch_work(repo, integration.commit, (b.commit for b in branches.values() if b))
    runs = runs_by_key(project, plans)
    return _Shared(repo, integration, branches, work, load_settings(project), runs)


def _gather(project: Project, plan: Plan, shared: _Shared) -> Evidence:
    repo, integration, settings = shared.repo, shared.integration, shared.settings
    work = work_of(project, plan)
    branch = shared.branches[plan.rel]
    tip = branch.commit if branch else None
    base, commits, files = shared.work[tip] if tip else BranchWork(None, {}, [])
    if branch and base is None:
        raise AnchorError(f"{branch.name} shares no history with {integration.integration.name}")
    paths = [file.path for file in files]
    history = History(project, plan, shared.runs[plan.key])
    delivery = read_delivery(project, plan.slug)
    handed_in = [c for c in (delivery.commit if delivery else None, history.commit) if c]
    commands = checks_of(work, settings)
    checks = history.checks(commands, commits, tip)
    unchecked = _unchecked(work, checks, history, tip, settings)
    failure = last_failure(history.record)
    gate = Gate(work.scope)
    generic = work.scope is None and [check.command for check in checks] == [settings.verify]
    return Evidence(
        slug=plan.slug,
        rel=plan.rel,
        title=plan.label,
        state=_state(repo, branch, base, history.commit),
        branch=branch.name if branch else feature_branch(plan.slug),
        commit=tip,
        delivered=tip if tip in handed_in else next(iter(handed_in), None),
        target=integration.integration.name,
        base=base,
        files=tuple(files),
        verified=bool(files and checks) and not unchecked,
        checks=checks,
        generic=generic,
        unchecked=(*unchecked, *[_GENERIC] * generic, *_left_to_the_eye(work)),
        flagged=suspect_files(paths, commands) if work.scope is None else (),
        outside_scope=tuple(path for path in paths if not gate.in_scope(path)),
        critic=history.critique(),
        delivery=delivery,
        decisions=(*(delivery.decisions if delivery else ()), *history.decisions()),
        spend=history.spend(),
        failure=failure if failure and failure.commit == tip else None,
        retries_left=max(MOST_RETRIES - history.retries, 0),
    )


def diff_text(project: Project, evidence: Evidence, *paths: str) -> str:
    """The unified diff of the commit shown, for all files or those named. Not yet made literal."""
    if not (evidence.base and evidence.commit):
        return ""
    names = [f":(literal){path}" for path in paths]
    arguments = ("-r", "-M", "--patch", evidence.base, evidence.commit, "--", *names)
    patch = git(project.root, "diff-tree", *arguments, config=("core.quotePath=false",))
    return os.fsencode(patch).decode(errors="backslashreplace") + "\n" * bool(patch)


def plan_branch(repo: Repository, plan: Plan) -> Branch | None:
    return find_branch(repo, *_branch_names(plan))


def _branch_names(plan: Plan) -> list[str]:
    own = [feature_branch(plan.slug), feature_branch(plan.key)]
    others = (p + name.removeprefix("feature/") for p in BRANCH_PREFIXES for name in own)
    return [*own, *others]


def work_of(project: Project, plan: Plan) -> Work:
    try:
        return read_work(read_text(project.path(".plans", plan.rel)))
    except FileNotFoundError:
        raise AnchorError(f"{plan.rel} is no longer there; someone else has moved it") from None


def checks_of(work: Work, settings: Settings) -> list[str]:
    """The plan's commands, then the project's."""
    return list(dict.fromkeys(filter(None, [*(s.check for s in work.steps), settings.verify])))


def _state(repo: Repository, branch: Branch | None, base: str | None, made: str | None) -> State:
    if branch is None:
        return "no-branch"
    if base != branch.commit:
        return "unmerged"
    # Ancestry cannot tell a merged branch from one that was never committed to.
    log = try_git(repo.top, "reflog", "show", "--format=%gs", f"refs/heads/{branch.name}", "--")
    last = (log or "").partition("\n")[0]
    was_worked_on = last.startswith(("commit", "cherry-pick", "revert", "am:", "anchor-tui"))
    return "merged" if was_worked_on or made == branch.commit else "empty"


def _unchecked(
    work: Work, checks: tuple[Check, ...], history: History, tip: str | None, settings: Settings
) -> list[str]:
    """Why the tip is not verified."""
    found = []
    for check in checks:
        if check.commit is None or check.commit != tip:
            found.append(f"`{check.command}` has not run on this commit")
        elif check.result != "passed":
            found.append(f"`{check.command}` {check.result}")
    own = {step.check for step in work.steps}
    if not settings.verify and all(check.command in own for check in checks):
        bare = (step for step in work.steps if not step.check)
        found += [f"step {step.label}: {one_line(step.task)[:200]}" for step in bare]
    if not found and history.commit == tip and history.doubt:
        found.append(history.doubt)
    return found


def _left_to_the_eye(work: Work) -> list[str]:
    prose = (step for step in work.steps if step.criterion)
    return [f"step {step.label} asks for: {one_line(step.criterion)[:200]}" for step in prose]
