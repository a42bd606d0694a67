"""Pooled worktrees: preparing them, and taking them back from dead runs."""

import shutil

import psutil
import pytest

from anchor_tui.engine.runs.clean import clean
from tests.support.clock import shift_clock
from tests.support.past_runs import journal_lines
from tests.support.projects import wait_until
from tests.support.rig import CHECK, FIX, WRONG


def run_another(rig, name, check=CHECK):
    rig.plan(rel=f"bugs/{name}.md", check=check)
    return rig.run(f"bugs/{name}.md")


def commit(rig, path, text):
    rig.box.write(path, text)
    rig.box.git("add", path)
    rig.box.git("commit", "-m", "More")


def test_setup_supplies_files_that_survive_cleaning_and_are_not_committed(rig, monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "sk-" + "very-secret")
    rig.box.write(".env", "A=1\n")
    made = "mkdir 'tools[1]'; env > 'tools[1]/env'; echo x >> other.py"
    rig.settings(setup=f'cp "$ANCHOR_PROJECT/.env" .; {made}')
    rig.plan(check=f": > junk; test -f .env && test -f 'tools[1]/env' && {CHECK}")
    rig.serve(WRONG, FIX)
    assert rig.run()["verified"] and rig.delivered() == ["calc.py"]
    assert "very-secret" not in (rig.pool / "tools[1]/env").read_text()
    assert "undid setup's changes to tracked other.py" in rig.log
    assert run_another(rig, "next", "test -f 'tools[1]/env'")["checks_passed"]
    assert rig.log.count("setting up") == 1 and not rig.pool.with_name("run@2").exists()


@pytest.mark.parametrize(
    ("change", "times"),
    [
        (lambda rig: commit(rig, "other.py", "KEEP = 2\n"), 1),
        (lambda rig: commit(rig, "web/package-lock.json", "{}"), 2),
        (lambda rig: commit(rig, "prepare.sh", "true again\n"), 2),
        (lambda rig: rig.box.write(".env", "A=22\n"), 2),
        (lambda rig: rig.settings(setup="true"), 2),
        (lambda rig: shutil.rmtree(rig.pool), 2),
    ],
)
def test_when_setup_runs_again(rig, change, times):
    commit(rig, "prepare.sh", "true\n")
    rig.box.write(".env", "A=1\n")
    rig.settings(setup='sh ./prepare.sh; cp "$ANCHOR_PROJECT"/.env .')
    rig.serve(FIX)
    rig.run()
    change(rig)
    run_another(rig, "next")
    assert rig.log.count("setting up") == times


def test_a_failed_setup_is_no_strike_and_is_tried_again(rig):
    rig.settings(setup=': > half; cat "$ANCHOR_PROJECT"/"wheels"')
    server = rig.serve(FIX)
    cause = rig.run(code=2)["cause"]
    assert "setup failed with exit code 1" in cause and "wheels: No such file" in cause
    assert rig.box.lane("bugs") == ["fix.md"] and not server.requests
    rig.box.write("wheels", "")
    assert rig.run()["verified"] and not rig.pool.with_name("run@2").exists()


def test_setup_never_runs_in_a_named_checkout(rig):
    rig.settings(setup="false")
    rig.serve(FIX)
    assert rig.run(worktree=str(rig.box.root))["verified"]


@pytest.fixture
def dead_run(rig, tmp_path, unconfined):
    """Killed in its check, with an edit staged and a new binary file beside it."""
    shell = tmp_path / "pid"
    writes = r"mkdir out; printf '\0\1' > out/a.bin"
    rig.plan(check=f"{CHECK} && {{ {writes}; echo $PPID > {shell}; sleep 300; }}")
    rig.serve(FIX)
    run_id = rig.start()
    keeper = psutil.Process(int(wait_until(lambda: shell.exists() and shell.read_text())))
    psutil.Process(journal_lines(rig.project, run_id)[0]["pid"]).kill()
    rig.wait(run_id)
    holder = rig.box.root / ".git/worktrees/run@1/anchor-tui-holder"
    wait_until(lambda: not keeper.is_running() or keeper.status() == psutil.STATUS_ZOMBIE)
    wait_until(lambda: shell.touch() or shell.stat().st_ctime_ns > holder.stat().st_ctime_ns)
    return rig.box.runs / run_id


def test_a_dead_runs_work_outlasts_a_cleaning_days_later(rig, dead_run, monkeypatch):
    shift_clock(monkeypatch, 4 * 86400)
    clean(rig.project, days=1, apply=True)
    assert "a + b" in (rig.pool / "calc.py").read_text() and (rig.pool / "out/a.bin").exists()


def test_a_dead_runs_worktree_is_reclaimed_and_its_work_kept(rig, dead_run):
    assert run_another(rig, "next")["verified"] and not rig.pool.with_name("run@2").exists()
    (patch,) = dead_run.glob("left-over-*.diff")
    rig.box.git("apply", str(patch))
    assert "a + b" in (rig.box.root / "calc.py").read_text()
    assert (rig.box.root / "out/a.bin").read_bytes() == b"\0\1"


@pytest.mark.parametrize("path", ["calc.py", "out/a.bin", "mine.txt"])
def test_a_persons_work_in_a_dead_runs_worktree_is_left_alone(rig, dead_run, path):
    (rig.pool / path).write_text("mine")
    run_another(rig, "next")
    assert (rig.pool / path).read_text() == "mine" and f"left {rig.pool} alone" in rig.log


def test_a_persons_commit_to_no_branch_is_left_alone(rig, dead_run):
    for arguments in (["add", "-A"], ["commit", "-m", "Mine"]):
        rig.box.git("-C", str(rig.pool), *arguments)
    run_another(rig, "next")
    assert rig.box.git("-C", str(rig.pool), "log", "-1", "--format=%s") == "Mine"


def test_a_worktree_that_was_never_filled_is_used(rig):
    rig.box.git("worktree", "add", "--detach", "--no-checkout", str(rig.pool))
    rig.serve(FIX)
    assert rig.run()["verified"] and not rig.pool.with_name("run@2").exists()
