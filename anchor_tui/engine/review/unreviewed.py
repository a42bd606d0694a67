"""Find the commits that would travel with reviewed work, though no reviewed plan has them."""

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence

from anchor_tui.engine.files import append_line, make_folder, read_bytes
from anchor_tui.engine.git.branches import TRUNKS, Branch
from anchor_tui.engine.git.commits import (
    Commit,
    commit_ids,
    earlier_tips,
    list_commits,
    once_on,
    without_plain_merges,
)
from anchor_tui.engine.git.remote import tracking_ref
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trunk import Base
from anchor_tui.engine.journal.reader import REVIEW_FOLDER
from anchor_tui.engine.plans.trailers import digest, read_trailers
from anchor_tui.engine.project import Project

_MOST_BYTES = 1 << 30


def commits_on_trunks(repo: Repository, base: Base) -> set[str]:
    """Return the commits that the base lacks, and that a trunk has or once had."""
    usual = (place + name for place in ("refs/heads/", tracking_ref("")) for name in TRUNKS)
    refs = list({*usual, *base.integration.refs, *base.mainline.refs})
    return commit_ids(repo, {*refs, *earlier_tips(repo, refs)}, [base.commit])


def not_the_plans(
    commits: Sequence[Commit],
    slugs: Iterable[str],
    bases: Iterable[str],
    on_trunks: Collection[str],
) -> list[Commit]:
    """Return those of a branch's commits that are not its plan's work.

    These lie under a base that a run started from, are or were on a trunk, or are another plan's.
    """
    below, own, found = set(bases), set(map(digest, slugs)), []
    for commit in reversed(commits):
        plans = {trailers.plan for trailers in read_trailers(commit.message)}
        if commit.id in below:
            below.update(commit.parents)
        if commit.id in below or (own.isdisjoint(plans) and (plans or commit.id in on_trunks)):
            found.append(commit)
    return found[::-1]


def regained(repo: Repository, branch: Branch, onto: str) -> list[Commit]:
    """Return the commits that were taken out of a branch, and that `onto` would bring back."""
    if not branch.local or onto == branch.commit:
        return []
    lost = once_on(repo, branch.refs[:1], [])
    commits = list_commits(repo, [onto], [branch.commit]) if lost else []
    return without_plain_merges(repo, [commit for commit in commits if commit.id in lost])


def record_approval(project: Project, commits: Iterable[str]) -> None:
    if ids := "\n".join(commits):
        make_folder(os.path.dirname(_approvals(project)))
        append_line(_approvals(project), ids.encode())


def unreviewed(
    project: Project, repo: Repository, tips: list[str], without: list[str], target: list[str]
) -> list[Commit]:
    """Return the commits that `tips` hold and `without` do not, apart from approved ones.

    A commit that has since been taken out of the refs in `target` no longer counts as approved.
    """
    if not (commits := list_commits(repo, tips, without)):
        return []
    approved = set[str]()
    with contextlib.suppress(FileNotFoundError):
        approved = set(os.fsdecode(read_bytes(_approvals(project), _MOST_BYTES)).split())
    approved -= once_on(repo, target, without)
    return without_plain_merges(repo, [commit for commit in commits if commit.id not in approved])


def _approvals(project: Project) -> str:
    return os.path.join(project.runs, REVIEW_FOLDER, "approved-commits")
