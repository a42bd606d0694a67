"""`runs`: follow, stop, resume and account for runs."""

import argparse

from anchor_tui.cli import flags, output, runs_reports
from anchor_tui.cli.parser import Actions
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.project import Project, locate_project
from anchor_tui.engine.runs.history.listing import STANDINGS, find_run
from anchor_tui.engine.runs.history.records import read_records

EXAMPLES = """
  anchor-tui runs
  anchor-tui runs list --limit 5
  anchor-tui runs top
  anchor-tui runs trace fix-login
  anchor-tui runs events fix-login --follow --json
  anchor-tui runs usage --json
  anchor-tui runs wait fix-login --timeout 600
  anchor-tui runs stop fix-login
  anchor-tui runs resume fix-login --detach
  anchor-tui runs clean --older-than 7 --apply
"""

_STOP_SECONDS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json, default=runs_reports.show_list)
    parser.set_defaults(run=None)
    _add_filters(parser)

    def on_run(
        name: str, action: object, summary: str, nargs: str | None = None
    ) -> argparse.ArgumentParser:
        sub = actions.add(name, action, summary)
        about = "an id, the start of one, or a plan's slug for its newest run"
        sub.add_argument("run", nargs=nargs, type=flags.nonempty, metavar="RUN", help=about)
        return sub

    def switch(sub: argparse.ArgumentParser, *names: str, help: str) -> None:
        sub.add_argument(*names, action="store_true", help=help)

    actions.add(
        "list", runs_reports.show_list, "list runs, the newest first (the default)", _add_filters
    )
    top = actions.add("top", runs_reports.show_top, "watch live runs, and those of the last hour")
    switch(top, "--once", help="print one frame")
    events = on_run("events", runs_reports.show_events, "print a run's journal")
    switch(events, "--follow", "-f", help="go on until the run ends")
    on_run("trace", runs_reports.show_trace, "show each attempt's prompt, reply and check")
    on_run("usage", runs_reports.show_usage, "total the calls, tokens and cost", "?")
    wait = on_run("wait", _wait, "wait for a run, and exit with its code")
    wait.add_argument("--timeout", type=flags.seconds, metavar="SECONDS", help="then exit 1")
    on_run("stop", _stop, "stop a run; its branch and its claim stay")
    resume = on_run("resume", _resume, "go on from the last passed step, with the same flags")
    switch(resume, "--detach", help="start it in the background, and print its id")
    switch(resume, "--as-detached", help=argparse.SUPPRESS)
    clean = actions.add("clean", _clean, "remove old runs, merged branches and idle worktrees")
    switch(clean, "--apply", help="remove them (default: only say what would go)")
    clean.add_argument(
        "--older-than", type=flags.days, metavar="DAYS", help="for a run's folder (default: 30)"
    )


def _add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", choices=STANDINGS, help="list only these")
    add("--limit", type=flags.positive, metavar="N", help="default: 20; all with --json")


def run(args: argparse.Namespace) -> int:
    project = locate_project(args.project)
    args.run = args.run and find_run(project, args.run)
    return args.action(project, args) or Exit.DONE


def _wait(project: Project, args: argparse.Namespace) -> int:
    from anchor_tui.engine.runs.history.closeup import wait_for

    code = wait_for(project, args.run, args.timeout).exit_code
    runs_reports.show_one(project, read_records(project, [args.run])[0], args.json)
    return Exit.ERROR if code is None else code


def _stop(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.runs.history.closeup import wait_for
    from anchor_tui.engine.runs.launch import stop_run

    stop_run(project, args.run)
    wait_for(project, args.run, _STOP_SECONDS)
    runs_reports.show_one(project, read_records(project, [args.run])[0], args.json)


def _resume(project: Project, args: argparse.Namespace) -> int:
    from anchor_tui.cli.run import print_run, run_detached
    from anchor_tui.engine.runs.history.resume import resumption
    from anchor_tui.engine.runs.launch import resume_detached
    from anchor_tui.engine.supervisor.executors import refitted

    if args.detach:
        run_id = resume_detached(project, args.run)
        output.say(output.json_line({"run": run_id}) if args.json else run_id)
        return Exit.DONE
    plan, options = resumption(project, args.run)
    options = refitted(project, plan, options)
    if args.as_detached:
        return run_detached(project, plan, options)
    return print_run(project, plan, options, as_json=args.json)


def _clean(project: Project, args: argparse.Namespace) -> int:
    from anchor_tui.engine.runs.history.clean import DEFAULT_DAYS, clean, storage

    days = DEFAULT_DAYS if args.older_than is None else args.older_than
    items = clean(project, days=days, apply=args.apply)
    runs_reports.show_cleaning(items, storage(project), args)
    return Exit.ERROR if any(item.error for item in items) else Exit.DONE
