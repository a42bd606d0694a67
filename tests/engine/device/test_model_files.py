import contextlib
import json
import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine.device.catalogue import catalogue_model
from anchor_tui.engine.device.fit import ServerSettings, estimate
from anchor_tui.engine.device.model_files import find_model
from anchor_tui.engine.errors import AnchorError
from tests.engine.device.weights import LLAMA, write_gguf

QWEN_MOE = {
    "num_hidden_layers": 48, "hidden_size": 2048, "num_attention_heads": 32, "head_dim": 128,
    "num_key_value_heads": 4, "vocab_size": 151936, "max_position_embeddings": 40960,
    "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
    "intermediate_size": 6144, "sliding_window": None,
}  # fmt: skip


def cache_of(model):
    return round(estimate(model, ServerSettings(context=32768, slots=2)).cache_mib)


@pytest.mark.parametrize(
    ("settings", "cache", "compute"),
    [
        (ServerSettings(context=2048), 80, 101.6),
        (ServerSettings(), 320, 116.6),
        (ServerSettings(flash_attention=False), 320, 266.6),
    ],
)
def test_a_gguf_agrees_with_what_llama_server_logged(tmp_path, settings, cache, compute):
    model = find_model(str(write_gguf(tmp_path / "Smol-360M-q8_0.gguf")))
    need = estimate(model, settings)
    assert (model.name, model.gguf.quant, need.weights_mib) == ("Smol-360M", "Q8_0", 90)
    assert (need.cache_mib, need.compute_mib) == (cache, pytest.approx(compute, rel=0.03))


def test_sliding_and_recurrent_layers_agree_with_the_catalogue(tmp_path):
    gemma = LLAMA | {
        "block_count": 48,
        "attention.head_count_kv": [8, 8, 8, 8, 8, 1] * 8,
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": ([True] * 5 + [False]) * 8,
        "attention.key_length": 512,
        "attention.key_length_swa": 256,
    }
    model = find_model(str(write_gguf(tmp_path / "g.gguf", gemma, family="gemma4")))
    assert cache_of(model) == cache_of(catalogue_model("gemma-4-12b"))
    qwen = LLAMA | {"block_count": 48, "attention.head_count_kv": 2, "attention.key_length": 256}
    qwen |= {
        "ssm.conv_kernel": 4,
        "ssm.inner_size": 4096,
        "ssm.group_count": 16,
        "ssm.state_size": 128,
    }
    tensors = {
        f"blk.{n}.{'attn_output' if n % 4 == 3 else 'ssm_out'}.weight": (32,) for n in range(48)
    }
    file = write_gguf(tmp_path / "q.gguf", qwen, tensors | {"token_embd.weight": (960, 32)})
    assert cache_of(find_model(str(file))) == cache_of(catalogue_model("qwen3-coder-next"))


def test_any_part_stands_for_a_split_file_of_50_gb(tmp_path):
    first, second = (tmp_path / f"big-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2))
    facts = LLAMA | {"expert_count": 100, "expert_used_count": 10}
    write_gguf(first, facts, **{"split.count": 2})
    write_gguf(second, {}, {"blk.0.ffn_up_exps.weight": (250_000, 1000, 100)})
    for typed in (second, tmp_path, f"'{first}'"):
        model = find_model(str(typed))
        assert (model.name, model.gguf.source) == ("big", str(first))
        assert (round(model.gguf.size / 1e9), round(model.active_share, 1)) == (50, 0.1)
    second.unlink()
    with pytest.raises(
        AnchorError, match=r"00002-of-00002\.gguf: this part of the model is missing"
    ):
        find_model(str(first))


@pytest.mark.parametrize("size", [0, 3, 10, 60, 300, 5000, 94_371_840])
def test_a_truncated_file_is_named_as_such(tmp_path, size):
    os.truncate(file := write_gguf(tmp_path / "m.gguf"), size)
    with pytest.raises(AnchorError, match=r"m\.gguf: the file is cut short"):
        find_model(str(file))


@given(st.integers(0, 380), st.integers(0, 255))
def test_a_damaged_header_never_crashes(tmp_path_factory, at, byte):
    file = write_gguf(tmp_path_factory.getbasetemp() / "damaged.gguf")
    with open(file, "r+b") as opened:
        opened.seek(at)
        opened.write(bytes([byte]))
    with contextlib.suppress(AnchorError):
        assert estimate(find_model(str(file)), ServerSettings()).total_mib > 0


@pytest.mark.parametrize(
    ("counts", "limit"),
    [((65537, 0), "65,536 tensors"), ((0, 4097), "4,096 fields"), ((0, 2), "4,194,304 array")],
)
def test_counts_past_a_limit_are_refused(tmp_path, counts, limit):
    array = struct.pack("<QIIQ", 0, 9, 0, 3 << 20) + bytes(3 << 20)  # of bytes, with no name
    (file := tmp_path / "m.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts) + array * 2)
    with pytest.raises(AnchorError, match=f"limit of {limit}"):
        find_model(str(file))


def test_a_config_gives_the_shape_and_the_parameters(box):
    file = box.write("moe/config.json", json.dumps({"text_config": QWEN_MOE}))
    model, known = find_model(str(file)), catalogue_model("Qwen/Qwen3-30B-A3B")
    assert model.shape == known.shape
    assert model.params == pytest.approx(known.params, rel=0.01)
    assert model.active_share == pytest.approx(known.active_share, rel=0.03)
    assert "no weights beside its config.json" in box.cli("device", "--model", file).stdout
    box.write("moe/model-00001-of-00001.safetensors", bytes(1 << 20))
    facts = box.json("device", "--model", file.parent, "--backend", "cuda")
    assert facts["estimate"]["weights_mib"] == 1
    assert facts["command"].startswith(f"vllm serve {file.parent} ")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.gguf", "version https://git-lfs", "Git LFS pointer"),
        ("m.bin", "weights", "not a GGUF file"),
        ("config.json", "{", "not JSON"),
        ("config.json", "[]", "does not describe"),
        ("config.json", "{}", "has no 'num_hidden_layers'"),
        ("config.json", json.dumps(QWEN_MOE | {"kv_lora_rank": 512}), "cache size is unknown"),
        ("config.json", json.dumps(QWEN_MOE | {"num_hidden_layers": 10**12}), "does not describe"),
        ("config.json", json.dumps(QWEN_MOE | {"hidden_size": "n/a"}), "`hidden_size` must be"),
    ],
)
def test_what_cannot_be_sized_says_why(box, name, content, cause):
    with pytest.raises(AnchorError, match=cause):
        find_model(str(box.write(name, content)))
