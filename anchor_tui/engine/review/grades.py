"""The grades of the plans in review, for `board`, which must stay quick.

Gathering evidence takes longer than the rest of the command, so the answers are cached until a
ref, a plan, a journal or the settings change.
"""

import os
import time
from typing import Any, NamedTuple

from anchor_tui.engine import cache
from anchor_tui.engine.git.history import state_of_refs
from anchor_tui.engine.plans.lanes import REVIEW
from anchor_tui.engine.plans.scan import Snapshot

_CACHE = "grades"
_VERSION = 1


class CardGrade(NamedTuple):
    in_words: str
    as_json: dict[str, Any]


_UNCHECKED = CardGrade(
    "unchecked",
    {"grade": "unchecked", "verified": False, "checks_passed": False},
)


def card_grades(snapshot: Snapshot) -> dict[str, CardGrade]:
    """Return a grade for each plan in review, by its path."""
    project, plans = snapshot.project, snapshot.lane(REVIEW)
    if not (plans and os.path.isdir(project.runs)):  # No check has ever run.
        return {plan.rel: _UNCHECKED for plan in plans}
    refs = state_of_refs(project.root)
    version = _VERSION, refs, [plan.rel for plan in plans]
    if refs and (saved := cache.load(project.root, _CACHE, version)):
        sources, stamps, grades = saved
        if stamps == list(map(_stamp, sources)):
            return {rel: CardGrade(*grade) for rel, grade in grades.items()}

    from anchor_tui.engine.review.concerns import grade_and_concerns, state_in_words
    from anchor_tui.engine.review.evidence import Evidence, queue_evidence, sources_of

    sources = sources_of(project, plans)
    stamps, now, grades = list(map(_stamp, sources)), time.time_ns(), {}
    for plan, evidence in queue_evidence(project, plans):
        grades[plan.rel] = _UNCHECKED
        if isinstance(evidence, Evidence):
            critic = evidence.critic
            objection = f" · critic says {critic.verdict}" if critic and critic.objects else ""
            words = state_in_words(evidence) + objection
            grades[plan.rel] = CardGrade(words, grade_and_concerns(evidence))
        else:
            refs = None  # An error may pass by itself.
    if refs and cache.is_settled(max(stamps), now):
        plain = {rel: tuple(grade) for rel, grade in grades.items()}
        cache.store(project.root, _CACHE, version, (sources, stamps, plain))
    return grades


def _stamp(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0
