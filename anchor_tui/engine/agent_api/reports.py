"""Reports for an outside agent: plans that have waited too long, and likely dependencies."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from anchor_tui.engine.agent_api.config import AgentConfig
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.lanes import (
    COMPLETED,
    DRAFTS,
    IN_PROGRESS,
    PARKED,
    READY,
    key_of,
    slug_of,
)
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot

_KINDS = {
    "expired_lease": ("STALE-LEASE", "Nobody is working on it; claim it with recover=true."),
    "unmet_deps": ("STALE-DEPS", "Finish what it depends on, or correct its Depends on line."),
    "tier_gap": ("STALE-TIER-GAP", "Add a worker of its tier, or change its Preferred models."),
    "idle_capacity": ("STALE-UNCLAIMED", "Nobody has taken it; claim it or start a worker."),
    "parked": ("STALE-PARKED", "A person should settle it and return it to ready."),
}
_Finding = tuple[Plan, str, dict[str, object]]

_NAMED_BONUS, _LISTED_FROM, _PROPOSED_FROM = 5, 2, 3
_MOST_LISTED, _MOST_PROPOSED = 15, 8
_WORD = re.compile(r"[^\W_]{3,}")
_STOP_WORDS = frozenset(
    _WORD.findall(
        "the and for with that this from into when then than are was were has have not but its"
        " all any each can will should must plan goal steps done"
    )
)


def stale_warnings(snapshot: Snapshot, config: AgentConfig) -> list[dict[str, object]]:
    """Return the warnings, abandoned work first, so that a shortened list still shows it."""
    findings = (
        *_abandoned(snapshot, config),
        *_waiting(snapshot, config),
        *_parked(snapshot, config),
    )
    return [
        {
            "code": _KINDS[cause][0],
            "cause": cause,
            "rel": plan.rel,
            "slug": plan.slug,
            "age_hours": round(_age_hours(plan), 1),
            **facts,
            "hint": _KINDS[cause][1],
        }
        for plan, cause, facts in findings
    ]


def _abandoned(snapshot: Snapshot, config: AgentConfig) -> Iterator[_Finding]:
    for plan in snapshot.lane(IN_PROGRESS):
        holding = snapshot.holding(plan)
        if holding.lease and holding.stale:
            yield plan, "expired_lease", {"owner": holding.owner}
        elif holding.stale and _age_hours(plan) > config.stale_after:
            yield plan, "expired_lease", {}


def _waiting(snapshot: Snapshot, config: AgentConfig) -> Iterator[_Finding]:
    dependencies, known = Dependencies(snapshot), config.worker_tiers
    for plan in snapshot.plans(READY):
        if _age_hours(plan) <= config.stale_after:
            continue
        facts: dict[str, object] = {"preferred": plan.header.preferred}
        tiers = plan.header.tiers
        if unmet := dependencies.unmet(plan):
            yield plan, "unmet_deps", facts | {"deps_unmet": unmet}
        elif tiers and set(tiers).isdisjoint(known):
            yield plan, "tier_gap", facts | {"preferred_tiers": tiers, "known_tiers": known}
        else:
            yield plan, "idle_capacity", facts


def _parked(snapshot: Snapshot, config: AgentConfig) -> Iterator[_Finding]:
    for plan in snapshot.plans(PARKED):
        if _age_hours(plan) > config.parked_stale_after:
            yield plan, "parked", {}


def _age_hours(plan: Plan) -> float:
    return (time.time_ns() - plan.mtime_ns) / 3.6e12


class SuggestedDependency(NamedTuple):
    plan: Plan
    score: int
    rationale: str

    @property
    def proposed(self) -> bool:
        return self.score >= _PROPOSED_FROM and self.plan.lane not in (DRAFTS, COMPLETED)


class Suggestions(NamedTuple):
    candidates: list[SuggestedDependency]
    depends_on: list[str]
    excluded: str
    left_out: int


def suggest_dependencies(snapshot: Snapshot, text: str, exclude: str = "") -> Suggestions:
    """Suggest plans that `text` may depend on. It is a goal, a plan's text, or a plan's slug."""
    excluded = {key_of(slug_of(exclude.strip()))}
    if (rels := snapshot.rels(key_of(text.strip()))) and (own := snapshot.plan(rels[0])):
        text, exclude = snapshot.text(own), exclude or own.slug
        excluded.add(own.key)
    text = text.lower()
    words = set(_WORD.findall(text)) - _STOP_WORDS
    names = set(re.findall(r"\w+(?:[-.]\w+)*", text))
    names |= {key_of(slug_of(name)) for name in names}
    scored = (_score(plan, words, names) for plan in snapshot.plans() if plan.key not in excluded)
    found = sorted((c for c in scored if c.score >= _LISTED_FROM), key=lambda c: -c.score)
    listed = found[:_MOST_LISTED]
    proposed = list(dict.fromkeys(c.plan.slug for c in listed if c.proposed))[:_MOST_PROPOSED]
    return Suggestions(listed, proposed if listed else ["none"], exclude, len(found) - len(listed))


def _score(plan: Plan, words: set[str], names: set[str]) -> SuggestedDependency:
    about = f"{plan.header.title} {plan.header.goal} {plan.key}".lower()
    shared, is_named = sorted(words.intersection(_WORD.findall(about))), plan.key in names
    reasons = (["its slug is named"] if is_named else []) + (
        [f"shares {', '.join(shared)}"] if shared else []
    )
    return SuggestedDependency(
        plan, len(shared) + (_NAMED_BONUS if is_named else 0), "; ".join(reasons)
    )
