"""What the servers share: annotations, errors and progress."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INTERNAL_ERROR, CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from anchor_tui import __version__
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.files import MAX_TEXT_BYTES
from anchor_tui.engine.fleet.dispatch import OnNotice

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
MOVES = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
ASKS_MODELS = ToolAnnotations(read_only_hint=True, open_world_hint=True)

Text = Annotated[str, Field(pattern=r"\S", max_length=MAX_TEXT_BYTES)]

_BEAT_SECONDS = 5


def new_server(name: str, instructions: str) -> MCPServer:
    return MCPServer(name, instructions=instructions, version=__version__, log_level="WARNING")


def failure(text: str) -> CallToolResult:
    """A tool's error, in exactly these words. Without the mark, a client takes it for success."""
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)


@contextlib.contextmanager
def explained(*, in_prompt: bool = False) -> Iterator[None]:
    """The SDK hides the message of any error but its own."""
    try:
        yield
    except (AnchorError, OSError) as error:
        cause = explain(error)
        raise (MCPError(INTERNAL_ERROR, cause) if in_prompt else ToolError(cause)) from None


@contextlib.asynccontextmanager
async def progress(context: Context) -> AsyncIterator[OnNotice]:
    """Reports each notice, and repeats the last so that a client's timeout starts afresh."""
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
