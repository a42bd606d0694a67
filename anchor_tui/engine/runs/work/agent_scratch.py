"""The files that an agent keeps for itself, which are no part of its work."""

import contextlib
import os
import re
from collections.abc import Iterator

from anchor_tui.engine.agent_settings import Agent
from anchor_tui.engine.files import read_bytes, remove_file
from anchor_tui.engine.runs.gates import matches

_KNOWN = (
    *(".aider.chat.history.md", ".aider.input.history", ".aider.llm.history"),
    *(".aider.tags.cache.*", ".claude/settings.local.json"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".coverage", ".DS_Store"),
)
_AIDERS_RULES = re.compile(rb"(?:\r?\n)?(?:\.aider\*\r?\n)?(?:\.env\r?\n)?")


def is_scratch(agent: Agent, path: str) -> bool:
    """A pattern holds in any folder, and takes all that is under it."""
    names = [name.strip("/") for name in (*_KNOWN, *agent.scratch)]
    return matches(f"{path.rstrip('/')}/", [f"**/{name}/**" for name in names])


@contextlib.contextmanager
def without_aiders_ignore_rules(top: str) -> Iterator[None]:
    """Unless it is told not to, aider appends its own files to `.gitignore` as it starts."""
    path = os.path.join(top, ".gitignore")
    before = _content(path)
    yield
    after, size = _content(path) or b"", len(before or b"")
    added = after[size:] if after[:size] == (before or b"") else b""
    if b".aider*" in added and _AIDERS_RULES.fullmatch(added):
        if before is None:
            remove_file(path)
        else:
            os.truncate(path, size)


def _content(path: str) -> bytes | None:
    return read_bytes(path) if os.path.isfile(path) and not os.path.islink(path) else None
