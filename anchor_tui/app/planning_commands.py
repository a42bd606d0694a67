"""Specs, revisions, the graph and promoting a selection, from the app."""

import asyncio
import importlib
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from anchor_tui.app.decision_commands import DecisionCommands
from anchor_tui.app.plan_commands import DESTINATIONS, in_own_loop
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.graph import dependency_graph
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.promotion import Moved, demote_all, promote_all
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import (
    key,
)

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.registry import Registry


class PlanningCommands(DecisionCommands):
    async def promote_marked(self, rels: list[str]) -> None:
        from anchor_tui.app.screens.dialogs import Choose

        choices = {lane: about for lane, about in DESTINATIONS.items() if lane in lanes.READY}
        title = f"Promote {count(len(rels), 'draft')} to"
        if not (lane := await self._app.push_screen_wait(Choose(title, choices))):
            return
        moved = await asyncio.to_thread(promote_all, self._mover, rels, lane)
        if moved.rels:
            self._moves.append((moved.rels[0], partial(self._take_back, moved.rels)))
            await self._show(*rels, *reversed(moved.rels))
            self._app.notify(
                f"Promoted {count(len(moved.rels), 'draft')}. {key('undo')} undoes it."
            )
        _raise_refusals(moved)

    def _take_back(self, rels: list[str]) -> str:
        moved = demote_all(self._mover, rels)
        _raise_refusals(moved)
        return moved.rels[0]

    async def choose_from_graph(self) -> Plan | None:
        from anchor_tui.app.screens.planning import GraphView

        graph = await asyncio.to_thread(dependency_graph, self._live.board.snapshot)
        if not graph.nodes:
            self._app.notify("No open plan waits on another. `Depends on` in a plan links them.")
            return None
        return await self._app.push_screen_wait(GraphView(graph))

    async def revise(self, card: Card) -> None:
        if not (registry := await self._planners()):
            return
        from anchor_tui.app.screens.planning import RevisionView
        from anchor_tui.engine.specs.revise import apply_revision, propose_revision

        plan, project = card.plan, self._live.project
        lanes.REVISE.require(plan.rel)
        hint = "The planner proposes a diff. Nothing changes until you accept it."
        if not (
            notes := await self._ask(f"Revise {plan.slug}", "What should change?", "send", hint)
        ):
            return
        self._app.notify(f"The planner is revising {plan.slug}", timeout=3)
        revision = await in_own_loop(propose_revision(project, registry, plan, notes))
        if not (diff := await asyncio.to_thread(lambda: revision.diff)):
            raise AnchorError("The planner changed nothing; try other words")
        self._app.clear_notifications()
        if await self._app.push_screen_wait(RevisionView(plan.slug, diff)):
            await asyncio.to_thread(apply_revision, project, revision)
            await self._show(plan.rel)
            self._app.notify(f"Revised {plan.slug}")

    async def split(self) -> None:
        if not (registry := await self._planners()):
            return
        from anchor_tui.engine.specs.split import split_spec

        project, hint = self._live.project, "Only new and changed areas are planned."
        if not (
            path := await self._ask(
                "Split a spec into drafts", "Its path in the project", "split", hint
            )
        ):
            return
        self._app.notify(f"The planner is splitting {path}")
        split = await in_own_loop(split_spec(project, registry, project.path(path)))
        if rels := [plan.rel for plan in reversed(split.plans) if plan.rel]:
            await self._show(*rels)
        states = Counter(plan.state for plan in split.plans)
        tally = ", ".join(f"{number} {state}" for state, number in states.items())
        self._app.notify(
            f"Drafts: {tally or 'none'}. {key('mark')} marks them; {key('move')} promotes."
        )
        if split.notes:
            self._app.notify("\n".join(split.notes[:4]), severity="warning", timeout=10)
        if split.failed:
            raise AnchorError("\n".join(f"{area.name}: {area.cause}" for area in split.failed))

    async def _planners(self) -> "Registry | None":
        """None without consent. Refuses a fleet with no planner before anything is typed."""

        def load() -> "Registry":
            from anchor_tui.engine.fleet.ladder import serving
            from anchor_tui.engine.fleet.registry import load_registry

            importlib.import_module("anchor_tui.engine.specs.revise")  # slow, so done here
            registry = load_registry(self._live.project, self._live.registry)
            serving(registry, "planner")
            return registry

        return await asyncio.to_thread(load) if await self._app.have_consent() else None


def _raise_refusals(moved: Moved) -> None:
    if moved.refusals:
        causes = "; ".join(map(str, moved.refusals[:3]))
        raise AnchorError(f"{len(moved.rels)} moved, {len(moved.refusals)} did not: {causes}")
