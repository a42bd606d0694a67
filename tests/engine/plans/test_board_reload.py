"""What makes a live board out of date, and what the next one keeps."""

import os
from pathlib import Path

import pytest

from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.leases import lease_path
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot


@pytest.mark.parametrize("run", ["a-run", None])
def test_only_the_renewal_of_a_live_run_is_passed_over(box, run):
    plan, lock = box.plan("bugs/a.md"), box.write(box.project.run_lock("a-run"), "")
    mover = Mover(box.project, "worker", run=run)
    with locked(str(lock)):
        rel = mover.take("bugs/a.md")
        board, changed = Board(Snapshot(box.project)), [lease_path(box.project, rel)]
        assert not board.is_outdated([])
        mover.renew_here(rel)
        assert board.is_outdated(changed) == (not run)
        assert board.is_outdated([*changed, str(plan)])
    assert board.is_outdated([]) == bool(run)


def test_a_lease_that_changes_hands_or_goes_is_noticed(box):
    box.plan("bugs/a.md")
    with locked(str(box.write(box.project.run_lock("a-run"), ""))):
        rel = Mover(box.project, "worker", run="a-run").take("bugs/a.md")
        board, lease = Board(Snapshot(box.project)), Path(lease_path(box.project, rel))
        lease.write_text(lease.read_text().replace("worker", "another"))
        assert board.is_outdated([str(lease)])
        lease.unlink()
        assert board.is_outdated([str(lease)])


def test_the_past_is_worked_out_again_only_when_it_has_changed(box):
    os.utime(box.plan("completed/old.md"), (0, 0))
    first = Board(Snapshot(box.project))
    second = Board(first.snapshot.refreshed([str(box.plan("bugs/a.md"))]), earlier=first)
    assert second.newest_completed is first.newest_completed
    third = Board(second.snapshot.refreshed([str(box.plan("completed/new.md"))]), earlier=second)
    assert [plan.slug for plan in third.newest_completed] == ["new", "old"]
    assert (tuple(second.throughput), tuple(third.throughput)) == ((0, 0), (1, 0))
