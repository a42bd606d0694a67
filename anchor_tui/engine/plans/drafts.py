"""Write new drafts."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.plans.lanes import DRAFTS, is_plan_name, key_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.lint import refuse_foreign_layout
from anchor_tui.engine.plans.parse import OPEN_QUESTION, parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import one_line

_MAX_SLUG = 50


class Draft(NamedTuple):
    title: str
    goal: str = ""
    priority: str = "P2"
    value: str = "medium"
    preferred: str = ""
    depends_on: Sequence[str] = ()
    touches: Sequence[str] = ()
    verify: str = ""


def slugify(title: str) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", title.lower()))
    if len(slug) > _MAX_SLUG:
        slug = slug[: _MAX_SLUG + 1].rpartition("-")[0] or slug[:_MAX_SLUG]
    return slug


def draft_text(draft: Draft) -> str:
    title = _inline(draft.title)
    check = _code_span(draft.verify) if draft.verify.strip() else ""
    cells = ["1", title, ", ".join(map(_code_span, draft.touches)), check, ""]
    row = " | ".join(cell.replace("|", "\\|") for cell in cells)
    return f"""\
# Plan: {title}

- **Value:** {_inline(draft.value)}
- **Priority:** {_inline(draft.priority)}
- **Preferred models:** {_inline(draft.preferred) or "<!-- small, mid, reasoner or frontier -->"}
- **Depends on:** {_inline(", ".join(draft.depends_on)) or "none"}

## Goal
{_inline(draft.goal or draft.title).lstrip("#`~ ")}

## Steps
<!-- Touches: the files a step may change. Verify by: one `command` that fails until it is done. -->
| # | Task | Touches | Verify by | Route to |
|---|---|---|---|---|
| {row}|

## Done when
- {f"{check} passes." if check else "Every step's check passes."}
"""


def file_draft(
    project: Project,
    title: str,
    text: str,
    *,
    slug: str | None = None,
    private: bool = True,
    with_doubts: bool = False,
) -> str:
    """Save a draft under a slug that no lane has, and return its rel."""
    slug = slugify(slug or title)
    if not is_plan_name(f"{slug}.md"):
        raise AnchorError(f"cannot name a plan after {title!r}; give it a title with other words")
    doubts = [doubt for doubt in parse_header(text, slug).doubts if doubt != OPEN_QUESTION]
    if doubts and not with_doubts:
        raise AnchorError(doubts[0])
    rel = f"{DRAFTS}/{slug}{'.local' if private else ''}.md"
    with locked_tree(project):
        refuse_foreign_layout(project)
        if taken := Snapshot(project).rels(key_of(slug)):
            raise AnchorError(f"{taken[0]} already has the slug {slug}; choose another title")
        exclude_our_files(project.root)
        create_file(os.path.join(project.plans, rel), text.encode())
    return rel


def _inline(text: str) -> str:
    return one_line(text).replace("<!--", "<\\!--")


def _code_span(text: str) -> str:
    if "\n" in text.strip():
        raise AnchorError(f"a check or a path must fit on one line: {one_line(text)[:60]!r}")
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text.strip()}{padding}{ticks}"
