"""Step into a plan's work: message its run, take it over, or open a program in its worktree."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Ask, Choose, Confirm, Dialog, MessageDialog
from anchor_tui.app.terminal import Role, editor_at, editor_command, run_in_terminal
from anchor_tui.engine.custom_commands import EXAMPLE, commands_file, read_custom_commands
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.claims import why_not_take_over
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.review.shown_diff import read_only_copy
from anchor_tui.engine.runs import by_hand, messages
from anchor_tui.engine.runs import take_over as taking
from anchor_tui.engine.runs.by_hand import OpenWorktree
from anchor_tui.engine.text import one_line
from anchor_tui.keys.keymap import key

_KEEP, _HAND_BACK, _DISCARD = "keep", "hand back", "throw away"


async def step_in(app: BaseApp, action: str, plan: Plan | None) -> None:
    if plan is None:
        raise AnchorError("Select a plan first.")
    commands = {
        "say": say,
        "take_over": take_over,
        "hand_back": hand_back,
        "shell": shell,
        "editor": editor,
        "custom_command": custom_command,
    }
    await commands[action](app, plan)


async def say(app: BaseApp, plan: Plan) -> None:
    run = app.live.runs.by_plan.get(plan.rel)
    if not (run and run.state == "running"):
        raise AnchorError(
            f"{plan.titled} has no live run to read a message. {key('shell')} opens a shell on it."
        )
    hint, text = "The model reads it at its next turn, and in later tries and steps.", ""
    ask = partial(Ask, f"Message to {plan.titled}", "What should the model know?", "send")
    while answer := await app.push_screen_wait(ask(hint, text)):
        text = answer
        try:
            receipt = await asyncio.to_thread(messages.send_message, app.live.project, run.id, text)
        except (AnchorError, OSError) as error:
            hint = f"Not sent: {explain(error)}."  # The dialog opens again, with the text.
            continue
        app.notify(f"Sent to {plan.titled}: {receipt.in_words}.")
        return


async def take_over(app: BaseApp, plan: Plan) -> None:
    if why := why_not_take_over(_card(app, plan), app.mover.agent_id, app.live.board.title_of):
        way_on = key("shell") + " opens a shell on it"
        raise AnchorError(f"{plan.titled} {why}, so it cannot be taken over. {way_on}.")
    if not await app.have_trunk():
        return
    async with _waiting(app, f"Taking over {plan.titled}…"):
        plan, worktree = await _take(app, plan)
        await _run(app, plan, worktree, "shell")
    await _on_return(app, plan, may_remove=False)


async def hand_back(app: BaseApp, plan: Plan) -> None:
    if not _is_ours(app, plan):
        way_on = key("shell") + " opens a shell on it"
        if not why_not_take_over(_card(app, plan), app.mover.agent_id):
            way_on = key("take_over") + " takes it over"
        raise AnchorError(f"{plan.titled} is not taken over. {way_on}.")
    if not await app.have_consent():
        return
    async with _waiting(app, f"Handing back {plan.titled}…"):
        try:
            await asyncio.to_thread(taking.hand_back, app.mover, plan, app.live.registry)
        except AnchorError as error:
            raise AnchorError(
                f"{plan.titled} is still yours: {error}\n"
                f"{key('shell')} opens its shell, and {key('hand_back')} tries again."
            ) from None
        await app.show_plans(plan.rel)
    app.notify(f"Handed back {plan.titled}. Its run checks your work first.")


async def shell(app: BaseApp, plan: Plan) -> None:
    await _visit(app, plan, "shell")


async def editor(app: BaseApp, plan: Plan) -> None:
    await _visit(app, plan, "editor")


async def edit_line(app: BaseApp, plan: Plan, commit: str, path: str, line: int) -> None:
    """Open a file as `commit` has it: in the plan's worktree, or else as a read-only copy."""
    project = app.live.project

    def is_in_worktree() -> bool:
        return by_hand.start_of(project, open_repository(project.root), plan) == commit

    if await asyncio.to_thread(is_in_worktree):
        await _visit(app, plan, "editor", editor=editor_at(path, line))
    else:
        copy = await asyncio.to_thread(read_only_copy, project, plan.key, commit, path)
        await run_in_terminal(app, editor_at(copy, line), project.root)
        app.notify(f"That was a read-only copy: a worktree would not be at {commit[:7]}.")


async def resolve_by_hand(app: BaseApp, plan: Plan) -> None:
    """Open a shell in the middle of a landing's merge, and put the result on the plan's branch."""
    from anchor_tui.engine.review import resolving

    project = app.live.project
    async with _waiting(app, f"Merging the trunk into {plan.titled}…"):
        worktree = await asyncio.to_thread(resolving.start_resolving, project, plan)
        await _run(app, plan, worktree, "shell")
    question = "Commit your merge to its branch? Nothing lands until you approve it."
    later = f"Your merge is kept, and {key('rework')} opens it again."
    if not await app.push_screen_wait(Confirm(f"Is {plan.titled} resolved?", question, "commit")):
        app.notify(later)
        return
    try:
        await asyncio.to_thread(resolving.finish_resolving, project, plan)
    except AnchorError as error:
        raise AnchorError(f"{error}\n{later}") from None
    app.live.look_at_branches()
    app.notify(f"{plan.titled} has your merge. {key('approve')} checks it and lands it.")


async def custom_command(app: BaseApp, plan: Plan) -> None:
    commands = await asyncio.to_thread(read_custom_commands)
    if not commands:
        how = (
            f"You have no commands yet. Give each a line in\n{commands_file()}\n\n"
            f'  {EXAMPLE}\n  push: git push origin "$ANCHOR_BRANCH"\n\n'
            "It runs in the plan's worktree, with $ANCHOR_SLUG, $ANCHOR_BRANCH and"
            " $ANCHOR_WORKTREE set."
        )
        await app.push_screen_wait(MessageDialog("Your commands", how, leave="back"))
    elif name := await app.push_screen_wait(Choose(f"Run on {plan.titled}", commands)):
        await _visit(app, plan, "command", commands[name])


async def _visit(
    app: BaseApp, plan: Plan, role: Role, line: str = "", editor: Sequence[str] = ()
) -> None:
    """Run a program in the plan's worktree. `line` is a command's, and `editor` an editor's."""
    if not await app.have_trunk():
        return
    async with _waiting(app, f"Opening a worktree of {plan.titled}…"):
        worktree = await asyncio.to_thread(by_hand.open_worktree, app.live.project, plan)
        await _run(app, plan, worktree, role, line, editor)
    # An editor or a command may have left a window open on the worktree.
    await _on_return(app, plan, may_remove=role == "shell")


async def _run(
    app: BaseApp,
    plan: Plan,
    worktree: OpenWorktree,
    role: Role,
    line: str = "",
    editor: Sequence[str] = (),
) -> None:
    about = [f"A worktree of {plan.titled}.", worktree.note]
    if role == "shell":
        command = worktree.shell
        about += ["It is yours until you hand it back."] if _is_ours(app, plan) else []
        about += ["`exit` returns to the app."]
    elif role == "command":
        command, about = ["/bin/sh", "-c", line], [*about, f"$ {line}"]
    else:
        command, about = list(editor) or [*editor_command(), "."], []
    heading = "\n".join(filter(None, about))
    await run_in_terminal(app, command, worktree.folder, worktree.variables, heading, role=role)


async def _on_return(app: BaseApp, plan: Plan, *, may_remove: bool) -> None:
    """Ask what is to become of the person's changes, or of a plan that they hold."""
    project = app.live.project
    async with _waiting(app, "Looking for changes…"):
        await app.live.reload()
        plan = app.live.board.snapshot.resolve(plan.slug)  # A run may have moved it meanwhile.
        is_ours = _is_ours(app, plan)
        has_changes = await asyncio.to_thread(
            by_hand.leave_worktree, project, plan.slug, may_remove=may_remove and not is_ours
        )
    if not (has_changes or is_ours):
        return
    # The first choice is the harmless one, since an Enter may have been meant for the shell.
    choices = {_KEEP: f"for later: {key('shell')} opens it again"}
    if is_ours:
        choices[_HAND_BACK] = "a run checks the work, and goes on from it"
    elif not why_not_take_over(_card(app, plan), app.mover.agent_id):
        choices[_HAND_BACK] = "stop any run, add your changes, check, and go on"
    if has_changes:
        choices[_DISCARD] = "undo every change in the worktree"
    title = f"Your changes to {plan.titled}" if has_changes else f"{plan.titled} is yours"
    answer = await app.push_screen_wait(Choose(title, choices))
    if answer == _HAND_BACK:
        if not is_ours:
            async with _waiting(app, f"Taking over {plan.titled}…"):
                plan, _ = await _take(app, plan)
        await hand_back(app, plan)
    elif answer == _DISCARD:
        commit = await asyncio.to_thread(by_hand.discard_changes, project, plan.slug)
        app.notify(f"Thrown away. `git show {commit[:10]}` still has the changes.", timeout=15)
    elif is_ours:
        app.notify(f"{plan.titled} stays yours. {key('hand_back')} hands it back.")
    else:
        app.notify(
            f"Kept, but not on the branch. {key('shell')} on {plan.titled} opens them again."
        )


async def _take(app: BaseApp, plan: Plan) -> tuple[Plan, OpenWorktree]:
    held, worktree = await asyncio.to_thread(taking.take_over, app.mover, _card(app, plan))
    await app.live.reload()
    await app.show_plans(held.rel)
    return held, worktree


def _card(app: BaseApp, plan: Plan) -> Card:
    return app.live.board.card(plan)


def _is_ours(app: BaseApp, plan: Plan) -> bool:
    return _card(app, plan).holding.is_held_by(app.mover.agent_id)


class _Waiting(Dialog[None], inherit_bindings=False):
    """Says what is under way, and takes the keys that are typed meanwhile."""

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(Content(one_line(self._heading)))


@contextlib.asynccontextmanager
async def _waiting(app: BaseApp, text: str) -> AsyncIterator[None]:
    await app.push_screen(screen := _Waiting(text))
    try:
        yield
    finally:
        if app.screen_stack and app.screen is screen:
            await app.pop_screen()
