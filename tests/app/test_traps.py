"""Keys do what the screen led the operator to expect."""

import asyncio
import time

from textual.screen import Screen

from tests.app.driver import running
from tests.support.projects import wait_until
from tests.support.rig import FIX, WRONG
from tests.support.server import ModelServer, Say
from tests.support.terminal import Terminal


def test_text_after_a_refused_key_does_nothing(box):
    box.plan("bugs/first.md", title="First")
    with Terminal(box.root) as terminal:
        terminal.wait_for("First")
        terminal.type("Nidea\r")
        terminal.wait_for("This needs a model")
        terminal.type("N")
        for letter in "a nice idea\r":  # as a person types, without looking
            time.sleep(0.1)
            terminal.type(letter)
        terminal.type("/zzz")
        terminal.wait_for("zzz")
    assert (box.lane("bugs"), box.lane("drafts")) == (["first.md"], [])


async def test_marked_drafts_are_discarded_and_restored_together(box):
    for age, name in enumerate("cba"):
        box.plan(f"drafts/{name}.md", age=age + 1)
    async with running(box.project) as app:
        await app.see("Drafts 3")
        await app.press("h")
        await app.on("drafts/a.md")
        await app.press("space", "space", "d")
        await app.see("Discard 2 plans")
        await app.answer("Not needed")
        await app.see("Discarded 2 plans")
        assert box.lane("drafts") == ["c.md"]
        await app.press("u")
        await app.see("Undone")
    assert box.lane("drafts") == ["a.md", "b.md", "c.md"]


async def test_a_refusal_goes_with_the_next_success_or_page(box):
    box.plan("bugs/a.md")
    async with running(box.project) as app:
        await app.on("bugs/a.md")
        for key in ("2", "c"):
            await app.press("1", "x")
            await app.see("is ready. Try")
            await app.press(key)
            await app.until(lambda: "is ready. Try" not in app.text, seconds=5)


async def test_the_death_of_an_endpoint_is_told(box):
    server = ModelServer().__enter__()
    box.write(".anchor/endpoints.yaml", server.registry())
    async with running(box.project) as app:
        await app.press("4")
        await app.see("● up")
        server.__exit__()
        await app.see("mock is down: connection", "○ down")


async def test_the_runs_page_opens_on_a_failed_cards_run_and_retries_it(rig):
    server = rig.serve(WRONG)
    await asyncio.to_thread(rig.run, code=5)
    server.replies = [FIX]
    rig.plan(rel="bugs/other.md")
    await asyncio.to_thread(rig.run, "bugs/other.md")
    async with running(rig.project) as app:
        await app.see("1 failed")
        await app.press("P", "slash", *"fix", "enter")
        await app.on("blocked/fix.md")
        await app.press("2")
        await app.see("plan moved to blocked/fix.md")
        await app.press("r")
        await app.until(lambda: rig.box.lane("review-needed") == ["fix.md", "other.md"])


async def test_a_delivery_does_not_pass_for_the_plan_under_review(rig):
    rig.serve(FIX)
    await asyncio.to_thread(rig.run)
    rig.plan(rel="bugs/other.md")
    async with running(rig.project) as app:
        await app.press("3")
        await app.see("feature/fix")
        rig.start("bugs/other.md")
        await app.see("Still showing “A plan”. Also in the queue: “A plan” is delivered")


async def test_a_run_that_waits_for_a_slot_is_queued_and_tokens_count_as_they_come(rig):
    server = rig.serve(Say(["word "] * 60, hold_after=50))
    rig.plan(rel="bugs/other.md")
    rig.start()
    wait_until(lambda: server.active)
    rig.start("bugs/other.md")
    async with running(rig.project) as app:
        await app.see("1 running, 1 queued", "waits for a slot")
        await app.press("2")
        await app.see("≈50", "waiting for a free slot")


async def test_a_new_plans_details_have_no_hints_for_its_editor(box):
    box.cli("plan", "new", "Say hello")
    async with running(box.project) as app:
        await app.see("Say hello")
        await app.press("h", "enter")
        await app.see("Done when", "not set")
        assert "the files a step may change" not in app.text and "reasoner" not in app.text


async def test_the_preview_fills_though_its_wait_for_a_paint_is_lost(box, monkeypatch):
    """Textual loses the wait when a dialog closes just before the paint."""
    monkeypatch.setattr(Screen, "wait_for_refresh", lambda _: asyncio.Event().wait())
    box.plan("bugs/a.md", goal="Totals are rounded once.")
    async with running(box.project) as app:
        await app.see("Totals are rounded once.")
