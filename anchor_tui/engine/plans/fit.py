"""Whether a model suits a plan: by tier, by name, by effort and by specialty."""

import functools
import re
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.model import PROFILES
from anchor_tui.engine.text import did_you_mean
from anchor_tui.engine.tiers import FIT_TIERS, TIER_NAMES

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_EFFORT_ALIASES = {
    **{effort: effort for effort in EFFORTS},
    **dict.fromkeys(("off", "disabled"), "none"),
    **dict.fromkeys(("veryhigh", "max", "ultra"), "xhigh"),
    "min": "minimal",
    "med": "medium",
}
# The first of each band is the suggestion.
_BANDS = {
    "small": ("low", "minimal", "none"),
    "mid": ("low", "medium"),
    "reasoner": ("high",),
    "frontier": ("high", "xhigh"),
}
_NAME_WORDS = r"\d+(?:\.\d+)?[bm](?![a-z0-9])|\d+|[^\W\d_]+"


class Worker(NamedTuple):
    tier: str = "mid"
    model: str | None = None
    effort: str | None = None
    profile: str | None = None

    @property
    def name(self) -> str:
        return self.model or self.tier


class EffortAdvice(NamedTuple):
    verdict: str
    suggested: str
    band: tuple[str, ...]
    should_change: bool


def describe_worker(
    tier: str | None = None,
    model: str | None = None,
    effort: str | None = None,
    profile: str | None = None,
) -> Worker:
    """Make a Worker from what a person typed. A mistyped word is an error."""
    level = _choose("effort", re.sub("[-_]", "", effort), _EFFORT_ALIASES) if effort else None
    rank = _choose("tier", tier or "mid", TIER_NAMES)
    specialty = _choose("profile", profile, {name: name for name in PROFILES}) if profile else None
    return Worker(_grok_tier(model or "", level) or rank, model, level, specialty)


@functools.lru_cache(maxsize=4096)
def fit(worker: Worker, tiers: tuple[str, ...], models: tuple[str, ...]) -> str:
    """Rate the worker for a plan: `good`, `unknown`, `overqualified` or `underqualified`."""
    if worker.tier in tiers or any(_names_match(listed, worker.name) for listed in models):
        return "good"
    ranks = [FIT_TIERS.index(tier) for tier in tiers]
    if ranks and FIT_TIERS.index(worker.tier) > max(ranks):
        return "overqualified"
    if ranks and FIT_TIERS.index(worker.tier) < min(ranks):
        return "underqualified"
    return "unknown"


@functools.lru_cache(maxsize=256)
def effort_advice(effort: str | None, tiers: tuple[str, ...]) -> EffortAdvice:
    band = _BANDS[max(tiers, key=FIT_TIERS.index, default="mid")]
    if effort is None or effort in band:
        return EffortAdvice("ok" if effort else "unknown", band[0], band, False)
    above = EFFORTS.index(effort) > EFFORTS.index(band[0])
    return EffortAdvice("wasteful" if above else "underpowered", band[0], band, True)


def specialty_hint(profile: str | None, profiles: tuple[str, ...]) -> dict[str, object] | None:
    if not profile and not profiles:
        return None
    match = profile in profiles if profile and profiles else None
    hint: dict[str, object] = {"plan_profiles": profiles, "worker_profile": profile, "match": match}
    if profile:
        wanted = " or ".join(profiles) or "no specialty"
        hint["note"] = None if match else f"the plan asks for {wanted}; you are {profile}"
    return hint


def _names_match(listed: str, worker: str) -> bool:
    """Match model names loosely: `Qwen3 32B` fits `Qwen/Qwen3-32B-FP8`, but no other size does."""
    wanted, own = re.findall(_NAME_WORDS, listed), re.findall(_NAME_WORDS, worker.lower())
    if not wanted or not own or worker.lower() in TIER_NAMES:
        return False
    return set(wanted) <= set(own) or wanted[-len(own) :] == own


def _grok_tier(model: str, effort: str | None) -> str | None:
    """Return a Grok model's tier, which depends on its effort and not on the registry."""
    words = re.split(r"[\s_/.-]+", model.lower().strip())
    if "grok" not in words:
        return None
    version = words[words.index("grok") + 1 :]
    if version not in ([], ["4"]) and version[:2] not in (["4", "5"], ["4", "6"]):
        return None
    if effort == "xhigh" and version[:2] != ["4", "5"]:
        return "frontier"
    return "reasoner" if effort in ("medium", "high", "xhigh") else "mid"


def _choose(kind: str, typed: str, names: dict[str, str]) -> str:
    word = typed.strip().lower()
    if word not in names:
        choices = ", ".join(dict.fromkeys(names.values()))
        raise AnchorError(f"no {kind} {typed!r}{did_you_mean(word, list(names))}; use {choices}")
    return names[word]
