"""Drives the app by keys, and reads it as text."""

import asyncio
import contextlib
import os
import time

from anchor_tui.app.app import AnchorApp
from anchor_tui.app.live import RUNS_NOT_READ
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.scan import take_snapshot

SMALL, LARGE = (80, 24), (160, 45)
PATIENCE = float(os.environ.get("APP_TEST_PATIENCE", "30"))  # seconds; lower it to fail sooner


def make_app(project, **options):
    return AnchorApp(Board(take_snapshot(project)), **options)


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self._told, notify = [], self.app.notify

        def overhear(message, **options):
            self._told.append(message)
            notify(message, **options)

        self.app.notify = overhear

    async def press(self, *keys):
        self._told.clear()
        await self.pilot.press(*keys)

    @property
    def rows(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join([*self.rows, *(note.message for note in self.app._notifications)])

    @property
    def selected(self):
        card = self.app.get_screen_stack("board")[0].kanban.selected
        return card and card.plan.rel

    async def until(self, condition, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"selected: {self.selected}\n{self.text}"
            await asyncio.sleep(0.02)

    async def see(self, *phrases):
        """A notice since the last key counts, though it has expired or been replaced."""

        def is_shown():
            text = "\n".join([self.text, *self._told])
            is_reading = any(
                worker.group in ("preview", "search", "syntax") for worker in self.app.workers
            )
            return all(phrase in text for phrase in phrases) and not is_reading

        await self.until(is_shown)

    async def on(self, rel):
        await self.until(lambda: self.selected == rel)

    async def answer(self, text):
        self.app.focused.value = text
        await self.press("enter")

    async def from_palette(self, words):
        await self.press("ctrl+p")
        await self.see("Search for commands")
        self.app.focused.value = words
        await self.until(lambda: self.app.screen.query_one("CommandList").option_count == 1)
        await self.press("enter")


@contextlib.asynccontextmanager
async def running(project, size=LARGE, **options):
    async with make_app(project, **options).run_test(size=size, notifications=True) as pilot:
        driver = Driver(pilot)
        await driver.until(lambda: has_read_everything(driver.app))
        yield driver


def has_read_everything(app):
    live = app.live
    in_review = set(live.board.snapshot.lane("review-needed"))
    return live.fleet and live.runs is not RUNS_NOT_READ and live.evidence.keys() == in_review
