"""The worktree in which a step is tried. No change is committed unless it passes the gates."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.runner import CommandResult
from anchor_tui.engine.commands.worktree import CommandOutcome, WorktreeRunner
from anchor_tui.engine.executors.edits.apply import (
    MAX_FILE_BYTES,
    Change,
    prepare_changes,
    write_changes,
)
from anchor_tui.engine.executors.edits.model import (
    USE_A_BLOCK,
    Edit,
    EditError,
    NothingChanged,
    Rename,
    WholeFile,
)
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.journal.events import Edited, RolledBack
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.scope import Gate, Scope, Violation, matches
from anchor_tui.engine.secrets import is_committed, is_secret_file
from anchor_tui.engine.text import list_paths

_KEPT_CHARACTERS = 8 << 20
_MOST_NEW_FILES = 500  # from one command; more are an installed package or a build
# What test runners and linters leave behind, even where git does not ignore it.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".coverage", ".DS_Store")


def is_named(path: str, names: Iterable[str]) -> bool:
    """Return whether a file, or a folder above it, matches one of these patterns."""
    return matches(f"{path.rstrip('/')}/", [f"**/{name.strip('/')}/**" for name in names])


class Workspace:
    def __init__(self, runner: WorktreeRunner, journal: Journal, gate: Gate, base: str) -> None:
        self.runner, self.checkout, self.journal, self.gate = runner, runner.checkout, journal, gate
        self._base = base  # the newest commit below the work that a person has approved
        self.tree: str | None = None  # edits that are staged and not yet committed
        self.targets: set[str] = set()  # the files that this step has tried to edit
        self.ran_commands = False  # a model's or an agent's, since the last hand-in
        self.reader = FileReader(
            self.checkout, self.checkout.present_files, journal.secrets, gate.specs
        )
        self._for_shell = contextlib.ExitStack()
        self._git_folder = ""
        self._may_hold_a_secret = False
        self._known_values: set[str] = set()

    @property
    def has_shell(self) -> bool:
        """In the operator's own checkout, a command could delete what we cannot bring back."""
        return self.runner.is_confined and not self.checkout.is_users

    def apply(
        self, edits: list[Edit], said: str, seen: Collection[str], *, is_exact: bool = False
    ) -> list[Change]:
        """Make all of a model's edits and stage them, or raise EditError or Violation.

        `said` is the text that they came from, and `seen` the files that the model has seen whole.
        """
        paths = [e.path for e in edits] + [e.source for e in edits if isinstance(e, Rename)]
        # A shortened path of a shown file is judged once it has been completed.
        shortened = {
            edit.path
            for edit in edits
            if edit.path not in self.checkout.files
            and any(shown.endswith(f"/{edit.path}") for shown in edit.shown_paths)
        }
        self.admit(admitted := [path for path in paths if path not in shortened])
        self.targets.update(paths)
        if secret := list(filter(is_secret_file, paths)):
            raise EditError(f"{list_paths(secret)} is a file for secrets, and may not be edited.")
        rewritten = {edit.path for edit in edits if isinstance(edit, WholeFile)}
        if unseen := (rewritten & self.checkout.files).difference(seen):
            raise EditError(
                f"That would replace {list_paths(unseen)} without having seen all of it.",
                f"Read it first, or {USE_A_BLOCK}.",
            )
        if not self.tree:
            self.checkout.require_untouched()
        root, secrets = self.checkout.root, self.journal.secrets
        changes = prepare_changes(root, edits, is_exact=is_exact)
        self.admit({change.path for change in changes}.difference(admitted))
        # A value that the model wrote without being shown it is not secret, unless it is an API
        # key.
        self._known_values |= secrets.found_in(said) - secrets.keys
        old = os.fsdecode(b"\n".join(change.old or b"" for change in changes))
        self._refuse_added(old, os.fsdecode(b"\n".join(c.new or b"" for c in changes)))
        write_changes(root, changes)
        self.stage([change.path for change in changes])
        return changes

    @contextlib.contextmanager
    def shell(self) -> Iterator[None]:
        """Within this, a model's commands share a git folder of their own."""
        with self._for_shell:
            try:
                yield
            finally:
                self._git_folder = ""

    async def run(
        self, command: str, seconds: float
    ) -> tuple[CommandOutcome, list[str], list[str]]:
        """Run a model's command. Also return the changed files that were staged, and the rest."""
        checkout, self.ran_commands = self.checkout, True
        if not self._git_folder:
            checkout.wait_for_index()
            self._git_folder = self._for_shell.enter_context(checkout.private_git_folder())
        checkout.restore_git_file(self._git_folder)
        try:
            with self.runner.quietly():
                outcome = await self.runner.run(command, seconds, Access(write=[self._git_folder]))
        finally:
            modified, new, ignored = checkout.unstaged_files()
            new = [path for path in new if not is_named(path, CACHES)]
            dropped = new if len(new) > _MOST_NEW_FILES else list(filter(self._is_too_large, new))
            if changed := sorted({*modified, *new}.difference(dropped)):
                self.stage(changed)
        return outcome, changed, dropped + ignored

    def _is_too_large(self, path: str) -> bool:
        is_repository = path.endswith("/")
        return is_repository or os.lstat(f"{self.checkout.root}/{path}").st_size > MAX_FILE_BYTES

    def output_of(self, result: CommandResult, room: int) -> str:
        return result.plain_output(self.checkout.root, self.journal.secrets, room)

    def changed_paths(self) -> list[str]:
        return changed_paths(self.checkout.repo, self.checkout.head, self.tree) if self.tree else []

    def violation(self) -> Violation | None:
        """Return what is wrong with the staged files, if the gates would refuse them."""
        try:
            self._admit_staged()
        except Violation as violation:
            return violation
        return None

    def _admit_staged(self) -> None:
        self.admit(paths := self.changed_paths())
        if self._git_folder and (secret := list(filter(is_secret_file, paths))):
            raise Violation("a file for secrets", secret)

    async def settle(self) -> None:
        """Get the work ready for its checks: apply the gates to what commands have changed."""
        if not self.tree:
            self.checkout.require_untouched()
            self.stage([])
        if self.ran_commands:
            self._admit_staged()
            self.admit(self.checkout.altered_since(self.tree))
        if self.ran_commands or self._may_hold_a_secret:
            self.refuse_new_secrets()
        await self.discard_leftovers()

    async def discard_leftovers(self) -> None:
        """Undo all that commands did beyond the staged work.

        A check must not pass because a command patched a dependency or left an ignored file.
        """
        if not self.ran_commands:
            return
        checkout, head, tree = self.checkout, self.checkout.head, self.tree
        checkout.roll_back()
        try:
            checkout.move_to(self._base)  # `setup` may have to run again, and never on the work.
            await self.runner.prepare()
        finally:
            checkout.move_to(head)
            self.carry(tree)
        self.ran_commands = False

    def carry(self, tree: str | None) -> None:
        """Write and stage the work of an earlier try."""
        if tree:
            self.stage(self.checkout.write_files_of(tree))

    def drop_outside(self, scope: Scope | None) -> None:
        """Undo the staged changes that a plan's new scope does not allow."""
        self.gate = replace(self.gate, scope=scope)
        if paths := [path for path in self.changed_paths() if not self.gate.in_scope(path)]:
            assert self.tree
            name = f"outside-scope-{self.tree[:7]}.diff"
            self.journal.keep(name, self.checkout.diff(self.checkout.head, self.tree))
            self.journal.note(f"undid {list_paths(paths)}, outside the scope; {name} has the edits")
            self.checkout.write_files(self.checkout.head, paths)
            self.stage(paths)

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
        if nested := self.checkout.in_submodules(paths):
            raise Violation("inside a submodule", nested)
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
        self.refuse_new_secrets()

    def refuse_new_secrets(self) -> None:
        """Raise if the staged work adds a secret. It is then looked at again at each hand-in."""
        assert self.tree
        self._may_hold_a_secret = True
        diff = self.checkout.diff(self.checkout.head, self.tree).split("\n")
        self._refuse_added(*("\n".join(n for n in diff if n[:1] == sign) for sign in "-+"))

    def _refuse_added(self, old: str, new: str) -> None:
        secrets = self.journal.secrets
        new_here = secrets.found_in(new) - secrets.found_in(old) - self._known_values
        if added := [v for v in new_here if not is_committed(self.checkout.root, v, self._base)]:
            names = list_paths({secrets.hide(value) for value in added})
            raise EditError(f"The changes hold a secret, {names}, so they were not kept.")

    def stage(self, paths: Collection[str]) -> None:
        self.tree = self.checkout.stage(paths)

    def commit(self, message: str, parent: str) -> None:
        assert self.tree
        self.checkout.commit(self.tree, message, parent)
        self.tree = None

    def undo(self, label: str) -> str:
        """Roll back staged edits. Keep their diff in the run's folder, and return it."""
        staged, self.tree = self.tree, None
        diff = self.checkout.roll_back() if staged else ""
        if len(diff) > _KEPT_CHARACTERS:
            diff = f"{diff[:_KEPT_CHARACTERS]}\n[… too long to keep whole]\n"
        if diff:
            self.journal.keep(f"{label}.diff", diff)
            self.journal.record(RolledBack(f"{label}.diff", staged or "", self.checkout.head))
        return diff

    def catch_up(self, commit: str, branch: str) -> None:
        """Go to a commit that another racer made."""
        if self.checkout.head != commit:
            self.checkout.start(commit, branch, commit)
