"""`plan restore` brings back what git removed, and nothing that a person deleted."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from anchor_tui.engine.plans import spare_copies
from anchor_tui.engine.plans.lost import lost_plans, restore_lost
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import PLANS_GITIGNORE
from tests.support.projects import ScratchProject, plan_text
from tests.support.trees import contents


@pytest.fixture
def repo(box):
    box.write(".plans/.gitignore", "\n".join(PLANS_GITIGNORE))
    box.plan("features/tracked.md")
    box.commit()
    return box


def look(box):
    take_snapshot(box.project).plans()


def lost(box):
    return list(lost_plans(box.project))


def spare_bytes(box):
    return b"".join(contents(Path(box.project.spare_copies)).values())


def test_check_names_the_plans_and_restore_brings_them_back(repo):
    repo.cli("plan", "new", "First")
    repo.cli("plan", "promote", "first")
    repo.cli("plan", "escalate", "first", "Which way?")
    by_hand = repo.plan("bugs/second.local.md", age=500)
    repo.cli("board", "--json")
    by_hand.write_bytes(plan_text(goal="Édited.").replace("\n", "\r\n").encode())
    by_hand.chmod(0o600)
    repo.plan("drafts/third.md")
    repo.cli("board", "--json")
    rels = ["ambiguous/first.local.md", "bugs/second.local.md", "drafts/third.md"]
    before = {rel: (repo.plans / rel).read_bytes() for rel in rels}

    repo.git("clean", "-xfd")
    repo.cli("board", "--json")
    assert [finding["rel"] for finding in repo.json("check", code=1)["findings"]] == rels
    assert repo.json("plan", "restore", "second")["rel"] == rels[1]
    assert [one["rel"] for one in repo.json("plan", "restore")["restored"]] == [rels[0], rels[2]]

    assert {rel: (repo.plans / rel).read_bytes() for rel in rels} == before
    assert stat.S_IMODE(by_hand.stat().st_mode) == 0o600
    assert repo.git("status", "--porcelain") == "?? .plans/drafts/"
    repo.cli("check")
    repo.cli("plan", "restore", code=1)


def test_the_whole_folder_comes_back_with_its_plans_still_private(box):
    box.write("src/a.py", "")
    box.commit()
    box.cli("plan", "new", "Only")
    box.git("clean", "-xfd")
    assert not box.plans.exists()
    assert "plan restore" in box.cli("board", "--once", code=1).stderr
    assert "drafts/only.local.md" in box.cli("check", code=1, cwd=box.root / "src").stdout
    box.cli("plan", "restore", cwd=box.root / "src")
    assert box.lane("drafts") == ["only.local.md"]
    assert "only" not in box.git("status", "--porcelain", "-uall")


@pytest.mark.parametrize(
    ("command", "taken"),
    [
        ("clean -xfd", ["drafts/a.local.md", "drafts/b.md"]),
        ("clean -Xfd", ["drafts/a.local.md"]),
        ("clean -fd", ["drafts/b.md"]),
        ("stash -a; stash drop", ["drafts/a.local.md", "drafts/b.md"]),
    ],
)
def test_each_way_that_git_removes_files(repo, command, taken):
    repo.plan("drafts/a.local.md")
    repo.plan("drafts/b.md")
    look(repo)
    for part in command.split(";"):
        repo.git(*part.split())
    assert lost(repo) == taken
    assert restore_lost(repo.project) == taken
    (repo.plans / taken[0]).unlink()
    assert lost(repo) == []


def test_a_plan_that_was_put_away_on_purpose_stays_away(repo):
    for slug in ("deleted", "discarded", "renamed", "moved"):
        repo.plan(f"drafts/{slug}.local.md", goal=f"The {slug} one.")
    look(repo)
    repo.cli("plan", "discard", "discarded", "no")
    drafts = repo.plans / "drafts"
    (drafts / "deleted.local.md").unlink()
    (drafts / "renamed.local.md").rename(drafts / "new.local.md")
    (drafts / "moved.local.md").rename(repo.plans / "features/moved.local.md")
    repo.cli("check")
    repo.cli("plan", "restore", "deleted", code=1)
    assert b"deleted one" not in spare_bytes(repo)
    repo.git("clean", "-xfd")
    assert lost(repo) == ["drafts/new.local.md", "features/moved.local.md"]


def test_a_scan_in_the_middle_of_a_clean_loses_nothing(repo):
    last = repo.plan("features/a.local.md")
    look(repo)
    shutil.rmtree(repo.plans / ".clean-markers")
    look(repo)
    last.unlink()
    assert lost(repo) == ["features/a.local.md"]


def test_a_plan_that_git_still_has_is_not_lost(repo):
    repo.plan("drafts/a.md")
    look(repo)
    repo.git("switch", "-c", "work")
    repo.commit()
    repo.git("switch", "main")
    repo.git("clean", "-fd")
    assert lost(repo) == []


def test_copies_are_private_and_expire(repo, monkeypatch):
    repo.plan("drafts/a.local.md", goal="A secret.")
    look(repo)
    repo.git("clean", "-xfd")
    assert lost(repo) and b"A secret." in spare_bytes(repo)
    holding = [f for f in Path(repo.project.spare_copies).iterdir() if f.stat().st_size]
    assert {stat.S_IMODE(file.stat().st_mode) for file in holding} == {0o600}
    monkeypatch.setattr(spare_copies, "_KEPT_DAYS", 0)
    assert not lost(repo) and b"A secret." not in spare_bytes(repo)


@pytest.mark.parametrize("index_version", ["2", "4"])
def test_a_project_in_a_subfolder_and_no_git_process(repo, tmp_path, index_version):
    inner = ScratchProject(repo.root / "sub")
    inner.plan("features/public.md", goal="In git.")
    repo.commit()
    repo.git("update-index", "--index-version", index_version)
    inner.plan("features/tracked.md", goal="Not in git.")
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f"#!/bin/sh\necho $* > {tmp_path}/started\n")
    spy.chmod(0o755)
    inner.cli("board", "--json", env={"PATH": f"{spy.parent}:{os.environ['PATH']}"})
    assert not (tmp_path / "started").exists()
    assert index_version == "4" or b"In git." not in spare_bytes(inner)
    repo.git("clean", "-xfd")
    assert lost(inner) == ["features/tracked.md"]


def test_damaged_copies_are_made_again(repo):
    repo.plan("drafts/a.local.md")
    look(repo)
    for file in Path(repo.project.spare_copies).iterdir():
        file.write_bytes(file.read_bytes()[:7])
    look(repo)
    repo.git("clean", "-xfd")
    assert lost(repo) == ["drafts/a.local.md"]
