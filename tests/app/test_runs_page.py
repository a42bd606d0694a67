"""After a deliberate change of looks: pytest tests/app/test_runs_page.py --snapshot-update"""

import asyncio
import calendar
import os
import time

import pytest

from anchor_tui.app.screens.inbox import REACTION_SECONDS
from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.moves import Mover
from tests.app.driver import LARGE, SMALL, Driver, make_app, running
from tests.support.past_runs import past_run
from tests.support.rig import FIX
from tests.support.server import Hang, call, calls

NOW = 1_790_000_000


def test_a_turn_is_one_line_that_opens_and_one_key_allows_a_file(rig):
    look = calls(("read", {"path": "other.py"}), text="Let me look around.")
    rig.serve(look, call("ask", question="May I?", files=["other.py"]))
    rig.run(code=5)

    async def use():
        async with running(rig.project, LARGE) as app:
            await app.see("▸ read other.py", "▸ ask: May I?")
            assert "look around" not in app.text
            await app.press("o")
            await app.see("Turns of “A plan”")
            await app.press("k", "enter")
            await app.see("Let me look around.", "KEEP = 1")
            await app.press("escape")
            await app.see("Turns of “A plan”")
            await app.press("escape", "!")
            await app.see("A allow the files")
            await asyncio.sleep(REACTION_SECONDS)
            await app.press("A")
            await app.see("Allowed, and ready again")
            await app.until(lambda: len(run_ids(rig.project)) == 2)

    asyncio.run(use())
    rig.box.cli("runs", "wait", "fix", code=None)
    assert "Also in scope: `other.py`" in next(rig.box.plans.glob("*/fix.md")).read_text()


def test_a_run_is_stopped_resumed_and_read_by_keys(rig):
    async def use():
        async with running(rig.project, SMALL) as app:
            await app.press("2")
            await app.see("No runs yet")
            await app.press("x")
            await app.see("There is no run to stop")
            await asyncio.to_thread(rig.start)
            await app.until(lambda: rig.server.requests)
            await app.see("● running", "Fix add")
            await app.press("x")
            await app.see("■ stopped")
            await app.press("r")
            await app.see("▌✓ passed", "passed and verified")
            await app.press("enter")
            await app.see("step-1-try-1", "committed")
            await app.press("enter")
            await app.see("Summary", "Prompt")

    rig.serve(Hang(), FIX)
    asyncio.run(use())


def test_the_card_and_the_list_say_that_a_run_has_stalled(box):
    async def use():
        async with running(box.project) as app:
            await app.see("▲ stalled at 1/1 verify")
            await app.press("2")
            await app.see("no sign of work at 1/1 verify")

    box.plan("features/export.md")
    run_id = past_run(box, "export", time.time() - 999, None)
    with locked(lock := box.project.run_lock(run_id)):
        os.utime(lock, (0, 0))
        Mover(box.project, "a", run=run_id).take("features/export.md")
        asyncio.run(use())


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
def test_looks(box, monkeypatch, snap_compare, size):
    async def drive(pilot):
        app = Driver(pilot)
        await app.until(lambda: app.app.live.fleet)
        await app.press("2")
        await app.see("1 of 70", "passed and verified", "today")

    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setattr(time, "localtime", time.gmtime)
    monkeypatch.setattr(time, "mktime", calendar.timegm)
    for n in range(70):
        state = ["passed", "failed", "passed", None, "passed"][n % 5]
        past_run(box, f"export-{n}", NOW - 300 - n * n * 240, state, 2 - n % 2, cost=0.004)
    assert snap_compare(make_app(box.project), terminal_size=size, run_before=drive)
