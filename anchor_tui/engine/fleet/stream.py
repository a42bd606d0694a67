"""Read a streamed chat completion: its text, reasoning, tool calls and counts."""

import json
from collections.abc import Callable
from typing import Any

from anchor_tui.engine.fleet.messages import Outage, Reply
from anchor_tui.engine.fleet.reasoning import ThinkSplitter
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.tool_calls import CallAssembler, calls_in_text, ready_to_answer
from anchor_tui.engine.fleet.transport import (
    amount,
    at,
    objects,
    parse_json,
    server_error,
    string,
    whole_number,
)

MAX_REPLY_SIZE = 4 << 20
_BROKEN_OFF = ("abort", "aborted", "error", "insufficient_system_resource")


class CompletionReader:
    """Reads a streamed completion.

    The SDK's own reader has no size limit, and treats a stream that breaks off as a whole reply.
    """

    def __init__(self, endpoint: Endpoint, on_delta: Callable[[str, bool], None]) -> None:
        self.done = False
        self.size = 0  # characters that the model has written
        self.is_ollama = False
        self._endpoint = endpoint
        self._splitter = ThinkSplitter(on_delta)
        self._calls = CallAssembler()
        self._reasoning_field = ""  # the name that this server uses
        self._reasoning: list[str] = []  # what came under that name
        self._reasoning_details: list[dict[str, Any]] = []
        self._line = bytearray()
        self._plain = bytearray()
        self._bytes_since_text = 0
        self._answered = False
        self._refused = False
        self._finish_reason = ""
        self._usage: object = None

    def feed(self, chunk: bytes) -> None:
        self._bytes_since_text += len(chunk)
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._line += end
            if self._line:
                self._end_line()
        self._line += rest
        if max(self.size, len(self._plain), self._bytes_since_text) > MAX_REPLY_SIZE:
            raise self._outage(f"the reply passed the limit of {MAX_REPLY_SIZE >> 20} MiB")

    def finish(self, seconds: float, *, has_tools: bool = False) -> Reply:
        self._end_line()
        if not self._answered and self._plain.strip():
            self._read(self._plain.decode("utf-8-sig", errors="replace"))
            self.done = True
        if not self._answered:
            raise self._outage("the response holds no answer")
        if self._finish_reason in _BROKEN_OFF or not (self._finish_reason or self.done):
            raise self._outage("the stream ended before the reply did")
        text, reasoning = self._splitter.finish()
        # vLLM says "repetition" when it stops a model that loops.
        ending = "length" if self._finish_reason == "repetition" else self._finish_reason
        calls = self._calls.finish()
        if has_tools and not calls:
            text, calls = calls_in_text(text)
        # A call in the reasoning is only a draft, unless the reply ended with it.
        if has_tools and not (calls or text) and ending != "length":
            calls = calls_in_text(reasoning)[1]
        fields = {
            self._reasoning_field: "".join(self._reasoning),
            "reasoning_details": self._reasoning_details,
        }
        return Reply(
            text=text,
            calls=ready_to_answer(calls, is_cut=ending in ("length", "content_filter")),
            server_fields={name: value for name, value in fields.items() if value},
            reasoning=reasoning,
            finish_reason="content_filter" if self._refused else ending or "stop",
            prompt_tokens=whole_number(at(self._usage, "prompt_tokens")),
            completion_tokens=_tokens_written(self._usage),
            cost=_cost(self._usage),
            cached_tokens=whole_number(at(self._usage, "prompt_tokens_details", "cached_tokens")),
            seconds=seconds,
        )

    def estimate(self) -> Reply:
        """Stand in for a reply that did not reach its end, and so has no counts."""
        return Reply("", completion_tokens=-(-self.size // 4), estimated=True)

    def _end_line(self) -> None:
        line, self._line = self._line, bytearray()
        field, _, value = line.decode(errors="replace").removeprefix("\ufeff").partition(":")
        if field == "error":  # older llama.cpp
            raise server_error(self._endpoint, 200, value)
        if field == "data" and value.strip() == "[DONE]":
            self.done = True
        elif field == "data" and value.strip():
            self._read(value)
        elif field.strip() not in ("", "data", "event", "id", "retry"):
            self._plain += line

    def _read(self, payload: str) -> None:
        data = parse_json(payload)
        if not isinstance(data, dict):
            is_page = payload.lstrip().startswith("<")
            raise self._outage("a web page, not an API" if is_page else "broken JSON in the reply")
        if data.get("error") or data.get("object") == "error":
            raise server_error(self._endpoint, 200, payload)
        self.is_ollama |= data.get("system_fingerprint") == "fp_ollama"
        self._usage = data.get("usage") or self._usage
        for choice in objects(data.get("choices"))[:1]:
            self._read_choice(choice)

    def _read_choice(self, choice: dict[str, Any]) -> None:
        if choice.get("error"):
            raise server_error(self._endpoint, 200, json.dumps(choice))
        self._answered = True
        self._finish_reason = string(choice.get("finish_reason")) or self._finish_reason
        delta = choice.get("delta") or choice.get("message")
        # A server that fills both fields puts the same text in each.
        field = "reasoning_content" if at(delta, "reasoning_content") else "reasoning"
        if reasoning := _text(at(delta, field)):
            self._reasoning_field = field
            self._reasoning.append(reasoning)
        self._reasoning_details += objects(at(delta, "reasoning_details"))
        fragments = objects(at(delta, "tool_calls"))
        if signature := at(delta, "extra_content"):
            fragments.append({"extra_content": signature})
        refusal = string(at(delta, "refusal"))
        content = _text(at(delta, "content")) + refusal
        self._refused |= bool(refusal)
        if written := len(reasoning) + len(content) + sum(map(self._calls.add, fragments)):
            self.size += written
            self._bytes_since_text = 0
        self._splitter.add_reasoning(reasoning)
        self._splitter.add_content(content)

    def _outage(self, cause: str) -> Outage:
        return Outage(self._endpoint.name, cause)


def _tokens_written(usage: object) -> int | None:
    """Gemini counts thinking in the total alone, though it is billed as output."""
    read, written, total = (
        whole_number(at(usage, f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    return max(written or 0, total - read) if total and read else written


def _cost(usage: object) -> float | None:
    """Read OpenRouter's charge. With the user's own provider key, the provider's comes on top."""
    upstream = at(usage, "is_byok") and at(usage, "cost_details", "upstream_inference_cost")
    charges = [amount(at(usage, "cost")), amount(upstream)]
    return None if charges[0] is None else sum(filter(None, charges))


def _text(value: object) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    parts = (part.get("text") for part in objects(value) if part.get("type") == "text")
    return string(value) or "".join(map(string, parts))
