"""Keep a paste whole, whatever it holds.

Textual takes an escape sequence in a paste, and the text after it, for keys. A pasted log with
colours would be scrambled in a form, and would press keys on a page.
"""

import re
from collections.abc import Iterable

from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.drivers import linux_driver
from textual.message import Message

from anchor_tui.engine.text import literal


class WholePasteParser(XTermParser):
    _is_in_paste = False
    _seen = ""  # a paste so far, or else the last keys, since a mark may come in two reads

    def feed(self, data: str) -> Iterable[Message]:
        if not data:  # the end of input
            yield from super().feed(data)
        while data:
            mark = BRACKETED_PASTE_END if self._is_in_paste else BRACKETED_PASTE_START
            tail = self._seen[1 - len(mark) :]
            at = (tail + data).find(mark)
            cut = len(data) if at < 0 else at + len(mark) - len(tail)
            part, data = data[:cut], data[cut:]
            if not self._is_in_paste:
                self._seen = tail + part
                yield from super().feed(part)
            else:
                self._seen += part
                if at >= 0:
                    yield from super().feed(_as_text(self._seen.removesuffix(mark)) + mark)
            if at >= 0:
                self._is_in_paste, self._seen = not self._is_in_paste, ""


def keep_pastes_whole() -> None:
    """Call this before the app starts. Textual has no setting for its parser."""
    vars(linux_driver)["XTermParser"] = WholePasteParser


def _as_text(pasted: str) -> str:
    # tmux sends each LF as CR, so CRLF comes as two. A blank line then gives it away, with four.
    lengths = {len(run) for run in re.findall("\r+", pasted)}
    if "\n" not in pasted and 4 in lengths and not any(length % 2 for length in lengths):
        pasted = pasted.replace("\r\r", "\n")
    return literal(re.sub("\r\n?", "\n", pasted))
