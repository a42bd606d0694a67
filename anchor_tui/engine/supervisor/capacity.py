"""What limits the supervisor: the executors that are up, the budgets and the free disk space."""

import time
from dataclasses import replace

from anchor_tui.engine.cluster.coordinator import resources_for
from anchor_tui.engine.cluster.nodes import Resources
from anchor_tui.engine.config import Agent, Settings, load_settings
from anchor_tui.engine.files import free_bytes
from anchor_tui.engine.fleet.agents import load_optional_registry, why_missing
from anchor_tui.engine.fleet.health import is_worth_asking, sweep
from anchor_tui.engine.fleet.known import recall
from anchor_tui.engine.fleet.messages import BudgetSpent
from anchor_tui.engine.fleet.readings import why_unused
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.fleet.roles import require_executor_tiers
from anchor_tui.engine.git.pool import pool_folder
from anchor_tui.engine.journal.budget import Budget
from anchor_tui.engine.plans.fit import Worker
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.supervisor.selection import Capacity, fitting
from anchor_tui.engine.tiers import FIT_TIERS, fit_tier

_FRESH_SECONDS = 10
_REPLAY = tuple(Capacity(f"replay-{tier}", Worker(tier), 1) for tier in FIT_TIERS)


def with_fitting_executors(project: Project, rel: str, options: RunOptions) -> RunOptions:
    """If `up` chose a resumed run's executors, choose again those that fit the plan now."""
    if not options.executors or not (plan := take_snapshot(project).plan(rel)):
        return options
    capacity = FleetCapacity(project, options.registry)
    capacity.load(load_settings(project))
    fit = fitting(capacity.executors(), plan.header.tiers, plan.header.models)
    return replace(options, executors=tuple(executor.name for executor in fit))


class FleetCapacity:
    def __init__(self, project: Project, registry: str | None) -> None:
        self._project, self._registry = project, registry
        self._endpoints: tuple[Endpoint, ...] = ()
        self._agents: tuple[Agent, ...] = ()
        self._usual: list[Member] = []
        self._down: dict[str, str] = {}
        self._swept_at: float | None = None
        self._replays = False

    def load(self, settings: Settings) -> None:
        self._replays = bool(settings.replay) and not self._registry
        if self._replays:
            return
        registry = load_optional_registry(self._project, self._registry, settings.agents)
        tiers = require_executor_tiers(registry, settings.agents)
        self._usual = [member for tier in tiers for member in tier]
        if (registry.endpoints, settings.agents) != (self._endpoints, self._agents):
            self._endpoints, self._agents = registry.endpoints, settings.agents
            self._swept_at = None

    def resources(self, settings: Settings) -> Resources:
        return resources_for(settings, None if self._replays else self._endpoints)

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

    def executors(self) -> tuple[Capacity, ...]:
        if self._replays:
            return _REPLAY
        members: list[Member] = [*self._endpoints, *self._agents]
        switches = {endpoint.name: recall(endpoint).switch for endpoint in self._endpoints}
        down = self._down | {n: why_unused(n, s) for n, s in switches.items() if s != "on"}
        others = [member for member in members if member not in self._usual]
        return tuple(
            Capacity(
                name=member.name,
                worker=Worker(fit_tier(member.tier), member.model),
                slots=member.slots,
                usual=member not in others,
                down=down.get(member.name, ""),
            )
            for member in (*self._usual, *others)
        )


class Limits:
    def __init__(self, project: Project) -> None:
        self._project, self._budget = project, Budget(project, Settings())

    def reached(self, settings: Settings) -> str:
        """Return which budget is used up, if one is."""
        folders = (self._project.records, pool_folder(self._project, settings.worktrees_dir))
        if min(map(free_bytes, folders)) < settings.disk_floor * 1e9:
            return (
                f"the disk is low: less than the `disk_floor` of {settings.disk_floor:g} GB is free"
            )
        self._budget.settings = settings
        try:
            self._budget.require_for_day()
        except BudgetSpent as error:
            return str(error)
        return ""
