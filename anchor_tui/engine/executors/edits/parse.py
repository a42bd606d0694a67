"""Find the edits in a reply: whole files, SEARCH/REPLACE blocks and unified diffs.

A diff's line counts are ignored, and its line numbers only break ties.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from anchor_tui.engine.executors.edits.model import (
    LINE_END,
    Delete,
    Edit,
    EditError,
    Hunk,
    Lines,
    Patch,
    Rename,
    Replace,
    SetMode,
    WholeFile,
    announced_path,
    bare_path,
    is_document,
    labelled_path,
    mentioned_paths,
    tidy,
)

_NOTHING = "/dev/null"
_RANGES = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))?")
_GIT_HEADER = re.compile(
    r"(index|similarity index|dissimilarity index|old mode|new mode|new file mode"
    r"|deleted file mode|rename from|rename to|copy from|copy to|Binary files|GIT binary) (.*)"
)

MAX_EDITS = 500

_FENCE = re.compile(r"([ \t]*+)(`{3,}+(?!.*`)|~{3,}+)(.*)")
_SEARCH = re.compile(r"([ \t]*+)(<{5,}+|-{7}(?= SEARCH)) ?(?:SEARCH|search|ORIGINAL)>?\s*")
_REPLACE = re.compile(r"([ \t]*+)(>{5,}+|\+{7}(?= REPLACE)) ?(?:REPLACE|replace|UPDATED)\s*")
_BARE_CLOSER = re.compile(r"[ \t]*+>{7}\s*")
_LINE_HINT = re.compile(r":start_line: ?\d+\s*")
_DIVIDER = re.compile(r"={5,}")
_BEGIN_PATCH, _END_PATCH = "*** Begin Patch", "*** End Patch"
_TERMINAL_TAGS = ("sh", "bash", "shell", "zsh", "console", "output")
_LONGER_FENCE = "If the file has ``` lines of its own, put it in a fence of four backticks."


def envelope_as_diff(lines: Sequence[str]) -> list[str]:
    """Return what stands between `*** Begin Patch` and `*** End Patch`, as a unified diff."""
    diff: list[str] = []
    for line in lines:
        if header := re.fullmatch(r"\*\*\* (Add|Update|Delete) File: (.+)", line):
            old = _NOTHING if header[1] == "Add" else f"a/{header[2]}"
            new = _NOTHING if header[1] == "Delete" else f"b/{header[2]}"
            diff += [f"--- {old}", f"+++ {new}", "@@"]
        elif line.startswith("*** Move to: "):
            raise EditError("Rename a file with a diff that has `rename from` and `rename to`.")
        elif line != "*** End of File":
            diff.append(line)
    return diff


def starts_diff(lines: Sequence[str], at: int) -> bool:
    return lines[at].startswith(("diff --git ", "@@ -", "@@ ...", "@@ @@")) or _names(lines, at)


def _names(lines: Sequence[str], at: int) -> bool:
    return lines[at].startswith("--- ") and "".join(lines[at + 1 : at + 2]).startswith("+++ ")


def unfenced_end(lines: Sequence[str], start: int) -> int:
    """Return where a diff with no fence around it gives way to prose."""
    end = start + 1
    in_prose = False
    for at in range(end, len(lines)):
        line = lines[at]
        if line.startswith(("```", "~~~", "<<<<<", "## ", "File: ")):
            break
        if not line and in_prose:
            break
        # Prose has bullets too, but a context line that lost its space has additions after it.
        starts = ("+", "@@") if in_prose else (" ", "+", "-", "@@", "\\")
        if line.startswith(starts) or starts_diff(lines, at) or _GIT_HEADER.match(line):
            end, in_prose = at + 1, False
        elif line:
            in_prose = in_prose or not lines[at - 1]
    return end


@dataclass
class _Section:
    old: str | None = None
    new: str | None = None
    named: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    hunks: list[Hunk] = field(default_factory=list)


def parse_diff(lines: Sequence[str], path: str | None, shown: Lines) -> Iterator[Edit]:
    """Parse a unified diff. `path` is used for hunks that have no file header."""
    sections = [_Section(path, path, named=True)]
    at = 0
    while at < len(lines):
        line, section = lines[at], sections[-1]
        if line.startswith("diff --git "):
            pair = line.removeprefix("diff --git ")
            name = _path(pair[len(pair) // 2 + 1 :], "b/", shown)  # the same name, twice
            sections.append(_Section(name, name))
        elif _names(lines, at):
            if section.named or section.hunks or not _is_same_file(section, lines[at + 1], shown):
                sections.append(section := _Section())
            section.old, section.new = (
                _path(line[4:], "a/", shown),
                _path(lines[at + 1][4:], "b/", shown),
            )
            section.named = True
            at += 1
        elif header := _GIT_HEADER.match(line):
            section.headers[header[1]] = header[2]
        elif line.startswith(("@@", " ", "+", "-")) or (line and _is_headless(lines, at)):
            hunk, at = _read_hunk(lines, at)
            section.hunks.append(hunk)
            continue
        at += 1
    for section in sections:
        if section.hunks or section.headers or section.new == _NOTHING:
            yield from _edits(section, shown)


def _is_same_file(section: _Section, new_line: str, shown: Lines) -> bool:
    renamed = section.headers.get("rename to")
    expected = _path(renamed, "", shown) if renamed else section.new
    deleted = "deleted file mode" in section.headers
    return _path(new_line[4:], "b/", shown) == (_NOTHING if deleted else expected)


def _is_headless(lines: Sequence[str], at: int) -> bool:
    """Return whether lines are a diff with no `@@` line, which begins with context."""
    return at == 0 and not any(starts_diff(lines, later) for later in range(len(lines)))


def _path(text: str, prefix: str, shown: Lines) -> str:
    text = text.partition("\t")[0].strip()
    if re.fullmatch(r'"([^"\\]|\\[0-3][0-7]{2}|\\["\\tn])*"', text):
        text = codecs.decode(text[1:-1].encode(), "unicode_escape")
        text = text.encode("latin-1").decode(errors="replace")
    text = re.sub(r" \d{4}-\d\d-\d\d \d\d:.*| \(\w+\)$", "", text)
    path = tidy(text)
    return path if path in shown else tidy(text.removeprefix(prefix))


def _read_hunk(lines: Sequence[str], at: int) -> tuple[Hunk, int]:
    ranges = _RANGES.match(lines[at])
    counts = (int(ranges[2] or 1), int(ranges[3] or 1)) if ranges else (0, 0)
    at += lines[at].startswith("@@")
    old: list[str] = []
    new: list[str] = []
    unended = ""  # the signs of the lines that have no newline
    while at < len(lines) and not lines[at].startswith(("@@", "diff --git ")):
        # Removing `-- a` and adding `++ b` looks like a file header.
        if _names(lines, at) and not _inside_hunk(
            lines, at, counts[0] - len(old), counts[1] - len(new)
        ):
            break
        sign, text = lines[at][:1], lines[at][1:]
        if lines[at].startswith("\\ "):
            unended += lines[at - 1][:1]
        else:
            text = text if sign in " +-" else lines[at]
            if sign != "+":
                old.append(text)
            if sign != "-":
                new.append(text)
        at += 1
    end = at
    while old and new and not lines[(end := end - 1)]:
        del old[-1], new[-1]
    start = int(ranges[1]) - bool(old) if ranges else None
    final_newline = unended == "-" if unended else None
    return Hunk(tuple(old), tuple(new), start, final_newline), at


def _inside_hunk(lines: Sequence[str], at: int, old_left: int, new_left: int) -> bool:
    before_a_hunk = "".join(lines[at + 2 : at + 3]).startswith("@@")
    is_header = (
        lines[at].startswith(("--- a/", f"--- {_NOTHING}")) or lines[at][4:] == lines[at + 1][4:]
    )
    return not is_header and (not before_a_hunk or old_left == new_left == 1)


def _edits(section: _Section, shown: Lines) -> Iterator[Edit]:
    headers, old, new = section.headers, section.old, section.new
    if old is None or new is None:
        raise EditError("A diff names no file.", "Start it with `--- a/path` and `+++ b/path`.")
    mode = headers.get("new mode") or headers.get("new file mode")
    if headers.keys() & {"Binary files", "GIT binary", "copy to"} or (mode or "100")[:3] != "100":
        raise EditError(f"{new}: binary files, links and copies cannot be made by a diff.")
    if new == _NOTHING or "deleted file mode" in headers:
        yield Delete(old)
        return
    if "rename from" in headers and "rename to" in headers:
        new = _path(headers["rename to"], "", shown)
        yield Rename(new, _path(headers["rename from"], "", shown))
    elif old in shown and new not in shown:  # as in `--- calc.py`, `+++ calc_fixed.py`
        new = old
    if old == _NOTHING or "new file mode" in headers:
        unended = any(hunk.final_newline is False for hunk in section.hunks)
        content = tuple(line for hunk in section.hunks for line in hunk.new)
        yield WholeFile(new, content, final_newline=not unended)
    elif section.hunks:
        yield Patch(new, tuple(section.hunks))
    if mode:
        yield SetMode(new, mode.strip() == "100755")


def parse_edits(reply_text: str, shown_paths: Sequence[str]) -> list[Edit]:
    """Return the edits, in order; none if the reply has none. `shown_paths` were in the prompt."""
    shown = tuple(dict.fromkeys(map(tidy, shown_paths)))
    # Small models repeat themselves, and an edit said twice is meant once.
    edits = dict.fromkeys(_Scanner(LINE_END.split(reply_text)[::2], shown).scan())
    if len(edits) > MAX_EDITS:
        raise EditError(f"The reply has more than {MAX_EDITS} edits.", "Send fewer, larger ones.")
    return [replace(edit, shown_paths=shown) for edit in edits]


def without_edits(reply_text: str) -> list[str]:
    """Return the lines of a reply that are its author's own words."""
    lines = LINE_END.split(reply_text)[::2]
    # Any path will do for a block that names none, since the edits are not used.
    scanner = _Scanner(lines, ("file",))
    try:
        scanner.scan()
    except EditError:  # An agent's output need not be well formed.
        return lines
    return scanner.prose


class _Scanner:
    def __init__(self, lines: list[str], shown: Lines, unwrapped: bool = False) -> None:
        self.lines = lines
        self.shown = shown
        self.unwrapped = unwrapped
        self.footer = max((at for at, line in enumerate(lines) if line == "## Result"), default=-1)
        self.at = 0
        self.edits: list[Edit] = []
        self.prose: list[str] = []  # the lines that are neither edits nor their labels
        self.above = ""  # the line of prose just before this one
        self.topic: str | None = None  # the file last named
        self.label: str | None = None  # a `File:` line that no fence or block has followed yet
        self.recap = False  # in the footer of a reply whose edits came before it
        self.around_blocks = False  # in a fence that holds SEARCH/REPLACE blocks

    def scan(self) -> list[Edit]:
        while self.at < len(self.lines):
            line = self.lines[self.at]
            if marker := _SEARCH.fullmatch(line):
                self._block(marker[1], len(marker[2]))
            elif fence := _FENCE.fullmatch(line):
                self._fence(fence[1], fence[2], fence[3].strip())
            elif line == _BEGIN_PATCH:
                self._envelope()
            elif starts_diff(self.lines, self.at):
                start, self.at = self.at, unfenced_end(self.lines, self.at)
                self._diff(self.lines[start : self.at], self._target())
            else:
                self._prose(line)
                continue
            self.above, self.label = "", None
        return self.edits

    def _diff(self, lines: list[str], path: str | None) -> None:
        told = {edit.path for edit in self.edits} if self.recap else ()
        self.edits += [e for e in parse_diff(lines, path, self.shown) if e.path not in told]

    def _envelope(self) -> None:
        try:
            start, self.at = self.at, self.lines.index(_END_PATCH, self.at) + 1
        except ValueError:
            raise EditError("A patch is not closed.", f"End it with `{_END_PATCH}`.") from None
        self._diff(envelope_as_diff(self.lines[start + 1 : self.at - 1]), None)

    def _prose(self, line: str) -> None:
        if _REPLACE.fullmatch(line):
            raise EditError("A `>>>>>>> REPLACE` line has no `<<<<<<< SEARCH` line before it.")
        if self.at == self.footer or line == "## How to verify":
            self.recap, self.label = bool(self.edits), None
        elif label := labelled_path(line, self.shown):
            self.recap, self.label = False, label
        self.at += 1
        if not labelled_path(line, self.shown):
            self.prose.append(line)
        if line.strip():
            self.above = line
            if (path := self._named_by(line)) in self.shown or labelled_path(line, self.shown):
                self.topic = path

    def _named_by(self, line: str) -> str | None:
        return labelled_path(line, self.shown) or bare_path(line, self.shown)

    def _target(self) -> str | None:
        """Return the file that the next block is most likely for."""
        mentioned = mentioned_paths(self.above, self.shown).intersection(self.shown)
        self.topic = self._named_by(self.above) or _only(mentioned) or self.topic
        return self.topic or _only(set(self.shown))

    def _block(self, indent: str, width: int) -> None:
        path = self._target()
        if path is None:
            raise EditError("A SEARCH/REPLACE block names no file.", "Put `File: path` above it.")
        end = self._block_end(path, width)
        body = tuple(line.removeprefix(indent) for line in self.lines[self.at + 1 : end])
        if len(body) > 2 and _LINE_HINT.fullmatch(body[0]) and body[1] == "-------":
            body = body[2:]
        rules = [at for at, line in enumerate(body) if _DIVIDER.fullmatch(line.rstrip())]
        dividers = [at for at in rules if len(body[at].rstrip()) == width] or rules
        if not dividers:
            raise EditError(f"{path}: a block has no `=======` between its old and new lines.")
        self.edits.append(Replace(path, body, tuple(dividers)))
        self.at = end + 1

    def _block_end(self, path: str, width: int) -> int:
        depth = bare = 0  # `bare`: a closer without its word, which serves if no better follows
        for at in range(self.at, len(self.lines)):
            opener = _SEARCH.fullmatch(self.lines[at])
            if opener and bare:
                break
            if not bare and width <= 7 and _BARE_CLOSER.fullmatch(self.lines[at]):
                bare = at
            marker = opener or _REPLACE.fullmatch(self.lines[at])
            # Longer markers than usual let a block hold the usual ones.
            if marker and (width <= 7 or len(marker[2]) > 7):
                depth += 1 if opener else -1
                if depth == 0:
                    return at
        if bare:
            return bare
        raise EditError(f"{path}: a block is not closed.", "End each one with `>>>>>>> REPLACE`.")

    def _fence(self, indent: str, marks: str, tag: str) -> None:
        self.at += 1
        named = self._path_in_tag(tag) or self._named_above(tag)
        if self.around_blocks and not tag:
            self.around_blocks = False
        elif self._blocks_follow():
            self.topic = named or self.topic
            self._target()
            self.around_blocks = True
        else:
            start, end = self.at, self._fence_end(indent, marks, named)
            self.at = end + 1
            body = [line.removeprefix(indent) for line in self.lines[start:end]]
            self._fenced(body, named, tag, len(marks))

    def _path_in_tag(self, tag: str) -> str | None:
        """Read a path from a fence's tag, such as `python:a.py` or `python title="a.py"`."""
        return self._named_by(tag) or bare_path(re.split(r"[\s:=]", tag)[-1], self.shown)

    def _named_above(self, tag: str) -> str | None:
        bare = bare_path(self.above, self.shown)
        is_command = tag in _TERMINAL_TAGS and not (bare or "").endswith("sh")
        if (label := labelled_path(self.above, self.shown)) or is_command or self.recap:
            return label
        # A file that was not shown has no old content against which to check a later fence.
        new = self.label if self.label not in self.shown else None
        return bare or announced_path(self.above, self.shown) or new

    def _blocks_follow(self) -> bool:
        for line in self.lines[self.at : self.at + 4]:
            if _SEARCH.fullmatch(line):
                return True
            if line.strip() and self._named_by(line) is None:
                return False
        return False

    def _fence_end(self, indent: str, marks: str, named: str | None) -> int:
        depth = 1
        for at in range(self.at, len(self.lines)):
            fence = _FENCE.fullmatch(self.lines[at])
            if fence and fence[2].startswith(marks) and len(fence[1]) <= len(indent):
                depth += 1 if fence[3].strip() else -1
                if depth == 0:
                    return at
        where = f"{named}: a" if named else "A"
        raise EditError(
            f"{where} fence is not closed.", f"End it with {marks[:9]}. {_LONGER_FENCE}"
        )

    def _fenced(self, body: list[str], named: str | None, tag: str, width: int) -> None:
        first = next((at for at, line in enumerate(body) if line.strip()), None)
        if first is not None and body[first] == _BEGIN_PATCH and not named:
            self.edits += _Scanner(body, self.shown, unwrapped=True).scan()
            return
        if first is not None and not named and (named := labelled_path(body[first], self.shown)):
            if not self.unwrapped and _FENCE.fullmatch("".join(body[first + 1 : first + 2])):
                self.edits += _Scanner(body, self.shown, unwrapped=True).scan()
                return
            self._fenced(body[first + 1 :], named, tag, width)
            return
        is_diff = tag in ("diff", "patch", "udiff") or (
            first is not None and starts_diff(body, first)
        )
        if is_diff and not (named or "").endswith((".diff", ".patch")):
            self._diff(body, named or self._target())
        elif self.recap and not named:
            return
        elif first is not None and not named and (new := self._new_in_comment(body[first], tag)):
            self._fenced(body, new, tag, width)
        elif path := named or (self._guess(body[first]) if first is not None else None):
            if width == 3:
                self._refuse_early_end(path, body)
            self.edits.append(WholeFile(path, tuple(body), guessed=not named))
            self.topic = path if named else self.topic
        elif any(map(_SEARCH.fullmatch, body)):
            raise EditError("A SEARCH/REPLACE block names no file.", "Put `File: path` above it.")

    def _new_in_comment(self, first_line: str, tag: str) -> str | None:
        """Read a new file's path from a comment such as `# lib/new.py`.

        A comment that names a file which the model was shown is ignored.
        """
        path = bare_path(first_line, self.shown) if first_line.startswith(("# ", "// ")) else None
        is_shown = any(f"/{shown}".endswith(f"/{path}") for shown in self.shown)
        is_sample = re.search(r"example|usage|for instance|could|might", self.above, re.I)
        return None if is_shown or is_sample or tag in _TERMINAL_TAGS else path

    def _guess(self, first_line: str) -> str | None:
        """Guess the path of a fence that has none.

        Its content is checked against the file later.
        """
        if (commented := bare_path(first_line, self.shown)) in self.shown:
            return commented
        mentioned = mentioned_paths(self.above, self.shown)
        return None if mentioned and mentioned.isdisjoint(self.shown) else self._target()

    def _refuse_early_end(self, path: str, body: list[str]) -> None:
        """Raise if a bare fence inside the file may have been mistaken for its end."""
        in_a_string = path.endswith(".py") and sum(line.count('"""') for line in body) % 2
        if not in_a_string and not is_document(path):
            return
        above = ""
        for at in range(self.at, len(self.lines)):
            line = self.lines[at]
            if at == self.footer or _SEARCH.fullmatch(line) or starts_diff(self.lines, at):
                return
            if fence := _FENCE.fullmatch(line):
                if fence[3].strip() or self._named_by(above):
                    return
                raise EditError(f"{path}: it is unclear where the file ends.", f"{_LONGER_FENCE}")
            above = line if line.strip() else above


def _only(paths: set[str]) -> str | None:
    return next(iter(paths)) if len(paths) == 1 else None
