"""One entry under `watch:` in the project's settings."""

import re
import shlex
from typing import NamedTuple

from anchor_tui.engine.text import did_you_mean

PLACEHOLDER = re.compile(r"(?<!\$)\{(path|folder|name|stem)\}")


class WatchRule(NamedTuple):
    match: str
    title: str
    goal: str = ""
    touches: tuple[str, ...] = ()
    verify: str = ""
    priority: str = "P2"
    preferred: str = ""


def read_rules(entries: object) -> tuple[WatchRule, ...]:
    """Raises ValueError with the cause."""
    if not isinstance(entries, list):
        raise ValueError('`watch` must be a list, each rule starting as `- match: "*.spec.md"`')
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_read_rule(entry))
        except ValueError as error:
            raise ValueError(f"watch rule {number}: {error}") from None
    return tuple(rules)


def _read_rule(entry: object) -> WatchRule:
    if not isinstance(entry, dict) or not str(entry.get("match") or "").strip():
        raise ValueError('it needs a pattern, such as `match: "*.spec.md"`')
    fields = WatchRule._fields
    for key in entry.keys() - set(fields):
        raise ValueError(f"no key {key!r}{did_you_mean(str(key), fields)}; use {', '.join(fields)}")
    given = {key: value for key, value in entry.items() if value}
    listed = given.pop("touches", [])
    paths = listed.split(",") if isinstance(listed, str) else listed
    texts = {key: _text(key, value) for key, value in given.items()}
    touches = tuple(_text("touches", p) for p in (paths if isinstance(paths, list) else [paths]))
    if not texts.get("title"):
        raise ValueError('it needs a title for the draft, such as `title: "Implement {path}"`')
    rule = WatchRule(touches=touches, **texts)
    if re.search(r", |\s\*", rule.match):
        raise ValueError("`match` is one pattern; give each its own rule")
    if rule.priority.upper() not in ("P1", "P2", "P3"):
        raise ValueError("`priority` must be P1, P2 or P3")
    _check_command(rule.verify)
    return rule


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be text; put it in quotes")
    return value.replace("\u00a0", " ").strip()


def _check_command(command: str) -> None:
    """A file's name goes in already quoted, and quotes around that would undo it."""
    if "\n" in command:
        raise ValueError("`verify` must be one line")
    for found in PLACEHOLDER.finditer(command):
        try:
            shlex.split(command[: found.start()].replace("`", "'"))
        except ValueError:
            raise ValueError(f"in `verify`, write {found[0]} outside any quotes") from None
