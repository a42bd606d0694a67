import shlex

import pytest
import yaml

from anchor_tui.engine.device import serve
from anchor_tui.engine.device.catalogue import catalogue, catalogue_model
from anchor_tui.engine.device.fit import SERVERS, VLLM, ServerSettings, fit_model
from anchor_tui.engine.device.machine import typed_machine
from anchor_tui.engine.device.recipe import recipe_for
from anchor_tui.engine.device.register import choose_port
from anchor_tui.engine.fleet.registry import load_registry
from tests.engine.device.weights import write_gguf
from tests.support.server import Fail, ModelServer, Say


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        ("", 1, "memory is unknown"),
        ("--memory 1", 1, "nothing fits"),
        ("--memory 8 --model qwen3-32b", 1, "GiB over"),
        ("--memory 8 --model qwen3-32b --emit-endpoint", 1, "does not fit"),
        ("--memory nan", 2, "memory in GB"),
        ("--memory 24 --quant q44", 2, "no quantisation named q44"),
        ("--memory 24 --backend mlx --kv-type q8_0", 2, "mlx has no cache type"),
        ("--memory 24 --slots 100 --context 8192", 2, "under 256 tokens"),
        ("--model qwen", 2, "no model or file named qwen"),
        ("--memory 24 --host 127.0.0.2 --start", 2, "leave out --start"),
        ("--memory 24 --host 127.0.0.2:81 --port 82", 2, "different ports"),
        ("--stop nothing", 1, "running: none"),
        ("--list", 0, "Qwen3-Coder-Next"),
        ("--probe --model qwen3-0.6b --context 512", 0, "free after the margin"),
    ],
)
def test_exit_codes(box, flags, code, said):
    done = box.cli("device", *flags.split(), code=code)
    assert said in done.stdout + done.stderr


def test_the_stanza_registers_what_one_request_may_use(box):
    flags = "--memory 48 --model gemma3-27b --context 32768 --slots 4 --name desk --emit-endpoint"
    [entry] = yaml.safe_load(box.cli("device", *flags.split()).stdout)
    assert (entry["name"], entry["base_url"]) == ("desk", "http://127.0.0.1:8080/v1")
    wanted = {"max_context": 8192, "slots": 4, "system_role": "fold_into_user"}
    assert entry["quirks"].items() >= wanted.items()


@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
def test_every_command_is_on_loopback_and_serves_what_was_estimated(server):
    for model in catalogue():
        fit = fit_model(model, ServerSettings(server, "q8", 16384, 2), typed_machine("2x H200"))
        if server.name == "ollama" and not fit.offered:
            continue
        recipe = recipe_for(fit, 9000)
        wanted = {
            "llama.cpp": [f":{fit.quant} --no-mmproj", "-c 16384 -np 2"],
            "ollama": [f":{fit.quant}", "OLLAMA_CONTEXT_LENGTH=8192 OLLAMA_NUM_PARALLEL=2"],
            "vllm": ["--max-model-len 8192 --max-num-seqs 2", "--tensor-parallel-size 2"],
            "mlx": [fit.quant, "--decode-concurrency 2"],
        }[server.name]
        assert all(part in recipe.script for part in [*wanted, recipe.endpoint.model])
        assert (
            "--host 127.0.0.1 --port 9000" in recipe.command or "=127.0.0.1:9000" in recipe.command
        )


def test_unified_memory_is_not_handed_over_whole():
    model, spark = catalogue_model("qwen3-8b"), typed_machine("DGX Spark")
    words = shlex.split(recipe_for(fit_model(model, ServerSettings(VLLM), spark)).command)
    assert 0.1 < float(words[words.index("--gpu-memory-utilization") + 1]) < 0.3
    assert (
        "--cache-ram 1792"
        in recipe_for(fit_model(model, ServerSettings(), typed_machine("M2 16"))).command
    )


def test_a_port_in_use_or_claimed_by_another_endpoint_is_passed_over(box, port):
    fit = fit_model(catalogue()[0], ServerSettings(ServerSettings.server._replace(port=port)), None)
    entry = {"tier": "swarm", "model": "m", "base_url": f"http://127.0.0.1:{port}/v1"}
    box.write(".anchor/endpoints.yaml", yaml.dump({"endpoints": [{"name": "old", **entry}]}))
    assert choose_port(box.project, None, fit, "new", free=True) > port
    assert choose_port(box.project, None, fit, "old", free=True) == port
    with ModelServer() as other:
        taken = other.base_url.split(":")[2].removesuffix("/v1")
        file = write_gguf(box.root / "m.gguf")
        done = box.cli("device", "--model", file, "--start", "--port", taken, code=2)
    assert "is in use" in done.stderr


def test_start_register_and_stop(box, port):
    file = write_gguf(box.root / "my $(touch x) 'model'; -Q8_0.gguf")
    box.write(".anchor/endpoints.yaml", "# ours\nendpoints: []\n")
    flags = ["device", "--model", file, "--port", port, "--name", "desk", "--register"]
    flags += ["--context", 8192]
    facts = box.json(*flags, "--slots", 2, "--start", env={"ANCHOR_API_KEY": "secret"})
    assert (facts["measured"]["context"], facts["measured"]["cause"]) == (4096, "")
    assert facts["measured"]["speed"] > 0
    assert load_registry(box.project).endpoint("desk").quirks.max_context == 4096
    assert box.cli("device", "--log", "desk").stdout == f"loading [/] {file} key: None\n"
    assert box.json(*flags, "--slots", 2, "--start")["started"] == facts["started"]
    assert box.json("device", "--running") == {"servers": [facts["started"]]}
    flags += ["--slots", 1]
    assert "--replace" in box.cli(*flags, code=2).stderr
    assert "context is 4,096, not 8,192" in box.cli(*flags, "--replace").stderr
    box.cli("device", "--stop", port)
    assert not serve.running_servers() and serve.port_is_free(port)
    assert "test request failed" in box.cli(*flags, code=5).stderr
    assert (box.root / ".anchor/endpoints.yaml").read_text().startswith("# ours\n")


def test_a_running_server_keeps_its_settings_though_it_now_holds_the_memory(box, port):
    flags = ["device", "--model", write_gguf(box.root / "m.gguf"), "--backend", "cuda"]
    first = box.json(*flags, "--memory", 3, "--port", port, "--start")
    again = box.json(*flags, "--memory", 1, "--start", "--register")
    assert again["started"] == first["started"] and "already runs" in again["notes"][0]
    assert again["endpoint"]["quirks"]["slots"] == first["slots"] > 1


def test_a_server_started_elsewhere_is_registered_with_no_more_than_it_serves(box):
    listed = {"data": [{"id": "qwen3.5-9b", "max_model_len": 16384}]}
    with ModelServer(lambda request: Say("1, 2"), models=Fail(200, listed)) as server:
        flags = ["--machine", "H200", "--model", "qwen3.5-9b", "--host", server.base_url]
        assert box.json("device", *flags, "--register")["measured"]["cause"] == ""
    [endpoint] = load_registry(box.project).endpoints
    assert (endpoint.base_url, endpoint.quirks.max_context) == (server.base_url, 16384)


def test_a_server_that_dies_is_not_registered(box, port):
    file = write_gguf(box.root / "broken.gguf")
    done = box.cli("device", "--model", file, "--port", port, "--start", "--register", code=2)
    assert "failed to load the model" in done.stderr and "ended before" in done.stderr
    assert not (box.root / ".anchor").exists()


def test_a_cpu_goes_without_flash_attention_and_the_estimate_knows():
    model, cpu = catalogue()[0], typed_machine("cpu 48")
    chosen, off = (fit_model(model, ServerSettings(flash_attention=f), cpu) for f in (None, False))
    assert "-fa off" in recipe_for(chosen).command
    assert chosen.estimate == off.estimate
    assert "-fa on" in recipe_for(fit_model(model, ServerSettings(kv_type="q8_0"), cpu)).command
