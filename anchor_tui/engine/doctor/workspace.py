"""The repository, and the disks that runs write to."""

import os
import re
from collections.abc import Iterator

from anchor_tui.engine.doctor.check import Check
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.base import find_base, newer_on_mainline
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.pool import pool_folder, worktrees_in
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.migration import is_in_use
from anchor_tui.engine.project import (
    Project,
    folders_upward,
    records_in_git,
    records_in_var,
    user_dir,
)
from anchor_tui.engine.runs.history.clean import clear_abandoned_pools, storage
from anchor_tui.engine.settings import load_settings
from anchor_tui.engine.text import count, one_line

_OLDEST_GIT = (2, 31)  # for `rev-parse --path-format`
_FULL_GIB, _LOW_GIB = 0.1, 1


def check_git(project: Project) -> Iterator[Check]:
    install = "install git {}.{} or later".format(*_OLDEST_GIT)
    try:
        version = git("/", "--version", timeout=10)
    except GitError as error:
        yield Check("git", "fail", one_line(str(error)), install)
        return
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        yield Check("git", "fail", f"{version} is too old", install)
        return
    try:
        repo = open_repository(project.root)
        base = find_base(repo)
    except GitError as error:
        yield Check("git", "fail", one_line(str(error)), "see what `git status` says there")
        return
    except AnchorError as error:
        cause, _, fix = str(error).rpartition(": ")
        yield Check("git", "fail", cause, fix)
        return
    ours, mainline = base.integration.name, base.mainline.name
    start = mainline if base.commit == base.mainline.commit else ours
    yield Check("git", "ok", f"{version}; runs start from {start} at {base.commit[:7]}")
    if newer := newer_on_mainline(repo, base):
        detail = f"{count(len(newer), 'file')} newer on {mainline}; runs that touch one are refused"
        yield Check("git", "warn", detail, f"merge {mainline} into {ours}")


def check_disk(project: Project) -> Iterator[Check]:
    seen = set()
    for wanted in (_pool(project), project.runs, user_dir("STATE", ".local/state")):
        folder = next(filter(os.path.lexists, folders_upward(os.path.abspath(wanted))))
        if folder in seen:
            continue
        seen.add(folder)
        if not os.path.isdir(folder):
            yield Check("disk", "fail", f"{folder} is not a folder", "move it away")
        elif not os.access(folder, os.W_OK):
            yield Check("disk", "fail", f"{folder} is not writable", "correct its owner or mount")
        elif (device := str(os.stat(folder).st_dev)) not in seen:
            seen.add(device)
            yield _space(folder)


def _pool(project: Project) -> str:
    try:
        return pool_folder(project, load_settings(project).worktrees_dir)
    except AnchorError:  # The registry's row names the fault in the settings.
        return pool_folder(project, None)


def check_storage(project: Project) -> Iterator[Check]:
    """Say what is kept for the project, and remove the worktrees of projects that are gone."""
    for place in storage(project):
        yield Check("storage", "ok", place.in_words)
    if any(records_in_var(project)) and records_in_git(project):
        fix = "let its run or supervisor end" if is_in_use(project) else "make all of var/ writable"
        yield Check("storage", "warn", "records of version 0.1.0 are still in var/", fix)
    for path in [] if is_in_use(project) else worktrees_in(project.agent_worktrees):
        detail = f"{path} is from version 0.1.0, and your tools may take it for your source"
        yield Check("storage", "warn", detail, "save what you want of it, then delete it")
    for item in clear_abandoned_pools(apply=True):
        if why := item.kept_because or item.error:
            detail, fix = f"kept {item.name}: {why}", "save what you want of it, then delete it"
            yield Check("storage", "warn", detail, fix)
        else:
            yield Check("storage", "ok", f"removed {item.name}, whose project is gone")


def _space(folder: str) -> Check:
    disk = os.statvfs(folder)
    free = disk.f_bavail * disk.f_frsize / (1 << 30)
    detail, fix = (
        f"{free:,.1f} GiB free at {folder}",
        "free some space; see `anchor-tui runs clean`",
    )
    # Some file systems count no inodes at all.
    if disk.f_files and not disk.f_favail:
        return Check("disk", "fail", f"no inodes left at {folder}", fix)
    if free < _LOW_GIB:
        return Check("disk", "fail" if free < _FULL_GIB else "warn", detail, fix)
    return Check("disk", "ok", detail)
