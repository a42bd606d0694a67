"""Model strength tiers, as plans name them (fit tiers) and as the registry does."""

FIT_TIERS = ("small", "mid", "reasoner", "frontier")

REGISTRY_TIERS = {
    "swarm": "small",
    "executor": "mid",
    "executor-heavy": "mid",
    "reasoner": "reasoner",
    "frontier": "frontier",
    "detached": "mid",
}

TIER_NAMES = {**{tier: tier for tier in FIT_TIERS}, **REGISTRY_TIERS}


def fit_tier(registry_tier: str) -> str:
    return TIER_NAMES.get(registry_tier, "mid")


def registry_tier(name: str) -> str:
    """Return the registry's name for a tier that may be named as in a plan."""
    return {"small": "swarm", "mid": "executor"}.get(name, name)


def strength(tier: str) -> int:
    """Rank a tier, from 0. `detached` and the user's own tiers rank as `executor`."""
    ranked = ("swarm", "executor", "executor-heavy", "reasoner", "frontier")
    return ranked.index(name) if (name := registry_tier(tier)) in ranked else 1
