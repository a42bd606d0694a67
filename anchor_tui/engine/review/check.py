"""Grade a plan's branch without approving it, whoever made the branch."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.repository import merge_base, open_repository
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.journal.events import Proved
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence, gather_evidence
from anchor_tui.engine.review.merge import prepared_runner, scratch_worktree
from anchor_tui.engine.review.record import OnProgress, open_record
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.verification.checklist import Checklist


def check_branch(project: Project, plan: Plan, on_progress: OnProgress | None = None) -> Evidence:
    """Run the plan's checks on its branch's tip, and return the evidence with their results."""
    return asyncio.run(run_checks(project, plan, on_progress))


async def run_checks(project: Project, plan: Plan, on_progress: OnProgress | None) -> Evidence:
    evidence = gather_evidence(project, plan)
    base, tip, checklist = evidence.base, evidence.commit, evidence.checklist
    if not (evidence.state == "unmerged" and base and tip):
        raise AnchorError(f"{plan.slug} has no unmerged commits to check")
    if not checklist.commands:
        raise AnchorError(
            f"no command checks {plan.slug}\n"
            "add one under Done when in the plan, or set `test` in .anchor/tui.yaml"
        )
    journal = open_record(project, plan.key, on_progress)
    async with checker_on_base(project, plan, checklist, base, journal) as checker:
        for command in checklist.commands:
            await checker.baseline(command)
        checker.checkout.start(tip, "", None)
        tree, results, rewrote = tree_of(checker.checkout.repo, tip), {}, set[str]()
        for command in checklist.commands:
            _, results[command], rewritten = await checker.check_and_undo(command, tree)
            rewrote.update(rewritten)
        journal.record(Proved(await checker.prove(tree, results, rewrote)))
    return gather_evidence(project, plan)


@contextlib.asynccontextmanager
async def checker_on_base(
    project: Project, plan: Plan, checklist: Checklist, base: str, journal: Journal
) -> AsyncIterator[Checker]:
    """Prepare a pooled worktree, and leave it at the commit that a plan's work began from."""
    repo, settings = open_repository(project.root), load_settings(project)
    # `setup` has the network, so it runs on landed work: nobody has approved the rest.
    landed = merge_base(repo, base, find_base(project, repo).commit) or base
    with scratch_worktree(project, repo, landed, plan.key) as checkout:
        runner = await prepared_runner(project, checkout, settings, journal)
        checkout.move_to(base)
        yield Checker(project, runner, journal, settings, checklist, base)
