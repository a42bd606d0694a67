"""What is known of an endpoint after a sweep. None always means unknown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from anchor_tui.engine.agent_settings import Agent
    from anchor_tui.engine.fleet.health import Health
    from anchor_tui.engine.fleet.registry import Endpoint
    from anchor_tui.engine.fleet.slots import Holder

ModelState = Literal["loaded", "loading", "asleep", "not loaded", "missing"]


@dataclass(frozen=True)
class Served:
    """`model` is the listed one that requests would reach. `context` is for one request."""

    models: tuple[str, ...] = ()
    model: str | None = None
    state: ModelState | None = None
    context: int | None = None
    slots: int | None = None
    gpu_share: float | None = None


@dataclass(frozen=True)
class Traffic:
    """Everyone's requests, not only ours. `cache` is the share in use, from 0 to 1."""

    running: int | None = None
    waiting: int | None = None
    cache: float | None = None
    tokens_per_second: float | None = None


@dataclass(frozen=True)
class Reading:
    """`history` is tokens a second at each sweep, oldest first."""

    endpoint: "Endpoint"
    health: "Health"
    server: str | None = None
    served: Served = Served()
    traffic: Traffic = Traffic()
    holders: "tuple[Holder, ...]" = ()
    history: tuple[float | None, ...] = ()

    @property
    def is_live(self) -> bool:
        return self.health.status == "up" and self.served.state != "missing"

    @property
    def slots_in_use(self) -> int:
        """The server's count if it gives one, and never fewer than our own requests."""
        return max(self.traffic.running or 0, len(self.holders))

    @property
    def warnings(self) -> list[str]:
        """Where the server is not what the registry says."""
        served, model, quirks = self.served, self.endpoint.model, self.endpoint.quirks
        found = []
        if served.state == "missing":
            found.append(f"has no model {model}")
        elif served.models and not served.model:
            found.append(f"does not list {model}")
        elif served.model and served.model.lower() not in self.endpoint.ollama_names:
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
    """`cause` says why the agent's command cannot be run, and is empty if it can."""

    agent: "Agent"
    cause: str = ""
    holders: "tuple[Holder, ...]" = ()
