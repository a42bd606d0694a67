"""Worktrees for runs. They are reused, since a new one costs seconds in a large repository.

A pool lies outside its project, where the project's tools do not find it and it does not find the
project's files. Beside each `run@N` are its lock, and a folder for what it has borrowed or cached.
"""

import contextlib
import filecmp
import glob
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator

from anchor_tui.engine.config import SETTINGS_FILE
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import (
    create_file,
    make_folder,
    read_bytes,
    remove_file,
    remove_tree,
    replace_file,
)
from anchor_tui.engine.git.command import NO_HOOKS, git
from anchor_tui.engine.git.repository import Repository, has_gone, safe_name, worktrees_locked
from anchor_tui.engine.git.untracked import last_change, without_caches
from anchor_tui.engine.git.worktree import DETACHED, Checkout
from anchor_tui.engine.locks import LockBusy, locked
from anchor_tui.engine.project import (
    POOL_OWNER,
    POOLED_PREFIX,
    Project,
    folders_upward,
    is_within,
    pool_owner,
    user_dir,
)

IN_USE = "a run is live"
_ORPHAN_SECONDS = 2  # for a git that has outlived its killed run to finish
_LEFT_CLEAN = "left-clean"  # a file in a worktree's data folder, written when a run releases it


def pool_folder(project: Project, worktrees_dir: str | None) -> str:
    """Return this user's pool for the project. `worktrees_dir` is the setting of that name."""
    digest = hashlib.sha256(os.fsencode(f"{os.getuid()}:{project.root}")).hexdigest()[:8]
    name = f"{safe_name(os.path.basename(project.root))[:24]}-{digest}"
    parent = project.path(os.path.expanduser(worktrees_dir)) if worktrees_dir else _all_pools()
    return os.path.join(os.path.realpath(parent), name)


def require_outside(pool: str, repo: Repository) -> None:
    if is_within(pool, repo.top):
        raise AnchorError(
            f"worktrees in {pool} would test the checkout's files along with their own\n"
            f"set `worktrees_dir` in {SETTINGS_FILE} to a folder outside {repo.top}"
        )


def _all_pools() -> str:
    """Return the folder that holds each of the user's pools, or a link to it."""
    return os.path.join(user_dir("STATE", ".local/state"), "worktrees")


@contextlib.contextmanager
def pooled_checkout(
    project: Project,
    pool: str,
    repo: Repository,
    commit: str,
    on_note: Callable[[str], None],
    run_id: str = "",
) -> Iterator[Checkout]:
    """Lock a clean worktree on a detached HEAD, making one at `commit` if none is free.

    If the run dies, the worktree's next user saves its unfinished work in the folder of `run_id`.
    """
    make_pool(project, pool, repo)
    for number in itertools.count(1):
        path = os.path.join(pool, f"{POOLED_PREFIX}{number}")
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(locked(f"{path}.lock", wait=0))
            except LockBusy:
                continue
            if not _open(repo, path) and not _has_unsaved_work(path):
                _delete(path)  # It belonged to a repository that was here before.
            is_new = not os.path.lexists(path)
            if is_new:
                add_worktree(repo, path, commit)
            checkout = _open(repo, path)
            if checkout and _make_ready(project, checkout, on_note):
                replace_file(checkout.activity_file, os.fsencode(run_id))
                remove_file(os.path.join(checkout.data_folder, _LEFT_CLEAN))
                held.callback(_let_go, checkout)
                yield checkout
                return
            if is_new:
                raise AnchorError(f"git made {path}, but does not know it as a worktree")
            on_note(f"left {path} alone: it holds other work")


def add_worktree(repo: Repository, path: str, commit: str) -> None:
    """Add a worktree on a detached HEAD, with no files yet."""
    with worktrees_locked(repo):
        # --force takes over the record of a worktree whose folder was deleted.
        flags = ("--quiet", "--force", "--detach", "--no-checkout")
        git(repo.top, "worktree", "add", *flags, path, commit, config=NO_HOOKS)


def make_pool(project: Project, pool: str, repo: Repository) -> None:
    require_outside(pool, repo)
    if not os.path.isdir(pool):
        make_folder(pool)
        os.chmod(pool, 0o700)
    if not pool_owner(pool):
        replace_file(os.path.join(pool, POOL_OWNER), os.fsencode(project.root))
    if not os.path.lexists(listed := os.path.join(_all_pools(), os.path.basename(pool))):
        make_folder(_all_pools())
        with contextlib.suppress(FileExistsError):
            os.symlink(pool, listed)


def _let_go(checkout: Checkout) -> None:
    checkout.wait_for_index()
    checkout.touch()
    if not checkout.has_edits:
        with contextlib.suppress(OSError):  # The disk may be full.
            replace_file(os.path.join(checkout.data_folder, _LEFT_CLEAN), b"")


def worktrees_in(pool: str) -> list[str]:
    paths = glob.glob(f"{glob.escape(pool)}/{POOLED_PREFIX}*")
    return sorted(path for path in paths if re.fullmatch(r"\d+", path.rpartition("@")[2]))


def clear_worktree(repo: Repository | None, path: str, *, apply: bool = True) -> str:
    """Remove a pooled worktree, or say why it must stay. `repo` is None if its project is gone."""
    try:
        with locked(f"{path}.lock", wait=0):
            checkout = repo and _open(repo, path)
            why = _why_needed(repo, checkout) if repo and checkout else _has_unsaved_work(path)
            if apply and not why:
                if repo and checkout:
                    with worktrees_locked(repo):
                        git(repo.top, "worktree", "remove", "--force", path)
                _delete(path)
            return why
    except LockBusy:
        return IN_USE


def abandoned_pools() -> list[str]:
    """Return the user's pools whose project has been deleted or moved."""
    listed = glob.glob(f"{glob.escape(_all_pools())}/*")
    owners = {os.path.realpath(pool): pool_owner(pool) for pool in sorted(listed)}
    return [pool for pool, owner in owners.items() if owner and not os.path.isdir(owner)]


def remove_if_empty(pool: str) -> None:
    """Remove a pool that has no worktrees. Call this only if no new run can ask for the pool."""
    if not worktrees_in(pool):
        for leftover in glob.glob(f"{glob.escape(pool)}/{POOLED_PREFIX}*"):
            remove_tree(leftover)
        remove_file(os.path.join(pool, POOL_OWNER))
        with contextlib.suppress(OSError):
            os.rmdir(pool)
            remove_file(os.path.join(_all_pools(), os.path.basename(pool)))


def delete_pool(pool: str) -> None:
    """Delete a pool whose repository is gone or inside it, and which nobody has locked."""
    remove_tree(pool)
    remove_file(os.path.join(_all_pools(), os.path.basename(pool)))


def remove_old_pool(project: Project, repo: Repository) -> None:
    """Remove the pool that version 0.1.0 kept in the checkout's `var/worktrees/`."""
    folder = os.path.realpath(project.agent_worktrees)
    for path in worktrees_in(folder):
        # `doctor` reports what could not be removed.
        with contextlib.suppress(AnchorError, OSError):
            if not clear_worktree(repo, path):
                remove_file(f"{path}.lock")
    with contextlib.suppress(OSError):
        os.rmdir(folder)  # only if empty


def _delete(path: str) -> None:
    remove_tree(path)
    remove_tree(Checkout.data_folder_of(path))


def _has_unsaved_work(path: str) -> str:
    """Say why a worktree that git no longer knows must stay, judging by its files' times."""
    mark = os.path.join(Checkout.data_folder_of(path), _LEFT_CLEAN)
    is_unchanged = last_change(path) <= last_change(mark)
    return "" if is_unchanged else "may hold unsaved work, and its repository is gone"


def _why_needed(repo: Repository, checkout: Checkout) -> str:
    try:
        checkout.restore_git_file()
        status = checkout.status()
        if status.dirty:
            return "has uncommitted work"
        if status.branch != DETACHED or _has_own_commits(checkout):
            return "holds someone's branch or commits"
        # Git would silently delete ignored files. That is safe only for those that a run made.
        run_ended = last_change(os.path.join(checkout.data_folder, _LEFT_CLEAN))
        for path in without_caches(checkout.root, status.ignored):
            place, twin = (os.path.join(t, repo.prefix, path) for t in (checkout.top, repo.top))
            is_copy = os.path.isfile(twin) and filecmp.cmp(place, twin, shallow=False)
            if last_change(place) > run_ended and not is_copy:
                return "holds files that git does not track"
        return ""
    except (AnchorError, OSError):
        return "cannot be read"


def _open(repo: Repository, path: str) -> Checkout | None:
    found = recorded_worktree(repo, path)
    return Checkout(found, repo) if found else None


def recorded_worktree(repo: Repository, path: str) -> Repository | None:
    """Find a worktree in the repository's records. Its `.git` file may have been rewritten."""
    if not os.path.isdir(path):
        return None
    for record in glob.glob(f"{glob.escape(repo.common_dir)}/worktrees/*/gitdir"):
        with contextlib.suppress(AnchorError, OSError):
            git_dir, named = os.path.dirname(record), os.fsdecode(read_bytes(record)).rstrip("\n")
            if os.path.normpath(os.path.join(git_dir, named)) == f"{path}/.git":
                return Repository(path, git_dir, repo.common_dir, repo.prefix)
    return None


def _make_ready(project: Project, checkout: Checkout, on_note: Callable[[str], None]) -> bool:
    """Prepare a worktree for a run. Return False if it may hold a person's work."""
    checkout.restore_git_file()
    was_killed = _clear_stale_locks(checkout)
    if not checkout.is_filled and (was_killed or os.listdir(checkout.top) == [".git"]):
        try:
            checkout.fill()
        except (AnchorError, OSError):
            # A half-filled worktree would be mistaken for someone's work.
            remove_tree(checkout.top)
            raise
        return True
    try:
        status = checkout.status()
        if status.branch != DETACHED or _has_own_commits(checkout):
            return False
        if status.dirty and not _reclaim(project, checkout, status.dirty, on_note):
            return False
        if checkout.is_sparse:  # An earlier version left it so.
            checkout.fill()
    except (AnchorError, OSError):
        return False
    checkout.untracked.look(status)
    return True


def _clear_stale_locks(checkout: Checkout) -> bool:
    """Remove the lock files of a git that was killed here, and return whether there were any."""
    locks = glob.glob(f"{glob.escape(checkout.git_dir)}/*.lock")
    if not (stale := [lock for lock in locks if not has_gone(lock, _ORPHAN_SECONDS)]):
        return False
    if not os.path.exists(os.path.join(checkout.data_folder, _LEFT_CLEAN)):
        # Our git was writing files after the run's last heartbeat, so those count as the run's.
        checkout.touch()
    for lock in stale:
        remove_file(lock)
    return True


def _has_own_commits(checkout: Checkout) -> bool:
    """Return whether someone has since committed here, to no branch."""
    head = os.path.join(checkout.git_dir, "HEAD")
    if _last_change(head) <= _last_change(checkout.activity_file):
        return False
    return not git(checkout.root, "for-each-ref", "--count=1", "--contains=HEAD")


def _reclaim(
    project: Project, checkout: Checkout, dirty: set[str], on_note: Callable[[str], None]
) -> bool:
    """Save a dead run's changes as a patch and reset. Return False if they may not be the run's.

    We hold the lock, so that run is over. Changes no newer than its last heartbeat were its own.
    """
    run_id = os.fsdecode(read_bytes(checkout.activity_file))
    ended = _last_change(checkout.activity_file)
    for path in dirty:
        for place in _all_under(os.path.join(checkout.root, path)):
            # A patch cannot hold a nested repository.
            if _last_change(place) > ended or os.path.basename(place) == ".git":
                return False
    if not run_id:
        return False
    name = f"left-over-{os.path.basename(checkout.git_dir)}-{ended}.diff"
    patch = os.path.join(project.runs, run_id, name)
    checkout.save_and_reset(lambda diff: create_file(patch, os.fsencode(diff)))
    on_note(f"a dead run's unfinished work is kept in {patch.removeprefix(project.path(''))}")
    return True


def _all_under(place: str) -> Iterator[str]:
    yield place
    if not os.path.islink(place):
        for folder, folders, files in os.walk(place):
            yield from (os.path.join(folder, name) for name in (*folders, *files))


def _last_change(place: str) -> int:
    """Return when a path last changed. For a deleted file, use the folder that held it."""
    return os.lstat(next(filter(os.path.lexists, folders_upward(place)))).st_ctime_ns
