"""The worktree in which a step is tried. No change is committed unless it passes the gates."""

import os
from collections.abc import Collection, Sequence

from anchor_tui.engine.commands.worktree import WorktreeRunner
from anchor_tui.engine.executors.edits.apply import Change, prepare_changes, write_changes
from anchor_tui.engine.executors.edits.model import (
    Edit,
    EditError,
    NothingChanged,
)
from anchor_tui.engine.journal.events import Edited, RolledBack
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.scope import Gate, Violation
from anchor_tui.engine.secrets import is_committed
from anchor_tui.engine.text import list_paths

_KEPT_CHARACTERS = 8 << 20


class Workspace:
    def __init__(self, runner: WorktreeRunner, journal: Journal, gate: Gate, base: str) -> None:
        self.runner, self.checkout, self.journal, self.gate = runner, runner.checkout, journal, gate
        self._base = base  # the commit that the plan's whole diff is measured from
        self.tree: str | None = None  # edits that are staged and not yet committed
        self.targets: list[str] = []  # the files that the last reply tried to edit

    def prepare(self, edits: list[Edit], reply: str) -> list[Change]:
        """Apply a reply's edits in memory. Raise EditError if one fails, or adds a secret."""
        if not self.tree:
            self.checkout.require_untouched()
        changes, secrets = prepare_changes(self.checkout.root, edits), self.journal.secrets
        old = os.fsdecode(b"\n".join(change.old or b"" for change in changes))
        # A value that the model wrote without being shown it is not secret, unless it is an API
        # key.
        old += "\n".join(["", *secrets.found_in(reply) - secrets.keys])
        self._refuse_new_secrets(old, os.fsdecode(b"\n".join(c.new or b"" for c in changes)))
        return changes

    def carry(self, changes: Sequence[Change]) -> None:
        """Write again what this step wrote before a handoff."""
        if changes:
            self.checkout.require_untouched()
            for change in changes:  # one by one, since several may be to one file
                write_changes(self.checkout.root, [change])
            self.stage([change.path for change in changes])

    def write(self, changes: list[Change]) -> None:
        """Write and stage changes that `admit` and `prepare` have passed."""
        write_changes(self.checkout.root, changes)
        self.stage([change.path for change in changes])

    def record_staged(self, *, required: bool) -> None:
        """Record each staged file in the journal. If `required`, raise when there is none."""
        assert self.tree
        changed = self.checkout.changes(self.checkout.head, self.tree)
        if required and not changed:
            raise NothingChanged
        for change in changed:
            action = "edited" if change.path in self.checkout.files else "created"
            self.journal.record(
                Edited(action, change.path, added=change.added, removed=change.removed)
            )

    def admit(self, paths: Collection[str]) -> None:
        self.gate.admit(paths)
        if links := [path for path in paths if not self.checkout.is_plain(path)]:
            raise Violation("reached through a link", links)
        if ignored := self.checkout.ignored(paths):
            raise Violation("ignored by git", ignored)
        if foreign := self.checkout.foreign(paths):
            raise Violation("not committed, so not ours to change", foreign)

    def admit_written(self, paths: Collection[str]) -> None:
        """Apply the gates to what an agent has already written. A folder's name ends in a slash."""
        self.admit([path.rstrip("/") for path in paths])
        assert self.tree
        staged = {change.path for change in self.checkout.changes(self.checkout.head, self.tree)}
        # These were hidden by a folder's own `.gitignore` or repository, and have been deleted.
        if hidden := set(paths) - staged:
            raise Violation("hidden from git", hidden)
        self.refuse_secrets_staged_since(self.checkout.head)

    def refuse_secrets_staged_since(self, tree: str) -> None:
        assert self.tree
        diff = self.checkout.diff(tree, self.tree).split("\n")
        self._refuse_new_secrets(*("\n".join(n for n in diff if n[:1] == sign) for sign in "-+"))

    def _refuse_new_secrets(self, old: str, new: str) -> None:
        secrets = self.journal.secrets
        new_here = secrets.found_in(new) - secrets.found_in(old)
        if added := [v for v in new_here if not is_committed(self.checkout.root, v, self._base)]:
            names = list_paths({secrets.hide(value) for value in added})
            raise EditError(f"The changes hold a secret, {names}, so they were not kept.")

    def stage(self, paths: Collection[str]) -> None:
        self.tree = self.checkout.stage(paths)

    def commit(self, message: str) -> None:
        assert self.tree
        self.checkout.commit(self.tree, message)
        self.tree = None

    def undo(self, label: str) -> None:
        """Roll back staged edits, keeping their diff."""
        staged, self.tree = self.tree, None
        if staged and (diff := self.checkout.roll_back()):
            if len(diff) > _KEPT_CHARACTERS:
                diff = f"{diff[:_KEPT_CHARACTERS]}\n[… too long to keep whole]\n"
            self.journal.keep(f"{label}.diff", diff)
            self.journal.record(RolledBack(f"{label}.diff"))

    def catch_up(self, commit: str, branch: str) -> None:
        """Go to a commit that another racer made."""
        if self.checkout.head != commit:
            self.checkout.start(commit, branch, commit)
