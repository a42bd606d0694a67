"""The `scope` command: apply a run's scope and role rules to work done outside a run."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_bytes, read_text
from anchor_tui.engine.git.changes import changes_since, fork_point, load_start
from anchor_tui.engine.git.repository import Repository, is_in_commit, open_repository
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.departures import blob_ids
from anchor_tui.engine.plans.edit import before_move_notes
from anchor_tui.engine.project import Project, folders_upward
from anchor_tui.engine.scope import Gate, Scope
from anchor_tui.engine.verification.testfiles import admitting_new_tests


@dataclass(frozen=True, slots=True)
class ScopeCheck:
    base: str
    changed: list[str]
    offending: list[str]
    role_offending: list[str]
    suspected: list[str]  # ignored files that are out of scope, if this task wrote them


def open_checkout(root: str | None) -> Repository:
    """Open the checkout at `root`, else at the nearest project above, else here."""
    if root and not os.path.isdir(root):
        raise AnchorError(f"{root} is not a folder")
    repo = open_repository(root or os.getcwd())
    if not root:
        for prefix in folders_upward(repo.prefix.rstrip("/")):
            if os.path.isdir(os.path.join(repo.top, prefix, ".plans")):
                return repo.seen_from(prefix and f"{prefix}/")
    return repo


def choose_scope(
    spec: str | None, allowed: Sequence[str] | None, generated: Sequence[str] | None
) -> Scope | None:
    """Return the spec's scope, with either list of paths replaced if one is given."""
    scope = read_body(read_text(spec)).scope if spec else None
    if spec and scope is None and allowed is None:
        raise UnreadableFile(spec, "no `## Files in scope` section; add one")
    if allowed is not None:
        scope = replace(
            scope or Scope(()), allowed=tuple(filter(str.strip, allowed)), is_from_touches=False
        )
    if generated is not None:
        scope = replace(scope or Scope(()), generated=tuple(filter(str.strip, generated)))
    return scope


def check_scope(
    repo: Repository,
    scope: Scope | None,
    *,
    spec: str | None,
    role: str,
    base: str | None,
    since: str | None,
) -> ScopeCheck:
    def in_project(path: str) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.join(repo.top, repo.prefix))

    start = load_start(repo, since) if since else fork_point(repo, base)
    project = Project(os.path.normpath(os.path.join(repo.top, repo.prefix)))
    changes = changes_since(repo, start, partial(_blobs_before_notes, project))
    specs = (in_project(spec),) if spec else ()
    if since:
        given = [in_project(since)]
    else:  # a spec that is newer than the base is the task's input, not its output
        given = [path for path in specs if not is_in_commit(repo, start.commit, path)]
    given += _untouched_repair_draft(project)
    changed = [path for path in changes.certain if path not in given]
    gate = admitting_new_tests(
        Gate(scope, specs, role), partial(is_in_commit, repo, start.commit), ()
    )
    return ScopeCheck(
        base=start.commit,
        changed=changed,
        # A task may never edit its own spec, whatever the spec says.
        offending=[p for p in changed if gate.breaks_scope(p) or (scope and p in specs)],
        role_offending=list(filter(gate.breaks_role, changed)),
        suspected=[
            path
            for path in changes.suspected
            if path not in given and (gate.breaks_scope(path) or gate.breaks_role(path))
        ],
    )


def _blobs_before_notes(project: Project, path: str) -> set[str]:
    try:
        texts = list(before_move_notes(read_text(project.path(path))))
    except (FileNotFoundError, UnreadableFile):
        return set()
    texts += [text.replace("\n", "\r\n") for text in texts]
    return {blob for text in texts for blob in blob_ids(text.encode())}


def _untouched_repair_draft(project: Project) -> list[str]:
    """Return the path of the draft that `up` wrote, if nobody has edited or moved it."""
    try:
        rel, text = json.loads(read_bytes(project.repair_record))
        is_untouched = read_bytes(project.path(".plans", rel)) == text.encode()
    except (FileNotFoundError, UnreadableFile, ValueError, TypeError):
        return []
    return [f".plans/{rel}"] if is_untouched else []
