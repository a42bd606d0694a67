"""Compare and build trees, without a working tree."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anchor_tui.engine.git.command import NO_HOOKS, git, try_git
from anchor_tui.engine.git.repository import Repository


class Entry(NamedTuple):
    mode: str
    id: str


ABSENT = Entry("000000", "")


class TreeChange(NamedTuple):
    path: str  # from the top of the repository
    old: Entry
    new: Entry


def tree_of(repo: Repository, revision: str) -> str:
    return git(repo.top, "rev-parse", "--verify", f"{revision}^{{tree}}")


def tree_entries(repo: Repository, revision: str, paths: Sequence[str] = ()) -> dict[str, Entry]:
    """Return a tree's files by their paths from the top: all of them, or those at these paths."""
    listing = git(repo.top, "--literal-pathspecs", "ls-tree", "-r", "-z", revision, "--", *paths)
    rows = (row.partition("\t") for row in listing.split("\0")[:-1])
    return {path: Entry(*facts.split()[::2]) for facts, _, path in rows}


def tree_changes(repo: Repository, old: str, new: str) -> list[TreeChange]:
    fields = git(repo.top, "diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
    changes = []
    for row, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = row[1:].split()
        entries = (Entry(old_mode, old_id), Entry(new_mode, new_id))
        changes.append(TreeChange(path, *(ABSENT if e.mode == ABSENT.mode else e for e in entries)))
    return changes


def tree_with(repo: Repository, tree: str, entries: Mapping[str, Entry]) -> str:
    """Return a tree like this one, with these paths replaced, added or removed."""
    if not entries:
        return tree
    rows = (f"{e.mode} {e.id or '0' * len(tree)}\t{path}\0" for path, e in entries.items())
    with tempfile.TemporaryDirectory(prefix="anchor-") as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        config = (*NO_HOOKS, "core.splitIndex=false", "core.sparseCheckout=false")
        git(repo.top, "read-tree", tree, env=env, config=config)
        listing = "".join(rows)
        git(repo.top, "update-index", "-z", "--index-info", stdin=listing, env=env, config=config)
        return git(repo.top, "write-tree", env=env, config=config)


def read_blob(repo: Repository, entry: Entry) -> str:
    """Return a file's text without its last newline, or "" if it is absent or a submodule."""
    return (entry.id and try_git(repo.top, "cat-file", "blob", entry.id)) or ""


def write_blob(repo: Repository, text: str) -> Entry:
    return Entry("100644", git(repo.top, "hash-object", "-w", "--stdin", stdin=text))
