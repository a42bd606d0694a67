"""HTTP to an endpoint: its key, a client that goes nowhere else, and why a connection failed."""

import functools
import os
import socket
import ssl

import httpx2

from anchor_tui import __version__
from anchor_tui.engine.fleet.errors import Unauthorized
from anchor_tui.engine.fleet.failures import server_error
from anchor_tui.engine.fleet.registry import Endpoint

_MAX_ERROR_BYTES = 64 * 1024


def headers_for(endpoint: Endpoint) -> dict[str, str]:
    headers = {"User-Agent": f"anchor-tui/{__version__}"}
    key = endpoint.read_key()
    if not key and endpoint.quirks.api_key_env:
        raise Unauthorized(endpoint.name, f"${endpoint.key_variable} is not set")
    if not (key.isascii() and key.isprintable()):
        raise Unauthorized(endpoint.name, f"${endpoint.key_variable} has characters no key has")
    return {**headers, "Authorization": f"Bearer {key}"} if key else headers


def new_client(endpoints: list[Endpoint]) -> httpx2.AsyncClient:
    """A client with no proxy, redirect or time limit. This blocks, so call it in a thread."""
    secure = any(endpoint.base_url.startswith("https:") for endpoint in endpoints)
    return httpx2.AsyncClient(
        verify=_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=False,
        follow_redirects=False,
        timeout=None,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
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
    """A few words. A library's own text is not used, since it can quote the request."""
    link: BaseException | None = error
    while link:
        if isinstance(link, ssl.SSLCertVerificationError):
            return f"certificate refused: {link.verify_message}"
        if isinstance(link, ssl.SSLError):
            return "TLS failed; is it an http:// server?"
        if isinstance(link, socket.gaierror):
            return "unknown host"
        if isinstance(link, OSError) and link.errno:
            return os.strerror(link.errno).lower()
        if isinstance(link, TimeoutError | httpx2.TimeoutException):
            return "connection timed out"
        first = link.exceptions[0] if isinstance(link, BaseExceptionGroup) else None
        link = first or link.__cause__ or link.__context__
    return "connection broken"
