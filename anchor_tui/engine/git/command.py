"""Run git commands."""

import contextlib
import os
import signal
import subprocess

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import DiskFull, is_out_of_space

# Set inside a git hook; they would point our commands at the hook's repository or index.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


# Hooks are off because one can be a tracked file that a model edited, and would run with our keys.
NO_HOOKS = ("core.hooksPath=/dev/null",)


class GitError(AnchorError):
    def __init__(self, message: str, code: int | None = None, output: str = "") -> None:
        super().__init__(message)
        self.code, self.output = code, output


def environment_without_repository() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}


def git(
    folder: str | os.PathLike[str],
    *arguments: str,
    stdin: str = "",
    env: dict[str, str] | None = None,
    timeout: float | None = None,
    config: tuple[str, ...] = (),
    outlives_terminal: bool = False,
) -> str:
    """Return git's output without the final newline. Raises GitError if it fails."""
    inherited = environment_without_repository()
    try:
        process = subprocess.Popen(
            ["git", "-C", folder, *(part for item in config for part in ("-c", item)), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(env or {})},
            start_new_session=outlives_terminal,
        )
    except FileNotFoundError:
        raise GitError("git is not installed, or not on PATH; install it") from None
    with process:
        try:
            output, errors = process.communicate(os.fsencode(stdin), timeout)
        except subprocess.TimeoutExpired:
            if outlives_terminal:  # Also end what it waits for, such as a signing program.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            late = f"git {arguments[0]} took longer than {timeout:g} s in {folder}"
            raise GitError(late) from None
        finally:
            process.kill()
    if process.returncode:
        cause = (errors or output).decode(errors="replace").strip()
        if cause and is_out_of_space(os.fspath(folder), cause):
            raise GitError(str(DiskFull(os.fspath(folder))), process.returncode)
        message = f"git {arguments[0]} failed in {folder}: {cause}"
        raise GitError(message, process.returncode, os.fsdecode(output))
    return os.fsdecode(output).removesuffix("\n")


def try_git(folder: str | os.PathLike[str], *arguments: str) -> str | None:
    """Run git, and return None if it fails. For questions that git answers with its exit code."""
    try:
        return git(folder, *arguments)
    except GitError:
        return None
