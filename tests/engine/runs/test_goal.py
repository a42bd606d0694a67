"""Runs that start from a goal."""

import json

import pytest

from anchor_tui.engine.errors import AnchorError
from tests.support.projects import plan_text
from tests.support.rig import CHECK, FIX, table, whole
from tests.support.server import Say

GOAL = "Make add add"
ROLES = {"planner": ["reasoner"]}


def planned(check):
    return plan_text("Plan: Sums", steps=table(("Fix add", "calc.py", check)))


def test_a_planners_commands_wait_until_a_person_runs_its_plan(rig, unconfined, tmp_path):
    mark = tmp_path / "ran"
    reply = whole("other.py", "KEEP = 2\n", footer="") + planned(f"touch {mark}")
    rig.fleet(("sage", "reasoner", [reply]), ("desk", "executor", [FIX]), roles=ROLES)
    report = rig.run("", goal=GOAL)
    assert (
        not mark.exists() and not report["checks_passed"] and "until confirmed" in report["cause"]
    )
    assert rig.delivered(report["branch"]) == ["calc.py"] and rig.box.lane("bugs") == ["fix.md"]
    assert report["goal"] == GOAL and report["plan"].startswith("# Plan: Sums")
    assert [event.get("role_to", event.get("role")) for event in report["events"][:2]] == [
        *("planner", "executor")
    ]
    (kept,) = (rig.box.runs / report["run"]).glob("make-add-add-*.md")
    again = rig.run(kept)
    assert mark.exists() and again["checks_passed"] and again["commit"] == report["commit"]


def test_the_persons_own_check_runs_and_the_planner_gets_the_context(rig):
    script = ["I would rather not.", planned("false")]
    servers = rig.fleet(("sage", "reasoner", script), ("desk", "executor", [FIX]), roles=ROLES)
    rig.box.write("notes.txt", "Sums matter.")
    done = rig.box.cli("run", "--goal", GOAL, "--context=notes.txt", "--verify", CHECK, "--json")
    assert json.loads(done.stdout)["verified"] and "[event] role-start role=planner" in done.stderr
    prompt = servers["sage"].requests[1].prompt
    assert "Sums matter." in prompt and "no steps" in prompt and "127.0.0.1" not in prompt


@pytest.mark.parametrize("reply", ["# Plan: Nothing", Say(planned("true"), finish_reason="length")])
def test_no_plan_is_no_success(rig, reply):
    servers = rig.fleet(("sage", "reasoner", [reply]), ("desk", "executor", [FIX]), roles=ROLES)
    report = rig.run("", code=1, goal=GOAL)
    assert report["results"] == [] and not report["verified"] and not servers["desk"].requests


def test_a_goal_needs_a_planner(rig):
    rig.fleet(("one", "executor", [FIX]), roles={"planner": []})
    with pytest.raises(AnchorError, match="planner role"):
        rig.run("", goal=GOAL)


def test_a_list_of_questions_is_no_plan(rig):
    rig.fleet(("one", "executor", ["1. Which file?\n2. Why?"]), roles={"planner": ["executor"]})
    assert "no steps" in rig.run("", code=1, goal="Fix it")["cause"]
