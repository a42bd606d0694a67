"""Getting a run onto a node that can take it, and relaying between the two. Ray picks the node."""

import asyncio
import contextlib
import itertools
import pickle
from collections import Counter
from typing import Any

import ray

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.runs.remote.line import Line
from anchor_tui.engine.runs.remote.wants import Wants
from anchor_tui.engine.supervisor.cluster import tasks
from anchor_tui.engine.supervisor.cluster.nodes import SILENT, Node, judged, objection, why_nowhere
from anchor_tui.engine.supervisor.cluster.tasks import DOWN, UP, Mailbox
from anchor_tui.engine.text import one_line

_NODE_ID = "ray.io/node-id"
_GREETING_SECONDS = 15
_BEAT_SECONDS = 2
_GRACE_SECONDS = 10
_LOST = "was lost"

_greet: Any = ray.remote(num_cpus=0, max_retries=0)(tasks.greet)
# Ray would end a worker after each task with a GPU. Only our child processes use one.
_serve: Any = ray.remote(max_calls=0, max_retries=0, scheduling_strategy="SPREAD")(tasks.serve)
_exchange: Any = ray.remote(tasks.Exchange)


class Cluster:
    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._greetings: dict[str, asyncio.Task[None]] = {}
        self._runs: Counter[str] = Counter()
        self._lines = itertools.count()
        self._here = ray.get_runtime_context().get_node_id()
        self._exchange = _exchange.options(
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
        """Raises once the exchange has gone, since no run can be reached without it."""
        await self._notice_changes()
        try:
            await self._exchange.put.remote(-1, UP, [])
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

    async def put_through(self, home: Line, wants: Wants) -> None:
        """Returns when home hangs up."""
        mailboxes: list[Mailbox] = []
        serving = asyncio.create_task(self._serve(home, wants, mailboxes))
        while packed := await home.receive_packed():
            mailboxes[-1].send(packed)
        serving.cancel()
        await asyncio.gather(serving, return_exceptions=True)

    async def _serve(self, home: Line, wants: Wants, mailboxes: list[Mailbox]) -> None:
        try:
            while True:
                self._require_a_node(wants)
                async with contextlib.AsyncExitStack() as held:
                    mailbox, task = await self._submit(held, wants)
                    mailboxes.append(mailbox)
                    if await self._relay(home, wants, mailbox, task):
                        return
        except ray.exceptions.RayError as error:
            home.send("lost", _how_lost(error))
        except Exception as error:
            home.send("ended", None, explain(error))

    def _require_a_node(self, wants: Wants) -> None:
        if cause := why_nowhere(list(self._nodes.values()), wants):
            raise AnchorError(cause)

    def _unfit(self, wants: Wants) -> list[str]:
        """Naming these, rather than the fit, lets a waiting run have an autoscaler add a node."""
        return [node.id for node in self._nodes.values() if objection(node, wants)]

    async def _submit(
        self, held: contextlib.AsyncExitStack, wants: Wants
    ) -> tuple[Mailbox, asyncio.Future[None]]:
        line, amounts = next(self._lines), dict(wants.resources)
        await self._exchange.open.remote(line)
        held.callback(self._exchange.close.remote, line)
        unfit = self._unfit(wants)
        reference = _serve.options(
            num_cpus=amounts.pop("CPU", 0),
            num_gpus=amounts.pop("GPU", 0),
            memory=int(amounts.pop("memory", 0)) or None,
            resources=amounts,
            label_selector={_NODE_ID: f"!in({','.join(unfit)})"} if unfit else None,
        ).remote(self._exchange, line)
        task = asyncio.ensure_future(reference)
        held.callback(_dismiss, reference, task)
        return Mailbox(self._exchange, line, DOWN), task

    async def _relay(
        self, home: Line, wants: Wants, mailbox: Mailbox, task: asyncio.Future[None]
    ) -> bool:
        """False if the run must be submitted again. Raises RayError if its node is lost."""
        first, unfit = asyncio.create_task(mailbox.receive()), self._unfit(wants)
        for turn in itertools.count():
            if await _outlives(first, task, _BEAT_SECONDS):
                break
            if self._unfit(wants) != unfit:  # Ray may have queued it on a node that is now lost
                return False
            home.send("beat" if turn else "waiting")
        id, introduction = pickle.loads(first.result() or _no_exchange())
        if id not in self._nodes:
            await self._notice_changes()
        self._judge(id, introduction)
        if objection(self._nodes[id], wants):
            return False
        home.send("placed", self._nodes[id].name)
        self._runs[id] += 1
        forwarding = asyncio.create_task(_forward(mailbox, home))
        try:
            while not await _outlives(forwarding, task, _BEAT_SECONDS):
                # Ray fails a task only when its connection breaks, and a silent node breaks none.
                if id not in self._nodes or self._nodes[id].fault == _LOST:
                    raise ray.exceptions.NodeDiedError(_LOST)
            await forwarding
        finally:
            forwarding.cancel()
            self._runs[id] -= 1
        return True


async def _forward(mailbox: Mailbox, home: Line) -> None:
    while packed := await mailbox.receive():
        home.send_packed(packed)
    home.close()


async def _outlives(reading: asyncio.Task[Any], task: asyncio.Future[None], seconds: float) -> bool:
    """Whether the reading has ended by then. Raises if the task fails first."""
    await asyncio.wait([reading, task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    if task.done() and (error := task.exception()):
        reading.cancel()
        raise error
    return reading.done()


def _no_exchange() -> bytes:
    raise AnchorError("this host's Ray node has stopped")


def _dismiss(reference: Any, task: asyncio.Future[None]) -> None:
    """A task ends by itself when its line closes, unless it is still queued, or frozen."""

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
