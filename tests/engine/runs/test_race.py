"""Several tries at once."""

import itertools

import psutil

from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.journal.usage import usage
from anchor_tui.engine.runs.launch import stop_run
from tests.support.projects import COMMAND, wait_until
from tests.support.rig import CHECK, FIX, WRONG, whole
from tests.support.server import Fail, Hang


def by_racer(first, others):
    return lambda request: first if request.body["temperature"] < 0.5 else others


def pools_are_clean(rig, count):
    pools = sorted(path for path in rig.box.pool.glob("run@?") if path.is_dir())
    states = [rig.box.git("-C", str(pool), "status", "--porcelain") for pool in pools]
    return states == [""] * count


def test_the_first_to_pass_wins_and_a_slow_reply_is_dropped(rig):
    def reply(request):
        wait_until(lambda: server.peak == 2)
        return by_racer(Hang(), FIX)(request)

    server = rig.serve(reply, slots=2, prices={"input": 1, "output": 2})
    report = rig.run(race=2)
    assert report["verified"] and report["results"][0]["attempts"] == 1
    assert "racer 2: won the race" in rig.log and len(rig.ledger()) == 1
    wait_until(lambda: server.active == 0)
    assert pools_are_clean(rig, 2) and rig.status().state == "passed"
    spent = usage(rig.project)
    assert (spent.calls, spent.estimated_calls, spent.unpriced_calls) == (2, 1, 0)
    assert spent.prompt_tokens > 1.5 * len(server.requests[0].prompt) // 4


def test_a_losers_check_is_ended_and_the_next_step_starts_from_the_winner(
    rig, unconfined, tmp_path
):
    pid = tmp_path / "pid"
    slow = f"sleep 300 & echo $! > {pid}; wait"
    check = f"if {CHECK}; then until test -s {pid}; do sleep 0.01; done; else {slow}; fi"
    check = f"! grep -q 'a - b' calc.py && {check}"
    rig.plan(("Fix add", "calc.py", check), ("Add notes", "notes.txt", f"{CHECK} notes.txt"))
    one, two = by_racer(WRONG, FIX), by_racer(whole("notes.txt", "hi\n"), Hang())
    rig.serve(
        lambda request: (two if "Task: Add notes" in request.prompt else one)(request), slots=3
    )
    report = rig.run(race=2)
    assert report["verified"] and rig.delivered() == ["calc.py", "notes.txt"]
    assert not psutil.pid_exists(int(pid.read_text())) and pools_are_clean(rig, 2)
    assert "a * b" in rig.kept(report, "step-1-try-1.diff")


def test_racers_that_all_pass_make_one_commit_within_the_slots(rig):
    server = rig.serve(FIX, slots=2)
    rig.run(race=4)
    assert rig.box.git("rev-list", "--count", "main..feature/fix") == "1" and server.peak <= 2


def test_a_lost_round_is_one_strike_and_one_outage_does_not_end_it(rig):
    turns = itertools.count()
    rig.settings(max_hand_ins=1)
    server = rig.serve(lambda _: Fail(500) if next(turns) == 0 else WRONG)
    (result,) = rig.run(code=5, race=3)["results"]
    assert (result["attempts"], len(result["history"]), len(server.requests)) == (2, 2, 6)


def test_stopping_a_race_leaves_nothing_running_and_it_can_resume(rig):
    server = rig.serve(Hang(), Hang(), FIX, slots=2)
    flags = ["run", "--plan-file=bugs/fix.md", "--race=2"]
    with psutil.Popen([*COMMAND, *flags], cwd=rig.box.root) as run:
        try:
            wait_until(lambda: server.active == 2)
            stop_run(rig.project, latest_runs(rig.project)["fix"])
            assert run.wait(20) == 130
        finally:
            server.release()
    assert rig.run("in-progress/fix.md", race=2)["verified"] and pools_are_clean(rig, 2)
