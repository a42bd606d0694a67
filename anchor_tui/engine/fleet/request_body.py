"""Turn a request into the JSON that one endpoint needs."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from anchor_tui.engine.fleet.messages import Message, Request, ToolCall
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.tool_support import family_of
from anchor_tui.engine.fleet.transport import string


def request_body(endpoint: Endpoint, request: Request) -> dict[str, Any]:
    """Return the JSON body of a chat completion, without the keys that ask for a stream."""
    quirks = endpoint.quirks
    body = dict((quirks.sampling_thinking if request.thinking else quirks.sampling) or {})
    max_tokens = max(request.max_tokens, quirks.min_completion_tokens or 0)
    body.update(
        model=endpoint.model,
        messages=list(_as_json(_messages(quirks, request), endpoint.name)),
        temperature=_temperature(quirks, request),
        max_tokens=min(max_tokens, quirks.max_context or max_tokens),
    )
    if request.tools:
        body["tools"] = request.tools
    if quirks.reasoning_effort:
        body["reasoning_effort"] = quirks.reasoning_effort.lower()
    if quirks.openai_think is not None:
        body["think"] = quirks.openai_think and request.thinking
    if request.opening:
        _ask_for_caching(body, endpoint)
    return body


def _as_json(messages: list[Message], endpoint: str) -> Iterator[dict[str, Any]]:
    """Only the endpoint that wrote a message gets its own ids, reasoning and signatures back."""
    ids: dict[str, str] = {}
    for number, message in enumerate(messages):
        is_own = message.origin == endpoint
        # A file's name may hold bytes that are not UTF-8, which JSON cannot carry.
        content = message.content if message.content.isascii() else string(message.content)
        sent: dict[str, Any] = {"role": message.role, "content": content}
        if message.calls:
            ids = {c.id: c.id if is_own else _digest(f"{number} {c.id}") for c in message.calls}
            sent["tool_calls"] = [_call_as_json(c, ids[c.id], is_own) for c in message.calls]
            sent["content"] = content or None
        if message.call_id:
            sent["tool_call_id"] = ids[message.call_id]
        yield {**sent, **message.server_fields} if is_own else sent


def _call_as_json(call: ToolCall, call_id: str, is_own: bool) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    sent = {"id": call_id, "type": "function", "function": function}
    return {**sent, "extra_content": call.signature} if is_own and call.signature else sent


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]  # Mistral's length


def _ask_for_caching(body: dict[str, Any], endpoint: Endpoint) -> None:
    """Add what a provider needs in order to reuse a conversation's earlier prompt."""
    host, messages = urlsplit(endpoint.base_url).hostname, body["messages"]
    if (family := family_of(endpoint.model)) and family.template:
        body["chat_template_kwargs"] = {**family.template, **body.get("chat_template_kwargs", {})}
    if host == "api.openai.com":
        body.setdefault("prompt_cache_key", _digest(str(messages[:2])))
    vendors = ("anthropic/", "qwen/") if host == "openrouter.ai" else ("anthropic/",)
    if endpoint.model.startswith(vendors):
        part = {"type": "text", "text": messages[-1]["content"]}
        messages[-1]["content"] = [{**part, "cache_control": {"type": "ephemeral"}}]


def _temperature(quirks: Quirks, request: Request) -> float:
    temperature = request.temperature
    if temperature is None:
        temperature = quirks.temperature_thinking if request.thinking else quirks.temperature
    # Greedy decoding sends a thinking model into loops.
    return 0.6 if request.thinking and temperature <= 0 else temperature


def _messages(quirks: Quirks, request: Request) -> list[Message]:
    messages = list(request.messages)
    if quirks.system_suffix:
        messages = _with_suffix(messages, quirks.system_suffix)
    if quirks.system_role == "fold_into_user":
        messages = _folded(messages)
    if quirks.think_toggle == "qwen3":
        switch = " /think" if request.thinking else " /no_think"
        # It stays on the same message in later turns, so that the server's cache still matches.
        last = (
            len(messages) - 1 - (len(request.messages) - request.opening if request.opening else 0)
        )
        messages[last] = Message(messages[last].role, messages[last].content + switch)
    elif quirks.think_toggle == "nemotron":
        switch = f"detailed thinking {'on' if request.thinking else 'off'}"
        rest = [messages.pop(0).content] if messages[0].role == "system" else []
        messages.insert(0, Message("system", "\n".join([switch, *rest])))
    return messages


def _with_suffix(messages: list[Message], suffix: str) -> list[Message]:
    for index, message in enumerate(messages):
        if message.role == "system":
            longer = Message("system", f"{message.content}\n{suffix}")
            return [*messages[:index], longer, *messages[index + 1 :]]
    return [Message("system", suffix), *messages]


def _folded(messages: list[Message]) -> list[Message]:
    parts = [message.content for message in messages if message.role == "system"]
    others = [message for message in messages if message.role != "system"]
    parts += [message.content for message in others[:1]]
    return [Message(others[0].role if others else "user", "\n\n---\n\n".join(parts)), *others[1:]]
