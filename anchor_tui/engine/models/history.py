"""`bench --history`: give past commits to the fleet, and score its work with the real tests."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.routing import FleetRouter
from anchor_tui.engine.executors.rules import read_rules
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.registry import Member, Registry
from anchor_tui.engine.git.command import NO_HOOKS, git
from anchor_tui.engine.journal.budget import Budget
from anchor_tui.engine.journal.calls import budgeted_slots
from anchor_tui.engine.journal.events import Event, Replied
from anchor_tui.engine.journal.retries import keep_calls
from anchor_tui.engine.locks import LockBusy, locked
from anchor_tui.engine.models.history_scores import MOST_COMMITS, HistoryReport, HistoryResult
from anchor_tui.engine.models.history_tasks import PastCommit, Scratch, find_tasks
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.loop import run_loop
from anchor_tui.engine.runs.spec import RunHost, RunResult, RunSpec
from anchor_tui.engine.scope import Gate
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import list_paths, one_line
from anchor_tui.engine.verification.grade import passes

_NO_TASK = re.compile(r"^(?:[\w-]+-by: .*|[=-]+ *)$\n?", re.M)  # credits, and ruled lines

# Called with how much is done and the total. Finding a commit counts as one, and so does each try.
OnProgress = Callable[[int, int], None]


async def run_history(
    project: Project,
    registry: Registry,
    members: Sequence[Member],
    commits: int,
    on_progress: OnProgress = lambda _done, _total: None,
) -> HistoryReport:
    """Let all the members work at once, each within its slots. A member's failure is a result."""
    if not 1 <= commits <= MOST_COMMITS:
        raise AnchorError(f"the number of commits must be from 1 to {MOST_COMMITS}")
    started, settings = time.time(), load_settings(project)
    budget = Budget(project, settings)
    budget.require_for_day()
    await budget.require_prices(members)
    scratch = Scratch(project, settings, secrets_of(project, registry.path))
    results: dict[tuple[str, str], HistoryResult] = {}

    async def work(member: Member, queue: Iterator[PastCommit]) -> None:
        dispatcher = Dispatcher(budgeted_slots(project, "bench"), scratch.secrets)
        router = FleetRouter(registry, dispatcher, project.root, member.name, settings.agents)
        for task in queue:
            results[member.name, task.commit] = await _attempt(
                project, scratch, router, member, task
            )
            on_progress(len(tasks) + len(results), len(tasks) * (1 + len(members)))

    try:
        with locked(scratch.lock_file, wait=0):
            scratch.delete_leftovers()
            tasks = await find_tasks(
                scratch, commits, lambda n: on_progress(n, commits * (1 + len(members)))
            )
            workers = []
            for member in members:
                queue = iter(tasks)
                workers += [asyncio.create_task(work(member, queue)) for _ in tasks[: member.slots]]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
    except LockBusy:
        raise AnchorError("this project's history is being benchmarked already") from None
    return HistoryReport(started, tuple(results[m.name, t.commit] for m in members for t in tasks))


async def _attempt(
    project: Project, scratch: Scratch, router: FleetRouter, member: Member, task: PastCommit
) -> HistoryResult:
    calls: list[Replied] = []

    def listen(event: Event) -> None:
        if isinstance(event, Replied):
            calls.append(event)
            keep_calls(project, "", [replace(event, role="bench")])

    def total(counts: Iterator[int | None]) -> int | None:
        known = [count for count in counts if count is not None]
        return sum(known) if known else None

    with scratch.repository() as host:
        # The real commit is fetched only once the model has finished.
        scratch.fetch(host.repo, task.parent, depth=1)
        git(host.repo.top, "checkout", "--quiet", "--detach", task.parent, config=NO_HOOKS)
        result, began = RunResult(), time.monotonic()
        try:
            journal = scratch.journal(host, listen)
            await run_loop(
                _spec(scratch, host, task), host, router, journal, result, lambda *_: None
            )
        except AnchorError as error:
            result.cause = str(error)
        seconds = time.monotonic() - began
        cause = await _why_unsolved(scratch, host, task, result)
    return HistoryResult(
        endpoint=member.name,
        model=member.model,
        commit=task.commit,
        subject=one_line(task.subject),
        solved=not cause,
        grade=result.grade,
        turns=len(calls),
        prompt_tokens=total(call.prompt_tokens for call in calls),
        cached_tokens=total(call.cached_tokens for call in calls),
        completion_tokens=total(call.completion_tokens for call in calls),
        seconds=round(seconds, 1),
        cause=one_line(scratch.secrets.hide(cause))[:300],
    )


def _spec(scratch: Scratch, host: RunHost, task: PastCommit) -> RunSpec:
    # A heading in the message must not become a section of the plan.
    goal = re.sub(r"(?m)^( *)(?=#)", r"\1\\", _NO_TASK.sub("", task.message)).strip()
    plan = read_body(f"# Plan: {one_line(task.subject)}\n\n## Goal\n{goal}\n")
    return RunSpec(
        run_id="",
        slug="bench",
        private=False,
        plan=plan,
        steps=plan.steps,
        passed=frozenset(),
        gate=Gate(None),
        branch="bench",
        branch_tip=None,
        start=task.parent,
        base=task.parent,
        verify=None,
        hold_on_fail=False,
        settings=scratch.settings,
        secrets=scratch.secrets,
        rules=scratch.secrets.hide(read_rules(os.path.join(host.repo.top, host.repo.prefix))),
        has_critic=False,
    )


async def _why_unsolved(
    scratch: Scratch, host: RunHost, task: PastCommit, result: RunResult
) -> str:
    if not (result.passed and result.commit):
        return result.cause or "nothing was delivered"
    scratch.fetch(host.repo, task.commit, depth=1)
    try:
        async with scratch.checker(host, task.parent) as checker:
            run = await scratch.real_tests_on(checker, result.commit, task.commit)
    except AnchorError as error:
        return str(error)
    real = task.real_result
    if not passes(run, real, allows_known_failures=True):
        names = list_paths(run.failing_tests - real.failing_tests)
        return f"the real tests {run.in_words}{names and ': '}{names}"
    # Code can also end the runner early, or have it skip the tests.
    has_fewer = real.report and (not run.report or run.report.passed < real.report.passed)
    return "fewer of the real tests pass than with the real change" if has_fewer else ""
