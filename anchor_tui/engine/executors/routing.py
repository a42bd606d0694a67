"""Choose the model or agent for each role in a run, and the next one when it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

from anchor_tui.engine.config import SETTINGS_FILE, Agent
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.base import Executor, FallbackExecutor
from anchor_tui.engine.executors.command import CommandExecutor
from anchor_tui.engine.executors.conversation import ModelExecutor
from anchor_tui.engine.executors.models import FleetModel, ModelClient, ReplayModel
from anchor_tui.engine.fleet import roles
from anchor_tui.engine.fleet.agents import find_member, why_missing
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.health import is_worth_asking
from anchor_tui.engine.fleet.readings import why_unused
from anchor_tui.engine.fleet.registry import Endpoint, Member, Registry, names_of
from anchor_tui.engine.tiers import TIER_NAMES


class Router(Protocol):
    async def find(self, role: str) -> ModelClient:
        """Return the model for a role. Raise if no endpoint for it is up."""

    async def require_executor(self) -> None:
        """Raise unless an endpoint is up, or an agent is installed, that could take a step."""

    async def executor(self, route: str) -> tuple[Executor, str]:
        """Return the executor for a step's `Route to`, and a warning if it is another."""

    async def stronger(self, tier: str) -> Executor | None:
        """Return the executors above a registry tier."""


@dataclass(frozen=True, slots=True)
class ReplayRouter:
    replay: ReplayModel

    async def find(self, role: str) -> ModelClient:
        return self.replay

    async def require_executor(self) -> None:
        return

    async def executor(self, route: str) -> tuple[Executor, str]:
        return ModelExecutor(self.replay), ""

    async def stronger(self, tier: str) -> Executor | None:
        return None


@dataclass(frozen=True, slots=True)
class FleetRouter:
    registry: Registry
    dispatcher: Dispatcher
    project_root: str
    pinned: str | None  # the one endpoint or agent that executes
    agents: tuple[Agent, ...] = ()
    first: Sequence[str] = ()  # those that take a step first, in place of the executor role

    async def find(self, role: str) -> ModelClient:
        tiers = roles.tiers_serving(self.registry, role)
        await self._require_live(role, tiers, [])
        await self.dispatcher.learn_contexts(tiers[0])
        return FleetModel(self.dispatcher, tiers)

    async def require_executor(self) -> None:
        tiers, root = self._executors(), self.project_root
        agents = [agent for tier in tiers for agent in _agents(tier)]
        missing = [f"{a.name}: {cause}" for a in agents if (cause := why_missing(root, a))]
        if len(missing) < len(agents):
            return
        served = [endpoints for tier in tiers if (endpoints := _endpoints(tier))]
        if not served:
            raise AnchorError(
                f"no agent can start ({'; '.join(missing)})\ninstall it, or correct {SETTINGS_FILE}"
            )
        await self._require_live("executor", served, missing)

    async def _require_live(self, role: str, tiers: roles.Tiers, causes: list[str]) -> None:
        for endpoints in tiers:
            for reading in await self.dispatcher.survey(endpoints):
                name, switch = reading.endpoint.name, reading.known.switch
                # A run that has begun may finish on an endpoint that is draining.
                if switch == "off" or (switch == "draining" and role == "executor"):
                    causes.append(f"{name}: {why_unused(name, switch)}")
                elif is_worth_asking(reading.health):
                    return
                else:
                    causes.append(f"{name}: {reading.health.cause}")
        raise AnchorError(
            f"no {role} endpoint is up ({'; '.join(causes)})\n"
            f"start one, or correct {self.registry.path}"
        )

    async def executor(self, route: str) -> tuple[Executor, str]:
        if self.pinned or not route:
            return await self._fallback_chain(self._executors()), ""
        words = [word.strip("*`.") for word in route.replace(",", " ").replace("/", " ").split()]
        warning = ""
        if tier := next((word for word in words if word in TIER_NAMES), None):
            executors = roles.executor_tiers(self.registry, self.agents)
            # The plan's author may ask for a tier that the role does not list.
            others = [member for member in self._members if member.tier == tier]
            tiers = roles.tiers_at_least(executors, tier) or ([others] if others else [])
            if not tiers:
                tiers = roles.by_strength(executors)[::-1]
                warning = f"no endpoint is as strong as `{tier}`, so the strongest takes the step"
        elif named := [member for member in self._members if {*names_of(member)} & {*words}]:
            tiers = [named]
        else:
            tiers = self._executors()
            warning = f"`Route to` names no tier or endpoint ({route[:60]}), so it is ignored"
        return await self._fallback_chain(tiers), warning

    async def stronger(self, tier: str) -> Executor | None:
        tiers = roles.tiers_above(roles.executor_tiers(self.registry, self.agents), tier)
        return await self._fallback_chain(tiers) if tiers and not self.pinned else None

    def who_may_be_asked(self) -> list[Member]:
        """List the executors, their escalations and the critics."""
        stronger = () if self.pinned else roles.executor_tiers(self.registry, self.agents)
        tiers = (*self._executors(), *stronger, *self.registry.for_role("critic"))
        return [member for tier in tiers for member in tier]

    @property
    def _members(self) -> list[Member]:
        return [*self.registry.endpoints, *self.agents]

    def _executors(self) -> roles.MemberTiers:
        if self.pinned:
            return [[find_member(self.registry, self.agents, self.pinned)]]
        if chosen := [one for name in self.first for one in self._members if one.name == name]:
            tiers = dict.fromkeys(member.tier for member in chosen)
            return [[member for member in chosen if member.tier == tier] for tier in tiers]
        return roles.require_executor_tiers(self.registry, self.agents)

    async def _fallback_chain(self, tiers: roles.MemberTiers) -> Executor:
        """Within a tier, put the agents first, unless all their slots are taken."""
        slots, groups = self.dispatcher.slots, list[Sequence[Member]]()
        for tier in tiers:
            agents, endpoints = _agents(tier), _endpoints(tier)
            is_free = bool(agents) and await slots.has_free(agents)
            groups += filter(None, [agents, endpoints] if is_free else [endpoints, agents])
        await self.dispatcher.learn_contexts(_endpoints(groups[0]))
        chain: list[Executor] = []
        # Neighbouring tiers of endpoints share one executor, since the dispatcher fails over.
        for are_agents, run in groupby(groups, lambda group: isinstance(group[0], Agent)):
            if are_agents:
                chain += (
                    CommandExecutor(_agents(group), slots, self.project_root) for group in run
                )
            else:
                chain.append(ModelExecutor(FleetModel(self.dispatcher, list(map(_endpoints, run)))))
        return FallbackExecutor(tuple(chain))


def _agents(members: Sequence[Member]) -> tuple[Agent, ...]:
    return tuple(member for member in members if isinstance(member, Agent))


def _endpoints(members: Sequence[Member]) -> tuple[Endpoint, ...]:
    return tuple(member for member in members if isinstance(member, Endpoint))
