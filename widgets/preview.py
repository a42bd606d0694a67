"""The home page's summary of the plan under the cursor."""

import asyncio
from typing import TYPE_CHECKING

from rich.cells import cell_len
from textual import work
from textual.content import Content

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.failures import failure_note, noted_output
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.text import one_line
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import BLANK, Line, ScrollingLines, Span, wrapped
from anchor_tui.widgets.painting import after_paint

if TYPE_CHECKING:
    from anchor_tui.engine.plans.body import PlanBody
    from anchor_tui.engine.review.evidence import Evidence

_MOST_CHARACTERS = 4000  # of any one part; the details have the rest
_MOST_ITEMS = 30
_PAUSE_SECONDS = 0.02  # so that a held key does not repaint it for every card

_Paragraph = tuple[str, Tone, str]  # with its indent


class Preview(ScrollingLines):
    """It changes a moment after the cursor has stopped, once the plan's file has been read."""

    def __init__(self) -> None:
        super().__init__("Plan")
        self._wanted: Plan | None = None
        self._shown: Plan | None = None
        self._head: tuple[list[Span], list[_Paragraph]] = [], []  # the status, and further facts
        self._body: list[_Paragraph] = []
        self._laid_out: tuple[object, list[Line]] = None, []

    def show_hint(self, hint: str) -> None:
        self._wanted, self._head = None, ([], [(hint, "muted", "")])
        self._show(None, [])

    def show_card(
        self,
        board: Board,
        card: Card,
        status: list[Span],
        evidence: "Evidence | AnchorError | None",
    ) -> None:
        facts = _facts(board, card, None if isinstance(evidence, AnchorError) else evidence)
        # A parked plan's reason, a problem and a wait follow in full.
        is_repeated = card.plan.parked_for or card.problems or (card.unmet and not card.is_stacked)
        self._head = [] if is_repeated else status, facts
        if card.plan is not self._wanted:
            self._wanted = card.plan
            # Not the board itself: a finished worker keeps its arguments until it is collected.
            self._read(board.snapshot.path(card.plan), card.plan)
        elif self._wanted is self._shown:
            self.redraw()

    def rows(self) -> list[Line]:
        width, (status, facts) = self.size.width, self._head
        if self._laid_out[0] != (parts := (width, facts, self._body)):
            rows = [row for paragraph in (*facts, *self._body) for row in _wrap(paragraph, width)]
            self._laid_out = parts, rows
        label = one_line(self._shown.label)[:300] if self._shown else ""
        title = (
            wrapped(label, width, "strong") if cell_len(label) > width - 4 else []
        )  # in the border
        return [*title, *([Line(status)] if status else []), *self._laid_out[1]]

    @work(group="preview", exclusive=True)
    async def _read(self, path: str, plan: Plan) -> None:
        def read() -> list[_Paragraph]:
            from anchor_tui.engine.plans.body import read_body
            from anchor_tui.engine.plans.drafts import without_hints
            from anchor_tui.engine.runs.failure import Failure

            try:
                text = "" if plan.header.unreadable else without_hints(read_text(path))
                lines = Failure("", noted_output(text)).key_lines if plan.failure else []
                error: list[_Paragraph] = [(line, "plain", "  ") for line in lines]
                return [*error, *_body(read_body(text), plan.label)]
            except (AnchorError, OSError):  # The card says why, or is about to go.
                return []

        await after_paint(self.screen)  # The first read has slow imports.
        await asyncio.sleep(_PAUSE_SECONDS)
        body = await asyncio.to_thread(read)
        if plan is self._wanted:
            self._show(plan, body)

    def _show(self, plan: Plan | None, body: list[_Paragraph]) -> None:
        before, self._shown, self._body = self._shown, plan, body
        if (before and before.label) != (plan and plan.label):
            self.border_title = Content(one_line(plan.label) if plan else "Plan")
            self.scroll_home(animate=False, immediate=True)
        self.redraw()


def _wrap(paragraph: _Paragraph, width: int) -> list[Line]:
    text, tone, indent = paragraph
    return wrapped(text[:_MOST_CHARACTERS], width, tone, indent) if text else [BLANK]


def _facts(board: Board, card: Card, evidence: "Evidence | None") -> list[_Paragraph]:
    plan = card.plan
    found: list[_Paragraph] = [(f"! {problem}", "bad", "") for problem in card.problems]
    if plan.failure:
        found.append((f"✗ Failed: {failure_note(plan).cause}", "bad", ""))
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


def _body(body: "PlanBody", title: str) -> list[_Paragraph]:
    from anchor_tui.engine.plans.body_edits import unquoted  # after the first frame

    gap: _Paragraph = ("", "plain", "")
    found: list[_Paragraph] = []
    if goal := f"{unquoted(body.goal.strip())}\n".removeprefix(f"{title}\n").strip():
        found += [gap, (goal, "plain", "")]
    steps: list[_Paragraph] = []
    for step in body.steps[:_MOST_ITEMS]:
        if len(body.steps) > 1:
            steps.append(
                (f"{'✓' if step.done else f'{step.label}.'} {one_line(step.task)}", "plain", "")
            )
        indent = "   " if len(body.steps) > 1 else ""
        if step.touches:
            steps.append((", ".join(step.touches), "muted", indent))
        if step.check:
            steps.append((f"$ {step.check}", "info", indent))
    checks = {step.check for step in body.steps}
    steps += [(f"$ {check}", "info", "") for check in body.final_checks if check not in checks]
    return [*found, gap, *steps] if steps else found
