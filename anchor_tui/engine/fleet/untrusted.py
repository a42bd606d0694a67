"""Picking values out of JSON that another program wrote, where anything may be of any type."""

import json
from typing import Any


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def at(data: object, *keys: str) -> object:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def objects(data: object) -> list[dict[str, Any]]:
    return [item for item in data if isinstance(item, dict)] if isinstance(data, list) else []


def whole_number(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 53 else None


def string(value: object) -> str:
    # JSON can carry half of a surrogate pair, which no file or terminal takes.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
