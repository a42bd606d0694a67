"""A project whose fleet is scripted servers on loopback, since the demo has none."""

import contextlib
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

from anchor_tui.engine.fleet.editing import add_endpoint, typed_endpoint
from anchor_tui.engine.project import LEDGER, Project
from tests.support.projects import ScratchProject
from tests.support.server import ModelServer, closed_url


class _BusyVllm(dict[str, object]):
    def __getitem__(self, path: str) -> object:
        if path != "/metrics":
            return super().__getitem__(path)
        now = time.monotonic()
        tokens = 180 * now + 150 * math.sin(now)
        return (
            "vllm:num_requests_running 3\nvllm:num_requests_waiting 1\n"
            f"vllm:kv_cache_usage_perc 0.41\nvllm:generation_tokens_total {tokens}\n"
        )


@contextlib.contextmanager
def scripted_fleet(folder: str) -> Iterator[Project]:
    box = ScratchProject(Path(folder))
    row = {"model": "qwen3-32b", "tier": "executor", "claimed": "success", "tokens": 2100}
    rows = (json.dumps({**row, "actual_verify_exit": int(n % 6 == 0)}) for n in range(1, 25))
    box.write(LEDGER, "\n".join(rows))
    with ModelServer() as gpu, ModelServer() as mac:
        listed = {"id": "qwen3-32b", "owned_by": "vllm", "max_model_len": 32768}
        gpu.pages = _BusyVllm({"/v1/models": {"data": [listed]}, "/metrics": ""})
        mac.pages = {
            "/v1/models": {"data": [{"id": "gemma3:4b", "owned_by": "library"}]},
            "/api/ps": {"models": [{"name": "gemma3:4b", "context_length": 4096}]},
        }
        for *names, quirks in (
            ("gpu-a", "executor", gpu.base_url, "qwen3-32b", {"slots": 8, "max_context": 32768}),
            ("mac", "swarm", mac.base_url, "gemma3:4b", {"max_context": 8192}),
            ("gpu-c", "reasoner", closed_url(), "gpt-oss-120b", {}),
        ):
            add_endpoint(box.project, None, typed_endpoint(*names, quirks))
        yield box.project
