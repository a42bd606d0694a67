"""What is known of an endpoint after a sweep, as data and in words. None means unknown."""

import os
import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from anchor_tui.engine.config import Agent
    from anchor_tui.engine.fleet.health import Health
    from anchor_tui.engine.fleet.registry import Endpoint
    from anchor_tui.engine.fleet.slots import Holder


ModelState = Literal["loaded", "loading", "asleep", "not loaded", "missing"]

# A draining endpoint serves only the runs that have begun to use it.
Switch = Literal["on", "draining", "off"]
SWITCHED: dict[Switch, str] = {
    "on": "is on",
    "draining": "is draining: its runs finish, and it gets no new ones",
    "off": "is off: it is sent nothing more",
}

UNKNOWN = "?"


@dataclass(frozen=True)
class ServedModel:
    """The listed model that requests would reach, and the context size of one request."""

    models: tuple[str, ...] = ()
    model: str | None = None
    state: ModelState | None = None
    context: int | None = None
    slots: int | None = None
    gpu_share: float | None = None
    source: str | None = None  # its file or repository, which tells more than an alias does
    most_output: int | None = None
    prices: tuple[float, float, float | None] | None = None  # as in `Prices`
    is_list_whole: bool = True


@dataclass(frozen=True)
class Known:
    """What outlasts a sweep."""

    server: str | None = None
    served: ServedModel = ServedModel()  # as last seen, without its list and state
    down_since: float | None = None
    switch: Switch = "on"
    reports_cost: bool = False
    # Learned from requests, and forgotten after a day:
    learned_at: float = 0
    tools: bool | None = None
    left_out: tuple[str, ...] = ()  # fields that it refused
    left_out_with: str = ""  # the quirks of the time
    most_output: int | None = None


@dataclass(frozen=True)
class Traffic:
    """A server's load from all its clients.

    `cache` is the share of its cache in use, from 0 to 1.
    """

    running: int | None = None
    waiting: int | None = None
    cache: float | None = None
    tokens_per_second: float | None = None


@dataclass(frozen=True)
class EndpointReading:
    """What a sweep found out about an endpoint.

    `history` is tokens a second at each sweep, oldest first.
    """

    endpoint: "Endpoint"
    health: "Health"
    server: str | None = None
    served: ServedModel = ServedModel()
    traffic: Traffic = Traffic()
    holders: "tuple[Holder, ...]" = ()
    history: tuple[float | None, ...] = ()
    known: Known = Known()

    @property
    def status(self) -> str:
        is_draining = self.known.switch == "draining" and self.health.status == "up"
        return "draining" if is_draining else self.health.status

    @property
    def since(self) -> str:
        """When it was first seen to be down, if it is."""
        if not (since := self.known.down_since):
            return ""
        is_today = time.localtime(since)[:3] == time.localtime(time.time())[:3]
        return time.strftime("%H:%M" if is_today else "%b %d %H:%M", time.localtime(since))

    @property
    def cause(self) -> str:
        """Why it is not up, and since when."""
        return f"since {self.since}: {self.health.cause}" if self.since else self.health.cause

    @property
    def last_served(self) -> ServedModel:
        """What it serves, or else what it did when it last answered."""
        return self.served if self.health.status == "up" else self.known.served

    @property
    def is_live(self) -> bool:
        return self.status == "up" and self.served.state != "missing"

    @property
    def slots_in_use(self) -> int:
        """The server's own count if it gives one, but never fewer than our own requests."""
        return max(self.traffic.running or 0, len(self.holders))

    @property
    def warnings(self) -> list[str]:
        """The ways in which the server differs from its entry in the registry."""
        served, model, quirks = self.served, self.endpoint.model, self.endpoint.quirks
        found = []
        if served.state == "missing":
            found.append(f"has no model {model}")
        elif served.models and served.is_list_whole and not served.model:
            found.append(f"does not list {model}")
        elif served.model and not is_same_model(served.model, model):
            found.append(f"serves {served.model}, not {model}")
        if served.context and served.context < (quirks.max_context or 0):
            found.append(f"context is {served.context:,}, not {quirks.max_context:,}")
        if served.slots and served.slots < quirks.slots:
            found.append(f"slots are {served.slots}, not {quirks.slots}")
        if served.gpu_share and served.gpu_share < 1:
            found.append(f"only {int(served.gpu_share * 100)}% of the model is on the GPU")
        return found


@dataclass(frozen=True)
class AgentReading:
    """An agent's state. `cause` says why its command cannot be run, and is empty if it can."""

    agent: "Agent"
    cause: str = ""
    holders: "tuple[Holder, ...]" = ()


def why_unused(name: str, switch: Switch) -> str:
    state = "switched off" if switch == "off" else switch
    return f"{state}; `anchor-tui fleet on {name}` brings it back"


def is_same_model(listed: str, asked: str) -> bool:
    """Gemini lists `models/NAME`, Anthropic adds a date, and Ollama a tag."""
    pattern = rf"(?:models/)?{re.escape(asked.removeprefix('models/'))}(?::latest|-\d{{8}})?"
    return bool(re.fullmatch(pattern, listed, re.I))


def figure(value: float | None, form: str = "{:,.0f}") -> str:
    return UNKNOWN if value is None else form.format(value)


def speed(tokens_per_second: float | None) -> str:
    is_slow = tokens_per_second and tokens_per_second < 1
    return figure(tokens_per_second, "{:.1f}" if is_slow else "{:,.0f}")


def slots(reading: "EndpointReading") -> str:
    return f"{reading.slots_in_use}/{reading.endpoint.quirks.slots}"


def holder(held_by: "Holder") -> str:
    name = f"{held_by.run} in {os.path.basename(held_by.project)}"
    if held_by.suspended:
        return f"{name}, which is suspended (`kill -CONT {held_by.pid}` continues it)"
    return name


def endpoint_cells(reading: "EndpointReading") -> dict[str, str]:
    """Return an endpoint's row of the fleet table, by column title."""
    latency, traffic = reading.health.latency, reading.traffic
    return {
        "Endpoint": reading.endpoint.name,
        "Status": reading.status,
        "Tier": reading.endpoint.tier,
        "Server": reading.server or reading.known.server or UNKNOWN,
        "Model": reading.last_served.model or UNKNOWN,
        "Context": figure(reading.last_served.context),
        "Latency": figure(None if latency is None else max(latency * 1000, 1), "{:,.0f} ms"),
        "Slots": slots(reading),
        "Run": figure(traffic.running),
        "Wait": figure(traffic.waiting),
        "Cache": figure(traffic.cache, "{:.0%}"),
        "tok/s": speed(traffic.tokens_per_second),
    }


def agent_cells(reading: "AgentReading") -> dict[str, str]:
    """Return an agent's row of the fleet table, with the same column titles as an endpoint's."""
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
