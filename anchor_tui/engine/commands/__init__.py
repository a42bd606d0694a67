"""Running shell commands: checks, `setup`, agents and hooks. In a worktree they are confined."""
