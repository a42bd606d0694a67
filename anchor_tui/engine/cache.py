"""A cache between commands, in the user's cache folder. Deleting it costs only time."""

import contextlib
import marshal
import os
import re
import sys
import time
import zlib
from typing import Any

from anchor_tui.engine.files import replace_file
from anchor_tui.engine.project import user_dir

_SECOND = 1_000_000_000
_CLOCK_TICK = 20_000_000
_KEPT_SECONDS = 30 * 86400


def load(root: str, name: str, version: object) -> Any:
    """Return what `store` was last given for this version, or None."""
    try:
        with open(_path(root, name), "rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    if checksum != _checksum(data, root, version):
        return None
    return marshal.loads(data)


def store(root: str, name: str, version: object, value: Any) -> None:
    data, path = marshal.dumps(value), _path(root, name)
    is_new_project = not os.path.isdir(folder := os.path.dirname(path))
    with contextlib.suppress(OSError):
        # The file is private because it holds the titles of private plans.
        replace_file(path, _checksum(data, root, version) + data, mode=0o600)
        if is_new_project:
            _forget_idle_projects(os.path.dirname(folder))


def is_settled(changed_ns: int, now_ns: int) -> bool:
    """Return whether a further change is sure to get a later timestamp."""
    resolution = _CLOCK_TICK if changed_ns % _SECOND else 2 * _SECOND
    return abs(now_ns - changed_ns) > resolution


def _forget_idle_projects(caches: str) -> None:
    import shutil

    for entry in list(os.scandir(caches)):
        is_project = re.fullmatch("[0-9a-f]{8}", entry.name)
        if is_project and time.time() - entry.stat().st_mtime > _KEPT_SECONDS:
            shutil.rmtree(entry.path, ignore_errors=True)


def _path(root: str, name: str) -> str:
    return os.path.join(user_dir("CACHE", ".cache"), f"{zlib.crc32(os.fsencode(root)):08x}", name)


def _checksum(data: bytes, root: str, version: object) -> bytes:
    return zlib.crc32(data, zlib.crc32(ascii((root, version, sys.version)).encode())).to_bytes(4)
