"""What a check, and so a model's code, can and cannot leave behind."""

import asyncio
import shlex
import sys
import tracemalloc

import psutil
import pytest

from tests.engine.runs.test_processes import check, is_gone
from tests.support.past_runs import journal_lines
from tests.support.projects import wait_until
from tests.support.rig import FIX

COMMIT = "git -c user.name=x -c user.email=x@x commit -qam sneak"
# A new session and an empty environment: neither its group nor its variables give it away.
_SPAWN = "import subprocess as s; print(s.Popen(['/bin/sleep', '300'], start_new_session=True, env={}).pid)"  # noqa: E501
DAEMON = shlex.join([sys.executable, "-c", _SPAWN])
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands over orphans")


@pytest.mark.parametrize(
    ("work", "path", "code"),
    [
        (f"echo x > other.py; {COMMIT}", "other.py", 5),
        ("git update-index --skip-worktree other.py; echo x > other.py", "other.py", 5),
        ("git mv other.py calc.py -f", "other.py", 5),
        ("mkdir -p .plans/bugs; echo x > .plans/bugs/é.md", ".plans", 4),
        ("mkdir -p .plans/bugs; echo x > .plans/bugs/a.local.md", ".plans/bugs/a.local.md", 4),
    ],
)
def test_a_check_cannot_hide_a_forbidden_write(rig, unconfined, work, path, code):
    rig.plan(check=work)
    rig.serve(FIX)
    assert rig.run(code=code)["results"][0]["offending"][0].startswith(path)
    assert rig.box.git("-C", str(rig.pool), "status", "--porcelain", "--ignored") == ""
    assert (rig.pool / "other.py").read_text() == "KEEP = 1\n"
    assert "feature/fix" not in rig.branches()


def test_a_checks_own_commit_in_scope_is_replaced_by_ours(rig, unconfined):
    rig.plan(check=COMMIT)
    rig.serve(FIX)
    assert rig.run()["checks_passed"]
    assert rig.box.git("log", "--format=%s", "main..feature/fix") == "Fix add"


def test_our_own_git_commands_run_no_hook(rig, tmp_path):
    for name in ("post-checkout", "post-index-change"):
        rig.box.write(f".git/hooks/{name}", f"#!/bin/sh\ntouch {tmp_path}/ran\n").chmod(0o755)
    rig.serve(FIX)
    assert rig.run()["verified"] and not (tmp_path / "ran").exists()


def test_ignored_files_are_reported_and_removed_while_caches_stay(rig):
    caches = "mkdir __pycache__ .ruff_cache; echo '*' > .ruff_cache/.gitignore; : > __pycache__/a"
    rig.plan(check=f"{caches}; echo x > .env; mkdir t; echo '*' > t/.gitignore; echo x > t/x")
    rig.serve(FIX)
    assert rig.run()["checks_passed"]
    assert "git ignores: .env, t/.gitignore, t/x" in rig.log
    left = {path.name for path in rig.pool.iterdir()}
    assert left >= {"__pycache__", ".ruff_cache"} and not left & {".env", "t"}


def test_changing_the_env_file_that_setup_made_fails_the_run(rig):
    rig.settings(setup="echo real > .env")
    rig.plan(check="echo faked >> .env")
    rig.plan(check="grep -qx real .env && ! grep faked .env", rel="bugs/next.md")
    rig.serve(FIX)
    assert rig.run(code=5)["results"][0]["offending"] == (".env",)
    assert rig.run("bugs/next.md")["checks_passed"]


def test_ignored_files_in_a_named_checkout_are_only_reported(rig):
    rig.settings(sandbox={"write": ["."]})
    rig.plan(check="echo x > .env")
    rig.serve(FIX)
    rig.run(worktree=str(rig.box.root))
    assert "git ignores: .env" in rig.log and (rig.box.root / ".env").exists()


@linux_only
@pytest.mark.parametrize("ending", ["exit 0", "trap 'kill 0' EXIT", "exec sleep 300"])
async def test_a_daemon_ends_with_its_check(tmp_path, ending):
    heard = []
    task = asyncio.create_task(check(f"{DAEMON}; {ending}", tmp_path, heard=heard))
    await asyncio.to_thread(wait_until, lambda: heard)
    if "sleep" in ending:
        task.cancel()
    await asyncio.wait([task])
    assert is_gone(heard[0])


@linux_only
def test_a_daemon_ends_when_the_run_is_killed(rig, tmp_path, unconfined):
    pid = tmp_path / "pid"
    rig.plan(check=f"{DAEMON} > {pid}; sleep 300")
    rig.serve(FIX)
    run_id = rig.start()
    wait_until(lambda: pid.exists() and pid.read_text().strip())
    psutil.Process(journal_lines(rig.project, run_id)[0]["pid"]).kill()
    wait_until(lambda: is_gone(pid.read_text()))


async def test_a_check_that_kills_its_keeper_fails_and_leaves_nothing(tmp_path):
    result = await check("sleep 300 & echo $!; kill -9 $PPID; wait", tmp_path)
    assert result.failure
    wait_until(lambda: is_gone(result.output))


async def test_200_mb_of_bad_bytes_on_one_line_stay_bounded(tmp_path):
    heard = []
    tracemalloc.start()
    try:
        command = r"head -c 200000000 /dev/zero; printf '\377\376end'"
        result = await check(command, tmp_path, time_limit=60, heard=heard)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.output.endswith("\ufffdend") and peak < 5e6 and len("".join(heard)) < 70_000
