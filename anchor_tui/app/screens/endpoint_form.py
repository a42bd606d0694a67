"""The form that adds an endpoint from its URL, or changes one."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Label, Static

from anchor_tui.app.plan_commands import in_own_loop
from anchor_tui.app.screens.dialogs import Choose, Dialog
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet import editing
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import count, literal
from anchor_tui.widgets.bars import KeyHint

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.examination import Examined

_FIELDS = {
    "base_url": ("Base URL", "such as 127.0.0.1:8080; this is enough"),
    "name": ("Name", "after its model"),
    "model": ("Model", "as the server says"),
    "tier": ("Tier", "executor; or swarm, executor-heavy, reasoner, frontier"),
    "slots": ("Slots", "how many requests to send at once"),
    "max_context": ("Context", "as the server says; or fewer tokens"),
    "tools": ("Tools", "as its test showed; or true, or false"),
    "api_key_env": ("Key from", "optional: a variable's name, not the key"),
}


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value or "")


class EndpointForm(Dialog[str]):
    """Its result says what was done."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]

    def __init__(
        self, project: Project, registry: str | None, old: Endpoint | None = None, url: str = ""
    ) -> None:
        submit = KeyHint("Enter", "save" if old else "add", "focused.submit")
        title = f"Change {old.name}" if old else "Add an endpoint"
        super().__init__(title, submit, KeyHint("Tab", "next", "app.focus_next"))
        self._project, self._registry, self._old = project, registry, old
        values = {**vars(old.quirks), **vars(old)} if old else {"base_url": url}
        self._before = {name: _as_typed(values.get(name)) for name in _FIELDS}
        self._inputs: dict[str, Input] = {}
        self._status, self._is_saving = Static(), False

    def body(self) -> ComposeResult:
        for name, (label, placeholder) in _FIELDS.items():
            field = self._inputs[name] = Input(self._before[name], placeholder, compact=True)
            field.cursor_blink = False
            yield Horizontal(Label(label), field, classes="field")
        yield self._status

    def on_input_submitted(self) -> None:
        typed = {name: field.value.strip() for name, field in self._inputs.items()}
        if not typed["base_url"]:
            self.set_focus(self._inputs["base_url"])
        elif not self._is_saving:
            self._is_saving = True
            self._save(typed)

    @work
    async def _save(self, typed: dict[str, str]) -> None:
        try:
            done = await (self._change(self._old, typed) if self._old else self._add(typed))
        except (AnchorError, OSError) as error:
            done = None
            self._show(explain(error).replace(self._project.path(""), ""), is_fault=True)
        if done:
            self.dismiss(done)
        self._is_saving = bool(done)

    async def _add(self, typed: dict[str, str]) -> str | None:
        return await add_typed_endpoint(self.app, self._project, self._registry, typed, self._show)

    async def _change(self, old: Endpoint, typed: dict[str, str]) -> str:
        changes = {name: value for name, value in typed.items() if value != self._before[name]}
        await asyncio.to_thread(
            editing.change_endpoint, self._project, self._registry, old.name, changes
        )
        return f"Saved {typed['name']}."

    def _show(self, text: str, *, is_fault: bool = False) -> None:
        self._status.set_class(is_fault, "fault").update(Content(literal(text)))


async def add_typed_endpoint(
    app: App[Any],
    project: Project,
    registry: str | None,
    fields: Mapping[str, str],
    show: Callable[[str], None],
) -> str | None:
    """Add an endpoint from the form's fields, of which `base_url` is enough.

    Return what was done, or None if no model was chosen. `show` is told the progress.
    """
    place, typed = (project, registry), dict.fromkeys(_FIELDS, "") | dict(fields)
    name, url, model, tier = (typed.pop(key) for key in ("name", "base_url", "model", "tier"))
    endpoint = editing.typed_endpoint(name or "new", tier or "executor", url, model, typed)
    await asyncio.to_thread(editing.require_free_name, *place, name)
    show("Asking the server…")
    if not model:
        if not (chosen := await _choose_model(app, endpoint)):
            show("")
            return None
        endpoint = replace(endpoint, model=chosen)
    name = name or await asyncio.to_thread(editing.name_for, *place, endpoint.model)
    show(f"Trying a reply and a tool call on {endpoint.model}…")
    found = await in_own_loop(_examine(project, replace(endpoint, name=name), bool(typed["slots"])))
    if found.trial.cause and not model:
        raise AnchorError(f"It did not answer a request: {found.trial.cause}")
    await asyncio.to_thread(editing.add_endpoint, *place, found.endpoint)
    if found.trial.cause:
        return f"Added {name}, though it did not answer: {found.trial.cause}"
    tools = " (it called no tool, so edits come as text)" if found.uses_tools is False else ""
    context = f", {found.context:,} tokens of context" if found.context else ""
    added = f"Added {name}{tools}: {count(found.endpoint.slots, 'slot')}{context}"
    return "; ".join([added, *found.warnings]) + "."


async def _choose_model(app: App[Any], endpoint: Endpoint) -> str | None:
    async def list_models() -> list[str]:
        from anchor_tui.engine.fleet.examination import chat_models  # slow, so done here

        return await chat_models(endpoint)

    if len(models := await in_own_loop(list_models())) == 1:
        return models[0]
    return await app.push_screen_wait(Choose("Which model?", dict.fromkeys(models, "")))


async def _examine(project: Project, endpoint: Endpoint, has_slots: bool) -> "Examined":
    from anchor_tui.engine.fleet.examination import examine
    from anchor_tui.engine.journal.calls import dispatcher_for

    dispatcher = dispatcher_for(project, "fleet add", "trial", is_trial=True)
    return await examine(endpoint, dispatcher, has_slots=has_slots)
