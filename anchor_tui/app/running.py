"""Start and stop plans' runs from the app."""

import asyncio

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Confirm
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.claims import admit, hand_to_run
from anchor_tui.engine.runs.launch import start_detached, stop_run
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import key


async def run_card(app: BaseApp, card: Card) -> None:
    if card.holding.is_held_by(app.mover.agent_id):
        from anchor_tui.app.stepping_in import hand_back

        await hand_back(app, card.plan)  # or the run would lack what the person has done
        return
    if not await app.have_trunk():
        return
    plan, snapshot, is_on_top = card.plan, app.live.board.snapshot, card.is_stacked
    if card.unmet or card.is_stacked:
        from anchor_tui.engine.review.stacking import stack_by_hand, stacking_question

        if question := await asyncio.to_thread(stacking_question, snapshot, plan):
            if not await app.push_screen_wait(Confirm("Stack it?", question, "start")):
                return
            is_on_top = True
        await asyncio.to_thread(stack_by_hand, snapshot, plan, is_agreed=is_on_top)
    admit(snapshot, plan, allow_unmet=is_on_top)
    if card.holding.is_claimed_by_other(app.mover.agent_id):
        way_on = f"{key('give_back')} returns it to Ready"
        raise AnchorError(f"{card.holding.owner} holds {plan.titled}. {way_on}.")
    if plan.name in app.live.starting or not await app.have_consent():
        return
    app.live.starting.add(plan.name)
    try:
        app.notify(f"Starting {plan.titled}", timeout=1.5)
        agent_id = await asyncio.to_thread(hand_to_run, app.mover, card.holding, plan)
        project, registry = app.live.project, app.live.registry
        await asyncio.to_thread(
            start_detached, project, plan.rel, agent_id=agent_id, registry=registry
        )
    finally:
        app.live.starting.discard(plan.name)


async def run_cards(app: BaseApp, cards: list[Card]) -> None:
    """One refusal does not keep the other plans from starting."""
    refusals = []
    for card in cards:
        try:
            await run_card(app, card)
        except AnchorError as error:
            refusals.append(error)
    if len(cards) > 1:
        await app.live.reload()
    if len(cards) > 1 and refusals:
        causes = "; ".join(map(str, refusals[:3]))
        raise AnchorError(f"{len(refusals)} of {len(cards)} did not start: {causes}")
    if refusals:
        raise refusals[0]


async def stop_runs(app: BaseApp, cards: list[Card]) -> None:
    runs = [run for card in cards if (run := app.live.runs.by_plan.get(card.plan.rel))]
    for run in runs:
        await asyncio.to_thread(stop_run, app.live.project, run.id)
    what = cards[0].plan.titled if len(cards) == 1 else count(len(cards), "run")
    app.notify(f"Stopping {what}. Press {key('run')} to go on from the last passed step.")


async def run_when_ready(app: BaseApp, rel: str) -> None:
    """Run a plan that has just been made ready, unless the supervisor will or it must wait."""
    await app.show_plans(rel)
    if (plan := app.live.board.snapshot.plan(rel)) is None:  # A worker has it already.
        return
    card = app.live.board.card(plan)
    if app.live.supervisor.state not in ("off", "paused"):
        app.notify(f"{plan.titled} is ready. The supervisor runs it in its turn.")
    elif card.unmet and not card.is_stacked:
        why = app.live.board.obstacle_by_title(card)
        app.notify(f"{plan.titled} is ready, and {why}. {key('supervisor')} runs all in order.")
    else:
        await run_card(app, card)
