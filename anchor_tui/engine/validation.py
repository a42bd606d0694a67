"""The one validator for settings that people type. msgspec converts and checks each value.

A setting is a dataclass field whose type is annotated with a `rule`:

    slots: Annotated[int, rule("a whole number of 1 or more", ge=1)] = 1

Errors are ValueErrors. They name the key and never quote the value, which may be a secret.
"""

import contextlib
import dataclasses
import re
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from anchor_tui.engine.text import did_you_mean, one_line

_Item = TypeVar("_Item")


def rule(expected: str, tidy: Callable[[Any], object] | None = None, **limits: Any) -> msgspec.Meta:
    """Describe a valid value. `expected` completes the sentence "`key` must be …".

    `tidy` first normalises what was typed. It may raise ValueError with a message of its own.
    `limits` are msgspec's, such as `ge` and `pattern`.
    """
    return msgspec.Meta(description=expected, extra={"tidy": tidy}, **limits)


def validate(schema: type, given: Mapping[Any, object], name: str = "`{}`") -> dict[str, Any]:
    """Return the values that were given for the schema's fields, converted to their types.

    An empty value counts as not given. `name` is how an error message names a key.
    """
    values = {}
    for field, annotated in _fields_with_rules(schema):
        value, meta = given.get(field.name), annotated.__metadata__[-1]
        is_required = field.default is field.default_factory is dataclasses.MISSING
        if value in (None, "") and not is_required:
            continue
        value = meta.extra["tidy"](value) if meta.extra["tidy"] else value
        if isinstance(value, str) and annotated.__origin__ in (int, float):
            with contextlib.suppress(ValueError):  # msgspec refuses `0600` and `.5`, as JSON does.
                value = float(value)
        try:
            values[field.name] = msgspec.convert(value, annotated, strict=False)
        except msgspec.ValidationError:
            raise ValueError(f"{name.format(field.name)} must be {meta.description}") from None
    return values


def keys_of(schema: type) -> list[str]:
    return [field.name for field, _ in _fields_with_rules(schema)]


def refuse_unknown_keys(given: Collection[object], known: list[str], noun: str = "key") -> None:
    for key in map(str, given):
        if key not in known:
            # Without a space after its colon, a value is part of the key.
            shown, hint = key.partition(":")[0], did_you_mean(key.lower(), known)
            raise ValueError(f"unknown {noun} {shown!r}{hint}; use {', '.join(known)}")


def refuse_misspelt_keys(
    given: Collection[object], known: Collection[str], noun: str = "key"
) -> None:
    """For a file in which other tools may keep keys: refuse only the near misses of ours."""
    missing = [name for name in known if name not in given]
    for key in given:
        if key not in known and (hint := did_you_mean(str(key).strip().lower(), missing)):
            raise ValueError(f"unknown {noun} `{key}`{hint}")


def read_each(listed: list[Any], noun: str, read: Callable[[Any], _Item]) -> tuple[_Item, ...]:
    """Read a list of entries. An error names its entry by its `name`, or else by its position."""
    items, names = [], set()
    for position, given in enumerate(listed, 1):
        name = given.get("name") if isinstance(given, dict) else None
        label = one_line(str(name)) if type(name) in (str, int) else ""
        try:
            items.append(read(given))
            if label and label in names:
                raise ValueError("the name is used twice; rename one")
        except ValueError as error:
            raise ValueError(f"{noun} {label or position}: {error}") from None
        names.add(label)
    return tuple(items)


def trimmed(value: object) -> object:
    # A no-break space, pasted from a web page, would join two words of a command.
    return value.replace("\u00a0", " ").strip() if isinstance(value, str) else value


def lower_case(value: object) -> str:
    return str(value).strip().lower()


def without_digit_groups(value: object) -> object:
    """Read `2,000,000` as a number."""
    is_grouped = re.fullmatch(r"[0-9]{1,3}(?:[,_ ][0-9]{3}){1,4}", digits := str(value).strip())
    return re.sub("[,_ ]", "", digits) if is_grouped else value


def as_words(value: object) -> object:
    """Read `a, b` like `[a, b]`."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return list(map(trimmed, value)) if isinstance(value, list) else value


def _fields_with_rules(schema: type) -> Iterator[tuple["dataclasses.Field[Any]", Any]]:
    for field in dataclasses.fields(schema):
        for option in (field.type, *typing.get_args(field.type)):  # It may be `… | None`.
            if typing.get_origin(option) is Annotated:
                yield field, option
                break
