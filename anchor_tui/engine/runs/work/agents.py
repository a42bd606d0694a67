"""Agent commands as answerers. Their answer is what they leave in the worktree."""

import contextlib
import math
import shlex
from dataclasses import dataclass
from functools import partial

from anchor_tui.engine.agent_settings import TASK_FILE, Agent
from anchor_tui.engine.fleet.agents import as_endpoint, environment, program, why_missing
from anchor_tui.engine.fleet.dispatch import Notice, OnNotice, waiting_for
from anchor_tui.engine.fleet.errors import Rejected
from anchor_tui.engine.fleet.messages import Reply, Request
from anchor_tui.engine.fleet.slots import Slots
from anchor_tui.engine.git.takeover import Takeover
from anchor_tui.engine.runs.gates import Violation
from anchor_tui.engine.runs.work.agent_scratch import is_scratch, without_aiders_ignore_rules
from anchor_tui.engine.runs.work.answerers import Answer, Answerer, OnDelta
from anchor_tui.engine.runs.work.checks import CheckResult, run_guarded_check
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
        self.violation: Violation | None = None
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
        takeover = Takeover(checkout)
        carried, tips = shop.tree, takeover.branch_tips()
        try:
            with without_aiders_ignore_rules(checkout.top):
                result = await self._run(agent, task_file)
        except Violation as violation:
            self.violation = violation
            return Reply("")
        finally:
            moved = takeover.return_to_head(tips)
            shop.tree, self.written = takeover.adopt(partial(is_scratch, agent))
        is_idle = not self.written or shop.tree == carried
        if moved:
            self.violation = Violation("the agent moved a branch, which you must put back", [moved])
        elif result.exit_code and is_idle:
            # Not logged in, over its quota, given a wrong flag: none of it is the plan's fault.
            said = one_line(result.output)[-300:]
            raise Rejected(agent.name, f"it {result.failure} and changed nothing: {said}")
        elif result.failure:
            self.failure = f"{agent.name} {result.failure}\n{result.output}".rstrip()
        return Reply(result.output, seconds=result.seconds)

    async def _run(self, agent: Agent, task_file: str) -> CheckResult:
        """The keeper's shell only opens standard input and becomes the program: all is quoted."""
        shop, arguments = self._shop, agent.command[1:]
        words = [word.replace(TASK_FILE, task_file) for word in arguments]
        line = f"exec {shlex.join([program(self._agents.project_root, agent), *words])}"
        if not any(TASK_FILE in word for word in arguments):
            line += f" < {shlex.quote(task_file)}"
        return await run_guarded_check(
            line,
            shop.checkout,
            shop.journal,
            time_limit=agent.timeout,
            secret_variables=shop.job.secret_variables,
            environment=environment(agent),
            what="the agent's work",
        )
