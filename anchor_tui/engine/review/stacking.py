"""Put a plan's branch on top of its prerequisites' branches, and keep it there as they change.

Only the plan's own commits are copied, so a commit that a prerequisite has dropped never lands.
"""

import asyncio
import os
from collections.abc import Iterable
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.git.branches import (
    Branch,
    feature_branch,
    find_branch,
    first_branch,
    read_refs,
)
from anchor_tui.engine.git.command import NO_HOOKS, git
from anchor_tui.engine.git.commits import commit_ids
from anchor_tui.engine.git.merge import Merger
from anchor_tui.engine.git.repository import (
    checked_out_in,
    is_ancestor,
    merge_base,
    open_repository,
)
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.locks import LockBusy, locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.edit import add_note
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.stacks import (
    TRUNK,
    Stack,
    own_base,
    read_stacks,
    save_stacks,
    stack_of,
)
from anchor_tui.engine.review.check import run_checks
from anchor_tui.engine.review.evidence import Evidence, branch_names, gather_evidence, plan_branch
from anchor_tui.engine.review.merge import scratch_worktree
from anchor_tui.engine.review.record import OnProgress, open_record
from anchor_tui.engine.review.rework import conflict_notes
from anchor_tui.engine.runs.preflight import is_stacked
from anchor_tui.engine.runs.start import lacks_work
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import list_paths

_FAILURE_CHARACTERS = 3000


class MustWait(Unavailable):
    """A prerequisite is not yet fit to stand on."""


class Branches(NamedTuple):
    """Where the repository's branches were at one moment."""

    refs: dict[str, Branch]
    trunk: str  # the commit that new work starts from

    def tip(self, plan: Plan | None) -> str:
        branch = first_branch(self.refs, *branch_names(plan)) if plan else None
        return branch.commit if branch else ""


def stacking_question(snapshot: Snapshot, plan: Plan) -> str:
    """Return what to ask before a plan is started by hand above work in review, if it can be."""
    dependencies = Dependencies(snapshot)
    unmet = dependencies.unmet(plan)
    is_possible = unmet and all(dependencies.whereabouts(slug) == lanes.REVIEW for slug in unmet)
    if not is_possible or plan.lane not in lanes.READY or is_stacked(snapshot, plan):
        return ""
    return f"Start {plan.slug} on top of {', '.join(unmet)}, which nobody has approved yet?"


def stack_by_hand(snapshot: Snapshot, plan: Plan, *, is_agreed: bool) -> str:
    """Before a run, stack a ready plan if that is agreed, or restack one that was stacked."""
    if plan.lane in lanes.READY and (is_agreed or read_stacks(snapshot.project, plan.key)):
        return asyncio.run(Stacker(snapshot).update(plan))
    return ""


class Stacker:
    """Works from one snapshot. Update prerequisites before their dependents."""

    def __init__(self, snapshot: Snapshot, on_progress: OnProgress | None = None) -> None:
        self._snapshot, self._project = snapshot, snapshot.project
        self._dependencies, self._on_progress = Dependencies(snapshot), on_progress
        self._repo = open_repository(self._project.root)

    def require_free_to_land(self, plan: Plan) -> None:
        """Raise if a prerequisite of a stacked plan has not landed."""
        if unmet := self._unmet(plan):
            where = self._dependencies.whereabouts(unmet[0])
            way_on = "approve that first" if where == lanes.REVIEW else self._why_not(unmet[0])
            raise MustWait(f"{plan.slug} stands on {unmet[0]}, and cannot land before it: {way_on}")

    def read_branches(self) -> Branches:
        return Branches(read_refs(self._repo), find_base(self._project, self._repo).commit)

    def is_current(self, plan: Plan, branches: Branches | None = None) -> bool:
        """Return whether its branch stands on just what it should, and nothing is left to do.

        To ask about many plans, read `branches` once.
        """
        branches, unmet = branches or self.read_branches(), self._unmet(plan)
        stacks = read_stacks(self._project, plan.key)
        if not (stack := stack_of(self._repo, stacks, branches.tip(plan))):
            return not unmet
        tips = {key: branches.tip(self._plan(key)) for key in unmet}
        landed = (tip for key, tip in stack.tips.items() if key not in tips)
        return (
            stack.is_settled
            and tips.items() <= stack.tips.items()
            and all(is_ancestor(self._repo, tip, branches.trunk) for tip in landed)
        )

    async def update(self, plan: Plan, *, must_move: bool = False) -> str:
        """Stack or restack the plan's branch, and say what was done, if anything.

        Moved work that is in review is checked again. After a conflict or a failure, the plan is
        ready again with notes. Raises MustWait.
        """
        try:
            with locked(os.path.join(self._project.stacks, f"{plan.key}.lock"), wait=0):
                if said := await self._settle(plan):  # An earlier update was cut short.
                    return said
                if plan.lane == lanes.REVIEW and not must_move and self.is_current(plan):
                    return ""
                tips = self._tips_to_stand_on(plan)
                if not must_move and self.is_current(plan):
                    return ""
                self._move(plan, tips)
                return await self._settle(plan) or f"stacked on {self._named(tips)}"
        except LockBusy:
            raise MustWait(f"{plan.slug} is being restacked; try again") from None

    def _unmet(self, plan: Plan) -> list[str]:
        return list(map(key_of, self._dependencies.unmet(plan)))

    def _stack(self, plan: Plan, stacks: list[Stack]) -> Stack | None:
        branch = plan_branch(self._repo, plan)
        return stack_of(self._repo, stacks, branch.commit if branch else None)

    def _plan(self, key: str) -> Plan | None:
        return next(map(self._snapshot.plan, self._snapshot.rels(key)), None)

    def _why_not(self, key: str) -> str:
        lane = self._dependencies.whereabouts(key)
        if lane == lanes.DISCARDED:
            return "it was discarded; restore it, or drop the dependency"
        return f"it is in {lane}/" if lane else "no plan has that slug"

    def _tips_to_stand_on(self, plan: Plan) -> dict[str, str]:
        tips = {}
        for key in self._unmet(plan):
            below = self._plan(key)
            if not below or below.lane != lanes.REVIEW:
                raise MustWait(f"{plan.slug} waits on {key}: {self._why_not(key)}")
            evidence = gather_evidence(self._project, below)
            if not (evidence.commit and evidence.checks_passed) or evidence.failure_to_rework:
                raise MustWait(f"{plan.slug} waits on {key}, whose checks have not passed")
            if read_stacks(self._project, key) and not self.is_current(below):
                raise MustWait(f"{plan.slug} waits on {key}, which must be restacked first")
            tips[key] = evidence.commit
        return tips

    def _named(self, keys: Iterable[str]) -> str:
        return (
            ", ".join(filter(None, keys)) or find_base(self._project, self._repo).integration.name
        )

    def _move(self, plan: Plan, tips: dict[str, str]) -> None:
        repo, project = self._repo, self._project
        branch, trunk = plan_branch(repo, plan), find_base(project, repo).commit
        name, old = (branch.name, branch.commit) if branch else (feature_branch(plan.slug), None)
        if holder := checked_out_in(repo, name):
            raise AnchorError(f"{name} cannot be restacked while it is checked out in {holder}")
        stacks = read_stacks(project, plan.key)
        earlier = stack_of(repo, stacks, old)
        self._require_landed(plan, trunk)
        # The trunk is taken in only where it has something that the plan needs, or had before.
        had_more = earlier.tips.keys() - tips.keys() if earlier else old
        if had_more or not tips or len(plan.header.depends_on) > len(tips):
            tips = {**tips, TRUNK: trunk}
        evidence = gather_evidence(project, plan) if old else None
        moved, notes = dict[str, str](), ""
        with scratch_worktree(project, repo, trunk, plan.key) as checkout:
            base = self._join(checkout, plan, tips)
            if old:
                fork = merge_base(repo, old, base)
                # Someone may have brought the new tips in by hand.
                if earlier and (fork != base or is_ancestor(repo, base, earlier.base)):
                    fork = own_base(repo, earlier, old, trunk)
                if fork is None:
                    raise AnchorError(f"{name} shares no history with its prerequisites: rename it")
                if evidence and evidence.foreign:
                    fork = self._above_foreign_commits(evidence, fork)
                moved, notes = self._copy(checkout, fork, old, base, name, self._named(tips))
        stack = Stack(base, tips, moved, secrets_of(project).hide(notes), is_settled=not moved)
        save_stacks(project, plan.key, [*stacks, stack])
        new = next(reversed(moved.values()), base)
        swap = (f"refs/heads/{name}", new, branch.commit if branch and branch.local else "")
        git(repo.top, "update-ref", "-m", "restacked", *swap, config=NO_HOOKS)

    def _above_foreign_commits(self, evidence: Evidence, fork: str) -> str:
        """Return the commit, at or above `fork`, after which all commits are the plan's own."""
        parents = {parent for commit in evidence.foreign for parent in commit.parents}
        newest = [commit.id for commit in evidence.foreign if commit.id not in parents]
        top, *others = git(self._repo.top, "merge-base", "--independent", fork, *newest).split()
        own = {commit.id for commit in evidence.own_commits if len(commit.parents) < 2}
        if others or own & commit_ids(self._repo, [top], [fork]):
            raise AnchorError(
                f"the commits of {evidence.branch} are mixed with others: "
                "separate them with `git rebase --interactive`"
            )
        return top

    def _require_landed(self, plan: Plan, trunk: str) -> None:
        """Raise if a prerequisite is completed without its work, as after a move by hand."""
        for key in set(map(key_of, plan.header.depends_on)) - set(self._unmet(plan)):
            branch = find_branch(self._repo, feature_branch(key))
            if branch and lacks_work(self._repo, trunk, branch.commit):
                raise MustWait(f"{plan.slug} waits on {key}: merge {branch.name}, or delete it")

    def _join(self, checkout: Checkout, plan: Plan, tips: dict[str, str]) -> str:
        """Return a commit that holds all the tips. Raise if they conflict."""
        merger = Merger(checkout)
        joined, *others = git(self._repo.top, "merge-base", "--independent", *tips.values()).split()
        for other in others:
            checkout.start(joined, "", None)
            tree, ours = (merger.combine(other, favour_other=side) for side in (True, False))
            if tree != ours:
                files = list_paths([change.path for change in merger.changes(tree, ours)])
                raise MustWait(f"{plan.slug} waits: what it stands on conflicts in {files}")
            joined = merger.commit(tree, (joined, other), "Merge the work that comes first\n")
        return joined

    def _copy(
        self, checkout: Checkout, fork: str, tip: str, base: str, branch: str, below: str
    ) -> tuple[dict[str, str], str]:
        """Copy the commits after `fork` onto `base`, which wins any conflict. Return any notes."""
        if fork == base:
            return {tip: tip} if tip != base else {}, ""
        repo, merger = self._repo, Merger(checkout)
        commits = git(repo.top, "rev-list", "--reverse", "--first-parent", f"{fork}..{tip}", "--")
        # With `fork` as its only parent, a merge with this commit applies just the work since then.
        checkout.start(merger.commit(tree_of(repo, base), (fork,), "Restack\n"), "", None)
        moved, parent, tree = {}, base, ""
        for commit in commits.split():
            tree = merger.combine(commit, favour_other=False)
            parent = moved[commit] = merger.copy(commit, tree, parent)
        if moved and (ours := merger.combine(tip, favour_other=True)) != tree:
            return moved, conflict_notes(merger, tree, ours, branch, below)
        return moved, ""

    async def _settle(self, plan: Plan) -> str:
        """Finish a restack whose branch has moved: check the work, or hand it back with notes."""
        project, stacks = self._project, read_stacks(self._project, plan.key)
        if not (stack := self._stack(plan, stacks)) or stack.is_settled:
            return ""
        said, notes = f"restacked on {self._named(stack.keys)}", stack.notes
        open_record(project, plan.key, self._on_progress).note(f"{plan.slug}: {said}")
        if plan.lane == lanes.REVIEW and not notes:
            notes = await self._failure(plan)
        if notes:
            mark = f" (restacked at {stack.base[:10]})"
            if mark not in self._snapshot.text(plan):
                summary, _, detail = notes.partition("\n")
                add_note(self._snapshot.path(plan), f"{summary}{mark}\n{detail}", "Review notes")
            if plan.lane == lanes.REVIEW:
                mover = Mover(project, operator_id())
                mover.follow(lanes.NEEDS_WORK, plan.rel, mover.origin_lane(plan.rel))
        stacks[stacks.index(stack)] = stack._replace(is_settled=True, notes="")
        save_stacks(project, plan.key, stacks)
        cause = "a conflict" if stack.notes else "a failing check"
        return f"{said}, with {cause}, so it is ready again" if notes else said

    async def _failure(self, plan: Plan) -> str:
        """Run the checks again, and return notes on the first that fails."""
        evidence = gather_evidence(self._project, plan)
        if evidence.state != "unmerged" or not evidence.checklist.commands:
            return ""
        evidence = await run_checks(self._project, plan, self._on_progress)
        for check in evidence.checks:
            if check.ran_on(evidence.commit) and not check.passed:
                comparison = evidence.comparison(check.command)
                output = comparison.after.output[-_FAILURE_CHARACTERS:] if comparison else ""
                return f"Restacking failed: `{check.command}` {check.result}. Mend that.\n{output}"
        return ""
