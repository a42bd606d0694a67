"""The things that a run does, each written to the journal: edit, check, commit, undo."""

import os
from collections.abc import Collection, Sequence

from anchor_tui.engine.commands.worktree import WorktreeRunner
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.runs.commits import commit_message
from anchor_tui.engine.runs.edits.apply import Change, prepare_changes, write_changes
from anchor_tui.engine.runs.edits.errors import UNCHANGED, EditError
from anchor_tui.engine.runs.edits.model import Rename, WholeFile
from anchor_tui.engine.runs.edits.parse import parse_edits
from anchor_tui.engine.runs.gates import Violation
from anchor_tui.engine.runs.job import Job
from anchor_tui.engine.runs.prompting.sources import Sources
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.work.checks import run_check
from anchor_tui.engine.runs.work.programs import possible_faults, refuse_missing_program
from anchor_tui.engine.secrets import is_committed
from anchor_tui.engine.text import list_paths

_KEPT_CHARACTERS = 8 << 20


class Workshop:
    def __init__(self, job: Job, runner: WorktreeRunner, journal: Journal) -> None:
        self.job, self.runner, self.checkout, self.journal = job, runner, runner.checkout, journal
        self.tree: str | None = None  # edits that are staged and not yet committed
        self.targets: list[str] = []  # the files that the last reply went for

    def edit(self, reply: str, sources: Sources, *, required: bool) -> list[Change]:
        """What a reply would change. Raises EditError or Violation. Nothing is written."""
        edits = parse_edits(self.job.secrets.reveal(reply), [*sources.shown, *sources.excerpted])
        if sources.focus:
            edits = list(map(sources.focus.in_place, edits))
        if not edits and required:
            raise EditError("The reply held no edit. Write a `File:` line, then the change.")
        self.targets = [e.path for e in edits] + [e.source for e in edits if isinstance(e, Rename)]
        self.admit(self.targets)
        rewritten = {edit.path for edit in edits if isinstance(edit, WholeFile)}
        if blind := (rewritten & self.checkout.files).difference(sources.shown):
            paths = list_paths(blind)
            raise EditError(f"The reply would replace {paths} without having seen all of it.")
        if not self.tree:
            self.checkout.require_untouched()
        changes = prepare_changes(self.checkout.root, edits)
        old = os.fsdecode(b"\n".join(change.old or b"" for change in changes))
        # A value that the model wrote out without being shown it is common knowledge, unless a key.
        old += "\n".join(["", *self.job.secrets.found_in(reply) - self.job.secrets.keys])
        self._refuse_new_secrets(old, os.fsdecode(b"\n".join(c.new or b"" for c in changes)))
        return changes

    def carry(self, changes: Sequence[Change]) -> None:
        """Put back what earlier windows of this step wrote."""
        if changes:
            self.checkout.require_untouched()
            for change in changes:  # one by one, since several may be to one file
                write_changes(self.checkout.root, [change])
            self.stage([change.path for change in changes])

    def write(self, changes: list[Change], *, required: bool) -> None:
        """Write and stage. Raises EditError if the step must change something and has not."""
        write_changes(self.checkout.root, changes)
        self.stage([change.path for change in changes])
        self.announce(required=required)

    def announce(self, *, required: bool) -> None:
        """Record what is staged."""
        assert self.tree
        changed = self.checkout.changes(self.checkout.head, self.tree)
        if required and not changed:
            raise EditError(UNCHANGED)
        for change in changed:
            self.journal.record(
                "edited",
                action="edited" if change.path in self.checkout.files else "created",
                path=change.path,
                added=change.added,
                removed=change.removed,
            )

    def admit(self, paths: Collection[str]) -> None:
        self.job.gate.admit(paths)
        if links := [path for path in paths if not self.checkout.is_plain(path)]:
            raise Violation("reached through a link", links)
        if ignored := self.checkout.ignored(paths):
            raise Violation("ignored by git", ignored)
        if foreign := self.checkout.foreign(paths):
            raise Violation("not committed, so not ours to change", foreign)

    def admit_written(self, paths: Collection[str]) -> None:
        """Judge what an agent has written already. A folder's name ends in a slash."""
        self.admit([path.rstrip("/") for path in paths])
        assert self.tree
        staged = {change.path for change in self.checkout.changes(self.checkout.head, self.tree)}
        # A folder's own ignore rule, or its own repository, has been swept away with it.
        if hidden := set(paths) - staged:
            raise Violation("hidden from git", hidden)
        self.refuse_secrets_staged_since(self.checkout.head)

    def refuse_secrets_staged_since(self, tree: str) -> None:
        assert self.tree
        diff = self.checkout.diff(tree, self.tree).split("\n")
        self._refuse_new_secrets(*("\n".join(n for n in diff if n[:1] == sign) for sign in "-+"))

    def _refuse_new_secrets(self, old: str, new: str) -> None:
        secrets = self.job.secrets
        new_here = secrets.found_in(new) - secrets.found_in(old)
        if added := [v for v in new_here if not is_committed(self.checkout.root, v, self.job.base)]:
            names = list_paths({secrets.hide(value) for value in added})
            raise EditError(f"The changes hold a secret, {names}, so they were not kept.")

    def stage(self, paths: Collection[str]) -> None:
        self.tree = self.checkout.stage(paths)

    async def first_failure(self, commands: list[str], *, required: bool = True) -> str:
        """What to tell the model about the first check that fails, or nothing."""
        for command in commands:
            tree = self.tree or f"{self.checkout.head}^{{tree}}"
            outcome = await run_check(self.runner, self.journal, command, tree)
            if not (result := outcome.result).failure:
                continue
            if required:
                suspects = possible_faults(self.job, outcome.denials)
                await self.runner.refuse_environment_fault(outcome, suspects, self.job.base)
                refuse_missing_program(self.job, self.checkout, result)
            # A model that sees the worktree's own path will write it into its edits.
            output = result.output.replace(f"{self.checkout.root}/", "").rstrip()
            refusals = [d.text for d in outcome.denials if not d.buildable]
            return "\n".join(filter(None, [f"`{command}` {result.failure}", output, *refusals]))
        return ""

    def commit(self, step: Step, checks: list[str]) -> None:
        assert self.tree
        changes = self.checkout.changes(self.checkout.head, self.tree) if self.job.private else []
        message = commit_message(self.job, step, checks, [change.path for change in changes])
        self.checkout.commit(self.tree, message)
        self.tree = None

    def undo(self, label: str) -> None:
        """Roll back staged edits, keeping their diff."""
        staged, self.tree = self.tree, None
        if staged and (diff := self.checkout.roll_back()):
            if len(diff) > _KEPT_CHARACTERS:
                diff = f"{diff[:_KEPT_CHARACTERS]}\n[… too long to keep whole]\n"
            self.journal.keep(f"{label}.diff", diff)
            self.journal.record("rolled-back", diff=f"{label}.diff")

    def catch_up(self, commit: str) -> None:
        """Go to a commit that another racer made."""
        if self.checkout.head != commit:
            self.checkout.start(commit, self.job.branch, commit)
