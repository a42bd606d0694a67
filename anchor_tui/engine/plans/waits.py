"""Read the other ways in which a plan says that it must wait: for a person, a plan or a word."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import fields

_OWNERS = ("owner", "owners", "owned by", "responsible", "dri", "lead")
# What follows these is a plan, or else something that a person must see to.
_BLOCKERS = (
    *("depends on", "depends upon", "blocked by", "blocked on", "blocker", "blockers"),
    *("waits on", "waits for", "waiting on", "waiting for", "wait for"),
)
# What follows these may also be a library or a document.
_NEEDS = (
    *("requires", "needs", "after", "start after", "do after", "follows", "builds on"),
    *("prerequisite", "prerequisites", "dependencies"),
)
_SWITCHES = ("hold", "on hold", "blocked", "paused", "deferred", "draft")
_LABELS = "|".join((*_OWNERS, *_BLOCKERS, *_NEEDS, *_SWITCHES, "status", "state"))
_FIELD = re.compile(
    rf"\n(?!\n|- \*\*(?:Value|Priority|Preferred models|Depends on|Assignee|Slug):)"  # for speed
    rf"[ \t>|]*+(?:[-*+] )?[*_`]*+({_LABELS.replace(' ', '[ _-]')})[*_` ]*+[:|][*_ ]*+(.*)"
    r"((?:\n[ \t]++[-*+] .*)*)",
    re.I,
)
_SECTIONS = frozenset((*_OWNERS, *_BLOCKERS, *_NEEDS, "status"))
_STOPPED = re.compile(
    r"\W*(?:on[ _-]?hold|hold|held|blocked|paused|waiting|deferred|postponed|parked|icebox|someday"
    r"|not ready|do not|don't)\b",
    re.I,
)
_FINISHED = re.compile(
    r"\W*(?:won'?t[ _-]?(?:do|fix)|cancell?ed|abandoned|rejected|superseded|obsolete"
    r"|done|completed?|closed|implemented|shipped|merged)\b",
    re.I,
)
_WARNING = re.compile(
    r"\n[^\w\n]*+((?:on hold|do not (?:start|run|implement|work on)(?: this(?: plan)?)?)"
    r"(?:[*_]*+ (?:yet|until|before)\b.*|[^\w\n]*+(?![^\n])|[*_]*+[:.!—–].*))",
    re.I,
)
_IS_NO_PLAN = re.compile(r"[<>=^~@/]|\.[a-z]{1,5}\b|\b\d+\.\d|\sv?\d+\+?\W*$")
_WORD = re.compile(r"\w[\w.-]*\w")
_MOST_MENTIONS = 100
_LONGEST = 2000


class Waits(NamedTuple):
    owners: list[str]  # as typed
    depends_on: list[str]
    mentions: list[str]  # each is a dependency if a plan has that slug
    holds: list[str]


def read_waits(outline: Outline, front_matter: Mapping[str, object], header_end: int) -> Waits:
    """Read the fields above `header_end`, the front matter, and sections with such names."""
    waits = Waits([], [], [], [])
    for label, value in _typed(outline, front_matter, header_end):
        if label in _OWNERS:
            waits.owners.append(value)
        elif label in ("status", "state"):
            if _STOPPED.match(value) or says_finished(value):
                waits.holds.append(f"its status is “{value[:60]}”; remove that to let it run")
        elif fields.says_none(value) or value.lower() == "false":
            continue
        elif label in _SWITCHES:
            waits.holds.append(f"it says “{label}: {value[:60]}”; remove that to let it run")
        elif label not in fields.DEPENDENCY_LABELS:
            _read_needs(label, value, waits)
    if warning := _WARNING.search(outline.prose, 0, header_end):
        waits.holds.append(f"it says “{warning[1][:80].strip('*_ ')}”; remove that to let it run")
    if not _SECTIONS.isdisjoint(outline.names):
        _read_sections(outline, waits)
    del waits.mentions[_MOST_MENTIONS:]
    return waits


def says_finished(status: str) -> bool:
    return bool(_FINISHED.match(status))


def _typed(
    outline: Outline, front_matter: Mapping[str, object], header_end: int
) -> Iterator[tuple[str, str]]:
    for key, value in front_matter.items():
        if re.fullmatch(_LABELS, label := re.sub("[_-]", " ", key)):
            yield label, fields.as_typed(value)[:_LONGEST]
    for match in _FIELD.finditer(outline.prose, outline.front_matter_end, header_end):
        items = [match[2], *(line.strip()[2:] for line in match[3].split("\n"))]
        value = ", ".join(filter(None, (item.strip("|*_ ") for item in items)))
        yield re.sub("[_-]", " ", match[1].lower()), value[:_LONGEST]
    for name in sorted(_SECTIONS.intersection(outline.names)):
        if name in ("status", *_OWNERS) and (text := outline.section(name)):
            yield name, text.partition("\n")[0].lstrip("-*+ ")[:_LONGEST]


def _read_needs(label: str, value: str, waits: Waits) -> None:
    """A lone word names a plan, and a library or a file nothing. Other words hold the plan."""
    waits.mentions.extend(_words(value))
    for item in fields.split_items(value):
        if label in _NEEDS and _IS_NO_PLAN.search(item):
            continue
        if " " in item:
            advice = "name a plan by its slug, or remove the line"
            waits.holds.append(f"it says “{label}: {value[:60]}”; {advice}")
            return
        waits.depends_on.extend(fields.read_dependencies(item.lstrip("<")))


def _read_sections(outline: Outline, waits: Waits) -> None:
    read_to = 0
    for index, heading in enumerate(outline.headings):
        # A task may have such a section of its own, about other tasks.
        is_the_plans = heading.level <= 2 or heading.name == "depends on"
        if heading.name in (*_BLOCKERS, *_NEEDS) and is_the_plans and heading.start >= read_to:
            start, read_to = outline.body(index)
            section = outline.prose[start:read_to]
            if heading.name in _BLOCKERS:
                waits.depends_on.extend(fields.listed_dependencies(section))
            waits.mentions.extend(_words(section[: 10 * _LONGEST], only_names=True))


def _words(text: str, *, only_names: bool = False) -> Iterator[str]:
    """Yield what may be slugs. In running text, a plain word must stand alone or be quoted."""
    for word in _WORD.finditer(text):
        before = text[max(word.start() - 2, 0) : word.start()]
        is_set_apart = before.endswith(("`", "[", "/")) or (
            before.endswith(("- ", "* ", "| ", "\n"))
            and text[word.end() : word.end() + 2].partition("\n")[0] in ("", " |", " (", " —", ": ")
        )
        if not only_names or is_set_apart or "-" in word[0]:
            yield word[0].removesuffix(".md").removesuffix(".local")
