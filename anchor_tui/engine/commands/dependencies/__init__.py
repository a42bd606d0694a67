"""Let a worktree use the dependencies installed in the checkout, while importing its own source."""
