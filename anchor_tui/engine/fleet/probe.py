"""Recognise each kind of server and read its metrics, without waking it or loading a model."""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from anchor_tui.engine.fleet import health, slots, transport
from anchor_tui.engine.fleet.health import SWEEP_SECONDS, Health, HttpResponse
from anchor_tui.engine.fleet.readings import EndpointReading, ModelState, ServedModel, Traffic
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import at, objects, parse_json, string, whole_number
from anchor_tui.engine.text import one_line

# Without the prefix, which is the engine's name and a colon or an underscore, or nothing in NIM 1.
_FIGURES = {
    "running": ("num_requests_running", "num_running_reqs", "requests_processing"),
    "waiting": ("num_requests_waiting", "num_queue_reqs", "requests_deferred"),
    "cache": ("kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage"),
    "generated": ("generation_tokens_total", "tokens_predicted_total"),
    "throughput": ("gen_throughput",),
}
_PREFIX = re.compile("^(?:vllm|sglang|llamacpp)[:_]")
_NAMES = "|".join(name for names in _FIGURES.values() for name in names)
# A page is mostly histograms, and parsing them would cost more than the rest of a sweep.
_WANTED = re.compile(rf"{_PREFIX.pattern}(?:{_NAMES})[{{ ].*|^(?:{_NAMES})[{{ ].*", re.M)
# SGLang can repeat one scheduler's figure for each shard of the model.
_SHARDS = ("tp_rank", "pp_rank", "moe_ep_rank", "pid")
_MAX_SERIES = 2000
_MAX_LINE = 2000

# Tokens generated so far by each source, with the request that they belong to, if any.
Counters = Mapping[object, tuple[object, float]]

GENERIC = "OpenAI-style"
_OWNERS = {"llamacpp": "llama.cpp", "vllm": "vLLM", "sglang": "SGLang"}
_ROUTER_STATES: dict[str, ModelState] = {
    "loaded": "loaded",
    "loading": "loading",
    "sleeping": "asleep",
}

_HISTORY = 120
_SHORTEST_SAMPLE = 0.5


@dataclass(frozen=True)
class Metrics:
    traffic: Traffic = field(default_factory=Traffic)
    counters: Counters = field(default_factory=dict)


def read_metrics(page: str) -> Metrics:
    series = _series(page)
    running, waiting, cache, generated, throughput = (
        next((list(series[name].values()) for name in names if name in series), [])
        for names in _FIGURES.values()
    )
    traffic = Traffic(
        int(sum(running)) if running else None,
        int(sum(waiting)) if waiting else None,
        min(max(cache), 1) if cache else None,
        # The gauge keeps its last value when the server falls idle.
        sum(throughput) * any(running) if throughput else None,
    )
    return Metrics(traffic, {"all": (None, sum(generated))} if generated else {})


def tokens_since(before: Counters, now: Counters) -> float | None:
    if not now or before.keys() != now.keys():
        return None
    total = 0.0
    for source, (request, count) in now.items():
        old_request, old = before[source]
        # A llama.cpp slot shows the last request's count while it reads the next prompt.
        began_again = count < old or (request != old_request and count != old)
        total += count if began_again else count - old
    return total


def _series(page: str) -> dict[str, dict[object, float]]:
    found: dict[str, dict[object, float]] = {}
    lines = _WANTED.findall(page)
    if len(lines) > _MAX_SERIES or any(len(line) > _MAX_LINE for line in lines):
        return {}
    for line in lines:
        try:
            (sample,) = next(iter(text_string_to_metric_families(line))).samples
            value = float(sample.value)
        except (ValueError, IndexError, OverflowError):
            continue
        # With priority scheduling, SGLang gives the total an empty priority and then its parts.
        if 0 <= value < 1 << 53 and not sample.labels.get("priority"):
            labels = frozenset(pair for pair in sample.labels.items() if pair[0] not in _SHARDS)
            values = found.setdefault(_PREFIX.sub("", sample.name), {})
            values[labels] = max(value, values.get(labels, 0))
    return found


@dataclass
class Inspection:
    """One look at a server that has listed its models. What was learnt stays if time runs out.

    `may_disturb` allows requests that put off the sleep of a llama.cpp that is awake.
    """

    client: httpx2.AsyncClient
    endpoint: Endpoint
    listing: HttpResponse
    may_disturb: bool
    served: ServedModel = field(default_factory=ServedModel)
    metrics: Metrics = field(default_factory=Metrics)
    is_refused: bool = False

    def __post_init__(self) -> None:
        data = parse_json(self.listing.body)
        self.models = objects(data if isinstance(data, list) else at(data, "data"))
        self.owner = next((_text(model.get("owned_by")) for model in self.models), "")
        self.served = ServedModel(tuple(filter(None, (_text(m.get("id")) for m in self.models))))
        self.choose(self.endpoint.model)

    def choose(self, *names: str) -> dict[str, Any]:
        """Take the listed model that has one of these names as the one served."""
        for model in self.models:
            aliases = model.get("aliases")
            for name in [model.get("id"), *(aliases if isinstance(aliases, list) else ())]:
                if name in names:
                    context = model.get("max_model_len") or at(model, "meta", "n_ctx")
                    self.learn(model=_text(name), context=_count(context))
                    return model
        return {}

    def choose_only_model(self) -> dict[str, Any]:
        """For a server that answers with its own model, whatever name it is given."""
        return self.choose(self.endpoint.model) or self.choose(*self.served.models[:1])

    def learn(self, **facts: Any) -> None:
        self.served = replace(self.served, **facts)

    async def get(self, path: str) -> HttpResponse:
        root = self.endpoint.base_url.removesuffix("/v1")
        return await health.get(self.client, self.endpoint, root + path)

    async def json(self, path: str) -> object:
        page = await self.get(path)
        return parse_json(page.body) if page.code == 200 else None

    async def read_metrics(self, path: str) -> None:
        page = await self.get(path)
        self.metrics = read_metrics(page.body if page.code == 200 else "")


async def recognise(visit: Inspection) -> str:
    """By bodies, since some servers answer 200 on any path."""
    if visit.owner == "llamacpp" or visit.listing.server == "llama.cpp":
        return "llama.cpp"
    if not visit.endpoint.base_url.endswith("/v1"):
        return GENERIC
    if visit.owner in ("vllm", "sglang", "system"):
        metadata = await visit.json("/v1/metadata")
        is_nim = isinstance(metadata, dict) and metadata and "error" not in metadata
        return "NIM" if is_nim else _OWNERS.get(visit.owner, GENERIC)
    if visit.owner == "organization_owner":
        return "LM Studio"
    # mlx_lm.server names no owner, and is built on Python's http.server.
    if visit.models and not visit.owner and visit.listing.server.startswith("BaseHTTP/"):
        return "MLX" if await visit.json("/health") == {"status": "ok"} else GENERIC
    if isinstance(at(await visit.json("/api/ps"), "models"), list):
        return "Ollama"
    if isinstance(at(await visit.json("/api/v1/models"), "models"), list):
        return "LM Studio"
    return GENERIC


async def inspect(server: str, visit: Inspection) -> None:
    if inspector := _INSPECTORS.get(server):
        await inspector(visit)


async def _llama(visit: Inspection) -> None:
    query = ""
    if any("status" in model for model in visit.models):  # a router of several models
        model = visit.choose(visit.endpoint.model)
        state = _ROUTER_STATES.get(_text(at(model, "status", "value")), "not loaded")
        visit.learn(state=state if model else "missing")
        if state == "loaded":
            query = "?" + urlencode({"model": visit.endpoint.model, "autoload": "false"})
    else:
        visit.choose_only_model()
    # The model list needs no key, so this is the first request to prove it.
    page = await visit.get(f"/props{query}")
    visit.is_refused = page.code == 401
    props = parse_json(page.body)
    if page.code != 200 or visit.served.state not in (None, "loaded"):
        return
    visit.learn(
        state="asleep" if at(props, "is_sleeping") else "loaded",
        context=_count(at(props, "default_generation_settings", "n_ctx")) or visit.served.context,
        slots=_count(at(props, "total_slots")),
    )
    if visit.served.state == "loaded" and visit.may_disturb:
        await _llama_traffic(visit, query, has_metrics=bool(at(props, "endpoint_metrics")))


async def _llama_traffic(visit: Inspection, query: str, has_metrics: bool) -> None:
    """Its token counter moves only when a request ends, so the slots' own counts are used."""
    # Each is answered between two decoding steps, so asking in turn would wait for two.
    metrics = visit.read_metrics(f"/metrics{query}") if has_metrics else asyncio.sleep(0)
    _, listed = await asyncio.gather(metrics, visit.json(f"/slots{query}"))
    if slots := objects(listed):
        running = sum(bool(slot.get("is_processing")) for slot in slots)
        counters: dict[object, tuple[object, float]] = {}
        for number, slot in enumerate(slots):
            progress = slot.get("next_token")  # an object, or in newer builds a list of one
            decoded = at(next(iter(objects(progress)), progress), "n_decoded")
            counters[number] = slot.get("id_task"), _count(decoded) or 0
        visit.metrics = Metrics(replace(visit.metrics.traffic, running=running), counters)


async def _vllm(visit: Inspection, metrics: str = "/metrics") -> None:
    visit.learn(state="loaded" if visit.served.model else "missing")
    await visit.read_metrics(metrics)


async def _sglang(visit: Inspection) -> None:
    """Never /health, which generates a token."""
    visit.choose_only_model()
    visit.learn(state="loaded")
    await visit.read_metrics("/metrics")


async def _nim(visit: Inspection) -> None:
    await _vllm(visit, "/v1/metrics")


async def _ollama(visit: Inspection) -> None:
    names = visit.endpoint.ollama_names
    if not visit.choose(*(name for name in visit.served.models if name.lower() in names)):
        visit.learn(state="missing")
        return
    running = at(await visit.json("/api/ps"), "models")
    if isinstance(running, list):
        visit.learn(state="not loaded")
    for model in objects(running):
        if _text(model.get("name")).lower() in names:
            size, on_gpu = _count(model.get("size")), _count(model.get("size_vram"))
            share = on_gpu / size if size and on_gpu else None
            visit.learn(
                state="loaded", context=_count(model.get("context_length")), gpu_share=share
            )


async def _lm_studio(visit: Inspection) -> None:
    name = visit.endpoint.model
    for model in objects(at(await visit.json("/api/v1/models"), "models")):
        if model.get("key") == name:
            visit.learn(model=name, state="not loaded")
        for instance in objects(model.get("loaded_instances")):
            if name in (instance.get("id"), model.get("key")):
                context = _count(at(instance, "config", "context_length"))
                slots = _count(at(instance, "config", "parallel"))
                visit.learn(model=name, state="loaded", context=context, slots=slots)
                return


async def _mlx(visit: Inspection) -> None:
    """It lists what is downloaded, which says nothing of what it serves."""
    visit.served = ServedModel()


_INSPECTORS: dict[str, Callable[[Inspection], Awaitable[None]]] = {
    "llama.cpp": _llama,
    "vLLM": _vllm,
    "SGLang": _sglang,
    "NIM": _nim,
    "Ollama": _ollama,
    "LM Studio": _lm_studio,
    "MLX": _mlx,
}


def _count(value: object) -> int | None:
    return whole_number(value) or None


def _text(value: object) -> str:
    return one_line(string(value)[:200])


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
    ) -> EndpointReading:
        memory = self._memories.setdefault(endpoint, _Memory())
        last = memory.last
        was_refused = last and last.health.status == "unauthorized" and endpoint.read_key()
        if last and was_refused and not retry_keys:
            return last
        deadline = asyncio.get_running_loop().time() + self._seconds
        state, listing = await health.list_models(client, endpoint, self._seconds)
        reading = EndpointReading(endpoint, state, holders=tuple(slots.holders(endpoint)))
        if state.status == "up" and listing:
            is_busy = bool(reading.holders or (last and last.slots_in_use))
            visit = Inspection(client, endpoint, listing, watched or is_busy)
            await _inspect(visit, memory, deadline)
            traffic = _traffic(visit.metrics, memory)
            reading = replace(reading, server=memory.server, served=visit.served, traffic=traffic)
            reading = replace(reading, health=_revised(state, visit))
        else:
            memory.server, memory.counters = None, {}  # Another kind may take the port.
        history = (*(last.history if last else ()), reading.traffic.tokens_per_second)
        memory.last = replace(reading, history=history[-_HISTORY:])
        return memory.last


async def read_once(endpoints: Sequence[Endpoint]) -> list[EndpointReading]:
    """For a command. Servers that are generating are read twice, which gives their speed."""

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


async def _inspect(visit: Inspection, memory: _Memory, deadline: float) -> None:
    """The server has listed its models, so it is up even if it is too busy to say more."""
    if visit.owner != memory.owner:
        memory.server, memory.owner = None, visit.owner
    with contextlib.suppress(TimeoutError, httpx2.HTTPError, httpx2.InvalidURL):
        async with asyncio.timeout_at(deadline):
            memory.server = memory.server or await recognise(visit)
            await inspect(memory.server, visit)


def _revised(state: Health, visit: Inspection) -> Health:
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
