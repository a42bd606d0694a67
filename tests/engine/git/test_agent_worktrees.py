import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git import agent_worktrees
from anchor_tui.engine.git.branches import feature_branch
from anchor_tui.engine.git.trunk import ensure_integration
from tests.support.projects import ScratchProject
from tests.support.trees import write_lease


@pytest.fixture
def repo(box):
    box.write("a.txt", "a\n")
    box.commit()
    return box


def ensure(repo, agent_id="mid-1", slug=None):
    return agent_worktrees.ensure_agent_worktree(repo.project, agent_id, slug)


def commit_in(repo, worktree):
    repo.git("-C", worktree.path, "commit", "--allow-empty", "-m", "Work")
    return repo.git("-C", worktree.path, "rev-parse", "HEAD")


def test_the_commands(repo):
    path = str(repo.root / "var/worktrees/me-desk")
    assert repo.cli("worktree", "ensure-integration").stdout == "INTEGRATION=dev\nCREATED=yes\n"
    lines = repo.cli("worktree", "ensure", "--agent-id", "me@desk", "--slug", "a b").stdout
    assert lines.splitlines()[:5] == [
        *(f"WORKTREE={path}", "BRANCH=feature/a-b", "INTEGRATION=dev"),
        *("AGENT_ID=me@desk", f"PROJECT={repo.root}"),
    ]
    registry = json.loads((repo.root / "var/worktrees/registry.json").read_text())
    assert registry["agents"]["me@desk"]["path"] == path
    assert repo.git("status", "--porcelain") == ""
    listing = repo.cli("worktree", "list", cwd=path).stdout.split()
    assert listing == ["AGENT_ID", "BRANCH", "PATH", "me@desk", "feature/a-b", path]
    assert repo.cli("worktree", "path", "--agent-id", "me@desk").stdout == path + "\n"
    repo.cli("worktree", "remove", "--agent-id", "me@desk", "--delete-branch")
    repo.cli("worktree", "path", "--agent-id", "me@desk", code=1)
    assert repo.git("branch", "--list", "feature/*") == ""


def test_remove_loses_no_work(repo):
    worktree = ensure(repo, slug="x")
    tip = commit_in(repo, worktree)
    Path(worktree.path, "new.txt").write_text("unsaved")
    with pytest.raises(AnchorError, match="uncommitted"):
        agent_worktrees.remove_agent_worktree(repo.project, "mid-1")
    with pytest.raises(AnchorError, match="1 unmerged commit"):
        agent_worktrees.remove_agent_worktree(repo.project, "mid-1", force=True, delete_branch=True)
    agent_worktrees.remove_agent_worktree(repo.project, "mid-1", force=True)
    assert repo.git("rev-parse", "feature/x") == tip and not Path(worktree.path).exists()


def test_a_branch_in_use_is_never_reset(repo):
    tip = commit_in(repo, ensure(repo, slug="x"))
    with pytest.raises(AnchorError, match="feature/x"):
        ensure(repo, "mid-2", "x")
    assert repo.git("rev-parse", "feature/x") == tip


def test_only_ensure_integration_makes_an_integration_branch(repo):
    repo.plan("features/x.md")
    repo.cli("worktree", "ensure", "--agent-id", "a")
    repo.cli("work", "--agent-id", "b", "--ensure-worktree")
    assert repo.git("branch", "--list", "dev", "develop") == ""


@pytest.mark.parametrize("left", ["clean", "dirty", "deleted"])
@pytest.mark.parametrize("at_once", [False, True])
def test_the_agent_that_recovers_a_plan_gets_its_branch(repo, left, at_once):
    repo.plan("features/x.md")
    repo.cli("work", "--agent-id", "dead", "--ensure-worktree")
    dead = agent_worktrees.find_agent_worktree(repo.project, "dead")
    tip = commit_in(repo, dead)
    command = ("worktree", "ensure", "--agent-id", "new", "--slug", "x")
    assert "recover the plan first" in repo.cli(*command, code=2).stderr
    if left == "dirty":
        Path(dead.path, "a.txt").write_text("unfinished\n")
    elif left == "deleted":
        shutil.rmtree(dead.path)
    write_lease(repo, "in-progress/x.md", "dead", seconds_left=-1)

    recover = ("work", "--recover", "--slug", "x", "--agent-id", "new")
    if at_once:
        done = repo.cli(*recover, "--ensure-worktree")
    else:
        repo.cli(*recover)
        done = repo.cli(*command)

    assert "BRANCH=feature/x" in done.stdout
    assert repo.git("-C", "var/worktrees/new", "rev-parse", "HEAD") == tip
    assert (dead.path in done.stderr) == (left == "dirty")
    if left == "dirty":
        assert Path(dead.path, "a.txt").read_text() == "unfinished\n"


def test_things_in_the_way(repo):
    repo.write("var/worktrees/taken/file", "x")
    repo.write("var/worktrees/registry.json", "{broken")
    with pytest.raises(AnchorError, match="not a worktree"):
        ensure(repo, "taken")
    repo.git("switch", "-c", "agent/a-b")
    worktree = ensure(repo, "a b")
    assert worktree.branch == "agent/a-b-wt"
    with pytest.raises(AnchorError, match="belongs to agent 'a b'"):
        ensure(repo, "a-b")
    shutil.rmtree(worktree.path)
    assert ensure(repo, "a b") == worktree


def test_many_at_once(repo):
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda n: ensure(repo, f"w{n}", f"s{n}"), range(6)))
    assert agent_worktrees.list_agent_worktrees(repo.project) == made


def test_integration_is_tracked_from_origin_and_pushed_only_when_asked(repo, tmp_path):
    repo.git("branch", "develop")
    repo.git("clone", "-q", ".", str(tmp_path / "clone"))
    clone = ScratchProject(tmp_path / "clone")
    newer = clone.commit("Newer")
    assert ensure(clone).integration == "main"
    assert clone.git("branch", "--list", "develop") == ""
    assert ensure_integration(clone.project) == ("develop", False)
    clone.git("branch", "--force", "develop", newer)
    assert clone.git("rev-parse", "--abbrev-ref", "develop@{upstream}") == "origin/develop"
    assert repo.git("rev-parse", "develop") != newer
    agent_worktrees.ensure_integration(clone.project, push=True)
    assert repo.git("rev-parse", "develop") == newer


def test_every_slug_has_its_own_valid_branch(repo):
    slugs = [
        "fix",
        "feat/y",
        "a..b",
        "x.lock",
        "-x",
        "修复",
        "登录",
        "v1 修复",
        "v1 登录",
        "!!",
        "a/.b",
    ]
    branches = [feature_branch(slug) for slug in slugs]
    assert branches[:2] == ["feature/fix", "feat/y"] and len(set(branches)) == len(slugs)
    assert [repo.git("check-ref-format", "--branch", name) for name in branches] == branches
