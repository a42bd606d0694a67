"""`anchor-tui up`: keep the fleet busy, and see or steer the supervisor that does."""

import argparse
import time

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.questions import ask_for_trunk
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.journal.usage import summary
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project, open_project
from anchor_tui.engine.supervisor import control
from anchor_tui.engine.supervisor.control import StatusReport, status_report

EXAMPLES = """
  anchor-tui up --detach
  anchor-tui up --until-idle --review-limit 25
  anchor-tui up --ray head:6379
  anchor-tui up status --json
  anchor-tui up pause
  anchor-tui up resume
  anchor-tui up stop
"""

_STEERING = {
    "pause": (control.pause, "start no more runs", "paused; runs that are under way go on"),
    "resume": (control.resume, "start runs again", "resumed"),
    "stop": (control.stop, "end the supervisor", "stopped; runs that are under way go on"),
}
_MOST_LISTED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json, default="")
    actions.add("status", "status", "say what runs, what waits and why")
    for name, (_, about, _) in _STEERING.items():
        actions.add(name, name, about)
    parser.add_argument(
        "--slots",
        type=flags.positive,
        metavar="N",
        help="most runs at once (default: by the fleet)",
    )
    parser.add_argument(
        "--review-limit",
        type=flags.positive,
        metavar="N",
        help="most plans in review (default: 10)",
    )
    parser.add_argument(
        "--until-idle", action="store_true", help="end when nothing runs and nothing can start"
    )
    parser.add_argument(
        "--ray",
        type=flags.nonempty,
        metavar="ADDRESS",
        help="send runs to a Ray cluster: HOST:PORT, auto, or local to start one here",
    )
    parser.add_argument("--detach", action="store_true", help="go on in the background")
    flags.add_registry(parser)


def run(args: argparse.Namespace) -> int:
    project = open_project(args.project)
    options = control.UpOptions(
        slots=args.slots,
        review_limit=args.review_limit,
        registry=args.registry,
        until_idle=args.until_idle,
        ray=args.ray,
    )
    if args.action and (args.detach or options != control.UpOptions()):
        raise AnchorError(f"`up {args.action}` takes only --project and --json")
    if not args.action:
        ask_for_trunk(project)
    if args.action == "status":
        (_say_json if args.json else _say_status)(status_report(project))
    elif args.action:
        steer, _, done = _STEERING[args.action]
        steer(project)
        _report(args, done, action=args.action)
    elif args.detach:
        pid, log = control.start_detached(project, options), control.supervisor_file(project, "log")
        _report(args, f"up as pid {pid}; its log is {log}", pid=pid, log=log)
    else:
        return _supervise(project, options, args)
    return Exit.DONE


def _supervise(project: Project, options: control.UpOptions, args: argparse.Namespace) -> int:
    from anchor_tui.engine.supervisor.service import supervise

    code, reason, passed, failed = supervise(
        project, options, lambda text: output.warn(f"{time.strftime('%H:%M:%S')} {text}")
    )
    text = f"{passed} delivered, {failed} not delivered; {reason}"
    _report(args, text, passed=passed, failed=failed, reason=reason, exit_code=int(code))
    return code


def _report(args: argparse.Namespace, text: str, **facts: object) -> None:
    if args.json:
        output.say_json(facts)
    else:
        output.say(text)


def _say_json(found: StatusReport) -> None:
    output.say_json(
        {
            "state": found.status.state,
            "reason": found.status.reason,
            "pid": found.status.pid,
            "paused": found.paused,
            "ready": map(_named, found.ready),
            "running": (
                {**_named(plan), "agent_id": owner, **_progress(run)}
                for plan, owner, run in found.running
            ),
            "waiting": ({**_named(plan), "reason": why} for plan, why in found.waiting),
            "blocked": (
                {**_named(need.plan), "kind": need.kind, "reason": need.detail}
                for need in found.blocked
            ),
            "review": map(_named, found.review),
            "nodes": (node._asdict() for node in found.status.nodes),
        }
    )


def _named(plan: Plan) -> dict[str, object]:
    return {"slug": plan.slug, "rel": plan.rel, "title": plan.label}


def _progress(run: RunStatus | None) -> dict[str, object]:
    facts = ("phase", "step", "steps", "endpoint", "node", "stalled")
    return {"run": run and run.id, **{name: run and getattr(run, name) for name in facts}}


def _say_status(found: StatusReport) -> None:
    status = found.status
    pid = f" (pid {status.pid})" if status.pid else ""
    output.say(f"{status.state}{pid}: {status.reason}".removesuffix(": "))
    sections = {
        "running": [f"{p.slug}: {summary(run) if run else who}" for p, who, run in found.running],
        "ready": [plan.slug for plan in found.ready],
        "waiting": [f"{plan.slug}: {why}" for plan, why in found.waiting],
        "stopped": [
            f"{n.plan.slug}: `runs resume` continues it" for n in found.blocked if n.is_stopped
        ],
        "blocked": [f"{n.plan.slug}: {n.detail}" for n in found.blocked if not n.is_stopped],
        "review": [plan.slug for plan in found.review],
        "nodes": [node.in_words for node in status.nodes],
    }
    for name, lines in sections.items():
        if lines:
            output.say_heading(f"{name} ({len(lines):,})")
            shown = lines[:_MOST_LISTED] + (["…"] if len(lines) > _MOST_LISTED else [])
            output.say("\n".join(f"  {line}" for line in shown))
