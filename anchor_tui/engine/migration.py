"""Move the records that version 0.1.0 kept in the checkout's `var/` into git's common folder.

Each file moves atomically, and what is left in `var/` is what remains to do. So a migration that is
killed continues at the next start.
"""

import contextlib
import errno
import glob
import os
import shutil

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import inherit_mode, make_folder, replace_file
from anchor_tui.engine.git.exclude import make_ignored_folder
from anchor_tui.engine.git.pool import remove_old_pool
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.locks import is_locked, locked
from anchor_tui.engine.project import FLEET_METRICS, Project, records_in_git, records_in_var

_LOCKS = (
    *("runs/*/lock", "runs/.review/lock", "specs/*.lock"),
    *("supervisor/lock", "supervisor/starting.lock", "worktrees/run@*.lock"),
)
_LONGEST_WAIT = 600


def migrate_records(project: Project) -> None:
    """Move the records, unless a process is using them. They are then read where they are."""
    var = project.path("var")
    if not (target := records_in_git(project)) or not os.access(var, os.W_OK):
        return
    # On a read-only or full disk the records stay, and `doctor` says so.
    with contextlib.suppress(OSError, AnchorError), locked(f"{target}.lock", _LONGEST_WAIT):
        if is_in_use(project) or not _can_move_all(project):
            return
        remove_old_pool(project, open_repository(project.root))
        if os.path.isdir(ledgers := project.path(FLEET_METRICS)):
            make_ignored_folder(ledgers)
        # The supervisor's files are known by their `starting.lock`, so that moves last.
        records = sorted(records_in_var(project), key=lambda path: path.endswith("starting.lock"))
        for path in records:
            _move(os.path.join(var, path), os.path.join(target, path))
        for folder in ("runs", "deliveries", "specs/revisions", "specs", "supervisor", ""):
            with contextlib.suppress(OSError):
                os.rmdir(os.path.join(var, folder))  # only if empty


def is_in_use(project: Project) -> bool:
    """Return whether a run, a landing, a split or a supervisor holds a lock in `var/`."""
    var = glob.escape(project.path("var"))
    return any(is_locked(lock) for pattern in _LOCKS for lock in glob.glob(f"{var}/{pattern}"))


def _can_move_all(project: Project) -> bool:
    """Return whether every record can be moved. Only one place is read, so it is all or none."""
    paths = [project.path("var", path) for path in records_in_var(project)]
    unreadable: list[OSError] = []
    inner = (
        f for p in filter(os.path.isdir, paths) for f, _, _ in os.walk(p, onerror=unreadable.append)
    )
    folders = {*map(os.path.dirname, paths), *inner}
    return not unreadable and all(os.access(folder, os.W_OK) for folder in folders)


def _move(source: str, target: str) -> None:
    make_folder(os.path.dirname(target))
    if os.path.isdir(source) and not os.path.islink(source):
        make_folder(target)
        for name in os.listdir(source):
            _move(os.path.join(source, name), os.path.join(target, name))
        os.rmdir(source)
    elif os.path.exists(target):
        _merge(source, target)
    else:
        _replace(source, target)


def _merge(source: str, target: str) -> None:
    """Merge a file that both versions wrote.

    A journal keeps every line; otherwise the newer wins.
    """
    if source.endswith(".jsonl"):
        with open(source, "rb") as old, open(target, "rb") as new:
            kept, added = new.read().splitlines(), old.read().splitlines()
        known = set(kept)
        lines = [*kept, *(line for line in added if line not in known)]
        replace_file(target, b"".join(line + b"\n" for line in lines))
    elif os.stat(source).st_mtime_ns > os.stat(target).st_mtime_ns:
        _replace(source, target)
        return
    os.unlink(source)


def _replace(source: str, target: str) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        os.replace(shutil.copy2(source, f"{target}.tmp"), target)
        os.unlink(source)
    inherit_mode(target)
