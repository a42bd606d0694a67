"""`model-fleet`: see the endpoints and hand them work."""

import asyncio
from dataclasses import asdict

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult

from anchor_tui.engine.agent_api import delegation
from anchor_tui.engine.agent_api.delegation import Opinion
from anchor_tui.engine.executors.replies import has_footer
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint, Registry, load_registry
from anchor_tui.engine.fleet.roles import fleet_summary
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import one_line
from anchor_tui.mcp.serving import (
    ASKS_MODELS,
    READS,
    MaskingServer,
    Text,
    explained,
    failure,
    progress,
)

_REVIEW_CHARACTERS = 3000


def fleet_server(project: Project, registry_path: str | None) -> MCPServer:
    server = MaskingServer(
        "model-fleet", "Hand self-contained tasks and reviews to other models.", project
    )
    reads = server.tool(annotations=READS, structured_output=False)
    asks = server.tool(annotations=ASKS_MODELS, structured_output=False)

    def registry() -> Registry:
        with explained():
            return load_registry(project, registry_path)

    @reads
    def list_fleet() -> str:
        """Each endpoint's tier, context and strength, and the tiers that serve each role."""
        fleet = registry()
        roles = (f"{role}→{list(tiers)}" for role, tiers in delegation.roles_of(fleet).items())
        return f"{fleet_summary(fleet)}\n\nroles: {', '.join(roles)}"

    @reads
    def lookup_endpoint(name: str) -> str | CallToolResult:
        """One endpoint's model, address and quirks."""
        named = {endpoint.name: endpoint for endpoint in registry().endpoints}
        if name not in named:
            return failure(f"No endpoint named {name!r}. Known: {', '.join(named)}")
        return _described(named[name])

    @asks
    async def delegate(
        task_spec: Text, context: Context, role: str = "executor", thinking: bool = False
    ) -> str:
        """Send a self-contained spec to a role. The reply is unverified, and is not applied."""
        with explained():
            async with progress(context) as tell:
                answer = await delegation.delegate(
                    project, registry(), task_spec, role, thinking, tell
                )
        endpoint, reply = answer.endpoint, answer.reply
        parts = [f"[fleet: {endpoint.name} / {endpoint.model} / role={role}]"]
        if not has_footer(reply.text):
            parts.append("FORMAT-FAIL: the reply lacks `## Result` or `## How to verify`.")
        if reply.is_cut:
            parts.append("CUT-OFF: the reply stopped at the token limit, or a filter.")
        return "\n\n".join([*parts, reply.text.strip()])

    @asks
    async def delegate_parallel_review(task_spec: Text, work: Text, context: Context) -> str:
        """Have two critics review work at once. Anything but two equal verdicts is HOLD."""
        with explained():
            async with progress(context) as tell:
                pair = await delegation.review_twice(project, registry(), task_spec, work, tell)
        verdict = delegation.agreed_verdict(*pair)
        split = f"DISAGREEMENT ({' vs '.join(map(_verdict, pair))}) — HOLD for a person to decide"
        return "\n\n".join([f"AGREEMENT: {verdict}" if verdict else split, *map(_quoted, pair)])

    @asks
    async def fleet_health(context: Context) -> str:
        """Ask every endpoint for one token."""
        endpoints = registry().endpoints
        async with progress(context):
            causes = await asyncio.gather(*(delegation.ping(project, e) for e in endpoints))
        return "\n".join(map(_health_line, endpoints, causes)) or "The registry has no endpoints."

    return server


def _described(endpoint: Endpoint) -> str:
    usual = asdict(Quirks())
    quirks = [f"{k}={value}" for k, value in asdict(endpoint.quirks).items() if value != usual[k]]
    line = f"{endpoint.name} [{endpoint.tier}] {endpoint.model} @ {endpoint.base_url}"
    return f"{line}\nquirks: {', '.join(quirks)}" if quirks else line


def _health_line(endpoint: Endpoint, cause: str | None) -> str:
    name = f"{endpoint.name} [{endpoint.tier}]"
    return f"OK    {name}" if cause is None else f"DOWN  {name} — {one_line(cause)}"


def _verdict(opinion: Opinion) -> str:
    return opinion.verdict or "UNCLEAR"


def _quoted(opinion: Opinion) -> str:
    more = len(opinion.text) - _REVIEW_CHARACTERS
    text = opinion.text[:_REVIEW_CHARACTERS] + (
        f"\n[{more:,} characters left out]" if more > 0 else ""
    )
    return f"--- critic {opinion.critic} ({_verdict(opinion)}) ---\n{text}"
