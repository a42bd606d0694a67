"""Write comments on a diff, and find where saved ones belong in it."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from anchor_tui.engine.diff.model import DiffLine
from anchor_tui.engine.files import read_text, remove_file, replace_file
from anchor_tui.engine.git.command import GitError
from anchor_tui.engine.git.diff import hunk_range, read_patch, split_patch
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.comments import Comment, read_comments, save_comments
from anchor_tui.engine.review.shown_diff import ShownDiff


class PlacedComment(NamedTuple):
    comment: Comment
    first: int  # its lines in the diff shown; 0 for a whole file, or if they have changed since
    last: int
    is_on_old: bool = False

    @property
    def is_outdated(self) -> bool:
        return bool(self.comment.last) and not self.last


def comment_on_lines(diff: ShownDiff, lines: Sequence[DiffLine]) -> Comment:
    """Return an empty comment on lines of one file: its new lines, unless they only remove."""
    file, signs = lines[0].hunk.file, {line.sign for line in lines}
    if "-" in signs and "+" not in signs:
        return Comment(file.old_path, lines[0].old, lines[-1].old, "", diff.old)
    kept = [line for line in lines if line.sign != "-"]
    return Comment(file.path, kept[0].new, kept[-1].new, "", diff.new)


def replace_comment(project: Project, key: str, old: Comment | None, new: Comment | None) -> None:
    """Add, change or delete one comment, and keep any that were saved from elsewhere."""
    comments = list(read_comments(project, key))
    at = comments.index(old) if old and old in comments else len(comments)
    comments[at : at + 1] = [new] if new else []
    save_comments(project, key, comments)


def place_comments(project: Project, key: str, diff: ShownDiff) -> list[PlacedComment]:
    return [_placed(project, comment, diff) for comment in read_comments(project, key)]


def _placed(project: Project, comment: Comment, diff: ShownDiff) -> PlacedComment:
    sides = [(diff.new, False), (diff.old, True)] if comment.last and diff.new else []
    # A comment on removed lines stays with them, even if the new side has them too.
    for commit, is_old in sorted(sides, key=lambda side: side[0] != comment.commit):
        if (shift := _shift(project, comment, commit)) is not None:
            return PlacedComment(comment, comment.first + shift, comment.last + shift, is_old)
    return PlacedComment(comment, 0, 0)


def _shift(project: Project, comment: Comment, commit: str) -> int | None:
    """Return how far down `commit` has the comment's lines, or None if it has changed them."""
    if commit == comment.commit:
        return 0
    try:
        path = f":(literal){comment.path}"
        patch = read_patch(project.root, "-U0", "--text", comment.commit, commit, "--", path)
    except GitError:
        return None
    shift = 0
    for hunk in (hunk for file in split_patch(patch) for hunk in file.hunks):
        start, removed, _, added = hunk_range(hunk)
        start += not removed  # An insertion is numbered by the line above it.
        if start + removed <= comment.first:
            shift += added - removed
        elif start <= comment.last:
            return None
    return shift


def read_unsent_notes(project: Project, key: str) -> str:
    """Return the notes for Needs Work that were typed and never sent."""
    with contextlib.suppress(FileNotFoundError):
        return read_text(_notes_path(project, key))
    return ""


def save_unsent_notes(project: Project, key: str, text: str) -> None:
    if text:
        replace_file(_notes_path(project, key), text.encode(errors="replace"))
    else:
        remove_file(_notes_path(project, key))


def _notes_path(project: Project, key: str) -> str:
    return run_file(project, record_id(key), "unsent-notes.txt")
