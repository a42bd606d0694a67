"""The repository's git hooks: which files they are, and how they run confined."""
