"""The app itself: its pages, its themes, and the actions that work on every page."""

import asyncio
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Console
from textual import events
from textual.app import App
from textual.screen import Screen

from anchor_tui.app import inbox
from anchor_tui.app.base import BaseApp
from anchor_tui.app.keyboard import textual_keymap
from anchor_tui.app.pastes import keep_pastes_whole
from anchor_tui.app.screens.dialogs import Confirm, MessageDialog
from anchor_tui.app.screens.page import ActionProvider
from anchor_tui.app.supervising import control_supervisor
from anchor_tui.app.terminal import exit_when_hung_up
from anchor_tui.engine.demo import DEMO_MARKER
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project, user_dir
from anchor_tui.engine.text import count
from anchor_tui.engine.verification.model import GRADE_WORDS
from anchor_tui.keys.keymap import (
    keymap,
    keys_file,
)
from anchor_tui.styles.themes import themes_for

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.overview import FleetOverview

_PAGES = {
    "board": "BoardPage",
    "runs": "RunsPage",
    "review": "ReviewPage",
    "fleet": "FleetPage",
    "device": "DevicePage",
}


def _page(name: str) -> Screen[None]:
    page: Screen[None] = getattr(
        importlib.import_module(f"anchor_tui.app.screens.{name}"), _PAGES[name]
    )()
    return page


def _setup_screen() -> Screen[None]:
    from anchor_tui.app.screens.setup import SetupScreen

    return SetupScreen()


class AnchorApp(BaseApp, inherit_bindings=False):
    COMMANDS = {ActionProvider}  # noqa: RUF012
    MODES = {name: partial(_page, name) for name in _PAGES} | {"setup": _setup_screen}
    TITLE = "anchor-tui"
    ENABLE_COMMAND_PALETTE = False  # or Textual would bind Ctrl+P, whatever the user chose

    def __init__(
        self,
        board: Board,
        registry: str | None = None,
        parked: bool = False,
        rescan: float = 60,
        colour_system: str | None = None,
        tour: bool = False,
    ) -> None:
        self._is_setting_up = not os.path.isdir(board.snapshot.project.plans)
        self.DEFAULT_MODE = "setup" if self._is_setting_up else "board"  # type: ignore[misc]
        self._has_tour = tour
        is_plain = "NO_COLOR" in os.environ
        # Textual turns colours into greys, unless it is told to keep to the terminal's own.
        sheets = ["../styles/app.tcss", *(["../styles/plain.tcss"] if is_plain else [])]
        super().__init__(board, registry, rescan, css_path=[*sheets], ansi_color=is_plain or None)
        self.use_command_palette = True
        self.start_parked = parked
        self.set_keymap(textual_keymap())
        self.crash: Exception | None = None
        self._endpoints_up: set[str] = set()
        self.animation_level = "none"  # Each frame of an animation crosses the SSH link.
        self._dark, self._light = themes_for("plain" if is_plain else colour_system)
        for theme in (self._dark, self._light):
            self.register_theme(theme)
        # Assigning the theme would have the stylesheets parsed and applied twice.
        self.set_reactive(App.theme, (self._light if _prefers_light() else self._dark).name)
        self.stylesheet.set_variables(self.get_css_variables())

    def on_load(self) -> None:
        # From Python 3.12 Textual starts tasks eagerly. It then mounts a mode's page before the
        # page is on the stack, which crashes any Input on it.
        asyncio.get_running_loop().set_task_factory(None)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await self.typeahead.take(event)
        else:
            await super().on_event(event)

    def on_mount(self) -> None:
        self.live.changed.subscribe(self, self._hear, immediate=True)
        if not self._is_setting_up:
            self.action_follow_project()
        if faults := keymap().faults:
            self.call_after_refresh(self._report_keys, faults)

    def action_follow_project(self) -> None:
        """Start all that reads the project. Some of it writes records, so setup asks first."""
        self.call_after_refresh(self.live.start)
        self.call_after_refresh(inbox.follow_absence, self)
        self.call_after_refresh(lambda: self.attempt(self.alerts.start()))
        if self._has_tour:
            self.call_after_refresh(self._start_tour)

    def _start_tour(self) -> None:
        from anchor_tui.app.tour import follow_tour

        self.run_worker(follow_tour(self), group="tour")

    def action_page(self, name: str) -> None:
        # The setup borrows the device wizard, and every way out of that leads back.
        super().action_page("setup" if self._is_setting_up and name != "device" else name)

    async def action_end_setup(self) -> None:
        self._is_setting_up = False
        await self.switch_mode("board")

    def _report_keys(self, faults: Sequence[str]) -> None:

        listed = "\n".join(f"• {fault}" for fault in faults)
        self.push_screen(
            MessageDialog("Some keys keep their defaults", f"{keys_file()}\n\n{listed}")
        )

    def action_allow_endpoints(self) -> None:
        self.attempt(self.have_consent())

    def action_allow_notify(self) -> None:
        self.attempt(self.alerts.ask_consent())

    def action_supervisor(self) -> None:

        self.attempt(control_supervisor(self))

    def action_needs_you(self) -> None:
        self.attempt(inbox.attend(self))

    async def action_quit(self) -> None:
        if self.live.under_way:
            self.attempt(self._quit_when_told())
        else:
            self.exit()

    async def _quit_when_told(self) -> None:

        busy = ", ".join(self.live.under_way)
        question = f"Still busy with {busy}. What has begun will finish before the prompt returns."
        if await self.push_screen_wait(Confirm("Quit?", question, "quit")):
            self.exit()

    def action_help(self) -> None:
        from anchor_tui.app.screens.readers import Help

        self.push_screen(Help(self.current_mode.title()))

    def action_flows(self) -> None:
        from anchor_tui.app.screens.readers import browse_flows

        self.attempt(browse_flows(self))

    def action_switch_theme(self) -> None:
        if self.no_color:
            self.notify("NO_COLOR is set, so the terminal's own colours are used.")
            return
        theme, saved = (self._light, b"light") if self.current_theme.dark else (self._dark, b"dark")
        self.theme = theme.name
        self.attempt(asyncio.to_thread(replace_file, _theme_file(), saved))

    def _hear(self, topic: str) -> None:
        if topic == "board":
            self.attempt(self.alerts.look())
        fleet = self.live.fleet
        if topic == "fleet" and fleet and fleet.consent not in ((), self.consent_asked):
            self.consent_asked = fleet.consent
            self.action_allow_endpoints()
        if topic == "fleet" and fleet:
            self._report_outages(fleet)
        for run in self.live.runs.ended if topic == "runs" else ():
            self._report_ending(run)

    def _report_ending(self, run: RunStatus) -> None:
        title_of = self.live.board.title_of
        if run.state == "passed":
            news = f"{title_of(run.slug)} is delivered: {GRADE_WORDS[run.grade]}."
            # A notice about one plan must not read as a caption to another's evidence.
            shown = self.slug_under_review if self.current_mode == "review" else None
            if shown and shown != run.slug:
                news = f"Still showing {title_of(shown)}. Also in the queue: {news}"
            self.notify(news)
        elif run.state != "stopped":
            cause = run.cause.partition("\n")[0]
            self.notify(f"{title_of(run.slug)} {run.state}: {cause}", severity="error", timeout=10)

    def _report_outages(self, fleet: "FleetOverview") -> None:
        for reading in fleet.readings:
            if reading.status == "down" and reading.endpoint.name in self._endpoints_up:
                self.notify(
                    f"{reading.endpoint.name} is down: {reading.health.cause}", severity="warning"
                )
        self._endpoints_up = {r.endpoint.name for r in fleet.readings if r.health.status == "up"}

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or getattr(error, "error", error)
        super()._handle_exception(error)

    def _print_error_renderables(self) -> None:
        """Print nothing: Textual would print every local variable, including API keys.

        `open_app` reports the error.
        """


def open_app(project: Project, *, registry: str | None, parked: bool, rescan: float) -> str:
    """Run the app. Return a line about what goes on after it, if anything does."""
    if os.path.isdir(project.plans):
        gc.disable()  # until the whole board is read
    board = Board(take_snapshot(project), with_past=False)
    colour_system = Console(force_terminal=True).color_system
    is_demo = os.path.isfile(project.path(DEMO_MARKER))
    app = AnchorApp(board, registry, parked, rescan, colour_system, tour=is_demo)
    exit_when_hung_up()
    keep_pastes_whole()
    # A key passes through three threads, and each would wait 5 ms for one that reads the board.
    sys.setswitchinterval(0.001)
    app.run()
    if app.crash:
        raise app.crash
    if app.live.supervisor.state != "off":
        return "The supervisor goes on; `anchor-tui up stop` ends it."
    running = app.live.title_facts.running
    return f"{count(running, 'run')} still going; `anchor-tui status` tells how." if running else ""


def _theme_file() -> str:
    return os.path.join(user_dir("STATE", ".local/state"), "theme")


def _prefers_light() -> bool:
    with contextlib.suppress(OSError, AnchorError):
        return read_text(_theme_file()).strip() == "light"
    return False
