"""What the servers share: annotations, errors and progress."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any

from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import (
    INTERNAL_ERROR,
    CallToolResult,
    InputRequiredResult,
    TextContent,
    ToolAnnotations,
)
from pydantic import Field

from anchor_tui import __version__
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.files import MAX_TEXT_BYTES
from anchor_tui.engine.fleet.dispatch import OnNotice
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import secrets_of

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
MOVES = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
ASKS_MODELS = ToolAnnotations(read_only_hint=True, open_world_hint=True)

Text = Annotated[str, Field(pattern=r"\S", max_length=MAX_TEXT_BYTES)]

_BEAT_SECONDS = 5
_REREAD_SECONDS = 2


class MaskingServer(MCPServer):
    """An MCP server that masks secrets in both directions.

    Its client is a model, whose input ends up in plans.
    """

    def __init__(self, name: str, instructions: str, project: Project) -> None:
        super().__init__(name, instructions=instructions, version=__version__, log_level="WARNING")
        self._project, self._secrets, self._read_at = project, secrets_of(project), time.monotonic()

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        if time.monotonic() - self._read_at > _REREAD_SECONDS:
            self._secrets = await asyncio.to_thread(secrets_of, self._project)
            self._read_at = time.monotonic()
        result = await super().call_tool(name, self._secrets.hide_in(arguments), context)
        for block in result.content if isinstance(result, CallToolResult) else ():
            if isinstance(block, TextContent):
                block.text = self._secrets.hide(block.text)
        return result


def failure(text: str) -> CallToolResult:
    """Return a tool error with exactly this text.

    Without the error flag, a client takes it for success.
    """
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)


@contextlib.contextmanager
def explained(*, in_prompt: bool = False) -> Iterator[None]:
    """Convert our errors to the SDK's, since it hides the message of any other kind."""
    try:
        yield
    except (AnchorError, OSError) as error:
        cause = explain(error)
        raise (MCPError(INTERNAL_ERROR, cause) if in_prompt else ToolError(cause)) from None


@contextlib.asynccontextmanager
async def progress(context: Context) -> AsyncIterator[OnNotice]:
    """Report each notice as progress, repeating the last to reset the client's timeout."""
    notices: asyncio.Queue[str] = asyncio.Queue()

    async def report() -> None:
        message = "started"
        for step in itertools.count(1):
            await context.report_progress(step, message=message)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BEAT_SECONDS):
                    message = await notices.get()

    reporter = asyncio.create_task(report())
    try:
        yield lambda notice: notices.put_nowait(notice.text)
    finally:
        reporter.cancel()
