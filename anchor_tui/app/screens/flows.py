"""Flows, and what can happen to a plan."""

import asyncio
from typing import TYPE_CHECKING

from rich.segment import Segment
from textual.app import ComposeResult
from textual.strip import Strip

from anchor_tui.app.choices import choices_for, draw_choices
from anchor_tui.app.screens.dialogs import Choose
from anchor_tui.app.screens.readers import Reader
from anchor_tui.engine.flows.built_in import with_built_in
from anchor_tui.engine.flows.drawing import Row, draw_flow
from anchor_tui.engine.flows.load import load_atlas
from anchor_tui.engine.plans.moves import operator_id
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.text import count, one_line
from anchor_tui.styles.themes import tones
from anchor_tui.widgets.pager import Pager

if TYPE_CHECKING:
    from anchor_tui.app.app import AnchorApp


class Drawing(Reader):
    def __init__(self, title: str, rows: list[Row]) -> None:
        super().__init__(title, "")
        self._rows = rows
        self.browse("prospects", "flows")

    def body(self) -> ComposeResult:
        styles = tones(self.app.theme)

        def lay_out(width: int) -> list[Strip]:
            return [
                Strip([Segment(lead, styles["info"]), Segment(text, styles[row.tone])])
                for row in self._rows
                for lead, text in row.folded(width)
            ]

        yield Pager(lay_out)


async def browse_flows(app: "AnchorApp") -> None:
    atlas = with_built_in(await asyncio.to_thread(load_atlas, app.live.project))
    flows = {one_line(flow.file) or flow.name: flow for flow in atlas.flows}
    choices = {name: count(len(flow.steps), "step") for name, flow in flows.items()}
    if name := await app.push_screen_wait(Choose("Draw a flow", choices)):
        app.push_screen(Drawing("Flow", await asyncio.to_thread(draw_flow, atlas, flows[name])))


async def show_prospects(app: "AnchorApp", plan: Plan) -> None:
    choices = await asyncio.to_thread(choices_for, app.live.board.snapshot, plan, operator_id())
    app.push_screen(Drawing("What can happen next", draw_choices(plan, choices)))
