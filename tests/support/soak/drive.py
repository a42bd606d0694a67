"""Runs the soak: the supervisor, someone who approves, and someone who kills."""

import contextlib
import random
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil

from anchor_tui.engine.journal.reader import slug_of_run
from anchor_tui.engine.locks import is_locked
from tests.support.past_runs import journal_lines
from tests.support.projects import COMMAND, ScratchProject
from tests.support.server import ModelServer
from tests.support.soak import audit
from tests.support.soak.world import SLOTS, Model, make_backlog, write_registry

FLAT_MB = 5
_OPEN = ("bugs", "features", "in-progress", "review-needed")
_REVIEW_SECONDS = 4
_STUCK_SECONDS = 75  # longer than any pause of the supervisor's


@dataclass
class Result:
    faults: list[str] = field(default_factory=list)
    kills: Counter = field(default_factory=Counter)
    mishaps: Counter = field(default_factory=Counter)
    memory_mb: list[float] = field(default_factory=list)  # the last supervisor's, once warm
    peaks: dict[str, int] = field(default_factory=dict)
    runs: int = 0
    commands: int = 0  # that the model ran
    batches: int = 0
    stacked: int = 0
    restacked: int = 0
    seconds: float = 0


def soak(folder, plans, seed, *flags):
    """`flags` are for `up`."""
    box = ScratchProject(folder / "project")
    tasks = make_backlog(box, plans, seed)
    model = Model(tasks, seed)
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(ModelServer(model)) for name in SLOTS}
        write_registry(box, servers)
        log = stack.enter_context(open(folder / "up.log", "w"))
        night = _Night(box, tasks, seed, log, flags)
        stack.callback(night.end_what_is_left)
        result = night.run()
        result.faults += [*audit.lanes(box, tasks), *audit.repeats(box), *audit.slots(servers)]
        result.faults += audit.orphans(box)
    if result.memory_mb and (growth := max(result.memory_mb) - result.memory_mb[0]) > FLAT_MB:
        result.faults.append(f"the supervisor grew by {growth:.1f} MB")
    result.mishaps, result.runs = model.mishaps, len(audit.run_ids(box))
    result.commands = model.commands
    log = (folder / "up.log").read_text()
    result.stacked, result.restacked = log.count(": stacked on"), log.count(": restacked on")
    result.peaks = {name: server.peak for name, server in servers.items()}
    return result


class _Night:
    def __init__(self, box, tasks, seed, log, flags):
        self.box, self.tasks, self.log, self.flags = box, tasks, log, flags
        self.chance = random.Random(seed)
        self.result = Result()
        self.is_over = False
        # Each of these plans loses its first run, after this many journal lines.
        marked = self.chance.sample(sorted(tasks), max(3, len(tasks) // 5))
        self.doomed = {slug: self.chance.randint(1, 22) for slug in marked}
        # All in the first half, so that the last supervisor lives long enough to show a leak.
        self.crashes = sorted(self.chance.sample(range(1, len(tasks) // 2), len(tasks) // 40 + 1))
        self.start_supervisor()

    def start_supervisor(self):
        command = [*COMMAND, "up", f"--project={self.box.root}", *self.flags]
        self.supervisor = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self.log, stderr=self.log
        )

    def run(self):
        began = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            person = pool.submit(self.approve_all)
            try:
                self.harass(person)
            finally:
                self.is_over = True
        person.result()
        self.result.seconds = time.monotonic() - began
        self.box.cli("up", "stop", code=None)
        self.supervisor.wait(20)
        return self.result

    def harass(self, person):
        done, moved_at = 0, time.monotonic()
        while not person.done() and not self.result.faults:
            if (now := len(self.box.lane("completed") + self.box.lane("blocked"))) != done:
                done, moved_at = now, time.monotonic()
            if done >= len(self.tasks) and not any(map(self.box.lane, _OPEN)):
                return
            if self.supervisor.poll() is not None:
                self.result.faults.append(f"the supervisor exited {self.supervisor.returncode}")
            elif time.monotonic() - moved_at > _STUCK_SECONDS:
                self.result.faults.append(f"no plan ended for {_STUCK_SECONDS} s")
            elif self.crashes and done >= self.crashes[0]:
                self.crash_supervisor()
            elif done >= len(self.tasks) * 0.6:
                self.result.memory_mb.append(
                    psutil.Process(self.supervisor.pid).memory_info().rss / 1e6
                )
            self.kill_doomed_runs()
            time.sleep(0.05)

    def crash_supervisor(self):
        self.crashes.pop(0)
        time.sleep(self.chance.random() / 2)
        self.supervisor.kill()
        self.supervisor.wait()
        self.result.kills["supervisor"] += 1
        self.start_supervisor()

    def kill_doomed_runs(self):
        for run in audit.run_ids(self.box):
            if (lines := self.doomed.get(slug_of_run(run))) and self.kill_run(run, lines):
                del self.doomed[slug_of_run(run)]
                self.result.kills["run"] += 1

    def kill_run(self, run, after_lines=1):
        lock = self.box.project.run_lock(run)
        events = journal_lines(self.box.project, run) if is_locked(lock) else []
        pid = next((event["pid"] for event in events if event["event"] == "started"), None)
        if not pid or len(events) < after_lines:
            return False
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            # A pid can be reused; only the run itself has its lock open.
            if any(file.path == lock for file in process.open_files()):
                process.kill()
                return True
        return False

    def approve_all(self):
        """Leave prerequisites in review for a while, so that plans stack, and send some back."""
        arrived, needed = {}, {slug for task in self.tasks.values() for slug in task.needs}
        to_rework = set(sorted(needed)[::3])
        while not self.is_over:
            completed = self.box.lane("completed")
            in_review = [self.tasks[name[:-3]] for name in self.box.lane("review-needed")]
            approved = []
            for task in in_review:
                waited = time.monotonic() - arrived.setdefault(task.slug, time.monotonic())
                is_under_work = any(task.slug in other.needs for other in in_review)
                if any(f"{slug}.md" not in completed for slug in task.needs):
                    continue
                if is_under_work and task.slug in to_rework:
                    to_rework.remove(task.slug)
                    self.box.cli("review", task.slug, "--needs-work", "Say it again")
                    del arrived[task.slug]
                elif task.slug not in needed or waited > _REVIEW_SECONDS:
                    approved.append(task)
            if approved:
                self.approve(approved)
            time.sleep(0.05)

    def approve(self, tasks):
        for task in tasks:
            copy = self.box.root.parent / "copies" / task.slug
            self.result.faults += audit.branch(self.box, task, f"feature/{task.slug}", copy)
        slugs = [task.slug for task in tasks]
        done = self.box.cli("review", *slugs, "--approve", code=None)
        self.result.batches += "plans together" in done.stderr
        # The supervisor may be restacking one just now.
        if done.returncode and not re.search(
            "restacked|review it again", done.stdout + done.stderr
        ):
            self.result.faults.append(f"{slugs} were not approved: {done.stdout}{done.stderr}")

    def end_what_is_left(self):
        self.supervisor.kill()
        self.supervisor.wait()
        for run in audit.run_ids(self.box):
            self.kill_run(run)
