"""Reads the value of each field. A value that cannot be understood raises Doubt."""

import re

from anchor_tui.engine.plans.lanes import slug_of
from anchor_tui.engine.plans.plan import PROFILES
from anchor_tui.engine.text import did_you_mean
from anchor_tui.engine.tiers import FIT_TIERS, TIER_NAMES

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
_DECORATION = "`*_\"'“”‘’[]. "


class Doubt(ValueError):
    pass


def priority(raw: str) -> str:
    return _one_of(raw, _PRIORITY_WORDS, "Priority", "P1, P2 or P3") or "P2"


def value(raw: str) -> str:
    return _one_of(raw, _VALUE_WORDS, "Value", "high, medium or low") or "medium"


def _one_of(raw: str, words: dict[str, str], field: str, choices: str) -> str | None:
    lowered = raw.lower()
    if lowered.strip(_DECORATION) in _NOTHING:
        return None
    first = _WORD.search(lowered)
    if not first or first[0] not in words:
        raise Doubt(f"{field} is {raw!r}; use {choices}")
    meant = words[first[0]]
    if (second := _CHOICES.match(lowered)) and words.get(second[1], meant) != meant:
        raise Doubt(f"{field} still lists its choices ({raw}); keep one")
    return meant


def preferred(raw: str) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The tiers, model names and profile tags."""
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
    """Read as a model's name, a mistyped tier would let any worker claim the plan."""
    for tier in FIT_TIERS:
        alike = item.isalpha() and item[:2] == tier[:2] and did_you_mean(item, (tier,))
        if alike or sorted(item) == sorted(tier) or (item, tier) == ("medium", "mid"):
            raise Doubt(f"Preferred models has {item!r}, which is no tier (did you mean {tier}?)")


def person(raw: str) -> str | None:
    """The first assignee that is not an agent."""
    text = _DASH_NOTE.split(_PARENTHESES.sub(" ", _LINK.sub(r"\1", raw)))[0]
    return next((name for name in _items(text) if name.lower() not in _AGENTS), None)


def dependencies(raw: str) -> list[str]:
    if raw == "none":
        return []
    _refuse_placeholder(raw, "Depends on")
    slugs = []
    in_note = False  # A note may hold commas, so after one only a lone word is a slug.
    for item in _SEPARATOR.split(_PARENTHESES.sub(" ", _LINK.sub(_link_target, raw))):
        lead, *note = _DASH_NOTE.split(item, maxsplit=1)
        lead = lead.strip(_DECORATION)
        if lead and not _says_none(lead) and not (in_note and " " in lead):
            slugs.append(_slug(lead))
        in_note = in_note or bool(note) or bool(lead and _says_none(lead))
    return slugs


def listed_dependencies(section: str) -> list[str]:
    """The slug that leads each bullet of a `## Depends on` section, or stands alone on a line."""
    slugs = []
    for item in _LIST_ITEM.findall(section):
        text = _LINK.sub(_link_target, item).strip()
        if _ONLY_SLUGS.fullmatch(text) and not _says_none(text):
            slugs += dependencies(text.lstrip("<"))
        elif not _says_none(text) and not text.startswith("~~"):
            quoted = text.split("`")[1] if text.startswith("`") else ""
            slugs.append(_slug((quoted or text.split()[0]).strip(_DECORATION + ":,;")))
    return slugs


def _items(text: str) -> list[str]:
    items = (_DASH_NOTE.split(item)[0].strip(_DECORATION) for item in _SEPARATOR.split(text))
    return [item for item in items if item]


def _says_none(text: str) -> bool:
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
        raise Doubt(f"{field} still has the template's placeholder; fill it in or remove the line")
