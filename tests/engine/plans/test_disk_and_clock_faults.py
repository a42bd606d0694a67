"""Trouble around the tree: a full disk, another tool's timing, a wrong clock, and our limits."""

import errno
import itertools
import os
import time
from pathlib import Path

import pytest

from anchor_tui.engine import cache, files
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.flows.files import MAX_NODES, load_flows
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans import leases, moves
from anchor_tui.engine.plans.board import throughput
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.edit import add_note
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.specs.architect import read_spec
from tests.support.projects import plan_text
from tests.support.trees import contents, write_lease

HELD = "in-progress/a.md"


@pytest.mark.parametrize(
    ("rel", "move"),
    [
        ("bugs/a.md", Mover.take),
        ("bugs/a.md", lambda me, rel: me.park(rel, "blocked", "the reason")),
        (HELD, Mover.recover),
    ],
)
def test_a_disk_that_fills_during_a_move_leaves_all_of_it_or_none(box, monkeypatch, rel, move):
    def open_while_there_is_room(descriptor, mode):
        if next(writes) >= room:
            os.close(descriptor)
            raise OSError(errno.ENOSPC, "No space left on device")
        return open(descriptor, mode)

    monkeypatch.setattr(files, "open", open_while_there_is_room, raising=False)
    monkeypatch.setattr(moves, "_SETTLE_SECONDS", 0)
    box.plan(rel)
    if rel == HELD:
        write_lease(box, HELD, "dead", -1)
    before = contents(box.plans)
    for room in range(9):  # noqa: B007 (the stand-in reads it)
        writes = itertools.count()
        try:
            move(Mover(box.project, "me"), rel)
        except OSError as error:
            assert error.filename.endswith(("a.md", "a.md.json"))
            assert contents(box.plans) == before
        else:
            break
    [plan] = (snapshot := Snapshot(box.project)).plans()
    assert room > 0
    assert snapshot.holding(plan).owner == "me" or plan.parked_for == "the reason"


@pytest.mark.parametrize("ours", [Mover.recover, Mover.renew, Mover.take])
@pytest.mark.parametrize("moment", ["before our swap", "after our swap"])
def test_a_tool_that_recovers_in_the_same_instant_is_the_only_winner(
    box, monkeypatch, ours, moment
):
    box.plan(HELD)
    file = write_lease(box, HELD, "me", -1)

    def recover_as_anchor(*_):
        file.unlink()
        write_lease(box, HELD, "them")

    hook = (moves, "keep_origin") if moment == "before our swap" else (time, "sleep")
    monkeypatch.setattr(*hook, recover_as_anchor)
    with pytest.raises(LostRace):
        ours(Mover(box.project, "me"), HELD)
    assert leases.read_lease(box.project, HELD).agent_id == "them"
    assert list(file.parent.iterdir()) == [file]


def test_a_plan_that_moves_during_a_scan_is_passed_over(box, monkeypatch):
    box.plan("bugs/a.md")
    monkeypatch.setattr("anchor_tui.engine.plans.scan.list_names", lambda _: ["gone.md", "a.md"])
    assert [plan.name for plan in Snapshot(box.project).lane("bugs")] == ["a.md"]


def test_what_a_fast_clock_dated_is_not_counted_week_after_week(box):
    box.write(".plans/logs/1.csv", "2999-01-01T00:00:00,a,entered-completed\n")
    box.plan("completed/b.md", age=-30 * 86400)
    box.plan("completed/c.md", age=-3600)
    assert throughput(Snapshot(box.project)).completed == 1


def test_a_live_run_outlasts_a_jump_of_the_clock(box, monkeypatch):
    box.plan("bugs/a.md")
    with locked(box.project.run_lock("r")):
        Mover(box.project, "me", run="r").take("bugs/a.md")
        monkeypatch.setattr(time, "time", lambda: 9e9)
        with pytest.raises(AnchorError, match="live"):
            Mover(box.project, "other").recover(HELD)


@pytest.mark.parametrize("odd", [{"expires_at": 1e300}, {"run": "a\0b"}])
def test_an_odd_lease_still_holds_and_has_a_date(box, odd):
    write_lease(box, HELD, "me", **odd)
    lease = leases.read_lease(box.project, HELD)
    assert lease.staleness(box.project) is None
    assert time.gmtime(lease.expires_at).tm_year <= 9999


def test_a_new_project_clears_the_caches_of_idle_ones():
    for root in ("/idle", "/busy"):
        cache.store(root, "name", 1, root)
    idle = Path(cache._path("/idle", "name")).parent
    (other := idle.with_name("mirrors")).mkdir()
    for path in (idle, other):
        os.utime(path, (1000, 1000))
    cache.store("/new", "name", 1, "/new")
    assert [cache.load(root, "name", 1) for root in ("/idle", "/busy")] == [None, "/busy"]
    assert other.exists()


def test_a_cache_of_another_version_is_not_read():
    cache.store("/root", "name", 1, "old")
    assert cache.load("/root", "name", 2) is None


def test_a_note_does_not_close_a_fence_that_was_left_open(box):
    file = box.plan("blocked/a.md", goal="```")
    add_note(str(file), "why\ndetail")
    assert [step.task for step in read_body(file.read_text()).steps] == ["Do it"]


def test_limits(box):
    many = plan_text() + "## Depends on\n" + "".join(f"- p{n}\n" for n in range(501))
    assert "over 500 dependencies" in parse_header(many, "").doubts[0]
    assert "8,000 characters" in parse_header(plan_text(priority="x" * 8001), "").doubts[0]
    box.write("flows/a.flow.md", "### TIDY-P01\n" * (MAX_NODES + 1))
    with pytest.raises(AnchorError, match="limit of 5,000"):
        load_flows(box.project)
    with pytest.raises(AnchorError, match="over 200 sections"):
        read_spec(str(box.write("spec.md", "## a\nb\n" * 201)))
    full = box.plan("bugs/a.md", plan_text().ljust(files.MAX_TEXT_BYTES, "x"))
    with pytest.raises(AnchorError, match="1024 KiB"):
        Mover(box.project, "me").park("bugs/a.md", "blocked", "why")
    assert full.stat().st_size == files.MAX_TEXT_BYTES
