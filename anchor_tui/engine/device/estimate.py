"""The memory that a server needs for a model. docs/device.md gives the formulas."""

from dataclasses import dataclass

from anchor_tui.engine.device.catalogue import MIB, Model, Shape, Weights
from anchor_tui.engine.device.settings import CACHE_BITS, LLAMA, VLLM, Settings

_VLLM_OVERHEAD = 3123 * MIB  # measured for an 8B model on one H100: vllm pull 10511
_CELL_PADDING = 256
_LOGIT_ROWS = 512


@dataclass(frozen=True)
class Estimate:
    weights_mib: float
    cache_mib: float
    compute_mib: float

    @property
    def total_mib(self) -> float:
        return self.weights_mib + self.cache_mib + self.compute_mib


def weights_for(model: Model, settings: Settings) -> Weights | None:
    return model.gguf if settings.server.format == "gguf" else model.checkpoint


def estimate(model: Model, settings: Settings, gpus: int = 1) -> Estimate:
    compute = _VLLM_OVERHEAD if settings.server is VLLM else _compute(model.shape, settings)
    parts = (_weights(model, settings), _cache(model.shape, settings), compute * gpus)
    return Estimate(*(part / MIB for part in parts))


def _weights(model: Model, settings: Settings) -> float:
    weights = weights_for(model, settings)
    if weights and weights.size:
        return weights.size
    params = (settings.server.format == "gguf" and model.gguf_params) or model.params
    return params * settings.served_quant.bits / 8


def _cache(shape: Shape, settings: Settings) -> float:
    cells = sliding = _padded(settings.context)
    if not settings.swa_full:
        # llama.cpp is told to keep one cache for all slots; the others keep one each.
        batches = 1 if settings.server is LLAMA else settings.slots
        sliding = min(cells, _padded(shape.window * settings.slots + settings.ubatch * batches))
    keys = sum(shape.full_widths) * cells + sum(shape.sliding_widths) * sliding
    bits = sum(CACHE_BITS[kind] for kind in settings.cache_types)
    return keys * bits / 8 + shape.state_bytes * settings.slots


def _compute(shape: Shape, settings: Settings) -> float:
    """One buffer serves attention and then the logits, so the larger of the two sets its size."""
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
