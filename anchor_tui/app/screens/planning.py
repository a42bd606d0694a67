"""The dependency graph, and a revision's diff."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from anchor_tui.app.binding import bind
from anchor_tui.app.screens.dialogs import Dialog, scroll_hint
from anchor_tui.engine.plans.graph import Graph, Node
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.text import count, one_line
from anchor_tui.keys.actions import MOVING
from anchor_tui.keys.keymap import (
    actions_in,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.diff import read_patch
from anchor_tui.widgets.document import Document
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.table import Column, Table

_LEGEND = "◆ critical  ► starts a chain  ↻ cycle"


class GraphView(Dialog[Plan]):
    """Gives the plan to go to."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose")]

    def __init__(self, graph: Graph) -> None:
        super().__init__("Dependencies", KeyHint("Enter", "go to it", "choose"), leave="back")
        self.browse("graph")
        self._graph = graph
        self._by_rel = {node.plan.rel: node for node in graph.nodes}
        self._table = Table("", [Column("Plan", most=38), Column("Lane"), Column("Waits on")])
        self._detail = Static(classes="detail")

    def body(self) -> ComposeResult:
        rest = f"{count(self._graph.independent, 'independent plan')} not drawn"
        yield Static(Content(one_line(self._graph.headline)), classes="headline")
        yield Static(Content(f"{_LEGEND}  ·  {rest}"), classes="hint")
        yield self._table
        yield self._detail

    def on_mount(self) -> None:
        self._table.show_rows({rel: _row(node) for rel, node in self._by_rel.items()})

    def on_table_selected(self) -> None:
        node = self._by_rel[self._table.selected or ""]
        waits = f"Waits on: {one_line(node.remark) or 'nothing'}"
        self._detail.update(Content(f"{one_line(node.plan.label)}\n{waits}"))

    def action_choose(self) -> None:
        if self._table.selected:
            self.dismiss(self._by_rel[self._table.selected].plan)


def _row(node: Node) -> list[Span]:
    tone: Tone = "bad" if node.problem else "warn" if node.critical else "plain"
    remark: Span = (node.remark, "bad" if node.problem else "muted")
    return [(node.drawn, tone), (node.plan.lane, "muted"), remark]


class RevisionView(Dialog[bool]):
    """It opens when the planner is done, so only `y` accepts: Enter may have been typed ahead."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss")]

    def __init__(self, slug: str, diff: str) -> None:
        hints = KeyHint("y", "accept", "dismiss(True)"), scroll_hint()
        super().__init__(f"Revision of {slug}", *hints, leave="reject")
        bind(self, actions_in(MOVING))
        self._diff = diff

    def body(self) -> ComposeResult:
        yield Document()

    def on_mount(self) -> None:
        self.query_one(Document).show_passages(read_patch(self._diff).passages[1:])
