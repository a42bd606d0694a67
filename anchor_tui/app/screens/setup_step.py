"""What each step of the setup has."""

from collections.abc import Callable, Coroutine
from typing import Any, cast

from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Input, Label

from anchor_tui.app.base import BaseApp
from anchor_tui.widgets.bars import KeyHint

Go = Callable[[int], Coroutine[Any, Any, None]]


class Step(Vertical):
    """`go` shows the step with that number."""

    class Changed(Message):
        """Other keys apply now."""

    def __init__(self, go: Go) -> None:
        super().__init__()
        self.go = go

    @property
    def host(self) -> BaseApp:
        return cast(BaseApp, self.app)

    @property
    def is_typing(self) -> bool:
        return isinstance(self.screen.focused, Input)

    async def prepare(self, *, is_returning: bool) -> bool:
        """Read what the step shows. Return True if there is nothing to ask."""
        return False

    def enter(self) -> None:
        """Draw, and take the focus."""
        raise NotImplementedError

    def resume(self) -> None:
        """Called when a dialog or the device wizard has closed."""

    def key_hints(self) -> list[KeyHint]:
        raise NotImplementedError


def text_field(placeholder: str, value: str = "") -> Input:
    field = Input(value, placeholder, compact=True, select_on_focus=False)
    field.cursor_blink = False
    return field


def field_row(label: str, field: Input) -> Horizontal:
    return Horizontal(Label(label), field, classes="field")
