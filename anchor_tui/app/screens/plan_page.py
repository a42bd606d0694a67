"""A page on which a plan is selected, and the keys that step into that plan's work."""

from anchor_tui.app.keyboard import bindings
from anchor_tui.app.screens.page import Page
from anchor_tui.engine.plans.claims import why_not_take_over
from anchor_tui.engine.plans.model import Plan
from anchor_tui.keys.actions import PLAN, Action


class PlanPage(Page):
    BINDINGS = bindings(PLAN)

    @property
    def selected_plan(self) -> Plan | None:
        raise NotImplementedError

    def offers_for_plan(self, action: Action) -> bool:
        if (plan := self.selected_plan) is None:
            return False
        if action.name == "say":
            run = self.live.runs.by_plan.get(plan.rel)
            return bool(run and run.state == "running" and not run.replay)
        if action.name not in ("take_over", "hand_back"):
            return True
        card, operator = self.live.board.card(plan), self.host.mover.agent_id
        if card.holding.is_held_by(operator):
            return action.name == "hand_back"
        return action.name == "take_over" and not why_not_take_over(card, operator)

    def action_say(self) -> None:
        self._step_in("say")

    def action_take_over(self) -> None:
        self._step_in("take_over")

    def action_hand_back(self) -> None:
        self._step_in("hand_back")

    def action_shell(self) -> None:
        self._step_in("shell")

    def action_editor(self) -> None:
        self._step_in("editor")

    def action_custom_command(self) -> None:
        self._step_in("custom_command")

    def _step_in(self, name: str) -> None:
        from anchor_tui.app.stepping_in import step_in

        # What is typed next is meant for a message, a shell or an editor, and never for this page.
        self.host.attempt(
            step_in(self.host, name, self.selected_plan), takes_text=name != "hand_back"
        )
