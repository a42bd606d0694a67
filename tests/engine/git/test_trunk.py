"""Which branch work starts from and lands on."""

import os
import pty
import subprocess

import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trunk import find_base
from tests.support.desk import FIXED
from tests.support.projects import COMMAND
from tests.support.remote import Remote, commit_file
from tests.support.rig import FIX


def base_of(box):
    return find_base(box.project, open_repository(str(box.root)))


def test_work_lands_on_mainline_and_no_branch_is_made(rig):
    rig.serve(FIX)
    commit = rig.run()["commit"]
    assert rig.box.json("review", "fix", "--approve")["target"] == "main"
    assert rig.branches() == ["feature/fix", "main"]
    assert rig.box.git("rev-parse", "HEAD") == commit
    assert (rig.box.root / "calc.py").read_text() == FIXED
    assert "there is no integration branch" in rig.box.cli("review", "--promote").stdout
    assert rig.box.json("review", "--promote")["outcome"] == "no-integration"


def test_the_setting_names_the_branch_and_only_one_command_makes_it(rig):
    rig.box.git("branch", "dev")
    rig.settings(integration="release/2")
    rig.serve(FIX)
    with pytest.raises(AnchorError, match="names release/2, and there is no such branch"):
        rig.run()
    made = rig.box.json("worktree", "ensure-integration")
    assert made == {"integration": "release/2", "created": True}
    commit = rig.run()["commit"]
    rig.box.cli("review", "fix", "--approve")
    assert rig.box.git("rev-parse", "release/2", "dev").split() == [commit, rig.base]
    assert [(r["branch"], r["target"]) for r in rig.box.json("merges")] == [("release/2", "main")]
    rig.settings(integration="main")
    assert not base_of(rig.box).has_integration


@pytest.mark.parametrize("name", ["origin/dev", "-x", "a b", "a..b", "HEAD", "dev/", 1.10])
def test_a_setting_that_is_no_branch_name_is_refused(rig, name):
    rig.settings(integration=name)
    with pytest.raises(AnchorError, match="`integration`"):
        load_settings(rig.project)


def test_a_dev_of_this_clone_is_kept_and_doctor_says_how_to_drop_it(desk):
    assert base_of(desk.box).integration.name == "dev"
    assert "git branch -d dev" in desk.box.cli("doctor", code=None).stdout


@pytest.mark.parametrize("trunk", ["main", "dev"])
def test_work_starts_from_the_fetched_upstream_if_that_is_simply_ahead(rig, trunk):
    rig.box.git("switch", "-C", trunk)
    theirs = Remote(rig.box, *{"main", trunk}).clone("theirs", "-b", trunk)
    newer = commit_file(theirs, "other.py", "KEEP = 2\n")
    theirs.git("push")
    rig.box.git("fetch")
    rig.serve(FIX)
    report = rig.run()
    assert report["base"] == newer and f"from origin/{trunk} at" in rig.log
    assert rig.box.git("rev-parse", trunk) == rig.base
    rig.box.cli("review", "fix", "--approve")
    assert rig.box.git("rev-parse", trunk) == report["commit"]


def test_a_trunk_that_has_diverged_from_its_upstream_is_named(rig):
    theirs = Remote(rig.box).clone("theirs")
    commit_file(theirs, "theirs", "1")
    theirs.git("push")
    ours = commit_file(rig.box, "ours", "1")
    rig.box.git("fetch")
    rig.serve(FIX)
    assert rig.run()["base"] == ours
    for said in (
        rig.log,
        *(rig.box.cli(*c, code=None).stdout for c in (["doctor"], ["review", "fix"])),
    ):
        assert "main and origin/main have diverged" in said


@pytest.fixture
def theirs(rig):
    """Another clone, which has pushed a `develop` that is ahead of `main`."""
    other = Remote(rig.box).clone("theirs")
    other.git("switch", "-c", "develop")
    commit_file(other, "new", "1")
    other.git("push", "origin", "develop")
    rig.box.git("fetch")
    rig.serve(FIX)
    return other


def test_an_integration_branch_of_the_remote_is_used_while_it_is_ahead(rig, theirs):
    assert rig.run()["base"] == theirs.git("rev-parse", "develop")
    assert "using origin/develop, which is ahead of main" in rig.log
    assert "develop" not in rig.branches()
    rig.box.git("merge", "--no-ff", "-m", "Release", "origin/develop")
    commit_file(theirs, "newer", "1")
    theirs.git("push", "origin", "develop")
    rig.box.git("fetch")
    assert base_of(rig.box).integration.name == "develop"
    commit_file(rig.box, "since it was abandoned", "1")
    assert base_of(rig.box).integration.name == "main"


def test_at_a_terminal_that_is_asked_once(rig, theirs):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"nonsense\nmain\n")
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.DEVNULL}
    subprocess.run([*COMMAND, "run", "fix"], cwd=rig.box.root, check=True, timeout=60, **streams)
    assert os.read(keyboard, 1 << 16).count(b"Which branch should work land on?") == 2
    os.close(keyboard), os.close(terminal)
    assert rig.box.git("rev-parse", "feature/fix~") == rig.base
    assert (base_of(rig.box).integration.name, base_of(rig.box).undecided) == ("main", "")


def test_a_plans_branch_is_never_mainline(rig):
    rig.box.git("branch", "-m", "trunk")
    rig.box.git("switch", "-c", "feature/other")
    assert base_of(rig.box).integration.name == "trunk"


def test_a_branch_under_dev_is_no_obstacle(rig):
    rig.box.git("branch", "dev/experiment")
    rig.serve(FIX)
    rig.run()
    assert rig.box.json("review", "fix", "--approve")["target"] == "main"
    said = rig.box.cli("worktree", "ensure-integration", code=2).stderr
    assert "cannot have a branch dev beside the branch dev/experiment" in said


@pytest.mark.parametrize("other", ["feature", "feature/fix/part"])
def test_a_branch_in_the_way_is_named_before_a_model_is_asked(rig, other):
    rig.box.git("branch", other)
    server = rig.serve(FIX)
    with pytest.raises(AnchorError, match=f"branch feature/fix beside the branch {other}\n"):
        rig.run()
    assert not server.requests and rig.box.lane("bugs") == ["fix.md"]


def test_of_two_plans_with_one_branch_name_only_one_runs(rig):
    rig.plan(rel="bugs/a b.md")
    rig.plan(rel="bugs/a-b.md")
    server = rig.serve(FIX)
    with pytest.raises(AnchorError, match="'a b' and 'a-b' would share feature/a-b"):
        rig.run("bugs/a b.md")
    assert not server.requests
    assert rig.run("bugs/a-b.md")["branch"] == "feature/a-b"
