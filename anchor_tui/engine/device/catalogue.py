"""The catalogue of known models, best for coding first, and its tables of sizes."""

import csv
import functools
import os
import re
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.text import did_you_mean

MIB, GIB = 1 << 20, 1 << 30
DATA = os.path.join(os.path.dirname(__file__), "data")


@dataclass(frozen=True)
class Shape:
    """The dimensions that decide a model's memory use.

    A width is the number of key values that one layer caches for one token.
    """

    heads: int
    hidden: int
    vocab: int
    full_widths: tuple[int, ...]
    sliding_widths: tuple[int, ...] = ()
    window: int = 0
    state_bytes: int = 0  # of the recurrent layers, for one slot
    kv_heads: int = 1
    sliding_kv_heads: int = 1


@dataclass(frozen=True)
class Weights:
    """A model's weights.

    `source` is a repository or a local path. `size` is None if there are many sizes.
    """

    source: str
    quant: str = ""
    size: int | None = None

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.source)


@dataclass(frozen=True)
class Model:
    name: str
    tier: str
    params: float
    active_share: float  # the share of the weights that is read for each token
    max_context: int
    shape: Shape
    gguf: Weights | None = None
    checkpoint: Weights | None = None
    gguf_params: float | None = None  # a GGUF leaves out the vision tower
    architecture: str = ""  # a GGUF's name for it, or a config.json's `model_type`


@functools.cache
def table(name: str) -> list[dict[str, str]]:
    with open(os.path.join(DATA, f"{name}.csv"), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@functools.cache
def catalogue() -> tuple[Model, ...]:
    return tuple(map(_model, table("models")))


def catalogue_model(typed: str) -> Model:
    """Find a model by name, repository or unique prefix, ignoring case and punctuation."""
    wanted = _plain(typed)
    for model, row in zip(catalogue(), table("models"), strict=True):
        if wanted in map(_plain, (model.name, row["hf_id"], row["gguf_repo"])):
            return model
    close = [model for model in catalogue() if _plain(model.name).startswith(wanted)]
    if len(close) == 1:
        return close[0]
    hint = did_you_mean(typed.lower(), [model.name.lower() for model in catalogue()])
    raise AnchorError(
        f"no model or file named {typed}{hint}; see `anchor-tui device --list`,"
        " or give the path of a GGUF file or a config.json"
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _model(row: dict[str, str]) -> Model:
    def whole(column: str) -> int:
        return int(row[column] or 0)

    shape = Shape(
        heads=whole("attn_heads"),
        hidden=whole("hidden_size"),
        vocab=whole("vocab"),
        full_widths=(whole("kv_heads") * whole("head_dim"),) * whole("full_attn_layers"),
        sliding_widths=(whole("swa_kv_heads") * whole("swa_head_dim"),) * whole("swa_layers"),
        window=whole("swa_window"),
        state_bytes=int(float(row["state_mib_per_slot"] or 0) * MIB),
        kv_heads=whole("kv_heads"),
        sliding_kv_heads=whole("swa_kv_heads") or whole("kv_heads"),
    )
    quant, size = ("MXFP4", int(float(row["mxfp4_gib"]) * GIB)) if row["mxfp4_gib"] else ("", None)
    return Model(
        name=row["name"],
        tier=row["tier"],
        params=float(row["total_params_b"]) * 1e9,
        active_share=float(row["active_params_b"]) / float(row["total_params_b"]),
        max_context=whole("max_context"),
        shape=shape,
        gguf=Weights(row["gguf_repo"], quant, size),
        checkpoint=Weights(row["hf_id"], quant, size),
        gguf_params=float(row["gguf_params_b"] or 0) * 1e9 or None,
        architecture=row["architecture"],
    )
