"""What the journals of a plan's runs, and its review record, say about its work."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.folder import list_names
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.record import read_record, record_id
from anchor_tui.engine.runs.record.journal import Event, JournalReader, run_file, slug_of
from anchor_tui.engine.secrets import is_masked_form
from anchor_tui.engine.text import one_line

_DECISION_SECTIONS = ("decisions", "assumptions", "deferred / concerns")


@dataclass(frozen=True, slots=True)
class Check:
    command: str
    result: str  # `passed`, `not run`, or how it failed
    commit: str | None  # what it ran on. Only a result on the commit shown counts.


@dataclass(frozen=True, slots=True)
class Critique:
    verdict: str | None  # ACCEPT, REVISE or ESCALATE; None if the critic gave none
    text: str
    commit: str | None  # what it judged, which may be older than the commit shown


@dataclass(frozen=True, slots=True)
class Spend:
    calls: int
    prompt_tokens: int
    completion_tokens: int
    cost: float | None  # None unless an endpoint that answered has prices


def runs_by_key(project: Project, plans: list[Plan]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {plan.key: [] for plan in plans}
    endings = tuple(found) if len(found) == 1 else ""  # spares one plan the reading of every name
    for name in list_names(project.runs):
        if name.lower().endswith(endings) and (key := key_of(slug_of(name) or "")) in found:
            found[key].append(name)
    return found


class History:
    def __init__(self, project: Project, plan: Plan, runs: list[str]) -> None:
        self._project = project
        self.record = read_record(project, plan.key)
        self._journals = {
            name: JournalReader(project, name, streams=False).read() for name in sorted(runs)
        }
        self._record_id = record_id(plan.key)
        self.retries = sum(event["event"] == "retried" for event in self.record)
        passed = [event for _, event in self._all("ended") if event["state"] == "passed"]
        # What the last run that passed handed in, and why it called that unverified.
        self.commit: str | None = passed[-1].get("commit") if passed else None
        self.doubt: str = passed[-1]["cause"] if passed else ""

    def checks(
        self, commands: list[str], commits: dict[str, str], tip: str | None
    ) -> tuple[Check, ...]:
        """These commands, and any other that ran on the tip. `commits` is by tree."""
        found = {command: Check(command, "not run", None) for command in commands}
        on_branch = set(commits.values())
        for _, event in self._all("checked"):
            command, tree = event["command"], event["tree"].removesuffix("^{tree}")
            command = next((c for c in found if is_masked_form(command, c)), command)
            commit = tree if tree in on_branch else commits.get(tree)
            known = found.get(command)
            if commit and (commit == tip or (known and known.commit != tip)):
                found[command] = Check(command, event["failure"] or "passed", commit)
        return tuple(found.values())

    def critique(self) -> Critique | None:
        if not (verdicts := self._all("reviewed")):
            return None
        # One asked for on the delivered commit came after its run, whatever the clock said.
        asked = [pair for pair in verdicts if self.commit and pair[1].get("commit") == self.commit]
        is_since = verdicts[-1][0] == self._record_id
        run, event = (verdicts if is_since or not asked else asked)[-1]
        ended = (e.get("commit") for e in self._journals.get(run, ()) if e["event"] == "ended")
        text = self._kept(run, "review.reply.md") or f"No verdict: {event['cause']}"
        return Critique(event.get("verdict"), text, event.get("commit") or next(ended, None))

    def decisions(self) -> list[str]:
        """What the replies that were committed list as decided, assumed or put off."""
        found = []
        for run, label in self._committed_replies():
            outline = Outline(self._kept(run, f"{label}.reply.md"))
            for name in _DECISION_SECTIONS:
                items = re.split(r"(?m)^\s*[-*+] ", outline.section(name) or "")
                found += [one_line(item)[:500] for item in items]
        nothing = ("", "none", "n/a", "nothing")
        return [
            text for text in dict.fromkeys(found) if text.lower().strip("*_(). ") not in nothing
        ]

    def spend(self) -> Spend:
        calls = [event for _, event in self._all("replied")]
        costs = [call["cost"] for call in calls if call.get("cost") is not None]
        return Spend(
            calls=len(calls),
            prompt_tokens=sum(call.get("prompt_tokens") or 0 for call in calls),
            completion_tokens=sum(call.get("completion_tokens") or 0 for call in calls),
            cost=sum(costs) if costs else None,
        )

    def _committed_replies(self) -> Iterator[tuple[str, str]]:
        for run, events in self._journals.items():
            labels: dict[int, str] = {}
            winner = 1
            for event in events:
                if event["event"] == "replied":
                    labels[event.get("racer", 1)] = event["label"]
                elif event["event"] == "won":
                    winner = event["racer"]
                elif event["event"] == "committed" and winner in labels:
                    yield run, labels[winner]

    def _all(self, name: str) -> list[tuple[str, Event]]:
        """Oldest first, each with its run. Runs go by their ids, which a clock cannot upset."""
        journals = self._journals.items()
        of_runs = ((run, e) for run, events in journals for e in events if e["event"] == name)
        of_record = ((self._record_id, e) for e in self.record if e["event"] == name)
        return list(heapq.merge(of_runs, of_record, key=lambda pair: pair[1]["time"]))

    def _kept(self, run: str, name: str) -> str:
        try:
            return read_text(run_file(self._project, run, name)).strip()
        except (FileNotFoundError, AnchorError):
            return ""
