"""What sending a run to a Ray node adds, and what each run costs the operator's host."""

import contextlib
import re
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.supervisor import control
from benchmarks import steps
from benchmarks.timing import environment
from tests.support.cluster import RayCluster
from tests.support.projects import ScratchProject, wait_until
from tests.support.rig import table, whole
from tests.support.server import ModelServer, Say

ROUNDS = 7
TARGET_SECONDS = 1
AT_ONCE = 24
TOKENS_A_SECOND = 50
WATCHED_SECONDS = 10


def reply(request) -> Say:
    name = re.findall(r"Make (\w+\.txt)", request.prompt)[-1]
    if name.startswith("endless"):
        return Say(["word "] * 100_000, delay=1 / TOKENS_A_SECOND)
    return Say([whole(name, "made\n")])


def add(box: ScratchProject, slug: str, *names: str) -> None:
    box.plan(f"features/{slug}.md", steps=table(*((f"Make {n}", n, "true") for n in names)))


@contextlib.contextmanager
def supervised(box: ScratchProject, env: dict[str, str], *flags: str):
    pid = box.json("up", "--detach", "--review-limit=999", *flags, env=env)["pid"]
    try:
        yield psutil.Process(pid)
    finally:
        control.stop(box.project)


def whole_run(box: ScratchProject, slug: str) -> float:
    """Seconds from claim to end, on a base that has a new commit."""
    box.write("news.txt", slug)
    box.commit()
    add(box, slug, f"{slug}.txt")
    follower = RunFollower(box.project, wait_until(lambda: latest_runs(box.project).get(slug)))
    wait_until(lambda: time.sleep(0.1) or follower.read()[0].exit_code is not None, 120)
    status = follower.read()[0]
    assert status.checks_passed, status.cause
    return status.ended - status.started


def coordinator_cost(box: ScratchProject, supervisor: psutil.Process, cluster, server) -> None:
    def total(measure) -> float:
        found = 0.0
        for process in (supervisor, *supervisor.children(True), *cluster.processes("head")):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += measure(process)
        return found

    def cpu_seconds() -> float:
        return total(lambda process: sum(process.cpu_times()[:4]))

    def megabytes() -> float:
        return total(lambda process: process.memory_full_info().pss) / 1e6

    def load() -> float:
        before = cpu_seconds()
        time.sleep(WATCHED_SECONDS)
        return (cpu_seconds() - before) / WATCHED_SECONDS

    load()  # lets start-up pass
    idle, least, before, began = load(), megabytes(), cpu_seconds(), time.monotonic()
    for n in range(AT_ONCE):
        add(box, f"many{n}", f"first{n}.txt", f"endless{n}.txt")
    wait_until(lambda: sum("Make endless" in r.prompt for r in server.requests) >= AT_ONCE, 600)
    once = cpu_seconds() - before - idle * (time.monotonic() - began)
    streaming, each = (load() - idle) / AT_ONCE, (megabytes() - least) / AT_ONCE
    print(f"\nIdle, with Ray's head: {idle:.1%} of a core, {least:.0f} MB")
    print(f"Each run: at most {once / AT_ONCE:.2f} s of CPU to start and commit, {each:.0f} MB")
    print(f"Each run that streams: {streaming:.2%} of a core, so {1 / streaming:.0f} to a core")


def main() -> bool:
    with contextlib.ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        box, server = steps.build(scratch / "project"), held.enter_context(ModelServer(reply))
        box.write(".anchor/endpoints.yaml", server.registry(slots=AT_ONCE))
        cluster = held.enter_context(RayCluster())
        cluster.add("worker", AT_ONCE)
        env, on_ray = environment(scratch) | cluster.env, f"--ray={cluster.address}"
        print("| Where | First run | Later runs, median | Slowest |\n|---|---|---|---|")
        medians = []
        for where, flags in (("host", []), ("node", [on_ray])):
            with supervised(box, env, *flags):
                first, *later = (whole_run(box, f"{where}{n}") for n in range(ROUNDS + 1))
            medians.append(statistics.median(later))
            print(f"| {where} | {first:.2f} s | {medians[-1]:.2f} s | {max(later):.2f} s |")
        with supervised(box, env, on_ray) as supervisor:
            coordinator_cost(box, supervisor, cluster, server)
            for n in range(AT_ONCE):
                box.cli("runs", "stop", f"many{n}")
    return medians[1] - medians[0] < TARGET_SECONDS
