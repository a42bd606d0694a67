"""What a reviewer should look at, and the one state that cards, queues and commands all show."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Literal

from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.probe_results import place_of, with_verdict
from anchor_tui.engine.text import count, list_paths
from anchor_tui.engine.verification.model import GRADE_WORDS, Concern, Grade, grade_as_json

# The grade, unless something else must be said first.
ReviewState = Grade | Literal["look-closely", "landing-failed", "merged", "empty", "no-branch"]
_WORDS: dict[ReviewState, str] = {
    "look-closely": "verified, but look closely",
    "landing-failed": "landing failed",
    "merged": "already merged",
    "empty": "no commits",
    "no-branch": "no branch",
}
# Each kind of concern in a few words.
_LABELS = {
    "not-proved": "nothing proves the change",
    "old-tests-fail": "the old tests fail",
    "no-tests": "no tests ran",
    "no-summary": "the test summary is gone",
    "hidden-failure": "a failure is hidden",
    "flaky": "a check is flaky",
    "cut-short": "the tests stopped early",
    "inseparable": "tests changed among the code",
    "suspect-code": "suspect code",
    "changed-tests": "changes its own checks",
    "changed-hooks": "changes the git hooks",
    "fewer-tests": "fewer tests",
    "only-comments": "only comments",
    "own-test": "wrote its own test",
    "added-tests": "adds tests",
    "known-failures": "some tests already fail",
    "unproved-step": "not every step is proved",
    "unchecked": "not all checked",
    "unchecked-prose": "prose is unchecked",
    "by-hand": "a person worked on it",
    "reverted": "reverted once",
    "moved": "changed since delivery",
    "foreign-commits": "brings other commits",
    "hidden-characters": "hidden characters",
    "outside-scope": "outside its scope",
    "account-differs": "its report differs from the diff",
    "decision": "made its own decisions",
}
# Most honest work has these, so they are listed but do not change a verified card's mark.
_USUAL = ("own-test", "added-tests", "known-failures", "unchecked-prose", "by-hand")
_MOST_HUNKS = 40  # that a concern lists


def review_state(evidence: Evidence) -> ReviewState:
    if evidence.state != "unmerged":
        return evidence.state
    if evidence.failure:
        return "landing-failed"
    stands_out = any(not is_usual(concern) for concern in concerns(evidence))
    return "look-closely" if evidence.verified and stands_out else evidence.grade


def state_in_words(evidence: Evidence) -> str:
    state, failure = review_state(evidence), evidence.failure
    words = _WORDS.get(state) or GRADE_WORDS[evidence.grade]
    return f"{words} ({failure.kind})" if failure and state == "landing-failed" else words


def concerns(evidence: Evidence) -> list[Concern]:
    """List what passing checks do not settle, with what stands out first."""
    return sorted(_concerns(evidence), key=is_usual)


def is_usual(concern: Concern) -> bool:
    return concern.kind in _USUAL


def concern_labels(evidence: Evidence) -> list[str]:
    """Name, in a few words each, the concerns that stand out."""
    unusual = (concern for concern in concerns(evidence) if not is_usual(concern))
    hunks = count(len(with_verdict(evidence.probed, "unnoticed")), "unnoticed hunk")
    labels = _LABELS | {"unnoticed": hunks}
    return list(dict.fromkeys(labels.get(concern.kind, concern.text) for concern in unusual))


def grade_and_concerns(evidence: Evidence) -> dict[str, object]:
    """Return the JSON keys that every report on reviewed work has."""
    found = [asdict(concern) for concern in concerns(evidence)]
    return {**grade_as_json(evidence.grade), "concerns": found}


def _concerns(evidence: Evidence) -> Iterator[Concern]:
    if evidence.critic and evidence.critic.objects:
        yield Concern("critic", f"critic says {evidence.critic.verdict}")
    if evidence.state == "unmerged" and evidence.foreign:
        commits = count(len(evidence.foreign), "commit")
        yield Concern("foreign-commits", f"it would bring {commits} from outside this plan")
    if evidence.has_moved:
        delivered = (evidence.delivered or "")[:7]
        yield Concern("moved", f"the branch has changed since {delivered} was delivered")
    if places := list(map(place_of, with_verdict(evidence.probed, "unnoticed"))):
        more = f" and {len(places) - _MOST_HUNKS} more" if places[_MOST_HUNKS:] else ""
        listed = ", ".join(places[:_MOST_HUNKS]) + more
        yield Concern("unnoticed", f"no check notices the undoing of {listed}")
    yield from evidence.findings
    if paths := evidence.hidden_characters:
        yield Concern("hidden-characters", f"hidden characters are added to {list_paths(paths)}")
    if paths := evidence.outside_scope:
        yield Concern("outside-scope", f"outside the plan's scope: {list_paths(paths, 40)}")
    for mismatch in evidence.delivery.mismatches if evidence.delivery else ():
        yield Concern("account-differs", f"its report differs from the diff: {mismatch}")
    yield from (Concern("decision", f"it decided: {text}") for text in evidence.decisions)
