"""Steps in a numbered list, which has no `Touches` to say that one needs no edit."""

import pytest

from anchor_tui.engine.plans.steps import Step, may_change_nothing
from tests.support.rig import CHECK, FIX, FOOTER


def test_a_step_that_only_runs_the_tests_needs_no_edit(rig):
    rig.box.plan("bugs/fix.md", steps="1. Fix add in calc.py\n2. Run the tests")
    rig.serve(FIX, FOOTER)
    assert [result["attempts"] for result in rig.run(verify=CHECK)["results"]] == [1, 1]


@pytest.mark.parametrize(
    ("task", "may"),
    [
        ("Finally, re-run `pytest` and fix any failures", True),
        ("Make sure the tests still pass.", True),
        ("Check that the page loads", True),
        ("Check for None in add()", False),
        ("Make sure that add takes floats", False),
        ("Read calc.py and fix add", False),
        ("Readme: mention the flag", False),
        ("Add a test, and run it", False),
    ],
)
def test_which_tasks_only_look(task, may):
    assert may_change_nothing(Step(1, task, task)) == may
    assert not may_change_nothing(Step(1, task, task, touches=("calc.py",)))
