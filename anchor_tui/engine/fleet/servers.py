"""Recognising each kind of server, and asking it only what will not wake it or load a model."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

import httpx2

from anchor_tui.engine.fleet import health
from anchor_tui.engine.fleet.health import Page
from anchor_tui.engine.fleet.metrics import Metrics, read_metrics
from anchor_tui.engine.fleet.readings import ModelState, Served
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.untrusted import at, objects, parse_json, string, whole_number
from anchor_tui.engine.text import one_line

GENERIC = "OpenAI-style"
_OWNERS = {"llamacpp": "llama.cpp", "vllm": "vLLM", "sglang": "SGLang"}
_ROUTER_STATES: dict[str, ModelState] = {
    "loaded": "loaded",
    "loading": "loading",
    "sleeping": "asleep",
}


@dataclass
class Visit:
    """One look at a server that has listed its models. What was learnt stays if time runs out.

    `may_disturb` allows requests that put off the sleep of a llama.cpp that is awake.
    """

    client: httpx2.AsyncClient
    endpoint: Endpoint
    listing: Page
    may_disturb: bool
    served: Served = field(default_factory=Served)
    metrics: Metrics = field(default_factory=Metrics)
    is_refused: bool = False

    def __post_init__(self) -> None:
        data = parse_json(self.listing.body)
        self.models = objects(data if isinstance(data, list) else at(data, "data"))
        self.owner = next((_text(model.get("owned_by")) for model in self.models), "")
        self.served = Served(tuple(filter(None, (_text(m.get("id")) for m in self.models))))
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

    async def get(self, path: str) -> Page:
        root = self.endpoint.base_url.removesuffix("/v1")
        return await health.get(self.client, self.endpoint, root + path)

    async def json(self, path: str) -> object:
        page = await self.get(path)
        return parse_json(page.body) if page.code == 200 else None

    async def read_metrics(self, path: str) -> None:
        page = await self.get(path)
        self.metrics = read_metrics(page.body if page.code == 200 else "")


async def recognise(visit: Visit) -> str:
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


async def inspect(server: str, visit: Visit) -> None:
    if inspector := _INSPECTORS.get(server):
        await inspector(visit)


async def _llama(visit: Visit) -> None:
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


async def _llama_traffic(visit: Visit, query: str, has_metrics: bool) -> None:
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


async def _vllm(visit: Visit, metrics: str = "/metrics") -> None:
    visit.learn(state="loaded" if visit.served.model else "missing")
    await visit.read_metrics(metrics)


async def _sglang(visit: Visit) -> None:
    """Never /health, which generates a token."""
    visit.choose_only_model()
    visit.learn(state="loaded")
    await visit.read_metrics("/metrics")


async def _nim(visit: Visit) -> None:
    await _vllm(visit, "/v1/metrics")


async def _ollama(visit: Visit) -> None:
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


async def _lm_studio(visit: Visit) -> None:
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


async def _mlx(visit: Visit) -> None:
    """It lists what is downloaded, which says nothing of what it serves."""
    visit.served = Served()


_INSPECTORS: dict[str, Callable[[Visit], Awaitable[None]]] = {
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
