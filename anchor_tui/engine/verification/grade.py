"""The one decision how far a commit is verified. Runs, landings and reviews all call `assess`.

Verified: every check passes, the old tests still pass, and some check fails without the new code.
Checks pass: every check passes, but that is all. Unchecked: anything less.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from anchor_tui.engine.plans.steps import Step, may_change_nothing
from anchor_tui.engine.scope import named_files
from anchor_tui.engine.text import count, list_paths
from anchor_tui.engine.verification.checklist import Checklist
from anchor_tui.engine.verification.model import (
    PASSED,
    CheckResult,
    CheckRun,
    Comparison,
    Concern,
    Grade,
    Proof,
)
from anchor_tui.engine.verification.testfiles import is_runner_setting, is_test

CONFIRMED_UNDER_SECONDS = 60  # a quicker failure must be seen twice to prove anything
_NO_SUCH_CHECK = re.compile(
    r"Missing script|No rule to make target|no test target named|no test specified"
)
_NOT_COMPARED = "the checks were not compared with the base; check the branch again to do that"


@dataclass(frozen=True, slots=True)
class Verification:
    grade: Grade
    proved_by: tuple[str, ...]  # the commands that fail without the change
    obstacles: tuple[Concern, ...]  # why the checks pass and the commit is still not verified
    remarks: tuple[Concern, ...]  # which leave the grade as it is
    not_passed: tuple[CheckResult, ...]  # failed on the commit, or never ran on it
    unchecked_steps: tuple[Step, ...]  # that no command covers
    changed_tests: tuple[str, ...]  # and runners' settings, apart from tests that were only added
    generic: bool  # with no scope and no check of its own, any harmless change would pass
    flagged: tuple[str, ...]  # tests and checked files that changed with no scope from a person

    @property
    def ignores_the_goal(self) -> bool:
        """Whether nothing that ran was written for this plan, not even a test of its own."""
        has_own_test = any(remark.kind == "own-test" for remark in self.remarks)
        return self.generic and not has_own_test


def assess(
    commit: str | None,
    *,
    changed: Collection[str],
    steps: Sequence[Step],
    checklist: Checklist,
    checks: Sequence[CheckResult],
    proof: Proof | None,
    is_scoped: bool,
    checks_rewrote_files: bool = False,
) -> Verification:
    """Grade a commit.

    `checks` has a result for each command of the checklist, and for any other that ran on the
    commit. `steps` includes the rounds of review notes. `proof` must be of this commit's tree.
    """
    commands = [check.command for check in checks]
    covers_all = checklist.of_plan or checklist.of_project
    unchecked = () if covers_all else tuple(s for s in steps if not (s.check or s.is_review_round))
    not_passed = tuple(check for check in checks if not (check.passed and check.ran_on(commit)))
    rewrote = checks_rewrote_files or bool(proof and proof.rewrote)
    all_pass = bool(changed and checks) and not (not_passed or unchecked or rewrote)
    # A command that has since left the plan proves nothing.
    compared = [c for c in proof.comparisons if c.command in checklist.commands] if proof else []
    provers = [c for c in compared if all_pass and not why_no_proof(c, checklist)]
    obstacles = tuple(_obstacles(proof, compared, provers, checklist)) if all_pass else ()
    grade: Grade = "unchecked" if not all_pass else "checks-pass" if obstacles else "verified"
    by_name = tuple(path for path in changed if is_test(path) or is_runner_setting(path))
    changed_tests = proof.changed_tests if proof else by_name
    # Added lines can disable a test too, as a mark that skips it does.
    if proof and any(obstacle.kind == "old-tests-fail" for obstacle in obstacles):
        changed_tests += proof.added_tests
    remarks = [*_about_test_files(proof, changed_tests, provers)]
    for comparison in compared:
        remarks += _about_test_counts(comparison)
    if proof and grade == "verified":
        proving = [c.command for c in provers]
        remarks += _unproved_steps(steps, proving, proof.proved_rounds)
        if (
            checklist.own
            and set(checklist.own).isdisjoint(proving)
            and not all(map(is_own_test, provers))
        ):
            remarks.append(Concern("unproved-step", "none of the plan's own checks proves it"))
        if proof.only_comments:
            remarks.append(Concern("only-comments", "it changes nothing but comments"))
    return Verification(
        grade=grade,
        proved_by=tuple(c.command for c in provers if grade == "verified"),
        obstacles=obstacles,
        remarks=tuple(remarks),
        not_passed=not_passed,
        unchecked_steps=unchecked,
        changed_tests=changed_tests,
        generic=not is_scoped and bool(commands) and commands == checklist.of_project,
        flagged=() if is_scoped else _tests_and_checked_files(changed, commands),
    )


def passes(after: CheckRun, baseline: CheckRun | None, allows_known_failures: bool) -> bool:
    return not after.failure or bool(
        allows_known_failures and baseline and after.fails_only_like(baseline)
    )


def assess_proof(
    proof: Proof,
    changed: Collection[str],
    steps: Sequence[Step],
    checklist: Checklist,
    *,
    is_scoped: bool,
) -> Verification:
    """Grade the tree of a proof that was just made, and so holds every result."""
    checks = [
        CheckResult(c.command, PASSED if c.passed else c.after.failure, proof.tree)
        for c in proof.comparisons
    ]
    return assess(
        proof.tree,
        changed=changed,
        steps=steps,
        checklist=checklist,
        checks=checks,
        proof=proof,
        is_scoped=is_scoped,
    )


def why_no_proof(comparison: Comparison, checklist: Checklist, *, confirmed: bool = True) -> str:
    """Return why a passing check does not show that the change was needed, or "" if it does."""
    before, after = comparison.before, comparison.after
    if before is None:
        return "was not run on the old code"
    if before.is_flaky:
        return "both passed and failed on the old code"
    if not before.failure:
        return "passes without the change"
    if excuse := before.outside_cause(after):
        return f"fails on the old code, but perhaps only because {excuse}"
    old, new = before.report, after.report
    fixed = before.failing_tests - after.failing_tests - set(old.unsteady if old else ())
    if not fixed and (before.names_its_failures or after.failure):
        return "has no test that fails without the change and passes with it"
    if not fixed and checklist.may_be_a_linter(comparison.command):
        return "fails on the old code, but names no failing test"
    # A package that still has another failing test does not show in a count of packages.
    if old and new and old.failed and not (new.counts_packages and after.failure):
        is_whole = not (old.failed_to_load or old.stopped_early)
        if new.passed <= old.passed or (is_whole and new.skipped > old.skipped):
            return "passes because its failing tests are now skipped or gone"
    base = comparison.baseline.report if comparison.baseline else None
    # A test that only has to be imported would "fail" on the old code even if it is skipped.
    only_skips = new and base and new.skipped > base.skipped and new.passed <= base.passed
    if only_skips and not (old and old.failed and not old.failed_to_load):
        return "adds only tests that are skipped"
    if confirmed and before.seconds < CONFIRMED_UNDER_SECONDS and not before.is_repeated:
        return "failed on the old code, but not twice in the same way"
    return ""


def is_own_test(comparison: Comparison) -> bool:
    """Return whether the test that proves the change came with the change."""
    before, baseline = comparison.before, comparison.baseline
    if not (comparison.uses_changed_tests and before and baseline):
        return False
    if before.failing_tests:
        fixed = before.failing_tests - comparison.after.failing_tests
        return not (fixed & baseline.failing_tests and comparison.old_tests_on_new_code)
    return not (baseline.failure and comparison.old_tests_on_new_code)


def _obstacles(
    proof: Proof | None, compared: list[Comparison], provers: list[Comparison], checklist: Checklist
) -> Iterator[Concern]:
    if proof is None or len(compared) < len(checklist.commands):
        yield Concern("not-proved", _NOT_COMPARED)
        return
    faults = [
        Concern(kind, f"`{c.command}` {text}")
        for c in compared
        for kind, text in _faults(c, checklist)
    ]
    yield from faults
    if proof.inseparable:
        paths = list_paths(proof.inseparable)
        yield Concern("inseparable", f"the tests in {paths} changed, and cannot be run apart")
    has_summary = any(c.after.report for c in provers)
    for line in dict.fromkeys(
        [*proof.tampering, *(proof.shortcuts if provers and not has_summary else ())]
    ):
        yield Concern("suspect-code", f"this could pass a check without meeting it: {line}")
    if not provers and not proof.changes_code:
        yield Concern("not-proved", "it changes only tests, or scripts that the checks execute")
    elif not provers:
        tried = [c for c in compared if c.before] or compared
        reasons = (f"`{c.command}` {why_no_proof(c, checklist)}" for c in tried)
        yield Concern("not-proved", "; ".join(reasons))
    elif proof.only_comments and all(map(is_own_test, provers)):
        yield Concern("not-proved", "outside its own test, it changes only comments")


def _faults(comparison: Comparison, checklist: Checklist) -> Iterator[tuple[str, str]]:
    """Yield each reason not to trust a command's pass, with its kind."""
    after, baseline = comparison.after, comparison.baseline
    earlier = [run for run in (baseline, comparison.new_tests_on_old_code) if run]
    had_summary = any(run.report for run in earlier)
    if fault := _false_pass(after, baseline, had_summary):
        yield fault
    elif after.report and not (
        after.report.passed or (after.report.counts_packages and after.failure)
    ):
        yield "no-tests", f"ran no test that passed ({after.report.in_words})"
    elif after.may_be_cut_short:
        yield "cut-short", "stops at a test that already fails, so the rest may not have run"
    if old_tests := comparison.old_tests_on_new_code:
        may_fail = checklist.allows_known_failures(comparison.command)
        is_known = may_fail and comparison.old_failures_are_known
        had_none = bool(baseline and _finds_nothing(baseline) and _finds_nothing(old_tests))
        # A test that was marked as expected to fail now passes, and the change removed the mark.
        report = old_tests.report
        is_mended = bool(report and report.failed and report.failed == report.unexpected_passes)
        if old_tests.failure and not (is_known or had_none or is_mended):
            names = sorted(old_tests.failing_tests - after.failing_tests)
            detail = list_paths(names) or old_tests.in_words
            yield "old-tests-fail", f"fails with the tests as they were: {detail}"
        elif fault := _false_pass(old_tests, baseline, bool(baseline and baseline.report)):
            yield fault[0], f"{fault[1]}, with the tests as they were"
    same_tests = old_tests if comparison.uses_changed_tests else after
    old, new = (run.report if run else None for run in (baseline, same_tests))
    if old and new and new.passed < old.passed and new.skipped > old.skipped:
        yield "fewer-tests", f"skips tests that used to pass ({old.in_words}; now {new.in_words})"


def _finds_nothing(run: CheckRun) -> bool:
    """Return whether the tests, the npm script or the make target do not exist on that tree."""
    return run.report.is_empty if run.report else bool(_NO_SUCH_CHECK.search(run.output))


def _false_pass(
    run: CheckRun, baseline: CheckRun | None, had_summary: bool
) -> tuple[str, str] | None:
    if run.is_flaky:
        return "flaky", "both passed and failed on the same files"
    if run.report is None:
        return ("no-summary", "no longer prints a summary of its tests") if had_summary else None
    is_new = not (baseline and run.failing_tests and run.failing_tests <= baseline.failing_tests)
    if run.report.failed and not run.failure and is_new:
        return "hidden-failure", f"exits 0, but reports {run.report.in_words}"
    return None


def _about_test_files(
    proof: Proof | None, changed: Collection[str], provers: list[Comparison]
) -> Iterator[Concern]:
    if changed:
        yield Concern("changed-tests", f"it changes what the checks test: {list_paths(changed)}")
    if proof and provers and all(map(is_own_test, provers)):
        paths = list_paths(proof.added_tests or proof.changed_tests)
        yield Concern("own-test", f"the test that proves it came with the change: {paths}")
    elif proof and (added := set(proof.added_tests).difference(changed)):
        yield Concern("added-tests", f"it adds to {list_paths(added)}")


def _about_test_counts(comparison: Comparison) -> Iterator[Concern]:
    name, after = f"`{comparison.command}`", comparison.after
    earlier = comparison.old_tests_on_new_code or comparison.baseline
    if after.report and earlier and earlier.report and after.report.passed < earlier.report.passed:
        counts = f"{after.report.passed:,}, down from {earlier.report.passed:,}"
        yield Concern("fewer-tests", f"{name} passes fewer tests: {counts}")
    if comparison.baseline and (known := after.failing_tests & comparison.baseline.failing_tests):
        tests = f"{count(len(known), 'test')} that the base fails too"
        yield Concern("known-failures", f"{name} fails {tests}: {list_paths(sorted(known))}")


def _unproved_steps(
    steps: Sequence[Step], proving: Collection[str], proved_rounds: Collection[int]
) -> Iterator[Concern]:
    work = [s for s in steps if not (s.done or s.is_review_round or may_change_nothing(s))]
    if work[1:] and (labels := [step.label for step in work if step.check not in proving]):
        yield Concern("unproved-step", f"no check of its own proves step {', '.join(labels)}")
    for number, step in enumerate((step for step in steps if step.is_review_round), 1):
        if step.number not in proved_rounds:
            yield Concern("unproved-step", f"no check proves round {number} of the review notes")


def _tests_and_checked_files(changed: Collection[str], commands: list[str]) -> tuple[str, ...]:
    named = set(named_files(" ".join(commands), changed))
    return tuple(p for p in changed if p in named or is_test(p) or is_runner_setting(p))
