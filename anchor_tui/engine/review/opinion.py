"""Asking the critic about a branch, whoever made it."""

import asyncio

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import diff_text, gather_evidence, work_of
from anchor_tui.engine.review.history import Critique
from anchor_tui.engine.review.record import OnProgress, open_record, record_id
from anchor_tui.engine.runs.job import Progress
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.preflight import choose_crew
from anchor_tui.engine.runs.prompting.critic import critic_messages, read_verdict
from anchor_tui.engine.runs.rounds import review_steps
from anchor_tui.engine.runs.work.asking import ask
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.settings import load_settings


def second_opinion(
    project: Project, plan: Plan, on_progress: OnProgress | None, registry: str | None
) -> Critique:
    evidence, work = gather_evidence(project, plan), work_of(project, plan)
    if not evidence.files:
        raise AnchorError(f"{plan.slug} has no unmerged changes for the critic to read")
    settings, options = load_settings(project), RunOptions(registry=registry)
    secrets = secrets_of(project, registry)
    crew = choose_crew(project, plan.slug, record_id(plan.key), settings, options, secrets)
    journal = open_record(project, plan.key, on_progress, secrets)
    doubt = "; ".join(evidence.unchecked)
    progress = Progress(verified=evidence.verified, cause=doubt, flagged=evidence.flagged)
    diff = diff_text(project, evidence)
    messages = critic_messages(
        work, work.steps + review_steps(work, settings.verify), progress, diff
    )

    async def consult() -> Critique:
        who = await crew.find("critic")
        journal.record("reviewing", endpoint=who.name)
        reply = (await ask(journal, who, "critic", "review", messages)).reply
        verdict = None if reply.is_cut else read_verdict(reply.text)
        cause = "" if verdict else "the critic's answer was unclear or cut off"
        journal.record("reviewed", verdict=verdict, cause=cause, commit=evidence.commit)
        return Critique(verdict, journal.secrets.hide(reply.text.strip()), evidence.commit)

    return asyncio.run(consult())
