"""The results from which a commit is graded. Journals store them, so give a new field a default."""

from dataclasses import dataclass
from typing import Literal

Grade = Literal["verified", "checks-pass", "unchecked"]
GRADE_WORDS: dict[Grade, str] = {
    "verified": "verified",
    "checks-pass": "checks pass",
    "unchecked": "unchecked",
}
_PYTEST_USAGE_ERROR = 4  # as for a path that does not exist
_MANY = 10  # failing tests
PASSED, NOT_RUN = "passed", "not run"


class Graded:
    """For a class that has a grade."""

    __slots__ = ()
    grade: Grade

    @property
    def verified(self) -> bool:
        return self.grade == "verified"

    @property
    def checks_passed(self) -> bool:
        return self.grade != "unchecked"


def grade_as_json(grade: Grade) -> dict[str, object]:
    return {"grade": grade, "verified": grade == "verified", "checks_passed": grade != "unchecked"}


@dataclass(frozen=True, slots=True)
class RunnerReport:
    """What a known test runner said."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    failures: tuple[str, ...] = ()  # the tests, or the files that could not be loaded
    unsteady: tuple[str, ...] = ()  # tests that failed in only some runs on this tree
    unexpected_passes: int = 0  # among the failed: tests that were marked as expected to fail
    names_all_failures: bool = True
    failed_to_load: bool = False  # so the counts leave some tests out
    counts_packages: bool = False  # as Go does without `-v`, so `passed` is not a number of tests
    stopped_early: bool = False  # as `pytest -x` does

    @property
    def is_empty(self) -> bool:
        return not (self.passed or self.failed)

    @property
    def in_words(self) -> str:
        counts = {"failed": self.failed, "passed": self.passed, "skipped": self.skipped}
        if self.counts_packages:
            counts["packages passed" if self.passed > 1 else "package passed"] = counts.pop(
                "passed"
            )
        return ", ".join(f"{n:,} {word}" for word, n in counts.items() if n) or "no tests"


@dataclass(frozen=True, slots=True)
class CheckRun:
    """The result of one command on one tree."""

    failure: str  # how it failed; empty if it exited 0
    seconds: float
    time: float
    output: str  # the end of it
    report: RunnerReport | None = None
    exit_code: int | None = None
    mishap: str = ""  # a timeout, a missing program or a taken port
    refusals: tuple[str, ...] = ()  # what the sandbox refused, and the setting that allows it
    lacks_dependency: bool = False  # a module or file that the worktree does not have
    may_be_cut_short: bool = False  # its failure may have kept a later test or part from running
    is_repeated: bool = False  # another run on this tree gave the same result
    is_flaky: bool = False  # this tree has both passed and failed

    @property
    def inconclusive(self) -> bool:
        """Whether it failed in a way that may say nothing about the code."""
        return bool(self.failure and (self.mishap or self.refusals))

    def outside_cause(self, other: "CheckRun") -> str:
        """Return a mishap or refusal that could explain why this failed and the other did not."""
        refusals = (refusal for refusal in self.refusals if refusal not in other.refusals)
        return self.mishap or next(refusals, "") if self.failure else ""

    @property
    def failing_tests(self) -> frozenset[str]:
        return frozenset(self.report.failures if self.report else ())

    @property
    def names_its_failures(self) -> bool:
        """Whether it failed, and a known runner named every failing test."""
        is_named = bool(self.report and self.report.failures and self.report.names_all_failures)
        return bool(self.failure) and is_named

    @property
    def is_broken(self) -> bool:
        """Whether it failed in some way other than by named tests, or by finding no tests."""
        if not (self.failure and self.report):
            return bool(self.failure)
        # If nothing passes, the named tests may only show a missing package or the wrong runner.
        is_suspect = self.inconclusive or self.lacks_dependency or self.report.failed >= _MANY
        is_total = is_suspect and not (self.report.passed or self.report.counts_packages)
        has_no_tests = self.report.is_empty and self.exit_code != _PYTEST_USAGE_ERROR
        return is_total or not (self.names_its_failures or has_no_tests)

    def fails_only_like(self, other: "CheckRun") -> bool:
        """Return whether every test that fails here fails in the other run too."""
        if self.is_broken or not (self.names_its_failures and self.report and other.report):
            return False
        is_no_worse = self.report.failed <= other.report.failed
        return is_no_worse and self.failing_tests <= other.failing_tests

    @property
    def in_words(self) -> str:
        return (self.failure or PASSED) + (f" ({self.report.in_words})" if self.report else "")


@dataclass(frozen=True, slots=True)
class Comparison:
    """One command's results on up to four trees. None means that it was not run on that one."""

    command: str
    after: CheckRun  # new code, new tests
    baseline: CheckRun | None = None  # old code, old tests
    new_tests_on_old_code: CheckRun | None = None
    old_tests_on_new_code: CheckRun | None = None
    uses_changed_tests: bool = False
    passed: bool = True  # `after` exited 0, or failed only tests that may

    @property
    def before(self) -> CheckRun | None:
        """The result that differs from `after` by the change of code alone."""
        return self.new_tests_on_old_code if self.uses_changed_tests else self.baseline

    @property
    def old_failures_are_known(self) -> bool:
        """Whether the old tests fail only as they did on the base.

        A test that the change has removed or rewritten is no longer just a known failure.
        """
        old_tests, baseline = self.old_tests_on_new_code, self.baseline
        if not (old_tests and baseline):
            return False
        return old_tests.fails_only_like(baseline) and old_tests.fails_only_like(self.after)


@dataclass(frozen=True, slots=True)
class Proof:
    """All that was found out about one tree, by comparing it with the commit `base`."""

    tree: str
    base: str
    comparisons: tuple[Comparison, ...]
    changed_tests: tuple[str, ...] = ()  # lines were removed, or it is a runner's setting or script
    added_tests: tuple[str, ...] = ()  # test files that only gained lines
    changes_code: bool = True
    only_comments: bool = False  # outside the test files
    inseparable: tuple[str, ...] = ()  # files whose code could not be told from their tests
    tampering: tuple[str, ...] = ()  # added code that could override any runner's result
    shortcuts: tuple[str, ...] = ()  # added code that could pass a check which has no known runner
    rewrote: tuple[str, ...] = ()  # files that the checks changed, so they judged another tree
    proved_rounds: tuple[int, ...] = ()  # steps of review notes that a check proved


@dataclass(frozen=True, slots=True)
class CheckResult:
    command: str
    result: str  # PASSED, NOT_RUN, or how it failed
    commit: str | None  # what it ran on. Only a result on the assessed commit counts.

    @property
    def passed(self) -> bool:
        return self.result == PASSED

    def ran_on(self, commit: str | None) -> bool:
        return self.commit is not None and self.commit == commit


@dataclass(frozen=True, slots=True)
class Concern:
    """Something for the reviewer to look at. docs/verified.md lists the kinds."""

    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Critique:
    verdict: str | None  # ACCEPT, REVISE or ESCALATE; None if the critic gave none
    text: str
    commit: str | None  # what it judged, which may be older than the commit shown
    is_author: bool = False  # the same model wrote some of the work

    @property
    def heading(self) -> str:
        own = " (the model that wrote the work)" if self.is_author else ""
        return f"Critic{own}: {self.verdict or 'no verdict'}"

    @property
    def objects(self) -> bool:
        return self.verdict in ("REVISE", "ESCALATE")
