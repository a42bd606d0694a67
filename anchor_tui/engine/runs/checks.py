"""Tell a check that cannot pass on this machine or base from one that the work fails."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.denials import Denial
from anchor_tui.engine.commands.runner import CommandResult
from anchor_tui.engine.commands.worktree import CommandOutcome, EnvironmentFault, WorktreeRunner
from anchor_tui.engine.config import SETTINGS_FILE, Settings
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.journal.events import CommandOutput
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.spec import RunSpec
from anchor_tui.engine.scope import is_inside, named_files, normalise
from anchor_tui.engine.text import list_paths

_LEADING = re.compile(r"\s*(?:(?!PATH=)\w+=[^\s'\"$`]*\s+)*([\w./+-]+)(?:\s(?!\s*\()|$)")
_EVIDENCE_CHARACTERS = 1500
FAILURE_CHARACTERS = 6000
_CANNOT_START = re.compile(r"([\w./+-]+): (?:(?:command )?not found|No such file|Permission den)")


def journalled_runner(
    checkout: Checkout, project_root: str, settings: Settings, mechanism: str, journal: Journal
) -> WorktreeRunner:
    checkout.on_ignored_writes = lambda paths: journal.note(
        f"a command wrote files that git ignores: {list_paths(paths)}"
    )
    return WorktreeRunner(
        checkout,
        project_root,
        settings,
        journal.secrets,
        mechanism,
        on_output=lambda text: journal.stream(CommandOutput, text),
        on_note=journal.note,
    )


class CheckFailed(EditError):
    """A check failed on the work. The message, for the model, has the check's output."""

    def __init__(self, command: str, how: str, output: str) -> None:
        super().__init__("\n".join(filter(None, [f"`{command}` {how}", output])))
        self.how = how


async def first_failure(
    spec: RunSpec, checker: Checker, tree: str, commands: list[str]
) -> CheckFailed | None:
    """Run the checks until one fails."""
    for command in commands:
        outcome, _ = await checker.check(command, tree)
        if not checker.has_passed(command, tree):
            return await explain_failure(spec, checker, outcome)
    return None


async def first_project_failure(
    spec: RunSpec, checker: Checker, tree: str, commands: Iterable[str]
) -> CheckFailed | None:
    """Like `first_failure`, but undo what the commands do to tracked files."""
    for command in commands:
        if not checker.has_passed(command, tree):
            outcome, _, rewritten = await checker.check_and_undo(command, tree)
            if not checker.has_passed(command, tree):
                return await explain_failure(spec, checker, outcome)
            if rewritten:  # so that the final checks run it again, and notice
                del checker.passed[tree, command]
    return None


async def explain_failure(spec: RunSpec, checker: Checker, outcome: CommandOutcome) -> CheckFailed:
    """Put a failed check into words for the model. Raise if this machine is to blame."""
    result, checkout = outcome.result, checker.checkout
    faults = possible_faults(spec, outcome.denials)
    await checker.refuse_environment_fault(outcome, faults)
    _refuse_missing_program(spec, checkout, result)
    output = result.plain_output(checkout.root, checker.journal.secrets, FAILURE_CHARACTERS)
    refusals = [denial.text for denial in outcome.denials if not denial.missing_name]
    return CheckFailed(result.command, result.failure, "\n".join(filter(None, [output, *refusals])))


async def take_baseline(spec: RunSpec, checker: Checker) -> None:
    """Run every check on the base. Raise if a project's command fails beyond this plan's help."""
    checklist = spec.checklist
    for command in checklist.of_project:
        run = await checker.baseline(command)
        if run.is_broken and command not in (*checklist.own, *(s.check for s in spec.steps)):
            summary = f"`{command}` {run.failure} on the untouched base"
            # Under `--worktree` it may have failed only for want of the operator's untracked files.
            if not checker.pooled and not may_mend(spec, checker.checkout, command, run.output):
                output = run.output[-_EVIDENCE_CHARACTERS:]
                raise EnvironmentFault(
                    f"{summary}, so no model was asked\n"
                    f"mend that, or correct the command in {SETTINGS_FILE}; if this plan is meant"
                    f" to mend it, list the command under Done when\n{output}".rstrip()
                )
            checker.journal.note(f"{summary}; the plan fails unless it mends that")
    for command in checklist.own:
        if command not in checklist.of_project:
            await checker.baseline(command)


def may_mend(spec: RunSpec, checkout: Checkout, command: str, output: str) -> bool:
    """Return whether the plan names the command, or may change a file that the failure names."""
    about = f"{spec.plan.goal} {_about(spec)}"
    if f"`{command}`" in about or re.search(r"`(?:verify|test)`", about):
        return True
    planned = {path for step in spec.steps for path in step.touches}
    if any(
        path.startswith(f"{word.rstrip('/')}/")
        for word in command.split()
        for path in planned - checkout.files
    ):
        return True  # It makes a file in a folder that the command names.
    files = checkout.files | planned
    blamed = named_files(f"{command}\n{output}", files)
    if spec.gate.scope:
        return any(map(spec.gate.in_scope, blamed))
    return not set(blamed).isdisjoint(named_files(about, files))


async def require_programs(spec: RunSpec, runner: WorktreeRunner) -> None:
    """Raise, before any model is asked, if a check's program is missing.

    A program named by a path is left until its check runs, since an earlier step may build it.
    """
    due = [step.check for step in spec.steps if not (step.done or step.number in spec.passed)]
    search_path = runner.variables(Access()).get("PATH")
    commands = filter(None, [*due, *spec.checklist.of_plan, *spec.checklist.of_project])
    for program, command in {_leading(command): command for command in commands}.items():
        if not program or "/" in program or shutil.which(program, path=search_path):
            continue
        # Only the shell knows its own words, and a PATH that is relative to the worktree.
        question = f"command -v -- {shlex.quote(program)} >/dev/null"
        if (await runner.run(question, spec.settings.check_timeout, Access())).result.exit_code:
            raise _missing(program, command)


def _refuse_missing_program(spec: RunSpec, checkout: Checkout, result: CommandResult) -> None:
    """Raise if the shell could not start a program of the command that no step could have made."""
    if result.exit_code not in (126, 127):
        return
    for program in _CANNOT_START.findall(result.output):
        if "/" in program:
            path = normalise(program)
            is_ours = is_inside(path) and not checkout.ignored([path])
            is_ours = is_ours and (spec.gate.in_scope(path) or path not in checkout.files)
            is_foreign = program == _leading(result.command) and not is_ours
        else:  # A step may define a shell function, or a command that the check installs.
            is_foreign = program in _words(result.command) - _words(_about(spec))
        if is_foreign:
            raise _missing(program, result.command)


def possible_faults(spec: RunSpec, denials: Iterable[Denial]) -> list[Denial]:
    """Leave out missing files or modules that the plan may be about to make."""
    about = f"{spec.plan.goal} {_about(spec)}"
    mentioned = _words(about) | set(re.findall(r"[\w-]+", about))
    return [d for d in denials if d.missing_name not in mentioned - {""}]


def _about(spec: RunSpec) -> str:
    return " ".join(" ".join([step.task, *step.touches]) for step in spec.steps)


def _leading(command: str) -> str:
    return found[1] if (found := _LEADING.match(command)) else ""


def _words(text: str) -> set[str]:
    return {os.path.basename(word).rstrip(".") for word in re.findall(r"[\w./+-]+", text)}


def _missing(program: str, command: str) -> EnvironmentFault:
    return EnvironmentFault(
        f"the check `{command}` cannot start {program} in the run's worktree\n"
        f"install it, have `setup` in {SETTINGS_FILE} supply it, or correct the check"
    )
