"""A streamed request to one endpoint. Waiting, slots and failover are the caller's."""

import asyncio
import functools
import itertools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import httpx2

from anchor_tui.engine.fleet import transport
from anchor_tui.engine.fleet.amending import amended, reply_allowance
from anchor_tui.engine.fleet.completion import CompletionReader
from anchor_tui.engine.fleet.errors import ContextOverflow, Outage, Rejected
from anchor_tui.engine.fleet.messages import Reply, Request
from anchor_tui.engine.fleet.quirks import request_body
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.truncation import ollama_context, was_cut

if TYPE_CHECKING:
    from openai import AsyncOpenAI

CONNECT_SECONDS = 5
SECONDS_PER_TOKEN = 3.0  # with `timeout`, this bounds a whole reply
_MAX_AMENDMENTS = 3


async def chat(
    endpoint: Endpoint, request: Request, on_delta: Callable[[str, bool], None]
) -> Reply:
    """The reply, or an EndpointError. `on_delta` gets each piece and whether it is reasoning.

    It is sent again only if the server names a setting to change. Cancelling closes the
    connection, which frees the server's slot.
    """
    body = request_body(endpoint.model, endpoint.quirks, request)
    async with await asyncio.to_thread(_sdk_client, endpoint) as client:
        for amendments in itertools.count():
            reader, started = CompletionReader(endpoint, on_delta), time.monotonic()
            try:
                await _stream(client, endpoint, body, reader)
                break
            except (Rejected, ContextOverflow) as error:
                better = amended(body, error.said, request.size)
                if not better or reader.size or amendments == _MAX_AMENDMENTS:
                    raise
                body = better
    reply = reader.finish(time.monotonic() - started)
    served = await ollama_context(endpoint) if reader.is_ollama else None
    _refuse_cut_prompt(endpoint, body, reply, served)
    return reply


def _sdk_client(endpoint: Endpoint) -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    headers = transport.headers_for(endpoint)

    async def use_only_our_headers(request: httpx2.Request) -> None:
        # The SDK adds headers from OPENAI_* variables, and one of them can replace the key.
        request.headers = httpx2.Headers(
            {
                "Host": request.url.netloc.decode(),
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
                "Accept": "text/event-stream, application/json",
                "Accept-Encoding": "identity",  # a proxy that compresses holds tokens back
                "X-Stainless-Raw-Response": "stream",  # the SDK reads this one back
                **headers,
            }
        )

    http = transport.new_client([endpoint])
    check = functools.partial(transport.raise_for_status, endpoint)
    http.event_hooks = {"request": [use_only_our_headers], "response": [check]}
    return AsyncOpenAI(
        api_key="unused",
        base_url=endpoint.base_url,
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        http_client=http,
    )


async def _stream(
    client: "AsyncOpenAI", endpoint: Endpoint, body: dict[str, Any], reader: CompletionReader
) -> None:
    from openai import APIConnectionError

    patience, now = endpoint.quirks.timeout, asyncio.get_running_loop().time
    longest = patience + body[reply_allowance(body)] * SECONDS_PER_TOKEN
    end = now() + longest
    call = client.chat.completions.with_streaming_response.create(
        model=body["model"],
        messages=[],  # the SDK would walk and copy every message
        extra_body={**body, "stream": True, "stream_options": {"include_usage": True}},
    )
    try:
        async with asyncio.timeout(patience) as limit, call as response:
            async for chunk in response.iter_bytes():
                size = reader.size
                reader.feed(chunk)
                if reader.done:
                    break
                if reader.size > size:  # keep-alive lines buy no time
                    limit.reschedule(min(now() + patience, end))
    except TimeoutError:
        cause = f"timed out: no token for {patience:g} s; the quirk `timeout` sets this limit"
        if limit.when() == end:
            cause = f"timed out: the reply was still coming at the limit of {longest:,.0f} s"
        raise Outage(endpoint.name, cause) from None
    except (APIConnectionError, httpx2.HTTPError) as error:
        cause = f"{transport.connection_cause(error)} ({endpoint.base_url})"
        raise Outage(endpoint.name, cause) from None


def _refuse_cut_prompt(
    endpoint: Endpoint, body: dict[str, Any], reply: Reply, served: int | None
) -> None:
    read, cached = reply.prompt_tokens or 0, reply.cached_tokens or 0
    if cached > read:  # this server counts the two apart
        read += cached
    prompt = "\n".join(message["content"] for message in body["messages"])
    if was_cut(prompt, read, served or endpoint.quirks.max_context, halves=bool(served)):
        raise ContextOverflow(
            endpoint.name,
            f"the server silently cut the prompt to {read:,} tokens;"
            " serve a larger context (in Ollama, OLLAMA_CONTEXT_LENGTH)",
        )
