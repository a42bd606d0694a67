"""A kill -9 at each step of a landing."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest

from anchor_tui.engine.git.merge import BranchMove
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.review import merge_queue
from tests.support.desk import FIXED
from tests.support.projects import COMMAND, wait_until

# For each line of stdin, forks an approval that dies just before its Nth change to anything.
VICTIMS = """
import os, signal, sys
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.review import decisions, merge

WRITERS = {"add", "reset", "read-tree", "update-index", "update-ref", "merge", "-S"}

def die_in_time(event, arguments):
    global left
    runs = event == "subprocess.Popen" and WRITERS.intersection(arguments[1])
    if runs or event in ("os.link", "os.rename", "ctypes.dlopen") or (
        event == "os.remove" and not arguments[0].endswith(".tmp")
    ):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for left, line in enumerate(sys.stdin):
    if os.fork() == 0:
        project = Project(sys.argv[1])
        sys.addaudithook(die_in_time)
        decisions.approve(project, Snapshot(project).resolve("fix"), sys.argv[2])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_no_kill_loses_a_commit_or_completes_unmerged_work(desk, tmp_path):
    box = desk.box
    commit = desk.hand_in()
    other = desk.commit_on("dev", {"new.py": "new\n"})
    box.git("switch", "-q", "dev")
    box.write("other.py", "mine\n")
    shutil.copytree(box.root, tmp_path / "saved")
    command, endings = [sys.executable, "-c", VICTIMS, box.root, commit], set()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pool:
        for step in itertools.count():
            print(file=pool.stdin, flush=True)
            code = int(pool.stdout.readline())
            assert code in (0, -9)
            assert desk.find().lane == "review-needed" or desk.holds(commit)
            endings.add(merge_queue.recover_landing(desk.project))
            if desk.find().lane == "review-needed":
                assert desk.tip() == other
                desk.approve()
            assert [plan.rel for plan in Snapshot(desk.project).plans()] == ["completed/fix.md"]
            assert (desk.tip("dev^1"), desk.tip("dev^2")) == (other, commit)
            assert [line for line in desk.status() if ".plans" not in line] == [" M other.py"]
            assert merge_queue.recover_landing(desk.project) is None
            if code == 0:
                break
            box.root.rename(tmp_path / str(step))
            shutil.copytree(tmp_path / "saved", box.root)
    assert step > 10 and len(endings) == 3


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_landing_cut_off_in_its_checks_is_undone_and_leaves_no_process(
    desk, unconfined, tmp_path, number
):
    desk.hand_in()
    marker = tmp_path / "pid"
    desk.settings(verify=f"echo $$ > {marker}.new; mv {marker}.new {marker}; exec sleep 300")
    with subprocess.Popen([*COMMAND, "review", "fix", "--approve"], cwd=desk.box.root) as process:
        wait_until(marker.exists)
        assert merge_queue.recover_landing(desk.project) is None  # It is still alive.
        process.send_signal(number)
    assert "was undone" in desk.box.cli("review").stderr
    assert desk.tip() == desk.base

    def is_gone():
        with contextlib.suppress(ProcessLookupError):
            return os.kill(int(marker.read_text()), 0)
        return True

    wait_until(is_gone)


def test_a_checkout_that_git_left_half_moved_is_finished(desk):
    commit = desk.hand_in({"calc.py": FIXED, "new.py": "new\n", "other.py": "KEEP = 2\n"})
    desk.box.git("switch", "-q", "dev")
    desk.box.write("calc.py", FIXED)
    desk.box.write("new.py", "new\n")
    (desk.box.root / "other.py").unlink()
    lock = desk.box.write(".git/index.lock", "")
    move = BranchMove("dev", desk.base, commit)
    merge_queue.save_pending(
        desk.project, merge_queue.PendingLanding("feature/fix", "review-needed/fix.md", move)
    )
    assert "index.lock" in merge_queue.recover_landing(desk.project)
    assert desk.find().lane == "review-needed"
    lock.unlink()
    assert "is finished" in merge_queue.recover_landing(desk.project)
    assert desk.tip() == commit
    assert [line for line in desk.status() if ".plans" not in line] == []
