"""Decide whether a plan that was asked for by name may be claimed, recovered or resumed.

The lease itself is compared and replaced under the tree's lock, in `moves.py`.
"""

from collections.abc import Callable

from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.plans.board import Card
from anchor_tui.engine.plans.lanes import DRAFTS, IN_PROGRESS, PARKED, READY, REVIEW, split_rel
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Holding, Snapshot
from anchor_tui.engine.plans.triage import Checks, Triage, holds

TAKE_OVER_LANES = (*READY, IN_PROGRESS, *PARKED, REVIEW)


def require_workable_lane(rel: str, error: type[AnchorError] = AnchorError) -> None:
    if split_rel(rel)[0] not in (*READY, IN_PROGRESS):
        raise error(f"{rel} is not ready; only ready and in-progress plans are worked on")


def admit(
    snapshot: Snapshot, plan: Plan, *, allow_assigned: bool = False, allow_unmet: bool = False
) -> None:
    """Raise unless a plan that was asked for by name may be worked on. Its model fit is ignored."""
    require_workable_lane(plan.rel)
    checks = Checks(
        fit=False, dependencies=not allow_unmet, assignee=not allow_assigned, holds=False
    )
    assessment = Triage(snapshot, checks=checks).assess(plan)
    if assessment.verdict == "reject":
        raise Unavailable(f"{plan.rel}: {assessment.reason}")


def claim(
    mover: Mover,
    snapshot: Snapshot,
    plan: Plan,
    *,
    recover: bool = False,
    allow_assigned: bool = False,
    allow_unmet: bool = False,
    respect_holds: bool = False,
) -> str:
    """Claim a ready plan, resume the mover's own or adopt a dead run's. Return its rel.

    With `recover`, take over an in-progress plan whose lease is stale or missing. Only a person's
    naming a plan lifts a hold on it, so an agent passes `respect_holds`.
    """
    admit(snapshot, plan, allow_assigned=allow_assigned, allow_unmet=allow_unmet)
    if plan.lane == IN_PROGRESS:
        return mover.recover(plan.rel) if recover else mover.take(plan.rel)
    if respect_holds and (held := holds(snapshot, plan)):
        raise Unavailable(f"{plan.rel}: held: {held[0]}")
    return mover.take(plan.rel)


def why_not_take_over(card: Card, agent_id: str, title_of: Callable[[str], str] = str) -> str:
    """Finish a sentence that begins with the plan's name, if the agent may not take it over."""
    plan, holding = card.plan, card.holding
    if plan.lane not in TAKE_OVER_LANES:
        return "is a draft" if plan.lane == DRAFTS else "is completed"
    if plan.header.unreadable:
        return f"cannot be read: {plan.header.unreadable}"
    if holding.is_claimed_by_other(agent_id) or (holding.lease and holding.lease.is_elsewhere):
        return f"is held by {holding.owner}"
    if card.unmet and not card.is_stacked and plan.lane != IN_PROGRESS:
        return f"waits on {', '.join(map(title_of, card.unmet))}"
    return ""


def hand_to_run(mover: Mover, holding: Holding, plan: Plan) -> str | None:
    """Make a plan claimable by a run, and return the agent id that the run must use, if any.

    A run adopts a stopped run's plan by itself, but a stale claim by hand is recovered first.
    """
    if holding.stale and not holding.is_stopped:
        mover.recover(plan.rel)
        return mover.agent_id
    return mover.agent_id if holding.owner == mover.agent_id else None
