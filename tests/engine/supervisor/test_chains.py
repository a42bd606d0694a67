"""Dependent plans run on top of each other in one night, and land in order."""

import os
import signal
import subprocess

import pytest

from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.supervisor.chains import Chains
from tests.app.driver import running
from tests.support.chains import CHAIN, DIAMOND, night, stock
from tests.support.projects import COMMAND, wait_until
from tests.support.rig import table


def assert_all_land_in_order(rig, plans):
    for slug in plans:
        shown = rig.box.json("review", slug)
        assert shown["verified"] and [file["path"] for file in shown["files"]] == [f"{slug}.txt"]
        assert "moved" not in {concern["kind"] for concern in shown["concerns"]}
    for slug in plans:
        rig.box.cli("review", slug, "--approve")
    assert rig.delivered("dev") == sorted(f"{slug}.txt" for slug in plans)


def test_a_chain_and_a_diamond_are_delivered_in_one_night_and_count_as_two(rig):
    server = stock(rig, CHAIN | DIAMOND)
    rig.box.plan("features/zzz.md", steps=table(("Make z.txt", "z.txt", "true")), priority="P3")
    night(rig, "--review-limit=2")
    assert len(rig.box.lane("review-needed")) == len(server.requests) == 9
    assert rig.box.json("review", "foot")["stands_on"] == ["left", "right"]
    assert "dev, after d: verified" in rig.box.cli("review", "e").stdout
    assert "stands on left, right" in rig.box.cli("board", "--once").stdout
    assert "cannot land before it" in rig.box.cli("review", "b", "--approve", code=2).stderr
    assert_all_land_in_order(rig, CHAIN | DIAMOND)


def test_needs_work_on_the_first_link_restacks_the_rest_with_no_model(rig):
    server = stock(rig, CHAIN | DIAMOND)
    night(rig)
    for first in ("a", "top"):
        rig.box.cli("review", first, "--needs-work", f"Put second in {first}.txt")
    assert "it is in features/" in rig.box.cli("review", "b", "--approve", code=2).stderr
    night(rig, "--review-limit=2")
    assert len(server.requests) == 11
    assert rig.box.git("show", "feature/e:a.txt", "feature/foot:top.txt").split() == ["second"] * 2
    assert rig.box.json("review", "e")["closing_words"]
    assert_all_land_in_order(rig, CHAIN | DIAMOND)


@pytest.mark.parametrize("moment", ["before the branch moves", "in the check"])
@pytest.mark.parametrize(("plans", "killed"), [(CHAIN, "c"), (DIAMOND, "foot")])
def test_a_kill_during_a_restack_loses_nothing(rig, tmp_path, moment, plans, killed):
    first, *_, last = plans
    is_in_check = moment == "in the check"
    pause = f"if test -f {tmp_path}/armed; then touch {tmp_path}/there; sleep 60; fi"
    in_check = f" && if test -f {killed}.txt && grep -q second {first}.txt; then {pause}; fi"
    server = stock(rig, plans, in_check if is_in_check else "")
    rig.settings(sandbox="off")
    night(rig)
    rig.box.cli("review", first, "--needs-work", f"Put second in {first}.txt")
    real = subprocess.getoutput("command -v git")
    script = f'#!/bin/sh\ncase "$*" in *"restacked refs/heads/feature/{killed}"*) {pause};; esac\n'
    rig.box.write(tmp_path / "bin/git", f'{script}exec {real} "$@"\n').chmod(0o755)
    path = os.environ["PATH"] if is_in_check else f"{tmp_path}/bin:{os.environ['PATH']}"
    (tmp_path / "armed").touch()
    up = subprocess.Popen(
        [*COMMAND, "up"], cwd=rig.box.root, env={**os.environ, "PATH": path}, start_new_session=True
    )
    try:
        wait_until((tmp_path / "there").exists, 60)
    finally:
        os.killpg(up.pid, signal.SIGKILL)
        up.wait()
    (tmp_path / "armed").unlink()
    assert [file["path"] for file in rig.box.json("review", killed)["files"]] == [f"{killed}.txt"]
    night(rig)
    assert len(server.requests) == len(plans) + 1
    assert rig.box.git("show", f"feature/{last}:{first}.txt") == "second"
    assert_all_land_in_order(rig, plans)


def test_a_commit_that_was_squashed_away_never_lands(rig):
    stock(rig, {"a": "", "b": "a"})
    night(rig)
    box, dropped = rig.box, rig.box.git("rev-parse", "feature/a")
    squashed = box.git("commit-tree", "-p", "dev", "-m", "Squashed", "feature/a^{tree}")
    box.git("update-ref", "refs/heads/dev", squashed)
    box.cli("plan", "move", "a", "completed")
    assert "was restacked on dev; look" in box.cli("review", "b", "--approve", code=2).stderr
    assert box.json("review", "b")["verified"]
    box.git("update-ref", "refs/heads/dev", f"{squashed}^")
    assert "waits on a: merge" in box.cli("review", "b", "--approve", code=2).stderr
    box.git("update-ref", "refs/heads/dev", squashed)
    box.cli("review", "b", "--approve")
    assert dropped not in box.git("rev-list", "dev") and rig.delivered("dev") == ["a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("notes", "extra_check", "told"),
    [
        ("Put theirs in b.txt", "", "conflicted with a in b.txt"),
        ("Put second in a.txt", " && ! grep -qs second a.txt || grep -qs mended b.txt", "failed"),
    ],
)
def test_a_conflict_or_a_failure_goes_to_the_model(rig, notes, extra_check, told):
    server = stock(rig, {"a": "", "b": "a", "c": "b"})
    check = f"test -f b.txt{extra_check}"
    rig.box.plan("features/b.md", steps=table(("Make b.txt", "b.txt", check)), depends_on="a")
    night(rig)
    rig.box.cli("review", "a", "--needs-work", notes)
    night(rig)
    assert len(server.requests) == 5 and told in server.requests[-1].last
    assert rig.box.git("show", "feature/c:b.txt") == "mended"
    for slug in "abc":
        rig.box.cli("review", slug, "--approve")


def test_dependents_of_a_discarded_plan_wait_until_the_dependency_is_dropped(rig):
    stock(rig, {"a": "", "b": "a"})
    row = ("Make b.txt", "b.txt", "test -f b.txt")
    rig.box.plan("features/b.md", steps=table(row), depends_on="a")
    night(rig)
    rig.box.cli("plan", "discard", "a", "not wanted")
    assert "it was discarded" in rig.box.cli("review", "b", "--approve", code=2).stderr
    assert "discarded: a" in rig.box.cli("board", "--once").stdout
    rig.box.plan("review-needed/b.md", steps=table(row))
    night(rig)
    assert_all_land_in_order(rig, ["b"])


@pytest.mark.parametrize("cause", ["setting", "unchecked", "conflict"])
def test_what_is_not_stacked(rig, cause):
    stock(rig, {"a": "", "b": "", "c": "a, b"})
    if cause == "setting":
        rig.settings(stack=False)
    else:
        check = None if cause == "unchecked" else "true"
        rig.box.plan("features/b.md", steps=table(("Put other in a.txt", "a.txt", check)))
    said = night(rig)
    assert rig.box.lane("features") == ["c.md"] and "feature/c" not in rig.branches()
    why = {"setting": "UNMET", "unchecked": "have not passed", "conflict": "conflicts in a.txt"}
    assert why[cause] in said.stdout + said.stderr


def test_setup_never_runs_on_a_prerequisite_that_nobody_approved(rig):
    stock(rig, {"a": "", "b": "a"}, " && test ! -s saw.log")
    rig.settings(setup="cat a.txt > saw.log || true")
    night(rig)
    rig.box.cli("review", "b", "--check")
    assert rig.box.json("review", "b")["verified"]


def test_by_hand_it_takes_a_flag_and_other_workers_still_see_it_unmet(rig):
    stock(rig, {"a": "", "b": "a"})
    rig.box.cli("run", "a")
    assert "--stack" in rig.box.cli("run", "b", code=1).stderr
    assert "deps UNMET: a" in rig.box.cli("work", "--triage", code=None).stdout
    rig.box.cli("run", "b", "--stack")
    assert_all_land_in_order(rig, "ab")


async def test_the_app_asks_first_and_the_card_says_what_it_stands_on(rig):
    stock(rig, {"a": "", "b": "a"})
    rig.box.cli("run", "a")
    async with running(rig.project) as app:
        await app.see("waits on “")
        await app.press("r")
        await app.see("Start b on top of a")
        await app.press("y")
        await app.until(lambda: len(rig.box.lane("review-needed")) == 2)
        await app.see("· on “")


async def test_looking_over_a_stack_again_takes_no_git_command_for_each_plan(rig, monkeypatch):
    stock(rig, CHAIN)
    night(rig)
    snapshot, chains = Snapshot(Project(str(rig.box.root))), Chains(pytest.fail)
    chains.survey(snapshot, may_stack=True)
    await chains.update(snapshot, ())
    trace = rig.box.root / ".git/trace"
    monkeypatch.setenv("GIT_TRACE", str(trace))
    await chains.update(snapshot, ())
    assert chains.held_back() and not chains.waiting
    assert 0 < trace.read_text().count("built-in: git") < len(CHAIN)
