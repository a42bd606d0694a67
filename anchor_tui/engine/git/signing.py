"""Make commits, signed if git is set to sign. Signing never waits at a prompt.

Git runs in the operator's checkout. In a worktree, a relative `gpg.program` could name a file that
a model wrote.
"""

import re
from collections.abc import Mapping, Sequence

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import GitError, git, try_git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.text import one_line

_SIGNING_SECONDS = 20
_NO_PROMPTS = {"GPG_TTY": "", "DISPLAY": "", "WAYLAND_DISPLAY": "", "SSH_ASKPASS_REQUIRE": "never"}


class CannotSign(AnchorError):
    def __init__(self, cause: GitError) -> None:
        super().__init__(
            f"`commit.gpgsign` is set, but git cannot sign a commit: {one_line(str(cause))}\n"
            "unlock the key in gpg-agent or ssh-agent, so that signing needs no prompt"
        )


def is_set_to_sign(repo: Repository) -> bool:
    return try_git(repo.top, "config", "--type=bool", "commit.gpgsign") == "true"


def commit_tree(
    repo: Repository,
    tree: str,
    parents: Sequence[str],
    message: str,
    identity: Mapping[str, str],
    *,
    signed: bool,
) -> str:
    arguments = ("commit-tree", *(f"-p{parent}" for parent in parents), tree)
    if not signed:
        return git(repo.top, *arguments, stdin=message, env=dict(identity))
    try:
        return git(
            repo.top,
            *arguments,
            "--gpg-sign",
            stdin=message,
            env={**_NO_PROMPTS, **identity},
            timeout=_SIGNING_SECONDS,
            outlives_terminal=True,  # With no terminal, ssh-keygen cannot ask for a passphrase.
        )
    except GitError as error:
        raise CannotSign(error) from None


def copy_commit(
    repo: Repository,
    commit: str,
    tree: str,
    parent: str,
    identity: Mapping[str, str],
    message: str = "",
    *,
    signed: bool,
) -> str:
    """Make a commit with another's author, and by default its message."""
    shape = "--format=%an%x00%ae%x00%ad%x00%B"
    shown = git(repo.top, "show", "--no-patch", "--no-show-signature", "--date=raw", shape, commit)
    name, email, date, original = shown.split("\0", 3)
    author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    message = f"{(message or original).rstrip()}\n"
    return commit_tree(repo, tree, [parent], message, {**identity, **author}, signed=signed)


def require_can_sign(repo: Repository, commit: str, identity: Mapping[str, str]) -> None:
    """Raise CannotSign unless a trial commit can be signed. No branch refers to that commit."""
    commit_tree(repo, f"{commit}^{{tree}}", [], "Try signing\n", identity, signed=True)


def are_all_signed(repo: Repository, commits: str) -> bool:
    """Return whether each first-parent commit of a range has a signature, valid or not."""
    listing = git(repo.top, "rev-list", "--first-parent", "--header", commits, "--")
    headers = (entry.partition("\n\n")[0] for entry in listing.split("\0")[:-1])
    return all(re.search(r"^gpgsig(?:-sha256)? ", header, re.M) for header in headers)
