"""Land a branch: merge and check it in a scratch worktree, and only then move the target."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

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
from anchor_tui.engine.review.record import (
    LandingFailed,
    LandingFailure,
    OnProgress,
    open_record,
)
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import journalled_runner
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.checklist import Checklist
from anchor_tui.engine.verification.model import Proof

_EVIDENCE_CHARACTERS = 4000
_MOST_TRIES = 3


@dataclass(frozen=True, slots=True)
class Merge:
    branch: str
    commit: str
    target: str
    message: str
    checklist: Checklist
    needs_proof: bool = False  # the commit has not been compared with its base yet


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
        key: str,
        merge: Merge,
        tell: OnProgress | None,
        *,
        is_shared: bool,
    ) -> None:
        """`is_shared` is for the integration branch, whose commits nobody can amend any more."""
        self._is_shared = is_shared
        self._project, self._repo, self._merge = project, repo, merge
        self._settings, self.secrets = load_settings(project), secrets_of(project)
        self.journal = open_record(project, key, tell, self.secrets)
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
        commits, message = f"{self._onto}..{merge.commit}", f"{merge.message}\n"
        # Other people's commits are never rewritten, so a signed merge vouches for unsigned ones.
        is_fast_forward = is_ancestor(self._repo, self._onto, merge.commit) and (
            not checkout.signs or are_all_signed(self._repo, commits)
        )
        if hooks := find_hooks(self._repo):
            project, settings = self._project, self._settings
            runner = await prepared_runner(project, checkout, settings, self.journal)
            judge = HookRunner(project, runner, hooks, settings, merge.branch, self._onto)
            landing = LandingHooks(judge, self.journal, self._onto, merge.commit)
            try:
                await (landing.judge_whole_change() if self._is_shared else landing.judge_commits())
                if not is_fast_forward:
                    message = await landing.judge_merge(tree, message)
            except LandingRefused as refusal:
                raise self.failed(
                    "hook", str(refusal), refusal.output, needs_amending=refusal.needs_amending
                ) from None
        parents = (self._onto, merge.commit)
        tip = merge.commit if is_fast_forward else merger.commit(tree, parents, message)
        checkout.start(tip, "", None)
        return tip

    def _merged_tree(self, merger: Merger) -> str:
        merge = self._merge
        try:
            return merger.merge(merge.commit)
        except GitError as error:
            if files := merger.conflicts():
                summary = f"{merge.branch} conflicts with {merge.target} in {list_paths(files)}"
                raise self.failed(
                    "conflict", summary, merger.conflict_text(), tuple(files)
                ) from None
            raise self.failed("hook", f"git refused to merge {merge.branch}", str(error)) from None
        finally:
            merger.abandon()

    async def check(self, checkout: Checkout) -> None:
        checklist, settings = self._merge.checklist, self._settings
        if not checklist.commands:
            return
        runner = await prepared_runner(self._project, checkout, settings, self.journal)
        checker = Checker(self._project, runner, self.journal, settings, checklist, self._onto)
        tree, results, rewrote = tree_of(self._repo, checkout.head), {}, set[str]()
        for command in checklist.commands:
            outcome, results[command], rewritten = await checker.check_and_undo(command, tree)
            rewrote.update(rewritten)
            if not checker.has_passed(command, tree):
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
        self.journal.record(event)
        failure = LandingFailure(**event.fields(), time=time.time())
        return LandingFailed(failure)


def land(
    project: Project,
    repo: Repository,
    merge: Merge,
    *,
    key: str,
    rel: str | None,
    find_target: Callable[[], tuple[Branch, str]],
    still_wanted: Callable[[], object],
    on_progress: OnProgress | None,
) -> tuple[str, Proof | None]:
    """Merge, check, and move the target branch. Return its new tip, and any proof asked for.

    Call this under `merge_queue_lock`. `find_target` returns the branch and the commit to merge
    with. `still_wanted` raises if the approval no longer holds.
    """
    trial = TrialMerge(project, repo, key, merge, on_progress, is_shared=rel is None)

    async def attempt() -> str:
        target, onto = find_target()
        if merge_base(repo, onto, merge.commit) is None:
            raise AnchorError(f"{merge.branch} shares no history with {merge.target}: rebase it")
        merge_queue.save_pending(project, merge_queue.PendingLanding(merge.branch, rel))
        with scratch_worktree(project, repo, onto, key) as checkout:
            merged = await trial.merge(checkout)
            move = BranchMove(target.name, target.commit if target.local else None, merged)
            # Refuse now if we can, since the checks may take long.
            require_can_advance(repo, move, merge_queue.plans_to_keep)
            await trial.check(checkout)
        still_wanted()
        merge_queue.save_pending(project, merge_queue.PendingLanding(merge.branch, rel, move))
        advance(repo, move, merge_queue.plans_to_keep, trial.secrets.key_variables)
        return merged

    try:
        tip = _retry_if_tip_moves(lambda: asyncio.run(attempt()))
    except Overlap as overlap:
        merge_queue.clear_pending(project)
        raise trial.failed("overlap", str(overlap), "", overlap.files) from None
    except Exception:
        merge_queue.clear_pending(project)
        raise
    try:
        trial.journal.note(f"{merge.target} is now at {tip[:7]}")
        if rel:
            merge_queue.complete_merged(project, repo, rel, merge.target)
    except OSError as error:
        raise AnchorError(
            f"{merge.target} has {merge.branch}, but that could not be recorded: {explain(error)}\n"
            "mend that, and the next `anchor-tui review` finishes it"
        ) from None
    merge_queue.clear_pending(project)
    return tip, trial.proof


def _retry_if_tip_moves(attempt: Callable[[], str]) -> str:
    """Repeat the merge and its checks if the target branch moved meanwhile."""
    for _ in range(_MOST_TRIES - 1):
        try:
            return attempt()
        except TipMoved:
            continue
    return attempt()
