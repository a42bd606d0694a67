"""Files that only grow: adding a line, and keeping a log short."""

import contextlib
import errno
import os

from anchor_tui.engine.files import open_inheriting

LOG_BYTES = 1 << 20


def append_line(path: str, line: bytes) -> None:
    """A line that a kill or a full disk has torn does not take this one with it."""
    with open(path, "a+b", buffering=0, opener=open_inheriting) as file:
        size = file.seek(0, os.SEEK_END)
        is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        data = b"\n" * is_torn + line + b"\n"
        if file.write(data) != len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


def rotate_log(path: str) -> None:
    """Move a long log's text to `<path>.1`. The file stays, since its writer has it open."""
    with contextlib.suppress(OSError):
        if os.path.getsize(path) > LOG_BYTES:
            import shutil

            shutil.copyfile(path, f"{path}.1")
            os.truncate(path, 0)
