"""Find the syntax of a diff's lines, as they are needed. This blocks, so call it in a thread.

Each side of a file is lexed from its top, so a hunk inside a string or a comment comes out right.
"""

import atexit
import contextlib
import functools
import json
import os
import subprocess
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence

from anchor_tui.engine.diff.model import DiffLine, FileDiff, Hunk, Syntax
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.diff import with_stray_bytes_escaped

LONGEST_LINE = 2_000  # A longer one gets no colours.
_SECTION_LINES = 5_000  # A longer file is lexed in sections, each from an unindented line.
_MOST_BYTES = 4 << 20  # Of a larger file, each hunk is lexed alone.


class _LexingProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def ask(self, path: str, text: str, wanted: list[int]) -> list[Syntax] | None:
        """Return the syntax of the lines at these indexes, or None if the lexer fails or hangs."""
        with self._lock:
            try:
                process = self._process = self._process or self._start()
                assert process.stdin and process.stdout
                process.stdin.write(json.dumps([path, text, wanted]) + "\n")
                process.stdin.flush()
                answer: list[Syntax] = json.loads(process.stdout.readline())
            except (OSError, ValueError):
                self._stop()
                return None
            return answer

    def _start(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [sys.executable, "-P", os.path.join(os.path.dirname(__file__), "lexing.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # out of reach of Ctrl+C; it ends when its input does
        )

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()


_LEXING = _LexingProcess()
_FAILED: "weakref.WeakSet[FileDiff]" = weakref.WeakSet()


def prepare(path: str) -> None:
    """Load, in the background, the lexer for a file that is about to be shown."""
    threading.Thread(target=_LEXING.ask, args=(path, "\n", [0]), daemon=True).start()


def colour(lines: Iterable[DiffLine]) -> None:
    """Set each line's `syntax`. It is empty where the language is unknown or the lexer fails."""
    groups = defaultdict(list)
    for line in lines:
        file, is_old = line.hunk.file, line.sign == "-"
        alone = None if _whole_file(file, is_old) else line.hunk
        groups[file, alone, is_old, line.number // _SECTION_LINES].append(line)
    for (file, alone, is_old, section), group in groups.items():
        found = None
        if file not in _FAILED:
            first, text = _section(file, alone, is_old, section)
            path = file.old_path if is_old else file.path
            found = _LEXING.ask(path, text, [line.number - first for line in group])
        if found is None:
            _FAILED.add(file)
        for index, line in enumerate(group):
            line.syntax = found[index] if found else []


@functools.lru_cache(maxsize=8)
def _section(file: FileDiff, alone: Hunk | None, is_old: bool, section: int) -> tuple[int, str]:
    """Return the number of a section's first line, and its text: of one hunk, or of the file."""
    first, lines = 1, _whole_file(file, is_old)
    if alone:
        first = alone.lines[0].old if is_old else alone.lines[0].new
        lines = [line.text for line in alone.lines if line.sign != ("+" if is_old else "-")]
    start = max(section * _SECTION_LINES - first, 0)
    end = (section + 1) * _SECTION_LINES - first
    # An unindented line after a blank one is seldom inside a string or a comment.
    earlier = range(start, max(start - _SECTION_LINES, 0), -1)
    start = next((n for n in earlier if lines[n][:1].strip() and not lines[n - 1].strip()), start)
    kept = (line if len(line) <= LONGEST_LINE else "" for line in lines[start:end])
    return first + start, "\n".join(kept).replace("\r\n", "\n") + "\n"


@functools.lru_cache(maxsize=8)
def _whole_file(file: FileDiff, is_old: bool) -> Sequence[str]:
    """Return no lines if git does not have it, or it is too large."""
    if not file.repo:
        return ()
    folder, blob = file.repo.top, file.blobs[not is_old]
    size = try_git(folder, "cat-file", "-s", blob)
    text = try_git(folder, "cat-file", "blob", blob) if size and int(size) <= _MOST_BYTES else None
    return with_stray_bytes_escaped(text).split("\n") if text else ()
