"""Bind the action table's keys, and deliver keys that arrive in a burst one at a time."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from textual.app import App
from textual.binding import Binding, BindingType
from textual.events import Event
from textual.message_pump import MessagePump

from anchor_tui.keys.actions import ACTIONS, Action
from anchor_tui.keys.keymap import keymap
from anchor_tui.widgets.bars import KeyHint

_PATIENCE_SECONDS = 1  # how long keys wait for a dialog that the previous key may open
_POLL_SECONDS = 0.002


def bindings(*places: str) -> list[BindingType]:
    """Bind the default keys of these places' actions. `textual_keymap` applies the user's."""
    return [binding(action) for action in ACTIONS if action.place in places]


def binding(action: Action, target: str = "") -> Binding:
    return Binding(_textual_keys(action), target or action.target, id=action.name)


def also_does(name: str, target: str) -> Binding:
    """In a dialog, make the key of the action with this name do `target`."""
    action = next(action for action in ACTIONS if action.name == name)
    return binding(action._replace(keys=action.keys.partition(" ")[0]), target)


def textual_keymap() -> dict[str, str]:
    changed = (action for action in keymap().actions if action not in ACTIONS)
    return {action.name: _textual_keys(action) for action in changed}


def _textual_keys(action: Action) -> str:
    # Textual can only remap a binding that has a key, so one without gets a key that nobody has.
    return ",".join(action.keys.split()) or f"unbound_{action.name}"


def hints(actions: Iterable[Action], target: str = "") -> list[KeyHint]:
    return [
        KeyHint(action.shown_keys[0], action.label, target or action.target)
        for action in actions
        if action.label and action.keys
    ]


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
    """Return when the node has handled every message that it has now, or has closed."""
    reached = asyncio.Event()
    is_open = node.call_later(reached.set)
    while is_open and not reached.is_set():
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(reached.wait(), _POLL_SECONDS)
        is_open = node.is_attached
