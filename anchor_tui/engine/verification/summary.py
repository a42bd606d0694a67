"""Put a check's results before and after a change into words, for people and for the critic."""

from collections.abc import Iterator
from typing import NamedTuple

from anchor_tui.engine.verification.grade import is_own_test
from anchor_tui.engine.verification.model import CheckRun, Comparison

_OUTPUT_LINES = 6


class ResultInWords(NamedTuple):
    label: str
    text: str
    output: list[str]  # its last lines


def results_in_words(comparison: Comparison) -> Iterator[ResultInWords]:
    def row(label: str, run: CheckRun, lines: int = _OUTPUT_LINES) -> ResultInWords:
        output = [line for line in run.output.split("\n") if any(map(str.isalnum, line))]
        lines = lines if run.failure else min(lines, 2)
        return ResultInWords(label, run.in_words, output[-lines:] if lines else [])

    def passing_row(label: str, run: CheckRun, lines: int) -> ResultInWords:
        """Show failures that the base has too as a pass, since they do not count."""
        if not (run.failure and run.report):
            return row(label, run, lines)
        return ResultInWords(label, f"no new failure ({run.report.in_words})", [])

    baseline = comparison.baseline
    new_tests, old_tests = comparison.new_tests_on_old_code, comparison.old_tests_on_new_code
    if baseline:
        yield row("before", baseline, 0 if new_tests else _OUTPUT_LINES)
    if new_tests:
        yield row("new tests, old code", new_tests)
    yield (passing_row if comparison.passed else row)("after", comparison.after, _OUTPUT_LINES)
    if old_tests and (
        not old_tests.failure or (comparison.passed and comparison.old_failures_are_known)
    ):
        yield passing_row("old tests, new code", old_tests, 0)
    elif old_tests:
        yield row("old tests, new code", old_tests)


def who_wrote_the_test(comparison: Comparison) -> str:
    """Describe a proving check by where its test came from."""
    if is_own_test(comparison):
        return "proves the change, by a test that came with the change"
    if comparison.before and comparison.before.failing_tests:
        return "proves the change, by a test that was there before"
    return "proves the change, as the check was written before it"


def comparison_lines(comparison: Comparison, proves: bool) -> list[str]:
    lines = [who_wrote_the_test(comparison)] if proves else []
    for result in results_in_words(comparison):
        lines += [f"{result.label}: {result.text}", *(f"  | {line}" for line in result.output)]
    return lines
