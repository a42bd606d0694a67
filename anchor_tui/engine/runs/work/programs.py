"""Telling a check that cannot start on this machine from one that the work fails."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.denials import Denial
from anchor_tui.engine.commands.runner import CommandResult
from anchor_tui.engine.commands.worktree import EnvironmentFault, WorktreeRunner
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.runs.gates import is_inside, normalise
from anchor_tui.engine.runs.job import Job
from anchor_tui.engine.settings import SETTINGS_FILE

_LEADING = re.compile(r"\s*(?:(?!PATH=)\w+=[^\s'\"$`]*\s+)*([\w./+-]+)(?:\s(?!\s*\()|$)")
_CANNOT_START = re.compile(r"([\w./+-]+): (?:(?:command )?not found|No such file|Permission den)")


async def require_programs(job: Job, runner: WorktreeRunner) -> None:
    """Before a model is asked. A path is left until its check runs: another may build it."""
    due = [step.check for step in job.steps if not (step.done or step.number in job.passed)]
    search_path = runner.variables(Access()).get("PATH")
    commands = filter(None, [*due, job.verify, job.settings.verify])
    for program, command in {_leading(command): command for command in commands}.items():
        if not program or "/" in program or shutil.which(program, path=search_path):
            continue
        # Only the shell knows its own words, and a PATH that is relative to the worktree.
        question = f"command -v -- {shlex.quote(program)} >/dev/null"
        if (await runner.run(question, job.settings.check_timeout, Access())).result.exit_code:
            raise _missing(program, command)


def refuse_missing_program(job: Job, checkout: Checkout, result: CommandResult) -> None:
    """Raise if the shell could not start a program of the command that no step could have made."""
    if result.exit_code not in (126, 127):
        return
    for program in _CANNOT_START.findall(result.output):
        if "/" in program:
            path = normalise(program)
            is_ours = is_inside(path) and not checkout.ignored([path])
            is_ours = is_ours and (job.gate.in_scope(path) or path not in checkout.files)
            is_foreign = program == _leading(result.command) and not is_ours
        else:  # A step may define a shell function, or a command that the check installs.
            is_foreign = program in _words(result.command) - _words(_about(job))
        if is_foreign:
            raise _missing(program, result.command)


def possible_faults(job: Job, denials: Iterable[Denial]) -> list[Denial]:
    """Leave out missing files or modules that the plan may be about to make."""
    about = f"{job.work.goal} {_about(job)}"
    mentioned = _words(about) | set(re.findall(r"[\w-]+", about))
    return [d for d in denials if d.buildable not in mentioned - {""}]


def _about(job: Job) -> str:
    return " ".join(" ".join([step.task, *step.touches]) for step in job.steps)


def _leading(command: str) -> str:
    return found[1] if (found := _LEADING.match(command)) else ""


def _words(text: str) -> set[str]:
    return {os.path.basename(word).rstrip(".") for word in re.findall(r"[\w./+-]+", text)}


def _missing(program: str, command: str) -> EnvironmentFault:
    return EnvironmentFault(
        f"the check `{command}` cannot start {program} in the run's worktree\n"
        f"install it, have `setup` in {SETTINGS_FILE} supply it, or correct the check"
    )
