"""The actions with the keys that they have for this user."""

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from anchor_tui.engine.project import user_dir
from anchor_tui.keys.actions import ACTIONS, Action


class Keymap(NamedTuple):
    actions: Sequence[Action]
    faults: Sequence[str] = ()  # of the user's file


def keys_file() -> str:
    return os.path.join(user_dir("CONFIG", ".config"), "keys.yaml")


def keymap() -> Keymap:
    return _read_once(keys_file())


@functools.cache
def _read_once(path: str) -> Keymap:
    if not os.path.lexists(path):
        return Keymap(ACTIONS)
    from anchor_tui.keys.remap import remapped

    return Keymap(*remapped(path))


def actions_in(*places: str) -> list[Action]:
    return [action for action in keymap().actions if action.place in places]


def action_named(name: str) -> Action:
    return next(action for action in keymap().actions if action.name == name)


def key(name: str) -> str:
    """What to press for an action: its first key, or else the palette's."""
    return next(iter(action_named(name).shown_keys), "") or key("command_palette")


def with_keys(template: str) -> str:
    """Fills in `Press {run}.` Only for our own words: a user's text may hold braces."""
    return template.format_map(_Keys())


class _Keys:
    def __getitem__(self, name: str) -> str:
        return key(name)


def keys_as_markdown(actions: Sequence[Action], first: Sequence[str] = ()) -> str:
    """A table for each place, starting with the places in `first`."""
    sections = []
    for place in dict.fromkeys([*first, *(action.place for action in actions)]):
        rows = [_row(action) for action in actions if action.place == place]
        head = [f"## {place}\n", "| Key | Action | Name |", "|---|---|---|"]
        sections.append("\n".join(head + rows))
    return "\n\n".join(sections) + "\n"


def _row(action: Action) -> str:
    spans = ("`` ` ``" if shown == "`" else f"`{shown}`" for shown in action.shown_keys)
    keys = " ".join(spans).replace("|", "\\|")
    return f"| {keys or 'palette'} | {action.title} | {action.name} |"
