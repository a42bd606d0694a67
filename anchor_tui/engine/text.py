"""Make text from plans, models and logs safe to show, and small helpers for messages."""

import re
from collections.abc import Collection

_CONTROLS = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours, cursor moves, clearing
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, clipboard, links
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"  # and direction overrides
)

# Python calls these printable, yet they leave no mark: fillers, joiners and variation selectors.
_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def literal(text: str) -> str:
    """Return the text without escape sequences or control characters; newlines and tabs stay."""
    return text if text.replace("\n", "").isprintable() else re.sub(_CONTROLS, "", text)


def one_line(text: str) -> str:
    joined = " ".join(text.split())
    return joined if joined.isprintable() else " ".join(literal(text).split())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def file_and_lines(path: str, first: int, last: int) -> str:
    """Return `FILE`, `FILE:LINE` or `FILE:FIRST-LAST`. Line 0 stands for the whole file."""
    return one_line(path) + (f":{first}" if first else "") + (f"-{last}" if last > first else "")


def list_paths(paths: Collection[str], most: int = 8) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(sorted(paths)[:most]) + more


def did_you_mean(word: str, choices: "list[str] | tuple[str, ...]") -> str:
    """Return a clause to end an error message with, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, choices, n=1, cutoff=0.7)
    return f" (did you mean {close[0]}?)" if close else ""


def has_hidden(text: str) -> bool:
    return not text.isprintable() or not (text.isascii() or _BLANK_LETTERS.search(text) is None)


def means_nothing(text: str) -> bool:
    """Return whether a text is empty, or is what people write in place of an empty answer."""
    return text.lower().strip("-–—*_`(). ") in ("", "none", "nothing", "n/a")


def fair_share(sizes: list[int], room: int) -> int:
    """Return the size to cut the largest to, so that all together fit in `room`."""
    share = room
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            break
        room -= size
    return share


def head_and_tail(text: str, most: int) -> str:
    """Shorten a text to about `most` characters by leaving out its middle, and say so."""
    if len(text) <= most:
        return text
    head, tail = text[: most // 3], text[len(text) - most * 2 // 3 :]
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    return f"{head}\n[… the middle is left out, to fit {most:,} characters …]\n{tail}"
