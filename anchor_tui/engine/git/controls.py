"""A repository's hooks and configuration, which decide what git runs on the operator's behalf.

Every worktree shares them, so an outside agent can reach them from its own.
"""

import hashlib
import os
import re

_SECTION = re.compile(r"^(?=[ \t]*\[)", re.M)
# Everyday work writes these: a push with -u, an editor, a large file's first download.
_EVERYDAY = re.compile(r"\s*\[(?:branch|submodule|lfs|gui)\b[^\]\n]*\]\s*\n", re.I)
_CONFIG = "config"


def _read_controls(common_dir: str) -> dict[str, str]:
    """Each file's kind or mode, a newline and its content, by its path in the git folder."""
    hooks = os.path.join(common_dir, "hooks")
    names = [f"hooks/{name}" for name in os.listdir(hooks)] if os.path.isdir(hooks) else []
    found = {}
    for name in (_CONFIG, "config.worktree", "info/attributes", *names):
        path = os.path.join(common_dir, name)
        if os.path.islink(path):
            found[name] = f"link\n{os.readlink(path)}"
        elif os.path.isfile(path) and not name.endswith(".sample"):
            text = _unusual_sections(path) if name == _CONFIG else _read(path)
            found[name] = f"{os.stat(path).st_mode & 0o777:o}\n{text}"
    return found


def control_digests(common_dir: str) -> dict[str, str]:
    return {
        f".git/{name}": hashlib.sha256(os.fsencode(text)).hexdigest()
        for name, text in _read_controls(common_dir).items()
    }


def _unusual_sections(path: str) -> str:
    sections = filter(str.strip, _SECTION.split(_read(path)))
    return "".join(f"{s.rstrip()}\n" for s in sections if not _EVERYDAY.match(s))


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
