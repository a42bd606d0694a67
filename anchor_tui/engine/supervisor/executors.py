"""Who can be given a plan, and whether they are up."""

import time
from dataclasses import replace

from anchor_tui.engine.agent_settings import Agent
from anchor_tui.engine.fleet.agents import as_endpoint, executors, registry_beside, why_missing
from anchor_tui.engine.fleet.health import sweep
from anchor_tui.engine.fleet.ladder import serving
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.plans.fit import Worker
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.remote.wants import Wants, wants_of
from anchor_tui.engine.runs.work.crew import is_worth_asking
from anchor_tui.engine.settings import Settings, load_settings
from anchor_tui.engine.supervisor.schedule import Executor, fitting
from anchor_tui.engine.tiers import FIT_TIERS, fit_tier

_FRESH_SECONDS = 10
_REPLAY = tuple(Executor(f"replay-{tier}", Worker(tier), 1) for tier in FIT_TIERS)


def refitted(project: Project, rel: str, options: RunOptions) -> RunOptions:
    """For a resumed run whose executors `up` chose: those that fit the plan now."""
    if not options.executors or not (plan := take_snapshot(project).plan(rel)):
        return options
    roster = Roster(project, options.registry)
    roster.load(load_settings(project))
    fit = fitting(roster.executors(), plan.header.tiers, plan.header.models)
    return replace(options, executors=tuple(executor.name for executor in fit))


class Roster:
    def __init__(self, project: Project, registry: str | None) -> None:
        self._project, self._registry = project, registry
        self._endpoints: tuple[Endpoint, ...] = ()
        self._agents: tuple[Agent, ...] = ()
        self._usual: list[Endpoint] = []
        self._down: dict[str, str] = {}
        self._swept_at: float | None = None
        self._replays = False

    def load(self, settings: Settings) -> None:
        self._replays = bool(settings.replay) and not self._registry
        if self._replays:
            return
        registry = registry_beside(self._project, self._registry, settings.agents)
        staff = serving(executors(registry, settings.agents), "executor")
        self._usual = [member for tier in staff for member in tier]
        if (registry.endpoints, settings.agents) != (self._endpoints, self._agents):
            self._endpoints, self._agents = registry.endpoints, settings.agents
            self._swept_at = None

    def wants(self, settings: Settings) -> Wants:
        return wants_of(settings, None if self._replays else self._endpoints)

    @property
    def is_known(self) -> bool:
        return self._replays or self._swept_at is not None

    @property
    def is_due(self) -> bool:
        is_old = self._swept_at is None or time.monotonic() - self._swept_at > _FRESH_SECONDS
        return is_old and not self._replays

    async def sweep(self) -> None:
        found = await sweep(self._endpoints)
        self._down = {h.name: h.cause for h in found if not is_worth_asking(h)}
        self._down |= {a.name: why_missing(self._project.root, a) or "" for a in self._agents}
        self._swept_at = time.monotonic()

    def executors(self) -> tuple[Executor, ...]:
        if self._replays:
            return _REPLAY
        members = (*self._endpoints, *map(as_endpoint, self._agents))
        others = [member for member in members if member not in self._usual]
        return tuple(
            Executor(
                e.name,
                Worker(fit_tier(e.tier), e.model),
                e.quirks.slots,
                e not in others,
                self._down.get(e.name, ""),
            )
            for e in (*self._usual, *others)
        )
