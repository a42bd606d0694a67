"""Likely slips in a plan's steps. Each is only a guess, so none holds the plan back."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.plans.steps import read_work

_COMMAND = re.compile(
    r"(?:\.{1,2}/\S+|\S*bin/\S+|pytest|python[\d.]*|tox|ruff|mypy|uv|poetry|npm|npx|pnpm|yarn|node"
    r"|cargo|go (?:test|vet|build|run)|make|mvn|gradle|dotnet|bundle|grep|test -\w|bash|sh)(?: |$)"
)
_PROSE = re.compile(r"`| (?:sure|the|is|are|and|should|must|still|pass|passes|shows?|green)\b")


class Slips:
    def __init__(self, root: str) -> None:
        self._root = root

    def of(self, text: str) -> Iterator[str]:
        for step in read_work(text).steps:
            if _COMMAND.match(step.criterion) and not _PROSE.search(step.criterion):
                yield f"step {step.label}: to have its check run, put it in backticks"
            for path in step.touches:
                if near := self._meant(os.path.normpath(path)):
                    yield f"step {step.label}: {path} does not exist (did you mean {near}?)"

    def _meant(self, path: str) -> str | None:
        """The one tracked file that a missing one is a slip away from."""
        if "*" in path or os.path.lexists(os.path.join(self._root, path)):
            return None
        near = {file for key in _likenesses(path) for file in self._files.get(key, ())} - {path}
        return near.pop() if len(near) == 1 else None

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in (try_git(self._root, "ls-files", "-z", ":!.plans") or "").split("\0"):
            for key in _likenesses(path):
                files.setdefault(key, []).append(path)
        return files


def _likenesses(path: str) -> tuple[str, str]:
    """Alike for a file in another folder, a module that is a package, or a name mistyped."""
    folder, name = os.path.split(re.sub(r"/(?:__init__|index|mod)(?=\.\w+$)", "", path))
    stem, extension = os.path.splitext(name.lower())
    letters = sorted(re.sub(r"(\D)\1|[_-]|s$", r"\1", stem))  # swapped, doubled or a plural
    digits = re.sub(r"\D", "", stem)
    return name, f"{folder}/{''.join(letters)}{digits}{extension}"
