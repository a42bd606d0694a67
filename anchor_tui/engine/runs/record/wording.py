"""Journal events in words, for the run pane and the command line alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from anchor_tui.engine.runs.record.journal import Event
from anchor_tui.engine.text import count, literal, one_line

Kind = Literal["info", "good", "bad", "output", "tokens", "reasoning"]
_Line = tuple[Kind, str]


@dataclass(frozen=True, slots=True)
class LogEntry:
    """`tokens` and `reasoning` are fragments to join. `output` is whole lines of a check."""

    time: float
    kind: Kind
    text: str


def describe(event: Event) -> LogEntry | None:
    word = _WORDING.get(event["event"])
    if word is None:
        return None
    kind, text = word(event)
    if "racer" in event:
        text = "\n".join(f"racer {event['racer']}: {line}" for line in text.split("\n"))
    return LogEntry(event["time"], kind, literal(text))


def _size(event: Event) -> str:
    return f"+{event['added']} −{event['removed']}"


def _started(event: Event) -> _Line:
    marks = ["replaying recorded answers"] * event["replay"]
    marks += ["unscoped"] * (event.get("scoped") is False)  # a goal's scope is not known yet
    place = f"{count(event['steps'], 'step') if event['steps'] else 'a goal'} on {event['branch']}"
    return "info", ", ".join([place, f"from {event['base_name']} at {event['base'][:7]}", *marks])


def _attempt(event: Event) -> _Line:
    again = f", try {event['attempt']}" if event["attempt"] > 1 else ""
    task = one_line(event["task"])[:200]
    return "info", f"step {event['step']}{again} ({event['endpoint']}): {task}"


def _checked(event: Event) -> _Line:
    if event["failure"]:
        return "bad", f"check {event['failure']}"
    return "good", f"check passed in {event['seconds']:.1f} s"


def _reviewed(event: Event) -> _Line:
    if event.get("verdict") is None:
        return "info", f"no verdict: {event['cause']}"
    return "good" if event["verdict"] == "ACCEPT" else "bad", f"critic says {event['verdict']}"


def _ended(event: Event) -> _Line:
    if event["state"] != "passed":
        return "bad", f"{event['state']}: {event['cause']}"
    if event["verified"]:
        return "good", f"passed and verified ({_size(event)})"
    return "info", f"passed but unverified ({_size(event)}): {event['cause']}"


_WORDING: dict[str, Callable[[Event], _Line]] = {
    "started": _started,
    "note": lambda e: ("info", e["text"]),
    "queued": lambda e: ("info", "waiting for a free node"),
    "placed": lambda e: ("info", f"running on node {e['node']}"),
    "node-lost": lambda e: (
        "bad",
        f"lost {e['node'] or 'a node that was starting it'}: {e['cause']}",
    ),
    "skipped": lambda e: ("info", f"step {e['step']} {e['why']}"),
    "planning": lambda e: ("info", f"asking the planner ({e['endpoint']})"),
    "planned": lambda e: ("info", f"planned {count(e['steps'], 'step')}, kept as {e['file']}"),
    "outage": lambda e: ("info", e["text"]),
    "looked-up": lambda e: ("info", f"the model asked to {e['verb']} {e['subject']}"),
    "escalated": lambda e: ("info", f"step {e['step']} goes up to {e['to']}, with its history"),
    "handoff": lambda e: ("info", f"handed off, with {count(e['remaining'], 'item')} remaining"),
    "won": lambda e: ("good", "won the race"),
    "attempt": _attempt,
    "tokens": lambda e: ("tokens", e["text"]),
    "reasoning": lambda e: ("reasoning", e["text"]),
    "edited": lambda e: ("info", f"{e['action']} {e['path']} ({_size(e)})"),
    "check": lambda e: ("info", f"$ {e['command']}"),
    "output": lambda e: ("output", e["text"].removesuffix("\n")),
    "checked": _checked,
    "refused": lambda e: ("bad", e["cause"]),
    "rolled-back": lambda e: ("info", f"rolled back; the diff is kept as {e['diff']}"),
    "committed": lambda e: ("good", f"committed {e['commit'][:7]}"),
    "reviewing": lambda e: ("info", f"asking the critic ({e['endpoint']})"),
    "reviewed": _reviewed,
    "moved": lambda e: ("info", f"plan moved to {e['rel']}"),
    "ended": _ended,
}
WORDED_EVENTS = frozenset(_WORDING)
