"""A node's copy of the operator's repository, and the bundles that carry commits to and fro."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable
from typing import NamedTuple

from anchor_tui.engine.files import make_folder, read_bytes, replace_file
from anchor_tui.engine.git.command import NO_HOOKS, git, try_git
from anchor_tui.engine.git.repository import Repository, safe_name
from anchor_tui.engine.git.worktree import TOOL_IDENTITY
from anchor_tui.engine.project import user_dir

_KNOWN = "refs/known/"
_MOST_KNOWN = 20
_MOST_BYTES = 1 << 24


def write_bundle(repo: Repository, path: str, commit: str, known: Iterable[str]) -> None:
    """Bundle the commit and its history, leaving out what the `known` commits contain."""
    # A bundle needs a ref. A temporary HEAD, laid out like a worktree's, avoids touching the real
    # refs.
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("HEAD", commit), ("commondir", repo.common_dir)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(os.fsencode(f"{text}\n"))
        revisions = ("--ignore-missing", "HEAD", *(f"^{other}" for other in known))
        git(folder, "bundle", "create", "--quiet", path, *revisions, env={"GIT_DIR": folder})


def read_bundle(repo: Repository, path: str) -> None:
    """Add a bundle's objects to the repository, without changing any ref."""
    git(repo.top, "bundle", "unbundle", path)


class SourceRepository(NamedTuple):
    """What a mirror needs besides commits to behave like the operator's repository."""

    name: str
    prefix: str
    object_format: str
    shallow: bytes  # the commits at which a shallow clone's history ends
    ignore_rules: bytes  # rules that no commit contains, such as .git/info/exclude
    identity: dict[str, str]


def describe_source(repo: Repository) -> SourceRepository:
    shallow = _read(os.path.join(repo.common_dir, "shallow"))
    # A history that has been deepened needs a new mirror.
    digest = hashlib.sha256(os.fsencode(f"{os.uname().nodename}:{repo.top}") + shallow).hexdigest()
    configured = try_git(repo.top, "config", "--path", "core.excludesFile")
    usual = os.path.join(os.path.dirname(user_dir("CONFIG", ".config")), "git/ignore")
    rules = (os.path.join(repo.top, configured or usual), f"{repo.common_dir}/info/exclude")
    return SourceRepository(
        f"{safe_name(os.path.basename(repo.top))}-{digest[:10]}",
        repo.prefix,
        git(repo.top, "rev-parse", "--show-object-format"),
        shallow,
        b"\n".join(map(_read, rules)),
        _identity(repo),
    )


def _identity(repo: Repository) -> dict[str, str]:
    found = dict(TOOL_IDENTITY)
    for role in ("AUTHOR", "COMMITTER"):
        ident = try_git(repo.top, "-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT")
        if match := re.match(r"(.*) <(.*)>", ident or ""):
            found |= {f"GIT_{role}_NAME": match[1], f"GIT_{role}_EMAIL": match[2]}
    return found


def _read(path: str) -> bytes:
    return read_bytes(path, _MOST_BYTES) if os.path.isfile(path) else b""


class Mirror:
    """A node's copy of the operator's repository.

    Hold `lock` around every method except `has`, `write_commit`, `set_branch` and `drop_branch`.
    """

    def __init__(self, original: SourceRepository) -> None:
        # One mirror for each host: nodes may share a home folder, and file locks do not always work
        # across it.
        nodes = os.path.join(user_dir("CACHE", ".cache"), "mirrors", os.uname().nodename)
        self.root = os.path.realpath(os.path.join(nodes, original.name))
        self.lock = os.path.join(self.root, "var/mirror.lock")
        folder = os.path.join(self.root, "var/mirror.git")
        self.repo = Repository(folder, folder, folder, original.prefix)
        self._original = original

    def make_ready(self) -> None:
        original, folder = self._original, self.repo.top
        exclude = os.path.join(folder, "info/exclude")
        if not os.path.exists(exclude):  # written last, so that an interrupted set-up is repeated
            make_folder(folder)
            flags = (
                "--quiet",
                "--bare",
                "--template=",
                f"--object-format={original.object_format}",
            )
            git(folder, "init", *flags)
            if original.shallow:
                replace_file(os.path.join(folder, "shallow"), original.shallow)
        replace_file(exclude, original.ignore_rules)

    def has(self, commit: str) -> bool:
        return try_git(self.repo.top, "rev-list", "--quiet", commit, "--not", "--all") is not None

    def known(self) -> list[str]:
        """Return the newest commits that the mirror has received."""
        flags = ("--sort=-committerdate", "--format=%(objectname)")
        return self._git("for-each-ref", *flags, _KNOWN).split()

    def take_in(self, bundle: str, commit: str) -> None:
        read_bundle(self.repo, bundle)
        old = (f"delete {_KNOWN}{o}\n" for o in self.known()[_MOST_KNOWN:] if o != commit)
        self._git(
            "update-ref", "--stdin", stdin=f"update {_KNOWN}{commit} {commit}\n{''.join(old)}"
        )
        self._git("gc", "--auto", "--quiet")

    def write_commit(self, content: str) -> str:
        return self._git("hash-object", "-t", "commit", "-w", "--stdin", stdin=content)

    def set_branch(self, branch: str, commit: str) -> None:
        self._git("update-ref", f"refs/heads/{branch}", commit)

    def drop_branch(self, branch: str) -> None:
        try_git(self.repo.top, "update-ref", "-d", f"refs/heads/{branch}")

    def _git(self, *arguments: str, stdin: str = "") -> str:
        return git(self.repo.top, *arguments, stdin=stdin, config=NO_HOOKS)
