"""Where a run works: a pooled worktree for each racer, or the checkout that the person named."""

import contextlib
import os
import tempfile
from dataclasses import dataclass, field

from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.job import Job, Progress
from anchor_tui.engine.runs.record.journal import Journal, RacerJournal
from anchor_tui.engine.runs.work.checks import journalled_runner, note_to
from anchor_tui.engine.runs.work.crew import Crew
from anchor_tui.engine.runs.work.loop import Loop, OnCommit
from anchor_tui.engine.runs.work.task import OnOutcome
from anchor_tui.engine.runs.work.workshop import Workshop


@dataclass(frozen=True, slots=True)
class Site:
    """The operator's project, or its mirror on a node."""

    project: Project
    repo: Repository
    pool: str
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
    mechanism = await choose_mechanism(job.settings.sandbox)
    with contextlib.ExitStack() as held:
        for number in range(1, work.racers + 1):
            checkout = _hold_checkout(held, site, job.base, journal)
            checkout.identity = site.identity
            own = RacerJournal(journal, number) if work.racers > 1 else journal
            runner = journalled_runner(checkout, site.project.root, job.settings, mechanism, own)
            # `setup` has the network, so it runs on the base: nobody has approved the branch.
            checkout.start(job.start if checkout.borrowed else job.base, job.branch, job.branch_tip)
            await runner.prepare()
            if checkout.head != job.start:
                checkout.start(job.start, job.branch, job.branch_tip)
            shops.append(Workshop(job, runner, own))
        await Loop(shops, journal, work.crew, work.progress).run(on_outcome, on_commit)


def _hold_checkout(
    held: contextlib.ExitStack, site: Site, commit: str, journal: Journal
) -> Checkout:
    if checkout := site.borrowed:
        held.enter_context(locked(checkout.lock_file, wait=0))
        folder = held.enter_context(tempfile.TemporaryDirectory(prefix="anchor-"))
        checkout.data_folder = os.path.join(os.path.realpath(folder), "data")
        return checkout
    return held.enter_context(
        pooled_checkout(site.project, site.pool, site.repo, commit, note_to(journal), site.run_id)
    )
