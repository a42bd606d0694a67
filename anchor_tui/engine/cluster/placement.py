"""Place a run on a node through Ray, and relay its messages. Importing this imports Ray."""

import asyncio
import collections
import contextlib
import importlib
import itertools
import os
import pickle
from collections import Counter
from collections.abc import Iterator
from typing import Any

import ray

from anchor_tui.engine.cluster.channel import Channel, ChannelMessage
from anchor_tui.engine.cluster.nodes import (
    SILENT,
    Node,
    Resources,
    introduce,
    judged,
    objection,
    why_nowhere,
)
from anchor_tui.engine.cluster.worker import serve_run
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.text import one_line

UP, DOWN = "from the node", "to the node"

_NODE_ID = "ray.io/node-id"
_GREETING_SECONDS = 15
_BEAT_SECONDS = 2
_GRACE_SECONDS = 10
_LOST = "was lost"


class MessageBroker:
    """Two queues of packed messages for each open channel. A closed one drops all messages."""

    def __init__(self) -> None:
        self._queues: dict[tuple[int, str], asyncio.Queue[list[bytes] | None]] = {}

    async def open(self, channel: int) -> None:
        self._queues |= {(channel, UP): asyncio.Queue(), (channel, DOWN): asyncio.Queue()}

    async def close(self, channel: int) -> None:
        for way in (UP, DOWN):
            self._queues.pop((channel, way)).put_nowait(None)

    async def put(self, channel: int, way: str, batch: list[bytes]) -> None:
        if queue := self._queues.get((channel, way)):
            queue.put_nowait(batch)

    async def take(self, channel: int, way: str) -> list[bytes] | None:
        queue = self._queues.get((channel, way))
        return await queue.get() if queue else None


class Mailbox:
    """One end of a channel. One batch is under way at a time, since Ray may reorder calls."""

    def __init__(self, broker: Any, channel: int, sends: str) -> None:
        self._broker, self._channel = broker, channel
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
                await self._broker.put.remote(self._channel, self._sends, batch)
        self._sending = None

    async def flush(self) -> None:
        if self._sending:
            await self._sending

    async def receive(self) -> bytes | None:
        """None once the channel is closed."""
        if not self._unread:
            with contextlib.suppress(ray.exceptions.RayError):
                self._unread += await self._broker.take.remote(self._channel, self._receives) or ()
        return self._unread.popleft() if self._unread else None


def greet() -> dict[str, str]:
    # Import early, so that the worker's first run starts quickly.
    importlib.import_module("openai.resources.chat")
    return introduce()


def serve(broker: Any, channel: int) -> None:
    """Say who we are. Nothing of the project is sent until coordinator has accepted that."""
    mailbox = Mailbox(broker, channel, UP)

    def send(*message: object) -> None:
        mailbox.send(pickle.dumps(message))

    async def receive() -> ChannelMessage:
        packed = await mailbox.receive()
        return tuple(pickle.loads(packed)) if packed else ("stop",)

    async def main() -> None:
        send(ray.get_runtime_context().get_node_id(), introduce())
        with _without_rays_variables():
            await serve_run(send, receive)
        await mailbox.flush()

    asyncio.run(main())


@contextlib.contextmanager
def _without_rays_variables() -> Iterator[None]:
    """Remove Ray's variables. With them, a project whose tests start Ray would join our cluster."""
    names = [n for n in os.environ if n.startswith("RAY_") and n != "RAY_AUTH_TOKEN"]  # a key
    if "PYTHONBREAKPOINT" in os.environ:
        names.append("PYTHONBREAKPOINT")  # Ray's waits for ever
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


_greet: Any = ray.remote(num_cpus=0, max_retries=0)(greet)
# By default Ray ends a worker after each task that has a GPU. Only our child processes use the GPU,
# so keep the worker.
_serve: Any = ray.remote(max_calls=0, max_retries=0, scheduling_strategy="SPREAD")(serve)
_broker: Any = ray.remote(MessageBroker)


class Cluster:
    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._greetings: dict[str, asyncio.Task[None]] = {}
        self._runs: Counter[str] = Counter()
        self._channels = itertools.count()
        self._here = ray.get_runtime_context().get_node_id()
        self._broker = _broker.options(
            num_cpus=0, max_concurrency=1_000_000, label_selector={_NODE_ID: self._here}
        ).remote()

    @classmethod
    async def open(cls) -> "Cluster":
        cluster = cls()
        await cluster._notice_changes()
        await asyncio.wait(cluster._greetings.values(), timeout=_GREETING_SECONDS)
        if (own := cluster._nodes[cluster._here]).fault:
            raise AnchorError(f"this host's Ray node, {own.name}, {own.fault}")
        return cluster

    async def survey(self) -> list[Node]:
        """Raises once the broker has gone, since no run can be reached without it."""
        await self._notice_changes()
        try:
            await self._broker.put.remote(-1, UP, [])
        except ray.exceptions.RayError:
            raise AnchorError("this host's Ray node has stopped") from None
        return [node._replace(runs=self._runs[node.id]) for node in self._nodes.values()]

    async def _notice_changes(self) -> None:
        alive = {row["NodeID"]: row for row in await asyncio.to_thread(ray.nodes) if row["Alive"]}
        for id in self._nodes.keys() - alive.keys():
            self._nodes[id] = self._nodes[id]._replace(fault=_LOST)
        for id, row in alive.items():
            if id not in self._nodes:
                self._add(id, row)

    def _add(self, id: str, row: dict[str, Any]) -> None:
        address = row["NodeManagerAddress"]
        name = row["NodeManagerHostname"] if row["NodeName"] == address else row["NodeName"]
        for namesake in [node for node in self._nodes.values() if node.name == name]:
            if namesake.fault == _LOST:
                del self._nodes[namesake.id]
            else:
                name = f"{name}-{id[:4]}"
        self._nodes[id] = Node(id, one_line(name), address, row["Resources"], SILENT)
        self._greetings[id] = asyncio.create_task(self._meet(id))

    async def _meet(self, id: str) -> None:
        try:
            self._judge(id, await _greet.options(label_selector={_NODE_ID: id}).remote())
        except ray.exceptions.RayError as error:
            if id in self._nodes:
                remedy = "install it beside Ray there, then restart `up`"
                fault = f"cannot load anchor-tui ({_last_line(error)}); {remedy}"
                self._nodes[id] = self._nodes[id]._replace(fault=fault)

    def _judge(self, id: str, introduction: dict[str, str]) -> None:
        if id in self._nodes:
            self._nodes[id] = judged(self._nodes[id], introduction)

    async def put_through(self, coordinator: Channel, needed: Resources) -> None:
        """Returns when coordinator hangs up."""
        mailboxes: list[Mailbox] = []
        serving = asyncio.create_task(self._serve(coordinator, needed, mailboxes))
        while packed := await coordinator.receive_packed():
            mailboxes[-1].send(packed)
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)

    async def _serve(
        self, coordinator: Channel, needed: Resources, mailboxes: list[Mailbox]
    ) -> None:
        try:
            while True:
                self._require_a_node(needed)
                async with contextlib.AsyncExitStack() as held:
                    mailbox, task = await self._submit(held, needed)
                    mailboxes.append(mailbox)
                    if await self._relay(coordinator, needed, mailbox, task):
                        return
        except ray.exceptions.RayError as error:
            coordinator.send("lost", _how_lost(error))
        except Exception as error:
            coordinator.send("ended", None, explain(error))

    def _require_a_node(self, needed: Resources) -> None:
        if cause := why_nowhere(list(self._nodes.values()), needed):
            raise AnchorError(cause)

    def _unfit(self, needed: Resources) -> list[str]:
        """Return the nodes that cannot take the run.

        Excluding these, instead of listing the suitable nodes, lets an autoscaler add a node for a
        waiting run.
        """
        return [node.id for node in self._nodes.values() if objection(node, needed)]

    async def _submit(
        self, held: contextlib.AsyncExitStack, needed: Resources
    ) -> tuple[Mailbox, asyncio.Future[None]]:
        channel, amounts = next(self._channels), dict(needed.resources)
        await self._broker.open.remote(channel)
        held.callback(self._broker.close.remote, channel)
        unfit = self._unfit(needed)
        reference = _serve.options(
            num_cpus=amounts.pop("CPU", 0),
            num_gpus=amounts.pop("GPU", 0),
            memory=int(amounts.pop("memory", 0)) or None,
            resources=amounts,
            label_selector={_NODE_ID: f"!in({','.join(unfit)})"} if unfit else None,
        ).remote(self._broker, channel)
        task = asyncio.ensure_future(reference)
        held.callback(_dismiss, reference, task)
        return Mailbox(self._broker, channel, DOWN), task

    async def _relay(
        self, coordinator: Channel, needed: Resources, mailbox: Mailbox, task: asyncio.Future[None]
    ) -> bool:
        """Pass messages between the run and its coordinator.

        Return False if the run must be submitted again. Raise RayError if its node is lost.
        """
        first, unfit = asyncio.create_task(mailbox.receive()), self._unfit(needed)
        for turn in itertools.count():
            if await _outlives(first, task, _BEAT_SECONDS):
                break
            if self._unfit(needed) != unfit:  # Ray may have queued it on a node that is now lost
                return False
            coordinator.send("beat" if turn else "waiting")
        id, introduction = pickle.loads(first.result() or _no_broker())
        if id not in self._nodes:
            await self._notice_changes()
        self._judge(id, introduction)
        if objection(self._nodes[id], needed):
            return False
        coordinator.send("placed", self._nodes[id].name)
        self._runs[id] += 1
        forwarding = asyncio.create_task(_forward(mailbox, coordinator))
        try:
            while not await _outlives(forwarding, task, _BEAT_SECONDS):
                # Ray fails a task only when its connection breaks, which does not happen if a node
                # just goes silent.
                if id not in self._nodes or self._nodes[id].fault == _LOST:
                    raise ray.exceptions.NodeDiedError(_LOST)
            await forwarding
        finally:
            forwarding.cancel()
            self._runs[id] -= 1
        return True


async def _forward(mailbox: Mailbox, coordinator: Channel) -> None:
    while packed := await mailbox.receive():
        coordinator.send_packed(packed)
    coordinator.close()


async def _outlives(reading: asyncio.Task[Any], task: asyncio.Future[None], seconds: float) -> bool:
    """Wait for the reader, and return whether it ended in time. Raise if the task fails first."""
    await asyncio.wait([reading, task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    if task.done() and (error := task.exception()):
        reading.cancel()
        raise error
    return reading.done()


def _no_broker() -> bytes:
    raise AnchorError("this host's Ray node has stopped")


def _dismiss(reference: Any, task: asyncio.Future[None]) -> None:
    """A task ends by itself when its channel closes, unless it is still queued, or frozen."""

    def kill() -> None:
        if not task.done():
            ray.cancel(reference, force=True)

    task.add_done_callback(lambda _: task.cancelled() or task.exception())  # nobody is left to tell
    asyncio.get_running_loop().call_later(_GRACE_SECONDS, kill)


def _how_lost(error: Exception) -> str:
    if isinstance(error, ray.exceptions.NodeDiedError):
        return "it has left the cluster"
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "it ran short of memory, and Ray ended the run"
    is_crash = isinstance(error, ray.exceptions.WorkerCrashedError)
    return "its worker process died" if is_crash else _last_line(error)


def _last_line(error: Exception) -> str:
    return one_line(str(error).strip().rpartition("\n")[2])[:200]
