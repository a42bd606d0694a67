"""Small questions. Each gives None, or False, when it is dismissed with Esc."""

from collections.abc import Mapping
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from anchor_tui.app.binding import bind
from anchor_tui.engine.text import literal, one_line
from anchor_tui.keys.actions import MOVING
from anchor_tui.keys.keymap import (
    action_named,
    actions_in,
)
from anchor_tui.widgets.bars import KeyBar, KeyHint

_Answer = TypeVar("_Answer")


class Dialog(ModalScreen[_Answer | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "dismiss")]

    def __init__(self, title: str, *hints: KeyHint, leave: str = "cancel") -> None:
        super().__init__()
        self._heading = title
        self._hints = [*hints, KeyHint("Esc", leave, "dismiss")]

    def browse(self, *openers: str) -> None:
        """The moving keys work here, and the key that quits or that opened the dialog closes it."""
        bind(self, actions_in(MOVING))
        bind(self, map(action_named, ("quit", *openers)), "dismiss")

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = Content(one_line(self._heading))
            yield from self.body()
            yield KeyBar(self._hints)


def scroll_hint() -> KeyHint:
    down, up = (action_named(way).shown_keys[-1] for way in ("down", "up"))
    return KeyHint(f"{down} {up}", "scroll", "focused.page_down")


class Ask(Dialog[str]):
    """One line of text."""

    def __init__(self, title: str, placeholder: str, verb: str, hint: str = "") -> None:
        super().__init__(title, KeyHint("Enter", verb, "focused.submit"))
        self._placeholder, self._hint = placeholder, hint

    def body(self) -> ComposeResult:
        field = Input(placeholder=self._placeholder, compact=True)
        field.cursor_blink = False
        yield field
        if self._hint:
            yield Static(Content(literal(self._hint)), classes="hint")

    def on_input_submitted(self, message: Input.Submitted) -> None:
        if answer := message.value.strip():
            self.dismiss(answer)


class Choose(Dialog[str]):
    """One of some names, each with a few words about it."""

    def __init__(
        self, title: str, choices: Mapping[str, str], cause: str = "", current: str | None = None
    ) -> None:
        super().__init__(title, KeyHint("Enter", "choose", "focused.select"))
        self._choices, self._cause, self._current = choices, cause, current
        for way in ("up", "down"):
            bind(self, [action_named(way)], f"focused.cursor_{way}")

    def body(self) -> ComposeResult:
        pad = max(map(len, self._choices))
        options = [
            Option(Content(one_line(name).ljust(pad + 2) + one_line(about)), id=name)
            for name, about in self._choices.items()
        ]
        if self._cause:
            yield Static(Content(literal(self._cause)))
        yield OptionList(*options, compact=True)

    def on_mount(self) -> None:
        if self._current and self._current in self._choices:
            self.query_one(OptionList).highlighted = list(self._choices).index(self._current)

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        self.dismiss(message.option_id)


class Notice(Dialog[bool]):
    def __init__(self, title: str, text: str, *hints: KeyHint, leave: str = "go on") -> None:
        super().__init__(title, *hints, leave=leave)
        self._text = text

    def body(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(Content(literal(self._text)))


class Confirm(Notice):
    """Enter is no answer here, so that a key typed ahead cannot agree to anything."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss")]

    def __init__(self, title: str, question: str, verb: str) -> None:
        super().__init__(title, question, KeyHint("y", verb, "dismiss(True)"), leave="cancel")
