"""When files were last committed, from one `git log` that is kept until a ref moves."""

import contextlib
import os
import time

from anchor_tui.engine import cache
from anchor_tui.engine.project import folders_upward

_TIMEOUT_SECONDS = 8


def commit_times(root: str, revision: str, folders: tuple[str, ...]) -> dict[str, int]:
    """Return each path ever committed under `folders`, with its newest commit time.

    Empty on any error.
    """
    if (state := state_of_refs(root)) is None:
        return {}
    name, version = f"history.{revision}", (folders, state)
    times: dict[str, int] | None = cache.load(root, name, version) if state else None
    if times is None:
        times = _ask_git(root, revision, folders)
        if state and times is not None:
            cache.store(root, name, version, times)
    return times or {}


def state_of_refs(root: str) -> list[int] | None:
    """Return timestamps that change when any ref does.

    The result is empty if they are unreliable, and None if there is no repository.
    """
    markers = (os.path.join(folder, ".git") for folder in folders_upward(root))
    if (git_dir := next(filter(os.path.exists, markers), None)) is None:
        return None
    # Git updates a ref by renaming a file, which touches its folder.
    paths = [folder for folder, _, _ in os.walk(os.path.join(git_dir, "refs"))]
    paths += [
        os.path.join(git_dir, name) for name in ("HEAD", "packed-refs", "reftable", "shallow")
    ]
    state = []
    for path in paths:
        with contextlib.suppress(OSError):
            state.append(os.stat(path).st_ctime_ns)
    return state if state and cache.is_settled(max(state), time.time_ns()) else []


def _ask_git(root: str, revision: str, folders: tuple[str, ...]) -> dict[str, int] | None:
    from anchor_tui.engine.git.command import GitError, git

    flags = ("-z", "--name-only", "--no-renames", "--no-show-signature", "--relative")
    try:
        log = git(
            root, "log", revision, *flags, "--format=%ct", "--", *folders, timeout=_TIMEOUT_SECONDS
        )
    except GitError:
        return None
    times: dict[str, int] = {}
    committed = 0
    for field in log.split("\0"):
        if field.isdecimal():
            committed = int(field)
        elif field:
            times.setdefault(field.lstrip("\n"), committed)
    return times
