"""Requests to a model, its replies, and the ways in which an endpoint fails."""

from collections.abc import Sequence
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError


def tokens(text: str) -> int:
    """Estimate the number of tokens in a text, without a tokenizer."""
    return len(text) // 4 + 1


@dataclass(frozen=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int = 4096
    thinking: bool = False
    temperature: float | None = None

    @property
    def size(self) -> int:
        """The prompt's estimated size in tokens."""
        return tokens("".join(message.content for message in self.messages))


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

    @property
    def is_cut(self) -> bool:
        """Whether the reply was cut short, by the token limit or by the provider's filter."""
        return self.finish_reason in ("length", "content_filter")


def transcript(messages: list[Message]) -> str:
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in messages) + "\n"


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
