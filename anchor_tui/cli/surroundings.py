"""Failures that come from where a command was started, with what to do about them."""

import errno
import os

from anchor_tui.engine.errors import AnchorError, explain

_REMEDIES = {
    errno.ENOSPC: "make room, then try again",
    errno.EDQUOT: "make room, then try again",
    errno.EROFS: "work in a place that can be written",
    errno.EACCES: "correct its owner or mode, or run as its owner",
}


def require_home() -> None:
    """Without one, the cache and the locks would land in a folder named `~` in the project."""
    if os.path.expanduser("~") == "~":
        raise AnchorError("HOME is not set, and this user has no home: set it to a folder")


def with_remedy(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and not error.filename and not _has_working_folder():
        return "the current folder has been deleted: `cd` to one that exists"
    cause = explain(error)
    remedies = (text for code, text in _REMEDIES.items() if cause.endswith(os.strerror(code)))
    return "; ".join([cause, *remedies])


def _has_working_folder() -> bool:
    try:
        return bool(os.getcwd())
    except FileNotFoundError:
        return False
