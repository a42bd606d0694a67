"""What is refused before a landing's checks run, and what a review adds to the books."""

import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.usage import usage
from anchor_tui.engine.review import decisions
from anchor_tui.engine.review.needs_work import needs_work
from anchor_tui.engine.supervisor.capacity import Limits
from tests.support.clock import shift_clock
from tests.support.desk import FIXED
from tests.support.rig import FIX, whole


def test_an_obstacle_in_the_checkout_is_named_before_the_checks(
    desk, unconfined, monkeypatch, tmp_path
):
    monkeypatch.setattr("anchor_tui.engine.git.merge._LOCK_SECONDS", 0)
    desk.hand_in({"calc.py": FIXED, "out": "x" * 100_000})
    desk.box.git("switch", "-q", "dev")
    desk.settings(verify=f"touch {tmp_path}/checked")
    for path, said in [
        (".git/MERGE_HEAD", "a merge is under way"),
        (".git/index.lock", "another git holds .*index.lock"),
        ("out/.env", "overlaps the merge: out/"),
    ]:
        file = desk.box.write(path, desk.base)
        with pytest.raises(AnchorError, match=said):
            desk.approve()
        file.unlink()
    monkeypatch.setattr("anchor_tui.engine.files.free_bytes", lambda _: (1 << 20) + 50_000)
    with pytest.raises(AnchorError, match="is full"):
        desk.approve()
    assert not (tmp_path / "checked").exists() and desk.tip() == desk.base


def test_a_second_opinioncounts_in_usage_and_budgets(desk):
    desk.hand_in()
    desk.serve("Verdict: ACCEPT", critic=True)
    desk.settings(token_budget=1, disk_floor=0.001)
    decisions.second_opinion(desk.project, desk.find())
    spent = usage(desk.project)
    assert (spent.runs, spent.by_role["critic"].calls, list(spent.by_plan)) == (0, 1, ["fix"])
    assert "budget is spent" in Limits(desk.project).reached(load_settings(desk.project))


def test_a_round_has_a_plain_subject_and_is_the_newest_whatever_the_clock(desk, monkeypatch):
    desk.serve(FIX, whole("calc.py", FIXED + "# Adds.\n"))
    desk.run()
    shift_clock(monkeypatch, -7200)
    needs_work(desk.project, desk.find(), "Add a comment.")
    commit = desk.run()["commit"]
    subject = desk.box.git("show", "-s", "--format=%s", commit)
    assert subject == "Change calc.py"
    assert desk.evidence().delivered == commit
