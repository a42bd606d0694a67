"""llama.cpp and Ollama answer from recordings; the other servers as their docs describe."""

import dataclasses
import json
from pathlib import Path

import pytest

from anchor_tui.engine.fleet.metrics import read_metrics, tokens_since
from anchor_tui.engine.fleet.probe import Prober, read_once
from anchor_tui.engine.fleet.readings import ServedModel, Traffic
from anchor_tui.engine.fleet.slots import Holder, try_slot
from tests.support.server import Fail, Hang, ModelServer

VLLM_METRICS = """# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="m"} 2.0
vllm:num_requests_running{engine="1",model_name="m"} 1.0
vllm:num_requests_waiting{engine="0",model_name="m"} 4.0
vllm:num_requests_waiting_by_reason{reason="capacity"} 4.0
vllm:kv_cache_usage_perc{engine="0",model_name="m"} 0.25
vllm:generation_tokens_total{engine="0",model_name="m"} 1000.0
"""
SGLANG_METRICS = """sglang:num_running_reqs{tp_rank="0",priority=""} 3.0
sglang:num_running_reqs{tp_rank="1",priority=""} 3.0
sglang:num_running_reqs{tp_rank="0",priority="1"} 3.0
sglang_num_queue_reqs{tp_rank="0"} 4.0
sglang:token_usage{tp_rank="0"} 0.25
sglang:gen_throughput{tp_rank="0"} 212.0
"""


def recorded(name):
    body = (Path(__file__).parent / f"wire/{name}.txt").read_text().partition("\n\n")[2]
    return body if name.endswith("metrics") else json.loads(body)


def listing(**fields):
    return {"data": [{"id": "mock-model", **fields}]}


def llama_pages():
    pages = {f"/{name}": recorded(f"llama-{name}") for name in ("props", "slots", "metrics")}
    return {"/v1/models": recorded("llama-models"), **pages}


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def prober():
    return Prober(20)


async def read(prober, server, model="mock-model", quirks=(), **options):
    """The reading, and the paths that it asked for."""
    server.probes.clear()
    endpoint = dataclasses.replace(server.endpoint(**dict(quirks)), model=model)
    (reading,) = await prober.sweep([endpoint], **options)
    assert not server.requests
    return reading, sorted(probe.path for probe in server.probes)


async def test_llama_against_the_registry(server, prober):
    server.pages = llama_pages()
    reading, _ = await read(prober, server, "big", {"max_context": 8192, "slots": 2})
    assert (reading.server, reading.is_live) == ("llama.cpp", True)
    source = "smollm2-360m-q8_0.gguf"
    assert reading.served == ServedModel(("smol",), "smol", "loaded", 4096, 1, source=source)
    assert reading.traffic == Traffic(0, 0, None, 0)
    assert reading.warnings == [
        "serves smol, not big",
        "context is 4,096, not 8,192",
        "slots are 1, not 2",
    ]


async def test_llama_is_left_to_sleep(server, prober):
    server.pages = llama_pages()
    reading, paths = await read(prober, server, watched=False)
    assert (paths, reading.traffic) == (["/props", "/v1/models"], Traffic())
    with try_slot(server.endpoint(), holder := Holder("a-run", "/p")):
        reading, paths = await read(prober, server, watched=False)
    assert ("/slots" in paths, reading.holders, reading.slots_in_use) == (True, (holder,), 1)
    server.pages["/props"]["is_sleeping"] = True
    reading, paths = await read(prober, server)
    assert (paths, reading.served.state) == (["/props", "/v1/models"], "asleep")


@pytest.mark.parametrize(
    ("value", "state", "status"),
    [
        ("unloaded", "not loaded", "up"),
        ("sleeping", "asleep", "up"),
        ("loading", "loading", "loading"),
        ("loaded", "loaded", "up"),
    ],
)
async def test_a_router_is_never_made_to_load(server, prober, value, state, status):
    server.pages = {"/v1/models": listing(owned_by="llamacpp", status={"value": value})}
    reading, paths = await read(prober, server)
    assert (reading.served.state, reading.health.status) == (state, status)
    assert paths[0] == "/props" + "?model=mock-model&autoload=false" * (value == "loaded")


async def test_a_refused_key_is_found_on_llama_and_sent_once(server, prober, monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "wrong")
    server.pages = {**llama_pages(), "/props": Fail(401)}
    reading, _ = await read(prober, server)
    assert (reading.health.status, reading.is_live) == ("unauthorized", False)
    server.pages = llama_pages()
    assert await read(prober, server) == (reading, [])
    assert (await read(prober, server, retry_keys=True))[0].is_live


async def test_each_key_goes_to_its_own_endpoint(server, prober, monkeypatch):
    monkeypatch.setenv("A_KEY", "secret")
    with ModelServer() as other:
        await prober.sweep([server.endpoint(api_key_env="A_KEY"), other.endpoint("other")])
    assert {probe.headers.get("authorization") for probe in server.probes} == {"Bearer secret"}
    assert {probe.headers.get("authorization") for probe in other.probes} == {None}


async def test_ollama(server, prober):
    server.pages = {"/v1/models": recorded("ollama-models"), "/api/ps": recorded("ollama-ps")}
    reading, _ = await read(prober, server, "smol")
    assert (reading.server, reading.served.context, reading.warnings) == ("Ollama", 4096, [])
    assert reading.traffic == Traffic()
    assert (await read(prober, server, "smol-st"))[0].served.state == "not loaded"
    reading, _ = await read(prober, server, "absent")
    assert (reading.is_live, reading.warnings) == (False, ["has no model absent"])
    server.pages["/api/ps"]["models"][0].update(size=100, size_vram=40)
    assert "only 40%" in (await read(prober, server, "smol"))[0].warnings[0]


@pytest.mark.parametrize(
    ("kind", "owner", "pages"),
    [
        ("vLLM", "vllm", {"/metrics": VLLM_METRICS}),
        ("SGLang", "sglang", {"/metrics": SGLANG_METRICS}),
        ("NIM", "vllm", {"/v1/metrics": VLLM_METRICS, "/v1/metadata": {"version": "2"}}),
        (
            "NIM",
            "system",
            {"/v1/metrics": VLLM_METRICS.replace("vllm:", ""), "/v1/metadata": {"version": "1"}},
        ),
    ],
)
async def test_servers_with_metrics(server, prober, kind, owner, pages):
    server.pages = {"/v1/models": listing(owned_by=owner, max_model_len=32768), **pages}
    await read(prober, server)
    reading, paths = await read(prober, server)
    assert (reading.server, reading.served.context, len(paths)) == (kind, 32768, 2)
    assert reading.traffic == Traffic(3, 4, 0.25, 212 if kind == "SGLang" else 0)


async def test_lm_studio(server, prober):
    loaded = [{"id": "mock-model", "config": {"context_length": 4096}}]
    model = {"key": "mock-model", "max_context_length": 131072, "loaded_instances": loaded}
    server.pages = {
        "/v1/models": listing(owned_by="someone"),
        "/api/ps": {"error": "Unexpected endpoint or method."},
        "/api/v1/models": {"models": [model]},
    }
    reading, _ = await read(prober, server)
    assert (reading.server, reading.served.context) == ("LM Studio", 4096)


async def test_a_kind_is_remembered_until_its_server_goes(server, prober):
    assert (await read(prober, server))[0].server == "OpenAI-style"
    server.pages = {"/health": {"status": "ok"}}
    assert (await read(prober, server))[1] == ["/v1/models"]
    server.models = Fail(502)
    assert (await read(prober, server))[0].server is None
    server.models = None
    reading, _ = await read(prober, server)
    assert (reading.server, reading.served) == ("MLX", ServedModel())


async def test_a_server_too_busy_for_details_is_still_up(server):
    server.pages = {**llama_pages(), "/slots": Hang(), "/metrics": Hang()}
    reading, _ = await read(Prober(1.5), server)
    assert (reading.is_live, reading.served.slots, reading.traffic) == (True, 1, Traffic())


@pytest.mark.parametrize("junk", [None, 7, "x", [1, None], {"id": [], "aliases": 3, "status": []}])
@pytest.mark.parametrize("owner", ["llamacpp", "vllm", "sglang", "library", "organization_owner"])
async def test_odd_answers_read_as_unknown(server, prober, owner, junk):
    paths = ("/props", "/slots", "/metrics", "/api/ps", "/api/v1/models")
    server.pages = {path: {"models": [junk]} for path in paths}
    server.pages["/v1/models"] = {"data": [{"owned_by": owner, "meta": junk}, junk]}
    reading, _ = await read(prober, server)
    assert (reading.health.status, reading.traffic) == ("up", Traffic())


async def test_a_command_reads_a_busy_server_twice(server):
    server.pages = {"/v1/models": listing(owned_by="vllm"), "/metrics": VLLM_METRICS}
    (reading,) = await read_once([server.endpoint()])
    assert reading.history == (None, 0)


def test_broken_metrics_are_unknown():
    page = "vllm:num_requests_running NaN\nvllm:num_requests_waiting{a=\nsglang:token_usage x\n"
    assert read_metrics(page).traffic == Traffic()


@pytest.mark.parametrize(
    ("now", "tokens"), [((1, 25), 10), ((1, 4), 4), ((2, 15), 0), ((2, 20), 20)]
)
def test_counters_restart_with_each_request(now, tokens):
    assert tokens_since({0: (1, 15)}, {0: now}) == tokens
