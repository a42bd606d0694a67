"""`plan retry`: make failed plans ready again, with whatever may help the next run."""

import argparse
from dataclasses import replace

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.plan_flags import add_agent_id, add_plan, place
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project


def add_retry_action(actions: Actions) -> None:
    retry = actions.add("retry", _retry, "make failed plans ready again")
    add_plan(retry, lanes.PARKED, "+")
    add = retry.add_argument
    add("--advice", type=flags.nonempty, metavar="TEXT", help="for the next run's model")
    add("--stronger", action="store_true", help="use the next stronger endpoint or agent")
    add("--allow-files", action="store_true", help="allow the files that it wanted to change")
    flags.add_registry(retry)
    add_agent_id(retry)


def _retry(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans import inbox
    from anchor_tui.engine.runs.failure import all_files_to_allow

    snapshot = take_snapshot(project)
    plans = list(dict.fromkeys(map(snapshot.resolve_typed, args.plan)))
    # Refuse before any plan is moved.
    files = {plan: all_files_to_allow(project, plan) if args.allow_files else [] for plan in plans}
    for plan in plans:
        if args.allow_files and not files[plan]:
            raise AnchorError(f"{plan.slug} wanted no file outside its scope")
        inbox.require_retriable(plan, files[plan])
    routes = _next_stronger(project, plans, args.registry) if args.stronger else {}
    mover, retried = Mover(project, args.agent_id or operator_id()), []
    with mover.batch():
        for plan in plans:
            route = routes.get(plan)
            rel = inbox.retry(mover, plan, advice=args.advice, files=files[plan], route=route)
            retried.append({**place(project, rel), "granted": files[plan], "route_to": route})
            if not args.json:
                output.say(place(project, rel)["path"])
            if files[plan]:
                output.warn(f"note: {plan.slug} may now change {', '.join(files[plan])}")
            if route:
                output.warn(f"note: {plan.slug} now goes to {route}")
    if args.json:
        output.say_json({"plans": retried})


def _next_stronger(project: Project, plans: list[Plan], registry: str | None) -> dict[Plan, str]:
    from anchor_tui.engine.fleet.overview import read_fleet
    from anchor_tui.engine.fleet.stronger import route_to, stronger_models
    from anchor_tui.engine.runs.failure import who_failed
    from anchor_tui.engine.supervisor.overview import read_endpoints

    if (fleet := read_fleet(project, registry)).error:
        raise AnchorError(fleet.error)
    fleet = replace(fleet, readings=tuple(read_endpoints(project, registry)))
    routes = {}
    for plan in plans:
        tried = who_failed(project, plan)
        if not (found := stronger_models(fleet, tried)):
            raise AnchorError(
                f"{plan.slug}: no model stronger than {tried or 'the usual one'} is up\n"
                "add one of a higher tier with `anchor-tui fleet add`, or give --advice"
            )
        routes[plan] = route_to(found[0])
    return routes
