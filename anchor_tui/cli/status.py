"""`status`: what happened while you were away, and what is happening now."""

import argparse
from typing import TYPE_CHECKING

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import open_project

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.readings import EndpointReading
    from anchor_tui.engine.supervisor.overview import Entry

EXAMPLES = """
  anchor-tui status
  anchor-tui status --json | jq '.failed[].slug'
"""

_HEADINGS = {
    "failed": "Failed (anchor-tui plan show SLUG, then plan retry SLUG)",
    "needs_you": "For you to answer or resume (anchor-tui needs)",
    "delivered": "Delivered (anchor-tui review SLUG)",
    "running": "Running",
    "waiting": "Waiting",
}
_MOST_WAITING = 10  # in text


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    flags.add_registry(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from anchor_tui.engine.plans.needs import needs
    from anchor_tui.engine.supervisor.absence import last_visit, since_you_left
    from anchor_tui.engine.supervisor.overview import overview_of, read_endpoints

    project = open_project(args.project)
    snapshot, left = take_snapshot(project), last_visit(project, "left")
    overview, readings = overview_of(snapshot), read_endpoints(project, args.registry)
    news = since_you_left(snapshot, needs(snapshot), readings, left) if left else ""
    lists: dict[str, list[Entry]] = overview._asdict()
    if args.json:
        plans = {name: map(_plan_as_json, entries) for name, entries in lists.items()}
        endpoints = list(map(_endpoint_as_json, readings))
        output.say_json({**plans, "endpoints": endpoints, "since_you_left": news or None})
        return Exit.DONE
    headline = overview.headline(readings)
    output.say(f"{news}\nNow: {headline}" if news else headline)
    for name, entries in lists.items():
        shown = entries[:_MOST_WAITING] if name == "waiting" else entries
        _print(_HEADINGS[name], [[entry.plan.slug, entry.detail] for entry in shown])
        if more := len(entries) - len(shown):
            output.say(f"  and {more:,} more")
    _print("Endpoints", [[r.endpoint.name, r.status, r.cause] for r in readings])
    return Exit.DONE


def _print(heading: str, rows: list[list[str]]) -> None:
    if rows:
        output.say_heading(f"\n{heading}")
        output.say("\n".join(f"  {line}" for line in output.aligned(rows)))


def _plan_as_json(entry: "Entry") -> dict[str, str]:
    plan = entry.plan
    return {"slug": plan.slug, "rel": plan.rel, "title": plan.label, "detail": entry.detail}


def _endpoint_as_json(reading: "EndpointReading") -> dict[str, object]:
    return {
        "name": reading.endpoint.name,
        "status": reading.status,
        "cause": reading.health.cause or None,
        "down_since": reading.known.down_since,
    }
