"""The actions of `plan` with which a person takes the work over, and hands it back."""

import argparse

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.plan_flags import add_plan, place, report
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.claims import TAKE_OVER_LANES
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project


def add_take_over_actions(actions: Actions) -> None:
    about = "pause its run, and print a worktree with the work so far"
    add_plan(actions.add("take-over", _take_over, about), TAKE_OVER_LANES)
    hand_back = actions.add(
        "hand-back", _hand_back, "start a run that checks your work and goes on"
    )
    add_plan(hand_back, (lanes.IN_PROGRESS,))
    flags.add_registry(hand_back)
    hand_back.add_argument("--as-detached", action="store_true", help=argparse.SUPPRESS)


def _take_over(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.runs.take_over import take_over

    board = Board(take_snapshot(project), with_past=False)
    card = board.card(board.snapshot.resolve_typed(args.plan))
    plan, worktree = take_over(Mover(project, operator_id()), card)
    if worktree.note:
        output.warn(worktree.note)
    if args.json:
        branch = worktree.variables["ANCHOR_BRANCH"]
        report(project, plan.rel, args, worktree=worktree.folder, branch=branch)
    else:
        output.say(worktree.folder)


def _hand_back(project: Project, args: argparse.Namespace) -> int | None:
    from anchor_tui.engine.runs.take_over import hand_back, hand_back_options

    plan = take_snapshot(project).resolve_typed(args.plan)
    if args.as_detached:
        from anchor_tui.cli.run import run_detached
        from anchor_tui.engine.supervisor.capacity import with_fitting_executors

        options = hand_back_options(project, plan.slug, operator_id(), args.registry)
        return run_detached(project, plan.rel, with_fitting_executors(project, plan.rel, options))
    run_id = hand_back(Mover(project, operator_id()), plan, args.registry)
    if args.json:
        output.say_json(place(project, plan.rel) | {"run": run_id})
    else:
        output.say(run_id)
    return None
