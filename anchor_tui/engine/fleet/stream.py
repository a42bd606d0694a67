"""Read a streamed chat completion, and separate the model's reasoning from its answer."""

import json
import re
from collections.abc import Callable
from typing import Any

from anchor_tui.engine.fleet.messages import Outage, Reply
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import (
    at,
    objects,
    parse_json,
    server_error,
    string,
    whole_number,
)

_OPEN, _CLOSE = "<think>", "</think>"
_TAG_OR_NEWLINE = re.compile(r"(</?think>|\n)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_OPENING_QUOTE = re.compile(r"""[\s(\[{=,]?["']""")
_LINE_START = 200

MAX_REPLY_SIZE = 4 << 20
_BROKEN_OFF = ("abort", "aborted", "error", "insufficient_system_resource")


class ThinkSplitter:
    """Splits streamed text into reasoning and answer at think tags.

    A tag in code or quotes stays as text.
    """

    def __init__(self, on_delta: Callable[[str, bool], None]) -> None:
        self._on_delta = on_delta
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._held = ""  # may be the start of a tag
        self._thinking = False
        self._skip_space = True
        self._code = _CodeTracker()

    def add_reasoning(self, piece: str) -> None:
        if piece:
            self._reasoning.append(piece)
            self._on_delta(piece, True)

    def add_content(self, piece: str) -> None:
        content, self._held = self._held + piece, ""
        start = content.rfind("<", -len(_CLOSE))
        tail = content[start:]
        if start >= 0 and ">" not in tail and (_OPEN.startswith(tail) or _CLOSE.startswith(tail)):
            content, self._held = content[:start], tail
        for part in _TAG_OR_NEWLINE.split(content):
            self._take(part)

    def finish(self) -> tuple[str, str]:
        """Return the answer and the reasoning."""
        self._take(self._held)
        return "".join(self._text).strip(), "".join(self._reasoning).strip()

    def _take(self, part: str) -> None:
        if self._thinking and part == _CLOSE:
            self._thinking, self._skip_space = False, True
        elif self._thinking:
            self.add_reasoning(part)
        elif part == _OPEN and not self._code.inside:
            self._thinking = True
        elif part == _CLOSE and not self._code.inside and not (self._reasoning and self._text):
            # The chat template opened the tag, so everything so far was reasoning.
            self._reasoning += self._text
            self._text, self._skip_space, self._code = [], True, _CodeTracker()
        elif part := part.lstrip() if self._skip_space else part:
            self._skip_space = False
            self._code.add(part)
            self._text.append(part)
            self._on_delta(part, False)


class _CodeTracker:
    """Tracks whether the text so far ends inside a fence, edit block, diff or quotation."""

    def __init__(self) -> None:
        self._line = ""
        self._last = ""
        self._fences: list[str] = []
        self._in_block = False
        self._in_hunk = False

    @property
    def inside(self) -> bool:
        quoted = bool(_OPENING_QUOTE.fullmatch(self._last))
        quoted = quoted or (self._line.count("`") % 2 == 1 and "```" not in self._line)
        in_diff = self._in_hunk and self._line.startswith((" ", "+", "-"))
        fenced = self._fences and self._line.strip() != self._fences[0]
        return bool(fenced or self._in_block or in_diff or quoted)

    def add(self, part: str) -> None:
        self._last = (self._last + part)[-2:]
        if part != "\n":
            self._line = (self._line + part)[:_LINE_START]
            return
        line, self._line = self._line.strip(), ""
        self._in_hunk = self._in_hunk or line.startswith("@@")
        if line.startswith(("<<<<<", ">>>>>")) and line.endswith(("SEARCH", "REPLACE")):
            self._in_block = line.endswith("SEARCH")
        elif (fence := _FENCE.match(line)) and not self._in_block:
            if self._fences and line == fence[0] and line.startswith(self._fences[-1]):
                self._fences.pop()
            elif not self._fences or fence[0].startswith(self._fences[-1]):
                self._fences.append(fence[0])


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

    def finish(self, seconds: float) -> Reply:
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
        return Reply(
            text=text,
            reasoning=reasoning,
            finish_reason="content_filter" if self._refused else ending or "stop",
            prompt_tokens=whole_number(at(self._usage, "prompt_tokens")),
            completion_tokens=whole_number(at(self._usage, "completion_tokens")),
            cached_tokens=whole_number(at(self._usage, "prompt_tokens_details", "cached_tokens")),
            seconds=seconds,
        )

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
        reasoning = _text(at(delta, "reasoning_content") or at(delta, "reasoning"))
        refusal = string(at(delta, "refusal"))
        content = _text(at(delta, "content")) + refusal
        self._refused |= bool(refusal)
        if reasoning or content:
            self.size += len(reasoning) + len(content)
            self._bytes_since_text = 0
        self._splitter.add_reasoning(reasoning)
        self._splitter.add_content(content)

    def _outage(self, cause: str) -> Outage:
        return Outage(self._endpoint.name, cause)


def _text(value: object) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    parts = (part.get("text") for part in objects(value) if part.get("type") == "text")
    return string(value) or "".join(map(string, parts))
