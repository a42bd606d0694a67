"""Run GitHub's `gh` or GitLab's `glab`, which hold the user's login."""

import subprocess

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import environment_without_repository
from anchor_tui.engine.text import one_line

_SECONDS = 120
_PLAIN = {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0", "GH_FORCE_TTY": ""}


def run_forge(folder: str, program: str, *arguments: str, stdin: str = "") -> str:
    """Return what the program prints, or raise AnchorError."""
    try:
        done = subprocess.run(
            [program, *arguments],
            cwd=folder,
            env=environment_without_repository() | _PLAIN,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise AnchorError(f"{program} gave no answer") from None
    if done.returncode:
        raise AnchorError(f"{program} failed: {one_line(done.stderr)[:500]}")
    return done.stdout
