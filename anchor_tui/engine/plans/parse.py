"""Parse a plan's text into its Header."""

import functools
import re
from collections.abc import Callable
from typing import TypeVar

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import fields
from anchor_tui.engine.plans.fields import find_fields, missed_fields
from anchor_tui.engine.plans.model import FAILED_RUN, MODEL_QUESTION, PERSON_STEP, Header, MoveNote
from anchor_tui.engine.text import literal, one_line

_REQUIRED = {"goal": "Goal", "steps": "Steps", "done when": "Done when"}
_OBSOLETE = {"lane": "Lane", "status": "Status"}
_TERMS = ("priority", "value", "preferred", "assignee")
_MAX_GOAL = 240
_MAX_TITLE = 300
_MAX_VALUE = 8000
_MAX_DEPENDENCIES = 500
_FRONT_MATTER_TITLE = re.compile(r"^title:[ \t]*(.+)", re.M | re.I)
_CONFLICT = re.compile(r"\n<{7} ")
_GAP = re.compile(r"(?<!`)(`{1,3})(?!`).{1,1000}?(?<!`)\1(?!`)|TODO\(")  # or a code span to skip
_MOVE_NOTE = re.compile(r"\n[-*+] [\d-]{10} [\d:]{5} .{1,300}? moved this to ([a-z-]+): (.*)")
_NOTE_TAG = re.compile(rf" \[({FAILED_RUN}|{PERSON_STEP}|{MODEL_QUESTION})(?: ([\w.]+))?\]$")
OPEN_QUESTION = "it still has a TODO( question; answer it and remove the mark"

_Typed = tuple[str, ...]  # each value given for one field
_Value = TypeVar("_Value")


def read_header(path: str, name: str) -> Header:
    try:
        return parse_header(read_text(path), name)
    except UnreadableFile as error:
        return Header(name, unreadable=error.cause)


def parse_header(text: str, name: str) -> Header:
    """Parse a plan's header. `name` is its file name, which stands in for a missing title."""
    outline = Outline(literal(text) if "\x1b" in text else text)
    goal_span = outline.span("goal")
    first_section = goal_span or outline.span("steps") or (len(outline.prose), 0)
    found = find_fields(outline, first_section[0])
    terms = _terms(*[tuple(found.get(name, ())) for name in _TERMS])
    doubts = list(terms.doubts)
    depends_on = _dependencies(found.get("dependson", []), outline, doubts)
    for label in missed_fields(outline, first_section[0], found):
        if label != "Depends on" or not depends_on:
            doubts.append(f"a line looks like {label} but is not read; write `{label}: ...`")
    if len(depends_on) > _MAX_DEPENDENCIES:
        doubts.append(f"it has over {_MAX_DEPENDENCIES} dependencies; group them under other plans")
        depends_on = depends_on[:_MAX_DEPENDENCIES]
    if "<" in outline.prose and _CONFLICT.search(outline.prose):
        doubts.append("it has merge conflict markers; resolve them")
    if "TODO(" in outline.prose and any(gap[0] == "TODO(" for gap in _GAP.finditer(outline.prose)):
        doubts.append(OPEN_QUESTION)
    goal = outline.text[goal_span[0] : goal_span[1]].lstrip() if goal_span else ""
    return terms._replace(
        title=one_line(_title(outline)[:_MAX_TITLE]) or name,
        depends_on=depends_on,
        goal=one_line(goal[: 2 * _MAX_GOAL])[:_MAX_GOAL],
        doubts=tuple(doubts),
        missing_sections=tuple(
            title for key, title in _REQUIRED.items() if key not in outline.names
        ),
        obsolete_fields=tuple(title for key, title in _OBSOLETE.items() if key in found),
        last_note=_last_note(outline) if " moved this to " in outline.prose else None,
    )


def _last_note(outline: Outline) -> tuple[str, ...] | None:
    start, end = outline.span("progress") or (0, 0)
    if not (notes := _MOVE_NOTE.findall(outline.prose, start, end)):
        return None
    lane, text = notes[-1]
    text = one_line(text[:_MAX_VALUE].replace("<\\!--", "<!--").replace("TODO\\(", "TODO("))
    if tag := _NOTE_TAG.search(text):
        return tuple(MoveNote(lane, text[: tag.start()], kind=tag[1], step=tag[2] or ""))
    return tuple(_untagged_note(lane, text))


def _untagged_note(lane: str, text: str) -> MoveNote:
    """Version 0.1.0 wrote no tags, so its runs' notes are known by their fixed openings."""
    if step := re.match(r"A person is needed for step (\w+): ", text):
        question = text.partition(" (answer under `## Decisions`")[0]
        return MoveNote(lane, question, kind=PERSON_STEP, step=step[1])
    return MoveNote(lane, text, kind=FAILED_RUN if text.startswith("The run failed: ") else "")


@functools.lru_cache(maxsize=1024)
def _terms(priority: _Typed, value: _Typed, preferred: _Typed, assignee: _Typed) -> Header:
    """Parse priority, value, preferred models and assignee. Cached, since many plans share them."""
    doubts: list[str] = []
    tiers, models, profiles = _agreed("Preferred models", preferred, fields.read_preferred, doubts)
    people = [person for raw in assignee if (person := fields.read_person(raw[:_MAX_VALUE]))]
    return Header(
        title="",
        priority=_agreed("Priority", priority, fields.read_priority, doubts),
        value=_agreed("Value", value, fields.read_value, doubts),
        preferred=_as_typed(preferred),
        tiers=tiers,
        models=models,
        profiles=profiles,
        assignee=_as_typed(assignee),
        person=one_line(people[0]) if people else None,
        doubts=tuple(doubts),
    )


def _as_typed(typed: _Typed) -> str | None:
    return one_line(", ".join(dict.fromkeys(filter(None, typed)))[:_MAX_VALUE]) or None


def _agreed(label: str, typed: _Typed, read: Callable[[str], _Value], doubts: list[str]) -> _Value:
    readings = [_attempt(label, raw, read, doubts) for raw in dict.fromkeys(typed) if raw]
    if len(set(readings)) > 1:
        doubts.append(f"{label} is given twice ({_as_typed(typed)}); keep one")
    return readings[0] if readings else read("")


def _attempt(label: str, raw: str, read: Callable[[str], _Value], doubts: list[str]) -> _Value:
    """Read a field's value. If it is unclear, add to `doubts` and return the default."""
    try:
        if len(raw) > _MAX_VALUE:
            raise fields.UnclearValue(f"{label} is longer than {_MAX_VALUE:,} characters")
        return read(raw)
    except fields.UnclearValue as doubt:
        doubts.append(one_line(str(doubt))[:_MAX_TITLE])
        return read("")


def _title(outline: Outline) -> str:
    if stated := outline.front_matter and _FRONT_MATTER_TITLE.search(outline.front_matter):
        return stated[1].strip("'\" ")
    for heading in outline.headings:
        if heading.level == 1 and heading.name not in _REQUIRED:
            return heading.text
    return ""


def _dependencies(typed: list[str], outline: Outline, doubts: list[str]) -> tuple[str, ...]:
    slugs: list[str] = []
    for raw in typed:
        slugs += _attempt("Depends on", raw, fields.read_dependencies, doubts)
    read_to = 0
    for index, name in enumerate(outline.names):
        if name == "depends on" and outline.headings[index].start >= read_to:
            start, read_to = outline.body(index)
            slugs += fields.listed_dependencies(outline.prose[start:read_to])
    if not slugs:
        return ()
    distinct: dict[str, str] = {}
    for slug in slugs:
        distinct.setdefault(slug.lower(), one_line(slug))
    return tuple(filter(None, distinct.values()))
