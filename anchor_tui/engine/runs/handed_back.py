"""The records of a take-over: which run it stopped, and what the person handed back."""

import contextlib
import json
import os
from typing import NamedTuple

from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.journal.reader import run_file
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.project import Project

_TAKEN_OVER = "taken-over"  # a file in the run's folder


class HandedBack(NamedTuple):
    commit: str
    files: tuple[str, ...]  # that the person changed, or kept from the model's last try


def mark_taken_over(project: Project, run_id: str) -> None:
    replace_file(run_file(project, run_id, _TAKEN_OVER), b"")


def was_taken_over(project: Project, run_id: str) -> bool:
    return os.path.exists(run_file(project, run_id, _TAKEN_OVER))


def save_handed_back(project: Project, slug: str, work: HandedBack) -> None:
    replace_file(_path(project, slug), json.dumps(work).encode())


def read_handed_back(project: Project, slug: str, tip: str) -> HandedBack | None:
    """Return the work that a person handed back, if the branch still ends with it."""
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
        commit, files = json.loads(read_bytes(_path(project, slug), 1 << 30))
        if commit == tip:
            return HandedBack(commit, tuple(files))
    return None


def _path(project: Project, slug: str) -> str:
    return os.path.join(project.records, "handed-back", f"{key_of(slug)}.json")
