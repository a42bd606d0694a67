"""The fleet as the app shows it: nothing is contacted until the user has agreed."""

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from anchor_tui.engine.config import Agent, SandboxSettings, Settings, load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.project import Project

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.probe import Prober
    from anchor_tui.engine.fleet.readings import AgentReading, EndpointReading
    from anchor_tui.engine.fleet.registry import Endpoint, Registry


@dataclass(frozen=True)
class FleetOverview:
    registry: "Registry | None" = None
    readings: "tuple[EndpointReading, ...]" = ()
    consent: tuple[str, ...] = ()  # what the user has yet to agree to
    replay: bool = False
    error: str = ""
    agents: tuple[Agent, ...] = ()
    agent_readings: "tuple[AgentReading, ...]" = ()
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)

    @property
    def endpoints(self) -> "tuple[Endpoint, ...]":
        return self.registry.endpoints if self.registry else ()

    def pause(self, *, watched: bool, has_runs: bool) -> float:
        """Return the seconds until the next sweep.

        A larger fleet is swept less often, to keep the cost level.
        """
        size = len(self.readings)
        if watched:
            return max(1, size / 20)
        is_busy = any(r.slots_in_use or r.health.status == "loading" for r in self.readings)
        return max(2, size / 10) if has_runs or is_busy else max(10, size * 1.5)


def read_fleet(project: Project, registry_path: str | None) -> FleetOverview:
    """Read the fleet from its files, without sending any request."""
    from anchor_tui.engine.fleet.agents import load_optional_registry, read_agents
    from anchor_tui.engine.fleet.consent import consent_needed
    from anchor_tui.engine.fleet.registry import NoRegistry

    settings, registry, error = Settings(), None, ""
    try:
        settings = load_settings(project)
        if not settings.replay:
            registry = load_optional_registry(project, registry_path, settings.agents)
    except AnchorError as fault:
        if registry_path or not isinstance(fault, NoRegistry):
            error = str(fault).replace(project.path(""), "")
    agents = settings.agents if registry else ()
    return FleetOverview(
        registry,
        consent=tuple(consent_needed(project, registry, settings)),
        replay=bool(settings.replay),
        error=error,
        agents=agents,
        agent_readings=read_agents(project.root, agents),
        sandbox=settings.sandbox,
    )


class FleetWatch:
    """Watches the fleet: each look reads the registry again and sweeps its endpoints."""

    def __init__(self, project: Project, registry_path: str | None) -> None:
        self._project, self._registry_path = project, registry_path
        self._prober: Prober | None = None

    async def look(self, *, watched: bool, retry_keys: bool) -> FleetOverview:
        fleet = await asyncio.to_thread(read_fleet, self._project, self._registry_path)
        if fleet.consent or not fleet.endpoints:
            return fleet
        # Sweep in a thread with its own event loop: the HTTP client's first use imports enough to
        # freeze the app.
        abandoned: Future[None] = Future()
        try:
            readings = await asyncio.to_thread(
                lambda: asyncio.run(self._sweep(fleet, watched, retry_keys, abandoned))
            )
        except asyncio.CancelledError:
            # Otherwise quitting would wait for every server that does not answer.
            abandoned.cancel()
            raise
        return replace(fleet, readings=tuple(readings))

    async def _sweep(
        self, fleet: FleetOverview, watched: bool, retry_keys: bool, abandoned: Future[None]
    ) -> "list[EndpointReading]":
        from anchor_tui.engine.fleet.probe import Prober

        self._prober = self._prober or Prober()
        sweep = asyncio.create_task(
            self._prober.sweep(fleet.endpoints, watched=watched, retry_keys=retry_keys)
        )
        asyncio.wrap_future(abandoned).add_done_callback(lambda _: sweep.cancel())
        return await sweep
