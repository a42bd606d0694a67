"""Run GitHub's `gh` or GitLab's `glab`, which hold the user's login."""

import contextlib
import json
import re
import shutil
import subprocess

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import environment_without_repository
from anchor_tui.engine.text import one_line

_SECONDS = 120
_PLAIN = {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0", "GH_FORCE_TTY": ""}
_NO_UPDATE_CHECK = {"GH_NO_UPDATE_NOTIFIER": "1", "GLAB_CHECK_UPDATE": "false"}


def program_for(remote_url: str) -> str:
    """Choose `gh` or `glab` by the remote's host, else by which of them is installed."""
    host = re.sub(r"^(?:\w+://)?(?:[^/@]*@)?", "", remote_url.lower())
    host = re.split("[:/]", host)[0]
    if "gitlab" in host or "github" in host:
        return "glab" if "gitlab" in host else "gh"
    if not (shutil.which("gh") and shutil.which("glab")):
        return "glab" if shutil.which("glab") else "gh"
    # This reads glab's own settings for a login at that host, and asks no server.
    with contextlib.suppress(AnchorError):
        if host and run_forge("/", "glab", "config", "get", "user", f"--host={host}").strip():
            return "glab"
    return "gh"


def require_program(program: str, purpose: str) -> None:
    if not shutil.which(program):
        raise AnchorError(f"{purpose} needs `{program}` on PATH: install it, then log in")


def open_request(folder: str, program: str, head: str, base: str, title: str, body: str) -> str:
    """Open a pull request, which GitLab calls a merge request, and return its URL.

    If the branch already has an open one, return that.
    """
    try:
        if program == "gh":
            flags = (f"--base={base}", f"--head={head}", f"--title={title}", "--body-file=-")
            printed = run_forge(folder, "gh", "pr", "create", *flags, stdin=body)
        else:
            branches = (f"--target-branch={base}", f"--source-branch={head}")
            text = (f"--title={title}", f"--description={body}")
            printed = run_forge(folder, "glab", "mr", "create", *branches, *text, "--yes")
    except AnchorError:
        with contextlib.suppress(AnchorError, ValueError, LookupError, TypeError):
            return _open_request_of(folder, program, head)
        raise
    return printed.strip().rpartition("\n")[2].strip()


def _open_request_of(folder: str, program: str, head: str) -> str:
    if program == "gh":
        listed = run_forge(folder, "gh", "pr", "list", f"--head={head}", "--json=url")
        return str(json.loads(listed)[0]["url"])
    listed = run_forge(folder, "glab", "mr", "list", f"--source-branch={head}", "--output=json")
    return str(json.loads(listed)[0]["web_url"])


def run_forge(folder: str, program: str, *arguments: str, stdin: str = "") -> str:
    """Return what the program prints, or raise AnchorError."""
    try:
        done = subprocess.run(
            [program, *arguments],
            cwd=folder,
            env=environment_without_repository() | _PLAIN | _NO_UPDATE_CHECK,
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
