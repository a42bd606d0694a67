"""`outputs/` holds what each runner printed for a few small tests, without its stack traces."""

import time
from pathlib import Path

import pytest

from anchor_tui.engine.verification.runners import read_report

OUTPUTS = Path(__file__).parent / "outputs"
IN_CLASS = ["test_a.py::T::test_bad", "test_a.py::T::test_sub"]


@pytest.mark.parametrize(
    ("name", "counts", "failures"),
    [
        ("pytest", (2, 4, 1), [*IN_CLASS, "test_b.py", "test_c.py::test_p[a - b]"]),
        ("pytest-quiet", (1, 2, 1), IN_CLASS),
        ("pytest-stopped", (0, 1, 0), ["test_c.py::test_p[a - b]"]),
        (
            "unittest",
            (1, 4, 1),
            [
                "test_b (unittest.loader._FailedTest.test_b)",
                "test_bad (test_a.T.test_bad)",
                "test_sub (test_a.T.test_sub)",
            ],
        ),
        ("node-tap", (1, 2, 1), ["b.test.js", "bad", "group"]),
        ("node-spec", (1, 2, 1), ["b.test.js", "bad", "group"]),
        ("jest", (1, 2, 1), ["./a.test.js: group › bad", "./b.test.js: Test suite failed to run"]),
        ("vitest", (1, 2, 1), ["a.test.js > group > bad", "b.test.js [ b.test.js ]"]),
        ("cargo", (1, 1, 1), ["tests::bad"]),
        ("cargo-build", (0, 1, 0), ["`shop` (lib test)"]),
        ("go", (1, 3, 0), ["shop/a: TestBad", "shop/a: TestBad/x", "shop/b"]),
        ("go-verbose", (2, 3, 1), ["shop/a: TestBad", "shop/a: TestBad/x", "shop/b"]),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\x1b[0m\r\n"])
def test_counts_and_names(name, counts, failures, line_end):
    report = read_report((OUTPUTS / f"{name}.txt").read_text().replace("\n", line_end))
    assert (report.passed, report.failed, report.skipped) == counts
    assert list(report.failures) == failures
    assert report.stopped_early == (name in ("pytest-stopped", "cargo"))
    assert report.names_all_failures == (name != "cargo-build")


@pytest.mark.parametrize(
    "output",
    [
        "no tests ran in 0.00s",
        "4 deselected in 0.00s",
        "Ran 0 tests in 0.000s\n\nNO TESTS RAN",
        "No tests found, exiting with code 1",
        "No test files found, exiting with code 1",
        "ok  \tshop/c\t0.002s [no tests to run]",
    ],
)
def test_a_run_of_no_tests_is_an_empty_report(output):
    assert read_report(output).is_empty


@pytest.mark.parametrize("output", ["", "All checks passed!", "Found 3 errors in 2 files", "ok"])
def test_other_output_is_no_report(output):
    assert read_report(output) is None


def test_failures_that_are_counted_but_not_named_are_not_known():
    assert not read_report("2 failed, 1 passed in 0.1s").names_all_failures


@pytest.mark.parametrize("piece", ["1 passed, ", " ", "not ok 1 - (", "FAIL ", "[", ".", "= "])
def test_reading_takes_linear_time(piece):
    summaries = "".join(path.read_text() for path in OUTPUTS.iterdir())
    started = time.process_time()
    read_report(summaries + f"{(piece * 2000)[:2000]}\n" * 500)
    assert time.process_time() - started < 3
