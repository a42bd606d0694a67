"""Anchor's lease branch: an orphan branch on a remote, with one JSON file for each held plan.

A write is a commit on the fetched tip and an unforced push, so of two writers only one wins.
"""

import json
import math
import os
import random
import re
import time
from collections.abc import Callable
from functools import partial

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.branches import TRUNKS
from anchor_tui.engine.git.command import NO_HOOKS, GitError, git, try_git
from anchor_tui.engine.git.commits import list_commits
from anchor_tui.engine.git.fetched_leases import LEASE_BRANCH, LeaseSettings, SharedLease
from anchor_tui.engine.git.remote import QUIET_FETCH, despite_other_processes, tracking_ref
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import ABSENT, tree_with, write_blob
from anchor_tui.engine.text import one_line

_ATTEMPTS = 6
_LARGEST_FILE = 64 << 10
_PATH = re.compile(r"leases/[^/]+\.json")
_DECLINED = re.compile("hook declined|pre-receive hook|protected branch")
_LOST_RACE = re.compile(
    "non-fast-forward|fetch first|stale info|cannot lock ref|failed to update ref"
    "|incorrect old value provided|reference already exists"  # from newer servers
)
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "anchor-leases"), ("EMAIL", "anchor-leases@localhost"))
}

Leases = dict[str, SharedLease]  # by slug
# A commit's message, a slug, and its new lease or None to release it.
Change = tuple[str, str, SharedLease | None]


class Unreachable(AnchorError):
    """The remote did not answer, or refused."""


class NotALeaseBranch(AnchorError):
    pass


class Contended(AnchorError):
    """Other writers won every race."""


class LeaseBranch:
    def __init__(self, repo: Repository, settings: LeaseSettings) -> None:
        self._repo, self._settings = repo, settings
        self._ref = tracking_ref(LEASE_BRANCH, settings.remote)
        self.name = f"{settings.remote}/{LEASE_BRANCH}"

    def tip(self) -> str | None:
        """Return the branch's commit as last fetched."""
        return try_git(self._repo.top, "rev-parse", "--verify", "--quiet", self._ref)

    def fetch(self, branch: str = LEASE_BRANCH) -> str | None:
        """Fetch a branch of the remote, and return its tip, or None if there is none."""
        ref = tracking_ref(branch, self._settings.remote)
        fetch = partial(self._contact, "fetch", *QUIET_FETCH, spec=f"+refs/heads/{branch}:{ref}")
        try:
            despite_other_processes(self._repo, fetch)
        except GitError as error:
            if "couldn't find remote ref" not in str(error):
                raise self._unreachable(error) from None
            if branch == LEASE_BRANCH:
                try_git(self._repo.top, "update-ref", "-d", ref)
            return None
        return git(self._repo.top, "rev-parse", ref)

    def read(self, tip: str | None) -> Leases:
        """Read the leases of a commit, skipping malformed ones. Raises NotALeaseBranch."""
        if tip is None:
            return {}
        rows = git(self._repo.top, "ls-tree", "-r", "-z", "--long", tip).split("\0")[:-1]
        entries = [(*facts.split(), path) for facts, path in (row.split("\t", 1) for row in rows)]
        if not all(_PATH.fullmatch(path) for *_, path in entries) or self._shares_history(tip):
            raise NotALeaseBranch(f"{self.name} holds other work, so leases cannot be kept there")
        blobs = [
            (blob, int(size))
            for _, kind, blob, size, _ in entries
            if kind == "blob" and int(size) <= _LARGEST_FILE
        ]
        listing = "".join(f"{blob}\n" for blob, _ in blobs)
        data = os.fsencode(git(self._repo.top, "cat-file", "--batch=", stdin=listing) + "\n")
        leases, start = {}, 0
        for _, size in blobs:  # Each is a blank line, the content and a newline.
            if lease := _decode(data[start + 1 : start + 1 + size]):
                leases[lease.slug] = lease
            start += size + 2
        return leases

    def write(self, decide: Callable[[Leases], list[Change]], tip: str | None) -> None:
        """Push the changes that `decide` asks for, given the leases at the fetched `tip`.

        After a lost race it is asked again. Raises Unreachable, Contended and NotALeaseBranch.
        """
        for attempt in range(1, _ATTEMPTS + 1):
            if not (changes := decide(self.read(tip))):
                return
            if self._push(self._commit(tip, changes)):
                return
            time.sleep(random.uniform(0, 0.1 * attempt))
            tip = self.fetch()
        raise Contended(f"other clones kept changing {self.name}; try again")

    def _commit(self, tip: str | None, changes: list[Change]) -> str:
        top = self._repo.top
        identity = {name: os.environ.get(name) or value for name, value in _IDENTITY.items()}

        def commit(tree: str, parent: str | None, message: str) -> str:
            parents = [f"-p{parent}"] if parent else []
            return git(top, "commit-tree", *parents, tree, stdin=f"{message}\n", env=identity)

        tip = tip or commit(git(top, "mktree"), None, "leases: init orphan branch")
        for message, slug, lease in changes:
            entry = write_blob(self._repo, _encode(lease)) if lease else ABSENT
            tip = commit(tree_with(self._repo, tip, {f"leases/{slug}.json": entry}), tip, message)
        return tip

    def _push(self, commit: str) -> bool:
        """Return False after a lost race."""
        flags = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        try:
            self._contact("push", *flags, spec=f"{commit}:refs/heads/{LEASE_BRANCH}")
        except GitError as error:
            if _LOST_RACE.search(str(error)) and not _DECLINED.search(str(error)):
                return False
            raise self._unreachable(error) from None
        # Git has not moved this ref if the clone fetches only one branch.
        try_git(self._repo.top, "update-ref", self._ref, commit)
        return True

    def _contact(self, *arguments: str, spec: str) -> None:
        git(
            self._repo.top,
            *arguments,
            "--",
            self._settings.remote,
            spec,
            env={"LC_ALL": "C", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"},
            timeout=self._settings.timeout,
            config=(*NO_HOOKS, "maintenance.auto=false", "gc.auto=0"),
            outlives_terminal=True,  # so that ssh cannot ask for a password
        )

    def _unreachable(self, error: GitError) -> Unreachable:
        cause = one_line(str(error).replace(f" in {self._repo.top}", ""))[:300]
        return Unreachable(f"cannot use {self.name}: {cause}")

    def _shares_history(self, tip: str) -> bool:
        # Finding that two histories are unrelated walks both, so skip that for a lease's commit.
        if list_commits(self._repo, [tip], [], "--max-count=1")[0].subject.startswith("lease"):
            return False
        refs = (f"refs/heads/{name}" for name in TRUNKS)
        trunks = git(self._repo.top, "for-each-ref", "--format=%(objectname)", *refs).split()
        return bool(trunks and try_git(self._repo.top, "merge-base", tip, *trunks))


def _encode(lease: SharedLease) -> str:
    return json.dumps(lease._asdict(), indent=2) + "\n"


def _decode(data: bytes) -> SharedLease | None:
    try:
        saved = json.loads(data)
        claimed_at = saved["claimed_at"]
        times = map(float, (claimed_at, saved["expires_at"], saved.get("heartbeat_at", claimed_at)))
        names = (saved["slug"], saved["agent_id"], saved.get("host") or "")
        claimed_at, expires_at, heartbeat_at = times
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
        return None
    if not (all(isinstance(n, str) for n in names) and math.isfinite(claimed_at + expires_at)):
        return None
    return SharedLease(*names, claimed_at, expires_at, heartbeat_at, str(saved.get("clone", "")))
