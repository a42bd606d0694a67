"""`fleet`: how each endpoint is doing; and adding or removing one."""

import argparse
import os
from typing import TYPE_CHECKING

from anchor_tui.cli import flags, output
from anchor_tui.cli.columns import aligned
from anchor_tui.engine.device.meters import host_meters
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.fleet import figures
from anchor_tui.engine.project import Project, locate_project

if TYPE_CHECKING:
    from anchor_tui.engine.device.load import HostLoad
    from anchor_tui.engine.fleet.readings import Reading
    from anchor_tui.engine.fleet.trial import Trial

EXAMPLES = """
  anchor-tui fleet
  anchor-tui fleet --check --json
  anchor-tui fleet add desk --base-url 127.0.0.1:8080 --model qwen3 --quirk slots=4
  anchor-tui fleet remove desk
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        action="store_true",
        help="send each endpoint one real request; exit 5 if a role in use has none that works",
    )
    parser.set_defaults(action=_report)
    _add_shared_flags(parser)
    actions = parser.add_subparsers(metavar="ACTION")
    for name, action, summary in (
        ("add", _add, "add an endpoint to the registry"),
        ("remove", _remove, "remove an endpoint from the registry"),
    ):
        sub = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument("name", type=flags.nonempty)
        _add_shared_flags(sub)
        sub.set_defaults(action=action)
        for flag in sub._actions:  # A default here would replace a flag given before the action.
            flag.default = argparse.SUPPRESS
    add = actions.choices["add"].add_argument
    add("--base-url", required=True, metavar="URL", help="such as http://127.0.0.1:8080/v1")
    add("--model", required=True, help="the name that the server knows it by")
    add("--tier", default="executor", help="a registry tier (default: executor)")
    add("--quirk", action="append", default=[], metavar="NAME=VALUE", help="such as slots=4")


def _add_shared_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_registry(parser)
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    code: int = args.action(locate_project(args.project), args)
    return code


def _add(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.fleet.editing import add_endpoint, typed_endpoint
    from anchor_tui.engine.yamlfile import parse_yaml

    quirks = {}
    for typed in args.quirk:
        name, _, value = typed.partition("=")
        if not value:
            raise AnchorError("--quirk takes NAME=VALUE, such as slots=4")
        quirks[name] = parse_yaml(value, f"--quirk {name}") if value[0] == "{" else value
    endpoint = typed_endpoint(args.name, args.tier, args.base_url, args.model, quirks)
    return _edited("added", add_endpoint(project, args.registry, endpoint), args)


def _remove(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.fleet.editing import remove_endpoint

    return _edited("removed", remove_endpoint(project, args.registry, args.name), args)


def _edited(verb: str, path: str, args: argparse.Namespace) -> Exit:
    if args.json:
        output.say_json({verb: args.name, "registry": path})
    else:
        output.say(f"{verb} {args.name}: {path}")
    return Exit.DONE


def _report(project: Project, args: argparse.Namespace) -> Exit:
    import asyncio
    from dataclasses import asdict, replace

    from anchor_tui.engine.device.load import host_load
    from anchor_tui.engine.fleet.agents import as_endpoint, registry_beside, why_missing
    from anchor_tui.engine.fleet.probe import read_once
    from anchor_tui.engine.fleet.trial import try_all
    from anchor_tui.engine.models.gaps import (
        describe_gaps,
        is_relied_on,
        unfit_plans,
        unserved_roles,
    )
    from anchor_tui.engine.plans.snapshot import take_snapshot
    from anchor_tui.engine.settings import load_settings
    from anchor_tui.engine.supervisor.control import read_standing

    nodes = read_standing(project).nodes
    agents = load_settings(project).agents
    registry = registry_beside(project, args.registry, agents)

    async def look() -> "tuple[list[Reading], HostLoad]":
        return await asyncio.gather(read_once(registry.endpoints), asyncio.to_thread(host_load))

    readings, host = asyncio.run(look())
    trials = asyncio.run(try_all(readings, project.root)) if args.check else {}
    passed = [name for name, trial in trials.items() if not trial.cause]
    live = [reading.endpoint.name for reading in readings if reading.is_live]
    roles = unserved_roles(registry, passed if args.check else live)
    if any(not why_missing(project.root, agent) for agent in agents):
        roles = [role for role in roles if role != "executor"]
    members = replace(registry, endpoints=(*registry.endpoints, *map(as_endpoint, agents)))
    plans = unfit_plans(members, take_snapshot(project)) if os.path.isdir(project.plans) else []
    if args.json:
        output.say_json(
            {
                "endpoints": [_json(r, trials.get(r.endpoint.name)) for r in readings],
                "unserved_roles": roles,
                "unfit_plans": [plan.rel for plan in plans],
                "host": asdict(host),
                "nodes": [node._asdict() for node in nodes],
            }
        )
    else:
        _print_table(readings, trials)
        output.say("\n" + "\n".join(f"{name}: {use}" for name, _, use in host_meters(host)))
        for node in nodes:
            output.say(f"node {node.in_words}")
        for gap in describe_gaps(roles, plans):
            output.say(f"warning: {gap}")
    has_failed = args.check and any(is_relied_on(registry, role) for role in roles)
    return Exit.NOT_PASSED if has_failed else Exit.DONE


def _print_table(readings: "list[Reading]", trials: "dict[str, Trial]") -> None:
    rows = [figures.endpoint_cells(reading) for reading in readings]
    if not rows:
        output.say("no endpoints; see `anchor-tui fleet add --help`")
        return
    heading, *lines = aligned([list(rows[0]), *(list(row.values()) for row in rows)])
    output.say_heading(heading)
    for reading, line in zip(readings, lines, strict=True):
        output.say(line)
        notes = [*filter(None, [reading.health.cause]), *reading.warnings]
        notes += [f"slot held by {figures.holder(holder)}" for holder in reading.holders]
        if trial := trials.get(reading.endpoint.name):
            notes.append(f"check failed: {trial.cause}" if trial.cause else "check passed")
        for note in notes:
            output.say(f"  {note}")


def _json(reading: "Reading", trial: "Trial | None") -> dict[str, object]:
    endpoint, health, served = reading.endpoint, reading.health, reading.served
    return {
        "name": endpoint.name,
        "status": health.status,
        "cause": health.cause or None,
        "latency_ms": None if health.latency is None else round(health.latency * 1000, 1),
        "tier": endpoint.tier,
        "base_url": endpoint.base_url,
        "model": endpoint.model,
        "max_context": endpoint.quirks.max_context,
        "slots": endpoint.quirks.slots,
        "server": reading.server,
        "served": vars(served),
        **vars(reading.traffic),
        "holders": [vars(holder) for holder in reading.holders],
        "warnings": reading.warnings,
        "check": trial
        and {"passed": not trial.cause, "cause": trial.cause or None, "seconds": trial.seconds},
    }
