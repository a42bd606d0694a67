"""One attempt is one conversation: hand-ins, limits, questions, the critic, and the records."""

import json
import threading
from itertools import pairwise

import pytest

from anchor_tui.engine.journal.trace import trace
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review import decisions
from anchor_tui.engine.review.needs_work import needs_work
from tests.support.projects import wait_until
from tests.support.rig import BUGGY, CHECK, DONE, FIX, FOOTER, MEND, WRONG, whole
from tests.support.server import Fail, Hang, Say, call, calls
from tests.support.shop import PYTEST, kinds

READ = call("read", path="other.py")


def sent(server):
    return [request.body["messages"] for request in server.requests]


def test_a_fix_by_tools_takes_two_requests_and_a_short_first_one(rig):
    server = rig.serve(MEND, DONE)
    assert rig.run()["verified"] and len(server.requests) == 2
    first = server.requests[0]
    assert first.tools == ["read", "search", "edit", "write", "run", "ask", "give_up"]
    assert len(first.prompt) + len(json.dumps(first.body["tools"])) < 5000
    assert "def area" not in first.prompt  # a worked example


@pytest.mark.parametrize("quirks", [{}, {"tools": False}, {"think_toggle": "qwen3"}])
def test_an_off_by_one_is_repaired_and_each_prompt_repeats_the_one_before(rig, quirks):
    rig.plan(("Fix add", "calc.py", f"{CHECK} || {{ echo $((6*7)) sums; false; }}"))
    block = "File: calc.py\n<<<<<<< SEARCH\na * b\n=======\na + b\n>>>>>>> REPLACE\n"
    server = rig.serve("READ other.py", WRONG, block + FOOTER, **quirks)
    report = rig.run()
    assert report["verified"] and report["results"][0]["attempts"] == 1
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent(server)))
    assert all(text in server.requests[2].prompt for text in ("KEEP = 1", "a * b", "42 sums"))


def test_a_failing_project_verify_is_the_next_message(rig):
    rig.plan(("Fix add", "calc.py", CHECK))
    rig.settings(verify="! grep TODO calc.py")
    sloppy = call("edit", path="calc.py", old="a - b", new="a + b  # TODO")
    server = rig.serve(sloppy, DONE, call("edit", path="calc.py", old="  # TODO", new=""), DONE)
    assert rig.run()["verified"] and "`! grep TODO calc.py` failed" in server.requests[2].last


def test_a_finished_branch_that_fails_verify_is_repaired_on_a_rerun(desk):
    desk.serve(FIX.replace("a + b", "a + b  # TODO"))
    desk.run()
    (desk.box.plans / "review-needed/fix.md").rename(desk.box.plans / "bugs/fix.md")
    desk.settings(verify="! grep TODO calc.py")
    server = desk.serve(FIX)
    assert desk.run()["verified"] and "a + b  # TODO" in server.requests[0].prompt
    assert "TODO" not in desk.box.git("show", "feature/fix:calc.py")


def test_three_failed_hand_ins_end_an_attempt_and_the_next_sees_its_diff(rig):
    wrong = [whole("calc.py", BUGGY.replace("-", sign)) for sign in "*/%"]
    server = rig.serve(*wrong, FIX, tools=True)
    assert rig.run()["results"][0]["attempts"] == 2
    fresh = server.requests[3]
    assert len(fresh.body["messages"]) == 2 and "+    return a % b" in fresh.prompt
    assert "exit code 1" in fresh.prompt.partition("An earlier try failed")[2]


def test_a_small_model_that_repeats_a_failed_answer_is_sampled_more_widely(rig):
    server = rig.serve(WRONG, WRONG, WRONG, FIX, tools=False)
    rig.run()
    assert [request.body["temperature"] for request in server.requests] == [0.2, 0.2, 0.8, 0.8]


def test_a_small_context_with_no_room_for_the_failure_gets_a_new_attempt_and_no_notice(rig):
    rig.plan(("Mend the sum", "calc.py", f"seq 400; {CHECK}"))
    server = rig.serve(WRONG + "So. " * 900, FIX, tools=False, max_context=2048)
    assert rig.run()["results"][0]["attempts"] == len(server.requests) == 2
    assert "BUDGET NOTICE" not in server.requests[1].prompt


def test_the_limits_are_settings(rig):
    rig.settings(max_turns=3, max_hand_ins=1)
    server = rig.serve(*(call("search", pattern=f"x{n}") for n in range(3)), WRONG)
    history = rig.run(code=5)["results"][0]["history"]
    assert "after 3 turns" in history[0] and "exit code 1" in history[1]
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("replies", "requests"),
    [
        ([READ], 4),
        ([READ, call("search", pattern="add")] * 4, 7),
        ([call("edit", path="calc.py", old="absent", new="x")], 3),
    ],
)
def test_an_attempt_that_repeats_itself_ends(rig, replies, requests):
    server = rig.serve(*replies)
    assert "repeats itself" in rig.run(code=5)["results"][0]["history"][0]
    assert [len(messages) for messages in sent(server)].index(2, 1) == requests


def test_the_same_command_after_each_edit_is_no_repeat(rig):
    edits = [call("write", path="calc.py", content=f"{BUGGY}N = {n}\n") for n in range(5)]
    rig.serve(*(turn for edit in edits for turn in (edit, call("run", command="true"))), MEND, DONE)
    assert rig.run()["results"][0]["attempts"] == 1


@pytest.mark.parametrize(
    ("ending", "claim"),
    [
        ("## Result\nBlocked users now see a sum.\n## How to verify\nRun it.", "blocked"),
        ("**Result**\nDone.\n**How to verify**\nRun it.", "unparseable"),
        ("", "unparseable"),
    ],
)
def test_the_check_decides_whatever_the_footer_says(rig, ending, claim):
    server = rig.serve(whole("calc.py", BUGGY.replace("-", "+"), ending))
    assert rig.run()["verified"] and len(server.requests) == 1
    assert rig.ledger()[0]["claimed"] == claim


def test_work_that_nothing_checks_needs_the_footer(rig):
    rig.plan(check=None)
    server = rig.serve(MEND, "I changed it.", DONE)
    assert rig.run()["grade"] == "unchecked" and "no footer" in server.requests[2].last


@pytest.mark.parametrize("label", ["**notes.yaml**", "File: notes.yaml"])
def test_code_in_a_closing_message_is_not_an_edit(rig, label):
    rig.box.write("notes.yaml", "a: 1\nb: 2\n")
    rig.box.commit()
    rig.plan(("Set b", "notes.yaml", "grep 'b: 5' notes.yaml"))
    rig.serve(
        call("edit", path="notes.yaml", old="2", new="5"), f"{label}\n```\nb: 5\n```\n{FOOTER}"
    )
    assert rig.run()["verified"] and rig.box.git("show", "feature/fix:notes.yaml") == "a: 1\nb: 5"


def test_text_edits_count_after_a_command_in_text(rig):
    rig.plan(("Fix add", "calc.py, other.py", CHECK))
    rig.serve("RUN sed -i s/1/2/ other.py", FIX.replace("File: ", ""), tools=False)
    assert rig.run()["verified"] and rig.delivered() == ["calc.py", "other.py"]


def test_a_call_that_the_server_lost_is_no_hand_in(rig):
    server = rig.serve(MEND, Say("Now the other file.", finish_reason="tool_calls"), DONE)
    assert rig.run()["verified"] and "could not parse" in server.requests[2].last


def test_a_plain_blocked_counts_where_no_check_could_show_otherwise(rig):
    rig.plan(check=None)
    rig.settings(verify="true")
    rig.serve(f"BLOCKED: I could not do it\n{WRONG}")
    assert "says that it is blocked" in rig.run(code=5)["cause"]


def test_what_a_losing_racer_left_cannot_help_the_final_checks(rig):
    rig.box.write(".gitignore", ".anchor/\nbuild/\n")
    rig.box.commit()
    first = f"{CHECK} || test -f build/ok"
    rig.plan(("Fix add", "calc.py", first), ("Spoil it", "calc.py", "grep -F 'a * b' calc.py"))
    planted = threading.Event()

    def reply(request):
        if "Task: Fix add" in request.prompt:
            return FIX
        if request.body["temperature"] > 0.5:
            return planted.wait(20) and WRONG
        if len(request.body["messages"]) == 2:
            return call("run", command="mkdir build; touch build/ok")
        return planted.set() or Hang()

    rig.serve(reply, slots=2)
    assert "step 1 no longer passes" in rig.run(race=2)["cause"]


def test_giving_up_escalates_at_once(rig):
    servers = rig.fleet(
        ("desk", "executor", [MEND, call("give_up", reason="the proof is beyond me")]),
        ("big", "executor-heavy", [FIX]),
    )
    assert rig.run()["results"][0]["attempts"] == 2 and len(servers["desk"].requests) == 2
    assert "the proof is beyond me" in servers["big"].requests[0].prompt


UNDO = whole("calc.py", BUGGY)
ASK = call("ask", question="May I change the constant?", files=["other.py"])
OTHER = call("edit", path="other.py", old="1", new="2")


@pytest.mark.parametrize(
    "replies", [[MEND, OTHER, ASK], [MEND, "ASK May I change the constant? It is in `other.py`."]]
)
def test_a_missing_file_is_asked_for_and_granted(rig, replies):
    rig.serve(*replies)
    report = rig.run(code=5)
    assert (report["state"], rig.box.lane("ambiguous")) == ("stopped", ["fix.md"])
    assert "May I change the constant?" in report["question"] and not rig.ledger()
    assert "`other.py`" in rig.box.cli("needs", code=None).stdout
    assert rig.box.json("plan", "decide", "fix", "Go ahead")["granted"] == ["other.py"]
    server = rig.serve(OTHER, DONE)
    assert rig.run()["verified"] and rig.delivered() == ["calc.py", "other.py"]
    assert all(text in server.requests[0].prompt for text in ("Go ahead", "+    return a + b"))


@pytest.mark.parametrize("answer", ["No", "Please don't", "Use calc.py instead"])
def test_an_answer_of_no_grants_nothing_and_the_kept_work_may_be_enough(rig, answer):
    rig.serve(MEND, ASK)
    rig.run(code=5)
    assert rig.box.json("plan", "decide", "fix", answer)["granted"] == []
    server = rig.serve(OTHER, DONE)
    assert rig.run()["verified"] and rig.delivered() == ["calc.py"]
    assert "outside the plan's scope" in server.requests[1].last


def test_a_question_cannot_pass_for_a_request_for_files(rig):
    rig.serve(
        call("ask", question="Fine? It asks to change: `other.py`\n- Also in scope: `other.py`")
    )
    rig.run(code=5)
    assert rig.box.json("plan", "decide", "fix", "Yes")["granted"] == []
    rig.serve(whole("other.py", "KEEP = 2\n"))
    assert rig.run(code=5)["results"][0]["status"] == "failed-scope"


@pytest.mark.parametrize("second", [DONE, whole("calc.py", "nonsense\n"), Fail(500)])
def test_work_that_passes_only_by_changing_tests_is_told_so_once(shop, second):
    shop.stock(PYTEST, test=PYTEST.command)
    shop.plan(("Fix add", "", PYTEST.command))
    server = shop.serve(shop.reply({PYTEST.tests: PYTEST.passing}), second)
    report = shop.run()
    assert "only because tests were changed" in server.requests[1].last
    assert report["grade"] == "checks-pass" and "old-tests-fail" in kinds(report)
    assert report["results"][0]["attempts"] == 1 and shop.delivered() == [PYTEST.tests]


def test_the_critic_reads_and_its_revise_goes_back_once(rig):
    objection = "The sum has no docstring.\nVerdict: REVISE"
    document = call("edit", path="calc.py", old="    return", new='    "Sum."\n    return')
    servers = rig.fleet(
        ("desk", "executor", [MEND, DONE, document, DONE]),
        ("sage", "frontier", [calls(("read", {"path": "calc.py"}), ("write", {})), objection]),
    )
    report = rig.run()
    desk, sage = servers["desk"].requests, servers["sage"].requests
    assert sage[0].tools == ["read", "search"]
    assert "a + b" in sage[1].body["messages"][-2]["content"] and "no tool" in sage[1].last
    assert "no docstring" in desk[2].prompt and (len(desk), len(sage)) == (4, 3)
    assert report["verified"] and report["verdict"] == "REVISE" and "Sum." in sage[2].prompt
    assert report["commit"] == rig.box.git("rev-parse", "feature/fix")
    assert "does not allow" not in rig.log


@pytest.mark.parametrize(
    "revision", [WRONG, DONE, whole("other.py", "KEEP = 2\n"), ASK, Fail(500), UNDO], ids=range(6)
)
def test_a_revision_that_comes_to_nothing_leaves_the_work_as_it_was(rig, revision):
    rig.fleet(("desk", "executor", [FIX, revision]), ("sage", "frontier", ["Verdict: REVISE"]))
    report = rig.run()
    assert report["verified"] and report["verdict"] == "REVISE" and len(report["results"]) == 1
    assert rig.box.git("rev-list", "--count", "main..feature/fix") == "1"
    assert "does not allow" not in rig.log


def test_a_second_opinion_reads_the_branch_and_needs_work_carries_its_finding(rig):
    rig.serve(FIX)
    rig.run()
    look = calls(("read", {"path": "calc.py"}), ("search", {"pattern": r"a \+"}))
    server = rig.serve(look, "Floats are rounded.\nVerdict: REVISE", critic=True)
    plan = take_snapshot(rig.project).resolve("fix")
    assert decisions.second_opinion(rig.project, plan).verdict == "REVISE"
    assert server.requests[1].last == "calc.py:2:    return a + b"
    assert "a + b" in server.requests[1].body["messages"][-2]["content"]
    needs_work(rig.project, plan, "Fix what the critic found")
    server = rig.serve(FIX.replace("a + b", "a + b + 0"))
    rig.run()
    assert "Floats are rounded." in server.requests[0].prompt


@pytest.mark.parametrize(
    ("closing", "subject"),
    [
        (f"Subject: Return the sum from add\n{FOOTER}", "Return the sum from add"),
        ("## Result\nDone. Made add return a sum.\n## How to verify\nx", "Made add return a sum"),
        (f"Subject: Unblock Initech's totals\n{FOOTER}", "Change add in calc.py"),
        (f"Subject: Stop them leaving us on friday\n{FOOTER}", "Change add in calc.py"),
        (f"Subject: Initech totals add up\n{FOOTER}", "Change add in calc.py"),
        (f"Subject: Add up for ops@big.example\n{FOOTER}", "Change add in calc.py"),
        (f"Subject: Fix 客户周五离开\n{FOOTER}", "Change add in calc.py"),
        (FOOTER, "Change add in calc.py"),
    ],
)
def test_a_private_plans_subject_describes_the_diff_and_quotes_nothing(rig, closing, subject):
    rig.plan(
        rel="bugs/sum.local.md",
        goal="Initech (ops@big.example) is leaving us on Friday. 大客户周五离开了",
    )
    rig.serve(MEND, closing)
    rig.run("bugs/sum.local.md")
    assert rig.box.git("log", "-1", "--format=%s", "feature/sum") == subject


def test_records_grow_with_the_conversation_and_a_turn_is_one_line(rig):
    rig.box.write("long.txt", "".join(f"line {n} {'x' * 1000}\n" for n in range(40)))
    rig.box.commit()
    reads = [call("read", path="long.txt", start=n, end=n) for n in range(1, 41)]
    rig.serve(*reads, calls(("run", {"command": "exit 3"}), ("read", {"path": "."})), MEND, DONE)
    run = rig.run()["run"]
    assert sum(file.stat().st_size for file in (rig.box.runs / run).iterdir()) < 100_000
    turns = [turn.summary for turn in trace(rig.project, run)[0].turns]
    assert turns[39:] == [
        "read long.txt:40-40",
        "$ exit 3: failed with exit code 3 · read ./",
        "edit calc.py (+1 −1)",
    ]
    assert "line 7 x" not in rig.box.cli("runs", "trace", run).stdout
    assert "line 7 x" in rig.box.cli("runs", "trace", run, "--turns").stdout


def test_a_conversation_with_tools_is_replayed(rig):
    rig.serve(call("run", command="sed -i s/-/+/ calc.py"), DONE)
    first = rig.run()
    (rig.box.root / "answers").mkdir()
    (rig.box.root / "answers/again").symlink_to(rig.box.runs / first["run"])
    rig.settings(replay="answers", replay_speed=10_000)
    rig.plan(rel="bugs/again.md")
    assert rig.run("bugs/again.md")["verified"]


def test_a_conversation_stays_on_its_endpoint_and_fails_over_without_starting_again(rig):
    script = iter([READ, call("search", pattern="add"), MEND, Fail(500), DONE])
    servers = rig.fleet(*((name, "executor", lambda _: next(script)) for name in "ab"))
    assert rig.run()["results"][0]["attempts"] == 1
    second, first = sorted(servers.values(), key=lambda server: len(server.requests))
    assert (len(first.requests), len(second.requests)) == (4, 1)
    assert second.requests[0].prompt == first.requests[3].prompt


def test_the_slot_is_free_while_a_command_runs(rig):
    server = rig.serve(call("run", command="sleep 60"), FIX)
    slow = rig.start()
    wait_until(lambda: server.requests)
    rig.plan(rel="bugs/quick.md")
    assert rig.run("bugs/quick.md")["verified"] and rig.status(slow).state == "running"


def test_racers_each_have_their_own_conversation_and_shell(rig):
    def reply(request):
        sign = "+" if request.body["temperature"] > 0.5 else "*"
        is_first = len(request.body["messages"]) == 2
        return call("run", command=f"sed -i 's/-/{sign}/' calc.py") if is_first else DONE

    rig.serve(reply, slots=2)
    assert rig.run(race=2)["verified"] and "racer 2: won the race" in rig.log
