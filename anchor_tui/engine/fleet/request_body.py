"""Turn a request into the JSON that one endpoint needs."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from anchor_tui.engine.fleet.families import Family
from anchor_tui.engine.fleet.known import context_of, recall, served_family
from anchor_tui.engine.fleet.messages import Message, Request, ToolCall
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import at, string

_USUAL_OUTPUT = 32_768  # what the makers of thinking models advise
_LEAST_OUTPUT = 256


def request_body(endpoint: Endpoint, request: Request) -> dict[str, Any]:
    """Return the JSON body of a chat completion, without the keys that ask for a stream."""
    quirks, family = endpoint.quirks, served_family(endpoint)
    body = _sampling(quirks, family, request)
    body.update(
        model=endpoint.model,
        messages=list(_as_json(_messages(quirks, request), endpoint.name)),
        max_tokens=_allowance(endpoint, family, request),
    )
    if request.tools:
        body["tools"] = request.tools
    if quirks.reasoning_effort:
        body["reasoning_effort"] = quirks.reasoning_effort.lower()
    if quirks.openai_think is not None:
        body["think"] = quirks.openai_think and request.thinking
    if family and (variables := _template_variables(quirks, family, request)):
        body["chat_template_kwargs"] = {**variables, **body.get("chat_template_kwargs", {})}
    if request.opening:
        _ask_for_caching(body, endpoint)
    return body


def _allowance(endpoint: Endpoint, family: Family | None, request: Request) -> int:
    """Return the most tokens for the reply: a quarter of a large context, or what is left."""
    context = context_of(endpoint)
    limit = recall(endpoint).served.most_output or (family and family.most_output)
    wanted = request.max_tokens or max(_USUAL_OUTPUT, (context or 0) // 4)
    wanted = max(min(wanted, limit or wanted), endpoint.quirks.min_completion_tokens or 0)
    if not context:
        return wanted
    # Some servers refuse a request for more than is left, and the prompt's size is an estimate.
    room = max(context - request.size * 9 // 8, _LEAST_OUTPUT)
    return min(wanted, room, context)


def _sampling(quirks: Quirks, family: Family | None, request: Request) -> dict[str, Any]:
    """The registry's values come first, then the family's. A caller can only add variety."""
    advised = None
    if family:
        advised = family.sampling if _thinks(quirks, request) else family.sampling_without_thinking
    own = (quirks.sampling_thinking if request.thinking else quirks.sampling) or {}
    stated = quirks.temperature_thinking if request.thinking else quirks.temperature
    fields = {**(advised or {}), **own}
    if stated is not None or advised is None:
        usual = 0.6 if request.thinking else 0.2
        fields["temperature"] = next(
            t for t in (request.temperature, stated, usual) if t is not None
        )
    elif "temperature" in advised:
        fields["temperature"] = max(fields["temperature"], request.temperature or 0)
    # Greedy decoding sends a thinking model into loops.
    is_switched_on = family and family.thinking_switch and _thinks(quirks, request)
    if (request.thinking or is_switched_on) and fields.get("temperature") == 0:
        fields["temperature"] = 0.6
    return fields


def _thinks(quirks: Quirks, request: Request) -> bool:
    """A model that can think does, unless the registry says no or the reply must be short."""
    own = (quirks.sampling_thinking if request.thinking else quirks.sampling) or {}
    is_off = at(own, "chat_template_kwargs", "enable_thinking") is False
    if is_off or quirks.openai_think is False or (quirks.reasoning_effort or "").lower() == "none":
        return False
    return request.thinking or not (
        quirks.think_toggle or quirks.openai_think or request.max_tokens
    )


def _template_variables(quirks: Quirks, family: Family, request: Request) -> dict[str, Any]:
    switch = {family.thinking_switch: _thinks(quirks, request)} if family.thinking_switch else {}
    return {**switch, **(family.template if request.opening else {})}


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
    if host == "api.openai.com":
        body.setdefault("prompt_cache_key", _digest(str(messages[:2])))
    vendors = ("anthropic/", "qwen/") if host == "openrouter.ai" else ("anthropic/",)
    if endpoint.model.startswith(vendors):
        part = {"type": "text", "text": messages[-1]["content"]}
        messages[-1]["content"] = [{**part, "cache_control": {"type": "ephemeral"}}]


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
