"""Everything that a reviewer is shown about a plan, read from git and the journals."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from anchor_tui.engine.commands.hooks.files import HookRules, Hooks, find_hooks
from anchor_tui.engine.config import SETTINGS_FILE, Settings, load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.branches import (
    BRANCH_PREFIXES,
    Branch,
    feature_branch,
    find_branch,
    first_branch,
    read_refs,
)
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.commits import Commit, without_plain_merges
from anchor_tui.engine.git.diff import (
    BranchWork,
    FileChange,
    read_branch_work,
    read_patch,
    sort_patch,
)
from anchor_tui.engine.git.repository import Repository, is_ancestor, is_in_commit, open_repository
from anchor_tui.engine.git.trees import tree_changes
from anchor_tui.engine.git.trunk import Base, find_base
from anchor_tui.engine.journal.events import (
    LandingChosen,
    Synthesises,
)
from anchor_tui.engine.journal.reader import (
    JOURNAL_FILE,
    record_id,
    run_file,
)
from anchor_tui.engine.plans.body import PlanBody, read_body, with_known_files
from anchor_tui.engine.plans.lanes import REVIEW, slug_of, split_rel
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.stacks import own_base, read_stacks, stack_of, stacked_keys
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.delivery import Delivery, read_delivery
from anchor_tui.engine.review.plan_history import PlanHistory, Spend, runs_by_key
from anchor_tui.engine.review.probe_results import ProbedHunk, read_probe
from anchor_tui.engine.review.record import (
    MOST_RETRIES,
    LandingFailure,
    last_failure,
)
from anchor_tui.engine.review.squashes import has_work
from anchor_tui.engine.review.unreviewed import commits_on_trunks, not_the_plans
from anchor_tui.engine.runs.commits import review_steps
from anchor_tui.engine.scope import Gate
from anchor_tui.engine.text import list_paths, one_line
from anchor_tui.engine.verification.checklist import Checklist, checklist_of
from anchor_tui.engine.verification.grade import Verification, assess
from anchor_tui.engine.verification.model import (
    CheckResult,
    Comparison,
    Concern,
    Critique,
    Grade,
    Graded,
    Proof,
)
from anchor_tui.engine.verification.testfiles import admitting_new_tests

# `empty` is a branch with no commits of its own, which is not merged work.
BranchState = Literal["unmerged", "merged", "empty", "no-branch"]
_GENERIC = "that it does what the plan asks: the plan names no files and has no check of its own"


@dataclass(frozen=True, slots=True)
class Evidence(Graded):
    slug: str
    rel: str
    title: str
    state: BranchState
    branch: str  # with no branch, the name that it would have
    commit: str | None  # the tip, which is what is shown: pass it to `approve`
    delivered: str | None  # the commit that a run or an agent handed in
    target: str  # the integration branch's name
    base: str | None  # the commit that the diff is measured from
    stands_on: tuple[str, ...]  # the plans whose unlanded work is in `base`
    commits: tuple[Commit, ...]  # since `base`, parents first
    foreign: tuple[Commit, ...]  # those of them that are not this plan's work
    is_merged_on_remote: bool  # as last fetched
    trunk_notes: tuple[str, ...]
    files: tuple[FileChange, ...]
    grade: Grade
    checklist: Checklist
    checks: tuple[CheckResult, ...]
    proof: Proof | None  # None unless the checks were compared with `base`
    proved_by: tuple[str, ...]  # the commands that fail without the change
    findings: tuple[Concern, ...]  # about the checks; `concerns.concerns` adds the rest
    closing_words: tuple[str, ...]  # the executor's, one for each commit
    changed_tests: tuple[str, ...]  # which the diff shows first
    generic: bool  # with no scope and no check of its own, any harmless change would pass
    unchecked: tuple[str, ...]  # what no command checked on `commit`, a sentence each
    flagged: tuple[str, ...]  # tests and checked files that changed with no scope declared
    outside_scope: tuple[str, ...]
    hidden_characters: tuple[str, ...]  # files that gain characters which leave no mark
    critic: Critique | None
    delivery: Delivery | None  # an outside agent's own account
    decisions: tuple[str, ...]  # that the worker took alone
    spend: Spend  # of all the plan's runs
    failure: LandingFailure | None  # the last failed landing of `commit`
    retries_left: int
    choice: LandingChosen  # as a person left it; `message.landing_of` says what follows
    squashes_by_default: bool
    can_fast_forward: bool
    probed: tuple[ProbedHunk, ...]  # empty unless this change has been probed

    def comparison(self, command: str) -> Comparison | None:
        return (
            next((c for c in self.proof.comparisons if c.command == command), None)
            if self.proof
            else None
        )

    @property
    def destination(self) -> str:
        """Where it would land, and what must land first."""
        return self.target + (f", after {', '.join(self.stands_on)}" if self.stands_on else "")

    @property
    def own_commits(self) -> list[Commit]:
        foreign = set(self.foreign)
        return [commit for commit in self.commits if commit not in foreign]

    @property
    def has_moved(self) -> bool:
        """Whether the branch has changed since it was delivered."""
        return self.delivered not in (None, self.commit)

    @property
    def has_failed_check(self) -> bool:
        return any(check.ran_on(self.commit) and not check.passed for check in self.checks)

    @property
    def failure_to_rework(self) -> LandingFailure | None:
        """The failed landing, if another attempt or a synthesis can help."""
        can_help = self.state == "unmerged" and self.failure and self.failure.needs_rework
        return self.failure if can_help else None

    def require_failure(self) -> LandingFailure:
        if not self.failure_to_rework:
            raise AnchorError(
                f"no conflict or red check is on record for {self.slug}: approve it first"
            )
        return self.failure_to_rework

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
    trunk: Base
    branches: dict[str, Branch | None]  # by the plan's rel
    work: dict[str, BranchWork]  # by tip
    settings: Settings
    runs: dict[str, list[str]]  # by the plan's key
    stacked: set[str]  # plans' keys
    hooks: Hooks | None
    on_trunks: set[str]  # the commits that the base lacks, and that a trunk has or once had


def review_queue(project: Project) -> list[Plan]:
    """List the plans in review, in board order."""
    return Snapshot(project).lane(REVIEW)


def queue_evidence(
    project: Project, plans: list[Plan]
) -> list[tuple[Plan, Evidence | AnchorError]]:
    """Gather the evidence for each plan. An error for one plan does not hide the others."""
    if not plans:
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


def sources_of(project: Project, plans: list[Plan]) -> list[str]:
    """List the files and folders that these plans' evidence is read from, apart from git's."""
    runs = [run for found in runs_by_key(project, plans).values() for run in found]
    runs += [record_id(plan.key) for plan in plans]
    return [
        *(project.runs, project.path(SETTINGS_FILE), os.path.join(project.records, "deliveries")),
        project.stacks,
        *(project.path(".plans", plan.rel) for plan in plans),
        *(run_file(project, run, JOURNAL_FILE) for run in runs),
    ]


def _read_shared(project: Project, plans: list[Plan]) -> _Shared:
    repo = open_repository(project.root)
    trunk = find_base(project, repo)
    tips = read_refs(repo) if plans[1:] else read_refs(repo, *branch_names(plans[0]))
    branches = {plan.rel: first_branch(tips, *branch_names(plan)) for plan in plans}
    work = read_branch_work(repo, trunk.commit, (b.commit for b in branches.values() if b))
    runs = runs_by_key(project, plans)
    settings, hooks, on_trunks = load_settings(project), None, set[str]()
    if any(one.commits for one in work.values()):
        hooks, on_trunks = find_hooks(repo), commits_on_trunks(repo, trunk)
    return _Shared(
        repo, trunk, branches, work, settings, runs, stacked_keys(project), hooks, on_trunks
    )


def _gather(project: Project, plan: Plan, shared: _Shared) -> Evidence:
    repo, trunk, settings = shared.repo, shared.trunk, shared.settings
    branch = shared.branches[plan.rel]
    tip = branch.commit if branch else None
    work = shared.work[tip] if tip else BranchWork(None, [], {}, [], [])
    stacks = read_stacks(project, plan.key) if plan.key in shared.stacked else []
    unlanded = []
    if tip and (stack := stack_of(repo, stacks, tip)):
        if own_base(repo, stack, tip, trunk.commit) == stack.base != work.base:
            work = read_branch_work(repo, stack.base, [tip])[tip]
        unlanded = [k for k in stack.keys if not is_ancestor(repo, stack.tips[k], trunk.commit)]
    base, commits, files = work.base, work.trees, work.files
    if branch and base is None:
        raise AnchorError(f"{branch.name} shares no history with {trunk.integration.name}")
    paths = [file.path for file in files]
    body = with_known_files(body_of(project, plan), lambda: paths)
    history = PlanHistory(project, plan, shared.runs[plan.key])
    delivery = read_delivery(project, plan.slug)
    handed_in = [c for c in (delivery.commit if delivery else None, history.commit) if c]
    own_commits = set(commits.values())  # with those that they were copied from, when restacked
    for older, newer in zip(stacks, reversed(stacks), strict=True):
        handed_in += [older.moved[commit] for commit in handed_in if commit in older.moved]
        own_commits |= {old for old, new in newer.moved.items() if new in own_commits}
    given = history.options.get("verify")
    checklist = checklist_of(body, settings, [given.strip() if isinstance(given, str) else None])
    checks = history.checks(checklist.commands, commits, tip)
    tree = next((tree for tree, commit in commits.items() if commit == tip), None)
    proof = history.proof(checklist.commands, tree, base)
    # Before there were proofs, only the run's last words told that its checks rewrote files.
    objection = history.unchecked_because if history.commit == tip and not proof else ""
    if proof and proof.rewrote:
        objection = f"the last checks rewrote {list_paths(proof.rewrote)}"
    has_own_scope = bool(history.options.get("scope_spec")) and history.commit == tip
    verification = assess(
        tip,
        changed=paths,
        steps=body.steps + review_steps(body, checklist.of_project),
        checklist=checklist,
        checks=checks,
        proof=proof,
        is_scoped=body.scope is not None or has_own_scope,
        checks_rewrote_files=bool(objection),
    )
    unchecked = _unchecked(verification, body, tip, objection)
    prose = [one_line(criterion)[:500] for criterion in body.criteria]
    failure, gate = last_failure(history.record), Gate(None if has_own_scope else body.scope)
    is_old = partial(is_in_commit, shared.repo, base or "")
    gate = admitting_new_tests(gate, is_old, settings.test_files)
    delivered = tip if tip in handed_in else next(iter(handed_in), None)
    state = "empty" if unlanded and base == tip else _state(repo, branch, base, history.commit)
    is_in = partial(has_work, repo, branch, delivered)
    # A trunk that has not moved since the branch began cannot have its work.
    is_possible = state == "no-branch" or (state == "unmerged" and base != trunk.commit)
    if is_possible and not unlanded and is_in(trunk.commit, base):
        state = "merged"
    remote = trunk.integration.on_remote
    may_be_on_remote = state == "merged" or (state == "unmerged" and trunk.has_diverged)
    replaced = (slug_of(split_rel(e.rel)[1]) for e in history.record if isinstance(e, Synthesises))
    slugs = [plan.slug, plan.key, *replaced]
    foreign = not_the_plans(work.commits, slugs, history.bases, shared.on_trunks)
    by_hand = history.changed_by_hand().intersection(paths)
    return Evidence(
        slug=plan.slug,
        rel=plan.rel,
        title=plan.label,
        state=state,
        branch=branch.name if branch else feature_branch(plan.slug),
        commit=tip,
        delivered=delivered,
        target=trunk.integration.name,
        base=base,
        stands_on=tuple(unlanded),
        commits=tuple(work.commits),
        foreign=tuple(without_plain_merges(repo, foreign)),
        is_merged_on_remote=bool(remote and may_be_on_remote and is_in(remote)),
        trunk_notes=trunk.notes,
        files=tuple(files),
        grade=verification.grade,
        checklist=checklist,
        checks=checks,
        proof=proof,
        proved_by=verification.proved_by,
        findings=(
            *verification.obstacles,
            *(
                Concern("unchecked", text if text[0] == "`" else f"no command checked {text}")
                for text in unchecked
                if text != objection
            ),
            *([Concern("unchecked", objection)] if objection in unchecked else []),
            *verification.remarks,
            *([Concern("reverted", "it landed, and was reverted")] if history.is_reverted else []),
            *([Concern("by-hand", f"a person worked on {list_paths(by_hand)}")] if by_hand else []),
            *_changes_to_hooks(repo, shared.hooks, base, tip),
            *(Concern("unchecked-prose", f"no command checked: {text}") for text in prose),
        ),
        closing_words=tuple(history.closing_words(own_commits)),
        changed_tests=verification.changed_tests,
        generic=verification.generic,
        unchecked=(*unchecked, *prose),
        flagged=verification.flagged,
        outside_scope=tuple(path for path in paths if not gate.in_scope(path)),
        hidden_characters=tuple(work.hiding),
        critic=history.critique(),
        delivery=delivery,
        decisions=(*(delivery.decisions if delivery else ()), *history.decisions()),
        spend=history.spend(),
        failure=failure if failure and failure.commit == tip else None,
        retries_left=max(MOST_RETRIES - history.retries, 0),
        choice=history.landing_choice(own_commits),
        squashes_by_default=settings.squash,
        can_fast_forward=base == trunk.commit,
        probed=tuple(read_probe(project, plan.key, base, tip)),
    )


def diff_text(project: Project, evidence: Evidence, *paths: str) -> str:
    """Return the diff of the commit shown, for all files or those named.

    Changes to existing tests come first. It may hold escape codes.
    """
    if not (evidence.base and evidence.commit):
        return ""
    names = [f":(literal){path}" for path in paths]
    patch = read_patch(project.root, evidence.base, evidence.commit, "--", *names)
    if not evidence.changed_tests:
        return patch
    repo = open_repository(project.root)
    return sort_patch(patch, lambda path: repo.relative(path) not in evidence.changed_tests)


def plan_branch(repo: Repository, plan: Plan) -> Branch | None:
    return find_branch(repo, *branch_names(plan))


def branch_names(plan: Plan) -> list[str]:
    own = [feature_branch(plan.slug), feature_branch(plan.key)]
    others = (p + name.removeprefix("feature/") for p in BRANCH_PREFIXES for name in own)
    return [*own, *others]


def body_of(project: Project, plan: Plan) -> PlanBody:
    try:
        return read_body(read_text(project.path(".plans", plan.rel)))
    except FileNotFoundError:
        raise AnchorError(f"{plan.rel} is no longer there; someone else has moved it") from None


def _state(
    repo: Repository, branch: Branch | None, base: str | None, made: str | None
) -> BranchState:
    if branch is None:
        return "no-branch"
    if base != branch.commit:
        return "unmerged"
    # Ancestry cannot tell a merged branch from one that was never committed to.
    log = try_git(repo.top, "reflog", "show", "--format=%gs", f"refs/heads/{branch.name}", "--")
    last = (log or "").partition("\n")[0]
    was_worked_on = last.startswith(("commit", "cherry-pick", "revert", "am:", "anchor-tui"))
    return "merged" if was_worked_on or made == branch.commit else "empty"


def _changes_to_hooks(
    repo: Repository, hooks: Hooks | None, base: str | None, tip: str | None
) -> Iterator[Concern]:
    if not (hooks and base and tip and base != tip):
        return
    if paths := HookRules(repo, hooks, base).undoing(tree_changes(repo, base, tip)):
        yield Concern("changed-hooks", f"it changes what git's hooks do: {list_paths(paths)}")


def _unchecked(
    verification: Verification, body: PlanBody, tip: str | None, run_objection: str
) -> tuple[str, ...]:
    """Say, a sentence each, what no command has shown about the tip."""
    found = [
        f"`{check.command}` {check.result if check.ran_on(tip) else 'has not run on this commit'}"
        for check in verification.not_passed
    ]
    found += [f"step {s.label}: {one_line(s.task)[:200]}" for s in verification.unchecked_steps]
    if run_objection and not found:
        found.append(run_objection)
    if verification.ignores_the_goal:
        found.append(_GENERIC)
    prose = (step for step in body.steps if step.criterion)
    return (*found, *(f"step {s.label} asks for: {one_line(s.criterion)[:200]}" for s in prose))
