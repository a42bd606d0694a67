"""After a failed landing: another attempt on the same branch, or a plan that combines both sides.

Either starts from a merge of the two, in which integration wins the lines that conflict. So every
earlier commit stays on the branch, and the model is told exactly what is left to put back.
"""

import os
from dataclasses import dataclass

from anchor_tui.engine.config import Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.branches import feature_branch, find_branch, local_tip
from anchor_tui.engine.git.command import NO_HOOKS, git
from anchor_tui.engine.git.merge import BranchMove, Merger, advance, require_can_advance
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.journal.events import Retried, Synthesises
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft, slugify
from anchor_tui.engine.plans.edit import MAX_NOTE, add_note
from anchor_tui.engine.plans.lanes import BLOCKED, key_of, slug_of, split_rel
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence, body_of, gather_evidence
from anchor_tui.engine.review.merge import scratch_worktree
from anchor_tui.engine.review.merge_queue import plans_to_keep
from anchor_tui.engine.review.record import MOST_RETRIES, open_record
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.checklist import checklist_of

_SPARE = 40  # characters that a caller may add to the notes


@dataclass(frozen=True, slots=True)
class _ReworkBase:
    commit: str  # holds both sides
    onto: str
    notes: str  # what is left to do


def prepare_retry(project: Project, plan: Plan) -> None:
    """Bring the branch up to date and write the notes. The caller makes the plan ready."""
    evidence = _failed(project, plan)
    if not evidence.retries_left:
        raise AnchorError(
            f"{plan.slug} has had its {MOST_RETRIES} further attempts: "
            "draft a synthesis plan, merge it by hand, or defer it"
        )
    repo = open_repository(project.root)
    start = _rework_base(project, plan, evidence, continues_branch=True)
    branch = feature_branch(plan.slug)  # where a run works, whatever name the work came under
    is_there = branch == evidence.branch and local_tip(repo, branch)
    move = BranchMove(branch, evidence.commit if is_there else None, start.commit)
    require_can_advance(repo, move, plans_to_keep)
    # Write the notes first. Without them, a branch that had lost lines could look finished.
    add_note(os.path.join(project.plans, plan.rel), start.notes, "Review notes")
    advance(repo, move, plans_to_keep, secrets_of(project).key_variables)
    open_record(project, plan.key).record(Retried(evidence.commit, onto=start.onto))


def draft_synthesis(project: Project, plan: Plan) -> str:
    evidence, work = _failed(project, plan), body_of(project, plan)
    repo = open_repository(project.root)
    start = _rework_base(project, plan, evidence, continues_branch=False)
    paths = [file.path for file in evidence.files]
    names = [f":(literal){path}" for path in paths[:200]]
    since = ("--max-count=10", "--no-merges", "--oneline", f"{evidence.commit}..{start.onto}")
    theirs = git(project.root, "rev-list", *since, "--", *names).replace("\n", "; ")
    draft = Draft(
        title=f"Combine {plan.slug} with {evidence.target}",
        goal=(
            f"Keep what both sides set out to do. One side is {evidence.branch} at "
            f"{evidence.commit}, whose goal is: {work.goal} The other is {evidence.target} at "
            f"{start.onto}" + (f", with: {theirs}" if theirs else ".")
        ),
        priority=plan.header.priority,
        value=plan.header.value,
        preferred=plan.header.preferred or "",
        touches=paths,
        verify=" && ".join(f"({command})" for command in checklist_of(work, Settings()).own),
    )
    slug = f"combine-{plan.slug}"
    if find_branch(repo, feature_branch(slugify(slug))):
        raise AnchorError(f"{feature_branch(slugify(slug))} already exists: rename or delete it")
    rel = file_draft(project, draft.title, draft_text(draft), slug=slug, private=plan.private)
    add_note(os.path.join(project.plans, rel), start.notes, "Goal")
    slug = slug_of(split_rel(rel)[1])
    git(repo.top, "branch", feature_branch(slug), start.commit, config=NO_HOOKS)
    assert evidence.commit
    open_record(project, key_of(slug)).record(
        Synthesises(f"{BLOCKED}/{plan.name}", evidence.commit)
    )
    return rel


def _failed(project: Project, plan: Plan) -> Evidence:
    evidence = gather_evidence(project, plan)
    evidence.require_failure()
    return evidence


def _rework_base(
    project: Project, plan: Plan, evidence: Evidence, *, continues_branch: bool
) -> _ReworkBase:
    repo, tip, target = open_repository(project.root), evidence.commit, evidence.target
    assert tip and evidence.failure
    onto = find_base(project, repo).commit
    notes = f"Landing failed: {evidence.failure.summary}. Mend that.\n{evidence.failure.output}"
    if evidence.base == onto and continues_branch:
        return _ReworkBase(tip, onto, notes)
    with scratch_worktree(project, repo, tip, plan.key) as checkout:
        merger = Merger(checkout)
        tree, ours = (merger.combine(onto, favour_other=side) for side in (True, False))
        # A run finds its passed steps along first parents, and a new plan must find none.
        parents = (tip, onto) if continues_branch else (onto, tip)
        named = tip[:10] if plan.private else evidence.branch
        commit = merger.commit(tree, parents, f"Merge {target} into {named}\n")
        if tree != ours:
            notes = conflict_notes(merger, tree, ours, evidence.branch, target)
        elif evidence.failure.kind == "conflict":
            raise AnchorError(
                f"{evidence.branch} no longer conflicts with {target}: approve it again"
            )
    return _ReworkBase(commit, onto, secrets_of(project).hide(notes))


def conflict_notes(merger: Merger, tree: str, ours: str, branch: str, other: str) -> str:
    """Tell a model which lines of `ours` lost to `other` in `tree`."""
    files = list_paths([change.path for change in merger.changes(tree, ours)])
    notes = (
        f"This work conflicted with {other} in {files}. Where they clashed, the files now "
        f"have the lines of {other}, marked - below. Ours, marked +, were left out. "
        f"Edit the files so that both changes hold.\n{merger.diff(tree, ours)}"
    )
    # Lines that the notes could not carry would silently drop out of the work.
    if len(notes) > MAX_NOTE - _SPARE or "\nBinary files " in notes:
        raise AnchorError(
            f"the conflict in {files} is binary, or too large to hand to a model: "
            f"merge {other} into {branch} by hand"
        )
    return notes
