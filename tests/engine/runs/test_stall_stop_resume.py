import json
import os
import signal
import sys
import time

import pytest

from anchor_tui.engine.journal.trace import wait_for
from tests.support.past_runs import journal_lines
from tests.support.projects import wait_until
from tests.support.rig import CHECK, FIX, WRONG, whole
from tests.support.server import Hang


def events(rig, run_id):
    return journal_lines(rig.project, run_id)


def wait_for_event(rig, run_id, name):
    wait_until(lambda: any(event["event"] == name for event in events(rig, run_id)))


def outlasts_the_limit(rig, run_id):
    """The journal has been silent for longer than the limit, and the run has not stalled."""
    silence = lambda: time.time() - events(rig, run_id)[-1]["time"]  # noqa: E731
    wait_until(lambda: silence() > 1.2 and not rig.status(run_id).stalled)
    return rig.status(run_id).state == "running"


def test_a_slow_first_token_is_no_stall_but_a_frozen_run_is_and_can_be_stopped(rig):
    rig.serve(Hang())
    rig.settings(stall_after=0.8)
    run_id = rig.start()
    wait_for_event(rig, run_id, "sending")
    assert outlasts_the_limit(rig, run_id)
    assert "still going" in rig.box.cli("runs", "wait", "fix", "--timeout", 0, code=1).stderr
    os.kill(events(rig, run_id)[0]["pid"], signal.SIGSTOP)
    wait_until(lambda: rig.status(run_id).stalled)
    stopped = rig.box.json("runs", "stop", "fix")
    assert (stopped["outcome"], stopped["exit_code"]) == ("stopped", 130)


@pytest.mark.parametrize("is_busy", [True, False])
def test_a_quiet_check_has_stalled_only_if_it_does_not_compute(rig, is_busy):
    quiet = f"{sys.executable} -c 'while True: pass'" if is_busy else "sleep 60"
    rig.plan(check=f"{CHECK} && {quiet}")
    rig.serve(FIX)
    rig.settings(stall_after=0.8)
    run_id = rig.start()
    wait_for_event(rig, run_id, "check")
    if is_busy:
        assert outlasts_the_limit(rig, run_id)
    else:
        wait_until(lambda: rig.status(run_id).stalled)
        assert rig.status(run_id).phase == "verify"


def test_follow_and_wait_end_with_the_run_and_give_its_code(rig):
    rig.serve(WRONG)
    run_id = rig.start()
    lines = rig.box.cli("runs", "events", run_id, "--follow", "--json").stdout.splitlines()
    assert list(map(json.loads, lines)) == events(rig, run_id)
    assert rig.box.json("runs", "wait", "fix", code=5)["outcome"] == "failed"
    assert "parked" in rig.box.cli("runs", "resume", "fix", code=1).stderr


def test_resume_keeps_the_flags_and_repeats_no_passed_step(rig, monkeypatch, tmp_path):
    rig.plan(("Fix add", "calc.py", CHECK), ("Raise it", "other.py", "grep -q 2 other.py"))
    server = rig.serve(FIX, WRONG)
    (rig.box.root / ".anchor/endpoints.yaml").rename(tmp_path / "mine.yaml")
    monkeypatch.chdir(tmp_path)
    rig.run(code=5, registry="mine.yaml", verify="echo mine", hold_on_fail=True)
    server = rig.serve(whole("other.py", "KEEP = 2\n"))
    (rig.box.root / ".anchor/endpoints.yaml").rename(tmp_path / "mine.yaml")
    run_id = rig.box.json("runs", "resume", "fix", "--detach")["run"]
    assert wait_for(rig.project, run_id, 30).exit_code == 0
    commands = [e["command"] for e in events(rig, run_id) if e["event"] == "check"]
    assert "echo mine" in commands and len(server.requests) == 1
    assert "nothing to resume" in rig.box.cli("runs", "resume", "fix", code=1).stderr


def test_a_killed_run_has_died_and_resumes(rig):
    rig.serve(Hang(), FIX)
    run_id = rig.start()
    wait_until(lambda: rig.server.requests)
    os.kill(events(rig, run_id)[0]["pid"], signal.SIGKILL)
    assert rig.box.json("runs", "wait", "fix", code=2)["state"] == "died"
    assert rig.box.json("runs", "resume", "fix")["state"] == "passed"
