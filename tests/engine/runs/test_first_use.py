"""What a small model, a bare machine and a stopped run do to someone's first plans."""

import pytest

from anchor_tui.engine.doctor.checks import check_leases
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.needs import needs
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review.concerns import state_in_words
from anchor_tui.engine.review.evidence import gather_evidence
from anchor_tui.engine.review.text import evidence_lines
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.supervisor.capacity import with_fitting_executors
from tests.support.rig import BUGGY, CHECK, FIX, FOOTER, whole

ADULT = "def is_adult(age):\n    return age >= 18\n"
PEOPLE = f'def greet(name):\n    return "Hello " + name\n\n\n{ADULT}'


def evidence(rig):
    return gather_evidence(rig.project, take_snapshot(rig.project).resolve("fix"))


@pytest.mark.parametrize("copy", [whole("people.py", ADULT), whole("new.py", PEOPLE)])
def test_a_copied_example_is_a_strike_and_a_general_check_is_doubted(rig, copy):
    rig.serve(copy, FIX, tools=False)
    rig.settings(verify="true")
    rig.plan(("Fix add", "", None))
    assert "not in review" in "\n".join(evidence_lines(evidence(rig)))
    rig.run()
    assert "copied an example" in rig.log
    assert rig.delivered() == ["calc.py"]
    assert state_in_words(evidence(rig)) == "checks pass"
    assert "no check of its own" in evidence(rig).unchecked[0]


def test_a_task_may_be_about_what_an_example_is_about(rig):
    rig.serve(whole("people.py", ADULT))
    rig.plan(("Write is_adult", "people.py", "test -f people.py"))
    rig.run()
    assert state_in_words(evidence(rig)) == "verified"


@pytest.mark.parametrize(
    ("check", "asked"),
    [("CI=1 no-such-tool -q", 0), ("cd . && no-such-tool", 1), ("__pycache__/no-such-tool", 1)],
)
def test_a_missing_program_gives_the_plan_back(rig, check, asked):
    server = rig.serve(FIX)
    rig.plan(check=check)
    rig.run(code=2)
    assert "no-such-tool in the run's worktree" in rig.log
    assert "`setup`" in rig.log
    assert (len(server.requests), rig.box.lane("bugs"), rig.ledger()) == (asked, ["fix.md"], [])


def test_a_program_that_the_step_should_make_is_its_own_fault(rig):
    rig.serve(FIX)
    rig.plan(("Fix add", "calc.py, tool.sh", "./tool.sh"))
    rig.run(code=5)


def test_a_private_plans_commit_names_its_files_and_a_long_prompt_is_announced(rig):
    rig.box.write("notes.txt", "a line of notes\n" * 600)
    rig.box.commit()
    rig.serve(FIX)
    rig.plan(("Fix add as notes.txt says", "calc.py", CHECK), rel="bugs/own.local.md")
    rig.run("bugs/own.local.md")
    assert rig.box.git("log", "-1", "--format=%s", "feature/own") == "Change add in calc.py"
    assert "sending about" in rig.log


def test_a_failed_card_leaves_out_what_the_model_was_told_to_do(rig):
    rig.serve(f"File: calc.py\n<<<<<<< SEARCH\n{BUGGY}=======\n{FOOTER}")
    rig.run(code=5)
    [need] = needs(take_snapshot(rig.project))
    assert "a block is not closed" in need.detail
    assert "REPLACE" not in need.detail


def test_a_dead_runs_plan_is_resumed_by_anyone(rig):
    rig.serve(FIX)
    rel = Mover(rig.project, "up-44cf31", run="gone").take("bugs/fix.md")
    assert [need.word for need in needs(take_snapshot(rig.project))] == ["stopped"]
    assert [row.fix for row in check_leases(rig.project)] == ["anchor-tui runs resume fix"]
    assert rig.wait(rig.start(rel)).state == "passed"


def test_a_resumed_run_is_fitted_to_todays_fleet(rig):
    rig.fleet(("desk", "executor", [FIX]), ("big", "reasoner", [FIX]))
    rig.plan(preferred_models="reasoner")
    options = with_fitting_executors(rig.project, "bugs/fix.md", RunOptions(executors=["desk"]))
    assert options.executors == ("big",)


def test_run_takes_a_slug(rig):
    rig.serve(FIX)
    assert rig.box.json("run", "fix")["state"] == "passed"
