"""Dialogs. Each returns None, or False, when it is dismissed with Esc."""

from collections.abc import Mapping
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.events import Paste
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from anchor_tui.app.keyboard import also_does, binding, bindings
from anchor_tui.engine.plans.dependencies import Graph, GraphNode
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.text import count, literal, one_line
from anchor_tui.keys.actions import ACTIONS, MOVING
from anchor_tui.keys.keymap import (
    action_named,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.bars import KeyBar, KeyHint
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.search import open_search, search_line
from anchor_tui.widgets.table import Column, Table

_Answer = TypeVar("_Answer")

OTHER_WAY = "other way"

_LEGEND = "◆ critical  ► starts a chain  ↻ cycle"


class Dialog(ModalScreen[_Answer | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave"),
        Binding("ctrl+c", "dismiss"),
        also_does("filter", "filter"),
    ]

    def __init__(self, title: str, *hints: KeyHint, leave: str = "cancel") -> None:
        super().__init__()
        self._heading = title
        self._hints = [*hints, KeyHint("Esc", leave, "dismiss")]

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = Content(one_line(self._heading))
            yield from self.body()
            yield KeyBar(self._hints)

    async def action_filter(self) -> None:
        await open_search(self)

    async def action_leave(self) -> None:
        if line := search_line(self):
            await line.close()
        else:
            await self.run_action("dismiss")


def browsing(*openers: str) -> list[BindingType]:
    """Bind the moving keys. The keys of `quit` and of the dialog's openers close it."""
    return [*bindings(MOVING), *(also_does(name, "dismiss") for name in ("quit", *openers))]


def scroll_hint() -> KeyHint:
    down, up = (action_named(way).shown_keys[-1] for way in ("down", "up"))
    return KeyHint(f"{down} {up}", "scroll", "focused.page_down")


class _WholePasteInput(Input):
    """Textual's input keeps only the first line of a paste."""

    def _on_paste(self, event: Paste) -> None:
        event.text = " ".join(filter(None, map(str.strip, event.text.splitlines())))


class Ask(Dialog[str]):
    """A dialog that asks for one line of text."""

    def __init__(
        self, title: str, placeholder: str, verb: str, hint: str = "", text: str = ""
    ) -> None:
        super().__init__(title, KeyHint("Enter", verb, "focused.submit"))
        self._placeholder, self._hint, self._text = placeholder, hint, text

    def body(self) -> ComposeResult:
        field = _WholePasteInput(self._text, self._placeholder, compact=True, select_on_focus=False)
        field.cursor_blink = False
        yield field
        if self._hint:
            yield Static(Content(literal(self._hint)), classes="hint")

    def on_input_submitted(self, message: Input.Submitted) -> None:
        if answer := message.value.strip():
            self.dismiss(answer)


class _Choices(OptionList):
    def __init__(self, options: list[Option]) -> None:
        super().__init__(*options, compact=True)
        self._all = options

    async def search(self, query: str) -> None:
        words = query.casefold().split()
        found = [o for o in self._all if all(w in str(o.prompt).casefold() for w in words)]
        if found != list(self.options):
            self.set_options(found).highlighted = 0 if found else None

    action_up, action_down = OptionList.action_cursor_up, OptionList.action_cursor_down


class Choose(Dialog[str]):
    """A dialog that offers a list of names, each with a short description."""

    BINDINGS: ClassVar[list[BindingType]] = [
        binding(action, f"focused.cursor_{action.name}")
        for action in ACTIONS
        if action.name in ("up", "down")
    ]

    def __init__(
        self, title: str, choices: Mapping[str, str], cause: str = "", current: str | None = None
    ) -> None:
        super().__init__(title, KeyHint("Enter", "choose", "focused.select"))
        self._choices, self._cause, self._current = choices, cause, current

    def body(self) -> ComposeResult:
        pad = max(map(len, self._choices))
        options = [
            Option(Content(one_line(name).ljust(pad + 2) + one_line(about)), id=name)
            for name, about in self._choices.items()
        ]
        if self._cause:
            yield Static(Content(literal(self._cause)))
        yield _Choices(options)

    def on_mount(self) -> None:
        if self._current and self._current in self._choices:
            self.query_one(OptionList).highlighted = list(self._choices).index(self._current)

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        self.dismiss(message.option_id)


class MessageDialog(Dialog[bool | str]):
    def __init__(self, title: str, text: str, *hints: KeyHint, leave: str = "go on") -> None:
        super().__init__(title, *hints, leave=leave)
        self._text = text

    def body(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(Content(literal(self._text)))


class Confirm(MessageDialog):
    """A yes-or-no dialog.

    Enter is not an answer, so that a key typed ahead cannot agree to anything.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n", "dismiss"),
        Binding("o", "other_way"),
    ]

    def __init__(self, title: str, question: str, verb: str, other_way: str = "") -> None:
        """`other_way` describes a third answer, whose result is OTHER_WAY."""
        hints = [KeyHint("y", verb, "dismiss(True)")]
        if other_way:
            hints.append(KeyHint("o", other_way, "other_way"))
        super().__init__(title, question, *hints, leave="cancel")
        self._has_other_way = bool(other_way)

    def action_other_way(self) -> None:
        if self._has_other_way:
            self.dismiss(OTHER_WAY)


class GraphView(Dialog[Plan]):
    """Shows the dependency graph. Its result is the plan to go to."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose"), *browsing("graph")]

    def __init__(self, graph: Graph) -> None:
        super().__init__("Dependencies", KeyHint("Enter", "go to it", "choose"), leave="back")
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


def _row(node: GraphNode) -> list[Span]:
    tone: Tone = "bad" if node.problem else "warn" if node.critical else "plain"
    remark: Span = (node.remark, "bad" if node.problem else "muted")
    return [(node.drawn, tone), (node.plan.lane, "muted"), remark]


class RevisionView(Dialog[bool]):
    """Shows a proposed revision.

    It opens whenever the planner finishes, so only `y` accepts, never Enter.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n", "dismiss"),
        *bindings(MOVING),
    ]

    def __init__(self, slug: str, diff: str) -> None:
        hints = KeyHint("y", "accept", "dismiss(True)"), scroll_hint()
        super().__init__(f"Revision of {slug}", *hints, leave="reject")
        self._diff = diff

    def body(self) -> ComposeResult:
        # Every page imports this module, and few show a diff.
        from anchor_tui.widgets.diff_rows import patch_rows
        from anchor_tui.widgets.document import Document

        yield (document := Document())
        self.call_next(document.show_passages, patch_rows(self._diff)[1:])
