"""A project's conventions file, and what it says about who orchestrates."""

import os
import re
from typing import NamedTuple

from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.project import Project

_FILES = (".anchor/conventions.md", "ANCHOR-CONVENTIONS.md", "CLAUDE.md", "AGENTS.md")
_ORCHESTRATOR = re.compile(r"preferred orchestrator[*_ ]*:[*_ \t]*(?:`([^`\n]+)`|(.*))", re.I)


class Conventions(NamedTuple):
    file: str | None = None
    text: str = ""

    @property
    def orchestrator(self) -> str | None:
        found = _ORCHESTRATOR.search(Outline(self.text).prose)
        name = (found[1] or found[2]).strip("*_ \t.") if found else ""
        is_unset = name.startswith(("<", "(")) or name.lower() in ("", "none", "unset", "tbd")
        return None if is_unset else name


def read_conventions(project: Project) -> Conventions:
    """A link that leaves the project is passed over: a clone can hold a link to any file."""
    inside = os.path.join(os.path.realpath(project.root), "")
    for name in _FILES:
        path = os.path.realpath(project.path(name))
        if path.startswith(inside) and os.path.isfile(path):
            return Conventions(name, read_text(path))
    return Conventions()


def preferred_orchestrator(project: Project) -> str | None:
    return read_conventions(project).orchestrator
