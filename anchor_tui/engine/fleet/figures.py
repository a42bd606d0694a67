"""Readings in words, the same in the app and on the command line."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.readings import AgentReading, Reading
    from anchor_tui.engine.fleet.slots import Holder

UNKNOWN = "?"


def figure(value: float | None, form: str = "{:,.0f}") -> str:
    return UNKNOWN if value is None else form.format(value)


def speed(tokens_per_second: float | None) -> str:
    is_slow = tokens_per_second and tokens_per_second < 1
    return figure(tokens_per_second, "{:.1f}" if is_slow else "{:,.0f}")


def slots(reading: "Reading") -> str:
    return f"{reading.slots_in_use}/{reading.endpoint.quirks.slots}"


def holder(held_by: "Holder") -> str:
    return f"{held_by.run} in {os.path.basename(held_by.project)}"


def endpoint_cells(reading: "Reading") -> dict[str, str]:
    """By column title."""
    latency, traffic = reading.health.latency, reading.traffic
    return {
        "Endpoint": reading.endpoint.name,
        "Status": reading.health.status,
        "Tier": reading.endpoint.tier,
        "Server": reading.server or UNKNOWN,
        "Model": reading.served.model or UNKNOWN,
        "Context": figure(reading.served.context),
        "Latency": figure(None if latency is None else max(latency * 1000, 1), "{:,.0f} ms"),
        "Slots": slots(reading),
        "Run": figure(traffic.running),
        "Wait": figure(traffic.waiting),
        "Cache": figure(traffic.cache, "{:.0%}"),
        "tok/s": speed(traffic.tokens_per_second),
    }


def agent_cells(reading: "AgentReading") -> dict[str, str]:
    """Under the same titles as an endpoint's."""
    agent = reading.agent
    return {
        "Endpoint": agent.name,
        "Status": "missing" if reading.cause else "installed",
        "Tier": agent.tier,
        "Server": "agent",
        "Model": os.path.basename(agent.command[0]),
        **dict.fromkeys(("Context", "Latency"), ""),
        "Slots": f"{len(reading.holders)}/{agent.slots}",
        **dict.fromkeys(("Run", "Wait", "Cache", "tok/s"), ""),
    }
