"""Needs Work rounds, further attempts and synthesis, through real runs."""

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.review import decisions
from anchor_tui.engine.review.needs_work import needs_work
from anchor_tui.engine.review.record import MOST_RETRIES, LandingFailed
from tests.support.desk import FIXED
from tests.support.rig import BUGGY, FIX, whole

THEIRS = BUGGY.replace("a - b", "int(a - b)")
BOTH = BUGGY.replace("a - b", "int(a + b)")


def executor(desk, *replies):
    return desk.fleet(("one", "executor", list(replies)))["one"]


def fail_to_land(desk):
    with pytest.raises(LandingFailed):
        desk.approve()


@pytest.mark.parametrize("by_hand", [False, True])
def test_each_round_of_notes_is_one_new_step(desk, by_hand):
    rounds = [whole("calc.py", f"{FIXED}# {word}\n") for word in ("one", "two")]
    server = executor(desk, *[FIX] * (not by_hand), *rounds)
    commit = desk.hand_in() if by_hand else desk.run()["commit"]
    for notes, old in (("Say uno\n- 2020-01-01 10:00 quoted", "Say dos"), ("Say dos", "Say uno")):
        asked = len(server.requests)
        assert needs_work(desk.project, desk.find(), notes).endswith("/fix.md")
        report = desk.run(desk.find().rel)
        [request] = server.requests[asked:]
        task = request.prompt.rpartition("Task: ")[2]
        assert notes[:7] in task and old not in task
        assert desk.tip("feature/fix^") == commit
        commit = report["commit"]
    assert desk.evidence().verified


def test_a_bug_goes_back_to_bugs_and_a_deferral_keeps_its_branch(desk):
    executor(desk, FIX)
    desk.run()
    assert desk.box.json("review", "fix", "--needs-work", "More") == {"rel": "bugs/fix.md"}
    desk.box.cli("review", "fix", "--defer", "Later", code=2)
    desk.send_for_review()
    desk.box.cli("review", "fix", "--defer", "Waits on legal")
    assert "Waits on legal" in (desk.box.plans / "blocked/fix.md").read_text()
    assert "feature/fix" in desk.branches()


@pytest.mark.parametrize("theirs", [THEIRS, None])
def test_another_attempt_after_a_conflict_lands_and_loses_no_commit(desk, theirs):
    desk.plan(("Fix add", "calc.py, new.py", "grep -q 'a + b' calc.py"))
    server = executor(desk, whole("new.py", "new\n", "") + FIX, whole("calc.py", BOTH))
    first = desk.run()["commit"]
    other = desk.commit_on("dev", {"calc.py": theirs})
    assert "--retry" in desk.box.cli("review", "fix", "--approve", code=5).stderr
    assert desk.box.json("review", "fix", "--retry") == {"rel": "bugs/fix.md"}
    assert desk.run()["base"] == other
    assert "+    return a + b" in server.requests[1].prompt
    assert [file.path for file in desk.evidence().files] == ["calc.py", "new.py"]
    desk.box.cli("review", "fix", "--approve")
    assert (desk.show("calc.py"), desk.show("new.py")) == (BOTH, "new\n")
    assert desk.holds(first) and desk.holds(other)


def test_another_attempt_after_a_red_check_sees_its_output_and_the_new_code(desk):
    desk.settings(verify="! test -f rule || grep -q int calc.py || { echo wants an int; false; }")
    server = executor(desk, FIX, whole("calc.py", FIXED + "# no help\n"), whole("calc.py", BOTH))
    desk.run()
    desk.commit_on("dev", {"rule": ""})
    fail_to_land(desk)
    decisions.retry_landing(desk.project, desk.find())
    desk.run()
    assert "\nwants an int" in server.requests[1].prompt
    assert desk.approve().outcome == "merged"


def test_attempts_need_a_failure_and_are_capped(desk):
    desk.settings(verify="false")
    desk.hand_in()
    with pytest.raises(AnchorError, match="approve it first"):
        decisions.retry_landing(desk.project, desk.find())
    fail_to_land(desk)
    assert all(
        flag in desk.box.cli("flow", "next", "fix").stdout for flag in ("--retry", "--synth")
    )
    for _ in range(MOST_RETRIES):
        rel = decisions.retry_landing(desk.project, desk.find())
        Mover(desk.project, "me").move_as_person(rel, "review-needed")
    with pytest.raises(AnchorError, match="synthesis"):
        decisions.retry_landing(desk.project, desk.find())


def test_a_synthesis_cites_both_sides_and_its_landing_completes_both_plans(desk):
    server = executor(desk, FIX, whole("calc.py", BOTH))
    first = desk.run()["commit"]
    other = desk.commit_on("dev", {"calc.py": THEIRS})
    fail_to_land(desk)
    draft = decisions.synthesise(desk.project, desk.find())
    text = (desk.box.plans / draft).read_text()
    assert first in text and other in text and "Work on dev" in text
    assert desk.find().lane == "blocked"
    desk.run(Mover(desk.project, "me").promote(draft))
    assert "+    return a + b" in server.requests[1].prompt
    desk.approve("combine-fix")
    assert desk.box.lane("completed") == ["combine-fix.md", "fix.md"]
    assert desk.holds(first) and desk.show("calc.py") == BOTH


@pytest.mark.parametrize("text", ["line\n" * 3000, "\0binary"], ids=["large", "binary"])
def test_a_conflict_that_notes_cannot_carry_is_left_to_a_person(desk, text):
    commit = desk.hand_in({"calc.py": text})
    desk.commit_on("dev", {"calc.py": THEIRS})
    fail_to_land(desk)
    with pytest.raises(AnchorError, match="by hand"):
        decisions.retry_landing(desk.project, desk.find())
    assert (desk.tip("feature/fix"), desk.find().lane) == (commit, "review-needed")
