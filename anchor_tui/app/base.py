"""What pages and dialogs may ask of the app. `AnchorApp` adds the pages themselves."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from textual.app import App

from anchor_tui.app.alerts import Alerts
from anchor_tui.app.keyboard import TAKES_TEXT, TypeAhead
from anchor_tui.app.live import Live
from anchor_tui.app.screens.dialogs import Choose, Confirm
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.lanes import LANES
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.undo import UndoStack
from anchor_tui.engine.text import literal
from anchor_tui.keys.keymap import with_keys
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import Span

# A command in backticks is matched too, so that a path in it is left as it is.
_PLAN_PATH = re.compile(rf"`[^`]*`|(?<![\w/])(?:\.plans/)?((?:{'|'.join(LANES)})/[^\s/]+?\.md)\b")
_MOST_EARLIER_PROBLEMS = 1  # More would cover the panes of a small terminal.


class _Problem(NamedTuple):
    options: dict[str, Any]  # for `App.notify`
    until: float


class BaseApp(App[None], inherit_bindings=False):
    def __init__(self, board: Board, registry: str | None, rescan: float, **options: Any) -> None:
        super().__init__(**options)
        self.live = Live(self, board, registry, rescan)
        self.alerts = Alerts(self, self.live)
        self.start_parked = False  # whether the board opens with the parked lanes
        self.wanted_review: str | None = None  # the rel for the review page to select
        self.slug_under_review: str | None = None  # the plan that the review page shows
        self.dialog_opened_at = 0.0
        self.last_key_at = 0.0  # by `time.time`
        self.consent_asked: tuple[str, ...] = ()
        self._problems: dict[str, _Problem] = {}  # the errors and warnings on show, by message
        self._refusals: set[str] = set()  # those of them that answered a key
        self.typeahead = TypeAhead(self, super().on_event)
        self.banners: dict[str, Span] = {}
        self.mover = Mover(self.live.project, operator_id())
        self.undo_stack = UndoStack(self.mover)

    def show_banner(self, name: str, text: str, tone: Tone = "info") -> None:
        """Keep a message under every page's title bar. Empty text removes it."""
        if text:
            self.banners[name] = text, tone
        else:
            self.banners.pop(name, None)
        self.live.changed.publish("banners")

    async def show_plans(self, *rels: str) -> None:
        """Redraw at once after our own change, and select the last of these plans."""
        await self.live.reload([os.path.join(self.live.project.plans, rel) for rel in rels])
        if plan := self.live.board.snapshot.plan(rels[-1]):
            self.live.follow(plan)

    async def move_plan(self, plan: Plan, move: Callable[[], str], done: str) -> str:
        """Make a move that can be undone, follow the plan, and return its new rel."""
        moved = await asyncio.to_thread(move)
        self.undo_stack.add_move(plan.rel, moved)
        await self.show_plans(plan.rel, moved)
        self.notify(f"{done} {plan.titled}", timeout=3)
        return moved

    def go_to_plan(self, plan: Plan) -> None:
        self.action_page("board")
        self.live.follow(plan, reveal=True)

    def attempt(self, work: Coroutine[Any, Any, object], *, takes_text: bool = False) -> None:
        """Run a user's command in a worker, and show the reason if it is refused."""
        began = time.monotonic()

        async def guarded() -> None:
            try:
                await work
            except (AnchorError, OSError) as error:
                if takes_text and self.dialog_opened_at < began:
                    self.typeahead.ignore_text()
                self.notify(refusal := self._in_our_words(error), severity="error", timeout=10)
                self._refusals.add(literal(refusal))

        self.run_worker(guarded(), TAKES_TEXT if takes_text else "", group="actions")

    def _in_our_words(self, error: Exception) -> str:
        from anchor_tui.engine.fleet.registry import NoRegistry

        if isinstance(error, NoRegistry) and not self.live.registry:
            return with_keys(
                "This needs a model. Press {go_fleet} to add its endpoint,"
                " or {go_device} to choose and start one."
            )
        return _PLAN_PATH.sub(self._title, explain(error).replace(self.live.project.path(""), ""))

    def _title(self, path: re.Match[str]) -> str:
        """Name a plan by its title, unless its path is needed to tell it from a copy."""
        snapshot = self.live.board.snapshot
        plan = snapshot.plan(path[1]) if path[1] else None
        return plan.titled if plan and len(snapshot.rels(plan.key)) == 1 else path[0]

    def notify(self, message: str, **options: Any) -> None:
        """Show plain text, in place of the last notice. An error or a warning stays its time.

        A refusal stays only until the next notice, or another page.
        """
        now, message = time.monotonic(), literal(message)
        self._problems = {
            text: problem
            for text, problem in self._problems.items()
            if problem.until > now and text not in (message, *self._refusals)
        }
        self._refusals = set()
        self.call_later(self._remove_toasts)  # Queued, as `App.notify` is, to keep their order.
        self._problems = dict(list(self._problems.items())[-_MOST_EARLIER_PROBLEMS:])
        for text, problem in self._problems.items():
            super().notify(text, **{**problem.options, "timeout": problem.until - now})
        options["markup"] = False
        super().notify(message, **options)
        if options.get("severity", "information") != "information":
            seconds = options.get("timeout") or self.NOTIFICATION_TIMEOUT
            self._problems[message] = _Problem(options, until=now + seconds)

    def clear_notifications(self) -> None:
        self._problems, self._refusals = {}, set()
        self.call_later(self._remove_toasts)

    async def _remove_toasts(self) -> None:
        super().clear_notifications()
        for screen in self.screen_stack:  # Textual leaves each toast's holder, as an empty row.
            await screen.query("ToastHolder").remove()

    async def have_consent(self) -> bool:
        """Return whether the user consents to the project's settings, asking if necessary."""
        from anchor_tui.engine.fleet.overview import read_fleet

        fleet = await asyncio.to_thread(read_fleet, self.live.project, self.live.registry)
        if not fleet.consent:
            return True
        from anchor_tui.engine.fleet.consent import give_consent

        self.consent_asked = fleet.consent
        requests = "\n".join(f"• {request}" for request in fleet.consent)
        widens = any(fleet.sandbox.requests(self.live.project.root))
        asker = "This project" if fleet.agents or widens else "This project's registry"
        title = "Allow a wider sandbox?" if widens else "Allow endpoints?"
        question = f"{asker} would have anchor-tui:\n\n{requests}"
        if not await self.push_screen_wait(Confirm(title, question, "allow")):
            return False
        await asyncio.to_thread(give_consent, self.live.project, fleet.consent)
        self.live.sweep_now()
        return True

    async def may_run_commands(self) -> bool:
        """Ask for any consent that the project's commands need. They contact no endpoint."""
        from anchor_tui.engine.config import load_settings
        from anchor_tui.engine.fleet.consent import consent_needed

        settings = await asyncio.to_thread(load_settings, self.live.project)
        return not consent_needed(self.live.project, None, settings) or await self.have_consent()

    async def have_trunk(self) -> bool:
        """Ask which branch work lands on, if that is open. Return False if left unanswered."""
        from anchor_tui.engine.git.trunk import TRUNK_QUESTION, choose_trunk, trunk_choices

        if not (choices := await asyncio.to_thread(trunk_choices, self.live.project)):
            return True
        if name := await self.push_screen_wait(Choose(TRUNK_QUESTION, choices)):
            await asyncio.to_thread(choose_trunk, self.live.project, name)
        return bool(name)

    def action_page(self, name: str) -> None:
        if self._refusals:
            self.clear_notifications()
        self.switch_mode(name)

    def open_review(self, rel: str) -> None:
        self.wanted_review = rel
        self.action_page("review")
