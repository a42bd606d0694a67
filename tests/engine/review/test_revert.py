"""Taking a landing back."""

import json
import shutil

import pytest

from tests.support.chains import night, stock
from tests.support.desk import FIXED
from tests.support.rig import BUGGY, FIX, whole


@pytest.mark.parametrize("way", ["fast-forward", "merge", "squash", "no branch", "no record"])
def test_a_landing_is_taken_back_and_can_land_again_twice_over(desk, way):
    desk.plan(("Fix add", "calc.py", "grep -q + calc.py"), ("Add", "new.py", "test -f new.py"))
    desk.serve(FIX, whole("new.py", "new\n"), tools=False)
    desk.run()
    if way != "fast-forward":
        desk.commit_on("dev", {"before.py": ""})
    for turn in range(2):
        desk.box.cli("review", "fix", "--approve", *(["--squash"] if way == "squash" else []))
        assert desk.show("calc.py") == FIXED and desk.find().lane == "completed"
        later, branch = desk.commit_on("dev", {f"later{turn}.py": ""}), desk.tip("feature/fix")
        if way == "no branch":
            desk.box.git("branch", "-D", "feature/fix")
        if way == "no record":
            shutil.rmtree(desk.box.runs / ".review")
        reverted = desk.box.json("review", "fix", "--revert")
        assert (reverted["outcome"], reverted["commit"]) == ("reverted", desk.tip())
        assert desk.tip("dev^") == later and desk.holds(branch, "feature/fix")
        assert desk.box.git("diff", "--name-only", "dev^", "dev").split() == ["calc.py", "new.py"]
        assert desk.show("calc.py") == BUGGY
        shown = desk.box.json("review", "fix", "--check")
        assert shown["verified"] and "reverted" in [c["kind"] for c in shown["concerns"]]
        assert [file["path"] for file in shown["files"]] == ["calc.py", "new.py"]


def test_a_reverted_plan_can_have_another_round_without_its_old_steps(desk):
    better = FIXED.replace("b\n", "b + 0\n")
    server = desk.serve(FIX, whole("calc.py", better), tools=False)
    desk.run()
    desk.approve()
    desk.box.cli("review", "fix", "--revert", "--message", "It broke the tills")
    assert desk.box.git("log", "-1", "--format=%s", "dev") == "It broke the tills"
    desk.box.cli("review", "fix", "--needs-work", "Add nothing too")
    desk.run()
    desk.box.cli("review", "fix", "--approve")
    assert desk.show("calc.py") == better and len(server.requests) == 2


def test_dependents_that_landed_are_named_and_one_in_review_is_warned(rig):
    stock(rig, {"a": "", "b": "a", "c": "b", "x": ""})
    night(rig)
    rig.box.cli("review", "a", "b", "c", "x", "--approve")
    refused = json.loads(rig.box.cli("review", "a", "--revert", "--json", code=2).stdout)
    assert refused["reasons"] == [f"{slug} depends on it, and has landed" for slug in "bc"]
    rig.box.cli("review", "c", "--revert")
    assert "b depends on it" in rig.box.cli("review", "a", "--revert", "--yes").stderr
    assert rig.delivered("dev") == ["b.txt", "x.txt"]
    rig.box.cli("review", "b", "--revert")
    assert (
        "depends on b, which was reverted" in rig.box.cli("review", "c", "--approve", code=2).stderr
    )
    rig.box.cli("review", "c", "--stack", "--approve")
    assert rig.delivered("dev") == ["a.txt", "b.txt", "c.txt", "x.txt"]


@pytest.mark.parametrize(
    ("branch", "text", "code", "words"),
    [
        ("dev", FIXED.replace("+", "*"), 5, "changed the same lines of calc.py"),
        ("dev", BUGGY, 2, "undone already"),
        ("feature/fix", FIXED + "# more\n", 2, "commits that did not land"),
    ],
)
def test_what_cannot_be_taken_back_cleanly_moves_nothing(desk, branch, text, code, words):
    desk.hand_in()
    desk.approve()
    desk.commit_on(branch, {"calc.py": text})
    tips = desk.tip(), desk.tip("feature/fix")
    assert words in desk.box.cli("review", "fix", "--revert", code=code).stderr
    assert (desk.tip(), desk.tip("feature/fix")) == tips and desk.find().lane == "completed"


def test_uncommitted_work_in_the_way_is_kept_and_stops_the_revert(desk):
    commit = desk.hand_in()
    desk.approve()
    desk.box.git("switch", "-q", "dev")
    desk.box.write("calc.py", "mine\n")
    assert "overlaps" in desk.box.cli("review", "fix", "--revert", code=2).stderr
    assert desk.tip() == commit and (desk.box.root / "calc.py").read_text() == "mine\n"


def test_a_plan_that_has_not_landed_is_refused(desk):
    desk.hand_in()
    assert "must be in completed" in desk.box.cli("review", "fix", "--revert", code=2).stderr
    desk.box.cli("plan", "move", "fix", "completed")
    assert "no commit of dev" in desk.box.cli("review", "fix", "--revert", code=2).stderr


def test_a_squash_and_its_revert_are_pushed_as_reviewed_work(desk, tmp_path):
    desk.box.git("init", "-q", "--bare", tmp_path / "origin")
    desk.box.git("remote", "add", "origin", tmp_path / "origin")
    desk.box.git("push", "-q", "origin", "main", "dev")
    desk.hand_in()
    for flags in (["--approve", "--squash"], ["--revert"], ["--approve"]):
        desk.box.cli("review", "fix", *flags, "--push")
        assert desk.tip("origin/dev") == desk.tip()
    assert desk.tip("dev~3") == desk.base
