import time

import pytest

from anchor_tui.engine.journal.events import Ended, Started
from anchor_tui.engine.journal.status import RunStatus
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.supervisor.control import SupervisorStatus
from anchor_tui.engine.supervisor.progress import Progress, ProgressMonitor

NOW = 1_790_000_000
WORKING = SupervisorStatus("working", "every slot is busy")


@pytest.fixture
def night(box, monkeypatch):
    def ended(slug, began, took, state="passed", lane="review-needed"):
        """`began` is in minutes before now."""
        box.plan(f"{lane}/{slug}.md")
        run = f"20260921-{900_000 - began:06}-000000-{slug}"
        (box.runs / run).mkdir(parents=True)
        journal = Journal(box.project, run, lambda event: None, Secrets())
        monkeypatch.setattr(time, "time", lambda: NOW - began * 60)
        journal.record(
            Started(agent_id="a", steps=1, branch="", base="", base_name="", replay=False)
        )
        monkeypatch.setattr(time, "time", lambda: NOW - (began - took) * 60)
        journal.record(Ended(state=state, cause="", verified=False, added=0, removed=0))

    def look(*ages, supervisor=WORKING):
        monkeypatch.setattr(time, "time", lambda: NOW)
        live = [RunStatus(f"live{n}", "x", started=NOW - age * 60) for n, age in enumerate(ages)]
        monitor, board = ProgressMonitor(box.project), Board(take_snapshot(box.project))
        progress = monitor.poll(board, supervisor, live)
        return progress.in_words, {plan.slug: why for plan, why in monitor.queue}

    return ended, look


def test_only_the_present_stretch_counts_and_the_rest_is_shared_among_the_live_runs(box, night):
    ended, look = night
    ended("yesterday", 900, 10)
    ended("first", 20, 10, lane="completed")
    ended("second", 11, 10, "failed", "blocked")
    ended("outage", 9, 1, "failed", "features")
    for number in range(3):
        box.plan(f"features/next{number}.md")
    assert look(0, 0)[0] == "2 of 8 done (1 failed), about 30 min"
    assert look(0, supervisor=SupervisorStatus()) == ("2 of 3 done (1 failed), about 10 min", {})


def test_a_chain_takes_its_length_and_plans_that_cannot_start_do_not_count(box, night):
    ended, look = night
    ended("first", 10, 10)
    box.plan("features/a.md", depends_on="first", title="Plan A")
    box.plan("features/b.md", depends_on="a")
    box.plan("drafts/idea.md")
    box.plan("features/stuck.md", depends_on="idea")
    box.plan("features/behind.md", depends_on="stuck")
    box.plan("features/ring.md", depends_on="ring")
    box.plan("features/manual.md", assignee="ops")
    words, queue = look(0, 0, 0, 0)
    assert words == "1 of 7 done, about 30 min"
    assert (queue["b"], queue["manual"]) == ("waits on “Plan A”", "for ops")


def test_there_is_no_estimate_before_a_run_has_ended_and_slow_runs_raise_it(night):
    ended, look = night
    assert look(5)[0] == "0 of 1 done"
    ended("quick", 40, 1)
    assert look(40)[0] == "1 of 2 done, about 10 min"


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(20, "under a minute"), (200, "about 3 min"), (1300, "about 20 min"), (7200, "about 2 h")],
)
def test_the_estimate_claims_no_precision(seconds, words):
    assert Progress(1, 0, 1, seconds).in_words == f"1 of 2 done, {words}"
