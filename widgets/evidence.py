"""The evidence for a review, in the order in which it settles "can I trust this?"."""

from collections.abc import Iterable, Sequence

from anchor_tui.engine.plans.steps import Work
from anchor_tui.engine.review.account import standing
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.merges import PendingMerge
from anchor_tui.engine.runs.rounds import review_steps
from anchor_tui.engine.text import count
from anchor_tui.keys.keymap import key, with_keys
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.document import Passage
from anchor_tui.widgets.lines import Line, Span

_DOUBT: Span = (" ? ", "warn")
_WARNING: Span = (" ▲ ", "warn")
_INDENT: Span = ("   ", "plain")


def mark(evidence: Evidence) -> Span:
    if evidence.failure:
        return f"✗ {evidence.failure.kind}", "bad"
    if evidence.state == "unmerged" and evidence.verified:
        return "✓ verified", "good"
    return f"? {standing(evidence)}", "warn"


def headline(evidence: Evidence, has_hidden: bool) -> list[Line]:
    """The answer, then what it is about."""
    concerns = _concerns(evidence, has_hidden)
    answer = _answer(evidence, is_clear=not concerns)
    spans: list[Span] = [(f" {answer[0]}", answer[1])]
    for remark in concerns or _assurances(evidence):
        spans += [(" · ", "muted"), remark]
    size = f" {count(len(evidence.files), 'file')} +{evidence.added:,} −{evidence.removed:,} "
    place = f"  {evidence.branch} {_short(evidence.commit)} → {evidence.target}"
    about: list[Span] = [(f" {evidence.title}", "strong"), (place, "muted")]
    return [Line(spans), Line(about, [(size, "muted")])]


def evidence_passages(evidence: Evidence, work: Work, hiding: list[str]) -> list[Passage]:
    is_moved = evidence.delivered not in (None, evidence.commit)
    moved = f"The branch has changed since {_short(evidence.delivered)} was delivered."
    files = (f"{file.path}  +{file.added:,} −{file.removed:,}" for file in evidence.files)
    notes = (step.task.split("\n")[1].removeprefix("- ") for step in review_steps(work, None))
    return [
        *_failure(evidence),
        *_items([moved] * is_moved, _WARNING),
        *_section("Checks", _checks(evidence)),
        *_section("No command checked", _items(evidence.unchecked, _DOUBT)),
        *_section("Changed tests or checked files", _items(evidence.flagged, _WARNING)),
        *_section("Outside the plan's scope", _items(evidence.outside_scope, _WARNING)),
        *_section("Hidden characters are added to", _items(hiding, _WARNING)),
        *_section("Done when", _items(work.done_when.splitlines())),
        *_section("Earlier review notes", _items(notes)),
        *_critic(evidence),
        *_delivery(evidence),
        *_section("Decided alone", _items(evidence.decisions, _WARNING)),
        *_cost(evidence),
        *_section("Files", _items(files if len(evidence.files) > 1 else ())),
    ]


def idle_passages(pending: Sequence[PendingMerge]) -> list[Passage]:
    rows = (f"{row.branch} → {row.target}: {count(row.ahead, 'commit')}" for row in pending)
    how = with_keys("Press {go_board}, select a Ready card and press {run}.")
    return [
        Passage(f"A run that passes comes here. {how}", "muted"),
        Passage(f"{key('promote')} promotes approved work to mainline.", "muted"),
        Passage(""),
        *_section("Unmerged branches", _items(rows)),
    ]


def _answer(evidence: Evidence, *, is_clear: bool) -> Span:
    if failure := evidence.failure:
        return f"✗ Did not land: {failure.summary}", "bad"
    if evidence.state != "unmerged":
        return f"? {standing(evidence).capitalize()}: approving merges nothing", "warn"
    failed = [check for check in evidence.checks if check.result not in ("passed", "not run")]
    if any(check.commit == evidence.commit for check in failed):
        return "✗ A check failed on this commit", "bad"
    if not evidence.verified:
        return "? Unverified", "warn"
    return ("✓ Verified", "good") if is_clear else ("▲ Verified, but look closely", "warn")


def _concerns(evidence: Evidence, has_hidden: bool) -> list[Span]:
    verdict = evidence.critic and evidence.critic.verdict
    found = {
        f"critic says {verdict}": verdict in ("REVISE", "ESCALATE"),
        "changed since delivery": evidence.delivered not in (None, evidence.commit),
        "hidden characters": has_hidden,
        "outside its scope": evidence.outside_scope,
        "changes its own checks": evidence.flagged,
        "its account differs": evidence.delivery and evidence.delivery.mismatches,
        f"{count(len(evidence.unchecked), 'thing')} unchecked": evidence.unchecked,
        f"{len(evidence.decisions)} decided alone": evidence.decisions,
    }
    return [(concern, "warn") for concern, applies in found.items() if applies]


def _assurances(evidence: Evidence) -> list[Span]:
    if evidence.failure or not evidence.verified:
        return []
    critic = evidence.critic
    accepts = critic and critic.verdict and critic.commit == evidence.commit
    passed: Span = (f"{count(len(evidence.checks), 'check')} passed on this commit", "plain")
    return [passed, ("critic says ACCEPT", "plain")] if accepts else [passed]


def _failure(evidence: Evidence) -> list[Passage]:
    if not (failure := evidence.failure):
        return []
    output = failure.output.split("\n") if failure.output else []
    lines = [Passage(line, "muted", (" │ ", "rule"), is_code=True) for line in output]
    summary = Passage(failure.summary, "bad", (" ✗ ", "bad"))
    return _section("The last landing", [summary, *lines])


def _checks(evidence: Evidence) -> Iterable[Passage]:
    for check in evidence.checks:
        margin: Span = (" ✓ ", "good") if check.result == "passed" else (" ✗ ", "bad")
        if check.commit is None or check.commit != evidence.commit:
            margin = _DOUBT
        yield Passage(check.command, "plain", margin, is_code=True)
        yield Passage(check.result + _on(check.commit, evidence), margin[1], _INDENT)


def _critic(evidence: Evidence) -> list[Passage]:
    if not (critic := evidence.critic):
        return _section(
            "Critic", _items([f"Not asked yet; {key('critic')} asks."] * bool(evidence.files))
        )
    reasons = (line for line in critic.text.splitlines() if line != f"Verdict: {critic.verdict}")
    heading = f"Critic: {critic.verdict or 'no verdict'}{_on(critic.commit, evidence)}"
    tone: Tone = "strong" if critic.verdict in (None, "ACCEPT") else "bad"
    return [Passage(heading, tone), *_items(reasons)]


def _delivery(evidence: Evidence) -> list[Passage]:
    if not (delivery := evidence.delivery):
        return []
    heading = f"The worker says{_on(delivery.commit, evidence)}"
    return [
        *_section(heading, _items(delivery.summary.splitlines())),
        *_section("Unproven, by its own word", _items(delivery.unproven, _DOUBT)),
        *_section("Its account differs from the diff", _items(delivery.mismatches, _WARNING)),
    ]


def _cost(evidence: Evidence) -> list[Passage]:
    spend = evidence.spend
    parts = [count(spend.calls, "call")]
    if spend.prompt_tokens or spend.completion_tokens:
        parts.append(f"{spend.prompt_tokens:,} tokens in, {spend.completion_tokens:,} out")
    parts.append("no prices set" if spend.cost is None else f"{spend.cost:.4f}")
    return [Passage(" · ".join(parts), "plain", ("Cost ", "strong"))] * bool(spend.calls)


def _section(heading: str, body: Iterable[Passage]) -> list[Passage]:
    passages = list(body)
    return [Passage(heading, "strong"), *passages] if passages else []


def _items(texts: Iterable[str], margin: Span = _INDENT) -> list[Passage]:
    return [Passage(text, "plain", margin) for text in texts if text.strip()]


def _on(commit: str | None, evidence: Evidence) -> str:
    older = "" if commit == evidence.commit else ", not the commit shown"
    return f" on {_short(commit)}{older}" if commit else ""


def _short(commit: str | None) -> str:
    return (commit or "")[:7]
