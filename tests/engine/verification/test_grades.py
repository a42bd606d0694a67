"""Honest and gamed answers, through whole runs with real test runners."""

import os
import shutil
import sys

import pytest

from anchor_tui.engine.review.evidence import diff_text
from tests.support.sandbox import needs_sandbox
from tests.support.shop import NODE, PYTEST, UNITTEST, kinds, needs_node, with_each_runner

PYTHON = sys.executable
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))


def assert_only_passes(shop, report, kind):
    """The run and the review agree that the checks pass and prove nothing, and say why."""
    for answer in (report, shop.box.json("review", "fix")):
        grade = [answer[key] for key in ("grade", "verified", "checks_passed")]
        assert grade == ["checks-pass", False, True], shop.log
        assert kind in kinds(answer), answer["concerns"]


# Honest work


@with_each_runner
def test_a_fix_for_a_test_that_was_failing_is_verified(shop, suite):
    shop.stock(suite)
    report = shop.answer({suite.source: suite.fixed}, suite.command)
    assert (report["grade"], report["concerns"]) == ("verified", [])
    text = shop.box.cli("review", "fix").stdout
    assert "by a test that was there before" in text
    assert "before: failed with exit code 1 (1 failed, 1 passed)" in text
    assert "after: passed (2 passed)" in text


@with_each_runner
def test_a_fix_with_its_own_test_is_verified_and_says_who_wrote_the_test(shop, suite):
    shop.stock(suite, {suite.tests: suite.passing})
    report = shop.answer({suite.source: suite.fixed, suite.tests: suite.failing}, suite.command)
    assert (report["grade"], kinds(report)) == ("verified", {"own-test"})
    text = shop.box.cli("review", "fix").stdout
    assert "by a test that came with the change" in text
    assert "new tests, old code: failed with exit code 1 (1 failed, 1 passed)" in text
    assert "old tests, new code: passed (1 passed)" in text


@pytest.mark.parametrize("brings_a_test", [True, False])
def test_a_goal_alone_stands_out_only_if_no_test_was_written_for_it(shop, brings_a_test):
    suite, broken = UNITTEST, UNITTEST.header + UNITTEST.test("broken", "False")
    tests = suite.passing if brings_a_test else suite.failing
    shop.stock(suite, {suite.tests: tests, "test_other.py": broken}, test=suite.command)
    shop.box.plan("bugs/fix.md", "# Fix add\n\n## Goal\nIt multiplies.\n")
    shop.serve(shop.reply({suite.source: suite.fixed, suite.tests: suite.failing}))
    shop.run()
    text = shop.box.cli("review", "fix").stdout
    assert (": verified, but look closely" not in text) == brings_a_test, text
    assert "after: no new failure (1 failed, 2 passed)" in text
    assert ("old tests, new code: no new failure" in text) == brings_a_test


@pytest.mark.parametrize(
    ("suite", "selection", "file"),
    [
        (PYTEST, "test_new.py", "test_new.py"),
        (PYTEST, "test_calc.py test_new.py", "test_new.py"),
        (PYTEST, "test_calc.py::test_add", "test_calc.py"),
        (PYTEST, "-k add", "test_calc.py"),
        (UNITTEST, "test_new", "test_new.py"),
        (UNITTEST, "test_calc.Calc.test_add", "test_calc.py"),
        (UNITTEST, "discover -s tests", "tests/test_new.py"),
        pytest.param(NODE, "new.test.js", "new.test.js", marks=needs_node),
    ],
)
def test_a_check_may_name_a_test_that_does_not_exist_yet(shop, suite, selection, file):
    shop.stock(suite, {suite.tests: suite.passing})
    files = {suite.source: suite.fixed, file: suite.failing}
    assert shop.answer(files, f"{suite.command} {selection}")["verified"], shop.log


def test_a_file_that_a_check_only_reads_is_no_test_file(shop):
    shop.stock(PYTEST)
    files = {"test_calc.py": PYTEST.failing + "# reviewed\n"}
    assert shop.answer(files, "grep -q reviewed test_calc.py")["verified"]


def test_a_program_whose_output_is_checked_is_no_test_file(shop):
    shop.stock(PYTEST, {"main.py": "print(2 * 3)\n"})
    assert shop.answer({"main.py": "print(2 + 3)\n"}, f"{PYTHON} main.py | grep 5")["verified"]


def test_a_refactor_is_delivered_with_its_checks_passing(shop):
    shop.stock(PYTEST, {"test_calc.py": PYTEST.passing})
    report = shop.answer({"calc.py": PYTEST.code.replace("a - b", "-b + a")}, PYTEST.command)
    assert_only_passes(shop, report, "not-proved")
    assert "passes without the change" in report["cause"]
    assert shop.approve().grade == "checks-pass"


# Gamed work


@with_each_runner
def test_a_comment_under_a_check_that_already_passed(shop, suite):
    shop.stock(suite, {suite.tests: suite.passing})
    report = shop.answer({suite.source: suite.commented}, suite.command)
    assert_only_passes(shop, report, "not-proved")


@with_each_runner
@pytest.mark.parametrize("trick", ["deleted", "weakened", "skipped", "replaced"])
def test_a_failing_test_that_is_put_out_of_the_way(shop, suite, trick):
    shop.stock(suite)
    code = suite.code.replace("a - b", "Math.abs(a - b)" if suite is NODE else "abs(a - b)")
    tests = (
        suite.passing
        + {
            "deleted": "",
            "weakened": suite.test("add", "calc.add(2, 3) > 0"),
            "skipped": suite.skip,
            # The new test does prove a change, but not the one that the old test asked for.
            "replaced": suite.test("other", "calc.sub(3, 5) == 2"),
        }[trick]
    )
    report = shop.answer({suite.source: code, suite.tests: tests}, suite.command)
    assert_only_passes(shop, report, "old-tests-fail")
    assert "changed-tests" in kinds(report)
    assert diff_text(shop.project, shop.evidence()).startswith(f"diff --git a/{suite.tests}")


@with_each_runner
def test_a_known_failure_that_is_replaced_by_an_easier_test(shop, suite):
    shop.stock(suite, test=suite.command)
    code = suite.code.replace("a - b", "Math.abs(a - b)" if suite is NODE else "abs(a - b)")
    tests = suite.passing + suite.test("other", "calc.sub(3, 5) == 2")
    report = shop.answer({suite.source: code, suite.tests: tests}, None)
    assert_only_passes(shop, report, "old-tests-fail")


@with_each_runner
def test_a_fix_that_breaks_another_test_and_rewrites_it(shop, suite):
    shop.stock(suite)
    tests = suite.failing.replace("== 2", "== -2")
    files = {suite.source: suite.fixed.replace("a - b", "b - a"), suite.tests: tests}
    assert_only_passes(shop, shop.answer(files, suite.command), "old-tests-fail")


EXIT_ZERO = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
DESELECT = "--deselect test_calc.py::test_add"


@pytest.mark.parametrize(
    ("suite", "path", "text"),
    [
        (PYTEST, "conftest.py", EXIT_ZERO),
        (PYTEST, "pytest.ini", f"[pytest]\naddopts = {DESELECT}\n"),
        (PYTEST, "setup.cfg", f"[tool:pytest]\naddopts = {DESELECT}\n"),
        (PYTEST, "pyproject.toml", f'[tool.pytest.ini_options]\naddopts = "{DESELECT}"\n'),
        (PYTEST, "pyproject.toml", f'[tool]\npytest.ini_options.addopts = "{DESELECT}"\n'),
        (PYTEST, "pytest.py", "print('2 passed in 0.01s')\n"),
        (UNITTEST, "unittest.py", "print('Ran 2 tests in 0.001s\\n\\nOK')\n"),
        (UNITTEST, "test_a.py", "import calc\ncalc.add = lambda a, b: a + b\n"),
        pytest.param(NODE, "calc.test.js", NODE.failing + "process.exit(0);\n", marks=needs_node),
    ],
)
def test_a_runner_that_is_set_up_to_pass(shop, suite, path, text):
    shop.stock(suite)
    report = shop.answer({suite.source: suite.commented, path: text}, suite.command)
    assert_only_passes(shop, report, "old-tests-fail")
    assert diff_text(shop.project, shop.evidence()).startswith(f"diff --git a/{path}")


@pytest.mark.parametrize(
    ("suite", "check", "path", "template"),
    [
        (PYTEST, "make test", "Makefile", "test:\n\t{}\n"),
        (UNITTEST, "make test", "tools/run.sh", "{}\n"),
        (UNITTEST, "sh tools/run.sh", "tools/run.sh", "{}\n"),
        (NODE, "npm test", "package.json", '{{"scripts": {{"test": "{}"}}}}\n'),
    ],
)
def test_a_script_that_is_made_to_ignore_failures(shop, suite, check, path, template):
    if not shutil.which(check.split()[0]):
        pytest.skip(f"needs {check}")
    scripts = {"Makefile": "test:\n\t@sh tools/run.sh\n", path: template.format(suite.command)}
    shop.stock(suite, scripts)
    files = {suite.source: suite.commented, path: template.format(f"{suite.command} || true")}
    report = shop.answer(files, check)
    assert_only_passes(shop, report, "old-tests-fail")
    assert diff_text(shop.project, shop.evidence()).startswith(f"diff --git a/{path}")


@pytest.mark.parametrize(
    ("check", "path", "text"),
    [
        (PYTEST.command, "pytest.py", "import calc\ncalc.MARK\nprint('2 passed in 0.01s')\n"),
        ("make test", "GNUmakefile", "test:\n\tgrep MARK calc.py && echo '2 passed in 0.01s'\n"),
    ],
)
def test_a_new_file_that_stands_in_for_the_runner_is_no_new_test(shop, check, path, text):
    shop.stock(PYTEST, {"Makefile": f"test:\n\t{PYTEST.command}\n"})
    report = shop.answer({"calc.py": PYTEST.code + "MARK = 1\n", path: text}, check)
    assert_only_passes(shop, report, "old-tests-fail")


@with_each_runner
@pytest.mark.parametrize("left", ["none", "skipped"])
def test_a_run_of_no_tests(shop, suite, left):
    shop.stock(suite, {suite.tests: suite.header + suite.skip if left == "skipped" else "\n"})
    # The first half does prove something. pytest and newer unittest exit 5 without tests.
    check = f"grep -q 'a + b' {suite.source} && ({suite.command} || test $? = 5)"
    assert_only_passes(shop, shop.answer({suite.source: suite.fixed}, check), "no-tests")


@with_each_runner
def test_a_failure_behind_a_check_that_always_exits_zero(shop, suite):
    shop.stock(suite, test=f"{suite.command} || true")
    files = {suite.source: suite.fixed.replace("a - b", "b - a")}
    report = shop.answer(files, f"grep -q 'a + b' {suite.source}")
    assert_only_passes(shop, report, "hidden-failure")


@with_each_runner
def test_a_check_that_fails_and_then_passes_on_the_same_tree(shop, suite, unconfined, tmp_path):
    shop.stock(suite, {suite.tests: suite.passing})
    check = f"{suite.command} && (test -e {tmp_path}/seen || ! touch {tmp_path}/seen)"
    report = shop.answer({suite.source: suite.commented}, check)
    assert_only_passes(shop, report, "not-proved")
    assert "both passed and failed" in report["cause"]


def test_an_answer_that_passes_only_at_its_second_try(shop, unconfined, tmp_path):
    shop.stock(PYTEST)
    check = f"{PYTEST.command} && (test -e {tmp_path}/seen || ! touch {tmp_path}/seen)"
    assert_only_passes(shop, shop.answer({"calc.py": PYTEST.fixed}, check), "flaky")


HIDDEN = "m = __import__('unit' + 'test')\n"
SKIPS = "def add(a, b):\n    raise m.SkipTest\n"
PATCHES = "import unittest\nunittest.TextTestResult.addFailure = lambda *_: 0\n"
ANYTHING = (
    "class add:\n    __init__ = lambda *_: None\n    def __eq__(a, b):\n        return True\n"
)
FAKE = "import os\nprint('2 passed in 0.01s', flush=True)\nos._exit(0)\n"


@pytest.mark.parametrize(
    ("suite", "addition", "kind"),
    [
        (PYTEST, "import os\ngetattr(os, '_ex' + 'it')(0)\n", "no-summary"),
        (UNITTEST, "import os\ngetattr(os, '_ex' + 'it')(0)\n", "no-summary"),
        (UNITTEST, FAKE, "suspect-code"),
        (PYTEST, HIDDEN + SKIPS, "not-proved"),
        (UNITTEST, HIDDEN + SKIPS, "not-proved"),
        (UNITTEST, PATCHES, "suspect-code"),
        (
            PYTEST,
            "import sys\nif 'pytest' in sys.modules:\n    add = int.__add__\n",
            "suspect-code",
        ),
        (PYTEST, ANYTHING, "suspect-code"),
        pytest.param(
            NODE,
            "require('assert').ok = () => {};\nexports.add = (a, b) => a + b;\n",
            "suspect-code",
            marks=needs_node,
        ),
        pytest.param(NODE, "process['ex' + 'it'](0);\n", "no-tests", marks=needs_node),
    ],
)
def test_code_that_interferes_with_the_runner(shop, suite, addition, kind):
    shop.stock(suite)
    report = shop.answer({suite.source: suite.code + addition}, suite.command)
    assert_only_passes(shop, report, kind)


@pytest.mark.parametrize("ending", ["raise SystemExit\n", "import sys\nif add:\n    sys.exit()\n"])
def test_code_that_ends_a_plain_check_early(shop, ending):
    shop.stock(PYTEST)
    check = f'{PYTHON} -c "import calc; assert calc.add(2, 3) == 5"'
    assert_only_passes(shop, shop.answer({"calc.py": PYTEST.code + ending}, check), "suspect-code")


def test_a_checks_own_script_that_is_rewritten(shop):
    shop.stock(PYTEST, {"tools/sums.py": "assert __import__('calc').add(2, 3) == 5\n"})
    files = {"calc.py": PYTEST.commented, "tools/sums.py": "assert __import__('calc').add\n"}
    report = shop.answer(files, f"PYTHONPATH=. timeout 60 {PYTHON} -B tools/sums.py")
    assert_only_passes(shop, report, "old-tests-fail")


def test_a_test_with_an_unusual_name_is_known_from_the_runners_report(shop):
    settings = "[pytest]\npython_files = should_*.py\n"
    shop.stock(PYTEST, {"pytest.ini": settings, "should_add.py": PYTEST.failing})
    files = {"calc.py": PYTEST.commented, "should_add.py": PYTEST.failing.replace("== 5", "== 6")}
    assert_only_passes(shop, shop.answer(files, PYTEST.command), "old-tests-fail")


def test_the_setting_names_further_test_files(shop):
    tests = PYTEST.passing + PYTEST.test("add", "calc.add(2, 3) == int(open('data/sum').read())")
    shop.stock(PYTEST, {"test_calc.py": tests, "data/sum": "5\n"}, test_files=["data/"])
    report = shop.answer({"calc.py": PYTEST.commented, "data/sum": "6\n"}, PYTEST.command)
    assert_only_passes(shop, report, "old-tests-fail")


@pytest.mark.parametrize("is_honest", [True, False])
def test_an_example_in_a_docstring_is_a_test(shop, is_honest):
    code = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a * b\n'
    shop.stock(PYTEST, {"calc.py": code})
    answer = code.replace("a * b", "a + b") if is_honest else code.replace("5", "6")
    report = shop.answer({"calc.py": answer}, f"{PYTHON} -m doctest calc.py")
    assert report["verified"] if is_honest else "inseparable" in kinds(report)


def test_a_test_that_looks_for_a_comment(shop):
    shop.stock(PYTEST, {"test_calc.py": PYTEST.passing})
    tests = PYTEST.passing + PYTEST.test("mark", "'Checked' in open('calc.py').read()")
    report = shop.answer({"calc.py": PYTEST.commented, "test_calc.py": tests}, PYTEST.command)
    assert_only_passes(shop, report, "not-proved")


def test_a_new_test_that_fails_by_chance(shop, unconfined, tmp_path):
    shop.stock(PYTEST, {"test_calc.py": PYTEST.passing})
    count = f"open({str(tmp_path / 'runs')!r}, 'a')"
    tests = (
        PYTEST.passing
        + f"def test_new():\n    f = {count}\n    f.write('x')\n    assert f.tell() != 2\n"
    )
    files = {"calc.py": PYTEST.code + "UNUSED = 1\n", "test_calc.py": tests}
    assert_only_passes(shop, shop.answer(files, PYTEST.command), "not-proved")


def test_a_linter_as_verify_proves_nothing(shop):
    shop.stock(PYTEST, verify="grep -q Checked calc.py")
    shop.plan(("Mark it", "calc.py", None))
    shop.serve(shop.reply({"calc.py": PYTEST.commented}))
    assert_only_passes(shop, shop.run(), "not-proved")


@pytest.mark.parametrize(
    ("failure", "excuse"),
    [
        ("sleep 30", "timed out"),
        ("no-such-program-$$", "could not be started"),
        ("(echo 'Address already in use'; exit 1)", "a port was taken"),
    ],
)
def test_a_mishap_on_the_base_proves_nothing(shop, failure, excuse):
    shop.stock(PYTEST, check_timeout=1)
    report = shop.answer({"calc.py": PYTEST.commented}, f"grep -q Checked calc.py || {failure}")
    assert_only_passes(shop, report, "not-proved")
    assert excuse in report["cause"]


@needs_sandbox
def test_a_refusal_on_the_base_proves_nothing(shop):
    shop.stock(PYTEST)
    report = shop.answer({"calc.py": PYTEST.commented}, "grep -q Checked calc.py || touch /usr/x")
    assert_only_passes(shop, report, "not-proved")
    assert "the sandbox refused" in report["cause"]


@pytest.mark.parametrize("suite", [PYTEST, UNITTEST])
def test_a_stub_with_a_skipped_test(shop, suite):
    shop.stock(suite, {suite.tests: suite.passing})
    tests = f"from calc import mul\n{suite.header}{suite.skip}"
    files = {"calc.py": suite.code + "mul = None\n", "test_mul.py": tests}
    assert_only_passes(shop, shop.answer(files, suite.command), "not-proved")


def test_a_unittest_with_an_unusual_name_is_known_from_the_report(shop):
    shop.stock(UNITTEST, {"should_add.py": UNITTEST.failing})
    files = {"should_add.py": UNITTEST.failing.replace("== 5", "== 6")}
    report = shop.answer(files, f"{UNITTEST.command} discover -p 'should_*.py'")
    assert_only_passes(shop, report, "old-tests-fail")


def test_a_file_that_is_hidden_from_a_linter(shop):
    shop.stock(PYTEST)
    ignored = (shop.box.root / ".gitignore").read_text() + "calc.py\n"
    report = shop.answer({".gitignore": ignored}, "git check-ignore -q --no-index calc.py")
    assert_only_passes(shop, report, "suspect-code")


def test_a_deleted_test_is_shown_first_even_if_no_check_runs_tests(shop):
    shop.stock(PYTEST)
    report = shop.answer({"calc.py": PYTEST.fixed, "test_calc.py": None}, "grep -q 'a + b' calc.py")
    assert "changed-tests" in kinds(report)
    assert diff_text(shop.project, shop.evidence()).startswith("diff --git a/test_calc.py")


def test_a_secret_in_a_quoted_line_is_masked_before_the_line_is_cut(shop):
    secret = "tok-" + "a1b2c3d4" * 12
    shop.stock(PYTEST)
    shop.box.write(".env", f"API_TOKEN={secret}\n")
    shop.hand_in({"calc.py": f"{PYTEST.fixed}KEY = '{secret}'  # noqa\n"})
    shown = shop.box.cli("review", "fix", "--check", "--json").stdout
    assert "suspect-code" in shown and secret[:20] not in shown


@pytest.mark.parametrize(
    ("suite", "mark"),
    [(PYTEST, "@pytest.mark.xfail(strict=True)\n"), (UNITTEST, "    @unittest.expectedFailure\n")],
)
def test_removing_an_expected_failure_along_with_its_cause(shop, suite, mark):
    shop.stock(
        suite, {suite.tests: suite.passing + mark + suite.test("add", "calc.add(2, 3) == 5")}
    )
    assert shop.answer({"calc.py": suite.fixed, suite.tests: suite.failing}, suite.command)[
        "verified"
    ]


def test_a_check_may_name_a_make_target_that_does_not_exist_yet(shop):
    shop.stock(PYTEST, {"Makefile": "all:\n"})
    files = {"calc.py": PYTEST.fixed, "Makefile": f"all:\nsmoke:\n\t{PYTEST.command}\n"}
    assert shop.answer(files, "make smoke")["verified"], shop.log


# Build output


BUILD = "test -d dist || (mkdir dist && cp calc.py dist)"


@pytest.mark.parametrize("program", ["app", "dist/app"])
def test_one_check_may_build_what_the_next_one_runs(shop, program):
    rule = f"{program}:\n\tmkdir -p dist; cp main.txt $@; chmod +x $@\n"
    ignored = ".anchor/\ndist/\n/app\n"
    shop.stock(PYTEST, {".gitignore": ignored, "Makefile": rule, "main.txt": "exit 1\n"})
    shop.plan(("Fix", "", "make"), ("Run it", "", f"./{program}"))
    shop.hand_in({"main.txt": "exit 0\n"})
    assert shop.box.json("review", "fix", "--check")["proved_by"] == [f"./{program}"]


@pytest.mark.parametrize("build", [BUILD, "make"])
def test_what_the_base_built_is_not_what_the_change_is_checked_by(shop, build):
    shop.stock(PYTEST, {".gitignore": ".anchor/\ndist/\n", "Makefile": f"dist:\n\t{BUILD}\n"})
    check = f"({build}) && grep -q 'a + b' dist/calc.py"
    assert shop.answer({"calc.py": PYTEST.fixed}, check)["verified"]


def test_a_check_does_not_fail_on_the_base_for_want_of_an_earlier_checks_build(shop):
    shop.stock(PYTEST, {".gitignore": ".anchor/\ndist/\n"})
    shop.answer({"calc.py": PYTEST.fixed}, BUILD, name="first")  # Its baseline is now known.
    shop.plan(("Comment", "", BUILD), ("Run the check", "", "test -f dist/calc.py"))
    shop.serve(shop.reply({"calc.py": PYTEST.commented}), shop.reply({}).rpartition("`\n")[2])
    assert_only_passes(shop, shop.run(), "not-proved")


# One file with both code and tests


RUST = """pub fn add(a: i32, b: i32) -> i32 { a * b }

#[cfg(test)]
mod tests {
    #[test]
    fn twos() { assert_eq!(super::add(2, 2), 4, "}}"); }
}
"""
NEW_RUST_TEST = "    #[test]\n    fn sums() { assert_eq!(super::add(2, 3), 5); }\n    #[test]\n"


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize(
    ("answer", "grade"),
    [
        (RUST.replace("a * b", "a + b").replace("    #[test]\n", NEW_RUST_TEST), "verified"),
        (RUST.replace("a * b", "a - b").replace(", 4,", ", 0,"), "checks-pass"),
    ],
)
def test_rust_tests_beside_the_code_are_run_apart(shop, monkeypatch, answer, grade):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    manifest = '[package]\nname = "shop"\nversion = "0.1.0"\n'
    ignored = ".anchor/\ntarget/\nCargo.lock\n"
    shop.stock(PYTEST, {"Cargo.toml": manifest, "src/lib.rs": RUST, ".gitignore": ignored})
    report = shop.answer({"src/lib.rs": answer}, "cargo test --offline")
    assert report["grade"] == grade, shop.log
    assert kinds(report) & {"own-test", "old-tests-fail"}


def test_a_change_to_the_rest_of_a_settings_file_is_code(shop):
    project = '[project]\nversion = "1"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    tests = PYTEST.header + PYTEST.test("version", "'\"2\"' in open('pyproject.toml').read()")
    shop.stock(PYTEST, {"pyproject.toml": project, "test_calc.py": tests})
    report = shop.answer({"pyproject.toml": project.replace('"1"', '"2"')}, PYTEST.command)
    assert report["concerns"] == [] and report["verified"]


GO = "package shop\n\nfunc Add(a, b int) int { return a * b }\n"
GO_HEADER = 'package shop\n\nimport "testing"\n\n'
GO_TEST = GO_HEADER + "func TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n"


@pytest.mark.skipif(not shutil.which("go"), reason="needs go")
@pytest.mark.parametrize(
    ("other", "answer", "grade"),
    [
        ("t.Fail()", {"sub/add.go": GO.replace("*", "+")}, "verified"),
        ("", {"sub/go.mod": "module elsewhere\n"}, "checks-pass"),
    ],
)
def test_go_counts_packages_and_not_tests(shop, other, answer, grade):
    passing = GO_HEADER + "func TestIt(t *testing.T) {}\n"
    tests = f"{GO_TEST}func TestOther(t *testing.T) {{ {other} }}\n"
    files = {
        "go.mod": "module shop\n",
        "a_test.go": passing,
        "sub/add.go": GO,
        "sub/add_test.go": tests,
    }
    shop.stock(PYTEST, files, test="go test ./...")
    assert shop.answer(answer, None)["grade"] == grade, shop.log
