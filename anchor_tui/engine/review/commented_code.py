"""The code that a comment is about: find it from `FILE:LINE`, and quote it for the next round."""

import os
import posixpath
import re
from collections.abc import Sequence

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.plans.comment_notes import Place, QuotedComment
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.comments import Comment, require_commentable
from anchor_tui.engine.review.evidence import Evidence, body_of, gather_evidence
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import count, fair_share, head_and_tail, literal, one_line

_LINES = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?", re.A)
_FORMS = "write FILE, FILE:LINE or FILE:FIRST-LAST"
_LONGEST_QUOTE, _ALL_QUOTES = 2000, 16_000  # characters


def parse_comment(project: Project, plan: Plan, place: str, text: str = "") -> Comment:
    """Make a comment from `FILE`, `FILE:LINE` or `FILE:FIRST-LAST`. Nothing is saved.

    Lines are those of the branch's tip or, in a file that the branch removed, of its base.
    """
    evidence = gather_evidence(project, plan)
    tip = evidence.commit or find_base(project, open_repository(project.root)).commit

    def commit_with(name: str) -> str | None:
        path = _from_root(project, name)
        return next((c for c in (tip, evidence.base) if c and _kind(project, c, path)), None)

    if not place.strip() or "\0" in place:
        raise AnchorError(f"a comment needs a file: {_FORMS}")
    name, first, last = place, 0, 0
    before, _, after = place.rpartition(":")
    if before and not commit_with(place):  # A file's own name may have a colon.
        if lines := _LINES.fullmatch(after):
            name, first, last = before, int(lines[1]), int(lines[2] or lines[1])
        if (lines and not first) or (not lines and commit_with(before)):
            raise AnchorError(f"{one_line(place)} names no line: {_FORMS}, counting from 1")
    commit = commit_with(name)
    comment = Comment(_from_root(project, name), first, last, text, commit or tip)
    require_commentable(comment, body_of(project, plan).scope)
    shown = one_line(comment.path)
    if name.endswith("/") or _kind(project, comment.commit, comment.path) not in (None, "blob"):
        raise AnchorError(f"{shown} is a folder; a comment is on one file")
    if first and not commit:
        raise AnchorError(f"{evidence.branch} has no file {shown}; give its path from the project")
    if first and last > (total := len(_lines_of(project, comment))):
        raise AnchorError(f"{shown} has {count(total, 'line')} of text, so no line {last}")
    return comment


def quote_comments(
    project: Project, evidence: Evidence | None, comments: Sequence[Comment]
) -> list[QuotedComment]:
    """Add each comment's code, with secrets masked. A long quote loses its middle."""
    if not comments:
        return []
    secrets = secrets_of(project)

    def clean(text: str) -> str:
        return secrets.hide(literal(text))

    codes = [
        clean("\n".join(_lines_of(project, c)[c.first - 1 : c.last])) if c.first else ""
        for c in comments
    ]
    room = fair_share([min(len(code), _LONGEST_QUOTE) for code in codes], _ALL_QUOTES)
    return [
        QuotedComment(
            Place(comment.path, comment.first, comment.last),
            remark=_remark(project, evidence, comment) if evidence else "",
            code=head_and_tail(code, min(room, _LONGEST_QUOTE)),
            text=clean(comment.text).strip("\n"),
        )
        for comment, code in zip(comments, codes, strict=True)
    ]


def _remark(project: Project, evidence: Evidence, comment: Comment) -> str:
    """Say so if the lines are not those of the branch's tip."""
    tip, base = evidence.commit, evidence.base
    if not (tip and base) or _blob(project, comment, tip) == _blob(project, comment):
        return ""
    is_old = _blob(project, comment) == _blob(project, comment, base)
    if comment.first:
        return "which your change removed" if is_old else "before the file's latest change"
    return "" if _blob(project, comment, tip) else "which your change removed"


def _from_root(project: Project, name: str) -> str:
    if not os.path.isabs(name):
        return posixpath.normpath(name)
    folder, file = os.path.split(name)
    # The file itself may be a link, which is then the one meant.
    real = os.path.join(os.path.realpath(folder), file)
    return os.path.relpath(real, os.path.realpath(project.root))


def _kind(project: Project, commit: str, path: str) -> str | None:
    return try_git(project.root, "cat-file", "-t", f"{commit}:./{path}")


def _blob(project: Project, comment: Comment, commit: str | None = None) -> str | None:
    name = f"{commit or comment.commit}:./{comment.path}"
    return try_git(project.root, "rev-parse", "--quiet", "--verify", "--end-of-options", name)


def _lines_of(project: Project, comment: Comment) -> list[str]:
    """Return no lines for a file that is binary, or whose commit is gone."""
    blob = _blob(project, comment)
    text = blob and try_git(project.root, "cat-file", "blob", blob)
    if not text or "\0" in text:
        return []
    return os.fsencode(text).decode(errors="replace").split("\n")
