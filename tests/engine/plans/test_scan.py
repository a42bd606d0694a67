import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine import cache
from anchor_tui.engine.git.history import commit_times
from anchor_tui.engine.plans import scan
from anchor_tui.engine.plans.board import Board, throughput
from anchor_tui.engine.plans.scan import Snapshot
from tests.support.projects import ScratchProject, wait_until


def let_settle(path):
    wait_until(lambda: cache.is_settled(path.stat().st_ctime_ns, time.time_ns()))


def priorities(box):
    return [plan.header.priority for plan in Snapshot(box.project).plans()]


def log(box, name, slug, event, days_ago=0):
    when = datetime.now(UTC) - timedelta(days=days_ago)
    box.write(f".plans/logs/{name}.csv", f"{when.isoformat()},{slug},{event}\n")


def test_an_unchanged_file_is_read_once(box):
    let_settle(box.plan("bugs/a.md"))
    opened = []
    reader = scan.FolderReader(bool, lambda _path, name, _link: opened.append(name))
    for _ in range(2):
        assert list(scan.read_folder(box.project, "bugs", reader)) == ["a.md"]
    assert opened == ["a.md"]


@pytest.mark.parametrize("settled", [False, True])
def test_an_edit_that_keeps_size_and_mtime_is_seen(box, settled):
    for priority in ("P1", "P3", "P2") * 5:
        file = box.plan("bugs/a.md", priority=priority)
        os.utime(file, (1000, 1000))
        if settled:
            let_settle(file)
        assert priorities(box) == [priority]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-9], lambda data: data.replace(b"P1", b"P3")]
)
def test_a_damaged_cache_costs_only_time(box, damage):
    let_settle(box.plan("bugs/a.md", priority="P1"))
    priorities(box)
    [file] = Path.home().glob(".cache/anchor-tui/*/bugs")
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(damage(file.read_bytes()))
    assert priorities(box) == ["P1"]


def test_an_unwritable_cache_costs_only_time(box, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(box.write("a-file", "")))
    box.plan("bugs/a.md", priority="P1")
    assert priorities(box) == priorities(box) == ["P1"]


def test_remembered_history_follows_new_commits(box):
    for slug in "abc":
        box.plan(f"completed/{slug}.md")
        box.commit()
        let_settle(box.root / ".git/refs/heads")
        assert f".plans/completed/{slug}.md" in commit_times(str(box.root), "--all", (".plans",))


LANE = st.sampled_from(["drafts", "bugs", "features", "completed"])
NAME = st.sampled_from(["a.md", "A.md", "a.local.md", "b.md", "2026-01-02-b.md", "c.txt"])
CHANGE = st.tuples(
    st.sampled_from(["write", "write", "delete", "move", "log", "drop lane"]), LANE, NAME, LANE
)


def change(box, number, kind, lane, name, other):
    """Make one change, and return the paths that a watcher would report."""
    file, target = box.plans / lane / name, box.plans / other / name
    if kind == "write":
        box.plan(f"{lane}/{name}", priority=f"P{number % 3 + 1}", depends_on="ab"[number % 2])
        os.utime(file, (1000, 1000))
    elif kind == "delete":
        file.unlink(missing_ok=True)
    elif kind == "move" and file.exists():
        target.parent.mkdir(exist_ok=True)
        file.replace(target)
    elif kind == "log":
        log(box, lane, name[0], f"entered-{other}")
        return [box.plans / "logs" / f"{lane}.csv"]
    elif kind == "drop lane":
        shutil.rmtree(file.parent, ignore_errors=True)
        return [file.parent]
    return [file, target]


def everything(snapshot):
    board = Board(snapshot)
    return [board.card(plan) for plan in snapshot.plans()], snapshot.events, board.throughput


@given(changes=st.lists(st.tuples(CHANGE, st.booleans()), max_size=12))
def test_a_refreshed_snapshot_equals_a_fresh_one(tmp_path_factory, changes):
    box = ScratchProject(tmp_path_factory.mktemp("tree"))
    snapshot = Snapshot(box.project)
    everything(snapshot)
    for number, (what, is_reported) in enumerate(changes):
        paths = change(box, number, *what)
        snapshot = snapshot.refreshed(map(str, paths) if is_reported else None)
        assert everything(snapshot) == everything(Snapshot(box.project))


def test_throughput_counts_logged_moves_and_moves_by_hand(box, monkeypatch):
    box.plan("completed/committed-long-ago.md")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    box.commit()
    box.plan("completed/logged-long-ago.md")
    log(box, 1, "logged-long-ago", "entered-completed", days_ago=8)
    box.plan("completed/2026-01-02-logged.md")
    log(box, 2, "logged", "entered-completed")
    log(box, 3, "logged", "entered-review-needed", days_ago=6)
    box.plan("completed/by-hand.md")
    box.plan("review-needed/by-hand-long-ago.md", age=8 * 86400)
    assert throughput(Snapshot(box.project)) == (2, 1)


@pytest.mark.parametrize(
    ("row", "label"),
    [
        ("2026-09-01T10:00:00Z,a,entered-review-needed,bugs,x\nignored", "Sent for review"),
        ('\ufeff2026-09-01 10:00:00 , "a" , needs_more-work\r\n', "Needs More Work"),
        ("yesterday,a,entered-completed", None),
        ("2026-09-01T10:00:00,a,", None),
        ("", None),
    ],
)
def test_event_rows(box, row, label):
    box.write(".plans/logs/any.local.csv", row)
    events = [(event.time, event.label) for event in Snapshot(box.project).events]
    assert events == ([(1788256800, label)] if label else [])
