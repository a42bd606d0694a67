"""Find out which endpoints answer, without generating a token."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import httpx2

from anchor_tui.engine.fleet import transport
from anchor_tui.engine.fleet.known import recall, remember
from anchor_tui.engine.fleet.messages import Unauthorized
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import is_loading, parse_json

SWEEP_SECONDS = 3.0
MAX_PAGE_SIZE = 4 << 20

Status = Literal["up", "loading", "down", "unauthorized", "off", "unknown"]


@dataclass(frozen=True)
class Health:
    """Whether an endpoint is up.

    `cause` is empty if it is. `latency` is in seconds. It and `code` are None if nothing answered.
    """

    name: str
    status: Status
    cause: str = ""
    latency: float | None = None
    code: int | None = None  # HTTP's


@dataclass(frozen=True)
class HttpResponse:
    """The response to a GET.

    `server` is its Server header. An oversized response has an empty body.
    """

    code: int
    body: str
    server: str = ""
    is_too_long: bool = False


async def sweep(endpoints: Iterable[Endpoint], seconds: float = SWEEP_SECONDS) -> list[Health]:
    """Ask all the endpoints at once for their model lists.

    The results keep the endpoints' order.
    """
    listed = list(endpoints)
    async with await asyncio.to_thread(transport.new_client, listed) as client:
        answers = await asyncio.gather(*(check(client, e, seconds) for e in listed))
    return [health for health, _ in answers]


async def check(
    client: httpx2.AsyncClient, endpoint: Endpoint, seconds: float
) -> tuple[Health, HttpResponse | None]:
    """List the models of an endpoint that is not switched off, and note when it goes down."""
    if (known := recall(endpoint)).switch == "off":
        return Health(endpoint.name, "off", "switched off"), None
    health, page = await list_models(client, endpoint, seconds)
    is_down = health.status == "down" and not is_worth_asking(health)
    if is_down != bool(known.down_since):
        remember(endpoint, down_since=time.time() if is_down else None)
    return health, page


async def list_models(
    client: httpx2.AsyncClient, endpoint: Endpoint, seconds: float
) -> tuple[Health, HttpResponse | None]:
    started = time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            page = await get(client, endpoint, url := f"{endpoint.base_url}/models")
            # Anthropic takes a bearer key for chat, but not for its list.
            if page.code in (400, 401) and (key := endpoint.read_key()):
                headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
                second = await get(client, endpoint, url, headers)
                page = second if second.code == 200 else page
    except Unauthorized as error:
        return Health(endpoint.name, "unauthorized", error.cause), None
    except TimeoutError:
        return Health(endpoint.name, "down", f"no answer in {seconds:g} s"), None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return Health(endpoint.name, "down", transport.connection_cause(error)), None
    status, cause = _judge(endpoint, page)
    return Health(endpoint.name, status, cause, time.monotonic() - started, page.code), page


async def get(
    client: httpx2.AsyncClient, endpoint: Endpoint, url: str, headers: dict[str, str] | None = None
) -> HttpResponse:
    headers = headers or transport.headers_for(endpoint)
    async with client.stream("GET", url, headers=headers) as response:
        body = await transport.read_start(response, MAX_PAGE_SIZE + 1)
    server, is_too_long = response.headers.get("Server", ""), len(body.encode()) > MAX_PAGE_SIZE
    return HttpResponse(response.status_code, "" if is_too_long else body, server, is_too_long)


def key_refusal(endpoint: Endpoint) -> str:
    variable = endpoint.key_variable
    return f"${variable} was refused" if endpoint.read_key() else f"needs ${variable}"


def _judge(endpoint: Endpoint, page: HttpResponse) -> tuple[Status, str]:
    code, body = page.code, page.body
    if code in (401, 403):
        return "unauthorized", key_refusal(endpoint)
    if code == 503 and is_loading(body):
        return "loading", "loading the model"
    if code != 200:
        return "down", f"HTTP {code}" + ("; check base_url" if code < 400 or code == 404 else "")
    if page.is_too_long:
        return "down", f"its model list passes the limit of {MAX_PAGE_SIZE >> 20} MiB"
    # Some servers answer 200 on any path, so only the body proves anything.
    data = parse_json(body)
    if isinstance(data, list) or (isinstance(data, dict) and "data" in data):
        return "up", ""
    return "down", "no model list; check base_url"


def is_worth_asking(health: Health) -> bool:
    """Return whether to send work to the endpoint, even if it has no model list.

    Some gateways serve only chat, and a trial chat would take a slot and time.
    """
    if health.status != "down" or health.code is None:
        return health.status == "up"
    return health.code < 500 or health.code == 501
