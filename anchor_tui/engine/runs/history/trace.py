"""Each attempt of a run: what was asked, what came back, what was edited and what was checked."""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.journal import Event, JournalReader, run_file
from anchor_tui.engine.text import literal, one_line


@dataclass(frozen=True, slots=True)
class Edit:
    action: str
    path: str
    added: int
    removed: int


@dataclass(frozen=True, slots=True)
class Check:
    command: str
    output: str = ""
    exit_code: int | None = None
    failure: str = ""
    seconds: float | None = None  # None until it ends


@dataclass(frozen=True, slots=True)
class Exchange:
    label: str
    prompt: str
    reply: str | None  # None if none came


@dataclass(frozen=True, slots=True)
class Attempt:
    """`exchanges` and `diff` are empty until `with_texts` has read them."""

    label: str
    role: str
    task: str = ""
    endpoint: str = ""
    model: str = ""
    passed: bool | None = None  # None: undecided, or cut short
    result: str = ""
    edits: tuple[Edit, ...] = ()
    checks: tuple[Check, ...] = ()
    exchanges: tuple[Exchange, ...] = ()
    diff: str = ""  # of a try that was rolled back


def trace(project: Project, run_id: str) -> list[Attempt]:
    events = JournalReader(project, run_id).read()
    return [with_texts(project, run_id, attempt) for attempt in attempts_in(events)]


def attempts_in(events: Iterable[Event]) -> list[Attempt]:
    found: list[Attempt] = []
    current: dict[int, int] = {}  # each racer's place in `found`
    winner = 1
    for event in events:
        name, racer = event["event"], event.get("racer", 1)
        if opened := _opened_by(event, found):
            current, winner = {1: len(found)}, 1
            found.append(opened)
        elif name == "check" and not current:
            current = {racer: len(found)}
            found.append(Attempt(f"checks-{sum(not a.role for a in found) + 1}", role=""))
        elif racer not in current and 1 in current and (first := found[current[1]]).role:
            current[racer] = len(found)
            found.append(Attempt(f"{first.label}-racer-{racer}", first.role, first.task))
        winner = racer if name == "won" else winner
        if (place := current.get(winner if name == "committed" else racer)) is not None:
            found[place] = replace(found[place], **_changes(found[place], event))
        if name in ("committed", "skipped", "planned"):
            current = {}
    return found


def with_texts(project: Project, run_id: str, attempt: Attempt) -> Attempt:
    def read(name: str) -> str | None:
        path = run_file(project, run_id, os.path.basename(name))
        with (
            contextlib.suppress(FileNotFoundError),
            open(path, encoding="utf-8", errors="replace") as file,
        ):
            return file.read()
        return None

    exchanges: list[Exchange] = []
    label = attempt.label
    while (prompt := read(f"{label}.prompt.md")) is not None:
        exchanges.append(Exchange(label, prompt, read(f"{label}.reply.md")))
        label = f"{attempt.label}-look-{len(exchanges)}"
    return replace(attempt, exchanges=tuple(exchanges), diff=read(f"{attempt.label}.diff") or "")


def as_markdown(attempt: Attempt) -> str:
    """Whatever a plan, a model or a check wrote stands in a fence, and so stays text."""
    who = " ".join(filter(None, dict.fromkeys((attempt.role, attempt.endpoint, attempt.model))))
    facts = (who, one_line(attempt.task), attempt.result or "no result")
    parts = [("Summary", "\n".join(filter(None, facts)))]
    for exchange in attempt.exchanges:
        reply = "(none came)" if exchange.reply is None else exchange.reply
        parts += [("Prompt", exchange.prompt), ("Reply", reply)]
    edits = (f"{e.action} {e.path} (+{e.added} −{e.removed})" for e in attempt.edits)
    parts += [("Edits", "\n".join(edits)), ("Rolled back", attempt.diff)]
    for check in attempt.checks:
        ending = "unfinished" if check.seconds is None else check.failure or "passed"
        lines = (f"$ {check.command}", check.output.rstrip("\n"), ending)
        parts.append(("Check", "\n".join(filter(None, lines))))
    return "\n".join(f"## {title}\n\n{_fenced(literal(text))}" for title, text in parts if text)


def _fenced(text: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}\n{text.rstrip()}\n{fence}\n"


def _opened_by(event: Event, earlier: list[Attempt]) -> Attempt | None:
    match event["event"]:
        case "attempt":
            label = f"step-{event['step']}-try-{event['attempt']}"
            return Attempt(label, "executor", event["task"], event["endpoint"])
        case "planning":
            return Attempt(f"plan-try-{len(earlier) + 1}", "planner", endpoint=event["endpoint"])
        case "reviewing":
            return Attempt("review", "critic", endpoint=event["endpoint"])
    return None


def _changes(attempt: Attempt, event: Event) -> dict[str, Any]:
    checks = attempt.checks
    match event["event"]:
        case "replied":
            return {"endpoint": event["endpoint"], "model": event["model"]}
        case "edited":
            return {"edits": (*attempt.edits, Edit(*(event[name] for name in Edit.__slots__)))}
        case "check":
            return {"checks": (*checks, Check(event["command"])), "passed": None, "result": ""}
        case "output" if checks and checks[-1].seconds is None:
            longer = replace(checks[-1], output=checks[-1].output + event["text"])
            return {"checks": (*checks[:-1], longer)}
        case "checked" if checks:
            code = event.get("exit_code")
            ending = {name: event[name] for name in ("failure", "seconds")}
            return {
                "checks": (*checks[:-1], replace(checks[-1], exit_code=code, **ending)),
                "passed": not event["failure"],
                "result": f"check {event['failure'] or 'passed'}",
            }
        case "refused":
            return {"passed": False, "result": event["cause"]}
        case "committed":
            return {"passed": True, "result": f"committed {event['commit'][:7]}"}
        case "planned":
            return {"passed": True, "result": "planned"}
        case "reviewed" if attempt.role == "critic":
            verdict = event.get("verdict")
            return {"passed": verdict and verdict == "ACCEPT", "result": verdict or event["cause"]}
    return {}
