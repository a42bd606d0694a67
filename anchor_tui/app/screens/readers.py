"""Dialogs for reading: a plan's details, and help."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from anchor_tui.app.actions import MOVING, bindings, keys_as_markdown
from anchor_tui.app.screens.dialogs import Dialog
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.runs.record.follow import RunStatus
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.markdown import escaped, markdown_rows
from anchor_tui.widgets.pager import Pager


class Reader(Dialog[str]):
    BINDINGS: ClassVar[list[BindingType]] = [*bindings(MOVING), Binding("q,enter", "dismiss")]

    def __init__(self, title: str, markdown: str, *hints: KeyHint) -> None:
        super().__init__(title, KeyHint("j k", "scroll", "focused.page_down"), *hints, leave="back")
        self._markdown = markdown

    def body(self) -> ComposeResult:
        yield Pager(partial(markdown_rows, self._markdown, self.app.current_theme))


class Help(Reader):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "dismiss")]

    def __init__(self) -> None:
        super().__init__("Keys", keys_as_markdown())


class Details(Reader):
    """Gives the name of the board's action that the reader asked for, if any."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"dismiss('{name}')")
        for key, name in (("r", "run"), ("e", "edit"), ("m", "move"))
    ]

    def __init__(self, card: Card, markdown: str) -> None:
        hints = (KeyHint(name[0], name, f"dismiss('{name}')") for name in ("run", "edit", "move"))
        super().__init__(card.plan.rel, markdown, *hints)


def details_markdown(board: Board, card: Card, run: RunStatus | None) -> str:
    """What the board knows about a plan, then the plan itself. Reads its file."""
    plan, dependencies = card.plan, board.dependencies
    waits = [f"{slug} ({dependencies.whereabouts(slug) or 'no such plan'})" for slug in card.unmet]
    facts = [
        *(("Problem", problem) for problem in card.problems),
        ("Parked", plan.parked_for),
        ("Waits on", ", ".join(waits)),
        ("Unblocks", ", ".join(other.slug for other in dependencies.unblocks(plan))),
        ("Owner", card.holding.owner),
        (
            "Stale",
            card.holding.stale and f"{card.holding.stale}; r runs it, and Ctrl+P can recover it",
        ),
        ("Last run", run and " · ".join(filter(None, (run.state, run.branch, run.cause)))),
    ]
    summary = "".join(f"- **{name}:** {escaped(fact)}\n" for name, fact in facts if fact)
    text = "" if plan.header.unreadable else board.snapshot.text(plan)
    return f"{summary}\n***\n\n{text}" if summary else text
