"""What is drawn is true, whole and in no one's way."""

import asyncio

import pytest

from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.styles.themes import DARK
from anchor_tui.widgets.markdown import markdown_rows
from tests.app.driver import SMALL, running
from tests.support.rig import FIX


@pytest.mark.parametrize(
    "typed",
    [
        "inflection/__init__.py and _private_ and a_b_c",
        "f(*args, **kwargs) calls g(*args, **kwargs)",
        "**/*.py and src/**/a/**/b, 2**8**2, a*b*c",
        r"<T> &amp; \d+\.py, C:\\*, ~~x~~, table[i](x), <a@b.c> <!-- to the model -->",
    ],
)
def test_markdown_keeps_every_character_of_plain_text(typed):
    assert [row.text.rstrip() for row in markdown_rows(typed, DARK, 100)] == [typed]


def test_a_bar_in_a_command_does_not_end_its_cell():
    table = "| Task | Verify by |\n|---|---|\n| Do | `a | b \\| c || d` |\n"
    rows = [row.text for row in markdown_rows(f"{table}```\n| `x | y` |\n```", DARK, 100)]
    assert all(typed in "".join(rows) for typed in ("a | b | c || d", "| `x | y` |"))


async def test_a_comment_is_not_a_fields_value(box):
    box.plan("bugs/a.md", preferred_models="<!-- small or mid -->")
    async with running(box.project, SMALL) as app:
        await app.press("enter")
        await app.see("Preferred models: not set")


async def test_a_notice_replaces_the_last_but_no_error_and_spares_a_dialogs_keys(box):
    def rows_with(words):
        return [y for y, row in enumerate(app.rows) if words in row]

    box.plan("bugs/a.md")
    async with running(box.project, SMALL) as app:
        for text in ("It broke", "It broke", "Old news", "New news"):
            app.app.notify(text, severity="error" if "broke" in text else "information", timeout=99)
        await app.until(lambda: (rows_with("It broke"), rows_with(" news")) == ([21], [22]))
        assert "New news" in app.rows[22]
        await app.press("enter")
        await app.until(lambda: rows_with("Esc back") and rows_with("New news") == [1])
        await app.until(lambda: rows_with("─ bugs/a.md") == [2])
        await app.press("escape", "p")
        await app.until(lambda: rows_with("Esc cancel") and rows_with("New news") == [1])
        await app.press("escape")
        await app.until(lambda: rows_with("New news") == [22])


async def test_no_color_keeps_the_terminals_colours_and_marks_the_selection(box, monkeypatch):
    def text_in(look):
        parts = [part for row in app.app.screen._compositor.render_strips() for part in row]
        styles = [part.style for part in parts if part.style]
        assert all(c is None or c.is_default for s in styles for c in (s.color, s.bgcolor))
        return "".join(part.text for part in parts if part.style and getattr(part.style, look))

    monkeypatch.setenv("NO_COLOR", "1")
    box.plan("bugs/a.md", title="Chosen")
    async with running(box.project, SMALL) as app:
        await app.until(lambda: "Chosen" in text_in("reverse"))
        await app.press("m")
        await app.until(lambda: "Ready" in text_in("underline"))


async def test_a_card_has_no_verdict_until_its_evidence_is_read(rig):
    box = rig.box
    rig.serve(FIX)
    await asyncio.to_thread(rig.run)
    (box.plans / "review-needed/fix.md").rename(box.plans / "in-progress/fix.md")
    async with running(box.project) as app:
        await app.until(lambda: app.app.live.runs.by_plan)
        (box.plans / "in-progress/fix.md").rename(box.plans / "review-needed/fix.md")
        board, kanban = Board(take_snapshot(box.project)), app.app.screen.kanban
        kanban.show(board)
        assert kanban._status(board.snapshot.plan("review-needed/fix.md")) == []
        await app.see("✓ verified")
