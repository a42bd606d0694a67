"""Take a plan over from its run, and hand the work back to a new one."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.files import list_names, read_bytes
from anchor_tui.engine.git.branches import feature_branch, local_tip
from anchor_tui.engine.git.command import NO_HOOKS, GitError, git, try_git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.repository import (
    Repository,
    checked_out_in,
    is_ancestor,
    is_in_commit,
    open_repository,
)
from anchor_tui.engine.git.signing import commit_tree, is_set_to_sign
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.git.worktree import missing_identity
from anchor_tui.engine.journal.events import (
    Committed,
    Ended,
    Event,
    RolledBack,
    Started,
    WorkHandedBack,
)
from anchor_tui.engine.journal.reader import JournalReader, latest_runs, run_file
from anchor_tui.engine.journal.trace import wait_for
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.claims import why_not_take_over
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.trailers import UNFINISHED, Trailers, digest, goal_id
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.by_hand import (
    OpenWorktree,
    find_worktree,
    leave_worktree,
    start_of,
    with_dependencies,
    worktree_for,
)
from anchor_tui.engine.runs.handed_back import (
    HandedBack,
    mark_taken_over,
    read_handed_back,
    save_handed_back,
)
from anchor_tui.engine.runs.launch import hand_back_detached, options_of, stop_run
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.own_worktree import OwnWorktree
from anchor_tui.engine.runs.subject import subject_from_files
from anchor_tui.engine.scope import Gate
from anchor_tui.engine.secrets import is_committed, is_secret_file, secrets_of
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.testfiles import admitting_new_tests

_STOP_SECONDS = 30
_MOST_PATCH_BYTES = 1 << 30


def take_over(mover: Mover, card: Card) -> tuple[Plan, OpenWorktree]:
    """Stop the plan's run, hold the plan as the mover, and open a worktree with the work so far."""
    project, plan = mover.project, card.plan
    board = Board(take_snapshot(project), with_past=False)
    if why := why_not_take_over(card, mover.agent_id, board.title_of):
        raise Unavailable(f"{plan.titled} {why}")
    repo = open_repository(project.root)
    start_of(project, repo, plan)  # It may refuse, which must come before anything is stopped.
    was_held = card.holding.is_held_by(mover.agent_id)
    plan = _hold(mover, _stopped(project, plan))
    start, notes = start_of(project, repo, plan), []
    is_new = not (was_held and find_worktree(project, repo, plan.slug))
    worktree = worktree_for(project, repo, plan.slug, start)
    patch, file = _last_edits(project, repo, plan.slug, start) if is_new else ("", "")
    if patch or worktree.opened_at != start:
        try:
            refused = worktree.rebase(start, patch, _refuser(project, repo, plan))
            notes += ["The model's last edits are here, uncommitted."] if patch else []
            if refused:
                notes.append(f"It may not change {list_paths(refused)}: those are only in {file}.")
        except GitError:
            if not patch:
                raise
            notes.append(f"The model's last edits no longer apply. They are in {file}.")
    if conflicts := worktree.conflicts():
        notes.append(f"Your earlier changes conflict with the run's in {list_paths(conflicts)}.")
    return plan, with_dependencies(project, plan, worktree, " ".join(notes))


def _stopped(project: Project, plan: Plan) -> Plan:
    """Stop any live run, and return the plan as it then is: the run may just have moved it."""
    lease, stale = take_snapshot(project).holding(plan)
    if lease and lease.run and plan.lane == lanes.IN_PROGRESS:
        mark_taken_over(project, lease.run)
        with contextlib.suppress(Unavailable):  # It has just ended by itself.
            if not stale:
                stop_run(project, lease.run)
        wait_for(project, lease.run, _STOP_SECONDS)
    snapshot = take_snapshot(project)
    return snapshot.plan(plan.rel) or snapshot.resolve(plan.slug)


def _hold(mover: Mover, plan: Plan) -> Plan:
    if plan.lane == lanes.IN_PROGRESS:
        mover.recover(plan.rel)
    else:
        mover.move_as_person(plan.rel, lanes.IN_PROGRESS)
    return plan._replace(lane=lanes.IN_PROGRESS)


def _last_events(project: Project, slug: str) -> list[Event]:
    run_id = latest_runs(project).get(slug)
    return JournalReader(project, run_id).read() if run_id else []


def _refuser(project: Project, repo: Repository, plan: Plan) -> Callable[[str], bool]:
    """Tell which files the model may not change. Handing back would add them to the scope."""
    from anchor_tui.engine.runs.preflight import read_plan  # slow to import

    gate = Gate(read_plan(project, take_snapshot(project).text(plan)).scope)
    is_old = partial(is_in_commit, repo, find_base(project, repo).commit)
    gate = admitting_new_tests(gate, is_old, load_settings(project).test_files)
    events = _last_events(project, plan.slug)
    by_hand = {path for e in events if isinstance(e, WorkHandedBack) for path in e.files}
    return lambda path: gate.breaks_role(path) or (gate.breaks_scope(path) and path not in by_hand)


def _last_edits(project: Project, repo: Repository, slug: str, start: str) -> tuple[str, str]:
    """Return, as a patch, what the newest run tried last and did not commit, and its file."""
    run_id = latest_runs(project).get(slug)
    if not run_id:
        return "", ""
    for name in list_names(run_file(project, run_id, "")):
        if name.startswith("left-over-"):  # from a run that was killed
            file = run_file(project, run_id, name)
            return os.fsdecode(read_bytes(file, _MOST_PATCH_BYTES)), file
    events = JournalReader(project, run_id).read()
    if any(isinstance(event, Ended) and event.state == "passed" for event in events):
        return "", ""
    if not any(isinstance(e, WorkHandedBack) for e in events) and read_handed_back(
        project, slug, start
    ):
        return "", ""  # The person has had them already, and no run has started since.
    ends = [e for e in events if isinstance(e, Committed | RolledBack) and e.racer in (None, 1)]
    if not (ends and isinstance(last := ends[-1], RolledBack)):
        return "", ""
    file = run_file(project, run_id, os.path.basename(last.diff))
    # The kept diff is masked, and lacks binary files. It serves where git does not have the tree.
    patch = ("diff-tree", "--patch", "--binary", "--end-of-options", last.onto, last.tree)
    if last.tree and (whole := try_git(repo.top, *patch)):
        return whole + "\n", file
    return secrets_of(project).reveal(os.fsdecode(read_bytes(file, _MOST_PATCH_BYTES))), file


def hand_back(mover: Mover, plan: Plan, registry: str | None = None) -> str:
    """Put the worktree's work on the branch, and start a run that checks it. Return its id."""
    project, snapshot = mover.project, take_snapshot(mover.project)
    if not (plan.lane == lanes.IN_PROGRESS and snapshot.holding(plan).is_held_by(mover.agent_id)):
        raise Unavailable(f"{plan.titled} is not taken over, so there is nothing to hand back")
    mover.recover(plan.rel)  # The lease may have expired.
    repo = open_repository(project.root)
    if worktree := find_worktree(project, repo, plan.slug):
        worktree.let_go_of_branch()
        if worktree.has_changes():
            goal = goal_id(read_body(snapshot.text(plan)))
            _commit(project, plan, worktree, Trailers(digest(plan.slug), UNFINISHED, goal))
    run_id = hand_back_detached(project, plan.rel, registry)
    leave_worktree(project, plan.slug, may_remove=True)
    return run_id


def _commit(project: Project, plan: Plan, worktree: OwnWorktree, trailers: Trailers) -> None:
    repo, branch = worktree.origin, feature_branch(plan.slug)
    if holder := checked_out_in(repo, branch):
        raise AnchorError(f"{branch} is checked out in {holder}: switch away there first")
    tip, start = local_tip(repo, branch), start_of(project, repo, plan)
    if tip and start != worktree.opened_at and not is_ancestor(repo, start, worktree.last_commit):
        worktree.rebase(start)
    worktree.require_whole()
    commit, tree = worktree.last_commit, worktree.tree_of_files()
    if tree != tree_of(repo, commit):
        _refuse_secrets(project, worktree, commit, tree)
        subject = subject_from_files(changed_paths(repo, commit, tree), worktree.diff(commit, tree))
        message = f"{subject}\n\nBy hand. Unfinished, and not checked.\n\n{trailers.text}"
        identity, signed = missing_identity(repo), is_set_to_sign(repo)
        commit = commit_tree(repo, tree, [commit], message, identity, signed=signed)
    earlier = read_handed_back(project, plan.slug, worktree.opened_at)
    files = {*changed_paths(repo, worktree.opened_at, commit), *(earlier.files if earlier else ())}
    save_handed_back(project, plan.slug, HandedBack(commit, tuple(sorted(files))))
    move = (f"refs/heads/{branch}", commit, tip or "")
    git(repo.top, "update-ref", "-m", "anchor-tui", *move, config=NO_HOOKS)
    worktree.settle_on(commit)


def _refuse_secrets(project: Project, worktree: OwnWorktree, commit: str, tree: str) -> None:
    """The uncommitted files include a model's last edits, which may have been refused for this."""
    repo, secrets = worktree.repo, secrets_of(project)
    files = filter(is_secret_file, changed_paths(repo, commit, tree))
    found = [path for path in files if not is_in_commit(repo, commit, path)]
    lines = worktree.diff(commit, tree).split("\n")
    values = secrets.found_in("\n".join(line[1:] for line in lines if line.startswith("+")))
    found += {secrets.hide(value) for value in values if not is_committed(repo.top, value, commit)}
    if found:
        raise AnchorError(
            f"the changes in {worktree.top} hold a secret: {list_paths(found)}\n"
            "take it out, or commit it yourself if it is meant to be shared"
        )


def hand_back_options(
    project: Project, slug: str, agent_id: str, registry: str | None
) -> RunOptions:
    """Return the flags of the plan's last run, for a run on this host under the person's claim."""
    events = _last_events(project, slug)
    options = next((options_of(e) for e in events if isinstance(e, Started)), RunOptions())
    return replace(
        options,
        agent_id=agent_id,
        registry=registry or options.registry,
        allow_assigned=True,
        worktree=None,
        cluster=None,
    )
