"""The app's commands on plans. Each asks the operator what it needs to, then calls the engine."""

import asyncio
import contextlib
import importlib
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Ask, Choose, Confirm, GraphView, RevisionView
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import inbox, lanes
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.claims import claim
from anchor_tui.engine.plans.dependencies import dependency_graph
from anchor_tui.engine.plans.discard import Discarder, list_discarded
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.undo import BatchMove
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import action_named, key, with_keys
from anchor_tui.keys.offers import obstacle

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.registry import Registry


_Result = TypeVar("_Result")
# Each choice of where to move a plan, with its lane and what that means.
_DESTINATIONS = {
    "Ready": (lanes.FEATURES, "to run, as a feature"),
    "Ready, as a bug": (lanes.BUGS, "to run, ahead of features"),
    "Drafts": (lanes.DRAFTS, "not ready; no worker takes it"),
    "Blocked": (lanes.BLOCKED, "waits until something else happens"),
    "Questions": (lanes.AMBIGUOUS, "waits for an answer"),
    "Review Needed": (lanes.REVIEW, "done, and waiting for a person"),
    "Completed": (lanes.COMPLETED, "finished; merges nothing, frees its dependents"),
}


def _named(cards: list[Card]) -> str:
    return cards[0].plan.titled if len(cards) == 1 else count(len(cards), "plan")


class PlanCommands:
    def __init__(self, app: BaseApp) -> None:
        self._app, self._live, self._mover = app, app.live, app.mover

    async def details(self, card: Card) -> str | None:
        """Show the plan. Return the name of the action that the reader asked for, if any."""

        def prepare() -> str:
            from anchor_tui.app.screens.readers import details_markdown

            return details_markdown(
                self._live.board, card, self._live.runs.by_plan.get(card.plan.rel)
            )

        markdown = await asyncio.to_thread(prepare)
        from anchor_tui.app.screens.readers import Details

        run, me = self._live.runs.by_plan.get(card.plan.rel), self._mover.agent_id
        actions = map(action_named, Details.ACTIONS)
        offered = [a for a in actions if not obstacle(a, self._live.board, card, run, me)]
        return await self._app.push_screen_wait(Details(card, markdown, offered))

    async def claim(self, cards: list[Card]) -> None:
        plans, snapshot = {card.plan.rel: card.plan for card in cards}, self._live.board.snapshot
        await self._move_all(
            cards,
            lambda rel: claim(self._mover, snapshot, plans[rel], allow_assigned=True),
            "Claimed {}",
        )

    async def recover(self, card: Card) -> None:
        await self._move_all([card], self._mover.recover, "Recovered {}")

    async def park(self, cards: list[Card]) -> None:
        hint = "It goes to Blocked, or to Questions if you end with a question mark."
        if reason := await self._ask(f"Park {_named(cards)}", "Why?", "park", hint):
            lane = lanes.AMBIGUOUS if reason.endswith("?") else lanes.BLOCKED
            park = partial(self._mover.follow, lanes.PARK, lane=lane, note=reason)
            await self._put(cards, park, "Parked {}")

    async def give_back(self, cards: list[Card]) -> None:
        def give_back(rel: str, *, force: bool) -> str:
            return self._mover.follow(lanes.RETURN, rel, self._mover.origin_lane(rel), force=force)

        await self._put(cards, give_back, "Returned {} to Ready")

    async def move(self, cards: list[Card]) -> None:
        here = {card.plan.lane for card in cards}
        choices = {name: about for name, (lane, about) in _DESTINATIONS.items() if {lane} != here}
        is_bug = await asyncio.to_thread(self._is_bug_draft, cards[0].plan)
        dialog = Choose(
            f"Move {_named(cards)} to", choices, current="Ready, as a bug" if is_bug else None
        )
        if not (name := await self._app.push_screen_wait(dialog)):
            return
        lane = _DESTINATIONS[name][0]
        cards = [card for card in cards if card.plan.lane != lane]
        if await self._agree_on_imported_commands([card.plan.rel for card in cards]):
            move = partial(self._mover.move_as_person, lane=lane)
            await self._put(cards, move, f"Moved {{}} to {name}")

    def _is_bug_draft(self, plan: Plan) -> bool:
        from anchor_tui.engine.plans.form import says_bug

        is_readable_draft = plan.lane == lanes.DRAFTS and not plan.header.unreadable
        return is_readable_draft and says_bug(self._live.board.snapshot.text(plan))

    async def _agree_on_imported_commands(self, rels: list[str]) -> bool:
        snapshot = self._live.board.snapshot
        if not (plans := [p for p in map(snapshot.plan, rels) if p and p.header.source]):
            return True
        from anchor_tui.engine.verification.checklist import imported_commands

        found = await asyncio.to_thread(
            lambda: [f"{p.slug}: $ {c}" for p in plans for c in imported_commands(snapshot, p)]
        )
        question = Confirm("Let these imported commands run?", "\n".join(found), "allow")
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
        rel, restored = await asyncio.to_thread(
            self._app.undo_stack.undo, self._live.board.snapshot
        )
        await self._app.show_plans(rel, restored)
        lane, name = lanes.split_rel(restored)
        self._app.notify(
            f"Undone: {self._live.board.title_of(lanes.slug_of(name))} is back in {lane}."
        )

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
            with_keys(
                "Draft written. Read its checks and TODOs with {edit}; {move} makes it ready."
            )
        )

    async def _put(self, cards: list[Card], move: Callable[..., str], done: str) -> None:
        if (force := await self._agree_on_force(cards)) is not None:
            await self._move_all(cards, partial(move, force=force), done)

    async def _agree_on_force(self, cards: list[Card]) -> bool | None:
        """Return whether to take plans from their holders by force, or None to cancel."""
        held = [
            f"{card.holding.owner} holds {card.plan.titled} and may be working on it."
            for card in cards
            if card.holding.is_claimed_by_other(self._mover.agent_id)
        ]
        question = Confirm("Take it away?", "\n".join(held), "take it")
        return None if held and not await self._app.push_screen_wait(question) else bool(held)

    async def _move_all(self, cards: list[Card], move: Callable[[str], str], done: str) -> None:
        rels = [card.plan.rel for card in cards]
        moved = await asyncio.to_thread(self._app.undo_stack.move_all, rels, move)
        await self._report(cards, moved, done)

    async def _report(self, cards: list[Card], moved: BatchMove, done: str) -> None:
        """`done` has a place for what moved."""
        if moved.rels:
            await self._app.show_plans(*(card.plan.rel for card in cards), *reversed(moved.rels))
            what = _named(cards) if len(cards) == 1 else count(len(moved.rels), "plan")
            self._app.notify(f"{done.format(what)}. {key('undo')} undoes it.", timeout=3)
        moved.raise_refusals()

    async def escalate(self, card: Card) -> None:
        plan = card.plan
        hint = "The plan waits under Questions until someone answers."
        if question := await self._ask(f"Ask about {plan.titled}", "What is unclear?", "ask", hint):
            park = partial(inbox.escalate, self._mover, plan, question)
            await self._app.move_plan(plan, park, "Parked with a question:")

    async def unblock(self, card: Card) -> None:
        plan = card.plan
        hint = "It becomes a draft, and this plan waits until it is completed."
        if title := await self._ask(f"Before {plan.titled}", "What must be done?", "save", hint):
            from anchor_tui.engine.plans.drafts import Draft

            draft = Draft(title)
            rel = await asyncio.to_thread(inbox.unblock, self._live.project, plan, draft)
            await self._app.show_plans(plan.rel, rel)
            way_on = with_keys("{edit} edits it; {move} makes it ready.")
            self._app.notify(f"{plan.titled} now waits on this draft. {way_on}")

    async def discard(self, cards: list[Card]) -> None:
        plans, unblocks = [card.plan for card in cards], self._live.board.dependencies.unblocks
        hint = f"Texts and branches are kept; {key('restore')} restores one."
        waiting = {other: None for plan in plans[:100] for other in unblocks(plan)}
        if titles := [other.titled for other in waiting if other not in plans]:
            hint += f"\nThese will go on waiting: {', '.join(titles[:8])}."
        reason = await self._ask(f"Discard {_named(cards)}", "Why?", "discard", hint)
        if not reason or (force := await self._agree_on_force(cards)) is None:
            return
        rels = [plan.rel for plan in plans]
        gone = await asyncio.to_thread(self._app.undo_stack.discard_all, rels, reason, force=force)
        await self._report(cards, gone, "Discarded {}")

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
        hint = "The plan goes for review, with its branch as it is now."
        if summary := await self._ask(
            f"Deliver {plan.titled}", "What did you do?", "deliver", hint
        ):
            rel, delivery = await asyncio.to_thread(deliver, self._mover, plan, summary)
            await self._app.move_plan(plan, lambda: rel, "Delivered")
            if delivery.mismatches:
                self._app.notify("; ".join(delivery.mismatches), severity="warning", timeout=10)

    @property
    def _discarder(self) -> Discarder:
        return Discarder(self._live.project, self._mover.agent_id)

    async def _ask(self, title: str, placeholder: str, verb: str, hint: str) -> str | None:

        return await self._app.push_screen_wait(Ask(title, placeholder, verb, hint))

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
        hint = "The planner proposes a diff. Nothing changes until you accept it."
        if not (
            notes := await self._ask(f"Revise {plan.titled}", "What should change?", "send", hint)
        ):
            return
        self._app.notify(f"The planner is revising {plan.titled}", timeout=3)
        revision = await in_own_loop(propose_revision(project, registry, plan, notes))
        if not (diff := await asyncio.to_thread(lambda: revision.diff)):
            raise AnchorError("The planner changed nothing; try other words")
        self._app.clear_notifications()
        if await self._app.push_screen_wait(RevisionView(plan.slug, diff)):
            await asyncio.to_thread(apply_revision, project, revision)
            await self._app.show_plans(plan.rel)
            self._app.notify(f"Revised {plan.titled}")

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
            f"Drafts: {tally or 'none'}. {key('mark')} marks them; {key('move')} makes them ready."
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
