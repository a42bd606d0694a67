"""`work`: what a headless worker does with plans."""

import argparse
from functools import partial

from anchor_tui.cli import flags, output, worker_flags
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable, explain
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import DEFAULT_TTL
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.triage import Assessment, Triage
from anchor_tui.engine.project import open_project

EXAMPLES = """
  anchor-tui work --triage --tier small
  anchor-tui work --agent-id gpu-a-1 --endpoint gpu-a --run -- --verify "pytest -q"
  anchor-tui work --agent-id gpu-a-1 --slug fix-login --park blocked --reason "no test data"
"""
_LIST_HEADER = "path lane priority value preferred fit deps assignee owner"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    worker_flags.add_model_flags(parser)
    worker_flags.add_claim_flags(parser, "work-once")
    add = parser.add_argument
    add("--allow-assigned", action="store_true", help="take a plan that is assigned to a person")
    add(
        "--lease-ttl",
        type=flags.seconds,
        default=DEFAULT_TTL,
        metavar="SECONDS",
        help="default: a day",
    )
    add = partial(parser.add_mutually_exclusive_group().add_argument, type=flags.nonempty)
    add("--slug", metavar="PLAN", help="this plan, whatever its fit")
    add("--path", help="the same, by its path")

    add = parser.add_argument_group("claiming, the default").add_argument
    add("--once", action="store_true", help="claim one plan and print its path")
    add("--max-plans", type=flags.positive, default=1, metavar="N", help="claim up to N plans")
    add("--ensure-worktree", action="store_true", help="check out its branch in your own worktree")
    add("--run", action="store_true", help="run it; flags for `run` may follow `--`")
    add("--print-only", action="store_true", help=argparse.SUPPRESS)
    add("run_flags", nargs="*", help=argparse.SUPPRESS)

    others = parser.add_argument_group("other modes")
    add = others.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="your plans, then ready ones, as TSV")
    add("--triage", action="store_true", help="take, skip or reject for each, with the reason")
    add("--heartbeat", type=flags.nonempty, metavar="REL", help="renew your lease")
    add("--release", type=flags.nonempty, metavar="REL", help="drop your lease; the plan stays put")
    add("--recover", action="store_true", help="take over a stale in-progress plan")
    add("--park", choices=lanes.PARKED, help="set the plan aside")
    add("--return-ready", action="store_true", help="put the plan back in its ready lane")
    others.add_argument("--target-lane", choices=lanes.READY, help="with --return-ready")
    others.add_argument("--reason", default="", help="with --park: a note to add to the plan")
    others.add_argument("--force", action="store_true", help="with --release: another's lease too")


def run(args: argparse.Namespace) -> int:
    try:
        _refuse_stray_flags(args)
        project = open_project(args.project)
        me = worker_flags.worker(project, args)
        triage = Triage(
            take_snapshot(project), me, worker_flags.agent_id(args), worker_flags.checks(args)
        )
        if args.list or args.triage:
            return _survey(triage, args)
        # Import late: listing plans is the frequent call, and needs none of the code that moves
        # them.
        from anchor_tui.cli.work_actions import act

        return act(triage, args)
    except BrokenPipeError:
        raise
    except (AnchorError, OSError) as error:
        output.warn(f"[work_once] {explain(error)}")
        return error.exit_code if isinstance(error, AnchorError) else Exit.ERROR


def _refuse_stray_flags(args: argparse.Namespace) -> None:
    """Refuse flags that belong to another mode.

    Claiming is the default, so a forgotten mode would claim a plan.
    """
    if args.run_flags and not args.run:
        raise AnchorError(
            f"{args.run_flags[0]!r} is one word too many; name a plan with --slug or --path"
        )
    for flag, mode in (("target_lane", "return_ready"), ("reason", "park"), ("force", "release")):
        if getattr(args, flag) and not getattr(args, mode):
            raise AnchorError(f"--{flag} goes with --{mode}".replace("_", "-"))


def _survey(triage: Triage, args: argparse.Namespace) -> int:
    assessed = triage.own_and_ready()
    if args.list:
        lines = [_LIST_HEADER.replace(" ", "\t"), *(_row(triage, one) for one in assessed)]
    else:
        lines = [f"{one.verdict}: {one.plan.rel} — {one.reason}" for one in assessed]
    if lines:
        output.say("\n".join(lines))
    for plan in triage.snapshot.lane(lanes.IN_PROGRESS):
        if (holding := triage.snapshot.holding(plan)).stale:
            remedy = f"`{holding.remedy(plan.slug)}` takes it over"
            output.warn(f"[work_once] {plan.rel} is stale ({holding.stale}); {remedy}")
    if args.triage and not any(one.verdict == "take" for one in assessed):
        raise Unavailable(f"nothing to take for {triage.worker.name}")
    return Exit.DONE


def _row(triage: Triage, one: Assessment) -> str:
    plan, header = one.plan, one.plan.header
    met = f"met:{','.join(header.depends_on)}" if header.depends_on else "none"
    cells = (
        plan.rel.replace("\t", " ").replace("\n", " "),
        plan.lane,
        header.priority,
        header.value,
        header.preferred or "(default mid)",
        one.fit,
        f"UNMET:{','.join(one.unmet)}" if one.unmet else met,
        header.person or "ai",
        triage.snapshot.holding(plan).owner or "-",
    )
    return "\t".join(cells)
