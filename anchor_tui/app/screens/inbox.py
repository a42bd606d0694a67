"""The inbox: what needs a person, worst first, with the selected item's details."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content

from anchor_tui.app import inbox
from anchor_tui.app.base import BaseApp
from anchor_tui.app.keyboard import also_does
from anchor_tui.app.screens.dialogs import Dialog, browsing
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet.readings import EndpointReading
from anchor_tui.engine.plans.failures import files_to_allow
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.needs import KINDS, Need
from anchor_tui.engine.review.care import in_order_of_care
from anchor_tui.engine.review.evidence import Evidence, diff_text
from anchor_tui.engine.runs.failure import all_files_to_allow, read_failure
from anchor_tui.engine.supervisor.absence import (
    arrived_since,
    counts_in_words,
    outages,
    outages_in_words,
)
from anchor_tui.engine.text import one_line
from anchor_tui.keys.keymap import key
from anchor_tui.widgets import inbox as views
from anchor_tui.widgets.bars import KeyBar, KeyHint
from anchor_tui.widgets.document import Document, Passage, Row
from anchor_tui.widgets.lines import Line, Lines, Span

Item = Need | EndpointReading

# A key that comes sooner than this after the selection moved by itself was meant for the old item.
REACTION_SECONDS = 0.5
_WIDE = 120  # the width from which the list and the item fit side by side
_EMPTY = "Nothing needs you. Failures, questions, outages and deliveries gather here."


class Inbox(Dialog[Item]):
    """It stays open, and up to date, while the person acts. Its result is the item to go to."""

    CSS_PATH = "../../styles/inbox.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose"),
        *(also_does(name, name) for name in ("run", "decide", "stronger", "grant", "mark")),
        *browsing("needs_you"),
    ]

    def __init__(self, host: BaseApp, seen_until: float) -> None:
        super().__init__("Inbox", leave="back")
        self.add_class("full")
        self._host, self._live, self._seen_until = host, host.live, seen_until
        self._items: dict[str, Item] = {}
        self._new: set[str] = set()
        self._marked: set[str] = set()
        self._busy: set[str] = set()  # being acted on
        self._shown: object = None  # what the document was made from
        self._pressed_at = 0.0
        self._seen_from = time.monotonic()  # A key typed before this was not meant for the item.
        self._title, self._table = Lines(id="inbox-title"), views.InboxTable()
        self._document = Document()
        self._panes = Container(self._table, self._document, id="inbox")

    def body(self) -> ComposeResult:
        yield self._title
        yield self._panes

    def on_mount(self) -> None:
        self._live.changed.subscribe(self, self._hear, immediate=True)
        self._hear("board")

    def on_resize(self) -> None:
        self._arrange()

    def on_key(self, event: events.Key) -> None:
        self._pressed_at = event.time  # when it was typed, however long it then waited

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._pressed_at = event.time

    def on_screen_suspend(self) -> None:
        self._host.dialog_opened_at = time.monotonic()
        self.query_children("ToastRack").set(display=False)  # The dialog shows them itself.

    def on_table_selected(self) -> None:
        self._show_selected()

    def on_descendant_focus(self) -> None:
        self._show_keys()

    def action_choose(self) -> None:
        if self._selected and self._is_seen():
            self.dismiss(self._selected)

    def action_run(self) -> None:
        if self._marked:
            needs = (item for rel, item in self._items.items() if rel in self._marked)
            plans = [need.plan for need in needs if isinstance(need, Need)]
            self._marked = set()
            self._start(plans, inbox.retry(self._host, plans))
            self._show_list()
        elif self._can_run(self._selected):
            self._act(lambda host, plan: inbox.retry(host, [plan]))
        else:
            self._refuse("Only a failed or stopped plan can be retried")

    def action_decide(self) -> None:
        if not self._act(inbox.answer, takes_text=True):
            self._host.typeahead.ignore_text()

    def action_stronger(self) -> None:
        self._act(inbox.retry_stronger)

    def action_grant(self) -> None:
        self._act(inbox.grant)

    def action_mark(self) -> None:
        if not self._can_run(self._selected):
            self._refuse("Only a failed or stopped plan can be marked")
        elif self._table.selected and self._is_seen():
            self._marked ^= {self._table.selected}
            self._show_list()
            self._table.action_down()

    @property
    def _selected(self) -> Item | None:
        return self._items.get(self._table.selected or "")

    @staticmethod
    def _can_run(item: Item | None) -> bool:
        return isinstance(item, Need) and item.kind in ("failed", "stale")

    def _is_seen(self) -> bool:
        """Return whether the last key was pressed with the selected item in sight."""
        if self._pressed_at > self._seen_from:
            return True
        self._host.notify("The list has just changed, so that key did nothing. Press it again.")
        return False

    def _refuse(self, why: str) -> None:
        if self._selected:
            self._host.notify(f"{why}. Enter goes to this one.")

    def _act(
        self,
        command: Callable[[BaseApp, Plan], Coroutine[Any, Any, None]],
        *,
        takes_text: bool = False,
    ) -> bool:
        """Start a command on the selected plan. Return False if there is none to act on."""
        if not isinstance(need := self._selected, Need) or need.kind == "review":
            self._refuse("That key is for a plan that failed or waits for an answer")
            return False
        if need.plan.rel in self._busy or not self._is_seen():
            return False
        self._start([need.plan], command(self._host, need.plan), takes_text=takes_text)
        return True

    def _start(
        self, plans: list[Plan], command: Coroutine[Any, Any, None], *, takes_text: bool = False
    ) -> None:
        rels = {plan.rel for plan in plans}

        async def while_busy() -> None:
            try:
                await command
            finally:
                self._busy -= rels

        self._busy |= rels
        self._host.attempt(while_busy(), takes_text=takes_text)

    def _hear(self, topic: str) -> None:
        if topic == "runs":
            self._show_keys()
        elif topic in ("board", "evidence", "fleet"):
            before = self._subject()
            self._gather()
            self._show_list()
            if before and before != self._subject():
                self._seen_from = time.monotonic() + REACTION_SECONDS
            self._show_selected()

    def _subject(self) -> tuple[str, str] | None:
        """Return what a key would now decide on: the selected item, and what it asks."""
        item, selected = self._selected, self._table.selected
        return (selected, item.detail if isinstance(item, Need) else "") if selected else None

    def _gather(self) -> None:
        live = self._live
        down = outages(live.fleet.readings if live.fleet else ())
        items: dict[str, Item] = {need.plan.rel: need for need in live.needs}
        items |= {f"endpoint {reading.endpoint.name}": reading for reading in down}
        delivered = (need.plan for need in live.needs if need.kind == "review")
        queue = in_order_of_care((plan, live.evidence.get(plan)) for plan in delivered)
        places = {plan.rel: place for place, (plan, _) in enumerate(queue)}
        self._items = dict(sorted(items.items(), key=lambda pair: self._rank(pair[1], places)))
        self._marked &= items.keys()
        # Before the whole board is read, the moves' times would be read on the event loop.
        needs = live.needs if live.board.with_past else []
        arrived = arrived_since(live.board.snapshot, needs, self._seen_until)
        self._new = {need.plan.rel for need in arrived}
        fallen = (r for r in down if (r.known.down_since or 0) > self._seen_until)
        self._new.update(f"endpoint {reading.endpoint.name}" for reading in fallen)
        counts = ", ".join([*counts_in_words(live.needs), *outages_in_words(down)])
        new: Span = (f"  {len(self._new):,} new " if self._new else "", "info")
        self._title.show([Line([(" Inbox", "strong"), (f"   {counts}", "muted")], [new])])
        self._arrange()

    @staticmethod
    def _rank(item: Item, places: dict[str, int]) -> tuple[int, int]:
        if not isinstance(item, Need):
            return KINDS.index("stale"), 1
        return KINDS.index(item.kind), places.get(item.plan.rel, 0)

    def _evidence(self, need: Need) -> Evidence | None:
        evidence = self._live.evidence.get(need.plan) if need.kind == "review" else None
        return evidence if isinstance(evidence, Evidence) else None

    def _arrange(self) -> None:
        columns, rows = self.app.size
        self._panes.set_class(columns >= _WIDE, "wide")
        height = min(max(len(self._items), 1) + 3, rows // 3)  # with the borders and headings
        self._table.styles.height = "100%" if columns >= _WIDE else height

    def _show_list(self) -> None:
        rows: dict[str, list[Span]] = {}
        for name, item in self._items.items():
            if isinstance(item, Need):
                cells = views.need_cells(item, self._evidence(item))
            else:
                cells = views.outage_cells(item)
            marked: Span = ("■" if name in self._marked else "", "key")
            rows[name] = [marked, ("new" if name in self._new else "", "info"), *cells]
        self._table.show_rows(rows, _EMPTY)
        self._show_keys()

    def _show_keys(self) -> None:
        item, hints = self._selected, []
        if self._marked:
            hints.append(KeyHint(key("run"), f"retry {len(self._marked)}", "run"))
        elif isinstance(item, Need) and self._can_run(item):
            hints.append(KeyHint(key("run"), "retry" if item.plan.failure else "resume", "run"))
        if isinstance(item, Need) and item.kind in ("failed", "question", "blocked"):
            plan = item.plan
            hints.append(KeyHint(key("decide"), "advise" if plan.failure else "answer", "decide"))
            if inbox.can_retry_stronger(self._host, plan):
                hints.append(KeyHint(key("stronger"), "stronger", "stronger"))
            if inbox.can_grant(plan):
                hints.append(KeyHint(key("grant"), "allow the files", "grant"))
        if item:
            place = (
                "fleet"
                if not isinstance(item, Need)
                else "review"
                if item.kind == "review"
                else "card"
            )
            pane = "list" if self._document.has_focus else "scroll"
            hints += [KeyHint("Enter", place, "choose"), KeyHint("Tab", pane, "app.focus_next")]
        if self._can_run(item):
            hints.append(KeyHint(key("mark"), "mark", "mark"))
        self.query_one(KeyBar).show_hints(hints, self._hints)

    def _show_selected(self) -> None:
        """Show at once what is known of the selected item, and read the rest."""
        item = self._selected
        self._show_keys()
        shown = (item, self._evidence(item)) if isinstance(item, Need) else item
        if shown == self._shown:
            return
        self._shown = shown
        self.workers.cancel_group(self, "item")
        if isinstance(item, Need):
            title, evidence = item.plan.label, self._evidence(item)
            if evidence:
                passages = views.delivery_passages(evidence, "")
            else:
                passages = views.need_passages(item, files_to_allow(item.plan))
            if evidence or item.plan.failure:
                self._read(item, evidence, passages)
        else:
            title, passages = (
                (item.endpoint.name, views.outage_passages(item)) if item else ("", [])
            )
        self._document.border_title = Content(one_line(title))
        self._document.show_passages(passages)

    @work(group="item")
    async def _read(self, need: Need, evidence: Evidence | None, known: list[Row]) -> None:
        project, plan = self._live.project, need.plan

        def read() -> list[Row]:
            if evidence:
                return views.delivery_passages(evidence, diff_text(project, evidence))
            files = all_files_to_allow(project, plan)
            return views.failure_passages(need, read_failure(project, plan), files)

        try:
            passages = await asyncio.to_thread(read)
        except (AnchorError, OSError) as error:
            passages = [*known, Passage(f"The rest cannot be read: {explain(error)}", "warn")]
        self._document.show_passages(passages)
