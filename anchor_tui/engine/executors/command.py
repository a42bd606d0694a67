"""The executor that runs an external agent, such as aider, in the workspace."""

import asyncio
import contextlib
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import yaml

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.environment import is_narrow, program_paths
from anchor_tui.engine.commands.worktree import CommandOutcome
from anchor_tui.engine.config import AGENT_PLACEHOLDER, Agent
from anchor_tui.engine.executors.agent_output import AgentOutput, Usage
from anchor_tui.engine.executors.base import Attempt, HandIn, StepContext
from anchor_tui.engine.executors.briefing import scope_sections, task_section, without_files
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.models import (
    Answer,
    record_answer,
    record_notice,
)
from anchor_tui.engine.executors.replies import has_footer, require_believable
from anchor_tui.engine.executors.workspace import CACHES, is_named
from anchor_tui.engine.files import read_bytes, remove_file
from anchor_tui.engine.fleet.agents import (
    NEEDS_SANDBOX,
    Invocation,
    invocation,
    program,
    why_missing,
)
from anchor_tui.engine.fleet.dispatch import LOOK_AT_HOLDERS_SECONDS, waiting_for
from anchor_tui.engine.fleet.messages import (
    EndpointError,
    Message,
    Outage,
    Rejected,
    Reply,
    tokens,
    transcript,
)
from anchor_tui.engine.fleet.slots import Slots
from anchor_tui.engine.git.worktree import TOOL_EMAIL, TOOL_NAME
from anchor_tui.engine.home import user_path
from anchor_tui.engine.journal.events import EndpointFailed, Sending
from anchor_tui.engine.presets import Preset, all_presets, is_outage, outage_line
from anchor_tui.engine.project import is_within
from anchor_tui.engine.text import list_paths, literal, one_line

# How long an agent may retry an outage. Some would go on until their time limit.
OUTAGE_SECONDS = 120.0
_UNKNOWN = Preset(program="")
_VARIABLES = {
    "PYTHONUNBUFFERED": "1",  # or a Python agent's output would reach the run pane only at its end
    # An agent may commit, to a git folder of its own, and git then needs a name.
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "user.name",
    "GIT_CONFIG_VALUE_0": TOOL_NAME,
    "GIT_CONFIG_KEY_1": "user.email",
    "GIT_CONFIG_VALUE_1": TOOL_EMAIL,
}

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
                    context = replace(context, messages=await context.current_messages())
                    attempt.deliver(context.messages)
                    await _AgentTry(agent, self.project_root, context, attempt).run()
                break
            except EndpointError as error:
                if not left:
                    raise
                journal.record(EndpointFailed(f"{error}; trying another agent", agent.name))
        if has_footer(attempt.output):
            require_believable(attempt.output, context)
        await hand_in()


class _AgentTry:
    """One run of one agent. However it ends, its changes are staged and its usage is recorded."""

    def __init__(
        self, agent: Agent, project_root: str, context: StepContext, attempt: Attempt
    ) -> None:
        self._agent, self._project_root = agent, project_root
        self._context, self._attempt, self._task = context, attempt, task_text(context)
        self._workspace, self._journal = attempt.workspace, attempt.workspace.journal
        self._preset = agent.preset or _UNKNOWN
        self._output = AgentOutput(self._preset, self._journal.secrets.hide)
        self._outcome: CommandOutcome | None = None  # stays None if the agent is stopped

    async def run(self) -> None:
        """Raise EditError for a strike, and EndpointError if the work is not to blame."""
        agent, attempt, workspace = self._agent, self._attempt, self._workspace
        if cause := why_missing(self._project_root, agent):
            raise Rejected(agent.name, cause)
        if not (command := invocation(agent, is_confined=workspace.runner.is_confined)):
            raise Rejected(agent.name, NEEDS_SANDBOX)
        carried, workspace.ran_commands = workspace.tree, True
        began, outage = time.monotonic(), ""
        try:
            await self._run_and_stage(command)
            has_changes = bool(attempt.written) and workspace.tree != carried
            outage = self._outage(has_changes)
        finally:
            answer = self._answer(time.monotonic() - began, met_outage=bool(outage))
            record_answer(self._journal, "executor", attempt.label, answer)
        attempt.answers.append(answer)
        # First, since a forbidden write counts after a crash or an outage too.
        if has_changes or not outage:
            workspace.admit_written(attempt.written)
        if outage or not self._outcome:
            if has_changes:  # Whoever takes the step next starts from where this agent did.
                workspace.undo(f"{attempt.label}-{agent.name}")
                workspace.carry(carried)
            attempt.answers.pop()
            attempt.written = []
            raise Outage(agent.name, outage + (self._outcome.advice if self._outcome else ""))
        for denial in self._outcome.denials:
            self._journal.note(denial.text)
        if (result := self._outcome.result).failure:
            raise EditError(f"{agent.name} {result.failure}\n{result.output}".rstrip())

    async def _run_and_stage(self, command: Invocation) -> None:
        checkout = self._workspace.checkout
        try:
            with without_agents_ignore_rules(checkout.top):
                await self._run(command)
        finally:
            staged = checkout.stage_agent_work(partial(is_scratch, self._agent))
            self._workspace.tree, self._attempt.written = staged

    async def _run(self, command: Invocation) -> None:
        checkout, task_file = self._workspace.checkout, self._keep_task()
        checkout.wait_for_index()
        with checkout.private_git_folder() as git_dir:
            checkout.restore_git_file(git_dir)
            # It may write there, and nothing in that folder is judged or kept.
            usage_file = os.path.join(git_dir, "agent-usage.json")
            reports = {k: usage_file + end for k, end in self._preset.report_variables.items()}
            command = command._replace(variables=command.variables | reports)
            access = agent_access(self._agent, command, self._project_root, task_file, git_dir)
            try:
                await self._watch(self._line(command, task_file, usage_file), access)
            finally:
                login = _moved_login(self._preset) or user_path(next(iter(self._preset.login), ""))
                self._output.finish(usage_file, login)

    def _keep_task(self) -> str:
        journal, label, launch = self._journal, self._attempt.label, self._agent.launch
        journal.keep(f"{label}.prompt.md", transcript([Message("user", self._task)]))
        path = journal.keep(f"{label}.task.md", self._task)
        if not (launch and launch.task_key):
            return path
        nested: object = literal(journal.secrets.hide(self._task))  # YAML may split a secret.
        for key in reversed(launch.task_key):
            nested = {key: nested}
        return journal.keep(f"{label}.task.yaml", yaml.safe_dump(nested))

    def _line(self, command: Invocation, task_file: str, usage_file: str) -> str:
        """Quote every word. The shell only opens standard input and then becomes the program."""
        workspace, arguments = self._workspace, command.words[1:]
        checks = [
            f"sh -c {shlex.quote(workspace.runner.redirect(c))}" for c in self._context.checks
        ]
        values = {
            "task_file": task_file,
            "usage_file": usage_file,
            "checks": " && ".join([f"cd {shlex.quote(workspace.checkout.root)}", *checks]),
        }
        words = [AGENT_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in arguments]
        line = f"exec {shlex.join([program(self._project_root, self._agent), *words])}"
        if any("task_file" in AGENT_PLACEHOLDER.findall(word) for word in arguments):
            return line
        return f"{line} < {shlex.quote(task_file)}"

    async def _watch(self, line: str, access: Access) -> None:
        """Run the agent, and stop it if it waits for a login or keeps retrying an outage."""
        agent, output = self._agent, self._output
        running = asyncio.create_task(
            self._workspace.runner.run(line, agent.timeout, access, output.translate)
        )
        try:
            while not running.done():
                await asyncio.wait([running], timeout=min(OUTAGE_SECONDS, 1))
                since = output.failing_since
                is_overdue = since is not None and time.monotonic() - since > OUTAGE_SECONDS
                if output.wants_login or (is_overdue and is_outage(output.error, agent.preset)):
                    return
            self._outcome = running.result()
        finally:
            running.cancel()
            await asyncio.wait([running])

    def _outage(self, has_changes: bool) -> str:
        """Return why the agent could not work, if its login, quota or server is the cause."""
        output = self._output
        if not self._outcome or output.wants_login or is_outage(output.error, self._agent.preset):
            return one_line(output.error)[:300]
        result = self._outcome.result
        # Without a report, an error that is printed beside edits may have been retried.
        was_cut_off = not output.has_final_answer and (output.usage or not has_changes)
        if was_cut_off and (line := outage_line(literal(result.output))):
            return one_line(line)[:300]
        if result.exit_code and not (has_changes or output.usage):
            # An error that we do not know, or a wrong flag: not the plan's fault either.
            said = one_line(output.error or result.output)[-300:]
            return f"it {result.failure} and changed nothing: {said}"
        return ""

    def _answer(self, seconds: float, *, met_outage: bool) -> Answer:
        agent, output = self._agent, self._output
        text = output.closing or (self._outcome.result.output if self._outcome else "")
        # Silence means that no model answered only if the agent is one that would have said so.
        would_tell = bool(agent.launch or output.error)
        is_free = met_outage and would_tell and not output.was_answered
        guess = Usage(tokens(self._task), output.characters // 4)
        usage = output.usage or (Usage(0, 0) if is_free else guess)
        reply = Reply(
            text,
            prompt_tokens=usage.prompt,
            completion_tokens=usage.completion,
            cached_tokens=usage.cached,
            seconds=seconds,
            estimated=usage is guess or output.is_undercounted,
        )
        cost = usage.cost or (agent.prices.of(reply) if agent.prices else None)
        if is_free and agent.reports_cost:
            cost = 0.0
        return Answer(replace(reply, cost=cost), agent.name, agent.name, agent.tier)


def agent_access(
    agent: Agent, command: Invocation, project_root: str, task_file: str, git_dir: str
) -> Access:
    """List what an agent may reach.

    Consent to its command covers the files that the command names.
    """
    preset, arguments = agent.preset or _UNKNOWN, command.words[1:]
    words = [word for word in arguments if "=" not in word]
    programs = [program(project_root, agent)]
    if os.path.basename(programs[0]) == "env" and words:
        programs += filter(None, [shutil.which(words[0])])
    named = [word.rpartition("=")[2] for word in arguments]
    named += [os.environ.get(name, "") for name in agent.env]
    read = [path for each in programs for path in program_paths(each)]
    read += [path for path in named if is_narrow(path) and os.path.isfile(path)]
    # A script in the project may import its neighbours.
    folder = os.path.dirname(os.path.normpath(programs[0]))
    if is_within(folder, project_root) and folder != project_root:
        read.append(folder)
    moved = _moved_login(preset)
    return Access(
        network=True,
        read=[*read, task_file],
        write=[git_dir, moved] if moved else [git_dir],
        logins=() if moved else preset.login,
        passed=[*agent.env, *agent.preset_env],
        variables=_VARIABLES
        | command.variables
        | ({preset.login_variable: moved} if moved else {}),
        is_agent=True,
    )


def _moved_login(preset: Preset) -> str:
    folder = os.environ.get(preset.login_variable, "")
    return folder if is_narrow(folder) else ""


def is_scratch(agent: Agent, path: str) -> bool:
    """Return whether a path is one of the agent's own files. Patterns match at any depth."""
    # Every preset's count, since a script may run any of them.
    known = (pattern for preset in all_presets() for pattern in preset.scratch)
    return is_named(path, (*CACHES, *known, *agent.scratch))


@contextlib.contextmanager
def without_agents_ignore_rules(top: str) -> Iterator[None]:
    """Undo the lines that an agent appends to `.gitignore` when it starts."""
    path = os.path.join(top, ".gitignore")
    before = _content(path)
    yield
    after, size = _content(path) or b"", len(before or b"")
    added = os.fsdecode(after[size:]).split() if after[:size] == (before or b"") else []
    own_rules = (preset.ignore_rules for preset in all_presets() if preset.ignore_rules)
    # The first rule tells them from the work, which may add one of the others.
    if any(rules[0] in added and set(added) <= set(rules) for rules in own_rules):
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
