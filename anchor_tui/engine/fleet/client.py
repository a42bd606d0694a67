"""Send one streamed request to one endpoint. Slots, retries and failover are in `dispatch`."""

import asyncio
import functools
import itertools
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import httpx2

from anchor_tui.engine.fleet import health, transport
from anchor_tui.engine.fleet.amendments import AmendedBody
from anchor_tui.engine.fleet.known import recall, remember
from anchor_tui.engine.fleet.messages import (
    ContextOverflow,
    EndpointError,
    Outage,
    Rejected,
    Reply,
    Request,
    ToolsRefused,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.request_body import request_body
from anchor_tui.engine.fleet.stream import CompletionReader
from anchor_tui.engine.fleet.transport import at, objects, parse_json, string, whole_number

if TYPE_CHECKING:
    from openai import AsyncOpenAI, Omit


CONNECT_SECONDS = 5
SECONDS_PER_TOKEN = 3.0  # with `timeout`, this bounds a whole reply
_MAX_AMENDMENTS = 8

_ABOUT_TOOLS = re.compile(r"\btools?\b|tool[_ -](?:choice|call)|function.call|--jinja", re.I)
_NOT_OFFERED = re.compile(
    r"unsupported|(?:not|n't) (?:support|enabled|allowed|permitted|available)|requires --"
    r"|un(?:known|recognized|expected) (?:\w+ )?(?:field|argument|parameter)",
    re.I,
)
_NO_TOOLS = re.compile(r"--jinja|no endpoints found that support tool", re.I)
_UNPARSED_CALL = re.compile(r"(?:failed to parse|error parsing) (?:input|tool call)", re.I)

# Tokenizers split text at about these places before merging, so each piece costs at least one
# token. Counting characters instead would give false alarms on indentation, ruled lines and long
# words.
_PIECE = re.compile(
    r"[!-/:-@\[-`{-~]?[A-Za-z\u00c0-\u1fff']{1,32}"
    r"|[0-9]{1,16}"
    r"|[\u3040-\u9fff\uac00-\ud7af]{1,4}"
    r"|[!-/:-@\[-`{-~]+"
)
# Half of the smallest context in use; a server that reports fewer tokens is not counting.
_SMALLEST_CUT = 250
_MARGIN = 0.75
_NEAR = 8
_MOST_BYTES_PER_TOKEN = 5  # on average, over prose or code
_MOST_UNDERESTIMATE = 1.2
_ASK_SECONDS = 2


async def chat(
    endpoint: Endpoint,
    request: Request,
    on_delta: Callable[[str, bool], None],
    on_lost: Callable[[Reply], None] = lambda _: None,
) -> Reply:
    """Send a chat request and return the reply, or raise EndpointError.

    `on_delta` is called with each piece of text and whether it is reasoning. `on_lost` gets what is
    known of a reply that is not returned, though the server may charge for it. Cancelling closes
    the connection, which frees the server's slot.
    """
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    body = AmendedBody(endpoint, request_body(endpoint, request) | streamed, request.size)
    reader, reply, started = CompletionReader(endpoint, on_delta), None, time.monotonic()
    try:
        async with await asyncio.to_thread(_sdk_client, endpoint) as client:
            for amendments in itertools.count():
                reader, started = CompletionReader(endpoint, on_delta), time.monotonic()
                try:
                    await _stream(client, endpoint, body, reader)
                    break
                except (Rejected, ContextOverflow) as error:
                    if reader.size or amendments == _MAX_AMENDMENTS or not body.amend(error):
                        raise
        reply = reader.finish(time.monotonic() - started, has_tools=bool(request.tools))
        return await _accept(endpoint, request, body, reply, is_ollama=reader.is_ollama)
    except asyncio.CancelledError:
        on_lost(reply or reader.estimate())
        raise
    except EndpointError as error:
        if request.tools and _UNPARSED_CALL.search(error.said):
            seconds = time.monotonic() - started
            return replace(reader.estimate(), finish_reason="tool_calls", seconds=seconds)
        if reply or reader.size:
            on_lost(reply or reader.estimate())
        if request.tools and _refuses_tools(error):
            raise ToolsRefused(endpoint.name, error.cause) from None
        raise


async def _accept(
    endpoint: Endpoint, request: Request, body: AmendedBody, reply: Reply, *, is_ollama: bool
) -> Reply:
    """Learn from a whole reply. Raise if the server, and not the model, has spoilt it."""
    body.remember()
    remember(endpoint, reports_cost=reply.cost is not None)
    if reply.finish_reason == "length" and body.lack_of_credit:
        raise body.lack_of_credit
    if served := await ollama_context(endpoint) if is_ollama else None:
        remember(endpoint, served=replace(recall(endpoint).served, context=served))
    _refuse_cut_prompt(endpoint, request, reply, served)
    return replace(reply, served_context=served)


def _refuses_tools(error: EndpointError) -> bool:
    is_refusal = isinstance(error, Rejected) and _ABOUT_TOOLS.search(error.said)
    is_refusal = is_refusal and _NOT_OFFERED.search(error.said)
    return bool(is_refusal or _NO_TOOLS.search(error.said))


def _sdk_client(endpoint: Endpoint) -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    http = transport.new_client([endpoint])
    check = functools.partial(transport.raise_for_status, endpoint)
    http.event_hooks = {"response": [check]}
    return AsyncOpenAI(
        api_key="unused",  # `_headers` sends the real one, if there is one.
        base_url=endpoint.base_url,
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        http_client=http,
    )


def _headers(client: "AsyncOpenAI", endpoint: Endpoint) -> "dict[str, str | Omit]":
    """Omit the SDK's headers. Some come from OPENAI_* variables, which are not for this server."""
    from openai import omit

    ours = {
        "Content-Type": "application/json",
        "Accept": "text/event-stream, application/json",
        "Accept-Encoding": "identity",  # A proxy that compresses holds tokens back.
        **transport.headers_for(endpoint),
    }
    return {**dict.fromkeys([*client.default_headers, "Authorization"], omit), **ours}


async def _stream(
    client: "AsyncOpenAI", endpoint: Endpoint, body: AmendedBody, reader: CompletionReader
) -> None:
    from openai import APIConnectionError

    patience, now = endpoint.quirks.timeout, asyncio.get_running_loop().time
    longest = patience + body.allowance * SECONDS_PER_TOKEN
    end = now() + longest
    # The raw stream, since the SDK's own reader has no size limit and accepts a truncated reply.
    call = client.chat.completions.with_streaming_response.create(
        model=endpoint.model,
        messages=[],  # In `extra_body` they are spared the SDK's slow walk over every field.
        stream=True,
        extra_body=body.json,
        extra_headers=_headers(client, endpoint),
    )
    try:
        async with asyncio.timeout(patience) as limit, call as response:
            async for chunk in response.iter_bytes():
                size = reader.size
                reader.feed(chunk)
                if reader.done:
                    break
                if reader.size > size:  # keep-alive lines do not extend the timeout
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
    endpoint: Endpoint, request: Request, reply: Reply, served: int | None
) -> None:
    if served and not could_overflow(request.size, served):
        return
    read = reply.tokens_read
    # Later turns are compared with the turn before, which is exact and stays quick.
    checked = request.messages[: request.opening or None]
    prompt = "\n".join(message.content for message in checked)
    if was_cut(prompt, read, served or endpoint.quirks.max_context, halves=bool(served)):
        raise ContextOverflow(
            endpoint.name,
            f"the server silently cut the prompt to {read:,} tokens;"
            " serve a larger context (in Ollama, OLLAMA_CONTEXT_LENGTH)",
        )


def could_overflow(estimate: int, context: int) -> bool:
    """Return whether a prompt of about this many tokens may be too long for Ollama's context.

    If not, a low count only means that the server left out the tokens that it had cached.
    """
    return estimate * _MOST_UNDERESTIMATE > context


def was_cut(prompt: str, read: int, context: int | None, *, halves: bool = False) -> bool:
    """Return whether the server silently cut the prompt.

    `read` is the server's count of prompt tokens. `halves` is for Ollama, which may cut a prompt to
    half its context.
    """
    if read < _SMALLEST_CUT:
        return False
    if context and 0 <= context - read <= _NEAR:
        return True  # even if the prompt was read whole, it left no room for an answer
    # Ollama's count includes half of the few tokens that it keeps from the prompt's start.
    is_half = bool(halves and context and 0 <= read - context // 2 <= _NEAR)
    if is_half and len(prompt.encode(errors="replace")) > read * _MOST_BYTES_PER_TOKEN:
        return True
    # A count that equals a usual context size is already suspicious, so it needs no margin.
    is_suspect = is_half or any(abs(read - 2**power) <= _NEAR for power in range(8, 21))
    return read < _PIECE.subn("", prompt)[1] * (1 if is_suspect else _MARGIN)


async def ollama_context(endpoint: Endpoint) -> int | None:
    """Return the context size that Ollama has loaded the model with."""
    url = f"{endpoint.base_url.removesuffix('/v1')}/api/ps"
    try:
        async with (
            asyncio.timeout(_ASK_SECONDS),
            await asyncio.to_thread(transport.new_client, [endpoint]) as client,
        ):
            page = await health.get(client, endpoint, url)
    except (TimeoutError, httpx2.HTTPError):
        return None
    for model in objects(at(parse_json(page.body), "models")):
        if string(model.get("name")).lower() in endpoint.ollama_names:
            return whole_number(model.get("context_length"))
    return None
