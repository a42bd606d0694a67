"""What a probe found: for each hunk of source, whether a check fails when it is undone."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Literal

import msgspec

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import count, file_and_lines

Verdict = Literal["noticed", "unnoticed", "not-tried"]

_MOST_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class ProbedHunk:
    """The numbers are those of its heading in a diff with no context."""

    path: str  # from the project's root
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class SavedProbe:
    base: str
    tip: str
    hunks: list[ProbedHunk]  # in the order in which the next probe should try them
    checks: str = ""  # a digest of the commands


def read_probe(project: Project, key: str, base: str | None, tip: str | None) -> list[ProbedHunk]:
    """Return the hunks of the last probe by file and line, if it was of this change."""
    saved = read_saved_probe(project, key, base, tip)
    return sorted(saved.hunks if saved else (), key=lambda h: (h.path, h.new_start, h.old_start))


def read_saved_probe(
    project: Project, key: str, base: str | None, tip: str | None
) -> SavedProbe | None:
    """A damaged file counts as none, since another probe makes it again."""
    try:
        fields = json.loads(read_bytes(_path(project, key), _MOST_BYTES))
        saved = msgspec.convert(fields, SavedProbe)
    except (FileNotFoundError, UnreadableFile, ValueError, msgspec.ValidationError):
        return None
    return saved if (saved.base, saved.tip) == (base, tip) else None


def save_probe(
    project: Project, key: str, base: str, tip: str, hunks: list[ProbedHunk], checks: str = ""
) -> None:
    saved = SavedProbe(base, tip, hunks, checks)
    replace_file(_path(project, key), json.dumps(asdict(saved)).encode())


def with_verdict(hunks: Iterable[ProbedHunk], verdict: Verdict) -> list[ProbedHunk]:
    return [hunk for hunk in hunks if hunk.verdict == verdict]


def probe_in_words(hunks: Collection[ProbedHunk]) -> str:
    verdicts: tuple[Verdict, ...] = ("noticed", "unnoticed", "not-tried")
    counts = (f"{len(with_verdict(hunks, v)):,} {v.replace('-', ' ')}" for v in verdicts)
    return f"{count(len(hunks), 'hunk')} of source: {', '.join(counts)}"


def place_of(hunk: ProbedHunk) -> str:
    """Return `FILE:LINES`. A hunk that only removes lines has the base's numbers."""
    first, size = hunk.new_start, hunk.new_count
    if not size:
        first, size = hunk.old_start, hunk.old_count
    place = file_and_lines(hunk.path, first, first + size - 1)
    return place if hunk.new_count else f"{place} (removed)"


def _path(project: Project, key: str) -> str:
    return run_file(project, record_id(key), "probe.json")
