"""A claim that comes with a checkout of the plan's branch."""

from anchor_tui.engine.git.agents import AgentWorktree, ensure_agent_worktree
from anchor_tui.engine.plans.lanes import READY
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.plan import Plan


def take_with_worktree(mover: Mover, plan: Plan) -> tuple[str, AgentWorktree]:
    """The plan's new rel, and the worktree. If that cannot be made, a new claim is given back."""
    rel = mover.take(plan.rel)
    try:
        return rel, ensure_agent_worktree(mover.project, mover.agent_id, plan.slug)
    except BaseException:
        if plan.lane in READY:
            mover.give_back(rel)
        raise
