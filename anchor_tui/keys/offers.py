"""Whether a board action can work on a card, from what the board has read already.

The key bar and a pressed key ask the same question, so the bar offers no key that is refused.
"""

from collections.abc import Iterator

from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board, Card
from anchor_tui.engine.plans.failures import files_to_allow
from anchor_tui.engine.plans.model import PRIORITIES, Plan
from anchor_tui.engine.plans.triage import unfit_to_work
from anchor_tui.keys.actions import Action

_PLACES = {
    lanes.DRAFTS: "is a draft",
    lanes.BUGS: "is ready",
    lanes.FEATURES: "is ready",
    lanes.IN_PROGRESS: "is in progress",
    lanes.AMBIGUOUS: "waits for an answer",
    lanes.BLOCKED: "is blocked",
    lanes.REVIEW: "waits for your review",
    lanes.COMPLETED: "is completed",
}
_NOT_UNDER_A_RUN = ("run", "park", "give_back", "move", "discard", "escalate", "deliver", "unblock")


def obstacle(action: Action, board: Board, card: Card, run: RunStatus | None, me: str) -> str:
    """Say what about the plan rules the action out, as in `is a draft`. Empty if nothing does."""
    plan, is_running = card.plan, bool(run and run.state == "running")
    if action.lanes and plan.lane not in action.lanes:
        return "is running" if is_running else "has failed" if plan.failure else _PLACES[plan.lane]
    if is_running and action.name in _NOT_UNDER_A_RUN:
        return "is running"
    if action.name == "stop" and not is_running:
        return "is not running"
    return next(_obstacles(action.name, board, card, me), "")


def _obstacles(name: str, board: Board, card: Card, me: str) -> Iterator[str]:
    plan, holding = card.plan, card.holding
    if name in ("run", "stronger") and plan.lane == lanes.BLOCKED and not plan.failure:
        yield "is blocked, and has not failed"
    if name in ("run", "claim"):
        if unfit := unfit_to_work(plan):
            yield f"cannot be worked on: {unfit}"
        if holding.lease and not holding.stale and holding.owner != me:
            yield f"is held by {holding.owner}"
        can_stack = name == "run" and (card.is_stacked or _are_in_review(board, card))
        if card.unmet and not can_stack and not plan.failure:
            yield f"waits on {', '.join(map(board.title_of, card.unmet))}"
    if name == "run" and plan.header.person:
        yield f"is assigned to {plan.header.person}"
    if name in ("deliver", "escalate") and plan.lane == lanes.IN_PROGRESS and holding.owner != me:
        yield "is not yours"
    if name == "recover" and not holding.stale:
        yield "is not stale"
    if name == "grant" and not files_to_allow(plan):
        yield "has not asked for any file"
    limits = {"raise_priority": PRIORITIES[0], "lower_priority": PRIORITIES[-1]}
    if plan.header.priority == limits.get(name):
        yield f"is {plan.header.priority} already"
    if name in ("earlier", "later") and _is_at_the_end(board, plan, name):
        yield f"is the {'first' if name == 'earlier' else 'last'} {plan.lane[:-1]} already"


def _are_in_review(board: Board, card: Card) -> bool:
    where = board.dependencies.whereabouts
    return card.plan.lane in lanes.READY and all(where(s) == lanes.REVIEW for s in card.unmet)


def _is_at_the_end(board: Board, plan: Plan, name: str) -> bool:
    plans = board.snapshot.lane(plan.lane)
    return plan in (plans[:1] if name == "earlier" else plans[-1:])
