"""Gives a screen the user's keys. Textual's `BINDINGS` are fixed when their class is made."""

from collections.abc import Iterable

from textual.binding import BindingsMap
from textual.dom import DOMNode

from anchor_tui.keys.actions import Action
from anchor_tui.widgets.bars import KeyHint


def bind(screen: DOMNode, actions: Iterable[Action], target: str = "", first: bool = False) -> None:
    """The actions' keys do `target`, if given. With `first` they win over the screen's own."""
    keys = BindingsMap((key, target or a.target) for a in actions for key in a.keys.split())
    screen._bindings = BindingsMap.merge(
        [keys, screen._bindings] if first else [screen._bindings, keys]
    )


def hints(actions: Iterable[Action], target: str = "") -> list[KeyHint]:
    return [
        KeyHint(action.shown_keys[0], action.label, target or action.target)
        for action in actions
        if action.label and action.keys
    ]
