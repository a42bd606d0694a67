"""Keeping keys out of what a run writes. A server may echo one in a reply or an error."""

import os
from collections.abc import Collection
from dataclasses import fields, is_dataclass, replace
from typing import Any

_SHORTEST = 8  # anything shorter is a stand-in, and would match ordinary words


class Keys:
    def __init__(self, variables: Collection[str]) -> None:
        values = {os.environ.get(name, "").strip() for name in variables}
        self._values = sorted((v for v in values if len(v) >= _SHORTEST), key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, "[key]")
        return text

    def hide_in(self, data: Any) -> Any:
        """A copy of JSON-like data or a dataclass, with keys hidden in its values."""
        if isinstance(data, dict):
            return {name: self.hide_in(value) for name, value in data.items()}
        if isinstance(data, list | tuple):
            return type(data)(map(self.hide_in, data))
        if is_dataclass(data) and not isinstance(data, type):
            return replace(
                data, **{f.name: self.hide_in(getattr(data, f.name)) for f in fields(data)}
            )
        return self.hide(data) if isinstance(data, str) else data

    def found_in(self, text: str) -> set[str]:
        return {value for value in self._values if value in text}

    def split_stream(self, text: str) -> tuple[str, str]:
        """What is safe to write now, and an end that the next piece may turn into a key."""
        text = self.hide(text)
        starts = (v[:size] for v in self._values for size in range(1, min(len(v), len(text) + 1)))
        held = max((len(start) for start in starts if text.endswith(start)), default=0)
        return text[: len(text) - held], text[len(text) - held :]
