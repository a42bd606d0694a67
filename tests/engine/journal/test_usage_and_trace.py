import json
import os
import shutil
import time

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.trace import Exchange, TracedAttempt, as_markdown, trace
from anchor_tui.engine.journal.usage import by_day, cost_in_words, find_run, read_records, usage
from anchor_tui.engine.locks import locked
from tests.support.past_runs import past_run
from tests.support.rig import CHECK, FIX, WRONG
from tests.support.server import Say

COUNTS = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 250},
}


def test_a_real_run_is_listed_traced_and_priced_as_it_was_then(rig):
    replies = Say(WRONG, usage=COUNTS), Say(FIX, usage=COUNTS)
    rig.settings(max_hand_ins=1)
    server = rig.serve(*replies, prices={"input": 2, "output": 10})
    run_id, box = rig.run()["run"], rig.box
    box.write(".anchor/endpoints.yaml", server.registry(prices={"input": 99, "output": 99}))

    spent = box.json("runs", "usage")
    keys = "calls", "prompt_tokens", "completion_tokens", "cached_share", "cost"
    assert [spent[key] for key in keys] == [2, 2000, 200, 0.25, 0.006]
    assert spent["by_role"]["executor"] == spent["by_plan"]["fix"]
    assert "0.0060" in box.cli("runs", "usage", "fix").stdout

    (listed,) = box.json("runs")["runs"]
    assert (listed["id"], listed["state"], listed["outcome"]) == (run_id, "finished", "passed")
    assert "passed: verified +1 −1" in box.cli("runs", "--project", box.root, "list").stdout

    traced = box.json("runs", "trace", "fix")
    bad, good = traced["attempts"]
    assert (bad["passed"], bad["exchanges"][0]["reply"].strip()) == (False, WRONG.strip())
    assert "+    return a * b" in bad["diff"] and "Fix add" in bad["exchanges"][0]["prompt"]
    assert [(c["command"], c["exit_code"]) for c in good["checks"]] == [(CHECK, 0)]
    assert good["edits"][0]["path"] == "calc.py"
    phases = [(s["phase"], s["failed"]) for s in traced["timeline"]]
    assert phases[1:] == [("execute", 0), ("verify", 1), ("execute", 0), ("verify", 0)]
    assert "passed and verified" in box.cli("runs", "events", "fix").stdout


def test_each_racer_and_the_last_checks_have_their_own_attempt(rig):
    rig.serve(FIX, slots=2)
    rig.settings(verify="echo all good")
    racers = trace(rig.project, rig.run(race=2)["run"])
    rig.plan(rel="bugs/alone.md")
    rig.run("bugs/alone.md")
    (rig.box.plans / "review-needed/alone.md").rename(rig.box.plans / "bugs/alone.md")
    [last] = trace(rig.project, rig.run("bugs/alone.md")["run"])
    assert [one.label for one in racers] == ["step-1-try-1", "step-1-try-1-racer-2"]
    assert sum(one.result.startswith("committed") for one in racers) == 1
    assert (last.label, last.passed, last.checks[0].output) == ("checks-1", True, "all good\n")


def test_what_is_unknown_is_never_zero(box):
    blind = past_run(box, "a", 1000, tokens=(None, None))
    spent = usage(box.project, [blind])
    assert (spent.calls, spent.prompt_tokens, spent.cost, spent.cached_share) == (1, *[None] * 3)
    past_run(box, "b", 2000, cost=0.5)
    spent = usage(box.project)
    assert (spent.prompt_tokens, spent.uncounted_calls, cost_in_words(spent)) == (900, 1, "≥0.5000")
    assert usage(box.project, [past_run(box, "free", 3000, cost=0.0)]).cost == 0


def test_the_four_standings_and_the_cache_changes_none(box):
    now = time.time()
    gone = past_run(box, "done", now - 90)
    past_run(box, "dead", now - 80, None)
    live, stuck = past_run(box, "live", now - 70, None), past_run(box, "stuck", now - 999, None)
    with locked(box.project.run_lock(live)), locked(box.project.run_lock(stuck)):
        assert box.json("runs", "top")["stalled"] == 0, "its lock was touched just now"
        os.utime(box.project.run_lock(stuck), (0, 0))
        top = box.json("runs", "top")
        assert [run["slug"] for run in top["runs"]] == ["live", "stuck", "dead", "done"]
        assert "1 running, 1 stalled, 1 died, 1 finished" in box.cli("runs", "top").stdout
    assert read_records(box.project) == read_records(box.project)
    assert len(box.json("runs", "list", "--state", "died")["runs"]) == 3
    shutil.rmtree(box.runs / gone)
    assert usage(box.project).runs == 3


def test_the_start_of_a_slug_names_its_newest_run(box):
    run = past_run(box, "fix-login", 86400)
    assert box.cli("runs", "events", "fix").stdout == box.cli("runs", "events", run).stdout
    box.plan("bugs/fix.md")
    assert "no run or plan run as 'fix'" in box.cli("runs", "events", "fix", code=2).stderr


def test_naming_a_run(box):
    old, new = past_run(box, "fix", 86400), past_run(box, "fix", 2 * 86400)
    names = (old, old[:8], "fix", "fix.local.md")
    assert [find_run(box.project, name) for name in names] == [old, old, new, new]
    for name, words in [("1970", "2 runs begin"), ("fixx", "did you mean fix"), ("..", "no run")]:
        with pytest.raises(AnchorError, match=words):
            find_run(box.project, name)


def test_days_are_local_and_older_runs_are_left_out(box):
    noon = time.mktime((*time.localtime()[:3], 12, 0, 0, 0, 0, -1))
    for back, state in [(0, "passed"), (0.01, "failed"), (2, "passed"), (9, "passed")]:
        past_run(box, "a", noon - back * 86400, state)
    past_run(box, "a", noon - 3 * 86400, tokens=(None, None))
    days = by_day(read_records(box.project), 4)
    assert [day[1:] for day in days] == [(1, None), (1, 1020), (0, 0), (1, 2040)]


def test_a_reply_cannot_leave_its_fence():
    text = as_markdown(
        TracedAttempt("a", "executor", exchanges=(Exchange("a", "p", "````\n\x1b[2J# x"),))
    )
    assert "`````\n````\n# x\n`````" in text


def test_a_bug_report_holds_nothing_that_was_planted(rig, monkeypatch):
    key, box = "sk-PLANTED-0123456789", rig.box
    monkeypatch.setenv("PLANTED_KEY", key)
    rig.plan(("PLANTED task", "calc.py", "echo PLANTED; false"), rel="bugs/planted.md")
    server = rig.serve(f"PLANTED {key}\n{FIX}", api_key_env="PLANTED_KEY", system_suffix="PLANTED")
    rig.run("bugs/planted.md", code=5, agent_id="planted@planted-host")
    box.write(".anchor/endpoints.yaml", server.registry("planted", sampling={"planted": 1}))
    box.write(".anchor/tui.yaml", "planted: [")
    env = {"ANCHOR_API_KEY": key, "USER": "planted", "TERM": "planted", "SSH_CONNECTION": "planted"}
    text = box.cli("doctor", "--report", env=env).stdout
    for secret in ("planted", "/", "127.0.0.1", box.root.name, "calc"):
        assert secret not in text.lower()
    report = json.loads(text)
    assert (report["plans"]["blocked"], report["runs"][0]["exit_code"]) == (1, 5)
    assert report["endpoints"][0]["quirks"]["sampling"] == "set"
    assert report["settings"].startswith("could not be read")
