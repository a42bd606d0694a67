"""Runs keep their worktrees and records out of the operator's checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.project import locate_project
from tests.support.other_host import GROUP
from tests.support.projects import COMMAND, ScratchProject, wait_until
from tests.support.rig import CHECK, FIX, Rig
from tests.support.sandbox import as_root, on_host

PRIVATE_WORDS = "Outbid the rival shop."
WAITS = f"{CHECK} && touch started && until test -e go; do sleep 0.02; done"


def test_the_operators_tools_see_the_checkout_as_before(rig):
    rig.box.write("test_one.py", "def test_one():\n    assert True\n")
    rig.box.commit()
    rig.serve(FIX)
    before = set(rig.box.root.rglob("*.py"))
    rig.box.cli("run", "fix")
    rig.box.cli("review", "fix", "--approve")
    assert set(rig.box.root.rglob("*.py")) == before
    assert rig.box.git("status", "--porcelain", ":!.plans") == ""
    command = [sys.executable, "-m", "pytest", "-q"]
    assert "1 passed" in subprocess.check_output(command, cwd=rig.box.root, text=True)


@pytest.mark.parametrize(
    "pack",
    [
        [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", ".."],
        pytest.param(
            ["npm", "pack", "--offline", "--no-update-notifier", "--pack-destination", ".."],
            marks=pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed"),
        ),
    ],
)
def test_a_package_ships_no_record_of_a_run(rig, tmp_path, pack):
    rig.box.write("package.json", '{"name": "shop", "version": "1.0.0"}')
    rig.box.write("pyproject.toml", '[project]\nname = "shop"\nversion = "1"\n')
    rig.plan(rel="bugs/own.local.md", goal=PRIVATE_WORDS)
    rig.serve(FIX)
    rig.box.cli("run", "own")
    assert PRIVATE_WORDS in (rig.box.root / "orchestration_run.json").read_text()
    (rig.box.plans / "review-needed/own.local.md").unlink()
    subprocess.run(pack, cwd=rig.box.root, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("shop-1*"))) as package:
        files = {m.name: package.extractfile(m).read().decode() for m in package if m.isfile()}
    assert any(name.endswith("calc.py") for name in files)
    assert not [name for name, text in files.items() if PRIVATE_WORDS in text or "journal" in name]


def test_the_checkouts_untracked_files_are_not_found_through_a_parent_folder(rig):
    rig.box.write("pytest.ini", "")
    rig.box.write(".env", "A=1\n")
    look = "d=$PWD; while test $d != /; do ls -a $d 2>&-; d=$(dirname $d); done"
    rig.plan(
        check=f"test $({look} | grep -cE '^(pytest[.]in.|[.]en.|calc.py)$') = 1".replace("|", "\\|")
    )
    rig.serve(FIX)
    assert rig.run()["checks_passed"]


def test_a_remote_and_a_hook_added_during_a_check_stay(rig):
    rig.plan(check=WAITS)
    rig.serve(FIX)
    run_id = rig.start()
    wait_until((rig.pool / "started").exists)
    rig.box.git("remote", "add", "mine", "../elsewhere")
    hook = rig.box.write(".git/hooks/pre-push", "#!/bin/sh\n")
    (rig.pool / "go").touch()
    assert rig.wait(run_id).verified and hook.exists() and rig.box.git("remote") == "mine"


def test_git_clean_has_no_effect_on_evidence_or_a_live_run(rig):
    rig.plan(rel="bugs/slow.md", check=WAITS)
    server = rig.serve(FIX, slots=2)
    done = rig.run()["run"]
    slow = rig.start("bugs/slow.md")
    wait_until((rig.pool / "started").exists)
    rig.box.git("clean", "-xffd")
    rig.box.write(".anchor/endpoints.yaml", server.registry())
    (outside := rig.box.root.parent / "next.md").write_text(rig.plan().read_text())
    assert rig.run(outside)["verified"] and rig.pool.with_name("run@2").exists()
    (rig.pool / "go").touch()
    assert rig.wait(slow).verified and rig.status(done).verified
    assert rig.box.lane("review-needed") == ["slow.md"]
    assert rig.box.json("review", "slow")["verified"]


@pytest.mark.parametrize("mode", [0o755, 0o775])  # the second is from a umask of 002
def test_records_and_the_pool_are_private(rig, mode):
    (rig.box.root / ".git").chmod(mode)
    rig.serve(FIX)
    rig.run()
    (run,) = rig.box.json("runs", "list")["runs"]
    folder = Path(run["folder"])
    assert folder.is_relative_to(rig.box.root / ".git/anchor-tui")
    for path in (rig.box.pool, folder, *folder.iterdir()):
        assert not path.stat().st_mode & 0o077


@as_root
def test_two_users_share_one_checkout(rig):
    rig.plan(rel="bugs/two.md")
    rig.serve(FIX)
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        root = shutil.copytree(rig.box.root, Path(scratch, "shop"))
        ScratchProject(root).git("config", "core.sharedRepository", "group")
        subprocess.run(
            f"chgrp -R {GROUP} .; chmod -R g+w .; find . -type d -exec chmod g+s {{}} +",
            shell=True,
            cwd=root,
            check=True,
        )
        for uid, *words in [
            (61001, "run", "fix"),
            (61002, "run", "two"),
            (61002, "review", "fix", "--approve"),
            (61001, "review", "two", "--approve"),
            (61002, "runs", "clean", "--apply"),
        ]:
            (home := Path(scratch, str(uid))).mkdir(exist_ok=True)
            (home / ".gitconfig").write_text("[safe]\ndirectory = *\n")
            os.chown(home, uid, uid)
            command = [*on_host(f"uid={uid}"), *COMMAND, *words]
            env = {**os.environ, "HOME": str(home), "USER": str(uid)}
            done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        assert ScratchProject(root).lane("completed") == ["fix.md", "two.md"]


def test_each_project_of_a_repository_has_its_own_records(rig, tmp_path):
    rig.box.git("worktree", "add", "--detach", tmp_path / "linked")
    roots = [rig.box.root, rig.box.root / "a/app", rig.box.root / "b/app", tmp_path / "linked"]
    folders = {Path(ScratchProject(root).project.records) for root in roots}
    assert len(folders) == 4 and {f.parent for f in folders} == {rig.box.root / ".git/anchor-tui"}


def test_a_moved_project_keeps_its_runs(rig, tmp_path):
    rig.serve(FIX)
    run_id = rig.run()["run"]
    moved = ScratchProject(rig.box.root.rename(tmp_path / "moved"))
    assert [run["id"] for run in moved.json("runs", "list")["runs"]] == [run_id]
    moved.cli("review", "fix", "--approve")


def test_the_pool_can_be_put_elsewhere_but_not_in_the_checkout(rig, tmp_path):
    rig.serve(FIX)
    rig.settings(worktrees_dir="var/pool")
    with pytest.raises(AnchorError, match="worktrees_dir"):
        rig.run()
    rig.settings(worktrees_dir="../big disk")
    assert rig.run()["verified"]
    (worktree,) = tmp_path.glob("big disk/*/run@1")
    assert locate_project(str(worktree)) == rig.project


@pytest.mark.parametrize("command", [["runs", "clean", "--apply"], ["doctor"]])
def test_pools_of_projects_that_are_gone_are_cleared_unless_they_hold_work(rig, tmp_path, command):
    pools = []
    for name in ("idle", "edited"):
        other = Rig(ScratchProject(tmp_path / name), rig._cleanup)
        other.serve(FIX)
        other.run()
        pools.append(other.box.pool)
        shutil.rmtree(other.box.root)
    (pools[1] / "run@1/mine.txt").write_text("keep me")
    rig.serve(FIX)
    rig.run()
    said = rig.box.cli(*command).stdout
    assert not pools[0].exists() and (pools[1] / "run@1/mine.txt").exists()
    assert "unsaved work" in said and "1 run, " in said and str(rig.box.records) in said


def test_a_new_clone_in_the_same_place_takes_over_the_pool(rig):
    rig.serve(FIX)
    rig.run()
    shutil.rmtree(rig.box.root / ".git")
    rig.box.commit()
    rig.plan(rel="bugs/next.md")
    assert rig.run("bugs/next.md")["verified"] and not rig.pool.with_name("run@2").exists()
