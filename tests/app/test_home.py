"""The home page's panes, and the keys that work alike everywhere."""

import asyncio

import pytest

from anchor_tui.engine.plans.moves import Mover
from anchor_tui.keys.actions import BOARD
from anchor_tui.keys.keymap import actions_in
from anchor_tui.widgets.kanban import share_width
from tests.app.driver import SMALL, running
from tests.support.rig import FIX, WRONG, whole
from tests.support.server import Say

WIDE = (200, 50)
LONG = "Release the reserved stock when a payment times out at the bank, and tell the customer"


def test_columns_that_want_room_get_it_before_empty_ones():
    assert share_width(100, [10, 22, 22], [0, 60, 30]) == [10, 60, 30]
    assert share_width(80, [10, 22, 22], [0, 60, 30]) == [10, 40, 30]
    assert share_width(120, [10, 22, 22], [0, 60, 30]) == [30, 60, 30]


async def test_a_wide_terminal_cuts_no_title_and_the_preview_follows_the_cursor(box):
    box.plan("bugs/a.md", title=LONG, goal="The first goal.")
    box.plan("features/b.md", title="Second", goal="The second goal.", depends_on="a")
    async with running(box.project, WIDE) as app:
        await app.see("The first goal.")
        assert LONG in app.rows[3]
        await app.press("j")
        await app.see("The second goal.", "Waits on “Release the reserved")
        assert "The first goal." not in app.text
        box.plan("features/b.md", title="Second", goal="Edited outside.", depends_on="a")
        await app.see("Edited outside.")


async def test_any_pane_zooms_and_escape_undoes_the_search_first(box):
    box.plan("bugs/a.md", goal="\n\n".join(f"Line {n}." for n in range(30)))
    async with running(box.project, SMALL) as app:
        await app.see("Line 0.")
        assert "Line 8." not in app.text
        await app.press("tab", "tab", "z")
        await app.see("Line 8.", "Esc zoom out")
        await app.press("escape", "tab", "z", "slash", "x", "enter")
        await app.see("No match")
        await app.press("escape")
        await app.see("▌A plan", "Esc zoom out")
        assert "Fleet" not in app.text
        await app.press("z")
        await app.see("Fleet")


async def test_slots_queue_progress_and_tiled_logs_under_the_supervisor(rig):
    (rig.box.plans / "bugs/fix.md").unlink()
    for age, name in enumerate(("quick", "slow1", "slow2", "after")):
        waits = {"depends_on": "slow1"} if name == "after" else {}
        step = (f"Write {name}.txt", f"{name}.txt", f"test -f {name}.txt")
        rig.plan(step, rel=f"features/{name}.md", title=f"The {name} one", age=9 - age, **waits)

    def answer(request):
        if "quick.txt" in request.last:
            return whole("quick.txt", "done\n")
        name = "slow1" if "Write slow1.txt" in request.last else "slow2"
        return Say("x", reasoning=[f"{name} ponders. "] * 20, delay=0.04, hold_after=20)

    rig.serve(answer, slots=4)
    async with running(rig.project, WIDE) as app:
        try:
            await app.press("U")
            await app.see("Supervisor: off")
            await app.press("enter")
            await app.see("1 of 4 done", "2 idle slots", "slow1 ponders", "slow2 ponders")
            queued = next(row for row in app.rows if "○ queued" in row)
            assert "The after one" in queued and "waits on “The slow1 one”" in queued

            def cells():
                row = next(row for row in app.rows if "● mock" in row and "slow2 one" in row)
                return row.partition("slow2 one")[2].split()[:4]

            await app.until(lambda: cells()[3] == "thinking")
            assert cells()[:2] == ["1/1", "1"] and 0 < float(cells()[2]) <= 26
            await app.pilot.resize_terminal(*SMALL)
            await app.see("1 of 4 done", "thinking")
            # The slot under the cursor is the plan that a key acts on.
            await app.press("tab", "slash", *"slow2", "enter", "x")
            await app.see("Stopping “The slow2 one”")
        finally:
            await asyncio.to_thread(rig.box.cli, "up", "stop", code=None)
            for name in ("slow1", "slow2"):
                await asyncio.to_thread(rig.box.cli, "runs", "stop", name, code=None)


async def test_search_reads_plans_text_and_a_key_typed_ahead_acts_on_what_was_found(box):
    box.plan("bugs/first.md", title="First")
    box.plan("features/second.md", title="Second", goal="A KeyError in the Straße parser.")
    async with running(box.project) as app:
        await app.press("slash", *"strasse", "enter", "c")
        await app.on("in-progress/second.md")
    assert box.lane("bugs") == ["first.md"]


async def test_search_narrows_a_choice_and_the_help(box):
    box.plan("bugs/a.md")
    async with running(box.project) as app:
        await app.press("question_mark")
        await app.see("Undo my last move")
        await app.press("slash", *"zoom")
        await app.until(lambda: "Undo my last move" not in app.text)
        await app.see("Zoom the pane")
        await app.press("escape")
        await app.see("Undo my last move")
        await app.press("escape", "m")
        await app.see("Move “A plan” to")
        await app.press("slash", *"finished", "enter", "enter")
        await app.on("completed/a.md")


async def test_marks_work_across_columns_skip_what_cannot_and_undo_together(box):
    box.plan("drafts/draft.md")
    for age, name in enumerate("cba"):
        box.plan(f"features/{name}.md", age=age + 1)
    async with running(box.project) as app:
        await app.press("space", "space", "h", "space")
        await app.see("3 marked")
        await app.press("p")
        await app.see("Park 2 plans")
        await app.answer("later")
        await app.see("Parked 2 plans")
        assert (box.lane("blocked"), box.lane("drafts")) == (["a.md", "b.md"], ["draft.md"])
        await app.until(lambda: "marked" not in app.text)
        await app.press("u")
        await app.see("Undone")
    assert box.lane("features") == ["a.md", "b.md", "c.md"]


async def test_the_selection_follows_across_the_board_runs_and_review(rig):
    rig.serve(FIX, whole("other.py", "KEEP = 2\n"))
    rig.plan(title="Mend add")
    rig.plan(("Two", "other.py", "grep -q 2 other.py"), rel="features/two.md", title="Keep two")
    await asyncio.to_thread(rig.run)
    await asyncio.to_thread(rig.run, "features/two.md")
    async with running(rig.project) as app:
        await app.press("j")
        await app.on("review-needed/two.md")
        await app.press("3")
        await app.see("feature/two")
        await app.press("k")
        await app.see("feature/fix")
        await app.press("2")
        await app.see("Run · Mend add")
        await app.press("k")
        await app.see("Run · Keep two")
        await app.press("3")
        await app.see("feature/two")
        await app.press("1")
        await app.on("review-needed/two.md")
        await app.press("2", "slash", *"mend")
        await app.see("Run · Mend add")


async def test_undo_is_not_offered_once_the_plan_has_moved_on(box):
    box.plan("bugs/a.md")
    async with running(box.project, WIDE) as app:
        await app.press("c")
        await app.see("u undo")
        (box.plans / "completed").mkdir(exist_ok=True)
        (box.plans / "in-progress/a.md").rename(box.plans / "completed/a.md")
        await app.on("completed/a.md")
        await app.until(lambda: "u undo" not in app.rows[-1])


async def test_a_notice_does_not_cover_the_search(box):
    box.plan("bugs/a.md")
    async with running(box.project, SMALL) as app:
        await app.press("x", "slash", *"zebra")
        await app.see("is ready. Try", "zebra")


def _held(rig):
    Mover(rig.project, "gpu-b").take("bugs/fix.md")


def _failed(rig):
    rig.run(code=5)


def _waiting(rig):
    rig.box.plan("drafts/other.md")
    rig.plan(depends_on="other", priority="P1")


STATES = {
    "ready": lambda rig: None,
    "held": _held,
    "failed": _failed,
    "waiting": _waiting,
    "assigned": lambda rig: rig.plan(assignee="ops", priority="P3"),
    "no goal": lambda rig: rig.box.plan("bugs/fix.md", "# Only a title\n"),
}
TRIED = ("run", "claim", "give_back", "stop", "review", "grant", "stronger", "earlier", "later")


@pytest.mark.parametrize("state", STATES)
async def test_a_key_that_is_not_offered_is_refused_by_title_with_a_next_key(rig, state):
    rig.serve(WRONG)
    await asyncio.to_thread(STATES[state], rig)
    async with running(rig.project, WIDE) as app:
        page, plan = app.app.screen, app.app.live.board.find("fix")
        app.app.go_to_plan(plan)
        await app.on(plan.rel)
        offered = {action.name for action in page.offered()}
        expected = {
            "ready": {"run", "claim"},
            "held": {"give_back"},
            "failed": {"run", "give_back"},
            "waiting": set(),
            "assigned": {"claim"},
            "no goal": set(),
        }
        assert offered & set(TRIED) == expected[state]
        for action in actions_in(BOARD):
            if action.name in set(TRIED) - offered:
                await app.press(action.keys.split()[0])
                await app.see(f"{plan.titled} ", ". Try ")
        assert app.app.live.board.find("fix").rel == plan.rel
