"""Lay out the inbox: a row for each item, and the text of the selected one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from anchor_tui.engine.fleet.readings import EndpointReading
from anchor_tui.engine.journal.trace import TracedAttempt
from anchor_tui.engine.plans.failures import failure_note
from anchor_tui.engine.plans.model import ASKS_FOR
from anchor_tui.engine.plans.needs import Need
from anchor_tui.engine.review.concerns import concern_labels, concerns, is_usual
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.runs.failure import Failure
from anchor_tui.engine.text import count, literal, one_line
from anchor_tui.keys.keymap import with_keys
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.diff_rows import patch_rows
from anchor_tui.widgets.document import Passage, Row
from anchor_tui.widgets.evidence import mark
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.table import Column, Table

_LOOKS: dict[str, tuple[str, Tone]] = {
    "failed": ("✗", "bad"),
    "question": ("?", "warn"),
    "stale": ("▲", "warn"),
    "blocked": ("■", "muted"),
}
_QUOTE: Span = ("│ ", "rule")
_INDENT: Span = ("  ", "plain")


class InboxTable(Table):
    def __init__(self) -> None:
        columns = [Column("", least=1, most=1), Column("", most=3), Column("State", most=16)]
        super().__init__("", [*columns, Column("Plan", most=48), Column("Why", spare=1, least=16)])

    def action_right(self) -> None:
        self.screen.focus_next()


def need_cells(need: Need, evidence: Evidence | None) -> list[Span]:
    """Return the item's state, title and reason."""
    if need.kind != "review":
        sign, tone = _LOOKS[need.kind]
        state, why = (f"{sign} {need.word}", tone), _reason(need)
    elif evidence:
        state, why = mark(evidence), ", ".join(concern_labels(evidence))
    else:
        state, why = ("● delivered", "info"), ""
    return [state, (need.plan.label, "plain"), (why, "muted")]


def outage_cells(reading: EndpointReading) -> list[Span]:
    name = f"Endpoint {reading.endpoint.name}"
    return [(f"▼ {reading.status}", "bad"), (name, "plain"), (one_line(reading.cause), "muted")]


def outage_passages(reading: EndpointReading) -> list[Row]:
    endpoint, since = reading.endpoint, reading.since and f" since {reading.since}"
    return [
        Passage(f"{endpoint.name} is {reading.status}{since}", "bad"),
        *_quoted(reading.health.cause.split("\n")),
        Passage(f"It serves {endpoint.model}, at the tier {endpoint.tier}.", "muted"),
    ]


def need_passages(need: Need, files: Sequence[str]) -> list[Row]:
    """Say why a plan waits, from its note alone."""
    if need.kind == "review":
        return [Passage("It waits for your review. Enter opens that.")]
    passages: list[Row] = [Passage(_reason(need), "bad" if need.kind == "failed" else "plain")]
    if need.kind == "stale":
        passages.append(Passage(with_keys("{run} goes on from the steps that passed."), "muted"))
    heading = with_keys("Outside its scope; {grant} allows these files")
    return passages + _section(heading, (Passage(f, "warn", _INDENT, is_code=True) for f in files))


def failure_passages(need: Need, failure: Failure, files: Sequence[str]) -> list[Row]:
    cause, *wanted = need_passages(need, files)
    lines, key_lines = failure.output.strip("\n").split("\n"), failure.key_lines
    is_cut = len(key_lines) < sum(bool(line.strip()) for line in lines)
    said = (Passage(line, "plain", _INDENT) for line in literal(failure.said).splitlines())
    diff = patch_rows(failure.diff)[1:]
    return [
        cause,
        *_quoted(key_lines),
        *wanted,
        *_tries(failure.tries),
        *_section("The model said", said),
        *_section("Its last changes, which were undone", diff),
        *_section("The output", _quoted(lines if is_cut else [])),
    ]


def delivery_passages(evidence: Evidence, diff: str) -> list[Row]:
    words, tone = mark(evidence)
    size = f"{count(len(evidence.files), 'file')} +{evidence.added:,} −{evidence.removed:,}"
    doubts = [
        Passage(c.text, "muted" if is_usual(c) else "warn", _INDENT) for c in concerns(evidence)
    ]
    said = "\n".join(evidence.closing_words).splitlines()
    return [
        Passage(f"{words} · {size}", tone),
        *_section("Concerns", doubts),
        *_section("The model said", (Passage(line, "plain", _INDENT) for line in said)),
        *patch_rows(diff),
    ]


def _reason(need: Need) -> str:
    if need.plan.files_asked_for:
        return need.detail.rpartition(ASKS_FOR)[0]
    return failure_note(need.plan).cause or need.detail


def _tries(tries: Sequence[TracedAttempt]) -> list[Passage]:
    if not tries:
        return [Passage(""), Passage("No try is on record; this is the plan's own note.", "muted")]
    models = Counter(f"{t.model} on {t.endpoint}" if t.model else t.endpoint for t in tries)
    times = {1: "once", 2: "twice"}
    who = ", then ".join(f"{name} {times.get(n, f'{n} times')}" for name, n in models.items())
    results = [attempt.result.partition("\n")[0] or "no result" for attempt in tries]
    listed = (Passage(text, "muted", (f"  {n}. ", "muted")) for n, text in enumerate(results, 1))
    return [
        Passage(""),
        Passage(who, "plain", ("Tried by ", "strong")),
        *(listed if len(set(results)) > 1 else ()),
    ]


def _quoted(lines: Iterable[str]) -> list[Passage]:
    return [Passage(literal(line), "plain", _QUOTE, is_code=True) for line in lines]


def _section(heading: str, body: Iterable[Row]) -> list[Row]:
    passages = list(body)
    return [Passage(""), Passage(heading, "strong"), *passages] if passages else []
