"""The device wizard: from a machine to a registered endpoint, in four steps."""

from functools import partial

from textual.app import ComposeResult

from anchor_tui.app.keyboard import bindings
from anchor_tui.app.screens.device_wizard import MACHINE, MODEL, REGISTER, SERVE, Wizard
from anchor_tui.app.screens.page import Page
from anchor_tui.engine.device.address import LOOPBACK
from anchor_tui.engine.device.fit import gib
from anchor_tui.engine.device.recipe import Recipe
from anchor_tui.engine.device.register import comparison
from anchor_tui.engine.fleet.editing import stanza
from anchor_tui.engine.text import count
from anchor_tui.keys.actions import DEVICE, Action
from anchor_tui.keys.keymap import (
    key,
    with_keys,
)
from anchor_tui.widgets import device as view
from anchor_tui.widgets.device import command_lines, labelled
from anchor_tui.widgets.lines import BLANK, Line, Span, wrapped
from anchor_tui.widgets.table import Table

# The steps in which each action applies. One that is not listed applies in all.
_STEPS = {
    "next_step": (MACHINE, MODEL, SERVE),
    "previous_step": (MODEL, SERVE, REGISTER),
    "type_machine": (MACHINE,),
    "open_model": (MODEL,),
    "scale_context": (MODEL,),
    "pick": (MODEL,),
    "ask('context')": (MODEL,),
    "ask('slots')": (MODEL,),
    "ask('address')": (SERVE, REGISTER),
    "ask('port')": (SERVE, REGISTER),
    "ask('name')": (SERVE, REGISTER),
    "start_server": (SERVE,),
    "copy": (SERVE, REGISTER),
    "register": (REGISTER,),
}

_STATES: dict[str | None, Span] = {
    None: ("○ not started. {start_server} starts it; it keeps running after you quit.", "plain"),
    "loading": ("◐ loading…", "busy"),
    "ready": ("● ready. {next_step} goes on to register it.", "good"),
    "ended": ("✗ ended. The log has its last words; {start_server} starts it again.", "bad"),
}


class DevicePage(Page):
    PLACE = DEVICE
    BINDINGS = bindings(DEVICE)
    AUTO_FOCUS = "#machines"

    def body(self) -> ComposeResult:
        self.wizard = Wizard(self.host, self._draw)
        self._shown_step = MACHINE
        self._steps = view.StepBar()
        self._machines = Table("Which machine will serve?", view.MACHINE_COLUMNS, id="machines")
        self._models = Table("Which model?", view.MODEL_COLUMNS)
        self._about, self._sheet = view.Sheet("about", scrolls=False), view.Sheet("sheet")
        self._server_log = view.Sheet("log", follows=True)
        yield from (self._steps, self._machines, self._models, self._about)
        yield from (self._sheet, self._server_log)

    def on_mount(self) -> None:
        self._draw()
        self.host.attempt(self.wizard.probe())

    def on_screen_resume(self) -> None:
        self.host.attempt(self.wizard.look_for_servers())

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def on_table_selected(self) -> None:
        self._draw_about()

    def update(self, topic: str) -> None:
        """Do nothing: the wizard shows no live data."""

    def offers(self, action: Action) -> bool:
        wizard = self.wizard
        can_start = wizard.can_start_here and wizard.installed and wizard.state in (None, "ended")
        conditions = {"start_server": can_start, "stop_server": bool(wizard.servers)}
        return wizard.step in _steps_of(action.call or action.name) and conditions.get(
            action.name, True
        )

    def action_next_step(self) -> None:
        wizard = self.wizard
        if wizard.step == MACHINE and (key := self._machines.selected):
            wizard.choose_machine(key)
        elif wizard.step == MODEL and (key := self._models.selected):
            self.host.attempt(wizard.choose_model(key))
        elif wizard.step == SERVE:
            wizard.go(REGISTER)
        elif wizard.step == REGISTER:
            self.notify(
                with_keys("This is the last step: {register} writes the stanza and tests it.")
            )

    def action_previous_step(self) -> None:
        if self.wizard.step == MACHINE:
            self.host.action_page("board")
        else:
            self.wizard.go(self.wizard.step - 1)

    def action_type_machine(self) -> None:
        if self._applies("type_machine"):
            self.host.attempt(self.wizard.type_machine())

    def action_open_model(self) -> None:
        if self._applies("open_model"):
            self.host.attempt(self.wizard.open_model())

    def action_scale_context(self, factor: float) -> None:
        async def scale(key: str) -> None:
            self.wizard.scale_context(self.wizard.fits[key], factor)

        if self._applies("scale_context") and (key := self._models.selected):
            self.host.attempt(scale(key))

    def action_ask(self, what: str) -> None:
        if self._applies(f"ask('{what}')"):
            self.host.attempt(self.wizard.ask(what))

    def action_pick(self, what: str) -> None:
        if self._applies("pick") and (key := self._models.selected):
            self.host.attempt(self.wizard.pick(what, self.wizard.fits[key].model))

    def action_start_server(self) -> None:
        if self._applies("start_server"):
            self.host.attempt(self.wizard.start())

    def action_stop_server(self) -> None:
        self.host.attempt(self.wizard.stop())

    def action_register(self) -> None:
        if self._applies("register"):
            self.host.attempt(self.wizard.register())

    def action_copy(self) -> None:
        if self._applies("copy") and (recipe := self.wizard.recipe):
            serving = self.wizard.step == SERVE
            self.app.copy_to_clipboard(recipe.script if serving else stanza(recipe.endpoint))
            self.notify("Copied, if the terminal allows it. `anchor-tui device` prints it too.")

    def _applies(self, name: str) -> bool:
        if self.wizard.step not in (steps := _steps_of(name)):
            self.notify(f"That key belongs to the {view.STEPS[steps[0]]} step.")
        return self.wizard.step in steps

    def _draw(self, select: str | None = None) -> None:
        wizard, step = self.wizard, self.wizard.step
        has_log = step == SERVE and wizard.can_start_here and wizard.installed
        self._machines.display, self._models.display = step == MACHINE, step == MODEL
        self._about.display, self._sheet.display = step < SERVE, step >= SERVE
        self._server_log.display = has_log
        self._sheet.set_class(has_log, "-above-log")
        if step == MACHINE:
            rows = {k: view.machine_row(m, m is wizard.probed) for k, m in wizard.machines.items()}
            self._machines.show_rows(rows, "Probing this machine…")
        elif step == MODEL:
            self._models.selected = select or self._models.selected
            width = self.size.width
            self._models.show_rows({k: view.model_row(f, width) for k, f in wizard.fits.items()})
        elif step == SERVE:
            self._sheet.show_drawing("Serve it", partial(serve_lines, wizard))
            self._server_log.show_drawing("Log", partial(log_lines, wizard))
        else:
            self._sheet.show_drawing("Register it", partial(register_lines, wizard))
        if step != self._shown_step:
            self._shown_step = step
            self.set_focus((self._machines, self._models, self._sheet, self._sheet)[step])
        self._draw_about()
        self._draw_steps()
        self.update_keys()

    def _draw_about(self) -> None:
        wizard = self.wizard
        if wizard.step == MODEL and (fit := wizard.fits.get(self._models.selected or "")):
            drawing = partial(view.fit_lines, fit, wizard.warning(fit))
            self._about.show_drawing("Estimate, in GiB", drawing)
        elif machine := wizard.machines.get(self._machines.selected or ""):
            self._about.show_drawing("Memory", partial(view.machine_lines, machine))

    def _draw_steps(self) -> None:
        wizard = self.wizard
        chosen = [
            thing.name for thing in (wizard.machine, wizard.fit and wizard.fit.model) if thing
        ]
        running = f"● {count(len(wizard.servers), 'server')} running" if wizard.servers else ""
        self._steps.show_step(wizard.step, chosen, running)


def _steps_of(name: str) -> tuple[int, ...]:
    return _STEPS.get(name) or _STEPS.get(name.partition("(")[0]) or tuple(range(len(view.STEPS)))


def serve_lines(wizard: Wizard, width: int) -> list[Line]:
    if not (fit := wizard.fit) or not (recipe := wizard.recipe):
        return []
    size = f"{fit.model.name} · {fit.quant} · {gib(fit.estimate.total_mib)} GiB"
    status, tone = _status(wizard, recipe)
    lines = [
        *labelled("Server", status, width, tone),
        BLANK,
        *labelled("Model", size, width, "strong"),
        *labelled("Settings", fit.settings.summary, width),
        *labelled("Weights", recipe.weights, width),
    ]
    if not (wizard.can_start_here and wizard.installed):
        lines += labelled("Install", recipe.install, width)
    for note in filter(None, (wizard.warning(fit), *recipe.notes)):
        lines += labelled("Note", note, width, "warn")
    lines += [BLANK, *command_lines("Command", recipe.command, width)]
    if recipe.then:
        lines += command_lines("Then", recipe.then, width)
    return lines


def log_lines(wizard: Wizard, width: int) -> list[Line]:
    rows = wizard.log or ["The server's output will appear here."]
    return [line for row in rows for line in wrapped(row, width)]


def register_lines(wizard: Wizard, width: int) -> list[Line]:
    if not (fit := wizard.fit) or not (recipe := wizard.recipe):
        return []
    entry = [BLANK, *labelled("Stanza", stanza(recipe.endpoint).rstrip(), width, "info")]
    if not wizard.registered:
        offer = f"{key('register')} writes this stanza, and sends one test request."
        return [*labelled("Registry", offer, width), *entry]
    lines = labelled("Registry", f"✓ written to {wizard.registered}", width, "good")
    if not (measured := wizard.measured):
        return [*lines, *labelled("Test", "◐ waiting for the reply…", width, "busy"), *entry]
    if measured.cause:
        failure = f"✗ {measured.cause}. Once the server runs, {key('register')} tests it again."
        return [*lines, *labelled("Test", failure, width, "bad"), *entry]
    way_on = "shows the board, where {run} runs a plan"
    way_on = "goes on with the setup" if wizard.is_part_of_setup else way_on
    lines += labelled("Test", with_keys(f"✓ it answered. {{go_board}} {way_on}."), width, "good")
    for warning in measured.warnings:
        lines += labelled("", f"▲ {warning}", width, "warn")
    row = "{:<13}{:<14}{}".format
    lines += [BLANK, *labelled("", row("", "Estimated", "Measured"), width, "muted")]
    for cells in comparison(fit, measured):
        lines += labelled("", row(*cells), width)
    return [*lines, *entry]


def _status(wizard: Wizard, recipe: Recipe) -> Span:
    port = recipe.port
    if wizard.address.host != LOOPBACK.host:
        return f"Run the command on {wizard.address.host}.", "plain"
    if not wizard.is_here:
        tunnel = f"ssh -N -L {port}:127.0.0.1:{port} HOST"
        reach = with_keys("Press {set_address} to give its address, or use")
        return f"Run the command on that machine. {reach}\n{tunnel}", "plain"
    if not wizard.installed:
        return f"▲ {recipe.server.program} is not on PATH. Install it, then come back.", "warn"
    if wizard.state is None and any(server.port == port for server in wizard.servers):
        remedy = with_keys("{stop_server} stops it; {set_port} changes port.")
        return f"▲ one with other settings is on port {port}. {remedy}", "warn"
    text, tone = _STATES[wizard.state]
    return with_keys(text), tone
