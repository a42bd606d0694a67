"""`flow`: check flow files, draw flows, and say what comes next."""

import argparse
import os
import re
import shlex
import shutil

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.plan_flags import add_agent_id, place
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.flows.drawing import DIRECTIONS, Row, draw_flow, draw_step, flowchart
from anchor_tui.engine.flows.files import CODE, audit, load_flows, locate_flows
from anchor_tui.engine.flows.model import FlowSet, FlowStep, Link, with_built_in
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.scan import UnknownPlan, take_snapshot
from anchor_tui.engine.project import Project, locate_project
from anchor_tui.engine.text import count, did_you_mean
from anchor_tui.keys.choices import choices_for, draw_choices

EXAMPLES = """
  anchor-tui flow next fix-the-login-loop
  anchor-tui flow show lifecycle
  anchor-tui flow build
  anchor-tui flow next TIDY-P01
  anchor-tui flow show tidy --mermaid --direction LR
"""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json)
    actions.add("build", _build, "count and check the files in flows/")
    after = actions.add("next", _next, "list the ways on from a step or a plan")
    after.add_argument("name", type=flags.nonempty, metavar="STEP|PLAN", help="a step, or a plan")
    add_agent_id(after)
    show = actions.add("show", _show, "draw flows")
    about = "part of a flow's name (default: all of your own, else lifecycle and run)"
    show.add_argument("name", nargs="?", metavar="NAME", help=about)
    show.add_argument("--mermaid", action="store_true", help="print a Mermaid flowchart")
    show.add_argument("--direction", default="TD", help=f"Mermaid's: {', '.join(DIRECTIONS)}")


def run(args: argparse.Namespace) -> int:
    if args.project and not os.path.isdir(args.project):
        raise AnchorError(f"{args.project} is not a folder")
    return args.action(locate_flows(args.project), args) or Exit.DONE


def _build(project: Project, args: argparse.Namespace) -> Exit:
    flow_set = load_flows(project)
    findings = audit(flow_set)
    counts = {
        "flows": len(flow_set.flows),
        "steps": len(flow_set.steps),
        "results": len(flow_set.results),
        "links": sum(len(step.links) for step in flow_set.steps.values()),
    }
    passed = all(finding.severity == "warning" for finding in findings)
    if args.json:
        found = [{**finding._asdict(), "severity": finding.severity} for finding in findings]
        output.say_json({**counts, "ok": passed, "findings": found})
    else:
        lines = [f"{f.file}:{f.line}: {f.severity}: {f.kind}: {f.message}" for f in findings]
        lines.append(", ".join(count(number, name[:-1]) for name, number in counts.items()))
        if not flow_set.flows:
            lines.append(f"write flows as {project.path('flows/NAME.flow.md')}")
        output.say("\n".join(lines))
    return Exit.DONE if passed else Exit.IDLE


def _next(project: Project, args: argparse.Namespace) -> None:
    """Show what follows a name: a code in a flow file, else a plan, else a lane or phase."""
    name = args.name.strip()
    is_code = re.fullmatch(CODE, name.upper())
    flow_set = with_built_in(load_flows(project) if is_code else FlowSet())
    if not (step := flow_set.steps.get(name.upper())):
        try:
            is_step = name.lower() in flow_set.steps
            return _next_for_plan(locate_project(args.project), args, by_prefix=not is_step)
        except UnknownPlan as unknown:
            if not (step := flow_set.steps.get(name.lower())):
                hint = did_you_mean(name.upper(), list(flow_set.steps))
                raise AnchorError(f"no step {name!r}{hint}, and {unknown}") from None
    if args.json:
        output.say_json(_step_json(flow_set, step))
    else:
        _print(draw_step(flow_set, step))
    return None


def _next_for_plan(project: Project, args: argparse.Namespace, *, by_prefix: bool) -> None:
    snapshot = take_snapshot(project)
    plan = snapshot.resolve_typed(args.name) if by_prefix else snapshot.resolve(args.name)
    there = f" --project {shlex.quote(project.root)}" if args.project else ""
    choices = [
        choice._replace(
            next_action=choice.next_action._replace(command=choice.next_action.command + there)
        )
        for choice in choices_for(snapshot, plan, args.agent_id or operator_id())
    ]
    if args.json:
        rows = [{**one._asdict(), "title": title, "keys": keys} for one, title, keys in choices]
        possible = [row for row in rows if not row["refusal"]]
        refused = [row for row in rows if row["refusal"]]
        output.say_json({**place(project, plan.rel), "next": possible, "refused": refused})
    else:  # Do not wrap a command, so that it can be pasted.
        output.say("\n".join(row.lead + row.text for row in draw_choices(plan, choices)))


def _show(project: Project, args: argparse.Namespace) -> None:
    own = load_flows(project)
    flow_set = with_built_in(own)
    flows = flow_set.matching(args.name) if args.name else list(own.flows or flow_set.flows)
    chart = {"mermaid": flowchart(flow_set, flows, args.direction)} if args.mermaid else {}
    if args.json:
        described = [
            {
                "name": flow.name,
                "file": flow.file or None,
                "entry": flow.steps[0].code if flow.steps else None,
                "steps": [_step_json(flow_set, step) for step in flow.steps],
            }
            for flow in flows
        ]
        output.say_json({"flows": described, **chart})
    elif chart:
        output.say(chart["mermaid"])
    else:
        _print([row for flow in flows for row in (Row(), *draw_flow(flow_set, flow))][1:])


def _step_json(flow_set: FlowSet, step: FlowStep) -> dict[str, object]:
    def exit_json(link: Link) -> dict[str, object]:
        result = flow_set.result_of(link)
        return {
            "result": link.result,
            "name": result and result.name,
            "explanation": result and result.explanation,
            "to": link.target,
            "condition": link.condition,
            "suggestion": (result and result.suggestion) or None,
            "dangling": link.target not in flow_set.steps,
        }

    return {
        **{name: getattr(step, name) for name in ("code", "title", "action", "terminal")},
        "file": step.file or None,
        "line": step.line or None,
        "undeclared_action": flow_set.lacks_action(step),
        "dead_end": step.is_dead_end,
        "unrouted": [result.code for result in flow_set.unrouted(step)],
        "exits": list(map(exit_json, step.links)),
    }


def _print(rows: list[Row]) -> None:
    width = shutil.get_terminal_size().columns
    output.say("\n".join(lead + text for row in rows for lead, text in row.folded(width)))
