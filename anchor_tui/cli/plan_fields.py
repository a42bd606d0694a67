"""The actions of `plan` that scripts use to find plans and change their fields."""

import argparse

from anchor_tui.cli import output
from anchor_tui.cli.board import card_json
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.plan_flags import add_field_flags, add_plan, report
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.grades import card_grades


def add_field_actions(actions: Actions) -> None:
    listing = actions.add("list", _list, "list the plans, or those with some text")
    listing.add_argument(
        "phrases", nargs="*", metavar="TEXT", help="in the slug, title or text, in any case"
    )
    among = listing.add_mutually_exclusive_group()
    among.add_argument("--all", action="store_true", help="completed plans too")
    among.add_argument(
        "--lane", action="append", choices=lanes.LANES, metavar="LANE", help="only this lane"
    )

    setting = add_plan(actions.add("set", _set, 'change a plan\'s fields; "" clears one'))
    setting.add_argument("--title", help="the slug stays as it is")
    add_field_flags(setting, may_clear=True)
    setting.add_argument("--assignee", metavar="NAME", help="a person, or ai")


def _list(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans.search import search

    snapshot = take_snapshot(project)
    among = args.lane or (lanes.LANES if args.all else lanes.OPEN_LANES)
    plans = search(snapshot, [lane for lane in lanes.LANES if lane in among], args.phrases)
    if args.json:
        board, grades = Board(snapshot), card_grades(snapshot)
        cards = (card_json(board.card(plan), project.plans, grades) for plan in plans)
        output.say_json({"plans": cards})
    elif plans:
        rows = output.aligned([(plan.lane, plan.header.priority, plan.slug) for plan in plans])
        width = max(map(len, rows))
        lines = (f"{row:<{width}}  {plan.label}" for row, plan in zip(rows, plans, strict=True))
        output.say("\n".join(lines))
    else:
        hint = "" if args.all or args.lane else "; --all includes completed ones"
        output.warn(f"no plans found{hint}")


def _set(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans.set_fields import FieldChanges, set_fields

    changes = FieldChanges(**{name: getattr(args, name) for name in FieldChanges._fields})
    if changes == FieldChanges():
        raise AnchorError("name a field to set, as in --priority P1; see `anchor-tui plan set -h`")
    snapshot = take_snapshot(project)
    plan = snapshot.resolve_typed(args.plan)
    if args.depends_on is not None:
        changes = changes._replace(depends_on=_whole_slugs(snapshot, plan, args.depends_on))
    report(project, plan.rel, args, changed=set_fields(project, plan.rel, changes))


def _whole_slugs(snapshot: Snapshot, plan: Plan, typed: list[str]) -> list[str]:
    """Complete any prefixes, since a plan's file must have whole slugs."""
    from anchor_tui.engine.plans.fields import UnclearValue, read_dependencies
    from anchor_tui.engine.plans.set_fields import checked_value

    try:
        slugs = [s for raw in typed for s in read_dependencies(checked_value("depends_on", raw))]
    except UnclearValue as error:
        raise AnchorError(str(error)) from None
    dependencies, listed = Dependencies(snapshot), set(map(lanes.key_of, plan.header.depends_on))
    return [
        slug
        if lanes.key_of(slug) in listed or dependencies.whereabouts(slug)
        else snapshot.complete(slug)
        for slug in slugs
    ]
