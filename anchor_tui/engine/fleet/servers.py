"""Recognise each kind of server and read its metrics, without waking it or loading a model."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

import httpx2

from anchor_tui.engine.fleet import health
from anchor_tui.engine.fleet.health import HttpResponse
from anchor_tui.engine.fleet.metrics import Metrics, read_metrics
from anchor_tui.engine.fleet.readings import (
    ModelState,
    ServedModel,
    is_same_model,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import amount, at, objects, parse_json, string, whole_number
from anchor_tui.engine.text import one_line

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
