"""`board`: the app on a terminal, one frame anywhere else."""

import argparse
import os
from datetime import UTC, datetime

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import WINDOW_DAYS, Board, Card, matching
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import NoPlansTree, Project, open_project
from anchor_tui.engine.review.grades import CardGrade, card_grades

EXAMPLES = """
  anchor-tui
  anchor-tui --once --include-parked
  anchor-tui --json | jq '.columns[].count'
"""
RESCAN_SECONDS = 60
_ALL_COLUMNS = lanes.COLUMNS | lanes.PARKED_COLUMNS


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    flags.add_registry(parser)
    parser.add_argument("--once", action="store_true", help="print the board and exit")
    flags.add_json(parser)
    parser.add_argument("--include-parked", action="store_true", help="show the parked lanes too")
    parser.add_argument("--filter", default="", metavar="WORDS", help="print only matching plans")
    parser.add_argument("--no-color", action="store_true", help="no colour or bold")
    parser.add_argument(
        "--interval",
        type=flags.seconds,
        default=RESCAN_SECONDS,
        metavar="SECONDS",
        help="how often the app rereads everything, besides watching files (default: 60)",
    )


def run(args: argparse.Namespace) -> int:
    once = args.once or bool(args.filter)
    try:
        project = open_project(args.project)
    except NoPlansTree as error:
        if once or args.json or not _is_terminal() or not os.path.isdir(error.folder):
            raise Unavailable(str(error)) from None
        project = _project_to_set_up(error.folder, is_named=bool(args.project))
    if args.no_color:
        os.environ["NO_COLOR"] = "1"
    return show(
        project,
        once=once,
        query=args.filter,
        as_json=args.json,
        parked=args.include_parked,
        registry=args.registry,
        rescan=max(1, args.interval),
    )


def _project_to_set_up(folder: str, *, is_named: bool) -> Project:
    from anchor_tui.engine.scaffold import project_to_set_up

    try:
        return project_to_set_up(folder, is_named=is_named)
    except AnchorError as error:
        raise Unavailable(str(error)) from None


def _is_terminal() -> bool:
    return all(map(os.isatty, (0, 1, 2)))  # Textual draws on standard error.


def show(
    project: Project,
    *,
    once: bool,
    as_json: bool,
    query: str = "",
    parked: bool = False,
    registry: str | None = None,
    rescan: float = RESCAN_SECONDS,
) -> int:
    if not (once or as_json) and _is_terminal():
        from anchor_tui.app.app import open_app

        if going_on := open_app(project, registry=registry, parked=parked, rescan=rescan):
            output.warn(going_on)
        return Exit.DONE
    board = Board(take_snapshot(project))
    columns = _ALL_COLUMNS if parked else lanes.COLUMNS
    shown = {name: matching(board, board.columns[name], query) for name in columns}
    grades = card_grades(board.snapshot)
    if as_json:
        output.say_json(_as_json(board, shown, grades, parked))
    else:
        _print(board, shown, grades)
        if not parked:
            _print_failures(board, query)
    if not any(board.columns.values()):
        from anchor_tui.engine.plans.lint import foreign_layout

        output.warn(foreign_layout(project) or "no plans yet: write one with `anchor-tui plan new`")
    return Exit.DONE


def card_json(card: Card, plans_root: str, grades: dict[str, CardGrade]) -> dict[str, object]:
    """Return a card as JSON.

    Optional keys are left out when empty, which makes a board a fifth smaller.
    """
    plan, header, holding = card.plan, card.plan.header, card.holding
    rel = plan.rel
    fields: dict[str, object] = {
        "slug": plan.slug,
        "rel": rel,
        "lane": plan.lane,
        "title": header.title,
        "priority": header.priority,
        "value": header.value,
        "preferred": header.preferred,
        "assignee": header.assignee,
        "agent_assignable": header.agent_assignable,
        "depends_on": header.depends_on,
        "path": f"{plans_root}/{rel}",
        "last_event": card.last_event and card.last_event.label,
    }
    if card.unmet or holding.lease or holding.stale or card.problems:
        fields.update(
            deps_unmet=card.unmet, owner=holding.owner, stale=holding.stale, problems=card.problems
        )
        if card.stands_on:
            fields["stands_on"] = card.stands_on
    if rel in grades:
        fields.update(grades[rel].as_json)
    return fields


def _as_json(
    board: Board, columns: dict[str, list[Plan]], grades: dict[str, CardGrade], parked: bool
) -> dict[str, object]:
    project = board.snapshot.project
    plans_root = project.plans
    return {
        "schema_version": 1,
        "project_root": project.root,
        "plans_root": plans_root,
        "generated_at": datetime.now(UTC).isoformat(),
        "include_parked": parked,
        "throughput": {"window_days": WINDOW_DAYS, **board.throughput._asdict()},
        "columns": [
            {
                "name": name,
                "lanes": _ALL_COLUMNS[name],
                "count": len(plans),
                "plans": (card_json(board.card(plan), plans_root, grades) for plan in plans),
            }
            for name, plans in columns.items()
        ],
    }


def _print(board: Board, columns: dict[str, list[Plan]], grades: dict[str, CardGrade]) -> None:
    completed, processed = board.throughput
    output.say(f"Completed ({WINDOW_DAYS}d): {completed}   Processed ({WINDOW_DAYS}d): {processed}")
    for name, plans in columns.items():
        output.say_heading(f"\n{name} ({len(plans)})")
        if plans:
            output.say("\n".join(_line(board.card(plan), grades) for plan in plans))


def _print_failures(board: Board, query: str) -> None:
    blocked = matching(board, board.snapshot.lane(lanes.BLOCKED), query)
    if failed := [(plan, plan.failure) for plan in blocked if plan.failure]:
        output.say_heading(f"\nFailed ({len(failed)})")
        output.say("\n".join(f"{_line(board.card(plan), {})} | {why}" for plan, why in failed))


def _line(card: Card, grades: dict[str, CardGrade]) -> str:
    plan = card.plan
    facts = (
        plan.lane == lanes.BUGS and "bug",
        card.holding.owner,
        card.obstacle,
        plan.rel in grades and grades[plan.rel].in_words,
        card.last_event and plan.lane in (lanes.REVIEW, lanes.COMPLETED) and card.last_event.label,
    )
    details = "".join(f" | {fact}" for fact in facts if fact)
    return f"  {plan.header.priority}  {plan.label}  [{plan.slug}]{details}".replace("\n", " ")
