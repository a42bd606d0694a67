"""See to what needs a person: questions, failures and deliveries."""

from functools import partial

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.needs import AnswerDialog, NeedsYou
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import inbox, lanes
from anchor_tui.engine.plans.model import Plan


def follow_absence(app: BaseApp) -> None:
    """Called once, when the app has started."""


async def attend(app: BaseApp) -> None:
    need = await app.push_screen_wait(NeedsYou(app.live))
    if need and need.kind == "review":
        app.open_review(need.plan.rel)
    elif need and need.kind == "question":
        await answer(app, need.plan)
    elif need and need.kind == "grant":
        await grant(app, need.plan)
    elif need:
        app.go_to_plan(need.plan)


async def answer(app: BaseApp, plan: Plan) -> None:
    lanes.DECIDE.require(plan.rel)
    if text := await app.push_screen_wait(AnswerDialog(plan)):
        decide = partial(inbox.decide, app.mover, plan, text)
        await app.move_plan(plan, decide, "Answered, and ready again:")


async def grant(app: BaseApp, plan: Plan) -> None:
    if not plan.files_asked_for:
        raise AnchorError(f"{plan.titled} has not asked for any file.")
    decide = partial(inbox.decide, app.mover, plan, "Yes, change them.")
    await app.move_plan(plan, decide, "Allowed, and ready again:")
