"""What an outside agent says it did, compared with its branch. It is a claim, not evidence."""

import json
import os
import posixpath
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import MAX_TEXT_BYTES, read_text, replace_file
from anchor_tui.engine.git.branches import feature_branch, find_branch
from anchor_tui.engine.git.diff import changed_paths, uncommitted_paths
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.git.repository import Repository, checked_out_in, merge_base, open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.plans.lanes import DELIVER, key_of
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import AGENT_WORKTREES, Project
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import literal, one_line

_VERSION = 1
_MAX_NAMED = 10
_LISTS = ("decisions", "unproven", "files", "mismatches")


@dataclass(frozen=True, slots=True)
class Delivery:
    commit: str | None  # the branch's tip at the time; None if there was no branch
    summary: str
    decisions: tuple[str, ...] = ()  # taken alone
    unproven: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # as declared
    mismatches: tuple[str, ...] = ()  # a sentence for each way in which the diff disagrees
    branch: str = ""
    agent_id: str = ""
    time: float = 0


def record_delivery(
    project: Project,
    slug: str,
    summary: str,
    *,
    decisions: Iterable[str] = (),
    unproven: Iterable[str] = (),
    files: Iterable[str] = (),
    agent_id: str = "",
) -> Delivery:
    """Save a delivery in place of the plan's earlier one. Mismatches are recorded, not refused."""
    if not (summary := literal(summary).strip()):
        raise AnchorError("a delivery needs a summary of what was done")
    declared = tuple(dict.fromkeys(_as_in_diff(project, name) for name in files if name.strip()))
    branch = feature_branch(slug)
    commit, mismatches = _compare(project, branch, declared)
    as_given = Delivery(
        commit=commit,
        summary=summary,
        decisions=_lines(decisions),
        unproven=_lines(unproven),
        files=declared,
        mismatches=mismatches,
        branch=branch,
        agent_id=agent_id,
        time=time.time(),
    )
    delivery: Delivery = secrets_of(project).hide_in(as_given)
    data = json.dumps({"version": _VERSION, **asdict(delivery)}, indent=2).encode()
    if len(data) >= MAX_TEXT_BYTES:
        raise AnchorError(f"a delivery may be {MAX_TEXT_BYTES // 1024} KiB; shorten it")
    exclude_our_files(project.root)
    replace_file(_path(project, slug), data + b"\n")
    return delivery


def deliver(
    mover: Mover,
    plan: Plan,
    summary: str,
    *,
    decisions: Iterable[str] = (),
    unproven: Iterable[str] = (),
    files: Iterable[str] = (),
) -> tuple[str, Delivery]:
    """Record the holder's delivery and send the plan for review.

    Return its new rel and the record.
    """
    DELIVER.require(plan.rel)
    mover.renew(plan.rel)  # Only the holder may replace the record.
    said = {"decisions": decisions, "unproven": unproven, "files": files}
    delivery = record_delivery(mover.project, plan.slug, summary, **said, agent_id=mover.agent_id)
    return mover.complete(plan.rel), delivery


def read_delivery(project: Project, slug: str) -> Delivery | None:
    """Read the latest delivery. Its `commit` tells whether it still describes the branch."""
    path = _path(project, slug)
    try:
        saved = json.loads(read_text(path))
        if saved.pop("version") != _VERSION:
            raise UnreadableFile(path, "written by another version of anchor-tui; upgrade")
        lists = {name: _lines(saved[name]) for name in _LISTS}
        return Delivery(**(saved | lists))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, AttributeError):
        raise UnreadableFile(path, "not a delivery; delete it, or deliver again") from None


def _path(project: Project, slug: str) -> str:
    return os.path.join(project.records, "deliveries", os.path.basename(f"{key_of(slug)}.json"))


def _lines(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(one_line, items)))


def _as_in_diff(project: Project, name: str) -> str:
    name = name.strip()
    if os.path.isabs(name):
        name = os.path.relpath(os.path.realpath(name), project.root)
    name = posixpath.normpath(name)
    in_worktree = name.removeprefix(f"{AGENT_WORKTREES}/")
    return in_worktree.partition("/")[2] or "." if in_worktree != name else name


def _compare(
    project: Project, name: str, declared: Sequence[str]
) -> tuple[str | None, tuple[str, ...]]:
    try:
        repo = open_repository(project.root)
        base = find_base(project, repo).commit
    except AnchorError as error:
        return None, (f"there is no diff to check: {error}",)
    if not (branch := find_branch(repo, name)):
        return None, (f"there is no branch {name}, so no diff to check",)
    changed = changed_paths(repo, merge_base(repo, base, branch.commit) or base, branch.commit)
    # A declared folder stands for the files in it.
    covering = {path: {path, *_folders(path)} for path in changed}
    named, touched = set(declared), {place for places in covering.values() for place in places}
    lists = {
        "declared but not changed": [path for path in declared if path not in touched],
        "changed but not declared": [p for p in changed if named and not covering[p] & named],
        "left uncommitted": _uncommitted(repo, name),
    }
    found = [f"{what}: {_some(paths)}" for what, paths in lists.items() if paths]
    return branch.commit, tuple(found if changed else [f"{name} changes nothing", *found])


def _folders(path: str) -> list[str]:
    parts = path.split("/")
    return [".", *("/".join(parts[:depth]) for depth in range(1, len(parts)))]


def _uncommitted(repo: Repository, branch: str) -> list[str]:
    folder = checked_out_in(repo, branch)
    if not folder or not os.path.isdir(folder):
        return []
    paths = uncommitted_paths(open_repository(folder).seen_from(repo.prefix))
    return [path for path in paths if not path.startswith(".plans/")]


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _MAX_NAMED:,} more" if len(paths) > _MAX_NAMED else ""
    return one_line(", ".join(paths[:_MAX_NAMED])) + more
