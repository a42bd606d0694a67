"""Show markdown in a pager. Textual's own Markdown widget stalls the app on a long plan."""

import asyncio
import io
import re
from collections.abc import Callable
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from rich import markdown
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Table
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.theme import Theme

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.scope import CODE_SPAN
from anchor_tui.engine.text import literal
from anchor_tui.styles.themes import markdown_theme

# Emphasis, links and escapes are off, because people write __init__.py, **/*.py and table[i](x)
# without backticks. HTML is off too.
_EATS_CHARACTERS = [
    "emphasis", "strikethrough", "escape", "entity", "link", "image", "autolink", "reference",
]  # fmt: skip
_MARKED = re.compile(
    r"(?<![^\s(])\*\*(?P<strong>\w[^*\n]*)(?<![\s/(,])\*\*(?![\w/*])|(?P<em><!--[^<]*?-->)"
)

Layout = Callable[[int], list[Strip]]


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Padding(
            Text(self.text.plain.rstrip(), "markdown.code_block", overflow="fold"), (0, 2)
        )


class _Rule(markdown.HorizontalRule):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("─" * options.max_width + "\n", "markdown.table.border")


class _Table(markdown.TableElement):
    """A table that wraps long cells.

    An ellipsis could hide the end of a command that will be run.
    """

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Document(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "hr": _Rule,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        parser = MarkdownIt("js-default").disable(_EATS_CHARACTERS)
        parser.inline.ruler.push("marked", _marked)
        self.parsed = parser.parse(_with_whole_commands(text))


def _with_whole_commands(text: str) -> str:
    """Escape bars inside code spans.

    A run reads `a | b` in a table as one command, but the parser would split the cell.
    """
    prose = Outline(text).prose  # without fences, and with a newline in front

    def escape_bars(row: re.Match[str]) -> str:
        if prose[row.end("lead")] != "|":
            return row[0]
        return re.sub(CODE_SPAN, lambda code: re.sub(r"\\?\|", r"\\|", code[0]), row[0])

    return re.sub(r"^(?P<lead> *\|).*", escape_bars, text, flags=re.M)


def _marked(state: StateInline, silent: bool) -> bool:
    """Style bold words and comments.

    A comment is faint but never hidden, since a model may read it.
    """
    if not (match := _MARKED.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        tag = "strong" if match["strong"] else "em"
        state.push(f"{tag}_open", tag, 1)
        state.push("text", "", 0).content = match[tag].replace("\n", " ")
        state.push(f"{tag}_close", tag, -1)
    state.pos = match.end()
    return True


def markdown_rows(text: str, theme: Theme, width: int) -> list[Strip]:
    console = Console(width=width, file=io.StringIO(), theme=markdown_theme(theme))
    rows = console.render_lines(_Document(literal(text)), pad=False)
    return [Strip([Segment(literal(part.text), part.style) for part in row]) for row in rows]


class Pager(ScrollView, can_focus=True):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.rows: list[Strip] = []
        self._lay_out = layout
        self._width = 0
        self._all_rows: list[Strip] = []
        self._words: list[str] = []  # of the search

    async def search(self, query: str) -> None:
        """Keep only the rows that have every word."""
        self._words = query.casefold().split()
        self._show_rows()

    def on_resize(self) -> None:
        if self._width != (width := self.scrollable_content_region.width):
            self._width = width
            self.run_worker(self._fill(width), group="layout", exclusive=True)

    async def _fill(self, width: int) -> None:
        self._all_rows = await asyncio.to_thread(self._lay_out, width)
        self._show_rows()

    def _show_rows(self) -> None:
        self.rows = [
            row for row in self._all_rows if all(w in row.text.casefold() for w in self._words)
        ]
        self.virtual_size = Size(self._width, len(self.rows))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        row = self.rows[y] if y < len(self.rows) else Strip([])
        return row.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def action_up(self) -> None:
        self.scroll_up(animate=False)

    def action_down(self) -> None:
        self.scroll_down(animate=False)

    def action_top(self) -> None:
        self.scroll_home(animate=False)

    def action_bottom(self) -> None:
        self.scroll_end(animate=False)
