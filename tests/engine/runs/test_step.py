"""What counts against a model, who takes over, and what the ledger says."""

import json

import pytest

from anchor_tui.engine.journal.ledger import task_id
from tests.support.projects import plan_text
from tests.support.rig import BUGGY, CHECK, FIX, FOOTER, WRONG, table, whole
from tests.support.server import Say, closed_url

BARE_FIX = FIX.removesuffix(FOOTER)
SUGGESTION = "SUGGEST-ESCALATE: reasoner — this needs a proof"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (BARE_FIX, "no footer"),
        (BARE_FIX + "## Result\nDone.", "no footer"),
        (FIX.replace("Done.", "I am blocked on a password."), "blocked"),
        (FIX.replace("Done.", "Not done."), "blocked"),
        ("**BLOCKED**: no access\n" + FIX, "blocked"),
        (f"<think>{FIX}", "only reasoning"),
    ],
)
def test_a_right_edit_in_an_unfinished_reply_stands_only_if_a_command_checks_it(rig, reply, cause):
    rig.plan(check=None)
    server = rig.serve(reply)
    report = rig.run(code=5)
    assert cause in report["cause"] and cause in server.requests[1].prompt
    assert report["results"][0]["status"] == "escalate" and "feature/fix" not in rig.branches()


def test_the_words_of_the_task_are_no_claim(rig):
    rig.plan(("Count blocked users in add", "calc.py", CHECK))
    rig.serve(FIX.replace("Done.", "It now counts blocked users."))
    assert rig.run()["verified"]


def test_a_suggestion_ends_the_step_unless_we_insist(rig):
    server = rig.serve(f"Hm.\n{SUGGESTION}", SUGGESTION, FIX)
    result = rig.run(code=5, hold_on_fail=True)["results"][0]
    assert (result["status"], result["attempts"], result["suggestion"]) == ("hold", 1, SUGGESTION)
    assert rig.run("in-progress/fix.md", insist=True)["results"][0]["attempts"] == 2
    assert "declined" in server.requests[2].prompt


def test_two_strikes_go_up_a_tier_with_their_history(rig):
    servers = rig.fleet(
        ("tiny", "swarm", [FIX]),
        ("desk", "executor", [WRONG, Say(FIX, "Hm.", "length")]),
        ("big", "executor-heavy", [FIX]),
    )
    rig.settings(max_hand_ins=1)
    report = rig.run()
    assert report["results"][0]["attempts"] == 3 and not servers["tiny"].requests
    prompt = servers["big"].requests[0].prompt
    assert "exit code 1" in prompt and "cut off" in prompt
    assert "escalated" in [event["event"] for event in report["events"]]
    assert [(row["model"], row["tier"]) for row in rig.ledger()] == [
        ("big-model", "executor-heavy")
    ]


@pytest.mark.parametrize(
    ("reply", "options", "code"),
    [(SUGGESTION, {}, 0), ("SUGGEST-DOWNGRADE: small", {}, 5), (WRONG, {"endpoint": "desk"}, 5)],
)
def test_who_may_escalate(rig, reply, options, code):
    servers = rig.fleet(("desk", "executor", [reply]), ("big", "executor-heavy", [FIX]))
    rig.run(code=code, **options)
    assert len(servers["big"].requests) == (code == 0)


def test_strikes_stand_when_the_stronger_tier_is_down(rig):
    rig.fleet(("desk", "executor", [WRONG]), ("big", "executor-heavy", closed_url()))
    assert rig.run(code=5)["results"][0]["status"] == "escalate"
    assert "cannot escalate" in rig.log and rig.box.lane("blocked") == ["fix.md"]


@pytest.mark.parametrize(
    ("route", "who", "note"),
    [
        ("small", "tiny", ""),
        ("`mid`", "desk", ""),
        ("reasoner (tricky)", "sage", ""),
        ("tiny", "tiny", ""),
        ("frontier", "desk", "no endpoint is as strong"),
        ("whoever", "desk", "is ignored"),
    ],
)
def test_route_to_is_honoured(rig, route, who, note):
    steps = table(("Fix add", "calc.py", CHECK)).replace("by |", "by | Route to |") + f" {route} |"
    rig.box.plan("bugs/fix.md", plan_text(steps=steps))
    rig.fleet(("tiny", "swarm", [FIX]), ("desk", "executor", [FIX]), ("sage", "reasoner", [FIX]))
    rig.run()
    assert rig.ledger()[0]["endpoint"] == who and note in rig.log


def test_a_ledger_row_sums_the_servers_own_counts(rig):
    usage = {"prompt_tokens": 1000, "completion_tokens": 11}
    rig.serve(Say(WRONG, usage=usage), Say(FIX, usage=usage))
    task = rig.run()["results"][0]["task"]
    (row,) = rig.ledger()
    assert row.pop("timestamp") > 0
    assert row == {
        "model": "mock-model",
        "tier": "executor",
        "task_id": task_id(task, "fix"),
        "claimed": "success",
        "actual_verify_exit": 0,
        "scope_verdict": "pass",
        "role_verdict": "pass",
        "tokens": 2022,
        "endpoint": "mock",
        "task_slug": "fix",
        "grade": "verified",
    }


@pytest.mark.parametrize(
    ("reply", "code", "verdicts"),
    [
        (WRONG, 5, (1, "pass", "pass")),
        (whole("other.py", "KEEP = 2\n"), 5, (None, "fail", "pass")),
        (whole(".plans/bugs/x.md", "x\n"), 4, (None, None, "fail")),
    ],
)
def test_the_ledger_sets_a_claim_against_what_was_found(rig, reply, code, verdicts):
    rig.serve(Say(reply, usage={}))
    rig.run(code=code)
    (row,) = rig.ledger()
    assert (row["actual_verify_exit"], row["scope_verdict"], row["role_verdict"]) == verdicts
    assert (row["claimed"], row["tokens"]) == ("success", None)


def test_the_flags_reach_the_run(rig):
    server = rig.serve(SUGGESTION, FIX)
    rig.box.write("notes.txt", "Sums matter.")
    flags = ["--insist", "--context=notes.txt", "--task-slug=sums", "--max-respawns=0", "--json"]
    done = rig.box.cli("run", "--plan-file=bugs/fix.md", "--metrics-ledger=out/l.jsonl", *flags)
    assert json.loads(done.stdout)["verified"] and "Sums matter." in server.requests[0].prompt
    assert rig.ledger("out/l.jsonl")[0]["task_id"].startswith("sums:")
    rig.plan(rel="bugs/two.md")
    rig.box.cli("run", "--plan-file=bugs/two.md", "--metrics-ledger=")
    assert rig.ledger() == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--race=0"], "--race"),
        (["--race=2", "--worktree=."], "--worktree"),
        (["--max-respawns=-1"], "--max-respawns"),
        (["--metrics-ledger=."], "--metrics-ledger"),
        (["--context=nowhere.md"], "no such file"),
        (["--goal=x"], "not allowed with"),
    ],
)
def test_a_bad_flag_claims_nothing(rig, flags, cause):
    rig.serve(FIX)
    done = rig.box.cli("run", "--plan-file=bugs/fix.md", *flags, code=2)
    assert cause in done.stderr and rig.box.lane("bugs") == ["fix.md"]


def test_edits_in_a_review_are_not_applied(rig):
    rig.serve(FIX, f"{WRONG}\nVerdict: REVISE", critic=True)
    assert rig.run()["verdict"] == "REVISE" and "critic says REVISE" in rig.log
    assert (rig.pool / "calc.py").read_text() == BUGGY.replace("-", "+")
