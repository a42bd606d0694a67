"""Read a server's load from its Prometheus page."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from anchor_tui.engine.fleet.readings import (
    Traffic,
)

# Metric names without their prefix: the engine's name and a colon or underscore (NIM 1 has none).
_FIGURES = {
    "running": ("num_requests_running", "num_running_reqs", "requests_processing"),
    "waiting": ("num_requests_waiting", "num_queue_reqs", "requests_deferred"),
    "cache": ("kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage"),
    "generated": ("generation_tokens_total", "tokens_predicted_total"),
    "throughput": ("gen_throughput",),
}
_PREFIX = re.compile("^(?:vllm|sglang|llamacpp)[:_]")
_NAMES = "|".join(name for names in _FIGURES.values() for name in names)
# Pick out only these lines. Parsing the page's histograms would cost more than the rest of a sweep.
_WANTED = re.compile(rf"{_PREFIX.pattern}(?:{_NAMES})[{{ ].*|^(?:{_NAMES})[{{ ].*", re.M)
# SGLang can repeat one scheduler's figure for each shard of the model.
_SHARDS = ("tp_rank", "pp_rank", "moe_ep_rank", "pid")
_MAX_SERIES = 2000
_MAX_LINE = 2000

# Tokens generated so far by each source, with the request that they belong to, if any.
Counters = Mapping[object, tuple[object, float]]


@dataclass(frozen=True)
class Metrics:
    traffic: Traffic = field(default_factory=Traffic)
    counters: Counters = field(default_factory=dict)


def read_metrics(page: str) -> Metrics:
    series = _series(page)
    running, waiting, cache, generated, throughput = (
        next((list(series[name].values()) for name in names if name in series), [])
        for names in _FIGURES.values()
    )
    traffic = Traffic(
        int(sum(running)) if running else None,
        int(sum(waiting)) if waiting else None,
        min(max(cache), 1) if cache else None,
        # The gauge keeps its last value when the server falls idle.
        sum(throughput) * any(running) if throughput else None,
    )
    return Metrics(traffic, {"all": (None, sum(generated))} if generated else {})


def tokens_since(before: Counters, now: Counters) -> float | None:
    if not now or before.keys() != now.keys():
        return None
    total = 0.0
    for source, (request, count) in now.items():
        old_request, old = before[source]
        # A llama.cpp slot shows the last request's count while it reads the next prompt.
        began_again = count < old or (request != old_request and count != old)
        total += count if began_again else count - old
    return total


def _series(page: str) -> dict[str, dict[object, float]]:
    from prometheus_client.parser import text_string_to_metric_families

    found: dict[str, dict[object, float]] = {}
    lines = _WANTED.findall(page)
    if len(lines) > _MAX_SERIES or any(len(line) > _MAX_LINE for line in lines):
        return {}
    for line in lines:
        try:
            (sample,) = next(iter(text_string_to_metric_families(line))).samples
            value = float(sample.value)
        except (ValueError, IndexError, OverflowError):
            continue
        # With priority scheduling, SGLang gives the total an empty priority and then its parts.
        if 0 <= value < 1 << 53 and not sample.labels.get("priority"):
            labels = frozenset(pair for pair in sample.labels.items() if pair[0] not in _SHARDS)
            values = found.setdefault(_PREFIX.sub("", sample.name), {})
            values[labels] = max(value, values.get(labels, 0))
    return found
