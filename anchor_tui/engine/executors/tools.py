"""A model's requests to read or search the worktree. They reach only what a prompt may show."""

import re
from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.executors.sources import FileReader, Sources, line_range, split_lines
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.scope import normalise

HOW_TO_ASK = (
    "To see more first, reply with only lines such as `READ path`, `READ path:40-90` "
    "or `SEARCH text`."
)
_REQUEST = re.compile(r"^[ `]*+(READ|SEARCH):? ++(\S.{0,299})$", re.M)
_EMPTY_FENCE = re.compile(r"```\w*+\s*+```")
_CODE = re.compile(r"^(?:```|~~~|<{5}|@@ )", re.M)
_RANGE = re.compile(r"(.+?)[: ](\d{1,9})(?:[-–](\d{1,9}))?")
_MOST_REQUESTS = 5
_MOST_CHARACTERS = 12_000  # in answer to one request
_MOST_FILES_SEARCHED, _MOST_LINES, _WIDTH = 20, 5, 160


class Lookup(NamedTuple):
    verb: str
    subject: str


def read_lookups(reply: str) -> list[Lookup]:
    """Find READ and SEARCH requests. A reply that also holds code is an answer, and has none."""
    other_lines = _REQUEST.sub("", reply)
    if _CODE.search(_EMPTY_FENCE.sub("", other_lines)):
        return []
    found = (Lookup(verb, rest.strip().strip("`\"'")) for verb, rest in _REQUEST.findall(reply))
    return [lookup for lookup in dict.fromkeys(found) if lookup.subject][:_MOST_REQUESTS]


def look_up(reader: FileReader, sources: Sources, lookup: Lookup, room: int) -> Sources:
    """Return the sources with the answer added, in at most `room` more characters."""
    room = min(room, _MOST_CHARACTERS)
    if lookup.verb == "SEARCH":
        return _noted(sources, f"SEARCH {lookup.subject}:\n{_search(reader, lookup.subject, room)}")
    part = None if lookup.subject in reader.files else _RANGE.fullmatch(lookup.subject)
    path = normalise(part[1] if part else lookup.subject)
    if path in sources.shown:
        return _noted(sources, f"READ {path}: it is shown whole above.")
    text = reader.read([path]).get(path)
    if text is None:
        return _noted(sources, f"READ {path}: the project has no such file to show.")
    if not part and len(text) <= room:
        excerpts = tuple(excerpt for excerpt in sources.excerpts if excerpt.path != path)
        return replace(sources, shown={**sources.shown, path: text}, excerpts=excerpts)
    lines = split_lines(text)
    first = max(1, int(part[2])) if part else 1
    last = int(part[3]) if part and part[3] else len(lines)
    if excerpt := line_range(path, lines, first, last, room):
        return replace(sources, excerpts=(*sources.excerpts, excerpt))
    return _noted(sources, f"READ {lookup.subject}: cannot be shown; it has {len(lines)} lines.")


def _noted(sources: Sources, note: str) -> Sources:
    return replace(sources, found=(*sources.found, note))


def _search(reader: FileReader, text: str, room: int) -> str:
    needle = text.replace("\0", "")
    names = try_git(reader.root, "grep", "-lIiFz", "-e", needle) or ""
    paths = reader.showable(names.split("\0")[:-1])
    hits = []
    for path, content in reader.read(paths[:_MOST_FILES_SEARCHED]).items():
        lines = enumerate(split_lines(content), 1)
        found = [(number, line) for number, line in lines if needle.lower() in line.lower()]
        hits += [f"{path}:{n}: {line.strip()[:_WIDTH]}" for n, line in found[:_MOST_LINES]]
    listed = line_range("", hits, 1, len(hits), room)
    if listed is None:
        return "no room to show the matches" if hits else "no match"
    return f"{listed.text}(matching files: {len(paths)}; at most {_MOST_LINES} lines of each)"
