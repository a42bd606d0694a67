"""A diff as a person reads it: numbered lines, changed words and syntax."""
