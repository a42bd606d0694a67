"""The evidence as plain text."""

from collections.abc import Iterable

from anchor_tui.engine.plans.lanes import REVIEW, split_rel
from anchor_tui.engine.review.concerns import concerns, state_in_words
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.message import landing_in_words, landing_lines
from anchor_tui.engine.review.probe_results import probe_in_words
from anchor_tui.engine.text import count
from anchor_tui.engine.verification.model import CheckResult
from anchor_tui.engine.verification.summary import comparison_lines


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
    lines += (f"Note: {note}" for note in evidence.trunk_notes)
    lines += _part("Checks", (line for c in evidence.checks for line in check_lines(c)))
    lines += _part("Probe", [probe_in_words(evidence.probed)] if evidence.probed else [])
    lines += _part("Concerns", (concern.text for concern in concerns(evidence)))
    lines += _part("The executor says", "\n".join(evidence.closing_words).splitlines())
    if delivery := evidence.delivery:
        lines += _part(f"The worker says{on(delivery.commit)}", delivery.summary.splitlines())
        lines += _part("Unproven, by its own word", delivery.unproven)
    lines += _part("Commits", (commit.in_words for commit in evidence.own_commits))
    if evidence.state == "unmerged":
        lines += _part(landing_in_words(evidence), landing_lines(evidence))
    lines += _part("Commits from outside this plan", (c.in_words for c in evidence.foreign))
    lines += _part("Files", (f"{f.path}  +{f.added} −{f.removed}" for f in evidence.files))
    if critic := evidence.critic:
        lines += ["", f"{critic.heading}{on(critic.commit)}"]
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
