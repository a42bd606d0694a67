"""Questions, discards and outside agents, from the app."""

import asyncio
from functools import partial

from anchor_tui.app.plan_commands import PlanCommands
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.authoring import Draft
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.review import questions
from anchor_tui.engine.review.discard import Discarder, list_discarded
from anchor_tui.keys.keymap import key, with_keys


class DecisionCommands(PlanCommands):
    async def escalate(self, card: Card) -> None:
        plan = card.plan
        lanes.PARK.require(plan.rel)
        hint = "The plan waits in Ambiguous until someone answers."
        if question := await self._ask(f"Ask about {plan.slug}", "What is unclear?", "ask", hint):
            park = partial(questions.escalate, self._mover, plan, question)
            await self._move(plan.rel, park, "Parked with a question:")

    async def decide(self, card: Card) -> None:
        await self.answer(card.plan)

    async def answer(self, plan: Plan) -> None:
        from anchor_tui.app.screens.needs import Answer

        lanes.DECIDE.require(plan.rel)
        if answer := await self._app.push_screen_wait(Answer(plan)):
            decide = partial(questions.decide, self._mover, plan, answer)
            await self._move(plan.rel, decide, "Answered, and ready again:")

    async def unblock(self, card: Card) -> None:
        plan = card.plan
        lanes.UNBLOCK.require(plan.rel)
        hint = "It becomes a draft, and this plan waits until it is completed."
        if title := await self._ask(f"Before {plan.slug}", "What must be done?", "save", hint):
            draft = Draft(title, priority=plan.header.priority, value=plan.header.value)
            rel = await asyncio.to_thread(questions.unblock, self._live.project, plan, draft)
            await self._show(plan.rel, rel)
            way_on = with_keys("{edit} edits it; {move} promotes it.")
            self._app.notify(f"{plan.slug} now waits on this draft. {way_on}")

    async def discard(self, card: Card) -> None:
        plan = card.plan
        waiting = [other.slug for other in self._live.board.dependencies.unblocks(plan)]
        hint = f"Its text and branch are kept; {key('restore')} restores it."
        hint += f"\nThese will go on waiting for it: {', '.join(waiting[:8])}." * bool(waiting)
        reason = await self._ask(f"Discard {plan.slug}", "Why?", "discard", hint)
        if not reason or (force := await self._agree_on_force(card)) is None:
            return
        gone = await asyncio.to_thread(self._discarder.discard, plan.rel, reason, force=force)
        self._moves.append((gone.rel, partial(self._discarder.restore, plan.name)))
        await self._show(plan.rel)
        self._app.notify(f"Discarded {plan.slug}. {key('undo')} undoes it.")

    async def restore(self) -> None:
        from anchor_tui.app.screens.dialogs import Choose

        if not (found := await asyncio.to_thread(list_discarded, self._live.project)):
            raise AnchorError("Nothing to restore: no plan has been discarded")
        choices = {discarded.slug: discarded.reason for discarded in found}
        if slug := await self._app.push_screen_wait(Choose("Restore", choices)):
            rel = await asyncio.to_thread(self._discarder.restore, slug)
            await self._show(rel)
            self._app.notify(f"Restored {rel}")

    async def copy_prompt(self, card: Card) -> None:
        def write() -> str:
            from anchor_tui.engine.review.briefing import work_prompt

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
            await self._move(plan.rel, lambda: rel, "Delivered")
            if delivery.mismatches:
                self._app.notify("; ".join(delivery.mismatches), severity="warning", timeout=10)

    @property
    def _discarder(self) -> Discarder:
        return Discarder(self._live.project, self._mover.agent_id)

    async def _ask(self, title: str, placeholder: str, verb: str, hint: str) -> str | None:
        from anchor_tui.app.screens.dialogs import Ask

        return await self._app.push_screen_wait(Ask(title, placeholder, verb, hint))
