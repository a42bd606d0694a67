import pytest
from textual.events import Paste

from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from tests.app.driver import SMALL, running
from tests.engine.plans.test_form import HAND_WRITTEN, ISSUE
from tests.support.rig import FIX


async def open_form(app, key="n"):
    await app.press(key)
    await app.see("Ctrl+S", "Depends on")


def paste(app, text):
    app.app.post_message(Paste(text))


@pytest.mark.parametrize("size", [SMALL, (200, 50)], ids=["80x24", "200x50"])
async def test_every_field_is_filled_in_by_keys(box, size):
    box.write("src/totals.py", "")
    box.plan("features/model.md", title="Invoice model")
    box.plan("features/other.md", title="Something else")
    box.commit()
    async with running(box.project, size) as app:
        await open_form(app)
        await app.see("Ctrl+G make ready", "Ctrl+R save and run", "Esc cancel", "Ctrl+O")
        paste(app, ISSUE.replace("\n", "\r\n") + "\x1b[2J")
        await app.press("tab", *"tot")
        await app.see("src/totals.py")
        await app.press("tab", *"n.py ", "tab", *"make", "tab", *"inv", "enter")
        await app.see("“Invoice model”", "new to git: n.py")
        await app.press("tab", "left", "down", "b", "ctrl+g")
        await app.on("bugs/totals-are-wrong.local.md")
        await open_form(app, "e")
        assert app.app.focused.text == ISSUE
    plan = Snapshot(box.project).resolve("totals-are-wrong")
    assert (plan.header.priority, plan.header.depends_on) == ("P1", ("model",))
    [step] = read_body((box.plans / plan.rel).read_text()).steps
    assert (step.touches, step.check) == (("src/totals.py", "n.py"), "make")


async def test_text_and_one_key_run_a_plan(rig):
    rig.serve(FIX)
    async with running(rig.project, SMALL) as app:
        await app.press("n", *"Mend calc.py", "ctrl+r")
        await app.until(lambda: rig.box.lane("review-needed") == ["mend-calc-py.local.md"], 60)


async def test_a_refusal_stays_in_the_form_and_esc_asks(box):
    async with running(box.project, SMALL) as app:
        await app.press("n", *"Hi", "tab", *"../x", "tab", "ctrl+s")
        await app.see("../x is not inside the project")
        at = next(n for n, row in enumerate(app.rows) if "Files" in row)
        assert "not inside" in app.rows[at + 1]
        await app.press("escape")
        await app.see("Throw it away?")
        await app.press("escape", "ctrl+u", "ctrl+s")
        await app.on("drafts/hi.local.md")
        await app.press("n", "x", "escape", "y")
        await app.until(lambda: len(app.app.screen_stack) == 1)
    assert box.lane("drafts") == ["hi.local.md"]


async def test_a_hand_written_plan_is_edited_though_it_was_claimed_meanwhile(box):
    box.plan("features/export.md", HAND_WRITTEN)
    async with running(box.project, SMALL) as app:
        await open_form(app, "e")
        await app.see("each step has its own", "kept: 2 steps, Risks")
        await app.press("ctrl+s")
        await app.see("Nothing was changed")
        await open_form(app, "e")
        Mover(box.project, "worker").take("features/export.md")
        await app.press("end", "!", "ctrl+s")
        await app.see("Saved “Export invoices!”")
    wanted = HAND_WRITTEN.replace("Export invoices", "Export invoices!")
    assert (box.plans / "in-progress/export.md").read_text() == wanted


async def test_a_private_plan_is_shared_only_when_the_person_agrees(box):
    box.plan("features/a.local.md")
    async with running(box.project, SMALL) as app:
        await open_form(app, "e")
        await app.press("shift+tab", "s", "ctrl+s")
        await app.see("Share this plan?")
        await app.press("escape")
        assert box.lane("features") == ["a.local.md"]
        await app.press("ctrl+s", "y")
        await app.on("features/a.md")
        box.commit()
        await open_form(app, "e")
        await app.press("shift+tab", "p", "ctrl+s")
        await app.see("history keeps it")
        await app.on("features/a.local.md")


async def test_an_imported_drafts_commands_are_shown_before_it_is_made_ready(box):
    box.cli("plan", "import", "-", stdin="# Theirs\n## Goal\nX\n## Done when\n- `make x` passes\n")
    async with running(box.project, SMALL) as app:
        await app.press("h")
        await open_form(app, "e")
        await app.press("ctrl+r")
        await app.see("$ make x")
        await app.press("escape")
        await app.until(lambda: len(app.app.screen_stack) == 1)
    assert box.lane("drafts") == ["theirs.local.md"]


async def test_keys_change_order_and_priority_and_the_selection_follows(box):
    for age, slug in enumerate("dcba", 1):
        box.plan(f"features/{slug}.md", title=slug.upper(), age=age, priority=f"P{1 + (age < 4)}")

    def order():
        return "".join(plan.slug for plan in app.app.live.board.columns["Ready"])

    async with running(box.project, SMALL) as app:
        await app.press("G", "K", "K", "K")
        await app.see("“D” is now before “A”, with priority P1")
        assert (order(), app.selected) == ("dabc", "features/d.md")
        await app.press("-", "-", "-")
        await app.see("“D” is P3 already")
        assert (order(), app.selected) == ("abcd", "features/d.md")
