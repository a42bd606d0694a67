"""Describe a model from its GGUF header or its config.json. The weights are never read."""

import glob
import json
import math
import mmap
import os
import re
import struct
from typing import Any, NamedTuple

from anchor_tui.engine.device.catalogue import Model, Shape, Weights, catalogue_model
from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.text import one_line

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MAX_ITEMS = 1 << 22  # in all of a file's arrays
_MAX_FIELDS = 1 << 12
_MAX_TENSORS = 1 << 16
_MAX_KEPT = 1024  # the most items of an array, or bytes of a string, that are kept
# For each tensor type: the number of weights in a block, and the block's size in bytes.
_BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210),
    16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110),
    22: (256, 82), 23: (256, 136), 29: (256, 56), 30: (1, 2), 39: (32, 17), 40: (64, 36),
}  # fmt: skip
_CUT_SHORT = "the file is cut short; finish its download, or fetch it again"

# In these families every nth layer has full attention and the rest use a sliding window. The file
# does not say so.
_SLIDING_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4}
_QUANT_IN_NAME = r"(?i)[-._]((?:UD-)?(?:I?Q\d(?:_[A-Z0-9]{1,3}){1,2}|B?F16|F32|MXFP4))(?=[-._]|$)"
_MAX_LAYERS = 1024
_CONFIG_SIZES = (
    "num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim",
    "vocab_size", "max_position_embeddings",
)  # fmt: skip
_LATENT = "its latent attention needs another formula, so its cache size is unknown"


class GgufHeader(NamedTuple):
    """A GGUF file's header.

    `path` is that of the first part. A long array, or an array of strings, is replaced by its
    length.
    """

    path: str
    fields: dict[str, Any]
    tensors: dict[str, int]  # the number of weights in each
    weight_bytes: int


def read_header(path: str) -> GgufHeader:
    """Read a GGUF header. Given any part of a split file, read all the parts."""
    paths = [path]
    if split := re.fullmatch(r"(.*)-\d{5}-of-(?!0+\.)(\d{5})\.gguf", path):
        stem, count = split.groups()
        paths = [f"{stem}-{n:05}-of-{count}.gguf" for n in range(1, int(count) + 1)]
    if missing := next((part for part in paths if not os.path.isfile(part)), None):
        raise UnreadableFile(missing, "this part of the model is missing; download it too")
    parts = [_read_part(part) for part in paths]
    if parts[0].fields.get("split.count", 0) not in (0, len(parts)):
        raise UnreadableFile(
            path, "one part of a split model; keep names like -00001-of-00003.gguf"
        )
    tensors = {name: count for part in parts for name, count in part.tensors.items()}
    return parts[0]._replace(tensors=tensors, weight_bytes=sum(p.weight_bytes for p in parts))


def _read_part(path: str) -> GgufHeader:
    with open(path, "rb") as file:
        magic = file.read(4)
        if magic != b"GGUF":
            cause = "not a GGUF file; give a .gguf or a config.json"
            if magic == b"vers":
                cause = "a Git LFS pointer, not the weights; run `git lfs pull`"
            raise UnreadableFile(path, _CUT_SHORT if b"GGUF".startswith(magic) else cause)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                return _Reader(data, path).header()
            except (struct.error, OverflowError):
                raise UnreadableFile(path, _CUT_SHORT) from None
            except (KeyError, TypeError, ValueError, ZeroDivisionError):
                raise UnreadableFile(path, "the GGUF header is damaged; fetch it again") from None


class _Reader:
    def __init__(self, data: mmap.mmap, path: str) -> None:
        self._data, self._path, self._at = data, path, 4
        self._items = 0

    def header(self) -> GgufHeader:
        path = self._path
        version, tensor_count, field_count = self._take("IQQ")
        if version not in (2, 3):
            raise UnreadableFile(path, "only little-endian GGUF versions 2 and 3 can be read")
        self._limit(tensor_count, _MAX_TENSORS, "tensors")
        self._limit(field_count, _MAX_FIELDS, "fields")
        fields: dict[str, Any] = {
            self._string(): self._value(*self._take("I")) for _ in range(field_count)
        }
        tensors, end = {}, 0
        for _ in range(tensor_count):
            name = self._string()
            rank = self._limit(self._take("I")[0], 4, "dimensions")
            tensors[name] = math.prod(self._take(f"{rank}Q"))
            kind, offset = self._take("IQ")
            weights, size = _BLOCKS.get(kind, (1, 0))
            end = max(end, offset + tensors[name] // weights * size)
        start = self._at + -self._at % fields.get("general.alignment", 32)
        if tensors and start + end > len(self._data):
            sizes = f"{len(self._data):,} of {start + end:,} bytes"
            raise UnreadableFile(path, _CUT_SHORT.replace(";", f" ({sizes});"))
        return GgufHeader(path, fields, tensors, max(len(self._data) - start, 0))

    def _take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._data, self._at)
        self._at += struct.calcsize(f"<{layout}")
        return values

    def _limit(self, count: int, limit: int, noun: str) -> int:
        if count > limit:
            cause = f"more than the limit of {limit:,} {noun}, so probably damaged; fetch it again"
            raise UnreadableFile(self._path, cause)
        return count

    def _string(self) -> str:
        length = self._take("Q")[0]
        start, self._at = self._at, self._at + length
        return self._data[start : start + min(length, _MAX_KEPT)].decode(errors="replace")

    def _value(self, kind: int) -> object:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._take(_SCALARS[kind])[0]
        kind, count = self._take("IQ")
        self._items = self._limit(self._items + count, _MAX_ITEMS, "array items")
        if kind == _STRING:
            # The vocabulary and its merges: up to a million strings.
            length_at, data, at = struct.Struct("<Q").unpack_from, self._data, self._at
            for _ in range(count):
                at += 8 + length_at(data, at)[0]
            self._at = at
        elif count <= _MAX_KEPT:
            return self._take(f"{count}{_SCALARS[kind]}")
        else:
            self._at += count * struct.calcsize(f"<{_SCALARS[kind]}")
        return count


def find_model(typed: str) -> Model:
    """Find a model by a typed or dragged-in path, or else by its name in the catalogue."""
    path = os.path.abspath(os.path.expanduser(typed.strip().strip("'\"")))
    path = path if os.path.exists(path) else path.replace("\\ ", " ")
    if os.path.isdir(path):
        inside = [*_files(path, "config.json"), *_files(path, "*.gguf")]
        if len({re.sub(r"-\d{5}-of-", "", file) for file in inside}) != 1:
            raise UnreadableFile(path, "a folder; name the GGUF file or config.json to use")
        path = inside[0]
    if not os.path.isfile(path):
        return catalogue_model(typed.strip())
    try:
        return (
            _from_config(path) if path.lower().endswith(".json") else _from_gguf(read_header(path))
        )
    except KeyError as error:
        raise UnreadableFile(path, f"has no {error}; is it a language model's?") from None
    except json.JSONDecodeError as error:
        raise UnreadableFile(path, f"not JSON (line {error.lineno}: {error.msg})") from None
    except (ArithmeticError, AttributeError, IndexError, RecursionError, TypeError, ValueError):
        raise UnreadableFile(path, "does not describe a model's layers in a known way") from None


def _files(folder: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))


def _tier(params: float) -> str:
    return "swarm" if params < 10e9 else "executor" if params < 32e9 else "executor-heavy"


def _size(value: Any, limit: int = 1 << 32) -> int:
    if not 0 < int(value) <= limit:
        raise ValueError
    return int(value)


def _state_bytes(kernel: int, inner: int, groups: int, state: int) -> int:
    """Return the size of one recurrent layer's convolution window and state, at 32 bits."""
    return (max(kernel - 1, 0) * (inner + 2 * groups * state) + state * inner) * 4


def _from_gguf(header: GgufHeader) -> Model:
    family = header.fields["general.architecture"]
    facts = {key.removeprefix(f"{family}."): value for key, value in header.fields.items()}
    if facts.get("attention.kv_lora_rank"):
        raise UnreadableFile(header.path, _LATENT)
    shape = _gguf_shape(family, facts, header.tensors)
    params = sum(header.tensors.values())
    experts = sum(count for name, count in header.tensors.items() if "_exps" in name)
    available = _size(facts.get("expert_count") or 1)
    idle = experts and experts * (
        1 - _size(facts.get("expert_used_count", 1), available) / available
    )
    name = re.sub(r"(?i)(-\d{5}-of-\d{5})?\.gguf$", "", os.path.basename(header.path))
    named = re.search(_QUANT_IN_NAME, name)
    quant = named[1].upper() if named else f"{header.weight_bytes * 8 / params:.1f}-bit"
    return Model(
        name=one_line(re.sub(_QUANT_IN_NAME, "", name)),
        tier=_tier(params),
        params=params,
        active_share=1 - idle / params,
        max_context=_size(facts["context_length"]),
        shape=shape,
        gguf=Weights(header.path, quant, header.weight_bytes),
        architecture=family,
    )


def _gguf_shape(family: str, facts: dict[str, Any], tensors: dict[str, int]) -> Shape:
    layers = _size(facts["block_count"] - facts.get("nextn_predict_layers", 0), _MAX_LAYERS)

    def each_layer(value: Any) -> tuple[int, ...]:
        return value if isinstance(value, tuple) else (int(value),) * layers

    hidden, heads = _size(facts["embedding_length"]), each_layer(facts["attention.head_count"])
    kv_heads = each_layer(facts.get("attention.head_count_kv", heads))
    window = max(facts.get("attention.sliding_window", 0), 0)
    slides = facts.get("attention.sliding_window_pattern", _SLIDING_PERIODS.get(family, 1))
    if not isinstance(slides, tuple):
        slides = [(layer + 1) % (slides or 1) for layer in range(layers)]
    recurrent = [layer for layer in range(layers) if f"blk.{layer}.ssm_out.weight" in tensors]
    widths: dict[str, list[int]] = {"": [], "_swa": []}
    for layer in range(layers - facts.get("attention.shared_kv_layers", 0)):
        if kv_heads[layer] and (f"blk.{layer}.attn_output.weight" in tensors or not recurrent):
            kind = "_swa" if window and slides[layer] else ""
            key = facts.get("attention.key_length", hidden // max(heads))
            key = facts.get(f"attention.key_length{kind}", key)
            value = facts.get(f"attention.value_length{kind}", key)
            widths[kind].append(_size(kv_heads[layer] * (key + value) // 2))
    state = (facts.get(f"ssm.{k}", 0) for k in ("conv_kernel", "inner_size", "group_count"))
    kernel, inner, groups = state
    return Shape(
        heads=max(heads),
        hidden=hidden,
        vocab=tensors["token_embd.weight"] // hidden,
        full_widths=tuple(widths[""]),
        sliding_widths=tuple(widths["_swa"]),
        window=int(window),
        state_bytes=len(recurrent)
        * _state_bytes(kernel, inner, groups, facts.get("ssm.state_size", 0)),
    )


def _from_config(path: str) -> Model:
    outer = json.loads(read_text(path))
    merged = {**outer, **(outer.get("text_config") or {})}
    config = {key: value for key, value in merged.items() if value is not None}
    if config.get("kv_lora_rank"):
        raise UnreadableFile(path, _LATENT)
    if unread := config.keys() & {"hybrid_override_pattern", "block_configs", "mamba_d_state"}:
        raise UnreadableFile(path, f"layers given by `{min(unread)}` cannot be sized; use its GGUF")
    for key in config.keys() & _CONFIG_SIZES:
        if not re.fullmatch(r"[1-9][0-9]*(\.0)?", str(config[key])):
            raise UnreadableFile(path, f"`{key}` must be a whole number, 1 or more")
    shape = _config_shape(config)
    params, active = _config_params(config, shape)
    folder = os.path.dirname(path)
    # Some repositories hold the weights twice: as shards, and as one consolidated file.
    files = _files(folder, "model*.safetensors") or _files(folder, "*.safetensors")
    size = sum(map(os.path.getsize, files))
    return Model(
        name=one_line(os.path.basename(folder)),
        tier=_tier(params),
        params=params,
        active_share=active / params,
        max_context=_size(config["max_position_embeddings"]),
        shape=shape,
        checkpoint=Weights(folder, f"{size * 8 / params:.0f}-bit", size) if size else None,
        architecture=_model_type(config),
    )


def _config_shape(config: dict[str, Any]) -> Shape:
    layers = _size(config["num_hidden_layers"], _MAX_LAYERS)
    hidden, heads = _size(config["hidden_size"]), _size(config["num_attention_heads"])
    kv_heads = _size(config.get("num_key_value_heads", heads))
    head = _size(config.get("head_dim", hidden // heads))
    kinds = config.get("layer_types") or _layer_types(config, layers)
    kinds = kinds[: layers - config.get("num_kv_shared_layers", 0)]
    sliding, linear = kinds.count("sliding_attention"), kinds.count("linear_attention")
    full_kv_heads = _size(config.get("num_global_key_value_heads", kv_heads))
    full = full_kv_heads * config.get("global_head_dim", head)
    state = linear and _state_bytes(
        config["linear_conv_kernel_dim"],
        config["linear_num_value_heads"] * config["linear_value_head_dim"],
        config["linear_num_key_heads"],
        config["linear_key_head_dim"],
    )
    return Shape(
        heads=heads,
        hidden=hidden,
        vocab=_size(config["vocab_size"]),
        full_widths=(_size(full),) * (len(kinds) - sliding - linear),
        sliding_widths=(kv_heads * head,) * sliding,
        window=_size(config["sliding_window"]) if sliding else 0,
        state_bytes=state * linear,
        kv_heads=full_kv_heads,
        sliding_kv_heads=kv_heads,
    )


def _model_type(config: dict[str, Any]) -> str:
    return str(config.get("model_type", "")).removesuffix("_text")


def _layer_types(config: dict[str, Any], layers: int) -> list[str]:
    period = config.get("sliding_window_pattern", _SLIDING_PERIODS.get(_model_type(config), 1))
    other = "sliding_attention"
    if "full_attention_interval" in config:
        period, other = config["full_attention_interval"], "linear_attention"
    return [other if (layer + 1) % period else "full_attention" for layer in range(layers)]


def _config_params(config: dict[str, Any], shape: Shape) -> tuple[int, int]:
    """Count the total parameters, and those read for each token, from the layers' sizes."""
    layers, hidden = int(config["num_hidden_layers"]), shape.hidden
    queries = shape.heads * int(config.get("head_dim", hidden // shape.heads))
    attention = 2 * hidden * (queries * layers + sum(shape.full_widths + shape.sliding_widths))
    tied = config.get("tie_word_embeddings", "gemma" in config.get("model_type", ""))
    always = attention + shape.vocab * hidden * (1 if tied else 2)
    names = ("num_experts", "num_local_experts", "n_routed_experts")
    experts = next((_size(config[name]) for name in names if config.get(name)), 0)
    if not experts:
        dense = always + 3 * hidden * layers * _size(config["intermediate_size"])
        return dense, dense
    inner = _size(config.get("moe_intermediate_size") or config["intermediate_size"])
    expert = 3 * hidden * layers * inner
    used = _size(config.get("num_experts_per_tok") or config.get("top_k_experts", experts), experts)
    always += expert * config.get("n_shared_experts", 0)
    return always + expert * experts, always + expert * used
