"""Lay out a review's evidence, with what matters most for trusting the change first."""

from collections.abc import Iterable, Sequence

from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.review.concerns import (
    concern_labels,
    concerns,
    is_usual,
    review_state,
    state_in_words,
)
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.message import landing_in_words, landing_lines, landing_of
from anchor_tui.engine.review.pending import PendingMerge
from anchor_tui.engine.review.probe_results import probe_in_words
from anchor_tui.engine.runs.commits import review_steps
from anchor_tui.engine.text import count
from anchor_tui.engine.verification.summary import results_in_words, who_wrote_the_test
from anchor_tui.keys.keymap import key, with_keys
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.document import Passage
from anchor_tui.widgets.lines import Line, Span

_DOUBT: Span = (" ? ", "warn")
_WARNING: Span = (" ▲ ", "warn")
_REMARK: Span = (" · ", "muted")
_QUOTE: Span = ("     │ ", "rule")
_INDENT: Span = ("   ", "plain")


def mark(evidence: Evidence) -> Span:
    """The grade as a card and the queue show it."""
    match review_state(evidence):
        case "verified":
            return "✓ verified", "good"
        case "look-closely":
            return "▲ verified", "warn"
        case "checks-pass":
            return "○ checks pass", "info"
        case "landing-failed" if evidence.failure:
            return f"✗ {evidence.failure.kind}", "bad"
    return f"? {state_in_words(evidence)}", "warn"


def headline(evidence: Evidence) -> list[Line]:
    """Return the verdict, followed by the plan that it is about."""
    warnings: list[Span] = [(concern, "warn") for concern in concern_labels(evidence)]
    answer = _answer(evidence)
    spans: list[Span] = [(f" {answer[0]}", answer[1])]
    for remark in warnings or _assurances(evidence):
        spans += [(" · ", "muted"), remark]
    size = f" {count(len(evidence.files), 'file')} +{evidence.added:,} −{evidence.removed:,} "
    place = f"  {evidence.branch} {_short(evidence.commit)} → {evidence.destination}"
    about: list[Span] = [(f" {evidence.title}", "strong"), (place, "muted")]
    return [Line(spans), Line(about, [(size, "muted")])]


def evidence_passages(evidence: Evidence, work: PlanBody) -> list[Passage]:
    files = (f"{file.path}  +{file.added:,} −{file.removed:,}" for file in evidence.files)
    notes = (step.task.split("\n")[1].removeprefix("- ") for step in review_steps(work))
    return [
        *_failure(evidence),
        *_section("Commits from outside this plan", _commits(evidence.foreign, _WARNING)),
        *_section("Checks", _checks(evidence)),
        *_probe(evidence),
        *_section("Concerns", _concerns(evidence)),
        *_section("The executor says", _items("\n".join(evidence.closing_words).splitlines())),
        *_delivery(evidence),
        *_section("Earlier review notes", _items(notes)),
        *_critic(evidence),
        *_cost(evidence),
        *_items(evidence.trunk_notes, _WARNING),
        *_landing(evidence),
        *_section("Files", _items(files if len(evidence.files) > 1 else ())),
    ]


def idle_passages(pending: Sequence[PendingMerge]) -> list[Passage]:
    rows = (f"{row.branch} → {row.target}: {count(row.ahead, 'commit')}" for row in pending)
    how = with_keys("Press {go_board}, select a Ready card and press {run}.")
    return [
        Passage(f"A run that passes comes here. {how}", "muted"),
        Passage(""),
        *_section("Unmerged branches", _items(rows)),
    ]


def _answer(evidence: Evidence) -> Span:
    words = state_in_words(evidence).capitalize()
    match review_state(evidence):
        case "verified":
            return f"✓ {words}", "good"
        case "look-closely":
            return f"▲ {words}", "warn"
        case "checks-pass":
            return f"○ {words}", "info"
        case "landing-failed" if evidence.failure:
            return f"✗ Did not land: {evidence.failure.summary}", "bad"
        case "unchecked" if evidence.has_failed_check:
            return "✗ A check failed on this commit", "bad"
        case "unchecked":
            return f"? {words}", "warn"
    return f"? {words}: approving merges nothing", "warn"


def _assurances(evidence: Evidence) -> list[Span]:
    if evidence.failure or not evidence.verified:
        return []
    critic = evidence.critic
    accepts = critic and critic.verdict and critic.commit == evidence.commit
    is_own = any(concern.kind == "own-test" for concern in evidence.findings)
    passed: Span = (f"{'its own test' if is_own else 'a check'} fails without the change", "plain")
    who = "its author, as critic," if critic and critic.is_author else "critic"
    return [passed, (f"{who} says ACCEPT", "plain")] if accepts else [passed]


def _failure(evidence: Evidence) -> list[Passage]:
    if not (failure := evidence.failure):
        return []
    output = failure.output.split("\n") if failure.output else []
    lines = [Passage(line, "muted", (" │ ", "rule"), is_code=True) for line in output]
    summary = Passage(failure.summary, "bad", (" ✗ ", "bad"))
    return _section("The last landing", [summary, *lines])


def _checks(evidence: Evidence) -> Iterable[Passage]:
    for check in evidence.checks:
        margin: Span = (" ✓ ", "good") if check.passed else (" ✗ ", "bad")
        if not check.ran_on(evidence.commit):
            margin = _DOUBT
        yield Passage(check.command, "plain", margin, is_code=True)
        if not (comparison := evidence.comparison(check.command)):
            yield Passage(check.result + _on(check.commit, evidence), margin[1], _INDENT)
            continue
        if check.command in evidence.proved_by:
            yield Passage(who_wrote_the_test(comparison), "good", _INDENT)
        for result in results_in_words(comparison):
            yield Passage(result.text, "plain", (f"   {result.label}: ", "muted"))
            yield from (Passage(line, "muted", _QUOTE, is_code=True) for line in result.output)
    if evidence.files and evidence.checks and not evidence.proof:
        yield Passage(
            f"{key('check')} runs them on the commit shown and on its base.", "muted", _INDENT
        )


def _probe(evidence: Evidence) -> list[Passage]:
    verdicts = {hunk.verdict for hunk in evidence.probed}
    if evidence.verified and not verdicts:
        offer = f"{key('probe')} looks for hunks that no check notices."
        return [Passage(offer, "muted", _INDENT)]
    margin: Span = _DOUBT if "not-tried" in verdicts else (" ✓ ", "good")
    if "unnoticed" in verdicts:
        margin = _WARNING
    return _section("Probe", _items([probe_in_words(evidence.probed)] if verdicts else [], margin))


def _concerns(evidence: Evidence) -> Iterable[Passage]:
    for concern in concerns(evidence):
        yield Passage(concern.text, "plain", _REMARK if is_usual(concern) else _WARNING)


def _commits(commits: Iterable[Commit], margin: Span) -> list[Passage]:
    return _items((f"{_short(commit.id)} {commit.subject}" for commit in commits), margin)


def _landing(evidence: Evidence) -> list[Passage]:
    commits = _section("Commits", _commits(evidence.own_commits, _INDENT))
    if evidence.state != "unmerged":
        return commits
    if len(evidence.commits) == 1 and landing_of(evidence).way == "fast-forward":
        commits = []  # Its message follows.
    lines = (Passage(line, "plain", ("   │ ", "rule")) for line in landing_lines(evidence))
    other_way = "keeps its commits" if landing_of(evidence).way == "squash" else "squashes"
    keys = f"{key('edit_message')} edits the message, and {key('squash')} {other_way}."
    body = [*lines, Passage(keys, "muted", _INDENT)]
    return commits + _section(landing_in_words(evidence), body)


def _critic(evidence: Evidence) -> list[Passage]:
    if not (critic := evidence.critic):
        return _section(
            "Critic", _items([f"Not asked yet; {key('critic')} asks."] if evidence.files else [])
        )
    reasons = (line for line in critic.text.splitlines() if line != f"Verdict: {critic.verdict}")
    heading = f"{critic.heading}{_on(critic.commit, evidence)}"
    tone: Tone = "bad" if critic.objects else "strong"
    return [Passage(heading, tone), *_items(reasons)]


def _delivery(evidence: Evidence) -> list[Passage]:
    if not (delivery := evidence.delivery):
        return []
    heading = f"The worker says{_on(delivery.commit, evidence)}"
    return [
        *_section(heading, _items(delivery.summary.splitlines())),
        *_section("Unproven, by its own word", _items(delivery.unproven, _DOUBT)),
    ]


def _cost(evidence: Evidence) -> list[Passage]:
    spend = evidence.spend
    parts = [count(spend.calls, "call")]
    if spend.prompt_tokens or spend.completion_tokens:
        parts.append(f"{spend.prompt_tokens:,} tokens in, {spend.completion_tokens:,} out")
    parts.append("no prices set" if spend.cost is None else f"{spend.cost:.4f}")
    return [Passage(" · ".join(parts), "plain", ("Cost ", "strong"))] if spend.calls else []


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
