"""An endpoint's quirks: how they are read from the registry, and what they do to a request."""

import difflib
import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from anchor_tui.engine.fleet.messages import Message, Reply, Request

KEY_ADVICE = "put the key in a variable and name it in the quirk `api_key_env`"


@dataclass(frozen=True)
class Prices:
    """For a million tokens."""

    input: float
    output: float

    def of(self, reply: Reply) -> float | None:
        if reply.prompt_tokens is None or reply.completion_tokens is None:
            return None
        return (reply.prompt_tokens * self.input + reply.completion_tokens * self.output) / 1e6


def _number(value: Any) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("a plain number, 0 or more")
    return number


def _seconds(value: object) -> float:
    if (seconds := _number(value)) == 0:
        raise ValueError("a number of seconds above 0")
    return seconds


def _count(value: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,11}", digits := str(value).removesuffix(".0")):
        raise ValueError("a whole number, 1 or more, in digits only")
    return int(digits)


def _flag(value: object) -> bool:
    if (word := str(value).lower()) not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return word in ("true", "1")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("text; put it in quotes")
    return value


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (word := str(value).lower()) not in choices:
            raise ValueError(" or ".join(choices))
        return word

    return read


def _variable(value: object) -> str:
    name = _text(value).removeprefix("$").strip("{}")
    # Keys such as hf_… and gsk_… are valid names too, but long and in mixed case.
    looks_like_a_key = len(name) > 24 and not name.isupper() and re.search(r"\d", name)
    if not (name.isascii() and name.isidentifier()) or looks_like_a_key:
        raise ValueError("the name of an environment variable, not the key itself")
    return name


def _body_fields(value: object) -> dict[str, object]:
    try:
        if isinstance(value, dict):
            return dict(json.loads(json.dumps(value, allow_nan=False)))
    except (TypeError, ValueError):
        pass
    raise ValueError("a map of JSON values, such as {top_p: 0.9}")


def _prices(value: object) -> Prices:
    if not isinstance(value, dict) or set(value) != {"input", "output"}:
        raise ValueError("{input: N, output: N}, each for a million tokens")
    return Prices(_number(value["input"]), _number(value["output"]))


def _quirk(read: Callable[[object], object], default: object = None) -> Any:
    return field(default=default, metadata={"read": read}, hash=False)


@dataclass(frozen=True)
class Quirks:
    system_suffix: str | None = _quirk(_text)
    system_role: str | None = _quirk(_one_of("fold_into_user", "system"))
    think_toggle: str | None = _quirk(_one_of("qwen3", "nemotron"))
    strip_think: bool = _quirk(_flag, False)
    temperature: float = _quirk(_number, 0.2)
    temperature_thinking: float = _quirk(_number, 0.6)
    max_context: int | None = _quirk(_count)
    min_completion_tokens: int | None = _quirk(_count)
    sampling: Mapping[str, object] | None = _quirk(_body_fields)
    sampling_thinking: Mapping[str, object] | None = _quirk(_body_fields)
    reasoning_effort: str | None = _quirk(_text)
    openai_think: bool | None = _quirk(_flag)
    slots: int = _quirk(_count, 1)
    timeout: float = _quirk(_seconds, 600.0)
    retry_seconds: float = _quirk(_number, 5.0)
    busy_seconds: float = _quirk(_number, 300.0)
    api_key_env: str | None = _quirk(_variable)
    prices: Prices | None = _quirk(_prices)  # noqa: RUF009


QUIRK_READERS = {quirk.name: quirk.metadata["read"] for quirk in fields(Quirks)}


def read_quirks(given: Mapping[str, object]) -> dict[str, Any]:
    """The known quirks among those given, typed. ValueError names a wrong one, never its value."""
    for key in given:
        if key not in QUIRK_READERS:
            _refuse_slip(str(key))
    found = {}
    for name, read in QUIRK_READERS.items():
        if given.get(name) not in (None, ""):
            try:
                found[name] = read(given[name])
            except ValueError as error:
                raise ValueError(f"quirk `{name}` must be {error}") from None
    return found


def _refuse_slip(key: str) -> None:
    """Anchor may gain quirks, so an unknown one passes unless it is plainly one of ours."""
    if key.isdecimal():
        raise ValueError("a number in `quirks` has a comma; write it like 16384 or 0.2")
    if key in ("api_key", "key", "token"):
        raise ValueError(KEY_ADVICE)
    name, *value = re.split("[:= ]", key, maxsplit=1)
    if value and name in QUIRK_READERS:
        raise ValueError(f"quirk `{name}` needs a colon and a space before its value")
    for meant in difflib.get_close_matches(key[:80].lower(), QUIRK_READERS, 1, 0.85):
        raise ValueError(f"unknown quirk `{key}` (did you mean {meant}?)")


def request_body(model: str, quirks: Quirks, request: Request) -> dict[str, Any]:
    """The JSON body of a chat completion, but for the keys that ask for a stream."""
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
