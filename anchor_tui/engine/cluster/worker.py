"""A node's side of a run: the usual loop in a mirror. Its journal and slots are forwarded."""

import asyncio
import contextlib
import itertools
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from anchor_tui.engine.cluster.channel import ChannelMessage
from anchor_tui.engine.cluster.coordinator import CHUNK_BYTES
from anchor_tui.engine.cluster.mirror import Mirror, SourceRepository, write_bundle
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.executors.routing import FleetRouter, Router
from anchor_tui.engine.files import make_folder, read_bytes, remove_file
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.readings import Switch
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.fleet.slots import Slot
from anchor_tui.engine.git.pool import pool_folder, remove_old_pool
from anchor_tui.engine.git.repository import safe_name
from anchor_tui.engine.journal.events import Event
from anchor_tui.engine.journal.heartbeat import Heartbeat
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.locks import locked_when_free
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.loop import run_loop
from anchor_tui.engine.runs.spec import RunHost, RunResult, RunSpec

_FLUSH_SECONDS = 0.25  # each batch of tokens costs the operator's host two Ray calls
_LARGEST_COMMIT = 1 << 30  # bytes, packed

Send = Callable[..., None]  # takes a message's parts


async def serve_run(send: Send, receive: Callable[[], Awaitable[ChannelMessage]]) -> None:
    """Carry out one run on this node. `receive` returns `stop` once the coordinator has gone."""
    kind, *order = await receive()
    if kind != "order":
        return
    calls = _CoordinatorCalls(send)
    worker = _Worker(send, calls, *order)
    working = asyncio.create_task(worker.work())

    async def listen() -> None:
        while (message := await receive())[0] == "answer":
            calls.hear(*message[1:])
        working.cancel()

    listening = asyncio.create_task(listen())
    await asyncio.wait([working])
    listening.cancel()
    error = "stopped" if working.cancelled() else working.exception()
    worker.report(explain(error) if isinstance(error, BaseException) else error or "")


class _CoordinatorCalls:
    """Calls from the node to the coordinator. This is also the run's `Slots`."""

    def __init__(self, send: Send) -> None:
        self._send, self._tickets = send, itertools.count()
        self._open: dict[int, asyncio.Future[Any]] = {}

    def hear(self, ticket: int, answer: object, error: AnchorError | None) -> None:
        if (future := self._open.get(ticket)) and not future.done():
            future.set_exception(error) if error else future.set_result(answer)

    async def ask(self, name: str, *given: object) -> Any:
        with contextlib.ExitStack() as held:
            return await self._begin(held, name, *given)

    async def take(self, members: Sequence[Member], patience: float) -> Slot | None:
        with contextlib.ExitStack() as held:
            position = await self._begin(held, "take", members, patience)
            return None if position is None else Slot(position, held.pop_all())

    async def has_free(self, members: Sequence[Member]) -> bool:
        return bool(await self.ask("has_free", members))

    async def switches(self, endpoints: Sequence[Endpoint]) -> list[Switch]:
        return list(await self.ask("switches", endpoints))

    def _begin(self, held: contextlib.ExitStack, name: str, *given: object) -> asyncio.Future[Any]:
        ticket = next(self._tickets)
        self._send("call", ticket, name, *given)
        held.callback(self._send, "done", ticket)
        held.callback(self._open.pop, ticket)
        return self._open.setdefault(ticket, asyncio.Future())


class _ForwardingJournal(Journal):
    """Sends events to the coordinator.

    Files are also kept here, since an agent reads its task from one.
    """

    send: Send

    def keep(self, name: str, text: str) -> str:
        self.send("keep", name, self.secrets.hide(text))
        return super().keep(name, text)


class _Worker:
    def __init__(
        self,
        send: Send,
        calls: _CoordinatorCalls,
        spec: RunSpec,
        source: SourceRepository,
        router: Router,
        result: RunResult,
    ) -> None:
        self._send, self._calls, self._mirror = send, calls, Mirror(source)
        project = Project(self._mirror.root)
        if isinstance(router, FleetRouter):
            dispatcher = Dispatcher(calls, spec.secrets)
            router = replace(router, dispatcher=dispatcher, project_root=project.root)
        self._spec, self._router, self._result = (
            replace(spec, branch_tip=spec.start),
            router,
            result,
        )
        pool = pool_folder(project, None)  # The setting names a folder on the operator's host.
        self._host = RunHost(project, self._mirror.repo, pool, identity=source.identity)
        self._journal = _ForwardingJournal(project, spec.run_id, self._on_event, spec.secrets)
        self._journal.send = send
        self._heartbeat = Heartbeat(partial(send, "beat"), spec.settings.stall_after)
        self._delivered = spec.start  # the newest commit that the coordinator has

    async def work(self) -> None:
        mirror, spec, journal = self._mirror, self._spec, self._journal
        async with contextlib.AsyncExitStack() as held:
            for task in (self._heartbeat.run(), journal.keep_flushing(_FLUSH_SECONDS)):
                held.callback(asyncio.create_task(task).cancel)
            # An earlier try of this run may still be shutting down on this node.
            branch_lock = self._host.project.path("var/branches", safe_name(spec.branch))
            await held.enter_async_context(self._holding(branch_lock))
            make_folder(journal.path(""))
            held.callback(shutil.rmtree, journal.path(""), ignore_errors=True)
            held.callback(journal.flush)
            async with self._holding(mirror.lock):
                mirror.make_ready()
                remove_old_pool(self._host.project, mirror.repo)
                spec.secrets.add_project(mirror.root)
                if not mirror.has(spec.start):
                    await self._fetch(spec.start)
            mirror.set_branch(spec.branch, spec.start)
            held.callback(mirror.drop_branch, spec.branch)
            await run_loop(
                spec,
                self._host,
                self._router,
                journal,
                self._result,
                self._send_ledger_row,
                self._send_commit,
                partial(self._calls.ask, "steering"),
            )

    def report(self, error: str) -> None:
        self._send("ended", *self._journal.secrets.hide_in((self._result, error)))

    def _holding(self, lock: str) -> contextlib.AbstractAsyncContextManager[None]:
        return locked_when_free(lock, partial(self._send, "beat"))

    async def _fetch(self, commit: str) -> None:
        path, known, is_whole = self._journal.path("in.bundle"), self._mirror.known(), False
        with await asyncio.to_thread(open, path, "wb") as file:
            while not is_whole:
                chunk = await self._calls.ask("bundle", known, file.tell())
                is_whole = file.write(chunk) < CHUNK_BYTES
        await asyncio.to_thread(self._mirror.take_in, path, commit)
        remove_file(path)

    async def _send_commit(self, commit: str) -> str:
        path = self._journal.path("out.bundle")
        write_bundle(self._mirror.repo, path, commit, [self._delivered])
        result = self._journal.secrets.hide_in(self._result)
        bundle = read_bytes(path, _LARGEST_COMMIT)
        if signed := await self._calls.ask("deliver", commit, bundle, result):
            commit = self._mirror.write_commit(signed)
            self._mirror.set_branch(self._spec.branch, commit)
        self._delivered = commit
        return commit

    def _send_ledger_row(self, task: str, row: object) -> None:
        self._send("outcome", task, row)

    def _on_event(self, event: Event) -> None:
        self._heartbeat.observe(event)
        self._send("event", event)
