"""Which endpoints and agents serve a role, and how their tiers rank."""

from collections.abc import Sequence

from anchor_tui.engine.config import Agent
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.known import context_of
from anchor_tui.engine.fleet.registry import STOCK_ROLES, Endpoint, Member, Registry
from anchor_tui.engine.tiers import REGISTRY_TIERS, strength

# Endpoints in groups of one tier each, the preferred group first. `[[endpoint]]` pins one.
Tiers = Sequence[Sequence[Endpoint]]
MemberTiers = Sequence[Sequence[Member]]

_MAX_LINE = 100
_PHRASES = {
    "swarm": "tiny/fast",
    "executor": "mid executor",
    "executor-heavy": "heavier executor",
    "reasoner": "deep reasoning",
    "frontier": "frontier-class",
    "detached": "local/detached",
}


def tiers_serving(registry: Registry, role: str) -> Tiers:
    """Return the role's endpoints grouped by tier. Raise if the role has none."""
    if tiers := registry.for_role(role):
        return tiers
    wanted = " or ".join(registry.roles.get(role, STOCK_ROLES.get(role, ()))) or "(none listed)"
    present = registry.endpoints[0].tier if registry.endpoints else None
    raise AnchorError(
        f"no endpoint for the {role} role, which wants tier {wanted}\n"
        f"add one to {registry.path}"
        + (f", or put `{role}: [{present}]` under `roles` there" if present else "")
    )


def executor_tiers(registry: Registry, agents: Sequence[Agent]) -> MemberTiers:
    """Group all who may execute a step. An agent may, even if the role does not list its tier."""
    if not agents:
        return registry.for_role("executor")
    listed = registry.roles.get("executor", STOCK_ROLES["executor"])
    members: list[Member] = [*agents, *(e for e in registry.endpoints if e.tier in listed)]
    tiers = dict.fromkeys([*listed, *REGISTRY_TIERS])
    return [group for tier in tiers if (group := [m for m in members if m.tier == tier])]


def require_executor_tiers(registry: Registry, agents: Sequence[Agent]) -> MemberTiers:
    """Like `executor_tiers`, but raise if there is nobody."""
    return executor_tiers(registry, agents) or tiers_serving(registry, "executor")


def by_strength(tiers: MemberTiers) -> MemberTiers:
    """Sort the tiers, weakest first."""
    return sorted(tiers, key=lambda group: strength(group[0].tier))


def tiers_above(tiers: MemberTiers, tier: str) -> MemberTiers:
    """Return the tiers that are stronger than a registry tier, weakest first."""
    return [group for group in by_strength(tiers) if strength(group[0].tier) > strength(tier)]


def tiers_at_least(tiers: MemberTiers, wanted: str) -> MemberTiers:
    """Return the tiers as strong as `wanted` (a plan's or a registry's tier), weakest first."""
    return [group for group in by_strength(tiers) if strength(group[0].tier) >= strength(wanted)]


def fleet_summary(registry: Registry) -> str:
    lines = map(summary_line, registry.endpoints)
    return "\n".join(["FLEET SUMMARY (name · tier · context · strength)", *lines])


def summary_line(endpoint: Endpoint) -> str:
    quirks = endpoint.quirks
    phrase = _PHRASES.get(endpoint.tier, "standard chat")
    if quirks.think_toggle:
        phrase = f"hybrid-reasoning ({quirks.think_toggle})"
    elif quirks.reasoning_effort:
        phrase = "reasoning-effort dial"
    facts = f"{endpoint.name} · {endpoint.tier} · ctx={context_of(endpoint) or 'unspecified'} · "
    room = max(_MAX_LINE - len(facts), 1)
    return facts + (phrase if len(phrase) <= room else phrase[: room - 1] + "…")
