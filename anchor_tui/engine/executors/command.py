"""The executor that runs an external agent, such as aider, in the workspace."""

import contextlib
import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.environment import is_narrow, program_paths, user_path
from anchor_tui.engine.commands.runner import CommandResult
from anchor_tui.engine.commands.worktree import CommandOutcome
from anchor_tui.engine.config import TASK_FILE, Agent
from anchor_tui.engine.executors.base import Attempt, HandIn, StepContext
from anchor_tui.engine.executors.briefing import scope_sections, task_section, without_files
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.models import (
    Answer,
    record_answer,
    record_notice,
)
from anchor_tui.engine.executors.replies import has_footer, require_believable
from anchor_tui.engine.executors.workspace import CACHES, Workspace, is_named
from anchor_tui.engine.files import read_bytes, remove_file
from anchor_tui.engine.fleet.agents import program, why_missing
from anchor_tui.engine.fleet.dispatch import LOOK_AT_HOLDERS_SECONDS, waiting_for
from anchor_tui.engine.fleet.messages import Message, Rejected, Reply, transcript
from anchor_tui.engine.fleet.slots import Slots
from anchor_tui.engine.git.worktree import TOOL_EMAIL, TOOL_NAME
from anchor_tui.engine.journal.events import EndpointFailed, Sending
from anchor_tui.engine.project import is_within
from anchor_tui.engine.text import list_paths, one_line

# Each agent's login files, as patterns under the home folder. It may write these.
_LOGINS = {
    "aider": (".aider", ".aider.*"),
    "claude": (".claude", ".claude.json"),
    "codex": (".codex",),
    "gemini": (".gemini",),
    "mini": (".config/mini-swe-agent",),
    "opencode": (".config/opencode", ".local/share/opencode", ".cache/opencode"),
}
_VARIABLES = {
    "PYTHONUNBUFFERED": "1",  # or a Python agent's output would reach the run pane only at its end
    # An agent may commit, to a git folder of its own, and git then needs a name.
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "user.name",
    "GIT_CONFIG_VALUE_0": TOOL_NAME,
    "GIT_CONFIG_KEY_1": "user.email",
    "GIT_CONFIG_VALUE_1": TOOL_EMAIL,
}

_AGENTS_OWN_FILES = (
    *(".aider.chat.history.md", ".aider.input.history", ".aider.llm.history"),
    *(".aider.tags.cache.*", ".claude/settings.local.json"),
)
_AIDERS_RULES = re.compile(rb"(?:\r?\n)?(?:\.aider\*\r?\n)?(?:\.env\r?\n)?")

# This comes first because aider runs a message that starts with `/` or `!` as a command.
_OPENING = (
    "Do one step of a plan by editing the files in this folder. Nobody can answer questions. "
    "Do not commit or switch branches. Leave `.plans/` and files that git ignores alone. "
    "End your answer with a line `Subject:` and a commit subject that does not quote the plan, "
    "and then two `##` headings: Result, and How to verify."
)


@dataclass(frozen=True, slots=True)
class CommandExecutor:
    """Run the first of these agents that has a free slot and starts. All are of one tier."""

    agents: tuple[Agent, ...]
    slots: Slots
    project_root: str

    @property
    def name(self) -> str:
        first, *others = self.agents
        return first.tier if others else first.name

    async def execute(self, context: StepContext, attempt: Attempt, hand_in: HandIn) -> None:
        workspace, journal, task = attempt.workspace, attempt.workspace.journal, task_text(context)
        journal.keep(f"{attempt.label}.prompt.md", transcript([Message("user", task)]))
        task_file = journal.keep(f"{attempt.label}.task.md", task)
        agent, result = await self._run_any(attempt, task_file)
        reply = Reply(result.output, seconds=result.seconds)
        attempt.answers.append(
            Answer(reply, endpoint=agent.name, model=agent.name, tier=agent.tier)
        )
        record_answer(journal, "executor", attempt.label, attempt.answers[-1])
        # First, since a forbidden write counts after a crash too.
        workspace.admit_written(attempt.written)
        if result.failure:
            raise EditError(f"{agent.name} {result.failure}\n{result.output}".rstrip())
        if has_footer(result.output):
            require_believable(result.output, context)
        await hand_in()

    async def _run_any(self, attempt: Attempt, task_file: str) -> tuple[Agent, CommandResult]:
        journal, left = attempt.workspace.journal, list(self.agents)
        while True:
            patience, told = 0.0, None
            while not (slot := await self.slots.take(left, patience)):
                if (notice := waiting_for(left)) != told:
                    record_notice(journal, told := notice)
                patience = LOOK_AT_HOLDERS_SECONDS
            agent = left.pop(slot.position)
            try:
                with slot.held:
                    journal.record(Sending(agent.name))
                    return agent, await self._run_and_stage(agent, attempt, task_file)
            except Rejected as error:
                if not left:
                    raise
                journal.record(EndpointFailed(f"{error}; trying another agent", agent.name))

    async def _run_and_stage(self, agent: Agent, attempt: Attempt, task_file: str) -> CommandResult:
        """However the agent ends, stage what it changed."""
        if cause := why_missing(self.project_root, agent):
            raise Rejected(agent.name, cause)
        workspace, checkout = attempt.workspace, attempt.workspace.checkout
        carried, workspace.ran_commands = workspace.tree, True
        try:
            with without_aiders_ignore_rules(checkout.top):
                outcome = await self._run(agent, workspace, task_file)
        finally:
            workspace.tree, attempt.written = checkout.stage_agent_work(partial(is_scratch, agent))
        result = outcome.result
        if result.exit_code and (not attempt.written or workspace.tree == carried):
            # Not logged in, over its quota, given a wrong flag: none of it is the plan's fault.
            said = one_line(result.output)[-300:] + outcome.advice
            raise Rejected(agent.name, f"it {result.failure} and changed nothing: {said}")
        for denial in outcome.denials:
            workspace.journal.note(denial.text)
        return result

    async def _run(self, agent: Agent, workspace: Workspace, task_file: str) -> CommandOutcome:
        # Every word is quoted. The shell only opens standard input and then becomes the program.
        root, arguments = self.project_root, agent.command[1:]
        words = [word.replace(TASK_FILE, task_file) for word in arguments]
        line = f"exec {shlex.join([program(root, agent), *words])}"
        if not any(TASK_FILE in word for word in arguments):
            line += f" < {shlex.quote(task_file)}"
        workspace.checkout.wait_for_index()
        with workspace.checkout.private_git_folder() as git_dir:
            workspace.checkout.restore_git_file(git_dir)
            access = agent_access(agent, root, task_file, git_dir)
            return await workspace.runner.run(line, agent.timeout, access)


def agent_access(agent: Agent, project_root: str, task_file: str, git_dir: str) -> Access:
    """List what an agent may reach.

    Consent to its command covers the files that the command names.
    """
    words = [word for word in agent.command[1:] if "=" not in word]
    programs = [program(project_root, agent)]
    if os.path.basename(programs[0]) == "env" and words:
        programs += filter(None, [shutil.which(words[0])])
    named = [word.rpartition("=")[2] for word in agent.command[1:]]
    named += [os.environ.get(name, "") for name in agent.env]
    read = [path for each in programs for path in program_paths(each)]
    read += [path for path in named if is_narrow(path) and os.path.isfile(path)]
    # A script in the project may import its neighbours.
    folder = os.path.dirname(os.path.normpath(programs[0]))
    if is_within(folder, project_root) and folder != project_root:
        read.append(folder)
    patterns = [p for each in programs for p in _LOGINS.get(os.path.basename(each), ())]
    logins = [path for pattern in patterns for path in glob.glob(user_path(pattern))]
    return Access(
        network=True,
        read=[*read, task_file],
        write=[*logins, git_dir],
        passed=agent.env,
        variables=_VARIABLES,
        is_agent=True,
    )


def is_scratch(agent: Agent, path: str) -> bool:
    """Return whether a path is one of the agent's own files. Patterns match at any depth."""
    return is_named(path, (*CACHES, *_AGENTS_OWN_FILES, *agent.scratch))


@contextlib.contextmanager
def without_aiders_ignore_rules(top: str) -> Iterator[None]:
    """Undo the lines that aider appends to `.gitignore` when it starts."""
    path = os.path.join(top, ".gitignore")
    before = _content(path)
    yield
    after, size = _content(path) or b"", len(before or b"")
    added = after[size:] if after[:size] == (before or b"") else b""
    if b".aider*" in added and _AIDERS_RULES.fullmatch(added):
        if before is None:
            remove_file(path)
        else:
            os.truncate(path, size)


def _content(path: str) -> bytes | None:
    return read_bytes(path) if os.path.isfile(path) and not os.path.islink(path) else None


def task_text(context: StepContext) -> str:
    touches = context.step.touches
    parts = [
        _OPENING,
        *without_files(context),
        *scope_sections(context),
        task_section(context),
        f"Files: {list_paths(touches, 200)}" if touches else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
