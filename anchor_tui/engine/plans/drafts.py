"""Write new drafts."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.lanes import DRAFTS, is_plan_name, key_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.lint import refuse_foreign_layout
from anchor_tui.engine.plans.parse import OPEN_QUESTION, parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.spare_copies import update_spare_copies
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import literal, one_line

_MAX_SLUG = 50
_MODELS_HINT = "<!-- small, mid, reasoner or frontier -->"
_STEPS_HINT = (
    "<!-- Touches: the files a step may change."
    " Verify by: one `command` that fails until it is done. -->"
)
_OPENER = re.compile(r"<!--|^[ \t]*+(?:```(?!.*`)|~~~)", re.M)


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


def without_hints(text: str) -> str:
    """Remove the comments that a new draft has for its editor. A person's own comments stay."""
    return text.replace(_MODELS_HINT, "not set").replace(f"{_STEPS_HINT}\n", "")


def draft_text(draft: Draft) -> str:
    title = inline(draft.title)
    check = code_span(draft.verify) if draft.verify.strip() else ""
    cells = ["1", title, ", ".join(map(code_span, draft.touches)), check, ""]
    row = " | ".join(cell.replace("|", "\\|") for cell in cells)
    return f"""\
# Plan: {title}

- **Value:** {inline(draft.value)}
- **Priority:** {inline(draft.priority)}
- **Preferred models:** {inline(draft.preferred) or _MODELS_HINT}
- **Depends on:** {inline(", ".join(draft.depends_on)) or "none"}

## Goal
{as_section(draft.goal) or title.lstrip("#`~ ")}

## Steps
{_STEPS_HINT}
| # | Task | Touches | Verify by | Route to |
|---|---|---|---|---|
| {row}|

## Done when
- {f"{check} passes." if check else "Every step's check passes."}
"""


def as_section(text: str) -> str:
    """Fit someone's markdown inside one section: lower its headings, and close what is open."""
    text = literal(text.replace("\r\n", "\n")).strip()
    outline = Outline(text)
    for heading in reversed(outline.headings):
        lowered = f"{'#' * min(heading.level + 2, 6)} {heading.text}"
        text = text[: heading.start] + lowered + text[heading.end - 1 :]
    # One that stayed open would be closed by a later line of the plan, and hide what is between.
    prose = Outline(text).prose[1:]
    for opener in reversed(list(_OPENER.finditer(prose))):
        text = f"{text[: opener.end() - 2]}\\{text[opener.end() - 2 :]}"
    return text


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
    return file_drafts(project, {slug: text}, private=private)[0]


def file_drafts(project: Project, texts: Mapping[str, str], *, private: bool) -> list[str]:
    """Save each text under its slug, unless any of the slugs is taken. Return their rels."""
    rels = [f"{DRAFTS}/{slug}{'.local' if private else ''}.md" for slug in texts]
    with locked_tree(project):
        refuse_foreign_layout(project)
        snapshot = Snapshot(project)
        for slug in texts:
            if taken := snapshot.rels(key_of(slug)):
                raise AnchorError(f"{taken[0]} already has the slug {slug}; choose another title")
        exclude_our_files(project.root)
        for rel, text in zip(rels, texts.values(), strict=True):
            create_file(os.path.join(project.plans, rel), text.encode(errors="replace"))
    update_spare_copies(project)
    return rels


def inline(text: str) -> str:
    """Fit text on one line of a plan."""
    return one_line(text).replace("<!--", "<\\!--")


def code_span(text: str) -> str:
    if "\n" in text.strip():
        raise AnchorError(f"a check or a path must fit on one line: {one_line(text)[:60]!r}")
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text.strip()}{padding}{ticks}"
