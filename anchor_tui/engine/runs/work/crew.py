"""Who takes each role in a run, and who is next when they fail."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

from anchor_tui.engine.agent_settings import Agent
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet import ladder
from anchor_tui.engine.fleet.agents import as_endpoint, executors, find_member, why_missing
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.health import Health, sweep
from anchor_tui.engine.fleet.registry import Endpoint, Registry
from anchor_tui.engine.runs.work.agents import Agents, Executor, Relay
from anchor_tui.engine.runs.work.answerers import Answerer, Replay, Served
from anchor_tui.engine.settings import SETTINGS_FILE
from anchor_tui.engine.tiers import TIER_NAMES


class Crew(Protocol):
    async def find(self, role: str) -> Answerer:
        """Raises if nobody for the role is up."""

    async def require_executor(self) -> None:
        """Raises if no endpoint is up and no agent is installed that could take a step."""

    async def executor(self, route: str) -> tuple[Executor, str]:
        """For a step with this `Route to`, and why that was not honoured, if it was not."""

    async def stronger(self, tier: str) -> Executor | None:
        """The executors above a registry tier."""


@dataclass(frozen=True, slots=True)
class Recorded:
    replay: Replay

    async def find(self, role: str) -> Answerer:
        return self.replay

    async def require_executor(self) -> None:
        return

    async def executor(self, route: str) -> tuple[Answerer, str]:
        return self.replay, ""

    async def stronger(self, tier: str) -> Answerer | None:
        return None


@dataclass(frozen=True, slots=True)
class Fleet:
    registry: Registry
    dispatcher: Dispatcher
    project_root: str
    pinned: str | None  # the one endpoint or agent that executes
    agents: tuple[Agent, ...] = ()
    first: Sequence[str] = ()  # those that take a step first, in place of the executor role

    async def find(self, role: str) -> Answerer:
        tiers = ladder.serving(self.registry, role)
        await self._require_live(role, tiers, [])
        return Served(self.dispatcher, tiers)

    async def require_executor(self) -> None:
        tiers, root = self._executors(), self.project_root
        agents = [agent for tier in tiers for e in tier if (agent := self._agent(e))]
        missing = [f"{a.name}: {cause}" for a in agents if (cause := why_missing(root, a))]
        if len(missing) < len(agents):
            return
        served = [rest for tier in tiers if (rest := [e for e in tier if not self._agent(e)])]
        if not served:
            raise AnchorError(
                f"no agent can start ({'; '.join(missing)})\ninstall it, or correct {SETTINGS_FILE}"
            )
        await self._require_live("executor", served, missing)

    async def _require_live(self, role: str, tiers: ladder.Tiers, causes: list[str]) -> None:
        for endpoints in tiers:
            for health in await sweep(endpoints):
                if is_worth_asking(health):
                    return
                causes.append(f"{health.name}: {health.cause}")
        raise AnchorError(
            f"no {role} endpoint is up ({'; '.join(causes)})\n"
            f"start one, or correct {self.registry.path}"
        )

    async def executor(self, route: str) -> tuple[Executor, str]:
        usual, staff = self._executors(), executors(self.registry, self.agents)
        endpoints = [*self.registry.endpoints, *map(as_endpoint, self.agents)]
        words = [word.strip("*`.") for word in route.replace(",", " ").replace("/", " ").split()]
        named = [e for e in endpoints if e.name.lower() in words]
        tier = next((word for word in words if word in TIER_NAMES), None)
        tiers, doubt = usual, ""
        if self.pinned or not route:
            pass
        elif tier:
            # The plan's author may ask for a tier that the role does not list.
            others = [e for e in endpoints if e.tier == tier]
            tiers = ladder.fitting(staff, "executor", tier) or ([others] if others else [])
            if not tiers:
                tiers = ladder.ladder(staff, "executor")[::-1]
                doubt = f"no endpoint is as strong as `{tier}`, so the strongest takes the step"
        elif named:
            tiers = [named]
        else:
            doubt = f"`Route to` names no tier or endpoint ({route[:60]}), so it is ignored"
        return await self._team(tiers), doubt

    async def stronger(self, tier: str) -> Executor | None:
        staff = executors(self.registry, self.agents)
        tiers = [] if self.pinned else ladder.stronger(staff, "executor", tier)
        return await self._team(tiers) if tiers else None

    def _executors(self) -> ladder.Tiers:
        if self.pinned:
            return [[find_member(self.registry, self.agents, self.pinned)]]
        members = [*self.registry.endpoints, *map(as_endpoint, self.agents)]
        if chosen := [member for name in self.first for member in members if member.name == name]:
            tiers = dict.fromkeys(member.tier for member in chosen)
            return [[member for member in chosen if member.tier == tier] for tier in tiers]
        return ladder.serving(executors(self.registry, self.agents), "executor")

    def _agent(self, member: Endpoint) -> Agent | None:
        return next((agent for agent in self.agents if agent.name == member.name), None)

    async def _team(self, tiers: ladder.Tiers) -> Executor:
        """Within a tier its agents go first, unless all their slots are taken."""
        groups: list[list[Endpoint]] = []
        for tier in tiers:
            agents = [member for member in tier if self._agent(member)]
            served = [member for member in tier if member not in agents]
            is_free = bool(agents) and await self.dispatcher.slots.has_free(agents)
            groups += filter(None, [agents, served] if is_free else [served, agents])
        legs: list[Agents | Answerer] = []
        for are_agents, run in groupby(groups, lambda group: bool(self._agent(group[0]))):
            if are_agents:
                members = (tuple(filter(None, map(self._agent, group))) for group in run)
                legs += (Agents(each, self.dispatcher.slots, self.project_root) for each in members)
            else:
                legs.append(Served(self.dispatcher, list(run)))
        return Relay(tuple(legs))


def is_worth_asking(health: Health) -> bool:
    """Some gateways serve chat but no model list. A trial chat would need a slot, and its time."""
    if health.status != "down" or health.code is None:
        return health.status == "up"
    return health.code < 500 or health.code == 501
