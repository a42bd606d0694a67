"""The dialog that lists a diff's files."""

from collections.abc import Collection
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from anchor_tui.app.screens.dialogs import Dialog, browsing
from anchor_tui.engine.diff.hidden import with_names
from anchor_tui.engine.diff.model import FileDiff
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import key
from anchor_tui.widgets.bars import KeyHint
from anchor_tui.widgets.diff_pane import PaneContent
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.table import Column, Table


class FileList(Dialog[int]):
    """Its result is the number, from 1, of the file to go to."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose"), *browsing("files")]

    def __init__(self, content: PaneContent, folded: Collection[FileDiff], current: int) -> None:
        hints = KeyHint("Enter", "go to it", "choose"), KeyHint(key("filter"), "search", "filter")
        super().__init__(count(len(content.files), "file"), *hints, leave="back")
        self._content, self._folded, self._current = content, folded, current
        numbers = [Column("Added", right=True), Column("Removed", right=True)]
        self._table = Table("", [*numbers, Column("File")])

    def body(self) -> ComposeResult:
        yield self._table

    def on_mount(self) -> None:
        files = enumerate(self._content.files, 1)
        self._table.show_rows({str(number): self._cells(file) for number, file in files})
        self._table.select(str(self._current))

    def action_choose(self) -> None:
        if self._table.selected:
            self.dismiss(int(self._table.selected))

    def _cells(self, file: FileDiff) -> list[Span]:
        comments, unnoticed = self._content.comments_on(file), self._content.unnoticed_in(file)
        remarks = [
            *(["folded"] if file in self._folded else []),
            *([count(len(comments), "comment")] if comments else []),
            *([f"{len(unnoticed)} unnoticed"] if unnoticed else []),
            *file.facts,
        ]
        name = file.path + (f"  ({', '.join(remarks)})" if remarks else "")
        return [
            (f"+{file.added:,}", "good"),
            (f"−{file.removed:,}", "bad"),
            (with_names(name), "warn" if unnoticed else "plain"),
        ]
