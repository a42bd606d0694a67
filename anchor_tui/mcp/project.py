"""`project-orchestrator`: one project's plans. Every result is JSON.

A tool's docstring is the description that the agent gets.
"""

import functools
import inspect
import json
import os
import threading
from collections.abc import Callable, Sequence
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult
from pydantic import BaseModel, ConfigDict, Field

from anchor_tui.engine.agent_api.config import LIFECYCLE, READING, AgentConfig
from anchor_tui.engine.agent_api.reports import stale_warnings, suggest_dependencies
from anchor_tui.engine.agent_api.session import AgentSession
from anchor_tui.engine.doctrine.library import read_conventions
from anchor_tui.engine.errors import explain
from anchor_tui.engine.plans.fit import Worker
from anchor_tui.engine.plans.lanes import IN_PROGRESS, READY, REVIEW
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import NeedsRecovery
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import Triage
from anchor_tui.engine.review.delivery import deliver
from anchor_tui.engine.review.grades import card_grades
from anchor_tui.mcp.serving import MOVES, READS, MaskingServer, Text, failure

Result = dict[str, object]
Offset = Annotated[int, Field(ge=0, description="How many to skip")]
Limit = Annotated[int, Field(ge=1, le=500)]
PlanRef = Annotated[str, Field(max_length=4096, description="A slug, or a path inside .plans/")]

_PLAN_CHARACTERS, _EXCERPT_CHARACTERS = 50_000, 2000

_INSTRUCTIONS = (
    "List plans, read one, claim it, commit the work on the branch feature/<slug>, then complete "
    "it with a delivery. Send a heartbeat during long work. Only a person promotes or approves."
)


class ReadTools:
    def __init__(self, session: AgentSession) -> None:
        self._session, self._config = session, session.config

    def project_info(self) -> Result:
        """The project, who you are in it, and what has waited too long."""
        config, conventions = self._config, read_conventions(self._config.project)
        warnings = stale_warnings(self._session.scan(), config)
        return {
            "project_root": config.project.root,
            "plans_root": config.project.plans,
            "plans_exists": os.path.isdir(config.project.plans),
            "agent_id": config.agent_id,
            "default_tier": config.default_tier,
            "worker_tiers": config.worker_tiers,
            "capabilities": config.capabilities,
            "stale_after_hours": config.stale_after,
            "preferred_orchestrator": conventions.orchestrator,
            "conventions_file": conventions.file,
            "stale_warnings": warnings[:12],
            "left_out": {"stale_warnings": len(warnings[12:])},
        }

    def plans_list(self, offset: Offset = 0, limit: Limit = 50) -> Result:
        """Ready plans by priority, then those in progress, yours first; a page of each."""
        snapshot, me = self._session.scan(), self._config.agent_id
        triage = Triage(snapshot, Worker(self._config.default_tier), me)
        ready = snapshot.plans(READY)
        begun = sorted(snapshot.lane(IN_PROGRESS), key=lambda p: snapshot.holding(p).owner != me)
        page, warnings = slice(offset, offset + limit), stale_warnings(snapshot, self._config)
        return {
            "plans": [_row(triage, plan) for plan in ready[page] + begun[page]],
            "stale_warnings": warnings[:20],
            "agent_id": me,
            "left_out": {
                "ready": len(ready) - len(ready[page]),
                "in_progress": len(begun) - len(begun[page]),
                "stale_warnings": len(warnings[20:]),
            },
            "next_offset": _next(max(ready, begun, key=len), page),
        }

    def plan_read(self, plan_ref: PlanRef, offset: Offset = 0) -> Result:
        """A plan's text. If next_offset is set, call again with it for the rest."""
        snapshot = self._session.scan()
        plan = snapshot.resolve(plan_ref)
        text, page = snapshot.text(plan), slice(offset, offset + _PLAN_CHARACTERS)
        return {
            **_named(plan),
            "rel": f".plans/{plan.rel}",
            "path": snapshot.path(plan),
            "text": text[page],
            "depends_on": plan.header.depends_on,
            "preferred": plan.header.preferred,
            "value": plan.header.value,
            **_rest("text", text, page),
            **(_grade(snapshot, plan.rel) if plan.lane == REVIEW else {}),
        }

    def conventions_get(self) -> Result:
        """The start of the project's conventions file, and its preferred orchestrator."""
        conventions = read_conventions(self._config.project)
        return {
            "found": conventions.file is not None,
            "file": conventions.file,
            "preferred_orchestrator": conventions.orchestrator,
            "excerpt": conventions.text[:_EXCERPT_CHARACTERS],
            "left_out": {"excerpt": len(conventions.text[_EXCERPT_CHARACTERS:])},
        }

    def plans_inventory_for_deps(self, offset: Offset = 0, limit: Limit = 100) -> Result:
        """Every plan's goal and dependencies, completed ones last."""
        plans, page = self._session.scan().plans(), slice(offset, offset + limit)
        summaries = [
            _named(p)
            | {"goal": p.header.goal, "depends_on": ", ".join(p.header.depends_on) or "none"}
            for p in plans[page]
        ]
        return {"summaries": summaries, **_rest("summaries", plans, page)}

    def plans_suggest_dependencies(self, goal_or_plan_text: Text, exclude_slug: str = "") -> Result:
        """Plans that a goal, a plan's text or a slug may depend on. Changes nothing."""
        found = suggest_dependencies(self._session.scan(), goal_or_plan_text, exclude_slug)
        return {
            "method": "heuristic_token_overlap",
            "note": "A guess from shared words; read each plan before depending on it.",
            "candidates": [
                _named(c.plan)
                | {"score": c.score, "rationale": c.rationale, "propose_depends_on": c.proposed}
                for c in found.candidates
            ],
            "suggested_depends_on": found.depends_on,
            "exclude_slug": found.excluded,
            "left_out": {"candidates": found.left_out},
        }

    def plans_stale_report(self, offset: Offset = 0, limit: Limit = 100) -> Result:
        """Plans that have waited too long, each with its cause."""
        warnings = stale_warnings(self._session.scan(), self._config)
        page = slice(offset, offset + limit)
        return {
            "warnings": warnings[page],
            "capacity": "known",
            "known_tiers": self._config.worker_tiers,
            "stale_after_hours": self._config.stale_after,
            **_rest("warnings", warnings, page),
        }


def _named(plan: Plan) -> Result:
    return {"rel": plan.rel, "lane": plan.lane, "slug": plan.slug, "title": plan.header.title}


def _row(triage: Triage, plan: Plan) -> Result:
    assessed, header, owner = triage.assess(plan), plan.header, triage.snapshot.holding(plan).owner
    return {
        **_named(plan),
        "value": header.value,
        "preferred": header.preferred,
        "fit": assessed.fit,
        "owner": owner,
        "depends_on": header.depends_on,
        "deps_met": not assessed.unmet,
        "deps_unmet": assessed.unmet,
        "assignee": header.assignee,
        "agent_assignable": header.agent_assignable,
        "reason": assessed.reason,
        **({"mine": owner == triage.agent_id} if plan.lane == IN_PROGRESS else {}),
    }


def _next(items: Sequence[object], page: slice) -> int | None:
    return page.stop if len(items) > page.stop else None


def _rest(name: str, items: Sequence[object], page: slice) -> Result:
    return {"left_out": {name: len(items) - len(items[page])}, "next_offset": _next(items, page)}


class DeliveryArgument(BaseModel):
    """What the reviewer is shown beside the diff."""

    model_config = ConfigDict(extra="forbid")

    summary: str = Field(description="What was done")
    decisions: list[str] = Field([], description="Choices that you made alone")
    unproven: list[str] = Field([], description="What no check has shown")
    files: list[str] = Field([], description="The files that you changed")


class LifecycleTools:
    def __init__(self, session: AgentSession) -> None:
        self._session, self._mover = session, session.mover

    def plans_claim(
        self, plan_ref: PlanRef, allow_unmet_deps: bool = False, recover: bool = False
    ) -> Result:
        """Take a ready plan for 24 hours; with recover, one whose lease is stale or missing."""
        lease = self._session.claim(plan_ref, allow_unmet=allow_unmet_deps, recover=recover)
        return {
            "ok": True,
            "plan_rel": lease.plan,
            "path": self._path(lease.plan),
            "agent_id": lease.agent_id,
            "expires_at": lease.expires_at,
            "origin_rel": lease.origin,
        }

    def plans_heartbeat(self, plan_ref: PlanRef) -> Result:
        """Renew your lease."""
        lease = self._mover.renew(self._session.held(plan_ref))
        held = {"plan_rel": lease.plan, "agent_id": lease.agent_id, "expires_at": lease.expires_at}
        return {"ok": True, "action": "heartbeat", **held}

    def plans_release(self, plan_ref: PlanRef, target_lane: str = "") -> Result:
        """Give your plan back to the lane it came from, or to bugs or features."""
        plan = self._session.scan().resolve(plan_ref)
        if plan.lane != IN_PROGRESS:
            dropped = self._mover.release(plan.rel)
            return {"ok": True, "action": "release_lease", "dropped": dropped, "rel": plan.rel}
        rel = self._mover.give_back(plan.rel, target_lane)
        return {"ok": True, "action": "return_to_ready", "path": self._path(rel)}

    def plans_complete(self, plan_ref: PlanRef, delivery: DeliveryArgument | None = None) -> Result:
        """Send your plan for a person's review. First commit the work on feature/<slug>."""
        plan = self._session.scan().resolve(plan_ref)
        if delivery:
            rel, recorded = deliver(self._mover, plan, **delivery.model_dump())
        else:
            rel = self._mover.complete(plan.rel)
        return {
            **_grade(self._session.scan(), rel),
            "ok": True,
            "action": "move_to_review_needed",
            "plan_rel": rel,
            "path": self._path(rel),
            "note": "It now waits for review. Only a person can approve it.",
            **({"mismatches": recorded.mismatches} if delivery else {}),
        }

    def _path(self, rel: str) -> str:
        return self._mover.project.path(".plans", rel)


def project_server(config: AgentConfig) -> MCPServer:
    server, session = (
        MaskingServer("project-orchestrator", _INSTRUCTIONS, config.project),
        AgentSession(config),
    )
    turn = threading.Lock()  # The SDK runs calls in threads, and they share one snapshot.

    def as_json(
        tool: Callable[..., Result], capability: str
    ) -> Callable[..., str | CallToolResult]:
        @functools.wraps(tool)
        def call(**arguments: object) -> str | CallToolResult:
            try:
                config.require(capability)
                with turn:
                    return json.dumps(tool(**arguments))
            except Exception as error:
                if isinstance(error, NeedsRecovery):
                    error = NeedsRecovery(error.problem, "plans_claim and recover=true")
                return failure(json.dumps({"ok": False, "error": explain(error)}))

        return call

    def register(tools: object, capability: str) -> None:
        hints = READS if capability == READING else MOVES
        for name, tool in inspect.getmembers(tools, inspect.ismethod):
            if not name.startswith("_"):
                call = as_json(tool, capability)
                server.add_tool(call, annotations=hints, structured_output=False)

    register(ReadTools(session), READING)
    if config.has_lifecycle:
        register(LifecycleTools(session), LIFECYCLE)
    return server


def _grade(snapshot: Snapshot, rel: str) -> Result:
    grade = card_grades(snapshot).get(rel)
    return grade.as_json if grade else {}
