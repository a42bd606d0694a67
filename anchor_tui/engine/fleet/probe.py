"""Sweep the endpoints: whether each is up, what it serves, and how busy it is."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import httpx2

from anchor_tui.engine.fleet import health, slots, transport
from anchor_tui.engine.fleet.health import SWEEP_SECONDS, Health
from anchor_tui.engine.fleet.known import recall, remember
from anchor_tui.engine.fleet.metrics import Counters, Metrics, tokens_since
from anchor_tui.engine.fleet.readings import (
    EndpointReading,
    Traffic,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.servers import GENERIC, Inspection, inspect, recognise

_HISTORY = 120
_SHORTEST_SAMPLE = 0.5
_LOAD_SECONDS = 120


@dataclass
class _Memory:
    last: EndpointReading | None = None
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
    ) -> list[EndpointReading]:
        """Read all the endpoints at once, within the time limit.

        Unless `watched`, an idle llama.cpp is allowed to go to sleep, and its traffic is unknown. A
        key that was refused is sent again only with `retry_keys`.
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
    ) -> EndpointReading:
        memory = self._memories.setdefault(endpoint, _Memory())
        last = memory.last
        was_refused = last and last.health.status == "unauthorized" and endpoint.read_key()
        if last and was_refused and not retry_keys and last.known == recall(endpoint):
            return last
        deadline = asyncio.get_running_loop().time() + self._seconds
        state, listing = await health.check(client, endpoint, self._seconds)
        reading = EndpointReading(endpoint, state, holders=tuple(slots.holders(endpoint)))
        if state.status == "up" and listing:
            is_busy = bool(reading.holders or (last and last.slots_in_use))
            inspection = Inspection(client, endpoint, listing, watched or is_busy)
            await _inspect(inspection, memory, deadline)
            traffic = _traffic(inspection.metrics, memory)
            reading = replace(
                reading, server=memory.server, served=inspection.served, traffic=traffic
            )
            reading = replace(reading, health=_revised(state, inspection))
            _remember(reading)
        else:
            # Another kind of server may start on this port.
            memory.server, memory.counters = None, {}
        history = (*(last.history if last else ()), reading.traffic.tokens_per_second)
        memory.last = replace(reading, history=history[-_HISTORY:], known=recall(endpoint))
        return memory.last


async def inspect_unregistered(endpoint: Endpoint) -> EndpointReading:
    """Read which server answers at a URL, and its list of models. Nothing is remembered."""
    async with await asyncio.to_thread(transport.new_client, [endpoint]) as client:
        state, listing = await health.list_models(client, endpoint, SWEEP_SECONDS)
        if state.status != "up" or not listing:
            return EndpointReading(endpoint, state)
        inspection, memory = Inspection(client, endpoint, listing, may_disturb=False), _Memory()
        served = inspection.served
        await _inspect(inspection, memory, asyncio.get_running_loop().time() + SWEEP_SECONDS)
    return EndpointReading(endpoint, _revised(state, inspection), memory.server, served)


async def read_once(endpoints: Sequence[Endpoint]) -> list[EndpointReading]:
    """Read the fleet for a one-off command.

    Servers that are generating are read twice, to get their speed.
    """

    async def settled(endpoint: Endpoint, client: httpx2.AsyncClient) -> EndpointReading:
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


async def _inspect(inspection: Inspection, memory: _Memory, deadline: float) -> None:
    """Inspect a server.

    It has listed its models, so it counts as up even if it is too busy to say more.
    """
    if inspection.owner != memory.owner:
        memory.server, memory.owner = None, inspection.owner
    with contextlib.suppress(TimeoutError, httpx2.HTTPError, httpx2.InvalidURL):
        async with asyncio.timeout_at(deadline):
            memory.server = memory.server or await recognise(inspection)
            await inspect(memory.server, inspection)


def _remember(reading: EndpointReading) -> None:
    """Keep earlier figures that the server cannot give now, as when its model is not loaded."""
    known, now = recall(reading.endpoint), reading.served
    served = replace(now, models=(), state=None, gpu_share=None)
    if reading.server != GENERIC and reading.server in (known.server, None):
        before = known.served
        served = replace(
            served, context=now.context or before.context, slots=now.slots or before.slots
        )
    remember(reading.endpoint, server=reading.server or known.server, served=served)


async def loaded(reading: EndpointReading) -> EndpointReading:
    """Have Ollama load a model that is about to be used: only then does it tell the context."""
    if (reading.server, reading.served.state) != ("Ollama", "not loaded") or not reading.is_live:
        return reading
    endpoint, order = reading.endpoint, {"model": reading.endpoint.model, "stream": False}
    url = f"{endpoint.base_url.removesuffix('/v1')}/api/generate"
    with contextlib.suppress(TimeoutError, httpx2.HTTPError):
        async with (
            asyncio.timeout(_LOAD_SECONDS),
            await asyncio.to_thread(transport.new_client, [endpoint]) as client,
            client.stream("POST", url, json=order, headers=transport.headers_for(endpoint)),
        ):
            reading = await Prober().read(client, endpoint)
    return replace(reading, served=replace(reading.served, state="loaded"))


def _revised(state: Health, inspection: Inspection) -> Health:
    if inspection.is_refused:
        return replace(state, status="unauthorized", cause=health.key_refusal(inspection.endpoint))
    if inspection.served.state == "loading":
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
