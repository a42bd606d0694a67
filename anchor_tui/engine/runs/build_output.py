"""Keep what checks build from one tree away from the checks of another.

A new ignored folder outlasts the check that made it, since a later check may use it. Left there
when the base or the old tests are checked, it would have them test the wrong code.
"""

from collections.abc import Sequence

from anchor_tui.engine.commands.worktree import builds_incrementally
from anchor_tui.engine.git.untracked import UntrackedFiles

OWN_WORK = ""  # stands for every tree of the change itself


class BuildOutput:
    def __init__(self, untracked: UntrackedFiles, commands: Sequence[str]) -> None:
        self._untracked, self._commands = untracked, commands
        self._tree: str | None = None  # which the present output was built from
        self._recent: set[str] = set()  # the commands that have run on it
        self._builders: set[str] = set()  # the commands that may have made output

    def prepare(self, command: str, tree: str) -> list[str]:
        """Delete another tree's output. Return the earlier checks that must build it again."""
        # A tool such as cargo notices changed source itself, and is slow without its output.
        suspects = {earlier for earlier in self._recent if not builds_incrementally(earlier)}
        if self._untracked.output:
            self._builders |= suspects
        if tree != self._tree:
            self._untracked.forget_output(delete=bool(suspects))
            self._tree, self._recent = tree, set()
        place = self._commands.index(command) if command in self._commands else 0
        due = [c for c in self._commands[:place] if c in self._builders - self._recent]
        self._recent.update([*due, command])
        return due
