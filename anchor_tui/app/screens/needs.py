"""The "needs you" list, and the dialog that answers a question."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from anchor_tui.app.keyboard import also_does
from anchor_tui.app.live import Live
from anchor_tui.app.screens.dialogs import Ask, Dialog, browsing
from anchor_tui.engine.plans.inbox import Need
from anchor_tui.engine.plans.model import Plan
from anchor_tui.keys.keymap import key
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.bars import KeyBar, KeyHint
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.table import Column, Table

# For each kind: its mark, its tone, and what Enter does.
_LOOKS: dict[str, tuple[str, Tone, str]] = {
    "question": ("?", "warn", "answer"),
    "failed": ("✗", "bad", "go to it"),
    "stale": ("▲", "bad", "go to it"),
    "review": ("●", "info", "review"),
    "blocked": ("■", "muted", "go to it"),
}
_EMPTY = "Nothing needs you. Questions, failed runs, stale leases and reviews gather here."


class NeedsYou(Dialog[Need]):
    """The list of what needs a person. It updates with the board while it is open."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose"),
        also_does("grant", "grant"),
        *browsing("needs_you"),
    ]

    def __init__(self, live: Live) -> None:
        super().__init__("Needs you", leave="back")
        self._live = live
        self._needs: dict[str, Need] = {}
        self._table = Table("", [Column("Needs"), Column("Plan", most=24), Column("Why")])
        self._detail = Static(classes="detail")

    def body(self) -> ComposeResult:
        yield self._table
        yield self._detail

    def on_mount(self) -> None:
        self._live.changed.subscribe(self, self._hear, immediate=True)
        self._hear("board")

    def on_table_selected(self) -> None:
        need = self._needs.get(self._table.selected or "")
        self._detail.update(Content(need.detail if need else ""))
        enter = [KeyHint("Enter", _LOOKS[need.kind][2], "choose")] if need else []
        if need and need.plan.files_asked_for:
            enter.append(KeyHint(key("grant"), "allow the files", "grant"))
        self.query_one(KeyBar).show_hints([*enter, *self._hints])

    def action_choose(self) -> None:
        if need := self._needs.get(self._table.selected or ""):
            self.dismiss(need)

    def action_grant(self) -> None:
        if (need := self._needs.get(self._table.selected or "")) and need.plan.files_asked_for:
            self.dismiss(need._replace(kind="grant"))

    def _hear(self, topic: str) -> None:
        if topic != "board":
            return
        self._needs = {need.plan.rel: need for need in self._live.needs}
        self._table.show_rows({rel: _row(need) for rel, need in self._needs.items()}, _EMPTY)
        self.on_table_selected()


def _row(need: Need) -> list[Span]:
    mark, tone, _ = _LOOKS[need.kind]
    return [(f"{mark} {need.word}", tone), (need.plan.slug, "plain"), (need.detail, "muted")]


class AnswerDialog(Ask):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll_question(-1)"),
        Binding("down", "scroll_question(1)"),
    ]

    def __init__(self, plan: Plan) -> None:
        hint = "It goes under Decisions, where runs read it. The plan is then ready."
        if plan.files_asked_for:
            hint += " Start with yes to allow the files, or no to refuse them."
        super().__init__(f"Answer {plan.slug}", "Your answer", "answer", hint)
        question = Static(Content(plan.parked_for or "It was parked with no question."))
        self._question = VerticalScroll(question, can_focus=False)

    def body(self) -> ComposeResult:
        yield self._question
        yield from super().body()

    def action_scroll_question(self, rows: int) -> None:
        self._question.scroll_relative(y=rows, animate=False)
