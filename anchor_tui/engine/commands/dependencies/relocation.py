"""Turning a path into the operator's checkout into the same path in a worktree."""

import os
from dataclasses import dataclass, field

from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.project import folders_upward, is_within

_RECENT_COMMITS = 2000


@dataclass
class Relocation:
    checkout: str  # the top of each
    worktree: str
    outside: set[str] = field(
        default_factory=set
    )  # dependencies that commands must be able to read
    _judged: dict[str, bool] = field(default_factory=dict)

    def in_worktree(self, path: str) -> str | None:
        """None unless the path lies in a checkout of this repository."""
        if not os.path.isabs(path):
            return None
        real = os.path.realpath(path)
        top = next((f for f in folders_upward(real) if os.path.exists(f"{f}/.git")), None)
        if top and not is_within(real, self.checkout) and is_within(self.checkout, top):
            return None  # a repository around ours
        if not top or not (top in (self.checkout, self.worktree) or self._is_ours(top)):
            return None
        return self.worktree + real[len(top) :]

    def dependency(self, path: str) -> str:
        """Where the worktree finds a dependency that was installed from a folder."""
        if moved := self.in_worktree(path):
            return moved
        self.outside.add(path)
        return path

    def _is_ours(self, top: str) -> bool:
        """Another worktree or clone shares commits with ours. A library's repository does not."""
        if top not in self._judged:
            recent = try_git(top, "rev-list", f"--max-count={_RECENT_COMMITS}", "HEAD")
            flags = ("--ignore-missing", "--missing=allow-any", "--no-walk", "--stdin")
            shared = recent and git(self.checkout, "rev-list", *flags, stdin=f"{recent}\n")
            self._judged[top] = bool(shared)
        return self._judged[top]
