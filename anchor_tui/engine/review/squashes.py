"""Recognise a branch whose work reached the trunk in other commits: squashed, or rebased."""

import functools
from collections import Counter
from itertools import chain

from anchor_tui.engine.git.branches import Branch
from anchor_tui.engine.git.commits import list_commits
from anchor_tui.engine.git.edits import has_had_edits, is_reverted, is_undone
from anchor_tui.engine.git.repository import Repository, is_ancestor, merge_base
from anchor_tui.engine.git.trees import Entry, tree_changes
from anchor_tui.engine.plans.trailers import GREP, Trailers, read_trailers, standing_steps


def has_work(
    repo: Repository,
    branch: Branch | None,
    delivered: str | None,
    trunk: str,
    base: str | None = None,
) -> bool:
    """Return whether `trunk` has a plan's work, whether merged, squashed or rebased.

    The branch may be gone, as after a pull request. Give `base`, the merge base, if it is known.
    """
    tip = branch.commit if branch else delivered
    if not (tip and (base := base or merge_base(repo, tip, trunk))):
        return False
    if base == tip:
        return not is_reverted(repo, trunk, list_commits(repo, [tip], [], "--max-count=1"))
    if _has_same_changes(repo, trunk, base, tip):
        return True
    # Someone may have added to the pull request before it was merged.
    pushed = branch.on_remote if branch else None
    has_grown = pushed and pushed != tip and is_ancestor(repo, tip, pushed)
    if has_grown and has_work(repo, None, pushed, trunk):
        return True
    # A commit that was amended by hand keeps its trailers, so they would no longer describe it.
    return tip == delivered and _has_same_steps(repo, trunk, base, tip)


@functools.lru_cache(maxsize=1024)
def _has_same_changes(repo: Repository, trunk: str, base: str, tip: str) -> bool:
    """Return whether the trunk has, at some commit since `base`, had every edit of the branch."""
    theirs = _changed_files(repo, base, trunk)
    ours = {change.path: change.new for change in tree_changes(repo, base, tip)}
    if not (ours and ours.keys() <= theirs.keys()):
        return False
    return ours.items() <= theirs.items() or has_had_edits(repo, trunk, base, tip)


def _has_same_steps(repo: Repository, trunk: str, base: str, tip: str) -> bool:
    """Return whether the trunk's messages since `base` name each step that the branch has.

    This recognises work that was edited on its way, as when a conflict was resolved.
    """
    landed = _steps_since(repo, base, trunk)
    if not (landed and _changed_files(repo, base, trunk)):
        return False
    steps = [read_trailers(c.message) for c in list_commits(repo, [tip], [base], "--no-merges")]
    is_named = bool(steps) and all(steps) and Counter(chain(*steps)) <= landed
    return is_named and not is_undone(repo, trunk, base, tip)


@functools.lru_cache(maxsize=64)
def _changed_files(repo: Repository, base: str, trunk: str) -> dict[str, Entry]:
    return {change.path: change.new for change in tree_changes(repo, base, trunk)}


@functools.lru_cache(maxsize=64)
def _steps_since(repo: Repository, base: str, trunk: str) -> Counter[Trailers]:
    return Counter(one for _, one in standing_steps(list_commits(repo, [trunk], [base], *GREP)))
