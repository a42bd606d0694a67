"""Server settings, the memory that a model needs with them, and whether it fits a machine.

README.md, beside this file, gives the formulas.
"""

import functools
import re
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from anchor_tui.engine.device.catalogue import MIB, Model, Shape, Weights, table
from anchor_tui.engine.device.machine import Machine, Pool, bandwidth_of, vllm_lacks
from anchor_tui.engine.device.placement import Split, cards_to_use, split_over
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.text import count, did_you_mean

CACHE_BITS = {
    "f16": 16, "q8_0": 8.5, "q5_1": 6, "q5_0": 5.5, "q4_1": 5, "q4_0": 4.5, "iq4_nl": 4.5,
    "bf16": 16, "f32": 32, "fp8": 8,
}  # fmt: skip
MAX_CONTEXT = 1 << 26
_SHORT_NAMES = {"Q4": "Q4_K_M", "Q5": "Q5_K_M", "Q6": "Q6_K", "Q8": "Q8_0", "FP16": "F16"}
_OTHER_BITS = {"MXFP4": 4.25, "NVFP4": 4.5}


_VLLM_OVERHEAD = 3123 * MIB  # measured for an 8B model on one H100: vllm pull 10511
_CELL_PADDING = 256
_LOGIT_ROWS = 512

MARGIN_MIB = 1024  # left free on each card, as llama.cpp does
_EFFICIENCY = 0.55  # the share of the bandwidth that generation reaches, as llmfit assumes
_SLOW_TOKENS_PER_SECOND = 5
_SLOW_PARAMS_ON_A_CPU = 10e9

# Ollama runs these with one slot, whatever it is told: server/sched.go.
_ONE_SLOT_IN_OLLAMA = (
    "mllama", "qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe", "qwen3next", "lfm2", "lfm2moe",
    "nemotron_h", "nemotron_h_moe", "nemotron_h_omni",
)  # fmt: skip
_LARGEST_HUB_FILE = 50e9  # larger GGUFs are published in parts


class Server(NamedTuple):
    name: str
    program: str
    format: str
    port: int
    cache_types: tuple[str, ...]


LLAMA = Server("llama.cpp", "llama-server", "gguf", 8080, tuple(CACHE_BITS)[:-1])
OLLAMA = Server("ollama", "ollama", "gguf", 11434, ("f16", "q8_0", "q4_0"))
VLLM = Server("vllm", "vllm", "safetensors", 8000, ("f16", "fp8"))
MLX = Server("mlx", "mlx_lm.server", "mlx", 8080, ("f16",))
SERVERS = {server.name: server for server in (LLAMA, OLLAMA, VLLM, MLX)}


class Quant(NamedTuple):
    name: str
    bits: float


@dataclass(frozen=True)
class ServerSettings:
    """How to run a server.

    `context` is the total across slots. `kv_type` is one type, or `KEYS/VALUES`.
    """

    server: Server = LLAMA
    quant: str = "Q4_K_M"
    context: int = 8192
    slots: int = 1
    kv_type: str = "f16"
    ubatch: int = 512
    flash_attention: bool | None = None  # None: `for_backend` chooses
    swa_full: bool = False

    def __post_init__(self) -> None:
        server, (keys, values) = self.server, self.cache_types
        read_quant(self.quant)
        if {keys, values} - set(server.cache_types):
            offered = ", ".join(server.cache_types)
            raise AnchorError(f"{server.name} has no cache type {self.kv_type}; use {offered}")
        no_flash = self.flash_attention is False
        tuned = keys != values or self.ubatch != 512 or self.swa_full or no_flash
        if tuned and server is not LLAMA:
            raise AnchorError(
                "only llama.cpp takes two cache types, --ubatch, --swa-full or --flash-attn off"
            )
        if CACHE_BITS[values] < 16 and no_flash:
            raise AnchorError("a quantised value cache needs flash attention; turn it on")
        if max(self.context, self.ubatch) > MAX_CONTEXT:
            raise AnchorError(f"a context or batch can be at most {MAX_CONTEXT:,} tokens")
        if self.request_context < 256:
            raise AnchorError("the context leaves a slot under 256 tokens; raise it")

    @property
    def request_context(self) -> int:
        return self.context // self.slots

    def on(self, server: Server) -> "ServerSettings":
        """Adapt these settings to another server, which may lack this cache type."""
        kv_type = self.kv_type if self.kv_type in server.cache_types else server.cache_types[0]
        return replace(self, server=server, kv_type=kv_type)

    def for_backend(self, backend: str | None) -> "ServerSettings":
        """Fill in the defaults for a backend.

        On a CPU, flash attention slows llama.cpp on long prompts.
        """
        if self.flash_attention is not None:
            return self
        may_go_without = self.server is LLAMA and CACHE_BITS[self.cache_types[1]] >= 16
        return replace(self, flash_attention=not (backend == "cpu" and may_go_without))

    @property
    def summary(self) -> str:
        return f"context {self.context:,} · {count(self.slots, 'slot')} · cache {self.kv_type}"

    @property
    def slots_summary(self) -> str:
        """Return the slots and each one's context, as in `4 × 32k`."""
        tokens = self.request_context
        return f"{self.slots} × {f'{tokens // 1024}k' if tokens >= 1024 else tokens}"

    @property
    def cache_types(self) -> tuple[str, str]:
        keys, _, values = self.kv_type.partition("/")
        return keys, values or keys

    @property
    def served_quant(self) -> Quant:
        """Return the quantisation asked for, or the nearest that this server reads."""
        return _nearest_quant(self.server, self.quant)


@functools.cache
def _nearest_quant(server: Server, typed: str) -> Quant:
    wanted = read_quant(typed)
    return min(
        quants_of(server),
        key=lambda quant: (quant.name != wanted.name, abs(quant.bits - wanted.bits)),
    )


def quants_of(server: Server) -> list[Quant]:
    rows = (row for row in table("quants") if row["format"] == server.format)
    return sorted((Quant(row["name"], float(row["bits"])) for row in rows), key=lambda q: q.bits)


@functools.cache
def read_quant(typed: str) -> Quant:
    known = {row["name"].upper(): float(row["bits"]) for row in table("quants")} | _OTHER_BITS
    name = typed.strip().upper()
    name = _SHORT_NAMES.get(name, name)
    plain = name.removeprefix("UD-")
    family = re.sub(r"_K(_\w+)?$", "", plain)
    for nearest in (plain, f"{family}_K_M", f"{family}_K", f"{family}_0"):
        if nearest in known:
            return Quant(nearest, known[nearest])
    hint = did_you_mean(name, list(known))
    raise AnchorError(
        f"no quantisation named {typed}{hint}; use q4, q5, q6, q8, fp8, fp16 or a GGUF name"
    )


def default_server(
    backend: str, quant: str = "q4", kv_type: str = "f16", model: Model | None = None
) -> Server:
    """Return the server that can load weights of this kind on this backend."""
    if model and model.gguf and not model.checkpoint:
        return LLAMA
    has_cards = backend in ("cuda", "rocm")
    if model and model.checkpoint and not model.gguf:
        return MLX if backend in ("metal", "mlx") else VLLM
    if backend == "mlx":
        return MLX
    unconverted = read_quant(quant).name in ("FP8", "NVFP4", "BF16") or quant.lower() == "fp16"
    return VLLM if kv_type == "fp8" or (unconverted and has_cards) else LLAMA


@dataclass(frozen=True)
class Estimate:
    weights_mib: float
    cache_mib: float
    compute_mib: float

    @property
    def total_mib(self) -> float:
        return self.weights_mib + self.cache_mib + self.compute_mib


def weights_for(model: Model, settings: ServerSettings) -> Weights | None:
    return model.gguf if settings.server.format == "gguf" else model.checkpoint


def estimate(model: Model, settings: ServerSettings, gpus: int = 1) -> Estimate:
    shape, is_vllm = model.shape, settings.server is VLLM
    split = split_over(shape, gpus) if is_vllm else Split()
    weights, cache = _weights(model, settings), _cache(shape, settings, split.tensor)
    compute = (_VLLM_OVERHEAD if is_vllm else _compute(shape, settings)) * gpus
    compute += _imbalance(shape, weights + cache, split.pipeline)
    return Estimate(weights / MIB, cache / MIB, compute / MIB)


def _imbalance(shape: Shape, size: float, stages: int) -> float:
    """Return the memory that a pipeline leaves unused, since its fullest stage sets the limit.

    Layers may not divide evenly, and the first and last stage also hold 16-bit embeddings.
    """
    layers = len(shape.full_widths) or 1
    uneven = -layers % stages / layers
    return size * uneven + max(stages - 2, 0) * shape.vocab * shape.hidden * 2


def _weights(model: Model, settings: ServerSettings) -> float:
    weights = weights_for(model, settings)
    if weights and weights.size:
        return weights.size
    params = (settings.server.format == "gguf" and model.gguf_params) or model.params
    return params * settings.served_quant.bits / 8


def _cache(shape: Shape, settings: ServerSettings, tensor_split: int) -> float:
    cells = sliding = _padded(settings.context)
    if not settings.swa_full:
        # llama.cpp is told to keep one cache for all slots; the others keep one each.
        batches = 1 if settings.server is LLAMA else settings.slots
        sliding = min(cells, _padded(shape.window * settings.slots + settings.ubatch * batches))
    # With more cards than KV heads, several cards keep a copy of the same head.
    keys = sum(shape.full_widths) * cells * max(tensor_split // shape.kv_heads, 1)
    keys += sum(shape.sliding_widths) * sliding * max(tensor_split // shape.sliding_kv_heads, 1)
    bits = sum(CACHE_BITS[kind] for kind in settings.cache_types)
    return keys * bits / 8 + shape.state_bytes * settings.slots


def _compute(shape: Shape, settings: ServerSettings) -> float:
    """Estimate the compute buffer.

    Attention and the logits share it, so the larger sets its size.
    """
    mask = settings.context * settings.ubatch * 4
    if settings.flash_attention is False:
        attention = shape.heads * mask
    elif min(CACHE_BITS[kind] for kind in settings.cache_types) < 16:
        # One layer's keys and values, widened to 16 bits again.
        attention = max(shape.full_widths, default=0) * settings.context * 4
    else:
        attention = 0
    logits = shape.vocab * min(settings.ubatch, _LOGIT_ROWS) * 4
    return max(attention, logits) + mask + shape.hidden * settings.ubatch * 8


def _padded(cells: int) -> int:
    return -(-cells // _CELL_PADDING) * _CELL_PADDING


@dataclass(frozen=True)
class Fit:
    """Whether a model fits.

    `problem` is empty if it does. `offered` is false if the server cannot run it with any amount
    of memory. `speed` is tokens a second for one request.
    """

    model: Model
    settings: ServerSettings
    machine: Machine | None
    estimate: Estimate
    room_mib: float | None  # free memory, less the margin
    speed: float | None
    slow: bool
    problem: str
    offered: bool
    cards: tuple[Pool, ...]  # those of the machine that are used
    is_running: bool = False

    @property
    def weights(self) -> Weights | None:
        return weights_for(self.model, self.settings)

    @property
    def quant(self) -> str:
        return (self.weights and self.weights.quant) or self.settings.served_quant.name

    def signature(self, port: int) -> str:
        """Identify the choices made. The command also depends on the memory that was free."""
        source = self.weights and self.weights.source
        return f"{source} {port} {asdict(self.settings) | {'quant': self.quant}}"

    @property
    def verdict(self) -> str:
        if not self.offered:
            return "not offered"
        if self.problem or not self.speed:
            return self.problem or ("fits, slowly" if self.slow else "fits")
        return f"about {self.speed:,.0f} tok/s"


def gib(mib: float) -> str:
    return f"{mib / 1024:,.1f}"


def fit_model(
    model: Model, settings: ServerSettings, machine: Machine | None, gpus: int = 1
) -> Fit:
    """Estimate the model's memory use and speed on a machine.

    `gpus` is used only if no machine is given.
    """
    settings = settings.for_backend(machine.backend if machine else None)
    cards = machine.pools if machine else ()
    if machine and settings.server is VLLM:
        cards = cards_to_use(machine, MARGIN_MIB + _VLLM_OVERHEAD / MIB)
    need = estimate(model, settings, len(cards) or gpus)
    room = _room(cards, settings) if machine else None
    speed = None
    if machine and (bandwidth := bandwidth_of(replace(machine, pools=cards))):
        speed = bandwidth * 1e9 * _EFFICIENCY / (need.weights_mib * MIB * model.active_share)
    on_cpu = bool(machine and machine.backend == "cpu")
    heavy = on_cpu and model.params * model.active_share > _SLOW_PARAMS_ON_A_CPU
    problem = ""
    if room is not None and need.total_mib > room:
        problem = f"{gib(max(need.total_mib - room, 103))} GiB over"
    elif settings.request_context > model.max_context:
        problem = f"context over {model.max_context:,}"
    slow = speed < _SLOW_TOKENS_PER_SECOND if speed else heavy
    fit = Fit(model, settings, machine, need, room, speed, slow, problem, offered=True, cards=cards)
    refusal = _refusal(fit)
    return replace(fit, problem=refusal, offered=False) if refusal else fit


def _refusal(fit: Fit) -> str:
    """Say why the server cannot run this model as it is set up, if it cannot."""
    server, weights = fit.settings.server, fit.weights
    if server is OLLAMA and weights:
        if weights.is_local:
            is_split = bool(re.search(r"-\d{5}-of-\d{5}\.gguf$", weights.source))
        else:
            is_split = fit.estimate.weights_mib * MIB > _LARGEST_HUB_FILE
        if is_split:
            return "ollama cannot load a split GGUF; use llama.cpp"
        if fit.settings.slots > 1 and fit.model.architecture in _ONE_SLOT_IN_OLLAMA:
            return f"ollama gives {fit.model.architecture} models one slot; use llama.cpp"
    if server is VLLM:
        if fit.machine and fit.machine.backend == "metal":
            return "vllm does not use Apple's GPU; use llama.cpp or mlx"
        for card in fit.cards:
            if fit.quant in vllm_lacks(card):
                return f"vllm cannot run {fit.quant} on {card.name}; use llama.cpp"
    return ""


def _room(cards: tuple[Pool, ...], settings: ServerSettings) -> float:
    free = [max(card.free_mib - MARGIN_MIB, 0) for card in cards]
    # vLLM gives every card an equal share; the others split by free memory.
    return min(free) * len(free) if settings.server is VLLM else sum(free)
