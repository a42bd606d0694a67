"""After a deliberate change of looks: pytest tests/app/test_snapshots.py --snapshot-update"""

import contextlib
import time

import pytest

from anchor_tui.engine.journal.events import (
    AttemptStarted,
    CheckStarted,
    Edited,
    ReplyText,
    Started,
)
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.secrets import Secrets
from tests.app.driver import LARGE, SMALL, Driver, has_read_everything, make_app
from tests.app.test_fleet_panel import registry
from tests.support.server import ModelServer, closed_url

NOW = 1_790_000_000
RUN = "20260921-120000-000000-export"


@pytest.fixture
def scene(box, monkeypatch):
    def at(seconds_ago):
        monkeypatch.setattr(time, "time", lambda: NOW - seconds_ago)

    at(0)
    # Help ends with this path, whose length would move the scroll bar.
    monkeypatch.setattr("anchor_tui.app.screens.readers.keys_file", lambda: "/keys.yaml")
    steps = "| # | Task | Verify by |\n|---|---|---|\n| 1 | Stop the redirect | `pytest -q` |"
    box.plan("drafts/dark.md", title="Dark mode", priority="P3", preferred_models="small", age=9)
    box.plan("bugs/login.md", title="Plan: Fix login loop", priority="P1", steps=steps, age=9)
    box.plan("features/import.md", title="Bulk import", depends_on="login", age=8)
    box.plan("features/keys.md", title="Rotate the keys", assignee="ops", age=7)
    box.plan("features/odd.md", title="修复登录 [b]", priority="soon", age=6)
    box.plan("features/export.md", title="Export invoices", age=5)
    box.plan("features/limits.md", title="Rate limits", age=4)
    box.plan("review-needed/rename.md", title="Rename config", age=60)
    box.plan("completed/cache.md", title="Cache tokens", age=7200)
    box.plan("blocked/sso.md", title="Single sign-on", age=9)
    at(7200)
    Mover(box.project, "gpu-b", ttl=60).take("features/limits.md")
    with ModelServer() as server, contextlib.ExitStack() as stack:
        box.write(".anchor/endpoints.yaml", registry(desk=server.base_url, shed=closed_url()))
        stack.enter_context(locked(box.project.run_lock(RUN)))
        at(41)
        Mover(box.project, "desk-1", run=RUN).take("features/export.md")
        journal = Journal(box.project, RUN, lambda event: None, Secrets())
        where = {"branch": "feature/export", "base": "1a2b3c4d", "base_name": "dev"}
        journal.record(Started(agent_id="desk-1", steps=4, replay=False, scoped=True, **where))
        journal.record(AttemptStarted(step=2, attempt=1, endpoint="desk", task="Write the rows"))
        journal.stream(ReplyText, "def rows():\n    return []\n")
        journal.record(Edited(action="edited", path="app/export.py", added=21, removed=2))
        journal.record(CheckStarted(command="pytest -q"))
        at(0)
        monkeypatch.setattr(time, "localtime", time.gmtime)
        yield box


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        pytest.param([], "2/4 verify", id="home"),
        pytest.param(["T", "P", "l", "l", "l", "l", "l"], "▌Single sign-on", id="light-parked"),
        pytest.param(["enter"], "Unblocks", id="details"),
        pytest.param(["question_mark"], "Undo my last move", id="help"),
        pytest.param(["slash", "p", "o", "r", "t"], "1 of 4", id="filter"),
        pytest.param(["p"], "Why?", id="park"),
        pytest.param(["m"], "to run, as a feature", id="move"),
    ],
)
def test_looks(scene, snap_compare, size, keys, shown):
    async def drive(pilot):
        app = Driver(pilot)
        await app.see("● desk", "$ pytest -q")
        await app.until(lambda: has_read_everything(pilot.app))
        await app.press(*keys)
        await app.see(shown)

    assert snap_compare(make_app(scene.project), terminal_size=size, run_before=drive)
