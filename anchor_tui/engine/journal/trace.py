"""One run in detail: its attempts and its timeline."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from anchor_tui.engine.errors import Unavailable
from anchor_tui.engine.journal.events import (
    AttemptStarted,
    CheckEnded,
    CheckStarted,
    CommandOutput,
    Committed,
    Edited,
    Event,
    LogEntry,
    Phase,
    Planned,
    Planning,
    RaceWon,
    Refused,
    Replied,
    Reviewed,
    Reviewing,
    Skipped,
    Started,
    Streamed,
    ToolUsed,
    earlier_label,
    turn_label,
)
from anchor_tui.engine.journal.reader import JournalReader, run_file
from anchor_tui.engine.journal.status import RunFollower, RunStatus
from anchor_tui.engine.journal.writer import FLUSH_SECONDS
from anchor_tui.engine.locks import is_locked
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import literal, one_line


@dataclass(frozen=True, slots=True)
class TracedEdit:
    action: str
    path: str
    added: int
    removed: int


@dataclass(frozen=True, slots=True)
class TracedCheck:
    command: str
    output: str = ""
    exit_code: int | None = None
    failure: str = ""
    seconds: float | None = None  # None until it ends


@dataclass(frozen=True, slots=True)
class TracedTurn:
    """A reply with tool calls."""

    label: str
    summary: str
    is_error: bool


@dataclass(frozen=True, slots=True)
class Exchange:
    label: str
    prompt: str  # after the first turn, only the new messages
    reply: str | None  # None if none came


@dataclass(frozen=True, slots=True)
class TracedAttempt:
    """An attempt as the journal shows it. `with_texts` fills in `exchanges` and `diff`."""

    label: str
    role: str
    task: str = ""
    endpoint: str = ""
    model: str = ""
    passed: bool | None = None  # None: undecided, or cut short
    result: str = ""
    edits: tuple[TracedEdit, ...] = ()
    checks: tuple[TracedCheck, ...] = ()
    turns: tuple[TracedTurn, ...] = ()
    exchanges: tuple[Exchange, ...] = ()
    diff: str = ""  # of a try that was rolled back


def trace(project: Project, run_id: str) -> list[TracedAttempt]:
    events = JournalReader(project, run_id).read()
    return [with_texts(project, run_id, attempt) for attempt in attempts_in(events)]


def attempts_in(events: Iterable[Event]) -> list[TracedAttempt]:
    found: list[TracedAttempt] = []
    current: dict[int, int] = {}  # each racer's index in `found`
    winner = 1
    for event in events:
        racer = event.racer or 1
        if opened := _opened_by(event, found):
            current, winner = {1: len(found)}, 1
            found.append(opened)
        elif isinstance(event, CheckStarted) and not current:
            current = {racer: len(found)}
            found.append(TracedAttempt(f"checks-{sum(not a.role for a in found) + 1}", role=""))
        elif racer not in current and 1 in current and (first := found[current[1]]).role:
            current[racer] = len(found)
            found.append(TracedAttempt(f"{first.label}-racer-{racer}", first.role, first.task))
        winner = racer if isinstance(event, RaceWon) else winner
        if (index := current.get(winner if isinstance(event, Committed) else racer)) is not None:
            found[index] = _updated(found[index], event)
        if isinstance(event, Committed | Skipped | Planned):
            current = {}
    return found


def with_texts(project: Project, run_id: str, attempt: TracedAttempt) -> TracedAttempt:
    def read(name: str) -> str | None:
        path = run_file(project, run_id, os.path.basename(name))
        with (
            contextlib.suppress(FileNotFoundError),
            open(path, encoding="utf-8", errors="replace") as file,
        ):
            return file.read()
        return None

    exchanges: list[Exchange] = []
    for turn in itertools.count(1):
        label = turn_label(attempt.label, turn)
        if (prompt := read(f"{label}.prompt.md")) is None:
            label = earlier_label(label)
            if (prompt := read(f"{label}.prompt.md")) is None:
                break
        exchanges.append(Exchange(label, prompt, read(f"{label}.reply.md")))
    return replace(attempt, exchanges=tuple(exchanges), diff=read(f"{attempt.label}.diff") or "")


def turn_as_markdown(attempt: TracedAttempt, label: str) -> str:
    """Format one turn of an attempt that has its texts: the calls, and then their results."""
    place = next((n for n, one in enumerate(attempt.exchanges) if one.label == label), None)
    own = () if place is None else attempt.exchanges[place : place + 2]
    reply, results = own[0].reply if own else None, own[1].prompt if own[1:] else None
    return _sections([("Reply", reply or "(not kept)"), ("Results", results or "(none was sent)")])


def as_markdown(attempt: TracedAttempt, *, opens_turns: bool = False) -> str:
    """Format an attempt as markdown. A turn with tool calls is one line, unless `opens_turns`."""
    who = " ".join(filter(None, dict.fromkeys((attempt.role, attempt.endpoint, attempt.model))))
    facts = (who, one_line(attempt.task), attempt.result or "no result")
    parts = [("Summary", "\n".join(filter(None, facts)))]
    folded = {} if opens_turns else {turn.label: turn.summary for turn in attempt.turns}
    for exchange in attempt.exchanges:
        if parts[-1][0] != "Turns":
            parts.append(("Prompt", exchange.prompt))
        if exchange.label in folded:
            earlier = parts.pop()[1] if parts[-1][0] == "Turns" else ""
            parts.append(("Turns", f"{earlier}{folded[exchange.label]}\n"))
        else:
            parts.append(("Reply", "(none came)" if exchange.reply is None else exchange.reply))
    edits = (f"{e.action} {e.path} (+{e.added} −{e.removed})" for e in attempt.edits)
    parts += [("Edits", "\n".join(edits)), ("Rolled back", attempt.diff)]
    for check in attempt.checks:
        ending = "unfinished" if check.seconds is None else check.failure or "passed"
        lines = (f"$ {check.command}", check.output.rstrip("\n"), ending)
        parts.append(("Check", "\n".join(filter(None, lines))))
    return _sections(parts)


def _sections(parts: list[tuple[str, str]]) -> str:
    """Text from plans, models and checks is fenced."""
    return "\n".join(
        f"## {title}\n\n{fenced(literal(text).rstrip())}\n" for title, text in parts if text
    )


def _opened_by(event: Event, earlier: list[TracedAttempt]) -> TracedAttempt | None:
    match event:
        case AttemptStarted():
            return TracedAttempt(event.label, "executor", task=event.task, endpoint=event.endpoint)
        case Planning():
            return TracedAttempt(f"plan-try-{len(earlier) + 1}", "planner", endpoint=event.endpoint)
        case Reviewing():
            return TracedAttempt(event.label, "critic", endpoint=event.endpoint)
    return None


def _with_call(turns: tuple[TracedTurn, ...], call: ToolUsed) -> tuple[TracedTurn, ...]:
    if not (turns and turns[-1].label == call.label):
        return (*turns, TracedTurn(call.label, call.summary, call.is_error))
    summary, is_error = f"{turns[-1].summary} · {call.summary}", turns[-1].is_error or call.is_error
    return (*turns[:-1], TracedTurn(call.label, summary, is_error))


def _updated(attempt: TracedAttempt, event: Event) -> TracedAttempt:
    checks = attempt.checks
    match event:
        case Replied():
            return replace(
                attempt, endpoint=event.endpoint, model=event.model, passed=None, result=""
            )
        case Edited():
            edit = TracedEdit(event.action, event.path, added=event.added, removed=event.removed)
            return replace(
                attempt, edits=(*(e for e in attempt.edits if e.path != edit.path), edit)
            )
        case ToolUsed():
            return replace(attempt, turns=_with_call(attempt.turns, event))
        case CheckStarted():
            return replace(
                attempt, checks=(*checks, TracedCheck(event.command)), passed=None, result=""
            )
        case CommandOutput() if checks and checks[-1].seconds is None:
            check = replace(checks[-1], output=checks[-1].output + event.text)
            return replace(attempt, checks=(*checks[:-1], check))
        case CheckEnded() if checks:
            check = replace(
                checks[-1], exit_code=event.exit_code, failure=event.failure, seconds=event.seconds
            )
            result = f"check {event.failure or 'passed'}"
            return replace(
                attempt, checks=(*checks[:-1], check), passed=not event.failure, result=result
            )
        case Refused():
            return replace(attempt, passed=False, result=event.cause)
        case Committed():
            return replace(attempt, passed=True, result=f"committed {event.commit[:7]}")
        case Planned():
            return replace(attempt, passed=True, result="planned")
        case Reviewed() if attempt.role == "critic":
            passed = event.verdict == "ACCEPT" if event.verdict else None
            return replace(attempt, passed=passed, result=event.verdict or event.cause)
    return attempt


class PhaseSpan(NamedTuple):
    phase: Phase
    start: float
    end: float
    failed: bool = False


def timeline(events: Iterable[Event], now: float | None = None) -> list[PhaseSpan]:
    """Return a span for each try and each check. `now` ends the last one of a live run."""
    spans: list[PhaseSpan] = []
    for event in events:
        if spans:
            failed = isinstance(event, Refused) or (
                isinstance(event, CheckEnded) and bool(event.failure)
            )
            spans[-1] = spans[-1]._replace(end=event.time, failed=spans[-1].failed or failed)
        phase = "plan" if isinstance(event, Started) else event.opens_phase
        if phase and not isinstance(event, Reviewed):
            spans.append(PhaseSpan(phase, start=event.time, end=event.time))
    if spans and now:
        spans[-1] = spans[-1]._replace(end=max(now, spans[-1].end))
    return spans


class RunDetails(NamedTuple):
    status: RunStatus
    entries: list[LogEntry]  # since the last poll
    spans: list[PhaseSpan]
    attempts: list[TracedAttempt]


class RunDetailsFollower:
    def __init__(self, project: Project, run_id: str) -> None:
        self.run_id = run_id
        self._follower = RunFollower(project, run_id)
        self._events: list[Event] = []

    def poll(self) -> RunDetails:
        status, events = self._follower.read()
        self._events += (e for e in events if not isinstance(e, Streamed))
        spans = timeline(self._events, status.ended or time.time())
        entries = [entry for event in events if (entry := event.log_entry())]
        return RunDetails(status, entries, spans, attempts_in(self._events))


def follow_events(project: Project, run_id: str) -> Iterator[tuple[Event, dict[str, Any]]]:
    """Yield every event with its JSON, from the first until the run has ended or died."""
    follower, reader = RunFollower(project, run_id), JournalReader(project, run_id)
    while True:
        status, _ = follower.read()
        yield from reader.read_json()
        if status.state != "running":
            return
        time.sleep(FLUSH_SECONDS)


def wait_for(project: Project, run_id: str, seconds: float | None = None) -> RunStatus:
    """Wait until the run's process has released its lock, so that the plan can be run again."""
    began = time.monotonic()
    while is_locked(project.run_lock(run_id)):
        if seconds is not None and time.monotonic() - began >= seconds:
            raise Unavailable(f"run {run_id} is still going after {seconds:g} s")
        time.sleep(FLUSH_SECONDS / 2)
    return RunFollower(project, run_id).read()[0]
