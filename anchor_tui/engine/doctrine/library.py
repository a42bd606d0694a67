"""Look up the doctrine and a project's conventions.

A project's own file, in `anchor/` or else `.anchor/`, replaces ours. Ours paraphrase the doctrine,
prompts and templates of Anchor (https://github.com/carefreeinv/anchor, MIT licence).
"""

import os
import re
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.project import Project

TEMPLATES = ("plan", "task-spec", "review", "verification", "handoff")
VARIANTS = ("qwen3", "gemma3", "mistral-small", "deepseek-r1-distill", "llama33")

_FILES = (".anchor/conventions.md", "ANCHOR-CONVENTIONS.md", "CLAUDE.md", "AGENTS.md")
_ORCHESTRATOR = re.compile(r"preferred orchestrator[*_ ]*:[*_ \t]*(?:`([^`\n]+)`|(.*))", re.I)


def doctrine(project: Project) -> str:
    return _find(project, "ANCHOR.md")


def system_prompt(project: Project, model: str = "core") -> str:
    """Return the core system prompt. For a family in VARIANTS, add that family's lines."""
    if model in ("core", "mythos-core"):
        return _find(project, "system-prompts/mythos-core.md")
    if model not in VARIANTS:
        raise AnchorError(f"Unknown model {model!r}; use core, {', '.join(VARIANTS)}")
    theirs = _theirs(project, f"system-prompts/{model}.md")
    return theirs or f"{system_prompt(project).rstrip()}\n\n{_ours(f'additions/{model}.md')}"


def template(project: Project, name: str) -> str:
    """Return the template with this name, which is one of TEMPLATES."""
    if name not in TEMPLATES:
        raise AnchorError(f"Unknown template {name!r}; use {', '.join(TEMPLATES)}")
    return _find(project, f"templates/{name}.md")


def _find(project: Project, name: str) -> str:
    return _theirs(project, name) or _ours(name)


def _theirs(project: Project, name: str) -> str | None:
    for folder in ("anchor", ".anchor"):
        if os.path.exists(path := project.path(folder, name)):
            # This text goes to a model, and a cloned repository can hold a link to any file.
            if not os.path.realpath(path).startswith(os.path.realpath(project.root) + os.sep):
                raise UnreadableFile(path, "a link that leaves the project; copy the file in")
            if (text := read_text(path)).strip():
                return text
    return None


def _ours(name: str) -> str:
    return read_text(os.path.join(os.path.dirname(__file__), name))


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
    """Read the project's conventions.

    Ignore a link that leaves the project, since a clone can link to any file.
    """
    inside = os.path.join(os.path.realpath(project.root), "")
    for name in _FILES:
        path = os.path.realpath(project.path(name))
        if path.startswith(inside) and os.path.isfile(path):
            return Conventions(name, read_text(path))
    return Conventions()


def preferred_orchestrator(project: Project) -> str | None:
    return read_conventions(project).orchestrator
