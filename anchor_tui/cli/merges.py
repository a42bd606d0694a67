"""`anchor-tui merges`: the branches whose commits have not reached their target."""

import argparse
from dataclasses import asdict

from anchor_tui.cli import flags, output
from anchor_tui.cli.output import aligned
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.review.pending import PendingMerge, pending_merges
from anchor_tui.engine.text import count

EXAMPLES = """
  anchor-tui merges
  anchor-tui merges --brief --exit-code"""


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    flags.add_json(parser)
    parser.add_argument("--exit-code", action="store_true", help="exit 1 if anything is pending")
    parser.add_argument("--brief", action="store_true", help="print one line")
    parser.add_argument("--no-worktrees", action="store_true", help="do not look at worktrees")


def run(args: argparse.Namespace) -> int:
    pending = pending_merges(locate_project(args.project), worktrees=not args.no_worktrees)
    if args.json:
        output.say_json(list(map(asdict, pending)))
    elif args.brief:
        output.say(f"handoff: {_brief(pending)}")
    elif pending:
        rows = [[row.branch, row.target, str(row.ahead), _remarks(row)] for row in pending]
        output.say("\n".join(aligned([["BRANCH", "TARGET", "AHEAD", "NOTES"], *rows])))
    else:
        output.say("nothing to merge")
    return 1 if pending and args.exit_code else Exit.DONE


def _brief(pending: list[PendingMerge]) -> str:
    if not pending:
        return "nothing to merge"
    totals = {
        "with a completed plan": sum(row.completed_plan for row in pending),
        "held": sum(row.held for row in pending),
        "with uncommitted work": sum(row.dirty for row in pending),
    }
    parts = (f"{number} {words}" for words, number in totals.items() if number)
    return ", ".join([count(len(pending), "pending merge"), *parts])


def _remarks(row: PendingMerge) -> str:
    remarks = {
        f"plan in {row.plan_lane}": row.plan_lane,
        "held": row.held,
        f"worktree {row.worktree}": row.worktree,
        "uncommitted work": row.dirty,
        "which git no longer knows": row.stale_registry,
    }
    return ", ".join(words for words, applies in remarks.items() if applies)
