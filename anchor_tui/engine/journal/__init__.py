"""A run's journal: its events, writing and reading them, and what is computed from them."""
