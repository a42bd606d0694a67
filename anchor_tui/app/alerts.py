"""Tell the operator when something new needs them, by the bell and the `notify` command."""

import asyncio
import contextlib

from textual.app import App

from anchor_tui.app.live import Live
from anchor_tui.app.screens.dialogs import Confirm
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.needs import Need, NewNeeds
from anchor_tui.keys.keymap import (
    key,
)


class Alerts:
    def __init__(self, app: App[None], live: Live) -> None:
        self.awaits_consent = False
        self._app, self._live = app, live
        self._arrivals = NewNeeds(live.needs)
        self._looking = asyncio.Lock()

    async def start(self) -> None:
        with contextlib.suppress(AnchorError):  # Faulty settings are reported when they are needed.
            await self.ask_consent()

    async def ask_consent(self) -> None:
        from anchor_tui.engine.config import SETTINGS_FILE

        command = await asyncio.to_thread(self._read_command)
        if not command or not self.awaits_consent:
            raise AnchorError(f"Nothing to allow: {SETTINGS_FILE} names no new notify command")
        from anchor_tui.engine.fleet.consent import allow_notify

        # Show invisible characters, so that the person sees the whole command that they agree to.
        shown = command if command.isprintable() else ascii(command)
        question = f"{SETTINGS_FILE} would run this whenever something needs you:\n\n{shown}"
        if await self._app.push_screen_wait(Confirm("Allow this command?", question, "allow")):
            await asyncio.to_thread(allow_notify, self._live.project, command)
            self.awaits_consent = False

    async def look(self) -> None:
        async with self._looking:
            now = self._live.board.snapshot, self._live.needs
            arrived = await asyncio.to_thread(self._arrivals.since_last_look, *now)
        if arrived:
            self._app.bell()
            # A running supervisor calls the command itself.
            if self._live.supervisor.state == "off":
                await self._call(arrived)

    async def _call(self, arrived: list[Need]) -> None:
        if not (command := await asyncio.to_thread(self._read_command)):
            return
        if self.awaits_consent:
            # Do not open a dialog unasked: it could take a `y` typed for something else as consent.
            self._app.notify(
                f"The notify command was not run. Allow it from {key('command_palette')}."
            )
            return
        from anchor_tui.engine.supervisor.notify import notify

        await notify(self._live.project, command, arrived, self._live.registry)

    def _read_command(self) -> str | None:
        from anchor_tui.engine.config import load_settings
        from anchor_tui.engine.fleet.consent import is_notify_allowed

        command = load_settings(self._live.project).notify
        self.awaits_consent = bool(command and not is_notify_allowed(self._live.project, command))
        return command
