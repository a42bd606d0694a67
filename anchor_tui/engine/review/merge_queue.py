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
from anchor_tui.engine.git.repository import Repository, merge_base, open_repository
from anchor_tui.engine.journal.events import LogEntry, MergeLanded, Synthesises
from anchor_tui.engine.journal.reader import REVIEW_FOLDER
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import drop_lease, operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import note_merged
from anchor_tui.engine.plans.stacks import forget_stacks
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.record import OnProgress, open_record, read_record
from anchor_tui.engine.secrets import secrets_of

_LONGEST_WAIT = 24 * 3600


@dataclass(frozen=True, slots=True)
class PendingLanding:
    branch: str
    rel: str | None  # the plan to complete; None for a promotion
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


def complete_merged(
    project: Project,
    repo: Repository,
    rel: str,
    target: str,
    transition: lanes.Transition = lanes.APPROVE,
) -> str:
    """Complete a plan whose work is in `target`, and any plan that it replaces as a synthesis."""
    key = _key(rel)
    for event in read_record(project, key):
        if isinstance(event, Synthesises) and branch_contains(repo, target, event.commit):
            complete_merged(project, repo, event.rel, target, lanes.SUPERSEDE)
    note_merged(project, key)
    completed = complete(project, rel, transition)
    open_record(project, key).record(MergeLanded())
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
        saved = json.loads(read_bytes(_path(project, "landing.json")))
        intent = PendingLanding(
            saved["branch"], saved["rel"], saved["move"] and BranchMove(**saved["move"])
        )
    except FileNotFoundError:
        return None
    # The file was cut short by a power cut. Approving again repairs it.
    except (ValueError, KeyError, TypeError):
        intent = PendingLanding("a branch", None)
    try:
        outcome = _finish(project, intent)
    except AnchorError as error:
        raise AnchorError(f"cannot finish the landing of {intent.branch}: {error}") from None
    clear_pending(project)
    return f"the interrupted landing of {intent.branch} {outcome}"


def _finish(project: Project, intent: PendingLanding) -> str:
    repo, move = open_repository(project.root), intent.move
    undone = "was undone; approve it again"
    if move is None:
        return undone
    if not branch_contains(repo, move.branch, move.new):
        if intent.rel and not os.path.lexists(os.path.join(project.plans, intent.rel)):
            return undone
        try:
            advance(repo, move, plans_to_keep, secrets_of(project).key_variables, resuming=True)
        except Overlap as overlap:
            return f"{undone} ({overlap})"
        except TipMoved:
            # The killed process's git may have finished the move.
            if not branch_contains(repo, move.branch, move.new):
                return undone
    if intent.rel:
        complete_merged(project, repo, intent.rel, move.branch)
    return f"is finished: {move.branch} has it"


def _is_plan(path: str) -> bool:
    folder, name = posixpath.split(path)
    return posixpath.basename(posixpath.dirname(folder)) == ".plans" and lanes.is_plan_name(name)


def _key(path: str) -> str:
    return lanes.key_of(lanes.slug_of(posixpath.basename(path)))


def _path(project: Project, name: str) -> str:
    return os.path.join(project.runs, REVIEW_FOLDER, name)
