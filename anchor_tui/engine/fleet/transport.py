"""HTTP to an endpoint: the client, its headers, and what a server's JSON and errors mean."""

import contextlib
import email.utils
import functools
import json
import os
import re
import socket
import ssl
import time
from typing import Any

import httpx2

from anchor_tui import __version__
from anchor_tui.engine.fleet.messages import (
    ContextOverflow,
    EndpointError,
    Outage,
    Rejected,
    Unauthorized,
)
from anchor_tui.engine.fleet.registry import Endpoint, origin
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.text import one_line

_MAX_RETRY_AFTER = 3600.0
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum (context|model|input) (length|limit)"
    r"|(exceed|longer than|greater than|overflow).{0,80}(context|max_model_len)"
    r"(?! deadline| cancel)"
    r"|context[ _](size|length|window).{0,40}(exceed|too small|not enough|of only)"
    r"|(prompt|input).{0,40}too (long|large)|input token.{0,30}exceed|max_new_tokens` must be",
    re.I,
)
# These come as 429 or 403, but neither waiting nor another key helps.
_FOR_GOOD = re.compile(
    r"insufficient_quota|budget_exceeded|Request too large for|requires moderation|was flagged"
)
_BUSY = re.compile(r"rate_limit_e|overloaded|server busy|high demand", re.I)

_MAX_ERROR_BYTES = 64 * 1024


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def at(data: object, *keys: str) -> object:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def objects(data: object) -> list[dict[str, Any]]:
    return [item for item in data if isinstance(item, dict)] if isinstance(data, list) else []


def whole_number(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 53 else None


def amount(value: object) -> float | None:
    """Read a price, which may be a number or text."""
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(str(value))) < 1e9:
            return number
    return None


def string(value: object) -> str:
    # JSON can carry half of a surrogate pair, which no file or terminal takes.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def server_error(
    endpoint: Endpoint, status: int, body: str, retry_after: str | None = None
) -> EndpointError:
    """Convert a server's error to an EndpointError.

    In a 200 response, the body's code is used as the status.
    """
    said, code, kind = _read_error(body)
    if status == 200 and re.fullmatch(r"[45][0-9][0-9]", code):
        status = int(code)
    said = one_line(Secrets([endpoint.key_variable]).hide(said)[:2000])
    error = _classify(endpoint, status, said, f"{code[:80]} {kind[:80]}", _seconds(retry_after))
    error.said = said
    return error


def is_loading(said: str) -> bool:
    return any(word in said.lower() for word in ("loading", "starting"))


def _classify(
    endpoint: Endpoint, status: int, said: str, labels: str, wait: float | None
) -> EndpointError:
    name, words = endpoint.name, f"{labels} {said}"
    cause = ": ".join(filter(None, [f"HTTP {status}" if status != 200 else "", said[:300]]))
    if _FOR_GOOD.search(words):
        return Rejected(name, cause)
    if status in (401, 403):
        advice = "check" if endpoint.read_key() else "set"
        return Unauthorized(name, f"{cause}; {advice} ${endpoint.key_variable}")
    if status == 413 or (status not in (402, 429) and _OVERFLOW.search(words)):
        return ContextOverflow(name, cause)
    if 300 <= status < 400:
        return Rejected(name, f"HTTP {status}: a redirect; set base_url to its target")
    if status == 404 or said.startswith("Unexpected endpoint"):
        return Rejected(name, f"{cause}; check its model and base_url")
    busy = (
        status in (429, 529)
        or (status in (402, 503) and wait is not None)
        or (status == 503 and is_loading(said))
        or (status in (200, 503) and bool(_BUSY.search(words)))
    )
    if not busy and 400 <= status < 500 and status not in (408, 409, 425):
        return Rejected(name, cause)
    return Outage(name, cause or "an error with no message", wait, busy)


def _read_error(body: str) -> tuple[str, str, str]:
    """Return the message, code and type in an error's body."""
    data = parse_json(body)
    if isinstance(data, list) and data:
        data = data[0]
    if not isinstance(data, dict):
        return "a web page, not an API" if body.lstrip().startswith("<") else body, "", ""
    error = data.get("error") or data
    if not isinstance(error, dict):
        return string(str(error)), "", ""
    kind = string(at(error, "metadata", "error_type") or error.get("type"))
    said = string(str(error.get("message") or error.get("detail") or kind))
    # OpenRouter says only "Provider returned error", and puts the provider's message in another
    # field.
    raw = string(at(error, "metadata", "raw"))
    provider = string(at(parse_json(raw), "error", "message")) or raw
    return ": ".join(filter(None, [said, provider])), str(error.get("code")), kind


def _seconds(retry_after: str | None) -> float | None:
    """Convert a Retry-After header, which holds seconds or a date, to seconds."""
    for read in (
        float,
        lambda date: email.utils.parsedate_to_datetime(date).timestamp() - time.time(),
    ):
        with contextlib.suppress(ValueError, OverflowError):
            return min(max(0.0, read(retry_after or "")), _MAX_RETRY_AFTER)
    return None


def headers_for(endpoint: Endpoint) -> dict[str, str]:
    headers = {"User-Agent": f"anchor-tui/{__version__}"}
    if endpoint.quirks.proxy and not endpoint.read_proxy():
        raise Unauthorized(endpoint.name, f"{endpoint.quirks.proxy} does not hold a proxy's URL")
    key = endpoint.read_key()
    if not key and endpoint.quirks.api_key_env:
        raise Unauthorized(endpoint.name, f"${endpoint.key_variable} is not set")
    if not (key.isascii() and key.isprintable()):
        raise Unauthorized(endpoint.name, f"${endpoint.key_variable} has characters no key has")
    return {**headers, "Authorization": f"Bearer {key}"} if key else headers


def new_client(endpoints: list[Endpoint]) -> httpx2.AsyncClient:
    """Create a client with no redirects or time limit, and no proxy but an endpoint's own.

    This blocks, so call it in a thread.
    """
    secure = any(endpoint.base_url.startswith("https:") for endpoint in endpoints)
    connect = functools.partial(
        httpx2.AsyncHTTPTransport,
        verify=_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=False,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
    )
    proxies = {origin(e.base_url): proxy for e in endpoints if (proxy := e.read_proxy())}
    return httpx2.AsyncClient(
        transport=connect(),
        mounts={server: connect(proxy=proxy) for server, proxy in proxies.items()},
        trust_env=False,
        follow_redirects=False,
        timeout=None,
    )


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def read_start(response: httpx2.Response, limit: int = _MAX_ERROR_BYTES) -> str:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) >= limit:
            break
    return body[:limit].decode(errors="replace")


async def raise_for_status(endpoint: Endpoint, response: httpx2.Response) -> None:
    if not response.is_success:
        body, retry_after = await read_start(response), response.headers.get("Retry-After")
        raise server_error(endpoint, response.status_code, body, retry_after)


def connection_cause(error: BaseException) -> str:
    """Describe a connection error in a few words.

    The library's own text could quote the request.
    """
    link: BaseException | None = error
    while link:
        if isinstance(link, ssl.SSLCertVerificationError):
            return f"certificate refused: {link.verify_message}"
        if isinstance(link, ssl.SSLError):
            return "TLS failed; is it an http:// server?"
        if isinstance(link, httpx2.ProxyError):
            return "the proxy refused the connection"
        if isinstance(link, socket.gaierror):
            return "unknown host"
        if isinstance(link, OSError) and link.errno:
            return os.strerror(link.errno).lower()
        if isinstance(link, TimeoutError | httpx2.TimeoutException):
            return "connection timed out"
        first = link.exceptions[0] if isinstance(link, BaseExceptionGroup) else None
        link = first or link.__cause__ or link.__context__
    return "connection broken"
