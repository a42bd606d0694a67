"""Take a landing back, from the board or from the review page."""

import asyncio

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Choose, Confirm
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.review.confirmation import ConfirmationNeeded
from anchor_tui.engine.review.revert import latest_landings, revert, revert_doubts

_MOST_OFFERED = 30


async def choose_and_revert(app: BaseApp) -> None:
    plans = await asyncio.to_thread(latest_landings, app.live.project, _MOST_OFFERED)
    if not plans:
        raise AnchorError("Nothing has landed yet, so there is nothing to revert.")
    by_slug = {plan.slug: plan for plan in plans}
    choices = {slug: plan.label for slug, plan in by_slug.items()}
    if slug := await app.push_screen_wait(Choose("Revert which? The latest is first", choices)):
        await revert_landing(app, by_slug[slug])


async def revert_landing(app: BaseApp, plan: Plan) -> None:
    project, under_way = app.live.project, app.live.under_way
    doubts = await asyncio.to_thread(revert_doubts, project, plan)
    what = "A new commit undoes its work, and the plan returns to review. Nothing is pushed."
    while await app.push_screen_wait(
        Confirm(f"Revert {plan.titled}?", f"{what}\n\n{doubts.listed}".strip(), "revert")
    ):
        if not await app.may_run_commands():
            return
        if news := under_way.get(plan.slug):
            raise AnchorError(f"{plan.slug} is busy: {news}")
        under_way[plan.slug] = "reverting"
        try:
            landed = await asyncio.to_thread(revert, project, plan, doubts)
        except ConfirmationNeeded as needed:
            doubts = needed.doubts
            continue
        finally:
            del under_way[plan.slug]
        await app.show_plans(plan.rel, landed.rel or plan.rel)
        app.live.look_at_branches()
        app.notify(f"Reverted {plan.titled} on {landed.target}. It is in review again.")
        return
