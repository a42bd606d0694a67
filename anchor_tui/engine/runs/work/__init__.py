"""The run loop: who answers, the worktree, the checks and the commits."""
