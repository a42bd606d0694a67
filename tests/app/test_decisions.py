import pytest

from anchor_tui.engine.plans.moves import Mover
from tests.app.driver import SMALL, Driver, has_read_everything, make_app, running

QUESTION = "Follow the system theme, or add a [b]switch[/b] to the settings page, or offer both?"


@pytest.fixture
def scene(box):
    box.plan("bugs/dark.md", title="Dark mode", age=9)
    box.plan("features/sso.md", title="Single sign-on", age=8)
    box.plan("features/export.md", title="Export invoices", age=7)
    box.plan("features/mail.md", title="Mail invoices", depends_on="export", age=6)
    box.plan("in-progress/limits.md", title="Rate limits", age=5)
    box.plan("review-needed/rename.md", title="Rename config", age=4)
    mover = Mover(box.project, "bot")
    mover.park("bugs/dark.md", "ambiguous", QUESTION)
    mover.park("features/sso.md", "blocked", "The run failed: `pytest -q` failed with exit code 1")
    return box


async def test_the_inbox_answers_a_question_and_goes_to_a_hidden_card(scene):
    async with running(scene.project, SMALL) as app:
        await app.see("1 failed", "3 need you")
        await app.press("4", "exclamation_mark")
        await app.see("✗ failed", "? question", "▲ stale", "● delivered")
        await app.press("j")
        await app.see("offer both?", "a answer")
        await app.press("a")
        await app.see("Answer “Dark mode”", "[b]switch[/b]")
        await app.press(*"A switch", "enter")
        await app.see("Ready again: “Dark mode”", "r resume")
        await app.press("escape")
        await app.on("bugs/dark.md")
        await app.see("2 need you")
        await app.press("exclamation_mark")
        await app.see("Enter card")
        await app.press("enter")
        await app.on("blocked/sso.md")
        await app.see("✗ `pytest -q`")
        await app.press("exclamation_mark")
        await app.see("Enter card")
        await app.press("G", "enter")
        await app.until(lambda: app.app.current_mode == "review")
    assert "Answer: A switch" in (scene.plans / "bugs/dark.md").read_text()


async def test_discard_undo_and_restore(scene):
    async with running(scene.project) as app:
        for way_back in (["u"], ["D", "enter"]):
            await app.on("features/export.md")
            await app.press("d")
            await app.see("go on waiting: “")
            await app.answer("Not this year")
            await app.see("! discarded: export")
            for key in way_back:
                await app.press(key)
                await app.see("Not this year" if key == "D" else "waits on “")
        await app.on("features/export.md")


async def test_prompt_deliver_escalate_and_unblock(scene):
    async with running(scene.project) as app:
        await app.press("y")
        await app.until(lambda: "plan deliver export" in app.app.clipboard)
        await app.press("c")
        await app.on("in-progress/export.md")
        await app.from_palette("Deliver my work")
        await app.see("What did you do?")
        await app.answer("All of it")
        await app.on("review-needed/export.md")
        await app.press("P", "h", "h", "h")
        await app.on("features/mail.md")
        await app.from_palette("Escalate: ask")
        await app.see("What is unclear?")
        await app.answer("Which server?")
        await app.see("? Which server?")
        await app.from_palette("Unblock: file")
        await app.see("What must be done?")
        await app.answer("Rent a server")
        await app.on("drafts/rent-a-server.md")
    assert "rent-a-server, export" in (scene.plans / "ambiguous/mail.md").read_text()


async def test_only_a_new_item_rings_and_only_an_allowed_command_runs(scene):
    scene.write(".anchor/tui.yaml", 'notify: echo "$ANCHOR_NEED_SLUG" >> told')
    told, mover, bells = scene.root / "told", Mover(scene.project, "bot"), []
    async with running(scene.project) as app:
        app.app.bell = lambda: bells.append(1)
        await app.see("Allow this command?", ">> told")
        await app.press("escape")
        mover.park("features/export.md", "ambiguous", "CSV?")
        await app.see("was not run")
        assert (bells, told.exists()) == ([1], False)
        await app.from_palette("notify command")
        await app.see("Allow this command?")
        await app.press("y")
        await app.until(lambda: not app.app.alerts.awaits_consent)
        mover.park("features/mail.md", "blocked", "later")
        await app.until(lambda: told.exists() and told.read_text() == "mail\n")
        scene.write(".anchor/tui.yaml", "notify: rm told")
        scene.plan("review-needed/late.md")
        await app.until(lambda: app.app.alerts.awaits_consent)
    assert (bells, told.read_text()) == ([1, 1, 1], "mail\n")


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param({"exclamation_mark": "No try is on record"}, id="list"),
        pytest.param(
            {"exclamation_mark": "No try", "j": "offer both?", "a": "Your answer"}, id="answer"
        ),
    ],
)
def test_looks(scene, snap_compare, steps):
    async def drive(pilot):
        app = Driver(pilot)
        await app.until(lambda: has_read_everything(app.app))
        for key, shown in steps.items():
            await app.press(key)
            await app.see(shown)

    assert snap_compare(make_app(scene.project), terminal_size=SMALL, run_before=drive)
