"""`fleet`: how each endpoint is doing. `fleet_actions` changes them."""

import argparse
import os
from typing import TYPE_CHECKING

from anchor_tui.cli import flags, fleet_actions, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.output import aligned
from anchor_tui.engine.device.load import host_meters
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.fleet.readings import agent_cells, endpoint_cells, holder
from anchor_tui.engine.project import Project, locate_project
from anchor_tui.engine.tiers import REGISTRY_TIERS

if TYPE_CHECKING:
    from anchor_tui.engine.device.load import HostLoad
    from anchor_tui.engine.fleet.examination import TrialRequest
    from anchor_tui.engine.fleet.readings import AgentReading, EndpointReading

EXAMPLES = """
  anchor-tui fleet
  anchor-tui fleet --check --json
  anchor-tui fleet discover
  anchor-tui fleet add desk --base-url 127.0.0.1:8080
  anchor-tui fleet edit desk --quirk slots=4
  anchor-tui fleet drain desk
  anchor-tui fleet off desk
  anchor-tui fleet on desk
  anchor-tui fleet remove desk
"""

_SERVED = ("models", "model", "state", "context", "slots", "gpu_share")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        action="store_true",
        help="send each endpoint one real request; exit 5 if a role in use has none that works",
    )
    actions = Actions(
        parser, flags.add_registry, flags.add_project, flags.add_json, default=_report
    )
    fleet_actions.add_to(actions)
    parser.set_defaults(tiers=REGISTRY_TIERS)


def run(args: argparse.Namespace) -> int:
    code: int = args.action(locate_project(args.project), args)
    return code


def _report(project: Project, args: argparse.Namespace) -> Exit:
    import asyncio
    from dataclasses import asdict

    from anchor_tui.engine.config import load_settings
    from anchor_tui.engine.device.load import host_load
    from anchor_tui.engine.fleet.agents import load_optional_registry, read_agents
    from anchor_tui.engine.fleet.probe import read_once
    from anchor_tui.engine.models.gaps import find_gaps, is_relied_on
    from anchor_tui.engine.plans.scan import take_snapshot
    from anchor_tui.engine.supervisor.control import read_supervisor_status

    nodes = read_supervisor_status(project).nodes
    agents = load_settings(project).agents
    registry = load_optional_registry(project, args.registry, agents)

    async def look() -> "tuple[list[EndpointReading], HostLoad]":
        return await asyncio.gather(read_once(registry.endpoints), asyncio.to_thread(host_load))

    readings, host = asyncio.run(look())
    trials = asyncio.run(_send_trials(project, readings)) if args.check else {}
    passed = [name for name, trial in trials.items() if not trial.cause]
    live = [reading.endpoint.name for reading in readings if reading.is_live]
    found = read_agents(project.root, agents)
    snapshot = take_snapshot(project) if os.path.isdir(project.plans) else None
    gaps = find_gaps(registry, passed if args.check else live, found, snapshot)
    if args.json:
        output.say_json(
            {
                "endpoints": [_json(r, trials.get(r.endpoint.name)) for r in readings],
                "agents": list(map(_agent_json, found)),
                "unserved_roles": gaps.roles,
                "unfit_plans": [plan.rel for plan in gaps.plans],
                "host": asdict(host),
                "nodes": [node._asdict() for node in nodes],
            }
        )
    else:
        _print_table(readings, trials, found)
        output.say("\n" + "\n".join(f"{name}: {use}" for name, _, use in host_meters(host)))
        for node in nodes:
            output.say(f"node {node.in_words}")
        for gap in gaps.in_words:
            output.say(f"warning: {gap}")
    has_failed = args.check and any(is_relied_on(registry, role) for role in gaps.roles)
    return Exit.NOT_PASSED if has_failed else Exit.DONE


async def _send_trials(
    project: Project, readings: "list[EndpointReading]"
) -> "dict[str, TrialRequest]":
    import asyncio

    from anchor_tui.engine.fleet.examination import send_trial
    from anchor_tui.engine.journal.calls import dispatcher_for

    dispatcher = dispatcher_for(project, "fleet --check", "trial", is_trial=True)
    trials = await asyncio.gather(*(send_trial(reading, dispatcher) for reading in readings))
    return {r.endpoint.name: trial for r, trial in zip(readings, trials, strict=True)}


def _print_table(
    readings: "list[EndpointReading]",
    trials: "dict[str, TrialRequest]",
    agents: "tuple[AgentReading, ...]",
) -> None:
    rows = [*map(endpoint_cells, readings), *map(agent_cells, agents)]
    if not rows:
        output.say("no endpoints; see `anchor-tui fleet add --help`")
        return
    notes = [
        [r.cause, *r.warnings, *_held(r), _tried(trials.get(r.endpoint.name))] for r in readings
    ]
    notes += [[agent.cause, *_held(agent)] for agent in agents]
    heading, *lines = aligned([list(rows[0]), *(list(row.values()) for row in rows)])
    output.say_heading(heading)
    for line, below in zip(lines, notes, strict=True):
        output.say("\n  ".join([line, *filter(None, below)]))


def _held(reading: "EndpointReading | AgentReading") -> list[str]:
    return [f"slot held by {holder(one)}" for one in reading.holders]


def _tried(trial: "TrialRequest | None") -> str | None:
    if trial is None:
        return None
    return f"check failed: {trial.cause}" if trial.cause else "check passed"


def _agent_json(reading: "AgentReading") -> dict[str, object]:
    return {
        "name": reading.agent.name,
        "installed": not reading.cause,
        "cause": reading.cause or None,
        "tier": reading.agent.tier,
        "slots": reading.agent.slots,
        "holders": [vars(holder) for holder in reading.holders],
    }


def _json(reading: "EndpointReading", trial: "TrialRequest | None") -> dict[str, object]:
    endpoint, health, served, known = (
        reading.endpoint,
        reading.health,
        reading.served,
        reading.known,
    )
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
        "served": {name: getattr(served, name) for name in _SERVED},
        "last_served": {
            name: getattr(known.served, name) for name in ("model", "context", "slots")
        },
        "switch": known.switch,
        "down_since": known.down_since,
        "left_out": known.left_out,
        **vars(reading.traffic),
        "holders": [vars(holder) for holder in reading.holders],
        "warnings": reading.warnings,
        "check": trial
        and {"passed": not trial.cause, "cause": trial.cause or None, "seconds": trial.seconds},
    }
