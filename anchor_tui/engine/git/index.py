"""Read which plans git tracks from its index file, for callers that must not start git."""

import contextlib
import os
import re

from anchor_tui.engine.project import GitFolders

_PLAIN_HEADERS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")  # version 4 abbreviates its paths
_ID_BYTES, _FLAG_BYTES = 20, 2


def tracked_plans(git: GitFolders) -> dict[str, str]:
    """Map each tracked path under `.plans/` to its blob id.

    A path that the index abbreviates, or keeps in another file, is left out. The id is wrong for
    an entry with extended flags or a longer hash, so use it only to recognise a text.
    """
    data = b""
    with contextlib.suppress(FileNotFoundError), open(git.index_file, "rb") as file:
        data = file.read()
    if not data.startswith(_PLAIN_HEADERS):
        return {}
    folder = os.fsencode(os.path.join(git.subfolder, ".plans/"))
    tracked = {}
    for path in re.finditer(re.escape(folder) + rb"([^\0]+)", data):
        id_end = path.start() - _FLAG_BYTES
        # The flags end with the path's length. If that differs, this is the end of a longer path.
        if data[path.start() - 1] == len(path[0]) & 0xFF:
            tracked[os.fsdecode(path[1])] = data[id_end - _ID_BYTES : id_end].hex()
    return tracked
