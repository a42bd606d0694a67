"""What is asked of a model, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass


def tokens(text: str) -> int:
    """An estimate that needs no tokenizer."""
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
        """The prompt's estimated tokens."""
        return tokens("".join(message.content for message in self.messages))


@dataclass(frozen=True)
class Reply:
    """`text` holds no reasoning. A count is None when the server gave none."""

    text: str
    reasoning: str = ""
    finish_reason: str = "stop"
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    seconds: float = 0.0

    @property
    def is_cut(self) -> bool:
        """By the token limit, or by the provider's filter."""
        return self.finish_reason in ("length", "content_filter")
