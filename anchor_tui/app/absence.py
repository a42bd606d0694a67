"""Keep track of when the person left, and say in a banner what has happened since."""

import asyncio
import time

from anchor_tui.app.base import BaseApp
from anchor_tui.app.live import pause
from anchor_tui.engine.supervisor.absence import last_visit, record_visit, since_you_left
from anchor_tui.keys.keymap import key

BANNER = "absence"
AWAY_SECONDS = 300  # without a key
LOOK_SECONDS = 3


class Absence:
    """Each key moves the time of leaving on, except while there is news that has not been read."""

    def __init__(self, app: BaseApp) -> None:
        self._app, self._project = app, app.live.project
        self._left = 0.0
        self._may_have_news = True
        self._due = asyncio.Event()

    async def follow(self) -> None:
        self._app.live.changed.subscribe(self._app, self._hear, immediate=True)
        left = await asyncio.to_thread(last_visit, self._project, "left")
        if left:
            self._left = left
        else:
            self._may_have_news = False
            await self._move_to(time.time())
        try:
            while True:
                await self._look()
                await pause(self._due, LOOK_SECONDS)
        finally:
            if not (self._may_have_news or self._is_away):
                record_visit(self._project, "left", self._app.last_key_at)

    @property
    def _is_away(self) -> bool:
        return time.time() - self._left > AWAY_SECONDS

    def _hear(self, topic: str) -> None:
        if topic in ("board", "fleet", "banners"):
            self._due.set()

    async def _look(self) -> None:
        app, last_key = self._app, self._app.last_key_at
        if (self._may_have_news or self._is_away) and app.live.board.with_past:
            knows_fleet = app.live.fleet is not None
            news = await asyncio.to_thread(self._read_news)
            self._may_have_news = bool(news) or not knows_fleet
            if news or BANNER in app.banners:
                self._show(news and f"{news}. Press {key('needs_you')} for the inbox.")
        if last_key > self._left and not self._may_have_news:
            await self._move_to(last_key)

    def _read_news(self) -> str:
        # Opening the inbox, in this window or another, moves the time on.
        self._left = max(self._left, last_visit(self._project, "left") or 0)
        live = self._app.live
        readings = live.fleet.readings if live.fleet else ()
        return since_you_left(live.board.snapshot, live.needs, readings, self._left)

    def _show(self, text: str) -> None:
        if self._app.banners.get(BANNER) != (text, "strong"):
            self._app.show_banner(BANNER, text, "strong")

    async def _move_to(self, when: float) -> None:
        self._left = when
        await asyncio.to_thread(record_visit, self._project, "left", when)


async def catch_up(app: BaseApp) -> float:
    """Count everything so far as seen. Return the time up to which it had been seen before."""
    project, now = app.live.project, time.time()

    def record() -> float:
        before = last_visit(project, "inbox") or last_visit(project, "left") or now
        record_visit(project, "inbox", now)
        record_visit(project, "left", now)
        return before

    before = await asyncio.to_thread(record)
    app.show_banner(BANNER, "")
    return before
