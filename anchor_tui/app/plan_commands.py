"""The app's commands on plans. Each asks the operator what it needs to, then calls the engine."""

import asyncio
import contextlib
import importlib
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from anchor_tui.app.base import BaseApp
from anchor_tui.app.running import run_card
from anchor_tui.app.screens.dialogs import Ask, Choose, Confirm, GraphView, RevisionView
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans import inbox, lanes
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.claims import claim
from anchor_tui.engine.plans.dependencies import dependency_graph
from anchor_tui.engine.plans.discard import Discarder, list_discarded
from anchor_tui.engine.plans.drafts import Draft
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.undo import promote_all
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import key, with_keys

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.registry import Registry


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
    def __init__(self, app: BaseApp) -> None:
        self._app, self._live, self._mover = app, app.live, app.mover
        self.undo_stack = app.undo_stack

    async def details(self, card: Card) -> None:
        def prepare() -> str:
            from anchor_tui.app.screens.readers import details_markdown

            return details_markdown(
                self._live.board, card, self._live.runs.by_plan.get(card.plan.rel)
            )

        markdown = await asyncio.to_thread(prepare)
        from anchor_tui.app.screens.readers import Details

        if choice := await self._app.push_screen_wait(Details(card, markdown)):
            await getattr(self, choice)(card)

    async def run(self, card: Card) -> None:
        await run_card(self._app, card)

    async def stop(self, run: RunStatus | None) -> None:
        if run is None:
            raise AnchorError("Nothing to stop: select a card whose run is going")
        await asyncio.to_thread(stop_run, self._live.project, run.id)
        self._app.notify(
            f"Stopping {run.slug}. Press {key('run')} to go on from its last passed step."
        )

    async def claim(self, card: Card) -> None:
        take = partial(
            claim, self._mover, self._live.board.snapshot, card.plan, allow_assigned=True
        )
        await self._app.move_plan(card.plan, take, "Claimed")

    async def recover(self, card: Card) -> None:
        await self._app.move_plan(
            card.plan, partial(self._mover.recover, card.plan.rel), "Recovered"
        )

    async def park(self, card: Card) -> None:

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

        choices = {lane: about for lane, about in DESTINATIONS.items() if lane != card.plan.lane}
        verb = "Promote" if card.plan.lane == lanes.DRAFTS else "Move"
        lane = await self._app.push_screen_wait(Choose(f"{verb} {card.plan.slug} to", choices))
        if lane and await self._agree_on_imported_commands([card.plan.rel]):
            await self._put(card, self._mover.move_as_person, lane)

    async def _agree_on_imported_commands(self, rels: list[str]) -> bool:
        snapshot = self._live.board.snapshot
        if not (plans := [p for p in map(snapshot.plan, rels) if p and p.header.source]):
            return True
        from anchor_tui.engine.verification.checklist import imported_commands

        found = await asyncio.to_thread(
            lambda: [f"{p.slug}: $ {c}" for p in plans for c in imported_commands(snapshot, p)]
        )
        question = Confirm("Let these imported commands run?", "\n".join(found), "promote")
        return not found or bool(await self._app.push_screen_wait(question))

    async def import_plans(self) -> None:
        from anchor_tui.engine.importing.drafts import import_plans
        from anchor_tui.engine.importing.issues import is_url

        project, hint = self._live.project, "A file, a folder, an issue's URL, or label:NAME."
        if not (source := await self._ask("Import plans", "From where?", "import", hint)):
            return
        labels = [source.removeprefix("label:").strip()] if source.startswith("label:") else []
        named = source if is_url(source) else project.path(source)
        self._app.notify(f"Importing {source}", timeout=2)
        results = await asyncio.to_thread(
            import_plans, project, [] if labels else [named], labels=labels
        )
        if made := [result.rel for result in results if result.rel and not result.left_out]:
            await self._app.show_plans(*reversed(made))
        causes = Counter(result.left_out for result in results if result.left_out)
        left_out = "".join(f" Left out {number}: {cause}." for cause, number in causes.items())
        self._app.notify(f"Imported {count(len(made), 'draft')}.{left_out}", timeout=10)

    async def undo(self) -> None:
        rel, restored = await asyncio.to_thread(self.undo_stack.undo)
        await self._app.show_plans(rel, restored)
        self._app.notify(f"Undone: back at {restored}")

    async def new_from_idea(self) -> None:

        if not (registry := await self._planners()):
            return
        from anchor_tui.engine.specs.drafting import draft_from_idea

        hint = "The planner writes a private draft, and marks what it does not know with TODO."
        idea = await self._app.push_screen_wait(Ask("Draft from an idea", "Roughly?", "send", hint))
        if not idea:
            return
        self._app.notify("The planner is writing a draft")
        drafted = await in_own_loop(draft_from_idea(self._live.project, registry, idea))
        await self._app.show_plans(drafted.rel)
        if drafted.failure:
            raise AnchorError(f"{drafted.failure}. Your idea is saved in {drafted.rel}")
        self._app.notify(
            with_keys("Draft written. Read its checks and TODOs with {edit}; {move} promotes it.")
        )

    async def edit(self, card: Card) -> None:
        from anchor_tui.app.plan_editing import edit_plan

        await edit_plan(self._app, card.plan)

    async def _put(self, card: Card, how: Callable[..., str], lane: str, note: str = "") -> None:
        if (force := await self._agree_on_force(card)) is not None:
            move = partial(how, card.plan.rel, lane, note, force=force)
            await self._app.move_plan(card.plan, move, f"Moved to {lane}:")

    async def _agree_on_force(self, card: Card) -> bool | None:
        """Return whether to take the plan from its holder by force, or None to cancel."""

        force = card.holding.is_claimed_by_other(self._mover.agent_id)
        question = f"{card.holding.owner} holds {card.plan.slug} and may be working on it."
        if force and not await self._app.push_screen_wait(
            Confirm("Take it away?", question, "take it")
        ):
            return None
        return force

    async def escalate(self, card: Card) -> None:
        plan = card.plan
        lanes.PARK.require(plan.rel)
        hint = "The plan waits in Ambiguous until someone answers."
        if question := await self._ask(f"Ask about {plan.slug}", "What is unclear?", "ask", hint):
            park = partial(inbox.escalate, self._mover, plan, question)
            await self._app.move_plan(plan, park, "Parked with a question:")

    async def unblock(self, card: Card) -> None:
        plan = card.plan
        lanes.UNBLOCK.require(plan.rel)
        hint = "It becomes a draft, and this plan waits until it is completed."
        if title := await self._ask(f"Before {plan.slug}", "What must be done?", "save", hint):
            draft = Draft(title)
            rel = await asyncio.to_thread(inbox.unblock, self._live.project, plan, draft)
            await self._app.show_plans(plan.rel, rel)
            way_on = with_keys("{edit} edits it; {move} promotes it.")
            self._app.notify(f"{plan.slug} now waits on this draft. {way_on}")

    async def discard(self, card: Card) -> None:
        plan = card.plan
        waiting = [other.slug for other in self._live.board.dependencies.unblocks(plan)]
        hint = f"Its text and branch are kept; {key('restore')} restores it."
        if waiting:
            hint += f"\nThese will go on waiting for it: {', '.join(waiting[:8])}."
        reason = await self._ask(f"Discard {plan.slug}", "Why?", "discard", hint)
        if not reason or (force := await self._agree_on_force(card)) is None:
            return
        gone = await asyncio.to_thread(self._discarder.discard, plan.rel, reason, force=force)
        self.undo_stack.add_discard(plan.rel, gone.rel)
        await self._app.show_plans(plan.rel)
        self._app.notify(f"Discarded {plan.slug}. {key('undo')} undoes it.")

    async def discard_marked(self, rels: list[str]) -> None:
        hint = f"Their texts are kept; {key('restore')} restores one."
        title = f"Discard {count(len(rels), 'draft')}"
        if not (reason := await self._ask(title, "Why?", "discard", hint)):
            return
        gone = await asyncio.to_thread(self.undo_stack.discard_all, rels, reason)
        await self._app.show_plans(*rels)
        self._app.notify(f"Discarded {count(len(gone.rels), 'draft')}. {key('undo')} undoes it.")
        gone.raise_refusals()

    async def restore(self) -> None:

        if not (found := await asyncio.to_thread(list_discarded, self._live.project)):
            raise AnchorError("Nothing to restore: no plan has been discarded")
        choices = {discarded.slug: discarded.reason for discarded in found}
        if slug := await self._app.push_screen_wait(Choose("Restore", choices)):
            rel = await asyncio.to_thread(self._discarder.restore, slug)
            await self._app.show_plans(rel)
            self._app.notify(f"Restored {rel}")

    async def copy_prompt(self, card: Card) -> None:
        def write() -> str:
            from anchor_tui.engine.agent_api.work_prompt import work_prompt

            return work_prompt(self._live.board.snapshot, card.plan)

        self._app.copy_to_clipboard(await asyncio.to_thread(write))
        command = f"anchor-tui plan prompt {card.plan.slug}"
        self._app.notify(f"Prompt sent to the terminal's clipboard. `{command}` prints it too.")

    async def deliver(self, card: Card) -> None:
        from anchor_tui.engine.review.delivery import deliver

        plan = card.plan
        lanes.DELIVER.require(plan.rel)
        hint = "The plan goes for review, with its branch as it is now."
        if summary := await self._ask(f"Deliver {plan.slug}", "What did you do?", "deliver", hint):
            rel, delivery = await asyncio.to_thread(deliver, self._mover, plan, summary)
            await self._app.move_plan(plan, lambda: rel, "Delivered")
            if delivery.mismatches:
                self._app.notify("; ".join(delivery.mismatches), severity="warning", timeout=10)

    @property
    def _discarder(self) -> Discarder:
        return Discarder(self._live.project, self._mover.agent_id)

    async def _ask(self, title: str, placeholder: str, verb: str, hint: str) -> str | None:

        return await self._app.push_screen_wait(Ask(title, placeholder, verb, hint))

    async def promote_marked(self, rels: list[str]) -> None:

        choices = {lane: about for lane, about in DESTINATIONS.items() if lane in lanes.READY}
        title = f"Promote {count(len(rels), 'draft')} to"
        if not (lane := await self._app.push_screen_wait(Choose(title, choices))):
            return
        if not await self._agree_on_imported_commands(rels):
            return
        moved = await asyncio.to_thread(promote_all, self._mover, rels, lane)
        self.undo_stack.add_promotion(moved)
        if moved.rels:
            await self._app.show_plans(*rels, *reversed(moved.rels))
            self._app.notify(
                f"Promoted {count(len(moved.rels), 'draft')}. {key('undo')} undoes it."
            )
        moved.raise_refusals()

    async def choose_from_graph(self) -> Plan | None:

        graph = await asyncio.to_thread(dependency_graph, self._live.board.snapshot)
        if not graph.nodes:
            self._app.notify("No open plan waits on another. `Depends on` in a plan links them.")
            return None
        return await self._app.push_screen_wait(GraphView(graph))

    async def revise(self, card: Card) -> None:
        if not (registry := await self._planners()):
            return
        from anchor_tui.engine.specs.drafting import apply_revision, propose_revision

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
            await self._app.show_plans(plan.rel)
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
            await self._app.show_plans(*rels)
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
        """Return the planner endpoints, or None without consent.

        Raise if there are none, before the user types.
        """

        def load() -> "Registry":
            from anchor_tui.engine.fleet.registry import load_registry
            from anchor_tui.engine.fleet.roles import tiers_serving

            registry = load_registry(self._live.project, self._live.registry)
            tiers_serving(registry, "planner")
            importlib.import_module("anchor_tui.engine.specs.drafting")  # slow, so done here
            return registry

        return await asyncio.to_thread(load) if await self._app.have_consent() else None


async def in_own_loop(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine in its own thread and event loop, so that keys stay responsive.

    Quitting cancels it.
    """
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
