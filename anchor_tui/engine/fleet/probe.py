"""The detailed sweep, which remembers each server from one time to the next."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import httpx2

from anchor_tui.engine.fleet import health, servers, slots, transport
from anchor_tui.engine.fleet.health import SWEEP_SECONDS, Health
from anchor_tui.engine.fleet.metrics import Counters, Metrics, tokens_since
from anchor_tui.engine.fleet.readings import Reading, Traffic
from anchor_tui.engine.fleet.registry import Endpoint

_HISTORY = 120
_SHORTEST_SAMPLE = 0.5


@dataclass
class _Memory:
    last: Reading | None = None
    server: str | None = None
    owner: str = ""
    counters: Counters = field(default_factory=dict)
    counted_at: float = 0.0


class Prober:
    def __init__(self, seconds: float = SWEEP_SECONDS) -> None:
        self._seconds = seconds
        self._memories: dict[Endpoint, _Memory] = {}

    async def sweep(
        self, endpoints: Sequence[Endpoint], *, watched: bool = True, retry_keys: bool = False
    ) -> list[Reading]:
        """Read all at once, within the time limit.

        Unless `watched`, a llama.cpp that we give no work is left to fall asleep, and its traffic
        is unknown. A key that was refused is sent again only with `retry_keys`.
        """
        self._memories = {e: self._memories[e] for e in endpoints if e in self._memories}
        async with await asyncio.to_thread(transport.new_client, list(endpoints)) as client:
            looks = (self.read(client, e, watched, retry_keys) for e in endpoints)
            return await asyncio.gather(*looks)

    async def read(
        self,
        client: httpx2.AsyncClient,
        endpoint: Endpoint,
        watched: bool = True,
        retry_keys: bool = False,
    ) -> Reading:
        memory = self._memories.setdefault(endpoint, _Memory())
        last = memory.last
        was_refused = last and last.health.status == "unauthorized" and endpoint.read_key()
        if last and was_refused and not retry_keys:
            return last
        deadline = asyncio.get_running_loop().time() + self._seconds
        state, listing = await health.list_models(client, endpoint, self._seconds)
        reading = Reading(endpoint, state, holders=tuple(slots.holders(endpoint)))
        if state.status == "up" and listing:
            is_busy = bool(reading.holders or (last and last.slots_in_use))
            visit = servers.Visit(client, endpoint, listing, watched or is_busy)
            await _inspect(visit, memory, deadline)
            traffic = _traffic(visit.metrics, memory)
            reading = replace(reading, server=memory.server, served=visit.served, traffic=traffic)
            reading = replace(reading, health=_revised(state, visit))
        else:
            memory.server, memory.counters = None, {}  # Another kind may take the port.
        history = (*(last.history if last else ()), reading.traffic.tokens_per_second)
        memory.last = replace(reading, history=history[-_HISTORY:])
        return memory.last


async def read_once(endpoints: Sequence[Endpoint]) -> list[Reading]:
    """For a command. Servers that are generating are read twice, which gives their speed."""

    async def settled(endpoint: Endpoint, client: httpx2.AsyncClient) -> Reading:
        prober, deadline = Prober(), asyncio.get_running_loop().time() + SWEEP_SECONDS
        reading = await prober.read(client, endpoint)
        if reading.traffic.running and reading.traffic.tokens_per_second is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await asyncio.sleep(_SHORTEST_SAMPLE)
                    reading = await prober.read(client, endpoint)
        return reading

    async with await asyncio.to_thread(transport.new_client, list(endpoints)) as client:
        return await asyncio.gather(*(settled(endpoint, client) for endpoint in endpoints))


async def _inspect(visit: servers.Visit, memory: _Memory, deadline: float) -> None:
    """The server has listed its models, so it is up even if it is too busy to say more."""
    if visit.owner != memory.owner:
        memory.server, memory.owner = None, visit.owner
    with contextlib.suppress(TimeoutError, httpx2.HTTPError, httpx2.InvalidURL):
        async with asyncio.timeout_at(deadline):
            memory.server = memory.server or await servers.recognise(visit)
            await servers.inspect(memory.server, visit)


def _revised(state: Health, visit: servers.Visit) -> Health:
    if visit.is_refused:
        return replace(state, status="unauthorized", cause=health.key_refusal(visit.endpoint))
    if visit.served.state == "loading":
        return replace(state, status="loading", cause="loading the model")
    return state


def _traffic(metrics: Metrics, memory: _Memory) -> Traffic:
    now, traffic = time.monotonic(), metrics.traffic
    tokens, seconds = tokens_since(memory.counters, metrics.counters), now - memory.counted_at
    memory.counters, memory.counted_at = metrics.counters, now
    if traffic.tokens_per_second is not None:
        return traffic
    if tokens is None:
        return replace(traffic, tokens_per_second=0.0) if traffic.running == 0 else traffic
    return replace(traffic, tokens_per_second=tokens / seconds)
