"""Write and change plans from the app."""

import asyncio

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Ask
from anchor_tui.app.terminal import edit_file
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft
from anchor_tui.engine.plans.edit import keeping_its_place
from anchor_tui.engine.plans.model import Plan
from anchor_tui.keys.keymap import key


async def new_plan(app: BaseApp) -> None:
    hint = "Drafts are private, and stay out of git, until you drop .local from the name."
    if title := await app.push_screen_wait(Ask("New draft", "What needs doing?", "save", hint)):
        rel = await asyncio.to_thread(file_draft, app.live.project, title, draft_text(Draft(title)))
        await app.show_plans(rel)
        app.notify(f"Draft saved. {key('edit')} edits it; {key('move')} makes it ready.")


async def edit_plan(app: BaseApp, plan: Plan) -> None:
    await edit_plan_file(app, plan)


async def edit_plan_file(app: BaseApp, plan: Plan) -> None:
    path = app.live.board.snapshot.path(plan)
    with keeping_its_place(path):
        await edit_file(app, path)
    await app.live.reload([path])
