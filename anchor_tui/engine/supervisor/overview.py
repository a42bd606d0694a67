"""Where a project stands: what failed, what was delivered, what runs and what waits."""

import asyncio
from typing import NamedTuple

from anchor_tui.engine.fleet.consent import may_contact
from anchor_tui.engine.fleet.health import Health
from anchor_tui.engine.fleet.known import recall
from anchor_tui.engine.fleet.probe import Prober
from anchor_tui.engine.fleet.readings import EndpointReading
from anchor_tui.engine.fleet.registry import Endpoint, NoRegistry, load_registry
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.journal.usage import summary
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.needs import needs
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.grades import card_grades
from anchor_tui.engine.supervisor.absence import outages_in_words
from anchor_tui.engine.supervisor.control import read_supervisor_status


class Entry(NamedTuple):
    plan: Plan
    detail: str  # its error, question, grade, progress or reason for waiting


class Overview(NamedTuple):
    """The lists are in the order in which a person should see to them."""

    failed: list[Entry]
    needs_you: list[Entry]  # questions, blocked plans, and runs that were cut short
    delivered: list[Entry]
    running: list[Entry]
    waiting: list[Entry]

    def headline(self, readings: list[EndpointReading]) -> str:
        counts = {
            "delivered": self.delivered,
            "failed": self.failed,
            "for you to answer or resume": self.needs_you,
            "running": self.running,
            "waiting": self.waiting,
        }
        parts = [f"{len(entries)} {words}" for words, entries in counts.items() if entries]
        parts += outages_in_words([r for r in readings if r.status not in ("up", "unknown")])
        return ", ".join(parts) or "nothing is ready, running or waiting for you"


def overview_of(snapshot: Snapshot) -> Overview:
    found, grades = Overview([], [], [], [], []), card_grades(snapshot)
    for need in needs(snapshot):
        if need.kind == "review":
            found.delivered.append(Entry(need.plan, grades[need.plan.rel].in_words))
        elif need.kind == "failed":
            found.failed.append(Entry(need.plan, need.detail))
        else:
            found.needs_you.append(Entry(need.plan, f"{need.word}: {need.detail}"))
    for plan in snapshot.lane(lanes.IN_PROGRESS):
        lease, stale = snapshot.holding(plan)
        if lease and not stale:
            run = RunFollower(snapshot.project, lease.run).read()[0] if lease.run else None
            found.running.append(Entry(plan, summary(run) if run else f"held by {lease.agent_id}"))
    supervisor = read_supervisor_status(snapshot.project)
    usual = "ready; `anchor-tui up` runs it" if supervisor.state == "off" else supervisor.reason
    for one in Triage(snapshot, checks=Checks(fit=False)).ready():
        reason = usual if one.verdict == "take" else one.reason
        found.waiting.append(Entry(one.plan, supervisor.waiting.get(one.plan.rel) or reason))
    return found


def read_endpoints(project: Project, registry_path: str | None) -> list[EndpointReading]:
    """Ask the endpoints that have the user's consent: looking at a clone must send no key."""
    try:
        registry = load_registry(project, registry_path)
    except NoRegistry:
        if registry_path:
            raise
        return []
    allowed = [e for e in registry.endpoints if may_contact(project, registry, e)]
    found = {r.endpoint: r for r in asyncio.run(Prober().sweep(allowed, watched=False))}
    return [found.get(endpoint) or _as_last_seen(endpoint) for endpoint in registry.endpoints]


def _as_last_seen(endpoint: Endpoint) -> EndpointReading:
    known, cause = recall(endpoint), "not asked; `anchor-tui fleet` asks it"
    health = Health(endpoint.name, "down" if known.down_since else "unknown", cause)
    return EndpointReading(endpoint, health, known=known)
