"""The usual names of a plan's sections, and where its goal stands."""

import re
from collections.abc import Mapping

from anchor_tui.engine.markdown import Heading, Outline

# The best first.
GOALS = (
    *("goal", "goals", "objective", "objectives", "description", "summary", "overview", "purpose"),
    *("problem", "problem statement", "describe the bug", "bug description", "feature request"),
)
CRITERIA = ("done when", "acceptance criteria", "definition of done")
TASK_LISTS = frozenset(
    (
        *("steps", "tasks", "subtasks", "task list", "task breakdown", "work items"),
        *("todo", "todos", "to do", "to-do", "implementation steps", "implementation tasks"),
    )
)
_GOAL_LINE = re.compile(r"\n[*_]*+(?:goal|objective)[*_]*+:[*_]*+((?:.|\n(?![\n#*_]))*)", re.I)


def find_goal(outline: Outline, front_matter: Mapping[str, object]) -> tuple[str, int | None]:
    """Return the goal, and where its section begins if it has one."""
    if span := outline.span("goal"):
        return outline.text[span[0] : span[1]], span[0]
    if line := _GOAL_LINE.search(outline.prose, outline.front_matter_end, opening_end(outline)):
        return outline.text[line.start(1) : line.end(1)], None
    for name in GOALS:
        if isinstance(stated := front_matter.get(name), str) and stated.strip():
            return stated, None
    for span in filter(None, map(outline.span, GOALS)):
        if text := outline.text[span[0] : span[1]].strip():
            return text, span[0]
    # A title says what to do, if the plan also says when that is done.
    has_criteria = any(outline.section(name) for name in CRITERIA[1:])
    return find_title(outline, front_matter) if has_criteria else "", None


def opening_end(outline: Outline) -> int:
    """Return where the first section below the title begins."""
    return next((h.start for h in outline.headings if h.level > 1), len(outline.text))


def title_heading(outline: Outline) -> Heading | None:
    for heading in outline.headings:
        if heading.level == 1 and heading.name not in ("goal", "steps", "done when"):
            return heading
    return None


def find_title(outline: Outline, front_matter: Mapping[str, object]) -> str:
    if isinstance(stated := front_matter.get("title"), str | int) and stated:
        return str(stated)
    if heading := title_heading(outline):
        return heading.text
    return stated if isinstance(stated := front_matter.get("name"), str) else ""
