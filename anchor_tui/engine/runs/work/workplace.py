"""Where a run works: a pooled worktree for each racer, or the checkout that the person named."""

import contextlib
from dataclasses import dataclass, field

from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.gates import Violation
from anchor_tui.engine.runs.job import Job, Progress
from anchor_tui.engine.runs.record.journal import Journal, RacerJournal
from anchor_tui.engine.runs.work.crew import Crew
from anchor_tui.engine.runs.work.loop import Loop, OnCommit
from anchor_tui.engine.runs.work.setup import prepare_worktree
from anchor_tui.engine.runs.work.task import OnOutcome
from anchor_tui.engine.runs.work.workshop import Workshop


@dataclass(frozen=True, slots=True)
class Site:
    """The operator's project, or its mirror on a node."""

    project: Project
    repo: Repository
    run_id: str
    borrowed: Checkout | None = None
    identity: dict[str, str] = field(default_factory=dict)  # git's variables, for commits


@dataclass(frozen=True, slots=True)
class Assignment:
    job: Job
    crew: Crew
    progress: Progress
    racers: int


async def carry_out(
    site: Site,
    work: Assignment,
    journal: Journal,
    on_outcome: OnOutcome,
    on_commit: OnCommit | None = None,
) -> None:
    job, shops = work.job, []
    with contextlib.ExitStack() as held:
        for number in range(1, work.racers + 1):
            checkout = _hold_checkout(held, site, job.start, journal)
            checkout.identity = site.identity
            checkout.start(job.start, job.branch, job.branch_tip)
            await prepare_worktree(
                checkout, site.project.root, job.settings, job.secret_variables, journal
            )
            own = RacerJournal(journal, number) if work.racers > 1 else journal
            shops.append(Workshop(job, checkout, own))
        try:
            await Loop(shops, journal, work.crew, work.progress).run(on_outcome, on_commit)
        except Violation as error:  # by the last checks; a step's own is in its result
            work.progress.cause, work.progress.verified = str(error), False


def _hold_checkout(
    held: contextlib.ExitStack, site: Site, commit: str, journal: Journal
) -> Checkout:
    if site.borrowed:
        held.enter_context(locked(site.borrowed.lock_file, wait=0))
        return site.borrowed

    def note(text: str) -> None:
        journal.record("note", text=text)

    return held.enter_context(pooled_checkout(site.project, site.repo, commit, note, site.run_id))
