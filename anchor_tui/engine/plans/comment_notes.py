"""How a reviewer's comments are written under `## Review notes`, and read from there.

Only a comment's first line is prose. Its code and its text are fenced, and so are never parsed.
"""

import contextlib
import json
import re
from typing import NamedTuple

from anchor_tui.engine.markdown import Outline, fenced

_OPENING, _BEFORE_TEXT = "Comment on", "The reviewer says:"
# For `Outline.prose`, in which a fenced block is only spaces.
_COMMENT = re.compile(
    rf'^{_OPENING} ("(?:[^"\\\n]|\\.)*+")(?:, lines? (\d{{1,9}})(?:-(\d{{1,9}}))?)?.*+'
    rf"\s*+(?:{_BEFORE_TEXT}\s*+)?",
    re.M,
)
_MARKUP = re.compile(r"[<>`]|(?<=TODO)\(")


class Place(NamedTuple):
    path: str
    first: int  # the first and last line, from 1; both 0 for the whole file
    last: int


class QuotedComment(NamedTuple):
    place: Place
    remark: str  # our own words about the lines, such as that they were removed
    code: str
    text: str

    def as_markdown(self, mark: str) -> str:
        """`mark` is the character to fence with."""
        path, first, last = self.place
        # JSON can spell any file name on one line, and without markdown's own characters.
        name = json.dumps(path, ensure_ascii=not path.isprintable())
        name = _MARKUP.sub(lambda found: f"\\u{ord(found[0]):04x}", name)
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        about = ", ".join(filter(None, [name, lines if first else "", self.remark]))
        quote = [fenced(self.code, "", mark), _BEFORE_TEXT] if self.code else []
        return "\n".join([f"{_OPENING} {about}:", *quote, fenced(self.text, "text", mark)])


def commented_places(notes: str) -> list[Place]:
    places = []
    for found in _find(notes):
        with contextlib.suppress(ValueError):  # A person has edited the name.
            first = int(found[2] or 0)
            places.append(Place(json.loads(found[1]), first, int(found[3] or first)))
    return places


def without_comments(notes: str) -> str:
    for found in reversed(_find(notes)):
        notes = f"{notes[: found.start() - 1]}\n{notes[found.end() - 1 :]}"
    return notes


def _find(notes: str) -> list[re.Match[str]]:
    """The offsets are one ahead of the text's."""
    return list(_COMMENT.finditer(Outline(notes).prose)) if _OPENING in notes else []
