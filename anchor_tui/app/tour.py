"""The demo's tour: a banner that says what to do next, from what has really happened."""

import asyncio
import contextlib

from anchor_tui.app.base import BaseApp
from anchor_tui.app.live import pause
from anchor_tui.engine.demo.tour import TourPlace, tour_place
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.keys.keymap import key, with_keys

FAREWELL_SECONDS = 20
_STEPS = 7
_FAREWELL = (
    "Tour done: iced tea is merged, and “Chalk the summer board” no longer waits."
    " {supervisor} runs every ready plan; {help} shows all keys."
)
# For each round: the step's number while the plan runs, and in review, and what to do there.
_ROUNDS = {
    "first": (
        2,
        3,
        "Its check passes, but is it sold in summer only? Press {needs_work}, and say so.",
    ),
    "notes": (4, 5, "The diff now has your change. Press {approve} to approve it."),
    "conflict": (
        6,
        6,
        "Jasmine joined the menu meanwhile, and the two conflict. Nothing was merged."
        " Choose another attempt, which {rework} offers.",
    ),
    "mending": (6, 7, "It now keeps both teas. Press {approve} to merge it."),
}


async def follow_tour(app: BaseApp) -> None:
    """Keep the banner current until the tour's plan is completed or discarded."""
    changed, live = asyncio.Event(), app.live
    live.changed.subscribe(app, lambda _: changed.set(), immediate=True)
    app.mode_change_signal.subscribe(app, lambda _: changed.set(), immediate=True)
    shown = ""
    while True:
        with contextlib.suppress(AnchorError, OSError):  # The plan has moved, and we will hear.
            place = await asyncio.to_thread(tour_place, live.board.snapshot)
            if place and place.plan.lane == lanes.COMPLETED:
                break
            if place and not shown:
                live.follow(place.plan)
            if (text := _prompt(app, place) if place else "") != shown:
                app.show_banner("tour", shown := text)
        # The review page does not announce which plan it shows.
        await pause(changed, 0.25 if app.current_mode == "review" else 60)
    if shown:  # A tour that ended before this start is not mentioned.
        app.show_banner("tour", with_keys(_FAREWELL), "good")
        await asyncio.sleep(FAREWELL_SECONDS)
        app.show_banner("tour", "")


def _prompt(app: BaseApp, place: TourPlace) -> str:
    plan, (running_step, review_step, in_review) = place.plan, _ROUNDS[place.round]
    run, name = app.live.runs.by_plan.get(plan.rel), plan.titled
    is_on_board = app.current_mode == "board"
    select = f"Select {name}" if is_on_board else f"On the board ({key('go_board')}), select {name}"
    step = running_step
    if plan.lane == lanes.DRAFTS:
        step = 1 if place.round == "first" else step
        text = f"{select} and press {key('move')} to make it ready."
    elif plan.lane == lanes.REVIEW:
        is_shown = app.current_mode == "review" and app.slug_under_review == plan.slug
        way_there = f"{select} and press {key('review')} to review its work."
        step, text = review_step, with_keys(in_review) if is_shown else way_there
    elif plan.lane in lanes.PARKED:
        text = f"{select} and press {key('give_back')} to make it ready again."
        text += "" if plan.failure else f" {key('parked')} shows its column."
    elif run and run.state == "running":
        text = f"{name} is running: the model edits, and then its work is checked."
        text += "" if is_on_board else f" Watch it on the board ({key('go_board')})."
    else:
        again = " with your notes" if place.round == "notes" else ""
        text = f"{select} and press {key('run')} to run it{again}."
    return f"Tour {step}/{_STEPS}: {text}"
