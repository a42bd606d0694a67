"""The supervisor as a whole: real processes, git and a loopback server."""

import asyncio
import contextlib
import json
import os
import re
import signal

import psutil
import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.consent import allow_notify
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.plans.leases import read_lease
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.supervisor import control, integration
from anchor_tui.engine.supervisor.scheduler import Scheduler, StartedRun
from tests.app.driver import running
from tests.support.past_runs import journal_lines
from tests.support.projects import wait_until
from tests.support.rig import Rig, table, whole
from tests.support.server import Fail, Hang, Say, closed_url


@pytest.fixture
def rig(box):
    with contextlib.ExitStack() as cleanup:
        rig = Rig(box, cleanup)
        (box.plans / "bugs/fix.md").unlink()
        yield rig
        with contextlib.suppress(AnchorError):
            control.stop(box.project)
        for run in run_ids(box.project):
            with contextlib.suppress(AnchorError):
                stop_run(box.project, run)


def add(rig, slug, *files, **fields):
    rows = [(f"Make {name}", name, f"test -f {name}") for name in files or [f"{slug}.txt"]]
    rig.box.plan(f"features/{slug}.md", steps=table(*rows), **fields)


def makes(request):
    return whole(re.findall(r"Make (\w+\.txt)", request.prompt)[-1], "made\n")


def drain(rig, *flags, code=0):
    return rig.box.json("up", "--until-idle", *flags, code=code)


def status(rig):
    return rig.box.json("up", "status")


def pid_of(rig, run):
    return journal_lines(rig.project, run)[0]["pid"]


def test_it_gives_plans_to_endpoints_that_fit_up_to_the_review_limit(rig):
    servers = rig.fleet(("desk", "executor", makes), ("big", "reasoner", makes))
    rig.settings(notify="echo $ANCHOR_NEED_SLUG >> told.log", stack=False)
    allow_notify(rig.project, "echo $ANCHOR_NEED_SLUG >> told.log")
    add(rig, "hard", preferred_models="reasoner", priority="P1")
    add(rig, "easy", priority="P1")
    add(rig, "later", depends_on="easy")
    add(rig, "spare")
    ending = drain(rig, "--review-limit", "2")
    assert (ending["passed"], ending["reason"]) == (2, "the review queue is at its limit of 2")
    assert "hard.txt" in servers["big"].requests[0].prompt
    assert ["easy.txt" in request.prompt for request in servers["desk"].requests] == [True]
    assert sorted((rig.box.root / "told.log").read_text().split()) == ["easy", "hard"]
    now = status(rig)
    assert (now["state"], [plan["slug"] for plan in now["ready"]]) == ("off", ["spare"])
    assert [(p["slug"], p["reason"]) for p in now["waiting"]] == [("later", "deps UNMET: easy")]
    assert "var/" not in rig.box.git("status", "--porcelain")


def test_a_spent_budget_and_a_low_disk_start_nothing(rig):
    server = rig.serve(makes)
    rig.settings(token_budget=1, slots=1)
    add(rig, "one")
    add(rig, "two")
    assert "token budget is spent" in drain(rig)["reason"]
    rig.settings(disk_floor=1e8)
    assert "disk is low" in drain(rig, code=1)["reason"]
    assert len(server.requests) == 1


def test_the_critic_shares_the_one_slot_and_its_calls_count_against_a_cost_budget(rig):
    def answer(request):
        text = "Verdict: ACCEPT" if "Verdict" in request.prompt else makes(request)
        return Say(text, usage={"prompt_tokens": 200, "completion_tokens": 50})

    server = rig.serve(answer, critic=True, prices={"input": 1000, "output": 1000})
    rig.settings(cost_budget=0.5, slots=1)
    add(rig, "one")
    add(rig, "two")
    assert "cost budget is spent" in drain(rig)["reason"]
    assert (len(server.requests), server.peak) == (2, 1)
    assert rig.box.json("review", "one")["critic"]["verdict"] == "ACCEPT"


def test_a_dead_fleet_is_an_error_and_claims_nothing(rig):
    rig.fleet(("desk", "executor", closed_url()))
    add(rig, "one")
    assert "no executor is up: desk" in drain(rig, code=2)["reason"]
    assert run_ids(rig.project) == []


def test_a_plan_that_is_given_back_is_tried_three_times(rig):
    server = rig.serve(Fail(429, {"error": {"message": "Spent.", "code": "insufficient_quota"}}))
    add(rig, "one")
    assert "backing off after try 3" in drain(rig, code=2)["reason"]
    assert (len(server.requests), rig.box.lane("features")) == (3, ["one.md"])


def test_setting_a_field_ends_a_plans_back_off(rig):
    rig.fleet(("desk", "executor", closed_url()))
    add(rig, "one")
    scheduler = Scheduler(rig.project, control.UpOptions(), print, asyncio.Event())

    def candidate():
        return scheduler._candidate(scheduler.snapshot.refreshed().resolve("one"))

    failed = StartedRun(scheduler.snapshot.resolve("one"), candidate(), 0)
    scheduler._back_off(failed, "no such tier", is_transient=False)
    assert "backing off" in candidate().held
    rig.box.cli("plan", "set", "one", "--preferred", "reasoner")
    assert (candidate().held, candidate().tiers) == ("", ("reasoner",))


def test_a_failing_integration_branch_lets_only_its_one_repair_run(rig):
    server = rig.serve(whole("mended.txt", "made\n"))
    rig.settings(verify="test -f mended.txt")
    add(rig, "one")
    assert "main fails `test -f mended.txt`" in drain(rig, code=5)["reason"]
    [draft] = rig.box.lane("drafts")
    assert server.requests == []
    (rig.box.plans / "drafts" / draft).rename(rig.box.plans / "bugs" / draft)
    assert drain(rig, code=5)["passed"] == 1
    assert (rig.box.lane("review-needed"), rig.box.lane("drafts")) == ([draft], [])
    assert rig.box.lane("features") == ["one.md"]


@pytest.mark.parametrize("edit", ["", "Mine now.\n"])
def test_an_untouched_repair_draft_is_withdrawn(rig, edit):
    repo = open_repository(rig.project.root)
    rig.settings(verify="false")
    subject = integration.check_for(rig.project, repo, load_settings(rig.project))
    asyncio.run(integration.check(rig.project, repo, subject))
    [draft] = rig.box.lane("drafts")
    with open(rig.box.plans / "drafts" / draft, "a") as file:
        file.write(edit)
    rig.serve(makes)
    rig.settings(verify="true")
    add(rig, "one")
    integration.withdraw_repair(rig.project) if edit else drain(rig)
    assert rig.box.lane("drafts") == [draft] * bool(edit)


def test_after_a_crash_it_resumes_its_run_without_repeating_a_step(rig):
    server = rig.serve(whole("a.txt", "a\n"), Hang(), whole("b.txt", "b\n"))
    add(rig, "one", "a.txt", "b.txt")
    supervisor = psutil.Process(rig.box.json("up", "--detach")["pid"])
    wait_until(lambda: len(server.requests) == 2)
    assert "already running" in rig.box.cli("up", code=1).stderr
    supervisor.kill()
    wait_until(lambda: not control.is_up(rig.project))
    [live] = status(rig)["running"]  # it outlives the supervisor
    os.kill(pid_of(rig, live["run"]), signal.SIGKILL)
    wait_until(lambda: read_lease(rig.project, "in-progress/one.md").staleness(rig.project))
    assert drain(rig)["passed"] == 1
    assert (len(server.requests), rig.delivered("feature/one")) == (3, ["a.txt", "b.txt"])


def test_pause_holds_new_work_and_a_run_that_keeps_dying_is_parked(rig):
    server = rig.serve(Hang())
    rig.settings(restarts=1)
    control.start_detached(rig.project, control.UpOptions())
    control.pause(rig.project)
    add(rig, "one")
    wait_until(lambda: control.read_supervisor_status(rig.project).state == "paused")
    assert run_ids(rig.project) == []
    control.resume(rig.project)
    for asked in (1, 2):
        wait_until(lambda asked=asked: len(server.requests) == asked)
        os.kill(pid_of(rig, run_ids(rig.project)[-1]), signal.SIGKILL)
    wait_until(lambda: rig.box.lane("blocked"))
    assert json.loads(rig.box.cli("up", "stop", "--json").stdout) == {"action": "stop"}
    assert "after 1 restart" in status(rig)["blocked"][0]["reason"]


def test_a_stalled_run_is_restarted_and_its_dependent_starts_once_it_lands(rig, unconfined):
    server = rig.serve(Hang(), whole("one.txt", "1\n"), whole("two.txt", "2\n"))
    checked = rig.box.root.parent / "checked"
    rig.settings(stall_after=1, verify=f"echo >> {checked}")
    add(rig, "one")
    add(rig, "two", depends_on="one")
    control.start_detached(rig.project, control.UpOptions())
    wait_until(lambda: server.requests)
    os.kill(pid_of(rig, run_ids(rig.project)[0]), signal.SIGSTOP)
    wait_until(lambda: rig.box.lane("review-needed") == ["one.md"])
    wait_until(lambda: control.read_supervisor_status(rig.project).state == "idle")
    rig.box.cli("review", "one", "--approve")
    wait_until(lambda: rig.box.lane("review-needed") == ["two.md"])
    # The first base, two runs and one landing: the landed commit is not checked again.
    assert checked.read_text().count("\n") == 4


async def test_the_app_starts_it_and_shows_why_it_waits(rig):
    rig.serve(makes)
    add(rig, "one", preferred_models="frontier")
    async with running(rig.project) as app:
        await app.press("U")
        await app.see("Supervisor: off")
        await app.press("enter")
        await app.see("supervisor: waiting", "no executor fits frontier")
        await app.press("U")
        await app.see("Supervisor: waiting")
        await app.press("enter")
        await app.see("supervisor: paused")
        await app.press("U")
        await app.see("Supervisor: paused")
        await app.press("down", "enter")
        await app.until(lambda: "supervisor:" not in app.rows[0])
    wait_until(lambda: not control.is_up(rig.project))
