import pytest

from anchor_tui.engine.verification.shell import ExecutedFiles, only_reads
from anchor_tui.engine.verification.testfiles import Inseparable, combine, is_test


@pytest.mark.parametrize(
    "path",
    [
        *("tests/data/a.json", "pkg/test_a.py", "pkg/a_test.py", "app/tests.py"),
        *("src/a.test.tsx", "src/a.spec.mjs", "src/__tests__/a.js", "src/a.js.snap", "test.js"),
        *("pkg/a_test.go", "pkg/testdata/in.txt", "tests/it.rs", "src/parse/tests.rs"),
        *("src/test/java/A.java", "app/CartTest.java", "spec/cart.rb", "lib/cart_spec.rb"),
        *("testutils.py", "internal/testutil/u.go", "examples/sum.expected", "expected.txt"),
    ],
)
def test_tests_by_convention(path):
    assert is_test(path)


@pytest.mark.parametrize(
    "path", ["src/click/testing.py", "contest.py", "latest.js", "specs/api.md", "Contest.java"]
)
def test_other_files_are_not_tests(path):
    assert not is_test(path)


FILES = {
    "package.json": '{"scripts": {"e2e": "python check.py", "start": "python calc.py"}}',
    "calc.py": "",
    "check.py": "",
    "pkg/__main__.py": "",
    "sub/run.sh": "python3 inner.py",
    "sub/inner.py": "",
    "Makefile": "test:\n\t@$(PYTHON) check.py\n",
}


@pytest.mark.parametrize(
    ("command", "executed"),
    [
        ("python3 check.py calc.py", {"check.py"}),
        ("A=1 uv run python -u check.py 2>&1 | tail", {"check.py"}),
        ("cd sub && ./run.sh", {"sub/run.sh", "sub/inner.py"}),
        ("bash -c 'python -m pkg --self-check'", {"pkg/__main__.py"}),
        ("python -W error check.py", {"check.py"}),
        ("cd sub; timeout -k 5 60 bash -euo pipefail run.sh", {"sub/run.sh", "sub/inner.py"}),
        ("cd sub; sh < run.sh", {"sub/run.sh", "sub/inner.py"}),
        ('python "$DIR/inner.py"', {"sub/inner.py"}),
        ("for t in sub/*.sh; do sh $t; done", {"sub/run.sh"}),
        ("npm run e2e", {"package.json", "check.py"}),
        ("make test", {"Makefile", "check.py"}),
        ("pytest check.py::test_a --cov calc.py", {"check.py"}),
        ("python -m unittest check.Case.test_a", {"check.py"}),
        ("grep -q x calc.py && ruff check calc.py", set()),
        ("python -m py_compile calc.py", set()),
        ("python calc.py | grep 5", set()),
        ("echo 'unclosed", set()),
    ],
)
def test_the_files_that_a_command_executes(command, executed):
    assert ExecutedFiles(FILES, lambda path: [FILES[path]]).reached_by(command) == executed


def test_a_check_only_reads_if_it_starts_nothing_else():
    assert only_reads("! grep -q '$(x)' a.py && test -f b")
    assert not only_reads('test "$(./run)" = 1') and not only_reads("cat a | sh")


def test_rust_tests_are_found_past_braces_in_strings_and_comments():
    tests = '#[ignore]\n#[test]\nfn t() { let _ = ("}", \'}\', r#""}"#); /* } */ }'
    combined = combine("a.rs", code_from="fn old<'a>() {}", tests_from=f"fn new() {{}}\n{tests}")
    assert combined.split() == f"fn old<'a>() {{}} {tests}".split()


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.rs", "mod m { #[test] fn t() { a() } }", "mod m { #[test] fn t() {} }"),
        ("Cargo.toml", "[lib]\n", "[lib]\ntest = false\n"),
        ("pyproject.toml", "# A\n", "tool.pytest.ini_options.addopts = '-k x'\n"),
        ("package.json", "{}", "{"),
    ],
)
def test_what_cannot_be_separated_says_so(path, one, other):
    with pytest.raises(Inseparable):
        combine(path, code_from=one, tests_from=other)
