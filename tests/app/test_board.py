import json
import shutil
import time

import pytest
from rich.cells import cell_len

from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.moves import Mover
from tests.app.driver import LARGE, SMALL, running

both_sizes = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])


@pytest.fixture
def board(box):
    box.plan("drafts/dark.md", title="Dark mode")
    box.plan("bugs/login.md", title="Fix login loop")
    box.plan("features/export.md", title="Export invoices", priority="P1")
    box.plan("features/import.md", title="Bulk import", depends_on="export")
    box.plan("completed/cache.md", title="Cache tokens")
    return box


@both_sizes
async def test_keys_move_from_the_top_ready_card(board, size):
    async with running(board.project, size) as app:
        assert app.selected == "bugs/login.md"
        for key, rel in [
            ("j", "features/export.md"),
            ("down", "features/import.md"),
            ("j", "features/import.md"),
            ("g", "bugs/login.md"),
            ("h", "drafts/dark.md"),
            ("right", "bugs/login.md"),
            ("l", None),
        ]:
            await app.press(key)
            assert app.selected == rel
        await app.press("l", "l", "l")
        await app.see("▌Cache tokens")


@both_sizes
async def test_claim_park_return_and_undo(board, size):
    async with running(board.project, size) as app:
        await app.press("c")
        await app.on("in-progress/login.md")
        await app.see("◆ yours")
        await app.press("p")
        await app.see("Park “Fix login loop”")
        await app.answer("needs the new keys")
        await app.see("1 blocked")
        assert "needs the new keys" in (board.plans / "blocked/login.md").read_text()
        await app.press("P")
        await app.on("blocked/login.md")
        await app.press("b")
        await app.on("bugs/login.md")
        for rel in ("blocked/login.md", "in-progress/login.md", "bugs/login.md"):
            await app.press("u")
            await app.on(rel)
        await app.press("u")
        await app.see("Nothing to undo")
    assert board.lane("bugs") == ["login.md"]
    assert not list((board.plans / ".leases").iterdir())


@both_sizes
async def test_a_new_draft_is_selected_and_made_ready(board, size):
    async with running(board.project, size) as app:
        await app.press("n")
        await app.see("New plan")
        await app.press(*"Quit faster", "ctrl+s")
        await app.on("drafts/quit-faster.local.md")
        await app.press("m")
        await app.see("Move “Quit faster” to")
        await app.press("j", "enter")
        await app.on("bugs/quit-faster.local.md")


async def test_a_refused_key_says_why_and_changes_nothing(board):
    async with running(board.project) as app:
        await app.press("G", "c")
        await app.see("“Bulk import” waits on “Export invoices”. Try e (edit)")
        await app.press("b")
        await app.see("“Bulk import” is ready.")
        await app.press("x")
        await app.see("“Bulk import” is ready.")
        await app.press("l", "r")
        await app.see("No plan is selected")
    assert board.lane("features") == ["export.md", "import.md"]


async def test_the_selection_follows_a_plan_moved_from_outside(board):
    async with running(board.project) as app:
        await app.press("j")
        board.plan("bugs/urgent.md", title="Urgent", priority="P1")
        await app.see("Urgent")
        assert app.selected == "features/export.md"
        (board.plans / "features/export.md").rename(board.plans / "completed/2026-01-02-export.md")
        await app.on("completed/2026-01-02-export.md")
        await app.until(lambda: "waits on" not in app.text)
        (board.plans / "completed/2026-01-02-export.md").unlink()
        await app.on("completed/cache.md")


async def test_the_board_outlives_its_folder(board):
    async with running(board.project) as app:
        shutil.rmtree(board.plans)
        await app.see(".plans/ is gone")
        board.plan("bugs/again.md", title="Back again")
        await app.see("Back again")
        board.plan("bugs/more.md", title="Still watching")
        await app.see("Still watching")
        assert "is gone" not in app.rows[0]


async def test_a_tiny_terminal_says_so_and_loses_nothing(board):
    async with running(board.project, SMALL) as app:
        before = app.selected
        await app.pilot.resize_terminal(20, 5)
        await app.see("Enlarge to 40x16")
        await app.pilot.resize_terminal(*SMALL)
        await app.see("myapp", "1-5 pages")
        assert app.selected == before


@both_sizes
async def test_the_filter_narrows_and_escape_clears(board, size):
    async with running(board.project, size) as app:
        await app.press("slash", *"quiet")
        await app.see("No match")
        app.app.focused.value = "DARK mo"
        await app.on("drafts/dark.md")
        await app.press("enter")
        assert "Fix login loop" not in app.text
        await app.press("escape")
        await app.see("Fix login loop")
        assert app.selected == "drafts/dark.md"


@both_sizes
async def test_details_name_what_a_plan_waits_on_and_unblocks(board, size):
    async with running(board.project, size) as app:
        await app.press("j", "enter")
        await app.see("Unblocks: import", "It works.")
        await app.press("escape", "j", "enter")
        await app.see("Waits on: export (features)")
        await app.press("m")
        await app.see("Move “Bulk import” to")


async def test_a_lease_goes_stale_on_screen_and_is_recovered_from_the_palette(board):
    async with running(board.project) as app:
        Mover(board.project, "gpu-b", ttl=1).take("bugs/login.md")
        await app.see("▲ stale", "gpu-b", "1 needs you")
        await app.from_palette("Recover the stale")
        await app.see("Recovered “Fix login loop”")
    lease = json.loads((board.plans / ".leases/in-progress__login.md.json").read_text())
    assert (lease["agent_id"], lease["origin"]) == (operator_id(), "bugs/login.md")
    assert lease["expires_at"] > time.time()


async def test_taking_a_plan_from_its_holder_needs_a_yes(board):
    async with running(board.project) as app:
        Mover(board.project, "gpu-b").take("bugs/login.md")
        await app.see("gpu-b")
        await app.press("r")
        await app.see("is held by gpu-b. Try b (return)")
        await app.press("b")
        await app.see("Take it away?")
        await app.press("enter", "escape")
        assert board.lane("in-progress") == ["login.md"]
        await app.press("b")
        await app.see("Take it away?", "gpu-b holds “Fix login loop”")
        await app.press("y")
        await app.on("bugs/login.md")


async def test_cards_show_what_cannot_be_understood(board):
    board.plan("bugs/old.md", "# Café".encode("cp1252"))
    board.plan("bugs/ring.md", title="Ring", depends_on="ring")
    async with running(board.project) as app:
        await app.see("! unreadable: not UTF-8", "! dependency cycle: ring")


@pytest.mark.parametrize(
    "title", ["[/", "[b +", "[URL=http://x:8000 A...", "list[int] \\", "修复登录 🎉 e\u0301"]
)
async def test_outside_text_is_shown_as_typed(box, title):
    box.plan("bugs/[b]a.md", title=f"\x1b[2J{title}", goal="&#27;[2J <b>bold</b>", assignee=title)
    async with running(box.project, SMALL) as app:
        await app.see(title)
        assert {cell_len(row) for row in app.rows} == {80}
        await app.press("r")
        await app.see("” is assigned to")
        await app.press("enter")
        await app.see("<b>bold</b>", "─ bugs/[b]a.md")
        assert "\x1b" not in app.text


async def test_the_mouse_selects_opens_and_presses_keys(board):
    async with running(board.project) as app:
        await app.pilot.click(offset=(40, 6))
        await app.on("features/export.md")
        await app.pilot.double_click(offset=(5, 3))
        await app.see("drafts/dark.md")
        await app.press("q")
        await app.pilot.click(offset=(app.rows[-1].index("? help"), 44))
        await app.see("Undo my last move")


async def test_a_long_column_scrolls(box):
    for number in range(100):
        box.plan(f"features/p{number}.md", title=f"Plan number {number}.", age=1000 - number)
    async with running(box.project, SMALL) as app:
        await app.press("pagedown", "G")
        await app.see("▌Plan number 99.", "↑9")
        assert "Plan number 0." not in app.text
