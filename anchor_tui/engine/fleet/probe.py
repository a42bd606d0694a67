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

from anchor_tui.engine.fleet import health, slots, transport
from anchor_tui.engine.fleet.health import SWEEP_SECONDS, Health, HttpResponse
from anchor_tui.engine.fleet.known import recall, remember
from anchor_tui.engine.fleet.readings import (
    EndpointReading,
    ModelState,
    ServedModel,
    Traffic,
    is_same_model,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import amount, at, objects, parse_json, string, whole_number
from anchor_tui.engine.text import one_line

# Metric names without their prefix: the engine's name and a colon or underscore (NIM 1 has none).
_FIGURES = {
    "running": ("num_requests_running", "num_running_reqs", "requests_processing"),
    "waiting": ("num_requests_waiting", "num_queue_reqs", "requests_deferred"),
    "cache": ("kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage"),
    "generated": ("generation_tokens_total", "tokens_predicted_total"),
    "throughput": ("gen_throughput",),
}
_PREFIX = re.compile("^(?:vllm|sglang|llamacpp)[:_]")
_NAMES = "|".join(name for names in _FIGURES.values() for name in names)
# Pick out only these lines. Parsing the page's histograms would cost more than the rest of a sweep.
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

# In a model's entry, as vLLM, llama.cpp, OpenRouter, Groq, Mistral and Anthropic name them.
_CONTEXT_FIELDS = (
    *("max_model_len", "meta.n_ctx", "top_provider.context_length", "context_length"),
    *("context_window", "max_context_length", "max_input_tokens"),
)
_OUTPUT_FIELDS = ("top_provider.max_completion_tokens", "max_completion_tokens", "max_tokens")

_HISTORY = 120
_SHORTEST_SAMPLE = 0.5
_LOAD_SECONDS = 120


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
    from prometheus_client.parser import text_string_to_metric_families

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
    """One inspection of a server that has listed its models.

    If time runs out, what was learnt so far is kept. `may_disturb` allows requests that would keep
    an idle llama.cpp from going to sleep.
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
        names = tuple(filter(None, (_text(model.get("id")) for model in self.models)))
        self.served = ServedModel(names, is_list_whole=not at(data, "has_more"))
        wanted = self.endpoint.model
        if not self.choose(wanted):
            self.choose(*(name for name in names if is_same_model(name, wanted)))

    def choose(self, *names: str) -> dict[str, Any]:
        """Record the listed model that has one of these names as the one being served."""
        for model in self.models:
            aliases = model.get("aliases")
            for name in [model.get("id"), *(aliases if isinstance(aliases, list) else ())]:
                if name in names:
                    self.learn(
                        model=_text(name),
                        source=_text(model.get("root") or model.get("id")),
                        context=_first_count(model, _CONTEXT_FIELDS),
                        most_output=_first_count(model, _OUTPUT_FIELDS),
                        prices=_prices(model),
                    )
                    return model
        return {}

    def choose_only_model(self) -> dict[str, Any]:
        """Record the served model, for a server that ignores the name that it is given."""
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


async def recognise(inspection: Inspection) -> str:
    """Recognise the server by its response bodies, since some answer 200 on any path."""
    if inspection.owner == "llamacpp" or inspection.listing.server == "llama.cpp":
        return "llama.cpp"
    if not inspection.endpoint.base_url.endswith("/v1"):
        return GENERIC
    if inspection.owner in ("vllm", "sglang", "system"):
        metadata = await inspection.json("/v1/metadata")
        is_nim = isinstance(metadata, dict) and metadata and "error" not in metadata
        return "NIM" if is_nim else _OWNERS.get(inspection.owner, GENERIC)
    if inspection.owner == "organization_owner":
        return "LM Studio"
    # mlx_lm.server names no owner, and is built on Python's http.server.
    if (
        inspection.models
        and not inspection.owner
        and inspection.listing.server.startswith("BaseHTTP/")
    ):
        return "MLX" if await inspection.json("/health") == {"status": "ok"} else GENERIC
    if isinstance(at(await inspection.json("/api/ps"), "models"), list):
        return "Ollama"
    if isinstance(at(await inspection.json("/api/v1/models"), "models"), list):
        return "LM Studio"
    return GENERIC


async def inspect(server: str, inspection: Inspection) -> None:
    if inspector := _INSPECTORS.get(server):
        await inspector(inspection)


async def _llama(inspection: Inspection) -> None:
    query = ""
    if any("status" in model for model in inspection.models):  # a router of several models
        model = inspection.choose(inspection.endpoint.model)
        state = _ROUTER_STATES.get(_text(at(model, "status", "value")), "not loaded")
        inspection.learn(state=state if model else "missing")
        if state == "loaded":
            query = "?" + urlencode({"model": inspection.endpoint.model, "autoload": "false"})
    else:
        inspection.choose_only_model()
    # The model list needs no key, so this is the first request that tests the key.
    page = await inspection.get(f"/props{query}")
    inspection.is_refused = page.code == 401
    props = parse_json(page.body)
    if page.code != 200 or inspection.served.state not in (None, "loaded"):
        return
    inspection.learn(
        state="asleep" if at(props, "is_sleeping") else "loaded",
        context=_count(at(props, "default_generation_settings", "n_ctx"))
        or inspection.served.context,
        slots=_count(at(props, "total_slots")),
        source=_text(string(at(props, "model_path")).rpartition("/")[2])
        or inspection.served.source,
    )
    if inspection.served.state == "loaded" and inspection.may_disturb:
        await _llama_traffic(inspection, query, has_metrics=bool(at(props, "endpoint_metrics")))


async def _llama_traffic(inspection: Inspection, query: str, has_metrics: bool) -> None:
    """Read llama.cpp's traffic from its slots.

    Its token counter is no use here, because it moves only when a request ends.
    """
    # Send both at once: each is answered only between two decoding steps.
    metrics = inspection.read_metrics(f"/metrics{query}") if has_metrics else asyncio.sleep(0)
    _, listed = await asyncio.gather(metrics, inspection.json(f"/slots{query}"))
    if slots := objects(listed):
        running = sum(bool(slot.get("is_processing")) for slot in slots)
        counters: dict[object, tuple[object, float]] = {}
        for number, slot in enumerate(slots):
            progress = slot.get("next_token")  # an object, or in newer builds a list of one
            decoded = at(next(iter(objects(progress)), progress), "n_decoded")
            counters[number] = slot.get("id_task"), _count(decoded) or 0
        inspection.metrics = Metrics(replace(inspection.metrics.traffic, running=running), counters)


async def _vllm(inspection: Inspection, metrics: str = "/metrics") -> None:
    inspection.learn(state="loaded" if inspection.served.model else "missing")
    await inspection.read_metrics(metrics)


async def _sglang(inspection: Inspection) -> None:
    """Inspect SGLang, avoiding /health, which generates a token."""
    inspection.choose_only_model()
    inspection.learn(state="loaded")
    await inspection.read_metrics("/metrics")


async def _nim(inspection: Inspection) -> None:
    await _vllm(inspection, "/v1/metrics")


async def _ollama(inspection: Inspection) -> None:
    names = inspection.endpoint.ollama_names
    if not inspection.choose(*(name for name in inspection.served.models if name.lower() in names)):
        inspection.learn(state="missing")
        return
    running = at(await inspection.json("/api/ps"), "models")
    if isinstance(running, list):
        inspection.learn(state="not loaded")
    for model in objects(running):
        if _text(model.get("name")).lower() in names:
            size, on_gpu = _count(model.get("size")), _count(model.get("size_vram"))
            share = on_gpu / size if size and on_gpu else None
            inspection.learn(
                state="loaded", context=_count(model.get("context_length")), gpu_share=share
            )


async def _lm_studio(inspection: Inspection) -> None:
    name = inspection.endpoint.model
    for model in objects(at(await inspection.json("/api/v1/models"), "models")):
        if model.get("key") == name:
            inspection.learn(model=name, state="not loaded")
        for instance in objects(model.get("loaded_instances")):
            if name in (instance.get("id"), model.get("key")):
                context = _count(at(instance, "config", "context_length"))
                slots = _count(at(instance, "config", "parallel"))
                inspection.learn(model=name, state="loaded", context=context, slots=slots)
                return


async def _mlx(inspection: Inspection) -> None:
    """Inspect mlx_lm.server. It lists every downloaded model, not the one that it serves."""
    inspection.served = ServedModel()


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


def _first_count(model: object, fields: Sequence[str]) -> int | None:
    return next(filter(None, (_count(at(model, *name.split("."))) for name in fields)), None)


def _prices(model: object) -> tuple[float, float, float | None] | None:
    """Read OpenRouter's prices, which are for one token."""
    read, written, cached = (
        price and price * 1e6
        for name in ("prompt", "completion", "input_cache_read")
        for price in [amount(at(model, "pricing", name))]
    )
    return None if read is None or written is None else (read, written, cached)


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
