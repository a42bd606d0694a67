"""A run's folder, `var/runs/<id>/`, and the append-only journal in it.

A journal line is one JSON object: `v` (the format's version), `time`, `event`, and the event's own
fields. One process writes it and any number read it.
"""

import json
import os
import re
import time
from collections.abc import Callable
from typing import Any

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.keys import Keys

VERSION = 1
FLUSH_SECONDS = 0.1

Event = dict[str, Any]

_RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-(.+)", re.S)


def new_run_id(slug: str) -> str:
    """The UTC time, so that ids sort, then the slug as it stands: it is a file name already."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(seconds))}-{nanoseconds // 1000:06}-{slug}"


def slug_of(run_id: str) -> str | None:
    match = _RUN_ID.fullmatch(run_id)
    return match[1] if match else None


def own_fields(event: Event) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key not in ("v", "time", "event")}


def run_file(project: Project, run_id: str, name: str) -> str:
    return os.path.join(project.runs, run_id, name)


class Journal:
    """Writes a run's events, with any key hidden, and hands each to a listener."""

    def __init__(
        self,
        project: Project,
        run_id: str,
        listener: Callable[[Event], None],
        keys: Keys | None = None,
    ) -> None:
        self._project, self._run_id, self._listener = project, run_id, listener
        self.keys = keys or Keys(())
        self._stream = ""
        self._pieces: list[str] = []
        self._held = ""  # streamed text that may be the start of a key

    def record(self, event: str, **fields: object) -> None:
        self._end_stream()
        self._write(event, fields)

    def stream(self, event: str, text: str) -> None:
        """Hold a piece of streamed text until the next `flush` or event."""
        if event != self._stream:
            self._end_stream()
        self._stream = event
        self._pieces.append(text)

    def flush(self) -> None:
        if pieces := self._pieces:
            self._pieces = []
            text, self._held = self.keys.split_stream(self._held + "".join(pieces))
            self._write(self._stream, {"text": text, "pieces": len(pieces)})

    async def keep_flushing(self, seconds: float = FLUSH_SECONDS) -> None:
        import asyncio

        while True:
            await asyncio.sleep(seconds)
            self.flush()

    def _end_stream(self) -> None:
        self.flush()
        if held := self._held:
            self._held = ""
            self._write(self._stream, {"text": held, "pieces": 0})

    def _write(self, event: str, fields: dict[str, object]) -> None:
        line = {"v": VERSION, "time": round(time.time(), 3), "event": event, **fields}
        line = self.keys.hide_in(line)
        with open(self.path("journal.jsonl"), "a", encoding="ascii") as file:
            file.write(json.dumps(line, separators=(",", ":")) + "\n")
        self._listener(line)

    def keep(self, name: str, text: str) -> str:
        """Save a prompt, reply, diff or report beside the journal, and return its path."""
        path, text = self.path(name), self.keys.hide(text)
        with open(path, "wb") as file:
            try:
                file.write(os.fsencode(text))  # gives a diff its original bytes back
            except UnicodeEncodeError:
                file.write(text.encode(errors="replace"))
        return path

    def path(self, name: str) -> str:
        return run_file(self._project, self._run_id, name)


class RacerJournal(Journal):
    """One racer's share of a journal. Only the first streams its reply, for a legible log."""

    def __init__(self, journal: Journal, racer: int) -> None:
        super().__init__(journal._project, journal._run_id, journal._listener, journal.keys)
        self._journal, self._racer = journal, racer

    def record(self, event: str, **fields: object) -> None:
        if self._racer == 1:
            self._journal._end_stream()
        self._journal.flush()
        self._write(event, {**fields, "racer": self._racer})

    def keep(self, name: str, text: str) -> str:
        return self._journal.keep(name, text)

    def stream(self, event: str, text: str) -> None:
        if event == "output":
            self.record(event, text=text)
        elif self._racer == 1:
            self._journal.stream(event, text)


class JournalReader:
    """Gives each event once, reading only the bytes that are new."""

    def __init__(self, project: Project, run_id: str) -> None:
        self._path = run_file(project, run_id, "journal.jsonl")
        self._offset = 0

    def read(self) -> list[Event]:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                data = file.read()
        except FileNotFoundError:
            return []
        # A line without its end is still being written, or was torn by a kill.
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        return [event for line in whole.splitlines() if (event := self._parse(line))]

    def _parse(self, line: bytes) -> Event | None:
        try:
            event = json.loads(line)
        except ValueError:
            return None
        if not isinstance(event, dict) or not {"v", "time", "event"} <= event.keys():
            return None
        if event["v"] != VERSION:
            raise AnchorError(f"{self._path}: written by a newer anchor-tui; upgrade to read it")
        return event
