"""A plan that has left the ready lanes stays stopped when git puts its old copy back."""

import time

import pytest

from anchor_tui.engine.plans.discard import Discarder
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.triage import Triage
from tests.support.projects import plan_text
from tests.support.remote import Remote
from tests.support.rig import FIX

REL = "features/a.md"


def by_hand(box, _mover):
    (box.plans / "blocked").mkdir()
    (box.plans / REL).rename(box.plans / "blocked/a.md")
    take_snapshot(box.project).plans()


LEAVINGS = {
    "discarded": lambda _, mover: mover.discard(REL, "not wanted"),
    "parked": lambda _, mover: mover.park(REL, "blocked", "no keys"),
    "in progress": lambda _, mover: mover.take(REL),
    "in review": lambda _, mover: mover.complete(mover.take(REL)),
    "a draft again": lambda _, mover: mover.move_as_person(REL, "drafts"),
    "parked by hand": by_hand,
}
UNDOINGS = [
    "stash",
    "stash -u",
    "stash -a",
    "checkout -- .",
    "restore .; clean -xfd",
    "reset --hard; clean -fd",
    "switch -c work; add -A; commit -m moved; switch main",
]


@pytest.fixture
def mover(box):
    box.plan(REL)
    box.commit()
    return Discarder(box.project, "me")


def run_git(box, commands):
    for command in commands.split("; "):
        box.git(*command.split())


def takeable(box):
    return [one.plan.rel for one in Triage(take_snapshot(box.project)).takeable()]


@pytest.mark.parametrize("undoing", UNDOINGS)
@pytest.mark.parametrize("leaving", LEAVINGS)
def test_the_old_copy_is_held(box, mover, leaving, undoing):
    LEAVINGS[leaving](box, mover)
    run_git(box, undoing)
    assert box.lane("features") == ["a.md"]
    assert takeable(box) == takeable(box) == []


def test_every_committed_text_is_recognised(box, mover):
    box.git("branch", "older")
    box.plan(REL, goal="Second.")
    box.commit()
    box.plan(REL, goal="Never committed.")
    mover.park(REL, "blocked")
    for undoing in ("stash -u", "switch older"):
        run_git(box, undoing)
        assert takeable(box) == []


def test_up_leaves_it_until_a_person_follows_the_card(rig):
    box, server = rig.box, rig.serve(FIX)
    box.commit()
    box.cli("plan", "discard", "fix", "not wanted")
    box.git("stash", "-u")
    box.cli("up", "--until-idle", code=None)
    assert box.lane("bugs") == ["fix.md"] and not server.requests
    (problem,) = box.json("plan", "show", "fix")["problems"]
    assert "was discarded" in problem
    box.cli(*problem.split("`")[1].split())
    box.cli("up", "--until-idle")
    assert box.lane("review-needed") == ["fix.md"]


@pytest.mark.parametrize("way", ["command", "mv", "new plan", "new plan, committed"])
def test_a_person_can_make_it_ready_again(box, mover, way):
    parked = mover.park(REL, "blocked")
    run_git(box, "stash -u; stash pop")
    time.sleep(0.03)  # A file's times move in ticks of some milliseconds.
    if way == "command":
        mover.give_back(parked)
    elif way == "mv":
        (box.plans / "features").mkdir(exist_ok=True)
        (box.plans / parked).rename(box.plans / REL)
    else:
        (box.plans / parked).unlink()
        box.plan(REL, plan_text(goal="Something else."))
        if way.endswith("committed"):
            box.commit()
    assert takeable(box) == [REL]
    time.sleep(0.03)
    assert takeable(box) == [REL]
    (box.plans / REL).unlink()
    run_git(box, "checkout -- .")
    assert takeable(box) == [REL]


def test_a_stash_that_is_popped_after_a_discard_does_not_revive_the_plan(box):
    file = box.plan("features/a.md")
    box.commit()
    file.write_text(file.read_text() + "- More.\n")
    box.git("stash")
    box.cli("plan", "discard", "a", "unwanted")
    box.git("stash", "pop")
    assert "git put back" in box.cli("work", "--triage", code=1).stdout


def test_a_plan_that_a_teammate_made_ready_again_runs(box):
    box.plan("features/a.md")
    box.commit()
    box.cli("plan", "move", "a", "blocked")
    box.commit()
    theirs = Remote(box).clone("theirs")
    theirs.cli("plan", "move", "a", "features")
    theirs.commit()
    theirs.git("push")
    box.git("pull", "origin", "main")
    assert box.cli("work", "--triage").stdout.startswith("take")


def test_a_plan_in_a_stash_is_not_lost_until_the_stash_is_dropped(box):
    box.write(".plans/README.md", "Plans\n")
    box.commit()
    box.plan("features/a.md")
    box.cli("check")
    box.git("stash", "--include-untracked")
    box.cli("check")
    box.git("stash", "drop")
    box.cli("plan", "restore")
    assert box.lane("features") == ["a.md"]
