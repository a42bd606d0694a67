import json

from anchor_tui.engine.journal.events import Replied, ReplyText
from anchor_tui.engine.journal.ledger import LedgerRow, append_row
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.models.fitness import fitness_report
from anchor_tui.engine.project import LEDGER
from anchor_tui.engine.secrets import Secrets


def record(box, times, model, claimed, code, **more):
    for _ in range(times):
        append_row(box.project.path(LEDGER), LedgerRow(model, "swarm", "", claimed, code, **more))


def test_rates_as_anchor_defines_them(box):
    record(box, 4, "a", "success", 0)
    record(box, 2, "b", "success", 0, tokens=100)
    record(box, 1, "b", "success", 0, role_verdict="fail", tokens=400)
    record(box, 2, "b", "should-work", 1)
    record(box, 1, "b", "success", None)
    record(box, 1, "b", "blocked", 1)
    record(box, 1, "b", "unparseable", None)
    report = box.json("fitness", cwd=box.plans)
    assert list(report)[:4] == ["ledger", "min_n_for_rate", "models", "total_records"]
    most, least = report["models"]
    counts = [8, 1, 0.125, 6, 3, 0.5, 5, 2, 0.4, 4, 2, 1, 1]
    assert most.pop("grades") == {"verified": 0, "checks-pass": 0, "unchecked": 0}
    assert list(most.values()) == ["b", "swarm", *counts, 200, None]
    assert (least["verify_pass"], least["verify_pass_rate"]) == (4, None)
    assert "40.0% (n=5)  50.0% (n=6)  12.5% (n=8)" in box.cli("fitness").stdout


def test_no_ledger_and_a_folder(box):
    assert box.json("fitness")["models"] == []
    assert "directory" in box.cli("fitness", "--ledger", ".plans", code=2).stderr


def test_bad_lines_are_counted_and_odd_rows_kept(box):
    box.write(
        "ledger",
        b'\xef\xbb\xbf{"model":"a\\u001b[2J\\nb","actual_verify_exit":0.0}\r\n\n[1]\n\xff{\n'
        b'{"model":["x"],"claimed":{},"tokens":"9"}\n{"actual_verify_exit":NaN}\n{"model":"to',
    )
    done = box.cli("fitness", "--ledger", "ledger")
    assert "skipped 3 lines" in done.stderr and "records: 3" in done.stdout
    assert "\na b " in done.stdout
    models = fitness_report(str(box.root / "ledger")).models
    checks = [(one.verify_known, one.verify_pass) for one in models]
    assert checks == [(0, 0), (1, 1), (0, 0)] and models[0].mean_tokens == 9


def test_latency_is_the_executors_from_the_journals(box):
    record(box, 1, "a", "success", 0)
    box.write(box.runs / "1/lock", "")
    journal = Journal(box.project, "1", lambda _: None, Secrets())
    journal.record(ReplyText(text=json.dumps({"event": "replied", "x": 1}, separators=",:")))
    for role, seconds in [("executor", 1), ("executor", 9), ("executor", 2), ("critic", 70)]:
        journal.record(Replied(role=role, label="x", endpoint="x", model="a", seconds=seconds))
    assert fitness_report(box.project.path(LEDGER)).models[0].median_seconds == 2
