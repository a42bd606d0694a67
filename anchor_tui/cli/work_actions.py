"""The modes of `work` that change something."""

import argparse
import os
from collections.abc import Callable

from anchor_tui.cli import output
from anchor_tui.cli.flags import Parser
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.plans.claims import admit
from anchor_tui.engine.plans.lanes import READY, REVIEW, key_of
from anchor_tui.engine.plans.leases import synchronise_shared_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot, UnknownPlan
from anchor_tui.engine.plans.triage import Triage

_Take = Callable[[Plan], int]


def act(triage: Triage, args: argparse.Namespace) -> int:
    snapshot = triage.snapshot
    mover = Mover(snapshot.project, triage.agent_id or "", args.lease_ttl)
    if args.heartbeat:
        output.say(mover.renew(_at_path(snapshot, args.heartbeat).rel).plan)
    elif args.release:
        rel = _leased_rel(snapshot, args.release)
        output.say(f"released {rel}" if mover.release(rel, force=args.force) else f"no lease {rel}")
    elif args.park:
        _say_path(mover, mover.park(_named(snapshot, args).rel, args.park, args.reason))
    elif args.return_ready:
        _say_path(mover, mover.give_back(_named(snapshot, args).rel, args.target_lane))
    elif args.recover:
        plan = _named(snapshot, args)
        mover.recover(plan.rel)
        return _taker(mover, args)(plan)
    else:
        return _claim(triage, args, _taker(mover, args))
    return Exit.DONE


def _claim(triage: Triage, args: argparse.Namespace, take: _Take) -> int:
    if args.slug or args.path:
        plan = _named(triage.snapshot, args)
        admit(
            triage.snapshot, plan, allow_assigned=args.allow_assigned, allow_unmet=args.no_dep_check
        )
        return take(plan)
    _catch_up(triage)
    refusals: list[Exit] = []

    def pass_over(plan: Plan, refusal: Unavailable) -> None:
        refusals.append(refusal.exit_code)
        cause = str(refusal).removeprefix(f"{plan.rel}: ")
        output.warn(f"[work_once] skipped {plan.rel}: {cause}")

    for taken in range(args.max_plans):
        if taken:
            triage.look_again()
        code = triage.take_first(lambda choice: take(choice.plan), pass_over)
        if code is None and not taken:
            if Exit.ERROR in refusals:  # A timer must not take this for an empty backlog.
                return Exit.ERROR
            raise Unavailable(f"nothing ready for {triage.worker.name}; --triage says why")
        if code != Exit.DONE:
            return code or Exit.DONE
    return Exit.DONE


def _catch_up(triage: Triage) -> None:
    """Before picking, learn what other clones hold, and which prerequisites have been merged."""
    snapshot = triage.snapshot
    synchronise_shared_leases(snapshot.project)
    in_review = {plan.key for plan in snapshot.lane(REVIEW)}
    awaited = (slug for plan in snapshot.plans(READY) for slug in plan.header.depends_on)
    if in_review and not in_review.isdisjoint(map(key_of, awaited)):
        from anchor_tui.engine.review.merged_elsewhere import complete_merged_in_review

        for news in complete_merged_in_review(snapshot.project):
            output.warn(f"[work_once] {news}")
        triage.look_again()


def _taker(mover: Mover, args: argparse.Namespace) -> _Take:
    if args.run:
        return _runner(mover, args)

    def take(plan: Plan) -> int:
        _say_path(mover, mover.take(plan.rel))
        return Exit.DONE

    def take_and_check_out(plan: Plan) -> int:
        from anchor_tui.engine.agent_api.session import take_with_worktree

        rel, made = take_with_worktree(mover, plan, output.warn)
        _say_path(
            mover,
            rel,
            f"WORKTREE={made.path}",
            f"BRANCH={made.branch}",
            f"INTEGRATION={made.integration}",
        )
        return Exit.DONE

    return take_and_check_out if args.ensure_worktree else take


def _runner(mover: Mover, args: argparse.Namespace) -> _Take:
    from dataclasses import replace

    from anchor_tui.cli.run import add_run_flags, run_and_print
    from anchor_tui.engine.git.agent_worktrees import ensure_agent_worktree
    from anchor_tui.engine.runs.options import RunOptions

    parser = Parser(prog="anchor-tui run")
    add_run_flags(parser)
    run_flags = parser.parse_args(args.run_flags)
    options = RunOptions(
        agent_id=args.agent_id or (mover.agent_id if args.slug or args.path else None),
        lease_ttl=args.lease_ttl,
        registry=args.registry,
        endpoint=args.endpoint,
        allow_assigned=args.allow_assigned,
        allow_unmet=args.no_dep_check,
    )

    def run(plan: Plan) -> int:
        own = (
            ensure_agent_worktree(mover.project, mover.agent_id, None)
            if args.ensure_worktree
            else None
        )
        return run_and_print(
            mover.project, plan.rel, run_flags, replace(options, worktree=own.path if own else None)
        )

    return run


def _named(snapshot: Snapshot, args: argparse.Namespace) -> Plan:
    if not args.slug and not args.path:
        raise AnchorError("name the plan with --slug or --path")
    return snapshot.resolve(args.slug) if args.slug else _at_path(snapshot, args.path)


def _at_path(snapshot: Snapshot, path: str) -> Plan:
    """Find a plan by path.

    An unknown slug only means that there is no work, but a wrong path is an error.
    """
    try:
        return snapshot.resolve(path)
    except UnknownPlan as error:
        raise AnchorError(str(error)) from None


def _leased_rel(snapshot: Snapshot, reference: str) -> str:
    try:
        return snapshot.resolve(reference).rel
    except UnknownPlan:
        return reference.removeprefix(".plans/")  # A lease can outlive its plan.


def _say_path(mover: Mover, rel: str, *more: str) -> None:
    output.say("\n".join([os.path.join(mover.project.plans, rel), *more]))
