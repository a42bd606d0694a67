"""Read a model's tool calls: from a stream's fragments, or from text left unparsed."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from anchor_tui.engine.fleet.messages import ToolCall
from anchor_tui.engine.fleet.reasoning import CodeTracker
from anchor_tui.engine.fleet.transport import at, objects, parse_json, string

_MOST_CALLS = 200  # Only a model in a loop writes more in one reply.
_CUT_OFF = "the reply reached its length limit inside this call; send less at a time"

# Where a call begins in text: Hermes, Qwen and GLM; LM Studio; Mistral; gpt-oss.
_OPENER = re.compile(
    r"<tool_call>|<function=|\[TOOL_REQUEST\]|\[TOOL_CALLS\]"
    r"|(?:<\|start\|>assistant)? ?(?:<\|channel\|>\w+ )?to=functions\."
)
_CLOSER = re.compile(
    r"\s*(?:</function>\s*)?(?:</tool_call>|\[END_TOOL_REQUEST\]|<\|call\|>|<\|end\|>)?"
)
_NAME = re.compile(r"\s*+(?:<function=)?([\w.-]*+)>?(?:\[ARGS\]|[^{}\n]{0,80}?<\|message\|>)?\s*+")
_XML_ARGUMENT = re.compile(
    r"\s*+(?:<parameter=([\w-]++)>\n?(.*?)\n?</parameter>"
    r"|<arg_key>([\w-]++)</arg_key>\s*+<arg_value>(.*?)</arg_value>)",
    re.S,
)
_ONLY_JSON = re.compile(r"(?:```(?:json)?\s*+)?([\[{].*[\]}])(?:\s*+```)?", re.S)
_DECODER = json.JSONDecoder(strict=False)  # Models put real newlines in strings.


def new_call_id() -> str:
    """Return nine letters and digits, the only form that Mistral's models accept."""
    return os.urandom(5).hex()[:9]


@dataclass
class _Draft:
    id: str = ""
    name: str = ""
    arguments: str = ""
    signature: object = None

    def is_ended_by(self, call_id: str, name: str) -> bool:
        """Return whether a fragment begins another call. Some servers give all the same index."""
        if call_id and self.id and call_id != self.id:
            return bool(name)
        return bool(name and self.name) and parse_json(self.arguments) is not None


class CallAssembler:
    """Joins the fragments of streamed calls."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[str, _Draft] = {}

    def add(self, fragment: dict[str, Any]) -> int:
        """Take a fragment, and return how many characters the model wrote in it."""
        call_id = "" if fragment.get("id") is None else string(str(fragment["id"]))
        name = string(at(fragment, "function", "name"))
        given = at(fragment, "function", "arguments")
        arguments = json.dumps(given) if isinstance(given, dict | list) else given
        index, signature = str(fragment.get("index")), fragment.get("extra_content")
        draft = self._by_index.get(index)
        if draft is None and not name and self._drafts and (signature or index == "None"):
            draft = self._drafts[-1]
        if draft is None or draft.is_ended_by(call_id, name):
            self._drafts.append(draft := _Draft())
        self._by_index[index] = draft
        draft.id, draft.signature = draft.id or call_id, draft.signature or signature
        if name != draft.name:  # Some servers repeat the name, and some send it in pieces.
            draft.name += name
        draft.arguments += arguments if isinstance(arguments, str) else ""
        return len(name) + len(string(arguments))

    def finish(self) -> list[ToolCall]:
        drafts = [draft for draft in self._drafts if draft.name or draft.arguments]
        for lone in self._drafts:
            if drafts and lone not in drafts:  # a signature that came before its call
                drafts[0].signature = drafts[0].signature or lone.signature
        return [
            replace(_call(draft.name, draft.arguments), id=draft.id, signature=draft.signature)
            for draft in drafts[:_MOST_CALLS]
        ]


def ready_to_answer(calls: list[ToolCall], *, is_cut: bool) -> tuple[ToolCall, ...]:
    """Give each call an id of its own, and refuse the last one of a reply that was cut off.

    A server may close a cut call's JSON, so that half of a file would look whole.
    """
    ready: dict[str, ToolCall] = {}
    for call in calls:
        if is_cut and call is calls[-1]:
            call = replace(call, arguments={}, problem=_CUT_OFF)
        call_id = call.id if call.id and call.id not in ready else new_call_id()
        ready[call_id] = replace(call, id=call_id)
    return tuple(ready.values())


def calls_in_text(text: str) -> tuple[str, list[ToolCall]]:
    """Return a text without the calls that stand in it, and those calls.

    One that is quoted, or is part of an edit, stays text.
    """
    if whole := _ONLY_JSON.fullmatch(text):
        listed = parse_json(whole[1])
        found = objects(listed if isinstance(listed, list) else [listed])
        if found and all("name" in one and {"arguments", "parameters"} & {*one} for one in found):
            return "", list(_from_json(found))[:_MOST_CALLS]
    prose, calls, code, position = [], list[ToolCall](), CodeTracker(), 0
    while len(calls) < _MOST_CALLS and (opener := _OPENER.search(text, position)):
        prose.append(before := text[position : opener.start()])
        code.add_text(before)
        if code.inside:
            prose.append(opener[0])
            code.add_text(opener[0])
            position = opener.end()
        else:
            found_here, position = _read_call(text, opener.end())
            calls += found_here
    return "".join([*prose, text[position:]]).strip(), calls


def _read_call(text: str, start: int) -> tuple[list[ToolCall], int]:
    """Read what follows an opener. Return its calls, and where they end."""
    named = _NAME.match(text, start)
    assert named
    name, position = named[1], named.end()
    if text.startswith(("{", "["), position):
        try:
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError):
            return [_call(name, text[position:])], len(text)
        listed = objects(value if isinstance(value, list) else [value])
        calls = [_call(name, value)] if name else list(_from_json(listed))
    else:
        arguments = {}
        while argument := _XML_ARGUMENT.match(text, position):
            key, value = (group for group in argument.groups() if group is not None)
            arguments[key], position = value, argument.end()
        calls = [_call(name, arguments)]
        if text[position:].lstrip().startswith(("<parameter", "<arg_")):
            problem = "an argument's tag is not closed"
            return [replace(calls[0], arguments={}, problem=problem)], len(text)
    closer = _CLOSER.match(text, position)
    return calls, closer.end() if closer else position


def _from_json(listed: list[dict[str, Any]]) -> Iterator[ToolCall]:
    for one in listed:
        yield _call(string(one.get("name")), one.get("arguments", one.get("parameters")))


def _call(name: str, arguments: object) -> ToolCall:
    # gpt-oss can leave its channel's tokens in a name. Servers refuse odd names in a history.
    name = re.sub(r"[^\w-]", "", name.partition("<|")[0].rpartition(".")[2], flags=re.A)[:64]
    name = name or "unnamed"
    for _ in range(2):  # The JSON may have been encoded twice.
        if isinstance(arguments, str):
            try:
                arguments = _DECODER.decode(arguments.strip() or "{}")
            except (ValueError, RecursionError) as error:
                return ToolCall("", name, {}, f"its arguments are not valid JSON ({error})")
    try:
        # Back through JSON, since it cannot carry NaN, and no file takes half a surrogate pair.
        whole = json.loads(string(json.dumps(arguments or {}, allow_nan=False, ensure_ascii=False)))
    except (ValueError, RecursionError):
        whole = None
    if not isinstance(whole, dict):
        return ToolCall("", name, {}, "its arguments must be one JSON object")
    return ToolCall("", name, whole)
