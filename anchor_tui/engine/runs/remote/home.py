"""The operator's side of a run on a node: it sends the work out and takes in what comes back."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.slots import Holder
from anchor_tui.engine.git.bundles import read_bundle, write_bundle
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.mirror import describe_original
from anchor_tui.engine.git.tree import NO_HOOKS, branch_moved
from anchor_tui.engine.runs.job import Progress
from anchor_tui.engine.runs.record.journal import Event, Journal, own_fields
from anchor_tui.engine.runs.remote.line import Line, Message
from anchor_tui.engine.runs.remote.wants import wants_of
from anchor_tui.engine.runs.work.crew import Fleet
from anchor_tui.engine.runs.work.task import OnOutcome
from anchor_tui.engine.runs.work.workplace import Assignment, Site

CHUNK_BYTES = 8 << 20
_MOST_LOSSES = 3  # in a row, with no commit between them
_GRACE_SECONDS = 3
_GONE = "lost the connection to the cluster"


class Home:
    def __init__(
        self,
        site: Site,
        work: Assignment,
        journal: Journal,
        on_outcome: OnOutcome,
        on_life: Callable[[], None],
    ) -> None:
        self._site, self._work, self._journal = site, work, journal
        self._on_outcome, self._on_life = on_outcome, on_life
        self._holder = Holder(site.run_id, site.project.root)
        self._node, self._losses = "", 0

    async def send_away(self, socket: str) -> None:
        """Each try has a line of its own. Nothing is read from a lost node's, however late."""
        # While a line is open the cluster stays connected, even after the supervisor has gone.
        with contextlib.closing(await _dial(socket)):
            while True:
                with contextlib.closing(await _dial(socket)) as line:
                    if (loss := await self._try(line)) is None:
                        return
                self._journal.record("node-lost", node=self._node, cause=loss)
                self._node, self._losses = "", self._losses + 1
                if self._losses == _MOST_LOSSES:
                    raise AnchorError(f"lost {_MOST_LOSSES} nodes in a row; the last: {loss}")

    async def _try(self, line: Line) -> str | None:
        """How the node was lost, if it was."""
        crew = self._work.crew
        endpoints = crew.registry.endpoints if isinstance(crew, Fleet) else None
        line.send("place", wants_of(self._work.job.settings, endpoints))
        with tempfile.TemporaryDirectory(dir=self._journal.path("")) as self._folder:
            listening = asyncio.create_task(self._listen(line))
            try:
                return await asyncio.shield(listening)
            finally:
                if self._node and not listening.done():  # so that its unfinished diff comes home
                    line.send("stop")
                    await asyncio.wait([listening], timeout=_GRACE_SECONDS)
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)

    async def _listen(self, line: Line) -> str | None:
        calls: dict[int, asyncio.Task[None]] = {}
        try:
            while message := await line.receive():
                self._on_life()
                match message:
                    case ("placed", node):
                        self._node = node
                        self._journal.record("placed", node=node, queued=False)
                        original = describe_original(self._site.repo)
                        line.send("order", self._site.run_id, original, self._work)
                    case ("call", ticket, name, *given):
                        calls[ticket] = asyncio.create_task(self._answer(line, ticket, name, given))
                    case ("done", ticket):
                        calls.pop(ticket).cancel()
                    case ("lost", cause):
                        return str(cause)
                    case ("ended", progress, error):
                        self._end(progress, error)
                        return None
                    case _:
                        self._note(message)
            raise AnchorError(_GONE)
        finally:
            for call in calls.values():
                call.cancel()
            await asyncio.gather(*calls.values(), return_exceptions=True)

    def _note(self, message: Message) -> None:
        match message:
            case ("event", event):
                self._record(event)
            case ("keep", name, text):
                self._journal.keep(os.path.basename(name), text)
            case ("outcome", task, row):
                self._on_outcome(task, row)
            case ("waiting",):
                self._journal.record("queued", node="", queued=True)

    def _record(self, event: Event) -> None:
        self._journal.record(event["event"], **own_fields(event))  # by our clock, not the node's

    def _end(self, progress: Progress | None, error: str) -> None:
        # After an error it may name a commit that never came home.
        if progress and progress.commit in (self._work.job.start, None):
            self._adopt(progress)
        if error:
            raise AnchorError(f"on node {self._node}: {error}" if self._node else error)

    def _adopt(self, progress: Progress) -> None:
        for field in fields(Progress):
            setattr(self._work.progress, field.name, getattr(progress, field.name))

    async def _answer(self, line: Line, ticket: int, name: str, given: list[Any]) -> None:
        """Whatever the call takes stays held until the node is done with it, or is lost."""
        with contextlib.ExitStack() as held:
            services: dict[str, Callable[..., Awaitable[object]]] = {
                "take": lambda *wanted: self._take(held, *wanted),
                "has_free": self._holder.has_free,
                "bundle": self._bundle,
                "deliver": self._deliver,
            }
            try:
                line.send("answer", ticket, await services[name](*given), "")
            except Exception as error:
                line.send("answer", ticket, None, explain(error))
            await asyncio.Future()

    async def _take(
        self, held: contextlib.ExitStack, endpoints: Sequence[Endpoint], patience: float
    ) -> int | None:
        if slot := await self._holder.take(endpoints, patience):
            held.enter_context(slot.held)
        return slot.position if slot else None

    async def _bundle(self, known: list[str], offset: int) -> bytes:
        path = os.path.join(self._folder, "out.bundle")
        if not offset:
            repo, start = self._site.repo, self._work.job.start
            await asyncio.to_thread(write_bundle, repo, path, start, known)
        return _chunk(path, offset)

    async def _deliver(self, commit: str, bundle: bytes, progress: Progress) -> None:
        """With no pause between its parts, so a node is lost wholly before it or after it."""
        repo, job = self._site.repo, self._work.job
        read_bundle(repo, _saved(os.path.join(self._folder, "in.bundle"), bundle))
        move = (f"refs/heads/{job.branch}", commit, job.branch_tip or "")
        try:
            git(repo.top, "update-ref", "-m", "anchor-tui", *move, config=NO_HOOKS)
        except GitError as error:
            raise branch_moved(job.branch, commit, error) from None
        self._work = replace(self._work, job=replace(job, start=commit, branch_tip=commit))
        self._adopt(progress)
        self._losses = 0


async def _dial(socket: str) -> Line:
    try:
        return await Line.open(socket)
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
