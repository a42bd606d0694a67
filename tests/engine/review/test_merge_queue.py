"""A kill -9 at each step of a landing."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from anchor_tui.engine.git.merge import BranchMove
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.review import merge_queue
from anchor_tui.engine.review.merge_queue import PendingLanding, PlanLanding
from anchor_tui.engine.review.record import last_landing
from tests.support.desk import FIXED
from tests.support.projects import COMMAND, wait_until
from tests.support.rig import BUGGY

# For each line of stdin, forks a command that dies just before its Nth change to anything.
VICTIMS = """
import os, signal, sys
from anchor_tui.cli import main, review_actions
from anchor_tui.engine.review import batch, revert

WRITERS = {"add", "reset", "read-tree", "update-index", "update-ref", "merge", "cherry-pick", "-S"}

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
        os.dup2(2, 1)
        sys.addaudithook(die_in_time)
        os._exit(main.main(sys.argv[1:]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def killed_at_each_step(box, tmp_path, *arguments):
    """Run `review` on a fresh copy of the project each time, until it is no longer killed."""
    shutil.copytree(box.root, tmp_path / "saved")
    command = [sys.executable, "-c", VICTIMS, "review", "--project", box.root, *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pool:
        for step in itertools.count():
            print(file=pool.stdin, flush=True)
            code = int(pool.stdout.readline())
            assert code in (0, -9)
            yield
            if code == 0:
                break
            box.root.rename(tmp_path / str(step))
            shutil.copytree(tmp_path / "saved", box.root)
    assert step > 10


def rels(desk):
    return sorted(plan.rel for plan in Snapshot(desk.project).plans())


def work_in_progress(desk):
    desk.box.git("switch", "-q", "dev")
    desk.box.write("other.py", "mine\n")


def is_work_in_progress_kept(desk):
    return [line for line in desk.status() if ".plans" not in line] == [" M other.py"]


def test_no_kill_loses_a_commit_or_completes_unmerged_work(desk, tmp_path):
    commit, endings = desk.hand_in(), set()
    other = desk.commit_on("dev", {"new.py": "new\n"})
    work_in_progress(desk)
    for _ in killed_at_each_step(desk.box, tmp_path, "fix", "--approve"):
        assert desk.find().lane == "review-needed" or desk.holds(commit)
        endings.add(merge_queue.recover_landing(desk.project))
        if desk.find().lane == "review-needed":
            assert desk.tip() == other
            desk.approve()
        assert rels(desk) == ["completed/fix.md"]
        assert (desk.tip("dev^1"), desk.tip("dev^2")) == (other, commit)
        assert is_work_in_progress_kept(desk)
        assert merge_queue.recover_landing(desk.project) is None
    assert len(endings) == 3


def test_a_killed_batch_has_landed_every_plan_once_or_none(desk, tmp_path):
    desk.plan(("Add", "new.py", None), rel="bugs/add.md")
    desk.hand_in()
    desk.hand_in({"new.py": "new\n"}, "add.md")
    work_in_progress(desk)
    seen = set()
    for _ in killed_at_each_step(desk.box, tmp_path, "fix", "add", "--approve", "--squash"):
        merge_queue.recover_landing(desk.project)
        seen.add(has_landed := desk.tip() != desk.base)
        lane = "completed" if has_landed else "review-needed"
        assert rels(desk) == [f"{lane}/add.md", f"{lane}/fix.md"]
        if has_landed:
            assert desk.tip("dev~2") == desk.base and desk.show("calc.py") == FIXED
            assert last_landing(desk.project, "add").after == desk.tip()
        assert is_work_in_progress_kept(desk)
    assert seen == {False, True}


def test_a_killed_revert_is_whole_or_not_begun(desk, tmp_path):
    commit, seen = desk.hand_in(), set()
    desk.approve()
    work_in_progress(desk)
    for _ in killed_at_each_step(desk.box, tmp_path, "fix", "--revert"):
        merge_queue.recover_landing(desk.project)
        seen.add(is_reverted := desk.tip() != commit)
        assert rels(desk) == ["review-needed/fix.md" if is_reverted else "completed/fix.md"]
        assert (desk.box.root / "calc.py").read_text() == (BUGGY if is_reverted else FIXED)
        assert desk.show("calc.py", "feature/fix") == FIXED and is_work_in_progress_kept(desk)
        if is_reverted:
            evidence = desk.evidence()
            assert (evidence.state, evidence.base) == ("unmerged", desk.tip())
            assert desk.tip("dev^") == commit and not evidence.has_moved
    assert seen == {False, True}


def test_a_landing_that_the_first_release_left_unfinished_is_finished(desk):
    move = {"branch": "dev", "old": desk.base, "new": desk.hand_in()}
    saved = {"branch": "feature/fix", "rel": "review-needed/fix.md", "move": move}
    desk.box.write(desk.box.runs / ".review/landing.json", json.dumps(saved))
    assert "is finished" in merge_queue.recover_landing(desk.project)
    assert (rels(desk), desk.tip()) == (["completed/fix.md"], move["new"])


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
        desk.project, PendingLanding("feature/fix", (PlanLanding("review-needed/fix.md"),), move)
    )
    assert "index.lock" in merge_queue.recover_landing(desk.project)
    assert desk.find().lane == "review-needed"
    lock.unlink()
    assert "is finished" in merge_queue.recover_landing(desk.project)
    assert desk.tip() == commit
    assert [line for line in desk.status() if ".plans" not in line] == []
