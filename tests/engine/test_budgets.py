"""Every call counts, and no work goes on past a budget."""

import json

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal import budget
from anchor_tui.engine.journal.reader import run_ids
from tests.support.clock import shift_clock
from tests.support.rig import FIX, WRONG
from tests.support.server import Say, call

COUNTS = {"prompt_tokens": 200, "completion_tokens": 50}


def reads_on(request):
    reply = call("search", pattern=f"word{len(request.body['messages'])}")
    reply.usage = {"prompt_tokens": 200, "completion_tokens": 50}
    return reply


def used(rig):
    return rig.box.json("runs", "usage")


def test_the_days_budget_ends_a_conversation_and_refuses_every_start(rig):
    server = rig.serve(reads_on)
    rig.settings(token_budget=700)
    assert "750 of 700" in rig.run(code=1)["cause"]
    assert (len(server.requests), rig.box.lane("bugs")) == (3, ["fix.md"])
    for command in (
        ["run", "fix"],
        ["work", "--run"],
        ["bench"],
        ["route", "x", "--send"],
        ["tune", "x"],
    ):
        assert "token budget is spent" in rig.box.cli(*command, code=1).stderr
    assert (len(server.requests), len(run_ids(rig.project))) == (3, 1)
    rig.box.cli("fleet", "--check", code=None)
    assert used(rig)["by_role"]["trial"]["calls"] == 1


@pytest.mark.parametrize("usage", [{}, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_a_server_that_gives_no_counts_is_estimated(rig, usage):
    server = rig.serve(Say(WRONG, usage=usage), tools=False, prices={"input": 1e6, "output": 0})
    rig.settings(cost_budget=10)
    assert "cost budget is spent" in rig.run(code=1)["cause"]
    (request,), spent = server.requests, used(rig)
    assert spent["cost"] == pytest.approx(len(request.prompt) / 4, abs=5)
    assert (spent["estimated_calls"], spent["completion_tokens"]) == (1, len(WRONG) // 4 + 1)


def test_a_tool_call_that_breaks_off_counts(rig):
    broken = call("write", path="calc.py", content="x" * 4000)
    broken.cut_after = 400
    server = rig.serve(broken, retry_seconds=5)
    rig.settings(token_budget=100)
    rig.run(code=1)
    assert (len(server.requests), used(rig)["completion_tokens"]) == (1, pytest.approx(800, abs=20))


def test_a_server_that_stops_giving_costs_is_refused(rig):
    server = rig.serve(Say("ready", usage={**COUNTS, "cost": 0.01}), call("search", pattern="add"))
    rig.box.cli("fleet", "--check")
    rig.settings(cost_budget=5)
    assert "no prices for mock" in rig.run(code=2)["cause"]
    assert len(server.requests) == 2


def test_a_benchmark_keeps_what_it_has_paid_for(rig):
    rig.serve(Say("An answer", usage=COUNTS))
    rig.settings(token_budget=600)
    errors = [result["error"] for result in rig.box.json("bench")["results"]]
    assert errors[:3] == [""] * 3 and all("not run" in error for error in errors[3:])


def test_calls_outside_runs_count(rig):
    server = rig.serve(Say("# Task: x\n\n## Goal\ny\n", usage=COUNTS))
    for command in (
        ["bench"],
        ["route", "x", "--send"],
        ["tune", "x"],
        ["plan", "new", "--from", "An idea"],
    ):
        rig.box.cli(*command, code=None)
    spent = used(rig)
    assert set(spent["by_role"]) == {"bench", "executor", "tuner", "planner"}
    assert spent["prompt_tokens"] == 200 * len(server.requests)


def test_a_plan_past_its_cap_is_parked_and_the_next_one_runs(rig):
    server = rig.serve(reads_on)
    rig.settings(plan_token_budget=400)
    assert "`plan_token_budget`: 500 of 400" in rig.run(code=5)["cause"]
    assert (len(server.requests), rig.box.lane("blocked")) == (2, ["fix.md"])
    server.replies = [FIX]
    rig.box.cli("plan", "move", "fix", "bugs")
    assert rig.run(code=5)["results"][0]["status"] == "failed-budget"
    rig.plan(rel="bugs/other.md")
    rig.run("bugs/other.md")
    assert len(server.requests) == 3


def test_a_slug_that_has_landed_starts_afresh(rig):
    server = rig.serve(Say(FIX, usage=COUNTS))
    rig.settings(plan_token_budget=100)
    rig.run()
    rig.box.cli("review", "fix", "--approve")
    (rig.box.plans / "completed/fix.md").unlink()
    rig.plan(("Break it", "calc.py", "grep -qF 'a * b' calc.py"))
    server.replies = [WRONG]
    rig.run()
    assert len(server.requests) == 2


@pytest.mark.parametrize("setting", ["cost_budget", "plan_cost_budget"])
def test_a_cost_budget_without_prices_is_refused_by_name(rig, setting):
    servers = rig.fleet(("desk", "executor", [FIX]), ("cloud", "frontier", [FIX]))
    rig.settings(**{setting: 5})
    for command in (["run", "fix"], ["up", "--until-idle"]):
        done = rig.box.cli(*command, code=2)
        assert "no prices for desk, cloud" in done.stderr + done.stdout
    assert not servers["desk"].requests and rig.box.lane("bugs") == ["fix.md"]


def test_an_agent_is_held_to_the_budget_between_tries(rig):
    agent = {"name": "sh", "tier": "executor", "command": ["sh", "-c", "echo no >> calc.py"]}
    rig.settings(agents=[agent], token_budget=10)
    assert "token budget is spent" in rig.run(code=1)["cause"]
    assert used(rig)["calls"] == 1
    rig.settings(agents=[agent], cost_budget=10)
    assert "no prices for sh" in rig.box.cli("run", "fix", code=2).stderr


def test_a_jump_of_the_clock_frees_nothing_but_a_real_day_does(rig, monkeypatch):
    def pass_time(seconds):
        uptime = budget.time.clock_gettime
        monkeypatch.setattr(budget.time, "clock_gettime", lambda clock: uptime(clock) + seconds)
        shift_clock(monkeypatch, seconds)

    rig.serve(reads_on)
    rig.settings(token_budget=100)
    rig.run(code=1)
    for change in (lambda: shift_clock(monkeypatch, 3 * 86400), lambda: pass_time(23 * 3600)):
        change()
        with pytest.raises(AnchorError, match="token budget is spent"):
            rig.run()
    pass_time(2 * 3600)
    rig.server.replies = [FIX]
    assert rig.run()["state"] == "passed"


def test_cleaning_frees_nothing(rig):
    rig.serve(Say(FIX, usage=COUNTS))
    rig.settings(token_budget=100)
    rig.run()
    rig.box.cli("review", "fix", "--approve")
    rig.box.cli("runs", "clean", "--older-than", "0", "--apply")
    assert not run_ids(rig.project)
    assert "250 of 100" in rig.box.cli("route", "x", "--send", code=1).stderr


def test_work_that_passed_is_delivered_though_the_critic_cannot_be_paid(rig):
    server = rig.serve(Say(FIX, usage=COUNTS), critic=True)
    rig.settings(token_budget=100)
    assert "token budget is spent" in json.dumps(rig.run()["review"])
    assert (len(server.requests), rig.box.lane("review-needed")) == (1, ["fix.md"])
