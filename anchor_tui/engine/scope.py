"""Which paths a plan's work may change: parse the scope, match paths, and enforce it."""

import functools
import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.text import list_paths

CODE_SPAN = r"(?<!`)(`{1,16})(?!`)(.+?)(?<!`)\1(?!`)"
_BULLET = re.compile(r"\s*(?:(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s+)?)?")
_NOTE = re.compile(r" [—–-] |  | \(|: | #")
_PATH_LIKE = re.compile(r"[/\\*]|\.\w")
_GENERATED = re.compile(r"^[-*+_ \t]*allowed generated files[*_]*:(?:\*\*|__)?(.*)", re.I | re.M)
_HANDS_OFF = re.compile(
    r"\b(?:(?:do not|don[’']t|never|must not) (?:touch|edit|change|modify)(?: these| this)?"
    r"|out of scope|not in scope|read[- ]only|except|excluded?|excluding)"
    r"[*_.)]*(?:\s*$|:[*_]*|\s+(?=`|\S*[/.]\w|\S+/))",
    re.I,
)
# A scope under a label, not a heading. Missing it would allow every path.
_LABELLED = re.compile(
    r"\n[#*_ ]*+files in[ -]scope[*_ ]*+(?::(?:\*\*|__)?|$)"
    r"(.*+(?:(?:\n *+$)?\n[ \t]*+(?:[-*+•]|\d++[.)]) .*+)*+)",
    re.I | re.M,
)
_NEGATED = re.compile(r"!")
_CHOICES = re.compile(
    r"(?<![^\s`])(`?[^\s`{}]{0,200})\{([^\s{},]*,[^{}\n]{0,200})\}([^\s`{},]{0,200}`?)"
)
_PLACE_IN_FILE = re.compile(r"(?<=\w)(?::\d+(?:[-–:]\d+)?|#L\d[-L\d]*|::[\w:.]{1,200})$")
NOTHING = {"none", "nothing", "n/a", "na", "-", "—", "–", "tbd", "etc", "e.g", "i.e", "and/or", ""}


_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_WILDCARDS |= {"[*]": r"\*", "[?]": r"\?"}


@dataclass(frozen=True, slots=True)
class Scope:
    allowed: tuple[str, ...]
    forbidden: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()
    granted: tuple[str, ...] = ()  # by a person: on a model's request, or in a review
    is_from_touches: bool = False  # which list the code to change, and so also admit new tests


def read_scope(outline: Outline) -> Scope | None:
    """Return the `Files in scope` section of a plan or task spec."""
    if span := outline.span("files in scope"):
        body = _plain_lines(outline.text[span[0] : span[1]])
    elif lists := _LABELLED.findall(outline.prose):
        body = _plain_lines("\n".join(lists))
    else:
        return None
    allowed: list[str] = []
    forbidden = _out_of_scope(outline)
    label: int | None = None  # the indent of the "Do not touch:" that we are under
    nested = False  # whether that label is a list item with items of its own
    for line in body.expandtabs(4).split("\n"):
        entry = _BULLET.sub("", line, count=1).strip()
        if not entry or entry.startswith(("```", "~~~")) or _GENERATED.match(entry):
            continue
        indent = line.index(entry)
        is_label = entry.startswith("#") or entry.rstrip("*_").endswith(":")
        if label is not None and indent <= label and (nested or is_label):
            label = None
        nested = bool(label and indent > label)
        hands_off = _NEGATED.match(entry) or _HANDS_OFF.search(entry)
        if not hands_off:
            (allowed if label is None else forbidden).extend(_entries(entry))
            continue
        before = _entries(entry[: hands_off.start()].rstrip("*_ ("))
        after = read_paths(entry[hands_off.end() :].rstrip(")."))
        if after and label is None:
            allowed += before
        forbidden += after or before
        if not before and not after:
            label, nested = indent, False
    return Scope(tuple(allowed), tuple(forbidden), read_generated(outline))


def _plain_lines(body: str) -> str:
    """Remove placeholders and struck-out text, and keep only a table row's first path cell."""
    body = re.sub("[\u00a0\u2002-\u200a\u202f\u3000]", " ", body)
    body = re.sub(r"(?m)^[ \t]*(?:[-*] )?<[^<>]*>|(?<!~)~~[^~\n]+~~", "", body)
    body = re.sub(r"`!", "!`", body)
    return re.sub(r"(?m)^[ \t]*\|(.*)", _row_as_line, body)


def _row_as_line(row: re.Match[str]) -> str:
    cells = [cell.strip() for cell in row[1].split("|")]
    named = [cell for cell in cells if "`" in cell or any(map(_looks_like_path, _entries(cell)))]
    is_off = any(_HANDS_OFF.search(cell) for cell in cells)
    return ("!" if is_off else "") + named[0] if named else ""


def _out_of_scope(outline: Outline) -> list[str]:
    """Read forbidden paths from `Out of scope`, taking only lines that are nothing but paths.

    "Caching in a.py" rules out a change, not a file.
    """
    span = outline.span("out of scope")
    lines = outline.prose[span[0] : span[1]].split("\n") if span else []
    is_own_section = any(h.name == "out of scope" and h.level == 2 for h in outline.headings)
    words = (_BULLET.sub("", line, count=1).replace(",", " ").split() for line in lines)
    bare = (line for line in words if is_own_section and all(map(_looks_like_path, line)))
    return [path for line in bare for path in read_paths(" ".join(line))]


def _entries(line: str) -> list[str]:
    """Return the paths that open a line of a scope list, without the note that follows them."""
    if line.startswith(("<", "#", "(")):
        return []
    head = _NOTE.split(line, maxsplit=1)[0]
    if head.count("`") % 2:  # the cut fell inside a name
        return read_paths(line)[:1]
    is_label = line.startswith(f"{head}: ") and not _looks_like_path(head)
    rest = _entries(line[len(head) + 2 :].replace(": ", " - ")) if is_label else []
    return list(filter(_looks_like_path, rest)) or read_paths(head)


def read_generated(outline: Outline) -> tuple[str, ...]:
    line = _GENERATED.search(outline.prose)
    words = re.split(r"[,\s`]+", re.sub(r"<[^<>]*>|\([^()]*\)", "", line[1])) if line else []
    return tuple(word for word in words if word.lower().rstrip(".") not in NOTHING)


def read_paths(text: str) -> list[str]:
    """Return code spans, one-word list items, and words that look like paths."""
    text = _CHOICES.sub(_each_choice, text)
    found = [span[2].strip() for span in re.finditer(CODE_SPAN, text)]
    bare = re.sub(r"\([^()]*\)(?![^\s,;])", " ", re.sub(CODE_SPAN, " _ ", text))
    for item in re.split(r"[,;]|<br ?/?>| and ", bare):
        words = [_bare_word(word) for word in item.split()]
        if len(words) == 1 and not item.rstrip(" *_").endswith(":"):
            found += words
        else:
            found += filter(_looks_like_path, words)
    found = [_PLACE_IN_FILE.sub("", path) for path in found]
    return [path for path in found if path.lower() not in NOTHING and path != "_"]


def _each_choice(word: re.Match[str]) -> str:
    return ", ".join(word[1] + choice.strip() + word[3] for choice in word[2].split(","))


def _bare_word(word: str) -> str:
    if link := re.fullmatch(r"\[([^\]]+)\]\(.*\)", word):
        return link[1]
    if bold := re.fullmatch(r"\*\*([^*/](?:.*[^*/])?)\*\*", word):
        word = bold[1]
    return word if word == "." else word.strip("\"'“”‘’").rstrip(".:")


def _looks_like_path(word: str) -> bool:
    return " " not in word and bool(_PATH_LIKE.search(word.strip("`*") or word))


@dataclass(frozen=True, slots=True)
class Rights:
    """What a role may write."""

    plans: bool  # `.plans/`
    spec: bool  # the task's own spec, outside `.plans/`
    rest: bool


ROLES = {
    "planner": Rights(plans=True, spec=False, rest=False),
    "executor": Rights(plans=False, spec=False, rest=True),
    "critic": Rights(plans=False, spec=False, rest=False),
    "orchestrator": Rights(plans=True, spec=True, rest=True),
}


class Violation(AnchorError):
    """A write that is not permitted. It ends the step, with no retry."""

    def __init__(self, problem: str, offending: Iterable[str]) -> None:
        self.offending = tuple(sorted(offending))
        super().__init__(f"{problem}: {list_paths(self.offending)}")


class RoleViolation(Violation):
    pass


@dataclass(frozen=True, slots=True)
class Gate:
    scope: Scope | None
    specs: tuple[str, ...] = ()  # the plan and scope files, where they lie in the project
    role: str = "executor"
    is_new_test: Callable[[str], bool] | None = None

    def admit(self, paths: Collection[str]) -> None:
        """Raise a Violation unless the role may write every one of these paths."""
        paths = {normalise(path) for path in paths}
        if offending := [path for path in paths if self.breaks_role(path)]:
            raise RoleViolation(f"not for the {self.role} to write", offending)
        if offending := [path for path in paths if not is_inside(path)]:
            raise Violation("outside the project's files", offending)
        if offending := [path for path in paths if not self.in_scope(path)]:
            raise Violation("outside the plan's scope", offending)

    def in_scope(self, path: str) -> bool:
        if self.scope is None or matches(path, self.scope.granted):
            return True
        if self.scope.is_from_touches and self.is_new_test and self.is_new_test(path):
            return True
        permitted = self.scope.allowed + self.scope.generated
        return matches(path, permitted) and not matches(path, self.scope.forbidden)

    def breaks_scope(self, path: str) -> bool:
        is_free = self.scope is None and self.role == "orchestrator"
        return not is_free and not (is_inside(path) and self.in_scope(path))

    def breaks_role(self, path: str) -> bool:
        # Lower-cased, because on macOS `.PLANS` is the same folder.
        rights, path = ROLES[self.role], normalise(path).lower()
        if matches(path, [".plans"]):
            return not rights.plans
        is_spec = any(path == normalise(spec).lower() for spec in self.specs)
        return not (rights.spec if is_spec else rights.rest)


def normalise(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def is_inside(path: str) -> bool:
    parts = path.lower().split("/")
    return parts[0] not in ("", ".", "..") and ".git" not in parts


def matches(path: str, patterns: Iterable[str]) -> bool:
    path = unicodedata.normalize("NFC", path)  # macOS may spell `é` with two characters
    return any(_compile(pattern).fullmatch(path) for pattern in patterns)


def select(paths: Collection[str], patterns: Iterable[str]) -> list[str]:
    """Return the paths that match, in the order of the patterns."""
    found: list[str] = []
    for pattern in patterns:
        plain = normalise(pattern)
        found += [plain] if plain in paths else sorted(filter(_compile(pattern).fullmatch, paths))
    return list(dict.fromkeys(found))


def is_pattern(entry: str) -> bool:
    return "*" in entry or "?" in entry


def exact_pattern(path: str) -> str:
    """Return a pattern for one file, even if its name has a wildcard."""
    return re.sub(r"[*?]", r"[\g<0>]", path)


@functools.lru_cache(maxsize=1024)
def _compile(pattern: str) -> re.Pattern[str]:
    """Compile a pattern. A plain name includes its subtree, and only `**` crosses a slash."""
    clean = re.sub(r"\*{3,}", "**", normalise(unicodedata.normalize("NFC", pattern))).lstrip("/")
    if clean == ".":
        clean = "**"
    clean = re.sub(r"(?:\*\*/)+", "**/", clean)
    parts = re.split(r"(\[[*?]\]|\*\*/|\*\*|\*|\?)", clean)
    body = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    if not is_pattern(clean):
        body += "(?:/.*)?"
    elif pattern.endswith(("/", "\\")):
        body += "/.*"
    return re.compile(body, re.S)


def named_files(text: str, files: Collection[str]) -> list[str]:
    """Return the files that a text names by path, by unique name, or as a Python module."""
    words = dict.fromkeys(word.rstrip(".") for word in re.findall(r"[\w./@+-]+", text))
    found, names = [], set()
    for word in words:
        module = word.replace(".", "/") + ".py"
        if path := next((p for p in (word.removeprefix("./"), module) if p in files), None):
            found.append(path)
        elif "." in word and "/" not in word:
            names.add(word)
    if names:
        nested = [path for path in files if path.rpartition("/")[2] in names]
        bare = [path.rpartition("/")[2] for path in nested]
        found += sorted(p for p, name in zip(nested, bare, strict=True) if bare.count(name) == 1)
    return found
