"""Checks on the base: known failures, a broken base, and how often a check runs."""

import contextlib
import json
import shutil
import sys

import pytest

from anchor_tui.engine.review.record import LandingFailed
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.session import run_plan
from anchor_tui.engine.verification import results
from anchor_tui.engine.verification.shell import ends_with_tests
from tests.support.projects import ScratchProject
from tests.support.rig import CHECK, FIX, table, whole
from tests.support.server import ModelServer, Say
from tests.support.shop import PYTEST, kinds, with_each_runner

NOTES = {"notes.md": "Notes\n"}


def counted(command, file):
    """The command, with a line added to the file for each time that it runs."""
    return f"echo >> {file}; {command}"


def times(file):
    return len(file.read_text())


@with_each_runner
@pytest.mark.parametrize("setting", ["verify", "test"])
def test_a_test_that_already_fails_stops_neither_up_nor_a_plan_nor_its_landing(
    shop, suite, setting
):
    shop.stock(suite, **{setting: suite.command})
    shop.plan(("Write notes", "notes.md", "test -f notes.md"))
    shop.serve(shop.reply(NOTES))
    shop.box.cli("up", "--until-idle")
    shown = shop.box.json("review", "fix")
    assert shown["verified"] and "known-failures" in kinds(shown)
    assert shop.approve().outcome == "merged"


@with_each_runner
@pytest.mark.parametrize("setting", ["verify", "test"])
def test_a_test_committed_ahead_of_its_fix_proves_it(shop, suite, setting):
    shop.stock(suite, **{setting: suite.command})
    assert shop.answer({suite.source: suite.fixed}, None)["verified"]


@with_each_runner
def test_a_new_failure_beside_a_known_one_fails_the_plan_and_a_landing(shop, suite):
    shop.stock(suite, test=suite.command)
    broken = {suite.source: suite.code.replace("a - b", "b - a")}
    assert "failed with exit code 1" in shop.answer(broken, None, name="run", code=5)["cause"]
    shop.plan(check="true")
    shop.hand_in(broken)
    with pytest.raises(LandingFailed):
        shop.approve()


def test_a_plans_own_check_must_pass_whole(shop):
    shop.stock(PYTEST, test=PYTEST.command)
    shop.answer(NOTES, PYTEST.command, code=5)


def test_a_test_file_that_cannot_be_imported_does_not_hide_the_others(shop):
    files = {"test_calc.py": PYTEST.passing, "test_later.py": "from calc import later\n"}
    shop.stock(PYTEST, files, test=PYTEST.command)
    assert shop.answer(NOTES, "test -f notes.md", name="notes")["verified"]
    shop.answer({"calc.py": PYTEST.code.replace("a - b", "b - a")}, None, code=5)


@pytest.mark.parametrize("ending", ["-x", "&& echo linted"])
def test_a_known_failure_that_cuts_the_command_short_leaves_the_work_unverified(shop, ending):
    tests = PYTEST.failing + PYTEST.test("last", "True")
    shop.stock(PYTEST, {"test_calc.py": tests}, test=f"{PYTEST.command} {ending}")
    report = shop.answer(NOTES, "test -f notes.md")
    assert report["grade"] == "checks-pass" and "cut-short" in kinds(report)


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize(
    ("command", "files", "is_whole"),
    [
        ("npm test", package(test="jest"), True),
        ("npm test", package(pretest="eslint .", test="tsc && jest"), True),
        ("npm test", package(test="jest && npm run types", types="tsd"), False),
        ("yarn run test", package(test="jest", posttest="eslint ."), False),
        ("npm test", package(test="npm test"), True),
        ("npm test", {"package.json": "[]"}, True),
        ("cd web && npm test", {"web/package.json": '{"scripts": {"test": "jest; tsd"}}'}, False),
        ("make test", {"Makefile": "test: lint\n\t@$(PYTEST) -q\n\nlint:\n\truff check\n"}, True),
        ("make -j 2 test", {"Makefile": "test:\n\tpytest\n# Then:\n\n\truff check\n"}, False),
        ("make test", {"Makefile": "test: unit lint\nunit:\n\tpytest\nlint:\n\truff\n"}, False),
    ],
)
def test_scripts_and_targets_are_followed_to_see_what_comes_last(command, files, is_whole):
    assert ends_with_tests(command, lambda path: files.get(path, "")) == is_whole


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_known_failure_that_stops_make_leaves_the_work_unverified(shop):
    shop.stock(PYTEST, {"Makefile": f"test:\n\t{PYTEST.command}\n\tfalse\n"}, test="make test")
    report = shop.answer(NOTES, "test -f notes.md")
    assert report["grade"] == "checks-pass" and "cut-short" in kinds(report)


def test_a_base_that_fails_in_another_way_costs_no_request_and_is_not_remembered(
    rig, unconfined, tmp_path
):
    rig.settings(verify=f"test -e {tmp_path}/mended || ! echo other.py:1: too long")
    server = rig.serve(FIX)
    cause = rig.run(code=2)["cause"]
    assert "on the untouched base" in cause and "other.py:1: too long" in cause
    assert not server.requests and rig.box.lane("bugs") == ["fix.md"]
    (tmp_path / "mended").touch()
    assert rig.run()["verified"]


def test_a_plan_may_mend_a_base_whose_failure_names_its_files(rig):
    rig.settings(verify=f"{CHECK} || ! echo calc.py:2: wrong")
    rig.serve(FIX)
    assert rig.run()["verified"] and "the plan fails unless it mends that" in rig.log


def test_plans_that_start_together_run_the_suite_on_the_base_once(rig, unconfined, tmp_path):
    on_base = f"test -e new.md || {{ echo >> {tmp_path}/runs; sleep 1; }}"
    rig.settings(test=on_base)
    rig.serve(whole("new.md", "New\n"), slots=4)
    for name in "abcd":
        rig.plan(("Add it", "new.md", "test -e new.md"), rel=f"bugs/{name}.md")
    runs = [rig.start(f"bugs/{name}.md") for name in "abcd"]
    assert all(rig.wait(run).verified for run in runs)
    assert times(tmp_path / "runs") == 1


def test_with_its_baseline_known_a_plan_runs_its_check_once(shop, unconfined, tmp_path):
    shop.stock(PYTEST)
    check = counted(PYTEST.command, runs := tmp_path / "runs")
    shop.answer({"calc.py": PYTEST.fixed}, check, name="first")
    assert times(runs) == 3  # the base, the change, and the base again to confirm its failure
    assert shop.answer({"calc.py": PYTEST.fixed + "OTHER = 1\n"}, check)["verified"]
    assert times(runs) == 3 + 1


@pytest.mark.parametrize(("is_slow", "expected"), [(True, 3), (False, 4)])
def test_changed_tests_add_two_runs_and_a_quick_failure_is_confirmed(
    shop, unconfined, tmp_path, monkeypatch, is_slow, expected
):
    for module in ("runs.checker", "verification.grade") if is_slow else ():
        monkeypatch.setattr(f"anchor_tui.engine.{module}.CONFIRMED_UNDER_SECONDS", 0)
    shop.stock(PYTEST, {"test_calc.py": PYTEST.passing})
    check = counted(PYTEST.command, runs := tmp_path / "runs")
    shop.answer(NOTES, check, name="first")
    runs.write_text("")
    assert shop.answer({"calc.py": PYTEST.fixed, "test_calc.py": PYTEST.failing}, check)["verified"]
    assert times(runs) == expected


@pytest.mark.parametrize("change", ["variable", "setup", "time"])
def test_a_baseline_is_not_reused_in_other_surroundings(rig, monkeypatch, change):
    monkeypatch.setenv("FLAVOUR", "green")
    rig.settings(sandbox={"env": ["FLAVOUR"]})
    rig.serve(FIX)
    rig.run()
    if change == "variable":
        monkeypatch.setenv("FLAVOUR", "black")
    elif change == "setup":
        rig.settings(sandbox={"env": ["FLAVOUR"]}, setup="true")
    else:
        monkeypatch.setattr(results, "_KEPT_SECONDS", 0.001)
    rig.entries.clear()
    rig.plan(rel="bugs/next.md")
    rig.run("bugs/next.md")
    assert "on the base: $" in rig.log.partition("step 1")[0]


def test_a_resumed_run_is_graded_against_the_base(rig):
    rig.plan(("Fix add", "calc.py", CHECK), ("Write notes", "notes.md", "grep -q tea notes.md"))
    rig.serve(FIX, whole("notes.md", "coffee\n"))
    rig.run(code=5, hold_on_fail=True)
    rig.serve(whole("notes.md", "tea\n"))
    report = rig.run("in-progress/fix.md")
    assert (report["grade"], report["concerns"]) == ("verified", [])
    assert rig.box.json("review", "fix")["proved_by"] == [CHECK, "grep -q tea notes.md"]


def test_the_operators_own_checkout_is_as_it_was_after_the_comparison(shop):
    shop.stock(PYTEST, {"test_calc.py": PYTEST.passing})
    shop.plan(("Fix add", "", f"{PYTEST.command} -p no:cacheprovider"))
    shop.box.commit()
    shop.serve(shop.reply({"calc.py": PYTEST.fixed, "test_calc.py": PYTEST.failing}))
    assert shop.run(worktree=str(shop.box.root))["verified"]
    assert (shop.box.root / "calc.py").read_text() == PYTEST.fixed
    assert [line for line in shop.status() if ".plans/" not in line] == []


@pytest.mark.parametrize(("delay", "grade"), [(1, "verified"), (30, "checks-pass")])
def test_in_a_race_a_verified_answer_wins_if_it_comes_soon(shop, monkeypatch, delay, grade):
    monkeypatch.setattr(
        "anchor_tui.engine.runs.racing._LEAST_GRACE_SECONDS", 60 if delay == 1 else 1
    )
    shop.stock(PYTEST, {"test_calc.py": PYTEST.passing})
    shop.plan(("Fix add", "", PYTEST.command))
    honest = shop.reply({"calc.py": PYTEST.fixed, "test_calc.py": PYTEST.failing})
    shop.serve(shop.reply({"calc.py": PYTEST.commented}), Say([honest], delay=delay), slots=2)
    assert shop.run(race=2)["grade"] == grade


def test_the_ledger_and_fitness_count_the_grades_apart(rig):
    rig.serve(FIX)
    for name, check in (("a", CHECK), ("b", CHECK), ("c", "true"), ("d", None)):
        rig.plan(rel=f"bugs/{name}.md", check=check)
        rig.run(f"bugs/{name}.md")
    grades = [row["grade"] for row in rig.ledger()]
    assert grades == ["verified", "verified", "checks-pass", "unchecked"]
    (model,) = json.loads(rig.box.cli("fitness", "--json").stdout)["models"]
    assert model["grades"] == {"verified": 2, "checks-pass": 1, "unchecked": 1}


@pytest.mark.parametrize(
    ("files", "text"), [(10, "this is for another runner\n"), (1, "import absent\n")]
)
def test_a_suite_in_which_nothing_can_run_is_a_broken_base(shop, files, text):
    tests = {f"test_{number}.py": text for number in range(files)}
    shop.stock(PYTEST, {**tests, "test_calc.py": text}, test=PYTEST.command)
    assert "no model was asked" in shop.answer(NOTES, None, code=2)["cause"]


def test_the_only_test_may_import_the_module_that_the_plan_makes(shop):
    shop.stock(PYTEST, {"test_calc.py": "import tea\ndef test_it(): pass\n"}, test=PYTEST.command)
    shop.plan(("Add it", "tea.py", None))
    shop.serve(shop.reply({"tea.py": "HOT = True\n"}))
    shop.box.cli("up", "--until-idle")
    assert shop.evidence().verified


def test_failures_of_a_base_that_has_since_been_mended_excuse_nothing(shop, unconfined, tmp_path):
    needs_server = f"__import__('os').path.exists('{tmp_path}/up') and calc.sub(5, 3) == 2"
    tests = PYTEST.header + "".join(PYTEST.test(n, needs_server) for n in range(10))
    shop.stock(PYTEST, {"test_calc.py": tests}, test=PYTEST.command)
    shop.answer(NOTES, None, name="first", code=2)
    (tmp_path / "up").touch()
    shop.answer({"calc.py": PYTEST.code.replace("a - b", "b - a")}, None, code=5)


def test_a_failure_whose_cause_has_gone_proves_no_later_plan(
    shop, unconfined, tmp_path, monkeypatch
):
    shop.stock(PYTEST)
    check = f"test -e {tmp_path}/up || {PYTEST.command}"
    assert shop.answer({"calc.py": PYTEST.fixed}, check, name="first")["verified"]
    (tmp_path / "up").touch()
    monkeypatch.setattr("anchor_tui.engine.runs.checker._TRUSTED_SECONDS", 0)
    assert not shop.answer({"calc.py": PYTEST.code + "UNUSED = 1\n"}, check)["verified"]


def test_a_mistyped_test_command_costs_no_request(shop):
    shop.stock(PYTEST, test=f"{PYTEST.command} tsets/")
    assert "no model was asked" in shop.answer(NOTES, None, code=2)["cause"]


def test_the_operators_checkout_never_holds_another_tree(shop, unconfined, tmp_path):
    shop.stock(PYTEST)
    shop.plan(check=f"echo $PWD $(grep -c 'a + b' calc.py) >> {tmp_path}/seen; {CHECK}")
    shop.serve(shop.reply({"calc.py": PYTEST.fixed}))
    assert shop.run(worktree=str(shop.box.root))["verified"]
    seen = (tmp_path / "seen").read_text().splitlines()
    assert [line for line in seen if line.startswith(f"{shop.box.root} ")] == [f"{shop.box.root} 1"]


def test_a_check_that_needs_the_operators_untracked_file_proves_nothing(shop):
    shop.stock(PYTEST)
    shop.box.write(".env", "A=1\n")
    shop.plan(check="test -e .e??")
    shop.serve(shop.reply({"calc.py": PYTEST.code + "UNUSED = 1\n"}))
    report = shop.run(worktree=str(shop.box.root))
    assert report["grade"] == "checks-pass" and "outside your checkout" in report["cause"]


def test_a_project_in_a_subfolder_of_its_repository(box):
    box.commit()
    with contextlib.ExitStack() as cleanup:
        inner = ScratchProject(box.root / "apps/shop")
        for path, text in {"calc.py": PYTEST.code, "test_calc.py": PYTEST.passing}.items():
            inner.write(path, text)
        inner.write(".gitignore", ".anchor/\n")
        inner.write(".anchor/tui.yaml", json.dumps({"sandbox": {"read": [sys.prefix]}}))
        inner.plan("bugs/fix.md", steps=table(("Fix add", "", PYTEST.command)))
        box.commit()
        edits = whole("calc.py", PYTEST.fixed, footer="") + whole("test_calc.py", PYTEST.failing)
        server = cleanup.enter_context(ModelServer([edits]))
        inner.write(".anchor/endpoints.yaml", server.registry())
        report = run_plan(inner.project, "bugs/fix.md", RunOptions(), lambda _: None).report
    assert report["verified"] and report["concerns"][0]["text"].endswith(": test_calc.py")
