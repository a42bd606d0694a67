"""Dialogs for reading: a plan's details, and help."""

import re
from functools import partial

from textual.app import ComposeResult

from anchor_tui.app.binding import bind, hints
from anchor_tui.app.screens.dialogs import Dialog, scroll_hint
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.runs.record.follow import RunStatus
from anchor_tui.engine.text import one_line
from anchor_tui.keys.actions import ANYWHERE, MOVING
from anchor_tui.keys.keymap import (
    action_named,
    keymap,
    keys_as_markdown,
    keys_file,
    with_keys,
)
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.markdown import markdown_rows
from anchor_tui.widgets.pager import Pager

_FIELD_WITH_ONLY_A_COMMENT = re.compile(r"^([-*] \*\*[\w ]+:\*\*)(?= *<!--[^<>\n]*-->\s*?$)", re.M)


class Reader(Dialog[str]):
    def __init__(self, title: str, markdown: str, *hints: KeyHint) -> None:
        super().__init__(title, scroll_hint(), *hints, leave="back")
        self._markdown = markdown
        self.browse("details")

    def body(self) -> ComposeResult:
        yield Pager(partial(markdown_rows, self._markdown, self.app.current_theme))


class Help(Reader):
    """The keys of the page that it was opened from come first."""

    def __init__(self, place: str) -> None:
        tables = keys_as_markdown(keymap().actions, first=(place, ANYWHERE, MOVING))
        how = f"To change a key, put a line such as `run: ctrl+r` in `{keys_file()}`."
        super().__init__("Keys", f"{tables}\n{how}")
        self.browse("help")


class Details(Reader):
    """Gives the name of the board's action that the reader asked for, if any."""

    def __init__(self, card: Card, markdown: str) -> None:
        actions = [
            action._replace(call=f"dismiss('{action.name}')")
            for action in map(action_named, ("run", "edit", "move"))
            if card.plan.lane in (action.lanes or ())
        ]
        super().__init__(card.plan.rel, markdown, *hints(actions))
        bind(self, actions)


def details_markdown(board: Board, card: Card, run: RunStatus | None) -> str:
    """What the board knows about a plan, then the plan itself. Reads its file."""
    plan, dependencies = card.plan, board.dependencies
    waits = [f"{slug} ({dependencies.whereabouts(slug) or 'no such plan'})" for slug in card.unmet]
    remedy = with_keys("{run} runs it, and {recover} can recover it")
    facts = [
        *(("Problem", problem) for problem in card.problems),
        ("Parked", plan.parked_for),
        ("Waits on", ", ".join(waits)),
        ("Unblocks", ", ".join(other.slug for other in dependencies.unblocks(plan))),
        ("Owner", card.holding.owner),
        ("Stale", card.holding.stale and f"{card.holding.stale}; {remedy}"),
        ("Last run", run and " · ".join(filter(None, (run.state, run.branch, run.cause)))),
    ]
    summary = "".join(f"- **{name}:** {one_line(fact)}\n" for name, fact in facts if fact)
    text = "" if plan.header.unreadable else board.snapshot.text(plan)
    text = _FIELD_WITH_ONLY_A_COMMENT.sub(r"\1 not set", text)
    return f"{summary}\n***\n\n{text}" if summary else text
