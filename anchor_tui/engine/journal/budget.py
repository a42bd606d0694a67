"""The budgets: what a project may spend in 24 hours, and what one plan may spend in all."""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence

import msgspec

from anchor_tui.engine.config import SETTINGS_FILE, Agent, Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.fleet.costs import has_known_cost
from anchor_tui.engine.fleet.messages import BudgetSpent, PlanBudgetSpent
from anchor_tui.engine.fleet.readings import Switch
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.fleet.slots import Slot, Slots
from anchor_tui.engine.journal.events import MergeLanded
from anchor_tui.engine.journal.reader import JournalReader, record_id
from anchor_tui.engine.journal.usage import ModelCall, RunHistory, RunRecord, totals
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.project import Project, user_dir

DAY = 86_400
_JUMP_SECONDS = 60  # a smaller change of the clock is only drift


class Budget:
    """Spending is read from the journals, so all processes share it and no restart resets it."""

    def __init__(self, project: Project, settings: Settings, slug: str = "") -> None:
        self.settings = settings
        self._project, self._key, self._history = project, key_of(slug), RunHistory(project)

    def require_for_day(self) -> None:
        tokens, cost = self.settings.token_budget, self.settings.cost_budget
        if tokens or cost:
            since = _a_day_ago()
            calls = [c for record in self._records() for c in record.calls if c.time > since]
            if reached := _limit_reached(calls, tokens, cost):
                kind, figures = reached
                raise BudgetSpent(f"the {kind} budget is spent: {figures} in 24 hours")

    def require_for_plan(self) -> None:
        tokens, cost = self.settings.plan_token_budget, self.settings.plan_cost_budget
        if not (self._key and (tokens or cost)):
            return
        # A slug may be used again once its plan has landed.
        events = JournalReader(self._project, record_id(self._key)).read()
        since = max((event.time for event in events if isinstance(event, MergeLanded)), default=0)
        own = (record for record in self._records() if key_of(record.status.slug) == self._key)
        calls = [call for record in own for call in record.calls if call.time > since]
        if reached := _limit_reached(calls, tokens, cost):
            kind, figures = reached
            raise PlanBudgetSpent(f"the plan has spent its `plan_{kind}_budget`: {figures}")

    async def require_prices(self, members: Iterable[Member]) -> None:
        """Raise if there is a cost budget, and one of these would count as free."""
        if not (self.settings.cost_budget or (self._key and self.settings.plan_cost_budget)):
            return
        from anchor_tui.engine.fleet.probe import Prober

        unpriced = [member for member in members if not _has_known_cost(member)]
        if endpoints := [member for member in unpriced if isinstance(member, Endpoint)]:
            await Prober().sweep(endpoints, watched=False)  # Its list of models may have prices.
        if names := dict.fromkeys(m.name for m in unpriced if not _has_known_cost(m)):
            raise AnchorError(
                f"{SETTINGS_FILE} sets a cost budget, but there are no prices for"
                f" {', '.join(names)}\nadd `prices: {{input: N, output: N}}`, for a million tokens,"
                " to an endpoint's quirks or an agent's entry; use 0 for one that is free"
            )

    def _records(self) -> list[RunRecord]:
        return self._history.poll() + self._history.other_calls()


class BudgetedSlots:
    """Grants a slot only while the budgets last. Every request and agent needs one."""

    def __init__(self, slots: Slots, budget: Budget) -> None:
        self._slots, self._budget = slots, budget

    async def take(self, members: Sequence[Member], patience: float) -> Slot | None:
        # Look only after the wait, during which others may have spent the rest.
        if not (slot := await self._slots.take(members, patience)):
            return None
        with slot.held:
            await self._budget.require_prices([members[slot.position]])
            self._budget.require_for_plan()
            self._budget.require_for_day()
            return Slot(slot.position, slot.held.pop_all())

    async def has_free(self, members: Sequence[Member]) -> bool:
        return await self._slots.has_free(members)

    async def switches(self, endpoints: Sequence[Endpoint]) -> list[Switch]:
        return await self._slots.switches(endpoints)


def _has_known_cost(member: Member) -> bool:
    return member.reports_cost if isinstance(member, Agent) else has_known_cost(member)


def _limit_reached(
    calls: Sequence[ModelCall], most_tokens: int | None, most_cost: float | None
) -> tuple[str, str] | None:
    spent = totals(calls)
    tokens = (spent.prompt_tokens or 0) + (spent.completion_tokens or 0)
    if most_tokens and tokens >= most_tokens:
        return "token", f"{tokens:,} of {most_tokens:,}"
    if most_cost and (spent.cost or 0) >= most_cost:
        return "cost", f"{spent.cost:g} of {most_cost:g}"
    return None


class _Clock(msgspec.Struct):
    """How far the wall clock is ahead of the time since boot, which nobody can set."""

    boot: str
    offset: float
    earlier: list[tuple[float, float]]  # each former offset, and the uptime when it was left


def _a_day_ago() -> float:
    """Return the wall-clock time of 24 real hours ago, though the clock has since jumped ahead."""
    uptime = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    now, boot = time.time(), ""
    path = os.path.join(user_dir("STATE", ".local/state"), "clocks", os.uname().nodename)
    with contextlib.suppress(OSError):
        boot = os.fsdecode(read_bytes("/proc/sys/kernel/random/boot_id"))
    clock, saved = _Clock(boot, now - uptime, []), None
    with contextlib.suppress(OSError, AnchorError, msgspec.DecodeError):
        saved = msgspec.json.decode(read_bytes(path), type=_Clock)
    if saved and saved.boot == boot:
        clock.earlier = [pair for pair in saved.earlier if 0 <= uptime - pair[1] < DAY]
        if abs(saved.offset - clock.offset) > _JUMP_SECONDS:
            clock.earlier.append((saved.offset, uptime))
        else:
            clock.offset = saved.offset
    if clock != saved:
        with contextlib.suppress(OSError):
            replace_file(path, msgspec.json.encode(clock))
    return uptime - DAY + min([clock.offset, *(offset for offset, _ in clock.earlier)])
