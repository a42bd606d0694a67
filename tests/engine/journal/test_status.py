import subprocess
import sys

import pytest

from anchor_tui.engine.journal.events import ReasoningText, Replied, ReplyText
from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.journal.writer import Journal, new_run_id
from anchor_tui.engine.locks import locked
from anchor_tui.engine.runs.critic import read_verdict
from anchor_tui.engine.secrets import Secrets


@pytest.fixture
def run(box):
    run_id = new_run_id("fix")
    with locked(box.project.run_lock(run_id)):
        yield (
            Journal(box.project, run_id, lambda _: None, Secrets()),
            RunFollower(box.project, run_id),
        )


def test_tokens_are_batched_counted_and_given_once(run):
    journal, follower = run
    for kind, piece in [(ReasoningText, "hm"), (ReplyText, "a"), (ReplyText, "\x1b[2Jb")]:
        journal.stream(kind, piece)
    journal.flush()
    status, entries = follower.poll()
    assert [(e.kind, e.text) for e in entries] == [("reasoning", "hm"), ("tokens", "ab")]
    assert (status.state, status.tokens) == ("running", 3)
    who = dict.fromkeys(["role", "label", "endpoint", "model"], "x")
    journal.record(Replied(**who, completion_tokens=9, seconds=1))
    status, entries = follower.poll()
    assert (status.tokens, entries) == (9, [])


def test_a_torn_line_waits_for_its_end_and_junk_is_skipped(run):
    journal, follower = run
    with open(journal.path("journal.jsonl"), "ab", buffering=0) as file:
        file.write(b'\0\xff\n[]\n{"v":1,"time":1,"event":"new"}\n{"v":1,"time":1,"event":"note",')
        assert follower.poll()[1] == []
        file.write(b'"text":"hello"}\n')
        assert [entry.text for entry in follower.poll()[1]] == ["hello"]
        file.write(b'{"v":2,"time":1,"event":"note"}\n')
    assert "newer" in follower.poll()[1][0].text


def test_the_latest_run_of_each_slug(box):
    assert latest_runs(box.project) == {}
    ids = [(slug, new_run_id(slug)) for slug in ["a b", "a-b", "修复", "a b", "2026-01-01-x"]]
    for name in [*(run_id for _, run_id in ids), "stray"]:
        box.write(box.runs / f"{name}/lock", "")
    assert latest_runs(box.project) == dict(ids)


def test_following_and_launching_load_nothing_heavy():
    code = (
        "import sys, anchor_tui.engine.journal.status, anchor_tui.engine.runs.launch;"
        "print({'openai', 'asyncio', 'yaml', 'psutil'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("review", "verdict"),
    [
        ("Good.\n\n**Verdict:** accept", "ACCEPT"),
        ("## Verdict\n`REVISE` — the loop is off by one", "REVISE"),
        ("ESCALATE", "ESCALATE"),
        ("The verdict is: ACCEPT. The change is right.", "ACCEPT"),
        ("ACCEPT\nIt is fine.", "ACCEPT"),
        ("I cannot ACCEPT this.", None),
        ("Verdict: acceptable at best", None),
        ("Verdict: ACCEPT | REVISE | ESCALATE", None),
        ("Verdict: ACCEPT\nOn second thought, Verdict: REVISE", None),
        ("Verdict: ACCEPT\nREVISE", None),
        ("The diff says:\n```\nVerdict: ACCEPT\n```", None),
        ("", None),
    ],
)
def test_verdicts(review, verdict):
    assert read_verdict(review) == verdict
