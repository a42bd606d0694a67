"""Run every benchmark task on every endpoint."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.doctrine.library import system_prompt
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.replies import has_footer
from anchor_tui.engine.fleet.dispatch import Notice
from anchor_tui.engine.fleet.messages import (
    BudgetSpent,
    EndpointError,
    Message,
    Outage,
    Reply,
    Request,
)
from anchor_tui.engine.fleet.registry import Endpoint, Member, Registry
from anchor_tui.engine.journal.budget import Budget
from anchor_tui.engine.journal.calls import dispatcher_for
from anchor_tui.engine.models.bench_check import matches
from anchor_tui.engine.models.bench_files import BenchReport, BenchResult, BenchTask
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import Secrets, secrets_of
from anchor_tui.engine.text import did_you_mean, one_line
from anchor_tui.engine.tiers import TIER_NAMES, registry_tier

M = TypeVar("M", bound=Member)


@dataclass(frozen=True)
class BenchProgress:
    done: int
    total: int
    result: BenchResult  # the one that has just finished


def bench_members(registry: Registry, members: Sequence[M], tiers: Sequence[str] = ()) -> list[M]:
    """Return the members of the named tiers, or all of them. Raise if there are none."""
    served = list(dict.fromkeys(member.tier for member in members))
    if not served:
        raise AnchorError(f"{registry.path}: no endpoints; add one with `anchor-tui device`")
    wanted = [
        registry_tier(tier.lower()) for given in tiers for tier in given.replace(",", " ").split()
    ]
    chosen = [member for member in members if not tiers or member.tier in wanted]
    unknown = [tier for tier in wanted if tier not in (*served, *TIER_NAMES)]
    if unknown or not chosen:
        tier = next(iter(unknown or wanted), "")
        raise AnchorError(
            f"{registry.path}: no endpoint of tier `{tier}`{did_you_mean(tier, served)};"
            f" it has {', '.join(served)}"
        )
    return chosen


async def run_bench(
    project: Project,
    endpoints: Sequence[Endpoint],
    tasks: Sequence[BenchTask],
    on_progress: Callable[[BenchProgress], None] = lambda _: None,
) -> BenchReport:
    """Run the tasks on all the endpoints at once, each within its slots and without failover.

    An endpoint's failure is a result, not an error. Cancelling frees every slot.
    """
    budget = Budget(project, load_settings(project))
    budget.require_for_day()
    await budget.require_prices(endpoints)
    started, system = time.time(), system_prompt(project)
    secrets = secrets_of(project, also_keys={endpoint.key_variable for endpoint in endpoints})
    results: dict[tuple[str, str], BenchResult] = {}

    async def work(entrant: _Entrant, queue: Iterator[BenchTask]) -> None:
        for task in queue:
            result = results[entrant.endpoint.name, task.id] = await entrant.attempt(task)
            on_progress(BenchProgress(len(results), len(endpoints) * len(tasks), result))

    workers = []
    for endpoint in endpoints:
        entrant, queue = _Entrant(project, endpoint, system, secrets), iter(tasks)
        slots = range(min(endpoint.quirks.slots, len(tasks)))
        workers += [asyncio.create_task(work(entrant, queue)) for _ in slots]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return BenchReport(started, tuple(results[e.name, t.id] for e in endpoints for t in tasks))


class _Entrant:
    def __init__(self, project: Project, endpoint: Endpoint, system: str, secrets: Secrets) -> None:
        self.endpoint, self._system, self._secrets = endpoint, system, secrets
        self._dispatcher = dispatcher_for(project, "bench", "bench", secrets)
        self._is_out = False

    async def attempt(self, task: BenchTask) -> BenchResult:
        sent = time.monotonic()

        def on_notice(notice: Notice) -> None:
            nonlocal sent
            if notice.kind == "sending":
                sent = time.monotonic()

        messages = [Message("system", self._system), Message("user", task.prompt)]
        request = Request(messages, thinking=task.thinking)
        try:
            answer = await self._dispatcher.ask([[self._target()]], request, on_notice=on_notice)
        except EndpointError as error:
            self._is_out = isinstance(error, Outage)
            return self._result(task, Reply("", seconds=time.monotonic() - sent), error.cause)
        except BudgetSpent as error:
            return self._result(task, Reply(""), f"not run: {error}")
        self._is_out, reply = False, answer.reply
        if not (text := reply.text.strip()):
            return self._result(task, reply, "the reply held no answer")
        try:
            passed = not task.check or await asyncio.to_thread(matches, task.check, text)
        except AnchorError as error:
            return self._result(task, reply, str(error))
        return self._result(task, reply, passed=passed)

    def _target(self) -> Endpoint:
        """Return the endpoint to ask.

        After an outage it gets no retries, so a dead server is waited for only once.
        """
        hasty = replace(self.endpoint.quirks, retry_seconds=0, busy_seconds=0)
        return replace(self.endpoint, quirks=hasty) if self._is_out else self.endpoint

    def _result(
        self, task: BenchTask, reply: Reply, error: str = "", passed: bool = False
    ) -> BenchResult:
        text = reply.text.strip()
        return BenchResult(
            endpoint=self.endpoint.name,
            model=self.endpoint.model,
            tier=self.endpoint.tier,
            task=task.id,
            passed=passed,
            footer_ok=has_footer(text),
            seconds=round(reply.seconds, 3),
            chars=len(text),
            error=one_line(self._secrets.hide(error)),
            tokens=None if reply.estimated else reply.completion_tokens,
        )
