"""An endpoint's quirks, and how they are read from the registry."""

import difflib
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from anchor_tui.engine.fleet.messages import Reply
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
    cached: _Number | None = None  # for input that the server had cached; else as `input`

    def of(self, reply: Reply) -> float | None:
        if reply.prompt_tokens is None or reply.completion_tokens is None:
            return None
        cached = 0 if self.cached is None else reply.cached_tokens or 0
        read = (reply.tokens_read - cached) * self.input + cached * (self.cached or 0)
        return (read + reply.completion_tokens * self.output) / 1e6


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


def _price_list(value: object) -> object:
    is_whole = isinstance(value, dict) and set(value) - {"cached"} == {"input", "output"}
    return value if is_whole else None


def is_proxy_url(text: str) -> bool:
    return bool(re.fullmatch(r"https?://(?:[^\s/@]+@)?(?:[\w.-]+|\[[\w:]+\])(?::\d{1,5})?/?", text))


def _proxy(value: object) -> str | None:
    """A login belongs in a variable, since the registry is often committed."""
    text = str(value)
    if text.startswith("$"):
        return (name := _variable(text)) and f"${name}"
    return text if is_proxy_url(text) and "@" not in text else None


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
_Prices = Annotated[
    Prices,
    rule("{input: N, output: N}, and `cached` if you wish, each for a million tokens", _price_list),
]
_Proxy = Annotated[
    str, rule("a URL such as http://proxy:3128, or a $VARIABLE that holds one with a login", _proxy)
]


@dataclass(frozen=True)
class Quirks:
    system_suffix: _Text | None = None
    system_role: _SystemRole | None = None
    think_toggle: _ThinkToggle | None = None
    strip_think: _Flag = False
    temperature: _Number | None = None  # unset: see `request_body`
    temperature_thinking: _Number | None = None
    max_context: _Count | None = None
    min_completion_tokens: _Count | None = None
    sampling: _BodyFields | None = field(default=None, hash=False)
    sampling_thinking: _BodyFields | None = field(default=None, hash=False)
    reasoning_effort: _Text | None = None
    openai_think: _Flag | None = None
    tools: _Flag | None = None  # unset: see `tool_support`
    slots: _Count = 1
    timeout: _Seconds = 600.0
    retry_seconds: _Number = 5.0
    busy_seconds: _Number = 300.0
    api_key_env: _Variable | None = None
    prices: _Prices | None = None
    proxy: _Proxy | None = None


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
