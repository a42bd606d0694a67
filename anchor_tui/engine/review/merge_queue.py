"""The merge queue: one landing at a time, with a record that lets a killed one be recovered.

The app imports this as it starts, so keep it quick to import.
"""

import contextlib
import json
import os
import posixpath
import time
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass

import msgspec

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.files import (
    read_bytes,
    remove_file,
    replace_file,
    require_space,
    require_writable,
)
from anchor_tui.engine.git.branches import local_tip
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.git.merge import BranchMove, Overlap, TipMoved, advance
from anchor_tui.engine.git.repository import Repository, is_ancestor, merge_base, open_repository
from anchor_tui.engine.journal.events import LogEntry, MergeLanded, Reverted, Synthesises
from anchor_tui.engine.journal.reader import REVIEW_FOLDER
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import drop_lease, operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import forget_merged, note_merged
from anchor_tui.engine.plans.stacks import forget_stacks
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.record import OnProgress, open_record, read_record
from anchor_tui.engine.secrets import secrets_of

_LONGEST_WAIT = 24 * 3600


@dataclass(frozen=True, slots=True)
class PlanLanding:
    """One plan's part in a move of the trunk."""

    rel: str
    commit: str = ""  # the approved one
    before: str = ""  # the trunk without this part, and with it
    after: str = ""
    reopening: BranchMove | None = None  # for a revert: gives the plan's branch its work again


@dataclass(frozen=True, slots=True)
class PendingLanding:
    branch: str  # or several, in words
    plans: tuple[PlanLanding, ...] = ()  # none for a promotion
    move: BranchMove | None = None  # set once the merge has passed its checks


def recover_landing(project: Project) -> str | None:
    """Finish or undo a landing whose process died, and say which."""
    if not os.path.exists(_path(project, "landing.json")):
        return None
    try:
        with locked(_path(project, "lock"), wait=0):
            return _recover(project)
    except LockBusy:
        return None  # It is alive.
    except (AnchorError, OSError) as error:
        return explain(error)


@contextlib.contextmanager
def merge_queue_lock(
    project: Project, on_progress: OnProgress | None = None, wait: float = _LONGEST_WAIT
) -> Iterator[None]:
    """Wait for our turn in the merge queue, which is shared between processes."""
    moved_between = (os.path.join(project.plans, lane) for lane in (lanes.REVIEW, lanes.COMPLETED))
    require_writable(project.runs, *moved_between)
    require_space(project.root)
    exclude_our_files(project.root)
    if on_progress and is_locked(_path(project, "lock")):
        on_progress(LogEntry(time.time(), "info", "waiting for another landing"))
    with locked(_path(project, "lock"), wait):
        _recover(project)
        yield


def save_pending(project: Project, intent: PendingLanding) -> None:
    replace_file(_path(project, "landing.json"), json.dumps(asdict(intent)).encode())


def clear_pending(project: Project) -> None:
    remove_file(_path(project, "landing.json"))


def branch_contains(repo: Repository, branch: str, commit: str) -> bool:
    tip = local_tip(repo, branch)
    return tip is not None and merge_base(repo, tip, commit) == commit


def move_plans(project: Project, repo: Repository, pending: PendingLanding) -> None:
    """Once the trunk has moved, complete or reopen its plans. This can be repeated."""
    assert pending.move
    for one in pending.plans:
        if one.reopening:
            _reopen(project, repo, one.rel, one.reopening)
        else:
            landed = MergeLanded(one.commit, one.before, one.after)
            complete_merged(project, repo, one.rel, pending.move.branch, landed=landed)


def _reopen(project: Project, repo: Repository, rel: str, move: BranchMove) -> None:
    # The branch goes first, or the plan would be in review with nothing to merge.
    with contextlib.suppress(TipMoved):  # by an earlier try, or by a person since
        advance(repo, move, plans_to_keep, secrets_of(project).key_variables, resuming=True)
    open_record(project, _key(rel)).record(Reverted(move.new))
    forget_merged(project, _key(rel))
    if os.path.lexists(os.path.join(project.plans, rel)):
        Mover(project, operator_id()).follow(lanes.REVERT, rel, lanes.REVIEW)


def complete_merged(
    project: Project,
    repo: Repository,
    rel: str,
    target: str,
    transition: lanes.Transition = lanes.APPROVE,
    landed: MergeLanded | None = None,
) -> str:
    """Complete a plan whose work is in `target`, and any plan that it replaces as a synthesis."""
    key = _key(rel)
    # After a squash, only the approved commit holds the other plan's.
    holder = landed.commit if landed and landed.commit else f"refs/heads/{target}"
    for event in read_record(project, key):
        if isinstance(event, Synthesises) and is_ancestor(repo, event.commit, holder):
            complete_merged(project, repo, event.rel, target, lanes.SUPERSEDE)
    note_merged(project, key)
    completed = complete(project, rel, transition)
    open_record(project, key).record(landed or MergeLanded())
    forget_stacks(project, key)
    return completed


def complete(project: Project, rel: str, transition: lanes.Transition = lanes.APPROVE) -> str:
    """Move a plan to `completed/`, unless the merge or an earlier try has already done so."""
    name = lanes.split_rel(rel)[1]
    if os.path.lexists(os.path.join(project.plans, rel)):
        Mover(project, operator_id()).follow(transition, rel, lanes.COMPLETED)
    if not os.path.lexists(os.path.join(project.plans, held := f"{lanes.IN_PROGRESS}/{name}")):
        drop_lease(project, held)
    drop_lease(project, rel)
    return f"{lanes.COMPLETED}/{name}"


def require_room(project: Project, plan: Plan, lane: str) -> None:
    if os.path.lexists(os.path.join(project.plans, lane, plan.name)):
        raise AnchorError(f"cannot move {plan.rel}: {lane}/{plan.name} already exists; rename one")


def plans_to_keep(changed: Collection[str], dirty: Collection[str]) -> set[str]:
    """Return the plan files that a merge must not touch, because they have since moved."""
    moved = {_key(path) for path in dirty if _is_plan(path)}
    return {path for path in changed if _is_plan(path) and _key(path) in moved}


def _recover(project: Project) -> str | None:
    try:
        intent = _read_pending(project)
    except FileNotFoundError:
        return None
    # The file was cut short by a power cut. Approving again repairs it.
    except (ValueError, AttributeError, TypeError):
        intent = PendingLanding("a branch")
    try:
        outcome = _finish(project, intent)
    except AnchorError as error:
        raise AnchorError(f"cannot finish the landing of {intent.branch}: {error}") from None
    clear_pending(project)
    return f"the interrupted landing of {intent.branch} {outcome}"


def _read_pending(project: Project) -> PendingLanding:
    saved = json.loads(read_bytes(_path(project, "landing.json")))
    if rel := saved.pop("rel", None):  # Version 0.1.0 landed one plan at a time.
        saved["plans"] = [{"rel": rel}]
    return msgspec.convert(saved, PendingLanding)


def _finish(project: Project, intent: PendingLanding) -> str:
    repo, move = open_repository(project.root), intent.move
    undone = "was undone; approve it again"
    if move is None:
        return undone
    if not branch_contains(repo, move.branch, move.new):
        if not all(os.path.lexists(os.path.join(project.plans, one.rel)) for one in intent.plans):
            return undone
        try:
            advance(repo, move, plans_to_keep, secrets_of(project).key_variables, resuming=True)
        except Overlap as overlap:
            return f"{undone} ({overlap})"
        except TipMoved:
            # The killed process's git may have finished the move.
            if not branch_contains(repo, move.branch, move.new):
                return undone
    move_plans(project, repo, intent)
    return f"is finished: {move.branch} has it"


def _is_plan(path: str) -> bool:
    folder, name = posixpath.split(path)
    return posixpath.basename(posixpath.dirname(folder)) == ".plans" and lanes.is_plan_name(name)


def _key(path: str) -> str:
    return lanes.key_of(lanes.slug_of(posixpath.basename(path)))


def _path(project: Project, name: str) -> str:
    return os.path.join(project.runs, REVIEW_FOLDER, name)
