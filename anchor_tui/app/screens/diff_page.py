"""The half of the review page that reads the diff and comments on it."""

import asyncio
import os
import tempfile
from collections.abc import Iterator, Sequence

from textual.content import Content
from textual.events import Key

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens import review_writing
from anchor_tui.app.screens.file_list import FileList
from anchor_tui.app.screens.plan_page import PlanPage
from anchor_tui.app.screens.review_view import ReviewView
from anchor_tui.app.terminal import run_in_terminal
from anchor_tui.engine.diff.pager import pager_command, patch_for_pager
from anchor_tui.engine.files import replace_file
from anchor_tui.engine.review.commenting import comment_on_lines
from anchor_tui.engine.review.comments import Comment
from anchor_tui.engine.review.evidence import Evidence, diff_text
from anchor_tui.engine.review.last_look import Look, record_look
from anchor_tui.engine.review.shown_diff import CONTEXTS, WHOLE_FILE, DiffOptions
from anchor_tui.engine.text import count, one_line
from anchor_tui.keys.actions import Action
from anchor_tui.keys.keymap import key, with_keys
from anchor_tui.widgets.bars import Banners
from anchor_tui.widgets.diff_pane import DiffPane, PaneContent
from anchor_tui.widgets.diff_rows import counts
from anchor_tui.widgets.document import Passage
from anchor_tui.widgets.lines import Span

_READING = (
    *("next_file", "previous_file", "next_change", "previous_change", "files", "pager"),
    *("more_context", "less_context", "whitespace", "side_by_side", "comment_on_file"),
)
# While the cursor is in the diff, these come first in the key bar.
_FIRST_IN_DIFF = (
    *("next_match", "previous_match", "rework", "comment", "delete_comment", "select_lines"),
    *("approve", "needs_work", "files", "next_file", "next_change", "filter", "more_context"),
    *("whitespace", "side_by_side", "edit_line", "pager"),
)


class DiffPage(PlanPage):
    """A subclass places `_notices` and `_pane`, and reads the review in `_reread`."""

    def __init__(self) -> None:
        super().__init__()
        self._pane, self._notices = DiffPane(), Banners()
        self._notices.id = "diff-notices"
        self._case: ReviewView | None = None  # the item on screen, to which a decision applies
        self._options = DiffOptions()
        self._looked_at: tuple[str, Look] | None = None
        self._cursor_facts: object = None  # what the title and the key bar were made from

    def _reread(self) -> None:
        raise NotImplementedError

    def _show_text(self, passages: Sequence[Passage], *, keep_place: bool = False) -> None:
        """Show this in place of a review."""
        self._case, self._options = None, self._options._replace(since_last_look=False)
        self._pane.show_content(PaneContent(passages), keep_place=keep_place)
        self._show_notices()

    def _show_diff(self, case: ReviewView) -> None:
        is_same = bool(self._case and self._case.evidence == case.evidence)
        self._case = case
        self._pane.show_content(case.content, keep_place=is_same)
        self._show_notices()

    def offers_for_diff(self, action: Action) -> bool | None:
        """Return whether an action of the diff's applies now, or None for any other."""
        pane, case = self._pane, self._case
        return {
            **dict.fromkeys(_READING, bool(case and case.evidence.files)),
            "read_on": bool(case),
            **dict.fromkeys(("next_match", "previous_match"), bool(pane.matches)),
            "comment": pane.has_focus and bool(pane.file or pane.comment),
            "select_lines": pane.has_focus and bool(pane.selected_lines),
            "delete_comment": pane.has_focus and bool(pane.comment),
            "edit_line": bool(pane.file),
            "since_last_look": bool(case and case.diff.last_seen),
        }.get(action.name)

    def arrange_keys(self, actions: list[Action]) -> list[Action]:
        pane = self._pane
        if not (pane.has_focus and (pane.file or pane.comment or pane.matches)):
            return actions
        labels = {
            "comment": "unfold" if pane.is_on_fold else "edit" if pane.comment else "comment",
            "select_lines": "unselect" if pane.is_selecting else "range",
        }
        ranks = {name: rank for rank, name in enumerate(_FIRST_IN_DIFF)}
        ordered = sorted(actions, key=lambda action: ranks.get(action.name, len(ranks)))
        return [action._replace(label=labels.get(action.name, action.label)) for action in ordered]

    def on_key(self, event: Key) -> None:  # type: ignore[override]
        if event.key == "escape" and self._pane.is_selecting:
            event.stop().prevent_default()
            self._pane.switch_selecting()

    def on_document_moved(self) -> None:
        pane, file = self._pane, self._pane.file
        title = "Evidence and diff" if self._case else ""
        if file:
            self._record_look()
            place = f"File {pane.file_number} of {len(pane.content.files)}"
            title = f"{place} · {one_line(file.path)}  {counts(file)}"
        is_on_line = pane.is_selecting or bool(pane.selected_lines)
        facts = (title, is_on_line, pane.is_selecting, pane.is_on_fold, pane.comment, pane.matches)
        if facts != self._cursor_facts:
            self._cursor_facts, pane.border_title = facts, Content(title)
            self.update_keys()

    def action_next_file(self) -> None:
        self._focused_pane().go_to_file(self._pane.file_number + 1)

    def action_previous_file(self) -> None:
        self._focused_pane().go_back_a_file()

    def action_next_change(self) -> None:
        self._focused_pane().go_to_change(1)

    def action_previous_change(self) -> None:
        self._focused_pane().go_to_change(-1)

    def action_next_match(self) -> None:
        self._pane.go_to_match(1)

    def action_previous_match(self) -> None:
        self._pane.go_to_match(-1)

    def action_read_on(self) -> None:
        self._pane.action_page_down()

    def action_files(self) -> None:
        pane, content = self._pane, self._pane.content

        def go(number: int | None) -> None:
            if number and pane.content.files is content.files:
                self._focused_pane().go_to_file(number)

        if content.files:
            self.app.push_screen(FileList(content, pane.folded, pane.file_number), go)

    def action_side_by_side(self) -> None:
        self._pane.switch_layout()

    def action_more_context(self) -> None:
        self._step_context(1)

    def action_less_context(self) -> None:
        self._step_context(-1)

    def action_whitespace(self) -> None:
        self._read_with(self._options._replace(hides_whitespace=not self._options.hides_whitespace))

    def action_since_last_look(self) -> None:
        if self._case and self._case.diff.last_seen:
            self._read_with(
                self._options._replace(since_last_look=not self._options.since_last_look)
            )
        else:
            self.notify("You have not read an earlier commit of this plan.")

    def action_select_lines(self) -> None:
        if self._pane.is_selecting or self._pane.selected_lines:
            self._focused_pane().switch_selecting()
        else:
            self.notify(with_keys("Move to a line of the diff first: {next_change} goes to one."))

    def action_comment(self) -> None:
        pane, case = self._pane, self._case
        if not (case and pane.has_focus):
            self._focused_pane()
        elif pane.is_on_fold:
            pane.unfold()
            self._show_notices()
        elif lines := pane.selected_lines:
            comment = comment_on_lines(case.diff, lines)
            self._write(case, comment, [line.sign + line.text for line in lines])
        elif pane.comment:
            self._write(case, pane.comment)
        elif pane.file:
            self._write(case, Comment(pane.file.path, 0, 0, "", case.diff.new))
        else:
            pane.go_to_change(1)

    def action_comment_on_file(self) -> None:
        if self._case and self._case.diff.new:
            self.host.attempt(
                review_writing.comment_anywhere(self.host, self._case), takes_text=True
            )
        else:
            self.host.typeahead.ignore_text()
            self.notify("No branch is on screen, so there is no file to comment on.")

    def action_delete_comment(self) -> None:
        if self._case and self._pane.comment:
            self.host.attempt(review_writing.delete(self.host, self._case, self._pane.comment))
        else:
            self.notify("Move to a comment first.")

    def action_edit_line(self) -> None:
        from anchor_tui.app.stepping_in import edit_line

        case, file = self._case, self._pane.file
        if not (case and file):
            self.notify(with_keys("Move to a file of the diff first: {next_file} goes to one."))
        elif not file.can_be_edited:
            self.notify(f"On the branch, {file.path} is deleted, a link or a submodule.")
        else:
            edit = edit_line(self.host, case.plan, case.diff.new, file.path, self._pane.line_number)
            self.host.attempt(edit, takes_text=True)

    def action_pager(self) -> None:
        if self._case and self._case.evidence.files:
            self._record_look()
            self.host.attempt(_open_pager(self.host, self._case.evidence))
        else:
            self.notify("No diff is on screen.")

    def _focused_pane(self) -> DiffPane:
        self.set_focus(self._pane)
        return self._pane

    def _write(self, case: ReviewView, comment: Comment, code: Sequence[str] = ()) -> None:
        if self._pane.is_selecting:
            self._pane.switch_selecting()
        self.host.attempt(review_writing.write(self.host, case, comment, code), takes_text=True)

    def _step_context(self, step: int) -> None:
        if 0 <= (index := CONTEXTS.index(self._options.context) + step) < len(CONTEXTS):
            self._read_with(self._options._replace(context=CONTEXTS[index]))

    def _read_with(self, options: DiffOptions) -> None:
        self._options = options
        self._reread()

    def _record_look(self) -> None:
        """A plan that the queue only passed over has not been looked at."""
        if not ((case := self._case) and case.evidence.base and case.evidence.commit):
            return
        look = (case.plan.key, Look(case.evidence.base, case.evidence.commit))
        if look != self._looked_at:
            self._looked_at = look
            record = asyncio.to_thread(record_look, self.live.project, *look)
            self.run_worker(record, group="look", exit_on_error=False)

    def _show_notices(self) -> None:
        self._notices.show_banners(list(self._notices_for(self._case)) if self._case else [])

    def _notices_for(self, case: ReviewView) -> Iterator[Span]:
        """Say all that the pane leaves out, wherever it is scrolled to."""
        diff, hidden, others = case.diff, [], []
        if diff.is_since_last_look:
            what = "Only what" if diff.files else "Nothing of its own"
            since = f"{what} changed since your last look, at {diff.last_seen[:7]}"
            hidden.append(f"{since} ({key('since_last_look')} shows all)")
        elif diff.last_seen:
            others.append(with_keys("Changed since your last look ({since_last_look} shows how)"))
        if diff.options.hides_whitespace:
            hidden.append(with_keys("Whitespace hidden ({whitespace} shows it)"))
        if folded := self._pane.folded:
            hidden.append(f"{count(len(folded), 'generated file')} folded")
        if (context := diff.options.context) != CONTEXTS[0]:
            others.append("Whole files" if context == WHOLE_FILE else f"{context} lines of context")
        if comments := case.content.comments:
            others.append(f"{count(len(comments), 'comment')} to send with {key('needs_work')}")
        if hidden:
            yield "▲ " + " · ".join(hidden + others), "warn"
        elif others:
            yield " · ".join(others), "info"


async def _open_pager(app: BaseApp, evidence: Evidence) -> None:
    project = app.live.project

    def prepare(path: str) -> str:
        patch = patch_for_pager(diff_text(project, evidence), coloured=not app.no_color)
        replace_file(path, patch.encode())
        return pager_command(project.root)

    with tempfile.TemporaryDirectory(prefix="anchor-") as folder:
        pager = await asyncio.to_thread(prepare, path := os.path.join(folder, "diff"))
        command = ["/bin/sh", "-c", f'exec <"$0"; {pager}', path]
        variables = {"LESS": "R", "LV": "-c", **os.environ}  # for colours
        await run_in_terminal(app, command, project.root, variables, role="pager")
