"""Finds a plan's `Name: value` fields, however they were typed."""

import functools
import re

from anchor_tui.engine.markdown import Outline

_LABEL = (
    r"(value|priority|preferred[ _-]*models?|assignees?|assigned[ _-]+to|depends[ _-]*on"
    r"|dependencies|blocked[ _-]+by|lane|status)"
)
_MARK = r"(?:\*\*?|__?|`)?"
_FIELD = re.compile(
    # The lookahead turns most lines away before the costly part.
    r"\n(?=(?-i:[^a-zA-Z\n]*+[vpadblsVPADBLS])(?:al|r[ie]|ss|ep|lo|an|ta))"
    rf"([ \t>]*+)([-*+•](?=[ \t])|\d+[.)]|\|)?[ \t]*+({_MARK}){_LABEL}"
    rf"{_MARK}[ \t]*([:：|])(?:\3(?![^\s]))?(.*)",
    re.I | re.A,
)
# After a mere space, only a capital or emphasis starts a field: "user value: high" is a note.
_NEXT_ON_THE_LINE = rf"(?:[·•|;,]\s?|\s(?-i:(?=[A-Z*_`]))){_MARK}{_LABEL}{_MARK}:{_MARK}"
_LINE = re.compile(r"\n([ \t]*+\n)?([ \t]*+)([-*+•][ \t]+|\d+[.)][ \t]+)?(\S.*)")
_ANY_LABEL = re.compile(rf"{_MARK}[A-Za-z][\w ]{{0,30}}{_MARK}:")
_ALMOST_A_FIELD = re.compile(
    r"\n(?!\n|- \*\*(?:Value|Priority|Preferred models|Depends on|Assignee):)"  # for speed
    r"[^a-z\n]*+(?:x\] \W{0,3}|b>)?(?=as|de|pr)(?:(as+ign(?:ee?s?|ed)?)(?: to)?"
    r"|(depend(?:s|ency|ant|ent)?(?: (?:up)?on)?|prerequisites?)|(prio(?:rity)?)"
    r"|(pref+er+ed (?:model|tier)s?))(?: ?\([^()\n]{1,30}\))?(?:[*_` ]*+[:=]|\*\* ++\S)",
    re.I | re.A,
)
_ALMOST_NAMES = ("assignee", "dependson", "priority", "preferred")
_PROPER_LABELS = ("Assignee", "Depends on", "Priority", "Preferred models")
_NAMES = {
    "preferredmodel": "preferred",
    "preferredmodels": "preferred",
    "assignees": "assignee",
    "assignedto": "assignee",
    "dependencies": "dependson",
    "blockedby": "dependson",
}
_LISTS = ("preferred", "assignee", "dependson")


def find_fields(outline: Outline, body_start: int) -> dict[str, list[str]]:
    """Every value typed for each field above `body_start`, or else the first one below it."""
    found: dict[str, list[str]] = {}
    for match in _FIELD.finditer(outline.prose):
        indent, bullet, mark, label, separator, typed = match.groups()
        if separator == "|" and bullet != "|":
            continue
        start, end = match.span()
        if start >= body_start and not _counts_in_body(match, found):
            continue
        if start < len(outline.front_matter):
            typed = typed.partition(" #")[0].strip("'\" \t")
        for name, value in _fields_on_line(bullet, mark, label, typed):
            found.setdefault(name, []).append(value)
        if name in _LISTS:
            found[name][-1] = _continued(value, outline.prose, end, len(indent), bullet)
    return found


def missed_fields(outline: Outline, body_start: int, found: dict[str, list[str]]) -> list[str]:
    """The proper labels of fields that seem to be meant, but are mistyped or set as a heading."""
    meant = {m.lastindex for m in _ALMOST_A_FIELD.finditer(outline.prose, 0, body_start)}
    if "assignee" in outline.names:
        meant.add(1)
    if not meant:
        return []
    places = sorted(place - 1 for place in meant if place)
    return [_PROPER_LABELS[place] for place in places if _ALMOST_NAMES[place] not in found]


def field_lines(outline: Outline) -> list[tuple[str, int, int]]:
    """Each line that looks like a field: its name, and where the line and its value start."""
    return [
        (_field_name(match[4]), match.start(), match.start(6) - 1)
        for match in _FIELD.finditer(outline.prose)
    ]


@functools.lru_cache(maxsize=256)
def _fields_on_line(bullet: str | None, mark: str, label: str, rest: str) -> list[tuple[str, str]]:
    rest = _tidy(rest.removeprefix(mark) if mark and rest.count(mark) % 2 else rest)
    rest = rest.strip("| ") if bullet == "|" else rest
    if ":" not in rest:
        return [(_field_name(label), rest)]
    parts = [label, *re.split(_NEXT_ON_THE_LINE, rest, flags=re.I)]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    *others, (name, last) = [(_field_name(label), value.strip()) for label, value in pairs]
    return [*((field, value.strip("·•|;, ")) for field, value in others), (name, last)]


@functools.lru_cache(maxsize=256)
def _field_name(label: str) -> str:
    name = re.sub("[ _-]", "", label.lower())
    return _NAMES.get(name, name)


def _tidy(value: str) -> str:
    kept = re.sub("~~[^~]+~~", " ", value) if "~~" in value else value  # struck out
    return " ".join(kept.split())


def _counts_in_body(match: re.Match[str], found: dict[str, list[str]]) -> bool:
    """In running text, `Value: 42` is prose. Only a bold field counts, or one unsafe to miss."""
    _, bullet, mark, label, separator, _ = match.groups()
    name = _field_name(label)
    if name in found or separator == "|" or label.lower().startswith(("dependencies", "blocked")):
        return False
    if name in ("lane", "status"):
        return len(mark) == 2 or not bullet
    return len(mark) == 2 or name == "assignee"


def _continued(value: str, prose: str, end: int, indent: int, bullet: str | None) -> str:
    """The value joined with the wrapped lines or nested bullets under it."""
    parts = [value]
    # `Depends on:` without a bullet may be followed by a list at its own depth.
    opens_list = not value and not bullet
    while line := _LINE.match(prose, end):
        gap, depth, item, text = line[1], len(line[2]), line[3], line[4]
        wraps = not item and parts[-1].endswith((",", " and")) and not text.startswith("#")
        nested = depth > indent or (opens_list and item)
        if not (wraps or nested) or (gap and not item):
            break
        if _FIELD.match(prose, line.start(2) - 1) or (depth <= indent and _ANY_LABEL.match(text)):
            break
        text = _tidy(text)
        if item:
            parts.append(", " + re.split(r"\s[-–—]\s|:\s", text)[0])
        else:
            parts.append(" " + text)
        end = line.end()
    return "".join(parts).strip(", ")
