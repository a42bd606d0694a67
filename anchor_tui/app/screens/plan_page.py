"""A page on which a plan is selected, and the keys that step into that plan's work."""

from anchor_tui.app.keyboard import bindings
from anchor_tui.app.screens.page import Page
from anchor_tui.engine.plans.model import Plan
from anchor_tui.keys.actions import PLAN, Action


class PlanPage(Page):
    BINDINGS = bindings(PLAN)

    @property
    def selected_plan(self) -> Plan | None:
        raise NotImplementedError

    def offers_for_plan(self, action: Action) -> bool:
        return False
