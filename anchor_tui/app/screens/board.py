"""The home page: the board, the fleet and the run log together."""

from collections.abc import Callable, Coroutine
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from anchor_tui.app import inbox, plan_editing
from anchor_tui.app.keyboard import bindings
from anchor_tui.app.plan_commands import PlanCommands
from anchor_tui.app.screens.plan_page import PlanPage
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans.board import Card, matching
from anchor_tui.engine.plans.lanes import DRAFTS, PARKED, REVIEW
from anchor_tui.engine.plans.model import Plan
from anchor_tui.keys.actions import BOARD, Action
from anchor_tui.keys.keymap import (
    with_keys,
)
from anchor_tui.widgets.fleet_panel import FleetPanel
from anchor_tui.widgets.kanban import Kanban
from anchor_tui.widgets.run_log import RunLog


class BoardPage(PlanPage):
    PLACE = BOARD
    BINDINGS = bindings(BOARD)
    AUTO_FOCUS = "Kanban"

    def body(self) -> ComposeResult:
        self.kanban = Kanban(self.live.board, self.host.start_parked)
        self._filter = Input(
            placeholder="Filter by title, slug, priority, model or owner",
            id="filter",
            compact=True,
            select_on_focus=False,
        )
        self._filter.cursor_blink = False
        self._fleet, self._log = FleetPanel(), RunLog()
        self._commands = PlanCommands(self.host)
        yield self.kanban
        yield self._filter
        yield Horizontal(self._fleet, self._log, id="panes")

    def update(self, topic: str) -> None:
        live = self.live
        if topic == "board":
            columns = live.board.columns | {"Completed": live.board.newest_completed}
            query = self._filter.value
            shown = {title: matching(live.board, plans, query) for title, plans in columns.items()}
            self.kanban.show(live.board, shown)
        elif topic == "runs":
            self.kanban.show_runs(live.runs.by_plan, live.evidence)
            self._log.show_run(live.runs.shown, live.runs.entries)
        elif topic == "evidence":
            self.kanban.show_runs(live.runs.by_plan, live.evidence)
        elif topic == "selection" and live.wanted:
            self.kanban.follow(live.wanted)
        elif topic == "reveal" and live.wanted:
            self._reveal(live.wanted)
        else:
            self._fleet.show_fleet(live.fleet)

    def offers(self, action: Action) -> bool:
        card = self.kanban.selected
        if action.lanes and not (card and card.plan.lane in action.lanes):
            return False
        running = self._selected_run()
        conditions = {
            "run": not running,
            "stop": running,
            "park": not running,
            "give_back": not running,
            "escalate": not running,
            "discard": not running,
            "deliver": not running,
            "undo": self._commands.undo_stack,
            "clear_filter": self._filter.has_class("-open") or self.kanban.marked,
            "grant": card and card.plan.files_asked_for,
            "open_turn": self._log.run,
            "recover": card and card.holding.stale,
        }
        return bool(conditions.get(action.name, True))

    @property
    def selected_plan(self) -> Plan | None:
        return card.plan if (card := self.kanban.selected) else None

    def _reveal(self, plan: Plan) -> None:
        self._close_filter()
        self.kanban.show_parked(self.kanban.parked or plan.lane in PARKED)
        self.kanban.follow(plan)

    def on_kanban_selected(self) -> None:
        card = self.kanban.selected
        self.live.select(card.plan.slug if card else None)
        self.update_keys()

    def on_kanban_opened(self) -> None:
        self.action_details()

    def on_input_changed(self) -> None:
        self.update("board")
        self.kanban.go_to_first_match()

    def on_input_submitted(self) -> None:
        self._filter.set_class(bool(self._filter.value), "-open")
        self.kanban.focus()

    def action_filter(self) -> None:
        self._filter.add_class("-open")
        self.set_focus(self._filter)
        self.update_keys()

    def action_clear_filter(self) -> None:
        if not self._filter.has_class("-open"):
            self.kanban.clear_marks()
        self._close_filter()

    def _close_filter(self) -> None:
        self._filter.value = ""
        self.on_input_submitted()

    def action_parked(self) -> None:
        self.kanban.show_parked(not self.kanban.parked)

    def action_details(self) -> None:
        self._on_card(self._commands.details)

    def action_review(self) -> None:
        card = self.kanban.selected
        if card and card.plan.lane == REVIEW:
            self.host.open_review(card.plan.rel)
        else:
            self.notify(
                with_keys("Select a card in Review Needed, or press {go_review} for the queue.")
            )

    def action_run(self) -> None:
        plan = self.selected_plan
        if plan and plan.failure:
            self.host.attempt(inbox.retry(self.host, [plan]))
        else:
            self._on_card(self._commands.run)

    def action_claim(self) -> None:
        self._on_card(self._commands.claim)

    def action_recover(self) -> None:
        self._on_card(self._commands.recover)

    def action_park(self) -> None:
        self._on_card(self._commands.park, takes_text=True)

    def action_give_back(self) -> None:
        self._on_card(self._commands.give_back)

    def action_move(self) -> None:
        card = self.kanban.selected
        if self.kanban.marked and (not card or card.plan.lane == DRAFTS):
            self.host.attempt(self._commands.promote_marked(self.kanban.marked))
        else:
            self._on_card(self._commands.move)

    def action_mark(self) -> None:
        if not self.kanban.toggle_mark():
            self.notify("Only drafts can be marked. Move to one in Drafts.")

    def action_revise(self) -> None:
        self._on_card(self._commands.revise, takes_text=True)

    def action_import_plans(self) -> None:
        self.host.attempt(self._commands.import_plans(), takes_text=True)

    def action_split(self) -> None:
        self.host.attempt(self._commands.split(), takes_text=True)

    def action_graph(self) -> None:
        async def browse() -> None:
            if plan := await self._commands.choose_from_graph():
                self._reveal(plan)

        self.host.attempt(browse())

    def action_prospects(self) -> None:
        from anchor_tui.app.screens.readers import show_prospects

        self._on_card(lambda card: show_prospects(self.host, card.plan))

    def action_edit(self) -> None:
        self._on_card(self._commands.edit)

    def action_edit_file(self) -> None:
        self._on_card(lambda card: plan_editing.edit_plan_file(self.host, card.plan))

    def action_raise_priority(self) -> None:
        self._on_card(lambda card: plan_editing.change_priority(self.host, [card.plan], -1))

    def action_lower_priority(self) -> None:
        self._on_card(lambda card: plan_editing.change_priority(self.host, [card.plan], 1))

    def action_earlier(self) -> None:
        self._on_card(lambda card: plan_editing.change_order(self.host, card.plan, -1))

    def action_later(self) -> None:
        self._on_card(lambda card: plan_editing.change_order(self.host, card.plan, 1))

    def action_stronger(self) -> None:
        self._on_card(lambda card: inbox.retry_stronger(self.host, card.plan))

    def action_decide(self) -> None:
        self._on_card(lambda card: inbox.answer(self.host, card.plan), takes_text=True)

    def action_grant(self) -> None:
        self._on_card(lambda card: inbox.grant(self.host, card.plan))

    def action_open_turn(self) -> None:
        from anchor_tui.app.screens.readers import browse_turns

        self.host.attempt(browse_turns(self.host, self._log.run))

    def action_escalate(self) -> None:
        self._on_card(self._commands.escalate, takes_text=True)

    def action_unblock(self) -> None:
        self._on_card(self._commands.unblock, takes_text=True)

    def action_discard(self) -> None:
        card = self.kanban.selected
        if self.kanban.marked and (not card or card.plan.lane == DRAFTS):
            self.host.attempt(self._commands.discard_marked(self.kanban.marked), takes_text=True)
        else:
            self._on_card(self._commands.discard, takes_text=True)

    def action_copy_prompt(self) -> None:
        self._on_card(self._commands.copy_prompt)

    def action_deliver(self) -> None:
        self._on_card(self._commands.deliver, takes_text=True)

    def action_restore(self) -> None:
        self.host.attempt(self._commands.restore())

    def action_new(self) -> None:
        self.host.attempt(plan_editing.new_plan(self.host), takes_text=True)

    def action_new_from_idea(self) -> None:
        self.host.attempt(self._commands.new_from_idea(), takes_text=True)

    def action_undo(self) -> None:
        self.host.attempt(self._commands.undo())

    def action_stop(self) -> None:
        self.host.attempt(self._commands.stop(self._selected_run()))

    def _on_card(
        self, command: Callable[[Card], Coroutine[Any, Any, None]], *, takes_text: bool = False
    ) -> None:
        if card := self.kanban.selected:
            self.host.attempt(command(card), takes_text=takes_text)
        else:
            if takes_text:
                self.host.typeahead.ignore_text()
            self.notify(
                with_keys("No plan is selected. Move to a card, or press {new} to write one.")
            )

    def _selected_run(self) -> RunStatus | None:
        card = self.kanban.selected
        run = self.live.runs.by_plan.get(card.plan.rel) if card else None
        run = self._log.run if self._log.has_focus else run
        return run if run and run.state == "running" else None
