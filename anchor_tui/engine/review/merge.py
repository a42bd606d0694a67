"""Land branches: merge and check them in a scratch worktree, and only then move the target."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from anchor_tui.engine.commands.hooks.files import find_hooks
from anchor_tui.engine.commands.hooks.runner import HookRunner
from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.commands.worktree import WorktreeRunner
from anchor_tui.engine.config import Settings, load_settings
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.branches import Branch
from anchor_tui.engine.git.command import GitError
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.git.merge import (
    BranchMove,
    Merger,
    Overlap,
    TipMoved,
    advance,
    require_can_advance,
)
from anchor_tui.engine.git.pool import pool_folder, pooled_checkout
from anchor_tui.engine.git.repository import Repository, is_ancestor, merge_base, refuse_git_crypt
from anchor_tui.engine.git.signing import are_all_signed, is_set_to_sign
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.journal.events import FailureKind, MergeFailed, Proved
from anchor_tui.engine.journal.reader import record_id
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue
from anchor_tui.engine.review.hooks import LandingHooks, LandingRefused
from anchor_tui.engine.review.merge_queue import PendingLanding, PlanLanding
from anchor_tui.engine.review.record import (
    LandingFailed,
    LandingFailure,
    OnProgress,
    open_record,
)
from anchor_tui.engine.review.unreviewed import record_approval
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import journalled_runner
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.checklist import Checklist
from anchor_tui.engine.verification.model import Proof

_EVIDENCE_CHARACTERS = 4000
_MOST_TRIES = 3
_BATCH_RECORD = ".batch"  # no plan has this key


@dataclass(frozen=True, slots=True)
class NewCommit:
    """One commit that lands in place of a merge: a squash, or a revert."""

    changes: tuple[tuple[str, str], ...]  # each from an old commit to a new one
    author: str = ""  # a commit whose author it takes
    other_messages: tuple[str, ...] = ()  # to try if a hook refuses the first
    # For a revert: takes the trunk before and after, and returns the move of the plan's branch.
    reopening: Callable[[str, str], BranchMove] | None = None


@dataclass(frozen=True, slots=True)
class Merge:
    key: str  # of the record
    rel: str | None  # the plan; None for a promotion
    branch: str
    commit: str
    target: str
    message: str
    checklist: Checklist
    is_edited: bool = False  # a person wrote the message, so it is used and never replaced
    new_commit: NewCommit | None = None
    needs_proof: bool = False  # the commit has not been compared with its base yet
    fixed_tests: frozenset[str] = frozenset()  # which must pass, though the target fails them


class NotRecorded(AnchorError):
    """The target has moved, but its plans have not."""


@contextlib.contextmanager
def scratch_worktree(
    project: Project, repo: Repository, commit: str, key: str
) -> Iterator[Checkout]:
    refuse_git_crypt(repo)
    exclude_our_files(project.root)
    pool = pool_folder(project, load_settings(project).worktrees_dir)
    note = open_record(project, key).note
    with pooled_checkout(project, pool, repo, commit, note, record_id(key)) as checkout:
        checkout.signs = is_set_to_sign(repo)
        checkout.start(commit, "", None)
        checkout.wait_for_index()
        yield checkout


async def prepared_runner(
    project: Project, checkout: Checkout, settings: Settings, journal: Journal
) -> WorktreeRunner:
    mechanism = await choose_mechanism(settings.sandbox)
    runner = journalled_runner(checkout, project.root, settings, mechanism, journal)
    await runner.prepare()
    return runner


class TrialMerge:
    def __init__(
        self,
        project: Project,
        repo: Repository,
        merge: Merge,
        tell: OnProgress | None,
        *,
        is_alone: bool,
    ) -> None:
        """A failure goes on the plan's record only if it was alone: another may be to blame."""
        self._project, self._repo, self._merge = project, repo, merge
        self._is_recorded = is_alone and not (merge.new_commit and merge.new_commit.reopening)
        self._settings, self.secrets = load_settings(project), secrets_of(project)
        self.journal = open_record(project, merge.key, tell, self.secrets)
        self._onto = ""
        self.proof: Proof | None = None

    async def merge(self, checkout: Checkout) -> str:
        """Merge into the checkout's commit, and return the result. Raises LandingFailed."""
        merge, merger = self._merge, Merger(checkout)
        self._onto = checkout.head
        self.journal.note(f"merging {merge.branch} with {merge.target} at {self._onto[:7]}")
        merger.abandon()
        tree = self._merged_tree(merger)
        checkout.roll_back()
        try:
            if merge.new_commit:
                tip = await self._new_commit(checkout, tree, merge.new_commit)
            else:
                tip = await self._merge_commit(checkout, tree)
        except LandingRefused as refusal:
            raise self.failed(
                "hook", str(refusal), refusal.output, needs_amending=refusal.needs_amending
            ) from None
        checkout.start(tip, "", None)
        return tip

    async def _merge_commit(self, checkout: Checkout, tree: str) -> str:
        merge, message = self._merge, f"{self._merge.message}\n"
        if is_ancestor(self._repo, merge.commit, self._onto):  # An earlier branch brought it.
            return self._onto
        # Other people's commits are never rewritten, so a signed merge vouches for unsigned ones.
        is_fast_forward = (
            not merge.is_edited
            and is_ancestor(self._repo, self._onto, merge.commit)
            and (not checkout.signs or are_all_signed(self._repo, f"{self._onto}..{merge.commit}"))
        )
        if hooks := await self._hooks(checkout, merge.commit):
            # Nobody can amend the commits of the integration branch any more.
            await (hooks.judge_commits() if merge.rel else hooks.judge_whole_change())
            if not is_fast_forward:
                message = await hooks.judge_merge(tree, message, is_edited=merge.is_edited)
        if is_fast_forward:
            return merge.commit
        return Merger(checkout).commit(tree, (self._onto, merge.commit), message)

    async def _new_commit(self, checkout: Checkout, tree: str, new: NewCommit) -> str:
        merger, message = Merger(checkout), self._merge.message
        if tree == tree_of(self._repo, self._onto):
            return self._onto
        if hooks := await self._hooks(checkout, tree):
            message = await hooks.judge_new_commit(tree, message, new.other_messages)
        if new.author:
            commit = merger.copy(new.author, tree, self._onto, message)
        else:
            commit = merger.commit(tree, [self._onto], message)
        record_approval(self._project, [commit])
        return commit

    async def _hooks(self, checkout: Checkout, tip: str) -> LandingHooks | None:
        if not (hooks := find_hooks(self._repo)):
            return None
        project, settings = self._project, self._settings
        runner = await prepared_runner(project, checkout, settings, self.journal)
        judge = HookRunner(project, runner, hooks, settings, self._merge.branch, self._onto)
        return LandingHooks(judge, self.journal, self._onto, tip)

    def _merged_tree(self, merger: Merger) -> str:
        merge, new = self._merge, self._merge.new_commit
        try:
            return merger.apply(new.changes) if new else merger.merge(merge.commit)
        except GitError as error:
            if files := merger.conflicts():
                summary = f"{merge.branch} conflicts with {merge.target} in {list_paths(files)}"
                raise self.failed(
                    "conflict", summary, merger.conflict_text(), tuple(files)
                ) from None
            raise self.failed("hook", f"git refused to merge {merge.branch}", str(error)) from None
        finally:
            merger.abandon()

    async def check(self, checkout: Checkout, onto: str) -> None:
        """Check the checkout's commit. Tests that `onto` already fails may be excused."""
        checklist, settings, self._onto = self._merge.checklist, self._settings, onto
        if not checklist.commands:
            return
        runner = await prepared_runner(self._project, checkout, settings, self.journal)
        checker = Checker(self._project, runner, self.journal, settings, checklist, onto)
        tree, results, rewrote = tree_of(self._repo, checkout.head), {}, set[str]()
        for command in checklist.commands:
            outcome, results[command], rewritten = await checker.check_and_undo(command, tree)
            rewrote.update(rewritten)
            is_unfixed = not self._merge.fixed_tests.isdisjoint(results[command].failing_tests)
            if is_unfixed or not checker.has_passed(command, tree):
                # A missing file or module may be one that the branch should have brought.
                refusals = [denial for denial in outcome.denials if not denial.missing_name]
                await checker.refuse_environment_fault(outcome, refusals)
                summary = (
                    f"`{command}` {outcome.result.failure} on the merge with {self._merge.target}"
                )
                output = results[command].output[-_EVIDENCE_CHARACTERS:]
                raise self.failed("check", summary, output.lstrip("\n"))
        if self._merge.needs_proof:
            self.proof = await checker.prove(tree, results, rewrote)
            self.journal.record(Proved(self.proof))

    def failed(
        self,
        kind: FailureKind,
        summary: str,
        output: str,
        files: tuple[str, ...] = (),
        needs_amending: bool = False,
    ) -> LandingFailed:
        """Record the failure, and return the error to raise."""
        output = self.journal.secrets.hide(output.encode(errors="replace").decode())
        output = output.rstrip()[:_EVIDENCE_CHARACTERS]
        event = MergeFailed(
            kind,
            summary,
            output,
            files,
            commit=self._merge.commit,
            onto=self._onto,
            needs_amending=needs_amending,
        )
        if self._is_recorded:
            self.journal.record(event)
        failure = LandingFailure(**event.fields(), time=time.time())
        return LandingFailed(failure)


def land(
    project: Project,
    repo: Repository,
    merges: Sequence[Merge],
    *,
    find_target: Callable[[], tuple[Branch, str]],
    still_wanted: Callable[[], object],
    on_progress: OnProgress | None,
) -> tuple[list[str], Proof | None]:
    """Merge each in turn, check the result once, and move the target branch: all, or none.

    Return the target's tip after each, and any proof asked for. Call this under
    `merge_queue_lock`. `find_target` returns the branch and the commit to merge with.
    `still_wanted` raises if an approval no longer holds.
    """
    is_alone = len(merges) == 1
    trials = [TrialMerge(project, repo, one, on_progress, is_alone=is_alone) for one in merges]
    whole = merges[0] if is_alone else _combined(merges)
    trial = trials[0] if is_alone else TrialMerge(project, repo, whole, on_progress, is_alone=False)
    tips: list[str] = []

    async def attempt() -> PendingLanding:
        target, onto = find_target()
        for merge in merges:
            if merge_base(repo, onto, merge.commit) is None:
                raise AnchorError(
                    f"{merge.branch} shares no history with {merge.target}: rebase it"
                )
        merge_queue.save_pending(project, PendingLanding(whole.branch))
        with scratch_worktree(project, repo, onto, whole.key) as checkout:
            tips[:] = [await one.merge(checkout) for one in trials]
            move = BranchMove(target.name, target.commit if target.local else None, tips[-1])
            # Refuse now if we can, since the checks may take long.
            require_can_advance(repo, move, merge_queue.plans_to_keep)
            await trial.check(checkout, onto)
        still_wanted()
        parts = map(_part, merges, [onto, *tips], tips)
        pending = PendingLanding(whole.branch, tuple(filter(None, parts)), move)
        merge_queue.save_pending(project, pending)
        advance(repo, move, merge_queue.plans_to_keep, trial.secrets.key_variables)
        return pending

    try:
        pending = _retry_if_tip_moves(lambda: asyncio.run(attempt()))
    except Overlap as overlap:
        merge_queue.clear_pending(project)
        raise trial.failed("overlap", str(overlap), "", overlap.files) from None
    except Exception:
        merge_queue.clear_pending(project)
        raise
    try:
        trial.journal.note(f"{whole.target} is now at {tips[-1][:7]}")
        merge_queue.move_plans(project, repo, pending)
    except (OSError, AnchorError) as error:
        raise NotRecorded(
            f"{whole.target} has {whole.branch}, but that could not be recorded: {explain(error)}\n"
            "mend that, and the next `anchor-tui review` finishes it"
        ) from None
    merge_queue.clear_pending(project)
    return tips, trial.proof


def _combined(merges: Sequence[Merge]) -> Merge:
    """Stand for several merges, with each of their commands once."""
    own = tuple(command for merge in merges for command in merge.checklist.own)
    return replace(
        merges[-1],
        key=_BATCH_RECORD,
        branch=list_paths([merge.branch for merge in merges]),
        checklist=replace(merges[-1].checklist, of_steps=(), of_plan=own),
        needs_proof=False,
        fixed_tests=frozenset().union(*(merge.fixed_tests for merge in merges)),
    )


def _part(merge: Merge, before: str, after: str) -> PlanLanding | None:
    if merge.rel is None:
        return None
    reopening = merge.new_commit.reopening if merge.new_commit else None
    move = reopening(before, after) if reopening else None
    return PlanLanding(merge.rel, merge.commit, before, after, move)


def _retry_if_tip_moves(attempt: Callable[[], PendingLanding]) -> PendingLanding:
    """Repeat the merge and its checks if the target branch moved meanwhile."""
    for _ in range(_MOST_TRIES - 1):
        try:
            return attempt()
        except TipMoved:
            continue
    return attempt()
