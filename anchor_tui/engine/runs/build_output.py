"""Keep what checks build from one tree away from the checks of another.

A new ignored folder outlasts the check that made it, since a later check may use it. Left there
when the base or the old tests are checked, it would have them test the wrong code.
"""

import os
import re
from collections.abc import Sequence

from anchor_tui.engine.git.untracked import UntrackedFiles

OWN_WORK = ""  # stands for every tree of the change itself


class BuildOutput:
    def __init__(self, untracked: UntrackedFiles, commands: Sequence[str]) -> None:
        self._untracked, self._commands = untracked, commands
        self._tree: str | None = None  # which the present output was built from
        self._recent: set[str] = set()  # the commands that have run on it
        self._builders: set[str] = set()  # the commands that may have made output
        self._last: list[str] = []  # the commands that ran just before
        self._makers: dict[str, list[str]] = {}  # of each single file, which never outlasts a check

    def prepare(self, command: str, tree: str) -> list[str]:
        """Delete another tree's output. Return the earlier checks that must build it again."""
        if self._untracked.output:
            self._builders |= self._recent
        while self._untracked.removed:
            self._makers.setdefault(os.path.basename(self._untracked.removed.pop()), self._last)
        if tree != self._tree or not self._untracked.has_its_output:
            self._untracked.delete_output()
            self._tree, self._recent = tree, set()
        place = self._commands.index(command) if command in self._commands else 0
        named = (self._makers.get(word, ()) for word in re.findall(r"[\w.-]+", command))
        missing = (self._builders - self._recent).union(*named)
        due = [earlier for earlier in self._commands[:place] if earlier in missing]
        self._last = [*due, command]
        self._recent.update(self._last)
        return due
