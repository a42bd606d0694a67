"""Read an agent's reports: its log as plain text, its closing words, its usage and its errors.

Agents change their formats between releases, so what cannot be read is skipped.
"""

import contextlib
import glob
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes
from anchor_tui.engine.presets import Preset
from anchor_tui.engine.text import head_and_tail, literal, one_line

_TOOL_CHARACTERS = 1200  # of each call and each result, in the log
_MOST_REPORT_BYTES = 256 << 20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_CODEX_EVENTS = re.compile(r"thread\.started|(?:turn|item)\.\w+")
_AIDERS_REPLY = re.compile(r"^LLM RESPONSE .*\n((?:ASSISTANT .*\n)+)", re.M)

_Json = dict[str, Any]


class Usage(NamedTuple):
    prompt: int  # includes `cached`
    completion: int
    cached: int | None = None
    cost: float = 0.0  # agents report 0 for a model that they have no price for


class AgentOutput:
    """Give it each line as it is printed, and call `finish` once the agent has ended."""

    def __init__(self, preset: Preset, hide: Callable[[str], str]) -> None:
        self._form = preset.format  # if empty, the first event that is recognised decides
        self._login_prompt, self._hide = preset.login_prompt, hide
        self._calls: dict[object, Usage] = {}
        self._message_id = self._thread = ""
        self.closing = ""  # the last thing that the model said
        self.error = ""  # the agent's own, unless a model has answered since
        self.failing_since: float | None = None  # by the monotonic clock
        self.wants_login = False
        self.was_answered = False  # by a model, at least once
        self.has_final_answer = False  # its report shows that the last call was answered
        self.is_undercounted = False  # the last call's reply was not counted
        self.characters = 0  # of the log

    @property
    def usage(self) -> Usage | None:
        if not (calls := self._calls.values()):
            return None
        cached = [call.cached for call in calls if call.cached is not None]
        return Usage(
            prompt=sum(call.prompt for call in calls),
            completion=sum(call.completion for call in calls),
            cached=sum(cached) if cached else None,
            cost=sum(call.cost for call in calls),
        )

    def translate(self, line: str) -> str:
        """Return what the log should show for a line of output."""
        if line.startswith("{"):
            with contextlib.suppress(*_MALFORMED):
                event = json.loads(line)
                self._form = self._form or _form_of(event)
                if (read := _STREAMS.get(self._form)) and "type" in event:
                    line = "".join(f"{text.rstrip()}\n" for text in read(self, event) if text)
        elif self._login_prompt and literal(line).startswith(self._login_prompt):
            self.wants_login = True
            self._failed(line)
        self.characters += len(line)
        return line

    def finish(self, usage_file: str, login_folder: str) -> None:
        """Read the reports that some agents keep in files."""
        with contextlib.suppress(*_MALFORMED):
            if self._form == "aider":
                self._read_aider(usage_file)
            elif self._form == "mini-swe-agent":
                self._read_mini(usage_file)
            elif self._form == "codex" and self._thread and not self._calls:
                self._read_codex_session(login_folder)

    def _answered(self) -> None:
        self.error, self.failing_since = "", None
        self.was_answered = self.has_final_answer = True

    def _said(self, text: str) -> str:
        self.closing = self._hide(text).strip() or self.closing
        return text

    def _failed(self, error: str) -> str:
        error = self._hide(error).strip()
        is_repeated = error == self.error
        self.error, self.has_final_answer = error, False
        self.failing_since = self.failing_since or time.monotonic()
        return "" if is_repeated else error

    def _shortened(self, text: str) -> str:
        # Mask first, or a cut could leave half of a key.
        return head_and_tail(self._hide(text).strip(), _TOOL_CHARACTERS)

    def _call(self, tool: str, given: _Json) -> str:
        subject = next((value for value in given.values() if isinstance(value, str)), "")
        subject = given.get("command") or given.get("file_path") or given.get("filePath") or subject
        return one_line(self._shortened(f"> {tool} {subject}"))

    def _claude(self, event: _Json) -> Iterator[str]:
        match event:
            case {"type": "system", "subtype": "api_retry"}:
                status = event.get("error_status") or "no connection"
                yield self._failed(f"API Error: {status} ({event.get('error')}); retrying")
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._claude_began(message)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                if began := self._calls.get(self._message_id):
                    final = _anthropic_usage(usage)
                    fullest = final if final.prompt > began.prompt else began
                    self._calls[self._message_id] = fullest._replace(completion=final.completion)
                    self.is_undercounted = False
            case {"type": "assistant", "error": str(), "message": {"content": blocks}}:
                yield self._failed(_as_api_error(_text_of(blocks), event.get("api_error_status")))
            case {"type": "assistant", "message": message}:
                self._claude_began(message)
                yield self._said(_text_of(message["content"]))
                calls = (block for block in message["content"] if block["type"] == "tool_use")
                yield from (self._call(call["name"], call["input"]) for call in calls)
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from (self._shortened(_text_of(block.get("content"))) for block in blocks)
            case {"type": "result"}:
                yield self._claude_ended(event)

    def _claude_began(self, message: _Json) -> None:
        self._answered()
        self._message_id = str(message.get("id"))
        if "usage" in message and self._message_id not in self._calls:
            self._calls[self._message_id] = _anthropic_usage(message["usage"])
            self.is_undercounted = True

    def _claude_ended(self, event: _Json) -> str:
        # `usage` leaves out subagents and small models, which `modelUsage` lists.
        models = map(_usage_of_model, (event.get("modelUsage") or {}).values())
        totals = list(models) or [_anthropic_usage(event.get("usage") or {})]
        if totals[0].prompt:
            totals[0] = totals[0]._replace(cost=_number(event, "total_cost_usd"))
            self._calls, self.is_undercounted = dict(enumerate(totals)), False
            self.was_answered = True
        text = str(event.get("result") or "")
        if not event.get("is_error"):
            self._answered()
            return "" if self._hide(text).strip() == self.closing else self._said(text)
        if event.get("terminal_reason") == "api_error" or event.get("api_error_status"):
            text = _as_api_error(text, event.get("api_error_status"))
        return self._failed(text or str(event.get("subtype")))

    def _codex(self, event: _Json) -> Iterator[str]:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "turn.completed", "usage": usage}:
                self._answered()
                self._calls[len(self._calls)] = _codex_usage(usage)
            case {"type": "error", "message": str(text)} | {"error": {"message": str(text)}}:
                yield self._failed(text)
            case {"item": {"type": "error", "message": str(warning)}}:
                yield warning
            case {"type": kind, "item": item}:
                self._answered()
                yield self._codex_item(item, is_finished=kind == "item.completed")

    def _codex_item(self, item: _Json, *, is_finished: bool) -> str:
        match item["type"], is_finished:
            case "command_execution", False:
                return self._call("shell", item)
            case "command_execution", True:
                return self._shortened(item["aggregated_output"])
            case "agent_message", True:
                return self._said(item["text"])
            case "file_change", True:
                return "\n".join(self._call(c["kind"], {"": c["path"]}) for c in item["changes"])
        return ""

    def _read_codex_session(self, login_folder: str) -> None:
        """It prints its usage only if it finishes. Its session's file has the total so far."""
        pattern = f"sessions/*/*/*/rollout-*-{glob.escape(self._thread)}.jsonl"
        for path in glob.glob(pattern, root_dir=login_folder):
            for event in _json_lines(os.path.join(login_folder, path)):
                match event:
                    case {"payload": {"info": {"total_token_usage": usage}}}:
                        self._calls = {0: _codex_usage(usage)}

    def _opencode(self, event: _Json) -> Iterator[str]:
        match event:
            case {"type": "error", "error": {"name": name} as error}:
                data = error.get("data") or {}
                kind = f"{name} {data.get('statusCode', '')}".strip()
                yield self._failed(f"{kind}: {data.get('message', '')}")
            case {"type": "text", "part": {"text": str(text)}}:
                yield self._said(text)
            case {"type": "tool_use", "part": {"tool": tool, "state": state}}:
                yield self._call(tool, state["input"])
                yield self._shortened(state.get("output") or state.get("error") or "")
            case {"type": "step_finish", "part": {"tokens": counts} as part}:
                self._answered()
                cache = counts.get("cache") or {}
                self._calls[len(self._calls)] = Usage(
                    prompt=_count(counts, "input") + _count(cache, "read", "write"),
                    completion=_count(counts, "output", "reasoning"),
                    cached=_count(cache, "read"),
                    cost=_number(part, "cost"),
                )

    def _read_aider(self, path: str) -> None:
        # What it prints ends with the checks' output, so its replies are read from their own log.
        for reply in _AIDERS_REPLY.findall(_content(f"{path}.replies").decode(errors="replace")):
            self._said(re.sub(r"(?m)^ASSISTANT ", "", reply))
        for event in _json_lines(path):
            match event:
                case {"event": "message_send_starting"}:
                    self.has_final_answer = False
                # After a failed call it logs this too, with no tokens.
                case {"event": "message_send", "properties": sent} if sent["completion_tokens"]:
                    self._answered()
                    self._calls[len(self._calls)] = _chat_usage(sent, _number(sent, "cost"))

    def _read_mini(self, path: str) -> None:
        for message in json.loads(_content(path))["messages"]:
            extra = message.get("extra") or {}
            match extra:
                case {"response": {"usage": dict(usage)}}:
                    self._answered()
                    self._calls[len(self._calls)] = _chat_usage(usage, _number(extra, "cost"))
                case {"exception_str": str(error)}:
                    self._failed(error)
            if message.get("role") == "assistant":
                self._said(_text_of(message.get("content")))


_STREAMS = {
    "claude": AgentOutput._claude,
    "codex": AgentOutput._codex,
    "opencode": AgentOutput._opencode,
}


def _form_of(event: _Json) -> str:
    if "sessionID" in event:
        return "opencode"
    if "session_id" in event or "total_cost_usd" in event:
        return "claude"
    return "codex" if _CODEX_EVENTS.fullmatch(event["type"]) else ""


def _as_api_error(text: str, status: object) -> str:
    """Word each failed call of claude's as it words most of them."""
    return text if text.startswith("API Error") else f"API Error: {status or ''} {text}"


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return content if isinstance(content, str) else ""


def _anthropic_usage(usage: _Json) -> Usage:
    cached = _count(usage, "cache_read_input_tokens")
    fresh = _count(usage, "input_tokens", "cache_creation_input_tokens")
    return Usage(fresh + cached, _count(usage, "output_tokens"), cached)


def _usage_of_model(usage: _Json) -> Usage:
    cached = _count(usage, "cacheReadInputTokens")
    fresh = _count(usage, "inputTokens", "cacheCreationInputTokens")
    return Usage(fresh + cached, _count(usage, "outputTokens"), cached)


def _codex_usage(usage: _Json) -> Usage:
    cached = _count(usage, "cached_input_tokens")
    return Usage(_count(usage, "input_tokens"), _count(usage, "output_tokens"), cached)


def _chat_usage(usage: _Json, cost: float) -> Usage:
    details = usage.get("prompt_tokens_details")
    cached = _count(details, "cached_tokens") if details else None
    return Usage(_count(usage, "prompt_tokens"), _count(usage, "completion_tokens"), cached, cost)


def _count(values: _Json, *names: str) -> int:
    return sum(int(_number(values, name)) for name in names)


def _number(values: _Json, name: str) -> float:
    value = values.get(name)
    return value if isinstance(value, int | float) and 0 < value < 1e12 else 0


def _json_lines(path: str) -> Iterator[object]:
    for line in _content(path).splitlines():
        with contextlib.suppress(*_MALFORMED):
            yield json.loads(line)


def _content(path: str) -> bytes:
    """An agent writes these files, so a link could lead to one that it may not read."""
    try:
        return b"" if os.path.islink(path) else read_bytes(path, _MOST_REPORT_BYTES)
    except (OSError, AnchorError):
        return b""
