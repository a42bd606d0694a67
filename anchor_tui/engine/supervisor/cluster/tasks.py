"""What Ray runs for us: a task for each run, and one actor that passes their messages."""

import asyncio
import collections
import contextlib
import importlib
import os
import pickle
from collections.abc import Iterator
from typing import Any

import ray

from anchor_tui.engine.runs.remote.line import Message
from anchor_tui.engine.runs.remote.visit import visit
from anchor_tui.engine.supervisor.cluster.nodes import introduce

UP, DOWN = "from the node", "to the node"


class Exchange:
    """Two queues of packed messages for each open line. A closed line takes and gives nothing."""

    def __init__(self) -> None:
        self._queues: dict[tuple[int, str], asyncio.Queue[list[bytes] | None]] = {}

    async def open(self, line: int) -> None:
        self._queues |= {(line, UP): asyncio.Queue(), (line, DOWN): asyncio.Queue()}

    async def close(self, line: int) -> None:
        for way in (UP, DOWN):
            self._queues.pop((line, way)).put_nowait(None)

    async def put(self, line: int, way: str, batch: list[bytes]) -> None:
        if queue := self._queues.get((line, way)):
            queue.put_nowait(batch)

    async def take(self, line: int, way: str) -> list[bytes] | None:
        queue = self._queues.get((line, way))
        return await queue.get() if queue else None


class Mailbox:
    """One end of a line. One batch is under way at a time, since Ray may reorder calls."""

    def __init__(self, exchange: Any, line: int, sends: str) -> None:
        self._exchange, self._line = exchange, line
        self._sends, self._receives = sends, DOWN if sends == UP else UP
        self._unsent: list[bytes] = []
        self._unread: collections.deque[bytes] = collections.deque()
        self._sending: asyncio.Task[None] | None = None

    def send(self, packed: bytes) -> None:
        self._unsent.append(packed)
        if self._sending is None:
            self._sending = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        with contextlib.suppress(ray.exceptions.RayError):  # `receive` reports it
            while batch := self._unsent:
                self._unsent = []
                await self._exchange.put.remote(self._line, self._sends, batch)
        self._sending = None

    async def flush(self) -> None:
        if self._sending:
            await self._sending

    async def receive(self) -> bytes | None:
        """None once the line is closed."""
        if not self._unread:
            with contextlib.suppress(ray.exceptions.RayError):
                self._unread += await self._exchange.take.remote(self._line, self._receives) or ()
        return self._unread.popleft() if self._unread else None


def greet() -> dict[str, str]:
    importlib.import_module("openai.resources.chat")  # warms the worker for its first run
    return introduce()


def serve(exchange: Any, line: int) -> None:
    """Say who we are. Nothing of the project is sent until home has accepted that."""
    mailbox = Mailbox(exchange, line, UP)

    def send(*message: object) -> None:
        mailbox.send(pickle.dumps(message))

    async def receive() -> Message:
        packed = await mailbox.receive()
        return tuple(pickle.loads(packed)) if packed else ("stop",)

    async def main() -> None:
        send(ray.get_runtime_context().get_node_id(), introduce())
        with _without_rays_variables():
            await visit(send, receive)
        await mailbox.flush()

    asyncio.run(main())


@contextlib.contextmanager
def _without_rays_variables() -> Iterator[None]:
    """With these, a project whose tests start Ray would join the cluster."""
    names = [n for n in os.environ if n.startswith("RAY_") and n != "RAY_AUTH_TOKEN"]  # a key
    names += ["PYTHONBREAKPOINT"] * ("PYTHONBREAKPOINT" in os.environ)  # Ray's waits for ever
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
