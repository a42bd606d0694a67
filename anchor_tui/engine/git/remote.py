"""Fetch from and push to `origin`. Nothing is ever force-pushed."""

import re
import time
from collections.abc import Callable
from functools import partial

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import GitError, git, try_git
from anchor_tui.engine.git.repository import Repository, worktrees_locked

QUIET_FETCH = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_ENGLISH = {"LC_ALL": "C"}
_SECONDS = 600
_TRIES = 5
_LOCAL_RACE = re.compile(r"worktrees/|cannot lock ref|unable to update local ref|shallow\.lock")


def origin_url(repo: Repository) -> str:
    if (url := try_git(repo.top, "remote", "get-url", "origin")) is None:
        raise AnchorError("there is nowhere to push: add a remote named origin")
    return url


def tracking_ref(branch: str, remote: str = "origin") -> str:
    return f"refs/remotes/{remote}/{branch}"


def fetch_branches(repo: Repository, *names: str) -> list[str]:
    """Fetch those of the branches that `origin` has, and return their names."""
    refs = {f"refs/heads/{name}": name for name in names}
    try:
        listed = git(repo.top, "ls-remote", "origin", *refs, timeout=_SECONDS).split()
    except GitError as error:
        cause = str(error).partition(f"{repo.top}: ")[2].partition("\n")[0] or str(error)
        raise GitError(
            f"nothing was pushed, since origin cannot be reached: {cause}\n"
            "once it can, give the same command again"
        ) from None
    if present := [name for ref, name in refs.items() if ref in listed]:
        specs = (f"+refs/heads/{name}:{tracking_ref(name)}" for name in present)
        fetch = partial(git, repo.top, "fetch", *QUIET_FETCH, "origin", *specs)
        despite_other_processes(repo, partial(fetch, timeout=_SECONDS, env=_ENGLISH))
    return present


def despite_other_processes(repo: Repository, fetch: Callable[[], object]) -> None:
    """Repeat a fetch that met a worktree being made, or another fetch of the same ref."""
    for _ in range(_TRIES - 1):
        try:
            fetch()
            return
        except GitError as error:
            if not _LOCAL_RACE.search(str(error)):
                raise
        with worktrees_locked(repo):
            time.sleep(0.05)
    fetch()


def push_commit(repo: Repository, commit: str, branch: str) -> None:
    target = f"{commit}:refs/heads/{branch}"
    try:
        git(repo.top, "push", "--no-follow-tags", "origin", target, timeout=_SECONDS, env=_ENGLISH)
    except GitError as error:
        if "non-fast-forward" not in str(error) and "fetch first" not in str(error):
            raise
        raise AnchorError(
            f"origin/{branch} has commits that {branch} lacks, and no push is forced: "
            "bring the two together with git, then push again"
        ) from None
