"""What commands in a worktree may access: the common policy, and what each kind of command adds."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from anchor_tui.engine.commands import environment
from anchor_tui.engine.commands.dependencies import copies
from anchor_tui.engine.commands.dependencies.borrowing import Borrower
from anchor_tui.engine.commands.installed import is_vacant
from anchor_tui.engine.commands.sandbox.policy import READ, WRITE, Policy
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.home import user_paths
from anchor_tui.engine.project import is_within

# The parts of git's common folder that `git status`, `diff` and `log` need. Our own records are
# left out.
_GIT_FILES = ("HEAD", "config", "info", "objects", "refs", "packed-refs", "reftable", "shallow")
_GIT_FILES_OF_WORKTREES = ("worktrees", "modules", "index", "config.worktree", "lfs/objects")


@dataclass(frozen=True, slots=True)
class Access:
    """How the access of one kind of command differs from a check's."""

    network: bool = False
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    logins: Sequence[str] = ()  # patterns under the user's home, which it may write
    passed: Sequence[str] = ()  # names of further variables to pass on from the user's environment
    variables: Mapping[str, str] = field(default_factory=dict)
    indexes: bool = False  # the user's settings for package indexes, which `setup` always gets
    is_setup: bool = False
    is_agent: bool = False


def allow_worktree(policy: Policy, checkout: Checkout, borrower: Borrower) -> None:
    """Allow the toolchains, the worktree and git's history, and hide the operator's checkout."""
    source = borrower.source_folder
    for path in dict.fromkeys(environment.toolchain_paths(os.environ)):
        if not any(is_within(os.path.realpath(path), top) for top in (source, checkout.top)):
            policy.allow(path)
    # Hide the checkout, so that a wrong import fails instead of testing the operator's code.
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
    """In the operator's own checkout, keep git's files and installed packages read-only."""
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
    """Add one command's access to the policy, and fill and return its home folder.

    `named` are the paths that the settings allow. They are linked into the home folder too.
    """
    policy.network |= access.network
    links = environment.home_links(for_setup=access.is_setup)
    if access.indexes:
        links |= environment.home_links(for_setup=True)
    for path in (*links.values(), *access.read):
        policy.allow(path)
    logins = {k: v for pattern in access.logins for k, v in user_paths(pattern).items()}
    for path in (*access.write, *logins.values(), setup_home if access.is_setup else cache):
        policy.allow(path, WRITE)
    if not access.is_setup:
        links |= environment.links_to_contents(setup_home)
    links |= environment.links_into_home([*named, *access.read, *access.write]) | logins
    home = setup_home if access.is_setup else os.path.join(policy.temp, "home")
    environment.fill_home(home, links)
    return home
