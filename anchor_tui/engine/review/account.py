"""The evidence in plain lines, for the command line and for a pull request."""

from collections.abc import Iterable

from anchor_tui.engine.plans.lanes import REVIEW, split_rel
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.text import count

_STATES = {"merged": "already merged", "empty": "no commits", "no-branch": "no branch"}


def standing(evidence: Evidence) -> str:
    """A word or two for a row of the queue."""
    if evidence.state != "unmerged":
        return _STATES[evidence.state]
    if evidence.failure:
        return f"landing failed ({evidence.failure.kind})"
    if not evidence.verified:
        return "unverified"
    return "verified, but look closely" if evidence.generic or evidence.flagged else "verified"


def headline(evidence: Evidence) -> str:
    if evidence.commit is None:
        return f"{evidence.branch}: {standing(evidence)}"
    size = f"{count(len(evidence.files), 'file')}, +{evidence.added} −{evidence.removed}"
    place = f"{evidence.branch} at {evidence.commit[:10]} → {evidence.target}"
    return f"{place}: {standing(evidence)}, {size}"


def account(evidence: Evidence) -> list[str]:
    def on(commit: str | None) -> str:
        older = "" if commit == evidence.commit else ", not the commit shown"
        return f" (on {commit[:10]}{older})" if commit else ""

    lines = [evidence.title, headline(evidence)]
    if (lane := split_rel(evidence.rel)[0]) != REVIEW:
        lines.append(f"This plan is not in review: it stands in {lane}/.")
    if evidence.delivered not in (None, evidence.commit):
        lines.append(f"The branch has moved since {(evidence.delivered or '')[:10]} was delivered.")
    lines += _part("Files", (f"{f.path}  +{f.added} −{f.removed}" for f in evidence.files))
    lines += _part("Checks", (f"{c.command}: {c.result}{on(c.commit)}" for c in evidence.checks))
    lines += _part("No command checked", evidence.unchecked)
    lines += _part("Changed tests or checked files", evidence.flagged)
    lines += _part("Outside the plan's scope", evidence.outside_scope)
    if delivery := evidence.delivery:
        lines += _part(f"The worker says{on(delivery.commit)}", delivery.summary.splitlines())
        lines += _part("Unproven, by its own word", delivery.unproven)
        lines += _part("Its account differs from the diff", delivery.mismatches)
    lines += _part("Decided alone", evidence.decisions)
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
