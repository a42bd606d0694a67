"""Whole runs, with real git and a scripted server."""

import sys

import pytest

from tests.support.rig import BUGGY, CHECK, FIX, WRONG, whole
from tests.support.server import Fail, Say

SECOND = ("Add notes", "notes.txt", "test -f notes.txt")
NOTES = whole("notes.txt", "hello\n")


def test_a_fix_becomes_a_verified_commit_and_the_checkout_is_untouched(rig):
    server = rig.serve(FIX, "Fine.\nVerdict: ACCEPT", critic=True)
    report = rig.run()
    box = rig.box
    assert box.lane("review-needed") == ["fix.md"]
    assert "a + b" in box.git("show", "feature/fix:calc.py")
    assert (box.root / "calc.py").read_text() == BUGGY
    assert box.git("branch", "--show-current") == "main"
    assert box.git("status", "--porcelain") == "?? .plans/"
    assert box.git("log", "-1", "--format=%an %s", "feature/fix") == "anchor-tui Fix add"
    assert list(report)[:7] == [
        *("time", "goal", "plan", "results", "review", "events", "role_violations")
    ]
    assert BUGGY in server.requests[0].prompt and len(server.requests[0].prompt) < 3000
    assert server.requests[0].prompt.splitlines()[-1] == "Task: Fix add"
    assert "+    return a + b" in server.requests[1].prompt
    status = rig.status()
    assert (status.state, status.verified, status.verdict) == ("passed", True, "ACCEPT")
    assert (status.added, status.removed, status.commit) == (
        1,
        1,
        box.git("rev-parse", "feature/fix"),
    )
    assert "edited calc.py (+1 −1)" in rig.log


def test_a_failed_try_is_undone_kept_and_explained(rig):
    rig.plan(("Fix add", "calc.py, junk.txt", f"{CHECK} || {{ echo $((6*7)) sums; false; }}"))
    rig.settings(max_hand_ins=1)
    server = rig.serve(WRONG + whole("junk.txt", "x\n"), FIX)
    report = rig.run()
    assert report["results"][0]["attempts"] == 2
    assert "42 sums" in server.requests[1].prompt and BUGGY in server.requests[1].prompt
    assert rig.delivered() == ["calc.py"]
    kept = rig.box.runs / report["run"] / "step-1-try-1.diff"
    assert "a * b" in kept.read_text()
    rig.box.git("apply", "--check", str(kept))


def test_two_failures_block_the_plan_with_evidence_and_stop_the_run(rig):
    rig.plan(("Fix add", "calc.py", "echo $((6*7)) sums; false"), SECOND)
    server = rig.serve(WRONG)
    report = rig.run(code=5)
    assert [(r["status"], len(r["history"])) for r in report["results"]] == [("escalate", 2)]
    assert "42 sums" in (rig.box.plans / "blocked/fix.md").read_text()
    assert len(server.requests) == 6 and "feature/fix" not in rig.branches()


def test_hold_on_fail_leaves_the_plan_in_progress(rig):
    rig.serve(WRONG)
    assert rig.run(code=5, hold_on_fail=True)["results"][0]["status"] == "hold"
    assert rig.box.lane("in-progress") == ["fix.md"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Say(FIX, finish_reason="length"), "cut off"),
        (Say("", reasoning=FIX), "only reasoning"),
        ("All done, and the tests pass.", "no edit"),
        (whole("calc.py", BUGGY), "as it was|nothing|unchanged"),
    ],
)
def test_no_real_edit_is_never_success(rig, reply, cause):
    rig.plan(check="true")
    rig.serve(reply)
    report = rig.run(code=5)
    assert any(words in report["cause"] for words in cause.split("|")), report["cause"]
    assert not report["verified"] and report["commit"] is None


def test_steps_that_cancel_out_do_not_pass(rig):
    rig.plan(("Fix", "calc.py", "true"), ("Unfix", "calc.py", "true"))
    rig.serve(FIX, whole("calc.py", BUGGY))
    assert "would change nothing" in rig.run(code=5)["cause"]


def test_prose_checks_leave_work_unchecked_unless_the_project_verifies(rig):
    rig.plan(check=None)
    rig.serve(FIX)
    report = rig.run()
    assert (report["checks_passed"], report["cause"]) == (False, "no command checked step 1")
    rig.plan(check=None, rel="bugs/again.md")
    rig.settings(verify=CHECK)
    assert rig.run("bugs/again.md")["checks_passed"]


def test_a_failing_project_verify_blocks_the_plan_and_keeps_the_diff(rig):
    rig.settings(verify=f"! {CHECK} || exit 3")
    rig.serve(FIX)
    report = rig.run(code=5)
    assert "exit code 3" in report["cause"] and rig.box.lane("blocked") == ["fix.md"]
    assert "a + b" in rig.kept(report, "step-1-try-2.diff")


def test_a_later_step_that_breaks_an_earlier_check_is_not_verified(rig):
    rig.plan(("Fix add", "calc.py", CHECK), ("Tidy", "calc.py", "true"))
    rig.serve(FIX, WRONG)
    report = rig.run()
    assert not report["verified"] and "step 1 no longer passes" in report["cause"]


def test_verify_runs_after_every_step(rig, unconfined, tmp_path):
    rig.plan(("Fix add", "calc.py", None), SECOND)
    rig.serve(FIX, NOTES)
    assert rig.run(verify=f"echo x >> {tmp_path}/ran")["checks_passed"]
    assert (tmp_path / "ran").read_text() == "x\n" * 3  # on the base, and after each step


@pytest.mark.parametrize(
    ("touches", "path", "status", "code"),
    [
        ("calc.py", "other.py", "failed-scope", 5),
        ("none", ".env", "failed-scope", 5),
        ("none", "../outside.txt", "failed-scope", 5),
        ("none", ".git/hooks/pre-commit", "failed-scope", 5),
        ("`**`", ".plans/bugs/é.md", "failed-role", 4),
    ],
)
def test_a_forbidden_edit_ends_the_run_before_anything_is_written(rig, touches, path, status, code):
    rig.plan(("Fix add", touches, "true"))
    server = rig.serve(FIX + whole(path, "KEEP = 2\n"))
    report = rig.run(code=code)
    assert [(r["status"], r["offending"]) for r in report["results"]] == [(status, (path,))]
    assert bool(report["role_violations"]) == (code == 4)
    assert len(server.requests) == 1 and "edited" not in rig.log
    assert rig.box.git("-C", str(rig.pool), "status", "--porcelain", "--ignored") == ""


def test_a_rename_is_judged_at_both_ends(rig):
    rig.plan(("Move", "new.py", "true"))
    rig.serve(
        "```diff\ndiff --git a/other.py b/new.py\nrename from other.py\nrename to new.py\n```"
    )
    assert rig.run(code=5)["results"][0]["offending"] == ("other.py",)


@pytest.mark.parametrize("then", ["true", "git add other.py"])
def test_what_a_check_changes_is_gated_too(rig, unconfined, then):
    rig.plan(check=f"echo KEEP = 2 > other.py; {then}")
    rig.serve(FIX)
    assert rig.run(code=5)["results"][0]["offending"] == ("other.py",)
    assert (rig.pool / "other.py").read_text() == "KEEP = 1\n"


def test_files_that_a_check_makes_are_not_committed(rig):
    rig.plan(check="mkdir out && echo x > out/log && echo x > stray.txt")
    rig.serve(FIX)
    rig.run()
    assert rig.delivered() == ["calc.py"] and not (rig.pool / "out").exists()


def test_a_formatter_in_the_check_has_its_result_checked_and_committed(rig):
    rig.plan(check="grep -q tidy calc.py || echo '# tidy' >> calc.py")
    rig.serve(FIX)
    assert rig.run()["checks_passed"] and "# tidy" in rig.box.git("show", "feature/fix:calc.py")


def test_a_check_that_never_settles_does_not_pass(rig):
    rig.plan(check="echo '# more' >> calc.py")
    rig.serve(FIX)
    assert "rewrites calc.py" in rig.run(code=5)["cause"]


def test_stale_bytecode_cannot_decide_a_check(rig):
    # -I ignores our environment, and the fixed time makes both edits look alike to Python.
    code = "import sys; sys.path.append('.'); import calc; assert calc.add(2, 3) == 5"
    rig.plan(check=f'touch -t 202001010000 calc.py; {sys.executable} -I -c "{code}"')
    rig.serve(WRONG, FIX)
    assert rig.run()["verified"]


def test_prompts_show_no_ignored_file_or_link(rig, tmp_path):
    rig.box.write(".env", "SECRET=ignored\n")
    (tmp_path / "outside").write_text("SECRET=linked\n")
    (rig.box.root / "link.txt").symlink_to(tmp_path / "outside")
    rig.box.git("add", "--force", ".env")
    rig.box.commit()
    rig.plan(("Fix add; see .env", "calc.py, .env, link.txt", CHECK))
    server = rig.serve(FIX)
    rig.run()
    assert "SECRET" not in server.requests[0].prompt


def test_a_file_is_shown_before_it_may_be_replaced(rig):
    rig.plan(("Fix calc.py", "none", "true"))
    server = rig.serve(whole("other.py", "KEEP = 2\n"))
    assert rig.run()["results"][0]["attempts"] == 2
    assert ["KEEP = 1" in request.prompt for request in server.requests] == [False] * 3 + [True]


def test_an_unscoped_run_flags_a_change_to_what_checks_it(rig):
    rig.plan(("Fix calc.py", "none", "sh judge.sh"))
    rig.serve(whole("judge.sh", "true\n") + whole("tests/a.py", "A = 1\n") + FIX)
    report = rig.run()
    assert (report["scoped"], report["flagged"]) == (False, ("judge.sh", "tests/a.py"))


@pytest.mark.parametrize(
    "review", [Fail(500), "The acceptance tests look fine.", Say("ACCEPT", finish_reason="length")]
)
def test_a_dead_or_unclear_critic_gives_no_verdict(rig, review):
    rig.serve(FIX, review, critic=True)
    assert rig.run()["verdict"] is None
    assert "no verdict" in rig.log and rig.box.lane("review-needed") == ["fix.md"]


def test_a_prompt_past_the_context_is_not_sent(rig):
    server = rig.serve(FIX, max_context=64)
    assert rig.run(code=5)["results"][0]["message"].startswith("BUDGET:")
    assert not server.requests


def test_an_outage_gives_the_plan_back_and_a_rerun_continues(rig):
    rig.plan(("Fix add", "calc.py", CHECK), SECOND)
    server = rig.serve(FIX, Fail(500), NOTES)
    assert rig.run(code=2)["commit"]
    assert rig.box.lane("bugs") == ["fix.md"]
    rig.box.write("later.txt", "main moved on\n")
    rig.box.git("add", "later.txt")
    rig.box.git("commit", "-m", "Later")
    report = rig.run()
    assert [result["attempts"] for result in report["results"]] == [0, 1]
    assert (report["verified"], report["added"], report["base"]) == (True, 2, rig.base)
    assert len(server.requests) == 3


def test_changed_steps_and_review_notes_are_run_again(rig):
    server = rig.serve(FIX, whole("calc.py", "def add(a, b):\n    return a + b  # sum\n"), FIX)
    rig.run()
    delivered, ready = rig.box.plans / "review-needed/fix.md", rig.box.plans / "bugs/fix.md"
    delivered.rename(ready).write_text(ready.read_text() + "\n## Review notes\nAdd a comment.\n")
    assert [result["attempts"] for result in rig.run()["results"]] == [0, 1]
    assert "review notes:\nAdd a comment." in server.requests[1].prompt
    delivered.rename(ready).write_text(ready.read_text().replace("Fix add", "Drop the comment"))
    assert [result["attempts"] for result in rig.run()["results"]] == [1, 0]


def test_a_private_plan_stays_out_of_commit_messages(rig):
    rig.plan(("Mend zebra", "calc.py", "true zebra"), rel="bugs/zebra.local.md", title="Zebra")
    rig.serve(FIX)
    rig.run("bugs/zebra.local.md")
    assert "zebra" not in rig.box.git("log", "--format=%B", "feature/zebra").lower()


def test_keys_reach_neither_a_check_nor_a_file(rig, unconfined, monkeypatch, tmp_path):
    key = "sk-" + "very-secret"
    monkeypatch.setenv("DESK_KEY", key)
    monkeypatch.setenv("COPY", f"Bearer {key}")
    (tmp_path / "keys").write_text(key + "\n")
    rig.plan(check=f"env > {tmp_path}/env; cat {tmp_path}/keys; {CHECK}")
    server = rig.serve(WRONG, FIX, api_key_env="DESK_KEY")
    rig.run()
    assert key not in (tmp_path / "env").read_text() + server.requests[1].prompt
    assert not [f for f in rig.box.runs.glob("*/*") if key in f.read_text()]


def test_a_replay_of_a_run_gives_the_same_tree(rig):
    rig.settings(max_hand_ins=1)
    rig.serve(WRONG, FIX)
    first = rig.run()
    (rig.box.root / "answers").mkdir()
    (rig.box.root / "answers/again").symlink_to(rig.box.runs / first["run"])
    rig.settings(replay="answers", replay_speed=10_000)
    rig.plan(rel="bugs/again.md")
    second = rig.run("bugs/again.md")
    assert second["results"][0]["attempts"] == 2 and rig.status(second["run"]).replay
    assert rig.box.git("diff", "feature/fix", "feature/again") == ""


def test_a_long_file_is_edited_by_blocks(rig):
    rig.box.write("calc.py", BUGGY + "".join(f"N{n} = {n}\n" for n in range(300)))
    rig.box.commit()
    block = "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n"
    server = rig.serve(whole("calc.py", block), tools=False)
    assert rig.run()["added"] == 1
    assert "SEARCH" in server.requests[0].prompt and "N299" in server.requests[0].prompt
