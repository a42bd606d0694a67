"""See to what needs a person: failures, questions and deliveries.

The screens are imported when they are needed, to keep the first frame quick.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from anchor_tui.app import running
from anchor_tui.app.absence import Absence, catch_up
from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Choose
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet.stronger import route_to, stronger_models
from anchor_tui.engine.plans import inbox, lanes
from anchor_tui.engine.plans.failures import files_to_allow
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.needs import Need
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import key, with_keys


def follow_absence(app: BaseApp) -> None:
    """Called once, when the app has started."""
    app.run_worker(Absence(app).follow(), group="live")


async def attend(app: BaseApp) -> None:
    from anchor_tui.app.screens.inbox import Inbox

    item = await app.push_screen_wait(Inbox(app, seen_until=await catch_up(app)))
    if isinstance(item, Need) and item.kind == "review":
        app.open_review(item.plan.rel)
    elif isinstance(item, Need):
        app.go_to_plan(item.plan)
    elif item:
        app.action_page("fleet")
    await catch_up(app)


def can_grant(plan: Plan) -> bool:
    """Return whether `grant` would work. Opens no file."""
    return bool(files_to_allow(plan))


def can_retry_stronger(app: BaseApp, plan: Plan) -> bool:
    """Return whether `retry_stronger` would work. Opens no file."""
    run = app.live.runs.by_plan.get(plan.rel)
    return bool(plan.failure and stronger_models(app.live.fleet, run.endpoint if run else ""))


async def answer(app: BaseApp, plan: Plan) -> None:
    """Ask for an answer, or for advice if the plan failed, and run the plan with it."""
    from anchor_tui.app.screens.answer import AnswerDialog

    if plan.lane not in lanes.PARKED:
        raise AnchorError(f"{plan.titled} waits for no answer. {key('edit')} edits it.")
    dialog = AnswerDialog(plan)
    while text := await app.push_screen_wait(dialog):
        decide = partial(inbox.decide, app.mover, plan, text)
        try:
            rel = await app.move_plan(plan, decide, "Ready again:")
        except (AnchorError, OSError) as error:
            dialog = AnswerDialog(plan, text, explain(error))  # so that the text is not lost
        else:
            await running.run_when_ready(app, rel)
            return


async def grant(app: BaseApp, plan: Plan) -> None:
    from anchor_tui.engine.runs.failure import all_files_to_allow

    if not (files := await asyncio.to_thread(all_files_to_allow, app.live.project, plan)):
        way_on = f"{key('edit')} edits its files"
        raise AnchorError(f"{plan.titled} has asked for no file outside its scope. {way_on}.")
    allow = partial(inbox.retry, app.mover, plan, files=files)
    await running.run_when_ready(app, await app.move_plan(plan, allow, "Allowed, and ready again:"))


async def retry(app: BaseApp, plans: Sequence[Plan]) -> None:
    """Run failed plans again, and resume stopped ones. One refusal does not stop the others."""
    if len(plans) == 1:
        await _retry(app, plans[0])
        return
    if not (await app.have_trunk() and await app.have_consent()):
        return
    refusals = []
    for plan in plans:
        try:
            await _retry(app, plan)
        except AnchorError as error:
            refusals.append(f"{plan.titled}: {explain(error)}")
    if refusals:
        raise AnchorError(f"{len(refusals)} of {len(plans)} did not start. {refusals[0]}")
    app.notify(f"Retrying {count(len(plans), 'plan')}", timeout=3)


async def retry_stronger(app: BaseApp, plan: Plan) -> None:
    from anchor_tui.engine.runs.failure import who_failed

    if not plan.failure:
        raise AnchorError(f"{plan.titled} has not failed. {key('edit')} edits its model.")
    tried = await asyncio.to_thread(who_failed, app.live.project, plan)
    if not (models := {model.name: model for model in stronger_models(app.live.fleet, tried)}):
        ways_on = with_keys(
            "Press {decide} to give advice, or add one on the fleet page ({go_fleet})."
        )
        raise AnchorError(
            f"No model stronger than {tried or 'the usual one'} is up for {plan.titled}. {ways_on}"
        )
    name: str | None = next(iter(models))
    if len(models) > 1:
        choices = {name: f"{one.tier}  {one.model or 'agent'}" for name, one in models.items()}
        name = await app.push_screen_wait(Choose(f"Retry {plan.titled} with", choices))
    if name:
        move = partial(inbox.retry, app.mover, plan, route=route_to(models[name]))
        await running.run_when_ready(app, await app.move_plan(plan, move, f"Retrying with {name}:"))


async def _retry(app: BaseApp, plan: Plan) -> None:
    if plan.lane == lanes.IN_PROGRESS:
        await running.run_card(app, app.live.board.card(plan))
    else:
        move = partial(inbox.retry, app.mover, plan)
        await running.run_when_ready(app, await app.move_plan(plan, move, "Retrying"))
