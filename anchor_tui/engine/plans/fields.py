"""Find a plan's `Name: value` fields, however they were typed, and read their values."""

import functools
import re
from collections.abc import Mapping

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.lanes import slug_of
from anchor_tui.engine.plans.model import PROFILES
from anchor_tui.engine.text import did_you_mean
from anchor_tui.engine.tiers import FIT_TIERS, TIER_NAMES

_LABEL = (
    r"(value|priority|preferred[ _-]*models?|assignees?|assigned[ _-]+to|depends[ _-]*on"
    r"|dependencies|blocked[ _-]+by|lane|status)"
)
_MARK = r"(?:\*\*?|__?|`)?"
_FIELD = re.compile(
    # The lookahead rejects most lines before the costly part.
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
    r"|(depend(?:s|ency|ant|ent)?(?: (?:up)?on)?)|(prio(?:rity)?)"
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
DEPENDENCY_LABELS = ("depends on", "dependencies", "blocked by")
_LISTS = ("preferred", "assignee", "dependson")

_PRIORITY_WORDS = {
    **dict.fromkeys(("0", "1", "p0", "p1", "high", "urgent", "critical"), "P1"),
    **dict.fromkeys(("2", "p2", "medium", "normal"), "P2"),
    **dict.fromkeys(("3", "p3", "low"), "P3"),
}
_VALUE_WORDS = {"high": "high", "medium": "medium", "med": "medium", "low": "low"}
_NOTHING = {"", "none", "nothing", "n/a", "na", "nil", "null", "no", "-", "–", "—", "~"}
_AGENTS = {"ai", "agent", "agents", "bot", "llm", "auto", "any", "anyone", "unassigned", *_NOTHING}

_WORD = re.compile(r"[^\W_]+")
_CHOICES = re.compile(r"\W*\w+[`*\s]*(?:[|/]|\bor\b)[`*\s]*(\w+)")
_PARENTHESES = re.compile(r"\([^()]*\)?")
_DASH_NOTE = re.compile(r"\s[-–—]+\s|—|:\s")
_SEPARATOR = re.compile(r"[,;|&，、]|\s(?:and|or|[/+])\s", re.I)
_LINK = re.compile(r"\[([^\[\]]*)\]\(([^()]*)\)")
_UPWARD = re.compile(r"\b(?:or|and) (?:higher|above|better|stronger|up)\b|\+(?!\s*\w)|\bat least ")
_TIER_FILLER = re.compile(r"[ -](?:tier|class|models?|only|preferred)\b")
_LIST_ITEM = re.compile(
    r"\n {0,3}(?:(?:[-*+•]|\d+[.)])[ \t]+(?:\[[ xX]\] )?|(?=`?\w(?:, |\S)*+(?<!:) *+$))(.*)",
    re.M,
)
_ONLY_SLUGS = re.compile(r"[^\s,]++(?:, ?[^\s,]++)++")
_ANOTHER_STEP = re.compile(r"\W*(?:(?:task|step|phase)s? \d|T\d)", re.I)
_TABLE_ROW = re.compile(r"\n *\|([^|\n]*)\|(?![^\n]*\n *\|?[ :]*-{2})")
_DECORATION = "`*_\"'“”‘’[]. "


def find_fields(
    outline: Outline, front_matter: Mapping[str, object], body_start: int
) -> dict[str, list[str]]:
    """Return each field's values above `body_start`, or else its first value below it."""
    found = {
        _field_name(key): [as_typed(value)]
        for key, value in front_matter.items()
        if re.fullmatch(_LABEL, key) and key != "status"
    }
    stated = set(found)
    for match in _FIELD.finditer(outline.prose, outline.front_matter_end):
        indent, bullet, mark, label, separator, typed = match.groups()
        if separator == "|" and bullet != "|":
            continue
        start, end = match.span()
        # Below front matter that has the field, plain words are only a remark.
        is_remark = stated and not mark and _field_name(label) in stated
        if is_remark or (start >= body_start and not _counts_in_body(match, found)):
            continue
        for name, value in _fields_on_line(bullet, mark, label, typed):
            found.setdefault(name, []).append(value)
        if name in _LISTS:
            found[name][-1] = _continued(value, outline.prose, end, len(indent), bullet)
    return found


def as_typed(value: object) -> str:
    """Return a value from front matter as it would be typed after a label."""
    items = value if isinstance(value, list) else [value]
    return ", ".join(_tidy(str(item)) for item in items if item is not None)


def missed_fields(outline: Outline, body_start: int, found: dict[str, list[str]]) -> list[str]:
    """Return the proper labels of fields that are mistyped or written as a heading."""
    meant = {m.lastindex for m in _ALMOST_A_FIELD.finditer(outline.prose, 0, body_start)}
    if "assignee" in outline.names:
        meant.add(1)
    if not meant:
        return []
    places = sorted(place - 1 for place in meant if place)
    return [_PROPER_LABELS[place] for place in places if _ALMOST_NAMES[place] not in found]


def field_lines(outline: Outline) -> list[tuple[str, int, int]]:
    """Return the name, line offset and value offset of each line that looks like a field."""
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
    """Decide whether a field below the header counts.

    In running text, `Value: 42` is prose. A field counts only if it is bold, or unsafe to miss.
    """
    _, bullet, mark, label, separator, typed = match.groups()
    name = _field_name(label)
    if name in found or separator == "|" or label.lower().startswith(("dependencies", "blocked")):
        return False
    if name == "dependson" and _ANOTHER_STEP.match(typed):
        return False
    if name in ("lane", "status"):
        return len(mark) == 2 or not bullet
    return len(mark) == 2 or name == "assignee"


def _continued(value: str, prose: str, end: int, indent: int, bullet: str | None) -> str:
    """Return the value joined with the wrapped lines or nested bullets under it."""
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


class UnclearValue(ValueError):
    pass


def read_priority(raw: str) -> str:
    return _one_of(raw, _PRIORITY_WORDS, "Priority", "P1, P2 or P3") or "P2"


def read_value(raw: str) -> str:
    return _one_of(raw, _VALUE_WORDS, "Value", "high, medium or low") or "medium"


def _one_of(raw: str, words: dict[str, str], field: str, choices: str) -> str | None:
    lowered = raw.lower()
    if lowered.strip(_DECORATION) in _NOTHING:
        return None
    first = _WORD.search(lowered)
    if not first or first[0] not in words:
        raise UnclearValue(f"{field} is {raw!r}; use {choices}")
    meant = words[first[0]]
    if (second := _CHOICES.match(lowered)) and words.get(second[1], meant) != meant:
        raise UnclearValue(f"{field} still lists its choices ({raw}); keep one")
    return meant


def read_preferred(raw: str) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Return the tiers, model names and profile tags."""
    _refuse_placeholder(raw, "Preferred models")
    text, upward = _UPWARD.subn(" ", _PARENTHESES.sub(" ", raw.lower()))
    tiers, models, profiles = [], [], []
    for item in _items(text):
        parts = [part.strip(_DECORATION) for part in _TIER_FILLER.sub("", item).split("/")]
        words = " ".join(parts).split()
        if words and all(word in TIER_NAMES or word in PROFILES for word in words):
            tiers += [TIER_NAMES[word] for word in words if word in TIER_NAMES]
            profiles += [word for word in words if word in PROFILES]
        elif item not in _NOTHING and item != "any":
            _refuse_mistyped_tier(item)
            models.append(item)
    if upward and tiers:
        tiers += FIT_TIERS[max(map(FIT_TIERS.index, tiers)) :]
    return tuple(dict.fromkeys(tiers)), tuple(models), tuple(profiles)


def _refuse_mistyped_tier(item: str) -> None:
    """Raise for a mistyped tier.

    Taken for a model's name, it would let any worker claim the plan.
    """
    for tier in FIT_TIERS:
        alike = item.isalpha() and item[:2] == tier[:2] and did_you_mean(item, (tier,))
        if alike or sorted(item) == sorted(tier) or (item, tier) == ("medium", "mid"):
            raise UnclearValue(
                f"Preferred models has {item!r}, which is no tier (did you mean {tier}?)"
            )


def read_person(raw: str) -> str | None:
    """Return the first assignee that is not an agent."""
    text = _DASH_NOTE.split(_PARENTHESES.sub(" ", _LINK.sub(r"\1", raw)))[0]
    return next((name for name in _items(text) if name.lower() not in _AGENTS), None)


def read_dependencies(raw: str) -> list[str]:
    if raw == "none":
        return []
    _refuse_placeholder(raw, "Depends on")
    slugs = []
    in_note = False  # A note may hold commas, so after one only a lone word is a slug.
    for item in _SEPARATOR.split(_PARENTHESES.sub(" ", _LINK.sub(_link_target, raw))):
        lead, *note = _DASH_NOTE.split(item, maxsplit=1)
        lead = lead.strip(_DECORATION)
        if lead and not says_none(lead) and not (in_note and " " in lead):
            slugs.append(_slug(lead))
        in_note = in_note or bool(note) or bool(lead and says_none(lead))
    return slugs


def listed_dependencies(section: str) -> list[str]:
    """Return the slugs in a `## Depends on` section: each starts a bullet, a line or a row."""
    slugs = []
    rows = (cell for cell in _TABLE_ROW.findall(section) if cell.strip(" :-"))
    for item in [*_LIST_ITEM.findall(section), *rows]:
        text = _LINK.sub(_link_target, item).strip()
        if _ONLY_SLUGS.fullmatch(text) and not says_none(text):
            slugs += read_dependencies(text.lstrip("<"))
        elif not says_none(text) and not text.startswith("~~"):
            quoted = text.split("`")[1] if text.startswith("`") else ""
            slugs.append(_slug((quoted or text.split()[0]).strip(_DECORATION + ":,;")))
    return slugs


def split_items(raw: str) -> list[str]:
    """Split a list as people type it, leaving out their remarks."""
    return _items(_PARENTHESES.sub(" ", _LINK.sub(_link_target, raw)))


def _items(text: str) -> list[str]:
    items = (_DASH_NOTE.split(item)[0].strip(_DECORATION) for item in _SEPARATOR.split(text))
    return [item for item in items if item]


def says_none(text: str) -> bool:
    words = text.lower().split(maxsplit=1)
    return not words or words[0].strip(_DECORATION + "(),;:!") in _NOTHING


def _link_target(link: re.Match[str]) -> str:
    target = link[2].partition("#")[0]
    return target.replace("%20", " ") if target.lower().endswith(".md") else link[1]


def _slug(item: str) -> str:
    name = item.split("`")[0] or item
    return slug_of(name.replace("\\", "/").rstrip("/").rpartition("/")[2].strip())


def _refuse_placeholder(raw: str, field: str) -> None:
    if raw.startswith("<"):
        raise UnclearValue(
            f"{field} still has the template's placeholder; fill it in or remove the line"
        )
