"""The review page: the queue, and the selected plan's evidence and diff."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal

from anchor_tui.app.keyboard import bindings
from anchor_tui.app.screens.diff_page import DiffPage
from anchor_tui.app.screens.review_commands import ReviewCommands
from anchor_tui.app.screens.review_view import ReviewView, read_review
from anchor_tui.app.screens.review_writing import edit_message, send_back
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.review.care import care_reason, in_order_of_care
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.order import whole_stack
from anchor_tui.engine.text import count, one_line
from anchor_tui.keys.actions import REVIEW, Action
from anchor_tui.keys.keymap import (
    with_keys,
)
from anchor_tui.widgets.document import Passage
from anchor_tui.widgets.evidence import idle_passages, mark
from anchor_tui.widgets.lines import Line, Lines, Span
from anchor_tui.widgets.review_queue import ReviewQueue

# Ignore a key pressed this soon after the page changed by itself: it was meant for what was shown
# before.
_REACTION_SECONDS = 0.5
_PROGRESS_SECONDS = 0.125


class ReviewPage(DiffPage):
    PLACE = REVIEW
    BINDINGS = bindings(REVIEW)
    AUTO_FOCUS = "ReviewQueue"

    def body(self) -> ComposeResult:
        self._headline, self._progress = Lines(id="headline"), Lines(id="progress")
        self._queue = ReviewQueue()
        self._verdicts = ReviewCommands(
            self.host, self._is_showing, self._show_progress, self._reread
        )
        self._plans: dict[str, Plan] = {}
        self._plan: Plan | None = None  # selected
        self._selected_on_board: Plan | None = None  # when this page last looked
        self._marked: dict[Plan, Evidence] = {}  # as it was when marked, and in that order
        self._swapped_at = 0.0
        self._ticker = self.set_interval(_PROGRESS_SECONDS, self._show_progress, pause=True)
        yield self._headline
        yield self._notices
        yield Horizontal(self._queue, self._pane, id="review")
        yield self._progress

    def on_screen_resume(self) -> None:
        self._show_queue()
        if not self._selected_on_board:  # Nobody chose the card that the board begins on.
            self._selected_on_board = next(iter(self.live.board.snapshot.lane(lanes.REVIEW)), None)
        if rel := self.host.wanted_review:
            self.host.wanted_review = None
            self._queue.select(rel)
            self._pane.focus()
        elif self.live.selected and self.live.selected != self._selected_on_board:
            self._queue.select(self.live.selected.rel)
        self._selected_on_board = self.live.selected
        self._follow_selection()
        if not any(one.group == "case" and not one.is_finished for one in self.workers):
            self._reread()

    def update(self, topic: str) -> None:
        if not self.is_current:
            return
        self._show_queue()
        self._follow_selection(is_unasked=True)
        if topic == "evidence" and self._has_base_moved():
            self._swapped_at = time.monotonic()
            self._reread()
        self.update_keys()
        if not self._plans:
            self._headline.show([Line([(" Nothing waits for a review", "strong")])])
            self._show_text(idle_passages(self.live.pending), keep_place=True)

    def offers(self, action: Action) -> bool:
        if action.place != REVIEW or action.name == "leave":
            return True
        if action.name == "promote":
            return self.live.has_integration
        if action.name == "undo_landing":
            return bool(self.live.board.snapshot.merged)
        if (is_offered := self.offers_for_diff(action)) is not None:
            return is_offered
        if not (case := self._case):
            return action.name == "mark_review" and bool(self._plan)
        if case.plan.slug in self.live.under_way:
            is_probing = case.plan.slug in self._verdicts.probes
            return action.name == "widen" or (action.name == "probe" and is_probing)
        evidence = case.evidence
        conditions = {
            "rework": evidence.failure_to_rework,
            "probe": evidence.verified,
            **dict.fromkeys(("edit_message", "squash"), evidence.state == "unmerged"),
        }
        if action.name == "mark_stack":
            return len(whole_stack(self.live.board.snapshot, case.plan)) > 1
        return bool(conditions.get(action.name, True))

    def arrange_keys(self, actions: list[Action]) -> list[Action]:
        labels = {}
        if self._marked:
            labels = {"approve": f"approve {len(self._marked)}", "leave": "unmark"}
        if self._plan and self._plan.slug in self._verdicts.probes:
            labels["probe"] = "stop the probe"
        arranged = super().arrange_keys(actions)
        return [action._replace(label=labels.get(action.name, action.label)) for action in arranged]

    @property
    def selected_plan(self) -> Plan | None:
        return self._plan

    def on_table_picked(self) -> None:
        if plan := self._plans.get(self._queue.selected or ""):
            self._selected_on_board = plan
            self.live.follow(plan)

    def on_table_selected(self) -> None:
        self._follow_selection()

    def action_approve(self) -> None:
        if self._marked:
            marked = list(self._marked.items())
            self.host.attempt(self._verdicts.approve_together(marked, self._unmark))
        elif time.monotonic() - self._swapped_at < _REACTION_SECONDS:
            self.notify(with_keys("The page has just changed. Look, then press {approve} again."))
        else:
            self._decide(self._verdicts.approve)

    def action_mark_review(self) -> None:
        """Mark or unmark the selected plan, and go on to the next."""
        plan, case = self._plans.get(self._queue.selected or ""), self._case
        # Keys can come faster than diffs open. The question before the landing lists each plan.
        evidence = (
            case.evidence if case and case.plan == plan else plan and self.live.evidence.get(plan)
        )
        if not (plan and isinstance(evidence, Evidence)):
            self.notify("Its evidence has not been read, so there is nothing to mark.")
            return
        if not self._marked.pop(plan, None):
            self._marked[plan] = evidence
        self._show_queue()
        self._queue.action_down()
        self.update_keys()

    def action_mark_stack(self) -> None:
        for plan in whole_stack(self.live.board.snapshot, self._plan) if self._plan else ():
            if isinstance(evidence := self.live.evidence.get(plan), Evidence):
                self._marked.setdefault(plan, evidence)
        self._show_queue()
        self.update_keys()

    def action_edit_message(self) -> None:
        async def edit(case: ReviewView) -> None:
            await edit_message(self.host, case)
            self._reread()

        self._decide(edit, takes_text=True)

    def action_squash(self) -> None:
        self._decide(self._verdicts.switch_squash)

    def action_probe(self) -> None:
        self._decide(self._verdicts.probe)

    def action_undo_landing(self) -> None:
        from anchor_tui.app.reverting import choose_and_revert

        self.host.attempt(choose_and_revert(self.host))

    def action_needs_work(self) -> None:
        self._decide(partial(send_back, self.host), takes_text=True)

    def action_defer(self) -> None:
        self._decide(self._verdicts.defer, takes_text=True)

    def action_check(self) -> None:
        self._decide(self._verdicts.check)

    def action_critic(self) -> None:
        self._decide(self._verdicts.ask_critic)

    def action_pull_request(self) -> None:
        self._decide(self._verdicts.open_pull_request)

    def action_rework(self) -> None:
        self._decide(self._verdicts.rework)

    def action_promote(self) -> None:
        self.host.attempt(self._verdicts.promote())

    def action_widen(self) -> None:
        self._queue.display = not self._queue.display
        (self._queue if self._queue.display else self._pane).focus()

    def action_leave(self) -> None:
        if self._marked:
            self._unmark()
        else:
            self.host.action_page("board")

    def _unmark(self) -> None:
        self._marked = {}
        self.update("marks")

    def _decide(
        self,
        verdict: Callable[[ReviewView], Coroutine[Any, Any, None]],
        *,
        takes_text: bool = False,
    ) -> None:
        if self._case and self._case.plan.rel == self._queue.selected:
            self.host.attempt(verdict(self._case), takes_text=takes_text)
        else:
            if takes_text:
                self.host.typeahead.ignore_text()
            self.notify("No evidence is on screen, so there is nothing to decide on.")

    def _is_showing(self, plan: Plan | None) -> bool:
        return self.is_active and (plan is None or plan.rel == self._queue.selected)

    def _show_queue(self) -> None:
        live, plans = self.live, self.live.board.snapshot.lane(lanes.REVIEW)
        queue = in_order_of_care((plan, live.evidence.get(plan)) for plan in plans)
        self._plans = {plan.rel: plan for plan, _ in queue}
        # A mark is for the commit that was shown, and for the plan as it read then.
        now = {plan: evidence for plan, evidence in queue if isinstance(evidence, Evidence)}
        self._marked = {
            plan: now.get(plan, then)
            for plan, then in self._marked.items()
            if self._plans.get(plan.rel) == plan and now.get(plan, then).commit == then.commit
        }
        rows: dict[str, list[Span]] = {}
        for plan, evidence in queue:
            text, tone = mark(evidence) if isinstance(evidence, Evidence) else ("?", "warn")
            sign: Span = ("●", "busy") if plan.slug in live.under_way else (text[0], tone)
            title: Span = (one_line(plan.label), "plain")
            if plan in self._marked:
                title = (f"■ {title[0]}", "info")
            rows[plan.rel] = [sign, title, (care_reason(evidence), "muted")]
        self._queue.show_queue(rows, len(self._marked))

    def _follow_selection(self, *, is_unasked: bool = False) -> None:
        plan = self._plans.get(self._queue.selected or "")
        if plan == self._plan:
            return
        if is_unasked and self._plan:
            self._swapped_at = time.monotonic()
        self._plan = plan
        self.host.slug_under_review = plan.slug if plan else None
        self._headline.show([Line([(" Reading the evidence…", "muted")])])
        self._show_text(())
        self._reread()

    def _has_base_moved(self) -> bool:
        """Return whether the commit on screen now has another diff, as after a reset of the trunk.

        A new commit does not replace the one being read. Approving says that the branch has moved.
        """
        if not self._case:
            return False
        shown, now = self._case.evidence, self.live.evidence.get(self._case.plan)
        return isinstance(now, Evidence) and now.commit == shown.commit and now.base != shown.base

    def _reread(self) -> None:
        self.workers.cancel_group(self, "case")
        if self._plan:
            self._read(self._plan)
        else:
            self.update("board")

    @work(group="case")
    async def _read(self, plan: Plan) -> None:
        try:
            read = partial(read_review, self.live.project, plan, self._options, self._case)
            case = await asyncio.to_thread(read)
        except (AnchorError, OSError) as error:
            self._headline.show([Line([(" ✗ The evidence cannot be read", "bad")])])
            self._show_text([Passage(line) for line in explain(error).split("\n")])
        else:
            self._show_case(case)
        self.update_keys()

    def _show_case(self, case: ReviewView) -> None:
        if self._case and self._case.evidence.commit != case.evidence.commit:
            self._swapped_at = time.monotonic()
        self.live.update_evidence(case.plan, case.evidence)
        self._headline.show(case.headline)
        self._show_diff(case)
        self._show_queue()

    def _show_progress(self) -> None:
        under_way = self.live.under_way
        self.update_keys()
        names: dict[str, list[str]] = {}  # Plans that land together share a line.
        for name, news in under_way.items():
            names.setdefault(news, []).append(name)
        lines = []
        for news, group in names.items():
            subject = count(len(group), "plan") if group[1:] else group[0]
            lines.append(Line([(f" ● {subject}: ", "busy"), (news, "plain")]))
        if len(lines) != len(self._progress.lines):
            self._progress.styles.height = len(lines)
            self._show_queue()
        self._progress.show(lines)
        (self._ticker.resume if lines else self._ticker.pause)()
