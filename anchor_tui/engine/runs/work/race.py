"""Several tries at once. The first to pass wins."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from anchor_tui.engine.fleet.errors import EndpointError

T = TypeVar("T")


async def race(entrants: Sequence[Coroutine[Any, Any, T]], wins: Callable[[T], bool]) -> list[T]:
    """The results in the order that they came, ending with the winner's if there is one.

    Nothing is still running on return. An endpoint's failure is raised only if it met everyone.
    """
    tasks = [asyncio.create_task(entrant) for entrant in entrants]
    results: list[T] = []
    outages: list[EndpointError] = []
    try:
        for finished in asyncio.as_completed(tasks):
            try:
                results.append(await finished)
            except EndpointError as error:
                outages.append(error)
                continue
            if wins(results[-1]):
                break
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if not results:
        raise outages[0]
    return results
