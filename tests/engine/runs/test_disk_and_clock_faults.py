"""A full disk, deleted folders, damaged journals, a clock that jumps, and logs without end."""

import json
import os
import shutil
import time

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import LOG_BYTES, rotate_log
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.journal import writer as journals
from anchor_tui.engine.journal.events import CommandOutput, Note, Refused, ReplyText, Streamed
from anchor_tui.engine.journal.reader import JournalReader, latest_runs
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.journal.trace import RunDetailsFollower, as_markdown, trace
from anchor_tui.engine.journal.usage import by_day, read_records, summary, usage
from anchor_tui.engine.journal.writer import Journal, new_run_id
from anchor_tui.engine.locks import locked
from anchor_tui.engine.secrets import Secrets
from tests.support.clock import shift_clock
from tests.support.past_runs import journal_lines, past_run
from tests.support.rig import FIX, FOOTER, WRONG


def test_a_check_that_meets_a_full_disk_is_no_strike(rig, monkeypatch):
    monkeypatch.setattr(
        "anchor_tui.engine.files.free_bytes", lambda _: 0 if rig.server.requests else 1 << 40
    )
    rig.serve(WRONG, FIX)
    report = rig.run(code=2)
    assert "is full" in report["cause"] and report["rel"] == "bugs/fix.md"
    with pytest.raises(AnchorError, match="is full"):
        rig.run()
    assert len(rig.server.requests) == 1


def test_a_half_filled_worktree_is_not_left_behind(rig, monkeypatch):
    def fill(checkout):
        (rig.pool / "calc.py").write_text("def")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Checkout, "fill", fill)
    rig.serve(FIX)
    assert rig.run(code=2)["rel"] == "bugs/fix.md" and not rig.pool.exists()


def test_records_that_are_deleted_are_named_and_commits_stay(rig):
    def reply(request):
        if len(rig.server.requests) == 1:
            return FIX
        shutil.rmtree(rig.box.records)
        return FOOTER

    rig.plan(("Fix add", "calc.py", None), ("Add notes", "none", None))
    rig.serve(reply)
    assert "runs was deleted" in rig.run(code=2)["cause"] and rig.status().state == "failed"
    assert rig.delivered() == ["calc.py"] and rig.box.lane("bugs") == ["fix.md"]


def test_no_field_of_a_journal_can_stop_a_reader(box):
    run = past_run(box, "fix", time.time() - 60)
    file = box.runs / run / "journal.jsonl"
    events = [json.loads(line) for line in file.read_text().splitlines()]
    wrong = [None, "x", -1, 1e300, float("nan"), [1], {}, True]
    for place, event in enumerate(events):
        damaged = [{**event, name: value} for name in event for value in wrong]
        damaged += [{k: v for k, v in event.items() if k != name} for name in event]
        lines = map(json.dumps, [*events[:place], *damaged, *events[place:]])
        file.write_text("[" * 5000 + "\n" + "\n".join(lines) + '\n{"v":1,"ti')
        view = RunDetailsFollower(box.project, run).poll()
        assert summary(view.status) == "verified +21 −2"
        assert all(time.localtime(entry.time) for entry in view.entries)
        assert all(map(as_markdown, trace(box.project, run)))
        assert usage(box.project, [run]).calls and by_day(read_records(box.project, [run]), 2)
    Journal(box.project, run, lambda _: None, Secrets()).record(Note(text="after the tear"))
    assert journal_lines(box.project, run)[-1]["text"] == "after the tear"


def test_a_rerun_is_the_newest_after_the_clock_is_set_back(rig, monkeypatch):
    earlier = past_run(rig.box, "fix", time.time())
    shift_clock(monkeypatch, -5 * 3600)
    rig.serve(FIX)
    assert rig.run()["run"] == latest_runs(rig.project)["fix"] > earlier


@pytest.mark.parametrize("jump", [-9000, 9000])
def test_only_time_awake_makes_a_stall(box, monkeypatch, jump):
    run = past_run(box, "fix", time.time() - 60, state=None)
    with locked(box.project.run_lock(run)):
        follower = RunFollower(box.project, run)
        assert not follower.read()[0].stalled
        shift_clock(monkeypatch, jump)
        assert not follower.read()[0].stalled
        later = time.monotonic() + 301
        monkeypatch.setattr(time, "monotonic", lambda: later)
        assert follower.read()[0].stalled


def test_an_endless_stream_stops_growing_the_journal_and_still_shows_life(box, monkeypatch):
    monkeypatch.setattr(journals, "_STREAMED_BYTES", 2000)
    lock = box.project.run_lock(run := new_run_id("fix"))
    with locked(lock):
        os.utime(lock, (0, 0))
        journal = Journal(box.project, run, lambda _: None, Secrets())
        for kind in [ReplyText] * 500 + [CommandOutput] * 500:
            journal.stream(kind, "on and on\n")
            journal.flush()
        journal.record(Refused(cause="enough"))
    assert os.path.getsize(journal.path("journal.jsonl")) < 5000 < os.stat(lock).st_mtime
    events = [e for e in JournalReader(box.project, run).read() if not isinstance(e, Streamed)]
    assert [event.name for event in events] == ["note", "note", "refused"]


def test_a_long_log_is_rotated_under_its_writer(tmp_path):
    with open(log := tmp_path / "log", "ab", buffering=0) as writer:
        for text in (b"x" * LOG_BYTES, b"y", b"new"):
            writer.write(text)
            rotate_log(str(log))
    assert log.read_text() == "new" and (tmp_path / "log.1").read_text().endswith("xy")
