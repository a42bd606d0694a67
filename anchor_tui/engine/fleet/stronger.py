"""Find the models that are stronger than one that failed."""

import re
from typing import TYPE_CHECKING

from anchor_tui.engine.tiers import TIER_NAMES, strength

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.overview import FleetOverview
    from anchor_tui.engine.fleet.registry import Member


def stronger_models(fleet: "FleetOverview | None", tried: str) -> "list[Member]":
    """List the usable endpoints and agents of a higher tier than `tried`, weakest first.

    Opens no file. If nobody has that name any more, the usual executor stands in.
    """
    if not (fleet and fleet.registry):
        return []
    from anchor_tui.engine.fleet.roles import executor_tiers

    members: list[Member] = [*fleet.endpoints, *fleet.agents]
    usual = [group[0] for group in executor_tiers(fleet.registry, fleet.agents)]
    failed = [member for member in members if member.name == tried] or usual
    least = strength(failed[0].tier) if failed else -1
    unusable = {r.endpoint.name for r in fleet.readings if r.status not in ("up", "unknown")}
    unusable.update(reading.agent.name for reading in fleet.agent_readings if reading.cause)
    found = (m for m in members if strength(m.tier) > least and m.name not in unusable)
    return sorted(found, key=lambda member: strength(member.tier))


def route_to(member: "Member") -> str:
    """Return what `Route to` must say to reach it: its name, if that reads as one, or its tier."""
    is_one_word = re.fullmatch(r"[\w.:@-]*\w", member.name)
    return member.name if is_one_word and member.name.lower() not in TIER_NAMES else member.tier
