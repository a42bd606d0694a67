"""Messages to a live run, and edits of its plan."""

import json
import os
import sys

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.plans.edit import add_note, keeping_its_place
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.runs.messages import send_message
from anchor_tui.engine.supervisor.scheduler import Candidates
from tests.support.projects import wait_until
from tests.support.rig import CHECK, DONE, FIX, MEND, WRONG, whole
from tests.support.sandbox import needs_sandbox
from tests.support.server import Hang, call

WORDS = "Add a comment that says why."
COMMENTED = whole("calc.py", "# why\ndef add(a, b):\n    return a + b\n")
ACCEPT = "Verdict: ACCEPT"


def script(*turns):
    """A turn is a reply, or something to do while the model thinks and then a reply."""
    left = list(turns)

    def answer(_):
        turn = left.pop(0) if left[1:] else left[0]
        if isinstance(turn, tuple):
            turn[0]()
        return turn[1] if isinstance(turn, tuple) else turn

    return answer


def saying(rig, text=WORDS):
    return lambda: send_message(rig.project, latest_runs(rig.project)["fix"], text)


def editing(rig, old, new):
    def edit():
        file = rig.box.plans / "in-progress/fix.md"
        assert old in file.read_text()
        with keeping_its_place(str(file)):
            file.write_text(file.read_text().replace(old, new))

    return edit


def only_grew(earlier, later):
    before = earlier.body["messages"]
    return later.body["messages"][: len(before)] == before


def on_branch(rig, path="calc.py"):
    return rig.box.git("show", f"feature/fix:{path}")


def test_a_message_is_a_turn_of_its_own_after_the_results_of_tool_calls(rig):
    server = rig.serve(script((saying(rig), call("read", path="calc.py")), MEND, DONE))
    report = rig.run()
    first, second, third = server.requests
    assert WORDS not in first.prompt and WORDS in second.last and third.prompt.count(WORDS) == 1
    assert [m["role"] for m in second.body["messages"][-3:]] == ["tool", "assistant", "user"]
    assert only_grew(first, second) and only_grew(second, third) and report["verified"]
    assert f"message: {WORDS}\ngave the model 1 message" in rig.log.replace("read calc.py\n", "")
    assert "return a - b" in rig.kept(report, "step-1-try-1-turn-2.prompt.md")


@pytest.mark.parametrize("tools", [True, False])
def test_a_message_during_a_hand_in_that_passes_earns_another_turn(rig, tools):
    server = rig.serve(script((saying(rig), FIX), COMMENTED), tools=tools)
    assert rig.run()["verified"] and "# why" in on_branch(rig)
    first, second = server.requests
    assert only_grew(first, second) and WORDS in second.last and "does not allow" not in rig.log


def test_a_message_while_the_critic_reads_is_answered_and_judged_again(rig):
    server = rig.serve(script(FIX, (saying(rig), ACCEPT), COMMENTED, ACCEPT), critic=True)
    report = rig.run()
    assert [WORDS in request.prompt for request in server.requests] == [False, False, True, True]
    assert report["verified"] and report["commit"] == rig.box.git("rev-parse", "feature/fix")
    assert "# why" in on_branch(rig) and "does not allow" not in rig.log


def test_a_late_message_that_needs_no_change_adds_no_commit(rig):
    rig.serve(script(FIX, (saying(rig), ACCEPT), DONE, ACCEPT), critic=True, tools=True)
    assert rig.run()["verified"] and rig.box.git("rev-list", "--count", "main..feature/fix") == "1"


def test_a_message_during_the_last_failing_try_is_not_lost(rig):
    rig.settings(max_hand_ins=1)
    server = rig.serve(script(WRONG, (saying(rig), WRONG), FIX))
    assert rig.run()["verified"] and WORDS in server.requests[2].prompt


def test_later_tries_stronger_tiers_and_later_steps_know_it(rig):
    rig.settings(max_hand_ins=1)
    rig.plan(("Fix add", "calc.py", CHECK), ("Make b.txt", "b.txt", "test -f b.txt"))
    weak = script((saying(rig), WRONG), WRONG, whole("b.txt", "b\n"))
    servers = rig.fleet(("weak", "executor", weak), ("strong", "executor-heavy", [FIX]))
    rig.run()
    later = [*servers["weak"].requests[1:], *servers["strong"].requests]
    assert len(later) == 3 and all(WORDS in request.prompt for request in later)


def test_the_winner_of_a_race_has_read_it(rig):
    once = [saying(rig)]

    def answer(request):
        if once:
            once.pop()()
        return COMMENTED if WORDS in request.prompt else FIX

    rig.serve(answer)
    assert rig.run(race=2)["verified"] and "# why" in on_branch(rig)


def test_it_outlasts_a_stop_but_not_a_delivery_and_its_secrets_are_masked(rig):
    secret = "sk-live-9f8e7d6c5b4a39281706"
    rig.box.write(".env", f"API_TOKEN={secret}\n")
    server = rig.serve(Hang(), FIX, COMMENTED)
    run_id = rig.start()
    wait_until(lambda: server.requests)
    receipt = rig.box.json("runs", "say", "fi", WORDS, secret)
    assert receipt == {"run": run_id, "reaches": "next-turn"}
    assert "3,900" in rig.box.cli("runs", "say", "fix", "x" * 4000, code=2).stderr
    stop_run(rig.project, run_id)
    rig.wait(run_id)
    assert "has no live run" in rig.box.json("runs", "say", "fix", "late", code=1)["error"]
    rig.box.cli("runs", "resume", "fix")
    assert WORDS in server.requests[1].prompt and secret not in server.requests[1].prompt
    assert not any(secret in f.read_text() for f in rig.box.runs.rglob("*") if f.is_file())
    add_note(str(rig.box.plans / "review-needed/fix.md"), "Explain it.", "Review notes")
    rig.box.cli("plan", "move", "fix", "bugs")
    rig.run()
    assert WORDS not in server.requests[2].prompt


def test_all_of_a_plans_messages_have_a_limit(rig):
    server = rig.serve(Hang())
    run_id = rig.start()
    wait_until(lambda: server.requests)
    for _ in range(4):
        send_message(rig.project, run_id, "x" * 3900)
    with pytest.raises(AnchorError, match="16,000"):
        send_message(rig.project, run_id, "x" * 3900)


def test_an_outside_agent_gets_it_at_its_next_try(rig, unconfined, tmp_path):
    began, go_on = tmp_path / "began", tmp_path / "go-on"
    program = (
        "import os, sys, time\n"
        f"open({str(began)!r}, 'w')\n"
        f"while not os.path.exists({str(go_on)!r}): time.sleep(0.01)\n"
        f"open('calc.py', 'w').write('# why\\n' * ({WORDS!r} in sys.stdin.read()) + 'a + b')\n"
    )
    (tmp_path / "agent.py").write_text(program)
    command = f"{sys.executable} {tmp_path}/agent.py"
    rig.settings(agents=[{"name": "helper", "tier": "mid", "command": command}])
    run_id = rig.start()
    wait_until(began.exists)
    assert "at its next try" in rig.box.cli("runs", "say", "fix", WORDS).stdout
    go_on.touch()
    assert rig.wait(run_id).verified and "# why" in on_branch(rig)


@needs_sandbox
def test_a_models_command_cannot_write_a_message_or_edit_the_plan(rig):
    def answer(request):
        folder = rig.box.runs / latest_runs(rig.project)["fix"]
        command = (
            f"echo '{json.dumps(WORDS)}' >> {folder}/messages.jsonl;"
            f" echo More >> {rig.box.plans}/in-progress/fix.md"
        )
        return [call("run", command=command), MEND, DONE][len(server.requests) - 1]

    server = rig.serve(answer)
    assert rig.run()["verified"] and "from the operator" not in server.requests[-1].prompt
    assert "message:" not in rig.log and "was edited" not in rig.log


def test_an_edit_of_prose_reaches_the_next_turn_and_the_critic(rig):
    edit = editing(rig, "It works.", "It works for floats too.")
    server = rig.serve(script((edit, MEND), DONE, ACCEPT), critic=True)
    assert rig.run()["verified"]
    first, second, critic = server.requests
    assert only_grew(first, second) and "+It works for floats too." in second.last
    assert "Goal:\nIt works for floats too." in critic.prompt


def test_move_notes_and_the_boards_fields_are_not_edits(rig):
    def tidy():
        rig.box.cli("plan", "set", "fix", "--priority", "P1")
        add_note(str(rig.box.plans / "in-progress/fix.md"), "me moved this to in-progress: why")

    server = rig.serve(script((tidy, FIX)))
    assert rig.run()["verified"] and len(server.requests) == 1 and "was edited" not in rig.log


def test_a_changed_check_judges_the_work_that_is_kept(rig):
    edit = editing(rig, CHECK, "grep -q why calc.py")
    comment = call("edit", path="calc.py", old="def add", new="# why\ndef add")
    server = rig.serve(script((edit, MEND), comment, DONE))
    report = rig.run()
    assert "must pass afterwards: grep -q why" in server.requests[1].prompt
    assert report["verified"] and "# why" in on_branch(rig) and "a + b" in on_branch(rig)
    assert f"$ {CHECK}" not in rig.log.partition("was edited")[2] and "does not" not in rig.log


def test_a_step_added_while_the_critic_reads_is_done_too(rig):
    edit = editing(rig, "|\n\n## Done", "|\n| 2 | Make b | b.txt | `test -f b.txt` |\n\n## Done")
    rig.serve(script(FIX, (edit, ACCEPT), whole("b.txt", "b\n"), ACCEPT), critic=True)
    assert rig.run()["verified"] and rig.delivered() == ["b.txt", "calc.py"]
    assert rig.status().steps == 2


def test_a_check_that_was_removed_verifies_nothing(rig):
    rig.serve(script(FIX, (editing(rig, f"`{CHECK}`", "by eye"), ACCEPT), DONE), critic=True)
    assert rig.run()["grade"] == "unchecked" and "a + b" in on_branch(rig)


def test_a_check_that_was_added_is_not_skipped(rig):
    rig.serve(script((editing(rig, "- It holds.", "- `test -f never`"), FIX), DONE))
    assert "test -f never" in rig.run(code=5)["cause"]


def test_edits_to_a_file_that_left_the_scope_are_undone(rig):
    rig.plan(("Fix add", "calc.py, other.py", CHECK))
    stray = call("edit", path="other.py", old="1", new="2")
    rig.serve(script(stray, (editing(rig, ", other.py", ""), MEND), DONE))
    assert rig.run()["verified"] and rig.delivered() == ["calc.py"]


def test_a_plan_that_is_emptied_is_not_delivered(rig):
    rig.serve(script((lambda: (rig.box.plans / "in-progress/fix.md").write_text(""), FIX)))
    report = rig.run(code=2)
    assert "cannot run as it is" in report["cause"] and not report["verified"]


def test_the_scheduler_sees_an_edit_of_touches_that_keeps_the_mtime(rig):
    file, candidates = rig.plan(), Candidates()

    def footprint():
        snapshot = take_snapshot(rig.project)
        return candidates.of(snapshot, snapshot.plan("bugs/fix.md"))

    before, stat = footprint(), file.stat()
    file.write_text(file.read_text().replace("| calc.py |", "| calk.py |"))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert "calc.py" in str(before) and "calk.py" in str(footprint())


def test_an_edit_of_prose_outlasts_git_clean(rig):
    edit = editing(rig, "It works.", "It works, and says why.")
    rig.serve(script((edit, MEND), (lambda: rig.box.git("clean", "-fdxq", ".plans"), DONE)))
    rig.run()
    assert "and says why" in (rig.box.plans / "review-needed/fix.md").read_text()
