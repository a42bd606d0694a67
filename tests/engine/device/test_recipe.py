import json
import socket
import subprocess

import pytest
import yaml

from anchor_tui.engine.device.address import typed_address
from anchor_tui.engine.device.catalogue import catalogue, catalogue_model
from anchor_tui.engine.device.fill import Choices, fill, rank
from anchor_tui.engine.device.fit import LLAMA, MLX, OLLAMA, VLLM, ServerSettings, estimate
from anchor_tui.engine.device.machine import typed_machine
from anchor_tui.engine.device.model_files import find_model
from anchor_tui.engine.device.recipe import recipe_for
from anchor_tui.engine.device.register import choose_port
from anchor_tui.engine.errors import AnchorError
from tests.engine.device.test_model_files import QWEN_MOE
from tests.engine.device.weights import flag, write_gguf


def fitted(server, machine="H200", model="qwen3.8-27b", **chosen):
    choices = Choices(ServerSettings(server), **chosen)
    return fill(find_model(str(model)), choices, typed_machine(machine))


def parsers_of(recipe):
    return flag(recipe.command, "--tool-call-parser"), flag(recipe.command, "--reasoning-parser")


@pytest.mark.parametrize(
    ("model", "tools", "reasoning"),
    [
        ("qwen3.8-27b", "qwen3_coder", "qwen3"),
        ("qwen3-coder-30b", "qwen3_coder", None),
        ("qwen3-32b", "hermes", "qwen3"),
        ("gpt-oss-20b", "openai", "openai_gptoss"),
        ("glm-4.5-air", "glm45", "glm45"),
        ("gemma-4-31b", "gemma4", "gemma4"),
        ("devstral", "mistral", None),
        ("nemotron-3", "qwen3_coder", "nemotron_v3"),
        ("llama-3.3-70b", "llama3_json", None),
    ],
)
def test_vllm_gets_its_familys_parsers_and_counts_cached_tokens(model, tools, reasoning):
    recipe = recipe_for(fitted(VLLM, model=model))
    assert parsers_of(recipe) == (tools, reasoning) and recipe.notes == ()
    assert {"--enable-auto-tool-choice", "--enable-prompt-tokens-details"} < {
        *recipe.command.split()
    }


@pytest.mark.parametrize(("kind", "reasoning"), [("qwen3_moe", "qwen3"), ("novel", None)])
def test_a_checkpoint_gets_the_parsers_of_its_type_or_a_guess_that_says_so(box, kind, reasoning):
    box.write("tuned/config.json", json.dumps({**QWEN_MOE, "model_type": kind}))
    box.write("tuned/model.safetensors", "weights")
    recipe = recipe_for(fitted(VLLM, model=box.root / "tuned"))
    assert parsers_of(recipe) == ("hermes", reasoning)
    assert ("is a guess" in "".join(recipe.notes)) == (kind == "novel")


def test_llama_cpp_uses_the_template_that_tool_calls_need():
    assert "--jinja" in recipe_for(fitted(LLAMA)).command.split()


@pytest.mark.parametrize(
    ("cards", "tensor", "pipeline"), [(2, "2", None), (3, None, "3"), (6, "2", "3"), (8, "8", None)]
)
def test_vllm_splits_24_heads_with_4_kv_heads(cards, tensor, pipeline):
    command = recipe_for(fitted(VLLM, f"{cards}x RTX 3090")).command
    assert flag(command, "--tensor-parallel-size") == tensor
    assert flag(command, "--pipeline-parallel-size") == pipeline


def test_cards_beyond_the_kv_heads_each_keep_a_copy():
    model, settings = catalogue_model("qwen3-coder-30b"), ServerSettings(VLLM, context=32768)
    assert [estimate(model, settings, n).cache_mib for n in (1, 4, 8)] == [3072, 3072, 6144]


def test_vllm_leaves_out_a_card_that_would_hold_the_other_back():
    fit = fitted(VLLM, "RTX 4090 + RTX A6000")
    command = recipe_for(fit).command
    assert " CUDA_VISIBLE_DEVICES=1 vllm serve" in command and "parallel" not in command
    assert float(flag(command, "--gpu-memory-utilization")) * 48 * 1024 > fit.estimate.total_mib


def test_the_share_of_unlike_cards_holds_half_the_model_on_the_smaller():
    fit = fitted(VLLM, "RX 7900 XTX + amd 48")
    share = float(flag(recipe_for(fit).command, "--gpu-memory-utilization"))
    assert fit.estimate.total_mib / 2 < share * 24 * 1024 < fit.machine.pools[0].free_mib


def test_vllm_is_offered_only_what_the_card_can_run():
    assert fitted(VLLM, "V100 16", "qwen3-1.7b").quant == "BF16"
    assert "cannot run MXFP4 on T4" in fitted(VLLM, "4x T4", "gpt-oss-20b").problem
    assert "Apple" in fitted(VLLM, "M4 Max 128").problem


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("gpt-oss-120b", "split GGUF"),
        ("qwen3-coder-next --quant q8", "split GGUF"),
        ("qwen3.8-27b --slots 4", "qwen35 models one slot"),
        ("qwen3-coder-next --slots 4", "qwen3next models one slot"),
        ("nemotron-3 --slots 2", "nemotron_h_moe models one slot"),
    ],
)
def test_what_ollama_cannot_do_is_not_offered(box, flags, cause):
    flags = ["device", "--machine", "H200", "--server", "ollama", "--model", *flags.split()]
    facts = json.loads(box.cli(*flags, "--json", code=1).stdout)
    assert cause in facts["problem"] and not facts["fits"] and "command" not in facts
    assert cause in box.cli(*flags, "--register", code=1).stderr


def test_ollama_is_filled_only_as_far_as_it_can_go(tmp_path):
    fit = fitted(OLLAMA, model="qwen3-coder-next")
    assert (fit.quant, fit.settings.slots, fit.problem) == ("Q4_K_M", 1, "")
    ranked = rank(catalogue(), Choices(ServerSettings(OLLAMA), slots=4), typed_machine("H200"))
    assert ranked[0].model.name == "gemma-4-31B-it"
    assert not fitted(
        OLLAMA, model=write_gguf(tmp_path / "m.gguf", family="qwen35"), slots=2
    ).offered
    assert not fitted(OLLAMA, model=write_gguf(tmp_path / "m-00001-of-00001.gguf")).offered


@pytest.fixture
def names(monkeypatch):
    def look_up(name):
        if name != "gpu-box":
            raise socket.gaierror
        return "192.0.2.7"

    monkeypatch.setattr(socket, "gethostbyname", look_up)


@pytest.mark.parametrize(
    ("typed", "listen", "url"),
    [
        ("192.0.2.7", "192.0.2.7", "http://192.0.2.7:8080/v1"),
        ("GPU-box:9000", "192.0.2.7", "http://gpu-box:9000/v1"),
        ("http://unlisted:9000/v1", "unlisted", "http://unlisted:9000/v1"),
        ("2001:db8::7", "2001:db8::7", "http://[2001:db8::7]:8080/v1"),
        ("[2001:db8::7]:81", "2001:db8::7", "http://[2001:db8::7]:81/v1"),
    ],
)
def test_a_remote_server_listens_only_at_its_address(names, typed, listen, url):
    recipe = recipe_for(fitted(LLAMA), address=typed_address(typed))
    assert (flag(recipe.command, "--host"), recipe.endpoint.base_url) == (listen, url)
    assert recipe.endpoint.quirks.api_key_env in recipe.notes[0]


@pytest.mark.parametrize(
    "typed",
    ["0.0.0.0", "::", "::ffff:0.0.0.0", "0", "me:pw@box", "box; ls", "$(id)", "-v", "box:0",
     "box:x", "https://box", "box/api", "a..b", "fe80::1%$(id)"],
)  # fmt: skip
def test_what_is_no_address_is_refused(names, typed):
    with pytest.raises(AnchorError, match="address"):
        typed_address(typed)


@pytest.mark.parametrize(("server", "variable"), [(LLAMA, "LLAMA_API_KEY"), (VLLM, "VLLM_API_KEY")])
def test_a_remote_server_does_not_start_without_its_key(tmp_path, server, variable):
    program = tmp_path / server.program
    program.write_text(f'#!/bin/sh\necho "key ${variable}"')
    program.chmod(0o755)
    recipe = recipe_for(fitted(server), address=typed_address("192.0.2.7"))

    def run(key):
        env = {"PATH": str(tmp_path), recipe.endpoint.key_variable: key}
        return subprocess.run(recipe.script, shell=True, env=env, capture_output=True).stdout

    assert (run(""), run("a b")) == (b"", b"key a b\n")


@pytest.mark.parametrize("server", [OLLAMA, MLX], ids=["ollama", "mlx"])
def test_a_server_without_keys_is_kept_off_the_internet(server):
    private = recipe_for(fitted(server), address=typed_address("10.0.0.7"))
    assert "10.0.0.7" in private.command and "takes no key" in private.notes[0]
    assert "127.0.0.1" not in private.script
    with pytest.raises(AnchorError, match="open to the internet"):
        recipe_for(fitted(server), address=typed_address("2600::7"))


def test_a_port_is_claimed_only_on_its_own_machine(box):
    entry = {"name": "old", "tier": "swarm", "model": "m", "base_url": "http://192.0.2.7:8080/v1"}
    box.write(".anchor/endpoints.yaml", yaml.dump({"endpoints": [entry]}))
    ports = [
        choose_port(box.project, None, fitted(LLAMA), None, free=False, address=typed_address(host))
        for host in ("192.0.2.7", "192.0.2.8")
    ]
    assert ports == [8081, 8080]
