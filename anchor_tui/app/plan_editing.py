"""Write and change plans from the app."""

import asyncio
import importlib
import os
import weakref
from functools import partial
from typing import TYPE_CHECKING

from anchor_tui.app.base import BaseApp
from anchor_tui.app.running import run_when_ready
from anchor_tui.app.screens.dialogs import Confirm
from anchor_tui.app.terminal import edit_file
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.plans.edit import keeping_its_place
from anchor_tui.engine.plans.lanes import DRAFTS, READY, split_rel
from anchor_tui.engine.plans.model import PRIORITIES, Plan
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import key, with_keys

if TYPE_CHECKING:
    from anchor_tui.app.screens.plan_form import Saved, Then
    from anchor_tui.engine.plans.form import Opened, PlanForm

# A held key starts many commands, which must take effect in their order.
_TURNS = weakref.WeakKeyDictionary[BaseApp, asyncio.Lock]()


async def new_plan(app: BaseApp) -> None:
    await _fill_in_form(app, None)


async def edit_plan(app: BaseApp, plan: Plan) -> None:
    if plan.header.unreadable:
        way_on = f"{key('edit_file')} opens its file"
        raise AnchorError(f"{plan.titled} cannot be read: {plan.header.unreadable}. {way_on}.")
    await _fill_in_form(app, plan)


async def edit_plan_file(app: BaseApp, plan: Plan) -> None:
    path = app.live.board.snapshot.path(plan)
    with keeping_its_place(path):
        await edit_file(app, path)
    await app.live.reload([path])


async def change_priority(app: BaseApp, plans: list[Plan], step: int) -> None:
    from anchor_tui.engine.plans.order import shift_priority

    async with _TURNS.setdefault(app, asyncio.Lock()):
        changed, refusals = await asyncio.to_thread(shift_priority, app.live.project, plans, step)
        await app.live.reload(map(app.live.board.snapshot.path, plans))
    if refusals:
        raise AnchorError(f"Changed {len(changed)}. " * bool(changed) + refusals[0])
    if len(changed) == 1:
        app.notify(f"{changed[0][0].titled} is now {changed[0][1]}", timeout=3)
    elif changed:
        verb = "Raised" if step < 0 else "Lowered"
        app.notify(f"{verb} the priority of {count(len(changed), 'plan')}", timeout=3)
    else:
        subject = f"{plans[0].titled} is" if len(plans) == 1 else "They are all"
        app.notify(f"{subject} {PRIORITIES[0 if step < 0 else -1]} already", timeout=3)


async def change_order(app: BaseApp, plan: Plan, step: int) -> None:
    from anchor_tui.engine.plans.order import reorder

    async with _TURNS.setdefault(app, asyncio.Lock()):
        moved = await asyncio.to_thread(reorder, app.live.project, plan, step)
        await app.live.reload([os.path.join(app.live.project.plans, moved.plan.lane)])
    if moved.passed:
        changes = " and ".join(f"{name} {value}" for name, value in moved.changes.items())
        place = f"{'before' if step < 0 else 'after'} {moved.passed.titled}"
        app.notify(f"{plan.titled} is now {place}{changes and f', with {changes}'}")
    elif moved.is_beside_other_kind:
        kind = "bug" if step < 0 else "feature"
        app.notify(f"Bugs run before features. {key('edit')} can make {plan.titled} a {kind}.")
    else:
        app.notify(f"{plan.titled} is {'first' if step < 0 else 'last'} already", timeout=3)


async def _fill_in_form(app: BaseApp, plan: Plan | None) -> None:
    await asyncio.to_thread(importlib.import_module, "anchor_tui.app.screens.plan_form")  # slow
    from anchor_tui.app.screens.plan_form import PlanFormScreen
    from anchor_tui.engine.plans.form import NEW, open_plan, possible_dependencies

    opened = await asyncio.to_thread(open_plan, app.live.project, plan) if plan else NEW
    others = await asyncio.to_thread(possible_dependencies, app.live.board.snapshot, plan)
    saved = await app.push_screen_wait(PlanFormScreen(app, opened, others, partial(_save, app)))
    if not saved:
        return
    if saved.news:
        app.notify(saved.news, timeout=10)
    if saved.then == "run":
        await run_when_ready(app, saved.rel)
    elif saved.then == "editor" and (plan := app.live.board.snapshot.plan(saved.rel)):
        await edit_plan_file(app, plan)


async def _save(app: BaseApp, opened: "Opened", form: "PlanForm", then: "Then") -> "Saved | None":
    """Save while the form is still open, so that a refusal loses nothing."""
    from anchor_tui.app.screens.plan_form import Saved
    from anchor_tui.engine.plans.form import ready_lane, save_form, what_it_reveals

    if revealed := what_it_reveals(app.live.board.snapshot, opened, form):
        question = Confirm("Share this plan?", "\n\n".join(revealed), "share")
        if not await app.push_screen_wait(question):
            return None
    rel = await asyncio.to_thread(save_form, app.mover, opened, form)
    await app.show_plans(*([opened.plan.rel] if opened.plan else []), rel)
    news = await _what_git_keeps(app, opened, form)
    try:
        if then in ("ready", "run") and split_rel(rel)[0] == DRAFTS:
            rel = await _make_ready(app, rel, ready_lane(form))
    except (AnchorError, OSError) as error:  # It is saved, so the form must not save it again.
        return Saved(rel, "stay", f"Saved as a draft, but not made ready: {explain(error)}")
    if then == "run" and split_rel(rel)[0] not in READY:
        then = "stay"
    if then in ("stay", "ready") and (plan := app.live.board.snapshot.plan(rel)):
        news = f"{_outcome(app, opened, form, plan)} {news}".strip()
    return Saved(rel, then, news)


async def _make_ready(app: BaseApp, rel: str, lane: str) -> str:
    from anchor_tui.engine.verification.checklist import imported_commands

    snapshot = app.live.board.snapshot
    plan = snapshot.plan(rel)
    if plan and (commands := await asyncio.to_thread(imported_commands, snapshot, plan)):
        listed = "\n".join(f"$ {command}" for command in commands)
        question = Confirm("Let these imported commands run?", listed, "make ready")
        if not await app.push_screen_wait(question):
            return rel
    ready = await asyncio.to_thread(app.mover.promote, rel, lane)
    app.undo_stack.add_move(rel, ready)
    await app.show_plans(rel, ready)
    return ready


async def _what_git_keeps(app: BaseApp, opened: "Opened", form: "PlanForm") -> str:
    from anchor_tui.engine.plans.privacy import is_known_to_git

    plan = opened.plan
    if not plan or plan.private or not form.is_private:
        return ""
    if not await asyncio.to_thread(is_known_to_git, app.live.project, plan.name):
        return ""
    return f"Git still has the shared {plan.name}: commit its removal. Git's history keeps it."


def _outcome(app: BaseApp, opened: "Opened", form: "PlanForm", plan: Plan) -> str:
    if plan.lane in READY and (not opened.plan or opened.plan.lane == DRAFTS):
        is_off = app.live.supervisor.state == "off"
        way_on = " {new} writes another; {supervisor} runs them all." if is_off else ""
        return f"{plan.titled} is ready.{with_keys(way_on)}"
    if not opened.plan:
        return f"{plan.titled} is a draft. {with_keys('{edit} edits it; {move} makes it ready.')}"
    return "Nothing was changed." if form == opened.form else f"Saved {plan.titled}."
