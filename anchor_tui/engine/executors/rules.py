"""The instructions that a project keeps for whoever changes its code."""

import contextlib
import os

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.project import is_within
from anchor_tui.engine.secrets import is_secret_file

_FILES = (".anchor/conventions.md", "AGENTS.md", "CLAUDE.md")


def read_rules(root: str) -> str:
    """Return the rules as a section of a prompt. One file is often a link to another."""
    names: dict[str, str] = {}  # by text
    for name in _FILES:
        path = os.path.realpath(os.path.join(root, name))
        if (
            is_within(path, os.path.realpath(root))
            and path.endswith(".md")
            and not is_secret_file(path)
        ):
            with contextlib.suppress(OSError, UnreadableFile):
                names.setdefault(read_text(path).strip(), name)
    return "\n\n".join(
        f"The project's rules, from {n}:\n{text}" for text, n in names.items() if text
    )
