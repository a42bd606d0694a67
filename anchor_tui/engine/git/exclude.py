"""Keep our own files out of `git status` without editing a tracked `.gitignore`."""

import contextlib
import os
import re

from anchor_tui.engine.files import create_file, read_bytes
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.project import IGNORED_FILES


def exclude_our_files(root: str) -> None:
    """Add what is missing to `.git/info/exclude`. Outside a repository, do nothing."""
    if os.path.isdir(os.path.join(root, ".git")):
        path, prefix = ".git/info/exclude", ""
    elif answer := try_git(root, "rev-parse", "--git-path", "info/exclude", "--show-prefix"):
        path, _, prefix = answer.partition("\n")
    else:
        return
    folder = "/" + literal_rule(prefix)
    add_ignore_lines(os.path.join(root, path), [folder + pattern for pattern in IGNORED_FILES])


def make_ignored_folder(folder: str) -> None:
    """Make a folder that ignores itself.

    Tools such as `npm pack` do not read git's exclude file.
    """
    with contextlib.suppress(FileExistsError):
        create_file(os.path.join(folder, ".gitignore"), b"*\n")


def literal_rule(path: str) -> str:
    return re.sub(r"([*?\[\\])", r"\\\1", path)


def add_ignore_lines(path: str, lines: list[str]) -> list[str]:
    """Append the lines that an ignore file lacks, and return them."""
    content = read_bytes(path) if os.path.exists(path) else b""
    present = content.splitlines()
    missing = [line for line in lines if os.fsencode(line) not in present]
    if missing:
        start = "" if content.endswith(b"\n") or not content else "\n"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            file.write(os.fsencode(start + "\n".join(missing) + "\n"))
    return missing
