"""What a probe found: for each hunk of source, whether a check fails when it is undone."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.project import Project

Verdict = Literal["noticed", "unnoticed", "not-tried"]


@dataclass(frozen=True, slots=True)
class ProbedHunk:
    """The numbers are those of its heading in a diff with no context."""

    path: str  # from the project's root
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    verdict: Verdict


def read_probe(project: Project, key: str, base: str | None, tip: str | None) -> list[ProbedHunk]:
    """Return the hunks of the last probe, if it was of this change."""
    try:
        saved = json.loads(read_bytes(_path(project, key)))
    except (FileNotFoundError, ValueError):
        return []
    is_current = (saved["base"], saved["tip"]) == (base, tip)
    return [ProbedHunk(**fields) for fields in saved["hunks"]] if is_current else []


def save_probe(project: Project, key: str, base: str, tip: str, hunks: list[ProbedHunk]) -> None:
    saved = {"base": base, "tip": tip, "hunks": list(map(asdict, hunks))}
    replace_file(_path(project, key), json.dumps(saved).encode())


def _path(project: Project, key: str) -> str:
    return run_file(project, record_id(key), "probe.json")
