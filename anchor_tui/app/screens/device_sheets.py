"""What the wizard says in its last two steps."""

from anchor_tui.app.screens.device_wizard import Wizard
from anchor_tui.engine.device.fit import gib
from anchor_tui.engine.device.recipe import Recipe
from anchor_tui.engine.device.register import comparison
from anchor_tui.engine.fleet.editing import stanza
from anchor_tui.keys.keymap import key, with_keys
from anchor_tui.widgets.device import command_lines, labelled
from anchor_tui.widgets.lines import BLANK, Line, Span, wrapped

_STATES: dict[str | None, Span] = {
    None: ("○ not started. {start_server} starts it; it keeps running after you quit.", "plain"),
    "loading": ("◐ loading…", "busy"),
    "ready": ("● ready. {next_step} goes on to register it.", "good"),
    "ended": ("✗ ended. The log has its last words; {start_server} starts it again.", "bad"),
}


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
    if not (wizard.is_here and wizard.installed):
        lines += labelled("Install", recipe.install, width)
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
    lines += labelled(
        "Test",
        f"✓ it answered. {key('go_board')} shows the board, where {key('run')} runs a plan.",
        width,
        "good",
    )
    for warning in measured.warnings:
        lines += labelled("", f"▲ {warning}", width, "warn")
    row = "{:<13}{:<14}{}".format
    lines += [BLANK, *labelled("", row("", "Estimated", "Measured"), width, "muted")]
    for cells in comparison(fit, measured):
        lines += labelled("", row(*cells), width)
    return [*lines, *entry]


def _status(wizard: Wizard, recipe: Recipe) -> Span:
    port = recipe.port
    if not wizard.is_here:
        tunnel = f"ssh -N -L {port}:127.0.0.1:{port} HOST"
        return f"Run the command on that machine, and reach it from here with\n{tunnel}", "plain"
    if not wizard.installed:
        return f"▲ {recipe.server.program} is not on PATH. Install it, then come back.", "warn"
    if wizard.state is None and any(server.port == port for server in wizard.servers):
        remedy = with_keys("{stop_server} stops it; {set_port} changes port.")
        return f"▲ one with other settings is on port {port}. {remedy}", "warn"
    text, tone = _STATES[wizard.state]
    return with_keys(text), tone
