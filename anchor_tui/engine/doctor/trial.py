"""Try a project's commands as a run would, and keep in its settings those that runs can use."""

import asyncio
import re
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Literal, NamedTuple

from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.commands.worktree import CommandOutcome, EnvironmentFault, WorktreeRunner
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.git.pool import pool_folder, pooled_checkout
from anchor_tui.engine.git.repository import open_repository, refuse_git_crypt
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.locks import locked_when_free
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.record import open_record
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.settings_edit import set_settings
from anchor_tui.engine.suggestions import COMMAND_SETTINGS
from anchor_tui.engine.text import count, list_paths
from anchor_tui.engine.verification.checklist import checklist_of
from anchor_tui.engine.verification.model import CheckRun
from anchor_tui.engine.verification.results import ResultStore

_LOG_LINES = 300
_RECORD = ".trial"  # No plan has this key.
_NOT_FOUND = re.compile(r"([\w./+-]+): (?:(?:command )?not found|No such file)")


class Finding(NamedTuple):
    """What one command's trial means. A `broken` command would stop every run."""

    state: Literal["passes", "doubtful", "broken"]
    text: str


def saved_commands(project: Project) -> dict[str, str]:
    settings = load_settings(project)
    return {name: command for name in COMMAND_SETTINGS if (command := getattr(settings, name))}


def save_commands(project: Project, commands: Mapping[str, str]) -> None:
    """Make these the project's commands. One that is unchanged keeps its text in the file."""
    old = saved_commands(project)
    changed = (name for name in COMMAND_SETTINGS if commands.get(name) != old.get(name))
    set_settings(project, {name: commands.get(name) for name in changed})


class Trial:
    """One trial of commands, by setting. Another thread may read it, and `cancel` it.

    The commands are saved at the start, so that a run need not wait for a slow suite. One that
    proves broken, or is cancelled, gives way to what the settings had before.
    """

    def __init__(self, project: Project, commands: Mapping[str, str]) -> None:
        self._project = project
        self.commands = {name: commands[name] for name in COMMAND_SETTINGS if name in commands}
        self.findings: dict[str, Finding] = {}
        self.log: deque[str] = deque(maxlen=_LOG_LINES)
        self._before: dict[str, str] = {}
        self._cancelled: Future[None] = Future()

    @property
    def current(self) -> str | None:
        return next((name for name in self.commands if name not in self.findings), None)

    def cancel(self) -> None:
        self._cancelled.cancel()

    async def run(self) -> None:
        self._before = saved_commands(self._project)
        save_commands(self._project, self.commands)
        trying = asyncio.create_task(self._try_all())
        asyncio.wrap_future(self._cancelled).add_done_callback(lambda _: trying.cancel())
        # If this wait is cancelled, as by quitting, the commands stay: a run may be using them.
        await asyncio.wait([trying])
        self._withdraw(*(name for name in self.commands if name not in self.findings))
        if not trying.cancelled():
            trying.result()

    async def _try_all(self) -> None:
        project = self._project
        settings, repo = load_settings(project), open_repository(project.root)
        refuse_git_crypt(repo)
        mechanism = await choose_mechanism(settings.sandbox)
        base, pool = find_base(project, repo).commit, pool_folder(project, settings.worktrees_dir)
        journal, tree = open_record(project, _RECORD), tree_of(repo, base)
        with pooled_checkout(project, pool, repo, base, self._hear) as checkout:
            checkout.start(base, "", None)
            runner = WorktreeRunner(
                checkout, project.root, settings, journal.secrets, mechanism, self._hear
            )
            try:
                if not await self._set_up(runner):
                    return
                checklist = checklist_of(None, settings)
                checker = Checker(project, runner, journal, settings, checklist, base)
                store = ResultStore(project, runner.environment_key())
                while name := self.current:
                    self._hear(f"$ {(command := self.commands[name])}")
                    # The first run waits for this result, and takes it as its baseline.
                    async with locked_when_free(store.lock_file(tree, command), lambda: None):
                        outcome, run, _ = await checker.check_and_undo(command, tree)
                    self._note(name, _finding(outcome, run))
            finally:
                checkout.reset()

    async def _set_up(self, runner: WorktreeRunner) -> bool:
        if command := self.commands.get("setup"):
            self._hear(f"$ {command}")
        try:
            await runner.prepare(repeat_setup=True)
        except EnvironmentFault as fault:
            if not command:
                raise
            how = str(fault).partition(":")[0].removeprefix("setup ")
            self._note("setup", Finding("broken", _missing(str(fault)) or f"{how}."))
            return False
        if command:
            self._note("setup", Finding("passes", "passes."))
        return True

    def _hear(self, text: str) -> None:
        self.log.extend(text.splitlines())

    def _note(self, name: str, finding: Finding) -> None:
        if finding.state == "broken":
            self._withdraw(name)
        self.findings[name] = finding

    def _withdraw(self, *names: str) -> None:
        now = saved_commands(self._project) | {name: self._before.get(name, "") for name in names}
        save_commands(self._project, {name: command for name, command in now.items() if command})


def _finding(outcome: CommandOutcome, run: CheckRun) -> Finding:
    report = run.report
    if run.is_broken:
        missing = _missing(run.output) if run.exit_code in (126, 127) else ""
        advice = "; ".join(denial.text for denial in outcome.denials)
        cause = f"cannot work yet: {advice}." if advice else f"{run.in_words} before any change."
        return Finding("broken", missing or cause)
    if report and report.is_empty:
        return Finding("doubtful", "finds no tests yet. It will run those that a plan adds.")
    if report and run.failure:
        names = list_paths(report.failures, most=3)
        failing = f"works, with {count(report.failed, 'test')} failing already: {names}."
        return Finding("doubtful", f"{failing} Only new failures will count against a plan.")
    tests = f" ({report.in_words})" if report else ""
    took = f" in {run.seconds:.0f} s" if run.seconds >= 1 else ""
    return Finding("passes", f"passes{took}{tests}.")


def _missing(output: str) -> str:
    found = _NOT_FOUND.search(output)
    return f"cannot start {found[1]}. Install it, or change the command." if found else ""
