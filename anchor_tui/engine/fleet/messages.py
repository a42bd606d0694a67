"""Requests to a model, its replies, and the ways in which an endpoint fails."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from anchor_tui.engine.errors import AnchorError, Unavailable


def tokens(text: str) -> int:
    """Estimate the number of tokens in a text, without a tokenizer."""
    return len(text) // 4 + 1


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Mapping[str, Any]
    problem: str = ""  # why the arguments could not be read; they are then empty
    signature: Any = None  # Gemini's `extra_content`, which it needs back

    @property
    def as_text(self) -> str:
        call = json.dumps({"name": self.name, "arguments": self.arguments}, ensure_ascii=False)
        return f"<tool_call>{call}</tool_call>"


@dataclass(frozen=True)
class Message:
    role: str
    content: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # of the call that a `tool` message answers
    # The endpoint that wrote an assistant's message, and the reasoning fields that it needs back.
    origin: str = ""
    server_fields: Mapping[str, Any] = field(default_factory=dict)

    @functools.cached_property
    def text(self) -> str:
        """The content and then the calls, as a run's records show them."""
        return "\n".join(filter(None, [self.content, *(call.as_text for call in self.calls)]))


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int | None = None  # None: as many as the endpoint allows
    thinking: bool = False
    temperature: float | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    # Builds the same request for an endpoint that does not take tools.
    without_tools: "Callable[[], Request] | None" = None
    # In a conversation: the number of its first messages, and the endpoint that has its cache.
    opening: int = 0
    home: str = ""

    @functools.cached_property
    def text(self) -> str:
        tools = json.dumps(self.tools) if self.tools else ""
        return "".join([tools, *(message.text for message in self.messages)])

    @property
    def size(self) -> int:
        """The prompt's estimated size in tokens."""
        return tokens(self.text)

    @property
    def news(self) -> Sequence[Message]:
        """The messages that this turn adds to the conversation, or all of them in its first."""
        if not 0 < self.opening < len(self.messages):
            return self.messages
        replies = (n for n, message in enumerate(self.messages) if is_reply(message))
        return self.messages[max(replies) + 1 :]


@dataclass(frozen=True)
class Reply:
    """A model's reply. `text` excludes its reasoning. A count is None if the server gave none."""

    text: str
    reasoning: str = ""
    finish_reason: str = "stop"
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    seconds: float = 0.0
    calls: tuple[ToolCall, ...] = ()
    server_fields: Mapping[str, Any] = field(default_factory=dict)  # as in `Message`
    served_context: int | None = None  # if the server tells
    cost: float | None = None
    estimated: bool = False  # the counts are ours, not the server's

    @property
    def is_cut(self) -> bool:
        """Whether the reply was cut short, by the token limit or by the provider's filter."""
        return self.finish_reason in ("length", "content_filter")

    @property
    def tokens_read(self) -> int:
        """The prompt's size by the server's count, or 0. Some count the cached part apart."""
        read, cached = self.prompt_tokens or 0, self.cached_tokens or 0
        return read + cached if cached > read else read

    @property
    def lost_its_call(self) -> bool:
        """Whether the model made a tool call that the server could not parse."""
        return self.finish_reason == "tool_calls" and not self.calls

    def as_message(self, origin: str) -> Message:
        return Message(
            "assistant", self.text, self.calls, origin=origin, server_fields=self.server_fields
        )


# Some templates allow no user's turn straight after a tool's, so this stands between them.
FILLER = Message("assistant", "(reading a message)")


def is_reply(message: Message) -> bool:
    return message.role == "assistant" and message is not FILLER


def transcript(messages: Sequence[Message]) -> str:
    return "\n\n".join(f"[{message.role}]\n{message.text}" for message in messages) + "\n"


class BudgetSpent(Unavailable):
    """The project may spend no more today."""


class PlanBudgetSpent(BudgetSpent):
    """This plan may spend no more, however long it waits."""


class EndpointError(AnchorError):
    said = ""  # the server's own words, if it gave any

    def __init__(self, endpoint: str, cause: str) -> None:
        super().__init__(f"endpoint {endpoint}: {cause}")
        self.endpoint = endpoint
        self.cause = cause


class Outage(EndpointError):
    """A failure after which the same request may work later, or at another endpoint.

    `retry_after` is in seconds. `busy` means that the server is rate-limiting or loading its model.
    """

    def __init__(
        self, endpoint: str, cause: str, retry_after: float | None = None, busy: bool = False
    ) -> None:
        super().__init__(endpoint, cause)
        self.busy = busy
        self.retry_after = retry_after


class Unauthorized(EndpointError):
    """The key is missing or wrong."""


class Rejected(EndpointError):
    """This endpoint will never accept the request: an unknown model, or no credit left."""


class ContextOverflow(EndpointError):
    """The prompt does not fit the server's context, whether it said so or cut it silently."""


class ToolsRefused(Rejected):
    """The server does not take tools, or not together with this request's other settings."""
