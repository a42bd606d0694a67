"""Add a served model to the registry, and measure it with one request."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import urlsplit

from anchor_tui.engine.device.address import LOOPBACK, Address
from anchor_tui.engine.device.fill import Choices
from anchor_tui.engine.device.fit import Fit
from anchor_tui.engine.device.recipe import endpoint_name
from anchor_tui.engine.device.serve import (
    StartedServer,
    port_is_free,
    read_log,
    running_servers,
)
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.client import chat
from anchor_tui.engine.fleet.editing import add_endpoint, remove_endpoint
from anchor_tui.engine.fleet.messages import EndpointError, Message, Request
from anchor_tui.engine.fleet.probe import read_once
from anchor_tui.engine.fleet.registry import Endpoint, NoRegistry, is_loopback, load_registry
from anchor_tui.engine.project import Project

ServerState = Literal["loading", "ready", "ended"]

_POLL_SECONDS = {"loading": 0.3, "ready": 1, "ended": 0}
_REQUEST = Request([Message("user", "Count from 1 to 40, with commas between.")], max_tokens=48)
_FEWEST_TIMED_TOKENS = 8


class NameTaken(AnchorError):
    pass


@dataclass(frozen=True)
class Measured:
    """The result of a test request.

    `cause` is empty if it worked. `speed` is tokens a second. None means unknown.
    """

    cause: str = ""
    speed: float | None = None
    first_token_seconds: float | None = None
    context: int | None = None
    slots: int | None = None
    warnings: tuple[str, ...] = ()


def choose_port(
    project: Project,
    registry: str | None,
    fit: Fit,
    name: str | None,
    *,
    free: bool,
    address: Address = LOOPBACK,
) -> int:
    """Return the endpoint's existing port, or else the first that no other on its machine has.

    With `free`, for a server that is yet to start, also skip ports that are in use.
    """
    if address.port:
        return address.port
    name = name or endpoint_name(fit, address)
    servers = running_servers() if address.is_loopback else []
    if ours := next((server for server in servers if server.name == name), None):
        return ours.port

    def is_there(url: str) -> bool:
        if address.is_loopback:
            return is_loopback(url)
        return urlsplit(url).hostname in (address.host, address.listen)

    there = (e for e in _registered(project, registry) if is_there(e.base_url))
    claimed = {endpoint.name: urlsplit(endpoint.base_url).port for endpoint in there}
    first = fit.settings.server.port
    unclaimed = (port for port in range(first, 65536) if port not in claimed.values())
    ports = filter(None, (claimed.get(name), *unclaimed))
    return next(port for port in ports if not free or port_is_free(port))


async def follow(
    server: StartedServer, endpoint: Endpoint
) -> AsyncIterator[tuple[ServerState, list[str]]]:
    """Yield the server's state and new log lines until it ends.

    Once it is ready, it gets no more requests.
    """
    state: ServerState = "loading"
    offset = 0
    while state != "ended":
        if not server.running:
            state = "ended"
        elif state == "loading":
            [reading] = await read_once([endpoint])
            # Waiting will not fix a missing key. The test request will report it.
            if reading.is_live or reading.health.status == "unauthorized":
                state = "ready"
        lines, offset = await asyncio.to_thread(read_log, server, offset)
        yield state, lines
        await asyncio.sleep(_POLL_SECONDS[state])


async def as_served(endpoint: Endpoint, choices: Choices) -> Endpoint:
    """Lower the open settings to what the server reports: it may have been started with less."""
    [reading] = await read_once([endpoint])
    quirks, served = endpoint.quirks, reading.served
    if served.context and quirks.max_context and not choices.context:
        quirks = replace(quirks, max_context=min(served.context, quirks.max_context))
    if served.slots and not choices.slots:
        quirks = replace(quirks, slots=min(served.slots, quirks.slots))
    return replace(endpoint, quirks=quirks)


def register(project: Project, registry: str | None, endpoint: Endpoint, overwrite: bool) -> str:
    """Add the endpoint to the registry, unless it is already there unchanged.

    Return the registry's path.
    """
    earlier = next((e for e in _registered(project, registry) if e.name == endpoint.name), None)
    if earlier == endpoint:
        return load_registry(project, registry).path
    if earlier and not overwrite:
        raise NameTaken(f"endpoint {endpoint.name} exists, with other settings")
    if earlier:
        remove_endpoint(project, registry, endpoint.name)
    return add_endpoint(project, registry, endpoint)


async def measure(endpoint: Endpoint) -> Measured:
    """Send a test request.

    Speed is timed from the first token to the last, so loading does not count.
    """
    arrivals: list[float] = []
    started = time.monotonic()
    try:
        reply = await chat(endpoint, _REQUEST, lambda *_: arrivals.append(time.monotonic()))
    except EndpointError as error:
        return Measured(error.cause)
    if not (reply.text.strip() or reply.reasoning):
        return Measured("the reply was empty")
    tokens, seconds = reply.completion_tokens or len(arrivals), arrivals[-1] - arrivals[0]
    timed = len(arrivals) >= _FEWEST_TIMED_TOKENS and seconds > 0
    [reading] = await read_once([endpoint])
    return Measured(
        speed=(tokens - 1) / seconds if timed else None,
        first_token_seconds=arrivals[0] - started,
        context=reading.served.context,
        slots=reading.served.slots,
        warnings=tuple(reading.warnings),
    )


def comparison(fit: Fit, measured: Measured) -> list[tuple[str, str, str]]:
    """Return rows of a label, the estimate and the measurement."""

    def shown(value: float | None, style: str = "{:,}") -> str:
        return "unknown" if value is None else style.format(value)

    speed = "{:,.1f} tok/s"
    return [
        ("Speed", shown(fit.speed, speed), shown(measured.speed, speed)),
        ("Context", shown(fit.settings.request_context), shown(measured.context)),
        ("Slots", shown(fit.settings.slots), shown(measured.slots)),
        ("First token", "", shown(measured.first_token_seconds, "{:.1f} s")),
    ]


def _registered(project: Project, registry: str | None) -> tuple[Endpoint, ...]:
    try:
        return load_registry(project, registry).endpoints
    except NoRegistry:
        return ()
