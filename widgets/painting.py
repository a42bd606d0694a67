"""Let the screen be painted before slow work begins."""

import asyncio
import contextlib

from textual.widget import Widget

_LONGEST_SECONDS = 0.5


async def after_paint(widget: Widget) -> None:
    """Textual ties the wait to the top screen, and never ends it if that dialog closes first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_SECONDS):
            await widget.wait_for_refresh()
