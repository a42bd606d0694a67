"""The user's git pager, and a patch that is safe to give it."""

import os

from anchor_tui.engine.diff.hidden import with_names
from anchor_tui.engine.git.command import git, try_git

_COLOURS = {"+": 32, "-": 31, "@": 36}  # git's defaults
_BOLD = 1


def pager_command(folder: str) -> str:
    """Return the shell command to which `git diff` would send its output."""
    for_diff = None if "GIT_PAGER" in os.environ else try_git(folder, "config", "pager.diff")
    if for_diff and try_git(folder, "config", "--type=bool", "pager.diff") is None:
        return for_diff
    return git(folder, "var", "GIT_PAGER")


def patch_for_pager(patch: str, *, coloured: bool) -> str:
    """Name the patch's hidden characters, so that the only escape codes are our colours."""
    rows, is_header = [], True
    for line in patch.removesuffix("\n").split("\n"):
        is_header = line.startswith("diff --git ") or (is_header and not line.startswith("@@ "))
        code, text = _BOLD if is_header else _COLOURS.get(line[:1]), with_names(line)
        rows.append(f"\x1b[{code}m{text}\x1b[m\n" if code and coloured else f"{text}\n")
    return "".join(rows)
