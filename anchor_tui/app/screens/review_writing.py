"""What the reviewer writes: comments, the notes of Needs Work, and the commit message."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, Static

from anchor_tui.app.base import BaseApp
from anchor_tui.app.running import run_when_ready
from anchor_tui.app.screens.dialogs import Ask, Confirm
from anchor_tui.app.screens.review_view import ReviewView
from anchor_tui.app.screens.writing_dialog import WritingDialog
from anchor_tui.engine.diff.hidden import with_names
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.review import commenting
from anchor_tui.engine.review.commented_code import parse_comment
from anchor_tui.engine.review.comments import Comment, read_comments
from anchor_tui.engine.review.last_look import Look, record_look
from anchor_tui.engine.review.message import checked_message, choose_landing, message_to_edit
from anchor_tui.engine.review.needs_work import needs_work
from anchor_tui.engine.text import count, file_and_lines, literal
from anchor_tui.keys.keymap import key, with_keys
from anchor_tui.widgets.bars import KeyHint

_MOST_QUOTED = 4


async def write(app: BaseApp, case: ReviewView, comment: Comment, code: Sequence[str] = ()) -> None:
    """Add a comment, or edit one that has text. Emptying it deletes it."""
    saved = comment if comment.text else None

    def save(text: str) -> None:
        nonlocal saved
        new = replace(comment, text=text) if text else None
        commenting.replace_comment(app.live.project, case.plan.key, saved, new)
        saved = new

    quote = [with_names(line[:200]).expandtabs(4) for line in code[:_MOST_QUOTED]]
    if len(code) > _MOST_QUOTED:
        quote[-1] = f"… and {count(len(code) - _MOST_QUOTED + 1, 'more line')}"
    dialog = WritingDialog(
        f"Comment on {_place(comment)}",
        comment.text,
        save,
        KeyHint("Enter", "done", "finish('done')"),
        placeholder="What should change here?",
        hint=with_keys("It is saved as you type, and {needs_work} sends it."),
        quote=quote,
    )
    await app.push_screen_wait(dialog)


class _AskForFile(Ask):
    """It checks the answer before it closes, so that keys typed ahead never reach the page."""

    def __init__(self, find: Callable[[str], Comment]) -> None:
        hint = "The next round may then change that file, even outside its scope."
        super().__init__("Comment on which file?", "FILE, or FILE:LINE", "write", hint)
        self._find = find
        self.comment: Comment | None = None

    async def on_input_submitted(self, message: Input.Submitted) -> None:  # type: ignore[override]
        try:
            self.comment = await asyncio.to_thread(self._find, message.value.strip())
        except AnchorError as error:
            message.prevent_default()
            self.query_one(".hint", Static).update(Content(literal(explain(error))))


async def comment_anywhere(app: BaseApp, case: ReviewView) -> None:
    dialog = _AskForFile(partial(parse_comment, app.live.project, case.plan))
    if await app.push_screen_wait(dialog) and dialog.comment:
        await write(app, case, dialog.comment)


async def delete(app: BaseApp, case: ReviewView, comment: Comment) -> None:
    question = Confirm(f"Delete the comment on {_place(comment)}?", comment.text, "delete")
    if await app.push_screen_wait(question):
        project = app.live.project
        await asyncio.to_thread(commenting.replace_comment, project, case.plan.key, comment, None)


class _NeedsWork(WritingDialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+r", "finish('run')", priority=True)]


async def send_back(app: BaseApp, case: ReviewView) -> None:
    """Needs Work. The notes are kept until they are sent, even if the dialog is closed."""
    project, plan, evidence = app.live.project, case.plan, case.evidence
    if news := app.live.under_way.get(plan.slug):
        raise AnchorError(f"{plan.slug} is busy: {news}")
    comments = await asyncio.to_thread(read_comments, project, plan.key)
    task = f"{count(len(comments), 'comment')} and any notes" if comments else "your notes"
    dialog = _NeedsWork(
        f"{plan.titled} needs work",
        await asyncio.to_thread(commenting.read_unsent_notes, project, plan.key),
        partial(commenting.save_unsent_notes, project, plan.key),
        KeyHint("Enter", "send back", "finish('done')"),
        KeyHint("Ctrl+R", "send and run", "finish('run')"),
        placeholder="Anything else?" if comments else "What must change?",
        hint=f"The next run goes on from this branch, with {task} as its task.",
    )
    if not (answer := await app.push_screen_wait(dialog)):
        return

    def send() -> str:
        rel = needs_work(project, plan, dialog.text)
        commenting.save_unsent_notes(project, plan.key, "")
        if evidence.base and evidence.commit:
            record_look(project, plan.key, Look(evidence.base, evidence.commit))
        return rel

    rel = await asyncio.to_thread(send)
    await app.show_plans(plan.rel, rel)
    if answer == "run" or app.live.supervisor.state not in ("off", "paused"):
        await run_when_ready(app, rel)
    else:
        app.notify(
            f"{plan.titled} is ready again. To run it, press {key('go_board')}, then {key('run')}."
        )


async def edit_message(app: BaseApp, case: ReviewView) -> None:
    shown = message_to_edit(case.evidence)
    dialog = WritingDialog(
        f"The commit message of {case.plan.titled}",
        shown,
        checked_message,
        KeyHint("Enter", "use it", "finish('done')"),
        placeholder="Leave it empty for the usual message",
        hint="Leave out the trailers that tie the work to its plan; they are kept for you.",
        leave="cancel",
    )
    if await app.push_screen_wait(dialog) and dialog.text != shown:
        choose = partial(choose_landing, app.live.project, case.plan, case.evidence)
        await asyncio.to_thread(choose, message=dialog.text)


def _place(comment: Comment) -> str:
    return file_and_lines(comment.path, comment.first, comment.last)
