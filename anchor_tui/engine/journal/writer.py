"""Write a run's journal, and the other files in its folder. Only the run's process writes."""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anchor_tui.engine.files import append_line, open_inheriting
from anchor_tui.engine.journal.events import (
    CommandOutput,
    Event,
    Note,
    ReplyText,
    Streamed,
)
from anchor_tui.engine.journal.reader import JOURNAL_FILE, run_file, slug_of_run
from anchor_tui.engine.journal.retries import is_give_back, prune_retries
from anchor_tui.engine.project import Project

if TYPE_CHECKING:
    from anchor_tui.engine.secrets import Secrets

FLUSH_SECONDS = 0.1
_STREAMED_BYTES = 4 << 20  # for a run's replies, and as much again for its checks' output


def new_run_id(slug: str, newest: str = "") -> str:
    """Make a run's id from the UTC time, so that ids sort, and the slug.

    If the clock has been set back, count on from the `newest` id instead.
    """
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    now = f"{time.strftime('%Y%m%d%H%M%S', time.gmtime(seconds))}{nanoseconds // 1000:06}"
    stamp = str(max(int(now), int(newest[:22].replace("-", "") or 0) + 1))
    return f"{stamp[:8]}-{stamp[8:14]}-{stamp[14:]}-{slug}"


class Journal:
    """Writes a run's events, with secrets masked, and passes each to a listener."""

    def __init__(
        self,
        project: Project,
        run_id: str,
        listener: Callable[[Event], None],
        secrets: "Secrets",
    ) -> None:
        self._project, self._run_id, self._listener = project, run_id, listener
        self.secrets = secrets
        self._stream: type[Streamed] = ReplyText
        self._pieces: list[str] = []
        self._held = ""  # streamed text that may be the start of a secret
        self._streamed: Counter[bool] = Counter()  # bytes, by whether a check wrote them

    def record(self, event: Event) -> None:
        self._end_stream()
        self._write(event)
        if is_give_back(event) and (slug := slug_of_run(self._run_id)):
            with contextlib.suppress(OSError):
                prune_retries(self._project, slug)

    def note(self, text: str) -> None:
        self.record(Note(text))

    def stream(self, kind: type[Streamed], text: str) -> None:
        """Hold a piece of streamed text until the next `flush` or event."""
        if kind is not self._stream:
            self._end_stream()
        self._stream = kind
        self._pieces.append(text)

    def flush(self) -> None:
        if pieces := self._pieces:
            self._pieces = []
            text, self._held = self.secrets.split_stream(self._held + "".join(pieces))
            self._write(self._stream(text, pieces=len(pieces)))

    async def keep_flushing(self, seconds: float = FLUSH_SECONDS) -> None:
        import asyncio

        while True:
            await asyncio.sleep(seconds)
            self.flush()

    def _end_stream(self) -> None:
        self.flush()
        if held := self._held:
            self._held = ""
            self._write(self._stream(held))

    def _write(self, event: Event) -> None:
        is_stream, is_output = isinstance(event, Streamed), isinstance(event, CommandOutput)
        is_empty_output = isinstance(event, CommandOutput) and not event.text
        if is_stream and (is_empty_output or self._streamed[is_output] > _STREAMED_BYTES):
            self.touch()
            return
        masked = self.secrets.hide_in(event.fields())
        event = replace(event, **masked, time=round(time.time(), 3))
        data = json.dumps(event.as_json(), separators=(",", ":")).encode()
        try:
            append_line(self.path(JOURNAL_FILE), data)
        finally:
            self._listener(event)  # With a full disk, only the listener can still report it.
        if is_stream:
            self._streamed[is_output] += len(data)
            if self._streamed[is_output] > _STREAMED_BYTES:
                what = "output of checks" if is_output else "replies as they stream"
                self._write(Note(f"the log is long, so it shows no more {what}"))

    def touch(self) -> None:
        """Touch the lock file, so that work which adds no event does not count as a stall."""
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
    """One racer's view of the journal.

    Only the first racer's reply is streamed, to keep it legible.
    """

    def __init__(self, journal: Journal, racer: int) -> None:
        super().__init__(journal._project, journal._run_id, journal._listener, journal.secrets)
        self._journal, self._racer, self._streamed = journal, racer, journal._streamed

    def record(self, event: Event) -> None:
        if self._racer == 1:
            self._journal._end_stream()
        self._journal.flush()
        self._write(replace(event, racer=self._racer))

    def keep(self, name: str, text: str) -> str:
        return self._journal.keep(name, text)

    def stream(self, kind: type[Streamed], text: str) -> None:
        if kind is CommandOutput:
            self.record(kind(text))
        elif self._racer == 1:
            self._journal.stream(kind, text)
