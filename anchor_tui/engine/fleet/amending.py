"""Changing a request that was refused for a setting of ours, rather than for its prompt."""

import re
from typing import Any

_SHORTEST_REPLY = 256
_WINDOW = re.compile(
    r"(?:maximum context length (?:is|of) |cannot be greater than max_[a-z_=]+)(\d+)"
)
_PROMPT_SIZE = re.compile(
    r"(\d+) (?:tokens from the input messages|in the messages|of text input)"
    r"|has (\d+) input tokens"
)
# vLLM stops counting once the prompt passes what `max_tokens` leaves, so its count is no guide.
_REPLY_BLAMED = re.compile(r"requested \d+ output tokens|tokens=\d+ ?cannot be greater")
_REPLY_CAP = re.compile(r"supports at most (\d+) completion tokens")
_UNSUPPORTED = re.compile(r"unsupported|not support", re.I)


def reply_allowance(body: dict[str, Any]) -> str:
    """The key that limits the reply."""
    return "max_tokens" if "max_tokens" in body else "max_completion_tokens"


def amended(body: dict[str, Any], said: str, prompt_tokens: int) -> dict[str, Any] | None:
    """A body that answers the server's complaint, if there is one. `prompt_tokens` is a guess."""
    body, key = dict(body), reply_allowance(body)
    if _UNSUPPORTED.search(said):
        # OpenAI's reasoning models. Ollama ignores the newer key, so it cannot be the default.
        if key == "max_tokens" and "max_completion_tokens" in said:
            body["max_completion_tokens"] = body.pop(key)
            return body
        if "temperature" in said and body.pop("temperature", None) is not None:
            return body
    room = _room(said, prompt_tokens)
    return {**body, key: room} if _SHORTEST_REPLY <= room < body[key] else None


def _room(said: str, prompt_tokens: int) -> int:
    """Some servers refuse a prompt that fits if the longest reply does not fit beside it."""
    if cap := _REPLY_CAP.search(said):
        return int(cap[1])
    if not (window := _WINDOW.search(said)):
        return 0
    if counted := _PROMPT_SIZE.search(said):
        return int(window[1]) - int(counted[1] or counted[2]) - 1
    return int(window[1]) - prompt_tokens * 3 // 2 - 64 if _REPLY_BLAMED.search(said) else 0
