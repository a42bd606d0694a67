"""Read the note with which a failed run parked a plan. It outlasts the run's own folder."""

import re
from typing import NamedTuple

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.edit import Splice
from anchor_tui.engine.plans.model import FAILED_RUN, Plan

_SEE_RUN = re.compile(r"(.*) \(see .*?(\d{8}-\d{6}-\d{6}-[^/]+)/\)")
_OUTSIDE_SCOPE = re.compile(
    r"(?:step \d+: )?(?:the handoff reaches )?outside the plan's scope: (.+?)(?: and \d+ more)?"
)
# Version 0.1.0 wrote no tag.
_NOTE = re.compile(
    r"\n- [\d-]{10} [\d:]{5} .{1,300}? moved this to blocked: "
    rf"(?:The run failed: .*|.* \[{FAILED_RUN}\]$)"
    r"(?:\n\n(?P<fence>`{3,}|~{3,})text\n(?P<output>(?s:.*?))\n(?P=fence)$)?",
    re.M,
)


class FailureNote(NamedTuple):
    cause: str
    run_id: str | None


def failure_note(plan: Plan) -> FailureNote:
    found = _SEE_RUN.fullmatch(plan.failure)
    return FailureNote(found[1], found[2]) if found else FailureNote(plan.failure, None)


def files_to_allow(plan: Plan) -> list[str]:
    """Return the files outside the scope that a model asked for, or failed by changing.

    Opens no file. A failure's note names only the first few.
    """
    if found := _OUTSIDE_SCOPE.fullmatch(failure_note(plan).cause):
        return list(filter(is_plain_name, found[1].split(", ")))
    return plan.files_asked_for


def is_plain_name(path: str) -> bool:
    """Return whether the name, once in a plan's scope, would stand for that one file."""
    from anchor_tui.engine.scope import is_inside, is_pattern, read_paths

    is_odd = is_pattern(path) or "`" in path or "{" in path or not path.isprintable()
    return not is_odd and is_inside(path) and read_paths(f"`{path}`") == [path]


def noted_output(text: str) -> str:
    """Return the end of the check's output, as the plan's last failure recorded it."""
    notes = _notes(text)
    return notes[-1]["output"] or "" if notes else ""


def without_earlier_failures(text: str) -> list[Splice]:
    """Return the edits that remove every failure's note but the last."""
    return [Splice(note.start(), note.end(), "") for note in reversed(_notes(text)[:-1])]


def _notes(text: str) -> list[re.Match[str]]:
    outline = Outline(text)  # Its offsets are one ahead of the text's.
    start, end = outline.span("progress") or (1, 1)
    notes = _NOTE.finditer(text, max(start - 2, 0), end)
    return [note for note in notes if outline.prose.startswith("\n- ", note.start() + 1)]
