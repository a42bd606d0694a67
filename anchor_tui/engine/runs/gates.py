"""What may be written: the role rules, then the plan's scope."""

import functools
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.scope import Scope
from anchor_tui.engine.text import list_paths

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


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
        if self.scope is None:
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
    """The paths that match, in the order of the patterns."""
    found: list[str] = []
    for pattern in patterns:
        plain = normalise(pattern)
        found += [plain] if plain in paths else sorted(filter(_compile(pattern).fullmatch, paths))
    return list(dict.fromkeys(found))


def is_pattern(entry: str) -> bool:
    return "*" in entry or "?" in entry


@functools.lru_cache(maxsize=1024)
def _compile(pattern: str) -> re.Pattern[str]:
    """A plain name or `name/` takes its subtree. `*` and `?` stay in a segment; `**` crosses."""
    clean = re.sub(r"\*{3,}", "**", normalise(unicodedata.normalize("NFC", pattern))).lstrip("/")
    if clean == ".":
        clean = "**"
    clean = re.sub(r"(?:\*\*/)+", "**/", clean)
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", clean)
    body = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    if not is_pattern(clean):
        body += "(?:/.*)?"
    elif pattern.endswith(("/", "\\")):
        body += "/.*"
    return re.compile(body, re.S)
