"""`project-orchestrator`: one project's plans. Every result is JSON."""

import functools
import inspect
import json
import threading
from collections.abc import Callable

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

from anchor_tui.engine.errors import explain
from anchor_tui.engine.outside.terms import LIFECYCLE, READING, Terms
from anchor_tui.engine.outside.visit import Visit
from anchor_tui.mcp.lifecycle import Lifecycle
from anchor_tui.mcp.reading import Reading, Result
from anchor_tui.mcp.serving import MOVES, READS, MaskingServer, failure

_INSTRUCTIONS = (
    "List plans, read one, claim it, commit the work on the branch feature/<slug>, then complete "
    "it with a delivery. Send a heartbeat during long work. Only a person promotes or approves."
)
_OUR_WAY_TO_RECOVER = ("`anchor-tui work --recover`", "plans_claim and recover=true")


def project_server(terms: Terms) -> MCPServer:
    server, visit = (
        MaskingServer("project-orchestrator", _INSTRUCTIONS, terms.project),
        Visit(terms),
    )
    turn = threading.Lock()  # The SDK runs calls in threads, and they share one snapshot.

    def as_json(
        tool: Callable[..., Result], capability: str
    ) -> Callable[..., str | CallToolResult]:
        @functools.wraps(tool)
        def call(**arguments: object) -> str | CallToolResult:
            try:
                terms.require(capability)
                with turn:
                    return json.dumps(tool(**arguments))
            except Exception as error:
                cause = explain(error).replace(*_OUR_WAY_TO_RECOVER)
                return failure(json.dumps({"ok": False, "error": cause}))

        return call

    def register(tools: object, capability: str) -> None:
        hints = READS if capability == READING else MOVES
        for name, tool in inspect.getmembers(tools, inspect.ismethod):
            if not name.startswith("_"):
                call = as_json(tool, capability)
                server.add_tool(call, annotations=hints, structured_output=False)

    register(Reading(visit), READING)
    if terms.has_lifecycle:
        register(Lifecycle(visit), LIFECYCLE)
    return server
