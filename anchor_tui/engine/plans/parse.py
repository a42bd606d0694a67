"""Parse a plan's text into its Header."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import fields
from anchor_tui.engine.plans.fields import find_fields, missed_fields
from anchor_tui.engine.plans.front_matter import read_front_matter
from anchor_tui.engine.plans.model import (
    FAILED_RUN,
    MODEL_QUESTION,
    PERSON_STEP,
    SOURCE_LABEL,
    Header,
    MoveNote,
)
from anchor_tui.engine.plans.sections import TASK_LISTS, find_goal, find_title, opening_end
from anchor_tui.engine.plans.waits import read_waits
from anchor_tui.engine.text import literal, one_line

_OBSOLETE = {"lane": "Lane", "status": "Status"}
_TERMS = ("priority", "value", "preferred", "assignee")
_MAX_GOAL = 240
_MAX_TITLE = 300
_MAX_VALUE = 8000
_MAX_DEPENDENCIES = 500
_MORE_THAN_A_TABLE = re.compile(r"\n *+[-*+] \[")
_CONFLICT = re.compile(r"\n<{7} ")
_GAP = re.compile(r"(?<!`)(`{1,3})(?!`).{1,1000}?(?<!`)\1(?!`)|TODO\(")  # or a code span to skip
_MOVE_NOTE = re.compile(r"\n[-*+] [\d-]{10} [\d:]{5} .{1,300}? moved this to ([a-z-]+): (.*)")
_NOTE_TAG = re.compile(rf" \[({FAILED_RUN}|{PERSON_STEP}|{MODEL_QUESTION})(?: ([\w.]+))?\]$")
ALL_TICKED = "every task is ticked; move it to completed/, or untick what is left"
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
    front_matter = read_front_matter(outline)
    goal, goal_start = find_goal(outline, front_matter)
    title, steps_span = find_title(outline, front_matter), outline.span("steps")
    body_start = goal_start or (steps_span[0] if steps_span else opening_end(outline))
    found = find_fields(outline, front_matter, body_start)
    waits = read_waits(outline, front_matter, body_start, goal, title)
    if waits.owners:
        found.setdefault("assignee", []).extend(waits.owners)
    terms = _terms(*[tuple(found.get(name, ())) for name in _TERMS])
    doubts = [*terms.doubts, *map(one_line, waits.holds)]
    depends_on = _dependencies(found.get("dependson", []), waits.depends_on, doubts)
    for label in missed_fields(outline, body_start, found):
        if label != "Depends on" or not depends_on:
            doubts.append(f"a line looks like {label} but is not read; write `{label}: ...`")
    if len(depends_on) > _MAX_DEPENDENCIES:
        doubts.append(f"it has over {_MAX_DEPENDENCIES} dependencies; group them under other plans")
        depends_on = depends_on[:_MAX_DEPENDENCIES]
    if "<" in outline.prose and _CONFLICT.search(outline.prose):
        doubts.append("it has merge conflict markers; resolve them")
    if "TODO(" in outline.prose and any(gap[0] == "TODO(" for gap in _GAP.finditer(outline.prose)):
        doubts.append(OPEN_QUESTION)
    goal = goal.lstrip()
    if not (goal and _has_one_list(outline, steps_span, front_matter)):
        goal = _read_tasks(outline, front_matter, goal, title, doubts)
    return terms._replace(
        title=one_line(title[:_MAX_TITLE]) or name,
        depends_on=depends_on,
        may_depend_on=tuple(sorted({*waits.mentions} - {*depends_on})),
        goal=one_line(goal[: 2 * _MAX_GOAL])[:_MAX_GOAL],
        source=one_line(outline.prose[:body_start].partition(SOURCE_LABEL)[2].partition("\n")[0]),
        doubts=tuple(doubts),
        obsolete_fields=tuple(title for key, title in _OBSOLETE.items() if key in found),
        last_note=_last_note(outline) if " moved this to " in outline.prose else None,
    )


def _has_one_list(
    outline: Outline, steps_span: tuple[int, int] | None, front_matter: Mapping[str, object]
) -> bool:
    """Return whether the steps plainly have one reading. Reading them would slow a large board."""
    return bool(
        steps_span
        and not front_matter
        and len(TASK_LISTS.intersection(outline.names)) == 1
        and not _MORE_THAN_A_TABLE.search(outline.prose, *steps_span)
    )


def _read_tasks(
    outline: Outline, front_matter: Mapping[str, object], goal: str, title: str, doubts: list[str]
) -> str:
    """Add any doubt about the steps. Return the goal, for which a list of tasks may stand."""
    from anchor_tui.engine.plans.step_lists import find_steps

    steps, doubt, is_guess = find_steps(outline, front_matter, has_goal=bool(goal))
    if doubt:
        doubts.append(doubt)
    elif steps and all(step.done for step in steps) and "review notes" not in outline.names:
        doubts.append(ALL_TICKED)
    return goal or ((title or steps[0].task) if steps and not is_guess else "")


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


def _dependencies(typed: list[str], others: list[str], doubts: list[str]) -> tuple[str, ...]:
    slugs: list[str] = []
    for raw in typed:
        slugs += _attempt("Depends on", raw, fields.read_dependencies, doubts)
    slugs += others
    if not slugs:
        return ()
    distinct: dict[str, str] = {}
    for slug in slugs:
        distinct.setdefault(slug.lower(), one_line(slug))
    return tuple(filter(None, distinct.values()))
