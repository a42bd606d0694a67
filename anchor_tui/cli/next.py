"""`next`: the top plan that a worker may take."""

import argparse

from anchor_tui.cli import flags, output, worker_flags
from anchor_tui.engine.errors import AnchorError, Exit, explain
from anchor_tui.engine.plans.leases import synchronise_shared_leases
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.triage import Assessment, Triage
from anchor_tui.engine.project import open_project

EXAMPLES = """
  anchor-tui next --tier reasoner
  anchor-tui next --claim --agent-id gpu-a-1 --json
"""
_GOAL_LENGTH = 200
_REASONS_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    worker_flags.add_model_flags(parser)
    worker_flags.add_claim_flags(parser, "work")
    parser.add_argument("--claim", action="store_true", help="move it to in-progress as yours")
    parser.add_argument("--next", action="store_true", help=argparse.SUPPRESS)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    try:
        return _pick(args)
    except (AnchorError, OSError) as error:
        if not args.json or isinstance(error, BrokenPipeError):
            raise
        output.warn(output.json_line({"ok": False, "error": explain(error)}))
        return Exit.ERROR


def _pick(args: argparse.Namespace) -> int:
    project = open_project(args.project)
    agent_id = worker_flags.agent_id(args)
    if args.claim:
        synchronise_shared_leases(project)
    triage = Triage(
        take_snapshot(project),
        worker_flags.worker(project, args),
        agent_id,
        worker_flags.checks(args),
    )

    def take(choice: Assessment) -> tuple[Assessment, str]:
        if not args.claim:
            return choice, choice.plan.rel
        from anchor_tui.engine.plans.moves import Mover

        return choice, Mover(project, agent_id).take(choice.plan.rel)

    picked = triage.take_first(take)
    if picked is None:
        _say_idle(triage, args.json)
        return Exit.IDLE
    (plan, _, _, fit, _), rel = picked
    header, goal = plan.header, plan.header.goal[:_GOAL_LENGTH]
    if not args.json:
        claimed = " (claimed → in-progress/)" if args.claim else ""
        output.say(f"next: {rel}  [{header.priority}/{header.value}, fit={fit}]{claimed}")
        output.say(f"goal: {goal}")
        return Exit.DONE
    fields = {"ok": True, "rel": rel, "lane": plan.lane, "slug": plan.slug}
    fields |= {"priority": header.priority, "value": header.value, "fit": fit, "goal": goal}
    fields |= {"path": f"{project.plans}/{rel}"}
    if args.claim:
        fields |= {"claimed": True, "agent_id": agent_id}
    output.say(output.json_line(fields))
    return Exit.DONE


def _say_idle(triage: Triage, as_json: bool) -> None:
    if as_json:
        output.say(output.json_line({"ok": True, "plan": None, "note": "nothing ready"}))
        return
    output.say(f"nothing ready for {triage.worker.name}")
    for _, one in zip(range(_REASONS_SHOWN), triage.ready(), strict=False):
        output.warn(f"  {one.plan.rel}: {one.reason}")
