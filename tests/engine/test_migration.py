"""A project that version 0.1.0 filled opens whole.

The stored file holds that project's commits and files, and what 0.1.0 itself answered about it.
"""

import errno
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import locate_project

STORED = json.loads(Path(__file__).with_name("stored_by_0_1_0.json").read_text())
RECORDS = {
    path.removeprefix("var/"): text
    for path, text in STORED["files"].items()
    if path.startswith("var/") and not path.startswith("var/fleet-metrics/")
}
A_RUN = min(path.split("/")[1] for path in RECORDS if path.endswith("report.json"))


@pytest.fixture
def old(box):
    box.git("init", "-q", "-b", "main")
    command = ["git", "fast-import", "--quiet"]
    subprocess.run(command, cwd=box.root, input=STORED["git"].encode(), check=True)
    box.git("reset", "-q", "--hard")
    for path, text in STORED["files"].items():
        box.write(path, text)
    os.utime(box.plans / "review-needed/notes.md", (1, 1))  # It was delivered first.
    add_old_worktree(box, 1)
    return box


def add_old_worktree(box, number):
    box.git("worktree", "add", "-q", "--detach", f"var/worktrees/run@{number}", "feature/notes")
    box.write(f"var/worktrees/run@{number}.lock", "")
    box.write(f".git/worktrees/run@{number}/anchor-tui-holder", A_RUN)
    return box.root / f"var/worktrees/run@{number}"


def moved_records(box):
    folder = box.root / ".git/anchor-tui/main"
    spare_copies = f"{box.project.spare_copies}/"
    files = (f for f in folder.rglob("*") if f.is_file() and not str(f).startswith(spare_copies))
    return {str(f.relative_to(folder)): f.read_text() for f in files}


def assert_contains(now, then):
    """Later versions may add keys. What 0.1.0 called verified is now `checks_passed`."""
    if isinstance(then, dict):
        if "verified" in then and "checks_passed" in now:
            assert now["verified"] is False
            now = {**now, "verified": now["checks_passed"]}
        if "unchecked" in then:  # The prose under Done when now follows.
            now = {**now, "unchecked": now["unchecked"][: len(then["unchecked"])]}
        for key, value in then.items():
            assert_contains(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_contains(*pair)
    else:
        assert now == then or str(then).startswith("/tmp/")  # the project was somewhere else


def assert_answers_as_before(box):
    for command, answer in STORED["answers"].items():
        assert_contains(box.json(*command.split()), answer)


def test_runs_usage_and_reviews_are_all_there(old):
    assert_answers_as_before(old)
    assert moved_records(old) == RECORDS
    assert os.listdir(old.root / "var") == ["fleet-metrics"]
    assert "run@" not in old.git("worktree", "list")
    assert "Short." in old.cli("plan", "revise", "users", "shorter please", "--apply").stdout
    for run in old.json("runs", "list")["runs"]:
        assert Path(run["folder"], "journal.jsonl").stat().st_mode & 0o777 == 0o600
    old.cli("review", "notes", "--approve")
    assert old.git("show", "dev:notes.txt") == "hello"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("across_disks", [False, True])
def test_a_migration_that_is_killed_again_and_again_loses_nothing(old, monkeypatch, across_disks):
    calls = itertools.count(1)

    def mortal(act):
        def call(source, *rest, **options):
            if across_disks and rest and "/var/" in source and "/.git/" in rest[0]:
                raise OSError(errno.EXDEV, "another disk")
            act(source, *rest, **options)
            if next(calls) % 3 == 0:
                raise Killed

        return call

    kills = 0
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        for kills in range(200):  # noqa: B007
            try:
                locate_project(str(old.root))
                break
            except Killed:
                continue
    assert 10 < kills < 199 and moved_records(old) == RECORDS
    assert_answers_as_before(old)


@pytest.mark.parametrize("lock", [f"runs/{A_RUN}/lock", "supervisor/lock", "runs/.review/lock"])
def test_it_waits_for_an_old_process_and_reads_the_records_in_place(old, lock):
    with locked(str(old.root / "var" / lock)):
        assert_contains(old.json("runs", "usage"), STORED["answers"]["runs usage"])
        assert not moved_records(old) and (old.root / "var/worktrees/run@1").exists()
        assert "still in var/" in old.cli("doctor", code=None).stdout
    old.cli("runs")
    assert moved_records(old) == RECORDS


def test_old_worktrees_stay_where_something_would_be_lost(old):
    edited, ignored, committed, copied = (add_old_worktree(old, n) for n in range(2, 6))
    (edited / "calc.py").write_text("mine")
    (ignored / ".env").write_text("ONLY=here")
    old.git("-C", committed, "commit", "--allow-empty", "-m", "Mine")
    shutil.copy(old.write(".env", "A=1"), copied)
    said = old.cli("doctor", code=None).stdout
    left = sorted(path for path in edited.parent.iterdir() if path.is_dir())
    assert left == [edited, ignored, committed] and all(str(path) in said for path in left)


def test_what_the_old_version_writes_later_is_added(old):
    old.cli("runs")
    journal = "runs/.calls/journal.jsonl"
    later = RECORDS[journal].replace('"time":1', '"time":2')
    old.write(f"var/{journal}", later)
    old.cli("runs")
    assert moved_records(old)[journal] == RECORDS[journal] + later


def test_a_projects_own_files_in_var_are_left(box):
    own = [
        "var/runs/results.csv",
        "var/deliveries/may.json",
        "var/supervisor/log",
        "var/specs/a.md",
    ]
    for path in own:
        box.write(path, "{}")
    box.commit()
    box.cli("runs")
    assert box.git("status", "--porcelain") == "" and ".git" in box.project.records
