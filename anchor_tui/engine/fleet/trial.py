"""One real request to an endpoint, which proves its key, its model and its chat template."""

import asyncio
from dataclasses import dataclass, replace

from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.errors import EndpointError
from anchor_tui.engine.fleet.messages import Message, Request
from anchor_tui.engine.fleet.readings import Reading
from anchor_tui.engine.fleet.slots import Holder
from anchor_tui.engine.secrets import Secrets

_PATIENCE = 120
_REQUEST = Request([Message("user", "Reply with the word: ready")], max_tokens=16)


@dataclass(frozen=True)
class Trial:
    """`cause` is empty if it passed."""

    cause: str = ""
    seconds: float | None = None


async def try_all(readings: list[Reading], project_root: str) -> dict[str, Trial]:
    """All at once, by name."""
    trials = await asyncio.gather(*(_try(reading, project_root) for reading in readings))
    return {r.endpoint.name: trial for r, trial in zip(readings, trials, strict=True)}


async def _try(reading: Reading, project_root: str) -> Trial:
    """Nothing is sent to a server that has just been silent, or has refused the key."""
    if reading.health.status == "unauthorized" or reading.health.latency is None:
        return Trial(reading.health.cause)
    quirks = replace(reading.endpoint.quirks, retry_seconds=0, busy_seconds=0)
    dispatcher = Dispatcher(Holder("fleet --check", project_root), Secrets())
    try:
        async with asyncio.timeout(_PATIENCE):
            answer = await dispatcher.ask([[replace(reading.endpoint, quirks=quirks)]], _REQUEST)
    except TimeoutError:
        return Trial(f"no free slot, or no reply, in {_PATIENCE} s")
    except EndpointError as error:
        return Trial(error.cause)
    reply = answer.reply
    # A thinking model may spend so few tokens without a word of answer.
    has_spoken = reply.text.strip() or reply.reasoning or reply.finish_reason == "length"
    return Trial("" if has_spoken else "the reply was empty", reply.seconds)
