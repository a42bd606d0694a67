"""Remember the committed plans that left the ready lanes, to recognise a copy that git puts back.

A move makes no commit, so a stash, a reset or a checkout can undo it. The records are in git's
common folder, which none of those commands touch.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import list_names, read_bytes, read_text, remove_file, replace_file
from anchor_tui.engine.plans.lanes import READY, is_private, split_rel
from anchor_tui.engine.project import Project, git_folders

_HISTORY = "--since=90.days"  # so that a claim does not walk the whole of a long history
_GIT_SECONDS = 5


class Departure(NamedTuple):
    lane: str  # where the plan went last, or `discarded`
    blobs: frozenset[str]  # the ids of the texts that git has for it in a ready lane


def departed_names(project: Project) -> frozenset[str]:
    return frozenset(list_names(_folder(project)))


def departed_at(project: Project, name: str) -> float:
    with contextlib.suppress(OSError):
        return os.path.getmtime(os.path.join(_folder(project), name))
    return 0


def revived_from(project: Project, rel: str) -> str | None:
    """If this is an old copy that git put back in a ready lane, return where the plan had gone."""
    lane, name = split_rel(rel)
    if lane not in READY or not (departure := _read(project, name)):
        return None
    path = os.path.join(project.plans, rel)
    try:
        status, text = os.lstat(path), read_bytes(path)
    except (OSError, AnchorError):
        return None
    # Git writes a new file, whose two times are equal. A person's `mv` changes only the ctime.
    was_renamed = status.st_ctime_ns != status.st_mtime_ns
    return None if was_renamed or departure.blobs.isdisjoint(blob_ids(text)) else departure.lane


def record_move(project: Project, name: str, source: str, target: str) -> None:
    """Record a move of ours. If that fails, the move still stands."""
    with contextlib.suppress(OSError, AnchorError):
        if target in READY:
            forget_departure(project, name)
        else:
            may_be_committed = source in READY and not is_private(name) and git_folders(project)
            blobs = _committed_blobs(project, name) if may_be_committed else ()
            record_departure(project, name, target, blobs)


def record_departure(project: Project, name: str, lane: str, blobs: Iterable[str]) -> None:
    earlier = _read(project, name)
    departure = Departure(lane, frozenset(blobs).union(earlier.blobs if earlier else ()))
    if departure.blobs and departure != earlier:
        lines = "\n".join([lane, *sorted(departure.blobs)])
        replace_file(os.path.join(_folder(project), name), f"{lines}\n".encode())


def forget_departure(project: Project, name: str) -> None:
    remove_file(os.path.join(_folder(project), name))


def _read(project: Project, name: str) -> Departure | None:
    try:
        lane, *blobs = read_text(os.path.join(_folder(project), name)).split()
    except (OSError, AnchorError, ValueError):
        return None
    return Departure(lane, frozenset(blobs))


def _committed_blobs(project: Project, name: str) -> set[str]:
    from anchor_tui.engine.git.command import GitError, git

    paths = [f":(literal).plans/{lane}/{name}" for lane in READY]
    staged = git(project.root, "ls-files", "--stage", "--", *paths)
    blobs = {line.split()[1] for line in staged.splitlines()}
    flags = ("--all", _HISTORY, "--raw", "--no-abbrev", "--no-show-signature", "--format=")
    with contextlib.suppress(GitError):
        log = git(project.root, "log", *flags, "--", *paths, timeout=_GIT_SECONDS)
        blobs.update(blob for line in log.splitlines() for blob in line.split()[2:4])
    blobs.update(stashed_blobs(project, [f"{lane}/{name}" for lane in READY]))
    return {blob for blob in blobs if blob.strip("0")}  # All zeros stands for no file.


def stashed_blobs(project: Project, rels: list[str]) -> set[str]:
    """Return the ids of the texts that stashes hold for these plans."""
    from anchor_tui.engine.git.command import git, try_git

    stashes = (
        try_git(project.root, "rev-list", "--walk-reflogs", "refs/stash", "--") or ""
    ).split()
    # A stash keeps untracked files in its third parent.
    trees = (tree for stash in stashes for tree in (stash, f"{stash}^3"))
    if not (names := "".join(f"{tree}:./.plans/{rel}\n" for tree in trees for rel in rels)):
        return set()
    found = git(project.root, "cat-file", "--batch-check=%(objectname)", stdin=names)
    return {line for line in found.split("\n") if not line.endswith(" missing")}


def blob_ids(text: bytes) -> set[str]:
    """Return the ids that git may give this text, whatever its hash and line-end settings."""
    import hashlib

    forms = {text, text.replace(b"\r\n", b"\n")}
    objects = [b"blob %d\0%b" % (len(form), form) for form in forms]
    return {hashlib.new(kind, data).hexdigest() for kind in ("sha1", "sha256") for data in objects}


def _folder(project: Project) -> str:
    return os.path.join(project.records, "departures")
