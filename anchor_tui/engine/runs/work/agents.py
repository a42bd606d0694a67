"""Agent commands as answerers. Their answer is what they leave in the worktree."""

import contextlib
import math
import shlex
from dataclasses import dataclass
from functools import partial

from anchor_tui.engine.agent_settings import TASK_FILE, Agent
from anchor_tui.engine.commands.worktree import Outcome
from anchor_tui.engine.fleet.agents import as_endpoint, program, why_missing
from anchor_tui.engine.fleet.dispatch import Notice, OnNotice, waiting_for
from anchor_tui.engine.fleet.errors import Rejected
from anchor_tui.engine.fleet.messages import Reply, Request
from anchor_tui.engine.fleet.slots import Slots
from anchor_tui.engine.git.takeover import Takeover
from anchor_tui.engine.runs.work.agent_access import agent_access
from anchor_tui.engine.runs.work.agent_scratch import is_scratch, without_aiders_ignore_rules
from anchor_tui.engine.runs.work.answerers import Answer, Answerer, OnDelta
from anchor_tui.engine.runs.work.workshop import Workshop
from anchor_tui.engine.text import one_line


@dataclass(frozen=True, slots=True)
class Agents:
    """The first of these, all of one tier, that has a free slot and starts."""

    members: tuple[Agent, ...]
    slots: Slots
    project_root: str

    @property
    def name(self) -> str:
        first, *others = self.members
        return first.tier if others else first.name


@dataclass(frozen=True, slots=True)
class Relay:
    """Agents and endpoints in order of preference. When one is out of order, the next goes on."""

    legs: tuple[Agents | Answerer, ...]

    @property
    def name(self) -> str:
        return self.legs[0].name


Executor = Answerer | Relay


class Shift:
    """One try by an agent in a workshop. However it ends, what it changed is left staged."""

    context_tokens = None

    def __init__(self, agents: Agents, shop: Workshop) -> None:
        self.name = agents.name
        self.written: list[str] = []  # ignored files too
        self.failure = ""
        self._agents, self._shop = agents, shop

    async def answer(
        self, label: str, request: Request, on_delta: OnDelta, on_notice: OnNotice
    ) -> Answer:
        task_file = self._shop.journal.keep(f"{label}.task.md", request.messages[-1].content)
        left = list(self._agents.members)
        while True:
            agent, slot = await self._take_slot(left, on_notice)
            try:
                with slot:
                    on_notice(Notice("sending", agent.name, f"starting {agent.name}"))
                    reply = await self._work(agent, task_file)
                return Answer(reply, agent.name, agent.name, agent.tier)
            except Rejected as error:
                left.remove(agent)
                if not left:
                    raise
                on_notice(Notice("failover", agent.name, f"{error}; trying another agent"))

    async def _take_slot(
        self, agents: list[Agent], on_notice: OnNotice
    ) -> tuple[Agent, contextlib.ExitStack]:
        members, patience = list(map(as_endpoint, agents)), 0.0
        while not (slot := await self._agents.slots.take(members, patience)):
            on_notice(waiting_for(members))
            patience = math.inf
        return agents[slot.position], slot.held

    async def _work(self, agent: Agent, task_file: str) -> Reply:
        if cause := why_missing(self._agents.project_root, agent):
            raise Rejected(agent.name, cause)
        shop, checkout = self._shop, self._shop.checkout
        carried = shop.tree
        try:
            with without_aiders_ignore_rules(checkout.top):
                outcome = await self._run(agent, task_file)
        finally:
            shop.tree, self.written = Takeover(checkout).adopt(partial(is_scratch, agent))
        result = outcome.result
        if result.exit_code and (not self.written or shop.tree == carried):
            # Not logged in, over its quota, given a wrong flag: none of it is the plan's fault.
            said = one_line(result.output)[-300:] + outcome.advice
            raise Rejected(agent.name, f"it {result.failure} and changed nothing: {said}")
        for denial in outcome.denials:
            shop.journal.record("note", text=denial.text)
        if result.failure:
            self.failure = f"{agent.name} {result.failure}\n{result.output}".rstrip()
        return Reply(result.output, seconds=result.seconds)

    async def _run(self, agent: Agent, task_file: str) -> Outcome:
        """The shell only opens standard input and becomes the program: all is quoted."""
        shop, root, arguments = self._shop, self._agents.project_root, agent.command[1:]
        words = [word.replace(TASK_FILE, task_file) for word in arguments]
        line = f"exec {shlex.join([program(root, agent), *words])}"
        if not any(TASK_FILE in word for word in arguments):
            line += f" < {shlex.quote(task_file)}"
        shop.checkout.wait_until_settled()
        with shop.checkout.private_git_folder() as git_dir:
            access = agent_access(agent, root, task_file, git_dir)
            return await shop.runner.run(line, agent.timeout, access)
