"""`watch`: timers that start workers, or the supervisor, with nobody present."""

import argparse
import os
import shlex

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.project import Project, open_project

EXAMPLES = """
  anchor-tui watch --status
  anchor-tui watch --up --install-user
  anchor-tui watch --emit cron --worker agent=gpu-a-1,endpoint=gpu-a,interval=15m,run=1
"""
_WORK_MODES = ("list", "once", "triage")
_LINGER = "run `loginctl enable-linger`, or these units stop when you log out"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    add = parser.add_argument
    add("-p", dest="project", type=flags.nonempty, metavar="DIR", help="the same")
    add("--status", action="store_true", help="lanes, orchestrator and timers (the default)")
    add("--json", action="store_true", help="the status as JSON")
    add("--scripts", help=argparse.SUPPRESS)
    flags.add_registry(parser)

    group = parser.add_argument_group("one turn of a worker, as `work` does it")
    add = group.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="your plans, then ready ones")
    add("--once", action="store_true", help="claim one plan")
    add("--triage", action="store_true", help="take, skip or reject for each")
    add = group.add_argument
    add("--tier", type=flags.nonempty, help="small, mid, reasoner or frontier")
    add(
        "--endpoint",
        type=flags.nonempty,
        metavar="ENDPOINT",
        help="take the tier from the registry",
    )
    add("--model", type=flags.nonempty, help="matched against Preferred models")
    add("--agent-id", type=flags.nonempty, metavar="ID", help="(default: watch-$USER)")
    add("--run", action="store_true", help="with --once: run the plan")

    add = parser.add_argument_group("timers").add_argument
    keys = "agent=ID,tier=T[,endpoint=,model=,registry=,interval=5m,run=1]"
    add("--worker", action="append", default=[], metavar="SPEC", help=keys)
    add("--up", action="store_true", help="a service for the supervisor")
    add("--ray", type=flags.nonempty, metavar="ADDRESS", help="with --up: as in `up --ray`")
    add("--emit", choices=("systemd", "cron", "both"), help="print the units or lines")
    add("--write-dir", type=flags.nonempty, metavar="DIR", help="write the units here")
    add("--install-user", action="store_true", help="install and start them as user units")
    add("--yes", action="store_true", help="replace installed units")
    add(
        "--python",
        type=flags.nonempty,
        metavar="FILE",
        help="the interpreter to name (default: this one)",
    )


def run(args: argparse.Namespace) -> int:
    project = open_project(args.project)
    mode = next((mode for mode in _WORK_MODES if getattr(args, mode)), None)
    makes_timers = bool(args.emit or args.write_dir or args.install_user)
    if makes_timers != bool(args.worker or args.up):
        raise AnchorError(
            "timers need both --worker agent=ID,tier=T (or --up)"
            " and one of --emit, --write-dir and --install-user"
        )
    if not mode and (args.run or args.tier or args.endpoint or args.model or args.agent_id):
        raise AnchorError(
            "--tier, --endpoint, --model, --agent-id and --run go with --list, --once or --triage;"
            " a timer takes them in --worker"
        )
    if args.ray and not args.up:
        raise AnchorError("--ray goes with --up")
    if args.json and (mode or makes_timers):
        raise AnchorError("--json goes with --status alone")
    if mode and not args.tier and not args.endpoint:
        raise AnchorError(f"--{mode} needs --tier or --endpoint")
    if args.status or not (mode or makes_timers):
        _show_status(project, args.json)
    if makes_timers:
        _make_timers(project, args)
    return _work(project, mode, args) if mode else Exit.DONE


def _work(project: Project, mode: str, args: argparse.Namespace) -> int:
    from anchor_tui.cli import work, worker_flags

    parser = argparse.ArgumentParser()
    work.configure(parser)
    given = parser.parse_args([f"--{mode}", f"--project={project.root}"])
    for name in ("tier", "endpoint", "model", "registry", "agent_id", "run"):
        setattr(given, name, getattr(args, name))
    given.agent_prefix = "watch"
    given.agent_id = worker_flags.agent_id(given)
    return work.run(given)


def _show_status(project: Project, as_json: bool) -> None:
    from anchor_tui.engine.doctrine.library import preferred_orchestrator
    from anchor_tui.engine.plans.lanes import LANES
    from anchor_tui.engine.plans.scan import take_snapshot
    from anchor_tui.engine.supervisor.timers.systemd import installed_units, lingers

    snapshot = take_snapshot(project)
    counts = {lane: len(snapshot.lane(lane)) for lane in LANES}
    orchestrator = preferred_orchestrator(project)
    units = installed_units(project)
    linger = lingers() if units else None
    if as_json:
        facts = {"lanes": counts, "orchestrator": orchestrator, "units": units, "linger": linger}
        output.say_json({"project": project.root, **facts})
        return
    lines = [f"project:  {project.root}", ".plans/:  OK"]
    for lane, number in counts.items():
        absent = "" if os.path.isdir(os.path.join(project.plans, lane)) else " (no dir)"
        lines.append(f"  {lane:<13} {number} plan(s){absent}")
    lines.append(f"orchestrator: {orchestrator or '(none named)'}")
    lines.append("user timers:" if units else "user timers: none for this project")
    lines += (f"  {name}  {state}" for name, state in units.items())
    output.say("\n".join([*lines, *([f"Tip: {_LINGER}"] if units and not linger else [])]))


def _make_timers(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.supervisor.timers import cron, jobs, systemd

    wanted = jobs.worker_jobs(project, args.worker, args.registry)
    if args.up:
        wanted.append(jobs.supervisor_job(project, args.registry, args.ray))
    python = jobs.find_python(args.python)
    # Build everything before printing or writing, so that an error leaves nothing half done.
    table: list[str] = []
    files: dict[str, str] = {}
    for job in wanted:
        if args.emit in ("cron", "both"):
            table += cron.cron_lines(project, job, python)
        if args.emit != "cron" or args.write_dir or args.install_user:
            name = systemd.reserve_name(project, job, args.write_dir)
            files |= systemd.unit_files(project, job, name, python)
    if args.emit in ("systemd", "both"):
        output.say("\n".join(f"### {name}\n{text}" for name, text in files.items()))
    if table:
        output.say("\n".join(["### crontab", *table]))
    if args.write_dir:
        _say_written(systemd.write_units(args.write_dir, files))
    if args.install_user:
        _say_written(systemd.write_units(systemd.user_units(), files, overwrite=args.yes))
        systemd.enable_units(list(files))
        output.say("\n".join(f"enabled {name}" for name in systemd.units_to_enable(list(files))))
        if not systemd.lingers():
            output.warn(f"warning: {_LINGER}")
    elif files:
        steps = " && ".join(map(shlex.join, systemd.enabling_commands(list(files))))
        output.warn(f"Put the units in {systemd.user_units()}, then: {steps}\nAlso {_LINGER}.")


def _say_written(paths: list[str]) -> None:
    output.say("\n".join(f"wrote {path}" for path in paths))
