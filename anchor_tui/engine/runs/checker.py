"""Run checks on a change, and on the trees that show whether the change was needed.

A check of the change itself always runs. Results on other trees are reused when they are known.
"""

import copy
import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.denials import Denial
from anchor_tui.engine.commands.hooks.runner import HookRunner
from anchor_tui.engine.commands.runner import CommandResult
from anchor_tui.engine.commands.worktree import (
    CommandOutcome,
    EnvironmentFault,
    WorktreeRunner,
    found_port_taken,
)
from anchor_tui.engine.config import Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.journal.events import CheckEnded, CheckStarted, Compared, Side
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.locks import locked_when_free
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.build_output import OWN_WORK, BuildOutput
from anchor_tui.engine.text import list_paths, literal
from anchor_tui.engine.verification.changes import SplitChange
from anchor_tui.engine.verification.checklist import Checklist
from anchor_tui.engine.verification.grade import CONFIRMED_UNDER_SECONDS, passes, why_no_proof
from anchor_tui.engine.verification.model import CheckRun, Comparison, Proof
from anchor_tui.engine.verification.results import ResultStore
from anchor_tui.engine.verification.runners import read_report
from anchor_tui.engine.verification.shell import ends_with_tests, only_reads

# Otherwise one test file that cannot be imported stops pytest from running all the others.
_PYTEST_OPTIONS = "--continue-on-collection-errors"
_TRUSTED_SECONDS = 600  # A quick failure that is older may have had a cause that has since gone.
_PROOF_OUTPUT_CHARACTERS = 1200


class Checker:
    """Checks trees in one prepared worktree, against the commit `base`."""

    def __init__(
        self,
        project: Project,
        runner: WorktreeRunner,
        journal: Journal,
        settings: Settings,
        checklist: Checklist,
        base: str,
    ) -> None:
        self.runner, self.checkout, self.journal = runner, runner.checkout, journal
        self.checklist, self._base = checklist, base
        self._test_files = settings.test_files
        self._store = ResultStore(project, runner.environment_key())
        self._store.forget_old()
        self._output = BuildOutput(self.checkout.untracked, checklist.commands)
        # Where the other trees are checked, if that cannot be here: see `Checkout.showing`.
        self.pooled: Checker | None = None
        self.hooks: HookRunner | None = None  # if the repository has any
        self.altered_the_base = False  # A check may have spoiled what `setup` made.
        self._began = time.time()
        self._base_tree = tree_of(self.checkout.repo, base)
        # The checks that have passed on a change, by tree and command. Racers share one of these.
        self.passed: dict[tuple[str, str], CheckRun] = {}
        self.baselines: dict[str, CheckRun] = {}
        self._proofs: dict[object, Proof] = {}

    def writing_to(self, journal: Journal) -> "Checker":
        other = copy.copy(self)
        other.journal = journal
        return other

    async def baseline(self, command: str) -> CheckRun:
        self.baselines[command] = await self.result_on(self._base_tree, command, "base")
        return self.baselines[command]

    async def check(self, command: str, tree: str) -> tuple[CommandOutcome, CheckRun]:
        """Run a check on the tree that the worktree holds.

        Ask `has_passed` for the verdict: a command that fails only known tests has passed.
        """
        await self._build_for(command, OWN_WORK)
        self.journal.record(CheckStarted(command))
        outcome, run = await self._run(command, tree)
        is_allowed = run.names_its_failures and self.checklist.allows_known_failures(command)
        baseline = (self.pooled or self).known(self._base_tree, command) if is_allowed else None
        if is_allowed and baseline is None:
            baseline = await self.baseline(command)
        is_pass = passes(run, baseline, is_allowed)
        self.passed.pop((tree, command), None)
        if is_pass:
            self.passed[tree, command] = run
        self.journal.record(
            CheckEnded(
                command=command,
                tree=tree,
                exit_code=outcome.result.exit_code,
                failure="" if is_pass else run.failure,
                seconds=run.seconds,
                known_failures=len(run.failing_tests) if is_pass and run.failure else None,
            )
        )
        for denial in outcome.denials:
            if not denial.missing_name:
                self.journal.note(denial.text)
        return outcome, run

    def has_passed(self, command: str, tree: str) -> bool:
        return (tree, command) in self.passed

    async def check_and_undo(
        self, command: str, tree: str
    ) -> tuple[CommandOutcome, CheckRun, list[str]]:
        """Like `check`, but also undo the command's changes to tracked files, and list them."""
        with self.checkout.showing(tree) as rewritten:
            outcome, run = await self.check(command, tree)
        if rewritten and not self.checkout.is_users:
            self.journal.note(f"undid its changes to {list_paths(rewritten)}")
        return outcome, run, rewritten

    async def refuse_environment_fault(
        self, failed: CommandOutcome, suspects: list[Denial]
    ) -> None:
        """Raise EnvironmentFault if the unchanged base meets one of these denials too."""
        if not suspects:
            return
        command = failed.result.command
        on_base = await self.result_on(self._base_tree, command, "base", is_enough=lambda _: False)

        def is_shared(denial: Denial) -> bool:
            # What may not be written in the operator's checkout cannot show in a pooled one.
            is_local = bool(self.pooled) and denial.setting.startswith("write")
            return is_local or bool(
                on_base.failure and self.journal.secrets.hide(denial.text) in on_base.output
            )

        if same := [denial.text for denial in suspects if is_shared(denial)]:
            raise EnvironmentFault(f"`{command}` fails on the untouched base: " + "\n".join(same))

    async def prove(
        self,
        tree: str,
        results: Mapping[str, CheckRun],
        rewrote: Collection[str] = (),
        since: str | None = None,
    ) -> Proof:
        """Compare the commands' results on a tree with those on the base, or on a later commit.

        `rewrote` lists the files that the commands changed on the tree.
        """
        key = (tree, since, *rewrote, *results.items())
        if key not in self._proofs:
            self._proofs[key] = await self._prove(tree, results, rewrote, since)
        return self._proofs[key]

    async def _prove(
        self,
        tree: str,
        results: Mapping[str, CheckRun],
        rewrote: Collection[str],
        since: str | None,
    ) -> Proof:
        old = tree_of(self.checkout.repo, since) if since else self._base_tree
        found = [
            Comparison(
                c, run, await self.result_on(old, c, "base"), passed=self.has_passed(c, tree)
            )
            for c, run in results.items()
        ]
        change = SplitChange(
            self.checkout.repo,
            old,
            tree,
            self.checkout.present_files(),
            commands=results,
            patterns=self._test_files,
            failing=[name for c in found if c.baseline for name in c.baseline.failing_tests],
        )
        if change.has_tests:
            found = [replace(c, uses_changed_tests=not only_reads(c.command)) for c in found]
        only_comments, tampering, shortcuts = change.read_code(self.journal.secrets.hide)
        # Comments mend nothing, so an earlier failure beside them needs seeing again.
        trusted_since = self._began if only_comments else None
        if not rewrote and all(c.passed for c in found):
            found = await self._compare(tree, old, change, found, trusted_since)
        changed_tests, added_tests = change.test_files() if change.has_tests else ([], [])
        return Proof(
            tree=tree,
            base=since or self._base,
            comparisons=tuple(map(_shortened, found)),
            changed_tests=tuple(changed_tests),
            added_tests=tuple(added_tests),
            changes_code=change.has_code,
            only_comments=only_comments,
            inseparable=() if all(map(only_reads, results)) else tuple(change.inseparable),
            tampering=tuple(tampering),
            shortcuts=tuple(shortcuts),
            rewrote=tuple(sorted(rewrote)),
        )

    async def _compare(
        self,
        tree: str,
        old: str,
        change: SplitChange,
        comparisons: list[Comparison],
        trusted_since: float | None,
    ) -> list[Comparison]:
        compared, is_proved = [], False
        for c in comparisons:
            # Each of the plan's own checks may prove its step. The project's are slow, and are
            # tried only while nothing else has proved the change.
            is_wanted = c.command in self.checklist.own or not is_proved
            is_linter = self.checklist.may_be_a_linter(c.command) and not c.after.report
            if is_wanted and (change.has_code or not c.uses_changed_tests) and not is_linter:
                other = change.new_tests_on_old_code if c.uses_changed_tests else old
                c = await self._try_to_prove(c, tree, other, trusted_since)
                is_proved = is_proved or not why_no_proof(c, self.checklist)
            compared.append(c)
        return [await self._with_old_tests(c, tree, change) for c in compared]

    async def _with_old_tests(self, c: Comparison, tree: str, change: SplitChange) -> Comparison:
        other = change.old_tests_on_new_code(c.command) if c.uses_changed_tests else None
        if other is None:
            return c
        run = c.after if other == tree else await self.result_on(other, c.command, "old-tests")
        return replace(c, old_tests_on_new_code=run)

    async def _try_to_prove(
        self, c: Comparison, tree: str, old_code: str, trusted_since: float | None
    ) -> Comparison:
        """Run a check on the tree with the old code and, if it fails there, make sure of that."""
        side: Side = "new-tests" if c.uses_changed_tests else "base"

        def with_before(run: CheckRun) -> Comparison:
            if c.uses_changed_tests:
                return replace(c, new_tests_on_old_code=run)
            return replace(c, baseline=run)

        def is_sure(run: CheckRun) -> bool:
            is_slow = run.seconds >= CONFIRMED_UNDER_SECONDS
            since = trusted_since or (0 if is_slow else self._began - _TRUSTED_SECONDS)
            return run.time >= since and (is_slow or run.is_repeated or run.is_flaky)

        before = c.before or await self.result_on(old_code, c.command, side)
        if why_no_proof(with_before(before), self.checklist, confirmed=False):
            return with_before(before)
        # Confirming only now also shows that the machine has not changed since the first failure.
        if not is_sure(before):
            before = await self.result_on(old_code, c.command, side, is_sure)
        if self.pooled:  # It may fail there only for want of the operator's untracked files.
            control = await self.result_on(tree, c.command, "change")
            if control.failure and not control.fails_only_like(c.after):
                before = replace(before, mishap="it cannot pass outside your checkout")
        return with_before(before)

    async def result_on(
        self, tree: str, command: str, side: Side, is_enough: Callable[[CheckRun], bool] = bool
    ) -> CheckRun:
        """Return a command's result on another tree, and run it there unless that is known."""
        if self.pooled:
            return await self.pooled.result_on(tree, command, side, is_enough)
        async with locked_when_free(self._store.lock_file(tree, command), self.journal.touch):
            if (run := self.known(tree, command)) and is_enough(run):
                if run.time < self._began or side != "base":
                    self._record(command, side, run, is_reused=True)
                return run
            self.journal.record(Compared(command=command, side=side))
            # A failure is expected here, and its output would read like the work's own.
            with self.checkout.showing(tree) as altered, self.runner.quietly():
                await self._build_for(command, tree)
                _, run = await self._run(command, tree)
            self.altered_the_base |= bool(altered)
        self._record(command, side, run, is_reused=False)
        return run

    async def try_on(self, tree: str, command: str) -> CheckRun:
        """Run a command on a tree. Its result is neither kept nor recorded, so no grade sees it."""
        with self.checkout.showing(tree), self.runner.quietly():
            await self._build_for(command, tree)
            return (await self._execute(command))[1]

    def known(self, tree: str, command: str) -> CheckRun | None:
        run = self._store.get(tree, command)
        if run is None or run.time >= self._began:
            return run
        # The operator may have mended the machine since, so such a failure must not last.
        if self.checklist.allows_known_failures(command):
            return None if run.is_broken else run
        return None if run.inconclusive else run

    def _record(self, command: str, side: Side, run: CheckRun, *, is_reused: bool) -> None:
        self.journal.record(
            Compared(command=command, side=side, result=run.in_words, reused=is_reused)
        )

    async def _build_for(self, command: str, tree: str) -> None:
        for earlier in self._output.prepare(command, tree):
            self.journal.note(f"running `{earlier}` first, for what it builds")
            with self.runner.quietly():
                await self.runner.check(earlier)

    async def _run(self, command: str, tree: str) -> tuple[CommandOutcome, CheckRun]:
        outcome, run = await self._execute(command)
        return outcome, self._store.add(tree, command, run)

    async def _execute(self, command: str) -> tuple[CommandOutcome, CheckRun]:
        variables = {}
        if command in self.checklist.of_project:
            options = self.runner.variables(Access()).get("PYTEST_ADDOPTS", "")
            variables["PYTEST_ADDOPTS"] = f"{options} {_PYTEST_OPTIONS}".strip()
        outcome = await self.runner.check(command, Access(variables=variables))
        result, folder = outcome.result, f"{self.checkout.root}/"
        report = read_report(result.whole_output.replace(folder, ""), command)
        if report and result.is_cut:
            report = replace(report, names_all_failures=False)
        refusals = (denial.text for denial in outcome.denials if not denial.missing_name)
        run = CheckRun(
            failure=result.failure,
            seconds=round(result.seconds, 3),
            time=time.time(),
            output=literal(result.output.replace(folder, "").rstrip()) + outcome.advice,
            report=report,
            exit_code=result.exit_code,
            mishap=_mishap(result),
            refusals=tuple(refusals),
            lacks_dependency=any(denial.missing_name for denial in outcome.denials),
            may_be_cut_short=bool(result.failure)
            and (bool(report and report.stopped_early) or not ends_with_tests(command, self._text)),
        )
        return outcome, self.journal.secrets.hide_in(run)

    def _text(self, path: str) -> str:
        try:
            return read_text(os.path.join(self.checkout.root, path))
        except (OSError, AnchorError):
            return ""


def _mishap(result: CommandResult) -> str:
    if not result.failure:
        return ""
    if result.exit_code is None:
        return f"it {result.failure}"
    if result.exit_code in (126, 127):
        return "a program could not be started"
    return "a port was taken" if found_port_taken(result) else ""


def _shortened(comparison: Comparison) -> Comparison:
    """Keep only the end of each output, since a proof is read whenever its card is drawn."""

    def short(run: CheckRun) -> CheckRun:
        return replace(run, output=run.output[-_PROOF_OUTPUT_CHARACTERS:])

    c = comparison
    return replace(
        c,
        after=short(c.after),
        baseline=c.baseline and short(c.baseline),
        new_tests_on_old_code=c.new_tests_on_old_code and short(c.new_tests_on_old_code),
        old_tests_on_new_code=c.old_tests_on_new_code and short(c.old_tests_on_new_code),
    )
