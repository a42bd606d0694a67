"""The operator's side of a run on a node: send the work out, and record what comes back."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import fields, replace
from typing import Any
from urllib.parse import urlsplit

from anchor_tui.engine.cluster.channel import Channel, ChannelMessage
from anchor_tui.engine.cluster.mirror import describe_source, read_bundle, write_bundle
from anchor_tui.engine.cluster.nodes import GB, Resources
from anchor_tui.engine.config import Settings
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.executors.routing import FleetRouter, Router
from anchor_tui.engine.executors.steering import GetSteering
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.known import THIS_HOST
from anchor_tui.engine.fleet.messages import BudgetSpent
from anchor_tui.engine.fleet.registry import Endpoint, Member, is_loopback
from anchor_tui.engine.fleet.slots import Holder, Slots
from anchor_tui.engine.git.command import NO_HOOKS, GitError, git
from anchor_tui.engine.git.signing import copy_commit
from anchor_tui.engine.git.worktree import branch_moved, missing_identity
from anchor_tui.engine.journal.events import NodeLost, Placed, Queued
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.runs.spec import RunHost, RunResult, RunSpec
from anchor_tui.engine.runs.step import OnLedgerRow

CHUNK_BYTES = 8 << 20
_MOST_LOSSES = 3  # nodes lost in a row, with no commit in between
_GRACE_SECONDS = 3
_GONE = "lost the connection to the cluster"


class Coordinator:
    def __init__(
        self,
        spec: RunSpec,
        host: RunHost,
        router: Router,
        journal: Journal,
        result: RunResult,
        on_ledger_row: OnLedgerRow,
        get_steering: GetSteering,
    ) -> None:
        self._get_steering = get_steering
        self._spec, self._repo, self._router = spec, host.repo, router
        self._journal, self._result, self._on_ledger_row = journal, result, on_ledger_row
        self._slots: Slots = Holder(spec.run_id, host.project.root)
        if isinstance(router, FleetRouter):  # The slots and the budgets stay on this host.
            self._router = replace(router, dispatcher=Dispatcher(self._slots, spec.secrets))
            self._slots = router.dispatcher.slots
        self._node, self._losses, self._signs = "", 0, host.signs

    async def run(self, socket: str) -> None:
        """Each try has a channel of its own. Nothing is read from a lost node's, however late."""
        # While a channel is open the cluster stays connected, even after the supervisor has gone.
        with contextlib.closing(await _connect(socket)):
            while True:
                with contextlib.closing(await _connect(socket)) as channel:
                    if (loss := await self._try(channel)) is None:
                        return
                self._journal.record(NodeLost(self._node, cause=loss))
                self._node, self._losses = "", self._losses + 1
                if self._losses == _MOST_LOSSES:
                    raise AnchorError(f"lost {_MOST_LOSSES} nodes in a row; the last: {loss}")

    async def _try(self, channel: Channel) -> str | None:
        """Try the run on one node. If the node was lost, return how."""
        router = self._router
        endpoints = router.registry.endpoints if isinstance(router, FleetRouter) else None
        channel.send("place", resources_for(self._spec.settings, endpoints))
        with tempfile.TemporaryDirectory(dir=self._journal.path("")) as self._folder:
            listening = asyncio.create_task(self._listen(channel))
            try:
                return await asyncio.shield(listening)
            finally:
                # So that the node sends back its unfinished diff.
                if self._node and not listening.done():
                    channel.send("stop")
                    await asyncio.wait([listening], timeout=_GRACE_SECONDS)
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)

    async def _listen(self, channel: Channel) -> str | None:
        calls: dict[int, asyncio.Task[None]] = {}
        try:
            while message := await channel.receive():
                self._journal.touch()
                match message:
                    case ("placed", node):
                        self._node = node
                        self._journal.record(Placed(node))
                        source = describe_source(self._repo)
                        channel.send("order", self._spec, source, self._router, self._result)
                    case ("call", ticket, name, *given):
                        calls[ticket] = asyncio.create_task(
                            self._answer(channel, ticket, name, given)
                        )
                    case ("done", ticket):
                        calls.pop(ticket).cancel()
                    case ("lost", cause):
                        return str(cause)
                    case ("ended", result, error):
                        self._end(result, error)
                        return None
                    case _:
                        self._note(message)
            raise AnchorError(_GONE)
        finally:
            for call in calls.values():
                call.cancel()
            await asyncio.gather(*calls.values(), return_exceptions=True)

    def _note(self, message: ChannelMessage) -> None:
        match message:
            case ("event", event):
                self._journal.record(event)  # by this host's clock, not the node's
            case ("keep", name, text):
                self._journal.keep(os.path.basename(name), text)
            case ("outcome", task, row):
                self._on_ledger_row(task, row)
            case ("waiting",):
                self._journal.record(Queued())

    def _end(self, result: RunResult | None, error: str) -> None:
        # After an error the result may name a commit that the node never sent back.
        if result and result.commit in (self._spec.start, None):
            self._adopt(result)
        if error:
            raise AnchorError(f"on node {self._node}: {error}" if self._node else error)

    def _adopt(self, result: RunResult) -> None:
        for field in fields(RunResult):
            setattr(self._result, field.name, getattr(result, field.name))

    async def _answer(self, channel: Channel, ticket: int, name: str, given: list[Any]) -> None:
        """Answer a node's call.

        Any slot or lock that it takes is held until the node releases it or is lost.
        """
        with contextlib.ExitStack() as held:
            services: dict[str, Callable[..., Awaitable[object]]] = {
                "take": lambda *wanted: self._take(held, *wanted),
                "has_free": self._slots.has_free,
                "switches": self._slots.switches,
                "bundle": self._bundle,
                "deliver": self._deliver,
                "steering": self._get_steering,
            }
            try:
                channel.send("answer", ticket, await services[name](*given), None)
            except BudgetSpent as error:
                channel.send("answer", ticket, None, error)
            except Exception as error:
                channel.send("answer", ticket, None, AnchorError(explain(error)))
            await asyncio.Future()

    async def _take(
        self, held: contextlib.ExitStack, members: Sequence[Member], patience: float
    ) -> int | None:
        if slot := await self._slots.take(members, patience):
            held.enter_context(slot.held)
        return slot.position if slot else None

    async def _bundle(self, known: list[str], offset: int) -> bytes:
        path = os.path.join(self._folder, "out.bundle")
        if not offset:
            repo, start = self._repo, self._spec.start
            await asyncio.to_thread(write_bundle, repo, path, start, known)
        return _chunk(path, offset)

    async def _deliver(self, commit: str, bundle: bytes, result: RunResult) -> str | None:
        """Record a delivery. If a signed copy takes the commit's place, return that git object.

        Nothing is awaited in between, so that losing the node cannot leave it half done.
        """
        repo, spec = self._repo, self._spec
        read_bundle(repo, _saved(os.path.join(self._folder, "in.bundle"), bundle))
        if self._signs:
            tree, parent, identity = f"{commit}^{{tree}}", f"{commit}^", missing_identity(repo)
            commit = result.commit = copy_commit(repo, commit, tree, parent, identity, signed=True)
        move = (f"refs/heads/{spec.branch}", commit, spec.branch_tip or "")
        try:
            git(repo.top, "update-ref", "-m", "anchor-tui", *move, config=NO_HOOKS)
        except GitError as error:
            raise branch_moved(spec.branch, commit, error) from None
        self._spec = replace(spec, start=commit, branch_tip=commit)
        self._adopt(result)
        self._losses = 0
        return git(repo.top, "cat-file", "commit", commit) + "\n" if self._signs else None


async def _connect(socket: str) -> Channel:
    try:
        return await Channel.open(socket)
    except OSError:
        raise AnchorError(_GONE) from None


def _chunk(path: str, offset: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def _saved(path: str, data: bytes) -> str:
    with open(path, "wb") as file:
        file.write(data)
    return path


def resources_for(settings: Settings, endpoints: Iterable[Endpoint] | None) -> Resources:
    """Return the Ray resources that the run needs. `endpoints` is None for a replay."""
    amounts = {"CPU": 1.0, **dict(settings.ray_resources)}
    resources = {name: n * GB if name == "memory" else n for name, n in amounts.items() if n}
    if endpoints is None:
        return Resources(resources, "the recorded answers")
    for endpoint in endpoints:
        if is_loopback(url := endpoint.base_url) or urlsplit(url).hostname in THIS_HOST:
            where = f"{endpoint.name} at {urlsplit(url).netloc}"
            return Resources(resources, f"endpoint {where}; give the registry its network address")
    return Resources(resources)
