"""Undo each hunk of a verified plan's source in turn, and see whether any check notices.

The checks run on trees that no commit has, and their results never count towards a grade.
"""

import asyncio
import contextlib
import threading
import time
from dataclasses import replace

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.repository import Repository, open_repository
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.trailers import digest
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.check import checker_on_base
from anchor_tui.engine.review.concerns import state_in_words
from anchor_tui.engine.review.evidence import Evidence, gather_evidence
from anchor_tui.engine.review.probe_results import (
    ProbedHunk,
    Verdict,
    place_of,
    probe_in_words,
    read_saved_probe,
    save_probe,
    with_verdict,
)
from anchor_tui.engine.review.record import OnProgress, open_record
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.verification.grade import passes
from anchor_tui.engine.verification.hunks import ChangedFile, Hunk, changed_files
from anchor_tui.engine.verification.model import CheckRun, Comparison, Proof
from anchor_tui.engine.verification.shell import simple_commands
from anchor_tui.engine.verification.source_lines import may_be_source
from anchor_tui.engine.verification.testfiles import is_runner_setting, is_test, may_hold_both

DEFAULT_SECONDS = 300
MOST_SECONDS = 24 * 3600
_REPEATED_UNDER_SECONDS = 5  # a quicker failure must be seen twice
# An undone hunk may leave an endless loop, so a check gets only so much more than its usual time.
_PATIENCE_FACTOR, _PATIENCE_SECONDS = 5, 10
_OUTPUT_CHARACTERS = 1000

_Finding = tuple[Verdict, str]  # and the reason for it
_Sources = dict[ProbedHunk, tuple[ChangedFile, Hunk]]  # each with the verdict "not-tried"


def probe(
    project: Project,
    plan: Plan,
    on_progress: OnProgress | None = None,
    seconds: float = DEFAULT_SECONDS,
    stop: threading.Event | None = None,
) -> Evidence:
    """Probe the hunks that have no verdict yet, for at most `seconds`. Return the new evidence."""
    return asyncio.run(run_probe(project, plan, on_progress, seconds, stop))


async def run_probe(
    project: Project,
    plan: Plan,
    on_progress: OnProgress | None,
    seconds: float = DEFAULT_SECONDS,
    stop: threading.Event | None = None,
) -> Evidence:
    """Each verdict is saved as it is reached, so this may be stopped or cancelled."""
    if not 0 < seconds <= MOST_SECONDS:
        raise AnchorError(f"a probe's time limit is over 0 and at most {MOST_SECONDS:,} seconds")
    deadline = time.monotonic() + seconds
    evidence, repo = gather_evidence(project, plan), open_repository(project.root)
    proof, tip = _require_verified(evidence)
    sources = _source_hunks(project, repo, proof, deadline)
    if not sources:
        raise AnchorError(
            f"{plan.slug} has no hunk of source to undo: "
            "a probe leaves out tests, documents, comments and binary files"
        )
    checks = digest(ascii(evidence.checklist.commands))
    saved = read_saved_probe(project, plan.key, proof.base, tip)
    hunks = _resumed(sources, saved.hunks if saved and saved.checks == checks else [])
    journal = open_record(project, plan.key, on_progress)

    def save(note: str) -> None:
        save_probe(project, plan.key, proof.base, tip, hunks, checks)
        journal.note(note)  # Cards are read again when the journal changes.

    async def try_each(untried: list[ProbedHunk]) -> None:
        async with checker_on_base(
            project, plan, evidence.checklist, proof.base, journal
        ) as checker:
            checker.checkout.start(tip, "", None)
            prober = _Prober(checker, evidence, proof.tree)
            for number, hunk in enumerate(untried, 1):
                await asyncio.sleep(0)  # Known results would never let the time limit act.
                # It goes to the back, so that a slow one cannot hold up the next probe too.
                hunks.remove(hunk)
                hunks.append(hunk)
                save(f"undoing {place_of(hunk)} ({number} of {len(untried)})")
                verdict, why = await prober.judge(*sources[hunk])
                hunks[-1] = replace(hunk, verdict=verdict)
                save(f"{verdict.replace('-', ' ')}: {why}")

    async def end_when_stopped(limit: asyncio.Timeout) -> None:
        while not (stop and stop.is_set()):  # noqa: ASYNC110  (another thread sets it)
            await asyncio.sleep(0.1)
        if not limit.expired():
            limit.reschedule(0)

    late = ""
    if untried := with_verdict(hunks, "not-tried"):
        try:
            async with asyncio.timeout(deadline - time.monotonic()) as limit:
                watcher = asyncio.create_task(end_when_stopped(limit))
                try:
                    await try_each(untried)
                finally:
                    watcher.cancel()
        except TimeoutError:
            when = "" if stop and stop.is_set() else f" at the limit of {seconds:g} s"
            late = f"; stopped{when}, and another probe goes on from here"
    save(probe_in_words(hunks) + late)
    return gather_evidence(project, plan)


def _require_verified(evidence: Evidence) -> tuple[Proof, str]:
    if evidence.state != "unmerged" or not evidence.commit:
        raise AnchorError(f"{evidence.slug} has nothing to probe: {state_in_words(evidence)}")
    if not (evidence.verified and evidence.proof):
        why = next((finding.text for finding in evidence.findings), "no command checks it")
        advice = (
            "" if evidence.proof else f"\n`anchor-tui review {evidence.slug} --check` grades it"
        )
        raise AnchorError(f"{evidence.slug} is not verified, so it cannot be probed: {why}{advice}")
    return evidence.proof, evidence.commit


def _source_hunks(project: Project, repo: Repository, proof: Proof, deadline: float) -> _Sources:
    patterns = load_settings(project).test_files
    # These include the scripts that the checks execute.
    tests = {path for path in proof.changed_tests + proof.added_tests if not may_hold_both(path)}
    found: _Sources = {}
    for file in changed_files(repo, proof.base, proof.tree):
        path = file.path
        if path in tests or is_test(path, patterns) or is_runner_setting(path):
            continue
        if may_be_source(path):
            # Once the time is up, nothing will be tried, and the files need not be read.
            for hunk in file.source_hunks() if time.monotonic() < deadline else file.hunks:
                found[ProbedHunk(path, *hunk, verdict="not-tried")] = file, hunk
    return found


def _resumed(sources: _Sources, earlier: list[ProbedHunk]) -> list[ProbedHunk]:
    """Return the hunks with the verdicts, and in the order, that an earlier probe left."""
    known = {replace(hunk, verdict="not-tried"): hunk for hunk in earlier}
    new = [hunk for hunk in sources if hunk not in known]
    return new + [hunk for untried, hunk in known.items() if untried in sources]


class _Prober:
    """Judges hunks in a worktree that holds `tree`, the whole change."""

    def __init__(self, checker: Checker, evidence: Evidence, tree: str) -> None:
        self._checker, self._checklist, self._tree = checker, evidence.checklist, tree
        compared = filter(None, map(evidence.comparison, self._checklist.commands))
        # Any other may be a linter, which would object to a half-changed file whatever it does.
        tests = {*evidence.proved_by, self._checklist.test}
        judges = (c for c in compared if c.after.report or c.command in tests)
        self._judges = sorted(judges, key=lambda c: c.after.seconds)
        self._usual_seconds: dict[str, float] = {}  # by command
        self._findings: dict[str, _Finding] = {}  # by tree

    async def judge(self, file: ChangedFile, hunk: Hunk) -> _Finding:
        if (tree := file.undo(self._tree, hunk)) is None:
            return "not-tried", "undoing it leaves a syntax error"
        if tree not in self._findings:
            self._findings[tree] = await self._judge_tree(tree)
        return self._findings[tree]

    async def _judge_tree(self, tree: str) -> _Finding:
        finding: _Finding = "unnoticed", "every check still passes"
        for check in self._judges:
            verdict, why = await self._ask(check, tree)
            if verdict != "unnoticed":
                finding = verdict, f"`{check.command}` {why}"
            if verdict == "noticed":
                break
        return finding

    async def _ask(self, check: Comparison, tree: str) -> _Finding:
        if (known := self._checker.known(tree, check.command)) and not known.is_flaky:
            finding = self._read(check, known)
            if finding[0] == "unnoticed" or (finding[0] == "noticed" and known.is_repeated):
                return finding
        patience = _PATIENCE_SECONDS + _PATIENCE_FACTOR * await self._control(check)

        async def run() -> CheckRun:
            async with asyncio.timeout(patience):
                return await self._checker.try_on(tree, check.command)

        with contextlib.suppress(TimeoutError):
            finding = self._read(check, first := await run())
            is_sure = finding[0] != "noticed" or first.seconds >= _REPEATED_UNDER_SECONDS
            if is_sure or self._read(check, await run())[0] == "noticed":
                return finding
            return "not-tried", "failed only once in two runs"
        return "not-tried", f"had not ended after {patience:.0f} s, which proves nothing"

    def _read(self, check: Comparison, run: CheckRun) -> _Finding:
        after = check.after
        if passes(run, after, self._checklist.allows_known_failures(check.command)):
            return "unnoticed", run.in_words
        if excuse := run.outside_cause(after):
            return "not-tried", f"failed, but perhaps only because {excuse}"
        parts = [part for part in simple_commands(check.command) if part.words[0] != "cd"]
        may_lint = len(parts) > 1 or self._checklist.may_be_a_linter(check.command)
        if may_lint and after.report and not (run.report and run.report.failed):
            return "not-tried", "failed outside its tests, perhaps in a linter"
        return "noticed", run.in_words

    async def _control(self, check: Comparison) -> float:
        """Make sure that a check passes here with nothing undone. Return how long it takes."""
        command, commands = check.command, self._checklist.commands
        if command in self._usual_seconds:
            return self._usual_seconds[command]
        began = time.monotonic()
        run = await self._checker.try_on(self._tree, command)
        if self._read(check, run)[0] != "unnoticed":  # It may need what earlier checks build.
            for one in commands[: commands.index(command) + 1]:
                run = await self._checker.try_on(self._tree, one)
        if self._read(check, run)[0] != "unnoticed":
            raise AnchorError(
                f"`{command}` now {run.failure} with nothing undone, so a probe would prove "
                f"nothing; check the branch again\n{run.output[-_OUTPUT_CHARACTERS:]}".rstrip()
            )
        return self._usual_seconds.setdefault(command, time.monotonic() - began)
