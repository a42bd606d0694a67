"""Find the roles and plans that no member of the fleet can serve."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from anchor_tui.engine.plans.fit import describe_worker, fit
from anchor_tui.engine.plans.lanes import READY
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.text import count
from anchor_tui.engine.tiers import fit_tier

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.readings import AgentReading
    from anchor_tui.engine.fleet.registry import Member, Registry

_NAMED_PLANS = 3


class Gaps(NamedTuple):
    roles: list[str]  # roles with no working endpoint or agent
    plans: list[Plan]  # ready plans that suit no endpoint or agent

    @property
    def in_words(self) -> list[str]:
        roles, plans = self
        lines = [f"no live endpoint for {', '.join(roles)}"] if roles else []
        if plans:
            named = [
                f"{plan.slug} ({plan.header.preferred or 'any'})" for plan in plans[:_NAMED_PLANS]
            ]
            if len(plans) > _NAMED_PLANS:
                named.append("…")
            lines.append(f"no endpoint fits {count(len(plans), 'ready plan')}: {', '.join(named)}")
        return lines


def find_gaps(
    registry: "Registry",
    working: Collection[str],
    agents: "Sequence[AgentReading]",
    snapshot: Snapshot | None,
) -> Gaps:
    """Find the gaps.

    `working` names the endpoints that are up. Any installed agent counts as an executor.
    """
    installed = [found.agent for found in agents if not found.cause]
    roles = [r for r in _unserved_roles(registry, working) if r != "executor" or not installed]
    members: list[Member] = [*registry.endpoints, *installed]
    return Gaps(roles, _unfit_plans(members, snapshot) if snapshot else [])


def _unserved_roles(registry: "Registry", working: Collection[str]) -> list[str]:
    """Return the roles that none of these endpoints serves.

    A role with an empty list of tiers is switched off.
    """
    from anchor_tui.engine.fleet.registry import STOCK_ROLES

    roles = {**STOCK_ROLES, **registry.roles}
    return [
        role
        for role, wanted in roles.items()
        if wanted and not any(e.name in working for tier in registry.for_role(role) for e in tier)
    ]


def is_relied_on(registry: "Registry", role: str) -> bool:
    """Return whether a role must be served. Plans can run without a tuner, critic or planner."""
    return role == "executor" or role in registry.roles or bool(registry.for_role(role))


def _unfit_plans(members: "Sequence[Member]", snapshot: Snapshot) -> list[Plan]:
    """Return the ready plans that a worker on any registered endpoint would skip."""
    workers = {describe_worker(fit_tier(e.tier), e.model) for e in members}
    plans = [plan for plan in snapshot.plans(READY) if not plan.header.person]
    unmet = {
        preference
        for preference in {(plan.header.tiers, plan.header.models) for plan in plans}
        if not any(fit(worker, *preference) in ("good", "unknown") for worker in workers)
    }
    return [plan for plan in plans if (plan.header.tiers, plan.header.models) in unmet]
