import os
import time

import pytest

from anchor_tui.engine.locks import locked
from anchor_tui.engine.runs.clean import clean
from tests.support.past_runs import past_run
from tests.support.rig import FIX


def reasons(project, **options):
    items = clean(project, days=0, apply=True, **options)
    assert not any(item.error for item in items)
    return {item.kind: item.kept_because for item in items}


def complete(box):
    os.renames(box.root / ".plans/review-needed/fix.md", box.root / ".plans/completed/fix.md")


def test_work_and_evidence_stay_until_merged_and_completed(rig):
    rig.serve(FIX)
    folder, box = rig.box.runs / rig.run()["run"], rig.box
    box.git("branch", "-f", "dev", "feature/fix")
    waits = "its plan awaits review"
    assert reasons(rig.project) == {"worktree": "", "branch": waits, "run": waits}
    assert not rig.pool.exists()
    complete(box)
    box.git("branch", "-f", "dev", "main")
    assert reasons(rig.project) == {"branch": "not merged", "run": "not merged"}
    box.git("branch", "-f", "dev", "feature/fix")
    assert "kept 1 run: newer than 30 days" in box.cli("runs", "clean").stdout
    assert len(box.json("runs", "clean", "--older-than", 0)["remove"]) == 2
    assert folder.exists() and "feature/fix" in rig.branches()
    box.cli("runs", "clean", "--older-than", 0, "--apply")
    assert not folder.exists() and rig.branches() == ["dev", "main"]


@pytest.mark.parametrize("name", ["calc.py", "notes.txt", ".env"])
def test_a_worktree_with_anything_of_yours_stays(rig, name):
    rig.serve(FIX)
    rig.run()
    (rig.pool / name).write_text("mine")
    assert reasons(rig.project)["worktree"]
    assert (rig.pool / name).read_text() == "mine"


def test_a_worktree_that_is_in_use_or_has_its_own_commit_stays(rig):
    rig.serve(FIX)
    rig.run()
    with locked(f"{rig.pool}.lock"):
        assert reasons(rig.project)["worktree"] == "a run is live"
    ended = time.time()
    while time.time() < ended + 0.03:  # a tick of the file system's clock
        rig.box.git("status")
    rig.box.git("-C", str(rig.pool), "commit", "-q", "--allow-empty", "-m", "Mine")
    assert "commits" in reasons(rig.project)["worktree"]


def test_a_live_run_and_a_dead_runs_salvage_stay(box):
    box.commit()
    live, dead = past_run(box, "a", 1000, None), past_run(box, "b", 1000, None)
    past_run(box, "c", 1000, None)
    box.write(box.runs / f"{dead}/left-over-run-1.diff", "work")
    with locked(box.project.run_lock(live)):
        clean(box.project, apply=True)
    assert sorted(path.name for path in box.runs.iterdir()) == [live, dead]
