"""Remember which commit of a plan the reviewer last read, to show what has changed since."""

import json
import tempfile
from functools import partial
from typing import NamedTuple

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import ABSENT, Entry, TreeChange, tree_changes, tree_of, tree_with
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.project import Project


class Look(NamedTuple):
    base: str
    tip: str


def record_look(project: Project, key: str, look: Look) -> None:
    """The look before it is kept too, so that reading a new round does not forget the last."""
    earlier = last_look(project, key, look.tip)
    replace_file(_path(project, key), json.dumps([look, earlier] if earlier else [look]).encode())


def last_look(project: Project, key: str, tip: str) -> Look | None:
    """Return the latest look at a commit other than `tip`."""
    try:
        looks = [Look(*fields) for fields in json.loads(read_bytes(_path(project, key)))]
    except (FileNotFoundError, UnreadableFile, ValueError, TypeError):
        return None
    return next((look for look in looks if look.tip != tip), None)


def as_seen_on(repo: Repository, look: Look, base: str) -> str | None:
    """Return a commit or tree that is `base` with the change that was seen, if git still has it.

    `base` wins any conflict, so a diff from the result never has the base's own changes.
    """
    try:
        seen = tree_changes(repo, look.base, look.tip)
        if look.base == base:
            return look.tip
        moved = {change.path: change.new for change in tree_changes(repo, look.base, base)}
        entries = {
            change.path: _merged(repo, change, moved[change.path])
            if change.path in moved
            else change.new
            for change in seen
        }
        return tree_with(repo, tree_of(repo, base), entries)
    except GitError:
        return None


def _merged(repo: Repository, seen: TreeChange, in_base: Entry) -> Entry:
    sides = (in_base, seen.old, seen.new)
    if ABSENT in sides:
        return in_base
    with tempfile.TemporaryDirectory(prefix="anchor-") as folder:
        run = partial(git, folder, env={"GIT_DIR": repo.common_dir, "GIT_WORK_TREE": folder})
        try:
            files = [run("unpack-file", entry.id) for entry in sides]
            run("merge-file", "--ours", *files)
        except GitError:  # a binary file, or a submodule
            return in_base
        mode = in_base.mode if seen.old.mode == seen.new.mode else seen.new.mode
        return Entry(mode, run("hash-object", "-w", "--no-filters", files[0]))


def _path(project: Project, key: str) -> str:
    return run_file(project, record_id(key), "looks.json")
