"""Change a request in the way that a server's refusal asks for, and remember the change."""

import re
from collections.abc import Collection
from typing import Any

from anchor_tui.engine.fleet.known import learn, recall
from anchor_tui.engine.fleet.messages import ContextOverflow, EndpointError
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint

_NEEDED = ("model", "messages", "stream", "tools", "max_tokens", "max_completion_tokens")
_SHORTEST_REPLY = 256
_MODEST_REPLY = 8192  # for a server that objects to the allowance without naming its limit

_WINDOW = re.compile(
    r"(?:maximum context length (?:is|of) |cannot be greater than max_[a-z_=]+)(\d+)"
)
_PROMPT_SIZE = re.compile(
    r"(\d+) (?:tokens from the input messages|in the messages|of text input)"
    r"|has (\d+) input tokens"
)
# vLLM stops counting once the prompt exceeds the room that `max_tokens` leaves, so ignore its
# count.
_REPLY_BLAMED = re.compile(r"requested \d+ output tokens|tokens=\d+ ?cannot be greater")
# As OpenAI, Anthropic, DeepSeek and Alibaba, and Groq name the model's limit for a reply.
_REPLY_CAP = re.compile(
    r"supports at most (\d+) completion tokens"
    r"|> (\d+), which is the maximum allowed number of output"
    r"|range of max_tokens (?:is|should be) \[1, ?(\d+)\]"
    r"|max_(?:completion_)?tokens`? must be less than or equal to `?(\d+)",
    re.I,
)
_AFFORDABLE = re.compile(r"can only afford (\d+)")  # OpenRouter's 402
_ABOUT_ALLOWANCE = re.compile(r"max_?(?:new|completion|output)?_?tokens|Request too large", re.I)
_UNSUPPORTED = re.compile(r"unsupported|not support|deprecated", re.I)
_NO_REASONING = re.compile(r"reasoning(?:_content|_details)?\b.{0,80}(?:unsupported|not permitted)")
# Gemini's documented stand-in, for a call that another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class AmendedBody:
    """A request's JSON, without what the endpoint is known to refuse."""

    def __init__(self, endpoint: Endpoint, body: dict[str, Any], prompt_tokens: int) -> None:
        """`prompt_tokens` is an estimate."""
        self._endpoint, self._prompt_tokens, self.json = endpoint, prompt_tokens, dict(body)
        known = recall(endpoint)
        self._left_out: set[str] = set()
        self._most_output = known.most_output
        self.lack_of_credit: EndpointError | None = None  # if that is what limits the reply
        # A refusal may have been of a value that the user has corrected since.
        self._settings = ascii(_stated_fields(endpoint.quirks))
        self._leave_out(known.left_out if known.left_out_with == self._settings else ())
        self._lower_to(known.most_output or 0)

    @property
    def allowance(self) -> int:
        """The most tokens that the reply may have."""
        return int(self.json[self._allowance_field])

    def amend(self, error: EndpointError) -> bool:
        """Return whether the request was changed to meet the server's complaint."""
        said, before = error.said, dict(self.json)
        if not isinstance(error, ContextOverflow):
            self._leave_out(self._refused_fields(said))
            self.json["messages"] = [_completed(m, said) for m in self.json["messages"]]
        if self.json != before:
            return True
        if cap := _REPLY_CAP.search(said):
            self._most_output = int(next(filter(None, cap.groups())))
            return self._lower_to(self._most_output)
        if affordable := _AFFORDABLE.search(said):
            self.lack_of_credit = error
            return self._lower_to(int(affordable[1]))
        if window := _WINDOW.search(said):
            return self._lower_to(self._room_in(int(window[1]), said))
        return bool(_ABOUT_ALLOWANCE.search(said)) and self._lower_to(_MODEST_REPLY)

    def remember(self) -> None:
        """Call this once the server has taken the request, which shows the changes were right."""
        left_out = tuple(sorted(self._left_out))
        learn(
            self._endpoint,
            left_out=left_out,
            left_out_with=self._settings if left_out else "",
            most_output=self._most_output,
        )

    @property
    def _allowance_field(self) -> str:
        return "max_tokens" if "max_tokens" in self.json else "max_completion_tokens"

    def _refused_fields(self, said: str) -> list[str]:
        named = re.findall(r"\w+", said)
        # Where tools and reasoning exclude each other, it is the tools that give way.
        kept = (*_NEEDED, "reasoning_effort") if "tools" in named else _NEEDED
        # Only the first, since an error may go on to quote the whole request.
        refused = [name for name in named if name in self.json and name not in kept][:1]
        if _NO_REASONING.search(said):
            refused.append("reasoning")
        if "max_completion_tokens" in named and _UNSUPPORTED.search(said):
            refused.append("max_tokens")
        return refused

    def _leave_out(self, names: Collection[str]) -> None:
        self._left_out.update(names)
        # OpenAI's reasoning models need the newer field. Ollama ignores it, so it cannot be the
        # default.
        if "max_tokens" in names:
            self.json["max_completion_tokens"] = self.allowance
        if "reasoning" in names:
            self.json["messages"] = [
                {name: value for name, value in m.items() if not name.startswith("reasoning")}
                for m in self.json["messages"]
            ]
        for name in names:
            self.json.pop(name, None)

    def _lower_to(self, tokens: int) -> bool:
        if is_lower := _SHORTEST_REPLY <= tokens < self.allowance:
            self.json[self._allowance_field] = tokens
        return is_lower

    def _room_in(self, window: int, said: str) -> int:
        """Some servers refuse a prompt that fits, unless the longest allowed reply fits too."""
        if counted := _PROMPT_SIZE.search(said):
            return window - int(counted[1] or counted[2]) - 1
        cautious = max(
            window - self._prompt_tokens * 3 // 2 - 64, (window - self._prompt_tokens) // 4
        )
        return cautious if _REPLY_BLAMED.search(said) else 0


def _stated_fields(quirks: Quirks) -> tuple[object, ...]:
    sampling = quirks.sampling, quirks.sampling_thinking
    temperatures = quirks.temperature, quirks.temperature_thinking
    return *sampling, *temperatures, quirks.reasoning_effort, quirks.openai_think


def _completed(message: dict[str, Any], said: str) -> dict[str, Any]:
    """Give an assistant's message a field that the server misses."""
    if "tool_calls" not in message or _NO_REASONING.search(said):
        return message
    if "reasoning_content" in said:
        return {"reasoning_content": "", **message}
    if "thought_signature" in said:
        calls = [{"extra_content": _NO_SIGNATURE, **call} for call in message["tool_calls"]]
        return {**message, "tool_calls": calls}
    return message
