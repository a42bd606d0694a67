"""The demo's tour, by keys alone."""

from pathlib import Path

import pytest

from anchor_tui.app import tour
from anchor_tui.engine.demo.build import open_demo
from anchor_tui.engine.demo.tour import tour_place
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review import approval, decisions
from anchor_tui.engine.review.evidence import gather_evidence
from anchor_tui.engine.review.needs_work import needs_work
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


async def prompted(app, *words):
    await app.until(lambda: all(w in app.app.banners.get("tour", [""])[0] for w in words))


async def review_when_run(app, step, advice):
    await prompted(app, f"{step}/7", "press v")
    await app.on("review-needed/iced-tea.md")
    await app.press("v")
    await app.see(" Verified", "feature/iced-tea", "Evidence and diff", f"Tour {step}/7")
    await prompted(app, advice)


async def test_the_prompt_leads_from_draft_to_merged_across_a_restart(demo, monkeypatch):
    monkeypatch.setattr(tour, "FAREWELL_SECONDS", 0.5)
    async with running(demo.project, SMALL, tour=True) as app:
        assert [n.detail for n in app.app.live.needs if n.plan.slug == "open-on-sundays"] == [
            "All day, or mornings only?"
        ]
        await prompted(app, "1/7", "press m")
        await app.on("drafts/iced-tea.md")
        await app.press("m")
        await app.until(lambda: app.app.screen.is_modal)
        await app.press("enter")
        await prompted(app, "2/7", "press r")
        await app.on("features/iced-tea.md")
        await app.press("r")
        await review_when_run(app, 3, "Press n")
        await app.press("n")
        await app.see("What must change?")
        await app.press(*"why", "enter")
        await prompted(app, "4/7", "On the board (1)", "with your notes")
    async with running(demo.project, SMALL, tour=True) as app:
        await prompted(app, "4/7", "Select")
        await app.on("features/iced-tea.md")
        await app.press("r")
        await review_when_run(app, 5, "Press a")
        await app.press("a")
        await app.see("did not land", "teahouse/menu.py", "another attempt")
        await prompted(app, "6/7", "conflict")
        assert "iced" not in demo.git("show", "main:teahouse/menu.py")
        await app.press("enter")
        await app.see("To watch")
        await app.press("1")
        await review_when_run(app, 7, "both teas")
        await app.press("a")
        await app.see("Tour done")
        await app.until(lambda: "tour" not in app.app.banners)
        menu = demo.git("show", "main:teahouse/menu.py")
        assert all(word in menu for word in ('"iced": 375', "jasmine", "SUMMER_ONLY"))
        await app.press("1", "slash", *"chalk", "enter")
        await app.on("features/summer-board.md")
        await app.press("c")
        await app.on("in-progress/summer-board.md")
        await tour.follow_tour(app.app)  # as at the next start
        assert "tour" not in app.app.banners


@pytest.mark.parametrize("turns", ["retry notes", "notes notes synthesis"])
def test_the_answers_fit_those_who_leave_the_tour(demo, turns):
    project = demo.project

    def delivered(rel):
        assert run_plan(project, rel, RunOptions(), lambda _: None).report["verified"]
        return take_snapshot(project).plan(f"review-needed/{rel.partition('/')[2]}")

    def approve(plan):
        return approval.approve(project, plan, gather_evidence(project, plan).commit)

    mover = Mover(project, "tester")
    plan = delivered(mover.promote("drafts/iced-tea.md"))
    for turn in turns.split():
        if turn == "notes":
            plan = delivered(needs_work(project, plan, "Anything at all"))
            continue
        with pytest.raises(LandingFailed, match="conflicts"):
            approve(plan)
        if turn == "retry":
            plan = delivered(decisions.retry_landing(project, plan))
        else:
            plan = delivered(mover.promote(decisions.synthesise(project, plan)))
    assert tour_place(take_snapshot(project)) == (plan, "mending")
    assert approve(plan).outcome == "merged"
    assert "iced-tea.md" in demo.lane("completed")
