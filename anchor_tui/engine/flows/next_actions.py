"""What can be done with one plan now. Each move is tried as a dry run, to get the real refusal."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.claims import claim
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import DryRunMover
from anchor_tui.engine.plans.scan import Snapshot


class NextAction(NamedTuple):
    action: str  # its name in the app's action table
    lane: str | None  # where its command puts the plan, if anywhere
    command: str  # words in capitals are for the user to fill in
    refusal: str | None


class NextActions:
    def __init__(self, snapshot: Snapshot, plan: Plan, agent_id: str) -> None:
        self._snapshot, self._plan, self._rel = snapshot, plan, plan.rel
        self._mover = DryRunMover(snapshot.project, agent_id)
        is_plain = len(snapshot.rels(plan.key)) == 1 and not plan.slug.startswith("-")
        self._name = shlex.quote(plan.slug if is_plain else plan.rel)
        self._me = shlex.quote(f"--agent-id={agent_id}")

    def all(self) -> list[NextAction]:
        return [*self._work(), *self._moves(), *self._reworks(), *self._others()]

    def _work(self) -> Iterator[NextAction]:
        plan, mover, work = self._plan, self._mover, f"work --slug {self._name} {self._me}"
        lease, stale = self._snapshot.holding(plan)

        take = partial(claim, mover, self._snapshot, plan)
        if lease and lease.run and not stale:
            yield self._dry_run("stop", None, f"runs stop {shlex.quote(lease.run)}")
        if plan.lane in lanes.CLAIM.sources:
            yield self._dry_run("run", lanes.IN_PROGRESS, f"{work} --run", take)
            command = f"{work} --allow-assigned" if plan.header.person else work
            yield self._dry_run(
                "claim", lanes.IN_PROGRESS, command, partial(take, allow_assigned=True)
            )
        elif stale:
            yield self._dry_run("run", None, f"{work} --recover --run", partial(take, recover=True))
            yield self._dry_run("recover", None, f"{work} --recover")
        elif plan.lane == lanes.IN_PROGRESS:
            yield self._dry_run("run", None, f"{work} --run", take)

    def _moves(self) -> Iterator[NextAction]:
        name, me, mover, rel = self._name, self._me, self._mover, self._rel
        home = mover.origin_lane(rel)
        if self._plan.lane in lanes.APPROVE.sources:
            yield self._dry_run("review", None, f"review {name}")
        for action, transition, lane, command in (
            ("move", lanes.PROMOTE, lanes.FEATURES, f"plan promote {name}"),
            ("deliver", lanes.DELIVER, lanes.REVIEW, f"plan deliver {name} SUMMARY {me}"),
            ("decide", lanes.DECIDE, home, f"plan decide {name} ANSWER"),
            ("give_back", lanes.RETURN, home, f"plan move {name} {home} {me}"),
            ("park", lanes.PARK, lanes.BLOCKED, f"plan move {name} blocked --reason REASON {me}"),
            ("escalate", lanes.PARK, lanes.AMBIGUOUS, f"plan escalate {name} QUESTION {me}"),
            ("approve", lanes.APPROVE, lanes.COMPLETED, f"review {name} --approve"),
            ("needs_work", lanes.NEEDS_WORK, home, f"review {name} --needs-work NOTES"),
            ("defer", lanes.DEFER, lanes.BLOCKED, f"review {name} --defer REASON"),
        ):
            if self._plan.lane in transition.sources:
                holders_only = {
                    "deliver": partial(mover.complete, rel),
                    "escalate": partial(mover.park, rel, lane),
                }
                move = holders_only.get(action, partial(mover.follow, transition, rel, lane))
                yield self._dry_run(action, lane, command, move)

    def _reworks(self) -> Iterator[NextAction]:
        """Return the actions that rework a plan. They are offered only after a failed landing."""
        if self._plan.lane not in lanes.APPROVE.sources:
            return
        from anchor_tui.engine.review.evidence import gather_evidence

        try:
            found = gather_evidence(self._snapshot.project, self._plan)
        except AnchorError:
            return
        if found.failure_to_rework:
            if found.retries_left:
                home = self._mover.origin_lane(self._rel)
                yield self._dry_run("rework", home, f"review {self._name} --retry")
            yield self._dry_run("rework", lanes.BLOCKED, f"review {self._name} --synthesise")

    def _others(self) -> Iterator[NextAction]:
        name, lane = self._name, self._plan.lane
        if lane in lanes.REVERT.sources:
            from anchor_tui.engine.review.revert import require_revertible

            has_work = partial(require_revertible, self._snapshot.project, self._plan)
            yield self._dry_run("revert", lanes.REVIEW, f"review {name} --revert", has_work)
        if lane in lanes.REVISE.sources:
            yield self._dry_run("revise", None, f"plan revise {name} NOTES")
        if lane in lanes.UNBLOCK.sources:
            yield self._dry_run("unblock", None, f"plan unblock {name} TITLE")
        if lane in lanes.DISCARD.sources:
            command = f"plan discard {name} REASON {self._me}"
            is_free = partial(self._mover.require_free, self._rel)
            yield self._dry_run("discard", lanes.DISCARDED, command, is_free)

    def _dry_run(
        self, action: str, lane: str | None, command: str, move: Callable[[], object] | None = None
    ) -> NextAction:
        refusal = None
        try:
            if move:
                move()
        except AnchorError as error:
            refusal = str(error).removeprefix(f"{self._rel}: ")
        return NextAction(action, lane, f"anchor-tui {command}", refusal)
