"""List the plans that git has removed, and restore them from their spare copies."""

import contextlib
import os

from anchor_tui.engine.files import create_file, make_folder
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.plans.departures import blob_ids, stashed_blobs
from anchor_tui.engine.plans.lanes import is_private, key_of, slug_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.spare_copies import SpareCopy, lost_copies, update_spare_copies
from anchor_tui.engine.project import (
    PLANS_GITIGNORE,
    NoPlansTree,
    Project,
    folders_upward,
    open_project,
)

LOST_PROBLEM = "removed by git; `anchor-tui plan restore` brings it back"


def open_project_with_lost_plans(folder: str | None) -> Project:
    """Like `open_project`, but also accept a project whose whole `.plans/` git has removed."""
    try:
        return open_project(folder)
    except NoPlansTree as error:
        candidates = [error.folder] if folder else folders_upward(error.folder)
        if project := next(filter(lost_plans, map(Project, candidates)), None):
            return project
        raise


def lost_plans(project: Project) -> dict[str, SpareCopy]:
    """Return the lost plans by rel, except those that git has, as in a stash or a branch."""
    lost = dict(sorted(lost_copies(project).items()))
    if stashed := stashed_blobs(project, list(lost)) if lost else None:
        lost = {rel: copy for rel, copy in lost.items() if stashed.isdisjoint(blob_ids(copy.text))}
    if all(map(is_private, lost)):
        return lost
    committed: set[str] = set()
    with contextlib.suppress(GitError):
        flags = ("--branches", "--remotes", "--raw", "--no-abbrev", "--format=")
        lanes = {f".plans/{os.path.dirname(rel)}" for rel in lost}
        log = git(project.root, "log", *flags, "--no-renames", "--relative", "--", *lanes)
        changes = (line.split(maxsplit=5) for line in log.splitlines() if line.startswith(":"))
        committed = {f"{change[3]} {change[5]}" for change in changes}
    return {
        rel: copy
        for rel, copy in lost.items()
        if committed.isdisjoint(f"{blob} .plans/{rel}" for blob in blob_ids(copy.text))
    }


def restore_lost(project: Project, reference: str | None = None) -> list[str]:
    """Restore the lost plans with this slug, or all of them. Return their rels."""
    lost = lost_plans(project)
    if reference is not None:
        lost = {rel: copy for rel, copy in lost.items() if _key(rel) == _key(reference)}
    if not lost:
        return []
    exclude_our_files(project.root)
    if not os.path.isdir(project.plans):
        make_folder(project.plans)
        rules = "".join(f"{line}\n" for line in PLANS_GITIGNORE)
        create_file(os.path.join(project.plans, ".gitignore"), rules.encode())
    with locked_tree(project):
        for rel, copy in lost.items():
            create_file(path := os.path.join(project.plans, rel), copy.text, mode=0o600)
            os.chmod(path, copy.mode)
            os.utime(path, ns=(copy.stamp[0], copy.stamp[0]))  # It keeps its place on the board.
    update_spare_copies(project)
    return list(lost)


def _key(reference: str) -> str:
    return key_of(slug_of(os.path.basename(reference)))
