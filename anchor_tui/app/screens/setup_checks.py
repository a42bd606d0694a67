"""The setup's third step: show the project's commands, try them, and save those that work."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from anchor_tui.app.plan_commands import in_own_loop
from anchor_tui.app.screens.dialogs import Dialog
from anchor_tui.app.screens.setup_model import ModelStep
from anchor_tui.app.screens.setup_step import Go, Step, field_row, text_field
from anchor_tui.engine.config import SETTINGS_FILE
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.suggestions import COMMAND_SETTINGS, Suggestion, suggest_commands
from anchor_tui.keys.actions import key_label
from anchor_tui.widgets import setup as view
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.device import Sheet, labelled
from anchor_tui.widgets.lines import BLANK, Line, Span, wrapped

if TYPE_CHECKING:
    from anchor_tui.engine.doctor.trial import Trial

_REDRAW_SECONDS = 0.2
_KEYS = {
    "try": "y",
    "go_on": "enter",
    "edit": "e",
    "save": "w",
    "skip": "s",
    "cancel": "x",
    "back": "escape",
}
# For each state: what to tell the person, and the actions that apply, with their labels.
_STATES: dict[str, tuple[str, dict[str, str]]] = {
    "none": (
        "No test command was found. Press e to type one. Without one, only a plan's own check"
        " can verify its work.",
        {"edit": "type one", "go_on": "go on without", "back": "back"},
    ),
    "untried": (
        "Press y for a trial, as a run would do it: in a worktree, in the sandbox."
        " Nothing has been run yet.",
        {"try": "try", "edit": "edit", "save": "save untried", "skip": "skip", "back": "back"},
    ),
    "trying": (
        "You need not wait: Enter goes on to your first plan while this runs.",
        {"go_on": "go on", "cancel": "cancel"},
    ),
    "works": (
        f"Saved in {SETTINGS_FILE}. Enter goes on to your first plan.",
        {"go_on": "go on", "edit": "edit", "try": "try again", "back": "back"},
    ),
    "broken": (
        "A command marked ✗ would stop every run, so it was not saved. Mend the cause and press y,"
        " or press e to change it.",
        {"try": "try again", "edit": "edit", "go_on": "go on without", "save": "save anyway"},
    ),
}


class CommandsForm(Dialog[dict[str, str]]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]

    def __init__(self, commands: Mapping[str, str]) -> None:
        keys = KeyHint("Enter", "done", "focused.submit"), KeyHint("Tab", "next", "app.focus_next")
        super().__init__("The project's commands", *keys)
        self._fields = {
            name: text_field(view.PURPOSES[name], commands.get(name, ""))
            for name in reversed(COMMAND_SETTINGS)
        }

    def body(self) -> ComposeResult:
        yield from (field_row(name, field) for name, field in self._fields.items())
        yield Static("Any may be empty. Only `setup` has the network.", classes="hint")

    def on_input_submitted(self) -> None:
        typed = {name: self._fields[name].value.strip() for name in COMMAND_SETTINGS}
        self.dismiss({name: command for name, command in typed.items() if command})


class ChecksStep(Step):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"do('{name}')") for name, key in _KEYS.items()
    ]

    def __init__(self, go: Go, model: ModelStep) -> None:
        super().__init__(go)
        self._model = model
        self._commands: dict[str, str] = {}
        self._found: dict[str, Suggestion] | None = None
        self._saved: dict[str, str] = {}  # what the settings held at first
        self._trial: Trial | None = None
        self._is_trying = self._has_left = False
        self._fault = ""
        self._sheet, self._output = Sheet("commands"), Sheet("output", follows=True)

    def compose(self) -> ComposeResult:
        yield from (self._sheet, self._output)

    async def prepare(self, *, is_returning: bool) -> bool:
        if self._found is None:
            await asyncio.to_thread(self._read)
        return False

    def _read(self) -> None:
        from anchor_tui.engine.doctor.trial import saved_commands  # slow, so done here

        project = self.host.live.project
        try:
            self._saved = saved_commands(project)
        except AnchorError as error:
            self._fault = explain(error)
        # Settings that name a command are somebody's choice, and need no additions.
        saved = {name: Suggestion(command, SETTINGS_FILE) for name, command in self._saved.items()}
        self._found = saved or suggest_commands(project)
        self._commands = {name: found.command for name, found in self._found.items()}

    def enter(self) -> None:
        self._draw()
        self.screen.set_focus(self._sheet)

    @property
    def _state(self) -> str:
        findings = self._trial.findings.values() if self._trial else ()
        if self._is_trying:
            return "trying"
        if any(finding.state == "broken" for finding in findings):
            return "broken"
        if not self._commands:
            return "none"
        return "works" if len(findings) == len(self._commands) else "untried"

    def key_hints(self) -> list[KeyHint]:
        return [
            KeyHint(key_label(_KEYS[name]), label, f"step(\"do('{name}')\")")
            for name, label in _STATES[self._state][1].items()
        ]

    def action_do(self, name: str) -> None:
        offered = _STATES[self._state][1]
        if name == "back" and self._state == "trying":
            name = "cancel"
        if name not in offered and name != "back":
            keys = ", ".join(
                f"{key_label(_KEYS[each])} ({label})" for each, label in offered.items()
            )
            self.notify(f"Press {keys}.")
        elif name == "try":
            self._is_trying = True
            # Not `attempt`: keys would wait for it. It is the app's, since it outlives the setup.
            self.app.run_worker(self._try(), group="setup")
        elif name == "cancel" and self._trial:
            self._trial.cancel()
        elif name == "edit":
            self.host.attempt(self._edit(), takes_text=True)
        elif name == "back":
            self.host.attempt(self.go(view.MODEL))
        elif name in ("go_on", "skip", "save"):
            self.host.attempt(self._go_on(saving=name == "save"), takes_text=True)

    async def _edit(self) -> None:
        typed = await self.app.push_screen_wait(CommandsForm(self._commands))
        if typed is not None and typed != self._commands:
            self._commands, self._trial, self._fault = typed, None, ""
            if not typed:  # There is nothing to try, so no trial will save this.
                await self._save()
            self._draw()

    async def _save(self) -> None:
        from anchor_tui.engine.doctor.trial import save_commands

        await asyncio.to_thread(save_commands, self.host.live.project, self._commands)

    async def _go_on(self, *, saving: bool) -> None:
        if saving:
            await self._save()
        if not self._has_left:
            self._has_left = True
            await self.go(view.FIRST_TASK)

    async def _try(self) -> None:
        from anchor_tui.engine.doctor.trial import Trial

        self._trial = trial = Trial(self.host.live.project, self._commands)
        self._fault = ""
        self._draw()
        redrawing = self.set_interval(_REDRAW_SECONDS, self._draw)
        try:
            # The project's own settings may widen the sandbox.
            if await self.host.have_consent():
                await in_own_loop(trial.run())
        except (AnchorError, OSError) as error:
            self._fault = explain(error)
        redrawing.stop()
        self._is_trying = False
        self._draw()
        if self._has_left:
            self._report(trial)

    def _report(self, trial: "Trial") -> None:
        """Tell a person who has gone on how the trial ended."""
        news = [f"`{trial.commands[name]}` {found.text}" for name, found in trial.findings.items()]
        if self._fault or self._state == "broken":
            remedy = f"What does not work was not saved; you can set it in {SETTINGS_FILE}."
            text = " ".join(filter(None, [*news, self._fault, remedy]))
            self.host.notify(text, severity="warning", timeout=30)
        else:
            self.host.notify(" ".join(news), timeout=8)

    def _draw(self) -> None:
        if self._has_left:
            current = self._trial.current if self._trial and self._is_trying else None
            text = f"◐ Trying `{self._commands[current]}`" if current else ""
            if text != self.host.banners.get("trial", ("",))[0]:
                self.host.show_banner("trial", text, "busy")
            return
        self._sheet.show_drawing("How is the work checked?", self._sheet_lines)
        self._output.show_drawing("Output", self._output_lines)
        self.post_message(self.Changed())

    def _sheet_lines(self, width: int) -> list[Line]:
        summary, tone = self._model.summary
        notes = {name: self._note(name) for name in self._commands}
        fault = self._fault.replace(self.host.live.project.path(""), "")
        advice = _STATES[self._state][0]
        if self._state == "broken" and self._commands == self._saved:
            advice = "A command marked ✗ stops every run. Mend the cause, or press e to change it."
        return [
            *labelled("Model", summary, width, tone),
            BLANK,
            *view.command_lines(self._commands, notes, width),
            *(labelled("", f"✗ {fault}", width, "bad") if fault else []),
            *([BLANK] if notes or fault else []),
            *wrapped(advice, width, "strong"),
        ]

    def _note(self, name: str) -> Span:
        if self._trial and (finding := self._trial.findings.get(name)):
            return view.finding_span(finding)
        if self._trial and self._is_trying:
            return ("◐ running…", "busy") if name == self._trial.current else ("○ next", "muted")
        found = (self._found or {}).get(name)
        source = f"from {found.source}; " if found and found.command == self._commands[name] else ""
        return f"○ {source}{view.PURPOSES[name]}", "muted"

    def _output_lines(self, width: int) -> list[Line]:
        rows = list(self._trial.log) if self._trial else ["The commands' output will appear here."]
        return [line for row in rows for line in wrapped(row, width)]
