"""An outside agent's view of one `.plans/` tree, and its claims."""

import os
from collections.abc import Callable

from anchor_tui.engine.agent_api.config import AgentConfig
from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.git.agent_worktrees import (
    AgentWorktree,
    ensure_agent_worktree,
    release_branch,
)
from anchor_tui.engine.plans.claims import claim
from anchor_tui.engine.plans.lanes import IN_PROGRESS, LANES, READY, key_of
from anchor_tui.engine.plans.leases import Lease
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
from anchor_tui.engine.project import Project


class AgentSession:
    def __init__(self, config: AgentConfig) -> None:
        self.config = config
        self.mover = Mover(config.project, config.agent_id)
        self._snapshot = take_snapshot(config.project)

    def scan(self) -> Snapshot:
        """Return the plans as they are now. Only the files that changed are read again."""
        inside = os.path.join(os.path.realpath(self.config.project.plans), "")
        for lane in LANES:
            if not os.path.realpath(inside + lane).startswith(inside):
                cause = "a link that leaves .plans/; move the folder itself here"
                raise UnreadableFile(inside + lane, cause)
        self._snapshot = self._snapshot.refreshed()
        return self._snapshot

    def claim(self, reference: str, *, allow_unmet: bool, recover: bool) -> Lease:
        snapshot = self.scan()
        plan = snapshot.resolve(reference)
        rel = claim(
            self.mover, snapshot, plan, recover=recover, allow_unmet=allow_unmet, respect_holds=True
        )
        return self.mover.renew(rel)

    def held(self, reference: str) -> str:
        """Return the path under `.plans/` of a plan that is in progress."""
        plan = self.scan().resolve(reference)
        if plan.lane != IN_PROGRESS:
            raise AnchorError(f"{plan.rel} is not in progress; claim it first")
        return plan.rel


def take_over_branch(
    project: Project, agent_id: str, slug: str, warn: Callable[[str], None]
) -> None:
    """If the agent holds the plan, take its branch from the worktree of the agent before it."""
    snapshot = take_snapshot(project)
    plans = (plan for plan in snapshot.lane(IN_PROGRESS) if plan.key == key_of(slug))
    is_holder = any(snapshot.holding(plan).owner == agent_id for plan in plans)
    if is_holder and (left := release_branch(project, slug, agent_id)):
        warn(f"warning: the plan's last agent left uncommitted work in {left}")


def take_with_worktree(
    mover: Mover, plan: Plan, warn: Callable[[str], None]
) -> tuple[str, AgentWorktree]:
    """Claim a plan and make its worktree; return the plan's new path and the worktree.

    If the worktree cannot be made, a new claim is released.
    """
    rel = mover.take(plan.rel)
    try:
        take_over_branch(mover.project, mover.agent_id, plan.slug, warn)
        return rel, ensure_agent_worktree(mover.project, mover.agent_id, plan.slug)
    except BaseException:
        if plan.lane in READY:
            mover.give_back(rel)
        raise
