"""Runs as processes: the command, detaching, stopping, dying, and what checks leave behind."""

import asyncio
import json
import os
import sys

import psutil
import pytest

from anchor_tui.engine.commands.runner import run_command
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.journal.events import Started
from anchor_tui.engine.journal.writer import Journal, new_run_id
from anchor_tui.engine.locks import is_locked, locked
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.secrets import Secrets
from tests.support.past_runs import journal_lines
from tests.support.projects import wait_until
from tests.support.rig import CHECK, FIX, whole
from tests.support.server import Hang, Say


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pid_of(rig, run_id):
    return journal_lines(rig.project, run_id)[0]["pid"]


def test_the_command_prints_the_contracts_lines_and_writes_its_report(rig, tmp_path):
    rig.serve(FIX, "Verdict: REVISE", critic=True)
    done = rig.box.cli("run", "--plan-file", rig.box.plans / "bugs/fix.md", cwd=tmp_path)
    assert done.stdout == "1/1 tasks ok → orchestration_run.json\nVerdict: REVISE\n"
    assert "[event] role-start role=executor" in done.stderr
    report = json.loads((tmp_path / "orchestration_run.json").read_text())
    events = [event["event"] for event in report["events"]]
    assert events == ["plan-loaded", "role-start", "role-transition"]
    again = rig.box.cli("run", "--plan-file", ".plans/review-needed/fix.md", code=1)
    assert "not ready" in again.stderr


def test_a_detached_run_streams_stops_and_continues(rig, monkeypatch):
    rig.box.write("json.py", "raise SystemExit('shadowed')\n")
    monkeypatch.chdir(rig.box.root)
    rig.plan(("Fix add", "calc.py", CHECK), ("Add notes", "notes.txt", "true"))
    notes = whole("notes.txt", "hello\n")
    server = rig.serve(FIX, Say(notes, hold_after=2), notes)
    run_id = rig.start(agent_id="me@desk")
    assert rig.box.lane("in-progress") == ["fix.md"]
    assert os.getsid(pid_of(rig, run_id)) != os.getsid(0)
    wait_until(lambda: journal_lines(rig.project, run_id)[-1].get("text") == notes[:16])
    status = rig.status(run_id)
    assert (status.state, status.phase, status.step, status.steps) == ("running", "execute", 2, 2)
    with pytest.raises(AnchorError, match="run is live"):
        rig.start("in-progress/fix.md", agent_id="me@desk")
    stop_run(rig.project, run_id)
    assert rig.wait(run_id).state == "stopped"
    assert rig.box.lane("in-progress") == ["fix.md"] and rig.delivered() == ["calc.py"]
    wait_until(lambda: not is_locked(rig.project.run_lock(run_id)))
    assert rig.run("in-progress/fix.md")["verified"] and len(server.requests) == 3


def test_a_refusal_reaches_whoever_started_the_run(rig):
    rig.plan(depends_on="schema")
    with pytest.raises(Unavailable, match=r"^bugs/fix.md: deps UNMET: schema$"):
        rig.start()


def test_a_killed_run_reads_as_died_takes_its_check_along_and_can_be_resumed(
    rig, tmp_path, unconfined
):
    pid = tmp_path / "pid"
    rig.plan(check=f"{CHECK} && (test -f {pid} || {{ sleep 300 & echo $! > {pid}; wait; }})")
    rig.serve(FIX)
    run_id = rig.start()
    wait_until(lambda: pid.exists() and pid.read_text().strip())
    psutil.Process(pid_of(rig, run_id)).kill()
    assert rig.wait(run_id).state == "died"
    wait_until(lambda: is_gone(pid.read_text()))
    assert rig.run("in-progress/fix.md")["verified"]
    assert "a + b" in (rig.pool / "calc.py").read_text()


def test_runs_in_parallel_get_their_own_worktrees(rig):
    server = rig.serve(Say(FIX, hold_after=1), slots=2)
    rig.plan(rel="bugs/two.md")
    runs = [rig.start(rel, agent_id="same") for rel in ("bugs/fix.md", "bugs/two.md")]
    wait_until(lambda: server.active == 2)
    server.release()
    assert [rig.wait(run_id).verified for run_id in runs] == [True, True]


def test_the_lease_is_renewed_and_losing_it_ends_the_run(rig):
    lease = rig.box.plans / ".leases/in-progress__fix.md.json"

    def reply(_):
        first = lease.read_text()
        wait_until(lambda: lease.read_text() != first)
        taken = {"plan": "in-progress/fix.md", "agent_id": "thief", "claimed_at": 1.0}
        with locked(rig.project.plans):
            lease.write_text(json.dumps({**taken, "expires_at": 9e9}))
        return Hang()

    rig.serve(reply)
    assert "lost the lease" in rig.run(code=2, lease_ttl=1)["cause"]
    assert rig.box.lane("in-progress") == ["fix.md"] and "thief" in lease.read_text()


def test_stop_never_signals_a_process_that_is_not_the_run(box):
    run_id = new_run_id("fix")
    with psutil.Popen(["cat"], stdin=-1) as bystander:
        with locked(box.project.run_lock(run_id)):
            names = dict.fromkeys(["agent_id", "branch", "base", "base_name"], "x")
            journal = Journal(box.project, run_id, lambda _: None, Secrets())
            journal.record(Started(pid=bystander.pid, steps=1, replay=False, **names))
            with pytest.raises(AnchorError, match="another user or host"):
                stop_run(box.project, run_id)
        with pytest.raises(Unavailable, match="not running"):
            stop_run(box.project, run_id)
    assert bystander.wait() == 0


async def check(command, folder, time_limit=20, heard=None):
    on_output = ([] if heard is None else heard).append
    return await run_command(
        command,
        str(folder),
        os.environ,
        None,
        time_limit=time_limit,
        secrets=Secrets(),
        on_output=on_output,
    )


DAEMON = "import subprocess as s; print(s.Popen(['sleep', '300'], start_new_session=True).pid)"


@pytest.mark.parametrize("command", ["sleep 300 & echo $!", f'{sys.executable} -c "{DAEMON}"'])
async def test_nothing_outlives_a_check_that_passes(tmp_path, command):
    result = await check(command, tmp_path)
    assert not result.failure
    wait_until(lambda: is_gone(result.output))


async def test_nothing_outlives_a_timeout(tmp_path):
    result = await check("sleep 300 & echo $!; wait", tmp_path, time_limit=0.5)
    assert "timed out" in result.failure
    wait_until(lambda: is_gone(result.output))


async def test_nothing_outlives_a_cancelled_check(tmp_path):
    heard = []
    task = asyncio.create_task(check("sleep 300 & echo $!; wait", tmp_path, heard=heard))
    await asyncio.to_thread(wait_until, lambda: heard)
    task.cancel()
    await asyncio.wait([task])
    wait_until(lambda: is_gone(heard[0]))


async def test_output_is_bounded_and_may_be_any_bytes(tmp_path):
    heard = []
    command = r"cat; wait; yes | head -c 20000000; printf '\377end'; exit 7"
    result = await check(command, tmp_path, heard=heard)
    assert result.exit_code == 7 and result.output.endswith("\ufffdend")
    assert len(result.output) <= 4000 and len("".join(heard)) < 70_000
