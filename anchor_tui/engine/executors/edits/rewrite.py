"""Apply one text edit to one file: match the quoted lines, keep the rest, refuse harm."""

import codecs
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from anchor_tui.engine.executors.edits.model import (
    LINE_END,
    USE_A_BLOCK,
    EditError,
    Hunk,
    Patch,
    Replace,
    Substitute,
    WholeFile,
    is_document,
)
from anchor_tui.engine.files import decode

_NEAREST_LINES = 20

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_ELLIPSIS = r"(?:\.\.\.|…)"
_THING = (
    r"(?:code|file|class|module|functions?|methods?|imports|lines|tests|contents?"
    r"|implementation|logic|document|sections?|config\w*)"
)
_SAME = r"(?:unchanged|(?:the )?same(?: as (?:before|above))?|as (?:before|is)|omitted|here)"
_ASIDE = re.compile(rf"(?:^|\s)(?:#|//|/\*|<!--|--|\{{/\*|;)|^[(\[]|^{_ELLIPSIS}(?!\w+\)?$)")
_PLACEHOLDER = re.compile(
    rf"{_ELLIPSIS}[ (]*(?:the )?(?:rest|existing|remaining|other|previous|unchanged|same|keep)"
    r"(?: [a-z]|[ )]*\.\.|\)?$)"
    rf"|^\W*(?:keep |your )?(?:the |all )?(?:(?:rest|remainder) of (?:the |your )?"
    rf"|(?:existing|remaining|other|previous|original|unchanged) )(?:\w+ ){{0,2}}{_THING}"
    rf"(?:\W+(?:\w+ ){{0,2}}{_SAME}\b.*|\W*{_ELLIPSIS}\W*)$"
    rf"|^\W*(?:keep (?:the )?existing|(?:the )?rest of (?:the )?|existing)\s*{_THING}\W*$"
    rf"|^\W*(?:the )?(?:rest|remainder|everything else)\W+(?:\w+ )?{_SAME}\W*$"
    r"|omitted for brevity",
    re.I,
)
_ONLY_DOTS = re.compile(rf"[#/*<!\[( -]*{_ELLIPSIS}[*/>\]) -]*")
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|abstract|final|async|unsafe) )*"
    r"(?:def|class|function\*?|fn|func(?: \([^)]*\))?|struct|enum|trait|interface|type|const)"
    r" +(\w+)"
    r"|\s+(?:async )?def (\w+)\((?:self|cls)\b"
    r"|([A-Z_][A-Z0-9_]+)(?::[^=]+)? = "
    r"|(?:\w+[ *]+)*(?!if\b|for\b|while\b|switch\b)(\w+) ?\([^;()]*\) ?\{"
)
_IMPORT = re.compile(r"(?:from \S+ )?import ")
_MARKER = re.compile(
    r"\s*(?:[<-]{5,} ?SEARCH|[>+]{5,} ?REPLACE|<{7} \w.*|@@ -\d.*@@.*|\*\*\* Begin Patch)\s*"
)
# These can be ordinary comments, so they count as placeholders only where lines were removed.
_STAND_IN = re.compile(
    rf"(?:(?:pass|{_ELLIPSIS}) *)?(?:#|//|/\*|<!--)\W*(?:(?:\w+ )?unchanged"
    r"|same as (?:before|above)"
    rf"|no changes?(?: \w+)?|omitted|truncated|snip|(?:previous|existing|original) {_THING})\W*",
    re.I,
)
_NUMBERED = re.compile(r" *(\d+)(?: ?[|:│→]|\t)")

_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_NO_WIDTH = re.compile("[\u00ad\u200b\u2060\ufeff]")
_MAX_DIVIDERS = 15
_LONGER_MARKERS = (
    "the block has several `=======` lines. Use one; if the others are part of the file,"
    " write all three markers nine characters long."
)


class NoMatch(EditError):
    pass


class LineSplice(NamedTuple):
    start: int
    stop: int
    lines: Sequence[str]


def locate(lines: Sequence[str], hunk: Hunk) -> LineSplice:
    """Find the one place where the hunk's old lines are, and indent the new lines to suit it."""
    comparisons: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip, _plain_spaces)
    for key in comparisons:
        starts = _occurrences(list(map(key, lines)), list(map(key, hunk.old)), hunk.start)
        if starts:
            start = _single(starts)
            found = lines[start : start + len(hunk.old)]
            return LineSplice(start, start + len(found), _fitted(hunk.old, found, hunk.new))
    return _ignoring_blank_lines(lines, hunk) or _within_a_line(lines, hunk)


def _plain_spaces(line: str) -> str:
    """A model cannot tell a no-break space from a plain one, or see one of no width."""
    return line.strip() if line.isascii() else _ODD_SPACE.sub(" ", _NO_WIDTH.sub("", line)).strip()


def _occurrences(lines: list[str], wanted: list[str], stated: int | None = None) -> list[int]:
    if stated is not None and stated >= 0 and lines[stated : stated + len(wanted)] == wanted:
        return [stated]
    text, needle = ("\n".join(["", *part, ""]) for part in (lines, wanted))
    starts: list[int] = []
    position = -1
    while len(starts) < 5 and (position := text.find(needle, position + 1)) >= 0:
        starts.append(text.count("\n", 0, position))
    return starts


def _single(starts: list[int]) -> int:
    if len(starts) > 1:
        numbers = ", ".join(str(start + 1) for start in starts)
        raise EditError(
            f"the old lines match in several places (lines {numbers}).",
            "Add neighbouring lines until they match in only one.",
        )
    return starts[0]


def _ignoring_blank_lines(lines: Sequence[str], hunk: Hunk) -> LineSplice | None:
    filled = [at for at, line in enumerate(lines) if line.strip()]
    wanted = [at for at, line in enumerate(hunk.old) if line.strip()]
    old = [hunk.old[at] for at in wanted]
    starts = _occurrences([lines[at].strip() for at in filled], [line.strip() for line in old])
    if not old or not starts:
        return None
    start = _single([filled[at] for at in starts])
    places = filled[starts[0] : starts[0] + len(old)]
    # The blank lines around the old text were not matched, so those around the new text go too.
    new = deque(hunk.new)
    for blanks, end in ((wanted[0], 0), (len(hunk.old) - 1 - wanted[-1], -1)):
        for _ in range(blanks):
            if new and not new[end].strip():
                del new[end]
    return LineSplice(start, places[-1] + 1, _fitted(old, [lines[at] for at in places], list(new)))


def _within_a_line(lines: Sequence[str], hunk: Hunk) -> LineSplice:
    if len(hunk.old) == len(hunk.new) == 1 and (part := hunk.old[0].strip()):
        whole_words = re.compile(rf"(?<![\w.]){re.escape(part)}(?![\w.(\[])")
        every = ((at, m) for at, line in enumerate(lines) for m in whole_words.finditer(line))
        if found := list(islice(every, 5)):
            at, match = _single([at for at, _ in found]), found[0][1]
            before, after = lines[at][: match.start()], lines[at][match.end() :]
            new = hunk.new[0].strip()
            # New text that repeats the rest of the line is meant for the whole of it.
            if not any(rest.strip() and rest.strip() in new for rest in (before, after)):
                return LineSplice(at, at + 1, [before + new + after])
    raise NoMatch("the old lines are not in the file. Copy them from it exactly.")


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _fitted(old: Sequence[str], found: Sequence[str], new: Sequence[str]) -> Sequence[str]:
    """Return the new lines, with the file's own whitespace where the model's differs."""
    if list(old) == list(found):
        return new
    originals: defaultdict[str, deque[str]] = defaultdict(deque)
    for quoted, real in zip(old, found, strict=True):
        originals[quoted].append(real)
    pairs = [(_indent(a), _indent(b)) for a, b in zip(old, found, strict=True) if a.strip()]
    first = next((_indent(line) for line in new if line.strip()), "")
    if pairs and first == pairs[0][1] != pairs[0][0]:
        return new  # only the old lines were misquoted
    reindent = _reindenter(pairs)
    return [
        originals[line].popleft()
        if originals[line]
        else line.strip() and reindent(_indent(line)) + line.lstrip()
        for line in new
    ]


def _reindenter(pairs: list[tuple[str, str]]) -> Callable[[str], str]:
    """Return a function from the model's indentation to the file's, shifted, scaled or both."""
    if all(quoted == real for quoted, real in pairs):
        return str
    levels = dict(pairs)
    (low, real_low), (high, real_high) = min(pairs), max(pairs)
    if len(high) != len(low):
        scale = Fraction(len(real_high) - len(real_low), len(high) - len(low))
    else:
        tabs_differ = ("\t" in low) != ("\t" in real_low)
        scale = Fraction(len(real_low), len(low)) if tabs_differ and low else Fraction(1)
    unit = real_high[:1] or high[:1]

    def width(indent: str) -> Fraction:
        return len(real_low) + (len(indent) - len(low)) * scale

    consistent = len(levels) == len(set(pairs))
    regular = consistent and scale > 0 and all(width(a) == len(b) for a, b in levels.items())

    def reindent(indent: str) -> str:
        if consistent and indent in levels:
            return levels[indent]
        # With no quoted indentation to compare, spaces cannot be turned into tabs.
        comparable = high or set(indent) <= {unit}
        if regular and comparable and width(indent) >= 0 and width(indent).denominator == 1:
            return unit * int(width(indent))
        raise NoMatch("the old lines are indented differently in the file. Copy them exactly.")

    return reindent


def nearest(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Return the real lines most like those wanted, for the model to copy; empty if none are."""
    places = defaultdict(list)
    for at, line in enumerate(lines):
        places[line.strip()[:200]].append(at)
    wanted = [line.strip()[:200] for line in wanted[:_NEAREST_LINES]]
    votes: Counter[int] = Counter()
    for offset, line in islice(((at, line) for at, line in enumerate(wanted) if line), 5):
        for like in [line] if line in places else _similar(line, list(places)):
            for at in places[like]:
                votes[at - offset] += 1 + (len(places[like]) == 1)
    if not votes:
        return ""
    start = votes.most_common(1)[0][0]
    first, stop = max(start - 2, 0), start + len(wanted) + 2
    quoted = "\n".join(line[:500] for line in lines[first:stop])
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", quoted)))
    block = f"{fence}\n{quoted}\n{fence}"
    return f"The nearest lines, from line {first + 1}:\n{block}{_unusual(quoted, wanted)}"


def _unusual(quoted: str, wanted: Sequence[str]) -> str:
    """Name the characters beyond ASCII that only one text has, since they may look alike."""
    differing = sorted(c for c in set(quoted) ^ set("".join(wanted)) if not c.isascii())[:5]
    owners = ((c, "the file" if c in quoted else "yours") for c in differing)
    return "".join(f"\nU+{ord(c):04X} {unicodedata.name(c, '')} is only in {o}." for c, o in owners)


def _similar(line: str, candidates: list[str]) -> list[str]:
    # Comparing characters is slow, so shared words pick a short list first.
    words = set(re.findall(r"\w+", line))
    candidates.sort(key=lambda other: -len(words.intersection(re.findall(r"\w+", other))))
    return get_close_matches(line, candidates[:50], n=1, cutoff=0.5)


class TextFile:
    def __init__(self, data: bytes, path: str) -> None:
        text, self._encoding = decode(data, path)
        self._mark = next(filter(data.startswith, _MARKS), b"")
        parts = LINE_END.split(text)
        self.lines, self._ends = parts[::2], parts[1::2]
        self._usual_end = Counter(self._ends or ["\n"]).most_common(1)[0][0]
        self.final_newline = not self.lines[-1]
        if self.final_newline:
            self.lines.pop()
        else:
            self._ends.append(self._usual_end)

    def splice(self, change: LineSplice) -> None:
        span = slice(change.start, change.stop)
        # In a file with mixed line ends, a line that stays keeps its own.
        ends: defaultdict[str, deque[str]] = defaultdict(deque)
        for line, end in zip(self.lines[span], self._ends[span], strict=True):
            ends[line].append(end)
        self._ends[span] = [
            ends[line].popleft() if ends[line] else self._usual_end for line in change.lines
        ]
        self.lines[span] = change.lines

    def encode(self) -> bytes:
        ends = self._ends if self.final_newline else [*self._ends[:-1], ""]
        text = "".join(map(str.__add__, self.lines, ends))
        return self._mark + text.encode(self._encoding, errors="replace")


def refuse_placeholders(old: Sequence[str], new: Sequence[str]) -> None:
    known = {line.strip() for line in old}
    written = sum(not _STAND_IN.fullmatch(line.strip()[:200]) for line in new)
    for line in map(str.strip, new):
        if line in known or len(line) > 200:
            continue
        aside = _ASIDE.search(line)
        stands_for_lines = len(new) < len(old) and _ONLY_DOTS.fullmatch(line)
        stands_for_lines = stands_for_lines or (written < len(old) and _STAND_IN.fullmatch(line))
        if stands_for_lines or (aside and _PLACEHOLDER.search(line[aside.start() :])):
            raise EditError(
                f"`{line}` is a placeholder, and would replace real code.",
                f"Write every line out, or {USE_A_BLOCK}.",
            )


def refuse_harmful_rewrite(path: str, old: Sequence[str], new: Sequence[str], quote: bool) -> None:
    refuse_placeholders(old, new)
    before, after = (sum(1 for line in lines if line.strip()) for lines in (old, new))
    if before and not is_document(path) and _has_markers(new) and not _has_markers(old):
        raise EditError(
            "the fence mixes code with edit markers.", f"Either drop them or {USE_A_BLOCK}."
        )
    if before and _is_listing(new) and not _is_listing(old):
        raise EditError("the fence has line numbers.", "Send the file's own text, without them.")
    if _is_diff_of(old, new):
        raise EditError("the fence holds a diff.", f"Send the complete file, or {USE_A_BLOCK}.")
    defined = _definitions(path, old)
    imported = _words([line for line in new if _IMPORT.match(line)])
    if dropped := sorted(defined - _definitions(path, new) - imported):
        names = ", ".join(dropped[:8]) if quote else "some of its definitions"
        raise EditError(
            f"the new version drops {names}.",
            f"Send the complete file, or {USE_A_BLOCK}; only such a block can delete or "
            "rename a definition.",
        )
    least = 0.5 if before >= 20 else 0.25 if before >= 8 and not defined else 0.01
    if after < before * least:
        raise EditError(
            f"the new version has {after} of the file's {before} lines.",
            f"Send the complete file, or {USE_A_BLOCK}.",
        )


def is_new_version(path: str, old: Sequence[str], new: Sequence[str]) -> bool:
    """Return whether unlabelled lines are this whole file, and not a sample or excerpt."""
    if len(new) < (len(old) - 10) / 2:
        return False
    old_words, new_words = _words(old), _words(new)
    shared = len(old_words & new_words)
    if defined := _definitions(path, old):
        kept = len(old) <= 10 or shared >= 0.6 * len(old_words)
        imports = _words([line for line in old if _IMPORT.match(line)]) - {"from", "import", "as"}
        lost_imports = imports & new_words and not any(map(_IMPORT.match, new))
        return kept and not lost_imports and defined <= _definitions(path, new)
    return 0 < len(old) * 0.8 <= len(new) and shared >= 0.5 * max(len(old_words), len(new_words), 1)


def _is_listing(lines: Sequence[str]) -> bool:
    numbers = [int(m[1]) if (m := _NUMBERED.match(line[:12])) else 0 for line in lines]
    return len(lines) > 1 and numbers == list(range(1, len(lines) + 1))


def _is_diff_of(old: Sequence[str], new: Sequence[str]) -> bool:
    known = set(old)
    fresh = [line for line in new if line not in known and line[1:].strip()]
    removes = any(line[0] == "-" and line[1:] in known for line in fresh)
    return removes and any(line[0] == "+" for line in fresh)


def _has_markers(lines: Sequence[str]) -> bool:
    return any(_MARKER.fullmatch(line[:200]) for line in lines)


def _definitions(path: str, lines: Sequence[str]) -> set[str]:
    matches = () if is_document(path) else (_DEFINITION.match(line[:300]) for line in lines)
    return {match[match.lastindex or 0] for match in matches if match}


def _words(lines: Sequence[str]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(lines)))


def rewrite(document: TextFile, edit: WholeFile | Replace | Patch | Substitute) -> None:
    quote = edit.path in edit.shown_paths
    if isinstance(edit, Substitute):
        _substitute(document, edit, quote)
        return
    if isinstance(edit, WholeFile):
        refuse_harmful_rewrite(edit.path, document.lines, edit.lines, quote)
        if not document.lines:
            document.final_newline = edit.final_newline
        document.splice(LineSplice(0, len(document.lines), edit.lines))
        return
    hunks = edit.hunks if isinstance(edit, Patch) else (_divide(document, edit),)
    length = len(document.lines)
    for hunk in hunks:
        if hunk.start is not None:
            hunk = replace(hunk, start=hunk.start + len(document.lines) - length)
        _apply(document, hunk, quote)


def _substitute(document: TextFile, edit: Substitute, quote: bool) -> None:
    """Replace text that occurs exactly once, or else match it as a block's lines are."""
    old, new = (LINE_END.sub("\n", text) for text in (edit.old, edit.new))
    text = "".join(f"{line}\n" for line in document.lines)
    found = [match.start() for match in islice(re.finditer(re.escape(old), text), 5)] if old else []
    # Text that starts inside a line's indentation was misquoted, and its other lines need shifting.
    before = text[text.rfind("\n", 0, found[0]) + 1 : found[0]] if found else ""
    is_shifted = before.isspace() and old[0] in " \t" and len(found) == 1
    if not found or is_shifted:
        old_lines, new_lines = (t.removesuffix("\n").split("\n") if t else [] for t in (old, new))
        _apply(document, Hunk(tuple(old_lines), tuple(new_lines)), quote)
        return
    first = _single([text.count("\n", 0, start) for start in found])
    stop = min(first + old.count("\n") + 1, len(document.lines))
    part = "".join(f"{line}\n" for line in document.lines[first:stop])
    changed = part[: len(before)] + new + part[len(before) + len(old) :]
    lines = changed.removesuffix("\n").split("\n") if changed else []
    refuse_placeholders(document.lines[first:stop], lines)
    document.splice(LineSplice(first, stop, lines))


def _apply(document: TextFile, hunk: Hunk, quote: bool) -> None:
    refuse_placeholders(hunk.old, hunk.new)
    lines = document.lines
    if hunk.old == hunk.new and hunk.final_newline is None:
        return
    if not lines and not any(hunk.old):
        splice = LineSplice(0, 0, hunk.new)
    elif not hunk.old and hunk.start == len(lines):
        splice = LineSplice(len(lines), len(lines), hunk.new)
    elif not hunk.old:
        raise EditError(
            "no old lines say where the new ones go.", "Include the lines next to them."
        )
    else:
        try:
            splice = locate(lines, hunk)
        except NoMatch as error:
            first = next((line.strip()[:80] for line in hunk.old if line.strip()), "")
            real = nearest(lines, hunk.old) if quote else ""
            raise EditError(f"{error} Yours start with `{first}`.\n{real}".rstrip()) from None
    if hunk.final_newline is not None and splice.stop == len(lines):
        document.final_newline = hunk.final_newline
    document.splice(splice)


def _divide(document: TextFile, block: Replace) -> Hunk:
    """Split a block into old and new lines.

    If several look like the divider, use the file to choose.
    """
    if len(block.dividers) > _MAX_DIVIDERS:
        raise EditError(_LONGER_MARKERS)
    hunks = [Hunk(block.lines[:at], block.lines[at + 1 :]) for at in block.dividers]
    if len(hunks) == 1:
        return hunks[0]
    divider = block.lines[block.dividers[0]]
    if divider in document.lines or is_document(block.path):
        for hunk in reversed(hunks):
            try:
                stop = locate(document.lines, hunk).stop if hunk.old else 0
            except NoMatch:
                continue
            # If the file goes on with such a line, the old lines did too, and were misquoted.
            if document.lines[stop : stop + 1] != [divider] or hunk is hunks[-1]:
                return hunk
            break
    raise EditError(_LONGER_MARKERS)
