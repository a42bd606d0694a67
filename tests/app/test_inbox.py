import asyncio
import time

import pytest
from textual.events import Paste

from anchor_tui.app import absence
from anchor_tui.app.screens import inbox
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.supervisor.absence import last_visit, record_visit
from tests.app.driver import SMALL, running
from tests.support.rig import CHECK, FIX, WRONG, whole
from tests.support.server import Hang, closed_url

FAILED = "The run failed: `make` failed with exit code 2\nno rule for all"


def fail(box, slug, note=FAILED, lane="blocked"):
    box.plan(f"bugs/{slug}.md", title=slug.title())
    Mover(box.project, "bot").park(f"bugs/{slug}.md", lane, note)


def use(project, steps, size=SMALL):
    async def drive():
        async with running(project, size) as app:
            await steps(app)

    asyncio.run(drive())


async def delivered(app, rig, *names):
    await app.until(lambda: rig.box.lane("review-needed") == list(names))
    await app.until(lambda: not app.app.live.title_facts.running)


def test_the_error_is_one_key_away_and_advice_keeps_its_lines(rig):
    rig.plan(check=f"echo not a sum; {CHECK}", title="Mend the sum")
    server = rig.serve(f"I multiply.\n{WRONG}")
    rig.run(code=5)
    server.replies = [FIX]

    async def steps(app):
        await app.press("!")
        await app.see("✗ failed", "Mend the sum", "│ not a sum", "mock-model on mock twice")
        await app.see("I multiply.", "r retry", "a advise")
        assert "M stronger" not in app.text and "A allow" not in app.text
        await app.press("tab", "G")
        await app.see("+    return a * b")
        await app.press("M")
        await app.see("No model stronger than mock", "Press a")
        await app.press("a")
        await app.see("Advice for “Mend the sum”")
        app.app.post_message(Paste("Use a plus.\nKeep the name."))
        await app.see("Keep the name.")
        await app.press("ctrl+j", "o", "k", "enter")
        await delivered(app, rig, "fix.md")
        await app.see("Inbox", "✓ verified", "Enter review")

    use(rig.project, steps)
    prompt = server.requests[-1].prompt
    assert "Advice: Use a plus.\n" in prompt and "Keep the name.\nok" in prompt


def test_a_stronger_model_is_chosen_and_then_its_files_are_allowed(rig):
    servers = rig.fleet(
        ("small", "executor", [WRONG]),
        ("big", "reasoner", [WRONG]),
        ("huge", "frontier", [whole("other.py", "KEEP = 2\n", "") + FIX]),
        roles={"executor": ["executor"], "critic": []},
    )
    rig.run(code=5)

    async def steps(app):
        await app.press("!")
        await app.see("M stronger")
        await app.press("M")
        await app.see("big   reasoner", "huge  frontier")
        await app.press("j", "enter")
        await app.see("A allow the files", "outside the plan's scope: other.py")
        await app.until(lambda: "M stronger" not in app.text)
        await app.until(lambda: not app.app.live.title_facts.running)
        await asyncio.sleep(inbox.REACTION_SECONDS)
        await app.press("A")
        await delivered(app, rig, "fix.md")

    use(rig.project, steps)
    assert rig.delivered() == ["calc.py", "other.py"] and not servers["big"].requests


def test_marked_plans_are_retried_and_a_stopped_one_resumes(rig):
    server = rig.serve(Hang())
    run = rig.start()
    rig._stop(run)
    server.replies = [FIX]
    for slug in ("one", "two"):
        rig.plan(rel=f"bugs/{slug}.md")
        Mover(rig.project, "bot").park(f"bugs/{slug}.md", "blocked", FAILED)

    async def steps(app):
        await app.press("!")
        await app.see("2 failed, 1 stopped")
        await app.press("j", "space", "space")
        await app.see("r retry 2")
        await app.press("r")
        await delivered(app, rig, "fix.md", "two.md")

    use(rig.project, steps)
    assert rig.box.lane("blocked") == ["one.md"]


async def test_a_key_never_acts_on_the_item_that_slid_under_it(box, monkeypatch):
    monkeypatch.setattr(inbox, "REACTION_SECONDS", 60)
    for slug in ("one", "two"):
        fail(box, slug)
    async with running(box.project, SMALL) as app:
        await app.press("!")
        await app.see("2 failed", "no rule for all", "No try is on record")
        Mover(box.project, "bot").give_back("blocked/one.md")
        await app.see("1 failed")
        await app.press("r")
        await app.see("The list has just changed")
    assert box.lane("blocked") == ["two.md"]


async def test_a_refused_answer_is_not_lost(box):
    fail(box, "one", "Red or blue?", "ambiguous")
    async with running(box.project, SMALL) as app:
        await app.press("!")
        await app.see("a answer")
        await app.press("a")
        await app.see("Answer “One”")
        (box.plans / "ambiguous/one.md").unlink()
        await app.press(*"Teal", "enter")
        await app.see("no longer there", "Teal")


async def test_the_worst_comes_first_and_an_outage_leads_to_the_fleet(rig):
    box = rig.box
    rig.fleet(("gpu-c", "executor", closed_url()))
    box.plan("review-needed/done.md")
    box.plan("in-progress/left.md")
    fail(box, "keys", "later")
    fail(box, "asks", "Why?", "ambiguous")
    fail(box, "broke")
    async with running(box.project) as app:
        await app.press("!")
        await app.see("▼ down")
        states = ["✗ failed", "? question", "▲ stale", "▼ down", "■ blocked", "? no branch"]
        assert sorted(states, key=app.text.index) == states
        await app.press("j", "j", "j")
        await app.see("gpu-c is down since")
        await app.press("enter")
        await app.until(lambda: app.app.current_mode == "fleet")


async def test_the_banner_tells_of_the_night_until_the_inbox_is_opened(rig):
    box = rig.box
    fail(box, "old")
    async with running(box.project, SMALL) as app:
        await app.until(lambda: last_visit(box.project, "left"))
        await app.press("j")
        assert "Since you left" not in app.text
    assert last_visit(box.project, "left") == app.app.last_key_at
    fail(box, "fresh")
    box.plan("review-needed/done.md")
    rig.fleet(("gpu-c", "executor", closed_url()))
    news = "Since you left: 1 delivered, 1 failed, gpu-c down since"
    for _ in range(2):  # Neither `status` nor other keys count as having read it.
        assert (await asyncio.to_thread(box.cli, "status")).stdout.startswith(news)
        async with running(box.project, SMALL) as app:
            await app.see(news, "Press !")
            await app.press("j")
    async with running(box.project, SMALL) as app:
        await app.see(news)
        await app.press("!")
        await app.see("3 new")
        assert ["new" in row for row in app.rows if "✗ failed" in row] == [False, True]
        await app.press("escape")
        await app.until(lambda: "Since you left" not in app.text)
    assert (await asyncio.to_thread(box.json, "status"))["since_you_left"] is None


async def test_an_app_left_open_tells_of_it_too_and_writes_only_after_a_key(box, monkeypatch):
    monkeypatch.setattr(absence, "LOOK_SECONDS", 0.02)
    record_visit(box.project, "left", time.time())
    async with running(box.project, SMALL) as app:
        await app.press("j")
        await app.until(lambda: last_visit(box.project, "left") == app.app.last_key_at)
        fail(box, "one")
        await app.see("✗ 1 failed")
        assert "Since you left" not in app.text
        monkeypatch.setattr(absence, "AWAY_SECONDS", 0)
        await app.see("Since you left: 1 failed.")
        assert last_visit(box.project, "left") == app.app.last_key_at


@pytest.mark.parametrize("text", ["", "nan", "1e30", "soon"])
def test_a_damaged_time_of_leaving_counts_as_none(box, text, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    record_visit(box.project, "left", time.time())
    next((tmp_path / "state").rglob("*.left")).write_text(text)
    assert last_visit(box.project, "left") is None
