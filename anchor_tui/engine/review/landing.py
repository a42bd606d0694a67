"""One landing: try the merge, and only if it passes move the target branch."""

import asyncio
from collections.abc import Callable

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.git.advance import Advance, Overlap, TipMoved, advance, require_room
from anchor_tui.engine.git.repository import Branch, Repository, merge_base
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import queue
from anchor_tui.engine.review.record import OnProgress
from anchor_tui.engine.review.trial import Merge, Trial, scratch

_MOST_RACES = 3


def land(
    project: Project,
    repo: Repository,
    merge: Merge,
    *,
    key: str,
    rel: str | None,
    find_target: Callable[[], tuple[Branch, str]],
    still_wanted: Callable[[], object],
    on_progress: OnProgress | None,
) -> str:
    """Returns the target's new tip. Call it within `queue.landing_turn`.

    `find_target` gives the branch and the commit to merge with. `still_wanted` raises if not.
    """
    trial = Trial(project, repo, key, merge, on_progress)

    async def attempt() -> str:
        target, onto = find_target()
        if merge_base(repo, onto, merge.commit) is None:
            raise AnchorError(f"{merge.branch} shares no history with {merge.target}: rebase it")
        queue.declare(project, queue.Intent(merge.branch, rel))
        with scratch(project, repo, onto, key) as checkout:
            merged = await trial.merge(checkout)
            move = Advance(target.name, target.commit if target.local else None, merged)
            require_room(repo, move, queue.plans_to_keep)  # before checks that may be long
            await trial.check(checkout)
        still_wanted()
        queue.declare(project, queue.Intent(merge.branch, rel, move))
        advance(repo, move, queue.plans_to_keep, trial.secrets.key_variables)
        return merged

    try:
        tip = _until_won(lambda: asyncio.run(attempt()))
    except Overlap as overlap:
        queue.withdraw(project)
        raise trial.failed("overlap", str(overlap), "", overlap.files) from None
    except Exception:
        queue.withdraw(project)
        raise
    try:
        trial.journal.record("note", text=f"{merge.target} is now at {tip[:7]}")
        if rel:
            queue.complete_merged(project, repo, rel, merge.target)
    except OSError as error:
        raise AnchorError(
            f"{merge.target} has {merge.branch}, but that could not be recorded: {explain(error)}\n"
            "mend that, and the next `anchor-tui review` finishes it"
        ) from None
    queue.withdraw(project)
    return tip


def _until_won(attempt: Callable[[], str]) -> str:
    """A merge that was checked against a tip that has moved is made and checked again."""
    for _ in range(_MOST_RACES - 1):
        try:
            return attempt()
        except TipMoved:
            continue
    return attempt()
