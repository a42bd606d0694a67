"""Complete a path from the repository's tracked files and their folders."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from anchor_tui.engine.git.command import try_git

_ENTRY = re.compile(r'"([^"]+)"?|((?:\{[^{}\s]*\}|[^\s,"])+)')


class FileNames:
    def __init__(self, files: Iterable[str] = ()) -> None:
        paths = {path for path in files if path and path.isprintable()}
        for folder in {path.rpartition("/")[0] for path in paths}:
            while folder and f"{folder}/" not in paths:
                paths.add(f"{folder}/")
                folder = folder.rpartition("/")[0]
        self._known = paths
        self._paths = sorted(sorted(paths), key=lambda path: path.count("/", 0, -1))
        # One string is searched many times faster than a list.
        lowered = [f"\n{path.lower()}" for path in self._paths]
        self._text, self._ends = "".join(lowered), list(accumulate(map(len, lowered)))

    def __contains__(self, path: str) -> bool:
        path = path.removeprefix("./")
        return path in self._known or f"{path}/" in self._known

    def matching(self, typed: str, most: int) -> list[str]:
        """Return paths that begin so, then those with a name that does, then any that have it."""
        word, found = typed.lower().removeprefix("./"), dict[str, None]()
        for needle in (f"\n{word}", f"/{word}", word):
            for path in self._having(needle):
                if len(found) == most:
                    break
                found[path] = None
        return list(found)

    def _having(self, needle: str) -> Iterator[str]:
        position = 0
        while position < len(self._text) and (at := self._text.find(needle, position)) >= 0:
            yield self._paths[index := bisect_right(self._ends, at)]
            position = self._ends[index]


def tracked_names(root: str) -> FileNames:
    return FileNames((try_git(root, "ls-files", "-z", "--", ":!.plans") or "").split("\0"))


def split_paths(typed: str) -> tuple[str, ...]:
    """Split at spaces and commas. A name that has one is in double quotes."""
    return tuple(dict.fromkeys(quoted or bare for quoted, bare in _ENTRY.findall(typed)))


def join_paths(paths: Iterable[str]) -> str:
    return " ".join(path if split_paths(path) == (path,) else f'"{path}"' for path in paths)


def path_at(typed: str, cursor: int) -> tuple[int, int]:
    """Return the span of the path that the cursor is in, which is empty between paths."""
    spans = (entry.span() for entry in _ENTRY.finditer(typed))
    return next((span for span in spans if span[0] < cursor <= span[1]), (cursor, cursor))
