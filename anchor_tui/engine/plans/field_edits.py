"""Propose edits that write a field in a plan's own style. The caller checks how each one reads."""

import json
import re
from collections.abc import Collection, Iterator

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import fields
from anchor_tui.engine.plans.edit import Splice, after_title, end_of_line
from anchor_tui.engine.plans.field_places import Entry, Place, find_places
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.sections import opening_end, title_heading

LABELS = {
    "priority": "Priority",
    "value": "Value",
    "preferred": "Preferred models",
    "assignee": "Assignee",
    "depends_on": "Depends on",
}

Edit = list[Splice]  # in the order in which to apply them

_LONGEST_LIST = 8000  # The parser reads no longer one.
_PLAIN_IN_YAML = re.compile(r"(?!(?:true|false|yes|no|on|off|null)$)[^\W\d][\w ,./()+-]*", re.I)
_FIRST_WORD = re.compile(r"~~[^~]+~~|([^\W_]+)")
_ITEM = re.compile(r"(?=[^\s,;&|])(?:\([^()]*\)|\[[^\[\]]*\]|(?!\s+(?:and\s|[,;&|]))[^,;&|])+")
_SEPARATOR = re.compile(r"[\s,;&|]*+(?:and\s+)?")
_BULLET = re.compile(r"[ \t]*+(?:[-*+•]|\d+[.)])[ \t]+")


def applied(edit: Edit, text: str) -> str:
    for splice in edit:
        text = splice.applied_to(text)
    return text


def title_edits(text: str, title: str) -> Iterator[Edit]:
    outline = Outline(text)
    for place in find_places(text, "title"):
        yield last_first(_rewritten(text, place, title))
    if heading := title_heading(outline):
        start = outline.prose.index(heading.text, heading.start) - 1
        yield [Splice(start, start + len(heading.text), title if heading.text else f" {title}")]
    elif outline.front_matter:
        yield [_new_key(outline, "title", _yaml(title))]
    else:
        yield [Splice(0, 0, f"# {title}\n\n")]


def value_edits(text: str, field: str, value: str) -> Iterator[Edit]:
    """Yield ways to set a field that has one value, or to clear it, the smallest change first."""
    places = find_places(text, field)
    if not places:
        yield from additions(text, field, value) if value else [[]]
        return
    first, others = places[0], places[1:] if value else places
    ways = [_rewritten(text, first, value)] if value else [[]]
    if value and field in ("priority", "value") and first.inline:
        ways = [*_first_word(text, first.inline, value), *ways]
    for way in ways:
        yield last_first([*way, *(s for place in others for s in _removed(text, place))])
        yield last_first([*way, *(s for place in others for s in _rewritten(text, place, ""))])


def dependency_additions(text: str, slug: str, present: Collection[str]) -> Iterator[Edit]:
    """Yield ways to add a dependency beside those whose keys are `present`."""
    for place in find_places(text, "depends_on"):
        entries = [*filter(None, [place.inline]), *place.items]
        said = " ".join(text[entry.start : entry.end] for entry in entries).strip()
        # `Requires: Python 3.11` is about something else.
        is_about_plans = fields.says_none(said) or any(key in said.lower() for key in present)
        if is_about_plans or "depends" in text[slice(*place.label)].lower():
            yield from _joined(text, place, slug)
    yield from additions(text, "depends_on", slug)


def dependency_removal(text: str, keys: Collection[str]) -> Edit:
    """Return the edit that drops these dependencies, and any placeholder for one."""
    splices = []
    for place in find_places(text, "depends_on"):
        if place.inline:
            start, end = _inside(text, place, place.inline)
            if (left := _without(text[start:end], keys)) != text[start:end]:
                is_bare = start == place.inline.start and not place.items
                nothing = "[]" if place.in_yaml else "none"
                splices.append(Splice(start, end, left or (nothing if is_bare else "")))
        for item in place.items:
            said = text[item.start : item.end]
            named = {key_of(slug) for slug in fields.listed_dependencies(f"\n- {said}")}
            if named and named.issubset(keys):
                splices.append(_whole_line(text, item))
            elif not named.isdisjoint(keys):
                splices.append(Splice(item.start, item.end, _without(said, keys)))
    return last_first(splices)


def _without(said: str, keys: Collection[str]) -> str:
    """Drop items from a list, keeping the others with their links and notes."""
    if said.startswith("<"):
        return ""
    if len(said) > _LONGEST_LIST:
        return said
    kept, position, seen, is_dropped = "", 0, 0, False
    while (gap := _SEPARATOR.match(said, position)) and (item := _ITEM.match(said, gap.end())):
        named = fields.read_dependencies(said[: item.end()])
        if len(named) > seen:  # Otherwise this is more of the last one's note, and goes with it.
            is_dropped = any(key_of(slug) in keys for slug in named[seen:])
        if not is_dropped:
            kept += (gap[0] if kept else "") + item[0]
        position, seen = item.end(), len(named)
    return kept and kept + said[position:]


def _joined(text: str, place: Place, slug: str) -> Iterator[Edit]:
    word = _yaml(slug) if place.in_yaml else slug
    if place.items:
        last = place.items[-1]
        if fields.says_none(text[last.start : last.end]) and text[last.line_start] != "|":
            yield [Splice(last.start, last.end, word)]
        for item in reversed(place.items):
            line = text[item.line_start : item.line_end]
            if bullet := _BULLET.match(line):
                yield [Splice(item.line_end, item.line_end, f"\n{bullet[0]}{word}")]
            elif line.startswith("|"):
                row = f"\n| {word} |" + " |" * (line.count("|") - 2)
                yield [Splice(item.line_end, item.line_end, row)]
        yield [Splice(last.line_end, last.line_end, f"\n{word}")]
    elif not place.inline:
        yield [Splice(place.label[1], place.label[1], f"\n- {word}")]
    else:
        start, end = _inside(text, place, place.inline)
        word = word if text[start - 1] == "[" else slug
        if fields.says_none(text[start:end]) or text[start] == "<":
            yield [_put(text, place.inline, f"[{_yaml(slug)}]" if place.in_yaml else slug)]
        else:
            yield [Splice(end, end, f", {word}")]
            yield [Splice(start, start, f"{word}, ")]


def _inside(text: str, place: Place, entry: Entry) -> tuple[int, int]:
    """Return a value's span, within any brackets or quotes of YAML's."""
    is_wrapped = place.in_yaml and text.startswith(tuple("[\"'"), entry.start, entry.end)
    return (entry.start + 1, entry.end - 1) if is_wrapped else (entry.start, entry.end)


def _first_word(text: str, entry: Entry, value: str) -> Iterator[Edit]:
    """Change the word alone, keeping its emphasis and any remark after it."""
    if word := next((w for w in _FIRST_WORD.finditer(text, entry.start, entry.end) if w[1]), None):
        is_number = word[0].isdecimal()
        if is_number or re.fullmatch(r"p\d|high|medium|low", word[0], re.I):
            yield [Splice(word.start(), word.end(), value.lstrip("P") if is_number else value)]


def _rewritten(text: str, place: Place, value: str) -> Edit:
    inline, items = place.inline, place.items
    parts = [_yaml(part) if place.in_yaml else part for part in re.split(", *", value)]
    if value and items and not (inline and inline.start < inline.end):
        lead = text[items[0].line_start : items[0].start]
        listed = f"\n{lead}".join(parts) if inline else value
        return [Splice(items[0].start, items[-1].end, listed)]
    splices = [_whole_line(text, item) for item in items]
    if inline:
        if value and place.in_yaml:
            is_list = text.startswith("[", inline.start, inline.end)
            value = f"[{', '.join(parts)}]" if is_list else _yaml(value, text[inline.start])
        splices.append(_put(text, inline, value))
    return splices


def _removed(text: str, place: Place) -> Edit:
    inline = place.inline
    if not inline or not place.is_alone or text[inline.end : inline.line_end].strip(" \t|*_`"):
        return _rewritten(text, place, "")  # Something else is on its line.
    if place.in_yaml and len(re.findall(r"^\w", Outline(text).front_matter, re.M)) == 1:
        return _rewritten(text, place, "")  # Front matter needs a key.
    return [_whole_line(text, inline._replace(line_end=[inline, *place.items][-1].line_end))]


def _put(text: str, entry: Entry, value: str) -> Splice:
    space = " " if value and not text[entry.start - 1].isspace() else ""
    return Splice(entry.start, entry.end, space + value)


def _whole_line(text: str, entry: Entry) -> Splice:
    if entry.line_start:
        return Splice(entry.line_start - 1, entry.line_end, "")
    return Splice(0, min(entry.line_end + 1, len(text)), "")


def additions(text: str, field: str, value: str) -> Iterator[Edit]:
    """Yield ways to add a field: like the last one above the sections, else as Anchor does."""
    outline, label = Outline(text), LABELS.get(field, field.capitalize())
    others = (place for name in LABELS for place in find_places(text, name))
    above = [p for p in others if p.label[0] < opening_end(outline) and not p.in_yaml]
    for place in sorted(above, key=lambda place: place.label, reverse=True):
        if inline := place.inline:
            end = [inline, *place.items][-1].line_end
            yield [Splice(end, end, f"\n{_line_like(text, place, inline, label, value)}")]
    if outline.front_matter:
        key = label.lower().replace(" ", "_")
        yield [
            _new_key(outline, key, f"[{_yaml(value)}]" if field == "depends_on" else _yaml(value))
        ]
    line = f"- **{label}:** {value}"
    if start := after_title(text):
        gap = "\n" if text[start + 1 : end_of_line(text, start + 1)].strip() else ""
        yield [Splice(start, start, f"\n\n{line}{gap}")]
    yield [Splice(0, 0, f"{line}\n\n")]


def _line_like(text: str, place: Place, inline: Entry, label: str, value: str) -> str:
    if not place.is_alone and re.search(r"[^\W\d_]", text[inline.line_start : place.label[0]]):
        opening = re.search(r"[*_`]*$", text[inline.line_start : place.label[0]])
        bullet = _BULLET.match(text, inline.line_start)
        before = (bullet[0] if bullet else "") + (opening[0] if opening else "")
    else:
        before = text[inline.line_start : place.label[0]]
    between = text[place.label[1] : inline.start].partition("<!--")[0].rstrip()
    after = text[inline.end : inline.line_end]
    label = label.lower() if text[slice(*place.label)].islower() else label
    return f"{before}{label}{between} {value}{'' if after.strip(' |*_`') else after}"


def _new_key(outline: Outline, key: str, value: str) -> Splice:
    end = outline.prose.rindex("\n", 0, outline.front_matter_end) - 1
    return Splice(end, end, f"\n{key}: {value}")


def _yaml(value: str, quote: str = "") -> str:
    if quote == "'":
        return "'{}'".format(value.replace("'", "''"))
    is_plain = quote != '"' and _PLAIN_IN_YAML.fullmatch(value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def last_first(splices: list[Splice]) -> Edit:
    """Order splices so that none moves the text of the next."""
    return sorted(set(splices), reverse=True)
