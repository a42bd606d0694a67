"""The actions with this user's keys. A faulty line of the keys file is reported and skipped."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.project import user_dir
from anchor_tui.engine.text import did_you_mean, one_line
from anchor_tui.keys.actions import ACTIONS, KEY_LABELS, MOVING, PAGES, Action, key_label

_NAMES = [action.name for action in ACTIONS]
# These must have a key, because the palette cannot replace them.
_NEED_A_KEY = {"command_palette", *(action.name for action in ACTIONS if action.place == MOVING)}
_NAMED_KEY = re.compile(
    r"enter|escape|space|backspace|comma|(shift\+)?tab|f[1-9]|f1[0-2]|ctrl\+[a-z]"
    r"|(ctrl\+|shift\+)?(up|down|left|right|home|end|pageup|pagedown|insert|delete)"
)
_SENT_AS = {"ctrl+h": "Backspace", "ctrl+i": "Tab", "ctrl+m": "Enter"}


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

    return Keymap(*remapped(path))


def actions_in(*places: str) -> list[Action]:
    return [action for action in keymap().actions if action.place in places]


def action_named(name: str) -> Action:
    return next(action for action in keymap().actions if action.name == name)


def key(name: str) -> str:
    """Return the key to press for an action: its first key, or else the palette's key."""
    return next(iter(action_named(name).shown_keys), "") or key("command_palette")


def with_keys(template: str) -> str:
    """Fill in keys, as in `Press {run}.`

    Use this only on our own text, since a user's may contain braces.
    """
    return template.format_map(_Keys())


class _Keys:
    def __getitem__(self, name: str) -> str:
        return key(name)


def keys_as_markdown(actions: Sequence[Action], first: Sequence[str] = ()) -> str:
    """Return a markdown table of keys for each page and pane, starting with those in `first`."""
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


_SPELLINGS = {label.lower(): key for key, label in KEY_LABELS.items()} | {
    " ": "space",
    "return": "enter",
    "del": "delete",
}


def remapped(path: str) -> tuple[list[Action], list[str]]:
    """Apply the user's keys file. Return every action with its keys, and the file's problems."""
    from anchor_tui.engine.yamlfile import read_yaml  # Slow, and most users have no keys file.

    try:
        given = read_yaml(path) or {}
    except UnreadableFile as error:
        return list(ACTIONS), [f"{error.cause}. A key that is a symbol goes in quotes."]
    except OSError as error:
        return list(ACTIONS), [str(error.strerror)]
    if not isinstance(given, dict):
        return list(ACTIONS), ["expected lines such as `run: ctrl+r`"]
    remapped_keys, faults = {}, []
    for name, keys in given.items():
        try:
            remapped_keys[name] = _keys(str(name), keys)
        except ValueError as error:
            faults.append(one_line(f"{name}: {error}"))
    # Repeat, because dropping a remapping restores its default key, which may clash in turn.
    while clash := next(_clashes(remapped_keys), None):
        name, fault = clash
        del remapped_keys[name]
        faults.append(f"{name}: {fault}")
    return _applied(remapped_keys), faults


def _keys(name: str, given: object) -> str:
    if name not in _NAMES:
        raise ValueError(f"no such action{did_you_mean(name, _NAMES)}")
    if given == [] and name in _NEED_A_KEY:
        raise ValueError("this action needs a key")
    return " ".join(dict.fromkeys(map(_key, given if isinstance(given, list) else [given])))


def _key(given: object) -> str:
    if type(given) not in (str, int) or given == "":
        raise ValueError("expected a key, a list of keys or []; put a symbol in quotes")
    typed = str(given)
    if len(typed) == 1 and typed.isprintable():
        return _SPELLINGS.get(typed, typed)
    name = "+".join(_SPELLINGS.get(part, part) for part in re.split("[-+]", typed.lower()))
    if re.fullmatch(r"shift\+[a-z]", name):
        return name[-1].upper()
    if name in _SENT_AS:
        raise ValueError(f"terminals send {typed} as {_SENT_AS[name]}; choose another key")
    if not _NAMED_KEY.fullmatch(name):
        raise ValueError(f"no key is called {typed}; write one like x, ctrl+x, f5 or [x, enter]")
    return name


def _applied(remapped_keys: Mapping[str, str]) -> list[Action]:
    """A user's key replaces a default that it clashes with, so a new default breaks no file."""
    chosen = [a._replace(keys=remapped_keys[a.name]) for a in ACTIONS if a.name in remapped_keys]

    def applied(action: Action) -> Action:
        if action.name in remapped_keys:
            return action._replace(keys=remapped_keys[action.name])
        rivals = (other for other in chosen if set(other.pages) & set(action.pages))
        taken = {key for other in rivals for key in other.keys.split()}
        left = " ".join(key for key in action.keys.split() if key not in taken)
        return action._replace(keys=left) if left or action.name not in _NEED_A_KEY else action

    return list(map(applied, ACTIONS))


def _clashes(remapped_keys: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Return each remapping to a key that another action uses on the same page."""
    actions = _applied(remapped_keys)
    for page in PAGES:
        owners: dict[str, str] = {}
        here = (action for action in actions if page in action.pages)
        for action in sorted(here, key=lambda action: action.name in remapped_keys):
            for key in action.keys.split():
                if (owner := owners.setdefault(key, action.name)) != action.name:
                    taken = f"{key_label(key)} is also the key of {owner} on the {page} page"
                    yield action.name, f"{taken}; give one of them another"
