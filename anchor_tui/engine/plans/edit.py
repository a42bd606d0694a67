"""Add a note or a dependency to a plan, keeping every other byte of its file."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import MAX_TEXT_BYTES, decode, read_bytes, read_text, replace_file
from anchor_tui.engine.markdown import Outline, fenced
from anchor_tui.engine.plans.comment_notes import QuotedComment
from anchor_tui.engine.plans.fields import field_lines
from anchor_tui.engine.plans.sections import opening_end
from anchor_tui.engine.scope import CODE_SPAN
from anchor_tui.engine.text import literal

_NEW_PROGRESS = "\n\n## Progress"
_MOVE_NOTE = re.compile(
    r"\n- \d{4}-\d\d-\d\d \d\d:\d\d .+? moved this to [\w-]+: .*"
    r"(?:\n\n(?P<fence>`{3,}|~{3,})text\n(?s:.*?)\n(?P=fence)$)?",
    re.M,
)
_OPEN_FENCE = {"`": re.compile(r"\n[ \t]*+```++[^`\n]*+$", re.M), "~": re.compile(r"\n[ \t]*+~~~")}
_LINE_END = re.compile(r"\r\n|\r|\n")

MAX_NOTE = 8000
MAX_TEXT = 3900  # so that a question and its answer fit in one note


_MAX_FIELDS = 20
_FIELD_NAMES = (
    "kind|value|priority|preferred models?|assignee|owner|depends on|requires|imported from"
)
_OPENING_FIELDS = re.compile(rf"(?:\s*+(?:[-*+] )?[*_]*+(?i:{_FIELD_NAMES})[*_]*+:[*_]*+ .*)+")
_NONE = re.compile(r"(?:none|nothing|n/a|na|nil|null|no|[-–—~])(?![\w-])", re.I)
_NESTED_ITEM = re.compile(r"\n([ \t]*[-*+] )(?![*_]*[\w ]+[*_]*:)")


class Splice(NamedTuple):
    start: int
    end: int
    text: str

    def applied_to(self, text: str) -> str:
        return text[: self.start] + self.text + text[self.end :]


def splice_file(path: str, choose: Callable[[str], Splice]) -> None:
    """Apply the splice that `choose` returns, keeping the file's encoding and line ends.

    `choose` is given the text with `\\n` line ends.
    """
    splice_file_often(path, lambda text: [choose(text)])


def splice_file_often(path: str, choose: Callable[[str], list[Splice]]) -> None:
    """Like `splice_file`, with one write for several splices, each to the result of the last."""
    path = os.path.realpath(path)
    edited = data = read_bytes(path)
    for splice in choose(_LINE_END.sub("\n", decode(data, path)[0])):
        edited = _spliced(edited, path, splice)
    if len(edited) > MAX_TEXT_BYTES:
        raise AnchorError(f"{path} would pass {MAX_TEXT_BYTES // 1024} KiB; shorten it first")
    if read_bytes(path) != data:
        raise AnchorError(f"{path} was being edited, so nothing was added; try again")
    mode = stat.S_IMODE(os.stat(path).st_mode)
    replace_file(path, edited, mode)
    os.chmod(path, mode)  # The umask may have taken bits away.


def _spliced(data: bytes, path: str, splice: Splice) -> bytes:
    text, encoding = decode(data, path)
    start, end, new = splice

    def byte_at(offset: int) -> int:
        for pair in re.finditer("\r\n", text):
            if pair.start() >= offset:
                break
            offset += 1
        return len(data) - len(text[offset:].encode(encoding))

    line_end = _LINE_END.search(text)
    addition = new.replace("\n", line_end[0] if line_end else "\n").encode(encoding, "replace")
    return data[: byte_at(start)] + addition + data[byte_at(end) :]


def end_of_line(text: str, offset: int) -> int:
    found = text.find("\n", offset)
    return len(text) if found < 0 else found


def append_to_section(text: str, span: tuple[int, int] | None, title: str, lines: str) -> Splice:
    """Append lines to a section, or to a new one if `span` is None.

    `span` comes from an Outline, whose offsets are one ahead of the text's.
    """
    offset = end_of_line(text, len(text[: span[1] - 1 if span else None].rstrip()))
    return Splice(offset, offset, ("\n" if span else f"\n\n## {title}\n") + lines)


def add_note(
    path: str, note: str, section: str = "Progress", comments: Sequence[QuotedComment] = ()
) -> None:
    """Append a note to a section. Its first line becomes a dated bullet, and the rest is fenced."""

    def choose(text: str) -> Splice:
        outline = Outline(text)
        # Backticks would end a fence that was left open, and hide all that stands between.
        mark = "~" if _OPEN_FENCE["`"].search(outline.prose) else "`"
        lines = "\n\n".join([_format(note, mark), *(one.as_markdown(mark) for one in comments)])
        lines = _closing_nothing(lines, outline.prose, mark)
        return append_to_section(text, outline.span(section.lower()), section, lines)

    splice_file(path, choose)


def _closing_nothing(note: str, prose: str, mark: str) -> str:
    """Escape what would end a fence or an HTML comment that the plan has left open."""
    other = "~" if mark == "`" else "`"
    if _OPEN_FENCE[other].search(prose):
        note = re.sub(rf"(?m)^([ \t]*+)(?={other}{{3,}}+[ \t]*+$)", r"\1\\", note)
    if "<!--" in prose and "<!--" in re.sub(CODE_SPAN, "", prose):
        note = note.replace("-->", "--\\>")
    return note


def before_move_notes(text: str) -> Iterator[str]:
    """Yield what a plan's text may have been before each of the notes that its moves added."""
    for note in reversed(list(_MOVE_NOTE.finditer(text))):
        before, after = text[: note.start()], text[note.end() :]
        yield (text := before + after)
        if before.endswith(_NEW_PROGRESS):
            yield before.removesuffix(_NEW_PROGRESS) + after


def lines_for_a_worker(text: str) -> list[str]:
    """Return a plan's lines, without its moves' notes and the fields that only the board reads."""
    lines = map(str.rstrip, _MOVE_NOTE.sub("", text).split("\n"))
    skipped = ("", "---", _NEW_PROGRESS.strip())
    return [line for line in lines if line not in skipped and not _OPENING_FIELDS.fullmatch(line)]


def checked_text(text: str, what: str) -> str:
    """Clean what a person typed for a note. Raise if it is empty or too long."""
    if not (text := literal(text).strip()):
        raise AnchorError(f"the {what} is empty")
    if len(text) > MAX_TEXT:
        raise AnchorError(f"the {what} is over {MAX_TEXT:,} characters; put the rest in the plan")
    return text


def _format(note: str, mark: str) -> str:
    """Format a note so that nothing in it reads as a field, a heading, a step or a comment."""
    summary, _, detail = literal(note).strip()[:MAX_NOTE].partition("\n")
    summary = summary.replace("<!--", "<\\!--").replace("TODO(", "TODO\\(")
    bullet = f"- {time.strftime('%Y-%m-%d %H:%M')} {summary}"
    block = fenced(detail.strip("\n"), "text", mark)
    return f"{bullet}\n\n{block}" if detail.strip() else bullet


def after_title(text: str) -> int:
    """Return where a plan's own text begins, below its front matter, title and fields."""
    outline = Outline(text)
    titles = (h for h in outline.headings[:1] if h.level == 1)
    title = next(
        (h for h in titles if not outline.text[outline.front_matter_end : h.start].strip()), None
    )
    return max(title.end if title else outline.front_matter_end, 1) - 1


def goal_heading(text: str) -> Splice:
    """Return the edit that makes loose text a goal. It is empty for a plan that needs none."""
    start, outline = after_title(text), Outline(text)
    from anchor_tui.engine.plans.parse import parse_header

    header = parse_header(text, "")
    if header.goal or "goal" in outline.names or not (header.title or text[start:].strip()):
        return Splice(0, 0, "")
    fields = _OPENING_FIELDS.match(text, start)
    start = fields.end() if fields else start
    has_words = outline.text[start + 1 : opening_end(outline)].strip()
    goal = "" if has_words else f"\n{header.title or 'Do what this plan describes.'}"
    return Splice(start, start, f"\n\n## Goal{goal}" if start else f"## Goal{goal}\n")


def add_goal_heading(path: str) -> None:
    if goal_heading(read_text(path)).text:
        splice_file(path, goal_heading)


@contextlib.contextmanager
def keeping_its_place(path: str) -> Iterator[None]:
    """Restore a plan's mtime after an edit, since the board's order depends on it."""
    before = os.stat(path)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # It may have been moved meanwhile.
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def add_dependency(path: str, slug: str) -> None:
    def choose(text: str) -> Splice:
        from anchor_tui.engine.plans.parse import parse_header

        before = parse_header(text, path)
        if slug in before.depends_on:
            return Splice(0, 0, "")
        # Fields are typed in many ways, so parse each candidate edit, and take one that changes
        # only the dependencies.
        for splice in _candidates(text, slug):
            after = parse_header(splice.applied_to(text), path)
            is_added = set(after.depends_on) == {*before.depends_on, slug}
            if is_added and after._replace(depends_on=before.depends_on) == before:
                return splice
        raise AnchorError(f"{path}: cannot name {slug!r} as a dependency; choose another slug")

    splice_file(path, choose)


def _candidates(text: str, slug: str) -> Iterator[Splice]:
    outline = Outline(text)
    prose = outline.prose[1:]
    fields = field_lines(outline)[:_MAX_FIELDS]
    for name, _, value in fields:
        if name == "dependson":
            yield _into_field(prose, value, slug, in_yaml=value <= len(outline.front_matter) + 4)
    section = outline.span("depends on")
    bullets = [start for _, start, _ in fields if text.startswith("- **", start)]
    if bullets and not section and all(name != "dependson" for name, _, _ in fields):
        end = end_of_line(prose, bullets[0])
        yield Splice(end, end, f"\n- **Depends on:** {slug}")
    yield append_to_section(text, section, "Depends on", f"- {slug}")


def _into_field(prose: str, value: int, slug: str, *, in_yaml: bool) -> Splice:
    """Insert the slug first in the field, since a note or a comment may follow the last one."""
    end = end_of_line(prose, value)
    typed = prose[value:end].lstrip()
    if not typed or typed[0] in "|#":
        if item := _NESTED_ITEM.match(prose, end):
            return Splice(end, end, f"\n{item[1]}{slug}")
        return Splice(value, value, f" {slug}")
    start = end - len(typed) + (in_yaml and typed[0] in "[\"'")
    if none := _NONE.match(prose, start + (typed[0] in "`_*")):
        return Splice(none.start(), none.end(), slug)
    return Splice(start, start, slug if prose.startswith(tuple("]\"'"), start) else f"{slug}, ")
