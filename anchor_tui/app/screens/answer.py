"""The dialog that takes an answer to a question, or advice after a failure."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static, TextArea

from anchor_tui.app.screens.dialogs import Dialog
from anchor_tui.engine.plans.failures import failure_note
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.text import literal
from anchor_tui.widgets.bars import KeyHint


class AnswerDialog(Dialog[str]):
    CSS_PATH = "../../styles/answer.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", priority=True),
        Binding("ctrl+j,shift+enter,alt+enter", "new_line", priority=True),
        Binding("pageup", "scroll_question(-1)", priority=True),
        Binding("pagedown", "scroll_question(1)", priority=True),
    ]

    def __init__(self, plan: Plan, text: str = "", fault: str = "") -> None:
        """`text` and `fault` are for another go at an answer that was refused."""
        title, verb = ("Advice for", "retry") if plan.failure else ("Answer", "answer and run")
        hints = KeyHint("Enter", verb, "submit"), KeyHint("Ctrl+J", "new line", "new_line")
        super().__init__(f"{title} {plan.titled}", *hints)
        self._plan, self._fault = plan, fault
        asked = failure_note(plan).cause or plan.parked_for or "It was parked with no question."
        self._question = VerticalScroll(Static(Content(asked)), can_focus=False)
        placeholder = "What should the next run do?" if plan.failure else "Your answer"
        self._field = TextArea(
            text, placeholder=placeholder, compact=True, highlight_cursor_line=False
        )
        self._field.cursor_blink = False

    def body(self) -> ComposeResult:
        hint = "It goes under Decisions in the plan, where every run reads it."
        if self._plan.files_asked_for:
            hint += " Start with yes to allow the files, or no to refuse them."
        yield self._question
        yield self._field
        yield Static(
            Content(literal(self._fault or hint)), classes="fault" if self._fault else "hint"
        )

    def on_mount(self) -> None:
        self._field.move_cursor(self._field.document.end)

    def action_submit(self) -> None:
        if answer := self._field.text.strip():
            self.dismiss(answer)

    def action_new_line(self) -> None:
        self._field.insert("\n")

    def action_scroll_question(self, pages: int) -> None:
        self._question.scroll_relative(y=pages * self._question.size.height, animate=False)
