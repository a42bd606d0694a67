"""A model that the catalogue lacks, from its GGUF file or its config.json."""

import glob
import json
import os
import re
from typing import Any

from anchor_tui.engine.device.catalogue import Model, Shape, Weights, catalogue_model
from anchor_tui.engine.device.gguf import Header, read_header
from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.text import one_line

# In these families every nth layer is full and the rest slide, though the file does not say so.
_SLIDING_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4}
_QUANT_IN_NAME = r"(?i)[-._]((?:UD-)?(?:I?Q\d(?:_[A-Z0-9]{1,3}){1,2}|B?F16|F32|MXFP4))(?=[-._]|$)"
_MAX_LAYERS = 1024
_CONFIG_SIZES = (
    "num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim",
    "vocab_size", "max_position_embeddings",
)  # fmt: skip
_LATENT = "its latent attention needs another formula, so its cache size is unknown"


def find_model(typed: str) -> Model:
    """A path, as typed or as dragged into a terminal, or else a name in the catalogue."""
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
    """One recurrent layer's convolution window and state, at 32 bits."""
    return (max(kernel - 1, 0) * (inner + 2 * groups * state) + state * inner) * 4


def _from_gguf(header: Header) -> Model:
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
    )


def _config_shape(config: dict[str, Any]) -> Shape:
    layers = _size(config["num_hidden_layers"], _MAX_LAYERS)
    hidden, heads = _size(config["hidden_size"]), _size(config["num_attention_heads"])
    kv_heads = _size(config.get("num_key_value_heads", heads))
    head = _size(config.get("head_dim", hidden // heads))
    kinds = config.get("layer_types") or _layer_types(config, layers)
    kinds = kinds[: layers - config.get("num_kv_shared_layers", 0)]
    sliding, linear = kinds.count("sliding_attention"), kinds.count("linear_attention")
    full = config.get("num_global_key_value_heads", kv_heads) * config.get("global_head_dim", head)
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
    )


def _layer_types(config: dict[str, Any], layers: int) -> list[str]:
    family = config.get("model_type", "").removesuffix("_text")
    period = config.get("sliding_window_pattern", _SLIDING_PERIODS.get(family, 1))
    other = "sliding_attention"
    if "full_attention_interval" in config:
        period, other = config["full_attention_interval"], "linear_attention"
    return [other if (layer + 1) % period else "full_attention" for layer in range(layers)]


def _config_params(config: dict[str, Any], shape: Shape) -> tuple[int, int]:
    """All the parameters, and those read for each token, counted from the layers' sizes."""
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
