"""Locate a field in a plan's text, so that it can be changed where it stands."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.edit import Splice, end_of_line
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.waits import BLOCKERS, NEEDS, OWNERS

_NAMES = {
    "title": ("title", "name"),
    "priority": ("priority",),
    "value": ("value",),
    "preferred": ("preferred models", "preferred model"),
    "assignee": ("assignees", "assignee", "assigned to", *OWNERS),
    "depends_on": (*BLOCKERS, *NEEDS),
}
_SECTIONS = {"assignee": OWNERS, "depends_on": _NAMES["depends_on"]}
_PATTERNS = {field: "|".join(names).replace(" ", "[ _-]*") for field, names in _NAMES.items()}
_MARK = r"(?:\*\*?|__?|`)?"
_BULLET = r"(?:[-*+•]|\d+[.)])[ \t]+"
_LEAD = re.compile(rf"[ \t>]*+(?:{_BULLET}|\|[ \t]*+)?")
_NEXT_FIELD = re.compile(
    rf"(?:[·•|;,] ?| (?-i:(?=[A-Z*_`]))){_MARK}(?:{'|'.join(_PATTERNS.values())}|lane|status)"
    rf"{_MARK}:| [|·•] [*_]*+\w[\w ]{{0,20}}[*_]*+:",
    re.I,
)
_YAML_VALUE = re.compile(r""" *+(?:"(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'|.*?)(?= +#|\s*$)""")
_LINE_BELOW = re.compile(rf"\n(?:[ \t]*+\n(?=[ \t]*+{_BULLET}))?([ \t]*+)({_BULLET})?(\S.*)")
_SECTION_LINE = re.compile(rf"^[ \t]*+(?:{_BULLET}(?:\[[ xX]\] )?|(\|) *+)?(\S.*)", re.M)
_LABELLED = re.compile(rf"{_MARK}[A-Za-z][\w ]{{0,30}}{_MARK}:")
_PROBE = "zzprobezz"
_MOST_PLACES = 50


class Entry(NamedTuple):
    """A value, and the line that it is on."""

    line_start: int
    start: int
    end: int
    line_end: int


class Place(NamedTuple):
    """One statement of a field: a label with its value, or a section."""

    label: tuple[int, int]
    inline: Entry | None  # what follows the label; a section has none
    items: list[Entry]  # the lines under it
    in_yaml: bool = False
    is_alone: bool = False  # no other field is on its line


def find_places(text: str, field: str) -> list[Place]:
    """Return the statements of a field that the parser reads, in the file's order."""
    outline = Outline(text)
    if field == "title":
        return [place for place in _labelled(outline, field) if place.in_yaml and place.is_alone]
    found = [*islice(_labelled(outline, field), _MOST_PLACES), *_sections(outline, field)]
    return sorted((p for p in found if _is_read(text, p, field)), key=lambda place: place.label)


def _is_read(text: str, place: Place, field: str) -> bool:
    """Ask the parser, by changing the value: it alone knows a field from prose that is like one."""
    if place.inline:
        end = place.items[-1].end if place.items else place.inline.end
        probe = Splice(place.inline.start, end, f" {_PROBE}")
    elif field == "depends_on":
        probe = Splice(place.label[1], place.label[1], f"\n- {_PROBE}")
    else:
        probe = Splice(place.items[0].start, place.items[0].end, _PROBE)
    header = parse_header(probe.applied_to(text), "")
    if field in ("priority", "value"):
        return any(doubt.lower().startswith(f"{field} is '{_PROBE}") for doubt in header.doubts)
    return _PROBE in str((getattr(header, field), header.may_depend_on))


def _labelled(outline: Outline, field: str) -> Iterator[Place]:
    prose = outline.prose[1:]
    labels = rf"(?<![\w*`])({_MARK})({_PATTERNS[field]})({_MARK})[ \t]*+([:：|])(\1(?!\S))?"
    for match in re.finditer(labels, prose, re.I):
        mark, _, closed_before, separator, closed_after = match.groups()
        line_start = prose.rfind("\n", 0, match.start()) + 1
        line_end = end_of_line(prose, match.end())
        lead, rest = prose[line_start : match.start()], prose[match.end() : line_end]
        in_yaml = match.start() < outline.front_matter_end - 1
        is_alone = not lead if in_yaml else bool(_LEAD.fullmatch(lead))
        if in_yaml:
            value = _YAML_VALUE.match(rest)
            rest = value[0] if value and not rest.lstrip().startswith("#") else ""
        elif following := _NEXT_FIELD.search(rest):
            rest, is_alone = rest[: following.start()].rstrip("·•|;, "), False
        elif separator == "|" or lead.lstrip().startswith("|"):
            rest = rest.partition("|")[0]
        rest = rest.rstrip()
        if not (closed_before or closed_after):  # as in `**Priority: P1**`
            rest = rest.removesuffix(mark)
        end = match.end() + len(rest)
        inline = Entry(line_start, end - len(rest.lstrip()), end, line_end)
        items: list[Entry] = []
        if in_yaml or (is_alone and field not in ("priority", "value")):
            inline, items = _with_lines_below(prose, inline, lead)
        yield Place(match.span(2), inline, items, in_yaml, is_alone)


def _with_lines_below(prose: str, inline: Entry, lead: str) -> tuple[Entry, list[Entry]]:
    """Extend a value over its wrapped lines, and return it with the bullets under it."""
    items: list[Entry] = []
    indent = len(lead) - len(lead.lstrip())
    opens_list = inline.start == inline.end and not lead.strip()
    last = inline
    while line := _LINE_BELOW.match(prose, last.line_end):
        is_deeper, bullet = len(line[1]) > indent, line[2]
        wraps = not bullet and prose.endswith((",", " and"), 0, last.end)
        is_field = _NEXT_FIELD.match(f",{line[3]}") or (not is_deeper and _LABELLED.match(line[3]))
        if is_field or line[3][0] == "#" or not (is_deeper or wraps or (opens_list and bullet)):
            break
        end = line.start(3) + len(line[3].rstrip())
        if bullet:
            items.append(last := Entry(line.start(1), line.start(3), end, line.end()))
        elif items:
            items[-1] = last = last._replace(end=end, line_end=line.end())
        else:
            inline = last = last._replace(end=end, line_end=line.end())
    return inline, items


def _sections(outline: Outline, field: str) -> Iterator[Place]:
    prose, names = outline.prose[1:], _SECTIONS.get(field, ())
    named = (index for index, name in enumerate(outline.names) if name in names)
    for index in islice(named, _MOST_PLACES):
        start, end = outline.body(index)
        items = []
        for line in _SECTION_LINE.finditer(prose, start - 1, end - 1):
            value = (line[2].partition("|")[0] if line[1] else line[2]).rstrip()
            items.append(Entry(line.start(), line.start(2), line.start(2) + len(value), line.end()))
        if field == "depends_on" or (items := items[:1]):
            yield Place((outline.headings[index].start, start - 1), None, items)
