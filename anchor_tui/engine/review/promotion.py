"""Promotion: land the integration branch on mainline."""

import shlex

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.git.branches import Branch
from anchor_tui.engine.git.commits import list_commits, once_on
from anchor_tui.engine.git.repository import Repository, is_ancestor, open_repository
from anchor_tui.engine.git.trunk import Base, find_base, newest
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import merge_queue, publish
from anchor_tui.engine.review.approval import Landed
from anchor_tui.engine.review.confirmation import Confirmed, Doubts, about_commits, about_regained
from anchor_tui.engine.review.evidence import review_queue
from anchor_tui.engine.review.record import OnProgress
from anchor_tui.engine.review.unreviewed import regained, unreviewed
from anchor_tui.engine.text import count
from anchor_tui.engine.verification.checklist import checklist_of

_RECORD = ".promotion"  # no plan has this key


def promote(
    project: Project,
    confirmed: Confirmed = False,
    on_progress: OnProgress | None = None,
    *,
    will_push: bool = False,
) -> Landed:
    """Merge integration into mainline, if the project's `verify` and `test` pass.

    Raises ConfirmationNeeded, LandingFailed, and Unavailable if there is nothing to do.
    """
    from anchor_tui.engine.review.merge import Merge, land

    repo = open_repository(project.root)
    on_origin = publish.fetch_before_landing(project, repo) if will_push else None
    with merge_queue.merge_queue_lock(project, on_progress):
        base = find_base(project, repo)
        name, target = base.integration.name, base.mainline.name
        if not base.has_integration:
            return Landed("no-integration", name, target, None, None)
        source, onto = newest(repo, base.integration)[1], newest(repo, base.mainline)[1]
        if is_ancestor(repo, source, onto):
            if will_push:
                return Landed("already-merged", name, target, None, None)
            raise Unavailable(f"nothing to promote: {target} has all of {name}")
        doubts = _doubts(project, repo, source, base)
        if on_origin is not None:
            doubts += publish.push_doubts(project, repo, target, [source, onto], on_origin)
        doubts.require(confirmed, on_progress)

        def find_target() -> tuple[Branch, str]:
            now = find_base(project, repo)
            if now.mainline != base.mainline:  # It may have been rewritten.
                _about_commits(project, repo, source, now).require_no_more_than(doubts)
            return now.mainline, newest(repo, now.mainline)[1]

        checklist = checklist_of(None, load_settings(project))
        (tip,), _ = land(
            project,
            repo,
            [Merge(_RECORD, None, name, source, target, f"Merge {name} into {target}", checklist)],
            find_target=find_target,
            still_wanted=lambda: None,
            on_progress=on_progress,
        )
    return Landed("merged", name, target, tip, None)


def preview_promotion(project: Project) -> tuple[str, Doubts]:
    """Say what a promotion would do, and what must be confirmed. Raise if it would do nothing."""
    repo = open_repository(project.root)
    base = find_base(project, repo)
    name, target = base.integration.name, base.mainline.name
    if not base.has_integration:
        raise Unavailable(Landed("no-integration", name, target, None, None).summary)
    source, onto = newest(repo, base.integration)[1], newest(repo, base.mainline)[1]
    if not (commits := list_commits(repo, [source], [onto])):
        raise Unavailable(f"nothing to promote: {target} has all of {name}")
    what = f"Merge {count(len(commits), 'commit')} of {name} into {target}"
    return what, _doubts(project, repo, source, base)


def _doubts(project: Project, repo: Repository, source: str, base: Base) -> Doubts:
    if base.mainline.name == "HEAD":
        raise AnchorError("there is no mainline to promote into: make a branch named main")
    waiting = len(review_queue(project))
    reasons = (f"{count(waiting, 'plan')} still to review",) if waiting else ()
    return Doubts(reasons) + _about_commits(project, repo, source, base)


def _about_commits(project: Project, repo: Repository, source: str, base: Base) -> Doubts:
    mainline, onto = base.mainline, newest(repo, base.mainline)[1]
    commits = unreviewed(project, repo, [source], [onto], mainline.refs)
    doubts = about_commits(commits, mainline.name)
    removed = once_on(repo, mainline.refs, [onto]) if commits else set()
    if returning := [commit for commit in commits if commit.id in removed]:
        places = shlex.join([mainline.name, returning[-1].id[:10], base.integration.name])
        taken_out = f"{len(returning)} of them had been taken out of {mainline.name}"
        doubts += Doubts((taken_out, f"`git rebase --onto {places}` leaves those out"))
    return doubts + about_regained(regained(repo, mainline, onto), mainline.name)
