"""Dialogs for reading: a plan's details, help, and flows."""

import asyncio
import re
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from anchor_tui.app.base import BaseApp
from anchor_tui.app.keyboard import also_does, hints
from anchor_tui.app.screens.dialogs import Choose, Dialog, browsing, scroll_hint
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.flows.drawing import Row, draw_flow
from anchor_tui.engine.flows.files import load_flows
from anchor_tui.engine.flows.model import with_built_in
from anchor_tui.engine.journal.reader import JournalReader
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.journal.trace import attempts_in, turn_as_markdown, with_texts
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.drafts import without_hints
from anchor_tui.engine.plans.failures import failure_note
from anchor_tui.engine.plans.lanes import AMBIGUOUS
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.text import count, one_line
from anchor_tui.engine.verification.checklist import checks_of
from anchor_tui.keys.actions import ANYWHERE, MOVING, PLAN, Action
from anchor_tui.keys.choices import choices_for, draw_choices
from anchor_tui.keys.keymap import (
    keymap,
    keys_as_markdown,
    keys_file,
    with_keys,
)
from anchor_tui.styles.themes import tones
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.markdown import Pager, markdown_rows

_FIELD_WITH_ONLY_A_COMMENT = re.compile(r"^([-*] \*\*[\w ]+:\*\*)(?= *<!--[^<>\n]*-->\s*?$)", re.M)


class ReadingDialog(Dialog[str]):
    BINDINGS = browsing("details")

    def __init__(self, title: str, markdown: str, *hints: KeyHint) -> None:
        super().__init__(title, scroll_hint(), *hints, leave="back")
        self._markdown = markdown

    def body(self) -> ComposeResult:
        yield Pager(partial(markdown_rows, self._markdown, self.app.current_theme))


class Help(ReadingDialog):
    """The help dialog. It lists the current page's keys first."""

    BINDINGS = browsing("help")

    def __init__(self, place: str) -> None:
        tables = keys_as_markdown(keymap().actions, first=(place, PLAN, ANYWHERE, MOVING))
        how = f"To change a key, put a line such as `run: ctrl+r` in `{keys_file()}`."
        super().__init__("Keys", f"{tables}\n{how}")


class Details(ReadingDialog):
    """Returns the name of the board's action that the reader asked for, if any."""

    ACTIONS = ("run", "edit", "move")
    BINDINGS: ClassVar[list[BindingType]] = [
        also_does(name, f"ask_for('{name}')") for name in ACTIONS
    ]

    def __init__(self, card: Card, markdown: str, offered: list[Action]) -> None:
        actions = [action._replace(call=f"ask_for('{action.name}')") for action in offered]
        if card.plan.failure:
            actions = [a._replace(label="retry") if a.name == "run" else a for a in actions]
        super().__init__(card.plan.rel, markdown, *hints(actions))
        self._offered = {action.name for action in offered}

    def action_ask_for(self, name: str) -> None:
        if name in self._offered:
            self.dismiss(name)


def details_markdown(board: Board, card: Card, run: RunStatus | None) -> str:
    """Return the plan's state and then its text, as markdown. This reads the plan's file."""
    plan, dependencies = card.plan, board.dependencies
    waits = [f"{slug} ({dependencies.whereabouts(slug) or 'no such plan'})" for slug in card.unmet]
    remedy = with_keys("{run} runs it, and {recover} can recover it")
    cause = run.cause if run and not plan.failure else ""
    facts = [
        *(("Problem", problem) for problem in card.problems),
        ("Failed", failure_note(plan).cause),
        ("Question" if plan.lane == AMBIGUOUS else "Blocked", not plan.failure and plan.parked_for),
        ("Waits on", ", ".join(waits)),
        ("Unblocks", ", ".join(other.slug for other in dependencies.unblocks(plan))),
        ("Owner", card.holding.owner),
        ("Stale", card.holding.stale and f"{card.holding.stale}; {remedy}"),
        ("Last run", run and " · ".join(filter(None, (run.state, run.branch, cause)))),
    ]
    summary = "".join(f"- **{name}:** {one_line(fact)}\n" for name, fact in facts if fact)
    text = "" if plan.header.unreadable else board.snapshot.text(plan)
    for command, origin in checks_of(board.snapshot.project, text).items():
        summary += f"\n**Check, for {origin}:**\n\n{fenced(command)}\n"
    text = _FIELD_WITH_ONLY_A_COMMENT.sub(r"\1 not set", without_hints(text))
    return f"{summary}\n***\n\n{text}" if summary else text


class Drawing(ReadingDialog):
    BINDINGS = browsing("prospects", "flows")

    def __init__(self, title: str, rows: list[Row]) -> None:
        super().__init__(title, "")
        self._rows = rows

    def body(self) -> ComposeResult:
        styles = tones(self.app.theme)

        def lay_out(width: int) -> list[Strip]:
            return [
                Strip([Segment(lead, styles["info"]), Segment(text, styles[row.tone])])
                for row in self._rows
                for lead, text in row.folded(width)
            ]

        yield Pager(lay_out)


async def browse_turns(app: BaseApp, run: RunStatus | None) -> None:
    """List a run's turns, a line each, and open those chosen until the list is closed."""
    project, chosen = app.live.project, None
    while True:
        events = await asyncio.to_thread(JournalReader(project, run.id).read) if run else []
        turns = {turn.label: (one, turn) for one in attempts_in(events) for turn in one.turns}
        if not (run and turns):
            raise AnchorError("No run with a tool call is shown.")
        choices = {label: turn.summary for label, (_, turn) in turns.items()}
        dialog = Choose(
            f"Turns of {app.live.board.title_of(run.slug)}",
            choices,
            current=chosen or list(turns)[-1],
        )
        dialog.add_class("one-line-each")
        if not (chosen := await app.push_screen_wait(dialog)):
            return
        attempt = await asyncio.to_thread(with_texts, project, run.id, turns[chosen][0])
        await app.push_screen_wait(ReadingDialog(chosen, turn_as_markdown(attempt, chosen)))


async def browse_flows(app: BaseApp) -> None:
    flow_set = with_built_in(await asyncio.to_thread(load_flows, app.live.project))
    flows = {one_line(flow.file) or flow.name: flow for flow in flow_set.flows}
    choices = {name: count(len(flow.steps), "step") for name, flow in flows.items()}
    if name := await app.push_screen_wait(Choose("Draw a flow", choices)):
        app.push_screen(Drawing("Flow", await asyncio.to_thread(draw_flow, flow_set, flows[name])))


async def show_prospects(app: BaseApp, plan: Plan) -> None:
    choices = await asyncio.to_thread(choices_for, app.live.board.snapshot, plan, operator_id())
    app.push_screen(Drawing("What can happen next", draw_choices(plan, choices)))
