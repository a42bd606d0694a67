"""Push a trunk, or open a pull request, once it is known which commits would leave."""

import contextlib
from dataclasses import replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git import forge
from anchor_tui.engine.git.branches import find_branch
from anchor_tui.engine.git.command import GitError
from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.git.remote import fetch_branches, origin_url, push_commit, tracking_ref
from anchor_tui.engine.git.repository import Repository, open_repository
from anchor_tui.engine.git.trunk import find_base, newest
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.leases import synchronise_shared_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.trailers import digest
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.confirmation import Confirmed, Doubts, about_commits
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.record import OnProgress
from anchor_tui.engine.review.text import evidence_lines, headline
from anchor_tui.engine.review.unreviewed import unreviewed
from anchor_tui.engine.text import count, literal, one_line

_MOST_BODY_BYTES = 60_000  # GitHub takes 65,536 characters


def fetch_trunks(project: Project, repo: Repository) -> list[str]:
    """Fetch mainline and the integration branch. Return the names of those that `origin` has."""
    origin_url(repo)
    base = find_base(project, repo)
    return fetch_branches(repo, base.integration.name, base.mainline.name)


def fetch_before_landing(project: Project, repo: Repository) -> list[str] | None:
    """Like `fetch_trunks`, but return None if `origin` is out of reach. The work can still land."""
    with contextlib.suppress(GitError):
        return fetch_trunks(project, repo)
    return None


def push_doubts(
    project: Project, repo: Repository, branch: str, tips: list[str], on_origin: list[str]
) -> Doubts:
    return about_commits(_leaving(project, repo, branch, tips, on_origin), f"origin/{branch}")


def push_trunk(
    project: Project,
    name: str | None = None,
    confirmed: Confirmed = False,
    on_progress: OnProgress | None = None,
) -> str:
    """Push a trunk, by default the one that work lands on. Return its name."""
    repo = open_repository(project.root)
    on_origin = fetch_trunks(project, repo)
    name = name or find_base(project, repo).integration.name
    if not (branch := find_branch(repo, name)):
        raise AnchorError(f"there is no branch {name} to push")
    commit = newest(repo, branch)[1]
    push_doubts(project, repo, name, [commit], on_origin).require(confirmed, on_progress)
    push_commit(repo, commit, name)
    synchronise_shared_leases(project)
    return name


def pull_request(
    project: Project,
    plan: Plan,
    evidence: Evidence,
    confirmed: Confirmed,
    on_progress: OnProgress | None,
) -> str:
    if not (evidence.state == "unmerged" and evidence.commit):
        raise AnchorError(f"{plan.slug} has no unmerged commits to open a pull request for")
    repo = open_repository(project.root)
    program = forge.program_for(origin_url(repo))
    forge.require_program(program, "a pull request")
    if not (on_origin := fetch_trunks(project, repo)):
        raise AnchorError(f"origin has no {evidence.target} for a pull request: push that first")
    base, own = on_origin[0], set(evidence.own_commits)
    leaving = _leaving(project, repo, base, [evidence.commit], on_origin)
    others = dict.fromkeys([*evidence.foreign, *(c for c in leaving if c not in own)])
    can_rebase = bool(own and evidence.foreign)
    about_commits(list(others), "the pull request", can_rebase).require(confirmed, on_progress)
    shown, title = replace(evidence, target=base, trunk_notes=()), one_line(plan.label)
    if plan.private:
        # Branches are named after plans. Commands, notes and the critic's words can quote one.
        shown = replace(shown, branch=f"feature/{digest(plan.slug)}", stands_on=())
        title = f"Change {count(len(evidence.files), 'file')}"
    push_commit(repo, evidence.commit, shown.branch)
    text = headline(shown) if plan.private else "\n".join(evidence_lines(shown))
    text = literal(text.replace(project.root, "."))
    body = fenced(text.encode(errors="replace")[:_MOST_BODY_BYTES].decode(errors="ignore"))
    try:
        return forge.open_request(project.root, program, shown.branch, base, title, body)
    except AnchorError as error:
        raise AnchorError(f"{shown.branch} is pushed, but {error}") from None


def _leaving(
    project: Project, repo: Repository, branch: str, tips: list[str], on_origin: list[str]
) -> list[Commit]:
    """Return the unreviewed commits that a branch of `origin` would gain from `tips`."""
    mainline = find_base(project, repo).mainline.name
    published = [tracking_ref(name) for name in (branch, mainline) if name in on_origin]
    return unreviewed(project, repo, tips, published, published)
