"""What the reviewer does on the review page. Each asks what it must, then calls the engine."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar, cast

from anchor_tui.app.base import BaseApp
from anchor_tui.app.running import run_card
from anchor_tui.app.screens.board import BoardPage
from anchor_tui.app.screens.dialogs import OTHER_WAY, Ask, Choose, Confirm
from anchor_tui.app.screens.review_view import ReviewView
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.events import LogEntry
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.review import approval, decisions
from anchor_tui.engine.review.care import care_reason
from anchor_tui.engine.review.concerns import state_in_words
from anchor_tui.engine.review.confirmation import ConfirmationNeeded, Confirmed
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.message import choose_landing, landing_of
from anchor_tui.engine.review.probe_results import probe_in_words
from anchor_tui.engine.review.promotion import preview_promotion, promote
from anchor_tui.engine.review.record import (
    LandingFailed,
    LandingFailure,
    OnProgress,
)
from anchor_tui.engine.text import count, list_paths
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets.evidence import mark

_RETRY, _SYNTHESIS, _BY_HAND = "another attempt", "synthesis plan", "resolve it myself"
_Result = TypeVar("_Result")


class ReviewCommands:
    def __init__(
        self,
        app: BaseApp,
        is_showing: Callable[[Plan | None], bool],
        show_progress: Callable[[], None],
        reread: Callable[[], None],
    ) -> None:
        self._app, self._live, self._project = app, app.live, app.live.project
        self._is_showing, self._show_progress, self._reread = is_showing, show_progress, reread
        # Landings queue here and not in threads, because the thread pool is small.
        self._turn = asyncio.Lock()
        self.probes: dict[str, threading.Event] = {}  # by slug; setting one stops its probe

    async def approve(self, case: ReviewView) -> None:
        plan = case.plan
        land = partial(approval.approve, self._project, plan, case.evidence.commit)
        try:
            landed = await self._land(plan.slug, plan, "approve", land)
        except LandingFailed as error:
            if not (error.failure.needs_rework and self._is_showing(plan)):
                raise AnchorError(f"{plan.titled} did not land: {error}") from None
            await self._offer_rework(case, error.failure)
            return
        if landed:
            board = self._live.board
            dependents = board.dependencies.unblocks(plan)
            freed = [other.titled for other in dependents if not board.dependencies.unmet(other)]
            news = f" No longer waiting: {', '.join(freed)}." if freed else ""
            self._app.notify(f"Completed {plan.titled}: {landed.summary}.{news}")

    async def approve_together(
        self, marked: Sequence[tuple[Plan, Evidence]], unmark: Callable[[], None]
    ) -> None:
        from anchor_tui.engine.review.batch import Outcomes, approve_together
        from anchor_tui.engine.review.conflicts import foreseen_conflicts

        batch = [evidence for _, evidence in marked]
        conflicts = await asyncio.to_thread(foreseen_conflicts, self._project, batch)
        rows = [
            f"✗ will conflict  {plan.label} (in {list_paths(conflicts[plan.slug], 3)})"
            if plan.slug in conflicts
            else f"{mark(evidence)[0]}  {plan.label} ({care_reason(evidence)})"
            for plan, evidence in marked
        ]
        if conflicts:
            rows += ["", f"Those that conflict stay in review, where {key('rework')} mends them."]
        what = count(len(marked), "marked plan")
        if not await self._app.push_screen_wait(
            Confirm(f"Approve {what}?", "\n".join(rows), "approve")
        ):
            return
        unmark()
        shown = {plan: evidence.commit for plan, evidence in marked}

        async def once(confirmed: Confirmed) -> Outcomes:
            land = partial(approve_together, self._project, shown, confirmed)
            with self._under_way([plan.slug for plan in shown], "waiting to land") as on_progress:
                async with self._turn:
                    outcomes = await asyncio.to_thread(land, on_progress)
                await self._live.reload()
                return outcomes

        if not await self._app.may_run_commands():
            return
        if outcomes := await self._once_confirmed(once, what, None, "approve"):
            left_out = {p: why for p, why in outcomes.items() if isinstance(why, AnchorError)}
            total = f"Completed {count(len(outcomes) - len(left_out), 'plan')}"
            if left_out:
                causes = (f"{plan.titled} was left out: {why}" for plan, why in left_out.items())
                raise AnchorError("\n".join([f"{total}; {len(left_out)} did not land.", *causes]))
            self._app.notify(f"{total}.")

    async def probe(self, case: ReviewView) -> None:
        from anchor_tui.engine.review.probe import DEFAULT_SECONDS, probe

        plan = case.plan
        if stop := self.probes.get(plan.slug):
            stop.set()
            return
        if not await self._app.may_run_commands():
            return
        with self._under_way([plan.slug], f"probing; {key('probe')} stops it") as on_progress:
            stop = self.probes[plan.slug] = threading.Event()
            try:
                work = partial(probe, self._project, plan, on_progress, DEFAULT_SECONDS, stop)
                found = await asyncio.to_thread(work)
            finally:
                stop.set()  # The app may be closing.
                del self.probes[plan.slug]
        self._live.update_evidence(plan, found)
        self._app.notify(f"Probed {plan.titled}: {probe_in_words(found.probed)}.")

    async def switch_squash(self, case: ReviewView) -> None:
        self._require_idle(case.plan.slug)
        squash = landing_of(case.evidence).way != "squash"
        choose = partial(choose_landing, self._project, case.plan, case.evidence, squash=squash)
        await asyncio.to_thread(choose)
        self._reread()
        how = "lands as one commit" if squash else "keeps its commits"
        self._app.notify(f"{case.plan.titled} {how}.", timeout=3)

    async def promote(self) -> None:
        what, doubts = await asyncio.to_thread(preview_promotion, self._project)
        question = "\n\n".join(filter(None, [f"{what}? Nothing is pushed.", doubts.listed]))
        if await self._app.push_screen_wait(Confirm("Promote?", question, "promote")):
            land = partial(promote, self._project)
            if landed := await self._land("promoting", None, "promote", land, doubts):
                self._app.notify(f"Promoted: {landed.summary}.")

    async def defer(self, case: ReviewView) -> None:
        self._require_idle(case.plan.slug)
        title = case.plan.titled
        ask = Ask(
            f"Defer {title}", "What blocks it?", "defer", "It goes to Blocked. Its branch stays."
        )
        if reason := await self._app.push_screen_wait(ask):
            await asyncio.to_thread(decisions.defer, self._project, case.plan, reason)
            await self._live.reload()
            self._app.notify(f"Deferred {title}. On the board, {key('parked')} shows it.")

    async def check(self, case: ReviewView) -> None:
        from anchor_tui.engine.review.check import check_branch

        if not await self._app.may_run_commands():
            return
        with self._under_way([case.plan.slug], "waiting to check") as on_progress:
            async with self._turn:
                found = await asyncio.to_thread(check_branch, self._project, case.plan, on_progress)
        self._live.update_evidence(case.plan, found)
        self._app.notify(f"Checked {case.plan.titled}: {state_in_words(found)}")

    async def ask_critic(self, case: ReviewView) -> None:
        if not await self._app.have_consent():
            return
        with self._under_way([case.plan.slug], "asking the critic") as on_progress:
            ask = partial(decisions.second_opinion, self._project, case.plan, on_progress)
            critique = await asyncio.to_thread(ask, self._live.registry)
        self._app.notify(f"The critic on {case.plan.titled}: {critique.verdict or 'no verdict'}")

    async def open_pull_request(self, case: ReviewView) -> None:
        evidence = case.evidence
        question = f"Push {evidence.branch} to origin, and open a pull request with the evidence?"
        if await self._app.push_screen_wait(Confirm("Open a pull request?", question, "push")):
            publish = partial(decisions.open_pull_request, self._project, case.plan)

            async def once(confirmed: Confirmed) -> str:
                with self._under_way([evidence.slug], "opening a pull request"):
                    return await asyncio.to_thread(publish, evidence.commit, confirmed)

            if url := await self._once_confirmed(once, evidence.slug, case.plan, "push"):
                self._app.notify(f"Opened {url}", timeout=30)

    async def rework(self, case: ReviewView) -> None:
        if not (failure := case.evidence.failure_to_rework):
            raise AnchorError("Nothing to try again: this commit has met no conflict or red check")
        await self._offer_rework(case, failure)

    async def _offer_rework(self, case: ReviewView, failure: LandingFailure) -> None:
        plan, left = case.plan, case.evidence.retries_left
        choices = {_RETRY: f"run it again now, with this evidence ({left} left)"} if left else {}
        choices[_SYNTHESIS] = "draft a plan that combines both sides"
        choices[_BY_HAND] = "open a shell in the middle of the merge"
        dialog = Choose(f"{plan.titled} did not land", choices, failure.summary)
        if not (choice := await self._app.push_screen_wait(dialog)):
            return
        if choice == _BY_HAND:
            from anchor_tui.app.stepping_in import resolve_by_hand

            self._require_idle(plan.slug)
            await resolve_by_hand(self._app, plan)
            self._reread()
            return
        prepare = decisions.retry_landing if choice == _RETRY else decisions.synthesise
        with self._under_way([plan.slug], f"preparing {choice}"):
            async with self._turn:
                rel = await asyncio.to_thread(prepare, self._project, plan)
            moved = await self._show_on_board(rel)
        if choice == _SYNTHESIS:
            self._app.notify(
                f"Drafted {rel}. To make it ready, press {key('go_board')}, then {key('move')}."
            )
        elif moved:
            await run_card(self._app, self._live.board.card(moved))
            self._app.notify(f"To watch {plan.titled}, press {key('go_board')}.")

    async def _land(
        self,
        name: str,
        plan: Plan | None,
        verb: str,
        land: Callable[[Confirmed, OnProgress], approval.Landed],
        confirmed: Confirmed = False,
    ) -> approval.Landed | None:
        """Land the plan. Return None if the reviewer is asked to confirm and declines."""

        async def once(confirmed: Confirmed) -> approval.Landed:
            with self._under_way([name], "waiting to land") as on_progress:
                async with self._turn:
                    self._live.under_way[name] = "landing"
                    landed = await asyncio.to_thread(land, confirmed, on_progress)
                await self._live.reload()
                return landed

        if not await self._app.may_run_commands():
            return None
        return await self._once_confirmed(once, name, plan, verb, confirmed)

    async def _once_confirmed(
        self,
        act: Callable[[Confirmed], Awaitable[_Result]],
        name: str,
        plan: Plan | None,
        verb: str,
        confirmed: Confirmed = False,
    ) -> _Result | None:
        """Act, asking the reviewer about any doubts. Return None if they decline."""
        while True:
            try:
                return await act(confirmed)
            except ConfirmationNeeded as needed:
                confirmed = doubts = needed.doubts
            # A dialog that opened while the user was typing elsewhere could be answered by
            # accident.
            if not self._is_showing(plan):
                raise AnchorError(f"{name} needs a second look: {'; '.join(doubts.reasons)}")
            title = f"{verb.capitalize()}{f' {name}' if plan else ''} all the same?"
            other = "only its own commits" if plan and doubts.can_rebase else ""
            answer = await self._app.push_screen_wait(Confirm(title, doubts.listed, verb, other))
            if plan and answer == OTHER_WAY:
                await self._rebase(plan)
            if answer is not True:
                return None

    async def _rebase(self, plan: Plan) -> None:
        with self._under_way([plan.slug], "moving its own commits") as on_progress:
            async with self._turn:
                said = await asyncio.to_thread(decisions.rebase, self._project, plan, on_progress)
            await self._live.reload()
        self._app.notify(f"{plan.titled} was {said}. Look at it again.")

    @contextlib.contextmanager
    def _under_way(self, names: list[str], news: str) -> Iterator[OnProgress]:
        """Show a landing's progress.

        Its thread only stores the latest line, which the page draws on a timer.
        """
        under_way = self._live.under_way

        def on_progress(entry: LogEntry) -> None:
            if entry.kind in ("info", "good", "bad"):
                under_way.update(dict.fromkeys(names, entry.text))

        for name in names:
            self._require_idle(name)
        under_way.update(dict.fromkeys(names, news))
        self._show_progress()
        try:
            yield on_progress
        finally:
            for name in names:
                del under_way[name]
            if self._app.is_running:
                self._show_progress()
                self._live.look_at_branches()
                self._reread()

    def _require_idle(self, name: str) -> None:
        if news := self._live.under_way.get(name):
            raise AnchorError(f"{name} is busy: {news}")

    async def _show_on_board(self, rel: str) -> Plan | None:
        """Select the plan on the board too, so that the next key pressed there applies to it."""
        await self._live.reload()
        if plan := self._live.board.snapshot.plan(rel):
            self._select(plan)
        return plan

    def _select(self, plan: Plan) -> None:
        cast(BoardPage, self._app.get_screen_stack("board")[0]).kanban.follow(plan)
