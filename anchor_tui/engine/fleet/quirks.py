"""An endpoint's quirks: how they are read from the registry, and what they do to a request."""

import difflib
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from anchor_tui.engine.fleet.messages import Message, Reply, Request
from anchor_tui.engine.validation import keys_of, lower_case, rule, validate

KEY_ADVICE = "put the key in a variable and name it in the quirk `api_key_env`"


_Number = Annotated[float, rule("a plain number, 0 or more", ge=0, le=sys.float_info.max)]
_Count = Annotated[int, rule("a whole number, 1 or more, in digits only", ge=1, lt=10**12)]
_Seconds = Annotated[float, rule("a number of seconds above 0", gt=0, le=sys.float_info.max)]
_Flag = Annotated[bool, rule("true or false")]
_Text = Annotated[str, rule("text; put it in quotes")]


@dataclass(frozen=True)
class Prices:
    """Prices for a million tokens."""

    input: _Number
    output: _Number

    def of(self, reply: Reply) -> float | None:
        if reply.prompt_tokens is None or reply.completion_tokens is None:
            return None
        return (reply.prompt_tokens * self.input + reply.completion_tokens * self.output) / 1e6


def _variable(value: object) -> str | None:
    name = value.removeprefix("$").strip("{}") if isinstance(value, str) else ""
    # An API key such as hf_… or gsk_… is a valid variable name too, but is long and in mixed case.
    looks_like_a_key = len(name) > 24 and not name.isupper() and re.search(r"\d", name)
    return name if name.isascii() and name.isidentifier() and not looks_like_a_key else None


def _as_json(value: object) -> object:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return None


def _two_prices(value: object) -> object:
    return value if isinstance(value, dict) and set(value) == {"input", "output"} else None


_SystemRole = Annotated[
    Literal["fold_into_user", "system"], rule("fold_into_user or system", lower_case)
]
_ThinkToggle = Annotated[Literal["qwen3", "nemotron"], rule("qwen3 or nemotron", lower_case)]
_BodyFields = Annotated[
    dict[str, Any], rule("a map of JSON values, such as {top_p: 0.9}", _as_json)
]
_Variable = Annotated[
    str, rule("the name of an environment variable, not the key itself", _variable)
]
_Prices = Annotated[Prices, rule("{input: N, output: N}, each for a million tokens", _two_prices)]


@dataclass(frozen=True)
class Quirks:
    system_suffix: _Text | None = None
    system_role: _SystemRole | None = None
    think_toggle: _ThinkToggle | None = None
    strip_think: _Flag = False
    temperature: _Number = 0.2
    temperature_thinking: _Number = 0.6
    max_context: _Count | None = None
    min_completion_tokens: _Count | None = None
    sampling: _BodyFields | None = field(default=None, hash=False)
    sampling_thinking: _BodyFields | None = field(default=None, hash=False)
    reasoning_effort: _Text | None = None
    openai_think: _Flag | None = None
    slots: _Count = 1
    timeout: _Seconds = 600.0
    retry_seconds: _Number = 5.0
    busy_seconds: _Number = 300.0
    api_key_env: _Variable | None = None
    prices: _Prices | None = None


QUIRK_NAMES = keys_of(Quirks)


def read_quirks(given: Mapping[str, object]) -> dict[str, Any]:
    """Return the known quirks among those given.

    A ValueError names a wrong quirk, but never its value.
    """
    for key in given:
        if key not in QUIRK_NAMES:
            _refuse_typo(str(key))
    return validate(Quirks, given, "quirk `{}`")


def _refuse_typo(key: str) -> None:
    """Raise if an unknown quirk looks like a misspelling of ours.

    Others pass, since Anchor may add quirks.
    """
    if key.isdecimal():
        raise ValueError("a number in `quirks` has a comma; write it like 16384 or 0.2")
    if key in ("api_key", "key", "token"):
        raise ValueError(KEY_ADVICE)
    name, *value = re.split("[:= ]", key, maxsplit=1)
    if value and name in QUIRK_NAMES:
        raise ValueError(f"quirk `{name}` needs a colon and a space before its value")
    for meant in difflib.get_close_matches(key[:80].lower(), QUIRK_NAMES, 1, 0.85):
        raise ValueError(f"unknown quirk `{key}` (did you mean {meant}?)")


def request_body(model: str, quirks: Quirks, request: Request) -> dict[str, Any]:
    """Return the JSON body of a chat completion, without the keys that ask for a stream."""
    body = dict((quirks.sampling_thinking if request.thinking else quirks.sampling) or {})
    max_tokens = max(request.max_tokens, quirks.min_completion_tokens or 0)
    body.update(
        model=model,
        messages=[{"role": m.role, "content": m.content} for m in _messages(quirks, request)],
        temperature=_temperature(quirks, request),
        max_tokens=min(max_tokens, quirks.max_context or max_tokens),
    )
    if quirks.reasoning_effort:
        body["reasoning_effort"] = quirks.reasoning_effort.lower()
    if quirks.openai_think is not None:
        body["think"] = quirks.openai_think and request.thinking
    return body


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
        messages[-1] = Message(messages[-1].role, messages[-1].content + switch)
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
