"""Read what a plan's journals and its review record say about its work."""

import heapq
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import list_names, read_text
from anchor_tui.engine.journal.events import (
    CheckEnded,
    Committed,
    Ended,
    Event,
    LandingChosen,
    Proved,
    RaceWon,
    Replied,
    Resolved,
    Retried,
    Reverted,
    Reviewed,
    Started,
    Streamed,
    WorkHandedBack,
)
from anchor_tui.engine.journal.reader import (
    JournalReader,
    record_id,
    run_file,
    slug_of_run,
)
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.record import (
    read_record,
)
from anchor_tui.engine.secrets import is_masked_form
from anchor_tui.engine.text import means_nothing, one_line
from anchor_tui.engine.verification.model import (
    NOT_RUN,
    PASSED,
    CheckResult,
    Critique,
    Proof,
)

_SomeEvent = TypeVar("_SomeEvent", bound=Event)
_DECISION_SECTIONS = ("decisions", "assumptions", "deferred / concerns")


@dataclass(frozen=True, slots=True)
class Spend:
    calls: int
    prompt_tokens: int
    completion_tokens: int
    cost: float | None  # None unless an endpoint that answered has prices


def runs_by_key(project: Project, plans: list[Plan]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {plan.key: [] for plan in plans}
    # A quick filter for the usual case of one plan.
    endings = tuple(found) if len(found) == 1 else ""
    for name in list_names(project.runs):
        if name.lower().endswith(endings) and (key := key_of(slug_of_run(name) or "")) in found:
            found[key].append(name)
    return found


class PlanHistory:
    """What the journals of a plan's runs, and its review record, say about its work."""

    def __init__(self, project: Project, plan: Plan, runs: list[str]) -> None:
        self._project = project
        self.record = read_record(project, plan.key)
        self._journals = {
            run: [e for e in JournalReader(project, run).read() if not isinstance(e, Streamed)]
            for run in sorted(runs)
        }
        self._record_id = record_id(plan.key)
        self.retries = sum(isinstance(event, Retried) for event in self.record)
        passed = [(run, event) for run, event in self._all(Ended) if event.state == "passed"]
        # What the last run that passed handed in and, if it called that unchecked, why.
        self.commit = passed[-1][1].commit if passed else None
        self.is_reverted = any(isinstance(event, Reverted) for event in self.record)
        for event in self.record:
            is_newer = not passed or event.time > passed[-1][1].time
            if isinstance(event, Reverted | Resolved) and is_newer:
                self.commit = event.commit
        is_unchecked = passed and passed[-1][1].grade == "unchecked"
        self.unchecked_because = passed[-1][1].cause if is_unchecked else ""
        starts = (e for run, e in self._all(Started) if passed and run == passed[-1][0])
        self.bases = {event.base for _, event in self._all(Started)}
        self.options = next((start.options or {} for start in starts), {})  # of that run

    def checks(
        self, commands: list[str], commits: dict[str, str], tip: str | None
    ) -> tuple[CheckResult, ...]:
        """Give results for these commands, and any other that ran on the tip.

        `commits` maps each tree of the branch to its commit.
        """
        found = {command: CheckResult(command, NOT_RUN, None) for command in commands}
        on_branch = set(commits.values())
        for _, event in self._all(CheckEnded):
            command = _unmasked(event.command, found)
            tree = event.tree.removesuffix("^{tree}")
            commit = tree if tree in on_branch else commits.get(tree)
            known = found.get(command)
            if commit and (commit == tip or (known and known.commit != tip)):
                found[command] = CheckResult(command, event.failure or PASSED, commit)
        return tuple(found.values())

    def proof(self, commands: list[str], tree: str | None, base: str | None) -> Proof | None:
        """Return the newest proof of this tree against this base, unless a check failed since."""
        proofs = [event for _, event in self._all(Proved)]
        ours = [event for event in proofs if (event.proof.tree, event.proof.base) == (tree, base)]
        if not ours:
            return None
        proof = ours[-1].proof
        if any(
            e.failure and e.tree == tree and e.time > ours[-1].time
            for _, e in self._all(CheckEnded)
        ):
            return None
        comparisons = (
            replace(c, command=_unmasked(c.command, commands)) for c in proof.comparisons
        )
        rounds = {number for event in proofs for number in event.proof.proved_rounds}
        return replace(proof, comparisons=tuple(comparisons), proved_rounds=tuple(sorted(rounds)))

    def closing_words(self, commits: Collection[str]) -> list[str]:
        """Return what the executor said with each of these commits."""
        return [e.said for _, e in self._all(Committed) if e.said and e.commit in commits]

    def changed_by_hand(self) -> set[str]:
        handed_back = {path for _, event in self._all(WorkHandedBack) for path in event.files}
        return handed_back | {path for _, event in self._all(Resolved) for path in event.files}

    def landing_choice(self, commits: Collection[str]) -> LandingChosen:
        chosen = [event for _, event in self._all(LandingChosen) if event.commit in commits]
        return chosen[-1] if chosen else LandingChosen("", "", None)

    def critique(self) -> Critique | None:
        if not (verdicts := self._all(Reviewed)):
            return None
        # Prefer a second opinion on the delivered commit to the run's own verdict. It was asked
        # for later, even if the clock has been set back since.
        asked = [
            (run, event) for run, event in verdicts if self.commit and event.commit == self.commit
        ]
        is_second_opinion = verdicts[-1][0] == self._record_id
        run, event = (verdicts if is_second_opinion or not asked else asked)[-1]
        ended = (e.commit for e in self._journals.get(run, ()) if isinstance(e, Ended))
        text = (
            self._read_file(run, f"{os.path.basename(event.label)}.reply.md")
            or f"No verdict: {event.cause}"
        )
        calls = self._all(Replied)
        critics = [call.model for of, call in calls if (of, call.label) == (run, event.label)]
        authors = {call.model for _, call in calls if call.role == "executor" and call.seconds}
        is_author = bool(critics and event.verdict) and critics[-1] in authors
        return Critique(event.verdict, text, event.commit or next(ended, None), is_author)

    def decisions(self) -> list[str]:
        """List what the committed replies say that they decided, assumed or put off."""
        found = []
        for run, label in self._committed_replies():
            outline = Outline(self._read_file(run, f"{label}.reply.md"))
            for name in _DECISION_SECTIONS:
                items = re.split(r"(?m)^\s*[-*+] ", outline.section(name) or "")
                found += [one_line(item)[:500] for item in items]
        return [text for text in dict.fromkeys(found) if not means_nothing(text)]

    def spend(self) -> Spend:
        calls = [event for _, event in self._all(Replied)]
        costs = [call.cost for call in calls if call.cost is not None]
        return Spend(
            calls=len(calls),
            prompt_tokens=sum(call.prompt_tokens or 0 for call in calls),
            completion_tokens=sum(call.completion_tokens or 0 for call in calls),
            cost=sum(costs) if costs else None,
        )

    def _committed_replies(self) -> Iterator[tuple[str, str]]:
        for run, events in self._journals.items():
            labels: dict[int, str] = {}  # by racer
            winner = 1
            for event in events:
                if isinstance(event, Replied):
                    labels[event.racer or 1] = event.label
                elif isinstance(event, RaceWon):
                    winner = event.racer or 1
                elif isinstance(event, Committed) and winner in labels:
                    yield run, labels[winner]

    def _all(self, kind: type[_SomeEvent]) -> list[tuple[str, _SomeEvent]]:
        """Oldest first, each with its run. Runs are ordered by id, which no clock change upsets."""
        journals = self._journals.items()
        of_runs = ((run, e) for run, events in journals for e in events if isinstance(e, kind))
        of_record = ((self._record_id, e) for e in self.record if isinstance(e, kind))
        return list(heapq.merge(of_runs, of_record, key=lambda pair: pair[1].time))

    def _read_file(self, run: str, name: str) -> str:
        try:
            return read_text(run_file(self._project, run, name)).strip()
        except (FileNotFoundError, AnchorError):
            return ""


def _unmasked(recorded: str, commands: Iterable[str]) -> str:
    return next((command for command in commands if is_masked_form(recorded, command)), recorded)
