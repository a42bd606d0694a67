"""The work prompt for an outside agent: the plan, the rules, and how to finish."""

import shlex

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.git.branches import feature_branch
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import PlanBody, read_body
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.text import literal
from anchor_tui.engine.verification.checklist import checklist_of


def work_prompt(snapshot: Snapshot, plan: Plan, agent_id: str | None = None) -> str:
    """Build the prompt without writing anything.

    Without an agent id, its commands use the current holder's id, or else one made for this plan.
    """
    text = snapshot.text(plan)
    work = read_body(text)
    lease, stale = snapshot.holding(plan)
    holder = lease.agent_id if lease and not stale and not lease.run else None
    who = shlex.quote(f"--agent-id={agent_id or holder or f'agent-{plan.slug}'}")
    slug = shlex.quote(plan.slug)
    claim = f"anchor-tui work --slug {slug} {who} --ensure-worktree" + (
        " --recover" if stale else ""
    )
    commands = "\n".join(checklist_of(work, load_settings(snapshot.project)).commands)
    parts = [
        f"# Work on: {plan.label}",
        *_obstacles(snapshot, plan),
        "## Start",
        f"In {snapshot.project.root}, claim the plan. Work only in the folder that this prints as "
        f"WORKTREE, on the branch {feature_branch(plan.slug)}, which may hold earlier work.",
        fenced(claim, "sh"),
        "## Rules",
        "\n".join(f"- {rule}" for rule in _rules(work)),
        "## Checks",
        f"These must pass on your last commit:\n\n{fenced(commands, 'sh')}"
        if commands
        else "No command checks this plan. Say under --unproven what you could not show.",
        "## Finish",
        "Commit, then say what you did. Repeat --file, --decision and --unproven as needed. "
        "A person reads this beside the diff.",
        fenced(
            f"anchor-tui plan deliver {slug} {who} --summary 'what changed, and why' \\\n"
            "  --file PATH --decision 'a choice you made alone' --unproven 'what no check shows'",
            "sh",
        ),
        "If only a person can settle something, commit what you have, ask, and stop:",
        fenced(f"anchor-tui plan escalate {slug} {who} --question 'what, and the options'", "sh"),
        "## The plan",
        fenced(text.strip(), "markdown"),
    ]
    return literal("\n\n".join(parts))


def _obstacles(snapshot: Snapshot, plan: Plan) -> list[str]:
    found = []
    if plan.lane not in (*lanes.READY, lanes.IN_PROGRESS):
        found.append(f"Do not start yet: the plan is in {plan.lane} until a person makes it ready.")
    if unmet := Dependencies(snapshot).unmet(plan):
        found.append(f"Do not start yet: the plan waits on {', '.join(unmet)}.")
    return found


def _rules(work: PlanBody) -> list[str]:
    left = [step for step in work.steps if not step.done]
    done = ", ".join(step.label for step in work.steps if step.done)
    theirs = ", ".join(step.label for step in left if step.is_for_person)
    rules = [
        "Do the steps in order, with a commit for each.",
        done and f"Steps already done: {done}.",
        theirs and f"Steps for a person: {theirs}. Ask when you reach one.",
        work.review_notes and "A reviewer sent this back. Settle everything under Review notes.",
        work.decisions and "What stands under Decisions is settled. Do not reverse it.",
        work.scope and f"Change only: {', '.join(work.scope.allowed) or 'nothing'}.",
        work.scope and work.scope.forbidden and f"Never change: {', '.join(work.scope.forbidden)}.",
        "Do not weaken a test or a check to make it pass.",
        "Do not edit .plans/, merge, push or approve.",
    ]
    return [rule for rule in rules if isinstance(rule, str) and rule]
