"""What in a reply keeps its edits from being applied, whatever they are."""

import re
from itertools import pairwise

from anchor_tui.engine.fleet.messages import Reply
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.runs.edits.errors import EditError
from anchor_tui.engine.runs.replies.claims import has_footer, read_claim
from anchor_tui.engine.text import one_line

_BLOCKED_LINE = re.compile(r"^[ *_#>]*+(?:(?i:status)[*_:]++ [*_]*+)?BLOCKED\b.*", re.M)


def require_whole(reply: Reply) -> None:
    if reply.is_cut:
        raise EditError("The reply was cut off before its end. Send only the lines to change.")
    if not reply.text.strip():
        what = "only reasoning" if reply.reasoning else "nothing"
        raise EditError(f"The reply held {what}. Put the edits in the answer itself.")


def require_finished(text: str, task: str) -> None:
    """The footer gate, and the model's own word that it could not do the task."""
    prose = Outline(text).prose
    if line := _BLOCKED_LINE.search(prose):
        raise EditError(f"The reply says that it is blocked: {one_line(line[0])[:300]}")
    if not has_footer(text):
        raise EditError("The reply has no footer. End with `## Result` and `## How to verify`.")
    if read_claim(text) == "blocked" and read_claim(_without_echoes(text, task)) == "blocked":
        raise EditError(f"The reply says that it is blocked: {one_line(result_of(text))[:300]}")


def result_of(text: str) -> str:
    """What the reply says under `## Result`."""
    return Outline(text).section("result") or text.rpartition("## Result")[2].strip()


def _without_echoes(text: str, task: str) -> str:
    """ "Listed the blocked users" reports no trouble, when the task speaks of blocked users."""
    for first, second in set(pairwise(re.findall(r"\w+", task.lower())[:200])):
        if first not in ("not", "no", "is", "was", "am", "are", "to", "how"):
            text = re.sub(rf"\b{first} {second}\b", "it", text, flags=re.I)
    return text
