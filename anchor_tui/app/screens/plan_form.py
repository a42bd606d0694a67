"""The form for a new or an existing plan."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, Literal, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Label, Static, TextArea

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Confirm, Dialog
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.file_names import join_paths, tracked_names
from anchor_tui.engine.plans.form import FieldError, Opened, Outdated, PlanForm, refuse_long_text
from anchor_tui.engine.plans.lanes import DRAFTS, READY
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.text import literal
from anchor_tui.widgets.bars import KeyBar, KeyHint
from anchor_tui.widgets.form_fields import (
    Choice,
    CommandField,
    DependenciesField,
    FilesField,
    ListField,
    Offers,
    PlanText,
)
from anchor_tui.widgets.lines import Span

Then = Literal["stay", "ready", "run", "editor"]

_WIDE, _SHORT = 140, 22
_PLACEHOLDER = "What needs doing? Type it, or paste an issue. The first line is the title."
_LABELS = {
    "files": "Files",
    "check": "Check",
    "depends_on": "Depends on",
    "priority": "Priority",
    "is_bug": "Kind",
    "is_private": "Sharing",
}
_PRIORITIES = {"P1": "runs first", "P2": "", "P3": "runs last"}
_KINDS = {"feature": "", "bug": "runs before features"}
_PRIVACY = {"private": "kept out of git", "shared": "for you to commit"}


class Saved(NamedTuple):
    rel: str
    then: Then
    news: str


# It returns None if the person thought better of it.
Save = Callable[[Opened, PlanForm, Then], Awaitable[Saved | None]]


class PlanFormScreen(Dialog[Saved]):
    CSS_PATH = "../../styles/plan_form.tcss"
    AUTO_FOCUS = "PlanText"
    # Every terminal sends these, and neither tmux nor screen takes them. Textual turns off flow
    # control, so Ctrl+S arrives too.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save('stay')", priority=True),
        Binding("ctrl+g", "save('ready')", priority=True),
        Binding("ctrl+r", "save('run')", priority=True),
        Binding("ctrl+o", "save('editor')", priority=True),
        Binding("tab", "tab"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("enter", "enter"),
    ]

    def __init__(self, host: BaseApp, opened: Opened, others: Sequence[Plan], save: Save) -> None:
        plan, form = opened.plan, opened.form
        self._save_keys = _save_keys(plan)
        title = f"Edit {plan.titled} · {plan.lane}" if plan else "New plan"
        super().__init__(title, *self._save_keys.values())
        self._host, self._opened, self._save, self._is_saving = host, opened, save, False
        self._text = PlanText(form.text, _PLACEHOLDER)
        self._files = FilesField(join_paths(form.files), "any; or name those that it may change")
        self._check = CommandField(form.check, "optional: a command that fails until it is done")
        self._waits = DependenciesField(form.depends_on, others)
        self._priority = Choice(_PRIORITIES, form.priority)
        self._kind = Choice(_KINDS, "bug" if form.is_bug else "feature")
        self._privacy = Choice(_PRIVACY, "private" if form.is_private else "shared")
        fields = self._files, self._check, self._waits, self._priority, self._kind, self._privacy
        self._fields: dict[str, Widget] = {"text": self._text}
        self._fields |= zip(_LABELS, fields, strict=True)
        self._labels = {name: Label(label) for name, label in _LABELS.items()}
        self._remarks = {name: Static(classes="remark") for name in self._fields}
        listed: list[ListField] = [self._files, self._waits]
        self._offers = {field: Offers(field.IF_EMPTY) for field in listed}
        self._field_keys = KeyBar()
        self._field_keys.id = "field-keys"
        self._errors: dict[str, str] = {}
        # A field may show a value otherwise than the file has it. That is no change.
        self._first, self._untouched = form, self._typed()

    def body(self) -> ComposeResult:
        with Container(id="writing"):
            yield Vertical(self._text, self._remarks["text"], id="text-side")
            with Vertical(id="fields"):
                for name, label in self._labels.items():
                    field = self._fields[name]
                    if why := self._opened.fixed.get(name):
                        value = f"{field.value}: " if isinstance(field, Choice) else ""
                        field = Static(Content(literal(value + why)), classes="fixed")
                    yield Horizontal(label, field, classes="row")
                    yield self._remarks[name]
                    if isinstance(field, ListField):
                        yield self._offers[field]
        yield self._field_keys

    def on_mount(self) -> None:
        self._update()
        self.run_worker(self._list_files(), group="files")

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= _WIDE, "-wide")
        self.set_class(event.size.height < _SHORT, "-short")

    def on_descendant_focus(self) -> None:
        self._update()

    def on_input_changed(self, message: Input.Changed) -> None:
        self._errors = {n: e for n, e in self._errors.items() if self._fields[n] != message.input}
        self._update()

    def on_text_area_changed(self, message: TextArea.Changed) -> None:
        had_error = self._errors.pop("text", None)
        try:
            refuse_long_text(message.text_area.text)
        except FieldError as error:
            self._errors["text"] = str(error)
        if had_error != self._errors.get("text"):
            self._update()

    def on_input_submitted(self) -> None:
        self.action_enter()

    def action_enter(self) -> None:
        if not self._pick():
            self.focus_next()

    def action_tab(self) -> None:
        field = self.focused
        if not (isinstance(field, ListField) and field.is_unfinished and self._pick()):
            self.focus_next()

    def action_move(self, step: int) -> None:
        if isinstance(self.focused, ListField) and self._offers[self.focused].selected:
            self._offers[self.focused].move(step)
        elif step > 0:
            self.focus_next()
        else:
            self.focus_previous()

    def action_save(self, then: Then) -> None:
        if (then == "editor" or then in self._save_keys) and not self._is_saving:
            self._is_saving = True
            # Keys typed meanwhile wait, since they are meant for whatever comes after the form.
            self._host.attempt(self._try_to_save(then), takes_text=True)

    async def action_dismiss(self, result: Saved | None = None) -> None:
        if self._is_saving:
            return
        if self._typed() == self._untouched:
            self.dismiss()
        else:
            self._host.attempt(self._leave_if_agreed(), takes_text=True)

    async def _leave_if_agreed(self) -> None:
        question = "What you typed is not saved. Esc goes back to it."
        if await self.app.push_screen_wait(Confirm("Throw it away?", question, "throw it away")):
            self.dismiss()

    async def _try_to_save(self, then: Then) -> None:
        try:
            if self._waits.is_unfinished:
                raise FieldError("depends_on", "Pick a plan with Enter, or clear this search.")
            saved = await self._save(self._opened, self._form(), then)
        except (AnchorError, OSError) as error:
            self._show_error(error)
            return
        finally:
            self._is_saving = False
        if saved:
            self.dismiss(saved)

    def _show_error(self, error: Exception) -> None:
        name, text = "text", explain(error).replace(self._host.live.project.path(""), "")
        if isinstance(error, Outdated):
            self._opened = error.opened
        if isinstance(error, FieldError):
            name = error.field
            if error.needs_editor and self._opened.plan:
                text += " Undo that here; Ctrl+O opens the file."
        self._errors = {name: text}
        if self._fields[name].is_attached:
            self.set_focus(self._fields[name])
        self._update()

    def _typed(self) -> PlanForm:
        return PlanForm(
            text=self._text.text,
            files=self._files.paths,
            check=self._check.value,
            depends_on=tuple(self._waits.chosen.values()),
            priority=self._priority.value,
            is_bug=self._kind.value == "bug",
            is_private=self._privacy.value == "private",
        )

    def _form(self) -> PlanForm:
        values = zip(self._typed(), self._untouched, self._first, strict=True)
        return PlanForm._make(first if now == shown else now for now, shown, first in values)

    async def _list_files(self) -> None:
        self._files.names = await asyncio.to_thread(tracked_names, self._host.live.project.root)
        self._update()

    def _pick(self) -> bool:
        field = self.focused
        if not isinstance(field, ListField):
            return False
        self._update()  # A key typed ahead must pick from the list for what is typed now.
        if (offer := self._offers[field].selected) is None:
            return False
        field.pick(offer)
        self._update()
        return True

    def _update(self) -> None:
        for name, field in self._fields.items():
            text, tone = self._remark(name, field)
            remark = self._remarks[name]
            remark.set_classes(f"remark -{tone}").update(Content(literal(text)))
            remark.display = bool(text)
        for name, label in self._labels.items():
            label.set_class(self._fields[name] is self.focused, "-focused")
        for listed, offers in self._offers.items():
            offers.display = listed is self.focused
            if offers.display:
                offers.show_offers(listed.offers())
        editor = KeyHint("Ctrl+O", "save and open in $EDITOR", "save('editor')")
        self._field_keys.show_hints([*self._keys_of(self.focused), editor])

    def _remark(self, name: str, field: Widget) -> Span:
        if name in self._errors:
            return self._errors[name], "bad"
        if isinstance(field, ListField) and name not in self._opened.fixed:
            return field.summary()
        kept = self._opened.kept if name == "text" else ""
        return kept and f"Also in the file, and kept: {kept}", "muted"

    def _keys_of(self, field: Widget | None) -> list[KeyHint]:
        following = KeyHint("Tab", "next", "tab")
        if isinstance(field, Choice):
            return [following, KeyHint("← →", "choose", "focused.cycle")]
        if not (isinstance(field, ListField) and self._offers[field].selected):
            return [following]
        move = KeyHint("↑ ↓", "list", "move(1)")
        if field.is_unfinished:
            return [KeyHint("Tab Enter", field.VERB, "enter"), move]
        return [following, KeyHint("Enter", field.VERB, "enter"), move]


def _save_keys(plan: Plan | None) -> dict[Then, KeyHint]:
    lane = plan.lane if plan else DRAFTS
    keys: dict[Then, KeyHint] = {}
    keys["stay"] = KeyHint("Ctrl+S", "save" if plan else "save draft", "save('stay')")
    if lane == DRAFTS:
        keys["ready"] = KeyHint("Ctrl+G", "make ready", "save('ready')")
    if lane in (DRAFTS, *READY):
        keys["run"] = KeyHint("Ctrl+R", "save and run", "save('run')")
    return keys
