"""Errors whose message is shown to the user. It gives the cause, the file and the remedy."""

import errno
import os
from enum import IntEnum

_REMEDIES = {
    errno.ENOSPC: "make room, then try again",
    errno.EDQUOT: "make room, then try again",
    errno.EROFS: "work in a place that can be written",
    errno.EACCES: "correct its owner or mode, or run as its owner",
}


class Exit(IntEnum):
    DONE = 0
    IDLE = 1
    ERROR = 2
    SCOPE_VIOLATION = 3
    ROLE_VIOLATION = 4
    NOT_PASSED = 5


class AnchorError(Exception):
    exit_code = Exit.ERROR


class Unavailable(AnchorError):
    """Nothing is broken, but there is nothing to act on. Timers read this as idle."""

    exit_code = Exit.IDLE


class UnreadableFile(AnchorError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


def explain(error: BaseException) -> str:
    """Return one message for any failure, without a traceback or local values."""
    if isinstance(error, FileNotFoundError) and not error.filename and not _has_working_folder():
        return "the current folder has been deleted: `cd` to one that exists"
    cause = _cause(error)
    remedies = (text for code, text in _REMEDIES.items() if cause.endswith(os.strerror(code)))
    return "; ".join([cause, *remedies])


def _has_working_folder() -> bool:
    try:
        return bool(os.getcwd())
    except FileNotFoundError:
        return False


def _cause(error: BaseException) -> str:
    if isinstance(error, AnchorError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error}"
