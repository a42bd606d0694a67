"""Handoffs: a model that runs out of context describes what is left, and a fresh call continues."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.text import means_nothing

_HEADINGS = ("Remaining", "Done", "Decisions made", "Files touched", "Open concerns")
_BULLET = re.compile(r"^[ \t]*+[-*+][ \t]++(?:\[[ xX]\][ \t]*+)?(\S.*)", re.M)
_FIELD = re.compile(r"[*_]*+(goal|files in scope|verify by|notes)[*_]*+:(?:\*\*|__)?(.*)", re.I)
_PATH = re.compile(r"`([^`]++)`|([^\s,`]++)")

FORM = (
    "the headings ## Done, ## Remaining, ## Decisions made, ## Files touched and ## Open concerns. "
    "Under Remaining give each item a ### title and the bullets Goal:, Files in scope: and "
    "Verify by:"
)
BUDGET_NOTICE = (
    "BUDGET NOTICE: little room is left. If you cannot finish, make the edits that are ready and "
    f"then, in place of the closing message, write a handoff with {FORM}"
)


@dataclass(frozen=True, slots=True)
class RemainingItem:
    title: str
    goal: str
    files: tuple[str, ...]
    verify: str  # a model wrote it, so it is shown and never run
    notes: str


@dataclass(frozen=True, slots=True)
class Handoff:
    remaining: tuple[RemainingItem, ...]
    done: tuple[str, ...]
    decisions: tuple[str, ...]
    files: tuple[str, ...]
    concerns: tuple[str, ...]

    @property
    def remaining_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for item in self.remaining for path in item.files))


def read_handoff(text: str) -> Handoff | None:
    """None if the text is not meant as one. Raises EditError if it is, but is incomplete."""
    outline = Outline(text.replace("\r\n", "\n"))
    missing = [name for name in _HEADINGS if name.lower() not in outline.names]
    if "Remaining" in missing or len(missing) > 2:
        return None
    if missing:
        raise EditError(f"The handoff has no `## {missing[0]}`.", f"Write {FORM}.")
    return Handoff(
        remaining=_items(outline),
        done=_bullets(outline, "done"),
        decisions=_bullets(outline, "decisions made"),
        files=_bullets(outline, "files touched"),
        concerns=_bullets(outline, "open concerns"),
    )


def unplanned_handoff(changed: Iterable[str]) -> Handoff:
    """Return the handoff for a model whose context filled before it wrote one."""
    rest = RemainingItem("Finish the task", "", (), "", "the last context filled up midway")
    return Handoff((rest,), done=(), decisions=(), files=tuple(changed), concerns=())


def merged(handoffs: list[Handoff]) -> Handoff:
    """Combine the handoffs' lists without repeats, keeping only the newest Remaining."""

    def joined(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(line for lines in lists for line in lines))

    return Handoff(
        remaining=handoffs[-1].remaining,
        done=joined(handoff.done for handoff in handoffs),
        decisions=joined(handoff.decisions for handoff in handoffs),
        files=joined(handoff.files for handoff in handoffs),
        concerns=joined(handoff.concerns for handoff in handoffs),
    )


def continuation(task: str, handoffs: list[Handoff]) -> str:
    """Return the task as the next window sees it."""
    whole = merged(handoffs)
    parts = {
        "Done, do not redo": whole.done,
        "Decided, do not reverse": whole.decisions,
        "Files touched": whole.files,
        "Open concerns": whole.concerns,
        "Remaining, do this now": tuple(map(_describe, whole.remaining)),
    }
    sections = ("\n- ".join([f"{title}:", *lines]) for title, lines in parts.items() if lines)
    return "\n".join([f"CONTINUATION (window {len(handoffs) + 1})", task, *sections])


def _describe(item: RemainingItem) -> str:
    fields = {"Files": ", ".join(item.files), "Verify by": item.verify, "Notes": item.notes}
    details = (f"{name}: {value}" for name, value in fields.items() if value)
    return "; ".join(filter(None, [item.title, item.goal, *details]))


def _bullets(outline: Outline, heading: str) -> tuple[str, ...]:
    start, end = outline.span(heading) or (0, 0)
    lines = (line.strip() for line in _BULLET.findall(outline.prose[start:end]))
    return tuple(line for line in lines if not means_nothing(line))


def _items(outline: Outline) -> tuple[RemainingItem, ...]:
    start, end = outline.span("remaining") or (0, 0)
    titles = [h for h in outline.headings if h.level == 3 and start <= h.start < end]
    if not titles:
        raise EditError("The handoff lists nothing under `## Remaining`.", f"Write {FORM}.")
    ends = [*(title.start for title in titles[1:]), end]
    return tuple(
        _item(title.text, outline.prose[title.end : stop])
        for title, stop in zip(titles, ends, strict=True)
    )


def _item(title: str, body: str) -> RemainingItem:
    matches = filter(None, map(_FIELD.match, _BULLET.findall(body)))
    fields = {match[1].lower(): match[2].strip() for match in matches}
    if means_nothing(fields.get("verify by", "")):
        raise EditError(f"The remaining item {title[:80]!r} needs a `- Verify by:` bullet.")
    listed = re.sub(r"\s\([^()]*\)", "", fields.get("files in scope", ""))
    paths = (quoted or bare for quoted, bare in _PATH.findall(listed))
    files = tuple(path for path in paths if not means_nothing(path) and path.lower() != "and")
    return RemainingItem(
        title, fields.get("goal", ""), files, fields["verify by"], fields.get("notes", "")
    )
