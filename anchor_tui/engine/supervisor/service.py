"""The supervisor's life: it wakes, has the scheduler result, says how it stands, and sleeps."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from anchor_tui.engine.cluster.connection import ClusterConnection
from anchor_tui.engine.errors import AnchorError, Exit, explain
from anchor_tui.engine.files import rotate_log
from anchor_tui.engine.fleet.consent import is_notify_allowed
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.needs import Need, NewNeeds, needs
from anchor_tui.engine.plans.triage import Checks, Triage
from anchor_tui.engine.plans.watch import changes
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.session import stop_on_signals
from anchor_tui.engine.supervisor import control
from anchor_tui.engine.supervisor.control import PAUSED, SupervisorStatus, UpOptions
from anchor_tui.engine.supervisor.forkserver import ForkServer
from anchor_tui.engine.supervisor.notify import notify
from anchor_tui.engine.supervisor.scheduler import PassResult, Scheduler
from anchor_tui.engine.supervisor.selection import Decision, Wait
from anchor_tui.engine.supervisor.timers.cron import log_file
from anchor_tui.engine.supervisor.watch_rules import follow_rules
from anchor_tui.engine.text import count, one_line

_RESCAN_SECONDS = 30
_CONTROL_SECONDS = 0.2
_RELOAD_SECONDS = 1


class Ending(NamedTuple):
    exit_code: Exit
    reason: str
    passed: int
    failed: int


def supervise(project: Project, options: UpOptions, say: Callable[[str], None]) -> Ending:
    """Start runs until stopped or, if the options say so, until idle.

    Runs that are under way continue.
    """

    def tell(text: str) -> None:
        # Ignore errors when writing the log, such as a closed pipe or a full disk.
        with contextlib.suppress(OSError):
            say(one_line(text))
        for log in (control.supervisor_file(project, "log"), log_file(project, "up")):
            rotate_log(log)

    async def main() -> Ending:
        service = _Service(project, options, tell)
        with (
            control.supervisor_lock(project),
            contextlib.closing(ForkServer(project)) as forkserver,
        ):
            return await service.run(forkserver)

    return asyncio.run(main())


class _Service:
    def __init__(self, project: Project, options: UpOptions, say: Callable[[str], None]) -> None:
        self._project, self._options, self._say = project, options, say
        self._stop, self._wake = stop_on_signals(), asyncio.Event()
        self._scheduler = Scheduler(project, options, say, self._wake)
        self._changed: set[str] | None = None
        self._loaded_at = time.monotonic()
        self._status = SupervisorStatus()
        self._new_needs = NewNeeds(needs(self._scheduler.snapshot))
        self._news: asyncio.Queue[list[Need]] = asyncio.Queue()

    async def run(self, forkserver: ForkServer) -> Ending:
        tasks, cluster = [asyncio.create_task(self._watch_controls())], self._scheduler.cluster
        try:
            if cluster and await self._join(cluster):
                tasks.append(asyncio.create_task(cluster.follow()))
            rules = follow_rules(self._project, lambda rel: self._say(f"drafted {rel}"), self._say)
            tasks += map(asyncio.create_task, [self._watch_board(), self._announce(), rules])
            while not self._stop.is_set():
                self._wake.clear()
                result = self._run_pass(forkserver)
                self._publish(result)
                if self._options.until_idle and not result.is_busy and not self._wake.is_set():
                    await self._news.join()
                    return self._ending(result.trouble, self._status.reason)
                await self._sleep()
            # Exit with an error, so that systemd starts a new supervisor.
            if not control.is_up(self._project):
                folder = control.supervisor_file(self._project, "")
                return self._ending(Exit.ERROR, f"{folder} was deleted; start `up` again")
            return self._ending(Exit.DONE, "stopped; runs that are under way go on")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(self._scheduler.close(), *tasks, return_exceptions=True)
            if cluster:
                await cluster.close(wait=self._status.state not in ("working", "paused"))

    async def _join(self, cluster: ClusterConnection) -> bool:
        """Connect to the cluster.

        Return False if stopped first, and raise if no node could take a run.
        """
        joining, stopping = (
            asyncio.create_task(cluster.join()),
            asyncio.create_task(self._stop.wait()),
        )
        await asyncio.wait([joining, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if joining.cancel():
            await asyncio.wait([joining])
            return False
        joining.result()
        if halt := cluster.halt(self._scheduler.resources):
            raise AnchorError(halt)
        return True

    def _run_pass(self, forkserver: ForkServer) -> PassResult:
        scheduler = self._scheduler
        changed, self._changed = self._changed, set()
        try:
            if time.monotonic() - self._loaded_at > _RELOAD_SECONDS:
                scheduler.reload()
                self._loaded_at = time.monotonic()
            result = scheduler.run_pass(forkserver, None if self._options.until_idle else changed)
            # Do not notify anyone about a run that is about to be resumed.
            present = [n for n in needs(scheduler.snapshot) if not scheduler.will_restart(n.plan)]
            if arrived := self._new_needs.since_last_look(scheduler.snapshot, present):
                self._news.put_nowait(arrived)
        except (AnchorError, OSError) as error:  # such as settings that are being edited
            self._changed = None
            return PassResult(Decision([], {}, Wait(explain(error))), 0, False, Exit.ERROR)
        return result

    async def _sleep(self) -> None:
        due = self._scheduler.backoff.next_change(self._scheduler.passed_at)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wake.wait(), due and max(due - time.monotonic(), 0.02))

    def _publish(self, result: PassResult) -> None:
        waiting, wait = result.decision.waiting, result.decision.reason
        if not wait and waiting:
            rel, wait = next(iter(waiting.items()))
            if wait.kind == "overlap":
                wait = wait._replace(
                    text=f"{lanes.slug_of(os.path.basename(rel))} comes {wait.text}"
                )
        reason = wait.text if wait else ""
        if control.is_paused(self._project):
            state, reason = "paused", PAUSED
        elif result.runs:
            state = "working"
        else:
            state, reason = ("waiting", reason) if reason else ("idle", self._why_idle())
        cluster = self._scheduler.cluster
        nodes = cluster.states(self._scheduler.resources) if cluster else []
        reasons = {rel: why.text for rel, why in waiting.items()}
        status = SupervisorStatus(state, one_line(reason), os.getpid(), reasons, nodes)
        is_only_busy = state == "waiting" and wait and wait.kind == "busy"
        is_news = status.reason not in (self._status.reason, "") and not is_only_busy
        if is_news and state != "working":
            self._say(f"{state}: {status.reason}")
        if status != self._status:
            self._status = status
            with contextlib.suppress(OSError):
                control.publish(self._project, status)

    def _why_idle(self) -> str:
        snapshot = self._scheduler.snapshot
        if not (ready := snapshot.plans(lanes.READY)):
            return "nothing is ready"
        why = Triage(snapshot, checks=Checks(fit=False)).assess(ready[0]).reason
        return f"{count(len(ready), 'ready plan')} cannot start; {ready[0].slug}: {why}"

    def _ending(self, code: Exit | None, reason: str) -> Ending:
        passed, failed = self._scheduler.tally["passed"], self._scheduler.tally["failed"]
        if code is None:
            code = Exit.NOT_PASSED if failed else Exit.DONE if passed else Exit.IDLE
        return Ending(code, reason, passed, failed)

    async def _watch_board(self) -> None:
        async for paths in changes(self._project, _RESCAN_SECONDS):
            self._changed = (
                None if paths is None or self._changed is None else self._changed | paths
            )
            self._wake.set()

    async def _watch_controls(self) -> None:
        while not self._stop.is_set():
            await asyncio.sleep(_CONTROL_SECONDS)
            # Exit if the lock file was deleted: nobody could stop this supervisor, and a second one
            # could start.
            if not control.is_up(self._project) or control.is_asked_to_stop(self._project):
                self._stop.set()
            if control.is_paused(self._project) != (self._status.state == "paused"):
                self._wake.set()
        self._wake.set()

    async def _announce(self) -> None:
        while True:
            arrived, command = await self._news.get(), self._scheduler.settings.notify
            try:
                if command and is_notify_allowed(self._project, command):
                    await notify(self._project, command, arrived, self._options.registry)
            except (AnchorError, OSError) as error:
                self._say(explain(error))
            finally:
                self._news.task_done()
