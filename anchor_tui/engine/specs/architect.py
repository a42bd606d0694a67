"""Cut a spec at its headings, and have the architect group the sections into areas."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.replies import UnusableReply
from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.drafts import slugify
from anchor_tui.engine.specs.filing import Area
from anchor_tui.engine.text import literal, one_line

_MAX_SECTION = 12_000  # characters
_MAX_PREAMBLE = 2_000
_MAX_SECTIONS = 200
_NUMBERING = re.compile(r"^\d+(?:\.\d+)*[.)]?\s+")

_MAX_AREAS = 40
_MAX_JSON_STARTS = 20
_JSON_START = re.compile(r'\{\s*"|\[\s*["{]')
_ITEM = re.compile(r"^ ?(?:[-*+•]|\d+[.)])[ \t]+(\S.*(?:\n[ \t]{2,}\S.*)*)", re.M)
_LABEL = re.compile(r"^[*_\s]*(?:area\s*\d*\s*[:.–—-]|\d+[.)])\s*", re.I)
_AFTER_NAME = re.compile(r":|\s[-–—]\s|\s\(|\n|(?<=\w)\*\*")
_NUMBERS = re.compile(r"\bsections?\W{0,6}((?:\d{1,3}(?:[\s,&–-]|and)*)+)", re.I)
_RANGE = re.compile(r"(\d{1,3})(?:\s*[-–]\s*(\d{1,3}))?")
_NOT_AREAS = ("areas", "result", "how to verify", "deferred / concerns")
_INSTRUCTION = (
    "You are the architect. Divide the spec into a few areas that can be planned apart, and write "
    "no plans. Put every numbered section in an area. Reply with JSON alone: "
    '{"areas": [{"name": "<two or three words>", "summary": "<a sentence>", "sections": [1]}]}'
)


@dataclass(frozen=True)
class Spec:
    preamble: str  # the text above the first section, which every area's prompt includes
    sections: dict[str, str]  # by heading


def read_spec(path: str) -> Spec:
    text = literal(read_text(path))
    headings = Outline(text).headings
    levels = Counter(heading.level for heading in headings)
    level = min((level for level in levels if levels[level] > 1), default=0)
    cuts = [heading for heading in headings if heading.level <= level]
    if cuts and cuts[0].level < level:
        del cuts[0]  # the title
    starts = [*(heading.start for heading in cuts), len(text)]
    preamble = text[: starts[0]].strip()
    bodies = [
        (_NUMBERING.sub("", one_line(heading.text))[:80] or "Section", text[heading.end : end])
        for heading, end in zip(cuts, starts[1:], strict=True)
    ]
    bodies = [(title, body) for title, body in bodies if body.strip()]
    if not bodies or len(preamble) > _MAX_PREAMBLE:
        preamble, bodies = "", [("Overview", preamble if bodies else text), *bodies]
    sections: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for title, body in bodies:
        for piece in _pieces(body.strip()):
            seen[title] += 1
            sections[f"{title} (part {seen[title]})" if seen[title] > 1 else title] = piece
    if not sections:
        raise AnchorError(f"{path} is empty; write what is wanted in it first")
    if len(sections) > _MAX_SECTIONS:
        raise AnchorError(f"{path} has over {_MAX_SECTIONS} sections; divide it into several specs")
    return Spec(preamble, sections)


def _pieces(body: str) -> Iterator[str]:
    while len(body) > _MAX_SECTION:
        breaks = (body.rfind(gap, _MAX_SECTION // 2, _MAX_SECTION) for gap in ("\n\n", "\n", " "))
        end = next((found for found in breaks if found > 0), _MAX_SECTION)
        yield body[:end]
        body = body[end:].lstrip("\n")
    if body:
        yield body


def architect_question(spec: Spec, titles: list[str], known: list[Area]) -> str:
    """Build the architect's prompt.

    It shows only the sections in `titles`, since the others have an area.
    """
    numbered = (f"[{n}] {title}\n{spec.sections[title]}" for n, title in enumerate(titles, 1))
    listing = "\n".join(f"- {area.name}: {area.summary}" for area in known)
    existing = listing and f"AREAS SO FAR (use one of these names where a section fits)\n{listing}"
    return "\n\n".join(filter(None, [f"SPEC\n{spec.preamble}", *numbered, existing, _INSTRUCTION]))


def read_areas(reply: str, titles: list[str]) -> list[Area]:
    """Parse the architect's reply.

    An area's `sections` are among `titles`, and empty if the reply lists none.
    """
    areas = []
    for name, summary, references in _from_json(reply) or _from_markdown(literal(reply)):
        name = one_line(name).strip("*_`\"' .")
        if slugify(name) and len(name) <= 80 and name[0] != "<" and name[-1] != "?":
            sections = _sections(references, titles) or _alike(name, titles)
            areas.append(Area(name, one_line(summary).strip("*_:–—- ")[:2000], sections))
    if not 0 < len(areas) <= _MAX_AREAS:
        raise UnusableReply(f"the reply names {len(areas) or 'no'} areas")
    return areas


def adopt(known: list[Area], proposed: list[Area], titles: list[str]) -> list[Area]:
    """Assign every section to an area.

    Existing areas keep their sections, whatever the model proposes.
    """
    claimed = {title for area in proposed for title in area.sections}
    left = [title for title in titles if title not in claimed]
    areas = {slugify(area.name): area for area in known}
    for area in proposed:
        if not area.sections and slugify(area.name) not in areas and (left or not known):
            area.sections = list(left or titles)
    claimed = {title for area in proposed for title in area.sections}
    own = [Area(title, sections=[title]) for title in left if title not in claimed]
    for area in [*proposed, *own]:
        kept = areas.setdefault(slugify(area.name), area)
        kept.sections = list(dict.fromkeys([*kept.sections, *area.sections]))
    return [area for area in areas.values() if area.sections]


_Entry = tuple[str, str, list[object]]  # a name, a summary, and sections by number or heading


def _from_json(reply: str) -> list[_Entry]:
    for start in islice(_JSON_START.finditer(reply), _MAX_JSON_STARTS):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.JSONDecoder(strict=False).raw_decode(reply, start.start())[0]
            if isinstance(value, dict):
                value = _lowered(value).get("areas", value)
            if isinstance(value, dict) and "name" in _lowered(value):
                continue  # skip the single item of a truncated list
            if entries := list(_entries(value)):
                return entries
    return []


def _entries(value: object) -> Iterator[_Entry]:
    if isinstance(value, dict):
        value = [
            {"name": name, **(about if isinstance(about, dict) else {"summary": about})}
            for name, about in value.items()
            if name.lower() not in ("error", "message")
        ]
    for item in value if isinstance(value, list) else ():
        if isinstance(item, str):
            yield _from_words(item)
        elif isinstance(item, dict):
            fields = _lowered(item)
            sections = fields.get("sections", fields.get("section", []))
            yield (
                _first(fields, "name", "title", "area", "slug", "id"),
                _first(fields, "summary", "description", "goal", "scope"),
                sections if isinstance(sections, list) else [sections],
            )


def _lowered(fields: Mapping[str, object]) -> dict[str, object]:
    return {name.lower(): value for name, value in fields.items()}


def _first(fields: Mapping[str, object], *names: str) -> str:
    return next((value for value in map(fields.get, names) if isinstance(value, str)), "")


def _from_markdown(reply: str) -> list[_Entry]:
    text = re.sub(r"(?m)^ *(?:```|~~~).*", "", reply).partition("\n## Result")[0]
    headings = [heading for heading in Outline(text).headings if heading.name not in _NOT_AREAS]
    levels = [heading.level for heading in headings]
    level = min((level for level in set(levels) if levels.count(level) > 1), default=0)
    if not (headings := [heading for heading in headings if heading.level == level]):
        return [_from_words(item) for item in _ITEM.findall(text)]
    ends = [*(heading.start for heading in headings[1:]), len(text)]
    pairs = zip(headings, ends, strict=True)
    return [_from_words(f"{heading.text}\n{text[heading.end : end]}") for heading, end in pairs]


def _from_words(words: str) -> _Entry:
    name, *rest = _AFTER_NAME.split(_LABEL.sub("", words), maxsplit=1)
    return name, "".join(rest), list(_NUMBERS.findall(words))


def _sections(references: list[object], titles: list[str]) -> list[str]:
    found = []
    by_slug = {slugify(title): title for title in titles}
    for reference in map(str, references):
        if title := by_slug.get(slugify(reference)):
            found.append(title)
            continue
        for first, last in _RANGE.findall(reference):
            found += titles[max(int(first) - 1, 0) : int(last or first)]
    return list(dict.fromkeys(found))


def _alike(name: str, titles: list[str]) -> list[str]:
    slug = f"-{slugify(name)}-"
    return [t for t in titles if slug in (other := f"-{slugify(t)}-") or other in slug]
