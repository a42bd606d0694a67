"""The home page: the board, the fleet at work, the selected plan and the runs' logs together."""

from collections.abc import Awaitable, Callable
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from anchor_tui.app import inbox, plan_editing
from anchor_tui.app.keyboard import bindings
from anchor_tui.app.plan_commands import PlanCommands
from anchor_tui.app.running import run_cards, stop_runs
from anchor_tui.app.screens.plan_page import PlanPage
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.text import count
from anchor_tui.keys.actions import ANYWHERE, BOARD, PANES, PLAN, Action
from anchor_tui.keys.keymap import action_named, with_keys
from anchor_tui.keys.offers import obstacle
from anchor_tui.widgets.activity import Activity
from anchor_tui.widgets.fleet_panel import FleetPanel
from anchor_tui.widgets.kanban import Kanban, card_status
from anchor_tui.widgets.preview import Preview
from anchor_tui.widgets.run_log import RunLog
from anchor_tui.widgets.search import search_line

# The widths from which the preview fits beside a log, and the fleet beside its slots.
_TWO_PANES, _TWO_TABLES = 100, 140
_PANE_WIDTH, _MOST_LOGS = 50, 4
_LEAST_BOARD_ROWS, _LEAST_PANE_ROWS = 9, 6

_FOR_SEVERAL = (
    *("run", "stop", "claim", "park", "give_back", "move", "discard"),
    *("raise_priority", "lower_priority"),
)
# What to do next with the selected plan comes first, since a narrow key bar shows only a few keys.
_NEXT_STEPS = (
    *("review", "hand_back", "run", "decide", "grant", "stronger", "say", "take_over", "stop"),
    *("give_back", "revert"),
)
_BAR_ORDER = (
    *_NEXT_STEPS,
    *("new", "supervisor", "edit", "details", "move", "filter", "zoom", "undo", "shell", "mark"),
)


class BoardPage(PlanPage):
    PLACE = BOARD
    BINDINGS = bindings(BOARD, PANES)
    AUTO_FOCUS = "Kanban"

    def body(self) -> ComposeResult:
        self.kanban = Kanban(self.live.board, self.host.start_parked)
        self._activity, self._fleet, self._preview = Activity(), FleetPanel(), Preview()
        self._logs = [RunLog() for _ in range(_MOST_LOGS)]
        self._work = Horizontal(self._activity, self._fleet, id="work")
        self._panes = Horizontal(self._preview, *self._logs, id="panes")
        self._lower = Vertical(self._work, self._panes, id="lower")
        self._commands = PlanCommands(self.host)
        self._board_rows = 0
        yield self.kanban
        yield self._lower

    def update(self, topic: str) -> None:
        live = self.live
        if topic == "board":
            self.kanban.show(live.board)
        elif topic == "selection" and live.wanted:
            self.kanban.follow(live.wanted)
        elif topic == "reveal" and live.wanted:
            self.call_later(self._reveal, live.wanted)
        elif topic == "fleet":
            self._fleet.show_fleet(live.fleet)
        else:
            self.kanban.show_runs(live.runs.by_plan, live.evidence)
            self._show_preview()
        if topic == "runs":
            self._show_logs()
        if topic in ("runs", "fleet"):
            self._activity.show_activity(self._live_runs(), live.queue, live.fleet, live.progress)
        self._arrange()

    def on_resize(self) -> None:
        self._board_rows = 0
        self._arrange()

    def _live_runs(self) -> list[tuple[Plan, RunStatus]]:
        snapshot, runs = self.live.board.snapshot, self.live.runs.by_plan.items()
        live = ((snapshot.plan(rel), run) for rel, run in runs if run.state == "running")
        return [(plan, run) for plan, run in live if plan]

    def _show_logs(self) -> None:
        runs = self.live.runs
        shown = [(runs.shown, runs.entries), *runs.others]
        for number, log in enumerate(self._logs):
            run, entries = shown[number] if number < len(shown) else (None, [])
            log.show_run(run, entries, self.live.board.label_of(run.slug) if run else "")

    def _show_preview(self) -> None:
        if (card := self._card or self.kanban.selected) is None:
            self._preview.show_hint(self.kanban.lane.empty_hint)
            return
        board, evidence = self.live.board, self.live.evidence.get(card.plan)
        status = card_status(board, card, self.live.runs.by_plan.get(card.plan.rel), evidence)
        self._preview.show_card(board, card, status, evidence)

    def _arrange(self) -> None:
        """Show the panes that have something to say, and give each the room that it can use."""
        width, height = self.app.size
        live, (log, *more_logs) = self.live, self._logs
        is_busy = bool(live.progress.to_go or live.queue)
        # With room for one pane, it is the log only while the selected plan's run goes on.
        card = self.kanban.selected
        wants_log = bool(self._run_of(card)) if card else bool(log.run and is_busy)
        shown: dict[Widget, bool] = {
            self._activity: is_busy,
            self._fleet: width >= _TWO_TABLES or not is_busy,
            self._preview: width >= _TWO_PANES or not wants_log,
            log: bool(log.run) and (width >= _TWO_PANES or wants_log),
            **{other: bool(other.run) for other in more_logs},
        }
        for pane, is_shown in shown.items():
            if pane.display != is_shown:
                pane.display = is_shown
                if not is_shown and pane in (self.focused, self.maximized):
                    self.minimize()
                    self.set_focus(self.kanban)
        live.logs_wanted = min(max(width // _PANE_WIDTH - 1, 1), _MOST_LOGS)
        self._share_height(height - 2 - len(self.host.banners), is_busy, shown[self._fleet])

    def _share_height(self, room: int, is_busy: bool, has_fleet: bool) -> None:
        rows = [self._activity.row_count + 1] if is_busy else []
        rows += [len(self._fleet.rows())] if has_fleet else []
        work = min(max(rows) + 2, room // 3)
        # The board only grows, so that the panes do not jump whenever a card moves.
        self._board_rows = max(self._board_rows, self.kanban.rows_wanted, room // 4)
        most = min(room - work - _LEAST_PANE_ROWS, room * (48 if is_busy else 60) // 100)
        self._work.styles.height = work
        self._lower.styles.height = room - max(min(self._board_rows, most), _LEAST_BOARD_ROWS)

    def offers(self, action: Action) -> bool:
        if action.lanes:
            return any(not self._obstacle(action, card) for card in self._cards_for(action.name))
        conditions = {
            "undo": self.host.undo_stack.can_undo(self.live.board.snapshot),
            "clear_filter": self.kanban.has_marks,
            "open_turn": self._logs[0].run,
        }
        return bool(conditions.get(action.name, True))

    def arrange_keys(self, actions: list[Action]) -> list[Action]:
        plan, is_up = self.selected_plan, self.live.supervisor.state != "off"
        labels = {}
        if plan and plan.failure:
            labels = {"run": "retry", "decide": "advise"}
        elif plan and plan.lane == lanes.DRAFTS:
            labels = {"move": "make ready"}
        if any(action.name == "hand_back" for action in actions):
            labels = {"run": ""}  # It does the same.
        if is_up or self.live.board.columns["Ready"]:
            actions.append(action_named("supervisor"))
            labels["supervisor"] = "pause/stop" if is_up else "run all"
        order = ["move", *_BAR_ORDER] if "move" in labels else list(_BAR_ORDER)
        if self.kanban.has_marks:
            order = ["clear_filter", "mark", *_FOR_SEVERAL]
            actions = [a for a in actions if a.name in order or (not a.lanes and a.place != PLAN)]
            labels |= {"discard": "discard", "clear_filter": "unmark"}
        actions.sort(key=lambda a: order.index(a.name) if a.name in order else len(order))
        return [action._replace(label=labels.get(action.name, action.label)) for action in actions]

    @property
    def selected_plan(self) -> Plan | None:
        return card.plan if (card := self._card) else None

    @property
    def _card(self) -> Card | None:
        """The card that keys act on: that of the log or the slot with the focus, if one has it."""
        board, pane = self.live.board, self.focused
        if isinstance(pane, RunLog):
            plan = board.find(pane.run.slug) if pane.run else None
        elif pane is self._activity:
            plan = board.snapshot.plan(self._activity.selected or "")
        else:
            return self.kanban.selected
        return board.card(plan) if plan else None

    async def _reveal(self, plan: Plan) -> None:
        if line := search_line(self):
            await line.close()
        self.minimize()
        is_hidden = plan.lane in lanes.PARKED and not plan.failure
        self.kanban.show_parked(self.kanban.parked or is_hidden)
        self.kanban.follow(plan)

    def on_kanban_selected(self) -> None:
        card = self.kanban.selected
        self.live.select(card.plan if card else None)
        if card:
            self._activity.select(card.plan.rel)
        self._show_preview()
        self._arrange()
        self.update_keys()

    def on_kanban_opened(self) -> None:
        self.action_details()

    def on_table_picked(self) -> None:
        if plan := self.live.board.snapshot.plan(self._activity.selected or ""):
            self.kanban.follow(plan)
        self.update_keys()

    def on_descendant_focus(self) -> None:
        self._show_preview()

    def action_clear_filter(self) -> None:
        self.kanban.clear_marks()

    def action_parked(self) -> None:
        self.kanban.show_parked(not self.kanban.parked)

    def action_details(self) -> None:
        async def read(card: Card) -> None:
            if name := await self._commands.details(card):
                await self.run_action(name)

        self._on_card("details", read)

    def action_review(self) -> None:
        async def review(card: Card) -> None:
            self.host.open_review(card.plan.rel)

        self._on_card("review", review)

    def action_revert(self) -> None:
        from anchor_tui.app.reverting import revert_landing

        self._on_card("revert", lambda card: revert_landing(self.host, card.plan))

    def action_run(self) -> None:
        async def run(cards: list[Card]) -> None:
            if failed := [card.plan for card in cards if card.plan.failure]:
                await inbox.retry(self.host, failed)
            await run_cards(self.host, [card for card in cards if not card.plan.failure])

        self._on_cards("run", run)

    def action_stop(self) -> None:
        self._on_cards("stop", partial(stop_runs, self.host))

    def action_claim(self) -> None:
        self._on_cards("claim", self._commands.claim)

    def action_recover(self) -> None:
        self._on_card("recover", self._commands.recover)

    def action_park(self) -> None:
        self._on_cards("park", self._commands.park, takes_text=True)

    def action_give_back(self) -> None:
        self._on_cards("give_back", self._commands.give_back)

    def action_move(self) -> None:
        self._on_cards("move", self._commands.move)

    def action_discard(self) -> None:
        self._on_cards("discard", self._commands.discard, takes_text=True)

    def action_mark(self) -> None:
        self.kanban.toggle_mark()

    def action_revise(self) -> None:
        self._on_card("revise", self._commands.revise, takes_text=True)

    def action_import_plans(self) -> None:
        self.host.attempt(self._commands.import_plans(), takes_text=True)

    def action_split(self) -> None:
        self.host.attempt(self._commands.split(), takes_text=True)

    def action_graph(self) -> None:
        async def browse() -> None:
            if plan := await self._commands.choose_from_graph():
                await self._reveal(plan)

        self.host.attempt(browse())

    def action_prospects(self) -> None:
        from anchor_tui.app.screens.readers import show_prospects

        self._on_card("prospects", lambda card: show_prospects(self.host, card.plan))

    def action_edit(self) -> None:
        self._on_card(
            "edit", lambda card: plan_editing.edit_plan(self.host, card.plan), takes_text=True
        )

    def action_edit_file(self) -> None:
        self._on_card("edit_file", lambda card: plan_editing.edit_plan_file(self.host, card.plan))

    def action_raise_priority(self) -> None:
        self._on_cards("raise_priority", partial(self._change_priority, -1))

    def action_lower_priority(self) -> None:
        self._on_cards("lower_priority", partial(self._change_priority, 1))

    async def _change_priority(self, step: int, cards: list[Card]) -> None:
        await plan_editing.change_priority(self.host, [card.plan for card in cards], step)

    def action_earlier(self) -> None:
        self._on_card("earlier", lambda card: plan_editing.change_order(self.host, card.plan, -1))

    def action_later(self) -> None:
        self._on_card("later", lambda card: plan_editing.change_order(self.host, card.plan, 1))

    def action_stronger(self) -> None:
        self._on_card("stronger", lambda card: inbox.retry_stronger(self.host, card.plan))

    def action_decide(self) -> None:
        self._on_card("decide", lambda card: inbox.answer(self.host, card.plan), takes_text=True)

    def action_grant(self) -> None:
        self._on_card("grant", lambda card: inbox.grant(self.host, card.plan))

    def action_open_turn(self) -> None:
        from anchor_tui.app.screens.readers import browse_turns

        log = self.focused if isinstance(self.focused, RunLog) else self._logs[0]
        self.host.attempt(browse_turns(self.host, log.run))

    def action_escalate(self) -> None:
        self._on_card("escalate", self._commands.escalate, takes_text=True)

    def action_unblock(self) -> None:
        self._on_card("unblock", self._commands.unblock, takes_text=True)

    def action_copy_prompt(self) -> None:
        self._on_card("copy_prompt", self._commands.copy_prompt)

    def action_deliver(self) -> None:
        self._on_card("deliver", self._commands.deliver, takes_text=True)

    def action_restore(self) -> None:
        self.host.attempt(self._commands.restore())

    def action_new(self) -> None:
        self.host.attempt(plan_editing.new_plan(self.host), takes_text=True)

    def action_new_from_idea(self) -> None:
        self.host.attempt(self._commands.new_from_idea(), takes_text=True)

    def action_undo(self) -> None:
        self.host.attempt(self._commands.undo())

    def _on_card(
        self, name: str, command: Callable[[Card], Awaitable[None]], *, takes_text: bool = False
    ) -> None:
        self._on_cards(name, lambda cards: command(cards[0]), takes_text=takes_text)

    def _on_cards(
        self,
        name: str,
        command: Callable[[list[Card]], Awaitable[None]],
        *,
        takes_text: bool = False,
    ) -> None:
        """Do a command to the marked plans that allow it, or else to the selected one."""
        action, cards = action_named(name), self._cards_for(name)
        able = [card for card in cards if not self._obstacle(action, card)]
        refusal = "" if able else self._refusal(action, cards)

        async def act() -> None:
            if refusal:
                raise AnchorError(refusal)
            await command(able)
            # Marks have done their work once their plans have moved.
            if name in _FOR_SEVERAL and self._have_moved(able):
                self.kanban.clear_marks()

        self.host.attempt(act(), takes_text=takes_text)

    def _have_moved(self, cards: list[Card]) -> bool:
        return any(self.live.board.snapshot.plan(card.plan.rel) is None for card in cards)

    def _cards_for(self, name: str) -> list[Card]:
        if name in _FOR_SEVERAL and self.kanban.has_marks:
            return self.kanban.marked
        return [card] if (card := self._card) else []

    def _obstacle(self, action: Action, card: Card) -> str:
        run = self.live.runs.by_plan.get(card.plan.rel)
        found = obstacle(action, self.live.board, card, run, self.host.mover.agent_id)
        if found or action.name != "stronger" or inbox.can_retry_stronger(self.host, card.plan):
            return found
        return with_keys("has no stronger model that is up ({go_fleet} shows the fleet)")

    def _refusal(self, action: Action, cards: list[Card]) -> str:
        """Name the plan and what is in the way, and then the keys that would work."""
        if not cards:
            return with_keys("No plan is selected. Move to a card, or press {new} to write one.")
        card, others = cards[0], len(cards) - 1
        rest = f", and {count(others, 'other marked plan')} cannot either" if others else ""
        offered = [a for a in self.offered() if a.lanes or a.place == PLAN]
        keys = [a for a in self.arrange_keys(offered) if a.place != ANYWHERE and a.label and a.keys]
        ways = " or ".join(f"{a.shown_keys[0]} ({a.label})" for a in keys[:2])
        return f"{card.plan.titled} {self._obstacle(action, card)}{rest}. Try {ways}."

    def _run_of(self, card: Card) -> RunStatus | None:
        run = self.live.runs.by_plan.get(card.plan.rel)
        return run if run and run.state == "running" else None
