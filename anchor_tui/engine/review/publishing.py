"""Pushing, and pull requests. Nothing here happens unasked, and nothing is forced."""

import subprocess

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.base import find_base
from anchor_tui.engine.git.command import environment_without_repository, git, try_git
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.account import account, headline
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.text import literal, one_line

_NETWORK_SECONDS = 600
_LONGEST_BODY = 60_000  # GitHub takes 65,536 characters


def push(project: Project, branch: str, commit: str | None = None) -> None:
    """Push a branch to `origin`, at its tip or at `commit`."""
    _require_origin(project)
    ref = f"refs/heads/{branch}"
    git(project.root, "push", "origin", f"{commit or ref}:{ref}", timeout=_NETWORK_SECONDS)


def pull_request(project: Project, plan: Plan, evidence: Evidence) -> str:
    import shutil

    if evidence.state != "unmerged":
        raise AnchorError(f"{plan.slug} has no unmerged commits to open a pull request for")
    if not shutil.which("gh"):
        raise AnchorError("a pull request needs GitHub's `gh` on PATH: install it, then log in")
    _require_origin(project)
    asked = ("ls-remote", "--heads", "origin", f"refs/heads/{evidence.target}")
    is_shared = git(project.root, *asked, timeout=_NETWORK_SECONDS)
    base = evidence.target if is_shared else find_base(open_repository(project.root)).mainline.name
    push(project, evidence.branch, evidence.commit)
    title = f"Merge {evidence.branch}" if plan.private else one_line(plan.label)
    # Commands, notes and the critic's words can all quote a private plan.
    text = headline(evidence) if plan.private else "\n".join(account(evidence))
    body = fenced(literal(text.replace(project.root, "."))[:_LONGEST_BODY])
    flags = (f"--base={base}", f"--head={evidence.branch}", f"--title={title}", "--body-file=-")
    try:
        done = subprocess.run(
            ["gh", "pr", "create", *flags],
            cwd=project.root,
            env={**environment_without_repository(), "GH_PROMPT_DISABLED": "1"},
            input=body,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_NETWORK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise AnchorError(f"{evidence.branch} is pushed, but gh gave no answer") from None
    if done.returncode:
        raise AnchorError(f"{evidence.branch} is pushed, but gh failed: {one_line(done.stderr)}")
    return done.stdout.strip().rpartition("\n")[2]


def _require_origin(project: Project) -> None:
    if try_git(project.root, "remote", "get-url", "origin") is None:
        raise AnchorError("there is nowhere to push: add a remote named origin")
