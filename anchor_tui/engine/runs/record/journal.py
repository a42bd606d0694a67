"""A run's folder, `runs/<id>/` in the project's records, and the append-only journal in it.

A journal line is one JSON object: `v` (the format's version), `time`, `event`, and the event's own
fields. One process writes it and any number read it.
"""

import contextlib
import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from anchor_tui.engine.files import open_inheriting
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.appending import append_line
from anchor_tui.engine.runs.record.events import STREAMED, is_sound

if TYPE_CHECKING:  # The board loads this module, and only reads.
    from anchor_tui.engine.secrets import Secrets

VERSION = 1
FLUSH_SECONDS = 0.1
OTHER_CALLS = ".calls"  # stands where a run's id would: the journal of calls that no run made
_STREAMED_BYTES = 4 << 20  # for a run's replies, and as much again for its checks' output

Event = dict[str, Any]

_RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-(.+)", re.S)
_STREAMED_LINE = re.compile(rb'{"v":1,"time":[\d.]+,"event":"(?:%b)"' % "|".join(STREAMED).encode())


def new_run_id(slug: str, newest: str = "") -> str:
    """The UTC time, so that ids sort, then the slug as it stands: it is a file name already.

    If the clock has been set back, it counts on from the `newest` id instead.
    """
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    now = f"{time.strftime('%Y%m%d%H%M%S', time.gmtime(seconds))}{nanoseconds // 1000:06}"
    stamp = str(max(int(now), int(newest[:22].replace("-", "") or 0) + 1))
    return f"{stamp[:8]}-{stamp[8:14]}-{stamp[14:]}-{slug}"


def slug_of(run_id: str) -> str | None:
    match = _RUN_ID.fullmatch(run_id)
    return match[1] if match else None


def own_fields(event: Event) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key not in ("v", "time", "event")}


def run_file(project: Project, run_id: str, name: str) -> str:
    return os.path.join(project.runs, run_id, name)


class Journal:
    """Writes a run's events, with secrets hidden, and hands each to a listener."""

    def __init__(
        self,
        project: Project,
        run_id: str,
        listener: Callable[[Event], None],
        secrets: "Secrets",
    ) -> None:
        self._project, self._run_id, self._listener = project, run_id, listener
        self.secrets = secrets
        self._stream = ""
        self._pieces: list[str] = []
        self._held = ""  # streamed text that may be the start of a secret
        self._streamed: Counter[bool] = Counter()  # bytes, by whether a check wrote them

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
            text, self._held = self.secrets.split_stream(self._held + "".join(pieces))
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
        is_stream, is_output = event in STREAMED, event == "output"
        is_idle = is_output and not fields["text"]
        if is_stream and (is_idle or self._streamed[is_output] > _STREAMED_BYTES):
            self.show_life()
            return
        line = {"v": VERSION, "time": round(time.time(), 3), "event": event, **fields}
        line = self.secrets.hide_in(line)
        data = json.dumps(line, separators=(",", ":")).encode()
        try:
            append_line(self.path("journal.jsonl"), data)
        finally:
            self._listener(line)  # who may be the only one left to tell of a full disk
        if is_stream:
            self._streamed[is_output] += len(data)
            if self._streamed[is_output] > _STREAMED_BYTES:
                what = "output of checks" if is_output else "replies as they stream"
                self._write("note", {"text": f"the log is long, so it shows no more {what}"})

    def show_life(self) -> None:
        """Work that adds no event is no stall."""
        with contextlib.suppress(OSError):
            os.utime(self._project.run_lock(self._run_id))

    def keep(self, name: str, text: str) -> str:
        """Save a prompt, reply, diff or report beside the journal, and return its path."""
        path, text = self.path(name), self.secrets.hide(text)
        with open(path, "wb", opener=open_inheriting) as file:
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
        super().__init__(journal._project, journal._run_id, journal._listener, journal.secrets)
        self._journal, self._racer, self._streamed = journal, racer, journal._streamed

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
    """Gives each sound event once, reading only the bytes that are new."""

    def __init__(self, project: Project, run_id: str, *, streams: bool = True) -> None:
        """Without `streams` it passes over streamed text, which is most of a journal."""
        self._streams = streams
        self._path = run_file(project, run_id, "journal.jsonl")
        self._offset = 0

    def read(self) -> list[Event]:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return []
        # A line without its end is still being written, or was torn by a kill.
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        lines = whole.splitlines()
        if not self._streams:
            lines = [line for line in lines if not _STREAMED_LINE.match(line)]
        return list(filter(None, map(_parse, lines)))


def _parse(line: bytes) -> Event | None:
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(event, dict) or type(event.get("v")) is not int:
        return None
    if event["v"] > VERSION:
        text = "a line that a newer anchor-tui wrote; upgrade to read it"
        event = {"v": VERSION, "time": event.get("time"), "event": "note", "text": text}
    return event if is_sound(event) else None
