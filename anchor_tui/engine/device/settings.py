"""How a model is to be served, and what each server can be asked for."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from anchor_tui.engine.device.catalogue import Model, table
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.text import count, did_you_mean

CACHE_BITS = {
    "f16": 16, "q8_0": 8.5, "q5_1": 6, "q5_0": 5.5, "q4_1": 5, "q4_0": 4.5, "iq4_nl": 4.5,
    "bf16": 16, "f32": 32, "fp8": 8,
}  # fmt: skip
MAX_CONTEXT = 1 << 26
_SHORT_NAMES = {"Q4": "Q4_K_M", "Q5": "Q5_K_M", "Q6": "Q6_K", "Q8": "Q8_0", "FP16": "F16"}
_OTHER_BITS = {"MXFP4": 4.25, "NVFP4": 4.5}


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
class Settings:
    """`context` is the total across slots. `kv_type` is one type, or `KEYS/VALUES`."""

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

    def on(self, server: Server) -> "Settings":
        """For another server, with its own cache type if it lacks this one."""
        kv_type = self.kv_type if self.kv_type in server.cache_types else server.cache_types[0]
        return replace(self, server=server, kv_type=kv_type)

    def for_backend(self, backend: str | None) -> "Settings":
        """On a CPU, llama.cpp's flash attention slows the reply to a long prompt."""
        if self.flash_attention is not None:
            return self
        may_go_without = self.server is LLAMA and CACHE_BITS[self.cache_types[1]] >= 16
        return replace(self, flash_attention=not (backend == "cpu" and may_go_without))

    @property
    def summary(self) -> str:
        return f"context {self.context:,} · {count(self.slots, 'slot')} · cache {self.kv_type}"

    @property
    def cache_types(self) -> tuple[str, str]:
        keys, _, values = self.kv_type.partition("/")
        return keys, values or keys

    @property
    def served_quant(self) -> Quant:
        """The quantisation asked for, or the nearest in the format that this server reads."""
        wanted = read_quant(self.quant)
        return min(
            quants_of(self.server),
            key=lambda quant: (quant.name != wanted.name, abs(quant.bits - wanted.bits)),
        )


def quants_of(server: Server) -> list[Quant]:
    rows = (row for row in table("quants") if row["format"] == server.format)
    return sorted((Quant(row["name"], float(row["bits"])) for row in rows), key=lambda q: q.bits)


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


def default_context(model: Model | None, slots: int) -> int:
    return min(Settings.context, model.max_context * slots) if model else Settings.context


def default_server(
    backend: str, quant: str = "q4", kv_type: str = "f16", model: Model | None = None
) -> Server:
    """The server that can load weights of this kind on this backend."""
    if model and model.gguf and not model.checkpoint:
        return LLAMA
    has_cards = backend in ("cuda", "rocm")
    if model and model.checkpoint and not model.gguf:
        return MLX if backend in ("metal", "mlx") else VLLM
    if backend == "mlx":
        return MLX
    unconverted = read_quant(quant).name in ("FP8", "NVFP4", "BF16") or quant.lower() == "fp16"
    return VLLM if kv_type == "fp8" or (unconverted and has_cards) else LLAMA
