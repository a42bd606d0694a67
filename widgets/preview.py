"""The home page's summary of the plan under the cursor."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.content import Content

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.drafts import without_hints
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.text import one_line
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import BLANK, Line, ScrollingLines, Span, wrapped

if TYPE_CHECKING:
    from anchor_tui.engine.plans.body import PlanBody

_MOST_CHARACTERS = 4000  # of any one part; the details have the rest
_MOST_ITEMS = 30

_Paragraph = tuple[str, Tone, str]  # with its indent


class Preview(ScrollingLines):
    """What the board knows shows at once. The plan's file is read in the background."""

    def __init__(self) -> None:
        super().__init__("Plan")
        self._card: Card | None = None
        self._status: Sequence[Span] = ()
        self._facts: list[_Paragraph] = []
        self._body: list[_Paragraph] = []
        self._laid_out: tuple[object, list[Line]] = (None, [])

    def show_hint(self, hint: str) -> None:
        self._card, self._status, self._body = None, (), []
        self._facts = [(hint, "muted", "")]
        self._retitle("Plan")
        self.redraw()

    def show_card(
        self, board: Board, card: Card, status: Sequence[Span], evidence: object = None
    ) -> None:
        before, self._card, self._status = self._card, card, status
        self._facts = _facts(board, card, evidence if isinstance(evidence, Evidence) else None)
        if not before or before.plan.name != card.plan.name:
            self._body = []
            self.scroll_home(animate=False, immediate=True)
        if not before or before.plan is not card.plan:
            self._retitle(card.plan.rel)
            self.run_worker(self._read(board, card), group="preview", exclusive=True)
        self.redraw()

    def rows(self) -> list[Line]:
        width = self.size.width
        if self._laid_out[0] != (parts := (width, self._facts, self._body)):
            paragraphs = (*self._facts, *self._body)
            rows = [row for one in paragraphs for row in _wrap(one, width)]
            self._laid_out = parts, rows
        if self._card is None:
            return self._laid_out[1]
        title = wrapped(one_line(self._card.plan.label)[:300], width, "strong")
        # A parked plan's reason and a problem follow in full.
        is_repeated = self._card.plan.parked_for or self._card.problems or self._card.unmet
        return [*title, *([] if is_repeated else [Line(self._status)]), *self._laid_out[1]]

    def _retitle(self, title: str) -> None:
        self.border_title = Content(one_line(title))

    async def _read(self, board: Board, card: Card) -> None:
        def read() -> list[_Paragraph]:
            from anchor_tui.engine.plans.body import read_body

            return _body(read_body(without_hints(board.snapshot.text(card.plan))), card.plan.label)

        with contextlib.suppress(AnchorError, OSError):  # The card says why, or is about to go.
            self._body = await asyncio.to_thread(read)
            self.redraw()


def _wrap(paragraph: _Paragraph, width: int) -> list[Line]:
    text, tone, indent = paragraph
    return wrapped(text[:_MOST_CHARACTERS], width, tone, indent) if text else [BLANK]


def _facts(board: Board, card: Card, evidence: Evidence | None) -> list[_Paragraph]:
    plan = card.plan
    found: list[_Paragraph] = [(f"! {problem}", "bad", "") for problem in card.problems]
    if plan.failure:
        found.append((f"✗ Failed: {plan.failure}", "bad", ""))
    elif plan.parked_for:
        found.append((plan.parked_for, "warn", ""))
    if card.unmet:
        verb = "Stands" if card.is_stacked else "Waits"
        found.append((f"{verb} on {', '.join(map(board.title_of, card.unmet))}", "warn", ""))
    if evidence:
        found += [(f"▲ {concern.text}", "warn", "") for concern in evidence.findings]
        files = evidence.files[:_MOST_ITEMS]
        found += [(f"{f.path} +{f.added:,} −{f.removed:,}", "info", "") for f in files]
    return found


def _body(work: "PlanBody", title: str) -> list[_Paragraph]:
    gap: _Paragraph = ("", "plain", "")
    found: list[_Paragraph] = []
    if (goal := work.goal.strip()) and goal != title:
        found += [gap, (goal, "plain", "")]
    steps: list[_Paragraph] = []
    for step in work.steps[:_MOST_ITEMS]:
        if len(work.steps) > 1:
            steps.append(
                (f"{'✓' if step.done else f'{step.label}.'} {one_line(step.task)}", "plain", "")
            )
        indent = "   " if len(work.steps) > 1 else ""
        if step.touches:
            steps.append((", ".join(step.touches), "muted", indent))
        if step.check:
            steps.append((f"$ {step.check}", "info", indent))
    checks = {step.check for step in work.steps}
    steps += [(f"$ {check}", "info", "") for check in work.final_checks if check not in checks]
    return [*found, gap, *steps] if steps else found
