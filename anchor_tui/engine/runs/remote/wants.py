"""What a run asks of a node."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from anchor_tui.engine.fleet.address import is_loopback
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.slots import THIS_HOST
from anchor_tui.engine.settings import Settings

GB = 10**9


class Wants(NamedTuple):
    resources: dict[str, float]  # by Ray's names, and memory in bytes
    tie: str = ""  # something that only the operator's host can reach


def wants_of(settings: Settings, endpoints: Iterable[Endpoint] | None) -> Wants:
    """`endpoints` is None if the answers are replayed."""
    amounts = {"CPU": 1.0, **dict(settings.ray_resources)}
    resources = {name: n * GB if name == "memory" else n for name, n in amounts.items() if n}
    if endpoints is None:
        return Wants(resources, "the recorded answers")
    for endpoint in endpoints:
        if is_loopback(url := endpoint.base_url) or urlsplit(url).hostname in THIS_HOST:
            where = f"{endpoint.name} at {urlsplit(url).netloc}"
            return Wants(resources, f"endpoint {where}; give the registry its network address")
    return Wants(resources)
