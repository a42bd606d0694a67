"""A dialog for text of several lines, which is saved as it is typed."""

import asyncio
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static, TextArea

from anchor_tui.app.screens.dialogs import Confirm, Dialog
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.text import literal
from anchor_tui.widgets.bars import KeyHint


class WritingDialog(Dialog[str]):
    """Its result is the key's answer, such as `done`. It does not close on text that is unsaved."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "finish('done')", priority=True),
        Binding("ctrl+j,shift+enter,alt+enter", "new_line", priority=True),
    ]

    def __init__(
        self,
        title: str,
        text: str,
        save: Callable[[str], object],
        *hints: KeyHint,
        placeholder: str,
        hint: str,
        quote: Sequence[str] = (),
        leave: str = "close",
    ) -> None:
        """`save` is called in a thread, and may raise AnchorError."""
        new_line = KeyHint("Ctrl+J", "new line", "new_line")
        super().__init__(title, *hints, new_line, leave=leave)
        self.text = text  # as last saved
        self._save, self._hint, self._quote = save, hint, quote
        self._saving = asyncio.Lock()
        self._remark = Static(Content(literal(hint)), classes="hint")
        self._field = TextArea(
            text, placeholder=placeholder, compact=True, highlight_cursor_line=False
        )
        self._field.cursor_blink = False

    def body(self) -> ComposeResult:
        if self._quote:
            yield Static(Content(literal("\n".join(self._quote))), classes="quote")
        yield self._field
        yield self._remark

    def on_mount(self) -> None:
        self._field.move_cursor(self._field.document.end)

    def on_text_area_changed(self) -> None:
        # The app's worker, so that closing the dialog cannot leave a save half awaited.
        self.app.run_worker(self._keep(), group="writing")

    def action_new_line(self) -> None:
        self._field.insert("\n")

    async def action_finish(self, answer: str) -> None:
        if await self._keep() and self.is_current:
            self.dismiss(answer)

    async def action_leave(self) -> None:
        if not await self._keep():
            question = Confirm("Close it?", "What could not be saved will be lost.", "close")
            self.app.push_screen(question, self._close_if)
        elif self.is_current:
            self.dismiss()

    def _close_if(self, is_agreed: bool | str | None) -> None:
        if is_agreed:
            self.dismiss()

    async def _keep(self) -> bool:
        """Save the text, and return whether that worked."""
        async with self._saving:
            text, fault = self._field.text.strip(), ""
            try:
                if text != self.text:
                    await asyncio.to_thread(self._save, text)
                    self.text = text
            except (AnchorError, OSError) as error:
                fault = f"Not saved: {explain(error)}"
            if fault or self._remark.has_class("fault"):
                self._remark.update(Content(literal(fault or self._hint)))
                self._remark.set_classes("fault" if fault else "hint")
            return not fault
