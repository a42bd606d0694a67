"""A node's side of a run: the usual loop, in a mirror, with home behind its journal and slots."""

import asyncio
import contextlib
import itertools
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.files import make_folder, read_bytes, remove_file
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.slots import Slot
from anchor_tui.engine.git.bundles import write_bundle
from anchor_tui.engine.git.mirror import Mirror, Original
from anchor_tui.engine.git.pool import pool_folder, remove_old_pool
from anchor_tui.engine.git.repository import safe_name
from anchor_tui.engine.locks import locked_when_free
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.record.journal import Event, Journal
from anchor_tui.engine.runs.record.pulse import Pulse
from anchor_tui.engine.runs.remote.home import CHUNK_BYTES
from anchor_tui.engine.runs.remote.line import Message
from anchor_tui.engine.runs.work.crew import Fleet
from anchor_tui.engine.runs.work.workplace import Assignment, Site, carry_out

_FLUSH_SECONDS = 0.25  # each batch of tokens costs the operator's host two calls of Ray's
_LARGEST_COMMIT = 1 << 30  # bytes, packed

Send = Callable[..., None]  # takes a message's parts


async def visit(send: Send, receive: Callable[[], Awaitable[Message]]) -> None:
    """Do one order. `receive` gives `stop` once nobody is listening."""
    kind, *order = await receive()
    if kind != "order":
        return
    calls = _Calls(send)
    visitor = _Visitor(send, calls, *order)
    working = asyncio.create_task(visitor.work())

    async def listen() -> None:
        while (message := await receive())[0] == "answer":
            calls.hear(*message[1:])
        working.cancel()

    listening = asyncio.create_task(listen())
    await asyncio.wait([working])
    listening.cancel()
    error = "stopped" if working.cancelled() else working.exception()
    visitor.report(explain(error) if isinstance(error, BaseException) else error or "")


class _Calls:
    """Questions to home. These are also the run's `Slots`."""

    def __init__(self, send: Send) -> None:
        self._send, self._tickets = send, itertools.count()
        self._open: dict[int, asyncio.Future[Any]] = {}

    def hear(self, ticket: int, answer: object, error: str) -> None:
        if (future := self._open.get(ticket)) and not future.done():
            future.set_exception(AnchorError(error)) if error else future.set_result(answer)

    async def ask(self, name: str, *given: object) -> Any:
        with contextlib.ExitStack() as held:
            return await self._begin(held, name, *given)

    async def take(self, endpoints: Sequence[Endpoint], patience: float) -> Slot | None:
        with contextlib.ExitStack() as held:
            position = await self._begin(held, "take", endpoints, patience)
            return None if position is None else Slot(position, held.pop_all())

    async def has_free(self, endpoints: Sequence[Endpoint]) -> bool:
        return bool(await self.ask("has_free", endpoints))

    def _begin(self, held: contextlib.ExitStack, name: str, *given: object) -> asyncio.Future[Any]:
        ticket = next(self._tickets)
        self._send("call", ticket, name, *given)
        held.callback(self._send, "done", ticket)
        held.callback(self._open.pop, ticket)
        return self._open.setdefault(ticket, asyncio.Future())


class _Forwarded(Journal):
    """Files are kept here too, since an agent reads its task from one."""

    send: Send

    def keep(self, name: str, text: str) -> str:
        self.send("keep", name, self.secrets.hide(text))
        return super().keep(name, text)


class _Visitor:
    def __init__(
        self, send: Send, calls: _Calls, run_id: str, original: Original, work: Assignment
    ) -> None:
        self._send, self._calls, self._mirror = send, calls, Mirror(original)
        project, job, crew = Project(self._mirror.root), work.job, work.crew
        if isinstance(crew, Fleet):
            crew = replace(
                crew, dispatcher=Dispatcher(calls, job.secrets), project_root=project.root
            )
        self._work = replace(work, job=replace(job, branch_tip=job.start), crew=crew)
        pool = pool_folder(project, None)  # The setting names a folder on the operator's host.
        self._site = Site(project, self._mirror.repo, pool, run_id, identity=original.identity)
        self._journal = _Forwarded(project, run_id, self._hear, job.secrets)
        self._journal.send = send
        self._pulse = Pulse(partial(send, "beat"), job.settings.stall_after)
        self._at_home = job.start

    async def work(self) -> None:
        mirror, job, journal = self._mirror, self._work.job, self._journal
        async with contextlib.AsyncExitStack() as held:
            for chore in (self._pulse.beat(), journal.keep_flushing(_FLUSH_SECONDS)):
                held.callback(asyncio.create_task(chore).cancel)
            # An earlier try of this run may still be winding down here.
            branch_lock = self._site.project.path("var/branches", safe_name(job.branch))
            await held.enter_async_context(self._holding(branch_lock))
            make_folder(journal.path(""))
            held.callback(shutil.rmtree, journal.path(""), ignore_errors=True)
            held.callback(journal.flush)
            async with self._holding(mirror.lock):
                mirror.make_ready()
                remove_old_pool(self._site.project, mirror.repo)
                job.secrets.add_project(mirror.root)
                if not mirror.has(job.start):
                    await self._fetch(job.start)
            mirror.set_branch(job.branch, job.start)
            held.callback(mirror.drop_branch, job.branch)
            await carry_out(self._site, self._work, journal, self._outcome, self._send_home)

    def report(self, error: str) -> None:
        self._send("ended", *self._journal.secrets.hide_in((self._work.progress, error)))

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

    async def _send_home(self, commit: str) -> None:
        path = self._journal.path("out.bundle")
        write_bundle(self._mirror.repo, path, commit, [self._at_home])
        progress = self._journal.secrets.hide_in(self._work.progress)
        await self._calls.ask("deliver", commit, read_bytes(path, _LARGEST_COMMIT), progress)
        self._at_home = commit

    def _outcome(self, task: str, row: object) -> None:
        self._send("outcome", task, row)

    def _hear(self, event: Event) -> None:
        self._pulse.hear(event)
        self._send("event", event)
