"""A reviewer's comments on lines, which are kept until Needs Work sends them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from anchor_tui.engine.files import read_bytes, remove_file, replace_file
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.project import Project


@dataclass(frozen=True, slots=True)
class Comment:
    path: str  # from the project's root
    first: int  # the first and last line, from 1; both 0 for the whole file
    last: int
    text: str
    commit: str  # whose file has those lines: the tip that was shown, or its base for removed ones


def read_comments(project: Project, key: str) -> list[Comment]:
    try:
        return [Comment(**fields) for fields in json.loads(read_bytes(_path(project, key)))]
    except FileNotFoundError:
        return []


def save_comments(project: Project, key: str, comments: Sequence[Comment]) -> None:
    if comments:
        replace_file(_path(project, key), json.dumps(list(map(asdict, comments))).encode())
    else:
        remove_file(_path(project, key))


def _path(project: Project, key: str) -> str:
    return run_file(project, record_id(key), "comments.json")
