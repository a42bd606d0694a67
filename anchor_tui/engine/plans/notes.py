"""Adds a note to a plan, keeping every other byte."""

import re
import time

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.markdown import Outline, fenced
from anchor_tui.engine.plans.splice import Splice, append_to_section, splice_file
from anchor_tui.engine.text import literal

MAX_NOTE = 8000
MAX_TEXT = 3900  # so that a question and its answer fit in one note


def add_note(path: str, note: str, section: str = "Progress") -> None:
    """The first line becomes a dated bullet at the end of the section; the rest is fenced."""

    def choose(text: str) -> Splice:
        outline = Outline(text)
        # Backticks would end a fence that was left open, and hide all that stands between.
        mark = "~" if re.search(r"\n[ \t]*+```[^`\n]*+$", outline.prose, re.M) else "`"
        return append_to_section(text, outline.span(section.lower()), section, _format(note, mark))

    splice_file(path, choose)


def checked_text(text: str, what: str) -> str:
    """What a person typed for a note, which is refused sooner than cut short."""
    if not (text := literal(text).strip()):
        raise AnchorError(f"the {what} is empty")
    if len(text) > MAX_TEXT:
        raise AnchorError(f"the {what} is over {MAX_TEXT:,} characters; put the rest in the plan")
    return text


def _format(note: str, mark: str) -> str:
    """Nothing in the note can be read as a field, a heading, a step or a comment."""
    summary, _, detail = literal(note).strip()[:MAX_NOTE].partition("\n")
    summary = summary.replace("<!--", "<\\!--").replace("TODO(", "TODO\\(")
    bullet = f"- {time.strftime('%Y-%m-%d %H:%M')} {summary}"
    block = fenced(detail.strip("\n"), "text", mark)
    return f"{bullet}\n\n{block}" if detail.strip() else bullet
