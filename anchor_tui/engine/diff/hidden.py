"""Name the characters that a terminal would obey or hide."""

import itertools
from collections.abc import Iterator

from anchor_tui.engine.text import has_hidden


def revealed(text: str) -> Iterator[tuple[str, bool]]:
    """Yield runs of the text, each with whether it is the names of hidden characters."""
    if not has_hidden(text):
        yield text, False
        return
    for is_hidden, run in itertools.groupby(text, has_hidden):
        yield "".join(map(_name if is_hidden else str, run)), is_hidden


def with_names(text: str) -> str:
    """Return one line with its hidden characters named. Tabs stay."""
    return "\t".join("".join(run for run, _ in revealed(part)) for part in text.split("\t"))


def _name(character: str) -> str:
    code = ord(character)
    if code < 0x20 or code == 0x7F:
        return f"^{chr(code ^ 0x40)}"
    is_stray_byte = 0xDC80 <= code <= 0xDCFF  # how Python keeps a byte that is not UTF-8
    return f"<0x{code - 0xDC00:02X}>" if is_stray_byte else f"<U+{code:04X}>"
