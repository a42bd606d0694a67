"""Separate a model's reasoning from its answer, where the server has left the two in one text."""

import re
from collections.abc import Callable

_CLOSER_OF = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought")},
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma 4
}
_TAGS = (*_CLOSER_OF, *_CLOSER_OF.values())
_LONGEST_TAG = max(map(len, _TAGS))
_TAG_OR_NEWLINE = re.compile(f"({'|'.join(map(re.escape, _TAGS))}|\n)")
_CLOSE = "</think>"  # the one whose opening tag a chat template may write
# gpt-oss writes each part of its reply as a message on a channel.
_ANALYSIS = re.compile(
    r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>(.*?)"
    r"(?:<\|end\|>|(?=<\|start\|>|<\|channel\|>)|\Z)",
    re.S,
)
_ANSWER = re.compile(r"(?:<\|start\|>assistant)?<\|channel\|>(?:final|commentary)<\|message\|>")
_END_OF_ANSWER = re.compile(r"<\|(?:end|return)\|>(?=\s*(?:<\||\Z))")

_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_OPENING_QUOTE = re.compile(r"""[\s(\[{=,]?["']""")
_LINE_START = 200


class ThinkSplitter:
    """Splits streamed text into reasoning and answer at think tags.

    A tag in code or quotes stays as text.
    """

    def __init__(self, on_delta: Callable[[str, bool], None]) -> None:
        self._on_delta = on_delta
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._held = ""  # may be the start of a tag
        self._awaited = ""  # the tag that ends the reasoning under way
        self._skip_space = True
        self._code = CodeTracker()

    def add_reasoning(self, piece: str) -> None:
        if piece:
            self._reasoning.append(piece)
            self._on_delta(piece, True)

    def add_content(self, piece: str) -> None:
        content, self._held = self._held + piece, ""
        start = max(content.rfind(mark, -_LONGEST_TAG) for mark in "<[")
        tail = content[start:]
        if start >= 0 and tail not in _TAGS and any(tag.startswith(tail) for tag in _TAGS):
            content, self._held = content[:start], tail
        for part in _TAG_OR_NEWLINE.split(content):
            self._take(part)

    def finish(self) -> tuple[str, str]:
        """Return the answer and the reasoning."""
        self._take(self._held)
        text, reasoning = "".join(self._text), "".join(self._reasoning)
        before, tag, after = text.partition(_CLOSE)
        # The tag was taken for code, but the fence that it stood in never closed: a draft's.
        if tag and not reasoning and _leaves_fence_open(text) and not _leaves_fence_open(after):
            text, reasoning = after, before
        text, analysis = _without_channels(text)
        return text.strip(), (reasoning + analysis).strip()

    def _take(self, part: str) -> None:
        if self._awaited and part == self._awaited:
            self._awaited, self._skip_space = "", True
        elif self._awaited:
            self.add_reasoning(part)
        elif part in _CLOSER_OF and not self._code.inside:
            self._awaited = _CLOSER_OF[part]
        elif part == _CLOSE and not self._code.inside and not (self._reasoning and self._text):
            # The chat template opened the tag, so everything so far was reasoning.
            self._reasoning += self._text
            self._text, self._skip_space, self._code = [], True, CodeTracker()
        elif part := part.lstrip() if self._skip_space else part:
            self._skip_space = False
            self._code.add(part)
            self._text.append(part)
            self._on_delta(part, False)


def _leaves_fence_open(text: str) -> bool:
    return CodeTracker().add_text(f"{text}\n").has_open_fence


def _without_channels(text: str) -> tuple[str, str]:
    """Return the answer and the analysis of a text in gpt-oss's own format."""
    start, answer = text.startswith(("<|channel|>", "<|start|>")), _ANSWER.search(text)
    if not start and not (answer and not CodeTracker().add_text(text[: answer.start()]).inside):
        return text, ""
    if answer:
        return _END_OF_ANSWER.sub("", text[answer.end() :]), _ANALYSIS.sub(
            r"\1", text[: answer.start()]
        )
    return _ANALYSIS.sub("", text), "\n".join(_ANALYSIS.findall(text))


class CodeTracker:
    """Tracks whether the text so far ends inside a fence, edit block, diff or quotation."""

    def __init__(self) -> None:
        self._line = ""
        self._last = ""
        self._fences: list[str] = []
        self._in_block = False
        self._in_hunk = False

    @property
    def inside(self) -> bool:
        quoted = bool(_OPENING_QUOTE.fullmatch(self._last))
        quoted = quoted or (self._line.count("`") % 2 == 1 and "```" not in self._line)
        in_diff = self._in_hunk and self._line.startswith((" ", "+", "-"))
        fenced = self._fences and self._line.strip() != self._fences[0]
        return bool(fenced or self._in_block or in_diff or quoted)

    @property
    def has_open_fence(self) -> bool:
        return bool(self._fences)

    def add_text(self, text: str) -> "CodeTracker":
        for part in re.split("(\n)", text):
            self.add(part)
        return self

    def add(self, part: str) -> None:
        self._last = (self._last + part)[-2:]
        if part != "\n":
            self._line = (self._line + part)[:_LINE_START]
            return
        line, self._line = self._line.strip(), ""
        self._in_hunk = self._in_hunk or line.startswith("@@")
        if line.startswith(("<<<<<", ">>>>>")) and line.endswith(("SEARCH", "REPLACE")):
            self._in_block = line.endswith("SEARCH")
        elif (fence := _FENCE.match(line)) and not self._in_block:
            if self._fences and line == fence[0] and line.startswith(self._fences[-1]):
                self._fences.pop()
            elif not self._fences or fence[0].startswith(self._fences[-1]):
                self._fences.append(fence[0])
