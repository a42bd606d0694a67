"""Moving commits between repositories that share no disk and no remote."""

import os
import tempfile
from collections.abc import Iterable

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import Repository


def write_bundle(repo: Repository, path: str, commit: str, known: Iterable[str]) -> None:
    """The commit and its history, less what the `known` commits hold. No other branch goes in."""
    # A bundle needs a ref. This HEAD, laid out like a worktree's, leaves the real refs alone.
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("HEAD", commit), ("commondir", repo.common_dir)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(os.fsencode(f"{text}\n"))
        revisions = ("--ignore-missing", "HEAD", *(f"^{other}" for other in known))
        git(folder, "bundle", "create", "--quiet", path, *revisions, env={"GIT_DIR": folder})


def read_bundle(repo: Repository, path: str) -> None:
    """Take in its objects. No ref changes."""
    git(repo.top, "bundle", "unbundle", path)
