"""The search line, which narrows any list on a page or in a dialog."""

from typing import Any, ClassVar, Protocol, cast

from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from anchor_tui.widgets.bars import KeyBar


class Searchable(Protocol):
    async def search(self, query: str) -> None:
        """Show only what has every word of the query."""


class SearchLine(Input):
    """It stays while its search applies, though the keys go back to the list after Enter."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(way, f"move('{way}')") for way in ("up", "down")
    ]

    def __init__(self, searched: Widget) -> None:
        super().__init__(placeholder="Search", compact=True, select_on_focus=False)
        self.cursor_blink = False
        self.searched = searched

    def on_input_changed(self, message: Input.Changed) -> None:
        message.stop()
        self.run_worker(self._search(), group="search", exclusive=True)

    async def action_submit(self) -> None:
        # Awaited, so that a key typed ahead acts on what was found.
        await self._search()
        if self.value:
            self.screen.set_focus(self.searched)
        else:
            await self.close()

    async def action_move(self, way: str) -> None:
        await self.app.run_action(way, self.searched)

    async def close(self) -> None:
        self.workers.cancel_node(self)
        await cast(Searchable, self.searched).search("")
        self.screen.set_focus(self.searched)
        await self.remove()

    async def _search(self) -> None:
        await cast(Searchable, self.searched).search(self.value)


def search_line(screen: Screen[Any]) -> SearchLine | None:
    bar = screen.query_one_optional(KeyBar)  # A worker can end while the app is closing.
    holder = bar.parent if bar else None
    lines = (child for child in holder.children if isinstance(child, SearchLine)) if holder else ()
    return next(iter(lines), None)


def list_to_search(screen: Screen[Any]) -> Widget | None:
    """Return the list that has the focus, or else the first."""
    lists = (one for one in (screen.focused, *screen.focus_chain) if hasattr(one, "search"))
    return next(lists, None)


async def open_search(screen: Screen[Any]) -> None:
    line, searched = search_line(screen), list_to_search(screen)
    if line and screen.focused is searched and line.searched is not searched:
        await line.close()
        line = None
    if searched and not line:
        bar = screen.query_one(KeyBar)
        # Notices cover the bottom of a page, and the top of a dialog.
        is_page = bar.parent is screen
        await cast(Widget, bar.parent).mount(
            line := SearchLine(searched), before=1 if is_page else bar
        )
    screen.set_focus(line or screen.focused)
