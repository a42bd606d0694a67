"""The demo's tour, by keys alone."""

from pathlib import Path

import pytest

from anchor_tui.engine.demo.build import open_demo
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review import decisions
from anchor_tui.engine.review.evidence import gather_evidence
from anchor_tui.engine.review.record import LandingFailed
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.session import run_plan
from tests.app.driver import SMALL, running
from tests.support.projects import ScratchProject


@pytest.fixture
def demo(tmp_path):
    demo = ScratchProject(Path(open_demo(str(tmp_path / "teahouse"))[0].root))
    demo.write(".anchor/tui.yaml", "replay: .anchor/replay\nreplay_speed: 100000\n")
    return demo


async def review_when_run(app):
    await app.on("review-needed/iced-tea.md")
    await app.press("v")
    await app.see(" Verified", "feature/iced-tea", "Evidence and diff")


async def test_from_draft_to_merged_through_needs_work_and_a_conflict(demo):
    async with running(demo.project, SMALL) as app:
        assert [n.detail for n in app.app.live.needs if n.plan.slug == "open-on-sundays"] == [
            "All day, or mornings only?"
        ]
        await app.press("h", "m")
        await app.see("Promote iced-tea")
        await app.press("enter")
        await app.on("features/iced-tea.md")
        await app.press("r")
        await review_when_run(app)
        await app.press("n")
        await app.see("What must change?")
        await app.press(*"why", "enter")
        await app.see("ready again")
        await app.press("1", "r")
        await review_when_run(app)
        await app.press("a")
        await app.see("iced-tea did not land", "teahouse/menu.py", "another attempt")
        assert "iced" not in demo.git("show", "main:teahouse/menu.py")
        await app.press("enter")
        await app.see("To watch")
        await app.press("1")
        await review_when_run(app)
        await app.press("a")
        await app.see("Completed iced-tea", "Ready now: summer-board")
        menu = demo.git("show", "main:teahouse/menu.py")
        assert all(word in menu for word in ('"iced": 375', "jasmine", "SUMMER_ONLY"))
        await app.press("1", "slash", *"chalk", "enter")
        await app.on("features/summer-board.md")
        await app.press("c")
        await app.on("in-progress/summer-board.md")


@pytest.mark.parametrize("turns", ["retry notes", "notes notes synthesis"])
def test_the_answers_fit_those_who_leave_the_tour(demo, turns):
    project = demo.project

    def delivered(rel):
        assert run_plan(project, rel, RunOptions(), lambda _: None).report["verified"]
        return take_snapshot(project).plan(f"review-needed/{rel.partition('/')[2]}")

    def approve(plan):
        return decisions.approve(project, plan, gather_evidence(project, plan).commit)

    mover = Mover(project, "tester")
    plan = delivered(mover.promote("drafts/iced-tea.md"))
    for turn in turns.split():
        if turn == "notes":
            plan = delivered(decisions.needs_work(project, plan, "Anything at all"))
            continue
        with pytest.raises(LandingFailed, match="conflicts"):
            approve(plan)
        if turn == "retry":
            plan = delivered(decisions.retry_landing(project, plan))
        else:
            plan = delivered(mover.promote(decisions.synthesise(project, plan)))
    assert approve(plan).outcome == "merged"
    assert "iced-tea.md" in demo.lane("completed")
