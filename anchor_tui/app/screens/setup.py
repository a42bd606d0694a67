"""The first run: from a repository with no `.plans/` to its first plan, in four steps."""

import asyncio
import os
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from anchor_tui.app import plan_editing
from anchor_tui.app.keyboard import also_does, bindings, hints
from anchor_tui.app.screens.setup_checks import ChecksStep
from anchor_tui.app.screens.setup_model import ModelStep
from anchor_tui.app.screens.setup_step import Step
from anchor_tui.engine.project import is_within
from anchor_tui.engine.scaffold import init_project
from anchor_tui.keys.actions import MOVING
from anchor_tui.keys.keymap import action_named, with_keys
from anchor_tui.widgets import setup as view
from anchor_tui.widgets.bars import KeyBar, KeyHint, TitleBar
from anchor_tui.widgets.device import Sheet
from anchor_tui.widgets.lines import Line, Lines


class ProjectStep(Step):
    # Enter does not agree, since it may have been typed ahead in the shell.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "agree"),
        Binding("enter", "app.notify('Press y to set it up.')"),
        Binding("n,escape", "app.quit"),
    ]

    _has_agreed = False

    def compose(self) -> ComposeResult:
        yield Sheet("offer")

    def key_hints(self) -> list[KeyHint]:
        return [KeyHint("y", "set up", "step('agree')")]

    def enter(self) -> None:
        root, here = self.host.live.project.root, os.getcwd()
        subfolder = here[len(root) + 1 :] if is_within(here, root) else ""
        sheet = self.query_one(Sheet)
        sheet.show_drawing("Set up this repository?", partial(view.offer_lines, root, subfolder))
        self.screen.set_focus(sheet)

    def action_agree(self) -> None:
        if not self._has_agreed:
            self.host.attempt(self._set_up(), takes_text=True)

    async def _set_up(self) -> None:
        await asyncio.to_thread(init_project, self.host.live.project)
        self._has_agreed = True
        await self.host.run_action("app.follow_project")
        await self.go(view.MODEL)


class SetupScreen(Screen[None]):
    """Not a `Page`: the keys of the other pages would act on a project that is not there yet."""

    CSS_PATH = "../../styles/setup.tcss"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *bindings(MOVING),
        also_does("quit", "app.quit"),
        also_does("switch_theme", "app.switch_theme"),
        Binding("ctrl+c", "app.quit"),
        Binding("tab", "app.focus_next"),
        Binding("shift+tab", "app.focus_previous"),
    ]

    def compose(self) -> ComposeResult:
        self._number = view.PROJECT
        self._title_bar, self._step_bar, self._key_bar = TitleBar(), Lines(id="steps"), KeyBar()
        model = ModelStep(self._go)
        self._steps: list[Step] = [ProjectStep(self._go), model, ChecksStep(self._go, model)]
        yield from (self._title_bar, self._step_bar, *self._steps, self._key_bar)

    @property
    def _step(self) -> Step:
        return self._steps[self._number]

    async def on_mount(self) -> None:
        self._title_bar.show_title_facts(self._step.host.live.title_facts._replace(throughput=None))
        await self._go(view.PROJECT)

    def on_screen_suspend(self) -> None:
        # A dialog shows the notices itself, and this screen's would show through it.
        self.query_children("ToastRack").set(display=False)

    def on_screen_resume(self) -> None:
        self._step.resume()

    def on_step_changed(self) -> None:
        # A text field takes the letter that quits elsewhere.
        is_typing = self._step.is_typing
        quitting = (
            [KeyHint("Ctrl+C", "quit", "app.quit")] if is_typing else hints([action_named("quit")])
        )
        self._key_bar.show_hints(self._step.key_hints(), quitting)

    async def action_step(self, action: str) -> None:
        await self.app.run_action(action, self._step)

    async def _go(self, number: int) -> None:
        if number == view.FIRST_TASK:
            self._step.host.attempt(self._ask_for_task(), takes_text=True)
            return
        step = self._steps[number]
        if await step.prepare(is_returning=number < self._number):
            await self._go(number + 1)
            # Keys typed ahead were meant for this step. In the next, `y` would run a command.
            step.host.typeahead.ignore_text()
            return
        self._number = number
        for each in self._steps:
            each.display = each is step
        self._step_bar.show([Line(view.step_spans(self._number))])
        step.enter()
        self.on_step_changed()

    async def _ask_for_task(self) -> None:
        host = self._step.host
        await host.run_action("app.end_setup")
        host.show_banner("setup", "".join(text for text, _ in view.step_spans(view.FIRST_TASK)))
        try:
            await plan_editing.new_plan(host)
        finally:
            host.show_banner("setup", "")
        if not any(host.live.board.columns.values()):
            host.notify(with_keys("Set up. Press {new} to write your first plan."), timeout=10)
