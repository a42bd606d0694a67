"""`check`: names every problem in the tree."""

import argparse

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.plans.lint import Finding, lint
from anchor_tui.engine.plans.lost import open_project_with_lost_plans
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import NoPlansTree

EXAMPLES = """
  anchor-tui check
  anchor-tui check ../other-project --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="the project, as with --project")
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    try:
        project = open_project_with_lost_plans(args.folder or args.project)
        findings = lint(take_snapshot(project))
    except NoPlansTree as error:
        findings = [Finding(".plans", str(error))]
    failures = [finding for finding in findings if not finding.warning]
    if args.json:
        output.say_json({"ok": not failures, "findings": [one._asdict() for one in findings]})
    else:
        lines = [f"check_plans: {'FAIL' if failures else 'OK'}"]
        lines += [f"  - {one.rel}: {one.problem}" for one in failures]
        lines += [f"  warning: {one.rel}: {one.problem}" for one in findings if one.warning]
        output.say("\n".join(lines))
    return Exit.IDLE if failures else Exit.DONE
