"""`anchor-tui run`: turn a plan into verified commits."""

import argparse
import json
import os
import sys
from dataclasses import replace

from anchor_tui.cli import flags, output
from anchor_tui.cli.questions import ask_for_trunk, is_at_terminal
from anchor_tui.engine.journal.events import Event, LogEntry, Started
from anchor_tui.engine.plans.lanes import IN_PROGRESS, READY
from anchor_tui.engine.project import REPORT_FILE, Project, locate_project, open_project
from anchor_tui.engine.runs.options import RunOptions

EXAMPLES = """
  anchor-tui run fix-login
  anchor-tui run --plan-file .plans/bugs/fix-login.md
  anchor-tui run --plan-file plan.md --verify "pytest -q" --out report.json
  anchor-tui run --goal "Round prices to cents" --verify "pytest -q" --race 3"""

_RUN_FLAGS = (
    *("registry", "endpoint", "verify", "scope_spec", "worktree", "hold_on_fail", "out"),
    *("context", "insist", "race", "max_respawns", "metrics_ledger", "task_slug"),
)
_MARKS = {"info": "  ", "good": "✓ ", "bad": "✗ ", "output": "  │ ", "turn": "▸ "}


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "plan", nargs="?", type=flags.nonempty, metavar="PLAN", help="a slug or a path"
    )
    what.add_argument("--plan-file", metavar="FILE", help="the plan to run, by its path")
    what.add_argument("--goal", metavar="TEXT", help="have the planner write a plan, and run that")
    flags.add_project(parser)
    parser.add_argument("--agent-id", metavar="ID", help="claim as this agent (default: a new id)")
    parser.add_argument(
        "--stack", action="store_true", help="start on top of prerequisites that are in review"
    )
    add_run_flags(parser)
    parser.set_defaults(out=REPORT_FILE, among=(*READY, IN_PROGRESS))
    # For `start_detached`: print the run's id once the plan is claimed, then close the pipes.
    parser.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `run` shares with `work --run -- FLAGS`."""
    flags.add_registry(parser)
    parser.add_argument(
        "--endpoint", metavar="ENDPOINT", help="the executor (default: by its role)"
    )
    parser.add_argument("--verify", metavar="COMMAND", help="a check to run after every step")
    parser.add_argument(
        "--scope-spec", metavar="FILE", help="take the scope from this file's `Files in scope`"
    )
    parser.add_argument(
        "--worktree", metavar="DIR", help="work in this checkout (default: one of the run's own)"
    )
    parser.add_argument(
        "--hold-on-fail", action="store_true", help="leave a failed plan in progress"
    )
    parser.add_argument("--context", metavar="FILE", help="background for the models")
    parser.add_argument(
        "--insist", action="store_true", help="count a model's SUGGEST-* as a failed try, and go on"
    )
    parser.add_argument(
        "--race", type=int, metavar="N", help="make N tries at once; the first to pass wins"
    )
    parser.add_argument(
        "--max-respawns", type=int, metavar="N", help="continuations after a handoff (default: 2)"
    )
    parser.add_argument(
        "--metrics-ledger",
        metavar="FILE",
        help="add outcomes here (default: var/fleet-metrics/outcomes.jsonl; '' for none)",
    )
    parser.add_argument("--task-slug", metavar="SLUG", help="the ledger's name for this plan")
    parser.add_argument(
        "--out", metavar="FILE", help="write the report here too (`run`: orchestration_run.json)"
    )
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    project, plan = _locate(args)
    options = RunOptions(agent_id=args.agent_id, goal=args.goal)
    if not args.detached:
        ask_for_trunk(project)
    if plan and not args.detached:
        _stack(project, plan, is_agreed=args.stack)
    if args.detached:
        return run_detached(project, plan, replace(options, registry=args.registry))
    return run_and_print(project, plan, args, options)


def _stack(project: Project, path: str, *, is_agreed: bool) -> None:
    """Put the plan on top of prerequisites in review. At a terminal, ask first."""
    from anchor_tui.engine.plans.scan import take_snapshot

    snapshot = take_snapshot(project)
    plan = snapshot.plan(os.path.relpath(path, project.plans))
    if not (plan and (plan.header.depends_on or os.path.isdir(project.stacks))):
        return
    from anchor_tui.engine.review.stacking import stack_by_hand, stacking_question

    if not is_agreed and (question := stacking_question(snapshot, plan)):
        if not is_at_terminal():
            output.warn("note: --stack would start it on top of the work in review")
            return
        output.warn(f"{question} [y/N]")
        if not (is_agreed := sys.stdin.readline().strip().lower() in ("y", "yes")):
            return
    if said := stack_by_hand(snapshot, plan, is_agreed=is_agreed):
        output.warn(f"{plan.slug}: {said}")


def run_detached(project: Project, plan: str, options: RunOptions) -> int:
    from anchor_tui.engine.runs.session import run_plan

    return run_plan(project, plan, options, lambda _: None, _announce).exit_code


def run_and_print(
    project: Project, plan: str, args: argparse.Namespace, options: RunOptions
) -> int:
    """Claim and run a plan, printing its log. `args`, from `add_run_flags`, override `options`."""
    given = {name: getattr(args, name) for name in _RUN_FLAGS}
    options = replace(options, **{name: v for name, v in given.items() if v is not None})
    return print_run(project, plan, options, as_json=args.json)


def print_run(project: Project, plan: str, options: RunOptions, *, as_json: bool) -> int:
    from anchor_tui.engine.runs.session import run_plan

    outcome = run_plan(project, plan, options, _print_entry, _print_event)
    report = outcome.report
    if as_json:
        output.say_json(report)
    else:
        passed = sum(result["status"] == "ok" for result in report["results"])
        output.say(f"{passed}/{report['steps']} tasks ok → {outcome.report_file}")
        if report["review"]:
            output.say(report["review"])
    return outcome.exit_code


def _locate(args: argparse.Namespace) -> tuple[Project, str]:
    """Return the project and the plan's absolute path.

    A plan inside a `.plans/` tree decides the project.
    """
    if args.plan and not os.path.isfile(args.plan):
        from anchor_tui.engine.plans.scan import take_snapshot

        project = open_project(args.project)
        return project, os.path.join(
            project.plans, take_snapshot(project).resolve_typed(args.plan).rel
        )
    if (file := args.plan or args.plan_file) is None:
        return locate_project(args.project or args.worktree), ""
    path = os.path.abspath(file)
    owner, in_tree, rel = path.rpartition("/.plans/")
    if in_tree and not args.project:
        project = open_project(owner or "/")
        return project, os.path.join(project.plans, rel)
    project = locate_project(args.project)
    if args.worktree and not args.project and not os.path.isdir(project.plans):
        project = locate_project(args.worktree)
    places = (path, project.path(file), os.path.join(project.plans, file))
    return project, next(filter(os.path.lexists, places), path)


def _print_entry(entry: LogEntry) -> None:
    """Print one log entry. Model replies are left out, since they would swamp the log."""
    if mark := _MARKS.get(entry.kind):
        output.warn("\n".join(mark + line for line in entry.text.split("\n")))


def _print_event(event: Event) -> None:
    if event.is_in_report:
        fields = (f"{name}={value}" for name, value in event.fields().items())
        output.warn(" ".join([f"[event] {event.name}", *fields]))


def _announce(event: Event) -> None:
    if isinstance(event, Started):
        try:
            os.write(sys.stdout.fileno(), json.dumps(event.run).encode() + b"\n")
        finally:
            with open(os.devnull, "w") as nowhere:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(nowhere.fileno(), stream.fileno())
