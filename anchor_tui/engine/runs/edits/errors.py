"""Why a reply's edits were refused."""

import re

from anchor_tui.engine.errors import AnchorError

USE_A_BLOCK = "send a SEARCH/REPLACE block for just the lines that change"
UNCHANGED = "The edits left every file as it was. Make the change that is asked."
_ADVICE = re.compile(
    r"(?<=\.) (?:Add|Edit|Either|End|Give|Include|Make|Put|Send|Start|To create|Write)\b[^`]*"
    r"(?:`[^`]*`[^`]*)*\.$"
)


class EditError(AnchorError):
    """The message tells the model what to mend. Nothing has been changed."""


def without_advice(failure: str) -> str:
    """For a person: what went wrong, without what the model was told to do about it."""
    return _ADVICE.sub("", failure)
