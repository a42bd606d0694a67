"""A reviewer's comments on lines, which are kept until Needs Work sends them."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import msgspec

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_bytes, remove_file, replace_file
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.edit import checked_text
from anchor_tui.engine.plans.lanes import COMPLETED, DISCARDED, REVIEW
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.scope import Gate, Scope, is_inside, matches, normalise
from anchor_tui.engine.secrets import is_secret_file
from anchor_tui.engine.text import one_line

MOST_COMMENTS = 100
MOST_CHARACTERS = 16_000  # of all their texts, since a model is given them uncut
_LONGEST_PATH = 1024
_MOST_BYTES = 4 << 20  # JSON may need twelve for a character


@dataclass(frozen=True, slots=True)
class Comment:
    path: str  # from the project's root
    first: int  # the first and last line, from 1; both 0 for the whole file
    last: int
    text: str
    commit: str  # whose file has those lines: the tip that was shown, or its base for removed ones


@dataclass(frozen=True, slots=True)
class _Saved:
    time: float
    comments: list[Comment]


def read_comments(project: Project, key: str) -> list[Comment]:
    path = _path(project, key)
    try:
        saved = msgspec.convert(json.loads(read_bytes(path, _MOST_BYTES)), _Saved)
    except FileNotFoundError:
        return []
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = f"the saved comments are damaged ({error}); mend or delete this file"
        raise UnreadableFile(path, cause) from None
    return [] if _has_left_since(project, key, saved.time) else saved.comments


def save_comments(project: Project, key: str, comments: Sequence[Comment]) -> None:
    """Replace the plan's comments. If they could not be sent, raise and keep the earlier ones."""
    if not comments:
        remove_file(_path(project, key))
        return
    require_within_limits(comments)
    # Only new ones are judged, so that those which an edit of the plan rules out can be deleted.
    earlier = read_comments(project, key)
    if new := [comment for comment in comments if comment not in earlier]:
        require_sendable(new, _scope(project, key))
    saved = _Saved(time.time(), list(comments))
    replace_file(_path(project, key), json.dumps(asdict(saved)).encode())


def require_within_limits(comments: Sequence[Comment]) -> None:
    if len(comments) > MOST_COMMENTS:
        raise AnchorError(f"a round may have {MOST_COMMENTS} comments; keep the rest for the next")
    if sum(len(comment.text) for comment in comments) > MOST_CHARACTERS:
        raise AnchorError(
            f"a round's comments may have {MOST_CHARACTERS:,} characters in all; "
            "shorten some, or keep the rest for the next"
        )


def require_sendable(comments: Sequence[Comment], scope: Scope | None) -> None:
    for comment in comments:
        checked_text(comment.text, "comment")
        require_commentable(comment, scope)


def require_commentable(comment: Comment, scope: Scope | None) -> None:
    if why := _why_refused(comment, scope):
        raise AnchorError(f"cannot comment on {one_line(comment.path)[:200]}: {why}")


def _why_refused(comment: Comment, scope: Scope | None) -> str:
    """A comment lets the model see and change its file, so some files can have none."""
    path = normalise(comment.path)
    if len(path) > _LONGEST_PATH:
        return f"a path may have {_LONGEST_PATH:,} characters"
    if not is_inside(path):
        return "it is not one of the project's files"
    if Gate(None).breaks_role(path):
        return "a run may not change plans; edit it yourself"
    if is_secret_file(path):
        return "it is a file for secrets, which no model may see or change"
    if scope and matches(path, scope.forbidden) and not Gate(scope).in_scope(path):
        return "the plan says not to touch it; take that out of the plan first"
    if not (1 <= comment.first <= comment.last or comment.first == comment.last == 0):
        return "lines count from 1, and a range begins with its first"
    return ""


def _scope(project: Project, key: str) -> Scope | None:
    snapshot = Snapshot(project)
    plan = next((plan for plan in snapshot.lane(REVIEW) if plan.key == key), None)
    return read_body(snapshot.text(plan)).scope if plan else None


def _has_left_since(project: Project, key: str, since: float) -> bool:
    """Return whether the plan was completed or discarded, and has not been brought back.

    Its slug may now be another plan's.
    """
    ends = (COMPLETED, DISCARDED)
    moves = [move for move in Snapshot(project).events if move.key == key and move.time > since]
    return sum(move.target in ends for move in moves) > sum(move.source in ends for move in moves)


def _path(project: Project, key: str) -> str:
    return run_file(project, record_id(key), "comments.json")
