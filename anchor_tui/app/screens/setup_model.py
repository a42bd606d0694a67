"""The setup's second step: a server's URL, the device wizard, an installed agent, or later."""

import asyncio
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static
from textual.worker import Worker

from anchor_tui.app.keyboard import binding
from anchor_tui.app.screens.endpoint_form import add_typed_endpoint
from anchor_tui.app.screens.setup_step import Go, Step, field_row, text_field
from anchor_tui.engine.config import Agent
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet.consent import asked_by_agent
from anchor_tui.engine.fleet.installed_agents import add_agent, installed_agents
from anchor_tui.engine.fleet.overview import read_fleet
from anchor_tui.engine.text import literal
from anchor_tui.keys.actions import ACTIONS
from anchor_tui.keys.keymap import with_keys
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.device import Sheet
from anchor_tui.widgets.lines import Line, Span, wrapped
from anchor_tui.widgets.setup import CHECKS, fleet_in_words
from anchor_tui.widgets.table import Column, Table

_WIZARD, _LATER = "Device wizard", "Later"
_ABOUT_URL = (
    "Any OpenAI-compatible server will do: llama.cpp, Ollama, vLLM, LM Studio or a hosted service."
    " Its model, context and slots are read from it. Two short requests then test it."
)
_ABOUT_KEY = "If the server wants a key, name the environment variable that holds it."
_ABOUT = {
    _WIZARD: "It finds the best model that fits this machine, starts a server and registers it."
    " The setup goes on afterwards.",
    _LATER: "You can write plans without a model. To run them, add one on the fleet page.",
}


class ModelStep(Step):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose"),
        Binding("escape", "cancel"),
        *(binding(action, action.name) for action in ACTIONS if action.name in ("up", "down")),
    ]

    def __init__(self, go: Go) -> None:
        super().__init__(go)
        self.summary: Span = ("", "plain")  # of what was chosen, for the next step to show
        self._members = ""
        self._agents: dict[str, Agent] = {}
        self._adding: Worker[None] | None = None
        self._is_in_wizard = False
        self._url = text_field("such as 127.0.0.1:8080")
        self._key = text_field("optional: a variable's name, not the key")
        self._progress = Static(id="progress-of-server")
        self._others = Table(
            "No server?", [Column("Choice"), Column("What it does")], id="other-ways"
        )
        self._about = Sheet("about", scrolls=False)

    def compose(self) -> ComposeResult:
        with Vertical(id="server", classes="pane") as pane:
            pane.border_title = "Where is your model server?"
            yield field_row("URL", self._url)
            yield field_row("Key from", self._key)
            yield self._progress
        yield from (self._others, self._about)

    async def prepare(self, *, is_returning: bool) -> bool:
        await self._read_members("Using what you have already:")
        agents = await asyncio.to_thread(installed_agents, self.host.live.project)
        self._agents = {agent.name: agent for agent in agents}
        return bool(self._members) and not is_returning

    def enter(self) -> None:
        ways = {
            _WIZARD: "choose a model for this machine, and start it",
            **dict.fromkeys(self._agents, "an agent that you have installed"),
            _LATER: f"go on with {self._members}" if self._members else "go on without a model",
        }
        self._others.show_rows(
            {way: [(way, "plain"), (does, "muted")] for way, does in ways.items()}
        )
        self._others.styles.height = len(ways) + 3  # with the headings and the border
        self.screen.set_focus(self._url)

    def resume(self) -> None:
        if self._is_in_wizard:
            self._is_in_wizard = False
            self.host.show_banner("setup", "")
            self.host.attempt(self._after_wizard())

    def key_hints(self) -> list[KeyHint]:
        if self._adding:
            return [KeyHint("Esc", "cancel", "step('cancel')")]
        verb = "connect" if self.is_typing else "choose"
        return [KeyHint("Enter", verb, "step('choose')"), KeyHint("↓ ↑", "move", "step('down')")]

    def on_descendant_focus(self) -> None:
        self._about.show_drawing("About", partial(_paragraph, self._about_focused()))
        self.post_message(self.Changed())

    on_table_selected = on_descendant_focus

    def on_input_submitted(self) -> None:
        self.action_choose()

    def action_down(self) -> None:
        if self.is_typing:
            self.screen.focus_next()
        else:
            self._others.action_down()

    def action_up(self) -> None:
        if self.screen.focused is self._others and self._others.selected != _WIZARD:
            self._others.action_up()
        elif self.screen.focused is not self._url:
            self.screen.focus_previous()

    def action_choose(self) -> None:
        if self._adding:
            return
        if not self.is_typing:
            self.host.attempt(self._take(self._others.selected or _LATER))
        elif self._url.value.strip():
            # Not `attempt`: keys typed meanwhile would be kept for the next step, unseen.
            self._adding = self.run_worker(self._add_server(), group="setup")
            self.post_message(self.Changed())
        else:
            self._show("Type the server's URL, or press ↓ for the other choices.")
            self.screen.set_focus(self._url)

    def action_cancel(self) -> None:
        if self._adding:
            self._adding.cancel()
            self._show("")

    async def _add_server(self) -> None:
        live = self.host.live
        typed = {"base_url": self._url.value.strip(), "api_key_env": self._key.value.strip()}
        try:
            done = await add_typed_endpoint(
                self.app, live.project, live.registry, typed, self._show
            )
            if done:
                self.summary = (f"✓ {done}", "good")
                self._show("")
                live.sweep_now()
                await self.go(CHECKS)
        except (AnchorError, OSError) as error:
            self._show(_in_our_words(explain(error)), is_fault=True)
        finally:
            self._adding = None
            self.post_message(self.Changed())

    async def _take(self, way: str) -> None:
        if way == _WIZARD:
            self._is_in_wizard = True
            back = "Setup: once a model is registered, or to leave the wizard, press {go_board}."
            self.host.show_banner("setup", with_keys(back))
            self.host.action_page("device")
            return
        if agent := self._agents.get(way):
            await asyncio.to_thread(add_agent, self.host.live.project, agent)
            self.host.live.sweep_now()
        await self._read_members("Using")
        await self.go(CHECKS)

    async def _after_wizard(self) -> None:
        before = self._members
        await self._read_members("Using")
        if self._members != before:
            await self.go(CHECKS)

    async def _read_members(self, verb: str) -> None:
        live = self.host.live
        fleet = await asyncio.to_thread(read_fleet, live.project, live.registry)
        self._members = fleet_in_words(fleet)
        self._show(fleet.error, is_fault=True)
        later = with_keys("None yet. After the setup, {go_fleet} adds one.")
        self.summary = (f"✓ {verb} {self._members}.", "good") if self._members else (later, "warn")

    def _about_focused(self) -> str:
        if self.is_typing:
            return _ABOUT_URL if self.screen.focused is self._url else _ABOUT_KEY
        if agent := self._agents.get(self._others.selected or ""):
            requests = "".join(f"\n• {request}" for request in asked_by_agent(agent))
            return f"Choosing it allows anchor-tui to:{requests}"
        return _ABOUT.get(self._others.selected or "", "")

    def _show(self, text: str, *, is_fault: bool = False) -> None:
        self._progress.set_class(is_fault, "fault").update(Content(literal(text)))


def _paragraph(text: str, width: int) -> list[Line]:
    return wrapped(text, min(width, 100), "plain")


def _in_our_words(error: str) -> str:
    """Name the fields as this step labels them, and not as the registry does."""
    error = error.replace("the quirk `api_key_env`", "“Key from”")
    return error.replace("`base_url`", "The URL").replace("`api_key_env`", "“Key from”")
