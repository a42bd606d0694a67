"""Noticing that a server cut a prompt to fit, and answered as if it had not."""

import asyncio
import re

import httpx2

from anchor_tui.engine.fleet import health, transport
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.untrusted import at, objects, parse_json, string, whole_number

# Tokenizers split text about here before they merge, so each piece costs at least one token.
# Counting characters instead would raise false alarms on indentation, rules and long words.
_PIECE = re.compile(
    r"[!-/:-@\[-`{-~]?[A-Za-z\u00c0-\u1fff']{1,32}"
    r"|[0-9]{1,16}"
    r"|[\u3040-\u9fff\uac00-\ud7af]{1,4}"
    r"|[!-/:-@\[-`{-~]+"
)
_SMALLEST_CUT = 250  # half of the smallest context in use; a lower count is a made-up one
_MARGIN = 0.75
_NEAR = 8
_MOST_BYTES_PER_TOKEN = 5  # on average, over prose or code
_ASK_SECONDS = 2


def was_cut(prompt: str, read: int, context: int | None, *, halves: bool = False) -> bool:
    """`read` is the server's count. `halves` is for Ollama, which may cut to half its context."""
    if read < _SMALLEST_CUT:
        return False
    if context and 0 <= context - read <= _NEAR:
        return True  # even if whole, it left no room for an answer
    # Ollama adds half of the few tokens that it keeps from the start.
    is_half = bool(halves and context and 0 <= read - context // 2 <= _NEAR)
    if is_half and len(prompt.encode(errors="replace")) > read * _MOST_BYTES_PER_TOKEN:
        return True
    # A count that sits on a context size is suspect already, so it needs no margin.
    is_suspect = is_half or any(abs(read - 2**power) <= _NEAR for power in range(8, 21))
    return read < _PIECE.subn("", prompt)[1] * (1 if is_suspect else _MARGIN)


async def ollama_context(endpoint: Endpoint) -> int | None:
    """The context that Ollama has loaded the model with."""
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
