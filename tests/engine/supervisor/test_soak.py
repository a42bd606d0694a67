from anchor_tui.engine.journal.events import AttemptStarted, Committed
from anchor_tui.engine.journal.writer import Journal, new_run_id
from anchor_tui.engine.secrets import Secrets
from tests.support.sandbox import MECHANISM
from tests.support.soak import audit
from tests.support.soak.drive import soak
from tests.support.soak.world import make_backlog


def test_a_backlog_drains_through_failures_and_kills(tmp_path):
    result = soak(tmp_path.resolve(), plans=16, seed=1)
    assert result.faults == [], (tmp_path / "up.log").read_text()
    assert result.kills["run"] and result.kills["supervisor"] and result.mishaps
    assert result.stacked and (result.commands or MECHANISM == "off")


def test_the_audit_finds_planted_faults(box, tmp_path):
    tasks = make_backlog(box, plans=1, seed=1)
    box.plan("completed/p000.md")
    box.commit()
    run = new_run_id("p000")
    (box.runs / run).mkdir(parents=True)
    journal = Journal(box.project, run, lambda _: None, Secrets())
    journal.record(Committed(step=1, commit="1a2b", added=1, removed=0))
    journal.record(AttemptStarted(step=1, attempt=1, endpoint="desk", task="Again"))
    assert len(list(audit.lanes(box, tasks))) == 1
    assert len(list(audit.repeats(box))) == 2
    assert len(list(audit.branch(box, tasks["p000"], "main", tmp_path / "copy"))) == 1
