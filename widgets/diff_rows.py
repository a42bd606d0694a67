"""Turn a diff into a document's rows, with its headings, folds, comments and probe results."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from anchor_tui.engine.diff.model import DiffLine, FileDiff, Hunk, parse_patch
from anchor_tui.engine.diff.syntax import LONGEST_LINE
from anchor_tui.engine.review.commenting import PlacedComment
from anchor_tui.engine.review.comments import Comment
from anchor_tui.engine.review.probe_results import ProbedHunk
from anchor_tui.engine.text import count, file_and_lines
from anchor_tui.keys.keymap import key
from anchor_tui.widgets.code_rows import CodeRow
from anchor_tui.widgets.document import COMMENT_BAR, Passage, Row

UNNOTICED = "no check notices this"


def patch_rows(patch: str) -> list[Row]:
    """Return a patch's rows, each file after a blank one."""
    rows = DiffRows()
    for file in parse_patch(patch):
        rows.add_file(file)
    return rows.rows


def counts(file: FileDiff) -> str:
    return f"+{file.added:,} −{file.removed:,}"


class DiffRows:
    """Rows, and what is at which of them."""

    def __init__(self, opening: Sequence[Row] = (), *, side_by_side: bool = False) -> None:
        self.rows = list(opening)
        self.headings: list[int] = []  # of the files
        self.stops: list[int] = []  # where each change, fold and comment begins
        self.folds: set[int] = set()
        self.comments: dict[int, Comment] = {}
        self._side_by_side = side_by_side

    def add_loose_comments(self, comments: Collection[PlacedComment]) -> None:
        if comments:
            self.rows.append(Passage("Your comments on files that are not shown", "strong"))
        for placed in comments:
            self._add_comment(placed, 0)

    def add_file(
        self,
        file: FileDiff,
        comments: Sequence[PlacedComment] = (),
        unnoticed: Sequence[ProbedHunk] = (),
        *,
        is_folded: bool = False,
    ) -> None:
        self.headings.append(len(self.rows) + 1)
        self.rows += [
            Passage(""),
            Passage(f"{file.path}  {counts(file)}", "heading"),
            *(Passage(fact, "warn", (" ", "plain")) for fact in file.facts),
        ]
        hunks = [] if is_folded else file.hunks
        digits = max([3, *(len(str(max(h.lines[-1].old, h.lines[-1].new))) for h in hunks)])
        under = _by_line(comments, hunks)
        for placed in under.pop(None, ()):
            self._add_comment(placed, digits)
        if not hunks:
            self.stops.append(len(self.rows) if is_folded else self.headings[-1])
        if is_folded:
            self.folds.add(len(self.rows))
            text = f"Folded: a generated file. {key('comment')} here shows it."
            warning = f" No check notices {count(len(unnoticed), 'change')}." if unnoticed else ""
            self.rows.append(Passage(text + warning, "warn", (" ▸ ", "warn")))
        marked = _marked_numbers(unnoticed)
        for hunk in hunks:
            margin = " " * (digits + 1)
            self.rows.append(Passage(hunk.heading, "hunk", (margin, "hunk")))
            self._add_hunk(hunk, digits, under, marked)

    def _add_hunk(
        self,
        hunk: Hunk,
        digits: int,
        under: dict[DiffLine | None, list[PlacedComment]],
        marked: set[tuple[str, int]],
    ) -> None:
        # A new or a deleted file would leave half of the pane empty.
        is_split = self._side_by_side and hunk.lines[0].old and hunk.lines[0].new
        was_changed = was_unnoticed = False
        for sides in hunk.pairs() if is_split else [(line,) for line in hunk.lines]:
            first, last = sides[0] or sides[-1], sides[-1] or sides[0]
            assert first and last
            is_unnoticed = bool(marked) and any((s.sign, s.number) in marked for s in (first, last))
            if is_unnoticed and not was_unnoticed:
                self.rows.append(Passage(UNNOTICED, "warn", ("? ".rjust(digits + 2), "warn")))
            if first.sign != " " and not was_changed:
                self.stops.append(len(self.rows))
            was_changed, was_unnoticed = first.sign != " ", is_unnoticed
            self.rows.append(CodeRow(sides, digits, 0, is_unnoticed))
            if len(first.text) > LONGEST_LINE or len(last.text) > LONGEST_LINE:
                starts = range(LONGEST_LINE, max(len(first.text), len(last.text)), LONGEST_LINE)
                self.rows += [CodeRow(sides, digits, start, is_unnoticed) for start in starts]
            for line in (first, last) if under else ():
                for placed in under.pop(line, ()):
                    self._add_comment(placed, digits)

    def _add_comment(self, placed: PlacedComment, digits: int) -> None:
        comment, start = placed.comment, len(self.rows)
        title = f"Comment on {file_and_lines(comment.path, placed.first, placed.last)}"
        if placed.is_outdated:
            place = file_and_lines(comment.path, comment.first, comment.last)
            title = f"Comment on {place} of {comment.commit[:7]}, which has changed since"
        elif placed.is_on_old:
            title += ", as it was"
        margin = COMMENT_BAR.rjust(digits + 2)
        self.rows.append(Passage(title, "other", (margin, "other")))
        self.rows += [
            Passage(text, "strong", (margin, "other")) for text in comment.text.split("\n")
        ]
        self.stops.append(start)
        self.comments |= dict.fromkeys(range(start, len(self.rows)), comment)


def _by_line(
    comments: Sequence[PlacedComment], hunks: list[Hunk]
) -> dict[DiffLine | None, list[PlacedComment]]:
    """Group comments by their last line, or under None if that is not shown."""
    lines: dict[tuple[bool, int], DiffLine] = {}
    for line in (line for hunk in hunks if comments for line in hunk.lines):
        if line.sign != "+":
            lines[True, line.old] = line
        if line.sign != "-":
            lines[False, line.new] = line
    under = defaultdict(list)
    for placed in comments:
        under[lines.get((placed.is_on_old, placed.last))].append(placed)
    return under


def _marked_numbers(hunks: Sequence[ProbedHunk]) -> set[tuple[str, int]]:
    removed = {("-", h.old_start + n) for h in hunks for n in range(h.old_count)}
    return removed | {("+", h.new_start + n) for h in hunks for n in range(h.new_count)}
