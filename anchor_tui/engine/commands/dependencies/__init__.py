"""Lending the checkout's installed dependencies to a worktree, pointed at its own source."""
