"""Telling a full or read-only disk from a fault of the work."""

import errno
import os

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.project import folders_upward

_FULL_BYTES = 1 << 20
_LOW_BYTES = 1 << 30


class DiskFull(AnchorError):
    def __init__(self, folder: str) -> None:
        super().__init__(f"the disk that holds {folder} is full: make room, then try again")


def require_writable(*folders: str) -> None:
    """For one that is yet to be made, the nearest above it tells."""
    for folder in folders:
        nearest = next(filter(os.path.exists, folders_upward(folder)))
        if os.path.isdir(nearest) and not os.access(nearest, os.W_OK):
            raise AnchorError(
                f"cannot write in {nearest}: it is read-only, or another user's; "
                "correct its owner or mode"
            )


def require_space(folder: str, needed: int = 0) -> None:
    if free_bytes(folder) < needed + _FULL_BYTES:
        raise DiskFull(folder)


def is_out_of_space(folder: str, output: str) -> bool:
    """Whether that is why a command failed. It may have cleared up after itself since."""
    least = _LOW_BYTES if os.strerror(errno.ENOSPC) in output else _FULL_BYTES
    return os.path.isdir(folder) and free_bytes(folder) < least


def free_bytes(folder: str) -> float:
    """On the disk that holds the folder, or would hold it."""
    disk = os.statvfs(next(filter(os.path.exists, folders_upward(folder))))
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else float("inf")  # some give no size
