"""Read the other ways in which a plan says that it must wait: for a person, a plan or a word."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import fields
from anchor_tui.engine.plans.model import SOURCE_LABEL

OWNERS = ("owner", "owners", "owned by", "responsible", "dri", "lead")
# What follows these is a plan, or else something that a person must see to.
BLOCKERS = (
    *("depends on", "depends upon", "blocked by", "blocked on", "blocker", "blockers"),
    *("waits on", "waits for", "waiting on", "waiting for", "wait for"),
)
# What follows these may also be a library or a document.
NEEDS = (
    *("requires", "needs", "after", "start after", "do after", "follows", "builds on"),
    *("prerequisite", "prerequisites", "dependencies"),
)
_SWITCHES = ("hold", "on hold", "blocked", "paused", "deferred")
_LABELS = "|".join((*OWNERS, *BLOCKERS, *NEEDS, *_SWITCHES, "status", "state"))
_FIELD = re.compile(
    rf"\n(?!\n|- \*\*(?:Value|Priority|Preferred models|Depends on|Assignee|Slug):)"  # for speed
    rf"[ \t>|]*+(?:[-*+] )?[*_`]*+({_LABELS.replace(' ', '[ _-]')})[*_`]*+( *+[:|]| )[*_ ]*+(.*)"
    r"((?:\n[ \t]++[-*+] .*)*)",
    re.I,
)
_NEXT_FIELD = re.compile(r" [|·•] (?=[*_]*+\w[\w ]{0,20}[*_]*+:)")
_FIELD_SECTIONS = ("metadata", "meta", "info", "details")
_SECTIONS = frozenset((*OWNERS, *BLOCKERS, *NEEDS, *_FIELD_SECTIONS, "status", "on hold"))
_STOPPED = re.compile(
    r"\W*(?:on[ _-]?hold|hold|held|blocked|paused|waiting|deferred|postponed|parked|icebox|someday"
    r"|awaiting|(?:pending|needs) (?:approval|sign|decision)|not ready|do not|don't)\b",
    re.I,
)
_FINISHED = re.compile(
    r"\W*(?:won'?t[ _-]?(?:do|fix)|cancell?ed|abandoned|rejected|superseded|obsolete"
    r"|done|completed?|closed|implemented|shipped|merged)(?! (?!by|on|in)[a-z])\b",
    re.I,
)
_WARNING = re.compile(
    r"\n[^\w\n]*+(?=no|wa|im|th|on|do)"  # for speed
    r"(?:(?:note|warning|important)\W++)?((?:(?:this (?:plan |work )?is )?on hold"
    r"|(?:do not|don't) (?:start|implement|work on)(?: this(?: plan)?)?)"
    r"(?:[*_]*+ (?:yet|until|before)\b.*|[^\w\n]*+(?![^\n])|[*_]*+[.!—–].*))",
    re.I,
)
_TITLE_TAG = re.compile(r"[(\[](on hold|hold|blocked|paused|deferred)[)\]]", re.I)
_ABOUT_DEPENDENTS = re.compile(
    r"^.*\b(?:(?:un)?blocks|(?:required|needed|used) by)\b.*", re.I | re.M
)
_ISSUE = re.compile(r"#\d|/(?:issues|work_items)/\d")
_IS_NO_PLAN = re.compile(r"[<>=^~@/]|\.[a-z]{1,5}\b|\b\d+\.\d|\sv?\d+\+?\W*$")
_WORD = re.compile(r"\w[\w.-]*\w")
_MOST_MENTIONS = 100
_LONGEST = 2000


class Waits(NamedTuple):
    owners: list[str]  # as typed
    depends_on: list[str]
    mentions: list[str]  # each is a dependency if a plan has that slug
    holds: list[str]


def read_waits(
    outline: Outline, front_matter: Mapping[str, object], header_end: int, goal: str, title: str
) -> Waits:
    """Read the title, fields above `header_end` or in the goal, and sections with such names."""
    waits, prose = Waits([], [], [], []), outline.prose
    for key, value in front_matter.items():
        if re.fullmatch(_LABELS, label := re.sub("[_-]", " ", key)):
            _read_field(label, fields.as_typed(value), waits, fields.DEPENDENCY_LABELS)
    for label, has_colon, value in _fields_in(prose[outline.front_matter_end : header_end]):
        if has_colon or label in BLOCKERS:
            _read_field(label, value, waits, fields.DEPENDENCY_LABELS if has_colon else ())
    if ":" in goal:
        for label, has_colon, value in _fields_in(Outline(goal).prose):
            # An import has put the issues that it names among the fields above.
            is_mapped = _ISSUE.search(value) and SOURCE_LABEL in prose
            if has_colon and not (label in NEEDS or is_mapped or says_finished(value)):
                _read_field(label, value, waits)
    if said := _WARNING.search(prose) or _TITLE_TAG.search(title):
        waits.holds.append(_hold(said[1].strip("*_ ")))
    if not _SECTIONS.isdisjoint(outline.names):
        _read_sections(outline, waits)
    del waits.mentions[_MOST_MENTIONS:]
    return waits


def _hold(words: str) -> str:
    return f"it says “{words[:80]}”; remove that to let it run"


def _read_field(label: str, value: str, waits: Waits, read_already: Collection[str] = ()) -> None:
    value = value[:_LONGEST]
    if label in ("status", "state"):
        if _STOPPED.match(value) or says_finished(value):
            waits.holds.append(f"its status is “{value[:60]}”; remove that to let it run")
    elif fields.says_none(value) or value.lower() in ("false", "tbd") or label in read_already:
        return
    elif label in OWNERS:
        waits.owners.append(value)
    elif label in _SWITCHES:
        waits.holds.append(_hold(f"{label}: {value}"))
    else:
        _read_needs(label, value, waits)


def says_finished(status: str) -> bool:
    return bool(_FINISHED.match(status))


def _fields_in(text: str) -> Iterator[tuple[str, bool, str]]:
    """Yield each label, whether a colon or a table's bar follows it, and its value."""
    for match in _FIELD.finditer(_NEXT_FIELD.sub("\n", text) if ":" in text else text):
        items = [match[3], *(line.strip()[2:] for line in match[4].split("\n"))]
        value = ", ".join(filter(None, (item.strip("|*_ ") for item in items)))
        yield re.sub("[_-]", " ", match[1].lower()), match[2] != " ", value


def _read_needs(label: str, value: str, waits: Waits) -> None:
    """A lone word names a plan, and a library or a file nothing. Other words hold the plan."""
    waits.mentions.extend(_words(value))
    for item in fields.split_items(value):
        if label in NEEDS and _IS_NO_PLAN.search(item):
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
        name, is_the_plans = heading.name, heading.level <= 2 or heading.name == "depends on"
        if not (name in _SECTIONS and is_the_plans and heading.start >= read_to):
            continue
        start, read_to = outline.body(index)
        section = outline.prose[start:read_to]
        first_line = section.strip().partition("\n")[0].lstrip("-*+ ")
        if name in _FIELD_SECTIONS:
            for label, has_colon, value in _fields_in(section):
                if has_colon:
                    _read_field(label, value, waits)
        elif name not in (*BLOCKERS, *NEEDS):
            _read_field(name, first_line, waits)
        else:
            listed = fields.listed_dependencies(section) if name in BLOCKERS else []
            is_prose = not listed or re.match(r"[A-Z][a-z]+ [a-z]", first_line)
            if name in BLOCKERS and name != "depends on" and is_prose:
                _read_field(name, first_line, waits)
            else:
                waits.depends_on.extend(listed)
            if listed:  # The rest only explains them.
                continue
            own = _ABOUT_DEPENDENTS.sub("", section[: 10 * _LONGEST])
            waits.mentions.extend(_words(own, only_names=True))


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
