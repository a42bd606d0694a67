"""The evidence as plain text, pushing, and pull requests. Nothing is ever force-pushed."""

from collections.abc import Iterable

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.lanes import REVIEW, split_rel
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.concerns import concerns, state_in_words
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.text import count, literal, one_line
from anchor_tui.engine.verification.model import CheckResult
from anchor_tui.engine.verification.summary import comparison_lines

_NETWORK_SECONDS = 600
_LONGEST_BODY = 60_000  # GitHub takes 65,536 characters


def headline(evidence: Evidence) -> str:
    if evidence.commit is None:
        return f"{evidence.branch}: {state_in_words(evidence)}"
    size = f"{count(len(evidence.files), 'file')}, +{evidence.added} −{evidence.removed}"
    place = f"{evidence.branch} at {evidence.commit[:10]} → {evidence.destination}"
    return f"{place}: {state_in_words(evidence)}, {size}"


def evidence_lines(evidence: Evidence) -> list[str]:
    def on(commit: str | None) -> str:
        older = "" if commit == evidence.commit else ", not the commit shown"
        return f" (on {commit[:10]}{older})" if commit else ""

    def check_lines(check: CheckResult) -> list[str]:
        comparison, proves = evidence.comparison(check.command), check.command in evidence.proved_by
        details = comparison_lines(comparison, proves) if comparison else []
        return [f"{check.command}: {check.result}{on(check.commit)}", *(f"  {d}" for d in details)]

    lines = [evidence.title, headline(evidence)]
    if (lane := split_rel(evidence.rel)[0]) != REVIEW:
        lines.append(f"This plan is not in review: it stands in {lane}/.")
    lines += _part("Checks", (line for c in evidence.checks for line in check_lines(c)))
    lines += _part("Concerns", (concern.text for concern in concerns(evidence)))
    lines += _part("The executor says", "\n".join(evidence.closing_words).splitlines())
    if delivery := evidence.delivery:
        lines += _part(f"The worker says{on(delivery.commit)}", delivery.summary.splitlines())
        lines += _part("Unproven, by its own word", delivery.unproven)
    lines += _part("Files", (f"{f.path}  +{f.added} −{f.removed}" for f in evidence.files))
    if critic := evidence.critic:
        lines += ["", f"Critic: {critic.verdict or 'no verdict'}{on(critic.commit)}"]
        lines += [f"  {line}" for line in critic.text.splitlines()]
    if failure := evidence.failure:
        lines += _part("The last landing failed", [failure.summary, *failure.output.splitlines()])
    if (spend := evidence.spend).prompt_tokens or spend.completion_tokens:
        cost = "" if spend.cost is None else f", cost {spend.cost:.4f}"
        tokens = f"{spend.prompt_tokens:,} tokens in, {spend.completion_tokens:,} out"
        lines += ["", f"{count(spend.calls, 'call')}, {tokens}{cost}"]
    return lines


def _part(heading: str, items: Iterable[str]) -> list[str]:
    body = [f"  {item}" for item in items]
    return ["", f"{heading}:", *body] if body else []


def push(project: Project, branch: str, commit: str | None = None) -> None:
    """Push a branch to `origin`, at its tip or at `commit`."""
    _require_origin(project)
    ref = f"refs/heads/{branch}"
    git(project.root, "push", "origin", f"{commit or ref}:{ref}", timeout=_NETWORK_SECONDS)


def pull_request(project: Project, plan: Plan, evidence: Evidence) -> str:
    import shutil

    from anchor_tui.engine.git.forge import run_forge

    if evidence.state != "unmerged":
        raise AnchorError(f"{plan.slug} has no unmerged commits to open a pull request for")
    if not shutil.which("gh"):
        raise AnchorError("a pull request needs GitHub's `gh` on PATH: install it, then log in")
    _require_origin(project)
    asked = ("ls-remote", "--heads", "origin", f"refs/heads/{evidence.target}")
    is_shared = git(project.root, *asked, timeout=_NETWORK_SECONDS)
    base = (
        evidence.target
        if is_shared
        else find_base(project, open_repository(project.root)).mainline.name
    )
    push(project, evidence.branch, evidence.commit)
    title = f"Merge {evidence.branch}" if plan.private else one_line(plan.label)
    # Commands, notes and the critic's words can all quote a private plan.
    text = headline(evidence) if plan.private else "\n".join(evidence_lines(evidence))
    body = fenced(literal(text.replace(project.root, "."))[:_LONGEST_BODY])
    flags = (f"--base={base}", f"--head={evidence.branch}", f"--title={title}", "--body-file=-")
    try:
        printed = run_forge(project.root, "gh", "pr", "create", *flags, stdin=body)
    except AnchorError as error:
        raise AnchorError(f"{evidence.branch} is pushed, but {error}") from None
    return printed.strip().rpartition("\n")[2]


def _require_origin(project: Project) -> None:
    if try_git(project.root, "remote", "get-url", "origin") is None:
        raise AnchorError("there is nowhere to push: add a remote named origin")
