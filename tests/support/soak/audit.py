"""What must hold when the soak ends. Each function yields the faults that it finds."""

import subprocess
import time
from collections import Counter, defaultdict

import psutil

from anchor_tui.engine.journal.reader import slug_of_run
from tests.support.past_runs import journal_lines
from tests.support.soak.world import SLOTS, STEPS


def run_ids(box):
    return sorted(run.name for run in box.runs.glob("*") if slug_of_run(run.name))


def lanes(box, tasks):
    found = defaultdict(list)
    for file in box.plans.glob("*/*.md"):
        found[file.stem[-4:]].append(file.parent.name)
    for slug, task in tasks.items():
        if found[slug] != ["blocked" if task.is_hopeless else "completed"]:
            yield f"{slug} ended in {found[slug]}"
    yield from (f"the lease {lease.name} is left" for lease in box.plans.glob(".leases/*.json"))


def branch(box, task, revision, scratch):
    """Runs the plan's checks on a fresh copy of a revision."""
    checks = " && ".join(task.check(step).partition("& ")[2] for step in STEPS)
    script = f'mkdir -p "$2" && git archive "$1" | tar -xC "$2" && cd "$2" && {checks}'
    if subprocess.run(["sh", "-c", script, "sh", revision, scratch], cwd=box.root).returncode:
        yield f"{revision} fails the checks of {task.slug}"


def repeats(box):
    passed = set()
    for run in run_ids(box):
        for event in journal_lines(box.project, run):
            step = slug_of_run(run), event.get("step")
            if event["event"] == "attempt" and step in passed:
                yield f"{run} tried step {step[1]} again after it had passed"
            elif event["event"] == "committed":
                passed.add(step)
    # A blocked plan's branch is not restacked, so it may hold old copies of its prerequisites.
    blocked = [f"--exclude=feature/{name[:-3]}" for name in box.lane("blocked")]
    log = box.git("log", *blocked, "--branches", "--no-merges", "--format=%s")
    subjects = Counter(log.splitlines())
    yield from (
        f"{times} commits for {subject}" for subject, times in subjects.items() if times > 1
    )


def orphans(box):
    def names_project(process):
        words = [process.info["cwd"] or "", *(process.info["cmdline"] or ())]
        return any(str(box.root) in word for word in words)

    deadline = time.monotonic() + 5
    while left := list(filter(names_project, psutil.process_iter(["cwd", "cmdline"]))):
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    yield from (f"process {process.pid} is left: {process.info['cmdline']}" for process in left)


def slots(servers):
    for name, server in servers.items():
        if server.peak > SLOTS[name]:
            yield f"{name} had {server.peak} requests at once, with {SLOTS[name]} slots"
