"""The one decision whether a commit is verified. Runs and reviews both call `assess`."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.scope import named_files

PASSED, NOT_RUN = "passed", "not run"

_TEST_FILE = re.compile(r"(?:^|[/_.-])(?:tests?|specs?|conftest)(?:[/_.-]|$)", re.I)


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
class Verification:
    verified: bool
    not_passed: tuple[CheckResult, ...]  # failed on the commit, or never ran on it
    unchecked_steps: tuple[Step, ...]  # that no command covers
    generic: bool  # with no scope and no check of its own, any harmless change would pass
    flagged: tuple[str, ...]  # tests and checked files that changed with no scope from a person


def assess(
    commit: str | None,
    *,
    changed: Collection[str],
    steps: Sequence[Step],
    checks: Sequence[CheckResult],
    project_check: str | None,
    run_checks: Collection[str],
    is_scoped: bool,
    is_disturbed: bool,
) -> Verification:
    """A commit is verified if it changes something, every step has a check, and all checks pass.

    `checks` has a result for each of `required_checks`, and for any other command that ran on the
    commit. The project's `verify` and a run's `--verify` (`run_checks`) cover every step.
    `is_disturbed` means that the checks rewrote files, so their results are not the commit's.
    """
    commands = [check.command for check in checks]
    covers_all = bool(project_check) or any(command in run_checks for command in commands)
    unchecked = () if covers_all else tuple(step for step in steps if not step.check)
    not_passed = tuple(check for check in checks if not (check.passed and check.ran_on(commit)))
    return Verification(
        verified=bool(changed and checks) and not (not_passed or unchecked or is_disturbed),
        not_passed=not_passed,
        unchecked_steps=unchecked,
        generic=not is_scoped and commands == [project_check],
        flagged=() if is_scoped else _tests_and_checked_files(changed, commands),
    )


def required_checks(steps: Iterable[Step], project_check: str | None) -> list[str]:
    """List the plan's commands and then the project's, each once."""
    return list(dict.fromkeys(filter(None, [*(step.check for step in steps), project_check])))


def _tests_and_checked_files(changed: Collection[str], commands: Iterable[str]) -> tuple[str, ...]:
    """Changing one of these can make a check pass without the work being right."""
    named = set(named_files(" ".join(commands), changed))
    return tuple(path for path in changed if path in named or _TEST_FILE.search(path))


@dataclass(frozen=True, slots=True)
class Critique:
    verdict: str | None  # ACCEPT, REVISE or ESCALATE; None if the critic gave none
    text: str
    commit: str | None  # what it judged, which may be older than the commit shown

    @property
    def objects(self) -> bool:
        return self.verdict in ("REVISE", "ESCALATE")
