"""The review's pane: the evidence and then the diff, with a cursor, a selection and search."""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from textual import events

from anchor_tui.engine.diff.model import DiffLine, FileDiff
from anchor_tui.engine.review.commenting import PlacedComment
from anchor_tui.engine.review.comments import Comment
from anchor_tui.engine.review.probe_results import ProbedHunk
from anchor_tui.widgets.code_rows import CodeRow, Side, lay_out_code
from anchor_tui.widgets.diff_rows import DiffRows
from anchor_tui.widgets.document import Document, Passage, Row, lay_out_passage
from anchor_tui.widgets.lines import Line

_WIDE = 150  # the pane's width from which the diff is side by side
_ROWS_ABOVE = 3  # kept in view after a jump


class PaneContent(NamedTuple):
    opening: Sequence[Passage] = ()
    files: Sequence[FileDiff] = ()
    comments: Sequence[PlacedComment] = ()
    unnoticed: Sequence[ProbedHunk] = ()

    def comments_on(self, file: FileDiff) -> list[PlacedComment]:
        return [
            placed
            for placed in self.comments
            if placed.comment.path == (file.old_path if placed.is_on_old else file.path)
        ]

    def unnoticed_in(self, file: FileDiff) -> list[ProbedHunk]:
        return [hunk for hunk in self.unnoticed if hunk.path == file.path]


class _Bookmark(NamedTuple):
    """Where the cursor is, in terms that outlast a new layout."""

    path: str | None  # None in the evidence
    line: DiffLine | None  # the nearest above it
    rows_below: int  # from that line, or else from the heading or the top


class DiffPane(Document):
    def __init__(self) -> None:
        super().__init__()
        self.content = PaneContent()
        self.cursor = 0
        self.is_side_by_side = False
        self.matches: list[int] = []  # the rows that the search found
        self._built = DiffRows()
        self._selected_from: int | None = None
        self._side: Side = "new"
        self._chosen_layout: bool | None = None
        self._unfolded: set[str] = set()
        self._query: re.Pattern[str] | None = None
        self._searched_from = 0

    @property
    def file_number(self) -> int:
        """The number, from 1, of the file that has the cursor; 0 in the evidence."""
        return bisect.bisect_right(self._built.headings, self.cursor)

    @property
    def file(self) -> FileDiff | None:
        return self.content.files[self.file_number - 1] if self.file_number else None

    @property
    def comment(self) -> Comment | None:
        return self._built.comments.get(self.cursor)

    @property
    def is_on_fold(self) -> bool:
        return self.cursor in self._built.folds

    @property
    def folded(self) -> list[FileDiff]:
        return list(filter(self._is_folded, self.content.files))

    @property
    def is_selecting(self) -> bool:
        return self._selected_from is not None

    @property
    def selected_lines(self) -> list[DiffLine]:
        """The lines in the selection, or else the one under the cursor, if any."""
        rows = [row for n in self._selection if isinstance(row := self._rows[n], CodeRow)]
        lines = [row.line_on(self._side) for row in rows]
        if self.is_side_by_side and self._side == "old":
            return [line for line in lines if line.sign != "+"] or lines
        return lines

    @property
    def line_number(self) -> int:
        """The number in the new file of the line at the cursor, or of the nearest."""
        rows = self._rows_of_file()
        above, below = range(self.cursor, rows.start, -1), range(self.cursor, rows.stop)
        order = (above, below) if self.comment else (below, above)
        line = self._first_line(itertools.chain(*order), "new")
        return max(line.new, 1) if line else 1

    def show_content(self, content: PaneContent, *, keep_place: bool = False) -> None:
        if not keep_place:
            self._unfolded, self.cursor, self._top = set(), 0, (0, 0)
        if content != self.content or not keep_place:
            self._build(content)

    def switch_layout(self) -> None:
        self._chosen_layout = not self.is_side_by_side
        self._build(self.content)

    def unfold(self) -> None:
        if self.file:
            self._unfolded.add(self.file.path)
            self._build(self.content)

    def switch_selecting(self) -> None:
        self._selected_from = None if self.is_selecting else self.cursor
        self._moved()

    def go_to_file(self, number: int) -> None:
        """Go to a file by its number from 1, or to the evidence by 0."""
        if number <= len(self._built.headings):
            self._jump(self._built.headings[number - 1] if number > 0 else 0, rows_above=0)

    def go_back_a_file(self) -> None:
        self.go_to_file(bisect.bisect_left(self._built.headings, self.cursor))

    def go_to_change(self, step: int) -> None:
        stops = self._built.stops
        if 0 <= (index := self._next_among(stops, step)) < len(stops):
            self._jump(stops[index])

    def go_to_match(self, step: int) -> None:
        if self.matches:
            self._jump(self.matches[self._next_among(self.matches, step) % len(self.matches)])

    async def search(self, query: str) -> None:
        """Mark the text wherever it is, and go to the next. Case counts if it has a capital."""
        flags = re.IGNORECASE if query == query.lower() else re.NOFLAG
        pattern = re.compile(re.escape(query), flags) if query else None
        if pattern == self._query:
            return
        if not self._query:
            self._searched_from = self.cursor
        self._query = pattern
        self._find_matches()
        if self.matches:
            index = bisect.bisect_left(self.matches, self._searched_from)
            self._jump(self.matches[index % len(self.matches)])
        else:
            self._moved()

    def position(self) -> str:
        if not self._query:
            return super().position()
        number = bisect.bisect_right(self.matches, self.cursor)
        found = f"match {number:,} of {len(self.matches):,}" if self.matches else "no match"
        return " · ".join(filter(None, [found, super().position()]))

    def on_resize(self) -> None:
        self._lay_out_afresh()
        if self._wants_side_by_side() != self.is_side_by_side:
            self._build(self.content)
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y < len(rows := self._rows_in_view()):
            self._side = "old" if self.is_side_by_side and at.x < self.size.width // 2 else "new"
            self._put_cursor(rows[at.y])

    def action_down(self) -> None:
        if self._is_cut_below(self.cursor):
            self.move(1)
        else:
            self._put_cursor(self.cursor + 1)

    def action_up(self) -> None:
        if self._top > (self.cursor, 0):
            self.move(-1)
        else:
            self._put_cursor(self.cursor - 1)

    def action_left(self) -> None:
        if self.is_side_by_side and self.file and self._side == "new":
            self._side = "old"
            self._moved()
        else:
            self._side = "new"
            self._moved()
            super().action_left()

    def action_right(self) -> None:
        self._side = "new"
        self._moved()

    def action_top(self) -> None:
        self._put_cursor(0)

    def action_bottom(self) -> None:
        self._put_cursor(len(self._rows))

    def move(self, rows: int) -> None:
        """Scroll, and bring the cursor along. At either end, move the cursor there."""
        before = self._top
        self._scroll(rows)
        if not (in_view := self._rows_in_view()):
            return
        if self._top == before:
            self.cursor = in_view[-1 if rows > 0 else 0]
        self.cursor = min(max(self.cursor, in_view[0]), in_view[-1])
        if self.cursor != (inside := self._within_bounds(self.cursor)):
            self.cursor = inside
            self._reveal()
        self._moved()

    def _lay_out(self, index: int) -> list[Line]:
        row, width = self._rows[index], self.size.width - 1
        if isinstance(row, CodeRow):
            return lay_out_code(row, width, self._query)
        return lay_out_passage(row, width, self._query)

    def _line_at(self, index: int, part: int) -> Line:
        row, line = self._rows[index], super()._line_at(index, part)
        if index not in self._selection:
            return Line([(" ", "plain"), *line.left])
        if isinstance(row, CodeRow):
            line = lay_out_code(row, self.size.width - 1, self._query, self._side)[part]
        return Line([("▌" if index == self.cursor else "│", "info"), *line.left])

    @property
    def _selection(self) -> range:
        start = self.cursor if self._selected_from is None else self._selected_from
        return range(min(start, self.cursor), min(max(start, self.cursor) + 1, len(self._rows)))

    def _is_folded(self, file: FileDiff) -> bool:
        return file.is_folded and file.path not in self._unfolded

    def _wants_side_by_side(self) -> bool:
        return self.size.width >= _WIDE if self._chosen_layout is None else self._chosen_layout

    def _build(self, content: PaneContent) -> None:
        bookmark, rows_above = self._bookmark(), self.cursor - self.top
        self.content, self.is_side_by_side = content, self._wants_side_by_side()
        built = self._built = DiffRows(content.opening, side_by_side=self.is_side_by_side)
        by_file = [content.comments_on(file) for file in content.files]
        in_files = set(itertools.chain.from_iterable(by_file))
        built.add_loose_comments([placed for placed in content.comments if placed not in in_files])
        for file, comments in zip(content.files, by_file, strict=True):
            unnoticed = content.unnoticed_in(file)
            built.add_file(file, comments, unnoticed, is_folded=self._is_folded(file))
        self._rows, self._selected_from = built.rows, None
        self._find_matches()
        self.cursor = self._within_bounds(self._row_of(bookmark))
        self._top = (max(self.cursor - rows_above, 0), 0)
        self._reveal()
        self._moved()

    def _bookmark(self) -> _Bookmark:
        if not self.file:
            return _Bookmark(None, None, self.cursor)
        heading = self._rows_of_file().start
        for index in range(self.cursor, heading, -1):
            if isinstance(row := self._rows[index], CodeRow) and not row.start:
                return _Bookmark(self.file.path, row.line_on(self._side), self.cursor - index)
        return _Bookmark(self.file.path, None, self.cursor - heading)

    def _row_of(self, bookmark: _Bookmark) -> int:
        paths, was = [file.path for file in self.content.files], bookmark.line
        if bookmark.path is None:
            return bookmark.rows_below
        if bookmark.path not in paths:
            return next(iter(self._built.headings), 0)
        rows = self._rows_of_file(paths.index(bookmark.path) + 1)
        distances = (
            (abs(line.new - was.new), line.sign != was.sign, abs(line.old - was.old), index)
            for index in rows
            if was and isinstance(row := self._rows[index], CodeRow)
            for line in row.lines
        )
        nearest = min(distances, default=(rows.start,))[-1]
        return min(nearest + bookmark.rows_below, rows[-1])

    def _rows_of_file(self, number: int | None = None) -> range:
        """Return the rows of a file from its heading; by default, of the one with the cursor."""
        starts = [1, *self._built.headings, len(self._rows) + 1]
        number = self.file_number if number is None else number
        return range(starts[number], starts[number + 1] - 1)

    def _first_line(self, indexes: "itertools.chain[int]", side: Side) -> DiffLine | None:
        rows = (self._rows[index] for index in indexes)
        return next((row.line_on(side) for row in rows if isinstance(row, CodeRow)), None)

    def _find_matches(self) -> None:
        self._lay_out_afresh()
        query = self._query
        self.matches = (
            [n for n, row in enumerate(self._rows) if self._has(n, row, query)] if query else []
        )

    def _has(self, index: int, row: Row, query: re.Pattern[str]) -> bool:
        if isinstance(row, CodeRow):
            return row.has(query)
        if index in self._built.folds:  # It stands for the text that it hides.
            file = self.content.files[bisect.bisect_right(self._built.headings, index) - 1]
            return any(map(query.search, file.patch.hunks))
        return bool(query.search(row.text))

    def _next_among(self, rows: list[int], step: int) -> int:
        if step > 0:
            return bisect.bisect_right(rows, self.cursor)
        return bisect.bisect_left(rows, self.cursor) - 1

    def _within_bounds(self, index: int) -> int:
        """A selection stays in its file."""
        rows = range(len(self._rows))
        if self._selected_from is not None:
            rows = self._rows_of_file(
                bisect.bisect_right(self._built.headings, self._selected_from)
            )
        return max(min(index, rows.stop - 1), rows.start)

    def _put_cursor(self, index: int) -> None:
        self.cursor = self._within_bounds(index)
        self._reveal()
        self._moved()

    def _jump(self, index: int, rows_above: int = _ROWS_ABOVE) -> None:
        if not rows_above or index not in self._rows_in_view()[:-_ROWS_ABOVE]:
            self._top = (max(self._within_bounds(index) - rows_above, 0), 0)
        self._put_cursor(index)

    def _reveal(self) -> None:
        """Scroll as little as shows all of the cursor's row, or else its start."""
        if not (self._rows and self.size.height):
            return
        start = (self.cursor, 0)
        above = itertools.islice(self._backward((self.cursor + 1, 0)), self.size.height)
        self._top = min(max(self._top, list(above)[-1]), start)

    def _rows_in_view(self) -> list[int]:
        return [index for index, _ in itertools.islice(self._onward(self._top), self.size.height)]

    def _is_cut_below(self, index: int) -> bool:
        beyond = itertools.islice(self._onward(self._top), self.size.height, None)
        return next(beyond, (None, 0))[0] == index
