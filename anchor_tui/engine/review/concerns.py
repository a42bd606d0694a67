"""What a reviewer should look at, and the one grade that cards, queues and commands all show."""

from typing import Literal

from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.text import count

Grade = Literal[
    "verified", "look-closely", "unverified", "landing-failed", "merged", "empty", "no-branch"
]
_WORDS: dict[Grade, str] = {
    "verified": "verified",
    "look-closely": "verified, but look closely",
    "unverified": "unverified",
    "landing-failed": "landing failed",
    "merged": "already merged",
    "empty": "no commits",
    "no-branch": "no branch",
}


def grade(evidence: Evidence) -> Grade:
    if evidence.state != "unmerged":
        return evidence.state
    if evidence.failure:
        return "landing-failed"
    if not evidence.verified:
        return "unverified"
    return "look-closely" if concerns(evidence) else "verified"


def grade_in_words(evidence: Evidence) -> str:
    found, failure = grade(evidence), evidence.failure
    return (
        f"{_WORDS[found]} ({failure.kind})"
        if failure and found == "landing-failed"
        else _WORDS[found]
    )


def concerns(evidence: Evidence) -> list[str]:
    """List, in a few words each, what passing checks do not settle."""
    critic = evidence.critic
    found = {
        f"critic says {critic and critic.verdict}": critic and critic.objects,
        "changed since delivery": evidence.has_moved,
        "hidden characters": evidence.hidden_characters,
        "outside its scope": evidence.outside_scope,
        "changes its own checks": evidence.flagged,
        "its account differs": evidence.delivery and evidence.delivery.mismatches,
        f"{count(len(evidence.unchecked), 'thing')} unchecked": evidence.unchecked,
        f"{len(evidence.decisions)} decided alone": evidence.decisions,
    }
    return [concern for concern, applies in found.items() if applies]
