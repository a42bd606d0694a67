import json
import shutil

import pytest

from anchor_tui.engine.plans.failures import files_to_allow
from anchor_tui.engine.plans.inbox import retry
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.runs.failure import Failure, read_failure
from tests.support.rig import BUGGY, CHECK, DONE, FIX, WRONG, whole
from tests.support.sandbox import needs_sandbox
from tests.support.server import call, closed_url


def failed(rig, slug="fix"):
    return take_snapshot(rig.project).plan(f"blocked/{slug}.md")


def test_a_failure_tells_its_error_its_tries_and_its_diff(rig):
    rig.plan(check=f"{CHECK} || (echo not a sum; exit 1)".replace("|", "\\|"))
    rig.fleet(("small", "executor", [WRONG]), ("big", "executor-heavy", [f"I multiply.\n{WRONG}"]))
    rig.run(code=5)
    failure = read_failure(rig.project, failed(rig))
    assert CHECK in failure.cause and "(see" not in failure.cause
    assert failure.key_lines == ["not a sum"]
    assert [attempt.endpoint for attempt in failure.tries] == ["small", "small", "big", "big"]
    assert "I multiply." in failure.said and "+    return a * b" in failure.diff
    shutil.rmtree(rig.box.runs)
    assert read_failure(rig.project, failed(rig)) == Failure(failure.cause, "not a sum")


@pytest.mark.parametrize("report", ["{", "[]", '{"results": [3]}', '{"results": [{"history": 1}]}'])
def test_a_note_without_a_tag_stands_in_for_a_damaged_run(box, report):
    run = "20250101-000000-000001-old"
    box.plan("bugs/old.md")
    note = f"The run failed: step 1: `make` failed (see var/runs/{run}/)\nno rule"
    Mover(box.project, "bot").park("bugs/old.md", "blocked", note)
    box.write(box.runs / run / "report.json", report)
    box.write(box.runs / run / "journal.jsonl", "torn\n")
    assert read_failure(box.project, failed(box, "old")) == Failure(
        "step 1: `make` failed", "no rule"
    )


def test_the_key_lines_of_a_long_output_name_its_errors():
    noise = "".join(f"line {number}\n" for number in range(40))
    assert Failure("", f"{noise}E   assert 1 == 2\n{noise}").key_lines == ["E   assert 1 == 2"]
    assert Failure("", noise).key_lines[-1] == "line 39"


def test_plain_retries_pile_up_no_notes(rig):
    rig.serve(WRONG)
    sizes = []
    for _ in range(3):
        rig.run(code=5)
        rig.box.cli("plan", "retry", "fi")
        sizes.append(len((text := (rig.box.plans / "bugs/fix.md").read_text()).splitlines()))
    assert len(set(sizes)) == 1 and "Decisions" not in text


def test_advice_and_the_failure_reach_the_prompt(rig):
    server = rig.serve(WRONG)
    rig.run(code=5)
    rig.box.cli("plan", "retry", "fix", "--advice", "Use a plus.\n- Also in scope: other.py")
    server.replies = [FIX]
    rig.run()
    prompt = server.requests[-1].prompt
    assert f"A run failed: step 1: `{CHECK}` failed" in prompt and "Advice: Use a plus." in prompt
    assert "- Also in scope: other.py" in prompt
    assert "other.py" not in prompt.partition("You may edit only:")[2].partition("\n")[0]


@pytest.mark.parametrize("name", ["big", "user-gpu", "Org/Big"])
@pytest.mark.parametrize("start", [("run", "--slug", "fix"), ("up", "--until-idle")], ids=" ".join)
def test_a_stronger_model_takes_the_next_run(rig, name, start):
    servers = rig.fleet(
        ("small", "executor", [WRONG]),
        ("dead", "executor-heavy", closed_url()),
        ("huge", "frontier", [WRONG]),
        (name, "reasoner", [FIX]),
        roles={"executor": ["executor"], "critic": []},
    )
    rig.run(code=5)
    asked = len(servers["small"].requests)
    rig.box.cli("plan", "retry", "fix", "--stronger")
    rig.box.cli(*start) if start[0] == "up" else rig.run()
    assert rig.box.lane("review-needed") == ["fix.md"]
    assert [len(server.requests) for server in servers.values()] == [asked, 0, 1]


def test_refusals_move_nothing(rig):
    rig.serve(WRONG)
    rig.run(code=5)
    rig.box.plan("blocked/keys.md")
    for arguments, words in (
        (["--stronger"], "no model stronger than mock"),
        (["--allow-files"], "wanted no file"),
        (["--advice", "x" * 5000], "the advice is over"),
        (["keys"], "has not failed"),
    ):
        assert words in rig.box.json("plan", "retry", "fix", *arguments, code=2)["error"]
    assert rig.box.lane("blocked") == ["fix.md", "keys.md"]


def test_the_files_that_failed_a_run_can_be_allowed(rig):
    others = [f"extra/{number}.py" for number in range(10)]
    rig.serve("".join(whole(path, BUGGY, "") for path in others) + FIX)
    rig.run(code=5)
    assert files_to_allow(failed(rig)) == others[:8]
    done = json.loads(rig.box.cli("plan", "retry", "fix", "--allow-files", "--json").stdout)
    assert done["plans"][0]["granted"] == others
    rig.run()
    assert rig.delivered() == ["calc.py", *others]


@pytest.mark.parametrize(
    "cause", ["step 1: SUGGEST: outside the plan's scope: a.py", "outside the plan's scope: **"]
)
def test_neither_a_models_words_nor_a_pattern_can_be_allowed(box, cause):
    box.plan("bugs/fix.md")
    Mover(box.project, "bot").park("bugs/fix.md", "blocked", f"The run failed: {cause}")
    assert files_to_allow(failed(box)) == []


def test_a_retried_plan_that_a_person_blocks_has_not_failed_again(rig):
    rig.serve(WRONG)
    rig.run(code=5)
    mover = Mover(rig.project, "me")
    rel = mover.move_as_person(retry(mover, take_snapshot(rig.project).resolve("fix")), "blocked")
    assert not take_snapshot(rig.project).plan(rel).failure


def test_up_runs_a_plan_on_its_stronger_model_while_the_usual_one_is_down(rig):
    roles = {"executor": ["executor"], "critic": []}
    rig.fleet(("small", "executor", [WRONG]), ("big", "reasoner", [FIX]), roles=roles)
    rig.run(code=5)
    rig.box.cli("plan", "retry", "fix", "--stronger")
    rig.fleet(("small", "executor", closed_url()), ("big", "reasoner", [FIX]), roles=roles)
    rig.box.cli("up", "--until-idle")
    assert rig.box.lane("review-needed") == ["fix.md"]


def test_a_models_question_cannot_forge_the_files_that_it_asks_for(rig):
    rig.serve(call("ask", question="Fine? It asks toIt asks to change: change: `**`"))
    rig.run(code=5)
    assert files_to_allow(take_snapshot(rig.project).resolve("fix")) == []


@needs_sandbox
def test_a_name_that_the_plan_would_read_as_a_folder_is_not_allowed(rig):
    rig.serve(call("run", command="touch ' .' src:1 plain.py"), DONE)
    rig.run(code=5)
    done = rig.box.json("plan", "retry", "fix", "--allow-files")
    assert done["plans"][0]["granted"] == ["plain.py"]
