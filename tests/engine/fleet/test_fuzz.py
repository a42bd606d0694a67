"""Damaged input gives a result or one of our own errors. FUZZ_ROUNDS makes the search longer."""

import contextlib
import json
import os
import random
import re
from pathlib import Path

from anchor_tui.engine.device.machine import Pool
from anchor_tui.engine.device.model_files import find_model
from anchor_tui.engine.device.probes import amd, nvidia
from anchor_tui.engine.device.probes.host import Host
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.amendments import AmendedBody
from anchor_tui.engine.fleet.editing import add_endpoint, remove_endpoint
from anchor_tui.engine.fleet.messages import EndpointError
from anchor_tui.engine.fleet.metrics import read_metrics
from anchor_tui.engine.fleet.registry import Endpoint, load_registry
from anchor_tui.engine.fleet.stream import CompletionReader
from anchor_tui.engine.project import Project

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
WIRE = Path(__file__).parent / "wire"
ENDPOINT = Endpoint("new", "executor", "http://127.0.0.1:9/v1", "m")
ODD = [
    *("null", "[]", "{}", "[{}]", "true", "-1", "0", "1e308", "NaN", '"x"', '"\\ud800"', "9" * 400),
    *("9" * 5000, "[" * 2000, "<think>", "</think>", "&a ", "*a", "? ", "- ", "---\n", "²"),
    *"\n\r\t\0 \"'\\{}[],:#=|\x85\u2028\ufeff",
]


def damaged(*samples):
    """Each sample with a few of its words or marks dropped, replaced or added to."""
    rng = random.Random(1)
    for _ in range(ROUNDS):
        parts = re.findall(r'"[^"\n]*"|\w+|.', rng.choice(samples), re.S)
        for _ in range(rng.randint(1, 3)):
            at, odd = rng.randrange(len(parts)), rng.choice(ODD)
            parts[at] = rng.choice(["", odd, odd, odd + parts[at], rng.choice(parts)])
        yield "".join(parts)


def outcome(text, step):
    reader, data = CompletionReader(ENDPOINT, lambda *_: None), text.encode()
    try:
        for start in range(0, len(data), step):
            reader.feed(data[start : start + step])
        return reader.finish(0)
    except EndpointError as error:
        AmendedBody(ENDPOINT, {"messages": [], "max_tokens": 4096}, 1).amend(error)
        return str(error).encode()


def test_a_reply_reads_the_same_however_it_arrives():
    paths = sorted(path for path in WIRE.iterdir() if re.search("stream|think|context", path.name))
    for text in damaged(*(path.read_text().partition("\n\n")[2] for path in paths)):
        assert outcome(text, 61) == outcome(text, 1 << 20)


def test_metrics():
    page = 'vllm:num_requests_running{a="1",b="2"} 2.0\nsglang:token_usage{a="2"} 0.5 17\n' * 2
    for text in damaged(page):
        traffic = read_metrics(text).traffic
        assert (traffic.running or 0) >= 0 and 0 <= (traffic.cache or 0) <= 1


def test_vendor_tools(monkeypatch, tmp_path):
    usage = {"total_vram": {"value": 24560}, "used_vram": {"value": 9}}
    outputs = {
        "--mem-usage": "[WARNING] old driver\n" + json.dumps([{"gpu": 0, "mem_usage": usage}]),
        "--asic": '{"gpu_data": [{"gpu": 0, "asic": {"market_name": "RX"}}]}',
        "--showmeminfo": '{"card0": {"VRAM Total Memory (B)": "25753026560"}}',
        "--format=csv,noheader,nounits": "0, GPU-1, A100, 40960, 40000",
        "-L": "GPU 0: A100 (UUID: GPU-1)\n  MIG 1g.5gb Device 0: (UUID: MIG-1)",
        "-x": "<log><gpu><uuid>GPU-1</uuid></gpu></log>",
    }
    said = dict(outputs)
    monkeypatch.setattr(Host, "run", lambda _, *words: "".join(said.get(w, "") for w in words))
    host, memory = Host(str(tmp_path)), Pool("cpu", 9000, 9000)
    assert amd.probe(host, memory, []).pools == (Pool("RX", 24560, 24551),)
    for flag, output in outputs.items():
        for text in damaged(output):
            said = {**outputs, "--mem-usage": ""} if flag == "--showmeminfo" else dict(outputs)
            said[flag] = text
            for machine in filter(None, (v.probe(host, memory, []) for v in (amd, nvidia))):
                assert all(pool.total_mib > 0 for pool in machine.pools)


def test_config_json(tmp_path):
    config = {"num_hidden_layers": 4, "hidden_size": 64, "num_attention_heads": 4, "head_dim": 16}
    config |= {"vocab_size": 9, "intermediate_size": 9, "max_position_embeddings": 512}
    config |= {"num_experts": 4, "num_experts_per_tok": 2, "sliding_window_pattern": 2}
    for text in damaged(json.dumps({**config, "sliding_window": 8, "model_type": "x"})):
        (path := tmp_path / "config.json").write_text(text)
        with contextlib.suppress(AnchorError):
            model = find_model(str(path))
            assert model.params > 0 and 0 < model.active_share <= 1


def test_editing_a_registry_changes_one_endpoint_or_nothing(box):
    entry = "name: a, tier: executor, base_url: '127.0.0.1:9', model: m, quirks: {slots: 2}"
    block = "# note\nendpoints:\n  - " + entry.replace(", ", "\n    ") + "\nroles: {critic: []}\n"
    project, path = Project(str(box.root)), box.root / "r.yaml"
    edits = (
        (add_endpoint, ENDPOINT, lambda before: (*before, ENDPOINT)),
        (remove_endpoint, "a", lambda before: tuple(e for e in before if e.name != "a")),
    )
    for text in damaged(block, f"endpoints: [{{{entry}}}] # note\n"):
        for edit, subject, expected in edits:
            path.write_bytes(text.encode())
            try:
                edit(project, str(path), subject)
            except AnchorError:
                assert path.read_bytes() == text.encode()
            else:
                before = load_registry(project, str(path), {str(path): text}).endpoints
                assert load_registry(project, str(path)).endpoints == expected(before)
