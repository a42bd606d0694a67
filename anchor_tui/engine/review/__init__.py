"""Review delivered work, and merge it."""
