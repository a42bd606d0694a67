"""What a worktree's commands may reach: the policy that all share, and what each kind adds."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from anchor_tui.engine.commands import environment
from anchor_tui.engine.commands.dependencies import copies
from anchor_tui.engine.commands.dependencies.borrowing import Borrower
from anchor_tui.engine.commands.installed import is_vacant
from anchor_tui.engine.commands.sandbox.policy import READ, WRITE, Policy
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.project import is_within

# All of git's common folder that `git status`, `diff` and `log` need. Our records are not in it.
_GIT_FILES = ("HEAD", "config", "info", "objects", "refs", "packed-refs", "reftable", "shallow")
_GIT_FILES_OF_WORKTREES = ("worktrees", "modules", "index", "config.worktree")


@dataclass(frozen=True, slots=True)
class Access:
    """What one kind of command gets beyond a check."""

    network: bool = False
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    passed: Sequence[str] = ()  # the names of more of the user's variables
    variables: Mapping[str, str] = field(default_factory=dict)
    is_setup: bool = False
    is_agent: bool = False


def allow_worktree(policy: Policy, checkout: Checkout, borrower: Borrower) -> None:
    """Add the toolchains, the worktree and git's history, and hide the operator's checkout."""
    source = borrower.source_folder
    for path in dict.fromkeys(environment.toolchain_paths(os.environ)):
        if not any(is_within(os.path.realpath(path), top) for top in (source, checkout.top)):
            policy.allow(path)
    # A wrong import must fail, and never find the operator's code.
    for path in (source, checkout.common_dir, os.path.dirname(checkout.data_folder)):
        if not is_within(path, checkout.top):
            policy.limit(path)
    is_opened = policy.access_to(checkout.top) == WRITE  # by the settings
    policy.allow(checkout.top, WRITE)
    if checkout.is_users and not is_opened:
        _protect_named_checkout(policy, checkout, borrower)
    for name in (*_GIT_FILES, *_GIT_FILES_OF_WORKTREES):
        policy.allow(os.path.join(checkout.common_dir, name))
    for path in (*checkout.alternates(), checkout.data_folder):
        policy.allow(path)


def _protect_named_checkout(policy: Policy, checkout: Checkout, borrower: Borrower) -> None:
    """In a checkout of the operator's, git's files and what is installed stay read-only."""
    policy.limit(checkout.common_dir)
    for name in (".plans", ".anchor"):
        policy.limit(os.path.join(borrower.source_folder, checkout.prefix, name), READ)
    for path in borrower.installed_in_source:
        policy.limit(path, READ)
        for name in copies.BUILD_CACHES if copies.is_node_modules(path) else ():
            if is_vacant(cache := os.path.join(path, name)):
                os.mkdir(cache)
            if os.path.realpath(cache) == cache:
                policy.allow(cache, WRITE)


def grant(policy: Policy, access: Access, setup_home: str, cache: str, named: Iterable[str]) -> str:
    """Add what one command gets, and return its home with the links made.

    `named` are the paths that the settings allow, which its home should show too.
    """
    policy.network |= access.network
    links = environment.home_links(for_setup=access.is_setup)
    for path in (*links.values(), *access.read):
        policy.allow(path)
    for path in (*access.write, setup_home if access.is_setup else cache):
        policy.allow(path, WRITE)
    if not access.is_setup:
        links |= environment.links_to_contents(setup_home)
    links |= environment.links_into_home([*named, *access.read, *access.write])
    home = setup_home if access.is_setup else os.path.join(policy.temp, "home")
    environment.fill_home(home, links)
    return home
