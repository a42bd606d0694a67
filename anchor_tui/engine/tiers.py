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
