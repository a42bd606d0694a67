"""Worktrees for runs. They are reused, since a new one costs seconds in a large repository."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file, read_bytes, remove_file, replace_file
from anchor_tui.engine.git.checkout import DETACHED, Checkout
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import Repository, open_repository, worktrees_locked
from anchor_tui.engine.git.state import without_caches
from anchor_tui.engine.git.takeover import Takeover
from anchor_tui.engine.locks import LockBusy, locked
from anchor_tui.engine.project import Project, folders_upward


@contextlib.contextmanager
def pooled_checkout(
    project: Project,
    repo: Repository,
    commit: str,
    on_note: Callable[[str], None],
    run_id: str = "",
) -> Iterator[Checkout]:
    """Lock a clean worktree on a detached HEAD, making one at `commit` if none is free.

    If the run dies, whoever comes next puts what it left into the folder of `run_id`.
    """
    for number in itertools.count(1):
        # No agent's safe id has an `@`, so the two kinds of worktree cannot meet.
        path = os.path.join(os.path.realpath(project.worktrees), f"run@{number}")
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(locked(f"{path}.lock", wait=0))
            except LockBusy:
                continue
            is_new = not os.path.lexists(path)
            if is_new:
                with worktrees_locked(repo):
                    # --force takes over the record of a worktree whose folder was deleted.
                    flags = ("--quiet", "--force", "--detach", "--no-checkout")
                    git(repo.top, "worktree", "add", *flags, path, commit)
            checkout = _open(repo, path)
            if checkout and _make_ready(project, checkout, path, on_note):
                replace_file(checkout.sign_of_life, os.fsencode(run_id))
                held.callback(checkout.show_life)
                held.callback(checkout.wait_until_settled)
                yield checkout
                return
            if is_new:
                raise AnchorError(f"git made {path}, but does not know it as a worktree")
            on_note(f"left {os.path.relpath(path, project.root)} alone: it holds other work")


def why_needed(repo: Repository, path: str) -> str:
    """Why a pooled worktree, whose lock the caller holds, must stay. Empty if it may go."""
    if (checkout := _open(repo, path)) is None:
        return "belongs to another repository"
    try:
        status = checkout.status()
        if status.dirty:
            return "has uncommitted work"
        if status.branch != DETACHED or _has_own_commits(checkout):
            return "holds someone's branch or commits"
        # Git would delete ignored files without a word.
        others = without_caches(checkout.root, status.ignored) or checkout.strays.kept
        return "holds files that git does not track" if others else ""
    except (AnchorError, OSError):
        return "cannot be read"


def _open(repo: Repository, path: str) -> Checkout | None:
    try:
        found = open_repository(path)
    except AnchorError:
        return None
    # In a copied project, the worktrees still belong to the original.
    if (found.top, found.common_dir) != (path, repo.common_dir):
        return None
    return Checkout(found.seen_from(repo.prefix))


def _make_ready(
    project: Project, checkout: Checkout, path: str, on_note: Callable[[str], None]
) -> bool:
    """False if a person may have left something here, which nothing may destroy."""
    if not checkout.is_filled and os.listdir(path) == [".git"]:
        try:
            checkout.fill()
        except (AnchorError, OSError):
            shutil.rmtree(path)  # Half filled, it would pass for someone's work.
            raise
        return True
    try:
        status = checkout.status()
        if status.branch != DETACHED or _has_own_commits(checkout):
            return False
        if status.dirty and not _reclaim(project, checkout, status.dirty, on_note):
            return False
    except (AnchorError, OSError):
        return False
    checkout.strays.look(status)
    return True


def _has_own_commits(checkout: Checkout) -> bool:
    """Whether someone has since committed here, to no branch."""
    head = os.path.join(checkout.git_dir, "HEAD")
    if _last_change(head) <= _last_change(checkout.sign_of_life):
        return False
    return not git(checkout.root, "for-each-ref", "--count=1", "--contains=HEAD")


def _reclaim(
    project: Project, checkout: Checkout, dirty: set[str], on_note: Callable[[str], None]
) -> bool:
    """We hold the lock, so the last run is over. What is no newer than its end was its own."""
    run_id = os.fsdecode(read_bytes(checkout.sign_of_life))
    ended = _last_change(checkout.sign_of_life)
    for path in dirty:
        for place in _all_under(os.path.join(checkout.root, path)):
            # A patch cannot hold a nested repository.
            if _last_change(place) > ended or os.path.basename(place) == ".git":
                return False
    if not run_id:
        return False
    name = f"left-over-{os.path.basename(checkout.git_dir)}-{ended}.diff"
    patch = os.path.join(project.runs, run_id, name)
    remove_file(os.path.join(checkout.git_dir, "index.lock"))
    Takeover(checkout).salvage(lambda diff: create_file(patch, os.fsencode(diff)))
    on_note(f"a dead run's unfinished work is kept in {os.path.relpath(patch, project.root)}")
    return True


def _all_under(place: str) -> Iterator[str]:
    yield place
    if not os.path.islink(place):
        for folder, folders, files in os.walk(place):
            yield from (os.path.join(folder, name) for name in (*folders, *files))


def _last_change(place: str) -> int:
    """For a deleted file, the folder that held it tells."""
    return os.lstat(next(filter(os.path.lexists, folders_upward(place)))).st_ctime_ns
