"""What the operator does to plans from the app. Each asks what it must, then calls the engine."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from anchor_tui.app.terminal import edit_file
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.authoring import Draft, draft_text, file_draft
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.moves import Mover, operator_id
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.triage import admit
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.launch import start_detached, stop_run
from anchor_tui.engine.runs.record.follow import RunStatus
from anchor_tui.keys.keymap import key, with_keys

if TYPE_CHECKING:
    from anchor_tui.app.app import AnchorApp
    from anchor_tui.engine.specs.drafting import Drafted

_Result = TypeVar("_Result")
DESTINATIONS = {
    lanes.FEATURES: "ready to run",
    lanes.BUGS: "ready to run, ahead of features",
    lanes.DRAFTS: "not ready; no worker takes it",
    lanes.BLOCKED: "parked until something else happens",
    lanes.AMBIGUOUS: "parked until a question is answered",
    lanes.REVIEW: "done, and waiting for a person",
    lanes.COMPLETED: "finished; merges nothing, and frees its dependents",
}


class PlanCommands:
    def __init__(self, app: "AnchorApp", select: Callable[[Plan], None]) -> None:
        self._app, self._live, self._select = app, app.live, select
        self._mover = Mover(app.live.project, operator_id())
        self._moves: list[tuple[str, Callable[[], str]]] = []  # each plan's rel now, and its undo
        self._starting: set[str] = set()

    @property
    def can_undo(self) -> bool:
        return bool(self._moves)

    async def details(self, card: Card) -> None:
        def prepare() -> str:
            from anchor_tui.app.screens.readers import details_markdown

            return details_markdown(
                self._live.board, card, self._live.runs.by_plan.get(card.plan.rel)
            )

        markdown = await asyncio.to_thread(prepare)
        from anchor_tui.app.screens.readers import Details

        if wish := await self._app.push_screen_wait(Details(card, markdown)):
            await getattr(self, wish)(card)

    async def run(self, card: Card) -> None:
        plan, (lease, stale) = card.plan, card.holding
        admit(self._live.board.snapshot, plan)
        if self._is_held_by_another(card):
            way_on = f"{key('give_back')} sends it back to ready"
            raise AnchorError(f"{card.holding.owner} holds {plan.slug}. {way_on}.")
        if plan.name in self._starting or not await self._app.have_consent():
            return
        self._starting.add(plan.name)
        try:
            self._app.notify(f"Starting {plan.slug}", timeout=1.5)
            takes_over = stale and not (lease and lease.run)
            if takes_over:
                await asyncio.to_thread(self._mover.recover, plan.rel)
            mine = takes_over or card.holding.owner == self._mover.agent_id
            start = partial(
                start_detached, self._live.project, plan.rel, registry=self._live.registry
            )
            await asyncio.to_thread(start, agent_id=self._mover.agent_id if mine else None)
        finally:
            self._starting.discard(plan.name)

    async def stop(self, run: RunStatus | None) -> None:
        if run is None:
            raise AnchorError("Nothing to stop: select a card whose run is going")
        await asyncio.to_thread(stop_run, self._live.project, run.id)
        self._app.notify(
            f"Stopping {run.slug}. Press {key('run')} to go on from its last passed step."
        )

    async def claim(self, card: Card) -> None:
        admit(self._live.board.snapshot, card.plan, allow_assigned=True)
        await self._move(card.plan.rel, partial(self._mover.take, card.plan.rel), "Claimed")

    async def recover(self, card: Card) -> None:
        await self._move(card.plan.rel, partial(self._mover.recover, card.plan.rel), "Recovered")

    async def park(self, card: Card) -> None:
        from anchor_tui.app.screens.dialogs import Ask

        lanes.PARK.require(card.plan.rel)
        hint = "It goes to Blocked. End with ? to park it in Ambiguous, as a question."
        if reason := await self._app.push_screen_wait(
            Ask(f"Park {card.plan.slug}", "Why?", "park", hint)
        ):
            lane = lanes.AMBIGUOUS if reason.endswith("?") else lanes.BLOCKED
            await self._put(card, partial(self._mover.follow, lanes.PARK), lane, reason)

    async def give_back(self, card: Card) -> None:
        lanes.RETURN.require(card.plan.rel)
        lane = await asyncio.to_thread(self._mover.origin_lane, card.plan.rel)
        await self._put(card, partial(self._mover.follow, lanes.RETURN), lane)

    async def move(self, card: Card) -> None:
        from anchor_tui.app.screens.dialogs import Choose

        choices = {lane: about for lane, about in DESTINATIONS.items() if lane != card.plan.lane}
        verb = "Promote" if card.plan.lane == lanes.DRAFTS else "Move"
        if lane := await self._app.push_screen_wait(Choose(f"{verb} {card.plan.slug} to", choices)):
            await self._put(card, self._mover.move_as_person, lane)

    async def undo(self) -> None:
        if not self._moves:
            raise AnchorError("Nothing to undo: you have moved no plan since the app started")
        rel, take_back = self._moves.pop()
        restored = await asyncio.to_thread(take_back)
        await self._show(rel, restored)
        self._app.notify(f"Undone: back at {restored}")

    async def new(self) -> None:
        from anchor_tui.app.screens.dialogs import Ask

        hint = "Drafts are private, and stay out of git, until you drop .local from the name."
        if title := await self._app.push_screen_wait(
            Ask("New draft", "What needs doing?", "save", hint)
        ):
            rel = await asyncio.to_thread(
                file_draft, self._live.project, title, draft_text(Draft(title))
            )
            await self._show(rel)
            self._app.notify(
                f"Draft saved. Press {key('edit')} to edit it, then {key('move')} to promote it."
            )

    async def new_from_idea(self) -> None:
        from anchor_tui.app.screens.dialogs import Ask

        if not await self._app.have_consent():
            return
        write = await asyncio.to_thread(_drafter, self._live.project, self._live.registry)
        hint = "The planner writes a private draft, and marks what it does not know with TODO."
        idea = await self._app.push_screen_wait(Ask("Draft from an idea", "Roughly?", "send", hint))
        if not idea:
            return
        self._app.notify("The planner is writing a draft")
        drafted = await in_own_loop(write(idea))
        await self._show(drafted.rel)
        if drafted.failure:
            raise AnchorError(f"{drafted.failure}. Your idea is saved in {drafted.rel}")
        self._app.notify(
            with_keys("Draft written. Read its checks and TODOs with {edit}; {move} promotes it.")
        )

    async def edit(self, card: Card) -> None:
        path = self._live.board.snapshot.path(card.plan)
        await edit_file(self._app, path)
        await self._live.reload([path])

    async def _put(self, card: Card, how: Callable[..., str], lane: str, note: str = "") -> None:
        if (force := await self._agree_on_force(card)) is not None:
            move = partial(how, card.plan.rel, lane, note, force=force)
            await self._move(card.plan.rel, move, f"Moved to {lane}:")

    def _is_held_by_another(self, card: Card) -> bool:
        lease, stale = card.holding
        return bool(
            lease and not stale and not lease.run and lease.agent_id != self._mover.agent_id
        )

    async def _agree_on_force(self, card: Card) -> bool | None:
        """Whether the plan must be taken from its holder; None if the user would rather not."""
        from anchor_tui.app.screens.dialogs import Confirm

        force = self._is_held_by_another(card)
        question = f"{card.holding.owner} holds {card.plan.slug} and may be working on it."
        if force and not await self._app.push_screen_wait(
            Confirm("Take it away?", question, "take it")
        ):
            return None
        return force

    async def _move(self, rel: str, move: Callable[[], str], done: str) -> None:
        moved = await asyncio.to_thread(move)
        lane, name = lanes.split_rel(rel)
        if moved != rel:
            self._moves.append((moved, partial(self._mover.move_as_person, moved, lane)))
        await self._show(rel, moved)
        self._app.notify(f"{done} {lanes.slug_of(name)}", timeout=3)

    async def _show(self, *rels: str) -> None:
        """Draw a change of our own at once, and select the last of these plans."""
        await self._live.reload([os.path.join(self._live.project.plans, rel) for rel in rels])
        if plan := self._live.board.snapshot.plan(rels[-1]):
            self._select(plan)


def _drafter(
    project: Project, registry_path: str | None
) -> "Callable[[str], Coroutine[Any, Any, Drafted]]":
    """Refuses a fleet that has no planner, before the user has typed anything."""
    from anchor_tui.engine.fleet.ladder import serving
    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.specs.drafting import draft_from_idea

    registry = load_registry(project, registry_path)
    serving(registry, "planner")
    return partial(draft_from_idea, project, registry)


async def in_own_loop(work: Coroutine[Any, Any, _Result]) -> _Result:
    """In a thread, so that no key waits on it. Quitting cancels it."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def finish() -> _Result:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    try:
        return await asyncio.to_thread(finish)
    finally:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(task.cancel)
