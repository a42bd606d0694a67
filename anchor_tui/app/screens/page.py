"""What every page has: the title bar, the key bar, live data and the command palette."""

import time
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.events import Key
from textual.screen import Screen
from textual.types import IgnoreReturnCallbackType

from anchor_tui.app.base import BaseApp
from anchor_tui.app.keyboard import bindings, hints
from anchor_tui.app.live import Live
from anchor_tui.keys.actions import ANYWHERE, MOVING, PLAN, Action
from anchor_tui.keys.keymap import (
    action_named,
    actions_in,
    keymap,
)
from anchor_tui.widgets.bars import Banners, KeyBar, KeyHint, TitleBar
from anchor_tui.widgets.search import open_search, search_line

_PAGES_BY_NAME = 150  # the width from which the key bar names each page


class Page(Screen[None]):
    """A subclass sets PLACE and BINDINGS, composes its `body` and draws in `update`."""

    PLACE: ClassVar[str] = ""
    BINDINGS = bindings(MOVING, ANYWHERE)
    ALLOW_IN_MAXIMIZED_VIEW = "TitleBar, Banners, SearchLine, KeyBar"
    ESCAPE_TO_MINIMIZE = False

    def __init__(self) -> None:
        super().__init__()
        self._title_bar = TitleBar()
        self._key_bar = KeyBar()
        self._banners = Banners()
        if self.app.screen_stack:
            # Textual would parse all the styles again, twice, though a new page gets current ones.
            self._css_update_count = getattr(self.app, "_css_update_count", -1)

    @property
    def host(self) -> BaseApp:
        return cast(BaseApp, self.app)

    @property
    def live(self) -> Live:
        return self.host.live

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def update(self, topic: str) -> None:
        """Draw the new `board`, `runs` or `fleet` reading."""
        raise NotImplementedError

    def offers(self, action: Action) -> bool:
        """Return whether the key bar and the palette list an action now.

        Its key works either way.
        """
        return True

    def offers_for_plan(self, action: Action) -> bool:
        """The same, for the actions that every page with a selected plan shares."""
        return False

    def compose(self) -> ComposeResult:
        yield self._title_bar
        yield self._banners
        yield from self.body()
        yield self._key_bar

    def on_mount(self) -> None:
        self.live.changed.subscribe(self, self._hear, immediate=True)
        for topic in ("board", "runs", "fleet"):
            self._hear(topic)

    async def on_key(self, event: Key) -> None:
        """Esc closes a search or a zoom before it does what the page has it do."""
        if event.key == "escape" and (self.maximized or search_line(self)):
            event.stop()
            await self.action_step_back()

    async def action_step_back(self) -> None:
        if line := search_line(self):
            await line.close()
        else:
            self.minimize()
        self.update_keys()

    async def action_filter(self) -> None:
        await open_search(self)
        self.update_keys()

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)
        self.update_keys()

    def on_descendant_focus(self) -> None:
        self.update_keys()

    def offered(self) -> list[Action]:
        awaited = {
            "allow_notify": self.host.alerts.awaits_consent,
            "allow_endpoints": self.live.fleet and self.live.fleet.consent,
        }
        return [
            action
            for action in keymap().actions
            if self.PLACE in action.pages and action.place != MOVING
            if awaited.get(
                action.name,
                self.offers_for_plan(action) if action.place == PLAN else self.offers(action),
            )
        ]

    def on_screen_suspend(self) -> None:
        self.host.dialog_opened_at = time.monotonic()
        # A dialog shows the notices itself, and this page's would show through it.
        self.query_children("ToastRack").set(display=False)

    def on_resize(self) -> None:
        self._title_bar.redraw()
        self.update_keys()

    def update_keys(self) -> None:
        line = search_line(self)
        if line and line.has_focus:  # Letters are text now.
            keys = [
                KeyHint("Enter", "keep", "focused.submit"),
                KeyHint("Esc", "clear", "step_back"),
            ]
            self._key_bar.show_hints(keys)
            return
        own = [a for a in self.offered() if a.place != ANYWHERE or a.name == "filter"]
        back = [KeyHint("Esc", "clear" if line else "zoom out", "step_back")]
        if line or self.maximized:
            own = [action for action in own if "escape" not in action.keys.split()]
        shown = hints(self.arrange_keys(own))
        self._key_bar.show_hints(back + shown if line or self.maximized else shown, self._pinned())

    def arrange_keys(self, actions: list[Action]) -> list[Action]:
        """Order and label the actions for the key bar, which may have room for only the first."""
        return actions

    def _pinned(self) -> list[KeyHint]:
        """Return the keys that the bar always shows: other pages, help and quit."""
        anywhere = actions_in(ANYWHERE)
        here = action_named(f"go_{self.PLACE.lower()}").target
        pages = [
            hint._replace(is_current=hint.action == here)
            for hint in hints(action for action in anywhere if action.name.startswith("go_"))
        ]
        if pages and self.app.size.width < _PAGES_BY_NAME:
            keys = " ".join(hint.key for hint in pages).replace("1 2 3 4 5", "1-5")
            pages = [KeyHint(keys, "pages", "app.command_palette")]
        return pages + hints(map(action_named, ("help", "quit")))

    def _hear(self, topic: str) -> None:
        self._banners.show_banners(list(self.host.banners.values()))
        if topic != "banners":
            self.update(topic)
        self._title_bar.show_title_facts(self.live.title_facts)
        self.update_keys()


class ActionProvider(Provider):
    async def discover(self) -> Hits:
        for title, run in self._offered():
            yield DiscoveryHit(title, run)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for title, run in self._offered():
            if score := matcher.match(title):
                yield Hit(score, matcher.highlight(title), run)

    def _offered(self) -> Iterator[tuple[str, IgnoreReturnCallbackType]]:
        for action in self.screen.offered() if isinstance(self.screen, Page) else ():
            key = f"  ({action.shown_keys[0]})" if action.keys else ""
            yield action.title + key, partial(self.app.run_action, action.target)
