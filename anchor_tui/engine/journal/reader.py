"""Find a project's runs, and read their journals."""

import os
import re
from collections.abc import Iterator
from typing import Any

import ujson

from anchor_tui.engine.journal.events import Event, parse_event
from anchor_tui.engine.project import Project

JOURNAL_FILE = "journal.jsonl"
MESSAGES_FILE = "messages.jsonl"  # from the operator
REVIEW_FOLDER = ".review"  # among the runs
OTHER_CALLS = ".calls"  # used in place of a run's id, for the journal of calls that no run made

_RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-(.+)", re.S)


def slug_of_run(run_id: str) -> str | None:
    match = _RUN_ID.fullmatch(run_id)
    return match[1] if match else None


def record_id(key: str) -> str:
    """Return the name that a plan's review record has in place of a run's id."""
    return f"{REVIEW_FOLDER}/plans/{key}"


def run_file(project: Project, run_id: str, name: str) -> str:
    return os.path.join(project.runs, run_id, name)


class JournalReader:
    """Read a journal's events. Each call returns only those that are new, and skips damage."""

    def __init__(self, project: Project, run_id: str) -> None:
        self._path = run_file(project, run_id, JOURNAL_FILE)
        self._offset = 0

    def read(self) -> list[Event]:
        return [event for line in self._new_lines() if (event := parse_event(line))]

    def read_json(self) -> list[tuple[Event, dict[str, Any]]]:
        """Like `read`, with each line as it was written, unknown fields included."""
        return [(event, line) for line in self._new_lines() if (event := parse_event(line))]

    def _new_lines(self) -> Iterator[Any]:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return
        # A line without its end is still being written, or was torn by a kill.
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        for line in whole.splitlines():
            try:
                yield ujson.loads(line)
            except ValueError:
                continue


def run_ids(project: Project) -> list[str]:
    """List the runs' ids, oldest first, from the folder names alone."""
    try:
        names = os.listdir(project.runs)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(filter(slug_of_run, names))


def latest_runs(project: Project) -> dict[str, str]:
    """Return each slug's newest run id."""
    return {slug_of_run(name) or name: name for name in run_ids(project)}
