"""Bind the action table's keys, and deliver keys that arrive in a burst one at a time."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from textual.app import App
from textual.binding import Binding, BindingType
from textual.events import Event, Key
from textual.message_pump import MessagePump

from anchor_tui.keys.actions import ACTIONS, Action
from anchor_tui.keys.keymap import keymap
from anchor_tui.widgets.bars import KeyHint

_PATIENCE_SECONDS = 1  # how long keys wait for a dialog that the previous key may open
_TEXT_PATIENCE_SECONDS = 10  # the same, where they are sure to be meant for it
_TYPING_PAUSE_SECONDS = 0.6  # a longer one means that the person has stopped to look
_POLL_SECONDS = 0.002

TAKES_TEXT = "takes text"  # the name of a worker whose command begins by asking for text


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
        self._ignore_until = 0.0

    def ignore_text(self) -> None:
        """Drop what is being typed for a dialog that did not open. As keys, it would act."""
        self._ignore_until = time.monotonic() + _TYPING_PAUSE_SECONDS
        self._waiting = deque(event for event in self._waiting if not self._is_stray(event))

    def _is_stray(self, event: Event) -> bool:
        if time.monotonic() > self._ignore_until:
            return False
        has_ended = isinstance(event, Key) and event.key in ("enter", "escape")
        self._ignore_until = 0 if has_ended else time.monotonic() + _TYPING_PAUSE_SECONDS
        return not (isinstance(event, Key) and event.key.startswith("ctrl+"))

    async def take(self, event: Event) -> None:
        self._app.last_key_at = time.time()  # type: ignore[attr-defined]
        if self._is_stray(event):
            return
        if self._feeding and not self._feeding.done():
            self._waiting.append(event)
        else:
            self._feeding = asyncio.create_task(self._feed(await self._send(event)))

    async def _send(self, event: Event) -> Callable[[], Awaitable[None]]:
        app = self._app
        screen, at_work = app.screen, set(app.workers)
        route = (app.focused or screen).ancestors_with_self
        await self._deliver(event)

        def opening() -> list[str]:
            """Name the key's commands that may yet open a dialog."""
            started = (w for w in set(app.workers) - at_work if w.group == "actions")
            return [w.name for w in started if app.screen is screen and not w.is_finished]

        async def take_effect() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS) as limit:
                    for node in route:
                        await _caught_up(node)
                    # Textual has no event to wait for.
                    if TAKES_TEXT in opening():
                        limit.reschedule(asyncio.get_running_loop().time() + _TEXT_PATIENCE_SECONDS)
                    while TAKES_TEXT in opening() or (self._waiting and opening()):  # noqa: ASYNC110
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
