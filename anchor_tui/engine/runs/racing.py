"""Run several attempts at once, and stop the rest when one has won."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from anchor_tui.engine.fleet.messages import (
    BudgetSpent,
    EndpointError,
)

_LEAST_GRACE_SECONDS = 5  # for a verified answer to overtake one whose checks merely pass
T = TypeVar("T")


async def race(
    entrants: Sequence[Coroutine[Any, Any, T]],
    wins: Callable[[T], bool],
    is_unbeatable: Callable[[T], bool] = lambda _: True,
) -> list[T]:
    """Run the entrants at once, and return their results as they came.

    After a win that could be beaten, the others get half as long again. Nothing is still running
    on return. An endpoint's failure is raised only if every entrant met one.
    """
    tasks = [asyncio.create_task(entrant) for entrant in entrants]
    results: list[T] = []
    outages: list[EndpointError | BudgetSpent] = []
    clock, running = asyncio.get_running_loop().time, set(tasks)
    began, deadline = clock(), None
    try:
        while running and not any(wins(result) and is_unbeatable(result) for result in results):
            patience = None if deadline is None else deadline - clock()
            done, running = await asyncio.wait(
                running, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                break
            for task in sorted(done, key=tasks.index):
                try:
                    results.append(task.result())
                except (EndpointError, BudgetSpent) as error:
                    outages.append(error)
            if deadline is None and any(map(wins, results)):
                deadline = clock() + max((clock() - began) / 2, _LEAST_GRACE_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if not results:
        raise outages[0]
    return results
