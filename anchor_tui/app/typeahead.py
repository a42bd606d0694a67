"""Keys that arrive together, as over a slow link, each wait for the one before to take effect.

Textual hands a whole burst to the widget that has the focus at first. The text meant for a dialog
would then be taken for the board's keys.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable

from textual.app import App
from textual.events import Event
from textual.message_pump import MessagePump

_PATIENCE_SECONDS = 1  # for a dialog that a key may be about to open
_POLL_SECONDS = 0.002


class TypeAhead:
    def __init__(self, app: App[None], deliver: Callable[[Event], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self._waiting: deque[Event] = deque()
        self._feeding: asyncio.Task[None] | None = None

    async def take(self, event: Event) -> None:
        if self._feeding and not self._feeding.done():
            self._waiting.append(event)
        else:
            self._feeding = asyncio.create_task(self._feed(await self._send(event)))

    async def _send(self, event: Event) -> Callable[[], Awaitable[None]]:
        app = self._app
        screen, at_work = app.screen, set(app.workers)
        route = (app.focused or screen).ancestors_with_self
        await self._deliver(event)

        def is_opening() -> bool:
            started = (w for w in set(app.workers) - at_work if w.group == "actions")
            return app.screen is screen and any(not worker.is_finished for worker in started)

        async def take_effect() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    for node in route:
                        await _caught_up(node)
                    while self._waiting and is_opening():  # noqa: ASYNC110 (Textual has no event)
                        await asyncio.sleep(_POLL_SECONDS)
                    if app.screen_stack and app.screen is not screen:
                        for node in (app.screen, app, app.screen):  # mounted, then focused
                            await _caught_up(node)

        return take_effect

    async def _feed(self, take_effect: Callable[[], Awaitable[None]]) -> None:
        await take_effect()
        while self._waiting and self._app.screen_stack:
            await (await self._send(self._waiting.popleft()))()


async def _caught_up(node: MessagePump) -> None:
    """Returns when the node has handled every message that it has now, or has closed."""
    reached = asyncio.Event()
    if node.call_later(reached.set) and node._task:
        waiting = asyncio.create_task(reached.wait())
        await asyncio.wait([waiting, node._task], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
